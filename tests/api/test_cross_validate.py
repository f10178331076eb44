"""Cross-validation, against a loop that fits each training set."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from routes import SOURCES
from support import close, fleet

import fastreg as fr
from fastreg.data.file_source import FileSource

SCORES = ["nobs", "rmse", "bias", "rsquared"]


def refitted(formulas, data, folds, weights=None, response="y"):
    """For one group."""
    errors = pd.DataFrame(
        {
            formula: pd.concat(
                fr.ols(formula, data[data[folds] != label], weights=weights).predict(held) - held[response]
                for label, held in data.groupby(folds)
            )
            for formula in formulas
        }
    ).dropna()
    used = data.loc[errors.index]
    weights = used[weights] if weights else None
    squares, bias = (np.average(each, 0, weights) for each in (errors**2, errors))
    variance = np.cov(used[response], aweights=weights, ddof=0)
    return np.c_[np.full(len(formulas), len(errors)), np.sqrt(squares), bias, 1 - squares / variance]


def frame_of(table):
    return table if isinstance(table, pd.DataFrame) else table.to_pandas()


@pytest.fixture
def data():
    data = fleet(groups=3)
    data.loc[::7, "b"] = np.nan
    return data.assign(site=np.resize([*"pqr"], len(data)))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("folds", ["c", "date(t)", 7])
def test_every_source_and_kind_of_fold(data, source, folds, tmp_path):
    formulas = ["y ~ a", "y ~ 0 + poly(a, 2) * site + b", "y ~ scale(a) + b + site"][
        :: 1 if folds == 7 else 2
    ]
    with warnings.catch_warnings(action="error"):
        table = fr.cross_validate(formulas, SOURCES[source](data, tmp_path), folds=folds, by="g", weights="w")
    assert isinstance(table, pl.DataFrame) == (source == "polars")
    table = frame_of(table)
    assert list(table.columns) == ["g", "formula", *SCORES] and list(table.formula) == formulas * 3
    own = data[data.g == "s1"]
    blocks = [place for place, rows in enumerate(np.array_split(own.index, 7)) for _ in rows]
    own = own.assign(fold={"c": own.c, "date(t)": own.t.dt.date, 7: blocks}[folds]).dropna()
    close(table[table.g == "s1"][SCORES], refitted(formulas, own, "fold", "w"), 1e-9, 1e-12)


def test_files_are_read_once(data, tmp_path, monkeypatch):
    passes = []
    read = FileSource.map
    monkeypatch.setattr(FileSource, "map", lambda source, work: passes.append(1) or read(source, work))
    files = SOURCES["parquet"](data.assign(stuck=12.5), tmp_path)
    fr.cross_validate(["y ~ a + stuck", "y ~ a * b", "y ~ log(a)"], files, folds="c", by="g")
    assert len(passes) == 1


@pytest.mark.parametrize(
    "right_side",
    [
        "poly(a, 3) + b",
        "I(scale(a)^2) + b",
        "0 + center(a)",
        "center(a):b",
        "poly(abs(center(a)), 2)",
        "ns(a, df=3)",
        "bs(a, df=5) + b",
        "ns(a, knots=c(49, 52))",
        "bs(a, knots=c(49, 52))",
        "a + offset(center(a)^2)",
    ],
)
@pytest.mark.parametrize("spike", [0, 1e3, 1e4, 1e7])
def test_nothing_is_learned_from_a_held_out_fold(data, right_side, spike):
    data = data.assign(a=data.a + 3 * (data.c == 2) + spike * (data.index == 11))
    formulas = [f"y ~ {right_side}", "y ~ b"]
    close(fr.cross_validate(formulas, data, folds="c")[SCORES], refitted(formulas, data.dropna(), "c"), 1e-6)


@pytest.mark.parametrize("source", ["pandas", "csv"])
@pytest.mark.parametrize("level", ["a", "z"])
def test_a_level_that_only_one_fold_has(data, level, source, tmp_path):
    data.loc[(data.c == 4) & (data.w > 2), "site"] = level
    formulas = ["y ~ a", "y ~ a + site"]
    with pytest.warns(fr.FitWarning, match="rows are not scored"):
        table = fr.cross_validate(formulas, SOURCES[source](data, tmp_path), folds="c", by="g")
    close(table[SCORES][4:], refitted(formulas, data[data.g == "s2"], "c"), 1e-9)


def test_offsets_and_a_spike_cost_no_digits(data):
    data = data.assign(a=np.round(data.a * 64), y=np.round(data.y * 64))
    want = fr.cross_validate("y ~ a + b", data, folds="c")
    got = fr.cross_validate("y ~ a + b", data.assign(a=data.a + 2.0**45, y=data.y - 2.0**40), folds="c")
    close(got[SCORES], want[SCORES], 1e-12)
    tiny = data.assign(y=data.y * 1e-170)
    close(fr.cross_validate("y ~ a + b", tiny, folds="c").rmse, want.rmse * 1e-170, 1e-12)
    data.loc[1, "a"] = 1e14
    close(fr.cross_validate("y ~ a", data, folds="c")[SCORES], refitted(["y ~ a"], data, "c"), 1e-9)


def test_leaving_out_each_row(data, tiny_thresholds):
    rows = fr.ols("y ~ a + b", data).augment()
    errors = rows.resid / (1 - rows.leverage)
    for folds in (len(data), 10**30):
        close(fr.cross_validate("y ~ a + b", data, folds=folds).rmse, [np.sqrt((errors**2).mean())])


def test_several_responses(data):
    names = [f"y{number}" for number in range(12)]
    data = data.assign(
        **{
            name: (data.z + number * data.a).mask(data.w > 2 + number / 5)
            for number, name in enumerate(names)
        }
    )
    for right_sides in (["a", "a + b"], ["a", "0 + center(b)"]):
        table = fr.cross_validate([f"{' + '.join(names)} ~ {each}" for each in right_sides], data, folds="c")
        for name in ("y1", "y11")[len(right_sides[1]) > 5 :]:
            own = data.dropna(subset=["b", name])
            want = refitted([f"{name} ~ {each}" for each in right_sides], own, "c", response=name)
            close(table[table.response == name][SCORES], want, 1e-9)


@pytest.mark.parametrize("other", ["y ~ a", "y ~ 0 + center(a)"])
def test_broken_groups_leave_the_others_alone(other):
    data = fleet(groups=6).assign(c=lambda data: data.c.mask(data.w > 2.9))
    data.loc[data.g == "s0", "y"] = np.nan
    data.loc[data.g == "s1", "c"] = 3
    data.loc[data.dropna().query("g == 's2'").index[0], "b"] = np.inf
    data.loc[data.dropna().query("g == 's3'").index[0], "b"] = -999
    formulas = [other, "y ~ a + b"]
    with pytest.warns(fr.FitWarning, match="6 scores are NaN.*na_values"):
        table = fr.cross_validate(formulas, data, folds="c", by="g")
    assert table.rmse.isna().tolist() == [*[True] * 4, False, True, False, True, *[False] * 4]
    assert not table.nobs[:4].any()
    close(table[SCORES][4:5], refitted([other], data[data.g == "s2"].dropna(), "c"), 1e-9)
    close(table[SCORES][10:], refitted(formulas, data[data.g == "s5"].dropna(), "c"), 1e-9)


@pytest.mark.parametrize("folds", ["c", 3])
@pytest.mark.parametrize("formula", ["y ~ a", "y ~ ns(a, df=2)"])
def test_no_rows(data, formula, folds):
    assert not len(fr.cross_validate(formula, data[:0], folds=folds, by="g"))
    assert fr.cross_validate(formula, data[:0], folds=folds).nobs.tolist() == [0]


def test_a_dot_leaves_out_the_folds(data):
    got, want = (fr.cross_validate(each, data[["y", "a", "c"]], folds="c") for each in ("y ~ .", "y ~ a"))
    close(got[SCORES], want[SCORES], 0)


@pytest.mark.parametrize(
    ("formulas", "options", "words"),
    [
        ([], {}, "takes formulas"),
        ("y ~ a", {"folds": 1}, "2 or more"),
        ("y ~ a", {"folds": 2.5}, "whole number"),
        ("y ~ a", {"folds": np.arange(600)}, "a name"),
        ("y ~ a", {"folds": "C"}, "did you mean 'c'"),
        ("y ~ a", {"folds": "g", "by": "g"}, "leave it out"),
        ("y ~ a", {"time_unit": "h"}, "no effect"),
        ("y ~ a | g", {}, "as factors"),
        ("scale(y) ~ a", {}, "fixed numbers"),
        (["y + z ~ a", "y ~ a"], {}, "same ones"),
    ],
)
def test_refusals(data, formulas, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        fr.cross_validate(formulas, data, **options)


def test_blank_lines_are_no_group(data, tmp_path):
    path = tmp_path / "padded.csv"
    path.write_text(data[["g", "c", "a", "y"]].to_csv(index=False) + ",,,\n" * 3)
    close(*(fr.cross_validate("y ~ a", each, folds="c", by="g")[SCORES] for each in (path, data)), 1e-9)


@pytest.mark.parametrize("source", ["pandas", "csv"])
@pytest.mark.parametrize("other", ["y ~ b + offset(2 * a)", "y ~ ns(a, df=3)", "y ~ a + C(site, ref='r')"])
def test_subsets_offsets_and_splines(data, other, source, tmp_path):
    formulas = ["y ~ a + b", other]
    given = SOURCES[source](data.assign(y=data.y.mask(data.w > 2.5, -999)), tmp_path)
    table = fr.cross_validate(formulas, given, folds="c", by="g", subset="w <= 2.5")
    close(table[SCORES][2:4], refitted(formulas, data.query("w <= 2.5 and g == 's1'").dropna(), "c"), 1e-8)


@pytest.mark.parametrize("other", ["y ~ x_{s} + r_{s}", "y ~ ns(x_{s}, df=2) + offset(r_{s} / 9)"])
def test_a_placeholder(data, other):
    wide = data.assign(x_p=data.a, r_p=data.b, x_q=data.a + data.z / 50, r_q=data.w.mask(data.w > 2.7, -5))
    if "ns" in other:  # knots come from the rows that any of the fits uses
        wide = wide.assign(x_q=wide.x_q.mask(wide.r_q < 0), r_p=wide.r_p.fillna(0)).dropna(subset="y")
    formulas = ["y ~ x_{s}", other]
    table = fr.cross_validate(formulas, wide, folds="c", na_values={"r_{s}": [-5]})
    assert list(table.s) == [*"ppqq"]
    own = wide[wide.r_q > 0].dropna(subset="y")
    want = refitted([each.replace("{s}", "q") for each in formulas], own, "c")
    close(table[SCORES][2:], want, 1e-8)
    with pytest.raises(ValueError, match="same ones"):
        fr.cross_validate(["y ~ a", other], wide)


def test_a_unit_of_time_may_serve_just_one_formula(data):
    formulas = ["y ~ a", "y ~ a + t"]
    close(*(fr.cross_validate(formulas, data, time_unit=unit)[SCORES] for unit in "hD"), 1e-9)
