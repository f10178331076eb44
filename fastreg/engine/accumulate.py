"""From rows to an array of states, with a row for each group and response."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from fastreg import limits, thresholds
from fastreg.engine.allocation import Maker, paged
from fastreg.engine.design import Design
from fastreg.engine.fill_codes import SUSPECT_TABLE
from fastreg.engine.grouping import Segments, fits_of
from fastreg.engine.threads import even_share, run, run_apart, scratch, slices
from fastreg.engine.wide_sums import is_summed_in_place, sum_wide
from fastreg.kernels.sums.extremes import any_listed_extreme, extremes_workspace
from fastreg.kernels.sums.segments import add_segments, segments_workspace
from fastreg.kernels.sums.state import merge_states, merge_workspace, state_size
from fastreg.kernels.sums.wide_merge import merge_wide, wide_merge_workspace

RESPONSES_APART = 16  # tasks begin at multiples of this, so that they share no cache line of float32
Seen = tuple[int, bool]  # a digest of what a kernel read, and whether it met a fill code among the extremes


class Accumulated(NamedTuple):
    """What a pass over rows found."""

    states: np.ndarray
    digest: int  # of the values that were read
    may_hold_fill: bool


def add_rows(
    design: Design, responses: slice, segments: Segments, states: np.ndarray, fresh: bool = True
) -> Seen:
    chosen = range(responses.start, responses.stop)
    return add_columns(design.table, design.n_predictors, chosen, segments, states, fresh, design.is_packed)


def add_columns(
    table: np.ndarray,
    predictors: int,
    responses: range,
    segments: Segments,
    states: np.ndarray,
    fresh: bool = True,
    is_packed: bool = False,
) -> Seen:
    """As `add_rows`, from a table of the columns."""
    columns = predictors + 2
    if fresh and is_summed_in_place(columns):
        found = [sum_wide(table, predictors, each, segments, states) for each in responses]
        return combined([*chain.from_iterable(found)])
    inputs = *segments, fresh, is_packed, SUSPECT_TABLE, states, scratch(segments_workspace.size(columns))
    return combined([add_segments.call(table, predictors, each, *inputs) for each in responses])


def accumulate_segments(
    design: Design,
    segments: Segments,
    add_rows: Callable[[Design, slice, Segments, np.ndarray], Seen] = add_rows,
) -> Accumulated:
    responses = design.n_responses
    limit = rows_a_task(design)
    count = len(segments.starts)
    work = np.add.reduce(segments.ends - segments.starts) + (count - 1) * thresholds.SEGMENT_COST_IN_ROWS
    if work <= limit and 0 < responses <= thresholds.FEWEST_RESPONSES_A_TASK:  # one task needs no plan
        states = empty_states(count * responses, design.columns)
        return Accumulated(states, *add_rows(design, slice(0, responses), segments, states))
    pieces, owners = cut_segments(segments, _rows_a_piece(design, limit))
    # The tasks write all states but those without rows, and clearing the rest first would take one thread.
    states = empty_states(len(pieces.starts) * responses, design.columns, np.empty)
    states[fits_of(np.flatnonzero(pieces.ends <= pieces.starts), responses)] = 0.0

    def add(task: tuple[slice, slice]) -> Seen:
        chosen, part = task
        return add_rows(
            design, chosen, pieces.part(part), states[part.start * responses : part.stop * responses]
        )

    parts = batches(pieces.ends - pieces.starts, limit)
    seen = combined(
        run_apart(add, [(chosen, part) for part in parts for chosen in response_ranges(responses)])
    )
    if not len(owners):
        return Accumulated(states, *seen)
    fits = count * responses
    merge(states, fits_of(owners, responses), states, np.arange(fits, len(states)), design.columns)
    return after_merging(states[:fits].copy(), seen, design.columns)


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


def combined(seen: Sequence[Seen]) -> Seen:
    if len(seen) == 1:
        return seen[0]
    return hash(tuple(digest for digest, _ in seen)), any(fill for _, fill in seen)


def after_merging(states: np.ndarray, seen: Seen, columns: int) -> Accumulated:
    """An extreme of some of a fit's rows need not be one of them all, so a fill code is looked for again."""
    digest, fill = seen
    return Accumulated(states, digest, fill and holds_fill(states, columns))


def response_ranges(responses: int) -> list[slice]:
    size = min(max(responses // 8, thresholds.FEWEST_RESPONSES_A_TASK), thresholds.MOST_RESPONSES_A_TASK)
    return slices(responses, size // RESPONSES_APART * RESPONSES_APART)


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
    if design.n_predictors > thresholds.MOST_SMALL_PREDICTORS and len(ranges) == 1:
        half = max(-(-design.rows // 2), thresholds.PRODUCTS_A_TASK // products_a_row)
        rows = min(rows, half)  # a second thread repays merging a wide state
    rows = max(min(rows, thresholds.MOST_PRODUCTS_A_TASK // products_a_row), thresholds.FEWEST_ROWS_A_TASK)
    if design.rows <= rows:
        return rows
    return even_share(design.rows, rows)


def _rows_a_piece(design: Design, limit: int) -> int:
    """Each piece has a state, which should be much smaller than its rows.

    Only `sum_wide` can take more rows than the `limit` of one call, and own columns may not go to it.
    """
    if design.own or not is_summed_in_place(design.columns) or design.rows <= limit:
        return limit
    return max(even_share(design.rows, thresholds.ROWS_A_PIECE_A_COLUMN * design.columns), limit)


def batches(sizes: np.ndarray, rows: int) -> list[slice]:
    """Runs of segments with about so many rows in each, counting each segment's own cost as some rows."""
    if len(sizes) <= 1:
        return [slice(0, len(sizes))]
    work = np.cumsum(sizes + thresholds.SEGMENT_COST_IN_ROWS)
    share = rows + thresholds.SEGMENT_COST_IN_ROWS
    cuts = np.searchsorted(work, np.arange(share, work[-1], share), "right")
    bounds = sorted({0, *cuts.tolist(), len(sizes)})
    return [slice(start, end) for start, end in zip(bounds, bounds[1:], strict=False)]


def empty_states(fits: int, columns: int, make: Maker = np.zeros) -> np.ndarray:
    limits.check_state(fits, columns - 1, 8 * fits * state_size(columns))
    return paged((fits, state_size(columns)), make=make)


def holds_fill(states: np.ndarray, columns: int) -> bool:
    """Whether any state's lowest or highest value of a column is a fill code or an infinity."""
    return any_listed_extreme(states, columns, SUSPECT_TABLE, scratch(extremes_workspace.size(columns)))


def merge(
    states: np.ndarray, targets: np.ndarray, others: np.ndarray, sources: np.ndarray, columns: int
) -> None:
    """Add `others[sources[i]]` to `states[targets[i]]`, in order."""
    merged = 0
    is_wide = columns >= thresholds.MERGED_ALONE_FROM_COLUMNS
    if is_wide and len(set(targets.tolist())) <= thresholds.MOST_MERGED_ALONE:
        memory = scratch(wide_merge_workspace.size(columns))
        for target, source in zip(targets, sources, strict=True):
            if not merge_wide(states[target], others[source], columns, memory):
                break
            merged += 1
    if merged < len(targets):
        memory = scratch(merge_workspace.size(columns))
        merge_states(states, targets[merged:], others, sources[merged:], columns, memory)


def merge_distinct(
    states: np.ndarray, targets: np.ndarray, others: np.ndarray, sources: np.ndarray, columns: int
) -> None:
    """As `merge`, on all threads, for targets that do not repeat."""
    parts = slices(len(targets), thresholds.MERGES_A_TASK)
    run(lambda part: merge(states, targets[part], others, sources[part], columns), parts)
