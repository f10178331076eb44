"""Against statsmodels and SciPy."""

import copy

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import scipy.stats
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.stats import diagnostic, stattools
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.outliers_influence import variance_inflation_factor
from support import by_statsmodels, close, exact, fleet

import fastreg as fr

SHARED = ["params", "bse", "tvalues", "pvalues", "rsquared", "rsquared_adj", "fvalue", "f_pvalue", "nobs"]
SHARED += ["df_model", "df_resid", "llf", "aic", "bic"]
ERRORS = {kind: {} for kind in ("nonrobust", "HC0", "HC1", "HC2", "HC3")}
ERRORS |= {"HAC": {"maxlags": 4}, "cluster": {"cluster": "c"}}


def reference(data, kind="nonrobust", **options):
    keywords = {"HAC": {"maxlags": 4}, "cluster": {"groups": data.c[data.y.notna()].to_numpy()}}.get(kind)
    if kind in ("HC2", "HC3") and options.get("weights"):  # as R's sandwich does, through the whitened model
        plain = by_statsmodels(data, **options)
        return sm.OLS(plain.model.wendog, plain.model.wexog).fit(cov_type=kind, use_t=True)
    return by_statsmodels(data, cov_type=kind, cov_kwds=keywords, **options)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [None, "w"])
def test_statistics(data, intercept, weights):
    fit = fr.ols(f"y ~ {int(intercept)} + a + b", data, weights=weights)
    want = by_statsmodels(data, weights=weights, intercept=intercept)
    for name in SHARED:
        close(getattr(fit, name), getattr(want, name), 1e-8)
    close(fit.conf_int(0.1), want.conf_int(0.1))
    close(fit.cov_params(), want.cov_params())
    close([fit.sums.sse, fit.sums.ssr], [want.ssr, want.ess])
    close(
        np.array([fit.resid, fit.fittedvalues])[:, data.y.notna()],
        [want.resid, want.fittedvalues],
        atol=1e-10,
    )


@pytest.mark.parametrize("kind", ERRORS)
@pytest.mark.parametrize("weights", [None, "w"])
def test_robust_errors_in_a_batch(kind, weights):
    data = fleet(2500, 2)
    fit = fr.ols("z + y ~ a + b", data, by="g", weights=weights, cov_type=kind, **ERRORS[kind])
    got, want = fit["s1"]["y"], reference(data[data.g == "s1"], kind, weights=weights)
    close([fit.bse[1, 1], got.bse, got.pvalues], [want.bse, want.bse, want.pvalues], 1e-7)
    close(got.cov_params(), want.cov_params(), 1e-8)
    close(got.conf_int(), want.conf_int(), 1e-8)
    test, joint = got.f_test(["Intercept", "b"]), want.f_test(np.eye(3)[[0, 2]])
    close(
        [test.statistic, test.pvalue, got.fvalue],
        [joint.fvalue, joint.pvalue, want.f_test(np.eye(3)[1:]).fvalue],
        1e-7,
    )
    point = np.array([1, 47, 2])
    close(got.predict_interval({"a": [47], "b": [2]}).se, [np.sqrt(point @ want.cov_params() @ point)], 1e-8)


def test_hac_needs_more_rows_than_lags():
    data = fleet(9, gaps=0)
    want = by_statsmodels(data, cov_type="HAC", cov_kwds={"maxlags": 8})
    close(fr.ols("y ~ a + b", data, cov_type="HAC", maxlags=8).bse, want.bse, 1e-8)
    with pytest.raises(ValueError, match="no fit has more than 9 rows"):
        fr.ols("y ~ a + b", data, cov_type="HAC", maxlags=9)
    fit = fr.ols(fleet(30, gaps=0).y, np.arange(30), by=np.arange(30) < 9, cov_type="HAC", maxlags=9)
    assert list(fit.status) == [0, fr.Status.NO_SE] and np.isnan(fit.bse[1]).all()


def test_robust_errors_with_an_aliased_term(data):
    fit = fr.ols("y ~ a + f + b", data.assign(f=2 * data.a), cov_type="HC3")
    want = reference(data, "HC3")
    close([*fit.bse[[0, 1, 3]], fit.fvalue], [*want.bse, want.fvalue], 1e-8)


def test_ar1_errors_use_the_effective_sample_size():
    noise = scipy.signal.lfilter([1], [1, -0.8], np.random.default_rng(1).normal(size=(720, 2000)), axis=0)
    fit, plain = (
        fr.ols(noise, np.arange(720), cov_type="AR1"),
        sm.OLS(noise[:, 0], sm.add_constant(np.arange(720))).fit(),
    )
    r = plain.resid[1:] @ plain.resid[:-1] / plain.ssr
    df = 720 * (1 - r) / (1 + r) - 2
    close(fit.bse[0], plain.bse * np.sqrt(718 / df))
    close(fit.pvalues[0], 2 * scipy.stats.t.sf(abs(fit.tvalues[0]), df))
    assert 0.03 < np.mean(fit.pvalues[:, 1] < 0.05) < 0.08


def test_textbook_sums(data):
    used = data.dropna()
    sums, products = fr.sums(data.y, data[["a", "b"]]), np.cov(used[["a", "b", "y"]].T) * (len(used) - 1)
    close([*sums.mean_x, sums.mean_y], used[["a", "b", "y"]].mean())
    close(np.column_stack([sums.sxx, sums.sxy]), products[:2])
    close([sums.syy, sums.sst, sums.ssr + sums.sse], [products[2, 2]] * 3)
    assert fr.sums(data.y, data.a, by=data.g).sxx.shape == (5,)
    with pytest.raises(AttributeError, match=r"sums\.sse"):
        _ = fr.ols(data.y, data.a).ssr


def test_vif(data):
    design = sm.add_constant(data[["a", "b", "z"]].to_numpy())
    close(
        fr.ols("w ~ a + b + z", data).vif,
        [np.nan, *(variance_inflation_factor(design, place) for place in (1, 2, 3))],
    )


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_t_test_of_a_mean(data, alternative):
    test, want = (
        fr.ols("a ~ 1", data).t_test("Intercept", 50, alternative, 0.1),
        scipy.stats.ttest_1samp(data.a, 50, alternative=alternative),
    )
    close(
        [test.statistic, test.pvalue, test.df, test.lower, test.upper],
        [*want, want.df, *want.confidence_interval(0.9)],
    )


@pytest.mark.parametrize(
    ("ours", "theirs"), [("bh", "fdr_bh"), ("holm", "holm"), ("bonferroni", "bonferroni")]
)
def test_adjustment_passes_over_broken_fits(ours, theirs):
    y = np.random.default_rng(0).normal(size=(30, 40)) + np.arange(30)[:, None] * np.linspace(0, 0.1, 40)
    y[:, 7] = np.nan
    slopes = fr.ols(y, np.arange(30)).tidy(adjust=ours).query("term == 'x'")
    close(slopes.p_adjusted, np.insert(multipletests(slopes.p_value.dropna(), method=theirs)[1], 7, np.nan))


@pytest.mark.parametrize("small", ["y ~ 1", "y ~ b", "y ~ 0 + b + a"])
def test_nested_anova(data, small):
    large, used = "y ~ a + b + C(c)", data[data.g == "s2"]
    want = sm.stats.anova_lm(smf.ols(small, used).fit(), smf.ols(large, used).fit()).iloc[1]
    fits = [fr.ols(formula, data, by="g") for formula in (small, large)]
    for table in (fr.anova(*fits), fr.anova(*fits[::-1])):
        close(
            table.loc[2, ["df", "sum_sq", "statistic", "p_value"]],
            want[["df_diff", "ss_diff", "F", "Pr(>F)"]],
            1e-8,
        )


def test_f_test_of_a_factor_is_the_nested_test(data):
    small, large = fr.ols("y ~ a", data), fr.ols("y ~ a + g", data)
    close(large.f_test("g").statistic, fr.anova(small, large).statistic[0])


def test_a_line_is_nested_in_its_polynomial(data):
    large = fr.ols("y ~ poly(a, 2)", data)
    close(fr.anova(fr.ols("y ~ a", data), large).statistic, large.tvalues[2:] ** 2, 1e-8)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda data: fr.anova(fr.ols("y ~ z", data), fr.ols("y ~ a + b", data)), "not nested"),
        (
            lambda data: fr.anova(
                fr.ols(data.y, data[["z"]].to_numpy()), fr.ols(data.y, data[["a", "b"]].to_numpy())
            ),
            "not nested",
        ),
        (lambda data: fr.anova(fr.ols("z ~ a", data), fr.ols("z ~ a + y", data)), "same rows"),
        (lambda data: fr.anova(fr.ols("z ~ a", data), fr.ols("w ~ a + b", data)), "same rows, response"),
        (lambda data: fr.ols("y ~ a", data).t_test("A"), "did you mean 'a'"),
        (lambda data: fr.ols("y ~ a", data).t_test("a", alternative="bigger"), "alternative"),
        (lambda data: fr.ols("y ~ a", data).conf_int(95), "alpha"),
        (lambda data: fr.ols("y ~ a", data, cov_type="HAC"), "maxlags"),
        (lambda data: fr.ols("y ~ a", data, cluster="c"), "cov_type='cluster'"),
    ],
)
def test_impossible_requests(data, call, words):
    with pytest.raises(ValueError, match=words):
        call(data)


@pytest.mark.parametrize("weights", [None, "w"])
def test_residual_analysis_in_a_batch(weights):
    data = fleet(2500, 2)
    fit, used = fr.ols("z + y ~ a + b", data, by="g", weights=weights), data[data.g == "s1"].dropna()
    want = by_statsmodels(used, weights=weights)
    influence = sm.OLS(want.model.wendog, want.model.wexog).fit().get_influence()
    rows = fit.augment().query("response == 'y'").loc[used.index]
    close(rows.leverage, influence.hat_matrix_diag, 1e-8)
    close(rows.std_resid, influence.resid_studentized_internal, 1e-8)
    close(rows.student_resid, influence.resid_studentized_external, 1e-8)
    close(rows.cooks_d, influence.cooks_distance[0], 1e-7)
    centred = want.fittedvalues - want.fittedvalues.mean()
    wider = by_statsmodels(
        used.assign(f2=centred**2, f3=centred**3), predictors=("a", "b", "f2", "f3"), weights=weights
    )
    checks = [
        *wider.compare_f_test(want)[:2],
        *stattools.jarque_bera(want.wresid)[:2],
        *diagnostic.het_breuschpagan(want.wresid, want.model.exog)[:2],
        stattools.durbin_watson(want.wresid),
        np.sum(abs(influence.resid_studentized_internal) > 3),
    ]
    close(fit.diagnose().iloc[3, 2:10], checks, 1e-7)
    close(fit["s1"]["y"].diagnose().iloc[0, :8], checks, 1e-7)


def test_a_row_that_decides_its_own_fit_has_no_standardised_residual(data):
    fit = fr.ols("z ~ a + lone", data.assign(lone=np.arange(len(data)) == 3))
    assert fit.augment().std_resid.isna().tolist() == [row == 3 for row in range(len(data))]


@pytest.mark.parametrize("weights", [None, "w"])
def test_intervals(data, weights):
    new, fit = data[:9], fr.ols("y ~ a + b", data, weights=weights)
    want = by_statsmodels(data, weights=weights).get_prediction(
        sm.add_constant(new[["a", "b"]].to_numpy()), weights=new.w
    )
    close(
        fit.predict_interval(new, alpha=0.1), [want.predicted_mean, want.se_mean, *want.conf_int(alpha=0.1).T]
    )
    close(
        fit.predict_interval(new, "prediction", weights=new.w)[1:], [want.se_obs, *want.conf_int(obs=True).T]
    )


def test_prediction_from_nanosecond_timestamps():
    steps, y = np.arange(8), np.sin(np.arange(8.0))
    times = np.datetime64("2025-01-01T00:00:00.000000001") + (steps * 3).astype("m8[ns]")
    close(
        fr.ols(y, times).predict(times + np.timedelta64(30, "ns")),
        exact(y, steps)[0] @ [np.ones(8), steps + 10],
        1e-13,
    )


def test_what_cannot_be_predicted_is_nan_with_one_warning(data):
    data = data.assign(a=data.a.mask(data.g == "s0", 50.0), f=np.where(data.b > 0, "up", "down"))
    fit = fr.ols("y ~ a + f", data, by="g")
    new = pd.DataFrame(
        {
            "f": ["up", "up", "up", "flat", None],
            "g": ["s0", "s0", "new", "s1", "s1"],
            "a": [50, 51, 50, 50, 50],
        }
    )
    with pytest.warns(fr.FitWarning, match="3 predictions") as caught:
        close(fit.predict(new), [fit.params[0, 0] + fit.params[0, 2], *[np.nan] * 4])
    assert len(caught) == 1


def test_numbers_are_not_taken_for_timestamps(data):
    with pytest.raises(TypeError, match="timestamps"):
        fr.ols("y ~ t", data).predict({"t": [1.7e9]})


CHANGES = {
    "one value": lambda y, x: y.__setitem__(200, y[200] + 1e-9),
    "signs": lambda y, x: np.negative(y, out=y),
    "two rows swapped": lambda y, x: [each.__setitem__([130, 194], each[[194, 130]]) for each in (y, x)],
    "two responses' rows swapped": lambda y, x: y.__setitem__([130, 194], y[[194, 130]]),
    "a predictor": lambda y, x: x.__setitem__(0, np.nan),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("route", ["one", "groups", "responses", "rolling"])
def test_changed_input_is_refused(change, route):
    random = np.random.default_rng(0)
    y, x = random.integers(1, 999, (640, 16) if route == "responses" else 640) / 4, random.normal(size=640)
    fit = (
        fr.rolling(y, x, window=9)
        if route == "rolling"
        else fr.ols(y, x, by=np.arange(640) % 7 if route == "groups" else None)
    )
    assert fit.resid.shape == y.shape
    CHANGES[change](y, x)
    with pytest.raises(ValueError, match="changed"):
        _ = fit.resid


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("a", "g + g:a"),
        ("c", "C(c)"),
        ("a + I(2 * a)", "a + b"),
        ("I(a + b)", "a + b"),
        ("g", "0 + g + a"),
        ("a + I(a^2)", "poly(a, 3)"),
    ],
)
def test_nesting_goes_by_span(data, small, large):
    first, second = (fr.ols(f"y ~ {terms}", data) for terms in (small, large))
    gain = (first.sums.sse - second.sums.sse) / (first.df_resid - second.df_resid)
    close(fr.anova(first, second).statistic, [gain / second.sigma**2], 1e-7)


def test_a_row_without_a_cluster_is_dropped(data):
    gappy = data.assign(c=data.c.mask(data.index < 50))
    fits = [fr.ols("y ~ a", each, cov_type="cluster", cluster="c") for each in (gappy, data[50:])]
    close(*([fit.nobs, *fit.pvalues] for fit in fits))


@pytest.mark.parametrize("bad", [np.nan, 0, np.inf])
def test_a_dropped_rows_weight_reaches_no_sum(data, bad):
    gappy = data.assign(w=data.w.mask(data.y.isna(), bad))
    got, want = (fr.ols("y ~ a", each, weights="w", cov_type="HC3") for each in (gappy, data))
    close([*got.bse, *got.diagnose().iloc[0]], [*want.bse, *want.diagnose().iloc[0]])


def test_equal_sums_do_not_make_two_columns_one():
    design = {
        "a": [-1, 1] * 4,
        "b": [-1, -1, 1, 1] * 2,
        "c": [-1] * 4 + [1] * 4,
        "y": [10, 14, 13, 18, 11, 16, 17, 19],
    }
    small, other, large = (fr.ols(f"y ~ {terms}", design) for terms in ("a", "b + c", "b + a"))
    for kept in (lambda fit: fit, copy.deepcopy):
        close(fr.anova(kept(small), kept(large)).statistic, large.tvalues[1:2] ** 2)
        with pytest.raises(ValueError, match="not nested"):
            fr.anova(kept(small), kept(other))
