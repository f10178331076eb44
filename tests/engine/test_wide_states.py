"""States that are summed and merged where they lie."""

import numpy as np
import pytest
from designs import states_of
from support import close, exact

import fastreg as fr
from fastreg import thresholds


@pytest.fixture(params=["at once", "in turns"])
def always_in_place(monkeypatch, request):
    if request.param == "in turns":
        monkeypatch.setattr(thresholds, "MOST_PRODUCTS_A_TASK", 0)
        monkeypatch.setattr(thresholds, "FEWEST_ROWS_A_TASK", 150)
        monkeypatch.setattr(thresholds, "ROWS_A_PIECE_A_COLUMN", 200)
    for name in ("SUMMED_IN_PLACE_FROM_COLUMNS", "MOST_SMALL_PREDICTORS"):
        monkeypatch.setattr(thresholds, name, 0)


ROW = np.arange(1100)  # three tiles
CHANGES = {
    "falling shift": lambda column: 1e9 - ROW + column,
    "lost shift": lambda column: np.where(ROW < 800, 1e6, 0) + column,
    "spike": lambda column: np.where(ROW == 700, 1e12, column),
    "late scale": lambda column: np.where(ROW < 800, 1, 1e80) * column,
    "tiny": lambda column: column * 1e-80,
    "missing tile": lambda column: np.where(ROW < 600, np.nan, column - 40),
    "a few gaps": lambda column: np.where(ROW % 23 == 0, np.nan, column + 1e6),
    "mostly gaps": lambda column: np.where(ROW**2 % 11 > 1, np.nan, column),
    "a row a tile": lambda column: np.where((ROW < 1000) & (ROW % 400 != 399), np.nan, column),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_sums_in_place_are_exact(change, weighted, always_in_place):
    random = np.random.default_rng(0)
    x = random.normal(size=(len(ROW), 3)) + [0, 300, 0]
    x[:, 2] = x[:, 0] + 1e-6 * x[:, 2]
    y = x.sum(axis=1) + random.normal(size=len(ROW))
    x[:, 1] = CHANGES[change](x[:, 1])
    weights = random.uniform(0, 5, len(ROW)).round(1) if weighted else None
    fit = fr.ols(y, x, weights=weights)
    close([fit.params, fit.bse], exact(y, x, weights), 1e-14)


@pytest.mark.parametrize("predictors", [51, 70])
def test_groups_in_place_are_as_in_lanes(predictors, monkeypatch):
    random = np.random.default_rng(1)
    x = random.integers(0, 90, (1500, predictors)) + random.choice([0, 2**60], predictors)
    y, weights = random.normal(size=(1500, 1)), random.uniform(1, 2, 1500)
    by = random.permutation(np.repeat([0, 1, 2, 3], [1, 99, 200, 1200]))
    y[by == 1] = np.nan
    with pytest.warns(fr.FitWarning):
        in_place = fr.ols(y, x, by=by, weights=weights)
        monkeypatch.setattr(thresholds, "SUMMED_IN_PLACE_FROM_COLUMNS", 1000)
        in_lanes = fr.ols(y, x, by=by, weights=weights)
    for name in ("params", "bse", "nobs", "status", "llf"):
        close(getattr(in_place, name), getattr(in_lanes, name), 1e-14)


@pytest.mark.parametrize(
    ("value", "status"),
    [(-9999, fr.Status.FILL_VALUE), (np.inf, fr.Status.NONFINITE), (1e9, fr.Status.PERFECT)],
)
def test_a_wide_fit_has_its_flags(value, status):
    x = np.random.default_rng(2).integers(-50, 50, (1200, 60)).astype(float)
    y = 2 * x[:, 3] + 3 * x[:, 40]
    x[1000, 40] = value
    y[1000] = 2 * x[1000, 3] + 3 * value if status == fr.Status.PERFECT else 0
    with pytest.warns(fr.FitWarning):
        assert fr.ols(y, x).status & status


@pytest.mark.parametrize("predictors", [62, 69])
@pytest.mark.parametrize("second_half", ["alike", "shifted", "rescaled", "empty"])
def test_wide_states_merge_as_if_summed_at_once(predictors, second_half):
    random = np.random.default_rng(3)
    x = random.normal(size=(400, predictors)) + random.choice([0, 1e6, -30], predictors)
    y, weights = 1e3 + x[:, 0] + random.normal(size=400), random.uniform(1, 2, 400)
    if second_half == "shifted":
        x[200:, ::2] += 40
    elif second_half == "rescaled":
        x[200:, 5] *= 1e70
    elif second_half == "empty":
        y[200:] = np.nan
    merged = states_of(y[:200], x[:200], weights=weights[:200])
    merged.absorb(np.zeros(1, int), states_of(y[200:], x[200:], weights=weights[200:]))
    whole = states_of(y, x, weights=weights)
    close(merged.solve(True).estimates, whole.solve(True).estimates, 1e-14)
    close(merged.log_weights, whole.log_weights, 1e-14)
    for got, want in zip(merged.extremes(), whole.extremes(), strict=True):
        close(got, want, 0)
