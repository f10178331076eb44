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


def simulate_fleet(sensors: int, seed: int = 0) -> "pd.DataFrame":
    """A month of hourly PM2.5 readings beside a reference. 2% of the sensors drift, and a few are broken."""
    import pandas as pd

    random = np.random.default_rng(seed)
    hours = np.arange(_HOURS)
    shape = (sensors, _HOURS)
    daily = np.sin(2 * np.pi * hours / 24)
    reference = np.exp(3 + 0.3 * daily + random.normal(0, 0.4, shape))
    humidity = 60 + 15 * daily + random.normal(0, 8, shape)
    gain = random.normal(1.3, 0.15, (sensors, 1))
    offset = random.normal(2, 1, (sensors, 1))
    drift = np.where(random.random((sensors, 1)) < 0.02, random.normal(0, 0.3, (sensors, 1)), 0)
    raw = offset + gain * reference + 0.08 * humidity + drift * hours / 24 + random.normal(0, 2, shape)
    raw[random.random(shape) < 0.05] = np.nan
    dead, stuck, overflowed, dry, copied = random.choice(sensors, 5, replace=False)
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
    print(
        f"Simulated {sensors:,} sensors with drift, gaps and broken units: {len(data):,} hourly readings.\n"
    )
    print(f'>>> fit = fr.ols("{_FORMULA}", data, by="sensor")', flush=True)
    with warnings.catch_warnings(action="ignore", category=fr.FitWarning):  # the summary lists them
        fr.ols(_FORMULA, data[: 2 * _HOURS], by="sensor")  # loads the kernels, which is not what is timed
        start = time.perf_counter()
        fit = fr.ols(_FORMULA, data, by="sensor")
    print(
        f"Fitted {sensors:,} regressions in {1000 * (time.perf_counter() - start):.0f} ms.\n\n>>> "
        f"fit.summary()\n{fit.summary()}"
    )
    table = fit.tidy(adjust="holm")
    drifting = table[
        (table.term == "time") & (table.p_adjusted < 0.05) & (fit.status.repeat(len(fit.terms)) == 0)
    ]
    print(f'\n>>> fit.tidy(adjust="holm")\n{len(drifting):,} sensors drift. The fastest, in units a day:')
    fastest = drifting.sort_values("estimate", key=abs, ascending=False).head(5)
    print(fastest.drop(columns=["statistic", "p_value"]).to_string(index=False, float_format="{:.3g}".format))
