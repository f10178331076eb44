"""Each workload: fastreg, its peers and statsmodels on the same data, with a check that they agree."""

import gc
import time
import timeit
import tracemalloc

import numba
import numpy as np
import pytest

from benchmarks import arrays, files, frames  # noqa: F401  (they register the workloads)
from benchmarks.case import WORKLOADS
from fastreg.engine.threads import run, slices
from fastreg.kernels.simd import LANES, address, lane, larger, prefetch, span, splat, vecs


@numba.njit(nogil=True)
def read_once(words):
    """Two prefetched streams, since one leaves memory idle."""
    values, half, total = vecs(span(words)), len(words) // (2 * LANES), splat(0.0)
    for step in range(half):
        prefetch(address(values + (step + 64)))
        prefetch(address(values + (step + half + 64)))
        total = larger(larger(values[step], values[half + step]), total)
    return lane(total, 0)


def best_time(call, budget=1.5):
    """Seconds for the quickest of at least three calls."""
    time.sleep(0.3)  # BLAS threads spin for a while after their last call
    timer = timeit.Timer(call)
    first = timer.timeit(1)
    number = max(1, int(1e-3 / first))
    return min(timer.repeat(max(2, int(budget / first / number)), number) + [first * number]) / number


def floor_of(inputs):
    words = [values.ravel("K").view(np.int64) for values in inputs]
    pieces = [each[part] for each in words for part in slices(len(each), 1 << 19)]
    return best_time(lambda: run(read_once, pieces), 0.75)


def peak_of(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def check_agreement(ours, theirs, tolerance, name):
    theirs = np.ravel(theirs)
    np.testing.assert_allclose(np.ravel(ours)[: len(theirs)], theirs, tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_workload(workload, benchmark, results):
    case, row = workload.make(1), results.rows[workload.name]
    row.about, row.target, ours = workload.about, workload.target, case.fastreg()
    time.sleep(0.3)
    benchmark(case.fastreg)
    for name, peer in case.peers.items():
        check_agreement(ours, peer(), case.tolerance, name)
        row.peers[name] = best_time(peer)
    row.seconds = min(benchmark.stats.stats.min, best_time(case.fastreg, 0.75))  # before and after the peers
    if case.statsmodels:
        check_agreement(ours, case.statsmodels(), case.tolerance, "statsmodels")
        row.statsmodels, row.sampled = best_time(case.statsmodels, 0.5) / case.share, case.share < 1
    if case.inputs:
        row.floor, row.peak = floor_of(case.inputs), peak_of(case.fastreg)
    if workload.grows:
        del case, ours
        gc.collect()
        row.growth = best_time(workload.make(10).fastreg) / row.seconds
