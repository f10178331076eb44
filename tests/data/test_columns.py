"""Dtypes, layouts and libraries all give the same answer, and are never modified."""

import datetime
import decimal
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import close, exact, same

import fastreg as fr

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.integers(0, 100, (700, 3)).astype(float), RANDOM.integers(0, 100, (700, 13)).astype(float)
KEYS = RANDOM.integers(0, 9, 700)


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda values: values.repeat(2, axis=-1)[..., ::2],
    "backwards": lambda values: values[::-1].copy()[::-1],
    "unaligned": unaligned,
    "list": np.ndarray.tolist,
    "masked": np.ma.array,
    **{
        dtype: lambda values, dtype=dtype: values.astype(dtype)
        for dtype in ["f4", "f2", "g", ">f8", ">f4", "i1", "u2", "i4", "i8", ">i8", "u8", "O"]
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("by", [None, KEYS], ids=["whole", "groups"])
@pytest.mark.parametrize("y", [Y[:, 0], Y[:, :2], Y], ids=["one", "few", "many"])
def test_dtype_and_layout(layout, by, y):
    fit, want = fr.ols(LAYOUTS[layout](y), LAYOUTS[layout](X), by=by), fr.ols(y, X, by=by)
    same(fit, want)
    close(fit.resid, want.resid, atol=1e-12)


def test_memory_map_is_left_alone(tmp_path):
    np.save(tmp_path / "x.npy", X)
    same(fr.ols(Y, np.load(tmp_path / "x.npy", mmap_mode="r")), fr.ols(Y, X))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("responses", [1, 20])
def test_floats_are_not_copied(dtype, order, responses):
    y, x = (RANDOM.normal(size=(400_000, width)).astype(dtype, order) for width in (responses, 3))
    fr.ols(y, x)
    tracemalloc.start()
    fr.ols(y, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4


LIBRARIES = {
    "polars": pl.from_pandas,
    "lazy": lambda data: pl.from_pandas(data).lazy(),
    "categorical": lambda data: pl.from_pandas(data).cast({"g": pl.Categorical}),
    "arrow": pa.Table.from_pandas,
    "chunked": lambda data: pa.Table.from_batches(pa.Table.from_pandas(data).to_batches(70)),
    "dict": lambda data: {name: column.to_numpy() for name, column in data.items()},
    "lists": lambda data: data.to_dict("list"),
    "nullable": lambda data: data.convert_dtypes(),
    "arrow-backed": lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
    "indexed": lambda data: data.set_index(["g", "t"]),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_frame_libraries(data, library):
    frame, before = LIBRARIES[library](data), data.copy()
    fit, want = (fr.ols("y ~ a + t + C(c)", each, by="g", weights="w") for each in (frame, data))
    same(fit, want)
    close(fit.predict(frame), want.predict(data))
    assert list(fit.groups) == list(want.groups)
    pd.testing.assert_frame_equal(data, before)


def test_tables_come_in_the_input_library(data):
    for frame in (data, pl.from_pandas(data), pa.Table.from_pandas(data)):
        fit = fr.ols("y ~ a", frame, by="g")
        assert {type(table()) for table in (fit.tidy, fit.glance, fit.anova, fit.augment, fit.diagnose)} == {
            type(frame)
        }


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([1, None, 4, 9, 3]),
        pd.array([1, None, 4, 9, 3], "Int16"),
        pa.array([decimal.Decimal(1), None, decimal.Decimal(4), decimal.Decimal(9), decimal.Decimal(3)]),
        np.ma.masked_equal([1, 0, 4, 9, 3], 0),
        np.array([1, "NaT", 4, 9, 3], "m8[D]"),
        np.array([1, "NaT", 4, 9, 3], "M8[D]").astype("M8[ns]"),
        [None if day is None else datetime.date(1970, 1, 1 + day) for day in (1, None, 4, 9, 3)],
        pd.Series(np.array([1, "NaT", 4, 9, 3], "M8[D]")).dt.tz_localize("UTC").dt.tz_convert("Asia/Seoul"),
    ],
)
def test_every_spelling_of_missing(column):
    fit = fr.ols("y ~ x", {"y": Y[:5, 0], "x": column})
    close([fit.params, fit.bse], exact(Y[:5, 0], [1, np.nan, 4, 9, 3]), 1e-14)
    assert (fit.nobs, fit.n_dropped) == (4, 1)


@pytest.mark.parametrize(
    ("unit", "per_day"), [("D", 1), ("h", 24), ("s", 86400), ("W", 1 / 7), ("Y", 1 / 365.25)]
)
def test_time_unit(data, unit, per_day):
    fit = fr.ols("y ~ t", data, time_unit=unit)
    close(fit.params * [1, per_day], fr.ols("y ~ t", data).params, 1e-14)
    assert "1970-01-01" in fit.summary()


def test_int64_keeps_its_digits_in_every_group():
    steps, y = np.arange(6) * 100, Y[:6, 0]
    x = np.concatenate([steps + origin for origin in (0, 1_700_000_000 * 10**9 + 1, -(2**62))])
    fit, want = fr.ols(np.tile(y, 3), x, by=np.arange(18) // 6), fr.ols(y, steps)
    close(fit.params[:, 1], [want.params[1]] * 3, 1e-14)
    close(fit.resid, np.tile(want.resid, 3), 1e-13)
    close(fr.ols(np.column_stack([x[6:12]] * 12), y).params[:, 1], [fr.ols(steps, y).params[1]] * 12, 1e-14)


def test_pandas_names_become_labels(data):
    fit = fr.ols(data[["y", "z"]], data[["a", "b"]], by=data.g)
    assert (fit.terms, fit.responses) == (["Intercept", "a", "b"], ["y", "z"])
    close(fit.predict(data[["g", "b", "a"]]), fr.ols("y + z ~ a + b", data, by="g").predict(data))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fr.ols(Y, X[:9]), "700 rows but 'x' has 9"),
        (lambda: fr.ols(Y, X, by=KEYS[:9]), "700 rows"),
        (lambda: fr.ols(Y, X, weights=-KEYS), "negative"),
        (lambda: fr.ols(Y + 1j, X), "real numbers"),
        (lambda: fr.ols(np.full(700, "high"), X), "text"),
        (lambda: fr.ols(pd.Series(KEYS), pd.Series(KEYS)[::-1]), "index"),
        (lambda: fr.ols(np.zeros((700, 2, 2)), X), "axis="),
        (lambda: fr.ols(Y, X, by="site"), "needs a formula"),
        (lambda: fr.ols(Y, X, time_unit="fortnight"), "time_unit"),
        (lambda: fr.ols("y ~ x", {"y": KEYS, "x": KEYS[:9]}), "9"),
        (lambda: fr.ols("y ~ x", {"y": KEYS, "x": KEYS}, intercept=False), r"0 \+"),
        (lambda: fr.ols("y ~ x", pd.DataFrame(X, columns=["y", "x", "x"])), "more than one column"),
        (lambda: fr.ols("y ~ x", {"y": [1, 2], "x": [1.5, "high"]}), "several types"),
        (lambda: fr.ols(np.zeros(3), np.zeros((3, 2001))), "limit is 2,000"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()


def test_too_large_a_state_is_refused_before_it_is_allocated():
    with pytest.raises(ValueError, match="FASTREG_MAX_STATE_GIB"):
        fr.ols(np.broadcast_to(0.0, (5, 2_000_000)), np.zeros((5, 600)))


def test_masked_text_is_missing():
    words = np.ma.array(np.array(["a", "b"])[KEYS % 2], mask=KEYS == 8)
    assert list(fr.ols(Y[:, 0], X, by=words).groups) == ["a", "b", None]
    assert fr.ols("y ~ f", {"y": Y[:, 0], "f": words}).nobs == (KEYS < 8).sum()


def test_dates_among_timestamps_do_not_cut_them_short():
    times = [datetime.date(1970, 1, 1), *(datetime.datetime(1970, 1, 1, hour) for hour in range(1, 9))]
    same(fr.ols(Y[:9, 0], times, time_unit="h"), fr.ols(Y[:9, 0], np.arange(9)))


def test_named_inputs_are_matched_by_name(data):
    data = data.assign(p=data.c % 2, q=data.c // 6)
    fit = fr.ols(data.z, data[["a", "b"]], by=data[["p", "q"]])
    close(fit.predict(data[["b", "a"]], by=data[["q", "p"]]), fit.fittedvalues)
    close(fit[1, 1].predict(data[["b", "a"]].iloc[0]), fit[1, 1].predict(data[:1].assign(p=1, q=1)))
    with pytest.raises(ValueError, match="index"):
        fit.predict(data, by={"p": data.p[::-1], "q": data.q})


def test_no_predictors():
    close(fr.ols(Y[:, 0], X[:, :0]).predict(X[:2, :0]), [Y[:, 0].mean()] * 2)


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table, dict])
@pytest.mark.parametrize("has_gap", [False, True])
def test_wide_integers_keep_all_their_digits(frame, has_gap):
    steps = np.arange(30)
    columns = {f"s{slope}": 2**60 + slope * steps + steps % 2 for slope in range(1, 21)}
    want = [np.polyfit(steps, each - 2**60, 1)[0] for each in columns.values()]
    if has_gap:
        columns["s20"] = [None, *columns["s20"][1:].tolist()]
        want[-1] = np.polyfit(steps[1:], 20 * steps[1:] + steps[1:] % 2, 1)[0]
    fit = fr.ols(f"{' + '.join(columns)} ~ t", frame({"t": steps / 1, **columns}))
    close(fit.params[:, 1], want)


@pytest.mark.parametrize("dtype", ["string[pyarrow]", object])
def test_pandas_columns_that_are_renamed_between_fits(dtype):
    values = np.random.default_rng(0).normal(size=(30, 3))
    frame = pd.DataFrame(values, columns=pd.Index(["y", "a", "b"], dtype))
    same(fr.ols("y ~ a", frame), fr.ols(values[:, 0], values[:, 1]))
    labels = pd.array(["y", "b", "a"], dtype)
    frame.columns = pd.Index(labels, dtype, copy=False)
    same(fr.ols("y ~ a", frame), fr.ols(values[:, 0], values[:, 2]))
    labels[0], labels[1] = "b", "y"
    assert list(frame) == ["b", "y", "a"]
    same(fr.ols("y ~ a", frame), fr.ols(values[:, 1], values[:, 2]))
