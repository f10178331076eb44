"""Sums for windows that all hold one row, their anchor.

A window's sums are those from its start up to a cut, which run backwards, plus those from the cut to its
end, which run forwards. So a row is added twice, whatever the windows' length. Values are taken about the
anchor's, exactly, as double-doubles.

The lanes hold different sums of one row or window: the products in a state's order, and then the count.
A square is such a vector for each of `LANES` windows, the high halves before the low.
"""

from fastreg.kernels.load.tile import COLUMN, FINE_DIGITS, WEIGHTS, steps_for
from fastreg.kernels.simd import (
    LANES,
    Span,
    Variable,
    Vec,
    Wide,
    doubles,
    keep,
    loose_sum,
    pair,
    repeat,
    select,
    splat,
    staged,
    vecs,
    wide,
)
from fastreg.kernels.simd.span import transposed
from fastreg.kernels.simd.staging import known

RUN = 16 * LANES  # rows whose running sums are held at a time
SQUARE = 2 * LANES
_LOG_LANES = LANES.bit_length() - 1


@staged
def squares_for(columns: int) -> int:
    """How many squares hold all the sums."""
    return steps_for((columns * (columns + 1) >> 1) + 1)


@staged
def place_of(index: int, squares: int) -> int:
    """Where a window has its first sums, if each `LANES` of them have so many squares."""
    return (index >> _LOG_LANES) * squares * SQUARE + (index & (LANES - 1))


@staged
def slot_of(number: int) -> int:
    """Where a sum lies while the lanes hold windows."""
    return place_of(number, 1)


@staged
def sum_at(sums: Span[Vec], place: int) -> Wide:
    return pair(sums[place], sums[place + LANES])


@staged
def store_sum(target: Span[Vec], value: Wide) -> None:
    target[0], target[LANES] = value.high, value.low


def _products(used: Vec, weights: Vec, values: list[Wide]) -> list[Wide]:
    """With rows in the lanes. The values and the weights are zero in those that are not used."""
    found = [wide(weights)]
    for place, value in enumerate(values):
        weighted = value * weights
        found += [weighted, *(weighted * other for other in values[: place + 1])]
    found.append(wide(used))
    return found + [wide(0.0)] * (-len(found) % LANES)


@staged
def sum_run(
    size: int,
    run: Span[Wide],
    tile: Span[Vec],
    shifts: Span[float],
    cut: int,
    way: int,
    count: int,
) -> None:
    """Continue the sums that start a run over the tile's rows, away from a cut. `size` must be a constant.

    The tile must have weights and fine digits, if only ones and zeros.
    """
    columns = known(size)
    squares = squares_for(columns)
    backwards = splat(way) < 0.0
    first = doubles(tile) + (cut + (way >> 1) * LANES)
    anchor = [splat(shifts[column]) for column in range(1, columns)]
    running = [Variable(run[square] + splat(0.0)) for square in range(squares)]
    with repeat(steps_for(count)) as step:
        rows = vecs(first + step * way * LANES)

        def outwards(values: Vec) -> Vec:
            return select(backwards, values.swapped(LANES - 1), values)

        used = outwards(rows[0])
        weights = select(used > 0.0, outwards(rows[WEIGHTS]), 0.0)
        values = []
        for column, shift in enumerate(anchor, 1):
            value = pair(outwards(rows[column * COLUMN]), outwards(rows[column * COLUMN + FINE_DIGITS]))
            values.append(keep(used > 0.0, value - shift))
        found = _products(used, weights, values)
        for square, sums in enumerate(running):
            own = found[square * LANES : (square + 1) * LANES]
            highs, lows = (
                transposed([each.high.ir for each in own]),
                transposed([each.low.ir for each in own]),
            )
            for row, product in enumerate(map(Wide, highs, lows), 1):
                sums.set(loose_sum(sums.get(), product))
                run[(step * LANES + row) * squares + square] = sums.get()
