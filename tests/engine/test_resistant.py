"""Resistant fits of broken data give a right answer or a flag."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import close, same

import fastreg as fr
from fastreg import Status
from fastreg.engine import resistant_search

methods = pytest.mark.parametrize("method", ["MM", "huber"])
TRUTH = [2, 0.7, 0.1]


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    x = random.uniform(5, 60, (400, 2))
    noise = random.normal(size=400)
    return 2 + x @ TRUTH[1:] + noise, x, noise


@pytest.mark.parametrize("size", [1e9, 1e30, 1.5e308])
@pytest.mark.parametrize("method, column", [("MM", 0), ("MM", 2), ("huber", 2)])
def test_the_size_of_a_spike_does_not_matter(rows, method, column, size):
    table = np.column_stack([rows[1], rows[0]])
    table[:20, column] = 5000
    want = fr.rlm(table[:, 2], table[:, :2], method=method)
    table[:20, column] = size
    same(fr.rlm(table[:, 2], table[:, :2], method=method), want, 1e-6)
    assert (abs(want.params - TRUTH) < 3 * want.bse).all()


def test_nearly_half_the_rows_may_be_spikes(rows):
    y, x, noise = rows
    x[:170] = 300 + noise[:170, None]
    y[:170] = 10 * noise[-170:]
    fit = fr.rlm(y, x)
    assert (abs(fit.params - TRUTH) < 3 * fit.bse).all() and (fit.augment().weight[:170] == 0).all()


@methods
@pytest.mark.parametrize("weighted", [False, True])
def test_most_rows_fit_exactly(rows, method, weighted):
    y, x, noise = rows
    y[120:] -= noise[120:]
    with pytest.warns(fr.FitWarning, match="most of the rows"):
        fit = fr.rlm(y, x, method=method, weights=x[:, 0] if weighted else None)
    close(fit.params, TRUTH, 1e-12)
    assert fit.status == Status.PERFECT and fit.sigma == 0 and not fit.bse.any() and fit.nobs == 400
    close(fit.augment().weight, np.arange(400) >= 120)


@pytest.mark.parametrize("share", [0.1, 0.3, 0.45, 0.6, 1])
@pytest.mark.parametrize("noise_size", [1, 5])
def test_a_stuck_response_is_ignored_or_flagged(rows, share, noise_size):
    y, x, noise = rows
    y += (noise_size - 1) * noise
    y[: int(400 * share)] = 90.5
    fit = fr.rlm(y, x)
    assert fit.status in (Status.CONSTANT_Y, Status.STUCK) or abs(fit.params[1] - 0.7) < 3 * fit.bse[1]
    assert (fit.status == 0) if share < 0.4 else (share < 0.5 or fit.status)


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(0, 3))
def test_small_samples_full_of_ties(seed, length, predictors):
    random = np.random.default_rng(seed)
    x = random.integers(0, 4, (length, predictors)).astype(float)
    y = np.round(x.sum(axis=1)[:, None] + random.standard_t(2, (length, 8)))
    for method in ("MM", "huber"):
        fit = fr.rlm(y, x, method=method)
        healthy = fit.status == 0
        assert (fit.sigma[healthy] > 1e-4).all() and (fit.bse[healthy] > 0).all()
        assert np.isnan(fit.params[fit.status == Status.NOT_CONVERGED]).all()
        weights = fit.augment().weight.to_numpy().reshape(y.shape)
        balance = np.column_stack([np.ones(length), x]).T @ (weights * fit.resid)
        assert (abs(balance[:, healthy]) < 1e-3).all()


@methods
def test_offsets_scales_and_bases_change_nothing(rows, method):
    y, x, _ = rows
    y[:30] += 100
    want = fr.rlm(y, x, method=method)
    for size in (2.0**-700, 2.0**700):
        close(fr.rlm(y * size, x * size, method=method).tvalues, want.tvalues, 1e-9)
        close(fr.rlm(y, x, weights=np.full(400, size), method=method).tvalues, want.tvalues, 1e-9)
    aliased = fr.rlm(y, np.column_stack([x, x.sum(axis=1), np.ones(400)]), method=method)
    assert aliased.status == Status.ALIASED
    close([aliased.params[:3], aliased.bse[:3]], [want.params, want.bse], 1e-6)

    ticks = np.argsort(np.argsort(x[:, 0]))
    data = {"y": y, "t": pd.Timestamp("2025-01-01") + pd.to_timedelta(ticks, "ns"), "year": 2000 + ticks / 8}
    timed, counted = fr.rlm("y ~ t", data, time_unit="ns", method=method), fr.rlm(y, ticks, method=method)
    close([timed.params[1], timed.bse[1]], [counted.params[1], counted.bse[1]], 1e-6)
    powers = fr.rlm("y ~ year + I(year^2) + I(year^3)", data, method=method)
    close(powers.tvalues[3], fr.rlm("y ~ poly(year, 3)", data, method=method).tvalues[3], 1e-5)


def test_rare_levels_in_a_long_fit():
    """The sample holds one row of a level, or none, and that one may be a spike."""
    random = np.random.default_rng(1)
    x = random.normal(size=20_000)
    level = np.zeros(20_000, int)
    level[random.choice(20_000, 300, replace=False)] = 1 + np.arange(300) % 20
    y = x + 100 * level + random.normal(size=20_000) + 1000 * (random.random(20_000) < 0.15)
    x[random.random(20_000) < 0.05] = 300
    fit = fr.rlm("y ~ x + C(level)", {"y": y, "x": x, "level": level})
    close(fit.params, [0, 1, *range(100, 2001, 100)], 0, 1.2)


def test_a_level_of_one_row_or_of_two_that_disagree(rows):
    y, x, _ = rows
    data = pd.DataFrame({"y": y, "a": x[:, 0], "b": x[:, 1], "level": np.arange(400) < 1})
    lone = fr.rlm("y ~ a + b + level", data)
    assert lone.status == 0
    close(lone.bse[3], lone.sigma, 0.02)
    data.loc[1, ["y", "level"]] = 500.0, True
    assert fr.rlm("y ~ a + b + level", data).status == Status.NO_SE


@methods
def test_broken_groups_flag_only_themselves(rows, method):
    y, x, _ = rows
    groups = np.minimum(np.arange(400) // 50, 4)
    y[3], y[53], y[100:150], y[153:200] = np.inf, -999, np.nan, np.nan
    fit = fr.rlm(y, x, by=groups, method=method)
    assert fit.status.tolist() == [Status.NONFINITE, Status.FILL_VALUE, Status.EMPTY, Status.NO_DF, 0]
    assert fit.nobs.tolist() == [50, 50, 0, 3, 200] and np.isnan(fit.params[:3]).all()
    close(fit.params[3], np.linalg.solve(np.column_stack([np.ones(3), x[150:153]]), y[150:153]))
    same(fit[4], fr.rlm(y[200:], x[200:], method=method), 0)
    assert fr.rlm(y[:0], x[:0], by=groups[:0], method=method).params.shape == (0, 3)


@methods
def test_a_fit_that_has_not_converged_is_flagged(rows, method, monkeypatch, tmp_path):
    monkeypatch.setattr(resistant_search, "MOST_STEPS", 1)
    with pytest.warns(fr.FitWarning, match="NOT_CONVERGED"):
        fr.rlm(*rows[:2], method=method).save(tmp_path / "fit.fastreg")
    fit = fr.load(tmp_path / "fit.fastreg")
    assert fit.status == Status.NOT_CONVERGED and fit.nobs == 400
    assert np.isnan([*fit.params, *fit.bse, fit.sigma, *fit.predict(rows[1])]).all()


def test_a_search_that_float64_misleads_is_flagged(rows):
    y, x, _ = rows
    x[:3] = 1e30  # in both predictors, which least squares then takes for one
    assert fr.rlm(y, x).status == Status.NOT_CONVERGED
