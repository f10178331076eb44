"""Average ranks over the rows that both columns of a pair have.

Each column is sorted once within its segments, with its gaps last. A row's `ties` are the first position of
the values equal to its own, and the position after them.
Its rank in a pair follows from how many shared rows lie before those two positions.
Positions have 32 bits, so that more of them fit the cache.
"""

import math

import numpy as np

from fastreg.kernels.jit import entry, inner, reads, writes
from fastreg.kernels.simd import Span, span


@entry(reads("float64"), reads("int64"), reads("int64"), writes("uint32", 2), writes("uint8"))
def find_ties(
    values: np.ndarray, order: np.ndarray, bounds: np.ndarray, ties: np.ndarray, present: np.ndarray
) -> None:
    """Write each row's ties, and whether it has a value. Gaps are sorted in, but count for no pair."""
    value, rows, found = span(values), span(order), span(ties)
    for segment in range(len(bounds) - 1):
        first, end = bounds[segment], bounds[segment + 1]
        while first < end:
            after = first + 1
            while after < end and value[rows[after]] == value[rows[first]]:
                after += 1
            for place in range(first, after):
                row = rows[place]
                found[2 * row], found[2 * row + 1] = first, after
                present[row] = not math.isnan(value[row])
            first = after


@inner
def _count_shared(below: Span, order: Span, shared: Span, start: int, end: int) -> int:
    """For each position, how many rows before it in the segment are shared. Returns how many are in all."""
    count = below[start] = 0
    for place in range(start, end):
        count += int(shared[order[place]] != 0)
        below[place + 1] = count
    return count


@inner
def _note_shared(shared: Span, first: Span, second: Span, rows: int) -> None:
    for row in range(rows):
        shared[row] = first[row] & second[row]


@inner
def _twice_rank(below: Span, ties: Span, row: int) -> int:
    """Less one."""
    return int(np.int64(below[ties[2 * row]]) + np.int64(below[ties[2 * row + 1]]))


# The kernels for pairs take each column's order, ties and presence, the segments' bounds, the pairs, and
# room for two columns' counts and for a flag on each row.
_PAIRS = (
    reads("uint32", 2), reads("uint32", 3), reads("uint8", 2), reads("int64"), reads("int64", 2),
    writes("uint32", 2), writes("uint8"),
)  # fmt: skip


@entry(*_PAIRS, writes("float64", 3))
def rank_pairs(
    orders: np.ndarray,
    ties: np.ndarray,
    present: np.ndarray,
    bounds: np.ndarray,
    pairs: np.ndarray,
    counts: np.ndarray,
    flags: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Write `ranks[pair, side]`, for as many sides as it has."""
    rows = len(flags)
    below, shared = span(counts), span(flags)
    for pair in range(len(pairs)):
        _note_shared(
            shared, span(present) + pairs[pair, 0] * rows, span(present) + pairs[pair, 1] * rows, rows
        )
        for side in range(ranks.shape[1]):
            order, own = span(orders) + pairs[pair, side] * rows, span(ties) + 2 * pairs[pair, side] * rows
            for segment in range(len(bounds) - 1):
                _count_shared(below, order, shared, bounds[segment], bounds[segment + 1])
                for place in range(bounds[segment], bounds[segment + 1]):
                    row = order[place]
                    ranks[pair, side, row] = (_twice_rank(below, own, row) + 1) / 2 if shared[row] else np.nan


@entry(*_PAIRS, reads("int64"), writes("float64", 3))
def correlate_ranks(
    orders: np.ndarray,
    ties: np.ndarray,
    present: np.ndarray,
    bounds: np.ndarray,
    pairs: np.ndarray,
    counts: np.ndarray,
    flags: np.ndarray,
    members: np.ndarray,
    matrices: np.ndarray,
) -> None:
    """Write each pair's correlation in each segment. `members` has the row at each position, in any order.

    Twice a centred rank is a whole number, so the sums are exact for as many rows as cannot overflow.
    """
    rows = len(flags)
    first_below, second_below, shared = span(counts), span(counts) + (rows + 1), span(flags)
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        first_ties, second_ties = span(ties) + 2 * first * rows, span(ties) + 2 * second * rows
        _note_shared(shared, span(present) + first * rows, span(present) + second * rows, rows)
        for segment in range(len(bounds) - 1):
            start, end = bounds[segment], bounds[segment + 1]
            count = _count_shared(first_below, span(orders) + first * rows, shared, start, end)
            _count_shared(second_below, span(orders) + second * rows, shared, start, end)
            stretch = max(1, int(2.0**62 / (count + 1.0) ** 2))
            product = first_spread = second_spread = 0.0
            for begin in range(start, end, stretch):
                products = first_squares = second_squares = 0
                for place in range(begin, min(begin + stretch, end)):
                    row = span(members)[place]
                    mask = -int(shared[row] != 0)
                    one = (_twice_rank(first_below, first_ties, row) - count) & mask
                    other = (_twice_rank(second_below, second_ties, row) - count) & mask
                    products += one * other
                    first_squares += one * one
                    second_squares += other * other
                product += products
                first_spread += first_squares
                second_spread += second_squares
            found = product / math.sqrt(first_spread * second_spread)
            found = math.copysign(1.0, found) if abs(found) > 1.0 else found
            matrices[segment, first, second] = matrices[segment, second, first] = found
