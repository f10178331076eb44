"""A stuck sensor gives a right answer or a flag, and honest ties give no flag."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import same

import fastreg as fr
from fastreg import Status

SHARES = np.array([0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9])
ROWS = 500


def readings(noise, shape=ROWS):
    random = np.random.default_rng(noise)
    raw = random.uniform(5, 60, shape)
    return raw, 2 + 0.7 * raw + random.normal(0, noise, shape)


@pytest.mark.parametrize("method", ["MM", "huber"])
@pytest.mark.parametrize("noise", [1, 8])
@pytest.mark.parametrize("value", [0, 30, 52, 300])
@pytest.mark.parametrize("stuck", ["raw", "ref", "raw and ref"])
def test_a_stuck_stretch_is_ignored_or_flagged(method, noise, value, stuck):
    raw, ref = readings(noise, (len(SHARES), ROWS))
    is_stuck = np.arange(ROWS) < ROWS * SHARES[:, None]
    if "raw" in stuck:
        raw[is_stuck] = value
    if "ref" in stuck:
        ref[is_stuck] = 0.7 * value
    fit = fr.rlm(ref.ravel(), raw.ravel(), by=np.repeat(SHARES, ROWS), method=method)
    is_right = abs(fit.params[:, 1] - 0.7) < 4 * fit.bse[:, 1]
    assert (is_right | (fit.status != 0)).all()


def test_a_rejected_stretch_is_not_flagged_and_a_flag_says_why(tmp_path):
    raw, ref = readings(1)
    raw[:100] = 300
    assert fr.rlm(ref, raw).status == 0
    raw[:350] = 45
    with pytest.warns(fr.FitWarning, match="STUCK.*leave those rows out"):
        fit = fr.rlm(ref, raw)
    fit.save(tmp_path / "fit.fastreg")
    same(fr.load(tmp_path / "fit.fastreg"), fit, 0)
    assert fit.status == Status.STUCK and np.isfinite(fit.bse).all()


@pytest.mark.parametrize("formula", ["ref ~ rh + raw", "ref ~ 0 + raw", "ref ~ raw * rh + C(site) + t"])
@pytest.mark.parametrize("weights", [None, "rh"])
def test_several_stretches_among_gaps_and_spikes_in_a_long_fit(formula, weights):
    raw, ref = readings(3, 60_000)
    rows = np.arange(60_000)
    data = pd.DataFrame({"raw": raw.round(), "ref": ref, "rh": 20 + rows % 71, "site": rows % 3})
    data["t"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(rows, "min")
    data.loc[np.random.default_rng(0).random(60_000) < 0.8, "ref"] = np.nan
    data.loc[::97, "raw"] = 5000 + rows[::97]
    assert fr.rlm(formula, data, weights=weights).status == 0
    data.loc[:45_000, "raw"] = np.repeat([41.0, 55.0, 48.0, 0.0], 15_000)[:45_001]
    assert fr.rlm(formula, data, weights=weights).status == Status.STUCK


def test_each_fit_is_judged_by_its_own_columns(monkeypatch):
    monkeypatch.setattr(fr.thresholds, "RESISTANT_VALUES_A_SAMPLING", 5000)
    raw, ref = readings(8, (3 * ROWS, 2, 2))
    groups = np.arange(3 * ROWS) % 3
    raw[:900][groups[:900] == 1, 1, 0] = 50
    ref[:450][groups[:450] == 2, 0, 1] = 25
    want = np.zeros((3, 4))
    want[1, 2] = want[2, 1] = Status.STUCK
    wide = {f"raw_{place}": each for place, each in enumerate(raw.reshape(-1, 4).T)}
    wide |= {f"ref_{place}": each.astype("f4") for place, each in enumerate(ref.reshape(-1, 4).T)}
    assert (fr.rlm("ref_{s} ~ raw_{s}", wide | {"g": groups}, by="g").status == want).all()
    dims = "time", "lat", "lon"
    cube = xr.Dataset({"raw": (dims, raw), "ref": (dims, ref), "g": ("time", groups)})
    assert (
        np.reshape(np.asarray(fr.rlm("ref ~ raw", cube, by="g", axis="time").status), (3, 4)) == want
    ).all()


@pytest.mark.parametrize(("rows", "noise"), [(1500, 15), (6000, 23)])
def test_a_dead_response_is_told_from_a_limit_by_a_weak_relation_too(rows, noise):
    random = np.random.default_rng(0)
    raw = random.uniform(0, 30, (8, rows))
    ref = raw + random.normal(0, noise, raw.shape)
    groups = np.arange(raw.size) // rows
    censored = np.maximum(raw, 10) - 10
    assert not fr.rlm(censored.ravel(), ref.ravel(), by=groups).status.any()
    raw[:, : rows // 3] = 0
    assert (fr.rlm(raw.ravel(), ref.ravel(), by=groups).status == Status.STUCK).all()


def rain(random, size):
    return np.round(random.gamma(0.7, 4, size), 1) * (random.random(size) < 0.2)


HONEST = {
    "dummy": lambda random, e: (x := 1.0 * (random.random(e.size) < 0.1), 3 * x + e),
    "rain": lambda random, e: (x := rain(random, e.size), 2 + x + e),
    "rain with a jump": lambda random, e: (x := rain(random, e.size), x + 2 * (x > 0) + e),
    "washed out by rain": lambda random, e: (x := rain(random, e.size), 60 * np.exp(0.5 * e - 0.15 * x)),
    "a limit of detection": lambda random, e: (x := random.normal(size=e.size), np.maximum(x + e, -1)),
    "whole numbers": lambda random, e: (np.round(x := random.normal(0, 2, e.size)), np.round(x + e)),
    "counts": lambda random, e: (x := random.poisson(0.7, e.size), random.poisson(3 + 2 * x)),
    "a set point": lambda random, e: (x := random.normal(size=e.size) * (random.random(e.size) < 0.4), x + e),
}


@pytest.mark.parametrize("kind", HONEST)
def test_honest_ties_are_not_flagged(kind):
    random = np.random.default_rng(5)
    for rows, fits, most in [(60, 200, 0.05), (700, 30, 0), (20_000, 1, 0)]:
        x, y = HONEST[kind](random, random.normal(size=rows * fits))
        status = fr.rlm(y, x, by=np.arange(rows * fits) // rows).status
        assert np.mean(status & Status.STUCK > 0) <= most
