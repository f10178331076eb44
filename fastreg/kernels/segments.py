"""States for runs of rows: a whole data set, or each of its groups.

A segment is a range of positions. `order` maps positions to rows, and is empty if they are the same.
"""

import numpy as np

from fastreg.kernels.columns import ABSENT, KIND
from fastreg.kernels.jit import INT, entry, inner, linked, reads, writes
from fastreg.kernels.simd import LANES, Span, Vec, doubles, integers, span, vecs
from fastreg.kernels.state import aligned, load_states, merge_lanes, padded_size, state_size, store_lanes
from fastreg.kernels.tile import (
    MAX_STEPS,
    SCATTERED,
    load_run,
    load_tile,
    read_digest,
    reset_digest,
    tile_size,
)
from fastreg.kernels.update import add_tile

# Shorter segments get a lane each. Longer ones repay the cost of merging all lanes into one fit.
LONG = 96
# Scratch for `add_ranges`: a list of rows, and one vector of lengths.
LIST_SIZE = MAX_STEPS + 1


@inner
def steps_per_tile(columns: int) -> int:
    return MAX_STEPS if columns <= 5 else MAX_STEPS // 2


@linked
def add_long(
    state: Span[Vec],
    tile: Span[Vec],
    rows: Span[int],
    table: Span[int],
    predictors: int,
    response: int,
    order: Span[int],
    ordered: bool,
    start: int,
    end: int,
) -> None:
    """Add one segment, spread across the lanes."""
    height = steps_per_tile(predictors + 2) * LANES
    for first in range(start, end, height):
        count = min(height, end - first)
        steps = (count + LANES - 1) // LANES
        masked = load_run(tile, table, predictors, response, order, ordered, first, count, rows)
        add_tile(state, tile, tile, predictors + 2, steps, masked, table[KIND] != ABSENT)


@linked
def add_ranges(
    state: Span[Vec],
    tile: Span[Vec],
    rows: Span[int],
    table: Span[int],
    predictors: int,
    response: int,
    order: Span[int],
    ordered: bool,
    ranges: Span[int],
) -> None:
    """Add two ranges of positions to each lane's state. `ranges` has start, length, start, length a lane."""
    lengths = vecs(rows) + MAX_STEPS
    longest = 0
    for index in range(LANES):
        length = ranges[4 * index + 1] + ranges[4 * index + 3]
        doubles(lengths)[index] = length
        longest = max(longest, length)
    height = steps_per_tile(predictors + 2)
    for done in range(0, longest, height):
        steps = min(height, longest - done)
        for index in range(LANES):
            start, split = ranges[4 * index], ranges[4 * index + 1]
            jump, length = ranges[4 * index + 2] - split, split + ranges[4 * index + 3]
            for step in range(done, done + steps):
                position = (start if step < split else jump) + step if step < length else 0
                rows[(step - done) * LANES + index] = order[position] if ordered else position
        masked = load_tile(
            tile, table, predictors, response, SCATTERED, rows, steps * LANES, lengths[0] - done
        )
        add_tile(state, tile, tile, predictors + 2, steps, masked, table[KIND] != ABSENT)


def segments_scratch(columns: int) -> int:
    return tile_size(columns) + padded_size(columns) + LIST_SIZE + 6


@entry(
    reads("int64", 2), INT, INT, reads("int64"), reads("int64"), reads("int64"), reads("int64"),
    writes("float64", 2), writes("float64"),
)  # fmt: skip
def add_segments(
    table: np.ndarray,
    predictors: int,
    response: int,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    targets: np.ndarray,
    states: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Add each segment to its own row of `states`, for one response. Returns a digest of the rows read."""
    columns, responses, ordered = predictors + 2, len(table) - predictors - 1, len(order) > 0
    tile = aligned(scratch)
    state = tile + tile_size(columns)
    rows = integers(state + padded_size(columns))
    ranges = rows + LIST_SIZE * LANES
    slots = ranges + 4 * LANES
    reset_digest(tile, columns)
    waiting = 0
    for segment in range(len(starts)):
        start, length = starts[segment], ends[segment] - starts[segment]
        slots[waiting] = targets[segment] * responses + response
        if length >= LONG or len(starts) == 1:
            load_states(state, columns, span(states), slots + waiting, 1)
            add_long(
                state,
                tile,
                rows,
                span(table),
                predictors,
                response,
                span(order),
                ordered,
                start,
                start + length,
            )
            merge_lanes(state, columns, span(states) + slots[waiting] * state_size(columns))
        elif length > 0:
            ranges[4 * waiting], ranges[4 * waiting + 1], ranges[4 * waiting + 3] = start, length, 0
            waiting += 1
        if waiting == LANES or (waiting > 0 and segment == len(starts) - 1):
            for index in range(4 * waiting, 4 * LANES):
                ranges[index] = 0
            load_states(state, columns, span(states), slots, waiting)
            add_ranges(state, tile, rows, span(table), predictors, response, span(order), ordered, ranges)
            store_lanes(state, state_size(columns), span(states), slots, waiting)
            waiting = 0
    return read_digest(tile, columns)
