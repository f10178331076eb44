"""Calibrating a simulated fleet of air-quality sensors."""

import time
import warnings
from typing import TYPE_CHECKING

import numpy as np

import fastreg as fr

if TYPE_CHECKING:
    import pandas as pd

_HOURS = 720
_FORMULA = "raw ~ reference + humidity + time"
_CALIBRATION = "reference ~ raw + humidity"
_ALPHA = 0.05  # for the whole fleet
_SHOWN = 3


def simulate_fleet(sensors: int, seed: int = 0) -> "pd.DataFrame":
    """A month of hourly PM2.5 readings beside a reference.

    Five sensors are broken. Of the others, 2% each have spikes, change their gain at a stroke, or drift.
    """
    import pandas as pd

    random = np.random.default_rng(seed)
    hours = np.arange(_HOURS)
    shape = (sensors, _HOURS)
    daily = np.sin(2 * np.pi * hours / 24)
    reference = np.exp(3 + 0.3 * daily + random.normal(0, 0.4, shape))
    humidity = 60 + 15 * daily + random.normal(0, 8, shape)
    dead, stuck, overflowed, dry, copied, *working = random.permutation(sensors)
    spiky, stepped, drifting = (working[first::50] for first in range(3))
    gain = random.normal(1.3, 0.15, (sensors, 1)).repeat(_HOURS, axis=1)
    gain[stepped] *= np.where(hours < random.integers(150, 570, (len(stepped), 1)), 1, 0.8)
    raw = random.normal(2, 1, (sensors, 1)) + gain * reference + 0.08 * humidity + random.normal(0, 2, shape)
    raw[drifting] += random.normal(0, 0.3, (len(drifting), 1)) * hours / 24
    raw[spiky] += np.where(random.random((len(spiky), _HOURS)) < 0.02, 1500, 0)
    raw[random.random(shape) < 0.05] = np.nan
    raw[dead] = np.nan
    raw[stuck] = 12.5
    raw[overflowed, 100] = np.inf
    humidity[dry] = 0
    raw[copied] = reference[copied]
    return pd.DataFrame(
        {
            "sensor": pd.Categorical.from_codes(
                np.repeat(np.arange(sensors), _HOURS), [f"sensor-{number:05}" for number in range(sensors)]
            ),
            "time": np.tile(np.datetime64("2026-03-01T00", "s") + hours * 3600, sensors),
            "reference": reference.ravel(),
            "humidity": humidity.ravel(),
            "raw": raw.ravel(),
        }
    )


def run_demo(sensors: int) -> None:
    if not 5 <= sensors <= 100_000:
        raise ValueError(f"--sensors must be from 5 to 100,000, not {sensors:,}")
    data = simulate_fleet(sensors)
    print(f"Simulated {sensors:,} sensors with spikes, steps, drift and gaps: {len(data):,} hourly readings.")
    with warnings.catch_warnings(action="ignore", category=fr.FitWarning):  # the summary lists them
        fit = _calibrate(data)
        is_spiky = _find_spikes(fit, data)
        without_steps = _find_steps(fit[(fit.status == 0) & ~is_spiky])
        _follow_drift(without_steps, data)


def _show(call: str, finding: str, table: "pd.DataFrame") -> None:
    print(f"\n>>> {call}\n{finding}")
    if len(table):
        print(table.head(_SHOWN).to_string(index=False, float_format="{:.3g}".format), flush=True)


def _calibrate(data: "pd.DataFrame") -> fr.Fit:
    print(f'\n>>> fit = fr.ols("{_FORMULA}", data, by="sensor")', flush=True)
    fr.ols(_FORMULA, data[: 2 * _HOURS], by="sensor")  # loads the kernels, which is not what is timed
    start = time.perf_counter()
    fit = fr.ols(_FORMULA, data, by="sensor")
    print(f"Fitted {fit.shape[0]:,} regressions in {1000 * (time.perf_counter() - start):.0f} ms.")
    print(f"\n>>> fit.summary()\n{fit.summary()}", flush=True)
    return fit


def _find_spikes(fit: fr.Fit, data: "pd.DataFrame") -> np.ndarray:
    checks = fit.diagnose()
    is_spiky = np.asarray(checks.controlled, bool) & (fit.status == 0)
    spiky = checks.loc[is_spiky, ["sensor", "spikes"]]
    robust = fr.rlm(_FORMULA, data[data.sensor.isin(spiky.sensor)], by="sensor")
    _show(
        "fit.diagnose(), and fr.rlm(...) where it says so",
        f"In {len(spiky):,} fits, spikes control the result. The gain and its error, by each method:",
        spiky.assign(
            ols=fit.params[is_spiky, 1],
            ols_error=fit.bse[is_spiky, 1],
            rlm=robust.params[:, 1],
            rlm_error=robust.bse[:, 1],
        ),
    )
    return is_spiky


def _find_steps(fit: fr.Fit) -> fr.Fit:
    """Returns the fits that have none."""
    breaks = fit.breakpoint()
    has_step = (breaks.p_value < _ALPHA / max(len(breaks), 1)).to_numpy()
    _show("fit.breakpoint()", f"{has_step.sum():,} sensors changed at a stroke:", breaks[has_step])
    return fit[~has_step]


def _follow_drift(fit: fr.Fit, data: "pd.DataFrame") -> None:
    table = fit.tidy(adjust="holm")
    drifting = table[(table.term == "time") & (table.p_adjusted < _ALPHA)]
    drifting = drifting.sort_values("estimate", key=abs, ascending=False)
    _show(
        'fit.tidy(adjust="holm")',
        f"{len(drifting):,} of the others drift. The fastest, in units a day:",
        drifting.drop(columns=["statistic", "p_value"]),
    )
    rows = data[data.sensor.isin(drifting.sensor[:_SHOWN])]
    if rows.empty:
        return
    is_last = rows.time >= rows.time.max().normalize()
    fits = {
        "all_rows": fr.ols(_CALIBRATION, rows[~is_last], by="sensor"),
        "forgetting": fr.Accumulator(_CALIBRATION, by="sensor", halflife="2D", on="time")
        .update(rows[~is_last])
        .fit(),
    }
    scores = {name: each.score(rows[is_last]) for name, each in fits.items()}
    _show(
        f'fr.Accumulator("{_CALIBRATION}", by="sensor", halflife="2D", on="time")',
        "Their calibrations' errors (RMSE) on the last day, which was held out:",
        scores["all_rows"][["sensor"]].assign(**{name: table.rmse for name, table in scores.items()}),
    )
