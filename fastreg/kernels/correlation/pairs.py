"""Sums for every pair of columns over the rows that both have."""

import numpy as np

from fastreg.kernels.correlation.float64_products import FLOAT64_FROM, add_float64_products
from fastreg.kernels.jit import entry, inner, reads, writes
from fastreg.kernels.load.columns import RANGE
from fastreg.kernels.load.reading import load_run, no_order
from fastreg.kernels.load.tile import (
    BOUND,
    COLUMN,
    FINE_DIGITS,
    HAS_FINE,
    STEPS,
    TILE_ROWS,
    WITH_GAPS,
    start_tile,
    steps_for,
    tile_size,
)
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
from fastreg.kernels.sums.products import add_products
from fastreg.kernels.sums.state import clear, padded_size, products
from fastreg.kernels.workspace import Parts, Size, workspace

_LIST = STEPS + 1  # vectors for a column's list of rare rows: their count, then their places in the tile


@inner
def _standardise(
    column: Span[Vec], count: int, mean: float, scale: float, sparse: bool, rare: Span[int]
) -> None:
    """Centre a column, with zeros at its gaps. List its gaps or, if it is sparse, the rows that it has."""
    has_fine = lane(column[HAS_FINE], 0) > 0.0
    bound = splat(0.0)
    found = 0
    for step in range(steps_for(count)):
        inside = lane_numbers() < count - step * LANES
        value = column[step] - mean + column[FINE_DIGITS + step] if has_fine else column[step] - mean
        value = column[WITH_GAPS + step] = select(inside, value * scale, np.nan)
        column[step] = select(is_nan(value), 0.0, value)
        bound = larger(abs(value), bound)
        flags = lane_bits(~is_nan(value) if sparse else is_nan(value) & inside)
        while flags:
            found += 1
            rare[found] = step * LANES + lowest_bit(flags)
            flags &= flags - 1
    column[BOUND] = bound
    rare[0] = found


@inner
def _add_rare_rows(work: Parts, width: int, steps: int, sums: Span[float]) -> None:
    """Sum every column over each one's rare rows, with `LANES` columns in the lanes at a time."""
    by_row = work.by_row
    for block in range(0, width, LANES):
        for step in range(steps):
            for index in range(LANES):
                column = work.tile + (1 + min(block + index, width - 1)) * COLUMN
                by_row[step * LANES + index] = column[WITH_GAPS + step]
            transpose(by_row + step * LANES)
        for index in range(width):
            rare = integers(work.lists + index * _LIST)
            present = summed = squares = splat(0.0)
            for place in range(1, rare[0] + 1):
                value = by_row[rare[place]]
                present += select(is_nan(value), 0.0, 1.0)
                value = select(is_nan(value), 0.0, value)
                summed += value
                squares = fma(value, value, squares)
            for row, value in enumerate((present, summed, squares)):
                vecs(sums + block)[(index * 3 + row) * steps_for(width)] += value


@workspace
def pairs_workspace(width: int) -> dict[str, Size]:
    return {
        "tile": tile_size(width + 2),
        "state": padded_size(width + 1),
        "by_row": TILE_ROWS,
        "lists": width * _LIST,
    }


@entry(
    reads("int64", 2), RANGE, reads("float64"), reads("float64"), reads("boolean"), writes("float64", 2),
    writes("float64", 3), writes("float64"),
)  # fmt: skip
def add_pairs(
    table: np.ndarray,
    rows: tuple[int, int],
    means: np.ndarray,
    scales: np.ndarray,
    sparse: np.ndarray,
    cross: np.ndarray,
    rare_sums: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add the standardised columns' products, as a lower triangle, and their sums over rare rows.

    `rare_sums[j]` has each column's count, sum and sum of squares (padded to lanes) over the rows where
    column j is missing or, if j is sparse, present. Either way that is the smaller set.
    """
    width = len(means)
    work = pairs_workspace(scratch, width)
    tile, state = work.tile, work.state
    start_tile(tile, width + 1)
    clear(state, width + 1)
    for first in range(rows[0], rows[1], TILE_ROWS):
        count = min(TILE_ROWS, rows[1] - first)
        steps = steps_for(count)
        load_run(tile, span(table), width, -1, no_order(), first, count)
        rare_rows = 0
        for index in range(width):
            rare = integers(work.lists + index * _LIST)
            _standardise(tile + (index + 1) * COLUMN, count, means[index], scales[index], sparse[index], rare)
            rare_rows += rare[0]
        for step in range(steps):
            tile[step] = splat(1.0)
        tile[BOUND] = splat(1.0)
        if width >= FLOAT64_FROM:
            add_float64_products(state, tile, width, steps)
        add_products(state, tile, tile, False, width if width >= FLOAT64_FROM else 1, width + 1, steps)
        if rare_rows:
            _add_rare_rows(work, width, steps, span(rare_sums))
    for column in range(1, width + 1):
        for other in range(column + 1):
            cross[column, other] += lane(leading(wide_total(products(state, column)[other])), 0)
