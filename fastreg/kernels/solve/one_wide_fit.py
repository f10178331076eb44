"""The elimination of one wide fit, with its columns across the lanes, which would otherwise stand idle.

The arithmetic is that of `factor.py`, in the same order, so the results have the same bits.
"""

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.tile import steps_for
from fastreg.kernels.simd import LANES, Span, Vec, Wide, doubles, pair, splat, staged, wide, wides

WIDE = 24  # columns; fewer do not repay packing them


@staged
def _row_size(columns: int) -> int:
    return steps_for(columns + 1)


@staged
def packed_size(columns: int) -> int:
    """A packed row of sums and one of multiples for each column, and a further row of sums."""
    return _row_size(columns) * (columns * 4 + 2)


@inner
def _get(row: Span[Wide], index: int) -> Wide:
    halves = doubles(row + index // LANES) + index % LANES
    return pair(splat(halves[0]), splat(halves[LANES]))


@inner
def _put(row: Span[Wide], index: int, value: Span[Wide]) -> None:
    """Store the first lane of `value[0]`."""
    halves = doubles(row + index // LANES) + index % LANES
    halves[0], halves[LANES] = doubles(value)[0], doubles(value)[LANES]


@linked
def eliminate_one_fit(
    sums: Span[Wide],
    multiples: Span[Wide],
    inverses: Span[Vec],
    spacing: int,
    memory: Span[Vec],
    columns: int,
    column: int,
) -> None:
    """Remove the earlier columns from one, in the first lane. Their inverse pivots lie `spacing` apart."""
    size = _row_size(columns)
    last = column // LANES
    row = wides(memory)
    crossing = row + size  # each earlier column's sums with the later ones
    all_multiples = crossing + columns * size
    own_multiples = all_multiples + column * size
    for block in range(last + 1):
        row[block] = own_multiples[block] = wide(0.0)
    first_new = 0 if column % LANES == 0 else column  # a new block is cleared for every earlier column
    for earlier in range(first_new, column + 1):
        crossing[earlier * size + last] = wide(0.0)
    for index in range(column + 1):
        _put(row, index, sums + index)
    _put(own_multiples, column, multiples + column)
    for earlier in range(column):
        sums[earlier] = _get(row, earlier)
        ratio = -(sums[earlier] * _get(wides(inverses + earlier * spacing), 0))
        _put(crossing + earlier * size, column, sums + earlier)
        for block in range(earlier // LANES, last + 1):
            row[block] += ratio * crossing[earlier * size + block]
        for block in range(earlier // LANES + 1):
            own_multiples[block] += ratio * all_multiples[earlier * size + block]
    sums[column] = _get(row, column)
    for index in range(column):
        multiples[index] = _get(own_multiples, index)
