"""Fixed effects against the model with a dummy for each level."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from support import close, exact, fleet, same

import fastreg as fr
from fastreg import thresholds

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.FitWarning")
EFFECTS = ["g", "g + c", "g + c + h", "g:h + c"]


def panel(rows=400, seed=0):
    data = fleet(rows, seed=seed).assign(h=np.arange(rows) % 3, site=np.arange(rows) // 7 % 2)
    return data.assign(y=data.y + data.c / 2 + data.g.str[1].astype(int), a=data.a + data.c / 3)


def dummies(data, effects, terms="a + b", weights=None, **options):
    used = data.dropna().assign(gh=lambda d: d.g + d.h.astype(str))
    factors = " + ".join(f"C({each.replace(':', '')})" for each in effects.split(" + "))
    model = smf.wls(f"y ~ {factors} + {terms}", used, weights=used[weights] if weights else 1.0)
    return model.fit(use_t=True, **options)


def exactly(data, effects, weights=None):
    columns = [pd.get_dummies(data[name], drop_first=True, dtype=float) for name in effects]
    return exact(data.y.to_numpy(), np.column_stack([data.a, data.b, *columns]), weights)[:, 1:3]


@pytest.fixture(params=[False, True], ids=["usual", "tiny"])
def any_thresholds(request):
    if request.param:
        request.getfixturevalue("tiny_thresholds")


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", EFFECTS)
def test_as_with_dummies(effects, weights, any_thresholds):
    data = panel()
    fit = fr.ols(f"y ~ a + b | {effects}", data, weights=weights)
    want = dummies(data, effects, weights=weights)
    assert fit.terms == ["a", "b"] and fit.status == 0 and fit.df_model == 2
    for name in ("params", "bse", "pvalues"):
        close(getattr(fit, name), getattr(want, name)[-2:], 1e-9)
    for name in ("nobs", "df_resid", "rsquared", "rsquared_adj", "llf", "aic", "bic"):
        close(getattr(fit, name), getattr(want, name))
    close(fit.sigma**2, want.scale)
    close(fit.fvalue, want.f_test("a, b").fvalue)
    close(fit.rsquared_within, 1 - want.ssr / dummies(data, effects, "1", weights).ssr)
    close(fit.resid, want.resid.reindex(data.index), atol=1e-9)
    close(fit.fittedvalues, want.fittedvalues.reindex(data.index))
    close(fit.predict(data), want.predict(data.assign(gh=data.g + data.h.astype(str))))
    close(fit.predict(), fit.predict(data))
    assert fit.n_dropped == data.y.isna().sum()


@pytest.mark.parametrize(
    "effects, digits", [(["g"], 1e-15), (["g", "h"], 1e-14), (["g", "h", "site"], 1e-14)]
)
def test_in_exact_arithmetic_whatever_the_offsets(effects, digits, any_thresholds):
    data = panel(120)
    data[["a", "b", "y"]] = (data[["a", "b", "y"]] * 64).round() / 64
    want = exactly(data, effects, data.w)
    offsets = sum(pd.factorize(data[name])[0] * 2.0 ** (36 - place) for place, name in enumerate(effects))
    for each in (data, data.assign(a=data.a + offsets, y=data.y - offsets)):
        fit = fr.ols(f"y ~ a + b | {' + '.join(effects)}", each, weights="w")
        close([fit.params, fit.bse], want, 4 * digits)


@pytest.mark.parametrize("effects", ["g", "g + h"])
def test_timestamps_and_extreme_scales(effects):
    data = panel().assign(ns=lambda d: np.arange(400) ** 2 % 1009)
    want = fr.ols(f"y ~ ns + b | {effects}", data)
    timed = data.assign(ns=pd.Timestamp("2025-01-01").as_unit("ns") + pd.to_timedelta(data.ns, "ns"))
    got = fr.ols(f"y ~ ns + b | {effects}", timed, time_unit="ns")
    close([got.params, got.bse], [want.params, want.bse], 1e-12)
    close(got.resid, want.resid, atol=1e-10)
    for scale in (1e-250, 1e250):
        got = fr.ols(f"y ~ ns + b | {effects}", data.assign(y=data.y * scale, b=data.b * scale))
        close([got.params, got.bse], np.array([want.params, want.bse]) * [scale, 1], 1e-11)


@pytest.mark.parametrize("offset", [0, 1e9, 1e15])
@pytest.mark.parametrize("effects", ["g", "g + h", "g + h + c"])
def test_what_the_effects_explain_is_aliased(effects, offset):
    data = panel()
    explained = sum(np.sin(pd.factorize(data[name])[0] + 1) for name in effects.split(" + "))
    data = data.assign(e=0.1 * offset + explained * (1 + offset), mixed=0.3 * data.a - data.b + explained)
    fit = fr.ols(f"y ~ a + e + b + mixed | {effects}", data)
    want = fr.ols(f"y ~ a + b | {effects}", data)
    assert fit.status == fr.Status.ALIASED and fit.df_resid == want.df_resid
    close(fit.params, [want.params[0], np.nan, want.params[1], np.nan])
    close(fit.predict(data), want.predict(data))
    assert np.isnan(fit.predict(data.assign(mixed=data.mixed + 1))).all()
    assert fr.ols(f"e ~ a | {effects}", data).status == fr.Status.PERFECT


@pytest.mark.parametrize("effects", ["g", "g + h"])
def test_broken_data_flags_its_own_fit(effects, any_thresholds):
    data = panel(700).assign(part=np.arange(700) % 7)
    data.loc[data.part == 0, "y"] = np.nan
    data.loc[data.part == 1, "y"] = 0.1
    data.loc[2, ["a", "y"]] = np.inf, 1.0
    data.loc[3, "y"] = -99999
    data.loc[data.part == 4, "g"] = [f"alone{row}" for row in range(100)]
    data.loc[5, ["w", "y"]] = np.inf, 1.0
    fit = fr.ols(f"y ~ a + b | {effects}", data, by="part", weights="w")
    flags = fr.Status
    assert list(fit.status) == [
        flags.EMPTY, flags.CONSTANT_Y, flags.NONFINITE, flags.FILL_VALUE, flags.ALIASED | flags.NO_DF,
        flags.NONFINITE, 0,
    ]  # fmt: skip
    same(fit, fr.ols(f"y ~ a + b | {effects}", data[data.part == 6], weights="w"), at=6)
    assert list(fit.nobs) == list(data.groupby("part").y.count())
    close(fit.fittedvalues[data.part == 4], data.y[data.part == 4])
    assert set(fit.effects().dropna().part) == {1, 4, 6}


@given(st.integers(0, 10_000), st.integers(2, 4), st.integers(2, 25))
def test_degrees_of_freedom_count_what_is_estimable(seed, count, levels):
    random = np.random.default_rng(seed)
    island = random.integers(0, 3, 60)
    keys = {
        f"k{place}": random.integers(0, levels, 60) + 100 * island * (place < 2) for place in range(count)
    }
    if count > 2 and seed % 2:  # age, period and cohort
        keys["k2"] = keys["k0"] - keys["k1"]
    data = pd.DataFrame(keys).assign(y=random.normal(size=60))
    fit = fr.ols(f"y ~ 1 | {' + '.join(keys)}", data)
    design = pd.get_dummies(data[list(keys)].astype(str), dtype=float)
    assert fit.df_resid == 60 - np.linalg.matrix_rank(design)
    close(fit.fittedvalues, design @ np.linalg.lstsq(design, data.y)[0], atol=1e-8)
    new = data.apply(random.permutation)
    wanted = pd.get_dummies(new[list(keys)].astype(str), dtype=float).to_numpy()
    off_the_span = (
        np.abs(wanted - wanted @ np.linalg.pinv(design, 1e-10) @ design.to_numpy()).max(axis=1) > 1e-6
    )
    assert list(np.isnan(fit.predict(new))) == list(off_the_span)


def chain(sites):
    random = np.random.default_rng(4)
    sensor = np.arange(6 * sites) // 6
    site = sensor + (np.arange(6 * sites) % 6 == 0) + 5 * (sensor >= sites // 2)
    x, noise = random.normal(size=(2, 6 * sites))
    # Each sensor's one row at the next site is fitted exactly, so the rest are a model with one effect.
    data = pd.DataFrame({"sensor": sensor, "site": site, "x": x + site / 30})
    return data.assign(y=data.x + np.sin(sensor) + site / 10 + noise)


@pytest.mark.parametrize("limit", [None, "MOST_BAND_VALUES", "MOST_LINKED_PAIRS"])
def test_a_long_chain_and_two_islands(limit, monkeypatch):
    if limit:
        monkeypatch.setattr(thresholds, limit, 0)
    data = chain(600 if limit == "MOST_LINKED_PAIRS" else 20_000)
    got, want = fr.ols("y ~ x | sensor + site", data), fr.ols("y ~ x | sensor", data[data.index % 6 > 0])
    close([got.params[0], got.bse[0], got.df_resid], [want.params[0], want.bse[0], want.df_resid], 1e-12)
    close(got.resid[data.index % 6 > 0], want.resid, atol=1e-7)


@pytest.mark.parametrize("effects", ["unit + site", "unit + site + year"])
def test_units_that_seldom_move_with_uneven_weights(effects, monkeypatch):
    monkeypatch.setattr(thresholds, "MOST_BAND_VALUES", 0)
    random = np.random.default_rng(3)
    data = pd.DataFrame(random.normal(size=(1200, 3)), columns=["x", "y", "w"])
    data = data.assign(unit=data.index // 6, year=data.index % 6, w=np.exp(2 * data.w))
    stay = ((data.year == 0) | (random.random(1200) < 0.15)).cumsum()
    data["site"] = random.integers(0, 120, 1201)[stay]
    got = fr.ols(f"y ~ x | {effects}", data, weights="w")
    want = fr.ols(f"y ~ C({effects.replace(' + ', ') + C(')}) + x", data, weights="w")
    close([got.params[0], got.bse[0], got.df_resid], [want.params[-1], want.bse[-1], want.df_resid], 1e-11)
    close(got.resid, want.resid, atol=1e-7)


def test_no_convergence_is_flagged(monkeypatch, tmp_path):
    monkeypatch.setattr(thresholds, "MOST_ITERATIONS", 30)
    monkeypatch.setattr(thresholds, "MOST_LINKED_PAIRS", 0)
    data = pd.concat([chain(600).assign(part=0), chain(6).assign(part=1)])
    with pytest.warns(fr.FitWarning, match="NOT_CONVERGED"):
        fit = fr.ols("y ~ x | sensor + site", data, by="part")
    fit.save(tmp_path / "m.fastreg")
    for each in (fit, fr.load(tmp_path / "m.fastreg")):
        assert list(each.status) == [fr.Status.NOT_CONVERGED, 0] and list(each.nobs) == [3600, 36]
        assert np.isnan([each.params[0, 0], each.sigma[0], each.rsquared[0], each.predict(data)[0]]).all()


@pytest.mark.parametrize("effects", ["c", "c + h"])
def test_groups_and_responses_are_fits_of_their_own(effects, any_thresholds, tmp_path):
    data = panel(900)
    data.loc[(data.g == "s2") & (data.c < 3), "z"] = np.nan
    data.loc[::50, "c"] = None
    fit = fr.ols(f"y + z ~ a + b | {effects}", data, by="g", weights="w", cov_type="HC1")
    fit.save(tmp_path / "m.fastreg")
    rows = data.g == "s2"
    for place, name in enumerate("yz"):
        want = fr.ols(f"{name} ~ a + b | {effects}", data[rows], weights="w", cov_type="HC1")
        close(fit.resid[rows, place], want.resid, atol=1e-9)
        close(fit["s2", name].resid, want.resid, atol=1e-9)
        for each in (fit, fr.load(tmp_path / "m.fastreg"), fit[["s4", "s2"]]):
            same(each["s2", name], want, 1e-9)
            close(each.predict(data)[rows, place], want.predict(data[rows]))
            close(each["s2", name].predict(data)[rows], want.predict(data[rows]))
            close(each["s2", name].effects().estimate, want.effects().estimate, 1e-9)


@pytest.mark.parametrize("effects", ["c", "g:c", "c + date(t)"])
@pytest.mark.parametrize("by", [None, "g"])
def test_every_source_gives_the_same(effects, by, tmp_path):
    import dask.dataframe as dd

    data = panel(900)
    for part in range(3):
        data[part * 300 : part * 300 + 300].to_csv(tmp_path / f"{part}.csv", index=False)
    data.to_parquet(tmp_path / "all.parquet", row_group_size=200)
    formula = f"y ~ a + b | {effects}"
    options = {"by": by, "cov_type": "cluster", "cluster": ["h", "c"]}
    want = fr.ols(formula, data, **options)
    for source in (
        pl.from_pandas(data),
        tmp_path / "*.csv",
        tmp_path / "all.parquet",
        dd.from_pandas(data, 4),
    ):
        fit = fr.ols(formula, source, **options)
        same(fit, want, 1e-8)
        close(fit.resid, want.resid, atol=1e-9)
        close(fit.predict(data), want.predict(data))
        close(want.predict(source), want.predict(data))
        close(fit.effects()["estimate"], want.effects().estimate, 1e-8)


def test_many_terms_and_levels_take_a_copy_of_the_rows_instead(monkeypatch):
    data = panel(900).assign(pair=np.arange(900) // 6)
    data = data.assign(a=data.a + 2.0**30 * data.pair)
    options = {"by": "site", "weights": "w", "cov_type": "HC3"}
    want = fr.ols("y + z ~ a + b + C(c) | pair", data, **options)
    monkeypatch.setattr(thresholds, "MOST_STRATUM_VALUES", 0)
    fit = fr.ols("y + z ~ a + b + C(c) | pair", data, **options)
    assert fit._result.effects.within.means.leeway is not None
    same(fit, want, 1e-10)
    close(fit.augment().leverage, want.augment().leverage)
    close(fit.effects().estimate, want.effects().estimate, 1e-9)


def test_one_effect_streams_merges_and_resumes(tmp_path):
    data = panel(900)
    first, second = (fr.Accumulator("y + z ~ a + C(h) | c", by="g", levels={"h": range(4)}) for _ in range(2))
    first.update(data[:5]).update(data[5:400]).save(tmp_path / "state.fastreg")
    fit = (second.update(data[400:]) + fr.load(tmp_path / "state.fastreg")).fit()
    want = fr.ols("y + z ~ a + C(h) | c", data, by="g")
    same(fit, want)
    close(fit.predict(data), want.predict(data))
    close(fit.n_dropped, want.n_dropped)


def test_the_effects_are_the_dummies_coefficients():
    data = panel()
    table = fr.ols("y ~ a + b | g + c", data).effects()
    want = smf.ols("y ~ 0 + g + C(c) + a + b", data).fit().params
    assert list(table.columns) == ["effect", "level", "estimate"]
    assert list(table.effect) == ["g"] * 5 + ["c"] * 12 and list(table.level[4:7]) == ["s4", "0", "1"]
    close(table.estimate, np.insert(want[:-2], 5, 0), 1e-9)
    assert fr.ols("y ~ a | c", data).effects().level.dtype == np.int64
    assert fr.ols("y ~ a | g:h", data).effects().level[1] == "s0:1"


def test_an_unseen_level_predicts_nan_with_a_warning():
    fit = fr.ols("y ~ a | g", panel())
    with pytest.warns(fr.FitWarning, match="^1 predictions"):
        assert list(np.isnan(fit.predict({"g": ["s0", "new", None], "a": [50] * 3}))) == [False, True, True]


@pytest.mark.parametrize("weights", [None, "w"])
def test_leverage_with_one_effect(weights):
    data = panel().dropna()
    fit = fr.ols("y ~ a + b | g", data, weights=weights)
    want = fr.ols("y ~ a + b + g", data, weights=weights)
    close(fit.augment(), want.augment(), 1e-9)
    for kind in ("confidence", "prediction"):
        close(fit.predict_interval(data, kind), want.predict_interval(data, kind))
    alone = pd.concat([data, data[:1].assign(g="alone")])
    for kind in ("HC2", "HC3"):
        errors = dummies(data, "g", weights=weights, cov_type=kind).bse[-2:]
        for each in (data, alone):
            close(fr.ols("y ~ a + b | g", each, weights=weights, cov_type=kind).bse, errors)


@pytest.mark.parametrize("effects", ["g", "g + c"])
@pytest.mark.parametrize(
    "options",
    [{"cov_type": "HC0"}, {"cov_type": "HC1"}, {"cov_type": "AR1"}, {"cov_type": "HAC", "maxlags": 3}],
)
def test_robust_errors_are_those_with_dummies(effects, options):
    want = fr.ols(f"y ~ a + b + {effects.replace('c', 'C(c)')}", panel(), weights="w", **options)
    close(fr.ols(f"y ~ a + b | {effects}", panel(), weights="w", **options).bse, want.bse[1:3], 1e-9)


@pytest.mark.parametrize(
    "right_side, keys, errors, df",
    [
        ("a + b", ["g", "c"], [2.470404461468, 0.048757337810, 0.090341485777], 4),
        ("a + b | g", "g", [0.024362856885, 0.073136565031], 4),
        ("a + b | g", "c", [0.031802887170, 0.069509619605], 11),
        ("a + b | c", "big", [0.02421126072, 0.15461927844], 3),
        ("a + b | g + c", "big", [0.023338497366, 0.127948335154], 3),
        ("a + b | g + c", ["g", "c"], [0.0081255335495, 0.0460201818808], 4),
        ("a + b | g + c + h", ["g", "big"], [0.013020209913, 0.094618180188], 3),
        # In these two the covariance has a negative eigenvalue.
        ("a + b + z | c", ["h", "site"], [0.03192379616145, 0.00021437586668, 0.00368588737419], 1),
        ("a + b + z", ["few", "h"], [0.898241207810, 0.017500961867, 1.039520019597, 0.020097956406], 2),
    ],
)
def test_clusters_as_fixest_has_them(right_side, keys, errors, df, any_thresholds):
    """The answers are those of fixest 0.14.2."""
    data = panel().assign(big=lambda d: d.c // 3, few=lambda d: d.index % 4)
    data.loc[data.y.isna(), "big"] = 77  # rows that are not used have no say in what is nested
    other = panel(seed=1).assign(big=lambda d: d.index % 5, few=lambda d: d.c)
    both = pd.concat([other.assign(part=0), data.assign(part=1)])
    options = {"weights": "w", "cov_type": "cluster", "cluster": keys}
    for fit in (
        fr.ols(f"y ~ {right_side}", data, **options),
        fr.ols(f"y ~ {right_side}", both, by="part", **options)[1],
    ):
        close(fit.bse, errors, 1e-7)
        assert fit.t_test("a").df == df


@pytest.mark.parametrize("effects", ["c", "c + h"])
def test_checks_are_those_with_dummies(effects, tmp_path):
    data = panel(1500)
    data.to_parquet(tmp_path / "all.parquet", row_group_size=400)
    dense = effects.replace("c", "C(c)").replace("h", "C(h)")
    want = fr.ols(f"y + z ~ a + b + {dense}", data, by="g", weights="w").diagnose().loc[:, "reset":"outliers"]
    want = want.assign(outliers=np.nan) if "h" in effects else want
    for source in (data, tmp_path / "all.parquet"):
        fit = fr.ols(f"y + z ~ a + b | {effects}", source, by="g", weights="w")
        close(fit.diagnose()[want.columns], want, 1e-7)
        close(fit[["s3", "s1"]].diagnose()[want.columns], want.iloc[[6, 7, 2, 3]], 1e-7)


def test_diagnosing_no_responses():
    assert len(fr.ols("y + z ~ a | g", panel())[[]].diagnose()) == 0


def test_comparing_models():
    data = panel()
    pairs = [("a", "a | g"), ("a | g", "a + b | g + c"), ("a + g", "a + b | g"), ("a | g", "a | g:h")]
    for small, large in [*pairs, ("1 | g:h", "a + g*C(h)")]:
        got = fr.anova(fr.ols(f"y ~ {small}", data), fr.ols(f"y ~ {large}", data))
        dense = [
            each.replace("|", "+").replace("c", "C(c)").replace(":h", "*C(h)") for each in (small, large)
        ]
        want = fr.anova(*(fr.ols(f"y ~ {each}", data) for each in dense))
        close(got.drop(columns="term"), want.drop(columns="term"), 1e-8)
    with pytest.raises(ValueError, match=r"not nested.*\| c"):
        fr.anova(fr.ols("y ~ a | c", data), fr.ols("y ~ a + b | g:h", data))
    got, want = fr.ols("y ~ a + b | g + c", data).anova(), fr.ols("y ~ g + C(c) + a + b", data).anova()
    assert list(got.term) == ["g + c", "a", "b", "Residuals"]
    close(got.iloc[1:, 1:], want.iloc[2:, 1:], 1e-8)
    close(got.loc[0, ["df", "sum_sq"]], want.loc[:1, ["df", "sum_sq"]].sum())


def test_the_summary_names_the_effects():
    text = str(fr.ols("y ~ a | g + c", panel()).summary())
    assert "Effects: g (5 levels), c (12 levels)" in text and "Within R-squared" in text
    assert "singularities" not in text
    assert "Effects: g (5 levels)" in str(fr.ols("y ~ 1 | g", panel(), by="h").summary())


@pytest.mark.parametrize(
    "call, reason",
    [
        (lambda data: fr.ols("y ~ a | g + c", data, cov_type="HC3"), "leverage"),
        (lambda data: fr.ols("y ~ a | g + c", data).predict_interval(data), "leverage"),
        (lambda data: fr.ols("y ~ a | g + c", data).augment(), "leverage"),
        (lambda data: fr.ols("y ~ a | g", data, cov_type="HC1").predict_interval(data), "classical"),
        (lambda data: fr.Accumulator("y ~ a | g + c"), "one fixed effect"),
        (lambda data: fr.rolling("y ~ a | g", data, window=50), "no fixed effects"),
        (lambda data: fr.ols("y ~ a", data).effects(), "fixed effects"),
        (lambda data: fr.ols("y ~ a", data).rsquared_within, "fixed effects"),
    ],
)
def test_refusals(call, reason):
    with pytest.raises(ValueError, match=reason):
        call(panel())


@pytest.mark.parametrize("effects", ["g", "g + c"])
def test_no_rows(effects):
    assert fr.ols(f"y ~ a | {effects}", panel()[:0]).status == fr.Status.EMPTY
    assert fr.ols(f"y ~ a | {effects}", panel()[:0], by="h").shape == (0,)
    assert fr.ols(f"y ~ a | {effects}", panel()).predict(panel()[:0]).shape == (0,)
