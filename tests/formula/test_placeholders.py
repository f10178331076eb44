"""Formulas whose columns differ from fit to fit."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import close, same

import fastreg as fr
from fastreg.data.libraries import as_frame

RNG = np.random.default_rng(0)
NAMES = [f"RT{number:02}" for number in range(18, 0, -1)]
VALUES = np.where(RNG.random((90, 73)) < 0.05, np.nan, RNG.uniform(1, 9, (90, 73)))
WIDE = pd.DataFrame(
    VALUES, columns=["ref", *(f"{kind}_{s}" for s in NAMES for kind in ("pm", "rh", "w", "y"))]
)
WIDE = WIDE.assign(g=np.array([*"abc"])[np.arange(90) % 3], t=pd.date_range("2024-01-01", periods=90))


def alone(formula, s, data=WIDE, fitter=fr.ols, **options):
    options.pop("each", None)
    own = {
        name: value.replace("{s}", s) if isinstance(value, str) else value for name, value in options.items()
    }
    return fitter(formula.replace("{s}", s), data, **own)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("ref ~ pm_{s} + t + rh_{s}", {"cov_type": "HAC", "maxlags": 2}),
        ("y_{s} ~ ref", {}),
        ("log(ref) ~ pm_{s} + offset(w_RT01)", {"each": {"s": NAMES}}),
        ("ref ~ t", {"weights": "w_{s}"}),
        ("log(y_{s}) ~ log(pm_{s}) * g + I(rh_{s} > 5)", {"weights": "w_{s}", "cov_type": "HC3"}),
        ("ref ~ poly(pm_{s}, 2) + scale(rh_{s}):t", {"by": "g", "weights": "w_{s}"}),
        ("ref ~ ns(pm_{s}, df=3) + bs(rh_{s}, knots=5)", {"by": "g"}),
        ("ref ~ rh_{s} + offset(pm_{s} / 2)", {"subset": "w_{s} > 2 & !is.na(y_{s}) & g != 'a'"}),
        ("ref ~ pm_{s} | g", {"weights": "w_{s}", "subset": "ref > 2"}),
    ],
)
@pytest.mark.parametrize("tiny", [False, True])
def test_each_fit_is_as_it_would_be_alone(formula, options, tiny, request):
    if tiny:
        request.getfixturevalue("tiny_thresholds")
    fit = fr.ols(formula, WIDE, **options)
    assert fit.responses == NAMES
    for s in ("RT18", "RT05"):
        place, want = NAMES.index(s), alone(formula, s, **options)
        one = fit[:, s] if "by" in options else fit[s]
        same(one, want, 1e-9)
        close(one.fittedvalues, want.fittedvalues, 1e-9)
        close(pickle.loads(pickle.dumps(fit)).predict(WIDE)[:, place], want.predict(WIDE), 1e-9)
        own = WIDE.filter(regex=f"{s}|^(g|t|ref|w_RT01)$")
        got = pickle.loads(pickle.dumps(one)).predict_interval(own, "prediction")
        close(got, want.predict_interval(own, "prediction"), 1e-9)
        close(fit.predict_interval(WIDE, "prediction").se[:, place], got.se, 1e-9)


@pytest.mark.parametrize(
    "form", ["polars", "arrow", "dict", "mixed", "dask", "csv", "parquet", "xarray", "stream"]
)
@pytest.mark.parametrize("tiny", [False, True])
def test_every_input(form, tiny, request, tmp_path):
    if tiny:
        request.getfixturevalue("tiny_thresholds")
    data = WIDE.assign(rh_RT04=WIDE.rh_RT04.fillna(-200))
    data.to_csv(tmp_path / "csv.csv", index=False)
    data.to_parquet(tmp_path / "parquet.parquet", row_group_size=40)
    given = {
        "polars": pl.from_pandas(data),
        "arrow": pa.table(data),
        "dict": {name: each.to_numpy() for name, each in data.items()},
        "mixed": data.astype({"pm_RT07": "Float64", "rh_RT09": object}),
        "dask": dd.from_pandas(data, npartitions=3),
        "xarray": data.to_xarray(),
        "stream": data,
    }.get(form, tmp_path / f"{form}.{form}")
    formula, options = "ref ~ pm_{s} + sqrt(rh_{s})", {"by": "g", "na_values": {"rh_{s}": [-200]}}
    if form == "stream":
        stream = pickle.loads(pickle.dumps(fr.Accumulator(formula, **options).update(data[:40])))
        fit = stream.update(data[40:].iloc[:, ::-1]).fit()
    else:
        fit = fr.ols(formula, given, **options)
    want = alone(formula, "RT04", by="g")
    same(fit[:, "RT04"], want, 1e-10)
    close(fit.predict(given)[:, NAMES.index("RT04")], want.predict(WIDE))


def test_windows():
    fit = fr.rolling("ref ~ pm_{s}", WIDE, window="20D", on="t")
    want = alone("ref ~ pm_{s}", "RT16", fitter=fr.rolling, window="20D", on="t")
    close(fit.params[5:, 2], want.params[5:])
    close(fit.predict(WIDE)[9:, 2], want.predict(WIDE)[9:])


def test_several_responses_have_all_the_cells():
    fit = fr.ols("ref + log(y_{s}) ~ pm_{s} + log(rh_{s})", WIDE)
    want = alone("log(y_{s}) ~ pm_{s} + log(rh_{s})", "RT16")
    same(fit, want, at=(1, 2))
    close(fit.predict(WIDE)[:, 1, 2], want.predict(WIDE))
    close(fit["log(y_{s})"].predict(WIDE)[:, 2], want.predict(WIDE))
    close(fit[:, ["RT01", "RT16"]].predict(WIDE)[:, 1, 1], want.predict(WIDE))


def test_what_the_placeholder_stands_for():
    def found(formula, names, **options):
        return fr.ols(formula, pd.DataFrame(VALUES[:, : len(names)], columns=names), **options).responses

    assert found("pm_ref ~ pm_{s} + rh_{s}", ["pm_ref", "rh_ref", "pm_a", "rh_a"]) == ["a"]
    assert found("pm_{s} ~ pm_{s}_raw", ["pm_b", "pm_b_raw", "pm_a", "pm_a_raw"]) == ["b", "a"]
    assert found("y ~ {gene}", ["g1", "y", "w", "g 2"], weights="w") == ["g1", "g 2"]
    assert found("{s} ~ `{s} (rh)`", ["a", "other", "a (rh)"]) == ["a"]
    assert found("y ~ x{i}", ["y", "x1", "x2", "x3"], each={"i": np.array([3, 1])}) == [3, 1]
    assert found("y ~ `x{i}`", ["y", "x{i}", "x1"]) == ["y"]
    assert fr.ols("ref ~ . + pm_{s}", WIDE.filter(regex="^(ref|t|pm.*)$")).terms == [
        "Intercept",
        "t",
        "pm_{s}",
    ]


def test_columns_of_a_wide_frame_are_read_in_place():
    frame = as_frame(pd.DataFrame(VALUES, columns=WIDE.columns[:73], copy=False))
    (column,) = frame.take([f"rh_{s}" for s in NAMES])
    assert np.shares_memory(column.values, VALUES)


def test_a_fill_value_flags_only_its_own_fit():
    data = WIDE.assign(rh_RT17=WIDE.rh_RT17.mask(WIDE.index < 9, -999))
    for right in ("rh_{s}", "abs(rh_{s})"):
        with pytest.warns(fr.FitWarning, match="'rh_RT17' holds -999"):
            assert np.flatnonzero(fr.ols(f"ref ~ {right}", data).status).tolist() == [1]
        assert not fr.ols(f"ref ~ {right}", data, subset="rh_{s} > 0").status.any()
        assert not fr.ols(f"ref ~ {right}", data, na_values={"rh_{s}": []}).status.any()


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("ref ~ pm_{s} + x_{s}", {}, "lacks 'x_RT18'"),
        ("ref ~ x_{s}", {}, "no column's name is like"),
        ("ref ~ pm_{s} + rh_{r}", {}, "one placeholder"),
        ("ref ~ C(pm_{s})", {}, "factor is shared"),
        ("ref ~ {s}", {"each": {"s": ["g"]}}, "factor is shared"),
        ("ref ~ pm_{s}", {"by": "w_{s}"}, "shared by all"),
        ("ref ~ pm_{s}", {"each": {"r": NAMES}}, "unknown placeholder"),
        ("ref ~ pm_{s}", {"each": {"s": "RT01"}}, "must be a list"),
        ("ref ~ pm_{s}", {"each": {"s": ["RT01", "RT99"]}}, "pm_RT99"),
        ("ref ~ t", {"each": {"s": NAMES}}, "placeholder"),
        ("ref ~ {s}", {"each": {"s": ["pm_RT01", "t"]}}, "timestamps"),
    ],
)
def test_mistakes_are_named(formula, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        fr.ols(formula, WIDE, **options)
