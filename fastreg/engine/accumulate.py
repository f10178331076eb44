"""From rows to one state for each group and response."""

from collections.abc import Sequence

import numpy as np

from fastreg import limits
from fastreg.engine.design import Design
from fastreg.engine.grouping import Grouping, Segments
from fastreg.engine.partition import partition
from fastreg.engine.threads import run, scratch, slices
from fastreg.kernels.responses import add_responses, responses_scratch
from fastreg.kernels.segments import add_segments, segments_scratch
from fastreg.kernels.state import merge_scratch, merge_states, state_size

_PRODUCTS_A_TASK = 1 << 22  # about a millisecond
_MOST_PRODUCTS_A_TASK = 1 << 30  # so that Ctrl-C never waits long
_SHARED_FROM = 12  # responses; fewer do not repay a lane each
_RESPONSES_A_TASK = 1024
_GROUPS_IN_CACHE = 1 << 15
_MOST_PACKED = 64  # columns


def empty_states(fits: int, columns: int) -> np.ndarray:
    limits.check_state(fits, columns - 1, 8 * fits * state_size(columns))
    return np.zeros((fits, state_size(columns)))


def merge(
    states: np.ndarray, targets: np.ndarray, others: np.ndarray, sources: np.ndarray, columns: int
) -> None:
    """Add `others[sources[i]]` to `states[targets[i]]`, in order."""
    merge_states(states, targets, others, sources, columns, scratch(merge_scratch(columns)))


def merge_distinct(
    states: np.ndarray, targets: np.ndarray, others: np.ndarray, sources: np.ndarray, columns: int
) -> None:
    """As `merge`, on all threads, for targets that do not repeat."""
    run(lambda part: merge(states, targets[part], others, sources[part], columns), slices(len(targets), 1024))


def fits_of(groups: np.ndarray, responses: int) -> np.ndarray:
    """The rows that some groups have in an array of states."""
    return (groups[:, None] * responses + np.arange(responses)).ravel()


def combined(digests: Sequence[int]) -> int:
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
    if not grouping.scattered or design.columns + design.n_responses > _MOST_PACKED or not design.rows:
        return accumulate_segments(design, grouping.segments)
    if grouping.count <= _GROUPS_IN_CACHE and design.n_responses < _SHARED_FROM:
        return _accumulate_few_groups(design, grouping)
    states, digests = np.empty(0), list[int]()
    for part in slices(design.rows, max(1 << 22, 32 * grouping.count)):  # which bounds the copy
        more, digest = accumulate_segments(*partition(design, grouping, part))
        states = _merged([states, more], design.columns) if digests else more
        digests.append(digest)
    return states, combined(digests)


def response_ranges(responses: int) -> list[slice]:
    return slices(responses, min(max(responses // 8, 128), _RESPONSES_A_TASK) & -16)


def _add(design: Design, responses: slice, segments: Segments, states: np.ndarray, fresh: bool = True) -> int:
    table, predictors, first, count = (
        design.table,
        design.n_predictors,
        responses.start,
        responses.stop - responses.start,
    )
    if design.n_responses >= _SHARED_FROM:
        memory = scratch(responses_scratch(design.columns, count))
        return add_responses(table, predictors, first, count, *segments, states, memory)
    memory, chosen = scratch(segments_scratch(design.columns)), range(first, first + count)
    return combined(
        [add_segments(table, predictors, each, *segments, fresh, states, memory) for each in chosen]
    )


def rows_a_task(design: Design) -> int:
    """Enough to repay a call and a partial state, and few enough to share the work among threads."""
    columns, ranges = design.columns, response_ranges(design.n_responses) or [slice(0, 1)]
    products = columns * (columns + 1) // 2 * ranges[0].stop + 8
    pieces = max(1, 32 // len(ranges))
    shared_out = max(_PRODUCTS_A_TASK // products, -(-design.rows // pieces), 8192, 128 * columns)
    rows = max(min(shared_out, _MOST_PRODUCTS_A_TASK // products), 512)
    tasks = 2 * -(-design.rows // (2 * rows))  # even, and of equal size, so that threads end together
    return rows if design.rows <= rows else -(-design.rows // tasks)


def batches(sizes: np.ndarray, rows: int) -> list[slice]:
    """Runs of segments with about so many rows in each, counting each segment's own cost as some rows."""
    if len(sizes) <= 1:
        return [slice(0, len(sizes))]
    work = np.cumsum(sizes + 24)
    cuts = np.unique(np.searchsorted(work, np.arange(rows + 24, work[-1], rows + 24), "right")).tolist()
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
        own = states[part.start * responses : part.stop * responses]
        return _add(design, some, Segments(order, starts[part], ends[part]), own)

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


def _accumulate_few_groups(design: Design, grouping: Grouping) -> tuple[np.ndarray, int]:
    """Each task keeps states for all groups, and partitions a cache-sized chunk of its rows at a time."""
    chunk = max(1 << 16, 48 * grouping.count)  # enough rows a group to repay loading its state

    def add(rows: slice) -> tuple[np.ndarray, int]:
        states, digests = empty_states(grouping.count * design.n_responses, design.columns), list[int]()
        buffer = np.empty((min(chunk, rows.stop - rows.start), design.columns + design.n_responses))
        for start in range(rows.start, rows.stop, chunk):
            packed, segments = partition(
                design, grouping, slice(start, min(start + chunk, rows.stop)), buffer
            )
            digests.append(_add(packed, slice(0, design.n_responses), segments, states, fresh=not digests))
        return states, combined(digests)

    tasks = max(min(design.rows // (4 * chunk), 64), design.rows >> 23, 2 if design.rows > chunk else 1)
    states, digests = zip(*run(add, slices(design.rows, -(-design.rows // tasks))), strict=True)
    return _merged(states, design.columns), combined(digests)


def _merged(states: Sequence[np.ndarray], columns: int) -> np.ndarray:
    """Add the other arrays of states to the first."""
    fits = np.arange(len(states[0]))
    for others in states[1:]:
        merge_distinct(states[0], fits, others, fits, columns)
    return states[0]
