"""Giving one tile's sums of predictors to a strip of responses, less the rows that each is missing.

The subtraction is within one tile and in double-double, and is done only where it cannot cost digits.
"""

import numpy as np

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.tile import BOUND, COLUMN, MAX_STEPS, ONE_LANE, listed_rows
from fastreg.kernels.simd import (
    LANES,
    Mask,
    Span,
    Vec,
    any_lane,
    bits,
    bits_set,
    clear_flags,
    doubles,
    gather_lanes,
    is_nan,
    keep,
    lane,
    lane_bits,
    lane_numbers,
    largest,
    leading,
    lowest_bit,
    select,
    splat,
    whole_numbers,
    wide,
)
from fastreg.kernels.sums.products import add_products
from fastreg.kernels.sums.state import COUNT, HIGH, LOG_WEIGHTS, LOW, extent_of, products, scale_of, widen

_WORD = 64  # steps whose flags fit one integer


@inner
def clear_sums(state: Span[Vec], columns: int) -> None:
    """Empty a state, but keep its ranges."""
    state[COUNT] = state[LOG_WEIGHTS] = splat(0.0)
    for column in range(columns):
        for other in range(column + 1):
            products(state, column)[other] = wide(0.0)


@inner
def varies_too_little(state: Span[Vec], shared: Span[Vec], last: int) -> Mask:
    """Lanes whose rows so far vary much less than all rows do, in some predictor.

    Their sums could be swamped by a wild value in a row that they lack, or be left a little short of zero
    where the predictor is stuck in the rows that they have.
    """
    found = state[COUNT] == 0.0
    for column in range(1, last):
        sums = products(state, column)
        spread = leading(sums[column]) * state[COUNT] - leading(sums[0]) * leading(sums[0])
        extent = extent_of(shared, column)
        reach = extent[HIGH] - extent[LOW]
        found |= ~(16.0 * spread >= reach * reach * state[COUNT]) | (scale_of(extent) != 1.0)
    return found


@inner
def note_present(present: Span, column: Span[Vec], steps: int) -> None:
    """A byte for each step, with a bit for each lane that has a value."""
    for step in range(steps):
        present[step] = lane_bits(~is_nan(column[step]))


@inner
def count_gaps(present: Span, steps: int) -> Vec:
    """How many steps each lane lacks, from the bytes of `note_present`."""
    counts = splat(0.0)
    for first in range(0, steps, _WORD):
        if clear_flags(present + first, (1 << LANES) - 1, steps - first):
            for index in range(LANES):
                count = bits_set(clear_flags(present + first, 1 << index, steps - first))
                counts += select(lane_numbers() == index, count, 0.0)
    return counts


@inner
def adopt_ranges(state: Span[Vec], shared: Span[Vec], columns: int, present: Mask) -> None:
    """Give the lanes that have rows in this tile the predictors' shared ranges, and so their shifts."""
    for column in range(columns - 1):
        own = extent_of(state, column)
        extent = extent_of(shared, column)
        if any_lane(present & ((extent[LOW] < own[LOW]) | (extent[HIGH] > own[HIGH]))):
            low, high = select(present, extent[LOW], np.inf), select(present, extent[HIGH], -np.inf)
            widen(state, columns, column, low, high)


@linked
def sum_missing(
    missing: Span[Vec],
    shared_tile: Span[Vec],
    spare: Span[Vec],
    last: int,
    present: Span,
    steps: int,
    counts: Vec,
) -> None:
    """The predictors' sums over the rows that each lane is missing, for the lanes with a count."""
    rows = listed_rows(spare)
    most = int(lane(largest(counts), 0))
    for step in range(most):
        bits(rows)[step] = whole_numbers(splat(MAX_STEPS))  # the row of zeros
    for index in range(LANES):
        if not lane(counts, index):
            continue
        place = index
        for first in range(0, steps, _WORD):
            flags = clear_flags(present + first, 1 << index, steps - first)
            while flags:
                rows[place] = first + lowest_bit(flags)
                place += LANES
                flags &= flags - 1
    for column in range(last):
        source, target = shared_tile + column * COLUMN, spare + column * COLUMN
        target[BOUND] = source[BOUND]
        for step in range(most):
            target[step] = gather_lanes(doubles(source + ONE_LANE), rows + step * LANES)
    clear_sums(missing, last)
    add_products(missing, spare, spare, False, 0, last, most)
    missing[COUNT] = leading(products(missing, 0)[0])


@inner
def add_shared(
    state: Span[Vec], shared: Span[Vec], missing: Span[Vec], last: int, present: Mask, less: bool
) -> None:
    """Add the shared sums, `less` the missing ones if there are any, to the lanes that are present."""
    state[COUNT] += select(present, shared[COUNT] - missing[COUNT] if less else shared[COUNT], 0.0)
    state[LOG_WEIGHTS] += select(present, shared[LOG_WEIGHTS], 0.0)
    for column in range(last):
        own, lent, lacking = products(state, column), products(shared, column), products(missing, column)
        for other in range(column + 1):
            own[other] += keep(present, lent[other] - lacking[other] if less else lent[other])
