"""A part of a batch is what fitting that part alone gives."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from routes import SOURCES, accumulated
from support import close, fleet, same

import fastreg as fr


@pytest.mark.parametrize("source", ["pandas", "csv", "dask"])
def test_a_part_is_the_fit_of_its_groups(data, source, tmp_path):
    formula, options = "y ~ poly(a, 2) + b", {"by": "g", "weights": "w", "cov_type": "HC1"}
    data = data.sort_values("g", ignore_index=True) if source == "csv" else data
    fit = fr.ols(formula, SOURCES[source](data, tmp_path), **options)
    own = data[data.g.isin(["s1", "s4"])]
    want = fr.ols(formula, own, **options)
    part = fit[np.isin(fit.groups, ["s1", "s4"])]
    same(part, want, 1e-9)
    close(part.resid, want.resid, 1e-8)
    close(part.augment().leverage, want.augment().leverage, 1e-8)
    close(part.diagnose().durbin_watson, want.diagnose().durbin_watson, 1e-8)
    close(part.n_dropped, want.n_dropped)
    backwards = fit[["s4", "s1"]]
    assert list(backwards.groups) == ["s4", "s1"]
    close(backwards.resid, want.resid, 1e-8)
    close(backwards["s1"].resid, want["s1"].resid, 1e-8)
    loaded = pickle.loads(pickle.dumps(backwards))
    close(loaded.predict(data), np.where(data.g.isin(own.g), fit.predict(data), np.nan))
    close(loaded["s1"].predict(own), fit["s1"].predict(own))


def test_spellings_of_a_part(data):
    fit = fr.ols("y ~ a", data, by="g")
    mask = np.array([False, True, False, True, False])
    labels = fit.groups[mask]
    keys = [mask, list(mask), pd.Series(mask), pd.Series(mask, fit.groups), pl.Series(mask)]
    for key in [*keys, labels, list(labels), pd.Series(labels), pd.Index(labels), pl.Series(list(labels))]:
        close(fit[key].params, fit.params[mask], 0)
    for nothing in ([], np.zeros(5, bool)):
        assert fit[nothing].shape == (0,) and not len(fit[nothing].tidy()) and not len(fit[nothing].resid)
        assert "0 fits" in repr(pickle.loads(pickle.dumps(fit[nothing])))


@pytest.mark.parametrize(
    ("key", "error", "words"),
    [
        (["s1", "S2"], KeyError, "did you mean 's2'"),
        (["s1", 3], KeyError, "unknown group"),
        (["s1", "s1"], ValueError, "more than once"),
        ([True, False], ValueError, "2 entries"),
        (np.ones((5, 2), bool), ValueError, "one axis"),
        (pd.Series([True] * 5, list("edcba")), ValueError, "labels"),
        (slice(1, 3), KeyError, "windows"),
        (("s1", "y", 0), TypeError, "more entries"),
        ((..., "y"), TypeError, ": for all"),
        ({"s1", "s2"}, TypeError, "a list of labels"),
        ((slice(None), "y", 0), TypeError, "more entries"),
    ],
)
def test_refusals(data, key, error, words):
    with pytest.raises(error, match=words):
        fr.ols("y + z ~ a", data, by="g")[key]


def test_keys_of_other_types(data):
    data = data.assign(late=data.c > 5, day=data.t.dt.floor("D"), some=data.g.mask(data.g == "s0"))
    for by in ("c", "day", "some", ["g", "late"]):
        fit = fr.ols("y ~ a", data, by=by)
        labels = [label for label, _ in fit.items()]
        close(fit[labels[::-2]].params, fit.params[::-2], 0)
        close(fit[fit.groups[::-2]].params, fit.params[::-2], 0)
        close([part.params for _, part in fit.items()], fit.params, 0)
    fit = fr.ols("y ~ a", data, by="late")
    close(fit[[True, False]].params, fit.params[::-1], 0)
    close(fit[np.array([True, False])].params, fit.params[:1], 0)


def test_responses_within_groups(data):
    fit = fr.ols("y + z + log(w) ~ a", data, by="g", cov_type="HC0")
    want = fr.ols("log(w) + y ~ a", data[data.g > "s2"], by="g", cov_type="HC0")
    part = fit[["s3", "s4"], ["log(w)", "y"]]
    same(part, want)
    close(part.resid, want.resid, 1e-9)
    assert part.formula == "log(w) + y ~ a" and part.responses == ["log(w)", "y"]
    same(pickle.loads(pickle.dumps(fit[:, "z"])), fr.ols("z ~ a", data, by="g", cov_type="HC0"))
    paired = fr.ols("y + z ~ a", data, by=["g", "c"])
    close(paired[("s1", 3), "z"].params, paired["s1", 3]["z"].params, 0)


def test_cells_of_a_grid():
    values = np.random.default_rng(0).normal(size=(30, 4, 3))
    coords = {
        "time": np.arange(30.0),
        "lat": [10, 20, 30, 40],
        "lon": [1, 2, 3],
        "area": ("lat", [4, 3, 2, 1]),
    }
    cube = xr.DataArray(values, coords, ("time", "lat", "lon"))
    fit = fr.ols(cube, "time")
    xr.testing.assert_allclose(fit[[40, 20]].to_xarray(), fr.ols(cube.sel(lat=[40, 20]), "time").to_xarray())
    close(fit[:, 2].params, fit.params[:, 1], 0)
    close(fit[cube.lat > 25, [3, 1]].resid, np.asarray(fit.resid)[:, 2:, ::-2], 1e-9)
    columns = fr.ols(values[:, :, 0], np.arange(30.0))
    assert "y[3]" in columns[[1, 3]][3].formula


def test_windows(data):
    options = {"by": "g", "window": 30, "cov_type": "HC1"}
    fit = fr.rolling("y ~ a", data, **options)
    for key in (fit.rsquared > 0.96, slice(-50, None), [-1, 300]):
        part = fit[key]
        same(fit, part, 0, at=key)
        same(pickle.loads(pickle.dumps(part)), part, 1e-10)
        assert list(part.rows) == list(fit.rows[key])
        close(part.resid, np.where(np.isin(np.arange(600), part.rows), fit.resid, np.nan))
        close(part[-1].resid, fit[int(part.rows[-1])].resid)
    with pytest.raises(KeyError, match="position"):
        fit[[0, 600]]


@pytest.mark.parametrize(
    "make",
    [
        pl.Series,
        pa.array,
        lambda values: pd.Series(values, dtype="boolean"),
        lambda values: pd.Series(values, dtype=object),
        lambda values: np.ma.array([each is not False for each in values], mask=pd.isna(values)),
    ],
)
def test_a_gap_in_a_mask_leaves_the_fit_out(data, make):
    mask = make([True, None, False, True, None])
    assert list(fr.ols("y ~ a", data, by="g")[mask].groups) == ["s0", "s3"]
    assert list(fr.rolling("y ~ a", data[:5], window=2)[mask].rows) == [0, 3]


def test_a_window_and_a_time_need_their_own_kind_of_label(data):
    with pytest.raises(KeyError, match="by position"):
        fr.rolling("y ~ a", data, window=9)[True]
    cube = xr.DataArray(np.eye(4), {"x": np.arange(4.0), "day": pd.date_range("2025", periods=4)})
    with pytest.raises(KeyError, match="selected by a time"):
        fr.ols(cube, "x", axis="x")[3]


def test_a_selection_of_no_responses(data):
    fit = fr.ols("y + z ~ a", data, by="g")[:, []]
    assert fit.predict_interval(data).se.shape == (600, 0) and not len(fit.augment())
    with pytest.raises(ValueError, match="no response"):
        fr.rolling("y + z ~ a", data, window=9)[:, []].latest()


def test_a_part_keeps_its_lost_baselines_and_fill_values():
    data = fleet(150, gaps=0).assign(g=[*"A" * 60, *"B" * 60, *"C" * 30], site=[*"abc"] * 20 + [*"bc"] * 45)
    data.loc[140, "y"] = -999
    fit = accumulated("y ~ a + site", data, by="g", levels={"site": [*"abc"]}).fit()
    part = pickle.loads(pickle.dumps(fit[["C", "B"]]))
    close(part.params, fit.params[:0:-1])
    assert list(part.status) == [fr.Status.FILL_VALUE, fr.Status.ALIASED]


def test_coef_and_formula(data):
    data = data.rename(columns={"a": "raw a"})
    fit = fr.ols("y + log(`raw a`) ~ `raw a`  + b", pl.from_pandas(data), by="g")
    table = fit.coef()
    assert table.columns == ["g", "response", "Intercept", "raw a", "b"]
    close(table[:, 2:], fit.params.reshape(-1, 3), 0)
    assert fit.formula == fit["s1"].formula == "y + log(`raw a`) ~ `raw a`  + b"
    second = fit["s1", "log(raw a)"]
    same(fr.ols(second.formula, data[data.g == "s1"]), second, 1e-9)
    assert fr.ols(data.y, data[["raw a", "b"]], intercept=False).formula == "y ~ 0 + `raw a` + b"


def test_a_few_fits_print_a_row_each(data):
    fit = fr.ols("y ~ a", data, by="g")
    for text in (repr(fit), fit.summary()):
        rows = [line.split() for line in text.splitlines() if line.startswith("s")]
        assert [row[0] for row in rows] == list(fit.groups) and "Median" not in text
        close([row[1:3] for row in rows], fit.params, 1e-3)
