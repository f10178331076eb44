"""The elimination of one wide fit. A block of its columns takes the lanes, which would otherwise stand idle.

The arithmetic is that of `factor.py`, in the same order, so the results have the same bits. Finished columns
are also kept as plain pairs of floats, which are read once for each block.
"""

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.tile import steps_for
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    Wide,
    doubles,
    gather_lanes,
    integers,
    pair,
    plus_product,
    splat,
    splat_pair,
    staged,
    tidied,
    wides,
)
from fastreg.kernels.sums.state import products, state_size

WIDE = 24  # columns; fewer do not repay the copying


@staged
def _block_size(columns: int) -> int:
    """Where each lane's sums lie in the state, and its remainders, ratios and multiples."""
    return columns * 6 + 1


@staged
def room_for_one_fit(columns: int) -> int:
    """For a block, and a square of pairs. Row `i` has column `i`'s sums, then its multiple in each later."""
    return _block_size(columns) + steps_for(columns * columns * 2)


@inner
def _in_all_lanes(values: Span[Wide], lane: int) -> Wide:
    return pair(splat(doubles(values)[lane]), splat(doubles(values)[LANES + lane]))


@inner
def _keep_first_lane(kept: Span[float], values: Span[Wide]) -> None:
    kept[0] = doubles(values)[0]
    kept[1] = doubles(values)[LANES]


@inner
def _plus_ratios_times(running: Wide, ratios: Span[Wide], row: Span[float], first: int, end: int) -> Wide:
    for index in range(first, end):
        running = plus_product(running, ratios[index], splat_pair(row, index))
    return running


@linked
def eliminate_one_fit(
    state: Span[Vec],
    factor: Span[Vec],
    inverses: Span[Vec],
    spacing: int,
    room: Span[Vec],
    columns: int,
    column: int,
) -> None:
    """Remove the earlier columns from one, in the first lane. Their inverse pivots lie `spacing` apart."""
    offsets = integers(room)
    remainders = wides(room + 1)
    ratios = remainders + columns
    pending = ratios + columns  # the multiples, as loose sums
    square = doubles(room + _block_size(columns))
    width = 2 * columns
    # The response starts a block, since it may come again with the same predictors.
    lane = 0 if column == columns - 1 else column % LANES
    if not lane:
        for index in range(LANES):
            offsets[index] = (state_size(min(column + index, columns - 1)) + 2) * LANES
    for earlier in range(column - 1 if lane else 0, column):
        halves = doubles(state + 2 * earlier)
        start = pair(gather_lanes(halves, offsets), gather_lanes(halves + LANES, offsets))
        remainders[earlier] = tidied(_plus_ratios_times(start, ratios, square + earlier * width, 0, earlier))
        inverse = _in_all_lanes(wides(inverses + earlier * spacing), 0)
        ratios[earlier] = pending[earlier] = -(remainders[earlier] * inverse)

    sums = products(state, column)
    multiples = products(factor, column)
    squares = _in_all_lanes(sums + column, 0)
    for index in range(column):
        row = square + index * width
        first = max(column - 1 if lane else 0, index + 1)
        pending[index] = _plus_ratios_times(pending[index], ratios, row, first, column)
        squares = plus_product(squares, ratios[index], remainders[index])
        sums[index] = _in_all_lanes(remainders + index, lane)
        multiples[index] = tidied(_in_all_lanes(pending + index, lane))
        _keep_first_lane(square + (column * width + 2 * index), sums + index)
        _keep_first_lane(row + 2 * column, multiples + index)
    sums[column] = tidied(squares)
    sums[column] = _in_all_lanes(sums + column, lane)
