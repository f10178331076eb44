"""HC0 and HC1 errors of windows that share their rows."""

import itertools

import mpmath
import numpy as np
import pytest
from support import by_statsmodels, close, fleet, hard_series

import fastreg as fr
from fastreg import limits, thresholds
from fastreg.engine import window_scores
from fastreg.kernels.solve.geometry import GROWTH


@pytest.fixture
def rows_read_alone(monkeypatch):
    """For each call, the rows of the windows that shared none."""
    counts = []
    add = window_scores.add_piece_scores

    def counting(design, pieces, *rest):
        counts.append(int((pieces.segments.ends - pieces.segments.starts).sum()))
        add(design, pieces, *rest)

    monkeypatch.setattr(window_scores, "add_piece_scores", counting)
    return counts


def read_alone(monkeypatch, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setattr(thresholds, "MOST_STRETCH_TERMS", 0)
        return fr.rolling(*arguments, **options)


def rounding_of(fit):
    """What float64 leaves in one fit's robust errors, where its columns cancel by a factor of `growth`."""
    solution = fit._result.solution
    growth = solution.geometry[:, GROWTH].max(axis=1, keepdims=True)
    return 2.0**-50 * growth * np.sqrt(solution.nobs[:, None]) * np.maximum(solution.errors, fit.bse)


def exact_errors(y, x, intercept=True):
    with mpmath.workdps(120):
        design = mpmath.matrix([[1] * intercept + row for row in x.tolist()])
        influence = (design.T * design) ** -1 * design.T
        resid = mpmath.matrix(y.tolist()) - design * (influence * mpmath.matrix(y.tolist()))
        return [
            float(mpmath.norm([influence[term, row] * resid[row] for row in range(len(y))]))
            for term in range(design.cols)
        ]


@pytest.mark.parametrize("kind", ["HC0", "HC1"])
@pytest.mark.parametrize(("window", "step"), [(None, 1), (None, 45), (700, 1), (700, 7), ("60D", 1)])
def test_groups_responses_and_weights_match_statsmodels(rows_read_alone, kind, window, step):
    data = fleet(4000, 2).sample(frac=1, random_state=0).reset_index(drop=True)
    data = data.drop_duplicates("t", ignore_index=True)
    options = {"window": window, "step": step, "on": "t", "by": "g", "weights": "w"}
    fit = fr.rolling("y + z ~ a + b", data, cov_type=kind, **options)
    assert rows_read_alone[0] < fit.nobs[:, 1].sum() / 2
    for place in np.flatnonzero(fit.nobs[:, 0] > 10)[:: len(fit.rows) // 25]:
        last = data.iloc[fit.rows[place]]
        rows = data[(data.g == last.g) & (data.t <= last.t)].sort_values("t")
        rows = rows[rows.t > last.t - np.timedelta64(60, "D")] if window == "60D" else rows[-(window or 0) :]
        for response, name in enumerate("yz"):
            want = by_statsmodels(rows, name, weights="w", cov_type=kind)
            scale = np.outer(want.bse, want.bse)  # since a covariance may be near zero
            close(fit.cov_params()[place, response] / scale, want.cov_params() / scale, 0, 1e-10)


@pytest.mark.parametrize("kind", ["offset", "coarse", "stuck", "gaps", "spikes", "scales"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("predictors", [1, 3])
def test_hard_series_give_what_each_window_does(tiny_thresholds, monkeypatch, kind, intercept, predictors):
    y, x = hard_series(kind, predictors)
    for window, weights in itertools.product([40, 190, None], [None, 2.0 ** (np.arange(900) % 7)]):
        options = {"window": window, "weights": weights, "intercept": intercept, "cov_type": "HC0"}
        got, want = fr.rolling(y, x, **options), read_alone(monkeypatch, y, x, **options)
        assert (got.status == want.status).all()
        assert (np.isnan(got.bse) == np.isnan(want.bse)).all()
        assert not (abs(got.bse - want.bse) > rounding_of(want)).any()


@pytest.mark.parametrize("predictors", [0, 2, 7, 21])
def test_any_width_and_a_trend(monkeypatch, rows_read_alone, predictors):
    random = np.random.default_rng(predictors)
    x = random.normal(size=(4000, predictors))
    x[:, :1] = 1.7e9 + np.arange(4000)[:, None]
    y = x[:, 1:].sum(axis=1) + random.standard_t(3, 4000)
    monkeypatch.setattr(thresholds, "STRETCHED_WINDOW_COST_IN_ROWS", -500)
    for window in (None, 2500):
        options = {"window": window, "cov_type": "HC1", "step": 3}
        fit = fr.rolling(y, x, **options)
        close(fit.bse, read_alone(monkeypatch, y, x, **options).bse)
        assert rows_read_alone[-1] < fit.nobs.sum() / 4


@pytest.mark.parametrize("spike", [1e6, 1e9])
@pytest.mark.parametrize("window", [None, 200])
def test_a_spike_costs_other_sites_no_more_than_in_one_fit(tiny_thresholds, spike, window):
    y = np.random.default_rng(0).normal(size=400)
    x = np.eye(3)[np.arange(400) % 3]
    y[151] = spike
    fit = fr.rolling(y, x, window=window, intercept=False, cov_type="HC0")
    for end in (200, 237, 351, 352, 399):
        rows = slice(end - (window or end), end)
        close(fit.bse[end - 1], exact_errors(y[rows], x[rows], False), 1e-16 * spike)


@pytest.mark.parametrize("quietness", [1e-2, 1e-4, 1e-7])
def test_a_quiet_site_keeps_its_digits(quietness):
    x = np.arange(2000) % 2.0
    y = np.random.default_rng(0).normal(size=2000) * np.where(x, 1, quietness)
    errors = fr.rolling(y, x, window=600, cov_type="HC0").bse[599:, 0]
    windows = np.lib.stride_tricks.sliding_window_view(np.where(x, np.nan, y), 600)
    close(errors, np.nanstd(windows, axis=1) / 300**0.5, 1e-13)


def test_columns_that_stop_being_collinear(tiny_thresholds):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 3))
    x[:200, 1] = x[:200, 0] + 1e-9 * x[:200, 1]
    y = x.sum(axis=1) + random.normal(size=300)
    fit = fr.rolling(y, x, window=None, cov_type="HC0")
    for end in (203, 210, 230, 300):
        close(fit.bse[end - 1], exact_errors(y[:end], x[:end]), 1e-13)


def test_a_far_row_of_no_weight_leaves_no_trace(tiny_thresholds):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(400, 1)), 1e9 + random.normal(size=400)
    weights = np.ones(400)
    y[100], weights[100] = 0, 1e-40
    fit = fr.rolling(y, x, window=200, weights=weights, cov_type="HC0")
    for end in (301, 302, 305):
        close(fit.bse[end - 1], exact_errors(y[end - 200 : end], x[end - 200 : end]), 1e-13)


def test_a_level_with_one_row_has_no_error(tiny_thresholds):
    y = np.random.default_rng(0).normal(size=300)
    x = np.eye(2)[(np.arange(300) == 100).astype(int)]
    errors = fr.rolling(y, x, window=None, intercept=False, cov_type="HC0").bse
    assert np.isnan(errors[:, 1]).all()
    close(errors[-1, 0], np.delete(y, 100).std() / 299**0.5, 1e-14)


def test_own_predictors_and_timestamps(tiny_thresholds, monkeypatch):
    data = fleet().assign(x_y=lambda rows: rows.a**2, x_z=lambda rows: rows.a * rows.b)
    options = {"window": 150, "cov_type": "HC1", "each": {"s": ["y", "z"]}}
    formula = "{s} ~ x_{s} + t"
    close(fr.rolling(formula, data, **options).bse, read_alone(monkeypatch, formula, data, **options).bse)


def test_long_expanding_windows_read_few_rows_again(rows_read_alone):
    y, x = np.random.default_rng(0).standard_t(2, size=(2, 400_000))
    fit = fr.rolling(y, x + np.arange(400_000) / 1000, window=None, cov_type="HC1")
    assert rows_read_alone[0] < 10 * 400_000
    for end in (1000, 123_457, 400_000):
        close(fit.bse[end - 1], fr.ols(y[:end], x[:end] + np.arange(end) / 1000, cov_type="HC1").bse, 1e-13)


def test_sharing_refuses_nothing_that_reading_every_window_allows(monkeypatch):
    monkeypatch.setattr(limits, "MAX_REREAD_VALUES", 0)
    monkeypatch.setattr(limits, "MAX_REREADINGS", 300)
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 3000, 2))
    y[:, 1] *= np.exp(np.arange(3000) / 10)
    fit = fr.rolling(y, x, window=300, cov_type="HC1")
    close(fit.bse[-1], fr.ols(y[-300:], x[-300:], cov_type="HC1").bse)


def test_a_window_has_the_same_bits_on_its_own():
    random = np.random.default_rng(0)
    fit = fr.rolling(random.normal(size=200), random.normal(size=(200, 15)), window=150, cov_type="HC1")
    assert (fit[170].bse == fit.bse[170]).all() and (fit[170].cov_params() == fit.cov_params()[170]).all()


def test_windows_that_cannot_share_are_still_limited(monkeypatch):
    monkeypatch.setattr(limits, "MAX_REREAD_VALUES", 0)
    monkeypatch.setattr(limits, "MAX_REREADINGS", 400)
    y, x = np.random.default_rng(0).normal(size=(2, 3000))
    assert np.isfinite(fr.rolling(y, x, window=1000, cov_type="HC0").bse[999:]).all()
    y *= 0.8 ** np.arange(3000)  # each window's first rows dwarf the rest
    with pytest.raises(ValueError, match="HC0 errors read every row.*step="):
        fr.rolling(y, x, window=1000, cov_type="HC0")
