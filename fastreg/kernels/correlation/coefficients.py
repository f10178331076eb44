"""From a block's sums to its correlations.

A pair is NaN if a column has one value throughout, or if fewer than two rows have both. It is in doubt if it
would lose digits here, or may be constant up to rounding. That takes a fit to settle, and is marked infinite.
"""

import numpy as np

from fastreg.kernels.correlation.blocks import (
    ACROSS,
    DOWN,
    ENDS,
    GAPS,
    HIGHEST,
    LEFT,
    MINUS_LOWEST,
    PANELS,
    PRODUCTS,
    RARE_ACROSS,
    RARE_DOWN,
    ROWS,
    SCALE,
    SHARED_GAPS,
    SHIFT,
    SPARSE,
    SQUARES,
    TOP,
    TOTAL,
    WIDTH,
    first_column,
    pair_table,
    standards_of,
    totals_of,
)
from fastreg.kernels.jit import inner, linked
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    any_lane,
    bits_set,
    doubles,
    is_nan,
    lane_bits,
    lane_numbers,
    select,
    splat,
    sqrt,
    staged,
    store_some,
    transpose,
)
from fastreg.kernels.sums.extremes import has_listed_extreme
from fastreg.kernels.sums.state import COUNT, HIGH, LOW, extent_of

# A pair keeps about 13 digits if its spread is this share of the squares that it was found from.
_SAFE_SHARE = 2.0**-6
_NOISE = 2.0**-45  # of a column's size: well above what a fit takes for rounding
_LEAST_SPREAD = 2.0**-900  # clear of underflow
_EXACT_TICKS = 2.0**53  # larger ones may differ though their floats are equal

# Notes on each panel. FLAT is positive for a column without two different values.
_FLOOR, _FLAT, _INVERSE, _SPARSE = range(4)
NOTES = 4
SQUARE = 3 * LANES  # room for a square of the matrix and two of rare sums, or for a state of one column

IN_DOUBT, UNDEFINED, SUSPECT = TALLIES = range(3)  # pairs, pairs, and panels with a listed extreme


@staged
def _inverse_norm(summed: Vec, squares: Vec, reference: Vec, count: Vec, per_row: Vec, floor: Vec) -> Vec:
    """One over the root of the centred sum of squares, or NaN if that is in doubt."""
    spread = squares - summed * summed * per_row
    safe = (spread > reference * _SAFE_SHARE) & (spread > floor * count + _LEAST_SPREAD)
    return select(safe, 1.0 / sqrt(spread), np.nan)


@staged
def _inverse_over_shared(
    summed: Vec, rare_squares: Vec, squares: Vec, sparse: Vec, count: Vec, per_row: Vec, floor: Vec
) -> Vec:
    """As `_inverse_norm` over a pair's rows. `sparse` says if the other column's rare rows are those."""
    shared = select(sparse > 0.0, rare_squares, squares - rare_squares)
    return _inverse_norm(summed, shared, select(sparse > 0.0, rare_squares, squares), count, per_row, floor)


@staged
def _one_lane(values: Span[Vec], index: int) -> Vec:
    return splat(doubles(values)[index])


@inner
def _note_panel(notes: Span[Vec], ends: Span[Vec], totals: Span[Vec], standards: Span[Vec]) -> None:
    noise = standards[SHIFT] * standards[SCALE] * _NOISE
    low, high = -ends[MINUS_LOWEST], ends[HIGHEST]
    rows, squares = totals[ROWS], totals[SQUARES]
    notes[_FLOOR] = noise * noise
    notes[_FLAT] = select((low > high) | ((low == high) & (abs(low) < _EXACT_TICKS)), 1.0, 0.0)
    notes[_INVERSE] = _inverse_norm(totals[TOTAL], squares, squares, rows, 1.0 / rows, notes[_FLOOR])
    notes[_SPARSE] = standards[SPARSE]


@inner
def _is_suspect(state: Span[Vec], ends: Span[Vec], totals: Span[Vec], listed: Span[int]) -> bool:
    state[COUNT] = totals[ROWS] - totals[GAPS]
    extent_of(state, 0)[HIGH] = splat(1.0)
    extent_of(state, 1)[LOW], extent_of(state, 1)[HIGH] = -ends[MINUS_LOWEST], ends[HIGHEST]
    return has_listed_extreme(state, 2, listed)


@inner
def _fill_square(
    square: Span[Vec], sums: Span[Vec], block: Span[int], notes: Span[Vec], gappy: bool, left: int, top: int
) -> None:
    """The correlations of a panel across with one down. Both branches give a complete pair the same bits."""
    across, down = block[ACROSS], block[DOWN]
    lower = block[PANELS] - down + top
    own, other = totals_of(sums, block, left), totals_of(sums, block, lower)
    own_notes, other_notes = notes + left * NOTES, notes + lower * NOTES
    turned = square + LANES
    if gappy:
        rare = pair_table(sums, block, RARE_DOWN if block[LEFT] == block[TOP] else RARE_ACROSS)
        for half in range(2):
            for index in range(LANES):
                turned[half * LANES + index] = rare[2 * ((left * LANES + index) * down + top) + half]
            transpose(turned + half * LANES)
    count = own[ROWS]
    per_row = 1.0 / count
    for index in range(LANES):
        place = (top * LANES + index) * across + left
        own_total, other_total = own[TOTAL], _one_lane(other + TOTAL, index)
        inverse = own_notes[_INVERSE] * _one_lane(other_notes + _INVERSE, index)
        if gappy:
            either = own[GAPS] + _one_lane(other + GAPS, index) - pair_table(sums, block, SHARED_GAPS)[place]
            count = own[ROWS] - either
            per_row = 1.0 / count
            rare = pair_table(sums, block, RARE_DOWN) + 2 * place
            sparse = _one_lane(other_notes + _SPARSE, index)
            own_total = select(sparse > 0.0, rare[0], own_total - rare[0])
            inverse = _inverse_over_shared(
                own_total, rare[1], own[SQUARES], sparse, count, per_row, own_notes[_FLOOR]
            )
            sparse = own_notes[_SPARSE]
            squares, floor = _one_lane(other + SQUARES, index), _one_lane(other_notes + _FLOOR, index)
            other_total = select(sparse > 0.0, turned[index], other_total - turned[index])
            inverse *= _inverse_over_shared(
                other_total, turned[LANES + index], squares, sparse, count, per_row, floor
            )
        found = (pair_table(sums, block, PRODUCTS)[place] - own_total * other_total * per_row) * inverse
        found = select(found > 1.0, 1.0, select(found < -1.0, -1.0, found))
        flat = own_notes[_FLAT] + _one_lane(other_notes + _FLAT, index) > 0.0
        square[index] = select(flat | (count < 2.0), np.nan, select(is_nan(found), np.inf, found))


@inner
def _store_square(
    matrix: Span[float], width: int, square: Span[Vec], column: int, row: int, tallies: Span[int]
) -> None:
    """Write a square and its mirror image, and tally its pairs."""
    for index in range(min(LANES, width - row)):
        found = square[index]
        distance = lane_numbers() + (column - row - index)
        found = select((distance == 0.0) & (found < np.inf), 1.0, found)
        if any_lane(~(found < np.inf)):
            tallies[IN_DOUBT] += bits_set(lane_bits((found == np.inf) & (distance <= 0.0)))
            tallies[UNDEFINED] += bits_set(lane_bits(is_nan(found) & (distance < 0.0)))
        store_some(matrix + ((row + index) * width + column), found, width - column)
    if column < row:
        transpose(square)
        for index in range(LANES):
            store_some(matrix + ((column + index) * width + row), square[index], width - row)


@linked
def write_block(
    matrix: Span[float],
    sums: Span[Vec],
    block: Span[int],
    standards: Span[Vec],
    gappy: bool,
    notes: Span[Vec],
    square: Span[Vec],
    listed: Span[int],
    tallies: Span[int],
) -> None:
    """Write a block and its mirror image, and add to the tallies."""
    for panel in range(block[PANELS]):
        ends, totals = sums + panel * ENDS, totals_of(sums, block, panel)
        _note_panel(notes + panel * NOTES, ends, totals, standards_of(standards, block, panel))
        tallies[SUSPECT] += _is_suspect(square, ends, totals, listed)
    for top in range(block[DOWN]):
        for left in range(top + 1 if block[LEFT] == block[TOP] else block[ACROSS]):
            _fill_square(square, sums, block, notes, gappy, left, top)
            _store_square(
                matrix, block[WIDTH], square, first_column(block, left), block[TOP] + top * LANES, tallies
            )
