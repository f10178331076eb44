"""The predictors' sums over the rows that each response has, for responses with gaps.

Each row's products are taken once, and split into a part on a common grid, whose sums are exact, and a small
remainder. A response then costs two plain additions for each product of a row that it lacks, or of a row that
it has if those are fewer. Nothing is subtracted across panels.

Products are packed: in the order of a state, `LANES` to a `Wide`, and followed by the count and the logarithm
of the weight.
"""

import math

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.tile import BOUND, COLUMN, MAX_STEPS, WEIGHTS, steps_for
from fastreg.kernels.simd import (
    LANES,
    Mask,
    Span,
    Vec,
    Wide,
    bits_set,
    clear_flags,
    doubles,
    fma,
    lane,
    leading,
    lowest_bit,
    pair,
    select,
    splat,
    staged,
    transpose,
    wides,
)
from fastreg.kernels.sums.state import COUNT, LOG_WEIGHTS, extent_of, products, scale_of

_WORD = 64  # rows whose flags fit one integer
_AT_ONCE = 4  # vectors that are summed in one loop
_TOTAL = MAX_STEPS  # the row of a table that has the sums of the others
TABLE_ROWS = MAX_STEPS + 1
# A response's own sums of squares may be so much smaller than a panel's, whose size sets their rounding.
_SMALLER_AT_MOST = 256.0


@staged
def packed_size(terms: int) -> int:
    """In vectors, and a multiple of `_AT_ONCE`."""
    return (steps_for((terms * (terms + 1) >> 1) + 2) * 2 + (_AT_ONCE - 1)) & -_AT_ONCE


@inner
def _split_products(
    packed: Span[Vec], panel: Span[Vec], terms: int, step: int, logarithms: Vec, size: int
) -> None:
    """Fill squares of `packed`, high and low in turn, with a vector of rows for each product."""
    for slot in range(size * LANES):
        packed[slot] = splat(0.0)
    weights = panel[WEIGHTS + step]
    place = 0
    for first in range(terms):
        plain = panel[first * COLUMN + step]
        value = plain * weights
        lost = fma(plain, weights, -value)
        for second in range(first + 1):
            other = panel[second * COLUMN + step]
            bias = panel[first * COLUMN + BOUND] * panel[second * COLUMN + BOUND] * 4.0
            high = fma(value, other, bias) - bias
            packed[_slot_of(place)] = high
            packed[_slot_of(place) + LANES] = fma(lost, other, fma(value, other, -high))
            place += 1
    packed[_slot_of(place)] = panel[step]
    packed[_slot_of(place + 1)] = logarithms


@staged
def _slot_of(place: int) -> int:
    return place + (place & -LANES)


@linked
def tabulate(
    table: Span[Vec],
    squares: Span[Vec],
    panel: Span[Vec],
    head: Span[Vec],
    terms: int,
    used: int,
    weighted: bool,
) -> None:
    """Fill a table with the packed products of each of a panel's rows, and with their total."""
    size = packed_size(terms)
    logarithms = panel + terms * COLUMN
    scale = lane(scale_of(extent_of(head, 0)), 0)
    for step in range(steps_for(used)):
        logarithms[step] = splat(0.0)
    for row in range(used if weighted else 0):
        doubles(logarithms)[row] = math.log(doubles(panel + WEIGHTS)[row] / scale)
    totals = table + _TOTAL * size
    for slot in range(size):
        totals[slot] = splat(0.0)
    for step in range(steps_for(used)):
        _split_products(squares, panel, terms, step, logarithms[step], size)
        for slot in range(size):
            square = squares + slot * LANES
            transpose(square)
            total = splat(0.0)
            for index in range(LANES):
                table[(step * LANES + index) * size + slot] = square[index]
                total += square[index]
            totals[slot] += total


@linked
def add_own_rows(sums: Span[Vec], table: Span[Vec], size: int, present: Span, index: int, used: int) -> None:
    """Add to packed sums the rows of a table in which one lane is present."""
    early = clear_flags(present, 1 << index, used)
    late = clear_flags(present + _WORD, 1 << index, used - _WORD) if used > _WORD else 0
    gaps = bits_set(early) + bits_set(late)
    if gaps == used:
        return
    by_gaps = 2 * gaps <= used
    if not by_gaps:
        early ^= _first_bits(used)
        late ^= _first_bits(used - _WORD)
    for slot in range(0, size, _AT_ONCE):
        first = second = third = fourth = splat(0.0)
        for word in range(2):
            flags = late if word else early
            while flags:
                row = table + ((word * _WORD + lowest_bit(flags)) * size + slot)
                first += row[0]
                second += row[1]
                third += row[2]
                fourth += row[3]
                flags &= flags - 1
        if by_gaps:
            totals = table + (_TOTAL * size + slot)
            first = totals[0] - first
            second = totals[1] - second
            third = totals[2] - third
            fourth = totals[3] - fourth
        wides(sums + slot)[0] += pair(first, second)
        wides(sums + slot)[1] += pair(third, fourth)


@inner
def _first_bits(count: int) -> int:
    return -1 if count >= _WORD else (1 << max(count, 0)) - 1


@inner
def _unpacked(squares: Span[Vec], place: int) -> Wide:
    return pair(squares[_slot_of(place)], squares[_slot_of(place) + LANES])


@linked
def unpack(state: Span[Vec], terms: int, sums: Span[Vec], squares: Span[Vec], has_gaps: Vec) -> None:
    """Give the lanes with gaps their own packed sums, which lie one after another."""
    size = packed_size(terms)
    for slot in range(size):
        for index in range(LANES):
            squares[slot * LANES + index] = sums[index * size + slot]
        transpose(squares + slot * LANES)
    is_own = has_gaps > 0.0
    place = 0
    for first in range(terms):
        halves = extent_of(state, first) + 2
        for second in range(first + 1):
            for half in range(2):
                own = squares[_slot_of(place) + half * LANES]
                halves[2 * second + half] = select(is_own, own, halves[2 * second + half])
            place += 1
    state[COUNT] = select(is_own, leading(_unpacked(squares, place)), state[COUNT])
    state[LOG_WEIGHTS] = select(is_own, leading(_unpacked(squares, place + 1)), state[LOG_WEIGHTS])


@inner
def varies_too_little(state: Span[Vec], terms: int, norms: Span[Vec]) -> Mask:
    """Lanes whose own rows vary much less in some predictor, or weigh much less, than the largest panel.

    Their sums could be swamped by a wild value in a row that they lack, or be left a little short of zero
    where the predictor is stuck in the rows that they have.
    """
    weight = leading(products(state, 0)[0])
    found = ~(weight * _SMALLER_AT_MOST >= norms[0] * norms[0])
    for column in range(1, terms):
        sums = products(state, column)
        variation = leading(sums[column]) - leading(sums[0]) * leading(sums[0]) / weight
        found |= ~(variation * _SMALLER_AT_MOST >= norms[column] * norms[column])
    return found
