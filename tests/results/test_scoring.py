"""Scores on new rows, and agreement with a reference."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from routes import SOURCES, accumulated
from scipy import stats
from support import close, fleet

import fastreg as fr

SCORES = ["nobs", "rmse", "mae", "bias", "rsquared"]
NEW = fleet(seed=1, groups=6).query("g != 's2'").reset_index(drop=True)


def scores(predicted, observed, weights=1.0):
    errors = np.asarray(predicted - observed)
    used = ~np.isnan(errors)
    errors, observed = errors[used], np.asarray(observed)[used]
    weights = np.broadcast_to(weights, len(used))[used]
    squares, sizes, bias, mean = np.average([errors**2, abs(errors), errors, observed], 1, weights)
    variance = np.average((observed - mean) ** 2, weights=weights)
    return [len(errors), np.sqrt(squares), sizes, bias, 1 - squares / variance]


@pytest.mark.parametrize("source", SOURCES)
def test_score_of_each_group(data, source, tmp_path):
    fit = pickle.loads(pickle.dumps(fr.ols("z + log(y) ~ poly(a, 2) + b", data, by="g", weights="w")))
    with pytest.warns(fr.FitWarning, match="predictions are NaN"):
        table = fit.score(SOURCES[source](NEW, tmp_path))
    own = NEW[NEW.g == "s4"]
    close(table[SCORES].iloc[9], scores(fit.predict(own)[:, 1], np.log(own.y), own.w), 1e-9)
    close(table[SCORES].iloc[4], [0, *[np.nan] * 4])


def test_score_of_parts_effects_and_windows(data):
    own = NEW[NEW.g == "s1"]
    for fit, new in [
        (fr.ols("z + y ~ a", data, by="g", weights="w")["s1", "y"], own[["a", "y"]]),
        (fr.ols(". ~ a", data[["a", "z", "y"]])["y"], own[["a", "y"]]),
        (fr.ols("y ~ a | g", data, cov_type="cluster", cluster="c"), own[["a", "y", "g"]]),
        (fr.ols(data.y, data[["a"]]), own),
        (fr.ols("y ~ ns(a, df=2) + offset(-b)", data, subset="c < 5"), own[["a", "b", "y"]]),
        (accumulated("y ~ a", data).fit(), own),
    ]:
        close(fit.score(new)[SCORES], [scores(fit.predict(own), own.y)])
    windows = fr.rolling("y ~ a", data, window=100, step=100)
    after = slice(windows.rows[2] + 1, windows.rows[3] + 1)
    close(windows.score(data)[SCORES].iloc[2], scores(windows.predict(data)[after], data.y[after]))


def test_a_formula_takes_no_responses_apart(data):
    with pytest.raises(TypeError, match="leave out y"):
        fr.ols("log(y) ~ a", data, weights="w").score(NEW, NEW.y)


def test_score_of_arrays(data):
    fit = fr.ols(data.y, data.a.to_numpy(), by=data.c, na_values={"y": [-5]})
    got = fit.score(NEW.a, NEW.y.fillna(-5).to_numpy(), by=NEW.c, weights=NEW.w)
    own = NEW[NEW.c == 3]
    close(got[SCORES].iloc[3], scores(fit[3].predict(own.a), own.y, own.w))
    cube = xr.DataArray(np.random.default_rng(0).normal(size=(40, 2, 2)), dims=("time", "lat", "lon"))
    cube = cube.assign_coords(time=np.arange(40.0), lat=[5, 6], lon=[7, 8])
    fit, later = fr.ols(cube[:30], "time"), cube[30:]
    new = {"time": later.time.values}
    close(fit.score(new, later)[SCORES].iloc[1], scores(fit.predict(new)[:, 0, 1], later.values[:, 0, 1]))
    close(fit.score(later.transpose("lon", "time", "lat"))[SCORES], fit.score(new, later)[SCORES], 0)
    with pytest.raises(ValueError, match="labels of y"):
        fit.score(new, later.transpose("time", "lon", "lat"))
    with pytest.raises(ValueError, match="shape"):
        fit.score(new, later.values[:, 0])
    with pytest.raises(TypeError, match=r"score\(x, y\)"):
        fit.score(new)


@pytest.mark.parametrize(("value", "words"), [(-999, "na_values"), (np.inf, "infinity")])
def test_a_broken_reference_is_not_scored(data, value, words):
    new = data.copy()
    new.loc[new.index[new.g == "s1"][0], "y"] = value
    with pytest.warns(fr.FitWarning, match=words):
        table = fr.ols("y ~ a", data, by="g").score(new)
    assert table.rmse.isna().tolist() == [False, True, False, False, False]
    assert fr.ols("y ~ a", data, by="g", na_values=[value]).score(new).rmse.notna().all()


@pytest.mark.parametrize("ratio", [1, 9, 1e-12, 1e12])
def test_agreement(data, ratio):
    data = data.assign(y=data.y + 1e5, a=data.a + 1e5)
    fit = fr.ols("y ~ a", data, by="g", weights="w")
    row = pickle.loads(pickle.dumps(fit)).agreement(ratio, alpha=0.1).iloc[2]
    own = data[data.g == "s2"].dropna()
    nobs, rmse, _, bias, _ = scores(own.y, own.a, own.w)
    mean_x, mean_y = np.average(own[["a", "y"]], 0, own.w)
    close(row[["nobs", "bias", "rmse", "nrmse"]], [nobs, bias, rmse, rmse / mean_x])

    def t_of(slope):
        """Of the correlation between the residuals and the estimated true values."""
        matrix = np.cov(own.y - slope * own.a, ratio * own.a + slope * own.y, aweights=own.w)
        r = matrix[0, 1] / np.sqrt(matrix[0, 0] * matrix[1, 1])
        return r * np.sqrt((nobs - 2) / (1 - r**2))

    critical = stats.t.ppf(0.95, nobs - 2)
    close(
        list(map(t_of, row[["deming_low", "deming_slope", "deming_high"]])), [critical, 0, -critical], 0, 1e-7
    )
    close(row.deming_intercept, mean_y - row.deming_slope * mean_x)
    if ratio == 1e12:
        close(row[["deming_low", "deming_high"]], fit.conf_int(0.1)[2, 1], 1e-9)


@pytest.mark.parametrize(("rows", "carry", "cov_type"), [(8, 0, "nonrobust"), (300, 0.6, "AR1")])
def test_deming_intervals_cover(rows, carry, cov_type):
    from scipy.signal import lfilter

    truth, first, second = lfilter([1], [1, -carry], np.random.default_rng(0).normal(size=(3, 2000 * rows)))
    by = np.arange(2000).repeat(rows)
    table = fr.ols(-7 * truth + 2 * first, 5 * truth + second, by=by, cov_type=cov_type).agreement(4)
    assert 0.935 < ((table.deming_low < -1.4) & (table.deming_high > -1.4)).mean() < 0.995


def test_agreement_of_degenerate_fits():
    x = np.arange(8.0)
    noise = [1, -1, -1, 1, 1, -1, -1, 1.01]
    y = np.c_[x + 1e-9, np.full(8, 3), np.r_[np.inf, x[1:]], np.full(8, np.nan), np.multiply(noise, 2.3)]
    table = fr.ols(y, x).agreement()
    close(table.rmse[:4], [1e-9, np.sqrt(np.mean((3 - x) ** 2)), np.nan, np.nan], 1e-6)
    close(table.deming_low, [1, 0, np.nan, np.nan, -np.inf])
    stuck = fr.ols(x, np.full(8, 3.0)).agreement().iloc[0]
    close(stuck[["bias", "rmse", "deming_slope", "deming_high"]], [0.5, table.rmse[1], np.nan, np.nan])


@pytest.mark.parametrize(
    "formula", ["y ~ a + b", "y ~ 0 + a", "y ~ late", "y ~ a | g", "y ~ I(a > 50)", "y ~ a + offset(b)"]
)
def test_agreement_needs_a_line(data, formula):
    with pytest.raises(ValueError, match="sensor ~ reference"):
        fr.ols(formula, data.assign(late=data.c > 5)).agreement()


@pytest.mark.parametrize("ratio", [0, -1, np.nan, np.inf, "1", pd.Series([1.0])])
def test_the_ratio_is_a_positive_number(data, ratio):
    with pytest.raises(ValueError, match="positive number"):
        fr.ols("y ~ a", data).agreement(ratio)


def test_a_fit_that_forgets_is_a_weighted_one(data):
    data = data.assign(t=np.arange(600.0), w=0.5 ** (np.arange(600)[::-1] / 7))
    got = fr.Accumulator("y ~ a", halflife=7, on="t").update(data).fit()
    want = fr.ols("y ~ a", data, weights="w")
    names = ["nobs", "bias", "rmse", "deming_slope"]
    close(got.agreement()[names], want.agreement()[names], 1e-9)
    close(got.score(NEW[["a", "y"]]), want.score(NEW[["a", "y"]]), 1e-9)
    subsets = got.best_subsets()
    close(subsets.rsquared_adj[1], got.rsquared_adj)
    assert subsets.aic.isna().all()


def test_predictors_of_a_fits_own(data):
    old, new = (each.assign(x_p=each.a, x_q=each.z, w_p=each.w, w_q=1 / each.w) for each in (data, NEW))
    for formula in ("y ~ x_{s}", "x_{s} ~ y", "b + y ~ x_{s}"):
        fit = fr.ols(formula, old, weights="w_{s}")
        alone = fr.ols(formula.replace("{s}", "q").removeprefix("b + "), old, weights="w_q")
        close(fit.score(new)[SCORES][-1:], alone.score(new))
        close(fit.agreement().iloc[-1:, -8:], alone.agreement())
        close((fit["y", "q"] if "b" in formula else fit["q"]).score(new), alone.score(new))
    x, y = np.random.default_rng(0).normal(size=(2, 50, 3))
    fit = fr.ols(y[:30], x[:30, :, None], axis=0)
    close(
        fit.score(x[30:, :, None], y[30:])[SCORES][2:],
        fr.ols(y[:30, 2], x[:30, 2]).score(x[30:, 2], y[30:, 2]),
    )


def test_a_dataset_holds_its_response():
    x, y = np.random.default_rng(0).normal(size=(2, 50, 3))
    cubes = xr.Dataset({"y": (("time", "cell"), y), "x": (("time", "cell"), x)}, {"time": np.arange(50.0)})
    for formula, own in [("y ~ x", x[:, 2]), ("y ~ time", cubes.time.values)]:
        got = fr.ols(formula, cubes.isel(time=slice(30)), axis="time").score(cubes.isel(time=slice(30, None)))
        close(got[SCORES][2:], fr.ols(y[:30, 2], own[:30]).score(own[30:], y[30:, 2]))
