"""States for many responses that share their predictors, one response in each lane.

The predictors' sums are taken once. A strip of `LANES` responses borrows them until it meets a missing
value; from then on it keeps its own, over its own rows. Nothing is ever subtracted.
"""

import numpy as np

from fastreg.kernels.columns import (
    ABSENT,
    FLOAT64,
    KIND,
    PARAMETER,
    STRIDE,
    TICKS,
    adjacent_columns,
    column_of,
    decode_ticks,
    gather,
    item_size,
    load_items,
    memory_across,
    memory_of,
)
from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.products import add_products
from fastreg.kernels.simd import LANES, Span, Vec, any_lane, doubles, integers, span, splat, transpose
from fastreg.kernels.state import (
    COUNT,
    HIGH,
    LOW,
    aligned,
    clear,
    copy,
    limits,
    padded_size,
    products,
    state_size,
    store_lanes,
    widen,
)
from fastreg.kernels.tile import (
    COLUMN,
    FINE,
    HAS_FINE,
    MAX_STEPS,
    SCATTERED,
    exclude_gaps,
    load_tile,
    read_digest,
    rescan,
    reset_digest,
    scan,
    tile_size,
)
from fastreg.kernels.update import add_tile, centre


@inner
def _load_strip(
    column: Span[Vec], source: Span[int], width: int, start: int, rows: Span[int], steps: int
) -> bool:
    """Load `width` responses into the lanes of a column. True if any value is missing."""
    column[HAS_FINE] = splat(0.0)
    if adjacent_columns(source, width) == width > 1:
        memory, stride, size = memory_across(source, width), source[STRIDE], item_size(source)
        if start != SCATTERED and width == LANES and source[KIND] == FLOAT64:
            return scan(column, memory + start * stride, stride, steps)
        for step in range(steps):
            column[step] = load_items(memory + rows[step] * stride, size, width)
        return rescan(column, steps)
    contiguous = start != SCATTERED
    for index in range(width):
        response = column_of(source, index)
        contiguous &= response[STRIDE] == item_size(response)
        doubles(column + HAS_FINE)[index] = response[PARAMETER] if response[KIND] == TICKS else 0
    for index in range(LANES):
        response = column_of(source, min(index, width - 1))
        if contiguous:
            size = item_size(response)
            memory = memory_of(response) + start * size
            for step in range(0, steps, LANES):
                column[step + index] = load_items(memory + step * size, size, steps - step)
        else:
            gather(response, rows, steps, doubles(column) + index, LANES)
        doubles(column + HAS_FINE)[index] = doubles(column + HAS_FINE)[min(index, width - 1)]
    for step in range(0, steps if contiguous else 0, LANES):
        transpose(column + step, 1)
    if any_lane(column[HAS_FINE] > 0.0):
        decode_ticks(column, column + FINE, steps, column[HAS_FINE])
    return rescan(column, steps)


@inner
def _follow(state: Span[Vec], shared_before: Span[Vec], shared: Span[Vec], columns: int) -> None:
    """Move a borrowing strip's sums to the shared state's new shifts. That takes only its first moments."""
    state[COUNT] = shared_before[COUNT]
    for index in range(columns - 1):
        extent, before = limits(state, index), limits(shared_before, index)
        extent[LOW], extent[HIGH] = before[LOW], before[HIGH]
        products(state, index)[0] = products(shared_before, index)[0]
    for index in range(columns - 1):
        widen(state, columns, index, limits(shared, index)[LOW], limits(shared, index)[HIGH])


def responses_scratch(columns: int, responses: int) -> int:
    strips = -(-responses // LANES)
    return 3 * tile_size(columns) + (strips + 2) * padded_size(columns) + 2 * MAX_STEPS + strips + 1


@entry(
    reads("int64", 2), INT, INT, INT, reads("int64"), reads("int64"), reads("int64"), reads("int64"),
    writes("float64", 2), writes("float64"),
)  # fmt: skip
def add_responses(
    table: np.ndarray,
    predictors: int,
    first_response: int,
    end_response: int,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    targets: np.ndarray,
    states: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Write the states of each segment for a range of responses. Returns a digest of the rows read."""
    columns, responses, ordered = predictors + 2, len(table) - predictors - 1, len(order) > 0
    last, size, weighted = columns - 1, padded_size(columns), table[0, KIND] != ABSENT
    strips = (end_response - first_response + LANES - 1) // LANES
    loaded = aligned(scratch)
    shared_tile, own_tile = loaded + tile_size(columns), loaded + 2 * tile_size(columns)
    shared = own_tile + tile_size(columns)
    shared_before, strip_states = shared + size, shared + 2 * size
    rows = integers(strip_states + strips * size)
    repeated_rows = rows + MAX_STEPS * LANES
    slots = repeated_rows + MAX_STEPS * LANES
    borrows = slots + LANES
    reset_digest(loaded, columns)
    reset_digest(shared_tile, columns)

    for segment in range(len(starts)):
        clear(shared, last)
        for strip in range(strips):
            clear(strip_states + strip * size, columns)
            borrows[strip] = 1
        for first in range(starts[segment], ends[segment], MAX_STEPS):
            steps = min(MAX_STEPS, ends[segment] - first)
            start = SCATTERED if ordered else first
            for step in range(steps):
                rows[step] = order[first + step] if ordered else first + step
                for index in range(LANES):
                    repeated_rows[step * LANES + index] = rows[step]
            masked = load_tile(
                loaded, span(table), predictors, -1, SCATTERED, repeated_rows, steps * LANES, splat(steps)
            )
            copy(shared_before, shared, state_size(last))
            copy(shared_tile, loaded, steps)
            add_tile(shared, loaded, shared_tile, last, steps, masked, weighted)

            for strip in range(strips):
                state, response = strip_states + strip * size, first_response + strip * LANES
                source, width = column_of(span(table), last + response), min(LANES, end_response - response)
                if borrows[strip]:
                    column = shared_tile + last * COLUMN
                    if not _load_strip(column, source, width, start, rows, steps):
                        _follow(state, shared_before, shared, columns)
                        centre(state, columns, last, column, shared_tile, steps, masked, weighted)
                        add_products(state, shared_tile, weighted, last, columns, steps)
                        continue
                    copy(state, shared_before, state_size(last))
                    borrows[strip] = 0
                column = loaded + last * COLUMN
                _load_strip(column, source, width, start, rows, steps)
                exclude_gaps(own_tile, loaded, column, steps)
                add_tile(state, loaded, own_tile, columns, steps, True, weighted)

        for strip in range(strips):
            state, response = strip_states + strip * size, first_response + strip * LANES
            if borrows[strip]:
                copy(state, shared, state_size(last))
            for index in range(LANES):
                slots[index] = targets[segment] * responses + response + index
            store_lanes(state, state_size(columns), span(states), slots, min(LANES, end_response - response))
    return read_digest(loaded, columns) ^ read_digest(shared_tile, columns)
