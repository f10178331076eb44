"""From rows to an array of states, with a row for each group and response."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastreg import limits, thresholds
from fastreg.engine.design import Design
from fastreg.engine.fill_codes import SUSPECT_TABLE
from fastreg.engine.grouping import Grouping, Segments, fits_of
from fastreg.engine.partition import partition
from fastreg.engine.threads import run, scratch, slices
from fastreg.kernels.sums.extremes import any_listed_extreme, extremes_workspace
from fastreg.kernels.sums.segments import add_segments, segments_workspace
from fastreg.kernels.sums.state import merge_states, merge_workspace, state_size

_RESPONSES_APART = 16  # tasks begin at multiples of this, so that they share no cache line of float32
_Seen = tuple[int, bool]  # a digest of what a kernel read, and whether it met a fill code among the extremes


class Accumulated(NamedTuple):
    """What a pass over rows found."""

    states: np.ndarray
    digest: int  # of the values that were read
    may_hold_fill: bool


def accumulate(design: Design, grouping: Grouping) -> Accumulated:
    is_wide = design.columns + design.n_responses > thresholds.MOST_PARTITIONED_COLUMNS
    if not grouping.scattered or is_wide or not design.rows:
        return accumulate_segments(design, grouping.segments)
    if grouping.count <= thresholds.GROUPS_IN_CACHE:
        return _accumulate_few_groups(design, grouping)
    return _accumulate_many_groups(design, grouping)


def accumulate_segments(design: Design, segments: Segments) -> Accumulated:
    responses = design.n_responses
    limit = rows_a_task(design)
    pieces, owners = cut_segments(segments, limit)
    states = empty_states(len(pieces.starts) * responses, design.columns)

    def add(task: tuple[slice, slice]) -> _Seen:
        chosen, part = task
        return _add(design, chosen, pieces.part(part), states[part.start * responses : part.stop * responses])

    parts = batches(pieces.ends - pieces.starts, limit)
    seen = _combined(run(add, [(chosen, part) for part in parts for chosen in response_ranges(responses)]))
    if not len(owners):
        return Accumulated(states, *seen)
    fits = len(segments.starts) * responses
    merge(states, fits_of(owners, responses), states, np.arange(fits, len(states)), design.columns)
    return _after_merging(states[:fits].copy(), seen, design.columns)


def cut_segments(segments: Segments, limit: int) -> tuple[Segments, np.ndarray]:
    """Shorten segments to `limit` rows, and append what is left in pieces. Also returns whose those are."""
    order, starts, ends = segments
    if (ends - starts).max(initial=0) <= limit:
        return segments, np.empty(0, np.int64)
    extra = np.maximum(ends - starts - 1, 0) // limit
    owners = np.repeat(np.arange(len(starts)), extra)
    number_in_segment = np.arange(len(owners)) - (np.cumsum(extra) - extra)[owners] + 1
    starts = np.concatenate([starts, starts[owners] + number_in_segment * limit])
    ends = np.minimum(np.concatenate([ends, ends[owners]]), starts + limit)
    return Segments(order, starts, ends), owners


def _accumulate_few_groups(design: Design, grouping: Grouping) -> Accumulated:
    """Each task keeps states for all groups, and partitions a cache-sized chunk of its rows at a time."""
    chunk = max(thresholds.ROWS_IN_CACHE, thresholds.ROWS_A_GROUP_IN_CACHE * grouping.count)

    def add(rows: slice) -> tuple[np.ndarray, _Seen]:
        states = empty_states(grouping.count * design.n_responses, design.columns)
        buffer = np.empty(min(chunk, rows.stop - rows.start) * (design.columns + design.n_responses))
        seen: list[_Seen] = []
        for start in range(rows.start, rows.stop, chunk):
            part = slice(start, min(start + chunk, rows.stop))
            packed, segments = partition(design, grouping, part, buffer)
            seen.append(_add(packed, slice(0, design.n_responses), segments, states, fresh=not seen))
        return states, _combined(seen)

    tasks = max(
        min(design.rows // (4 * chunk), 2 * thresholds.TASKS_A_PASS),
        design.rows // thresholds.MOST_ROWS_A_PARTITION_TASK,
        2 if design.rows > chunk else 1,
    )
    (states, *others), seen = zip(*run(add, slices(design.rows, -(-design.rows // tasks))), strict=True)
    for other in others:
        _merge_all(states, other, design.columns)
    return _after_merging(states, _combined(seen), design.columns)


def _accumulate_many_groups(design: Design, grouping: Grouping) -> Accumulated:
    """All threads partition a large share of the rows together, and then sum it."""
    size = max(thresholds.ROWS_A_PARTITION, thresholds.ROWS_A_GROUP_A_PARTITION * grouping.count)
    parts = (accumulate_segments(*partition(design, grouping, rows)) for rows in slices(design.rows, size))
    first = next(parts)
    seen = [(first.digest, first.may_hold_fill)]
    for more in parts:
        _merge_all(first.states, more.states, design.columns)
        seen.append((more.digest, more.may_hold_fill))
    return _after_merging(first.states, _combined(seen), design.columns)


def _add(
    design: Design, responses: slice, segments: Segments, states: np.ndarray, fresh: bool = True
) -> _Seen:
    inputs = design.table, design.n_predictors
    first, end = responses.start, responses.stop
    memory = scratch(segments_workspace.size(design.columns))
    return _combined(
        [
            add_segments(*inputs, each, *segments, fresh, SUSPECT_TABLE, states, memory)
            for each in range(first, end)
        ]
    )


def _combined(seen: Sequence[_Seen]) -> _Seen:
    if len(seen) == 1:
        return seen[0]
    return hash(tuple(digest for digest, _ in seen)), any(fill for _, fill in seen)


def _after_merging(states: np.ndarray, seen: _Seen, columns: int) -> Accumulated:
    """An extreme of some of a fit's rows need not be one of them all, so a fill code is looked for again."""
    digest, fill = seen
    return Accumulated(states, digest, fill and holds_fill(states, columns))


def response_ranges(responses: int) -> list[slice]:
    size = min(max(responses // 8, thresholds.FEWEST_RESPONSES_A_TASK), thresholds.MOST_RESPONSES_A_TASK)
    return slices(responses, size // _RESPONSES_APART * _RESPONSES_APART)


def rows_a_task(design: Design) -> int:
    """Enough to repay a call and a partial state, and few enough to share the work among threads."""
    columns = design.columns
    ranges = response_ranges(design.n_responses) or [slice(0, 1)]
    products_a_row = columns * (columns + 1) // 2 * ranges[0].stop + 8  # loading a row costs about 8
    pieces = max(1, thresholds.TASKS_A_PASS // len(ranges))
    rows = max(
        -(-design.rows // pieces),
        thresholds.PRODUCTS_A_TASK // products_a_row,
        thresholds.ROWS_A_TASK,
        thresholds.ROWS_A_TASK_A_COLUMN * columns,
    )
    rows = max(min(rows, thresholds.MOST_PRODUCTS_A_TASK // products_a_row), thresholds.FEWEST_ROWS_A_TASK)
    if design.rows <= rows:
        return rows
    tasks = 2 * -(-design.rows // (2 * rows))  # even, and of equal size, so that threads end together
    return -(-design.rows // tasks)


def batches(sizes: np.ndarray, rows: int) -> list[slice]:
    """Runs of segments with about so many rows in each, counting each segment's own cost as some rows."""
    if len(sizes) <= 1:
        return [slice(0, len(sizes))]
    work = np.cumsum(sizes + thresholds.SEGMENT_COST_IN_ROWS)
    share = rows + thresholds.SEGMENT_COST_IN_ROWS
    cuts = np.searchsorted(work, np.arange(share, work[-1], share), "right")
    bounds = sorted({0, *cuts.tolist(), len(sizes)})
    return [slice(start, end) for start, end in zip(bounds, bounds[1:], strict=False)]


def empty_states(fits: int, columns: int) -> np.ndarray:
    limits.check_state(fits, columns - 1, 8 * fits * state_size(columns))
    return np.zeros((fits, state_size(columns)))


def holds_fill(states: np.ndarray, columns: int) -> bool:
    """Whether any state's lowest or highest value of a column is a fill code or an infinity."""
    return any_listed_extreme(states, columns, SUSPECT_TABLE, scratch(extremes_workspace.size(columns)))


def merge(
    states: np.ndarray, targets: np.ndarray, others: np.ndarray, sources: np.ndarray, columns: int
) -> None:
    """Add `others[sources[i]]` to `states[targets[i]]`, in order."""
    merge_states(states, targets, others, sources, columns, scratch(merge_workspace.size(columns)))


def merge_distinct(
    states: np.ndarray, targets: np.ndarray, others: np.ndarray, sources: np.ndarray, columns: int
) -> None:
    """As `merge`, on all threads, for targets that do not repeat."""
    parts = slices(len(targets), thresholds.MERGES_A_TASK)
    run(lambda part: merge(states, targets[part], others, sources[part], columns), parts)


def _merge_all(states: np.ndarray, others: np.ndarray, columns: int) -> None:
    fits = np.arange(len(states))
    merge_distinct(states, fits, others, fits, columns)
