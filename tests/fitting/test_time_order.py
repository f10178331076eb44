"""Errors for series follow time, and no error is missing without a flag."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from routes import IN_MEMORY, STREAMED
from scipy.signal import lfilter
from support import close, same

import fastreg as fr

KINDS = [{"cov_type": "AR1"}, {"cov_type": "HAC", "maxlags": 9}]
TIMES = pd.date_range("2025-01-01", periods=200, freq="h")


@pytest.fixture
def series():
    """Three sensors, one after another."""
    random = np.random.default_rng(0)
    noise = lfilter([1], [1, -0.8], random.normal(size=(3, 200)))
    return pd.DataFrame(
        {
            "g": np.repeat([*"abc"], 200),
            "t": np.tile(TIMES, 3),
            "x": random.normal(size=600).cumsum(),
            "y": noise.ravel(),
        }
    )


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize("source", IN_MEMORY)
@pytest.mark.parametrize(("formula", "on"), [("y ~ t", None), ("y ~ x + center(t)", None), ("y ~ x", "t")])
def test_rows_in_memory_are_put_in_order(series, options, source, formula, on):
    shuffled = IN_MEMORY[source](series.sample(frac=1, random_state=0), None)
    fit = fr.ols(formula, shuffled, by="g", on=on, **options)
    days = series.assign(t=(series.t - pd.Timestamp(0)) / pd.Timedelta("1D"))
    want = fr.ols(formula, days, by="g", **options)
    close(fit.bse, want.bse, 1e-8)
    close(fit.diagnose()["durbin_watson"], want.diagnose().durbin_watson, 1e-8)
    close(fit["b"].diagnose()["durbin_watson"], want.diagnose().durbin_watson[1:2], 1e-8)


@pytest.mark.parametrize("options", KINDS)
def test_arrays_cubes_and_split_times(series, options):
    one = series[:200]
    mixed = one.sample(frac=1, random_state=0)
    want = fr.ols("y ~ t", one, **options)
    same(fr.ols(mixed.y, mixed.t, **options), want, 1e-9)
    same(
        fr.ols(xr.DataArray(mixed.y.to_numpy(), {"time": mixed.t.to_numpy()}), "time", **options), want, 1e-9
    )
    same(fr.ols(mixed.y, mixed.x, on=mixed.index, **options), fr.ols(one.y, one.x, **options), 1e-9)
    split = mixed.assign(day=mixed.t.dt.floor("D"), clock=mixed.t - mixed.t.dt.floor("D"))
    close(fr.ols("y ~ I(day + clock)", split, **options).bse, want.bse, 1e-7)


def test_a_row_without_a_time_is_dropped(series):
    one = series[:200]
    fit = fr.ols("y ~ x", one.assign(t=one.t.mask(one.index == 5)), on="t", cov_type="AR1")
    same(fit, fr.ols("y ~ x", one.drop(5), cov_type="AR1"))


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize("source", STREAMED)
def test_a_stream_must_be_in_order(series, options, source, tmp_path):
    by_time = series.sort_values("t", kind="stable")
    want = fr.ols("y ~ t", series, by="g", **options)
    same(fr.ols("y ~ t", STREAMED[source](by_time, tmp_path), by="g", **options), want, 1e-9)
    with pytest.raises(ValueError, match="overlap in 't'.*by=.*cluster"):
        fr.ols("y ~ t", STREAMED[source](by_time, tmp_path), **options)
    for rows in (np.roll(np.arange(600), 150), np.r_[3, 1, 2, 0, 4:600]):
        stream = STREAMED[source](by_time.iloc[rows], tmp_path)
        with pytest.raises(ValueError, match="not in the order of 't'"):
            fr.ols("y ~ t", stream, by="g", **options)
        assert np.isnan(fr.ols("y ~ t", stream, by="g").diagnose().durbin_watson[0])


@pytest.mark.parametrize("options", KINDS)
def test_pooled_series_stay_one_after_another(series, options):
    hours = series.assign(t=np.tile(np.arange(200), 3))
    close(
        fr.ols("y ~ t", series, time_unit="h", **options).bse[1],
        fr.ols("y ~ t", hours, **options).bse[1],
        1e-8,
    )
    for mixed in (series.sort_values("t"), series.sample(frac=1, random_state=0)):
        with pytest.raises(ValueError, match="by=.*cluster"):
            fr.ols("y ~ t", mixed, **options)
        assert "Durbin-Watson" not in fr.ols("y ~ t", mixed).summary()


def test_pooled_sensors_whose_clocks_differ_are_not_interleaved(series):
    series["t"] += pd.to_timedelta(np.repeat([0, 7, 14], 200), "s")
    with pytest.raises(ValueError, match="overlap"):
        fr.ols("y ~ t", series, cov_type="AR1")
    days = series[:200].iloc[np.r_[120:200, 0:50, 50:120]]
    same(fr.ols("y ~ t", days, cov_type="AR1"), fr.ols("y ~ t", series[:200], cov_type="AR1"), 1e-9)


def test_a_stuck_clock_flags_its_own_sensor_and_an_odd_repeat_does_not(series):
    series.loc[200:300, "t"], series.loc[7, "t"] = TIMES[0], TIMES[6]
    fit = fr.ols("y ~ x", series, by="g", on="t", cov_type="AR1")
    assert list(fit.status) == [0, fr.Status.NO_SE, 0]
    close(fit.bse[0], fr.ols("y ~ x", series[:200], cov_type="AR1").bse)


def test_windows(series):
    mixed = series[:200].sample(frac=1, random_state=0)
    fit = fr.rolling("y ~ t", mixed, window=50, on="t", cov_type="AR1")
    same(fit[int(np.argmax(mixed.t))], fr.ols("y ~ t", series[150:200], cov_type="AR1"), 1e-9)
    by_row = fr.rolling("y ~ t", mixed, window=200)
    close(by_row[-1].diagnose().durbin_watson, fr.ols("y ~ t", mixed).diagnose().durbin_watson)
    assert by_row.diagnose().durbin_watson.isna().all()
    with pytest.raises(ValueError, match="on="):
        fr.rolling("y ~ t", mixed, window=50, cov_type="AR1")
    with pytest.raises(ValueError, match="by="):
        fr.rolling("y ~ x", series, window=50, on="t", cov_type="AR1")


def test_only_a_series_is_told_to_use_ar1(series):
    assert (
        "AR1" in fr.ols("y ~ t", series[:200]).summary()
        and "AR1" in fr.ols("y ~ x", series, by="g", on="t").summary()
    )
    for fit in (fr.ols("y ~ x", series), fr.ols("y ~ x", series, by="g")):
        assert "AR1" not in fit.summary() and "on=" in fit.summary()


def test_every_missing_error_is_flagged_and_warned_of(tmp_path):
    random = np.random.default_rng(0)
    walks, x = (
        random.normal(size=(40, 300)).cumsum(0).cumsum(0),
        np.c_[np.arange(40), random.normal(size=(40, 3))],
    )
    for call in (
        lambda: fr.ols(walks, x, cov_type="AR1"),
        lambda: fr.ols(walks, np.c_[x, np.arange(40) == 5], cov_type="HC3"),
        lambda: fr.ols(walks, x, cov_type="cluster", cluster=np.zeros(40)),
        lambda: fr.rolling(walks[:, 0], np.c_[x[:, 0], np.arange(40) % 9 == 0], window=9, cov_type="HC2"),
    ):
        with pytest.warns(fr.FitWarning, match="NO_SE"):
            call().save(tmp_path / "model")
        fit = fr.load(tmp_path / "model")
        assert (np.isnan(fit.bse).any(-1) == (fit.status != 0)).all()
