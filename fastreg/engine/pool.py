"""The helper threads, and the tasks that they take.

Whoever needs a task that no helper has begun does it themselves. So no call depends on a helper being free,
and the pool stays small however many threads call at once.

`ThreadPoolExecutor` would not do. It refuses work once the main thread has ended, and it sleeps between
tasks. Waking a thread takes tens of microseconds, so here both sides stay awake briefly before they sleep.
"""

import atexit
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Generic, TypeVar, cast

import numpy as np

from fastreg.kernels.jit import INT, entry, writes
from fastreg.kernels.simd import load_shared, span

Result = TypeVar("Result")

# Waits are counted in square roots, which take about 5 ns each.
_PATIENCE = 40_000  # how long a thread stays awake for a flag
_HEAD_START = 800  # a caller needs about this long to reach its kernel and release the GIL

# A helper's flags. It raises RESTING once it has released the GIL, and callers raise CALLED.
_RESTING, _CALLED, _UNWATCHED = range(3)


@entry(writes("int64"), INT, INT, INT)
def _raise_and_await(flags: np.ndarray, raised: int, awaited: int, delay: int) -> float:
    """Raise one flag, then spin until `delay` after another is raised or until patience runs out."""
    flags[raised] = 1
    clock = 0.0
    for _ in range(_PATIENCE):
        if load_shared(span(flags) + awaited):
            break
        clock = math.sqrt(clock + raised + 2)
    for _ in range(delay):
        clock = math.sqrt(clock + raised + 2)
    return clock  # so that the compiler keeps the loops


class Task(Generic[Result]):
    """A call that is made once, by the first thread to reach it."""

    __slots__ = ("_call", "_error", "_running", "_value", "helper")

    def __init__(self, call: Callable[[], Result]) -> None:
        self._call: Callable[[], Result] | None = call
        self._running = threading.Lock()
        self._value: Result | None = None
        self._error: BaseException | None = None
        self.helper: _Helper | None = None

    @property
    def begun(self) -> bool:
        return self._call is None

    def finish(self) -> None:
        """Make the call, or wait for the thread that is making it."""
        with self._running:
            call = self._call
            self._call = None
            if call:
                try:
                    self._value = call()
                except BaseException as error:
                    self._error = error

    def linger(self) -> None:
        """Stay awake briefly, in case a helper is about to finish the call."""
        if helper := self.helper:
            _raise_and_await.call(helper.flags, _UNWATCHED, _RESTING, 0)

    def result(self) -> Result:
        """What the call returned or raised. It is handed over once, so that the pool keeps no data alive."""
        self.finish()
        try:
            if self._error:
                raise self._error
            return cast(Result, self._value)
        finally:
            self._value = self._error = None


class _Helper:
    """A daemon thread that takes tasks from the backlog, and rests when there are none."""

    def __init__(self, backlog: deque[Task]) -> None:
        self._backlog = backlog
        self._bell = SimpleQueue[None]()
        self.flags = np.zeros(3, np.int64)
        self.idle = False
        self.task: Task | None = None
        _raise_and_await(self.flags, _RESTING, _RESTING, 0)  # compiles here, where Ctrl-C can stop it
        threading.Thread(target=self._serve, name="fastreg", daemon=True).start()

    def wake(self) -> None:
        self.flags[_CALLED] = 1
        self._bell.put(None)
        self.idle = False

    def _serve(self) -> None:
        while True:
            self.idle = False
            self.flags.fill(0)
            with suppress(IndexError):  # another helper took the last task
                while self._backlog:
                    self._take(self._backlog.popleft())
            self.idle = True
            if not self._backlog:  # a task may have come just before `idle` was set
                _raise_and_await.call(self.flags, _RESTING, _CALLED, _HEAD_START)
                self._bell.get()

    def _take(self, task: Task) -> None:
        if not task.begun:
            self.task = task
            task.helper = self
            task.finish()
            self.task = task.helper = None


class _Pool:
    """Helpers that start on demand and share one backlog."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._helpers: list[_Helper] = []
        self._backlog: deque[Task] = deque()
        self._growing = threading.Lock()

    def offer(self, tasks: Sequence[Task], size: int) -> None:
        """Let helpers take these tasks, first growing the pool to `size` threads if it has fewer."""
        if len(self._helpers) < size:
            with self._growing, suppress(RuntimeError):  # Python is exiting, or the system allows no more
                while len(self._helpers) < size and not sys.is_finalizing():
                    self._helpers.append(_Helper(self._backlog))
            if not self._helpers:
                return
        self._backlog.extend(tasks)
        wanted = len(tasks)
        for helper in self._helpers:  # the first are the likeliest to be awake
            if helper.idle:
                helper.wake()
                wanted -= 1
                if not wanted:
                    break

    def settle(self) -> None:
        """Wait for the tasks in hand, so that Python does not exit under them."""
        self._backlog.clear()
        for helper in self._helpers:
            if task := helper.task:
                task.finish()


POOL = _Pool()
atexit.register(POOL.settle)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.reset)  # the parent's threads do not exist in the child
