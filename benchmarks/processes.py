"""Measurements beside the table: start-up, the whole process's memory, and other processors."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

import fastreg as fr
from benchmarks.files import FORMULA, write_fleet

Facts = Iterator[tuple[str, str]]  # what was measured, and the result in words

DATA = "import numpy as np; r = np.random.default_rng(0); x = r.normal(size=(99, 2)); y = r.normal(size=99);"
FIT = DATA + "import fastreg as fr; fit = fr.ols(y, x); fit.params, fit.bse, fit.rsquared;"
FEATURES = {
    "groups": "fr.ols(y, x, by=np.arange(99) % 3).pvalues",
    "float32 in F order": "fr.ols(y.astype('f4'), x[:, :1].astype('f4', 'F'))",
    "many responses": "fr.ols(r.normal(size=(99, 20)), x)",
    "rolling": "fr.rolling(y, x, window=20)",
    "prediction": "fit.predict(x)",
    "robust errors": "fr.ols(y, x, cov_type='HC3').bse",
    "diagnose": "fit.diagnose()",
    "correlation": "fr.cor(x)",
    "fixed effects": "fr.ols('y ~ x | a + b', dict(y=y, x=x[:, 0], a=x[:, 1] // 1, b=y > 0))",
    "rlm": "fr.rlm(y, x)",
    "break points": "fit.breakpoint()",
    "best subsets": "fit.best_subsets()",
    "forgetting": "fr.rolling(y, x, halflife=20)",
}


def run(script: str, **environment: str) -> tuple[float, str]:
    """The seconds that a new process takes, and what it prints."""
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment, text=True)
    return time.perf_counter() - start, printed


def start_up() -> Facts:
    with tempfile.TemporaryDirectory() as cache:
        yield "First fit ever, with compilation (target: 6 s)", f"{run(FIT, NUMBA_CACHE_DIR=cache)[0]:.1f} s"
        ours = min(run(FIT, NUMBA_CACHE_DIR=cache)[0] for _ in range(3))
        further = {name: run(FIT + code, NUMBA_CACHE_DIR=cache)[0] - ours for name, code in FEATURES.items()}
    slowest = max(further, key=further.__getitem__)
    yield "Slowest further feature to compile (target: 5 s)", f"{further[slowest]:.1f} s, for {slowest}"
    script = DATA + "import statsmodels.api as sm; sm.OLS(y, sm.add_constant(x)).fit().bse"
    theirs = min(run(script)[0] for _ in range(3))
    yield "New process, import and fit, warm cache", f"{ours:.2f} s; statsmodels {theirs:.2f} s"


def peak_of(script: str) -> float:
    """A new process's peak in MB. The script runs twice, since the first may have to compile."""
    script += "\nprint(open('/proc/self/status').read())"
    return min(int(run(script)[1].split("VmHWM:")[1].split()[0]) for _ in range(2)) / 1024


def memory_on_files() -> Facts:
    for name, rows in {"Parquet": 13_000_000, "CSV": 5_000_000}.items():
        peaks = []
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"fleet.{name.lower()}")
            for copies in (1, 10):
                write_fleet(path, rows, copies)
                peaks.append(peak_of(f"import fastreg as fr; fr.ols({FORMULA!r}, {str(path)!r}, by='g')"))
        yield (
            f"Whole process's peak memory, {name}, then at ten times the rows (target: within 20%)",
            f"{peaks[0]:.0f} MB, then {peaks[1]:.0f} MB ({peaks[1] / peaks[0] - 1:+.0%})",
        )


LAZY_CUBE = """
import dask.array, numpy as np, xarray as xr, fastreg as fr
years = np.arange(480) / 12
values = dask.array.random.default_rng(0).standard_normal((480, 250, 500), (24, -1, -1), dtype="float32")
waves = [(wave, cycles) for cycles in range(1, 6) for wave in ("sin", "cos")]
formula = "t + I(t * t) + " + " + ".join(f"{wave}({2 * cycles} * pi * t)" for wave, cycles in waves)
fit = fr.ols(xr.DataArray(values, {"t": years}, ["t", "lat", "lon"]), formula)
fit.params, fit.bse, fit.rsquared
columns = [getattr(np, wave)(2 * cycles * np.pi * years) for wave, cycles in waves]
design = np.column_stack([years**0, years, years**2, *columns])
cells = np.vstack([block.compute()[:, -1].astype(float) for block in values.blocks])
np.testing.assert_allclose(fit.params[-1], np.linalg.lstsq(design, cells)[0].T, 1e-6, 1e-9)
"""

MILLION_RESPONSES = """
import numpy as np, fastreg as fr
random = np.random.default_rng(0)
y, x = random.standard_normal((100, 10**6), np.float32), random.standard_normal((100, 50))
fit = fr.ols(y, x)
fit.params, fit.bse, fit.rsquared
want = np.linalg.lstsq(np.column_stack([np.ones(100), x]), y[:, ::1000].astype(float))[0].T
np.testing.assert_allclose(fit.params[::1000], want, 1e-6, 1e-9)
"""


def lazy_cube() -> Facts:
    yield (
        "Whole process's peak memory, a 240 MB lazy cube in chunks of time, 13 terms (target: 800 MB)",
        f"{peak_of(LAZY_CUBE):,.0f} MB",
    )


def million_responses() -> Facts:
    yield (
        "Whole process's peak memory, a million responses on 50 predictors (input 381 MB, results 786 MB)",
        f"{peak_of(MILLION_RESPONSES):,.0f} MB",
    )


def a_billion_rows() -> Facts:
    """Seconds since 1970 as x, a slope of 1/8, and residuals of ±1 that sum to zero against both columns."""
    rows, accumulator, seconds = 10**9, fr.Accumulator(), 0.0
    steps, residuals = np.arange(4_000_000.0), np.tile([1, -1, -1, 1], 1_000_000)
    for start in range(0, rows, len(steps)):
        x = steps + (1.7e9 + start)
        y, began = x / 8 + residuals + 5, time.perf_counter()
        accumulator.update(y, x)
        seconds += time.perf_counter() - began
    fit, sxx = accumulator.fit(), Fraction(rows * (rows**2 - 1), 12)
    want = [5, 1 / 8, float(Fraction(rows, rows - 2) / sxx) ** 0.5]
    error = np.max(np.abs(np.array([*fit.params, fit.bse[1]]) / want - 1))
    assert error < 1e-14
    yield (
        "A billion generated rows through an `Accumulator`",
        f"{seconds:.1f} s; largest relative error {error:.0e}",
    )


VARIANTS = {
    "One thread": {"FASTREG_NUM_THREADS": "1"},
    "AVX2 in place of AVX-512": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"},
}
COMPARED = ["simple", "multiple, F order", "wide", "responses", "groups, shuffled", "rolling"]


def other_settings() -> Facts:
    script = (
        "from benchmarks.cli import WORKLOADS; from benchmarks.timing import best_time; "
        f"print(*(best_time(WORKLOADS[name].make(1).fastreg) for name in {COMPARED}))"
    )
    usual = np.array(run(script)[1].split(), float)
    for variant, environment in VARIANTS.items():
        with tempfile.TemporaryDirectory() as folder:
            cache = {"NUMBA_CACHE_DIR": folder} if "NUMBA_CPU_NAME" in environment else {}
            ratios = np.array(run(script, **environment, **cache)[1].split(), float) / usual
        slower = ", ".join(f"{name} {ratio:.1f}×" for name, ratio in zip(COMPARED, ratios, strict=True))
        yield f"{variant}: time relative to the table above", slower


CHECKS: dict[str, Callable[[], Facts]] = {
    "start-up": start_up,
    "a billion rows": a_billion_rows,
    "other settings": other_settings,
}
if sys.platform == "linux":  # the peak is read from /proc
    CHECKS |= {
        "memory, files": memory_on_files,
        "memory, lazy cube": lazy_cube,
        "memory, a million responses": million_responses,
    }
