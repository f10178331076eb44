"""Sums for every pair of columns over the rows that both have."""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.loading import load_run, no_order
from fastreg.kernels.products import add_products
from fastreg.kernels.rough import ROUGH_FROM, add_rough_products
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    fma,
    integers,
    is_nan,
    lane,
    lane_bits,
    lane_numbers,
    larger,
    leading,
    lowest_bit,
    select,
    span,
    splat,
    transpose,
    vecs,
    wide_total,
)
from fastreg.kernels.state import aligned, clear, padded_size, products
from fastreg.kernels.tile import BOUND, COLUMN, FINE, HAS_FINE, STEPS, new_tile, tile_size


@inner
def _standardise(
    column: Span[Vec], steps: int, count: int, mean: float, scale: float, sparse: bool, listed: Span[int]
) -> None:
    """Centre a column, with zeros at its gaps. Its FINE part keeps the gaps, and `listed` the rare rows."""
    has_fine, bound, found = lane(column[HAS_FINE], 0) > 0.0, splat(0.0), 0
    for step in range(steps):
        value, inside = column[step] - mean, lane_numbers() < count - step * LANES
        value = select(inside, (value + column[FINE + step] if has_fine else value) * scale, np.nan)
        column[step], column[FINE + step] = select(is_nan(value), 0.0, value), value
        bound = larger(abs(value), bound)
        rare = lane_bits(~is_nan(value) if sparse else is_nan(value) & inside)
        while rare:
            found += 1
            listed[found] = step * LANES + lowest_bit(rare)
            rare &= rare - 1
    column[BOUND], listed[0] = bound, found


def pairs_scratch(width: int) -> int:
    return tile_size(width + 2) + padded_size(width + 1) + STEPS * LANES + width * (STEPS + 1)


@entry(
    reads("int64", 2), INT, INT, reads("float64"), reads("float64"), reads("boolean"),
    writes("float64", 2), writes("float64", 3), writes("float64"),
)  # fmt: skip
def add_pairs(
    table: np.ndarray,
    start: int,
    end: int,
    means: np.ndarray,
    scales: np.ndarray,
    sparse: np.ndarray,
    cross: np.ndarray,
    partial: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add the standardised columns' products (a lower triangle) and partial sums.

    `partial[j]` has each column's count, sum and sum of squares (padded to lanes) over the rows where column
    j is missing or, if j is sparse, present. Either way that is the smaller set.
    """
    width = len(means)
    tile, state = new_tile(aligned(scratch), width + 1), aligned(scratch) + tile_size(width + 2)
    by_row = state + padded_size(width + 1)
    lists, room = integers(by_row + STEPS * LANES), (STEPS + 1) * LANES
    clear(state, width + 1)
    for first in range(start, end, STEPS * LANES):
        count = min(STEPS * LANES, end - first)
        steps, listed = (count + LANES - 1) // LANES, 0
        load_run(tile, span(table), width, -1, no_order(), first, count)
        for index in range(width):
            own = lists + index * room
            _standardise(
                tile + (index + 1) * COLUMN, steps, count, means[index], scales[index], sparse[index], own
            )
            listed += own[0]
        for step in range(steps):
            tile[step] = splat(1.0)
        tile[BOUND] = splat(1.0)
        if width >= ROUGH_FROM:
            add_rough_products(state, tile, width, steps)
        add_products(state, tile, tile, False, width if width >= ROUGH_FROM else 1, width + 1, steps)
        for block in range(0, width if listed else 0, LANES):
            for step in range(steps):
                for index in range(LANES):
                    by_row[step * LANES + index] = tile[
                        (1 + min(block + index, width - 1)) * COLUMN + FINE + step
                    ]
                transpose(by_row + step * LANES)
            for index in range(width):
                own, present, summed, squares = lists + index * room, splat(0.0), splat(0.0), splat(0.0)
                for place in range(1, own[0] + 1):
                    value = by_row[own[place]]
                    present += select(is_nan(value), 0.0, 1.0)
                    value = select(is_nan(value), 0.0, value)
                    summed, squares = summed + value, fma(value, value, squares)
                for row, value in enumerate((present, summed, squares)):
                    vecs(span(partial) + ((index * 3 + row) * partial.shape[2] + block))[0] += value
    for column in range(1, width + 1):
        for other in range(column + 1):
            cross[column, other] += lane(leading(wide_total(products(state, column)[other])), 0)
