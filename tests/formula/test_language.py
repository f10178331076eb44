"""Baselines, conditions, offsets, nesting, splines and subsets."""

import itertools
import json
import operator
import random
import traceback
import warnings
from decimal import Decimal
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from routes import SOURCES
from scipy.interpolate import BSpline
from support import close, same

import fastreg as fr

ANSWERS = json.loads((Path(__file__).parents[1] / "fixtures/r_language.json").read_text())


def rows(i, reach):
    return pd.DataFrame(
        {
            "y": np.sin(i) + i / 20,
            "a": reach * np.cos(1.3 * i),
            "b": i % 7 + 1,
            "n": i % 3 * 5,
            "flag": i % 5 < 2,
            "f": np.array(["lo", "mid", "hi"])[i % 3],
            "g": np.array(["p", "q"])[i // 4 % 2],
            "rain": reach * np.maximum(np.sin(0.7 * i) + 0.3, 0),
            "m": np.where(i % 9 == 0, np.nan, np.sin(2.1 * i)),
            "s": pd.Series(np.array([*"uvwx"])[i // 3 % 4]).mask(i % 11 == 0),
        }
    )


DATA, NEW = rows(np.arange(1, 121), 1), rows(np.arange(121, 127), 2.5)
TIMED = DATA.assign(t=pd.date_range("2024-03-29", periods=120, freq="h", tz="Europe/Berlin"))


@pytest.mark.parametrize("case", ANSWERS)
def test_agrees_with_r(case, tmp_path):
    formula, _, subset = case.partition(" ; ")
    fit, want = fr.ols(formula, DATA, subset=subset or None), ANSWERS[case]
    close(fit.params, want["params"], 1e-9, 1e-12)
    close([fit.nobs, fit.sigma, fit.rsquared, np.nansum(fit.fittedvalues**2)], want["stats"], 1e-9, 1e-14)
    assert fit.n_dropped == 120 - fit.nobs
    fit.save(tmp_path / "model")
    if want["new"]:
        close(fr.load(tmp_path / "model").predict(NEW), want["new"], 1e-9)


@pytest.mark.parametrize(
    ("written", "as_in_r"),
    [
        ("C(f, ref='mid')", "relevel(f, ref = 'mid')"),
        ('C(f, Treatment("mid"))', "relevel(f, ref = 'mid')"),
        ("C(f, Treatment(reference='mid'))", "relevel(f, ref = 'mid')"),
        ("C(n, ref=10)", "relevel(factor(n), ref = '10')"),
        ("C(f, levels=['mid', 'lo', 'hi', 'unused'])", "factor(f, levels = c('mid', 'lo', 'hi'))"),
        ("np.where(np.isnan(m), 0, Q('m'))", "ifelse(is.na(m), 0, m)"),
        ("np.minimum(a, 0) + np.maximum(a, np.clip(m, 0.3, np.inf))", "pmin(a, 0) + pmax(a, m, 0.3)"),
        ("I(b < 3 or a > 0 and not flag)", "I(b < 3 | a > 0 & !flag)"),
        ("I(b not in [1, 4])", "I(!b %in% c(1, 4))"),
        ("I(s in ('u', 'x'))", "I(s %in% c('u', 'x'))"),
    ],
)
def test_other_spellings(written, as_in_r):
    close(fr.ols(f"y ~ {written}", DATA).params, ANSWERS[f"y ~ {as_in_r}"]["params"], 1e-9)


def test_terms_are_named():
    assert fr.ols("y ~ C(f, ref='lo') + I(a > 0) + ns(b, 2) + offset(n)", DATA).terms[1:] == [
        "C(f, ref='lo')[T.hi]", "C(f, ref='lo')[T.mid]", "I(a > 0)[T.True]", "ns(b, 2)[1]", "ns(b, 2)[2]",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("options", "as_in_r"),
    [
        ("c(-Inf, 0.12345, 1000, 1000.5)", ["(-Inf,0.12345]", "(0.12345,1000]", "(1000,1000.5]"]),
        ("c(0, 1000, 1e-5, Inf), right=F, include.lowest=T", ["[0,1e-05)", "[1e-05,1e+03)", "[1e+03,Inf]"]),
        ("0:2, include.lowest=TRUE", ["[0,1]", "(1,2]"]),
        ("0:2, labels=c('low', 'high')", ["low", "high"]),
    ],
)
def test_intervals_are_named(options, as_in_r):
    term = f"cut(a, {options})"
    data = {"y": np.arange(6), "a": [0, 0.5, 1.5, 1000, 1000.2, 2000]}
    assert fr.ols(f"y ~ 0 + {term}", data).terms == [f"{term}[{level}]" for level in as_in_r]


@pytest.mark.usefixtures("tiny_thresholds")
def test_intervals_in_streams_float32_and_own_columns():
    right_side = "a * cut({}, c(0.1, 0.3, 0.5, 0.7))"
    bins = pd.cut(DATA.b, [1, 3, 5, 7])
    want = fr.ols("y ~ a * bins", DATA.assign(bins=bins))
    data = DATA.assign(x_p=(DATA.b / 10).astype("f4"), x_q=(DATA.b / 10).astype("f4")[::-1].to_numpy())
    stream = fr.Accumulator("y ~ " + right_side.format("x_p")).update(data[:2]).update(data[2:])
    close(stream.fit().params, want.params, 1e-10)
    own = fr.ols("y ~ " + right_side.format("x_{s}"), data)
    close(own["p"].params, want.params, 1e-10)
    close(own.predict(data)[:, 0], want.fittedvalues, 1e-10)


def test_an_empty_interval_is_no_level():
    formula = "y ~ cut(b, c(-9, 0, 3, 3.5, 7))"
    want = fr.ols("y ~ I(b > 3)", DATA).params
    for fit in (fr.ols(formula, DATA), fr.Accumulator(formula).update(DATA).fit()):
        close(fit.params, want)
        with pytest.warns(fr.FitWarning, match="level"):
            close(fit.predict({"b": [-1, 5, 8]}), [np.nan, want.sum(), np.nan])
    assert np.isnan(fr.ols(formula, DATA.assign(k=DATA.b > 1, b=DATA.b - 1), by="k")[True].params).all()


def test_words_of_python_are_still_names():
    data = DATA.rename(columns={"a": "in", "b": "not", "m": "NA"})
    same(fr.ols("y ~ I(in * 2) + log(not) + abs(NA)", data), fr.ols("y ~ I(a * 2) + log(b) + abs(m)", DATA))


@pytest.mark.parametrize("form", ["polars", "categories", "dask", "csv", "parquet", "stream"])
@pytest.mark.usefixtures("tiny_thresholds")
def test_every_input(form, tmp_path):
    formula = "y ~ C(f, ref='mid') * I(s != 'u') + bs(a, knots=0, Boundary.knots=c(-1, 1)) + offset(b / 9)"
    subset = "(g == 'p' | n > 0) & !is.na(m) & t >= '2024-03-29 07:00+01:00'"
    TIMED.to_csv(tmp_path / "csv.csv", index=False)
    TIMED.to_parquet(tmp_path / "parquet.parquet", row_group_size=50)
    if form == "stream":
        parts = [fr.Accumulator(formula, subset=subset, levels={"f": ["hi", "lo", "mid"]}) for _ in "ab"]
        (parts[0].update(TIMED[:70]) + parts[1].update(TIMED[70:90])).save(tmp_path / "state")
        fit = fr.load(tmp_path / "state").update(TIMED[90:]).fit()
    else:
        given = {
            "polars": pl.from_pandas(TIMED),
            "categories": TIMED.astype(dict.fromkeys("fgs", "category")),
            "dask": dd.from_pandas(TIMED, npartitions=3),
        }.get(form, tmp_path / f"{form}.{form}")
        fit = fr.ols(formula, given, subset=subset)
    want = fr.ols(formula, TIMED[7:].query("(g == 'p' or n > 0) and m == m"))
    same(fit, want, 1e-10)
    close(fit.predict(TIMED), want.predict(TIMED))
    assert fit.n_dropped == 120 - want.nobs


def test_rows_left_out_take_no_part():
    bad = DATA.index % 10 == 0
    data = DATA.assign(
        bad=bad, a=DATA.a.mask(bad, -999), y=DATA.y.mask(bad, np.inf), f=DATA.f.mask(bad, "broken"),
        w=DATA.b.mask(bad, -1), b=DATA.b.mask(bad, -999),
    )  # fmt: skip
    formula, options = "y ~ a + log(b) + f", {"weights": "w", "subset": "!bad"}
    want = fr.ols(formula, data[~bad], weights="w")
    with warnings.catch_warnings(action="error"):
        same(fr.ols(formula, data, **options), want)
        same(fr.Accumulator(formula, levels={"f": ["hi", "lo", "mid"]}, **options).update(data).fit(), want)
        same(fr.rolling(formula, data, window=None, step=119, **options), want, 1e-10, at=-1)
        same(fr.ols(data.y, data.a, subset=~bad), fr.ols("y ~ a", data[~bad]))
    with pytest.raises(ValueError, match="subset"):
        fr.Accumulator("y ~ a", subset="flag") + fr.Accumulator("y ~ a")


@pytest.mark.parametrize("formula", ["a ~ y", "y ~ a", "y ~ abs(a)"])
@pytest.mark.parametrize("spike", [7000, 1e6])
def test_a_spike_that_is_left_out_hides_no_fill_value(formula, spike):
    data = DATA.assign(a=DATA.a.mask(DATA.b == 1, spike).mask(DATA.index == 3, 9999))
    assert fr.ols(formula, data, subset="b > 1").status == fr.Status.FILL_VALUE


@pytest.mark.parametrize(
    ("subset", "count"),
    [
        ("t < '2024-03-31 04:00'", 51),
        ("t <= '2024-03-31T02:00Z'", 52),
        ("fine < '9999-12-31' & fine > '1500-01-01'", 120),
        ("t <= '2024-03-29 02:00:00.000000001'", 3),
        ("t >= '2024-03-29 02:00:00.000000001'", 117),
        ("t != '2024-03-29 02:00:00.000000001'", 120),
        ("date(t) < '2024-03-29 02:00'", 24),
        ("date(t) == '2024-03-31'", 23),
        ("date(t) %in% c('2024-03-29', '2024-04-01')", 48),
        ("hour(t) %in% 0:5 & weekday(t) < 5", 19),
        ("clock >= '22:00'", 10),
        ("grade > 'lo'", 80),
        ("code == '007'", 40),
        ("n == '10'", 40),
        ("serial == 1152921504606846981", 40),
        ("serial %in% c(1152921504606846976, 3)", 40),
        ("tenth == 0.1", 17),
        ("tenth > 0.1", 103),
        ("price == -99.99", 120),
    ],
)
def test_conditions_on_other_kinds(subset, count):
    data = TIMED.assign(
        fine=TIMED.t.dt.tz_localize(None).dt.as_unit("ns"),
        clock=pd.to_timedelta(np.arange(120) % 24, "h"),
        grade=pd.Categorical(DATA.f, ["lo", "mid", "hi"], ordered=True),
        code=DATA.n.map({0: "007", 5: "7", 10: "07"}),
        price=Decimal("-99.99"),
        serial=DATA.n + 2**60,
        tenth=(DATA.b / 10).astype("f4"),
    )
    assert fr.ols("y ~ a", data, subset=subset).nobs == count


@pytest.mark.parametrize(
    ("source", "origin"),
    [*itertools.product(SOURCES, [2**53, -(2**60), 8_944_500_102_198_304_826]), ("pandas", 2**63 - 20)],
)
def test_long_whole_numbers_are_compared_and_subtracted_exactly(source, origin, tmp_path):
    first, second = np.arange(120) % 11, np.arange(120) % 7
    data = SOURCES[source](DATA[["y", "a"]].assign(p=first + origin, q=second + origin), tmp_path)
    relations = {"<": operator.lt, "<=": operator.le, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
    for symbol, holds in relations.items():
        conditions = {
            f"p {symbol} {origin + 5}": holds(first, 5),
            f"{origin + 5} {symbol} p": holds(5, first),
            f"p {symbol} q": holds(first, second),
        }
        for subset, kept in conditions.items():
            close(fr.ols("y ~ a", data, subset=subset).params, fr.ols("y ~ a", DATA[kept]).params)
    nearby = float(origin)
    above = first + (origin - int(nearby))
    assert fr.ols("y ~ a", data, subset=f"p > {nearby}").nobs == np.count_nonzero(above > 0)
    for term, values in {"p - q": first - second, f"{nearby} - p": -above}.items():
        close(fr.ols(f"y ~ I({term})", data).params, fr.ols(DATA.y.to_numpy(), values).params, 1e-9)


@pytest.mark.parametrize(("dtype", "number"), [("f4", 10**17), ("f8", 10**23)])
def test_floats_meet_a_long_number_in_their_own_precision(dtype, number):
    data = DATA.assign(q=(np.resize([0.5, 1, 2], 120) * float(number)).astype(dtype))
    for relation, count in {">=": 80, ">": 40, "<=": 80, "<": 40}.items():
        assert fr.ols("y ~ a", data, subset=f"q {relation} {number}").nobs == count


@pytest.mark.parametrize("seed", range(20))
def test_conditions_follow_three_valued_logic(seed):
    generator = random.Random(seed)
    gappy = DATA.assign(a=DATA.a.mask(DATA.b == 2))
    known = gappy.convert_dtypes()

    def condition(depth):
        if not depth:
            name, relation = generator.choice("abm"), generator.choice(["<", ">=", "!=", "=="])
            compare = {"<": operator.lt, ">=": operator.ge, "!=": operator.ne, "==": operator.eq}[relation]
            return f"{name} {relation} 0.5", compare(known[name], 0.5)
        (left, one), (right, other) = condition(depth - 1), condition(depth - 1)
        return generator.choice(
            [(f"({left} & {right})", one & other), (f"({left} | {right})", one | other), (f"(!{left})", ~one)]
        )

    text, truth = condition(3)
    close(fr.ols("y ~ 1", gappy, subset=text).nobs, truth.sum())
    close(
        fr.ols(f"I({text}) ~ 1", gappy).resid + truth.mean(),
        truth.astype("Float64").fillna(np.nan),
        atol=1e-14,
    )


def test_an_offset_is_in_all_results_by_row():
    fit, less = fr.ols("y + b ~ a + offset(2 * m)", DATA, by="g"), fr.ols("I(b - 2 * m) ~ a", DATA, by="g")
    close(fit.resid[:, 1], less.resid)
    close(fit.fittedvalues + fit.resid, DATA[["y", "b"]].mask(DATA.m.isna()))
    close(fit["p", "b"].augment().fitted, (less.fittedvalues + 2 * DATA.m)[DATA.g == "p"])
    close(fit.predict_interval(NEW).upper[:, 1], less.predict_interval(NEW).upper + 2 * NEW.m)
    close(
        fr.ols("y ~ a + offset(m) | f", DATA).predict(NEW), fr.ols("y ~ a + offset(m) + f", DATA).predict(NEW)
    )
    assert (
        fr.ols("y ~ a + offset(m)", DATA.assign(y=DATA.y.mask(DATA.b == 1, -999))).status
        == fr.Status.FILL_VALUE
    )


@pytest.mark.parametrize("term", ["ns(a, df=4)", "bs(m, df=5)", "ns(a, knots=c(0, 0.5))"])
@pytest.mark.usefixtures("tiny_thresholds")
def test_each_group_has_its_own_knots(term):
    data = DATA.assign(a=DATA.a * DATA.n.map({0: 1, 5: 3, 10: 0}), m=DATA.m.mask(DATA.n == 10))
    fit = fr.ols(f"y ~ {term}", data, by="n")
    for n in (0, 5):
        alone = fr.ols(f"y ~ {term}", data[data.n == n])
        same(fit[n], alone, 1e-9)
        close(fit.predict(NEW.assign(n=n)), alone.predict(NEW), 1e-9)
    assert fit.status[2] in (fr.Status.ALIASED, fr.Status.EMPTY)


@pytest.mark.parametrize("seed", range(10))
def test_splines_are_those_of_scipy(seed):
    rng = np.random.default_rng(seed)
    degree, x = 1 + seed % 5, rng.uniform(0, 1, 300)
    inner = np.sort(rng.choice(np.arange(1, 10) / 10, 3, replace=False))[[0, 1, 2, 2][: 3 + (degree > 1)]]
    knots = np.r_[[x.min()] * (degree + 1), inner, [x.max()] * (degree + 1)]
    spline = BSpline(knots, np.r_[0, rng.normal(size=len(inner) + degree)], degree)
    fit = fr.ols(f"y ~ bs(x, knots={inner.tolist()}, degree={degree})", {"x": x, "y": spline(x)})
    close(fit.params, spline.c, 1e-9, 1e-11)
    close(fit.predict({"x": [-0.5, 1.5]}), spline([-0.5, 1.5]), 1e-8)


def test_splines_where_rows_come_in_parts(tmp_path):
    DATA.to_csv(tmp_path / "a.csv")
    same(*(fr.ols("y ~ ns(a, knots=0)", each) for each in (tmp_path / "a.csv", DATA)), 1e-10)
    formula = "y ~ bs(a, knots=c(-0.3, 0.4)) * flag"
    want = fr.ols(formula, DATA).predict(NEW)
    close(fr.Accumulator(formula).update(DATA[:9]).update(DATA[9:]).fit().predict(NEW), want, 1e-9)
    close(fr.rolling(formula, DATA, window=None)[-1].predict(NEW), want, 1e-9)
    with pytest.raises(ValueError, match="knots="):
        fr.ols("y ~ ns(a, df=3)", tmp_path / "a.csv")
    for right in ("ns(a, knots=0)", "bs(a, df=5)", "0 + bs(a, knots=0)", "bs(a, knots=0):b"):
        with pytest.raises(ValueError, match=r"Boundary\.knots="):
            fr.Accumulator(f"y ~ {right}")


def test_a_spline_keeps_faults_in_sight():
    assert (
        fr.ols("y ~ ns(a, 3)", DATA.assign(a=DATA.a.mask(DATA.index == 3, np.inf))).status
        == fr.Status.NONFINITE
    )
    assert fr.ols("y ~ bs(a, knots=c(0, 7))", DATA).status == fr.Status.ALIASED
    stuck = fr.ols("y ~ ns(a, 3)", DATA.assign(a=np.where(DATA.flag, 0.3, 0.1 + 0.2)))
    assert np.isnan(stuck.params[1:]).all()


@pytest.mark.parametrize(
    ("right", "subset", "words"),
    [
        ("C(f, ref='md')", None, "did you mean 'mid'"),
        ("C(f, ref='mid')", "f != 'mid'", "usable rows"),
        ("C(f, contr.sum)", None, "only contrasts"),
        ("factor(f, levels=c('lo', 'hi'))", None, "does not list 'mid'"),
        ("I(0 < a < 1)", None, "chained"),
        ("I(f > 'lo')", None, "ordered"),
        ("I(a + 'x')", None, "do not support"),
        ("I(log(a) == 'x')", None, "only a column"),
        ("a > 0", None, r"inside I\(\)"),
        ("a - offset(b)", None, "term of its own"),
        ("a:offset(b)", None, "term of its own"),
        ("ns(a, df=0)", None, "whole df"),
        ("ns(a, df=1e9)", None, "whole df"),
        ("bs(a, df=9, knots=0)", None, "leave df out"),
        ("bs(a, knots=b)", None, "knots=c"),
        ("cut(a, 3)", None, "list of breaks"),
        ("cut(a, c(0, 1, 1))", None, "break twice"),
        ("cut(a, 0:2, labels=FALSE)", None, "2 different"),
        ("log(cut(a, 0:2))", None, "inside another"),
        ("pmin(a)", None, "two values"),
        ("I(b %in% 1:99999)", None, "range may have"),
        ("I(" + "!" * 400 + "flag)", None, "300 operations"),
        ("__import__('os')", None, "cannot call"),
        ("a", "a + 1", "must be a condition"),
        ("a", "b", "no booleans"),
        ("a", "b = 1", "cannot read.*written =="),
        ("a", "~flag", "write ! for"),
        ("a", "b == '08:00'", "holds numbers"),
        ("a", "scale(a) < 2", "other rows"),
        ("a", "falg", "did you mean 'flag'"),
        ("a", "s == 'u", "not closed"),
        ("a", "t >= 2024-10-15", "date in quotes"),
        ("a", "t > '03/04/2024'", "written like"),
        ("a", "t > '2024-03-31 02:30'", "no single time.*UTC offset"),
        ("a", "open('x') == 1", "cannot call"),
        ("a", DATA.flag, "as text"),
    ],
)
def test_mistakes_are_named(right, subset, words):
    with pytest.raises((ValueError, TypeError), match=words):
        fr.ols(f"y ~ {right}", TIMED, subset=subset)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a", {"by": "flag"}),
        ("y ~ a | flag", {}),
        ("y ~ a + C(flag)", {}),
        ("y ~ a:I(1 * flag)", {"by": "flag"}),
    ],
)
def test_booleans_may_be_labels_and_truths_at_once(source, formula, options, tmp_path):
    data = SOURCES[source](DATA, tmp_path)
    got = fr.ols(formula, data, subset="flag | b > 3", **options)
    close(got.params, fr.ols(formula, DATA[DATA.flag | (DATA.b > 3)], **options).params)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("labels", "subset", "kept"),
    [
        (["1:10", "1:100", "1:80", "neat"], "k == '1:10'", [0]),
        (["1:10", "1:100", "1", "10"], "k != '1:10'", [1, 2, 3]),
        (["1:10", "1:20", "1:80", "50:50"], "k %in% c('1:80', '50:50')", [2, 3]),
        (["08:00:00", "8:00 AM", "08.00.00", "8:00 PM"], "k == '8:00'", [0, 1, 2]),
        (["08:00:00", "9:30", "10:00", "23:00"], "k < '9:45'", [0, 1]),
    ],
)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_labels_that_look_like_times(source, labels, subset, kept, is_sorted, tmp_path):
    places = np.arange(120) // 30 if is_sorted else np.arange(120) % 4
    data = SOURCES[source](DATA.assign(k=np.array(labels)[places]), tmp_path)
    if is_sorted and source == "dask" and "1" in labels:  # a partition of plain numbers might hold hours
        with pytest.raises(TypeError, match="such as '(1|10)', which cannot be compared with '1:10'"):
            fr.ols("y ~ a", data, subset=subset)
    else:
        same(fr.ols("y ~ a", data, subset=subset), fr.ols("y ~ a", DATA[np.isin(places, kept)]))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "spelling", ["2024-01-01 0{}:00:00", "{}00", "0{}00", "0{}.00", "0{}:00:00+01:00", "0 days 0{}:00:00"]
)
def test_a_time_of_day_is_not_matched_with_what_cannot_be_read_as_one(source, spelling, tmp_path):
    data = SOURCES[source](DATA.assign(k=[spelling.format(hour) for hour in (8, 9)] * 60), tmp_path)
    with pytest.raises(TypeError, match="cannot be compared with '08:00'"):
        fr.ols("y ~ a", data, subset="k != '08:00'")


def test_labels_like_times_follow_a_declared_order_or_format(tmp_path):
    dilutions = ["1:10", "1:20", "1:100"]
    data = DATA.assign(k=pd.Categorical(dilutions * 40, dilutions, ordered=True), at=["08h00", "09h30"] * 60)
    assert fr.ols("y ~ a", data, subset="k >= '1:20'").nobs == 80
    data.to_csv(tmp_path / "log.csv", index=False)
    assert (
        fr.ols("y ~ a", fr.scan(tmp_path / "log.csv", date_format="%Hh%M"), subset="at == '9:30'").nobs == 60
    )


def test_timestamps_are_no_weights():
    with pytest.raises(TypeError, match="'t' holds timestamps"):
        fr.ols("y ~ a", TIMED, weights="t")


def test_any_text_is_fitted_or_refused_clearly():
    values = [
        *"abfgmst01",
        "flag",
        "'lo'",
        "'2024-03-30'",
        "c(1, 2)",
        "['u']",
        "2:3",
        "1e999",
        "{s}",
        "NA",
        "-1",
    ]
    operators = [*"+-*/^:<&|,=", "==", "!=", "%in%", "%%", " in ", ", df=", ", knots=", ", ref=", ", levels="]
    calls = [
        "",
        "I",
        "!",
        "C",
        "relevel",
        "ns",
        "bs",
        "offset",
        "pmax",
        "ifelse",
        "is.na",
        "date",
        "sd",
        "cut",
        "Treatment",
    ]
    generator, fitted = random.Random(0), 0

    def text(depth):
        kind = generator.randrange(3) if depth else 0
        if kind == 1:
            return text(depth - 1) + generator.choice(operators) + text(depth - 1)
        return f"{generator.choice(calls)}({text(depth - 1)})" if kind else generator.choice(values)

    for number in range(5000):
        formula, subset = (f"y ~ {text(4)}", None) if number % 4 else ("y ~ a", text(3))
        try:
            fit = fr.ols(formula, TIMED, subset=subset)
        except (ValueError, TypeError) as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            assert last.line.startswith("raise") and "fastreg" in last.filename, (formula, subset)
        else:
            fitted += len(fit.predict(TIMED[:3])) == 3
    assert fitted > 500
