"""Threads and scratch memory for the kernels.

Callers split their work without regard to the thread count, so results do not depend on it.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import pairwise
from typing import TypeVar, cast

import numpy as np

from fastreg.engine.pool import POOL, Task
from fastreg.kernels.jit import COMPILING
from fastreg.kernels.simd import LANES

# joblib and pyarrow are imported on first use. They need these two, which refuse to be imported once the main
# thread has ended.
with suppress(RuntimeError):
    import concurrent.futures.process
    import concurrent.futures.thread  # noqa: F401

Item = TypeVar("Item")
Result = TypeVar("Result")

_KEPT_SCRATCH = 1 << 21  # values; larger scratch is freed after use


class _PerThread(threading.local):
    """What each thread keeps for itself."""

    # Set while this thread is one of several at work, and so must not start more.
    stop: Sequence[bool] | None = None
    scratch = np.empty(0)


_local = _PerThread()


def thread_count() -> int:
    """The threads that a call may use, given the affinity, any CPU quota and `FASTREG_NUM_THREADS`."""
    if _local.stop is not None:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return _usable(cores, os.environ.get("FASTREG_NUM_THREADS", ""))


@cache
def _usable(cores: int, cap: str) -> int:
    cap = cap.strip()
    if cap and not (cap.isdecimal() and int(cap) > 0):
        raise ValueError(f"FASTREG_NUM_THREADS must be a positive whole number, not {cap!r}")
    wanted = min(int(cap), cores) if cap else cores
    return min(wanted, _quota() or wanted) if wanted > 1 else 1


def _quota() -> int | None:
    """The cores' worth of time that this process is allowed, if that is less than the whole machine."""
    try:
        with COMPILING:  # a fork waits for this lock, so no child inherits half an import
            import joblib  # takes 50 ms, which a fit too small to share out never spends
    except RuntimeError:  # fastreg itself was imported after the main thread ended
        return None
    allowed = joblib.cpu_count()
    return allowed if allowed < (os.cpu_count() or 1) else None


@contextmanager
def single_threaded(stop: Sequence[bool] = ()) -> Iterator[None]:
    """Work on this thread alone, and only until something is added to `stop`."""
    before = _local.stop
    _local.stop = stop
    try:
        yield
    finally:
        _local.stop = before


def check_cancelled() -> None:
    """End this thread's work if its caller has failed or was interrupted."""
    if _local.stop:
        raise CancelledError


def _unless_cancelled(work: Callable[[Item], Result], item: Item) -> Result:
    check_cancelled()
    return work(item)


def run(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[work(item) for item in items]` on all threads. Ctrl-C waits only for the items in hand."""
    count = len(items)
    helpers = min(thread_count(), count) - 1 if count > 1 else 0
    if not helpers:
        return [_unless_cancelled(work, item) for item in items]
    results = cast("list[Result]", [None] * count)
    waiting = iter(range(count))
    stop: list[bool] = []

    def drain() -> None:
        _local.stop = stop  # as `single_threaded` does, without its microsecond
        try:
            for index in waiting:
                if stop:
                    break
                results[index] = work(items[index])
        finally:
            _local.stop = None

    tasks = [Task(drain) for _ in range(helpers)]
    try:
        POOL.offer(tasks, helpers)
        drain()
        while tasks:
            tasks[-1].linger()
            tasks[-1].result()
            tasks.pop()
    finally:
        stop.append(True)
        for task in tasks:
            task.finish()
    return results


def run_apart(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """As `run`, with the items in hand far apart, since threads that meet on a fresh page each clear it.

    Each thread has a share of neighbouring items. When that is done, it takes others' from their far ends.
    """
    threads = min(thread_count(), len(items)) if len(items) > 2 else 1
    if threads == 1:
        return run(work, items)
    results = cast("list[Result]", [None] * len(items))
    bounds = [len(items) * share // threads for share in range(threads + 1)]
    shares = [deque(range(*own)) for own in pairwise(bounds)]

    def take_from(own: int) -> None:
        others = shares[own + 1 :] + shares[:own]
        for take in (shares[own].popleft, *(share.pop for share in others)):
            for index in _until_empty(take):
                results[index] = _unless_cancelled(work, items[index])

    run(take_from, range(threads))
    return results


def _until_empty(take: Callable[[], int]) -> Iterator[int]:
    with suppress(IndexError):
        while True:
            yield take()


def stream(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map(work, items)` on all threads, with only a few items in memory at once."""
    threads = thread_count()
    if threads == 1:
        yield from map(work, items)
        return
    turns = threading.Semaphore(threads)
    stop: list[bool] = []

    def alone(item: Item) -> Result:
        with turns, single_threaded(stop):
            return _unless_cancelled(work, item)

    running: deque[Task[Result]] = deque()
    try:
        for item in items:
            running.append(Task(partial(alone, item)))
            POOL.offer([running[-1]], threads)
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        stop.append(True)


def even_share(count: int, most: int) -> int:
    """The size of an even number of equal tasks, none above `most`, so that threads end together."""
    tasks = 2 * -(-count // (2 * most))
    return -(-count // tasks)


def slices(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def scratch(vectors: int) -> np.ndarray:
    """Working memory for one kernel call on this thread."""
    size = (vectors + 2) * LANES
    kept = _local.scratch
    if len(kept) >= size:
        return kept
    fresh = np.empty(size)
    if size <= _KEPT_SCRATCH:
        _local.scratch = fresh
    return fresh


def scratch_with_table(vectors: int, rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Also a table for results that are seldom all needed, and so not worth an array for each task."""
    memory = scratch(vectors + rows * width // LANES + 1)
    first = len(memory) - rows * width
    return memory[:first], memory[first:].reshape(rows, width)
