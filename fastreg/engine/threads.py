"""Threads and scratch memory for the kernels.

Callers split their work without regard to the thread count, so results do not depend on it.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from fastreg.kernels.simd import LANES

Item = TypeVar("Item")
Result = TypeVar("Result")

_KEPT_SCRATCH = 1 << 21  # values; larger scratch is freed after use


class _PerThread(threading.local):
    stop: Sequence[bool] | None = (
        None  # set if this thread is one of several at work, so it must not start more
    )
    scratch = np.empty(0)


_local = _PerThread()
_pool: ThreadPoolExecutor


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(1024, "fastreg")  # threads start on demand


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)  # the parent's threads do not exist in the child


def thread_count() -> int:
    if _local.stop is not None:
        return 1
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cap = os.environ.get("FASTREG_NUM_THREADS", "").strip()
    if cap and not (cap.isdecimal() and int(cap) > 0):
        raise ValueError(f"FASTREG_NUM_THREADS must be a positive whole number, not {cap!r}")
    return min(int(cap), available) if cap else available


@contextmanager
def single_threaded(stop: Sequence[bool] = ()) -> Iterator[None]:
    """Work on this thread alone, and only until something is added to `stop`."""
    before, _local.stop = _local.stop, stop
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
    helpers = min(thread_count(), len(items)) - 1 if len(items) > 1 else 0
    if not helpers:
        return [_unless_cancelled(work, item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting, stop = iter(range(len(items))), list[bool]()

    def drain() -> None:
        with single_threaded(stop):
            for index in waiting:
                results[index] = _unless_cancelled(work, items[index])

    futures = [_pool.submit(drain) for _ in range(helpers)]
    try:
        drain()
        for future in futures:
            if not future.cancel():
                future.result()
    finally:
        stop.append(True)
    return results


def stream(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map(work, items)` on all threads, with only a few items in memory at once."""
    threads = thread_count()
    if threads == 1:
        yield from map(work, items)
        return
    turns, stop = threading.Semaphore(threads), list[bool]()

    def alone(item: Item) -> Result:
        with turns, single_threaded(stop):
            return _unless_cancelled(work, item)

    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(_pool.submit(alone, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        stop.append(True)


def slices(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def scratch(vectors: int) -> np.ndarray:
    """Working memory for one kernel call on this thread."""
    size, kept = (vectors + 2) * LANES, _local.scratch
    if len(kept) >= size:
        return kept
    fresh = np.empty(size)
    if size <= _KEPT_SCRATCH:
        _local.scratch = fresh
    return fresh
