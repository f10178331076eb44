"""Timing fastreg and its peers on the same data, with a check that they agree."""

import gc
import math
import time
import timeit
import tracemalloc

import numba
import numpy as np

from benchmarks.case import Answer, Call, Case, Workload
from benchmarks.report import Row
from fastreg.engine.threads import run, slices
from fastreg.kernels.simd import LANES, address, lane, larger, prefetch, span, splat, vecs

_ROUGH_TOLERANCE = 1e-4


def wait_for_quiet() -> None:
    """BLAS threads spin for a while after their last call, and would take a core from whoever is next."""
    for _ in range(200):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.001:
            return


def best_time(call: Call, budget: float = 0.5, rival: float = math.inf) -> float:
    """Seconds for the quickest of at least three calls, or for one if it is far slower than a rival's."""
    wait_for_quiet()
    timer = timeit.Timer(call)
    end = time.perf_counter() + budget
    times = [timer.timeit(1)]
    if times[0] > max(3 * rival, budget):
        return times[0]
    while len(times) < 3 or time.perf_counter() < end:
        number = max(1, int(1e-3 / min(times)))
        times.append(timer.timeit(number) / number)
    return min(times)


def check_agreement(ours: Answer, theirs: Answer, tolerance: float, name: str, sampled: bool = False) -> None:
    """Compare all that both give. A sample is compared with the first of our fits."""
    ours, theirs = (each if isinstance(each, tuple) else (each,) for each in (ours, theirs))
    for mine, other in zip(ours, theirs, strict=False):
        if other is not None:
            other = np.ravel(other)
            mine = np.ravel(mine)[: len(other) if sampled else None]
            np.testing.assert_allclose(mine, other, tolerance, tolerance, err_msg=f"fastreg and {name}")


def race(case: Case, budget: float) -> Row:
    """fastreg is timed before and after its peers, so that a slow spell of the machine spares neither."""
    row = Row()
    ours = case.read(case.fastreg())
    row.seconds = best_time(case.fastreg, budget / 2)
    for name, peer in case.peers.items():
        theirs = peer.read(peer.call())
        if np.isnan(np.ravel(theirs[0] if isinstance(theirs, tuple) else theirs)).all():
            print(f"{name} gives no answer here, and is left out")
            continue
        try:
            tolerance = _ROUGH_TOLERANCE if peer.rough else case.tolerance
            check_agreement(ours, theirs, tolerance, name, peer.share < 1)
        except AssertionError:
            if peer.rough:
                continue
            raise
        rival = min(row.peers.values(), default=math.inf)
        row.peers[name] = (
            peer.seconds() if peer.seconds else best_time(peer.call, budget, rival)
        ) / peer.share
    row.seconds = min(row.seconds, best_time(case.fastreg, budget / 2))
    return row


@numba.njit(nogil=True)
def _read_once(words: np.ndarray) -> float:
    """Two prefetched streams, since one leaves memory idle."""
    values = vecs(span(words))
    half = len(words) // (2 * LANES)
    total = splat(0.0)
    for step in range(half):
        prefetch(address(values + (step + 64)))
        prefetch(address(values + (step + half + 64)))
        total = larger(larger(values[step], values[half + step]), total)
    return lane(total, 0)


def _floor(inputs: list[np.ndarray]) -> float:
    words = [values.ravel("K").view(np.int64) for values in inputs]
    pieces = [each[part] for each in words for part in slices(len(each), 1 << 19)]
    _read_once(pieces[0])
    return best_time(lambda: run(_read_once, pieces), 0.3)


def _peak(call: Call) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(workload: Workload, full: bool) -> Row:
    case = workload.make(1)
    row = race(case, 0.6)
    row.about = workload.about
    row.target = workload.target
    row.target_peer = case.target_peer
    for name, call in case.simpler.items():
        call()
        row.simpler[name] = best_time(call)
    if case.statsmodels and (full or not case.peers):
        row.sampled = case.share < 1
        ours = case.read(case.fastreg())
        check_agreement(ours, case.statsmodels(), case.tolerance, "statsmodels", row.sampled)
        row.statsmodels = best_time(case.statsmodels, rival=min(row.peers.values(), default=math.inf))
        row.statsmodels /= case.share
        del ours
    if full and case.inputs:
        row.floor = _floor(case.inputs)
        row.peak = _peak(case.fastreg)
    if full and workload.grows and workload.target:
        del case
        gc.collect()
        row.growth = best_time(workload.make(10).fastreg) / row.seconds
    return row
