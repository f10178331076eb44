"""Results for xarray input come back labelled, and lazy if it is."""

import pickle

import cloudpickle
import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot
from support import close

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.FitWarning")


def dataset(time=None):
    random = np.random.default_rng(0)
    values = np.where(random.random((2, 4, 60, 5)) < 0.1, np.nan, random.normal(5, 2, (2, 4, 60, 5)))
    coords = {
        "time": pd.date_range("2020-01-01", periods=60, freq="7D") if time is None else time,
        "lat": (
            "lat",
            np.float32([50, 40, 30, 20]),
            {"units": "degrees_north", "valid_range": np.array([-90, 90])},
        ),
        "region": ("lat", np.array(["a", "a", "b", "c"], object)),
        "area": (("lat", "lon"), random.random((4, 5)), {"units": "km2"}),
        "run": ("time", np.arange(60) // 7),
        "depth": 3.5,
    }
    return xr.Dataset(
        {name: (["lat", "time", "lon"], each) for name, each in zip(["sst", "wind"], values, strict=True)},
        coords,
    )


READS = []


def noted(block):
    READS.append(block.shape)
    return block


def across_processes(graph, keys, **options):
    """As a distributed scheduler does, pickle the tasks."""
    return dask.get(pickle.loads(cloudpickle.dumps(dict(graph.__dask_graph__()))), keys)


def test_residuals_have_the_labels_with_the_rows_first():
    cube = dataset().sst
    fit = fr.ols(cube, "time")
    assert fit.resid.dims == ("time", "lat", "lon") and fit.resid.name == "sst"
    xr.testing.assert_identical(fit.resid.coords.to_dataset(), cube.coords.to_dataset())
    xr.testing.assert_allclose((cube - fit.fittedvalues).transpose("time", ...), fit.resid)
    close(fit.resid, fr.ols(cube.values, cube.time.values, axis=1).resid, 0)
    xr.testing.assert_identical(fit[30].resid, fit.resid.sel(lat=30))
    xr.testing.assert_identical(fit[[20, 50]].resid, fit.resid.sel(lat=[20, 50]))


@pytest.mark.parametrize("by", [None, "time.season"])
@pytest.mark.parametrize(
    "formula", ["sst ~ time", "sst ~ time + log(abs(wind))", "sst + wind ~ time", "sst ~ wind | run"]
)
def test_a_lazy_cube_gives_lazy_results(formula, by, tiny_thresholds):
    data = dataset()
    chunked = data.chunk(time=25, lon=2)
    lazy = data.copy(
        data={name: each.data.map_blocks(noted, meta=each.data._meta) for name, each in chunked.items()}
    )
    want = fr.ols(formula, data, by=by, axis="time")
    with dask.config.set({"array.chunk-size": "1kiB"}):  # so that the cells are cut into strips
        fit = fr.ols(formula, lazy, by=by, axis="time")
    first = (slice(None),) * (len(fit.shape) - 2) + (30,)

    def results(fit, new):
        return [
            fit.resid,
            fit.fittedvalues,
            fit.predict(),
            fit.predict(new),
            *fit.predict_interval(new),
            fit[first].resid,
        ]

    READS.clear()
    found = results(fit, lazy)
    assert not READS
    assert found[0].chunksizes["time"] == (25, 25, 10)
    assert [each.chunks is None for each in found] == [False] * 9
    for got, eager in zip(dask.compute(*found), results(want, data), strict=True):
        xr.testing.assert_allclose(got, eager, rtol=1e-9)
    xr.testing.assert_allclose(found[0].compute(scheduler=across_processes), want.resid, rtol=1e-9)


def test_lazy_results_notice_changed_input():
    values = np.random.default_rng(0).normal(size=(40, 3))
    lazy = dask.array.zeros((40, 3), chunks=20).map_blocks(lambda block: block + values[:20], meta=values)
    resid = fr.ols(xr.DataArray(lazy, {"time": np.arange(40)}, ["time", "x"]), "time").resid
    values[3, 1] += 1
    with pytest.raises(ValueError, match="changed"):
        resid.compute()


@pytest.mark.parametrize("kind", ["zarr", "netcdf"])
def test_a_detrended_cube_can_be_written(kind, tmp_path):
    cube = dataset().sst.drop_vars("region").chunk(time=25)
    fit = fr.ols(cube, "time")
    for name, made in [
        ("cube", (cube - fit.fittedvalues).to_dataset()),
        ("maps", fit.to_xarray(adjust="bh")),
    ]:
        path = tmp_path / f"{name}.{kind}"
        made.to_zarr(path, zarr_format=2) if kind == "zarr" else made.to_netcdf(path)
        with xr.open_zarr(path) if kind == "zarr" else xr.open_dataset(path) as written:
            xr.testing.assert_equal(written.compute(), made.compute())


def test_predictions_have_the_new_rows_labels(tmp_path):
    cube = dataset().sst
    fr.ols(cube, "time").save(tmp_path / "m.fastreg")
    later = pd.date_range("2030-01-01", periods=3)
    want = fr.ols(cube.values, cube.time.values, axis=1).predict(later.values)
    for fit in (fr.ols(cube, "time"), fr.load(tmp_path / "m.fastreg")):
        for new in (
            later,
            {"time": later},
            pd.DataFrame({"time": later}),
            xr.Dataset(coords={"time": later}),
        ):
            got = fit.predict(new)
            assert got.dims == ("time", "lat", "lon") and "run" not in got.coords
            assert got.indexes["time"].equals(later) and got.lat.attrs["units"] == "degrees_north"
            close(got, want)
        assert fit.predict(later.values).dims == ("time", "lat", "lon")
        assert fit.predict(xr.Dataset({"time": ("case", later)})).dims == ("case", "lat", "lon")


def test_a_groups_or_a_windows_rows_keep_their_labels():
    cube = dataset().sst
    winter = cube.sel(time=cube.time.dt.season == "DJF")
    xr.testing.assert_allclose(
        fr.ols(cube, "time", by="time.season")["DJF"].resid, fr.ols(winter, "time").resid
    )
    last = fr.rolling(cube, "time", window=20)[-1]
    xr.testing.assert_allclose(last.resid, fr.ols(cube.isel(time=slice(40, None)), "time").resid)


@pytest.mark.parametrize("lazy", [False, True])
def test_rows_along_several_dimensions(lazy):
    data = dataset().chunk(lat=2) if lazy else dataset()
    fit = fr.ols("sst ~ wind", data, axis=["lat", "lon"], weights="area")
    assert fit.resid.dims == ("lat", "lon", "time") and fit.to_xarray().params.dims == ("time", "term")
    xr.testing.assert_allclose((data.sst - fit.predict(data)).transpose(*fit.resid.dims), fit.resid)
    north = fr.ols("sst ~ wind", data, axis=["lat", "lon"], by=data.lat > 35)[True].resid
    assert north.dims == ("row", "time") and set(north.lat.values) == {50, 40}


def test_coordinates_keep_their_types_and_attributes(tmp_path):
    data = dataset(xr.date_range("2000", periods=60, freq="MS", calendar="360_day", use_cftime=True))
    fit = fr.ols("sst ~ wind", data, axis="lon")
    fit.save(tmp_path / "m.fastreg")
    test = fr.cor_test(data.sst, data.wind, axis="lon")
    for maps in (fit.to_xarray(), fr.load(tmp_path / "m.fastreg").to_xarray(), test.to_xarray()):
        for name in ("time", "lat", "region", "depth"):
            xr.testing.assert_equal(maps[name].variable, data[name].variable)
            assert maps[name].dtype == data[name].dtype
        assert list(maps.lat.valid_range) == [-90, 90] and maps.time.dt.calendar == "360_day"
    assert isinstance(fr.ols(data.sst, "time").resid.indexes["time"], xr.CFTimeIndex)


def test_stacked_dimensions_unstack(tmp_path):
    cube = dataset().sst.assign_coords(lon=np.arange(5)).sortby("lat")
    want = fr.ols(cube, "time")
    fit = fr.ols(cube.stack(cell=["lat", "lon"]), "time")
    fit.save(tmp_path / "m.fastreg")
    close(fit.resid.unstack(), want.resid)
    for each in (fit, fr.load(tmp_path / "m.fastreg")):
        close(each.to_xarray().unstack().params.transpose("lat", "lon", "term"), want.params)
        close(each.glance()[["lat", "lon", "sigma"]], want.glance()[["lat", "lon", "sigma"]])


def test_tests_become_maps():
    fit = fr.ols(dataset().sst, "time")
    maps = fit.t_test("time").to_xarray(adjust="holm")
    assert maps.pvalue.dims == ("lat", "lon") and maps.area.attrs == {"units": "km2"}
    close(maps.p_adjusted.values.ravel(), fit.t_test("time").tidy("holm").p_adjusted)
    close(maps.p_adjusted, fit.to_xarray(adjust="holm").p_adjusted.sel(term="time"))
    assert set(fit.f_test("time").to_xarray()) == {"statistic", "df_num", "df", "pvalue"}


def test_maps_pass_over_dimensions_of_one_place_and_undo_stacks():
    cube = dataset().sst.assign_coords(lon=np.arange(5))
    want = fr.ols(cube.sortby("lat"), "time").params[..., 1]
    for each in (cube, cube.expand_dims(level=[850], axis=1), cube.stack(cell=["lat", "lon"])):
        figure = fr.ols(each, "time").plot_coef("time")
        close(figure.axes[0].collections[0].get_array(), want)
        assert figure.axes[0].get_ylabel() == "lat (degrees_north)"
        pyplot.close(figure)
