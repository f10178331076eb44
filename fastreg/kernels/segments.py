"""States for segments, which are ranges of positions: a whole data set, or each of its groups."""

import numpy as np

from fastreg.kernels.columns import ABSENT, KIND, column_of, is_plain, memory_of
from fastreg.kernels.direct import try_direct_line
from fastreg.kernels.jit import BOOL, INT, entry, linked, reads, writes
from fastreg.kernels.loading import SCATTERED, load_run, load_tile, order_in
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    address,
    bits,
    doubles,
    integers,
    lane,
    lane_numbers,
    largest,
    prefetch,
    select,
    span,
    splat,
    vecs,
    whole_numbers,
)
from fastreg.kernels.state import aligned, load_states, merge_lanes, padded_size, state_size, store_lanes
from fastreg.kernels.tile import MAX_STEPS, STEPS, listed_rows, new_tile, read_digest, tile_size
from fastreg.kernels.update import add_tile

# Shorter segments get a lane each. Longer ones repay the cost of merging all lanes into one fit.
_LONG = 96


@linked
def add_long(
    state: Span[Vec],
    tile: Span[Vec],
    table: Span[int],
    predictors: int,
    response: int,
    order: Span[int],
    start: int,
    end: int,
) -> None:
    """Add one segment, spread across the lanes."""
    x, y, weighted = column_of(table, 1), column_of(table, predictors + 1 + response), table[KIND] != ABSENT
    plain_line = predictors == 1 and not (weighted or address(order)) and is_plain(x) and is_plain(y)
    tiles = max((end - start + STEPS * LANES - 1) // (STEPS * LANES), 1)
    height = ((end - start) // tiles + LANES) & -LANES  # equal, so that each can fetch all of the next
    while start < end:
        count = min(height, end - start)
        masked = load_run(tile, table, predictors, response, order, start, count)
        add_tile(state, tile, tile, predictors + 2, (count + LANES - 1) // LANES, masked, weighted)
        start += count
        while plain_line and not masked and end - start >= MAX_STEPS * LANES:
            if not try_direct_line(
                state, tile, vecs(memory_of(x) + 8 * start), vecs(memory_of(y) + 8 * start)
            ):
                break
            start += MAX_STEPS * LANES


# Each lane has a start and a length for two ranges.
START, LENGTH, SECOND_START, SECOND_LENGTH = RANGES = range(4)


@linked
def add_ranges(
    state: Span[Vec],
    tile: Span[Vec],
    table: Span[int],
    predictors: int,
    response: int,
    order: Span[int],
    ranges: Span[Vec],
) -> None:
    """Add two ranges of positions to each lane's state."""
    rows, split, lengths = listed_rows(tile), ranges[LENGTH], ranges[LENGTH] + ranges[SECOND_LENGTH]
    longest = int(lane(largest(lengths), 0))
    following = SCATTERED if address(order) else int(lane(largest(ranges[START] + split), 0))
    for done in range(0, longest, STEPS):
        steps = min(STEPS, longest - done)
        for step in range(steps):
            place = splat(done + step)
            position = select(place < split, ranges[START], ranges[SECOND_START] - split) + place
            bits(rows)[step] = whole_numbers(select(place < lengths, position, 0.0))
        for index in range(steps * LANES if address(order) else 0):
            rows[index] = order[rows[index]]
        masked = load_tile(
            tile, table, predictors, response, SCATTERED, steps * LANES, lengths - done, following
        )
        add_tile(state, tile, tile, predictors + 2, steps, masked, table[KIND] != ABSENT)


def segments_scratch(columns: int) -> int:
    return tile_size(columns) + padded_size(columns) + len(RANGES) + 1


@entry(
    reads("int64", 2), INT, INT, reads("int64"), reads("int64"), reads("int64"), BOOL, writes("float64", 2),
    writes("float64"),
)  # fmt: skip
def add_segments(
    table: np.ndarray,
    predictors: int,
    response: int,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    fresh: bool,
    states: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Add each segment to its state for one response, or replace that if `fresh`. Returns a digest."""
    columns, responses, size = predictors + 2, len(table) - predictors - 1, state_size(predictors + 2)
    inputs, rows, stored = span(table), order_in(order), span(states)
    tile = new_tile(aligned(scratch), columns)
    state = aligned(scratch) + tile_size(columns)
    ranges = state + padded_size(columns)
    slots, waiting = integers(ranges + 4), 0
    ranges[SECOND_START] = ranges[SECOND_LENGTH] = splat(0.0)
    for segment in range(len(starts)):
        start, end = starts[segment], ends[segment]
        slots[waiting] = segment * responses + response
        if end - start >= _LONG or len(starts) == 1:
            load_states(state, columns, stored, slots + waiting, 0 if fresh else 1)
            add_long(state, tile, inputs, predictors, response, rows, start, end)
            merge_lanes(state, columns, stored + slots[waiting] * size)
        elif end > start:
            doubles(ranges + START)[waiting], doubles(ranges + LENGTH)[waiting] = start, end - start
            for slot in range(0, size, 8):  # the next batch's
                prefetch(address(stored) + 8 * ((slots[waiting] + LANES * responses) * size + slot))
            waiting += 1
        if waiting == LANES or (waiting > 0 and segment == len(starts) - 1):
            for field in (START, LENGTH):
                ranges[field] = select(lane_numbers() < waiting, ranges[field], 0.0)
            load_states(state, columns, stored, slots, 0 if fresh else waiting)
            add_ranges(state, tile, inputs, predictors, response, rows, ranges)
            store_lanes(state, size, stored, slots, waiting)
            waiting = 0
    return read_digest(tile, columns)
