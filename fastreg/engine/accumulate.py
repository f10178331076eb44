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
from fastreg.kernels.extremes import any_listed_extreme
from fastreg.kernels.responses import add_responses, responses_scratch
from fastreg.kernels.segments import add_segments, segments_scratch
from fastreg.kernels.state import merge_scratch, merge_states, state_size

_RESPONSES_APART = 16  # tasks begin at multiples of this, so that they share no cache line of float32


class Accumulated(NamedTuple):
    """What a pass over rows found."""

    states: np.ndarray
    digest: int  # of the values that were read
    may_hold_fill: bool


def accumulate(design: Design, grouping: Grouping) -> Accumulated:
    is_wide = design.columns + design.n_responses > thresholds.MOST_PARTITIONED_COLUMNS
    if not grouping.scattered or is_wide or not design.rows:
        return accumulate_segments(design, grouping.segments)
    if grouping.count <= thresholds.GROUPS_IN_CACHE and design.n_responses < thresholds.SHARED_FROM_RESPONSES:
        return _accumulate_few_groups(design, grouping)
    return _accumulate_many_groups(design, grouping)


def accumulate_segments(design: Design, segments: Segments) -> Accumulated:
    responses = design.n_responses
    limit = rows_a_task(design)
    pieces, owners = _cut(segments, limit)
    states = empty_states(len(pieces.starts) * responses, design.columns)

    def add(task: tuple[slice, slice]) -> tuple[int, bool]:
        chosen, part = task
        own = states[part.start * responses : part.stop * responses]
        digest = _add(design, chosen, pieces.part(part), own)
        if len(owners):  # the ranges are not final yet
            return digest, False
        if chosen.stop - chosen.start == responses:
            return digest, holds_fill(own, design.columns)
        by_group = own.reshape(-1, responses, own.shape[1])
        return digest, any(holds_fill(group[chosen], design.columns) for group in by_group)

    parts = batches(pieces.ends - pieces.starts, limit)
    found = run(add, [(chosen, part) for part in parts for chosen in response_ranges(responses)])
    digest = _combined([digest for digest, _ in found])
    if not len(owners):
        return Accumulated(states, digest, any(fill for _, fill in found))
    fits = len(segments.starts) * responses
    merge(states, fits_of(owners, responses), states, np.arange(fits, len(states)), design.columns)
    return Accumulated(states[:fits].copy(), digest, holds_fill(states[:fits], design.columns))


def _cut(segments: Segments, limit: int) -> tuple[Segments, np.ndarray]:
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

    def add(rows: slice) -> tuple[np.ndarray, int]:
        states = empty_states(grouping.count * design.n_responses, design.columns)
        buffer = np.empty((min(chunk, rows.stop - rows.start), design.columns + design.n_responses))
        digests: list[int] = []
        for start in range(rows.start, rows.stop, chunk):
            packed, segments = partition(
                design, grouping, slice(start, min(start + chunk, rows.stop)), buffer
            )
            digests.append(_add(packed, slice(0, design.n_responses), segments, states, fresh=not digests))
        return states, _combined(digests)

    tasks = max(
        min(design.rows // (4 * chunk), 2 * thresholds.TASKS_A_PASS),
        design.rows // thresholds.MOST_ROWS_A_PARTITION_TASK,
        2 if design.rows > chunk else 1,
    )
    (states, *others), digests = zip(*run(add, slices(design.rows, -(-design.rows // tasks))), strict=True)
    for other in others:
        _merge_all(states, other, design.columns)
    return Accumulated(states, _combined(digests), holds_fill(states, design.columns))


def _accumulate_many_groups(design: Design, grouping: Grouping) -> Accumulated:
    """All threads partition a large share of the rows together, and then sum it."""
    size = max(thresholds.ROWS_A_PARTITION, thresholds.ROWS_A_GROUP_A_PARTITION * grouping.count)
    parts = (accumulate_segments(*partition(design, grouping, rows)) for rows in slices(design.rows, size))
    states, digest, may_hold_fill = next(parts)
    for more in parts:
        _merge_all(states, more.states, design.columns)
        digest = _combined([digest, more.digest])
        may_hold_fill |= more.may_hold_fill
    return Accumulated(states, digest, may_hold_fill and holds_fill(states, design.columns))


def _add(design: Design, responses: slice, segments: Segments, states: np.ndarray, fresh: bool = True) -> int:
    table, predictors = design.table, design.n_predictors
    chosen = range(responses.start, responses.stop)
    if design.n_responses >= thresholds.SHARED_FROM_RESPONSES:
        memory = scratch(responses_scratch(design.columns, len(chosen)))
        return add_responses(table, predictors, chosen.start, len(chosen), *segments, states, memory)
    memory = scratch(segments_scratch(design.columns))
    return _combined(
        [add_segments(table, predictors, each, *segments, fresh, states, memory) for each in chosen]
    )


def _combined(digests: Sequence[int]) -> int:
    return digests[0] if len(digests) == 1 else hash(tuple(digests))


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
    return any_listed_extreme(states, columns, SUSPECT_TABLE)


def merge(
    states: np.ndarray, targets: np.ndarray, others: np.ndarray, sources: np.ndarray, columns: int
) -> None:
    """Add `others[sources[i]]` to `states[targets[i]]`, in order."""
    merge_states(states, targets, others, sources, columns, scratch(merge_scratch(columns)))


def merge_distinct(
    states: np.ndarray, targets: np.ndarray, others: np.ndarray, sources: np.ndarray, columns: int
) -> None:
    """As `merge`, on all threads, for targets that do not repeat."""
    parts = slices(len(targets), thresholds.MERGES_A_TASK)
    run(lambda part: merge(states, targets[part], others, sources[part], columns), parts)


def _merge_all(states: np.ndarray, others: np.ndarray, columns: int) -> None:
    fits = np.arange(len(states))
    merge_distinct(states, fits, others, fits, columns)
