"""Which rows each window of a rolling fit holds."""

from dataclasses import dataclass

import numpy as np

from fastreg.engine.grouping import NO_ORDER, Grouping, Segments, positions_in, sort_by_code
from fastreg.kernels.windows import time_windows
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
        self.rows, self.count, self.scattered, self._layout = layout.length, len(layout.rows), False, layout

    @lazy
    def codes(self) -> np.ndarray:
        codes = np.full(self.rows, -1, np.int32)
        codes[self._layout.rows] = np.arange(self.count)
        return codes

    @lazy
    def segments(self) -> Segments:
        (order, *limits), by_fit = self._layout.windows, np.zeros((2, self.count), np.int64)
        by_fit[:, self._layout.targets] = limits
        return Segments(order, *by_fit)

    @lazy
    def sizes(self) -> np.ndarray:
        return self.segments.ends - self.segments.starts


def _order(grouping: Grouping, times: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Rows that have a time, by group and then time, and where each group's begin. Ties keep their order."""
    order, starts, _ = grouping.segments
    if grouping.sizes.sum() != grouping.rows:
        raise ValueError("windows need a group for every row")
    bounds = np.append(np.sort(starts), grouping.rows)
    if times is None:
        return order, bounds
    arranged = times[order] if len(order) else times
    if (
        np.isin(np.flatnonzero(~(arranged[1:] >= arranged[:-1])) + 1, bounds).all()
        and (arranged == arranged).all()
    ):
        return order, bounds
    by_time = np.argsort(times, kind="stable")[: np.count_nonzero(times == times)]
    within, starts, _ = sort_by_code(grouping.codes[by_time], grouping.count)
    return by_time[within], np.append(starts, len(by_time))


def lay_out(
    grouping: Grouping, times: np.ndarray | None, length: int | np.timedelta64 | None, step: int
) -> WindowLayout:
    order, bounds = _order(grouping, times)
    count, sizes = int(bounds[-1]), np.diff(bounds)
    numbers = np.arange(count + 1)
    positions, firsts = numbers[:-1], np.repeat(bounds[:-1], sizes) if len(sizes) != 1 else np.int64(0)
    if isinstance(length, int) or times is None:
        ends, starts = numbers[1:], positions - (count if length is None else length - 1)
        np.maximum(starts, firsts, out=starts)
    else:
        arranged, span = times[order] if len(order) else times[:count], -1
        if arranged.dtype.kind == "f":
            arranged = np.unique(arranged, return_inverse=True)[1]
        elif length is not None:
            span = min(
                -(-_nanoseconds(length) // _tick(times.dtype)),
                2**63 - 1,
            )
        starts, ends = np.empty(count, np.int64), np.empty(count, np.int64)
        time_windows(np.ascontiguousarray(arranged).view(np.int64), bounds, span, starts, ends)
    targets = order if len(order) else positions
    if step == 1:
        timeless = NO_ORDER if count == grouping.rows else np.flatnonzero(times != times)
        rows = positions if count == grouping.rows else np.arange(grouping.rows)
        return WindowLayout(grouping.rows, rows, Segments(order, starts, ends), targets, timeless, bounds)
    kept = np.flatnonzero((positions - firsts) % step == 0)
    rows = np.sort(targets[kept])
    return WindowLayout(
        grouping.rows,
        rows,
        Segments(order, starts[kept], ends[kept]),
        np.searchsorted(rows, targets[kept]),
        NO_ORDER,
        bounds,
    )


def _tick(dtype: np.dtype) -> int:
    """In nanoseconds."""
    return int(np.ones((), dtype.str.replace("M", "m", 1)) / np.timedelta64(1, "ns"))


def _nanoseconds(duration: np.timedelta64) -> int:
    """In Python integers, which centuries do not overflow."""
    return int(duration.astype(np.int64)) * _tick(duration.dtype)
