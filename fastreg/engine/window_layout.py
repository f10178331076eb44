"""Which rows each window of a rolling fit holds."""

from dataclasses import dataclass

import numpy as np

from fastreg.engine.grouping import NO_ORDER, Grouping, Segments, positions_in, sort_by_code
from fastreg.kernels.windows.cores import time_windows
from fastreg.lazy import lazy


@dataclass
class WindowLayout:
    """The windows of a rolling fit, and the fit that each belongs to."""

    length: int  # of the input
    rows: np.ndarray  # the input row of each fit, ascending
    windows: Segments  # by group, then time
    targets: np.ndarray  # the fit of each window
    timeless: np.ndarray  # the fits of rows that have no time, and so no window
    bounds: np.ndarray  # the position at which each group begins

    def opening(self, rows: int) -> np.ndarray:
        """The fits whose windows end within the first so many rows of their group."""
        if len(self.bounds) == 2:
            return self.targets[: self.windows.ends.searchsorted(rows, "right")]
        reach = np.minimum(self.bounds[:-1] + rows, self.bounds[1:])
        first, end = (np.searchsorted(self.windows.ends, each, "right") for each in (self.bounds[:-1], reach))
        return self.targets[positions_in(first, end - first)]

    @lazy
    def grouping(self) -> Grouping:
        """The fits as groups that overlap. A row's code is the fit that ends at it."""
        return _Overlapping(self)


class _Overlapping(Grouping):
    """Windows as groups, in the order of their fits."""

    def __init__(self, layout: WindowLayout) -> None:
        super().__init__(layout.length, len(layout.rows))
        self.scattered = False
        self._layout = layout

    @lazy
    def codes(self) -> np.ndarray:
        codes = np.full(self.rows, -1, np.int32)
        codes[self._layout.rows] = np.arange(self.count)
        return codes

    @lazy
    def segments(self) -> Segments:
        order, starts, ends = self._layout.windows
        by_fit = np.zeros((2, self.count), np.int64)
        by_fit[:, self._layout.targets] = starts, ends
        return Segments(order, *by_fit)

    @lazy
    def sizes(self) -> np.ndarray:
        return self.segments.ends - self.segments.starts


def series_order(grouping: Grouping, times: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Rows that have a time, by group and then time, and where each group's begin. Ties keep their order."""
    order, starts, ends = grouping.segments
    if np.add.reduce(ends - starts) != grouping.rows:
        raise ValueError("windows need a group for every row")
    bounds = np.concatenate([np.sort(starts), [grouping.rows]])
    if times is None:
        return order, bounds
    timed = np.count_nonzero(times == times)
    arranged = times[order] if len(order) else times
    if timed == len(times) and np.isin(np.flatnonzero(arranged[1:] < arranged[:-1]) + 1, bounds).all():
        return order, bounds
    by_time = np.argsort(times, kind="stable")[:timed]
    within, starts, _ = sort_by_code(grouping.codes[by_time], grouping.count)
    return by_time[within], np.append(starts, timed)


def _windows_in_time(times: np.ndarray, bounds: np.ndarray, length: np.timedelta64 | None) -> np.ndarray:
    """The starts and the ends of the windows, for times in series order. Ties share a window."""
    ticks = -1  # no limit
    if times.dtype.kind == "f":
        times = np.unique(times, return_inverse=True)[1]
    elif length is not None:
        ticks = min(-(-_nanoseconds(length) // _tick(times.dtype)), 2**63 - 1)
    found = np.empty((2, len(times)), np.int64)
    time_windows(np.ascontiguousarray(times).view(np.int64), bounds, ticks, *found)
    return found


def lay_out(
    grouping: Grouping, times: np.ndarray | None, length: int | np.timedelta64 | None, step: int
) -> WindowLayout:
    """A window of so many rows, of a duration, or of all rows so far, at every `step`th row of each group."""
    order, bounds = series_order(grouping, times)
    count = int(bounds[-1])
    # Fresh memory is slow, so the positions, the ends and one group's starts are views of the same numbers.
    lag = min(length, max(count, 1)) - 1 if isinstance(length, int) else 0
    numbers = np.arange(-lag, count + 1)
    numbers[:lag] = 0
    positions = numbers[lag:-1]
    group_starts = np.repeat(bounds[:-1], np.diff(bounds)) if grouping.count != 1 else np.int64(0)
    if isinstance(length, int) or times is None:
        starts = np.zeros(count, np.int64) if length is None else numbers[:count]
        starts = starts if grouping.count == 1 else np.maximum(starts, group_starts)
        ends = numbers[lag + 1 :]
    else:
        starts, ends = _windows_in_time(times[order] if len(order) else times[:count], bounds, length)
    windows = Segments(order, starts, ends)
    last_rows = order if len(order) else positions
    if step > 1:
        kept = np.flatnonzero((positions - group_starts) % step == 0)
        rows = np.sort(last_rows[kept])
        targets = np.searchsorted(rows, last_rows[kept])
        return WindowLayout(grouping.rows, rows, windows.part(kept), targets, NO_ORDER, bounds)
    if count == grouping.rows:
        return WindowLayout(grouping.rows, positions, windows, last_rows, NO_ORDER, bounds)
    timeless = np.flatnonzero(times != times)
    return WindowLayout(grouping.rows, np.arange(grouping.rows), windows, last_rows, timeless, bounds)


def _tick(dtype: np.dtype) -> int:
    """In nanoseconds."""
    return int(np.ones((), dtype.str.replace("M", "m", 1)) / np.timedelta64(1, "ns"))


def _nanoseconds(duration: np.timedelta64) -> int:
    """In Python integers, which centuries do not overflow."""
    return int(duration.astype(np.int64)) * _tick(duration.dtype)
