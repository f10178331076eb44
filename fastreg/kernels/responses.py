"""States for many responses that share their predictors, one response in each lane.

The predictors' sums are taken once. A strip of `LANES` responses borrows them until it meets a missing
value; from then on it keeps its own, over its own rows. Nothing is ever subtracted.
"""

import numpy as np

from fastreg.kernels.columns import (
    ABSENT,
    ADDRESS,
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
from fastreg.kernels.loading import SCATTERED, load_tile, order_in
from fastreg.kernels.products import add_products
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    address,
    any_lane,
    bits,
    doubles,
    integers,
    span,
    splat,
    transpose,
    whole_numbers,
)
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
    ahead,
    exclude_gaps,
    listed_rows,
    new_tile,
    read_digest,
    rescan,
    scan,
    tile_size,
)
from fastreg.kernels.update import add_tile, centre


@inner
def _load_strip(
    column: Span[Vec], source: Span[int], width: int, by_rows: bool, start: int, rows: Span[int], steps: int
) -> bool:
    """Load `width` responses into the lanes of a column. True if any value is missing."""
    column[HAS_FINE] = splat(0.0)
    if width > 1 and (by_rows or adjacent_columns(source, width) == width):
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
        transpose(column + step)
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


@inner
def _expect(column: Span[Vec], source: Span[int], count: int, strip: int, row: int, by_rows: bool) -> None:
    """Choose a strip's share of what is read next, given `count` responses and the row after this tile."""
    upcoming, strips = ahead(column), (count + LANES - 1) // LANES
    if by_rows:  # memory serves a few whole rows faster than a short piece of many
        lines = (count * item_size(source) + 63) // 64 + 1
        rows = min((MAX_STEPS + strips - 1) // strips, MAX_STEPS // lines + 1)
        for place in range(min(rows * lines, MAX_STEPS) // lines):
            start = source[ADDRESS] + (row + strip * rows + place) * source[STRIDE]
            for line in range(lines):
                upcoming[place * lines + line] = start + 64 * line
    else:
        for index in range(LANES):
            response = column_of(source, min(strip * LANES + index, count - 1))
            for line in range(MAX_STEPS // LANES):
                upcoming[index * (MAX_STEPS // LANES) + line] = (
                    response[ADDRESS] + (row + line * LANES) * response[STRIDE]
                )


@inner
def _load_predictors(
    tile: Span[Vec],
    table: Span[int],
    predictors: int,
    order: Span[int],
    first: int,
    steps: int,
    rows: Span[int],
) -> bool:
    """Put the same rows in every lane, and list them once each in `rows`."""
    for step in range(steps):
        rows[step] = order[first + step] if address(order) else first + step
        bits(listed_rows(tile))[step] = whole_numbers(splat(rows[step]))
    return load_tile(tile, table, predictors, -1, SCATTERED, steps * LANES, splat(steps), SCATTERED)


def responses_scratch(columns: int, responses: int) -> int:
    strips = -(-responses // LANES)
    return 3 * tile_size(columns) + (strips + 2) * padded_size(columns) + MAX_STEPS + strips + 1


@entry(
    reads("int64", 2), INT, INT, INT, reads("int64"), reads("int64"), reads("int64"), writes("float64", 2),
    writes("float64"),
)  # fmt: skip
def add_responses(
    table: np.ndarray,
    predictors: int,
    first_response: int,
    count: int,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    states: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Write the states of each segment for `count` of the responses. Returns a digest of the rows read."""
    columns, last, responses = predictors + 2, predictors + 1, len(table) - predictors - 1
    size, weighted, strips = padded_size(columns), table[0, KIND] != ABSENT, (count + LANES - 1) // LANES
    memory, room, sources = (
        aligned(scratch),
        tile_size(columns),
        column_of(span(table), last + first_response),
    )
    loaded, shared_tile = new_tile(memory, columns), new_tile(memory + room, columns)
    own_tile, shared = new_tile(memory + 2 * room, columns), memory + 3 * room
    shared_before, strip_states = shared + size, shared + 2 * size
    rows = integers(strip_states + strips * size)
    slots, borrows = rows + MAX_STEPS, rows + (MAX_STEPS + LANES)
    by_rows = adjacent_columns(sources, count) == count

    for segment in range(len(starts)):
        clear(shared, last)
        for strip in range(strips):
            clear(strip_states + strip * size, columns)
            borrows[strip] = 1
        for first in range(starts[segment], ends[segment], MAX_STEPS):
            steps, start = min(MAX_STEPS, ends[segment] - first), SCATTERED if len(order) else first
            masked = _load_predictors(loaded, span(table), predictors, order_in(order), first, steps, rows)
            copy(shared_before, shared, state_size(last))
            copy(shared_tile, loaded, steps)
            add_tile(shared, loaded, shared_tile, last, steps, masked, weighted)

            for strip in range(strips):
                state, source = strip_states + strip * size, column_of(sources, strip * LANES)
                width = min(LANES, count - strip * LANES)
                if start != SCATTERED:
                    _expect(loaded + last * COLUMN, sources, count, strip, first + steps, by_rows)
                if borrows[strip]:
                    column = shared_tile + last * COLUMN
                    if not _load_strip(column, source, width, by_rows, start, rows, steps):
                        _follow(state, shared_before, shared, columns)
                        centre(state, columns, last, column, shared_tile, steps, masked, weighted)
                        add_products(state, shared_tile, loaded, weighted, last, columns, steps)
                        continue
                    copy(state, shared_before, state_size(last))
                    borrows[strip] = 0
                column = loaded + last * COLUMN
                _load_strip(column, source, width, by_rows, start, rows, steps)
                exclude_gaps(own_tile, loaded, column, steps)
                add_tile(state, loaded, own_tile, columns, steps, True, weighted)

        for strip in range(strips):
            state = strip_states + strip * size
            if borrows[strip]:
                copy(state, shared, state_size(last))
            for index in range(LANES):
                slots[index] = segment * responses + first_response + strip * LANES + index
            store_lanes(state, state_size(columns), span(states), slots, min(LANES, count - strip * LANES))
    return read_digest(loaded, columns) * 3 + read_digest(shared_tile, columns)
