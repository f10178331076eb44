"""The short way through `ols` gives the general way's bits."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import close, same

import fastreg as fr
from fastreg.api.small import fit_if_small
from fastreg.api.small.windows import windows_if_small
from fastreg.engine.small import is_small


def largest_small(predictors):
    return max(rows for rows in range(1, 200_000, 97) if is_small(rows, predictors))


@pytest.mark.parametrize("predictors", [0, 1, 4, 50])
@pytest.mark.parametrize("dtypes", [("f8", "f8"), ("f4", "f8"), ("f8", "f4"), ("i8", "i8")])
@pytest.mark.parametrize("weighted", [False, True])
def test_arrays_and_frames(predictors, dtypes, weighted):
    random = np.random.default_rng(0)
    rows = largest_small(predictors) if dtypes == ("f8", "f8") else 300
    y = random.uniform(-9, 50, rows).astype(dtypes[0])
    x = random.uniform(0, 50, (rows, predictors)).astype(dtypes[1])
    weights = random.uniform(0, 2, rows) if weighted else None
    short, general = fit_if_small(y, x, weights, True), fr.ols(y, x, weights=weights, na_values=[])
    same(short, general, 0)
    close(short.resid, general.resid, 0)
    columns = {"y": y[:300], "w": random.uniform(0, 2, 300)} | {
        f"x{n}": x[:300, n] for n in range(predictors)
    }
    formula = " + ".join(["y ~ 1", *list(columns)[2:]])
    for frame in (columns, pd.DataFrame(columns), pl.DataFrame(columns)):
        name = "w" if weighted else None
        short, general = (
            fit_if_small(formula, frame, name, True),
            fr.ols(formula, frame, weights=name, na_values=[]),
        )
        same(short, general, 0)
        assert short.summary() == general.summary() and short.augment().equals(general.augment())


@pytest.mark.parametrize(
    ("rows", "predictors", "dtype"), [(70_000, 3, "f8"), (3000, 30, "f4"), (400, 70, "i8")]
)
def test_one_fit_that_is_too_much_for_one_call(rows, predictors, dtype):
    values = np.random.default_rng(1).uniform(0, 50, (rows, predictors + 1)).astype(dtype)
    y, x = values[:, 0], values[:, 1:]
    assert_alike(fit_if_small(y, x, None, True), fr.ols(y, x, na_values=[]))
    assert fit_if_small(y, x[1:], None, True) is None


def assert_alike(short, general):
    same(short, general, 0)
    close(short.resid, general.resid, 0)
    assert repr(short) == repr(general) and short.responses == general.responses
    assert short.glance().equals(general.glance()) and short.augment().equals(general.augment())
    assert pickle.dumps(short._result.solution.states.values) == pickle.dumps(
        general._result.solution.states.values
    )


KEYS = {
    "none": lambda rows: None,
    "sorted": lambda rows: np.arange(rows) * 3 // rows * 10 - 5,
    "runs": lambda rows: (np.arange(rows) * 3 // rows * 2 % 3).astype(np.uint8),
    "shuffled": lambda rows: np.arange(rows) % 3 * 10**12,
}


@pytest.mark.parametrize("keys", KEYS)
@pytest.mark.parametrize("responses", [(), (1,), (3,), (21,)])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
@pytest.mark.parametrize("rows", [45, 400, 9000])
def test_batches_of_arrays(keys, responses, dtype, rows):
    random = np.random.default_rng(rows)
    y = random.uniform(-9, 50, (rows, *responses)).astype(dtype, order="F" if rows == 400 else "C")
    x = random.uniform(0, 50, (rows, 2)).astype(dtype)
    if dtype != "i8":
        y.flat[5] = x[7, 0] = np.nan
    by = KEYS[keys](rows)
    weights = random.uniform(0, 2, rows) if rows == 400 else None
    intercept = dtype != "f4"
    short = fit_if_small(y, x, weights, intercept, by)
    assert_alike(short, fr.ols(y, x, by=by, weights=weights, intercept=intercept, na_values=[]))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("formula", [". ~ a + b", "y0 + y1 ~ 0 + b", "y2 + count ~ a", "y0 ~ a", ". ~ 1"])
@pytest.mark.parametrize(("by", "weights"), [(None, "w"), ("site", None)])
@pytest.mark.parametrize("width", [3, 20])
def test_batches_of_frames(make, formula, by, weights, width):
    random = np.random.default_rng(6)
    columns = {f"y{place}": random.normal(size=60) for place in range(width)}
    columns |= {
        "a": random.normal(size=60),
        "b": random.normal(size=60).astype("f4"),
        "count": np.arange(60) % 7,
    }
    columns |= {"site": np.tile(["u", "v"], 30)} if by else {"w": random.uniform(1, 2, 60)}
    frame = make(columns)
    general = fr.ols(formula, frame, by=by, weights=weights, na_values=[])
    short = fit_if_small(formula, frame, weights, True, by)
    assert short is not None or make is pa.table  # whose narrow columns are not NumPy's
    assert_alike(fr.ols(formula, frame, by=by, weights=weights), general)


def assert_windows_alike(short, general):
    assert_alike(short, general)
    close(short.predict(), general.predict(), 0)
    close(short[-1].resid, general[-1].resid, 0)
    assert repr(pickle.loads(pickle.dumps(short))) == repr(general)


@pytest.mark.parametrize("window", [1, 7, 60])
@pytest.mark.parametrize("shape", [(), (2,), (11,)])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_windows_of_arrays(window, shape, dtype):
    random = np.random.default_rng(window)
    y, x = random.uniform(200, 400, 50).astype(dtype), random.uniform(-9, 50, (50, *shape)).astype(dtype)
    if dtype != "i8":
        y[20:29] = np.nan
    intercept = dtype != "f4"
    general = fr.rolling(y, x, window=window, intercept=intercept, na_values=[])
    assert_windows_alike(windows_if_small(y, x, window, intercept), general)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ 0 + b", "y ~ 1", ". ~ a + b"])
def test_windows_of_frames(make, formula):
    frame = make(dict(zip("aby", np.random.default_rng(2).normal(size=(3, 40)), strict=True)))
    general = fr.rolling(formula, frame, window=9, na_values=[])
    assert_windows_alike(windows_if_small(formula, frame, 9, True), general)


@pytest.mark.parametrize("column", [0, 1])
def test_windows_find_a_code_behind_a_spike_and_a_changed_value(column):
    values = np.random.default_rng(3).normal(size=(2, 40))
    fit = fr.rolling(*values, window=5)
    values[column, [10, 30]] = -999, -5000
    with pytest.raises(ValueError, match="has changed"):
        fit.predict()
    with pytest.warns(fr.FitWarning, match="-999"):
        flagged = fr.rolling(*values, window=5)
    assert np.isnan(flagged.params[4:, 1]).nonzero()[0].tolist() == [6, 7, 8, 9, 10]


def test_a_batch_leaves_codes_and_mistakes_to_the_general_way():
    y, x, keys = np.sin(np.arange(120.0)).reshape(12, 10), np.arange(12.0), np.arange(12) // 6
    with_code = np.where(y == y[3, 4], -999, y)
    for arguments in [(with_code, x, None), (with_code, x, keys), (y, x[1:], None), (y, x, keys[1:])]:
        assert fit_if_small(*arguments[:2], None, True, arguments[2]) is None
    with pytest.warns(fr.FitWarning, match="1 of 20 fits.*CONSTANT_Y"):
        fr.ols(np.where((keys[:, None] == 1) & (np.arange(10) == 2), 1.0, y), x, by=keys)


def test_a_batch_keeps_its_groups_and_notices_changed_values():
    y, x, keys = np.sin(np.arange(120.0)).reshape(12, 10), np.arange(12.0), np.arange(12) % 2
    want = fr.ols(y, x, by=keys).resid
    fits = [fr.ols(y, x, by=keys) for _ in range(2)]
    keys[:] = 0
    close(fits[0].resid, want, 0)
    y[11, 9] += 1
    with pytest.raises(ValueError, match="changed"):
        fits[1].augment()


@pytest.mark.parametrize(
    "formula", ["y ~ g", "y ~ t", "y ~ log(a)", "y + g ~ a", "y ~ .", "y ~ a - q", "y ~ a:b", ". ~ a"]
)
def test_it_declines_what_is_not_plain(data, formula):
    assert fit_if_small(formula, data, None, True) is None


@pytest.mark.parametrize("dtype", ["M8[s]", "m8[s]", "c16", "U1", "O"])
def test_it_declines_other_dtypes_even_without_columns(dtype):
    assert fit_if_small(np.arange(5.0), np.empty((5, 0), dtype), None, True) is None


def test_it_takes_a_reading_that_looks_like_a_code_and_leaves_a_code():
    y = np.sin(np.arange(100))
    assert fit_if_small(y, np.arange(100), None, True).status == 0
    assert (
        fit_if_small(y, np.r_[:99, 999], None, True)
        is fit_if_small(y, np.r_[:99, np.inf], None, True)
        is None
    )


@pytest.mark.parametrize("others", [2.0, 5000.0])
def test_a_code_at_either_end_of_the_weights_flags_the_fit(others):
    weights = np.r_[999, np.full(19, others)]
    with pytest.warns(fr.FitWarning, match="999"):
        assert fr.ols(np.sin(np.arange(20)), np.arange(20.0), weights=weights).status == fr.Status.FILL_VALUE


def test_it_notices_a_changed_column(data):
    columns = {name: data[name].to_numpy().copy() for name in "ya"}
    fits = [fr.ols("y ~ a", columns) for _ in range(2)]
    columns["a"][0] += 1
    with pytest.raises(ValueError, match="changed"):
        fits[0].augment()
    columns["a"].resize(10**6, refcheck=False)
    with pytest.raises(ValueError, match="changed"):
        fits[1].augment()


ROW_FORMS = [
    lambda value: value.item(),
    lambda value: [value.item()],
    lambda value: np.array([value]),
]


@pytest.mark.parametrize("form", ROW_FORMS)
@pytest.mark.parametrize("by", [None, "g", ["g", "h"]])
def test_row_by_row_is_as_all_at_once(form, by):
    random = np.random.default_rng(2)
    columns = {name: random.normal(size=2500) for name in "yza"} | {"b": random.integers(0, 9, 2500)}
    columns |= {"g": random.choice(["u", "v", "NA"], 2500), "h": random.integers(0, 2, 2500)}
    columns["a"][[0, 70]] = np.nan
    accumulator = fr.Accumulator("y + z ~ a + b", by=by)
    for row in range(2500):
        accumulator.update({name: form(values[row]) for name, values in columns.items()})
    assert accumulator._pending.rows and "2,500 rows" in repr(accumulator)
    same(accumulator.fit(), fr.ols("y + z ~ a + b", columns, by=by), 1e-13)


@pytest.mark.parametrize("shape", [(), (1,), (3,)])
def test_waiting_rows_are_copied_saved_and_merged(shape):
    random = np.random.default_rng(3)
    y, x = random.normal(size=8), random.normal(size=(8, *shape))
    accumulator = fr.Accumulator()
    reused_y, reused_x = y[:1].copy(), x[:1].copy()

    def refilled():
        for row in range(8):
            reused_y[:], reused_x[:] = y[row], x[row]
            accumulator.update(reused_y, reused_x)
        assert accumulator._pending.rows
        return accumulator

    same(pickle.loads(pickle.dumps(refilled())).fit(), fr.ols(y, x), 1e-13)
    assert (refilled() + fr.Accumulator()).fit().nobs == 16
    with pytest.raises(ValueError, match="different models"):
        refilled().update(y[:1], np.ones((1, 5)))
    assert accumulator.fit().nobs == 24


def test_a_bad_row_is_refused_at_once_and_a_broken_one_flags():
    accumulator = fr.Accumulator("y ~ x", by="g")
    for row in range(6):
        accumulator.update({"y": row % 4, "x": row, "g": 1})
    for bad in ({"y": 1.0, "g": 1}, {"y": 1.0, "x": "high", "g": 1}, {"y": [1.0], "x": [1.0, 2], "g": [1]}):
        with pytest.raises((TypeError, ValueError)):
            accumulator.update(bad)
    accumulator.update({"y": np.inf, "x": 1.0, "g": 1})
    with pytest.warns(fr.FitWarning):
        assert accumulator.fit().status == fr.Status.NONFINITE
    assert accumulator.fit(skip_nonfinite=True).nobs == 6
    accumulator.update({"y": 1.0, "x": -999.0, "g": 1})
    with pytest.warns(fr.FitWarning, match="-999"):
        accumulator.fit(skip_nonfinite=True)


def test_a_few_predictions_are_as_many():
    random = np.random.default_rng(4)
    x, y = random.normal(size=(50, 2)), random.normal(size=50)
    x[1, 0] = np.nan
    named = {"b": x[:, 0], "a": x[:, 1], "y": y}
    of_arrays, of_formula = fr.ols(y, x), fr.ols("y ~ b + a", named)
    close(of_arrays.predict(x[:2]), of_arrays.predict(x)[:2], 0)
    close(of_formula.predict({"a": x[0, 1], "b": x[0, 0]}), of_formula.predict(named)[:1], 0)
    with pytest.warns(fr.FitWarning, match="-999"):
        assert np.isnan(of_formula.predict({"a": -999, "b": 1}))
    with pytest.warns(fr.FitWarning):
        aliased = fr.ols(y, np.c_[x[:, 1], x[:, 1]])
    with pytest.warns(fr.FitWarning, match="cannot estimate"):
        assert np.isnan(aliased.predict(np.array([[1.0, 2]])))


def test_a_small_correlation_is_as_the_general_ways():
    values = np.random.default_rng(5).normal(size=(30, 4))
    values[3, 1] = np.nan
    close(fr.cor(values), fr.cor(values, na_values=[]), 0)
    values[5, 2] = -999
    with pytest.warns(fr.FitWarning, match="-999"):
        assert np.isnan(fr.cor(values)[0, 2])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("width", [2, 20])
def test_a_small_frames_correlations_are_as_the_general_ways(make, width):
    values = np.random.default_rng(5).normal(size=(width, 30))
    columns = {f"x{place}": each.tolist() for place, each in enumerate(values)}
    columns["x1"][3] = None
    columns["count"] = [None, *range(29)]
    frame = make(columns)
    assert fr.cor(frame).equals(fr.cor(frame, na_values=[]))
    close(np.column_stack([fr.cor(frame)[name] for name in columns]), pd.DataFrame(columns).corr(), 0, 1e-13)
    with pytest.warns(fr.FitWarning, match="constant"):
        undefined = fr.cor(make(columns | {"stuck": [1.0] * 30}))["stuck"]
    assert pa.chunked_array(pa.table({"stuck": undefined})["stuck"]).null_count == width + 2


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Int64])
@pytest.mark.parametrize("formula", [". ~ c0 + c1", ". ~ c7 + c3", ". ~ c5"])
def test_a_wide_polars_frame_with_nulls_gives_what_its_arrays_do(dtype, formula):
    values = np.random.default_rng(0).integers(0, 90, (40, 20)).astype(float)
    values[3, 12] = values[9, 5] = np.nan
    frame = pl.DataFrame({f"c{place}": values[:, place] for place in range(20)}, nan_to_null=True).cast(dtype)
    predictors = [int(term.strip()[1:]) for term in formula[4:].split("+")]
    fit, want = fr.ols(formula, frame), fr.ols(np.delete(values, predictors, 1), values[:, predictors])
    close([fit.params, fit.bse], [want.params, want.bse], 1e-13)
    close(np.asarray(fit.resid), want.resid, 0, 1e-11)
