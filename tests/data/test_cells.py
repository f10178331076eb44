"""Arrays and xarray variables that vary by cell, several dimensions of rows, and model calendars."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from support import close, exact, same

import fastreg as fr

RNG = np.random.default_rng(0)


def gappy(*shape):
    return np.where(RNG.random(shape) < 0.05, np.nan, RNG.uniform(1, 9, shape))


Y, X, W, T = gappy(60, 3, 4), gappy(60, 3, 4, 2), gappy(60, 3, 4), np.arange(60.0)
DATA = xr.Dataset(
    {
        "sst": (["lat", "lon", "time"], Y.transpose(1, 2, 0).copy()),
        "wind": (["time", "lat", "lon"], X[..., 0]),
        "w": (["lon", "time", "lat"], W.transpose(2, 0, 1).copy()),
        "wet": (["time", "lat", "lon"], W > 5),
        "zonal": (["time", "lat"], gappy(60, 3)),
        "enso": ("time", gappy(60)),
    },
    {"time": pd.date_range("2020-01-01", periods=60, freq="10D"), "lat": [10.0, 20, 30]},
)


def is_exact(fit, at, *arguments):
    close([fit.params[at], fit.bse[at]], exact(*arguments), 1e-11)


@pytest.mark.parametrize(
    "wrap", [np.asarray, np.ma.masked_invalid, lambda each: da.from_array(each, 2 if each.ndim > 4 else 25)]
)
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_arrays_along_any_axis(wrap, axis):
    y, x, w = (wrap(np.moveaxis(each, 0, axis)) for each in (Y, X, W))
    fit = fr.ols(y, x, weights=w, axis=axis)
    is_exact(fit, (2, 1), Y[:, 2, 1], X[:, 2, 1], W[:, 2, 1])
    want = fit.params[2, 1] @ [np.ones(60), *X[:, 2, 1].T]
    close(pickle.loads(pickle.dumps(fit)).predict(x)[:, 2, 1], want)
    close([fit[2].predict(X[:, 2])[:, 1], fit[2, 1].predict(X[:, 2, 1])], [want, want])
    mixed = fr.ols(y, {"t": T, "wind": x[..., 0]}, axis=axis)
    is_exact(mixed, (2, 1), Y[:, 2, 1], np.c_[T, X[:, 2, 1, 0]])
    close(
        mixed.predict({"wind": x[..., 0], "t": T})[:, 2, 1],
        mixed.params[2, 1] @ [np.ones(60), T, X[:, 2, 1, 0]],
    )


def test_one_response_against_many_and_sizes_of_one():
    is_exact(fr.ols(Y[:, 0, 0], X), (2, 1), Y[:, 0, 0], X[:, 2, 1])
    is_exact(fr.ols(T.astype("i4"), {"a": X[:, 0, :, 0]}), 3, T, X[:, 0, 3, 0])
    is_exact(fr.ols(Y, X[:, :, :1], weights=W[:, :1, :1], axis=0), (2, 1), Y[:, 2, 1], X[:, 2, 0], W[:, 0, 0])
    is_exact(fr.ols(Y, T, subset=W > 3, axis=0), (2, 1), Y[:, 2, 1], T, 1.0 * (W[:, 2, 1] > 3))
    is_exact(fr.ols(pd.DataFrame(Y[:, 0]), X[:, 0]), 3, Y[:, 0, 3], X[:, 0, 3])
    assert fr.ols(Y[:, 0], X[:, 0, :, 0]).params.shape == (4, 5)


def test_streams_and_windows_of_arrays():
    want = fr.ols(Y, X, axis=0)
    same(fr.Accumulator(axis=0).update(Y[:9], X[:9]).update(Y[9:], X[9:]).fit(), want)
    same(fr.rolling(Y, X, window=None), want, 1e-10, at=-1)


@pytest.mark.parametrize(
    ("x", "options", "words"),
    [
        (W, {}, r"x\[\.\.\., None\]\) or ols\(y, \{'x': x\}"),
        (X[:, :2], {}, "like y"),
        ({"a": W[:, 0]}, {}, "like y"),
        (T, {"weights": W[0]}, "like y"),
        (T, {"by": W}, "one-dimensional"),
        (T, {"on": W}, "shared by all"),
        (T, {"subset": T}, "booleans"),
    ],
)
def test_shapes_that_are_refused(x, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        fr.ols(Y, x, axis=0, **options)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("sst ~ time + wind", {"cov_type": "HC1"}),
        ("log(sst) ~ zonal + wet * enso + C(month(time))", {"weights": "w"}),
        ("scale(sst) ~ poly(wind, 2) + center(time) + I(wind * lat)", {"by": "year(time)", "axis": "time"}),
        ("enso ~ wind + offset(w)", {"subset": "sst > 2 & time >= '2020-02-01'"}),
        ("sst ~ . - wet", {"cov_type": "cluster", "cluster": "month(time)"}),
        ("sst ~ wind | month(time)", {}),
    ],
)
@pytest.mark.parametrize("lazy", [False, True])
def test_a_formula_means_on_a_dataset_what_it_does_on_a_frame(formula, options, lazy, tiny_thresholds):
    data = DATA.chunk(time=25, lat=1) if lazy else DATA
    cell = DATA.isel(lat=2, lon=1).to_dataframe()
    cell = cell if "lat" in formula else cell.drop(columns="lat")
    want = fr.ols(formula, cell, **{name: each for name, each in options.items() if name != "axis"})
    with dask.config.set({"array.chunk-size": "1KiB"}):
        fit = fr.ols(formula, data, **options)
        predicted = np.asarray(pickle.loads(pickle.dumps(fit)).predict(data))
    one = fit[:, 30, 1] if "by" in options else fit[30, 1]
    assert fit.terms == want.terms
    close([one.params, one.bse], [want.params, want.bse], 1e-8)
    close(one.fittedvalues, want.fittedvalues, 1e-9)
    close(
        [predicted[:, 2, 1], one.predict(cell), one.predict(DATA.isel(lat=2, lon=1))],
        [want.predict(cell)] * 3,
        1e-9,
    )


def test_several_responses_of_a_dataset():
    fit = fr.ols("sst + log(w) ~ enso + ns(wind, 2)", DATA)
    want = fr.ols("log(w) ~ enso + ns(wind, 2)", DATA.isel(lat=2, lon=1))
    same(fit, want, 1e-10, at=(1, 2, 1))
    close(np.asarray(fit["log(w)"].predict(DATA))[:, 2, 1], want.predict(DATA.isel(lat=2, lon=1)))


def test_a_cube_on_a_cube():
    want = fr.ols("sst ~ wind", DATA, axis="time")
    fit = fr.ols(DATA.sst, DATA.wind, axis="time")
    same(fit, want)
    same(fr.ols(DATA.sst, DATA[["wind"]], axis="time"), want)
    same(fr.ols(DATA.sst[0], DATA.wind[:, 0], axis="time"), want[10])
    same(
        fr.Accumulator("sst ~ wind", axis="time").update(DATA.head(time=9)).update(DATA.tail(time=51)).fit(),
        want,
    )
    same(fr.rolling(DATA.sst, DATA.wind, window=None, on="time"), want, 1e-10, at=-1)
    same(fr.ols(DATA.enso, DATA.wind), fr.ols("enso ~ wind", DATA))
    close(fit.predict(DATA.wind.T), want.predict(DATA))
    both = DATA[["wind", "w"]].to_dataarray()
    close(
        fr.ols(DATA.sst, both, axis="time").predict(both),
        fr.ols("sst ~ wind + w", DATA, axis="time").predict(DATA),
    )
    close(np.asarray(want.predict({"wind": [5.0]}))[0], want.params @ [1, 5])
    for wrong, words in [
        (lambda: fr.ols(DATA.sst, DATA.wind), "axis="),
        (lambda: fr.ols(DATA.sst, DATA.wind[:, ::-1], axis="time"), "align"),
        (lambda: fit.predict(DATA.wind[:, ::-1]), "differ along 'lat'"),
        (lambda: want[10].predict(DATA), "runs along 'lat'"),
    ]:
        with pytest.raises(ValueError, match=words):
            wrong()


@pytest.mark.parametrize(("method", "peer"), [("pearson", stats.pearsonr), ("spearman", stats.spearmanr)])
def test_correlations_cell_by_cell(method, peer):
    used = ~np.isnan(Y[:, 2, 1] + X[:, 2, 1, 0])
    want = peer(Y[used, 2, 1], X[used, 2, 1, 0])
    for test in (
        fr.cor_test(DATA.sst, DATA.wind, axis="time", method=method),
        fr.cor_test(Y, X[..., 0], axis=0, method=method),
    ):
        close([test.estimate[2, 1], test.pvalue[2, 1]], [want.statistic, want.pvalue])
    close(fr.cor_test(Y[:, 2], X[:, 2, :, 0], axis=0, method=method).estimate[1], want.statistic)


@pytest.mark.parametrize("lazy", [False, True])
def test_along_several_dimensions(lazy):
    data = DATA.chunk(time=25, lat=2) if lazy else DATA
    area, lat = np.cos(np.radians(DATA.lat)), DATA.lat.values
    fit = fr.ols("sst ~ wind + lat", data, weights=area, axis=["lat", "lon"])
    columns = np.c_[X[7, ..., 0].ravel(), lat.repeat(4)]
    is_exact(fit, 7, Y[7].ravel(), columns, area.values.repeat(4))
    close(np.asarray(fit.predict(data)).reshape(12, 60)[:, 7], fit.params[7] @ [np.ones(12), *columns.T])
    x = {"wind": X[..., 0], "lat": lat[:, None]}
    same(fr.ols(Y, x, weights=area.values[:, None], axis=(1, 2)), fit)
    pooled = fr.ols(data.sst, data.wind, weights=area, axis=["time", "lon", "lat"], by="year(time)")
    same(pooled, fr.ols("sst ~ wind", DATA.assign(area=area).to_dataframe(), weights="area", by="year(time)"))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("kind", [str, object])
def test_labels_along_several_dimensions(kind, lazy):
    data = DATA.assign(
        region=("lat", np.array([*"nns"], kind)),
        soil=(["lon", "lat"], np.array([*"abbabaaabbab"], kind).reshape(4, 3)),
    ).assign_coords(time=DATA.indexes["time"].tz_localize("Asia/Tokyo"))
    formula, options = (
        "sst ~ wind + soil + C(weekday(time))",
        {"by": ["region", "year(time)"], "subset": "soil == 'a' | wet"},
    )
    fit = fr.ols(formula, data.chunk(lat=2) if lazy else data, axis=["lat", "lon", "time"], **options)
    frame = data.to_dataframe(["lat", "lon", "time"])
    want = fr.ols(formula, frame, **options)
    same(fit, want)
    close(np.ravel(fit.predict(data)), want.predict(frame))


@pytest.mark.parametrize(
    ("calendar", "days"), [("360_day", 360), ("noleap", 365), ("all_leap", 366), ("standard", 365.25)]
)
def test_model_calendars(calendar, days):
    pytest.importorskip("cftime")
    time = xr.date_range("0850-01-30", periods=60, freq="10D", calendar=calendar, use_cftime=True)
    cube = DATA.sst.assign_coords(time=time)
    slope = exact(Y[:, 2, 1], 10 * T)[0][1]
    fit = fr.ols(cube, "time", time_unit="Y")
    close([fr.ols(cube, "time").params[2, 1, 1], fit.params[2, 1, 1]], [slope, slope * days])
    close(
        np.asarray(pickle.loads(pickle.dumps(fit)).predict(cube.time))[:, 2, 1],
        fit.params[2, 1, 0] + slope * 10 * T + slope * (time[0] - time[0].replace(year=1970, day=1)).days,
        1e-8,
    )
    same(fr.ols(cube, "C(month(time))", by="year(time)"), fr.ols(cube, "C(time.month)", by="time.year"))
    assert fr.ols(cube, "1", by="date(time)").groups[3] == time[3].strftime("%Y-%m-%d")
    assert fr.ols(cube.fillna(0), "time", subset="time < '0850-02-20'").nobs[0, 0] == 2 + (days != 360)
    assert fr.rolling(cube, "time", window="50D", on="time").glance().time[0] == "0850-01-30 00:00:00"
    if calendar != "standard":
        with pytest.raises(TypeError, match=calendar):
            fit.predict(DATA.time)
