"""Linear hypotheses and ANOVA of type II."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from routes import accumulated
from statsmodels.stats.anova import anova_lm
from support import by_statsmodels, close, fleet

import fastreg as fr
from fastreg.results.restrictions import statement_of

MATRIX, VALUES = np.array([[1, 50, 0, 0], [0, 1, 2, 0.5]]), [101, 0.1]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_against_statsmodels(data, cov_type, weights):
    fit = fr.ols("y ~ a + b + w", data, by="g", weights=weights, cov_type=cov_type)
    want = by_statsmodels(data[data.g == "s3"], "y", ["a", "b", "w"], weights, cov_type=cov_type)
    joint, single = want.f_test((MATRIX, VALUES)), want.t_test((MATRIX[1], VALUES[1]))
    for got in (
        fit.f_test(MATRIX, VALUES),
        fit.f_test("Intercept + 50*a = 101, a + (4 * b + w) / 2 == .1"),
        fit.f_test(["(Intercept) = 101 - a * 5e1", "a - 0.1 = -2 * b - - -w / 2"]),
        fit.f_test({"Intercept + 50 * a": 101, "a + 2 * b + 0.5 * w": 0.1}),
        fit.f_test(pd.DataFrame(MATRIX, columns=fit.terms).iloc[:, ::-1], VALUES),
        fit.f_test([*MATRIX, 0.1 * MATRIX[0] + MATRIX[1] / 3, np.zeros(4)], [*VALUES, 10.1 + 0.1 / 3, 0]),
        pickle.loads(pickle.dumps(fit)).f_test(MATRIX, VALUES),
    ):
        close([got.statistic[3], got.pvalue[3], got.df_num[3]], [joint.fvalue, joint.pvalue, 2], 1e-8)
    for got in (fit.t_test("a + 2 * b + w / 2 = 0.1"), fit.t_test(MATRIX[1:], np.full(5, 0.1))):
        found = [got.estimate[3], got.statistic[3], got.pvalue[3], got.lower[3], got.upper[3]]
        close(found, [*single.effect, single.tvalue.item(), single.pvalue, *single.conf_int()[0]], 1e-8)


def test_other_spellings_and_batches(data):
    fit = fr.ols("y ~ a + b + g", data)
    close(fit.f_test("a = b = 1").statistic, fit.f_test(["a", "b"], 1).statistic)
    close(fit.f_test("g = a = 0").statistic, fit.f_test(["g", "a"]).statistic)
    close(fit.f_test(["b", "a"], [-1, 2]).statistic, fit.f_test({"a": 2, "b": -1}).statistic)
    close([fit.t_test("a = 2").estimate, fit.t_test("a - 2").estimate], fit.params[1] - [0, 2])
    close(fit.t_test({"a": 2}, alternative="less").pvalue, fit.t_test("a", 2, "less").pvalue, 0)
    close(fit.t_test("-a", -2, "greater").pvalue, fit.t_test("a", 2, "less").pvalue)
    assert "true a - 2 * b is not equal to 3" in repr(fit.t_test("a = 2 * b + 3"))
    hypothesis = "Intercept = 1, a = -2 * b"
    for batch, at, own in [
        (fr.rolling("y ~ a + b", data, window=50), -1, data[-50:]),
        (fr.ols("z + y ~ a + b", data), 1, data),
        (accumulated("y ~ a + b", data).fit(), ..., data),
    ]:
        want = by_statsmodels(own).f_test("const = 1, x1 = -2 * x2")
        close(batch.f_test(hypothesis).statistic[at], want.fvalue, 1e-8)


def exact_f(y, x, matrix, values):
    with mpmath.workdps(100):
        design = mpmath.matrix(np.c_[np.ones(len(y)), x].tolist())
        response, matrix = mpmath.matrix(y.tolist()), mpmath.matrix(matrix)
        inverse = (design.T * design) ** -1
        params = inverse * (design.T * response)
        variance = mpmath.norm(response - design * params) ** 2 / (design.rows - design.cols)
        gap = matrix * params - mpmath.matrix(values)
        return float((gap.T * (matrix * inverse * matrix.T) ** -1 * gap)[0] / variance / matrix.rows)


@pytest.mark.parametrize("offset", [0, 1e6, 1e12])
def test_offsets_cost_no_digits(offset):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 60))
    x = np.c_[a + offset, b + a / 2 - 3 * offset]
    y = 1.25 * x[:, 0] + noise
    fit = fr.ols(y, x)
    for matrix, values in [
        ([[1, 0, 0], [0, 1, 0], [0, 0, 1]], [0, 1.25, 0]),
        ([[1, 0, 0], [0, 1, -3]], [0.1, 1.25]),
        ([[3, 3 * offset, -9 * offset]], [3.75 * offset]),
        ([[1, offset, -3 * offset], [1, offset + 1, -3 * offset]], [1.25 * offset, 1.25 * offset + 1.25]),
        ([[1, offset, -3 * offset], [0, 1e-10, 1]], [1.25 * offset, 0]),
    ]:
        want = exact_f(y, x, matrix, values)
        close(fit.f_test(matrix, values).statistic, want, 1e-11)
        if len(matrix) == 1:
            close(fit.t_test(matrix, values[0]).statistic ** 2, want, 1e-11)


def test_times_count_in_the_models_unit(data):
    days = (data.t - pd.Timestamp("1970")) / pd.Timedelta("1D")
    for formula, hypothesis in [
        ("y ~ t + a", "Intercept + 20150 * t = 3, a = 2"),
        ("t ~ a", "Intercept = 2e4"),
    ]:
        got, want = (fr.ols(formula, each).f_test(hypothesis) for each in (data, data.assign(t=days)))
        close(got.statistic, want.statistic, 1e-8)
    got, want = (fr.ols("t ~ a", each).t_test("Intercept + 50 * a") for each in (data, data.assign(t=days)))
    close([got.estimate, got.lower], [want.estimate, want.lower])


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_aliased_terms_are_estimable_or_nan(data, cov_type):
    data = data.assign(twice=0.3 * data.a + 7, stuck=12.5)
    fit = fr.ols("y ~ a + twice + stuck + b", data, cov_type=cov_type)
    want = fr.ols("y ~ a + b", data, cov_type=cov_type)
    close(fit.t_test("a + 0.3 * twice - b", 3).upper, want.t_test("a - b", 3).upper)
    got = fit.f_test("Intercept + 7 * twice + 12.5 * stuck = 1, a + 0.3 * twice = 2")
    close(got.statistic, want.f_test("Intercept = 1, a = 2").statistic)
    got = fit.f_test("twice = 0, b = -1")
    close([got.statistic, got.df_num], [want.f_test("b = -1").statistic, 1])
    for hypothesis in ("a + twice", "a + 0.30001 * twice", "stuck = 1", "b + stuck", "2 * twice"):
        assert np.isnan([fit.f_test(hypothesis).pvalue, fit.t_test(hypothesis).estimate]).all()
    assert np.isnan(fit.f_test({"Intercept": 0, "stuck": 1}).pvalue)


def test_what_a_lost_baseline_leaves_testable():
    data = fleet(150, gaps=0).assign(g=[*"A" * 90, *"B" * 60], site=[*"abc"] * 30 + [*"bc"] * 30)
    fit, alone = fr.ols("y ~ a + site", data, by="g"), fr.ols("y ~ a + site", data[90:])
    for own, there in [("site[T.c] - site[T.b]", "site[T.c]"), ("Intercept + site[T.b]", "Intercept")]:
        close(fit.t_test(own).lower[1], alone.t_test(there).lower)
        close(fit.f_test([own, "a = 2"]).statistic[1], alone.f_test([there, "a = 2"]).statistic)
    for hypothesis in ("Intercept + a", "site[T.b] + site[T.c]", "site[T.b] = a = 0", "site = 1"):
        assert np.isnan(fit.f_test(hypothesis).pvalue).tolist() == [False, True]


def test_exact_and_broken_fits():
    x = np.c_[np.arange(12.0) + 1e5, np.sin(np.arange(12))]
    y = np.c_[x @ [0.1, 0.2], np.full(12, np.nan), np.r_[np.inf, x[1:, 1]]]
    fit = fr.ols(y, x)
    for test in (fit.f_test, fit.t_test):
        close([test("2 * x1 = x2").pvalue, test("x1 = x2").pvalue], [[np.nan] * 3, [0, np.nan, np.nan]])
    close(fit.f_test("Intercept = 0, x1 = 0.1").pvalue, [np.nan] * 3)


ODD = fleet().rename(columns={"w": "a - b", "z": "PM2.5 (µg, dry)", "c": "2"})
ODD["site"] = np.resize(["n", "s-e, =1", "w]"], 600)
ODD_FIT = fr.ols("y ~ a * site + b + `a - b` + log(`a - b`) + `PM2.5 (µg, dry)` + `2` + poly(b, 2):a", ODD)


def test_awkward_names():
    count = len(ODD_FIT.terms)
    for place, name in enumerate(ODD_FIT.terms):
        want = np.eye(count)[place] * 2 - np.eye(count)[0]
        for spelled in [f"`{name}`"] if name in ("a - b", "2") else [name, f"`{name}`"]:
            close(statement_of(ODD_FIT._result, f"2*{spelled} = Intercept").matrix, [want])
        close(ODD_FIT.t_test(name).estimate, ODD_FIT.params[place], 0)
    close(ODD_FIT.t_test("`a` - b").estimate, ODD_FIT.params[1] - ODD_FIT.params[4])
    assert ODD_FIT.f_test("poly(b,2) = 0, log(`a - b`), a : site".replace("poly", "a:poly")).df_num == 5


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a - b = 0"], "backticks"),
        (["Intercep = 0"], "did you mean 'Intercept'"),
        (["b * b = 1"], "linear"),
        (["b / 0"], "linear"),
        (["1 / b"], "linear"),
        (["b = 1e999"], "finite"),
        (["b = 1, 2 * b = 3"], "contradicts"),
        ([{"b": 1, "2 * b": 3}], "contradicts"),
        (["b = b"], "nothing"),
        (["b = "], "missing"),
        (["(b = 0"], "not closed"),
        (["2 b"], "between commas"),
        (["b > 0"], "unknown term"),
        (["site = b"], "several"),
        (["b = 1", 2], "leave out value"),
        ([{"b = 1": 2}], "own value"),
        ([["a", "b"], [1, 2, 3]], "each of the 2"),
        ([[[1, 2], [3]]], "rows of"),
        (["__import__('os').getcwd()"], "unknown term"),
        (["(" * 5000 + "b" + ")" * 5000], "nests"),
        (["b" + " + b" * 30_000], "characters"),
        (["b" + ",b" * 5000], "equations"),
        ([[]], "at least one"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_refusals(arguments, words):
    for test in (ODD_FIT.f_test, ODD_FIT.t_test):
        with pytest.raises((ValueError, TypeError), match=f"{words}|use f_test"):
            test(*arguments)


PIECES = [
    *"+-*/=,()`[]: .e_'\n\0",
    "**",
    "0",
    "1e308",
    "2.5",
    "٣",
    "a",
    "b",
    "site",
    "[T.w]]",
    "log(",
    "a - b",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_tested_or_refused(text):
    try:
        test = ODD_FIT.f_test(text)
    except ValueError as error:
        assert len(str(error)) < 500
    else:
        assert test.df_num >= 1 and 0 <= test.pvalue <= 1


@pytest.mark.parametrize("right_side", ["a + b + z", "a * g + b", "a * b * g + z", "0 + a * b"])
def test_anova_of_type_two(data, right_side):
    data = data.assign(h=data.c % 2)
    table = fr.ols(f"z + y ~ {right_side.replace('z', 'c')}", data, by="h", weights="w").anova(type=2)
    got = table[(table.h == 1) & (table.response == "y")].set_index("term")
    own = data[data.h == 1]
    want = anova_lm(smf.wls(f"y ~ {right_side.replace('z', 'c')}", own, weights=own.w).fit(), typ=2)
    want = want.rename({"Residual": "Residuals"}).loc[got.index]
    close(got[["sum_sq", "df", "statistic", "p_value"]], want, 1e-6)


def test_anova_of_type_two_compares_models_where_terms_are_aliased(data):
    data = data.assign(k=(data.c % 3).astype(str), twice=2 * data.a)
    data = data[(data.g != "s1") | (data.k != "2")]
    table = pickle.loads(pickle.dumps(fr.ols("y ~ g * k + a + twice", data))).anova(type=2).set_index("term")
    for term, small, large in [("g", "k", "g + k"), ("k", "g", "g + k"), ("g:k", "g + k", "g * k")]:
        want = fr.anova(fr.ols(f"y ~ a + {small}", data), fr.ols(f"y ~ a + {large}", data))
        close(table.loc[term, ["df", "sum_sq"]], want.loc[0, ["df", "sum_sq"]], 1e-9)
    close(table.loc[["a", "twice"], ["df", "sum_sq", "p_value"]], [[0, 0, np.nan]] * 2)
    assert list(fr.ols("y ~ 1", data).anova(type=2).term) == ["Residuals"]
    with pytest.raises(ValueError, match="1 or 2"):
        fr.ols("y ~ a", data).anova(type=3)


def test_nested_models_whose_constants_are_spelled_differently(data):
    data = data.assign(y=data.z - data.z.mean() + 20)
    small = fr.ols("y ~ w", data)
    got, want = (fr.anova(small, fr.ols(each, data)) for each in ("y ~ 0 + g + w", "y ~ g + w"))
    close(got.sum_sq, want.sum_sq)


def test_fixed_effects_are_as_their_dummies(data):
    got, want = fr.ols("y ~ a * b + w | g", data), fr.ols("y ~ g + a * b + w", data)
    close(got.anova(type=2).iloc[:, 1:], want.anova(type=2).iloc[:, 1:], 1e-8)
    close(got.f_test("a = 2, b = w").pvalue, want.f_test("a = 2, b = w").pvalue, 1e-8)
    close(got.t_test("a + b").lower, want.t_test("a + b").lower, 1e-8)


@pytest.mark.parametrize("method", ["MM", "huber"])
def test_robust_fits_are_tested_by_their_covariance(data, method):
    fit = fr.rlm("y ~ a + b + w", data, method=method)
    gaps, covariance = MATRIX @ fit.params - VALUES, MATRIX @ fit.cov_params() @ MATRIX.T
    close(fit.f_test(MATRIX, VALUES).statistic, gaps @ np.linalg.solve(covariance, gaps) / 2, 1e-8)
    close(fit.t_test(MATRIX[:1], VALUES[0]).statistic, gaps[0] / np.sqrt(covariance[0, 0]), 1e-8)
    for from_sums in (fit.best_subsets, fit.agreement):
        with pytest.raises(ValueError, match="rlm"):
            from_sums()


def test_a_series_states_values_only_by_name(data):
    fit = fr.ols("y ~ a + b", data)
    want = by_statsmodels(data).f_test("x1 = 2, x2 = -1").fvalue
    close(fit.f_test(pd.Series({"a": 2, "b": -1})).statistic, want)
    close(fit.f_test(pd.Series([1, 2])).statistic, by_statsmodels(data).fvalue)
    with pytest.raises(ValueError, match="weights of a contrast"):
        fit.f_test(pd.Series([0, 1, -1]))
    with pytest.raises(ValueError, match="value must be a number"):
        fit.t_test("a", None)


def test_anova_names_groups_in_another_order(data):
    small = fr.ols("y ~ a", data, by="g")
    with pytest.raises(ValueError, match="another order"):
        fr.anova(small, fr.ols("y ~ a + b", data, by="g")[small.groups[::-1]])
