import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import close, exact, same

import fastreg as fr

RANDOM = np.random.default_rng(0)
VALUES = np.where(RANDOM.random((4, 200, 5)) < 0.3, np.nan, RANDOM.normal(size=(4, 200, 5)))
VALUES[0, :, 0] = np.nan
DAYS = 18262 + 5.0 * np.arange(200)
CUBE = xr.DataArray(
    VALUES,
    {
        "lat": [50, 40, 30, 20],
        "time": pd.date_range("2020-01-01", periods=200, freq="5D"),
        "area": ("lon", np.arange(5.0)),
    },
    ["lat", "time", "lon"],
    "t2m",
)


@pytest.mark.parametrize("order", [(1, 0, 2), (0, 1, 2), (0, 2, 1)])
def test_any_axis(order):
    fit = fr.ols(VALUES.transpose(order).copy(), DAYS, axis=order.index(1))
    close([fit.params[2, 3], fit.bse[2, 3]], exact(VALUES[2, :, 3], DAYS), 1e-13)
    close(fit[2][3].resid, fit.resid[:, 2, 3], 0)


@pytest.mark.parametrize("cube", [CUBE, CUBE.chunk(time=70, lat=3)], ids=["numpy", "dask"])
def test_seasonal_terms_and_labelled_maps(cube):
    fit = fr.ols(cube, "time + sin(2 * pi * time / 365.25)")
    maps, want = (
        fit.to_xarray(),
        exact(VALUES[2, :, 3], np.column_stack([DAYS, np.sin(2 * np.pi * DAYS / 365.25)])),
    )
    close([maps.params.sel(lat=30, lon=3), maps.bse.sel(lat=30, lon=3)], want, 1e-12)
    assert maps.rsquared.dims == ("lat", "lon") and maps.area.values.tolist() == [0, 1, 2, 3, 4]
    assert maps.status[0, 0] == fr.Status.EMPTY and (maps.nobs == CUBE.count("time")).all()
    close(
        fit.predict(CUBE.time[:3])[:, 2, 3][np.isfinite(VALUES[2, :3, 3])],
        fit.fittedvalues[:3, 2, 3][np.isfinite(VALUES[2, :3, 3])],
    )


def test_ways_to_give_covariates():
    index, want = (
        xr.DataArray(np.cos(DAYS), {"time": CUBE.time}, name="enso"),
        fr.ols(VALUES, np.cos(DAYS), axis=1),
    )
    same(fr.ols(CUBE, index), want)
    same(fr.ols(CUBE, np.cos(DAYS), axis="time"), want)
    same(fr.ols(CUBE.assign_coords(enso=index), "enso"), want)
    same(fr.ols("t2m ~ enso", xr.merge([CUBE, index])), want)
    with pytest.raises(ValueError, match="align"):
        fr.ols(CUBE, index[::-1])


def test_groups_along_the_dimension(tmp_path):
    fr.ols(CUBE, "time", by="time.season").save(tmp_path / "model")
    maps = fr.load(tmp_path / "model").to_xarray()
    winter = CUBE.time.dt.season.values == "DJF"
    close(maps.params.sel(season="DJF", lat=30, lon=3), exact(VALUES[2, winter, 3], DAYS[winter])[0], 1e-12)


@pytest.mark.parametrize(
    ("x", "words"), [("tim", "did you mean 'time'"), ("time + lat", "just one"), (DAYS, "axis=")]
)
def test_mistakes(x, words):
    with pytest.raises(ValueError, match=words):
        fr.ols(CUBE, x)


def test_other_functions_follow_dimension_names():
    fit = fr.rolling(CUBE, "time", window="500D", on="time")
    close(fit.params[-1], fr.ols(CUBE.isel(time=slice(100, None)), "time").params)
    assert fit.to_xarray().params.dims == ("row", "lat", "lon", "term")
    close(fr.cor_test(CUBE.time, CUBE).pvalue, fr.ols(CUBE, "time").pvalues[..., 1])


def test_parts_of_dates_and_selection_by_several_labels():
    fit = fr.ols(CUBE.fillna(0), "C(time.month) + poly(time, 2)", by="time.year")
    close(fit.predict(CUBE), fit.fittedvalues, atol=1e-12)
    same(fit[2021, 30, 3], fit[2021][30][3], 0)


def test_names_that_could_be_confused():
    same(fr.ols(CUBE.rename(time="valid time"), "valid time"), fr.ols(CUBE, "time"))
    same(*(fr.ols(CUBE, "center(time)", by=CUBE.time.dt.year.rename(name)) for name in ("time", "year")))
    square = CUBE[:, :, :4].drop_vars(["lat", "area"])
    with pytest.raises(ValueError, match="different models"):
        fr.Accumulator().update(square, CUBE.time).update(square.T, CUBE.time)


def test_a_condition_with_a_bar_is_no_fixed_effect():
    right_side = "as.numeric(month(time) < 3 | month(time) > 9)"
    assert fr.ols(CUBE, right_side, intercept=False).terms == [right_side]


@pytest.mark.parametrize("x", [None, "y ~ time"])
def test_a_cube_needs_predictors_alone(x):
    with pytest.raises(TypeError, match="predictors alone"):
        fr.ols(CUBE, x)
