"""Threads, forks, interrupts, and the cache of compiled kernels."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import textwrap
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fastreg as fr
from fastreg.engine import threads

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(700_000, 1)) ** np.arange(1, 4) + 9
Y = np.where(RANDOM.random(700_000) < 0.1, np.nan, RANDOM.normal(size=700_000))
KEYS = RANDOM.integers(0, 50_000, 700_000)
SMALL_FIT = "import fastreg as fr, numpy as np;"
SMALL_FIT += "print(fr.ols(np.array([1., 3, 5, 7.5]), np.arange(4.)).params.round(9))"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def all_bits(_=None):
    fits = [fr.ols(Y, X, by=by) for by in (None, KEYS, KEYS % 300, np.sort(KEYS % 3), KEYS * 2**40)]
    fits += [
        fr.ols(Y.reshape(700, -1), X[:700], cov_type="HC3"),
        fr.rolling(Y[:60_000], X[:60_000], window=300),
    ]
    return [fit._core.solution.states.values.tobytes() + fit.bse.tobytes() for fit in fits] + [
        fr.cor(Y.reshape(-1, 50)).tobytes()
    ]


def test_bits_do_not_depend_on_the_thread_count(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(5), raising=False)
    results = []
    for count in (1, 2, 5):
        monkeypatch.setenv("FASTREG_NUM_THREADS", str(count))
        assert threads.thread_count() == count
        results.append(all_bits())
    assert results[0] == results[1] == results[2]


def test_threads_respect_affinity_and_a_bad_cap_is_named(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3}, raising=False)
    assert threads.thread_count() == 1
    monkeypatch.setenv("FASTREG_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="FASTREG_NUM_THREADS"):
        fr.ols(Y, X)


def test_calls_from_several_threads():
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(all_bits, range(3))) == [all_bits()] * 3


def slopes():
    return fr.ols(Y, X).params.tolist()


@posix_only
def test_after_a_fork():
    want = slopes()
    with warnings.catch_warnings(action="ignore"), multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(slopes).get(120) == want


@posix_only
def test_ctrl_c_stops_a_fit_that_would_take_hours():
    script = """
        import signal, numpy as np, fastreg as fr
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        fr.ols(np.arange(9), np.arange(9.0) ** 2)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.5)
            fr.ols(np.broadcast_to(1.0, 10**10), np.broadcast_to(np.arange(30.0), (10**10, 30)))
        except KeyboardInterrupt:
            print(fr.ols(np.arange(9), np.arange(9.0) ** 2).nobs)
    """
    assert run(textwrap.dedent(script)) == "9"


def run(script, folder=None, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.slow
def test_the_cache_survives_races_damage_and_upgrades(tmp_path):
    shutil.copytree(
        Path(fr.__file__).parent, tmp_path / "fastreg", ignore=shutil.ignore_patterns("__pycache__")
    )
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: run(SMALL_FIT, tmp_path, **cache), range(2))) == ["[0.9  2.15]"] * 2
    for name in ("*fit_small*.nbi", "*scan*.nbc"):
        next((tmp_path / "cache").rglob(name)).write_bytes(b"")
    assert run(SMALL_FIT, tmp_path, **cache) == "[0.9  2.15]"
    callee = tmp_path / "fastreg/kernels/solve/factor.py"
    callee.write_text(callee.read_text().replace("2.0**-46, 2.0**-43", "2.0**-46, 1.0"))
    assert run(SMALL_FIT, tmp_path, **cache) == "[4.125   nan]"


@pytest.mark.slow
def test_with_no_writable_cache_on_a_generic_processor(tmp_path):
    shutil.copytree(
        Path(fr.__file__).parent, tmp_path / "fastreg", ignore=shutil.ignore_patterns("__pycache__")
    )
    for package in list((tmp_path / "fastreg/kernels").rglob("__init__.py")):
        blocker = package.with_name("__pycache__")
        blocker.write_text("a file, so that no folder can be made here")
    nowhere = dict.fromkeys(("NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"), str(blocker / "cache"))
    assert (
        run(SMALL_FIT, tmp_path, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="", **nowhere) == "[0.9  2.15]"
    )


def test_fitting_arrays_imports_no_frame_library():
    script = (
        f"{SMALL_FIT}; import sys; print(list({{'pandas', 'pyarrow', 'scipy.stats'}} & set(sys.modules)))"
    )
    assert run(script).endswith("[]")


def test_bounds_are_checked_when_asked():
    script = """
        import numba, numpy as np
        from fastreg.kernels.simd import span, vecs
        try:
            numba.njit(lambda values: vecs(span(values))[1] is None)(np.zeros(7))
        except IndexError as error:
            print(error)
    """
    assert run(textwrap.dedent(script), NUMBA_BOUNDSCHECK="1") == "span out of bounds"
