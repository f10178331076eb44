"""A code for "no reading" is never fitted as one, and a reading is never taken for a code."""

import pickle
import re
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from routes import SOURCES, accumulated
from support import close, fleet, same

import fastreg as fr

FILL = fr.Status.FILL_VALUE


def with_code(data, column, code, group="s2"):
    """The data with a code in three used rows of a group, and with gaps there instead."""
    rows = data.index.isin(data.index[(data.g == group) & data.y.notna()][[1, 40, -1]])
    return (data.assign(**{column: data[column].mask(rows, value)}) for value in (code, np.nan))


def filled(fit):
    return np.flatnonzero(fit.status == FILL).tolist()


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(
    "code",
    [
        -99,
        -99.9,
        999,
        -999,
        999.9,
        -9999.99,
        99999,
        -32768,
        32767,
        65535,
        2147483647,
        1e20,
        9.96921e36,
        -3.4028235e38,
    ],
)
def test_the_warning_names_a_cure_that_works(data, code, dtype):
    coded, gappy = (each.astype({"a": dtype}) for each in with_code(data, "a", code))
    with pytest.warns(fr.FitWarning, match=r"'a' holds .* na_values=\[\]") as caught:
        fit = fr.ols("y ~ a", coded, by="g")
    assert len(caught) == 1 and filled(fit) == [2] and np.isnan([fit.params[2], fit.bse[2]]).all()
    advised = float(re.search(r"na_values=\[(.+?)\]", str(caught[0].message))[1])
    same(fr.ols("y ~ a", coded, by="g", na_values=[advised]), fr.ols("y ~ a", gappy, by="g"))
    for keep in ([], {"a": []}):
        assert not filled(fr.ols("y ~ a", coded, by="g", na_values=keep))


@pytest.mark.parametrize("source", [*SOURCES, "accumulator"])
@pytest.mark.parametrize(
    ("formula", "column", "touched"),
    [
        ("y + z ~ a + b", "b", [4, 5]),
        ("y + z ~ a + b", "z", [5]),
        ("y + z ~ log(a) + a:b", "a", [4, 5]),
        ("y + I(z / 2) ~ a", "z", [5]),
        ("y + z ~ a", "w", [4, 5]),
    ],
)
def test_only_the_fits_that_use_it_are_flagged(data, source, formula, column, touched, tmp_path):
    coded, gappy = with_code(data, column, 9999)
    options = {"by": "g", "weights": "w"}

    def fitted(**more):
        if source == "accumulator":
            return accumulated(formula, coded, **options, **more).fit()
        return fr.ols(formula, SOURCES[source](coded, tmp_path), **options, **more)

    fit, want = fitted(), fr.ols(formula, gappy, **options)
    for copy in (fit, pickle.loads(pickle.dumps(fit))):
        assert filled(copy) == touched and np.isnan(copy.predict(gappy)[data.g == "s2", 1]).all()
        same(copy, want["s1"], 1e-9, at=1)
        assert copy["s2"].status[1] == FILL
    same(fitted(na_values={column: [9999]}), want, 1e-9)


def test_a_code_in_a_row_that_is_not_used_touches_nothing(data):
    data.loc[3, ["a", "y"]] = -999, np.nan
    wide = np.column_stack([data.y] * 15 + [data.z])
    assert filled(fr.ols(wide, data.a)) == [15]
    assert fr.ols("y ~ I(a^2)", data).status == 0


@pytest.mark.parametrize("formula", ["y ~ a", "y ~ center(a)"])
def test_one_code_does_not_hide_another(data, formula):
    coded, _ = with_code(next(with_code(data, "a", -999)), "a", -9999, "s4")
    assert filled(fr.ols(formula, coded, by="g")) == [2, 4]
    assert filled(fr.ols(formula, coded, by="g", na_values=[-9999])) == [2]


def test_a_spike_in_another_group_does_not_hide_it(data):
    coded, _ = with_code(next(with_code(data, "a", 999)), "a", 3.1e9, "s4")
    assert filled(fr.ols("y ~ a", coded, by="g")) == filled(accumulated("y ~ a", coded, by="g").fit()) == [2]


@pytest.mark.parametrize(("formula", "column"), [("y ~ log(a)", "a"), ("I(z / 2) ~ a", "z"), ("y ~ a", "w")])
def test_nor_does_it_in_a_column_that_is_no_term(data, formula, column):
    coded, _ = with_code(next(with_code(data, column, 999)), column, 4800, "s4")
    assert filled(fr.ols(formula, coded, by="g", weights="w")) == [2]


@pytest.mark.parametrize("formula", ["z ~ a", "a ~ z", "z ~ I(a^2)", "a + b ~ z"])
def test_a_spike_outside_a_window_does_not_hide_it(data, formula):
    data.loc[[100, 300], "a"] = -999, -4800
    step = 2 if "+" in formula else 1
    assert filled(fr.rolling(formula, data, window=20)) == list(range(100 * step, 120 * step, step))
    assert filled(fr.rolling(formula, data, halflife=20)) == list(range(100 * step, len(data) * step, step))
    data.loc[500, "a"] = -700
    assert not filled(fr.rolling(formula, data, window=20))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "x", [np.arange(900, 1000), np.arange(0, 2000, 37), np.r_[np.arange(40), 99], np.r_[1:9, 500, 999]]
)
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ I(x / 2)", "x ~ y"])
def test_a_reading_among_its_neighbours_is_kept_however_the_rows_come(x, formula, order):
    data = pd.DataFrame({"x": x, "y": np.sin(x)})[::order]
    assert fr.ols(formula, data).status == accumulated(formula, data, rows=1).fit().status == 0


def test_the_edges_of_the_rule():
    def status(*last):
        return fr.ols(np.sin(np.arange(9 + len(last))), np.r_[1:10, last]).status

    assert [status(499, 999), status(500, 999), status(99), status(99, 99), status(998)] == [
        FILL,
        0,
        0,
        FILL,
        0,
    ]
    # The neighbours may be another group's.
    assert not fr.ols(
        np.sin(np.arange(8)), [1, 2, 3, 999, 900, 950, 970, 980], by=np.arange(8) // 4
    ).status.any()


@pytest.mark.parametrize("lazy", [False, True])
def test_cells_of_a_cube(lazy):
    values = np.random.default_rng(0).normal(9, 1, (60, 4, 5)).astype("f4")
    values[:, 0, 0], values[7, 3, 1] = 9.96921e36, 999
    values[:, 2, 2] = np.linspace(900, 999, 60)
    cube = xr.DataArray(values, {"time": np.arange(60)}, ["time", "lat", "lon"], "sst")
    cube = cube.chunk(time=25, lat=1) if lazy else cube
    with dask_blocks_of(100), pytest.warns(fr.FitWarning, match="'sst' holds 999"):
        assert filled(fr.ols(cube, "time")) == filled(fr.ols("log(sst) ~ time", cube.to_dataset())) == [0, 16]
        fit = fr.ols(cube, "time", na_values={"sst": [999, 9.96921e36]})
        assert (fit.nobs[0, 0], fit.nobs[3, 1], fit.nobs[2, 2]) == (0, 59, 59)
        close(fit.resid[:, 1, 1], fr.ols(values[:, 1, 1], np.arange(60)).resid, 1e-9)


def dask_blocks_of(size):
    import dask

    return dask.config.set({"array.chunk-size": size})


def test_codes_by_column_in_arrays_and_wide_frames():
    wide = (
        pd.DataFrame(np.random.default_rng(1).normal(size=(50, 30))).add_prefix("s").assign(t=np.arange(50.0))
    )
    wide.loc[4, ["s0", "s7"]] = -999
    with pytest.warns(fr.FitWarning, match="'s0' holds -999, 's7' holds -999"):
        assert filled(fr.ols(". ~ t", wide)) == [0, 7]
    fit = fr.ols(". ~ t", wide, na_values={"s0": [-999], "s7": []})
    assert not fit.status.any() and list(fit.nobs[[0, 7]]) == [49, 50]
    x = wide[["s0", "s1"]].to_numpy()
    for codes in ([-999], {"x": [-999]}, {"x1": [-999]}):
        for given in (x, da.from_array(x, 20)):
            fit = fr.ols(wide.t.to_numpy(), given, na_values=codes)
            assert fit.nobs == 49 and np.flatnonzero(np.isnan(fit.predict(x))).tolist() == [4]
    with pytest.raises(ValueError, match="'s00'"):
        fr.ols(". ~ t", wide, na_values={"s00": [-999]})


def test_only_the_windows_that_hold_it_are_flagged(data):
    data.loc[100, "a"] = -999
    fit = fr.rolling("z ~ a", data, window=20)
    assert filled(fit) == list(range(100, 120)) == filled(pickle.loads(pickle.dumps(fit)))
    assert np.isnan(fit.params[100:120]).all() and np.isnan(fit[105].predict({"a": [50]})).all()
    same(fit[120], fr.ols("z ~ a", data[101:121]))
    same(fr.rolling("z ~ a", data, window=20, na_values=[-999])[119], fr.ols("z ~ a", data[101:120]))


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize("source", ["pandas", "csv", "dask"])
def test_correlations(data, method, source, tmp_path):
    data = data[["g", "a", "b", "y"]].dropna().reset_index(drop=True)
    data.loc[data.index[data.g == "s1"][0], ["a", "y"]] = -999, np.nan
    given, gappy = SOURCES[source](data, tmp_path), data.replace(-999, np.nan)
    with pytest.warns(fr.FitWarning, match="'a' holds -999"):
        matrix = fr.cor(given, method)
    assert np.isnan(matrix.loc["a", "b"])
    close(matrix["y"], gappy.corr(method, numeric_only=True)["y"])
    assert np.isnan(fr.cor(given, method, by="g")["a"].xs("b", level=1)).tolist() == [
        False,
        True,
        False,
        False,
        False,
    ]
    close(fr.cor(given, method, na_values=[-999]), gappy.corr(method, numeric_only=True))
    assert np.isnan(fr.cor_test("a", ["b", "y"], data=given, method=method).pvalue).tolist() == [True, False]
    close(
        fr.cor_test(data.a, data.b, method=method, na_values=[-999]).estimate, gappy.a.corr(gappy.b, method)
    )


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("formula", ["y ~ a", "y ~ poly(a, 2)"])
def test_new_rows(data, source, formula, tmp_path):
    new = SOURCES[source](pd.DataFrame({"a": [50, -999, -200, 51], "b": 0}), tmp_path)
    fr.ols(formula, data, na_values=[-200]).save(tmp_path / "model")
    with pytest.warns(fr.FitWarning, match="'a' holds -999"):
        assert np.isnan(fr.load(tmp_path / "model").predict(new)).tolist() == [False, True, True, False]
    with warnings.catch_warnings(action="error"):
        assert np.isfinite(fr.ols(formula, data, na_values=[]).predict(new)).all()
        assert np.isfinite(fr.ols(formula, data.assign(a=data.a * 20)).predict({"a": [999]})).all()


@pytest.mark.parametrize("source", SOURCES)
def test_a_code_matches_however_it_is_stored(data, source, tmp_path):
    rows = data.index < 2
    for column, stored, code in [
        ("a", data.a.mask(rows, float(np.float32(-200.1))), -200.1),
        ("a", data.a.mask(rows, 9.969209968386869e36), 9.96921e36),
        ("a", data.a.mask(rows, -200).map("{:.4f}".format), -200),
        ("t", data.t.mask(rows, pd.Timestamp("1900-01-01")), "1900-01-01 00:00:00"),
    ]:
        given = SOURCES[source](data.assign(**{column: stored}), tmp_path)
        assert fr.ols(f"z ~ {column}", given, na_values=[code]).nobs == 598


def test_codes_reach_keys_factors_and_text():
    data = fleet(90).assign(f=["u", "?", "v"] * 30, k=[1, 2, -1] * 30, x=["1.5", "2", "ERR", "4.5", "7"] * 18)
    fit = fr.ols("z ~ f + x", data.astype({"f": "category"}), by="k", na_values=["?", -1, "ERR"])
    assert (
        list(fit.groups) == [1, 2, None]
        and fit.terms[1:] == ["f[T.v]", "x"]
        and list(fit.nobs) == [24, 0, 24]
    )
    assert fr.ols([1, 2, "ERR", 4.5, 3], np.arange(5), na_values="ERR").nobs == 4


@pytest.mark.parametrize("column", ["a", "y", "w"])
def test_an_infinity_flags_an_accumulator_and_destroys_nothing(data, column):
    broken, gappy = with_code(data, column, np.inf)
    stream = accumulated("y + z ~ a", broken, by="g", weights="w")
    same(stream.fit(), fr.ols("y + z ~ a", broken, by="g", weights="w"))
    assert stream.fit().status[2, 0] == fr.Status.NONFINITE
    same(stream.fit(skip_nonfinite=True), fr.ols("y + z ~ a", gappy, by="g", weights="w"))


def humid():
    data = fleet()
    return data.assign(rh=np.arange(len(data)) % 70 + 30.0, z=data.a * 2 + data.y)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("subset", "code"), [("rh < 95", -999), ("!(rh / 2 <= 20) & a > -1e9", 9999)])
def test_a_code_that_passes_the_subset_flags_its_fits(source, subset, code, tmp_path):
    coded, gappy = with_code(humid(), "rh", code)
    coded = SOURCES[source](coded, tmp_path)
    with pytest.warns(fr.FitWarning, match=f"'rh' holds {code}"):
        assert filled(fr.ols("y + z ~ b", coded, by="g", subset=subset)) == [4, 5]
    same(fr.ols("y ~ b", coded, subset=subset, na_values=[code]), fr.ols("y ~ b", gappy, subset=subset))
    assert fr.ols("y ~ b", coded, subset=subset, na_values={"rh": []}).status == 0


def test_a_code_in_the_subset_is_found_by_every_kind_of_fit():
    coded, _ = with_code(humid(), "rh", -999)
    options = {"by": "g", "subset": "rh < 95"}
    assert filled(accumulated("y ~ b", coded, **options).fit()) == [2]
    assert filled(fr.rlm("y ~ b", coded, **options)) == [2]
    assert filled(fr.rolling("y ~ b", coded, window=5, **options).latest()) == [2]
    assert np.isnan(fr.cross_validate("y ~ b", coded, **options).rmse).tolist().index(True) == 2
    wide = coded.assign(x_1=coded.a, x_2=coded.b, rh_1=coded.rh.abs() % 90, rh_2=coded.rh)
    assert filled(fr.ols("y ~ x_{s}", wide, subset="rh_{s} < 95")) == [1]


def test_a_code_in_the_subset_outlasts_saving(tmp_path):
    coded, gappy = with_code(humid(), "rh", -999)
    options = {"by": "g", "subset": "rh < 95"}
    accumulated("y ~ b", coded, **options).save(tmp_path / "state")
    resumed = fr.load(tmp_path / "state")
    resumed.update(gappy)
    assert filled(resumed.fit()) == [2]
    resumed.fit().save(tmp_path / "model")
    loaded = fr.load(tmp_path / "model")
    assert filled(loaded) == [2]
    close(loaded.predict(gappy[["g", "b"]]), resumed.fit().predict(gappy))


@pytest.mark.parametrize(
    "subset", ["k == 999", "k %in% c(1, 999)", "k == 999 | k < 1", "k < 2", "rh >= 99", "age > 1"]
)
def test_a_subset_takes_no_reading_or_label_for_a_code(subset):
    data = humid()
    data["k"] = np.resize([0, 1, 999], len(data))
    data["age"] = pd.to_timedelta(data.k, "D")
    assert fr.ols("y ~ a", data, subset=subset).status == 0


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("formula", ["y ~ log(rh)", "y ~ rh + sqrt(rh):a", "log(rh) ~ y"])
def test_the_code_that_makes_a_term_undefined_is_named(source, formula, tmp_path):
    coded, gappy = with_code(humid(), "rh", -999)
    with pytest.warns(fr.FitWarning, match=r"3 rows were dropped.*'rh' holds -999.*na_values=\[-999\]"):
        fit = fr.ols(formula, SOURCES[source](coded, tmp_path))
    same(fit, fr.ols(formula, gappy))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ log(a - 50):rh", {}),
        ("y ~ log(age - 100)", {}),
        ("y ~ log(depth)", {"na_values": []}),
        ("y ~ log(depth)", {"na_values": {"depth": []}}),
    ],
)
def test_no_reading_is_blamed_for_an_undefined_term(formula, options):
    rows = np.arange(600)
    data = fleet().assign(rh=rows % 6 + 95, age=pd.to_timedelta(rows, "D"), depth=np.where(rows, rows, -999))
    with pytest.warns(fr.FitWarning, match="were dropped") as caught:
        fr.ols(formula, data, **options)
    assert "na_values" not in str(caught[0].message)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("rh + y ~ b", {}),
        ("abs(rh) + y ~ b", {}),
        ("y ~ . - rh", {}),
        ("y ~ b + is.na(rh)", {}),
        ("y ~ b", {"on": "rh"}),
    ],
)
def test_a_code_in_the_subset_is_found_wherever_else_its_column_is_named(formula, options):
    coded, _ = with_code(humid(), "rh", -999)
    assert np.all(fr.ols(formula, coded[["y", "b", "rh"]], subset="rh < 95", **options).status == FILL)


@pytest.mark.parametrize("chunks", [None, {"t": 7, "lon": 20}])
@pytest.mark.parametrize(
    ("formula", "subset"), [("y ~ x", "lon > 80"), ("y ~ x", "height < 1500"), ("y ~ I(x * height)", None)]
)
def test_a_map_is_judged_across_its_cells(formula, subset, chunks):
    random = np.random.default_rng(0)
    cubes = {name: (("t", "lat", "lon"), random.normal(size=(20, 3, 60))) for name in "xy"}
    height = np.arange(910.0, 1090).reshape(3, 60)
    for code, flagged in ((900, []), (-999, [11])):
        height[0, 11] = code
        grid = xr.Dataset(cubes | {"height": (("lat", "lon"), height)}, {"lon": np.arange(70.0, 130)})
        fit = fr.ols(formula, grid.chunk(chunks) if chunks else grid, axis="t", subset=subset)
        assert filled(fit) == (flagged if "height" in f"{formula} {subset}" else [])
