"""Putting each group's rows in the order of their times, for statistics of series."""

from collections.abc import Iterable, Iterator

import numpy as np

from fastreg.engine.design import Design
from fastreg.engine.grouping import Grouping, Segments, sort_by_code
from fastreg.formula.chunk import Chunk

# A chunk as `inference` takes it: its design, its groups, and their positions in the batch.
Placed = tuple[Design, Grouping, np.ndarray]

_FEW_REPEATS = 0.05  # a logger writes the odd time twice; sensors that are pooled repeat most of theirs
_FEW_JUMPS = 0.25  # of the steps from row to row, when whole stretches change places
_LONG_RUN = 8  # rows; shuffled times ascend for two at a time


def placed(chunk: Chunk) -> Placed:
    return chunk.design, chunk.grouping, np.zeros(1, np.int64) if chunk.positions is None else chunk.positions


def times_of(chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
    """Numbers that ascend with the rows' times, and which rows have one."""
    first, *others = chunk.times
    if not others:
        return first.values, ~first.missing()
    times = first.floats() + others[0].floats()
    return times, ~np.isnan(times)


class TimeOrder:
    """One pass over chunks, with each group's rows as a series. Rows without times keep the input's order.

    Rows in memory are sorted, except that pooled series stay one after another. A stream cannot be sorted.
    After the pass, `unsorted` and `interleaved` say which groups were no series.
    """

    def __init__(self, chunks: Iterable[Chunk], groups: int) -> None:
        self._chunks = chunks
        self._latest = np.full(groups, -np.inf)
        self._repeats = np.zeros(groups, np.int64)
        self._rows = np.zeros(groups, np.int64)
        self._in_runs = np.zeros(groups, bool)
        self.unsorted = np.zeros(groups, bool)

    @property
    def pooled(self) -> np.ndarray:
        return self._repeats > np.maximum(_FEW_REPEATS * self._rows, 1)

    @property
    def interleaved(self) -> np.ndarray:
        return self.pooled & ~self._in_runs

    def __iter__(self) -> Iterator[Placed]:
        return map(self.placed, self._chunks)

    def placed(self, chunk: Chunk) -> Placed:
        """The next chunk of the pass."""
        design, grouping, positions = placed(chunk)
        if chunk.times:
            grouping = (
                self._arranged(chunk, positions) if chunk.is_whole else self._followed(chunk, positions)
            )
        return design, grouping, positions

    def _followed(self, chunk: Chunk, positions: np.ndarray) -> Grouping:
        """Check that a stream's chunk goes on from the last."""
        times, has_time = times_of(chunk)
        rows, starts, ends = _rows_by_group(chunk.grouping, np.flatnonzero(has_time))
        falls, repeats = _count_stalls(times[rows], starts, ends)
        own = (positions >= 0) & (starts < ends)
        places = positions[own]
        first, last = (
            sum(block.take(rows[each[own]]).floats() for block in chunk.times) for each in (starts, ends - 1)
        )
        self.unsorted[places] |= (falls[own] > 0) | (first < self._latest[places])
        self._repeats[places] += repeats[own] + (first == self._latest[places])
        self._rows[places] += (ends - starts)[own]
        self._latest[places] = last
        return chunk.grouping

    def _arranged(self, chunk: Chunk, positions: np.ndarray) -> Grouping:
        grouping = chunk.grouping
        times, has_time = times_of(chunk)
        if has_time.all() and (times[1:] > times[:-1]).all():
            return grouping
        timed = np.flatnonzero(has_time)
        rows, starts, ends = _rows_by_group(grouping, timed)
        stalls = sum(_count_stalls(times[rows], starts, ends))
        if not np.any(stalls):
            return grouping
        by_time = _rows_by_group(grouping, timed[np.argsort(times[timed], kind="stable")]).order
        self._rows[positions] = sizes = ends - starts
        self._repeats[positions] = _count_stalls(times[by_time], starts, ends)[1]
        has_long_runs = sizes >= _LONG_RUN * (stalls + 1)
        self._in_runs[positions] = in_runs = has_long_runs & self.pooled[positions]
        # Long runs that sorting would shuffle together are sensors whose clocks differ, or one series sorted
        # by something else. There is no telling which.
        steps = np.empty(grouping.rows, np.int64)
        steps[rows] = np.arange(len(rows))
        jumps = _count_in_segments(np.diff(steps[by_time]) != 1, starts, ends)
        overlapping = has_long_runs & ~in_runs & (jumps > _FEW_JUMPS * sizes)
        self._repeats[positions[overlapping]] = sizes[overlapping]
        order = np.where(np.repeat(in_runs, sizes), rows, by_time)
        return Grouping(grouping.rows, grouping.count, segments=Segments(order, starts, ends))


def falls_within(chunk: Chunk) -> np.ndarray:
    """Whether the time falls anywhere within each of the chunk's groups, which may overlap."""
    times, has_time = times_of(chunk)
    order, starts, ends = chunk.grouping.segments
    order = order if len(order) else np.arange(len(times))
    timed = np.flatnonzero(has_time[order])
    return (
        _count_stalls(times[order[timed]], np.searchsorted(timed, starts), np.searchsorted(timed, ends))[0]
        > 0
    )


def _rows_by_group(grouping: Grouping, rows: np.ndarray) -> Segments:
    """Some rows, group after group, and otherwise in the order given."""
    if grouping.count == 1:
        return Segments(rows, np.zeros(1, np.int64), np.array([len(rows)]))
    order, starts, ends = sort_by_code(grouping.codes[rows], grouping.count)
    return Segments(rows[order], starts, ends)


def _count_stalls(times: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How often the time falls within each segment, and how often it repeats."""
    falls = _count_in_segments(times[1:] < times[:-1], starts, ends)
    return falls, _count_in_segments(times[1:] == times[:-1], starts, ends)


def _count_in_segments(steps: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """How many of the marked steps from a row to the next lie within each segment."""
    rows = np.flatnonzero(steps) + 1
    return np.maximum(np.searchsorted(rows, ends) - np.searchsorted(rows, starts, "right"), 0)
