"""From rows to one state for each group and response."""

import numpy as np

from fastreg import limits
from fastreg.engine.design import Design
from fastreg.engine.grouping import Grouping, Segments, sort_by_code
from fastreg.engine.threads import run, scratch, slices
from fastreg.kernels.responses import add_responses, responses_scratch
from fastreg.kernels.segments import add_segments, segments_scratch
from fastreg.kernels.state import merge_scratch, merge_states, state_size

_PRODUCTS_A_TASK = 1 << 22  # about a millisecond
_MOST_PRODUCTS_A_TASK = 1 << 30  # so that Ctrl-C never waits long
_SHARED_FROM = 12  # responses; fewer do not repay a lane each
_RESPONSES_A_TASK = 256
_GROUPS_IN_CACHE = 1 << 15


def empty_states(fits: int, columns: int) -> np.ndarray:
    limits.check_state(fits, columns - 1, 8 * fits * state_size(columns))
    return np.zeros((fits, state_size(columns)))


def merge(
    states: np.ndarray, targets: np.ndarray, others: np.ndarray, sources: np.ndarray, columns: int
) -> None:
    """Add `others[sources[i]]` to `states[targets[i]]`, in order."""
    merge_states(states, targets, others, sources, columns, scratch(merge_scratch(columns)))


def fits_of(groups: np.ndarray, responses: int) -> np.ndarray:
    """The rows that some groups have in an array of states."""
    return (groups[:, None] * responses + np.arange(responses)).ravel()


def combined(digests: list[int]) -> int:
    return digests[0] if len(digests) == 1 else hash(tuple(digests))


def with_columns(states: np.ndarray, kept: list[int]) -> np.ndarray:
    """The states of a model with only some of the columns, which ascend."""
    slots = [0, 1]
    for place, column in enumerate(kept):
        pairs = [0, *(1 + other for other in kept[: place + 1])]  # its range, then its products
        slots += [state_size(column) + 2 * pair + half for pair in pairs for half in (0, 1)]
    return np.ascontiguousarray(states[:, slots])


def accumulate(design: Design, grouping: Grouping) -> tuple[np.ndarray, int]:
    """The states, with responses varying fastest, and a digest of the values that were read."""
    few_groups = grouping.count <= _GROUPS_IN_CACHE and design.columns <= 32
    if grouping.scattered and few_groups and design.n_responses < _SHARED_FROM:
        return _accumulate_scattered(design, grouping)
    return accumulate_segments(design, grouping.segments)


def response_ranges(responses: int) -> list[slice]:
    return slices(responses, _RESPONSES_A_TASK if responses >= _SHARED_FROM else responses or 1)


def _add(
    design: Design, responses: slice, segments: Segments, targets: np.ndarray, states: np.ndarray
) -> int:
    table, predictors, first, end = design.table, design.n_predictors, responses.start, responses.stop
    if design.n_responses >= _SHARED_FROM:
        memory = scratch(responses_scratch(design.columns, end - first))
        return add_responses(table, predictors, first, end, *segments, targets, states, memory)
    memory = scratch(segments_scratch(design.columns))
    return combined(
        [
            add_segments(table, predictors, each, *segments, targets, states, memory)
            for each in range(first, end)
        ]
    )


def rows_a_task(design: Design) -> int:
    """Enough to repay a call and a partial state, and few enough to share the work among threads."""
    columns, responses = design.columns, min(design.n_responses, _RESPONSES_A_TASK)
    products = columns * (columns + 1) // 2 * max(responses, 1) + 8
    pieces = max(1, 64 // len(response_ranges(design.n_responses) or [0]))
    shared_out = max(_PRODUCTS_A_TASK // products, design.rows // pieces, 8192)
    return max(min(shared_out, _MOST_PRODUCTS_A_TASK // products), 512) & -512


def batches(sizes: np.ndarray, rows: int) -> list[slice]:
    """Runs of segments with about so many rows in each, counting each segment's own cost as some rows."""
    if len(sizes) <= 1:
        return [slice(0, len(sizes))]
    work = np.cumsum(sizes + 24)
    cuts = np.unique(np.searchsorted(work, np.arange(rows, work[-1], rows))).tolist()
    return [
        slice(start, end) for start, end in zip([0, *cuts], [*cuts, len(sizes)], strict=True) if start < end
    ]


def accumulate_segments(design: Design, segments: Segments) -> tuple[np.ndarray, int]:
    order, starts, ends = segments
    groups, responses, limit = len(starts), design.n_responses, rows_a_task(design)
    owners = np.empty(0, np.int64)
    if groups and (ends - starts).max() > limit:  # long segments are cut, and the further pieces merged in
        extra = np.maximum(ends - starts - 1, 0) // limit
        owners = np.repeat(np.arange(groups), extra)
        later = starts[owners] + (np.arange(len(owners)) - (np.cumsum(extra) - extra)[owners] + 1) * limit
        starts = np.concatenate([starts, later])
        ends = np.minimum(np.concatenate([ends, ends[owners]]), starts + limit)
    states = empty_states(len(starts) * responses, design.columns)

    def add(task: tuple[slice, slice]) -> int:
        some, part = task
        return _add(
            design, some, Segments(order, starts[part], ends[part]), np.arange(part.start, part.stop), states
        )

    digests = run(
        add, [(some, part) for part in batches(ends - starts, limit) for some in response_ranges(responses)]
    )
    if len(owners):
        merge(
            states,
            fits_of(owners, responses),
            states,
            np.arange(groups * responses, len(states)),
            design.columns,
        )
        states = states[: groups * responses].copy()
    return states, combined(digests)


def _accumulate_scattered(design: Design, grouping: Grouping) -> tuple[np.ndarray, int]:
    """Sort a cache-sized chunk of rows at a time, where sorting them all would mean a cache miss a value."""
    groups, fits = np.arange(grouping.count), np.arange(grouping.count * design.n_responses)
    chunk = max(1 << 15, 24 * grouping.count)

    def add(part: slice) -> tuple[np.ndarray, list[int]]:
        states, digests = empty_states(len(fits), design.columns), []
        for start in range(part.start, part.stop, chunk):
            segments = sort_by_code(grouping.codes[start : min(start + chunk, part.stop)], len(groups), start)
            digests.append(_add(design, slice(0, design.n_responses), segments, groups, states))
        return states, digests

    tasks = max(1, min(design.rows // (4 * chunk), 64), design.rows >> 23)
    results = run(add, slices(design.rows, -(-design.rows // tasks) or 1)) or [add(slice(0, 0))]
    states = results[0][0]

    def merge_in(part: slice) -> None:
        for others, _ in results[1:]:
            merge(states, fits[part], others, fits[part], design.columns)

    run(merge_in, slices(len(fits), 1024))
    return states, combined([digest for _, digests in results for digest in digests])
