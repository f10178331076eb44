"""Half-lives and `latest`, against weighted fits by statsmodels, exact arithmetic and simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import by_statsmodels, close, exact, same

import fastreg as fr

HOUR = pd.Timedelta("1h")
NAMES = (
    "params",
    "bse",
    "sigma",
    "rsquared",
    "rsquared_adj",
    "fvalue",
    "df_resid",
    "nobs",
    "n_dropped",
    "status",
)


@pytest.fixture(params=["usual", "tiny"])
def any_thresholds(request):
    if request.param == "tiny":
        request.getfixturevalue("tiny_thresholds")


def alike(got, want, at=..., rtol=1e-9):
    for name in NAMES:
        close(np.asarray(getattr(got, name))[at], getattr(want, name), rtol)


def by_weights(rows, ages, response="y", predictors=("a", "b"), weights=None, intercept=True):
    """The coefficients, errors, sigma and df for ages in half-lives, by the manual's formulas."""
    rows = rows.assign(decay=0.5 ** np.asarray(ages, float)).dropna(subset=[response, *predictors])
    rows = rows[rows[weights] > 0] if weights else rows
    total, squares = rows.decay.sum(), (rows.decay**2).sum()
    rows = rows.assign(both=rows.decay * (rows[weights] if weights else 1) * total / squares)
    fit = by_statsmodels(rows, response, predictors, "both", intercept)
    df = total**2 / squares - len(fit.params)
    inflation = np.sqrt(fit.df_resid / df)
    return [*fit.params, *(fit.bse * inflation), np.sqrt(fit.scale) * inflation, df]


def found(fit, at=...):
    return [*fit.params[at], *fit.bse[at], fit.sigma[at], fit.df_resid[at]]


# Half-lives that put the rows in one epoch, and in several.
@pytest.mark.parametrize("halflife, weights", [("40h", None), ("40h", "w"), ("30min", None), ("30min", "w")])
def test_any_order_of_chunks_merges_and_saves(data, halflife, weights, tmp_path, any_thresholds):
    data["g"] = data.index // 200
    data["t"] = data.t[0] + (data.t - data.t[0]) / (4 if halflife == "40h" else 10)
    data.loc[:99, "t"] -= 150 * pd.Timedelta(halflife)
    data.loc[::13, "w"] = 0
    options = {"by": "g", "halflife": halflife, "on": "t", "weights": weights}
    mixed = data.sample(frac=1, random_state=0)
    first, second = (fr.Accumulator("y + z ~ a + b", **options) for _ in range(2))
    first.update(mixed[300:]).update(mixed[:10]).save(tmp_path / "state")
    second.update(mixed[10:300].astype({"t": "M8[ns]"}))
    fit = (pickle.loads(pickle.dumps(second)) + fr.load(tmp_path / "state")).fit()
    for group, rows in data.groupby("g"):
        for place, name in enumerate("yz"):
            want = by_weights(rows, (rows.t.max() - rows.t) / pd.Timedelta(halflife), name, weights=weights)
            close(found(fit, (group, place)), want, 1e-9)
    alike(fr.rolling("y + z ~ a + b", mixed, **options).latest(), fit)


@pytest.mark.parametrize("is_ordered", [True, False])
def test_sorted_groups_that_span_one_epoch_or_several(data, is_ordered, any_thresholds):
    """An epoch is 640 here. The groups end in their first, just after it, and in their third."""
    data["g"] = np.repeat(["c", "a", "b"], [60, 140, 400])
    data["n"] = np.r_[0:60, 510:650, 0:1300:13, 1000:1300].astype(float)
    if not is_ordered:
        data.loc[[70, 300], "n"] = 645.0, np.nan
    fit = fr.Accumulator("y ~ a + b", by="g", halflife=5, on="n").update(data).fit()
    for place, (_, rows) in enumerate(data.dropna(subset="n").groupby("g")):
        close(found(fit, place), by_weights(rows, (rows.n.max() - rows.n) / 5), 1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("halflife", [1.5, 25])
def test_every_row(data, halflife, intercept, any_thresholds):
    data["g"] = data.index % 11 // 10
    formula = "y ~ a + b" + " + 0" * (not intercept)
    fit = fr.rolling(formula, data, by="g", halflife=halflife, weights="w")
    for row in [40, 211, 212, 423, 430, 598, 599]:
        rows = data[: row + 1].query(f"g == {data.g[row]}")
        stream = fr.Accumulator(formula, halflife=halflife, weights="w")
        want = stream.update(rows[:2]).update(rows[2:]).fit()
        alike(fit, want, row)
        close(fit[row].cov_params(), want.cov_params(), 1e-8)
        close(
            fit[row].predict_interval(data[:3].drop(columns="g"), "prediction"),
            want.predict_interval(data[:3], "prediction"),
        )
        if row > 40:
            ages = np.arange(len(rows))[::-1] / halflife
            close(found(fit, row), by_weights(rows, ages, weights="w", intercept=intercept), 1e-8)


def test_ties_steps_missing_times_and_min_nobs(data, any_thresholds):
    data["when"] = (data.index // 7).to_numpy() * 0.25
    data.loc[[5, 300], "when"] = np.nan
    data = data.sample(frac=1, random_state=1).reset_index(drop=True)
    options = {"by": "g", "halflife": 3, "on": "when"}
    fit = fr.rolling("y ~ a + b", data, **options)
    assert (fit.status[data.when.isna()] == fr.Status.EMPTY).all()
    for row in data.index[data.when > 5][:6]:
        rows = data[(data.g == data.g[row]) & (data.when <= data.when[row])]
        close(found(fit, row), by_weights(rows, (data.when[row] - rows.when) / 3), 1e-9)
    thinned = fr.rolling("y ~ a + b", data, step=9, min_nobs=20, **options)
    enough = fit.nobs[thinned.rows] >= 20
    assert (thinned.status[~enough] == fr.Status.EMPTY).all() and not enough.all()
    alike(thinned[enough], fit[thinned.rows[enough]])


def test_wide_aliased_and_offset_designs():
    random = np.random.default_rng(0)
    x = random.normal(1e9, 1, (300, 11))
    y = x.sum(axis=1) + random.normal(size=300)
    weights = 0.5 ** (np.arange(300)[::-1] / 64)
    for width in (2, 11):
        want = exact(y, x[:, :width], weights)[0]
        close(fr.rolling(y, x[:, :width], halflife=64).params[-1], want, 1e-12)
        close(
            fr.Accumulator(halflife=64).update(y, x[:, :width], on=np.arange(300)).fit().params, want, 1e-12
        )
    twice = fr.rolling(y, x[:, [0, 0]], halflife=64)
    assert twice.status[-1] == fr.Status.ALIASED
    close(twice.bse[50:, :2], fr.rolling(y, x[:, :1], halflife=64).bse[50:])


def test_nanoseconds_keep_their_digits():
    steps = np.arange(400)
    y = np.random.default_rng(1).normal(size=400) + steps
    data = {"t": np.datetime64("2031-05-06", "ns") + 1001 * steps, "y": y}
    options = {"halflife": np.timedelta64(3003, "ns"), "on": "t", "time_unit": "ns"}
    slope = exact(y, 1001 * steps, 0.5 ** (steps[::-1] / 3))[0, 1]
    close(fr.rolling("y ~ t", data, **options).params[-1, 1], slope, 1e-12)
    close(fr.Accumulator("y ~ t", **options).update(data).fit().params[1], slope, 1e-12)


@pytest.mark.parametrize(
    "fault, flag", [(1e300, 0), (np.inf, fr.Status.NONFINITE), (-9999, fr.Status.FILL_VALUE)]
)
@pytest.mark.parametrize("column", ["a", "y"])
def test_old_faults_leave_nothing_behind(data, fault, flag, column):
    data["a"] += 1e9  # which needs its shift back
    old = data[:50].assign(t=data.t[:50] - 10**5 * HOUR, a=data.w[:50], y=data.z[:50])
    old.loc[7, column] = fault
    options = {"halflife": "20h", "on": "t"}
    want = fr.Accumulator("y ~ a + b", **options).update(data).fit()
    assert fr.Accumulator("y ~ a + b", **options).update(old).fit().status & flag == flag
    both = pd.concat([old, data], ignore_index=True)
    windows = fr.rolling("y ~ a + b", both, **options)
    assert windows.status[20] & flag == flag and windows.status[6] == 0
    fits = [fr.Accumulator("y ~ a + b", **options) for _ in range(3)]
    fits = [fits[0].update(old).update(data), fits[1].update(data).update(old), fits[2].update(both)]
    for fit in [windows.latest(), *(each.fit() for each in fits)]:
        close(found(fit), found(want), 1e-12)
        assert (fit.status, fit.nobs, fit.n_dropped) == (0, want.nobs, want.n_dropped + 50)


def test_a_recent_infinity_can_be_skipped(data):
    broken = data.assign(y=data.y.mask(data.index == 590, np.inf))
    stream = fr.Accumulator("y ~ a", halflife=30).update(broken)
    assert stream.fit().status == fr.Status.NONFINITE
    close(
        found(stream.fit(skip_nonfinite=True)),
        found(fr.Accumulator("y ~ a", halflife=30).update(broken.replace(np.inf, np.nan)).fit()),
    )


def test_after_a_gap_the_errors_wait_for_rows(data):
    data = data.dropna().reset_index(drop=True)
    data.loc[300:, "t"] += 400 * HOUR
    fit = fr.rolling("y ~ a + b", data, halflife="10h", on="t")
    assert list(fit.status[299:305]) == [0, *[fr.Status.NO_DF] * 3, 0, 0]
    ages = (data.t[301] - data.t[:302]) / (10 * HOUR)
    close(fit.params[301], exact(data.y[:302].to_numpy(), data[["a", "b"]][:302].to_numpy(), 0.5**ages)[0])
    alike(fit, fr.Accumulator("y ~ a + b", halflife="10h", on="t").update(data[:302]).fit(), 301)


def test_a_long_stream_stays_small(data):
    stream = fr.Accumulator("y ~ a", by="g", halflife=0.02, on="n")
    for start in range(0, 600, 20):
        stream.update(data.assign(n=data.index)[start : start + 20])
    assert len(stream._totals.labels) < 40 and "600 rows in 5 groups" in repr(stream)


@pytest.mark.parametrize("options", [{"halflife": 9}, {"halflife": "2h", "on": "t"}])
def test_files_and_dask(data, options, tmp_path):
    data["g"] = data.c % 3 * 5
    for number in range(3):
        data[200 * number : 200 * number + 200].to_csv(tmp_path / f"{number}.csv", index=False)
    want = fr.Accumulator("y ~ a + b", by="g", **options).update(data).fit()
    stream = fr.Accumulator("y ~ a + b", by="g", **options)
    alike(stream.update(tmp_path / "0.csv").update(tmp_path / "[12].csv").fit(), want)
    assert list(stream.fit().groups) == [0, 5, 10]
    alike(fr.rolling("y ~ a + b", tmp_path / "*.csv", by="g", **options).latest(), want, rtol=1e-8)
    parts = pytest.importorskip("dask.dataframe").from_pandas(data, 4)
    alike(fr.Accumulator("y ~ a + b", by="g", **options).update(parts).fit(), want)


def test_results_of_a_fit_that_forgets(data, tmp_path):
    windows = fr.rolling("y ~ a + b", data, halflife="20h", on="t")
    design = np.column_stack([np.ones(600), data[["a", "b"]]])
    close(windows.resid[20:], (data.y - (design * windows.params).sum(axis=1))[20:], 1e-7)
    close(windows.predict()[-1], design[-1] @ windows.params[-2])
    for fit in (windows, windows.latest(), windows[100:200][5]):
        fit.save(tmp_path / "fit")
        alike(fr.load(tmp_path / "fit"), fit)
        assert "Half-life: 20h" in str(fr.load(tmp_path / "fit").summary()) and np.isnan(fit.aic).all()
        close(fit.anova().statistic.to_numpy()[-2], np.ravel(fit.tvalues)[-1] ** 2)
        for member in (fit.augment, fit.diagnose):
            with pytest.raises(ValueError, match="forgets"):
                member()


@pytest.mark.parametrize(
    "halflife, most", [(4, 0.985), (40, 0.965)]
)  # few effective rows err on the safe side
def test_intervals_cover(halflife, most):
    random = np.random.default_rng(4)
    x, noise, weights = random.normal(size=(3, 600_000))
    weights = np.exp(weights / 2)
    data = {"g": np.arange(600_000) % 2000, "x": x, "y": 2 * x + noise / np.sqrt(weights), "w": weights}
    data["t"] = random.uniform(0, 300, 600_000)
    fit = fr.Accumulator("y ~ x", by="g", weights="w", halflife=halflife, on="t").update(data).fit()
    low, high = fit.conf_int().T
    covered = ((low.T < [0, 2]) & (high.T > [0, 2])).mean(axis=0)
    assert covered.min() > 0.935 and covered.max() < most
    assert abs((fit.sigma**2).mean() - 1) < 0.03


def test_a_trend_has_the_errors_that_the_manual_says():
    time = np.arange(-999.0, 1)
    weights = 0.5 ** (-time / 80)
    noise = np.random.default_rng(0).normal(size=(1000, 400))
    estimator = np.linalg.pinv(np.sqrt(weights)[:, None] * np.vander(time, 2, True)) * np.sqrt(weights)
    true_errors = np.linalg.norm(estimator, axis=1)
    fading = fr.Accumulator(halflife=80).update(noise, time).fit()
    np.testing.assert_allclose(fading.bse.mean(axis=0) / true_errors, [0.9, 1.4], rtol=0.02)
    sandwich = fr.ols(noise, time, weights=weights, cov_type="HC1")
    np.testing.assert_allclose(sandwich.bse.mean(axis=0), true_errors, rtol=0.03)


def test_own_predictors_and_weights(any_thresholds):
    random = np.random.default_rng(6)
    x, y, weights = random.uniform(1, 2, (3, 300, 5))
    x[random.random(x.shape) < 0.1] = np.nan
    windows = fr.rolling(y, {"x": x}, halflife=2, weights=weights)
    stream = fr.Accumulator(halflife=2, axis=0).update(y, x[:, :, None], weights=weights).fit()
    for place in range(5):
        rows = pd.DataFrame({"x": x[:, place], "y": y[:, place], "w": weights[:, place]})
        want = by_weights(rows, np.arange(300)[::-1] / 2, predictors="x", weights="w")
        close(found(windows, (-1, place)), want, 1e-9)
        close(found(stream, place), want, 1e-9)


def test_subsets_offsets_and_placeholders(data):
    options = {"halflife": "9h", "on": "t", "by": "g"}
    formula = "y ~ {x} + offset({x} * z)"
    more = {"subset": "w > 1", "each": {"x": ["a", "b"]}}
    stream = fr.Accumulator(formula, **options, **more).update(data[300:]).update(data[:300]).fit()
    latest = fr.rolling(formula, data, **options, **more).latest()
    alike(latest, stream)
    close(latest.predict(data), stream.predict(data))
    rows = data.query("g == 's2' and w > 1").eval("y = y - b * z")
    close(found(stream, (2, 1)), by_weights(rows, (rows.t.max() - rows.t) / (9 * HOUR), predictors="b"), 1e-9)


def test_refusals(data):
    def stream(**options):
        return fr.Accumulator("y ~ a", **options)

    zoned = data.assign(t=data.t.dt.tz_localize("UTC"))
    for call, words in [
        (lambda: stream(halflife="3D"), "on= must"),
        (lambda: stream(on="t"), "needs halflife"),
        (lambda: stream(halflife=0), "positive"),
        (lambda: stream(halflife="1M", on="t"), "fixed length"),
        (lambda: stream(halflife=True), "a number"),
        (lambda: stream(halflife=3, on="t").update(data), "must be a duration"),
        (lambda: stream(halflife="3D", on="c").update(data), "must be a number"),
        (lambda: stream(halflife=3, on="z").update(data.assign(z=np.inf)), "infinite"),
        (lambda: stream(halflife="3D", on="t").update(data).update(zoned), "time zone"),
        (lambda: stream(halflife=3) + stream(halflife=4), "halflife is 3 in one"),
        (lambda: stream(halflife=3).update(data) + stream(halflife=3).update(data), "no order"),
        (lambda: fr.Accumulator("y ~ a | c", halflife=3), "fixed effects"),
        (lambda: fr.rolling("y ~ a", data), "window= or halflife="),
        (lambda: fr.rolling("y ~ a", data, window=9, halflife=3), "one of them"),
        (lambda: fr.rolling("y ~ a", data, halflife=3, cov_type="HC1"), "HC1"),
        (lambda: fr.ols("y ~ a", data).latest(), "rolling"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            call()
    shards = [stream(halflife=9, by="g").update(rows) for _, rows in data.groupby("g")]
    alike(sum(shards).fit(), stream(halflife=9, by="g").update(data).fit())


def test_no_rows(data):
    assert fr.rolling("y ~ a", data[:0], halflife=3, by="g").latest().shape == (0,)
    for options in ({"halflife": 3}, {"halflife": "3D", "on": "t"}):
        stream = fr.Accumulator("y ~ a", **options).update(data[:0])
        assert stream.fit().status == fr.Status.EMPTY
        alike(stream.update(data).fit(), fr.Accumulator("y ~ a", **options).update(data).fit())
        assert fr.Accumulator("y ~ a", by="g", **options).update(data[:0]).fit().shape == (0,)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_latest_window_is_an_ordinary_fit(data, cov_type, tmp_path):
    data["t"] = data.t[0] + data.index * HOUR
    mixed = data.sample(frac=1, random_state=2)
    fit = fr.rolling("y ~ a + b", mixed, by="g", window=40, on="t", cov_type=cov_type).latest()
    want = fr.ols("y ~ a + b", data.groupby("g").tail(40), by="g", cov_type=cov_type)
    fit.save(tmp_path / "fit")
    for each in (fit, fr.load(tmp_path / "fit")):
        same(each, want, 1e-10)
        close(each.predict(data.drop(columns="t")), want.predict(data))
    close(np.sort(fit.resid), np.sort(want.resid), 1e-8)


def test_latest_passes_over_silent_windows(data):
    data["g"] = data.index % 3
    data.loc[400:, "z"] = np.nan
    data.loc[data.g == 2, "y"] = np.nan
    fit = fr.rolling("y + z ~ a", data, by="g", window=30, min_nobs=25)
    latest = fit.latest()
    assert latest.shape == (3, 2) and latest.status[2, 0] == fr.Status.EMPTY
    for group, response in [(0, 0), (1, 0), (0, 1), (2, 1)]:
        row = np.flatnonzero((data.g == group) & (fit.nobs[:, response] > 0))[-1]
        same(latest, fit[row, "yz"[response]], at=(group, response))
    alone = fr.rolling("y + z ~ a", data.query("g == 0"), halflife=1.3).latest()
    alike(alone, fr.rolling("z ~ a", data.query("g == 0"), halflife=1.3).latest(), 1)
