"""Threads, forks, interrupts, and the cache of compiled kernels."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import textwrap
import threading
import warnings
import weakref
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
    return [fit._result.solution.states.values.tobytes() + fit.bse.tobytes() for fit in fits] + [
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


def meet(parties):
    """Work that ends only if so many threads do it at once."""
    barrier = threading.Barrier(parties, timeout=60)
    return lambda _: barrier.wait()


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(3), raising=False)
    monkeypatch.setenv("FASTREG_NUM_THREADS", "3")
    if threads.thread_count() < 3:
        pytest.skip("a CPU quota allows fewer threads")


def streamed(work, items):
    return list(threads.stream(work, items))


@pytest.mark.parametrize("share_out", [threads.run, threads.run_apart, streamed])
def test_every_thread_takes_part_each_time(three_threads, share_out):
    for _ in range(200):
        assert sorted(share_out(meet(3), range(3))) == [0, 1, 2]


@pytest.mark.parametrize("share_out", [threads.run, threads.run_apart, streamed])
def test_a_helpers_error_reaches_the_caller(three_threads, share_out):
    caller, wait = threading.get_ident(), meet(3)

    def fail_on_helpers(item):
        wait(item)
        if threading.get_ident() != caller:
            raise KeyError("from a helper")

    with pytest.raises(KeyError, match="from a helper"):
        share_out(fail_on_helpers, range(3))
    assert share_out(abs, range(-3, 0)) == [3, 2, 1]


def test_other_threads_take_over_a_slow_ones_share(three_threads):
    done = []
    others_are_done = threading.Event()

    def work(item):
        if item == 0:
            assert others_are_done.wait(60)
        done.append(item)
        if len(done) == 29:
            others_are_done.set()
        return -item

    assert threads.run_apart(work, range(30)) == [-item for item in range(30)]
    assert done[-1] == 0 and sorted(done) == list(range(30))


def test_the_pool_keeps_no_data_alive(three_threads):
    wait = meet(3)
    results = threads.run(lambda item: np.full(9, wait(item)), range(3))
    watched = [weakref.ref(each) for each in results]
    del results
    assert [each() for each in watched] == [None] * 3


def test_the_pool_stays_small_under_loops_many_callers_and_streams():
    script = """
        import os, threading
        from concurrent.futures import ThreadPoolExecutor
        from fastreg.engine import threads
        os.sched_getaffinity = lambda _: range(3)

        def mixed(_):
            rows = threads.stream(lambda count: threads.run(abs, range(-count, 0)), range(40))
            return sum(sum(threads.run(abs, row)) for row in rows)

        for _ in range(5000):
            threads.run(abs, range(3))
        with ThreadPoolExecutor(12) as callers:
            totals = set(callers.map(mixed, range(60)))
        print(totals, threading.active_count() - 1 <= threads.thread_count())
    """
    assert run(textwrap.dedent(script)) == "{10660} True"


def test_a_call_finishes_while_every_helper_is_busy(three_threads):
    released = threading.Event()
    with ThreadPoolExecutor(8) as callers:
        held = [callers.submit(threads.run, released.wait, [60] * 3) for _ in range(8)]
        assert threads.run(abs, range(-3, 0)) == streamed(abs, range(-3, 0)) == [3, 2, 1]
        released.set()
        assert [each.result() for each in held] == [[True] * 3] * 8


@pytest.mark.skipif(sys.platform != "linux", reason="quotas are Linux's")
@pytest.mark.parametrize(("quota", "counts"), [("250000", "3 2 1"), ("max", "16 2 1")])
def test_a_containers_quota_limits_the_threads(tmp_path, quota, counts):
    (tmp_path / "cpu.max").write_text(f"{quota} 100000")
    script = f"""
        import builtins, os
        from fastreg.engine.threads import thread_count

        def redirect(function):
            moved = {{"/sys/fs/cgroup/cpu.max": {str(tmp_path / "cpu.max")!r}}}
            return lambda path, *more, **options: function(moved.get(path, path), *more, **options)

        builtins.open, os.path.exists = redirect(open), redirect(os.path.exists)
        os.cpu_count = lambda: 16
        for cores, cap in [(16, ""), (2, "8"), (16, "1")]:
            os.sched_getaffinity = lambda _: range(cores)
            os.environ["FASTREG_NUM_THREADS"] = cap
            print(thread_count(), end=" ")
    """
    assert run(textwrap.dedent(script)) == counts


LATE_STARTS = {
    "thread": "threading.Thread(target=lambda: (threading.main_thread().join(), late())).start()",
    "atexit": "atexit.register(late)",
}


@pytest.mark.parametrize(
    ("start", "before"),
    [("thread", "import fastreg"), ("thread", "late()"), ("atexit", "import fastreg"), ("atexit", "late()")],
)
def test_fits_after_the_main_thread_has_ended(tmp_path, start, before):
    (tmp_path / "rows.csv").write_text("x,y\n1,2\n2,3\n3,5\n")
    script = f"""
        import atexit, threading, numpy as np

        def late():
            import fastreg as fr
            x = np.arange(2e6)
            print(fr.ols(np.sin(x), x).nobs, fr.ols("y ~ x", [{str(tmp_path / "rows.csv")!r}]).nobs)

        {LATE_STARTS[start]}
        {before}
    """
    assert run(textwrap.dedent(script)).splitlines() == ["2000000 3"] * (1 + (before == "late()"))


@posix_only
@pytest.mark.parametrize("busy", ["numba:compile", "numba:llvm_lock"])
def test_a_fork_while_another_thread_compiles(tmp_path, busy):
    """The other thread is held inside the compiler until the fork begins."""
    script = f"""
        import os, signal, threading, numba
        from numba.core import event
        from fastreg.engine import threads
        inside, forking = threading.Event(), threading.Event()

        class Hold(event.Listener):
            def on_start(self, _):
                inside.set()
                forking.wait()
            def on_end(self, _):
                pass

        def first_use():  # starting a helper compiles one of fastreg's kernels
            return threads.run(abs, [-1, -2]), numba.njit(lambda: 3)()

        event.register({busy!r}, Hold())
        os.register_at_fork(before=forking.set)
        threading.Thread(target=first_use).start()
        inside.wait()
        if not os.fork():
            signal.alarm(60)
            print(*first_use(), flush=True)
            os._exit(0)
        print(os.wait()[1])
    """
    assert run(textwrap.dedent(script), NUMBA_CACHE_DIR=str(tmp_path)) == "[1, 2] 3\n0"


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


def test_a_small_fit_of_arrays_imports_no_heavy_library():
    heavy = {"joblib", "pandas", "pyarrow", "scipy.stats"}
    script = f"{SMALL_FIT}; import sys; print(list({heavy} & set(sys.modules)))"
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
