"""Adding a loaded tile to the states in its lanes."""

import math

import numpy as np

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.tile import BOUND, COLUMN, FINE_DIGITS, HAS_FINE, HIGHEST, LOWEST, WEIGHTS
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    address,
    any_lane,
    doubles,
    exponent,
    lane,
    larger,
    mantissa,
    select,
    smaller,
    splat,
    sqrt,
)
from fastreg.kernels.sums.products import add_products
from fastreg.kernels.sums.state import (
    COUNT,
    LOG_WEIGHTS,
    extent_of,
    products,
    reach_of,
    scale_of,
    shift_of,
    widen,
)


@inner
def range_of_used(values: Span[Vec], used: Span[Vec], steps: int) -> tuple[Vec, Vec]:
    low, high = splat(np.inf), splat(-np.inf)
    for step in range(steps):
        value = select(used[step] > 0.0, values[step], np.nan)
        low, high = smaller(value, low), larger(value, high)
    return low, high


@inner
def _standardise(
    column: Span[Vec], source: Span[Vec], used: Span[Vec], steps: int, extent: Span[Vec]
) -> tuple[Vec, Vec]:
    """Shift and scale the used values, and zero the rest. Returns their range as it was."""
    shift, scale = shift_of(extent), scale_of(extent)
    low, high = splat(np.inf), splat(-np.inf)
    for step in range(steps):
        counts = used[step] > 0.0
        value = select(counts, source[step], np.nan)
        low, high = smaller(value, low), larger(value, high)
        column[step] = select(counts, (value - shift) * scale, 0.0)
    return low, high


@linked
def centre(
    state: Span[Vec],
    columns: int,
    index: int,
    source: Span[Vec],
    column: Span[Vec],
    tile: Span[Vec],
    steps: int,
    masked: bool,
    weighted: bool,
) -> None:
    """Copy a loaded column at the state's shift and scale, with zeros in the rows that `tile` leaves out."""
    extent = extent_of(state, index)
    low, high = source[LOWEST], source[HIGHEST]
    in_place = address(column) == address(source)
    # The column is ready if it holds the values at this shift and scale, with zeros in the unused rows.
    is_ready = in_place and not masked
    held_shift, held_scale = splat(0.0), splat(1.0)
    if masked:
        if in_place and any_lane((shift_of(extent) != 0.0) | (scale_of(extent) != 1.0)):
            low, high = range_of_used(source, tile, steps)
        else:  # shift and scale seldom change, so try the old ones while finding the used rows' range
            low, high = _standardise(column, source, tile, steps, extent)
            held_shift, held_scale = shift_of(extent), scale_of(extent)
            is_ready = True
    widen(state, columns, index, low, high)
    shift, scale = shift_of(extent), scale_of(extent)
    bound = reach_of(shift, low, high)
    if any_lane(source[HAS_FINE] > 0.0):
        bound += abs(shift) * 2.0**-52
        for step in range(steps):
            value = source[step] - shift + source[FINE_DIGITS + step]
            column[step] = select(tile[step] > 0.0, value * scale, 0.0)
    elif not is_ready or any_lane((shift != held_shift) | (scale != held_scale)):
        for step in range(steps):
            column[step] = select(tile[step] > 0.0, (source[step] - shift) * scale, 0.0)
    column[BOUND] = _weighted_bound(column, tile + WEIGHTS, steps) if weighted else bound * scale


@inner
def _weighted_bound(column: Span[Vec], weights: Span[Vec], steps: int) -> Vec:
    square = splat(0.0)
    for step in range(steps):
        square = larger(column[step] * weights[step] * column[step], square)
    return sqrt(square)


@inner
def take_weights(state: Span[Vec], columns: int, weights: Span[Vec], tile: Span[Vec], steps: int) -> None:
    low, high = range_of_used(weights, tile, steps)
    widen(state, columns, 0, low, high)
    scale = scale_of(extent_of(state, 0))
    # The sum of logs is the log of a product, so a tile takes one logarithm a lane.
    product = splat(1.0)
    powers = splat(0.0)
    for step in range(steps):
        weight = select(tile[step] > 0.0, weights[step], 1.0)
        product *= mantissa(weight)
        powers += exponent(weight)
        tile[WEIGHTS + step] = weight * scale * tile[step]
    for index in range(LANES):
        logarithm = math.log(lane(product, index)) + lane(powers, index) * math.log(2)
        doubles(state + LOG_WEIGHTS)[index] += logarithm
    tile[BOUND] = sqrt(larger(high, 0.0) * scale)


@linked
def add_tile(
    state: Span[Vec],
    source: Span[Vec],
    tile: Span[Vec],
    columns: int,
    steps: int,
    masked: bool,
    weighted: bool,
) -> None:
    """Add the rows that `tile` marks as used. `source` has the loaded columns, and may be `tile`.

    Unless it is `masked`, any unused rows are each lane's last, hold zeros, and are outside the noted ranges.
    """
    if weighted:
        take_weights(state, columns, source + WEIGHTS, tile, steps)
    for index in range(1, columns):
        place = index * COLUMN
        centre(state, columns, index, source + place, tile + place, tile, steps, masked, weighted)
    count = splat(steps)
    if masked or any_lane(tile[steps - 1] == 0.0):
        count = splat(0.0)
        for step in range(steps):
            count += tile[step]
    state[COUNT] += count
    if not weighted:
        tile[BOUND] = splat(1.0)
        products(state, 0)[0] += count
    add_products(state, tile, source, weighted, columns, steps)
