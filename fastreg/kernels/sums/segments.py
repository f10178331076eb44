"""States for segments, which are ranges of positions: a whole data set, or each of its groups."""

import numpy as np

from fastreg.kernels.jit import BOOL, INT, entry, linked, reads, writes
from fastreg.kernels.load.columns import ABSENT, KIND, column_of, is_plain
from fastreg.kernels.load.packed import load_packed, may_load_packed
from fastreg.kernels.load.reading import SCATTERED, follow_order, load_run, load_tile, order_in
from fastreg.kernels.load.tile import (
    MAX_STEPS,
    STEPS,
    listed_rows,
    read_digest,
    start_tile,
    steps_for,
    tile_height,
    tile_size,
)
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
    whole_numbers,
)
from fastreg.kernels.sums.extremes import has_listed_extreme
from fastreg.kernels.sums.single_pass import try_line_in_one_pass
from fastreg.kernels.sums.state import load_states, merge_lanes, padded_size, state_size, store_lanes
from fastreg.kernels.sums.update import add_tile
from fastreg.kernels.workspace import Size, workspace

# Shorter segments get a lane each. Longer ones repay the cost of merging all lanes into one fit.
LONG_SEGMENT = 96
NOT_PACKED = False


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
    is_packed: bool,
) -> None:
    """Add one segment, spread across the lanes."""
    x, y = column_of(table, 1), column_of(table, predictors + 1 + response)
    weighted = table[KIND] != ABSENT
    plain_line = predictors == 1 and not (weighted or address(order))
    plain_line = plain_line and is_plain(x) and is_plain(y) and x[KIND] == y[KIND]
    width = predictors + 1
    height = tile_height(end - start)
    while start < end:
        count = min(height, end - start)
        steps = steps_for(count)
        if is_packed and may_load_packed(table, start + steps * LANES):
            firsts = lane_numbers() * steps
            masked = load_packed(tile, table, width, firsts + start, count - firsts, steps, start + count)
        else:
            masked = load_run(tile, table, predictors, response, order, start, count)
        add_tile(state, tile, tile, predictors + 2, steps, masked, weighted)
        start += count
        while plain_line and not masked and end - start >= MAX_STEPS * LANES:
            if not try_line_in_one_pass(state, tile, x, y, start):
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
    is_packed: bool,
) -> None:
    """Add two ranges of positions to each lane's state. For packed rows the second must be empty."""
    rows = listed_rows(tile)
    split = ranges[LENGTH]
    lengths = split + ranges[SECOND_LENGTH]
    longest = int(lane(largest(lengths), 0))
    following = SCATTERED if address(order) else int(lane(largest(ranges[START] + split), 0))
    width = predictors + 1
    is_packed = is_packed and may_load_packed(table, int(lane(largest(ranges[START]), 0)) + longest)
    for done in range(0, longest, STEPS):
        steps = min(STEPS, longest - done)
        if is_packed:
            masked = load_packed(tile, table, width, ranges[START] + done, lengths - done, steps, following)
        else:
            for step in range(steps):
                place = splat(done + step)
                position = select(place < split, ranges[START], ranges[SECOND_START] - split) + place
                bits(rows)[step] = whole_numbers(select(place < lengths, position, 0.0))
            follow_order(rows, order, steps * LANES)
            masked = load_tile(
                tile, table, predictors, response, SCATTERED, steps * LANES, lengths - done, following
            )
        add_tile(state, tile, tile, predictors + 2, steps, masked, table[KIND] != ABSENT)


@workspace
def segments_workspace(columns: int) -> dict[str, Size]:
    return {"tile": tile_size(columns), "state": padded_size(columns), "ranges": len(RANGES), "fits": 1}


@entry(
    reads("int64", 2), INT, INT, reads("int64"), reads("int64"), reads("int64"), BOOL, BOOL, reads("int64"),
    writes("float64", 2), writes("float64"),
)  # fmt: skip
def add_segments(
    table: np.ndarray,
    predictors: int,
    response: int,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    fresh: bool,
    is_packed: bool,
    listed: np.ndarray,
    states: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, bool]:
    """Add each segment to its state for one response, or replace that if `fresh`.

    Returns a digest of the rows read, and whether an extreme is in the `listed` hash table.
    """
    columns = predictors + 2
    responses = len(table) - predictors - 1
    size = state_size(columns)
    stored, positions = span(states), order_in(order)
    work = segments_workspace(scratch, columns)
    state = work.state
    ranges = work.ranges
    fits = integers(work.fits)
    start_tile(work.tile, columns)
    ranges[SECOND_START] = ranges[SECOND_LENGTH] = splat(0.0)
    waiting = 0  # short segments that have a lane
    found = False
    for segment in range(len(starts)):
        start, end = starts[segment], ends[segment]
        fit = fits[waiting] = segment * responses + response
        if end - start >= LONG_SEGMENT or len(starts) == 1:
            load_states(state, columns, stored, fits + waiting, 0 if fresh else 1)
            add_long(state, work.tile, span(table), predictors, response, positions, start, end, is_packed)
            merge_lanes(state, columns, stored + fit * size)
            found |= has_listed_extreme(state, columns, span(listed))
        elif end > start:
            doubles(ranges + START)[waiting], doubles(ranges + LENGTH)[waiting] = start, end - start
            for slot in range(0, size, 8):  # the state that this lane is likely to hold next
                prefetch(address(stored) + 8 * ((fit + LANES * responses) * size + slot))
            waiting += 1
        if waiting == LANES or (waiting > 0 and segment == len(starts) - 1):
            for field in (START, LENGTH):
                ranges[field] = select(lane_numbers() < waiting, ranges[field], 0.0)
            load_states(state, columns, stored, fits, 0 if fresh else waiting)
            add_ranges(state, work.tile, span(table), predictors, response, positions, ranges, is_packed)
            found |= has_listed_extreme(state, columns, span(listed))
            store_lanes(state, size, stored, fits, waiting)
            waiting = 0
    return read_digest(work.tile, columns), found
