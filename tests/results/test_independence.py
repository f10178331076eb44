"""One part of the data never changes what another part's numbers mean."""

import pickle

import numpy as np
import pandas as pd
import pytest
from routes import SOURCES, accumulated
from support import by_statsmodels, close, fleet

import fastreg as fr


@pytest.fixture
def sites():
    """Group B, which is the last 60 rows, lacks site a."""
    data = fleet(150, gaps=0).assign(g=["A"] * 90 + ["B"] * 60, site=[*"abc"] * 30 + [*"bc"] * 30)
    return data.assign(
        y=data.y + data.site.map({"a": 0, "b": 10, "c": 30}), shift=np.where(data.c % 2, "day", "night")
    )


def missing(fit, at):
    return [term for term, value in zip(fit.terms, fit.params[at], strict=True) if np.isnan(value)]


@pytest.mark.parametrize(
    ("right_side", "lost"),
    [
        ("a + site", ["Intercept", "site[T.b]", "site[T.c]"]),
        ("b + a * site", ["Intercept", "a", "site[T.b]", "site[T.c]", "a:site[T.b]", "a:site[T.c]"]),
        ("a + a:site", ["a", "a:site[T.b]", "a:site[T.c]"]),
        ("shift + site", ["Intercept", "site[T.b]", "site[T.c]"]),
        ("0 + shift + site", ["shift[day]", "shift[night]", "site[T.b]", "site[T.c]"]),
        ("0 + a + site", ["site[a]"]),
    ],
)
def test_coefficients_that_compare_with_an_absent_baseline_are_nan(sites, right_side, lost):
    formula, own = f"y ~ {right_side}", sites[sites.g == "B"]
    alone = fr.ols(formula, own)
    levels = {name: sorted(set(sites[name])) for name in ("site", "shift") if name in formula}
    grouped = fr.ols(formula, sites, by="g")
    batches = {
        1: [
            grouped,
            pickle.loads(pickle.dumps(grouped)),
            accumulated(formula, sites, by="g", levels=levels).fit(),
        ],
        -1: [fr.rolling(formula, sites, window=60), fr.ols(f"z + {formula}", sites.assign(y=own.y))],
    }
    for at, fits in batches.items():
        for fit in fits:
            assert missing(fit, at) == lost and np.isnan(fit.bse[at]).sum() == len(lost)
            close([fit.rsquared[at], fit.fvalue[at]], [alone.rsquared, alone.fvalue])
    assert missing(grouped, 0) == [] and missing(pickle.loads(pickle.dumps(grouped["B"])), ...) == lost
    close(grouped.predict_interval(own), alone.predict_interval(own), 1e-9)


def test_tests_of_such_a_fit(sites):
    fit, alone = (fr.ols("y ~ a + site", each, by="g", cov_type="HC1") for each in (sites, sites[90:]))
    close(
        [fit.f_test("site").pvalue[1], fit.fvalue[1], fit.bse[1, 1]],
        [alone.f_test("site").pvalue[0], alone.fvalue[0], alone.bse[0, 1]],
        1e-8,
    )
    assert np.isnan(
        [fit.f_test("site[T.b]").pvalue[1], fit.t_test("site[T.b]").pvalue[1], fit.vif[1, 2]]
    ).all()
    assert np.isnan(fit.cov_params()[1, 2]).all() and list(fit.status) == [0, fr.Status.ALIASED]


def test_another_absent_level_or_a_stuck_column_costs_only_its_own_term(sites):
    sites = sites.assign(site=sites.site.replace({"a": "z"}), a=sites.a.mask(sites.g == "B", 5.0))
    assert missing(fr.ols("y ~ a + site", sites, by="g"), 1) == ["a", "site[T.z]"]


@pytest.mark.parametrize(
    "options",
    [{"cov_type": "HC3"}, {"cov_type": "HAC", "maxlags": 0}, {"cov_type": "cluster", "cluster": "c"}],
)
def test_a_spike_at_one_site_leaves_the_others_errors_alone(sites, options):
    want = fr.ols("y ~ site", sites, **options)
    sites.loc[2, "y"] = 3.1e9
    close(fr.ols("y ~ site", sites, **options).bse[:2], want.bse[:2], 1e-5)
    sites.loc[2, "y"] = 3.1e25
    fit = fr.ols("y ~ site", sites, **options)
    assert fit.status & fr.Status.NO_SE and np.isnan(fit.pvalues[:2]).all()


def test_one_groups_float32_leaves_another_alone(data):
    fine = {"g": ["gps"] * 600, "a": data.a, "y": 5e6 + data.a + 0.05 * data.b}
    stream = fr.Accumulator("y ~ a", by="g").update(fine).update(data.astype({"y": "f4"}))
    close(pickle.loads(pickle.dumps(stream)).fit()["gps"].bse, fr.ols("y ~ a", fine).bse)


@pytest.mark.parametrize("source", SOURCES)
def test_a_selected_fit_predicts_its_own_group_only(data, source, tmp_path):
    new = SOURCES[source](data[["g", "a"]], tmp_path)
    for fit in (
        fr.ols("z ~ a", data, by="g")["s1"],
        fr.rolling("z ~ a", data, by="g", window=None)[int(data.index[data.g == "s1"][-1])],
    ):
        with pytest.warns(fr.FitWarning, match="group"):
            found = pickle.loads(pickle.dumps(fit)).predict(new)
        close(found, np.where(data.g == "s1", fit.predict(data[["a"]]), np.nan))


def test_a_selected_fit_of_arrays(data):
    fit = fr.ols(data.z.to_numpy(), data.a.to_numpy(), by=data.c.to_numpy())[3]
    assert np.isnan(fit.predict([50, 50], by=[3, 4])).tolist() == [False, True]
    named = fr.ols(data.z, data[["a"]], by=data.g)["s1"]
    assert np.isnan(named.predict(pd.DataFrame({"a": 50, "g": ["s0", "s1"]}))).tolist() == [True, False]


def test_an_empty_fit_leaves_the_others_robust_f_alone(data):
    fit = fr.ols("y ~ a + b", data.assign(y=data.y.mask(data.g == "s0")), by="g", cov_type="HC3")
    close(
        fit.fvalue[1:], [by_statsmodels(own, cov_type="HC3").fvalue for _, own in data.groupby("g")][1:], 1e-8
    )
    windows = fr.rolling("y ~ a + b", data, window=20, cov_type="HC1")
    close(windows.fvalue[-1], by_statsmodels(data[-20:], cov_type="HC1").fvalue, 1e-8)
