"""Which rows belong to which group."""

from typing import NamedTuple

import numpy as np

from fastreg import limits, thresholds
from fastreg.engine.threads import run, slices, thread_count
from fastreg.kernels.load.group_codes import (
    KEYS_A_WORD,
    count_codes,
    list_changes,
    offset_keys,
    place_rows,
    recode_rows,
    survey_keys,
)
from fastreg.lazy import lazy

NO_ORDER = np.empty(0, np.int64)
_FIRST_ROW = np.zeros(1, np.int64)


class Segments(NamedTuple):
    """Group g has the rows `order[starts[g]:ends[g]]`. An empty order stands for 0, 1, 2, ..."""

    order: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    def part(self, chosen: slice | np.ndarray) -> "Segments":
        return Segments(self.order, self.starts[chosen], self.ends[chosen])


class Grouping:
    """The rows of each group. Give a code for each row, or segments; the other is found when needed.

    Segments may leave rows out, and those have the code -1.
    """

    def __init__(
        self, rows: int, count: int, codes: np.ndarray | None = None, segments: Segments | None = None
    ) -> None:
        self.rows = rows
        self.count = count
        self.scattered = segments is None
        if codes is not None:
            self.codes = codes
        if segments is not None:
            self.segments = segments

    @classmethod
    def whole(cls, rows: int) -> "Grouping":
        return cls(rows, 1, segments=Segments(NO_ORDER, np.zeros(1, np.int64), np.array([rows])))

    @classmethod
    def of_runs_in_order(cls, rows: int, starts: np.ndarray) -> "Grouping":
        """A group for each run of rows."""
        return cls(rows, len(starts), segments=Segments(NO_ORDER, starts, _ends_of_runs(starts, rows)))

    @classmethod
    def from_runs(cls, rows: int, count: int, starts: np.ndarray, codes: np.ndarray) -> "Grouping":
        """From runs of rows with one code each. A group may have any number of them."""
        ends = _ends_of_runs(starts, rows)
        if len(starts) > count or np.bincount(codes).max() > 1:
            return cls(rows, count, codes=codes.repeat(ends - starts))
        segments = Segments(NO_ORDER, np.zeros(count, np.int64), np.zeros(count, np.int64))
        segments.starts[codes], segments.ends[codes] = starts, ends
        return cls(rows, count, segments=segments)

    @lazy
    def codes(self) -> np.ndarray:
        order, starts, _ = self.segments
        by_start = np.argsort(starts).astype(np.int32)
        sizes = self.sizes[by_start]
        grouped = np.repeat(by_start, sizes)
        if not len(order) and len(grouped) == self.rows:
            return grouped
        positions = positions_in(starts[by_start], sizes)
        codes = np.full(self.rows, -1, np.int32)
        codes[order[positions] if len(order) else positions] = grouped
        return codes

    @lazy
    def segments(self) -> Segments:
        return sort_by_code(self.codes, self.count)

    @lazy
    def sizes(self) -> np.ndarray:
        if "segments" in self.__dict__:
            return self.segments.ends - self.segments.starts
        _, starts, ends = plan_sort(self.codes, self.count)
        return ends - starts

    def rows_of(self, group: int) -> np.ndarray:
        order, starts, ends = self.segments
        return order[starts[group] : ends[group]] if len(order) else np.arange(starts[group], ends[group])

    def recoded(self, lookup: np.ndarray) -> np.ndarray:
        """Each row's entry in a table with one int32 for each group, or -1 if it has no group."""
        return recode(self.codes, lookup)


def _ends_of_runs(starts: np.ndarray, rows: int) -> np.ndarray:
    ends = np.empty_like(starts)
    ends[:-1] = starts[1:]
    ends[-1] = rows
    return ends


def fits_of(groups: np.ndarray, n_responses: int) -> np.ndarray:
    """The positions of some groups' fits in a batch."""
    if n_responses == 1:
        return groups.astype(np.int64)
    return (groups[:, None] * np.int64(n_responses) + np.arange(n_responses)).ravel()


def positions_in(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """All the positions in some ranges, one range after another."""
    return np.arange(sizes.sum()) + np.repeat(starts + sizes - np.cumsum(sizes), sizes)


def recode(codes: np.ndarray, lookup: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    recoded = np.empty(len(codes), np.int32) if out is None else out
    table = lookup.astype(np.int32, copy=False)
    run(
        lambda part: recode_rows(codes[part], table, recoded[part]),
        slices(len(codes), thresholds.CODES_A_TASK),
    )
    return recoded


def plan_sort(codes: np.ndarray, count: int) -> tuple[list[tuple[slice, np.ndarray]], np.ndarray, np.ndarray]:
    """For a stable counting sort: each thread's rows and cursors, and where each code starts and ends."""
    limits.check_scattered_rows(len(codes))  # the cursors have 32 bits, so that more of them fit the cache
    size = max(thresholds.CODES_A_TASK, 2 * count)
    if len(codes) > size:
        size = max(size, min(-(-len(codes) // thread_count()), thresholds.MOST_CODES_A_TASK))
    if len(codes) <= size:
        cursors = np.zeros(count, np.uint32)
        count_codes(codes, cursors)
        ends = cursors.cumsum(dtype=np.int64)
        starts = cursors[:] = ends - cursors
        return [(slice(0, len(codes)), cursors)], starts, ends
    parts = slices(len(codes), size)
    tasks = list(zip(parts, np.zeros((len(parts), count), np.uint32), strict=True))
    run(lambda task: count_codes(codes[task[0]], task[1]), tasks)
    starts = ends = np.cumsum(sum((counts for _, counts in tasks), np.zeros(count, np.int64)))
    for _, counts in reversed(tasks):  # each task's counts become its cursors
        starts = counts[:] = starts - counts
    return tasks, starts, ends


def sort_by_code(codes: np.ndarray, count: int) -> Segments:
    tasks, starts, ends = plan_sort(codes, count)
    order = np.empty(len(codes), np.int64)
    run(lambda task: place_rows(codes[task[0]], task[0].start, task[1], order), tasks)
    return Segments(order, starts, ends)


class Survey(NamedTuple):
    """The range of some keys, and where their runs start if equal keys come in runs."""

    low: int
    high: int
    run_starts: np.ndarray | None


def survey(keys: np.ndarray) -> Survey:
    """Look over a non-empty array of integer keys."""

    def look(part: slice) -> tuple[int, int, np.ndarray | None]:
        first = max(part.start - 1, 0)
        values = np.ascontiguousarray(keys[first : part.stop], np.int64)
        words = np.zeros(len(values) // KEYS_A_WORD + 1, np.int64)
        low, high, changes = survey_keys(values, words)
        if 2 * changes > len(values):
            return low, high, None
        starts = np.empty(changes, np.int64)
        list_changes(words, first, starts)
        return low, high, starts

    if len(keys) <= thresholds.KEYS_A_TASK:
        low, high, starts = look(slice(0, len(keys)))
        return Survey(low, high, None if starts is None else np.concatenate([_FIRST_ROW, starts]))
    lows, highs, runs = zip(*run(look, slices(len(keys), thresholds.KEYS_A_TASK)), strict=True)
    in_runs = all(starts is not None for starts in runs)
    return Survey(min(lows), max(highs), np.concatenate([_FIRST_ROW, *runs]) if in_runs else None)


def number_dense_keys(keys: np.ndarray, low: int, high: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The distinct keys, ascending, and each row's position among them, by a table as long as their range.

    None if that would be too long, or if a key lies outside it.
    """
    if high - low >= min(4 * len(keys) + thresholds.SPARE_DENSE_KEYS, 2**31 - 1):
        return None
    codes = np.empty(len(keys), np.int32)
    seen = np.zeros(high - low + 1, bool)

    def offset(part: slice) -> bool:
        return offset_keys(np.ascontiguousarray(keys[part], np.int64), low, codes[part], seen)

    if not all(run(offset, slices(len(keys), thresholds.KEYS_A_TASK))):
        return None
    (used,) = seen.nonzero()
    if len(used) < len(seen):
        recode(codes, seen.cumsum(dtype=np.int32) - 1, codes)
    return used + low, codes


def pair_keys(outer: Grouping, inner: Grouping) -> np.ndarray:
    """Each row's two groups in one number, as `outer * inner.count + inner`."""
    keys = np.empty(outer.rows, np.int64)
    first, second = outer.codes, inner.codes

    def combine(part: slice) -> None:
        np.multiply(first[part], np.int64(inner.count), out=keys[part])
        keys[part] += second[part]

    run(combine, slices(outer.rows, thresholds.KEYS_A_TASK))
    return keys


def pair_up(outer: Grouping, inner: Grouping) -> tuple[np.ndarray, np.ndarray, Segments]:
    """Segments whose rows share a group of each kind, and those two groups. A pair may have several."""
    if not outer.rows or (outer.count == 1 and outer.sizes[0] == outer.rows):
        return np.full(inner.count, 0 if outer.count else -1), np.arange(inner.count), inner.segments
    pairs = pair_keys(outer, inner)
    low, high, starts = survey(pairs)
    order = NO_ORDER
    if starts is None or len(starts) * thresholds.ROWS_A_RUN_OF_PAIRS > outer.rows:
        if dense := number_dense_keys(pairs, low, high):
            distinct, codes = dense
            return distinct // inner.count, distinct % inner.count, sort_by_code(codes, len(distinct))
        order = sort_by_code(inner.codes, inner.count).order
        order = order[sort_by_code(outer.codes[order] + 1, outer.count + 1).order]
        pairs = pairs[order]
        starts = np.append(0, np.flatnonzero(pairs[1:] != pairs[:-1]) + 1)
    segments = Segments(order, starts, _ends_of_runs(starts, outer.rows))
    return pairs[starts] // inner.count, pairs[starts] % inner.count, segments
