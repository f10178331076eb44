"""An ordinary fit says when a few rows control it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from routes import STREAMED
from support import close

import fastreg as fr

COLUMNS = ["spikes", "spike_shift", "controlled"]


@pytest.fixture
def readings():
    random = np.random.default_rng(0)
    raw, rh = random.lognormal(2.3, 0.6, 710), random.uniform(20, 90, 710)
    return pd.DataFrame(
        {"raw": raw, "rh": rh, "ref": 3 + 0.64 * raw + random.normal(0, 2, 710), "w": rh / 50}
    )


@pytest.mark.parametrize("column", ["raw", "ref"])
@pytest.mark.parametrize("sizes", [[5000], [5000] * 3, [1e30, 1e15, 1e7, 3000], [4000] * 60])
@pytest.mark.parametrize("formula, weights", [("ref ~ raw + rh", None), ("ref ~ 0 + raw + rh", "w")])
def test_spikes_are_counted_and_their_pull_is_measured(readings, column, sizes, formula, weights):
    count = len(sizes)
    readings.loc[: count - 1, column] = sizes
    fit = fr.ols(formula, readings, weights=weights)
    rest = readings[count:]
    design = rest[["raw", "rh"]] if weights else sm.add_constant(rest[["raw", "rh"]])
    clean = sm.WLS(rest.ref, design, rest.w if weights else 1.0).fit()
    moves = clean.model.wexog @ (fit.params - clean.params)
    close(fit.diagnose()[COLUMNS].iloc[0], [count, np.sqrt(np.mean(moves**2) / clean.scale), True], 1e-8)
    assert "fr.rlm" in str(fit.summary()) and "rlm" not in repr(fit)


@pytest.mark.parametrize("column", ["raw", "ref"])
@pytest.mark.parametrize("share", [0.01, 0.1, 0.2, 0.3])
@pytest.mark.parametrize("are_alike", [True, False])
def test_many_spikes_do_not_hide_each_other(readings, column, share, are_alike):
    """Some are in the wet rows, which are few enough to be peeled off with them."""
    random = np.random.default_rng(1)
    readings["rain"] = random.gamma(0.7, 4, 710) * (np.arange(710) % 12 == 0)
    readings["t"] = pd.date_range("2025-01-01", periods=710, freq="h")
    readings["ref"] += readings.rain
    count = round(710 * share)
    readings.loc[: count - 1, column] = 4000.0 if are_alike else random.uniform(500, 5000, count)
    for formula, weights in [("ref ~ t + rain + rh + raw", None), ("ref ~ 0 + raw + rain", "w")]:
        checks = fr.ols(formula, readings, weights=weights).diagnose()
        assert checks[["spikes", "controlled"]].iloc[0].tolist() == [count, True]


@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("count", [1, 3])
def test_spikes_in_tiny_samples(column, count):
    random = np.random.default_rng(2)
    x = random.uniform(5, 60, (200, 12))
    table = np.stack([x, 2 + 0.7 * x + random.normal(size=x.shape)])
    table[column, :, :count] = 900
    checks = fr.ols(table[1].ravel(), table[0].ravel(), by=np.arange(x.size) // 12).diagnose()
    assert (checks.controlled & (checks.spikes == count)).mean() > 0.97


def test_a_far_row_that_agrees_is_no_spike(readings):
    readings.loc[0, ["raw", "ref"]] = 5000, 3 + 0.64 * 5000
    fit = fr.ols("ref ~ raw", readings)
    assert fit.diagnose()[COLUMNS].iloc[0].tolist() == [0, 0, False] and "rlm" not in str(fit.summary())


def test_rare_levels_are_no_spikes_and_hide_none(readings):
    readings["site"] = np.where(np.arange(710) < 6, np.arange(710) // 2, 9)
    readings["ref"] += 100 * readings.site
    assert fr.ols("ref ~ raw + C(site)", readings).diagnose().spikes[0] == 0
    readings.loc[700:702, "raw"] = 5000
    checks = fr.ols("ref ~ raw + C(site)", readings).diagnose()
    assert checks.spikes[0] == 3 and checks.controlled[0]


@pytest.mark.parametrize("column", ["raw", "ref"])
def test_spikes_within_a_rare_level_that_lies_apart(readings, column):
    readings["site"] = np.arange(710) % 13 == 0
    readings["ref"] += 150 * readings.site
    readings.loc[:49, column] = 5000
    checks = fr.ols("ref ~ raw + site", readings).diagnose()
    assert checks[["spikes", "controlled"]].iloc[0].tolist() == [50, True]


KINDS = {
    "normal": lambda random, size: (random.normal(size=size), random.normal(size=size)),
    "skewed predictor": lambda random, size: (random.lognormal(0, 1.5, size), random.normal(size=size)),
    "skewed errors": lambda random, size: (random.normal(size=size), random.lognormal(size=size)),
    "heavy tails": lambda random, size: (random.lognormal(size=size), random.standard_t(3, size)),
    "errors in proportion": lambda random, size: (
        x := random.lognormal(2, 0.8, size),
        x * random.normal(0, 0.2, size),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("slope", [0, 1])
def test_false_alarms_are_few(kind, slope):
    for rows, fits, most in [(12, 1000, 0.02), (40, 1000, 0.02), (700, 200, 0.02), (30_000, 3, 0)]:
        x, noise = KINDS[kind](np.random.default_rng(rows), rows * fits)
        checks = fr.ols(slope * x + noise, x, by=np.arange(rows * fits) // rows).diagnose()
        assert checks.controlled.mean() <= (0 if kind == "normal" else most)


@pytest.mark.parametrize("source", STREAMED)
def test_batches_and_streams(readings, source, tmp_path, tiny_thresholds):
    readings["g"] = np.arange(710) % 4
    readings["other"] = readings.rh + readings.ref
    readings.loc[[1, 5, 9], "raw"] = 1e7, 5000, 5000
    readings.loc[2, "ref"] = 2000
    fit = fr.ols("other + ref ~ raw + rh", STREAMED[source](readings, tmp_path), by="g")
    checks = fit.diagnose()
    assert checks.spikes.tolist() == [0, 0, 3, 3, 0, 1, 0, 0]
    alone = fr.ols("ref ~ raw + rh", readings[readings.g == 2]).diagnose()
    close(checks[COLUMNS].iloc[5], alone[COLUMNS].iloc[0], 1e-8)
    assert "A few rows control 3 of the fits" in str(fit.summary())


def test_windows_and_effects(readings):
    readings.loc[300, "raw"] = 5000
    fit = fr.rolling("ref ~ raw", readings, window=100, step=50)
    assert fit.diagnose().controlled.tolist() == ((fit.rows >= 300) & (fit.rows < 400)).tolist()
    assert fr.ols("ref ~ raw | g", readings.assign(g=np.arange(710) % 9)).diagnose().controlled[0]


def test_the_rest_may_fit_exactly(readings):
    readings["ref"] = 1 + 2 * readings.raw
    readings.loc[0, "ref"] = 500
    assert "One row controls this fit: without it, it is exact." in str(
        fr.ols("ref ~ raw", readings).summary()
    )


def test_a_mean_alone_and_whole_numbers(readings):
    readings["steps"] = np.round(readings.rh)
    readings["copy"] = readings.steps + (np.arange(710) % 50 == 0)
    assert not fr.ols("copy ~ steps", readings).diagnose().controlled[0]
    readings.loc[:2, "ref"] = 5000
    assert fr.ols("ref ~ 1", readings).diagnose()[["spikes", "controlled"]].iloc[0].tolist() == [3, True]
