"""`rlm` against R, statsmodels and its own defining equations, on every kind of input."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import xarray as xr
from support import close, fleet, same

import fastreg as fr

R = json.loads((Path(__file__).parents[1] / "fixtures" / "r_resistant.json").read_text())
R_CASES = {
    "plain": ("y ~ a + b", None),
    "weighted": ("y ~ a + b", "w"),
    "factor": ("y ~ a + b + C(g)", None),
    "origin": ("y ~ 0 + a + b", None),
}
methods = pytest.mark.parametrize("method", ["MM", "huber"])


@pytest.fixture
def spiky():
    data = fleet(900, groups=3)
    data.loc[::17, "y"] += 60
    data.loc[5::31, "a"] *= 7
    return data


def identical(got, want, at=...):
    same(got, want, 0, at)


@methods
@pytest.mark.parametrize("case", R_CASES)
@pytest.mark.parametrize("is_shared_among_threads", [False, True])
def test_against_r(method, case, is_shared_among_threads, monkeypatch):
    if is_shared_among_threads:
        monkeypatch.setattr(fr.thresholds, "RESISTANT_PRODUCTS_A_THREAD", 1)
        monkeypatch.setattr(fr.thresholds, "FEWEST_ROWS_A_TASK", 25)
    formula, weights = R_CASES[case]
    fit, want = fr.rlm(formula, R["data"], weights=weights, method=method), R[case][method]
    errors = np.outer(fit.bse, fit.bse)
    close(fit.params / fit.bse, want["params"] / fit.bse, 0, 1e-4)
    close(fit.cov_params() / errors, np.reshape(want["cov"], errors.shape) / errors, 0, 1e-4)
    close(fit.sigma, want["sigma"][0], 1e-5)
    close(fit.augment().weight, want["weight"], 0, 1e-4)
    assert fit.nobs == 90 and fit.df_resid == 90 - len(fit.terms) and fit.status == 0
    if method == "MM" and not weights:
        close(fit.rsquared, want["rsquared"][0], 1e-5)


def test_huber_against_statsmodels(spiky):
    fit = fr.rlm("y ~ a + b", spiky, by="g", method="huber")
    for place, (_, rows) in enumerate(spiky.dropna().groupby("g")):
        want = sm.RLM(rows.y, sm.add_constant(rows[["a", "b"]])).fit(tol=1e-13, maxiter=500, conv="coefs")
        close(fit.params[place] / want.bse, want.params / want.bse, 0, 1e-4)  # MASS rounds the MAD's factor
        close(fit.sigma[place], want.scale, 1e-4)


@pytest.mark.parametrize("rows, predictors", [(7, 1), (333, 20), (5000, 3), (250_000, 2)])
def test_the_estimates_solve_their_equations(rows, predictors):
    random = np.random.default_rng(rows)
    x = random.normal(size=(rows, predictors))
    y = x.sum(axis=1) + random.normal(size=rows)
    y[::7] += 50
    x[3::11, 0] += 1000 * (rows > 7)
    design = sm.add_constant(x)
    huber, mm = (fr.rlm(y, x, method=method) for method in ("huber", "MM"))
    close(huber.sigma, np.median(abs(huber.resid)) / 0.6745, 1e-6)
    huber_scores = np.clip(huber.resid / huber.sigma, -1.345, 1.345)
    mm_scores = mm.resid / mm.sigma * np.maximum(1 - (mm.resid / mm.sigma / 4.685061) ** 2, 0) ** 2
    for scores in (huber_scores, mm_scores):
        assert np.linalg.norm(np.linalg.qr(design).Q.T @ scores) < 1e-6 * np.sqrt(rows)
    assert (abs(mm.params[1:] - 1) < 5 / np.sqrt(rows)).all()


@methods
def test_intervals_cover(method):
    random = np.random.default_rng(3)
    x = random.uniform(0, 10, 150)
    noise = random.normal(size=(150, 1500))
    y = 2 * x[:, None] + np.where(random.random(noise.shape) < 0.1, 30 * noise, noise)
    low, high = fr.rlm(y, x, method=method).conf_int()[:, 1].T
    assert 0.925 < np.mean((low < 2) & (high > 2)) < 0.97


@methods
def test_a_fit_depends_on_its_own_rows_alone(spiky, method, monkeypatch):
    batch = fr.rlm("y + z ~ a + b", spiky, by="g", weights="w", method=method)
    alone = fr.rlm("z ~ a + b", spiky[spiky.g == "s1"], weights="w", method=method)
    identical(batch, alone, (1, 1))
    identical(batch["s1"]["z"], alone)
    close(batch["s1"]["z"].augment().weight, alone.augment().weight, 0)
    same(batch["s2"]["y"], fr.rlm("y ~ a + b", spiky[spiky.g == "s2"].dropna(), weights="w", method=method))
    monkeypatch.setenv("FASTREG_NUM_THREADS", "1")
    identical(fr.rlm("y + z ~ a + b", spiky, by="g", weights="w", method=method), batch)


@methods
def test_the_routes_of_large_data_agree(spiky, method, request, monkeypatch):
    spiky.loc[100:260, "y"] = np.nan  # whole pieces have no row
    spiky["g"] = np.minimum(np.arange(900) % 19, 11)

    def fits():
        return [fr.rlm("y + z ~ a + b + t", spiky, by=by, weights="w", method=method) for by in (None, "g")]

    wanted = fits()
    request.getfixturevalue("tiny_thresholds")
    monkeypatch.setattr(fr.thresholds, "RESISTANT_PRODUCTS_A_THREAD", 1 << 12)
    shared = fits()
    monkeypatch.setenv("FASTREG_NUM_THREADS", "1")
    for want, got, on_one_thread in zip(wanted, shared, fits(), strict=True):
        same(got, want, 1e-6)
        identical(on_one_thread, got)


def test_every_kind_of_input(spiky, tmp_path):
    import dask.dataframe as dd

    want = fr.rlm("y ~ a + b", spiky, by="g")
    spiky.to_parquet(tmp_path / "rows.parquet", row_group_size=200)
    spiky.to_csv(tmp_path / "rows.csv", index=False)
    for source in (pl.from_pandas(spiky), dd.from_pandas(spiky, 4), *tmp_path.iterdir()):
        fit = fr.rlm("y ~ a + b", source, by="g")
        identical(fit, want)
        close(fit.augment()["weight"], want.augment().weight, 0)
    identical(fr.rlm(spiky.y.to_numpy(), spiky[["a", "b"]].to_numpy(), by=spiky.g.to_numpy()), want)
    cube = xr.DataArray(spiky[["y", "z"]].to_numpy(), {"time": spiky.t.to_numpy()}, ["time", "cell"])
    for each in (cube, cube.chunk(time=300, cell=1)):
        same(fr.rlm(each, "time"), fr.rlm("y + z ~ t", spiky))


def test_rows_too_many_to_hold_are_refused(tmp_path, monkeypatch):
    pd.DataFrame(np.random.default_rng(0).random((50_000, 2)), columns=["x", "y"]).to_parquet(
        tmp_path / "a.pq"
    )
    monkeypatch.setenv("FASTREG_MAX_STATE_GIB", "0.0001")
    with pytest.raises(ValueError, match="rlm holds its rows in memory"):
        fr.rlm("y ~ x", (tmp_path / "a.pq").rename(tmp_path / "a.parquet"))


@methods
def test_a_saved_fit_is_the_same(spiky, method, tmp_path):
    spiky.loc[spiky.g == "s2", "y"] = 5.0
    fit = fr.rlm("y + z ~ a + b", spiky, by="g", method=method)
    fit.save(tmp_path / "fit.fastreg")
    for copy in (fr.load(tmp_path / "fit.fastreg"), pickle.loads(pickle.dumps(fit))):
        identical(copy, fit)
        close(copy.predict_interval(spiky, "prediction"), fit.predict_interval(spiky, "prediction"), 0)
        assert "Method: " in str(copy["s0"]["y"].summary())
        with pytest.raises(ValueError, match="rlm"):
            copy.anova()


@methods
def test_inference_follows_the_covariance(spiky, method):
    fit = fr.rlm("y ~ a + b", spiky, method=method)
    covariance = fit.cov_params()
    design = sm.add_constant(spiky[["a", "b"]].to_numpy())
    variances = np.einsum("ri,ij,rj->r", design, covariance, design)
    close(fit.predict(spiky), design @ fit.params)
    close(fit.predict_interval(spiky).se, np.sqrt(variances), 1e-9)
    close(fit.predict_interval(spiky, "prediction").se, np.sqrt(variances + fit.sigma**2), 1e-9)
    close(fit.fvalue, fit.params[1:] @ np.linalg.solve(covariance[1:, 1:], fit.params[1:]) / 2, 1e-9)
    close(fit.f_test("b").statistic, fit.tvalues[2] ** 2, 1e-9)
    assert fit.n_dropped == spiky.y.isna().sum() and fit.cov_type == method


def test_its_views(spiky):
    fit = fr.rlm("y ~ a", spiky)
    text = str(fit.summary())
    assert "MM estimate" in text and "Robust residual standard error" in text and "Residuals:" in text
    assert "Huber" in str(fr.rlm("y ~ a", spiky, by="g", method="Huber").summary())
    assert fit.plot().axes[3].get_title() == "Weights" and fit.plot_line().axes
    rows = fit.augment()
    close(np.nansum(rows.leverage), 2, 1e-5)
    close(rows.std_resid, fit.resid / fit.sigma)
    assert rows.cooks_d.isna().all() and np.isnan([fit.llf, fit.aic, fit.bic]).all()
    assert np.isnan(fr.rlm("y ~ a", spiky, method="huber").rsquared)


def test_what_has_no_meaning_is_refused(spiky):
    fit = fr.rlm("y ~ a + b", spiky)
    for use in (
        fit.anova,
        fit.diagnose,
        fit.breakpoint,
        fit.best_subsets,
        lambda: fit.sums,
        lambda: fr.anova(fr.ols("y ~ a", spiky), fit),
    ):
        with pytest.raises(ValueError, match="a fit from rlm"):
            use()
    for options in ({"cov_type": "HC1"}, {"cluster": "g"}, {"maxlags": 3}, {"on": "t"}):
        with pytest.raises(ValueError, match="own standard errors"):
            fr.rlm("y ~ a", spiky, **options)
    with pytest.raises(ValueError, match="fixed effects"):
        fr.rlm("y ~ a | g", spiky)
    with pytest.raises(ValueError, match="method"):
        fr.rlm("y ~ a", spiky, method="lts")


@methods
def test_predictors_and_weights_of_a_fits_own(spiky, method, tmp_path):
    wide = spiky.assign(raw_p=spiky.a, raw_q=spiky.z.astype("f4"), w_p=spiky.w, w_q=1 / spiky.w)
    wide.to_parquet(tmp_path / "wide.parquet", row_group_size=200)
    for source in (wide, tmp_path / "wide.parquet"):
        fit = fr.rlm("y ~ raw_{s} + b", source, by="g", weights="w_{s}", method=method)
        for name in "pq":
            want = fr.rlm(f"y ~ raw_{name} + b", wide, by="g", weights=f"w_{name}", method=method)
            identical(fit[:, name], want)
            close(fit[:, name].augment().weight, want.augment().weight, 0)
    checks = fr.ols("y ~ raw_{s} + b", wide).diagnose()
    close(checks.spike_shift[0], fr.ols("y ~ raw_p + b", wide).diagnose().spike_shift[0])
    y, x = spiky[["y", "z"]].to_numpy(), spiky[["a", "b"]].to_numpy()
    identical(fr.rlm(y, x[:, :, None], axis=0, method=method), fr.rlm(y[:, 1], x[:, 1], method=method), 1)


def test_subsets_and_offsets(spiky):
    fit = fr.rlm("y ~ a + offset(-b)", spiky, subset="w > 1")
    rows = spiky[spiky.w > 1]
    want = fr.rlm(rows.y + rows.b, rows.a)
    same(fit, want)
    close(fit.augment().weight[spiky.w > 1], want.augment().weight, 0, 1e-9)
    close(fit.score(rows).bias, [np.nanmean(want.fittedvalues - rows.b - rows.y)])
