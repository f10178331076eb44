"""Sums for windows that all hold one row, their anchor.

A window's sums are those from its start up to a cut, which run backwards, plus those from the cut to its end,
which run forwards. So a row is added twice, whatever the windows' length. Values are taken about the anchor's,
exactly, as double-doubles.

The lanes hold different sums of one row or window: the products in a state's order, and then the count.
A square is `LANES` of those for each of `LANES` rows or windows, the high halves before the low.
"""

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.columns import ABSENT, KIND
from fastreg.kernels.load.reading import load_run
from fastreg.kernels.load.tile import COLUMN, FINE_DIGITS, HAS_FINE, TILE_ROWS, WEIGHTS, steps_for
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    Wide,
    doubles,
    keep,
    loose_sum,
    pair,
    select,
    splat,
    staged,
    transpose,
    vecs,
    wide,
    wides,
)

RUN = 16 * LANES  # rows whose running sums are held at a time
SQUARE = 2 * LANES
_LOG_LANES = LANES.bit_length() - 1

# What a kernel notes of its reading: the positions that the tile holds, and the end of those that it may.
HELD_START, HELD_END, LIMIT = range(3)


@staged
def squares_for(columns: int) -> int:
    """How many squares hold all the sums."""
    return steps_for((columns * (columns + 1) >> 1) + 1)


@staged
def place_of(index: int, squares: int) -> int:
    """Where a row or window has its first sums, if each `LANES` of them have so many squares."""
    return (index >> _LOG_LANES) * squares * SQUARE + (index & (LANES - 1))


@staged
def slot_of(number: int) -> int:
    """Where a sum lies while the lanes hold rows or windows."""
    return place_of(number, 1)


@staged
def sum_at(sums: Span[Vec], place: int) -> Wide:
    return pair(sums[place], sums[place + LANES])


@staged
def store_sum(target: Span[Vec], value: Wide) -> None:
    target[0], target[LANES] = value.high, value.low


@linked
def hold(
    tile: Span[Vec],
    held: Span[int],
    table: Span[int],
    columns: int,
    order: Span[int],
    first: int,
    end: int,
    earliest: int,
) -> int:
    """Have some positions in the tile, with as many of those from `earliest` on as fit. Returns their offset."""
    if first < held[HELD_START] or end > held[HELD_END]:
        start = held[HELD_START] = max(earliest, end - TILE_ROWS)
        held[HELD_END] = min(start + TILE_ROWS, held[LIMIT])
        load_run(tile, table, columns - 2, 0, order, start, held[HELD_END] - start)
    return first - held[HELD_START]


@linked
def multiply_rows(
    run: Span[Vec],
    centred: Span[Vec],
    tile: Span[Vec],
    table: Span[int],
    shifts: Span[float],
    columns: int,
    offset: int,
    count: int,
) -> None:
    """Write the products of some of the tile's rows."""
    weighted = table[KIND] != ABSENT
    spacing = squares_for(columns) * SQUARE
    steps = steps_for(count)
    rows = vecs(doubles(tile) + offset)
    values = wides(centred)
    number = 0
    for column in range(columns):
        source, own = rows + column * COLUMN, values + column * (RUN // LANES)
        shift = splat(shifts[column])
        has_fine = column > 0 and doubles(tile + column * COLUMN + HAS_FINE)[0] > 0.0
        for step in range(steps):
            value = wide(source[step]) - shift
            own[step] = keep(rows[step] > 0.0, value + source[FINE_DIGITS + step] if has_fine else value)
        for other in range(column + 1):
            target, others = run + slot_of(number), values + other * (RUN // LANES)
            for step in range(steps):
                product = own[step] * others[step]
                if weighted:
                    product *= select(rows[step] > 0.0, rows[WEIGHTS + step], 0.0)
                store_sum(target + step * spacing, product)
            number += 1
    for step in range(steps):
        squares = run + step * spacing
        store_sum(squares + slot_of(number), wide(rows[step]))
        for spare in range(number + 1, spacing // 2):
            store_sum(squares + slot_of(spare), wide(0.0))
        for half in range(0, spacing, LANES):
            transpose(squares + half)


@inner
def accumulate_run(
    run: Span[Vec], carried: Span[Vec], squares: int, first: int, count: int, way: int
) -> None:
    """Replace each row's products by their running sums, from row `first` and in either direction."""
    for square in range(squares):
        own = run + square * SQUARE
        running = sum_at(carried, square * SQUARE)
        for index in range(count):
            place = place_of(first + way * index, squares)
            running = loose_sum(running, sum_at(own, place))
            store_sum(own + place, running)
        store_sum(carried + square * SQUARE, running + splat(0.0))
