"""The predictors' sums over the rows that each response has, for responses with gaps.

Products are split into a part on a common grid, whose sums are exact, and a small remainder. A response then
costs two plain additions for each product of a row that it lacks, or of a row that it has if those are fewer.
A table holds the products of the rows that any response needs. Nothing is subtracted across panels.

Products are packed: in the order of a state, `LANES` to a `Wide`, and followed by the count and the logarithm
of the weight.
"""

import math

from fastreg.kernels.jit import inlined, inner, linked
from fastreg.kernels.load.tile import BOUND, COLUMN, MAX_STEPS, WEIGHTS, listed_rows, steps_for
from fastreg.kernels.simd import (
    LANES,
    Int,
    Mask,
    Span,
    Vec,
    Wide,
    bits_set,
    clear_flags,
    doubles,
    fma,
    gather_lanes,
    lane,
    leading,
    lowest_bit,
    pair,
    select,
    splat,
    staged,
    transpose,
    vecs,
    wides,
)
from fastreg.kernels.simd.span import transposed
from fastreg.kernels.sums.state import COUNT, LOG_WEIGHTS, extent_of, products, scale_of

_WORD = 64  # rows whose flags fit one integer
_AT_ONCE = 4  # vectors that are summed in one loop
_TOTAL = MAX_STEPS  # the row of a table that has the sums of the others
TABLE_ROWS = MAX_STEPS + 1
# A panel's rows take only the first vectors of its columns, so further ones serve as working space.
_GATHERED = MAX_STEPS // LANES
_WEIGHTED = _GATHERED + 1
# A response's own sums of squares may be so much smaller than a panel's, whose size sets their rounding.
_SMALLER_AT_MOST = 256.0


@staged
def packed_size(terms: int) -> int:
    """In vectors, and a multiple of `_AT_ONCE`."""
    return (steps_for((terms * (terms + 1) >> 1) + 2) * 2 + (_AT_ONCE - 1)) & -_AT_ONCE


@inlined
def _split_products(packed: Span[Vec], panel: Span[Vec], terms: int, first_step: int, steps: int) -> None:
    """Fill squares of `packed`, high and low in turn, with each product's sums over some vectors of rows."""
    for slot in range(_slot_of(terms * (terms + 1) // 2 & -LANES), packed_size(terms) * LANES):
        packed[slot] = splat(0.0)  # the squares that the products do not fill
    rows = panel + first_step
    logarithms = rows + terms * COLUMN
    weighted = wides(panel + (terms * COLUMN + _WEIGHTED))
    place = 0
    for first in range(terms):
        for step in range(steps):
            plain, weights = rows[first * COLUMN + step], rows[WEIGHTS + step]
            weighted[step] = pair(plain * weights, fma(plain, weights, -(plain * weights)))
        for second in range(first + 1):
            bias = panel[first * COLUMN + BOUND] * panel[second * COLUMN + BOUND] * 4.0
            highs = lows = splat(0.0)
            for step in range(steps):
                value, lost = vecs(weighted + step)[0], vecs(weighted + step)[1]
                other = rows[second * COLUMN + step]
                high = fma(value, other, bias) - bias
                highs += high
                lows += fma(lost, other, fma(value, other, -high))
            packed[_slot_of(place)] = highs
            packed[_slot_of(place) + LANES] = lows
            place += 1
    count = logarithm = splat(0.0)
    for step in range(steps):
        count += rows[step]
        logarithm += logarithms[step]
    packed[_slot_of(place)] = count
    packed[_slot_of(place + 1)] = logarithm


@staged
def _slot_of(place: int) -> int:
    return place + (place & -LANES)


@inner
def _list_rows(rows: Span[int], early: int, late: int) -> int:
    """Returns how many there are. The last is repeated to fill a vector."""
    count = 0
    for word in range(2):
        flags = late if word else early
        while flags:
            rows[count] = word * _WORD + lowest_bit(flags)
            count += 1
            flags &= flags - 1
    for index in range(count, steps_for(count) * LANES):
        rows[index] = rows[count - 1]
    return count


@staged
def _store_rows(table: Span[Vec], rows: Span[int], size: int, square: Span[Vec]) -> None:
    for index, row in enumerate(transposed([square[index].ir for index in range(LANES)])):
        table[Int(rows[index]) * size] = row


@linked
def tabulate(
    table: Span[Vec], squares: Span[Vec], panel: Span[Vec], head: Span[Vec], terms: int, used: int,
    weighted: bool, early: int, late: int,
) -> None:  # fmt: skip
    """Fill a table with the total of a panel's packed products, and with those of the flagged rows.

    Flags beyond the `used` rows do not count.
    """
    size = packed_size(terms)
    logarithms = panel + terms * COLUMN
    scale = lane(scale_of(extent_of(head, 0)), 0)
    for step in range(steps_for(used)):
        logarithms[step] = splat(0.0)
    for row in range(used if weighted else 0):
        doubles(logarithms)[row] = math.log(doubles(panel + WEIGHTS)[row] / scale)
    _split_products(squares, panel, terms, 0, steps_for(used))
    for slot in range(size):
        square = squares + slot * LANES
        transpose(square)
        total = splat(0.0)
        for index in range(LANES):
            total += square[index]
        table[_TOTAL * size + slot] = total
    rows = listed_rows(panel)
    count = _list_rows(rows, early & _first_bits(used), late & _first_bits(used - _WORD))
    for first in range(0, count, LANES):
        panel[WEIGHTS + _GATHERED] = gather_lanes(doubles(panel + WEIGHTS), rows + first)
        for index in range(terms + 1):
            column = panel + index * COLUMN
            column[_GATHERED] = gather_lanes(doubles(column), rows + first)
        _split_products(squares, panel, terms, _GATHERED, 1)
        for slot in range(size):
            _store_rows(table + slot, rows + first, size, squares + slot * LANES)


@inner
def rows_to_visit(present: Span, index: int, used: int) -> tuple[int, int, bool]:
    """Two words of flags for the rows that a lane lacks and true, or for the fewer that it has and false."""
    early = clear_flags(present, 1 << index, used)
    late = clear_flags(present + _WORD, 1 << index, used - _WORD) if used > _WORD else 0
    if 2 * (bits_set(early) + bits_set(late)) <= used:
        return early, late, True
    return early ^ _first_bits(used), late ^ _first_bits(used - _WORD), False


@linked
def add_own_rows(sums: Span[Vec], table: Span[Vec], size: int, present: Span, index: int, used: int) -> None:
    """Add to packed sums the rows of a table in which one lane is present."""
    early, late, by_gaps = rows_to_visit(present, index, used)
    if not (by_gaps or early | late):
        return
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
