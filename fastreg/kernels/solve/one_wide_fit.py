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
    staged,
    tidied,
    wides,
)
from fastreg.kernels.sums.state import products, state_size

WIDE = 24  # columns; fewer do not repay the copying

# A block has where each lane's sums lie in the state. Then for each earlier column it has these three.
_REMAINDER, _RATIO, _MULTIPLE = range(3)
_FIELDS = 3


@staged
def _block_size(columns: int) -> int:
    return columns * (2 * _FIELDS) + 1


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
def _plus_ratios_times(running: Wide, block: Span[Wide], row: Span[float], first: int, end: int) -> Wide:
    for index in range(first, end):
        kept = pair(splat(row[2 * index]), splat(row[2 * index + 1]))
        running = plus_product(running, block[index * _FIELDS + _RATIO], kept)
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
    block = wides(room + 1)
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
        remainder = tidied(_plus_ratios_times(start, block, square + earlier * width, 0, earlier))
        own = block + earlier * _FIELDS
        own[_REMAINDER] = remainder
        own[_RATIO] = own[_MULTIPLE] = -(remainder * _in_all_lanes(wides(inverses + earlier * spacing), 0))

    sums = products(state, column)
    multiples = products(factor, column)
    squares = _in_all_lanes(sums + column, 0)
    for index in range(column):
        own = block + index * _FIELDS
        row = square + index * width
        first = max(column - 1 if lane else 0, index + 1)
        own[_MULTIPLE] = _plus_ratios_times(own[_MULTIPLE], block, row, first, column)
        squares = plus_product(squares, own[_RATIO], own[_REMAINDER])
        sums[index] = _in_all_lanes(own + _REMAINDER, lane)
        multiples[index] = tidied(_in_all_lanes(own + _MULTIPLE, lane))
        _keep_first_lane(square + (column * width + 2 * index), sums + index)
        _keep_first_lane(row + 2 * column, multiples + index)
    sums[column] = tidied(squares)
    sums[column] = _in_all_lanes(sums + column, lane)
