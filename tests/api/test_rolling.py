import datetime
import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import close, fleet, hard_series, same

import fastreg as fr
from fastreg import Status, thresholds


def broken_fleet(rows, seed):
    data, random = fleet(rows, 3, seed), np.random.default_rng(seed)
    for column, value in (("a", 1e12), ("y", 9.97e36), ("y", np.inf), ("b", np.nan), ("w", 0)):
        data.loc[random.integers(rows), column] = value
    data.loc[rows // 2 : rows // 2 + 25, "b"] = 0.3
    return data


def check_every_window(fit, data, members, weights=None):
    x, y = data[["a", "b"]].to_numpy(), data.y.to_numpy()
    for place, row in enumerate(fit.rows):
        rows = members(row)
        want = fr.ols(y[rows], x[rows], weights=weights and data.w.to_numpy()[rows])
        assert (fit.status[place], fit.nobs[place]) == (want.status, want.nobs)
        # A spike can make a window all but singular, or dwarf its other rows; docs/accuracy.md has the bound.
        rtol, floor = (
            1e-10 + 1e-26 * np.nanmax(want.vif, initial=0),
            1e-28 * np.nanmax(abs(y[rows]), initial=0),
        )
        close(fit.bse[place], want.bse, rtol)
        assert not (abs(fit.params[place] - want.params) > rtol * (abs(want.params) + want.bse) + floor).any()


@given(
    st.integers(0, 99),
    st.sampled_from([1, 2, 7, 8, 9, 65, 150, None]),
    st.booleans(),
    st.sampled_from([1, 1, 3, 70]),
)
def test_every_row_window_is_a_fresh_fit(seed, window, grouped, step):
    data = broken_fleet(330, seed)
    keys = data.g.to_numpy() if grouped else np.zeros(330)
    fit = fr.rolling("y ~ a + b", data, window=window, by="g" if grouped else None, step=step, min_nobs=1)
    check_every_window(
        fit, data, lambda row: np.flatnonzero(keys[: row + 1] == keys[row])[-(window or 999) :]
    )
    assert fit.rows.tolist() == np.flatnonzero(data.groupby(keys).cumcount() % step == 0).tolist()


@given(
    st.integers(0, 99),
    st.sampled_from(["1s", "5h", "4D", None]),
    st.sampled_from(["min", "6h"]),
    st.sampled_from([None, "w"]),
)
def test_every_time_window_is_a_fresh_fit(seed, window, ties, weights):
    data = broken_fleet(250, seed).sample(frac=1, random_state=seed, ignore_index=True)
    data["t"] = data.t.dt.floor(ties).mask(data.index == 5)
    times, keys, length = (
        data.t.to_numpy(),
        data.g.to_numpy(),
        pd.Timedelta(window or "999D").to_timedelta64(),
    )
    zoned = data.assign(
        t=data.t.dt.tz_localize("UTC").dt.tz_convert("America/New_York")
    )  # across a clock change
    fit = fr.rolling("y ~ a + b", zoned, window=window, on="t", by="g", weights=weights)
    check_every_window(
        fit,
        data,
        lambda row: (keys == keys[row]) & (times <= times[row]) & (times > times[row] - length),
        weights,
    )


@pytest.mark.parametrize("window", [5000, 31_000])
def test_long_windows(window):
    data = broken_fleet(50_000, 1).assign(y=lambda frame: frame.y.clip(upper=1e6))
    fit = fr.rolling("y + z ~ a + t", data, window=window)
    for end in range(window, 50_001, 1777):
        same(fit, fr.ols("y + z ~ a + t", data[end - window : end]), 1e-10, at=end - 1)


@pytest.mark.filterwarnings("error::fastreg.FitWarning")
def test_short_windows_are_empty_without_a_warning(data):
    assert fr.rolling("z ~ a", data, window=20).status.tolist() == [Status.EMPTY] * 19 + [0] * 581
    fit = fr.rolling("y ~ a", data, window=20, min_nobs=19)
    assert (fit.status == Status.EMPTY).tolist() == (data.y.notna().rolling(20, 1).sum() < 19).tolist()
    with pytest.warns(fr.FitWarning, match="20 NONFINITE"):
        fr.rolling("z ~ a", data.assign(z=data.z.mask(data.index == 99, np.inf)), window=20)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HAC", "maxlags": 3}])
def test_a_window_is_a_whole_fit(data, options):
    fit = fr.rolling("y ~ a + b", data, window=40, by="g", **options)
    want = fr.ols("y ~ a + b", data[:501][lambda rows: rows.g == data.g[500]][-40:], **options)
    same(fit[500], want)
    close(fit.cov_params()[500], want.cov_params())
    close(fit[500].resid, want.resid, atol=1e-11)
    close([fit.resid[500], fit.n_dropped[500]], [want.resid[-1], want.n_dropped])
    close(fit.diagnose().iloc[500, -11:], want.diagnose().iloc[0], 1e-8)


@pytest.mark.parametrize("step", [1, 4])
def test_prediction_never_looks_ahead(data, step):
    data = data.assign(t=data.t.dt.floor("6h")).sample(frac=1, random_state=0, ignore_index=True)
    fit = fr.rolling("y ~ a", data, window="5D", on="t", by="g", step=step)
    ends, predictions = data.iloc[fit.rows], fit.predict()
    close(fit.predict(data[::-1]), predictions[::-1], 0)
    for row in data[::7].itertuples():
        last = ends.t[(ends.g == row.g) & (ends.t < row.t)].max()
        past = data[(data.g == row.g) & (data.t <= last) & (data.t > last - pd.Timedelta("5D"))]
        close(predictions[row.Index], fr.ols("y ~ a", past).predict({"a": [row.a]})[0])


def test_prediction_by_row(data):
    fit = fr.rolling(data.y, data.a, window=30)
    close(fit.predict(), np.r_[np.nan, fit.params[:-1, 0] + fit.params[:-1, 1] * data.a[1:]])
    with pytest.raises(ValueError, match=r"fit\[-1\]"):
        fit.predict(data.a[:5])


@pytest.mark.parametrize("window", ["36h", "1.5d", datetime.timedelta(hours=36), np.timedelta64(36, "h")])
def test_spellings_of_a_duration(data, window):
    same(
        fr.rolling(data.y, data.a, window=window, on=data.t),
        fr.rolling("y ~ a", data, window=pd.Timedelta("36h"), on="t"),
    )


@pytest.mark.parametrize(
    "options",
    [
        *({"window": bad, "on": "t"} for bad in (0, -3, 2.5, True, "500", "1M", "3MS", "soon", "-1D")),
        {"window": "1D"},
        {"window": "1D", "on": "a"},
        {"window": 5, "min_nobs": 6},
        {"window": 5, "step": 0},
    ],
)
def test_bad_specifications(data, options):
    with pytest.raises(ValueError, match="window|step"):
        fr.rolling("y ~ a", data, **options)


@pytest.mark.filterwarnings("error::fastreg.FitWarning")
def test_windows_that_are_still_filling_raise_no_warning(data):
    zoned = data.assign(t=data.t.dt.tz_localize("Asia/Seoul"))
    fit = fr.rolling("z ~ a", zoned, window=None, on="t", by="g")
    assert np.count_nonzero(fit.status) == 10 and (fit.glance().t == zoned.t).all()
    assert "Flagged: none" in fr.rolling("z ~ a", data, window=9).summary()


def test_long_windows_are_not_read_one_by_one_for_hours():
    y, x = np.random.default_rng(0).normal(size=(2, 400_000))
    with pytest.raises(ValueError, match="HC3 errors read every row.*step=10,"):
        fr.rolling(y, x, window=None, cov_type="HC3")
    with pytest.raises(ValueError, match="checks of the residuals.*step=10,"):
        fr.rolling(y, x, window=None).diagnose()
    fit = fr.rolling(y, x, window=None, cov_type="HC1", step=50_000)
    close(fit.bse[-1], fr.ols(y[:350_001], x[:350_001], cov_type="HC1").bse)


@pytest.mark.parametrize("kind", ["offset", "coarse", "stuck", "gaps", "spikes", "scales"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("predictors", [1, 3])
def test_running_sums_give_what_true_states_do(tiny_thresholds, monkeypatch, kind, intercept, predictors):
    y, x = hard_series(kind, predictors)
    for window, weights in itertools.product([6, 40, 190, None], [None, 2.0 ** (np.arange(900) % 7)]):
        fits = []
        for columns in (7, 0):
            monkeypatch.setattr(thresholds, "MOST_SCANNED_COLUMNS", columns)
            fits.append(fr.rolling(y, x, window=window, weights=weights, intercept=intercept, min_nobs=0))
        got, want = fits
        assert (got.status == want.status).all() and (got.nobs == want.nobs).all()
        for name in ("bse", "sigma", "rsquared", "df_resid"):
            close(getattr(got, name), getattr(want, name), 1e-12)
        floor = 1e-28  # the intercept of an exact fit is rounding, and has an error of zero
        assert not (abs(got.params - want.params) > 1e-12 * (abs(want.params) + want.bse) + floor).any()
        close(got.fvalue, want.fvalue, 1e-12)


@pytest.mark.parametrize("window", [30, 700])
def test_a_value_that_has_left_changes_no_bit(window):
    y, x = hard_series("offset", 1)
    y[window - 3 : window + 3] = np.nan
    before = fr.rolling(y, x, window=window)
    y[50], x[50] = 1e30, -1e25
    assert (fr.rolling(y, x, window=window).params == before.params)[50 + window :].all()


def test_rolling_means():
    y = np.random.default_rng(0).normal(1e6, 1, 300)
    fit = fr.rolling("y ~ 1", {"y": y}, window=20)
    windows = np.lib.stride_tricks.sliding_window_view(y - 1e6, 20)
    close(fit.params[19:, 0], windows.mean(axis=1) + 1e6, 1e-15)
    close(fit.sigma[19:], windows.std(axis=1, ddof=1), 1e-14)
    close(fit.fvalue[-1], fr.ols("y ~ 1", {"y": y[-20:]}).fvalue)
