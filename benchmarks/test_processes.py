"""What needs a process of its own: start-up, memory on files and streams, and other processors."""

import os
import subprocess
import sys
import time
from fractions import Fraction

import numpy as np
import pytest

import fastreg as fr
from benchmarks.files import FORMULA, write_fleet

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
}


def run(script, **environment):
    """The seconds that a new process takes, and what it prints."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    return time.perf_counter() - start, done.stdout


def test_start_up(tmp_path, results):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    results.facts["First fit ever, with compilation (target: 8 s)"] = f"{run(FIT, **cache)[0]:.1f} s"
    ours = min(run(FIT, **cache)[0] for _ in range(5))
    theirs = min(
        run(DATA + "import statsmodels.api as sm; sm.OLS(y, sm.add_constant(x)).fit().bse")[0]
        for _ in range(5)
    )
    further = {name: run(FIT + code, **cache)[0] - ours for name, code in FEATURES.items()}
    slowest = max(further, key=further.get)
    results.facts["Slowest further feature to compile (target: 5 s)"] = (
        f"{further[slowest]:.1f} s, for {slowest}"
    )
    results.facts["New process, import and fit, warm cache"] = f"{ours:.2f} s; statsmodels {theirs:.2f} s"


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(("name", "rows"), [("Parquet", 13_000_000), ("CSV", 5_000_000)])
def test_memory_on_files(tmp_path, name, rows, results):
    peaks, path = [], tmp_path / f"fleet.{name.lower()}"
    script = f"import fastreg as fr; fr.ols({FORMULA!r}, {str(path)!r}, by='g');"
    script += "print(open('/proc/self/status').read())"
    for copies in (1, 10):
        write_fleet(path, rows, copies)
        peaks.append(min(int(run(script)[1].split("VmHWM:")[1].split()[0]) for _ in range(2)) / 1024)
    path.unlink()
    results.facts[f"Whole process's peak memory, {name}, then at ten times the rows (target: within 20%)"] = (
        f"{peaks[0]:.0f} MB, then {peaks[1]:.0f} MB ({peaks[1] / peaks[0] - 1:+.0%})"
    )


def test_a_billion_rows(results):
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
    results.facts["A billion generated rows through an `Accumulator`"] = (
        f"{seconds:.1f} s; largest relative error {error:.0e}"
    )


VARIANTS = {
    "One thread": {"FASTREG_NUM_THREADS": "1"},
    "AVX2 in place of AVX-512": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"},
}
COMPARED = ["simple", "multiple, F order", "wide", "responses", "groups, shuffled", "rolling"]


@pytest.mark.parametrize("variant", VARIANTS)
def test_other_settings(variant, tmp_path, results):
    script = (
        "from benchmarks.test_workloads import *; "
        f"print(*(best_time(each.make(1).fastreg) for each in WORKLOADS if each.name in {COMPARED}))"
    )
    usual, other = (
        np.array(run(script, NUMBA_CACHE_DIR=str(tmp_path), **each)[1].split(), float)
        for each in ({}, VARIANTS[variant])
    )
    slower = ", ".join(f"{name} {ratio:.1f}×" for name, ratio in zip(COMPARED, other / usual, strict=True))
    results.facts[f"{variant}: time relative to the table above"] = slower
