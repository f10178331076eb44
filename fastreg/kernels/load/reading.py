"""Filling a tile from the input.

Rows are reached by position. An `order` maps positions to rows; if it is null they are the same.
"""

import numpy as np

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.columns import (
    ABSENT,
    ADDRESS,
    FLOAT64,
    INDICATOR,
    KIND,
    MULTIPLIER,
    PARAMETER,
    STRIDE,
    TICKS,
    adjacent_columns,
    column_for,
    column_of,
    copy_run,
    decode_levels,
    decode_ticks,
    gather,
    item_size,
    memory_of,
    multiplied,
)
from fastreg.kernels.load.tile import (
    COLUMN,
    DIGEST,
    HAS_FINE,
    LOWEST,
    WEIGHTS,
    exclude_gaps,
    listed_rows,
    look_ahead,
    rescan,
    scan,
    steps_for,
)
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    address,
    any_lane,
    bytes_at,
    doubles,
    gather_lanes,
    integers,
    lane_numbers,
    load_square,
    select,
    span,
    splat,
    transpose,
    vecs,
)

SCATTERED = -1  # stands for a first row if the rows are not consecutive, and so are in the tile's list


@inner
def list_run(tile: Span[Vec], order: Span[int], first: int, count: int) -> None:
    """List consecutive positions. The last one pads the last step."""
    rows = listed_rows(tile)
    padded = steps_for(count) * LANES
    for index in range(count):
        rows[index] = first + index
    for index in range(count, padded):
        rows[index] = first + count - 1
    follow_order(rows, order, padded)


@inner
def follow_order(positions: Span[int], order: Span[int], count: int) -> None:
    """Turn positions into rows."""
    if address(order):
        for index in range(count):
            positions[index] = order[positions[index]]


@inner
def _gather_words(column: Span[Vec], memory: Span, rows: Span[int], steps: int) -> None:
    for first in range(0, steps, LANES):
        square = rows + first * LANES
        broken = int(first + LANES > steps)  # not zero unless each lane has a run of consecutive rows
        if not broken:
            for index in range(LANES * (LANES - 1)):
                broken |= square[index + LANES] - square[index] - 1
        if broken:
            for step in range(first, min(first + LANES, steps)):
                column[step] = gather_lanes(doubles(memory), rows + step * LANES)
        else:
            for index in range(LANES):
                column[first + index] = vecs(memory + 8 * square[index])[0]
            transpose(column + first)


@linked
def load_column(column: Span[Vec], source: Span[int], start: int, rows: Span[int], count: int) -> bool:
    """Load consecutive rows from `start`, or else the listed ones. True if any value is missing."""
    steps = steps_for(count)
    column[HAS_FINE] = splat(source[KIND] == TICKS)
    if start == SCATTERED and source[STRIDE] == item_size(source) == 8:
        _gather_words(column, memory_of(source, 1), rows, steps)
    elif start == SCATTERED or source[STRIDE] != item_size(source):
        gather(source, rows, steps * LANES, doubles(column), 1)
    elif source[KIND] == FLOAT64 and count == steps * LANES:
        return scan(column, memory_of(source, 1) + start * 8, 8 * LANES, steps)
    else:
        copy_run(source, start, count, column)
    if source[KIND] == TICKS:
        decode_ticks(column, steps, splat(source[PARAMETER]))
    elif source[KIND] == INDICATOR:
        decode_levels(column, steps, float(source[PARAMETER]))
        for index in range(count if source[MULTIPLIER] else 0):
            row = rows[index] if start == SCATTERED else start + index
            doubles(column)[index] = multiplied(doubles(column)[index], source, row)
    return rescan(column, steps)


@inner
def _load_adjacent(column: Span[Vec], source: Span[int], width: int, rows: Span[int], steps: int) -> bool:
    """Load columns of a row-major matrix."""
    memory = memory_of(source, width)
    stride, size = source[STRIDE], item_size(source)
    gaps = False
    for first in range(0, width, LANES):
        target = column + first * COLUMN
        part = memory + first * size
        for step in range(steps):
            load_square(target + step, COLUMN, part, rows + step * LANES, stride, size, width - first)
        for index in range(min(LANES, width - first)):
            target[index * COLUMN + HAS_FINE] = splat(0.0)
            gaps |= rescan(target + index * COLUMN, steps)
    return gaps


@inner
def _expect(column: Span[Vec], source: Span[int], width: int, row: int, steps: int) -> None:
    """Share out the memory of the next tile, which starts at `row`, among some adjacent columns."""
    spacing = LANES * source[STRIDE] // width
    for index in range(width):
        start = source[ADDRESS] + row * source[STRIDE] + index * steps * spacing
        look_ahead(column + index * COLUMN, start, spacing, steps)


@linked
def load_tile(
    tile: Span[Vec],
    table: Span[int],
    predictors: int,
    response: int,
    start: int,
    count: int,
    lengths: Vec,
    following: int,
) -> bool:
    """Fill a tile, of whose steps each lane uses its first `lengths`. True if any row is unused.

    The rows are consecutive from `start`, unless that is `SCATTERED`. The next tile is expected to start at
    row `following`. For the weights and predictors alone, pass `~response`.
    """
    steps = steps_for(count)
    rows = listed_rows(tile)
    is_listed = start == SCATTERED
    masked = any_lane(lengths <= steps - 1)
    for step in range(steps):
        tile[step] = select(lengths > step, 1.0, 0.0)
    end = predictors + 1 if response < 0 else predictors + 2
    end_of_adjacent = end if response == 0 else predictors + 1  # the first response may lie beside them
    index = 1 if table[KIND] == ABSENT else 0
    while index < end:
        source = column_of(table, index if index <= predictors else index + response)
        column = tile + index * COLUMN
        width = max(adjacent_columns(source, end_of_adjacent - index), 1) if index else 1
        source = column_for(source, max(response, ~response))
        if not is_listed and (width > 1 or source[STRIDE] != item_size(source)):
            list_run(tile, no_order(), start, count)
            is_listed = True
        if following != SCATTERED:
            _expect(column, source, width, following, steps)
        if index == 0:
            masked |= _load_weights(tile, tile + (predictors + 2) * COLUMN, source, start, count)
        elif (
            _load_adjacent(column, source, width, rows, steps)
            if width > 1
            else load_column(column, source, start, rows, count)
        ):
            masked = True
            for offset in range(width):
                exclude_gaps(tile, tile, column + offset * COLUMN, steps)
        index += width
    return masked


@inner
def _load_weights(tile: Span[Vec], spare: Span[Vec], source: Span[int], start: int, count: int) -> bool:
    """Load the weights by way of the spare column. True if any row has none, or a weight of zero."""
    own_digest = spare[DIGEST]  # if only predictors are loaded, this may be the responses' column
    spare[DIGEST] = tile[DIGEST]
    gaps = load_column(spare, source, start, listed_rows(tile), count)
    tile[DIGEST], spare[DIGEST] = spare[DIGEST], own_digest
    for step in range(steps_for(count)):
        tile[WEIGHTS + step] = spare[step]
        tile[step] = select(spare[step] > 0.0, tile[step], 0.0)
    return gaps | any_lane(spare[LOWEST] <= 0.0)


@inner
def load_run(
    tile: Span[Vec],
    table: Span[int],
    predictors: int,
    response: int,
    order: Span[int],
    first: int,
    count: int,
) -> bool:
    """Fill a tile with `count` consecutive positions, across the lanes and then down the steps."""
    start = first
    following = first + count
    if address(order):
        list_run(tile, order, first, count)
        start = following = SCATTERED
    lengths = (count - lane_numbers()) / LANES  # a lane uses the steps below this
    return load_tile(tile, table, predictors, response, start, count, lengths, following)


@inner
def no_order() -> Span[int]:
    return integers(bytes_at(0, 0, 0))


@inner
def order_in(order: np.ndarray) -> Span[int]:
    return span(order) if len(order) else no_order()
