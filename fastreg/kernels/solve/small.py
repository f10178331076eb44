"""One small fit in one call, where describing the columns from Python would take longer than the fit."""

import numpy as np

from fastreg.kernels.jit import BOOL, entry, inner, reads, writes
from fastreg.kernels.load.arrays import describe, describe_shared
from fastreg.kernels.load.columns import FIELDS, ROWS, STRIDE, column_of, memory_of
from fastreg.kernels.load.reading import no_order
from fastreg.kernels.load.tile import read_digest, start_tile, steps_for, tile_size
from fastreg.kernels.simd import Span, doubles, integers, lane_numbers, select, span
from fastreg.kernels.solve.estimates import SCALARS, estimate
from fastreg.kernels.solve.factor import factor_size, note_shared_traits
from fastreg.kernels.sums.extremes import has_listed_extreme, is_listed
from fastreg.kernels.sums.segments import NOT_PACKED, add_long
from fastreg.kernels.sums.state import COUNT, HIGH, LOW, clear, extent_of, merge_lanes, padded_size
from fastreg.kernels.workspace import Size, workspace


@inner
def _is_isolated(value: float, column: Span[int], listed: Span[int]) -> bool:
    """Whether a value is listed and has no neighbour, unlike the 99 that ends `np.arange(100)`."""
    if not is_listed(value, listed):
        return False
    for row in range(column[ROWS] - 1, -1, -1):
        other = doubles(memory_of(column, 1) + row * column[STRIDE])[0]
        if abs(other - value) <= abs(value) / 2 < np.inf and not is_listed(other, listed):
            return False
    return True


@workspace
def small_workspace(columns: int) -> dict[str, Size]:
    return {
        "tile": tile_size(columns),
        "table": steps_for(columns * FIELDS),
        "state": padded_size(columns),
        "factor": factor_size(columns),
        "out": columns * 2 + SCALARS,
    }


@entry(
    reads("float64", 1, "A"), reads("float64", 2, "A"), reads("float64", 1, "A"), BOOL, reads("float64", 2),
    reads("int64"), writes("float64", 2), writes("float64", 2), writes("float64"),
)  # fmt: skip
def fit_small(
    y: np.ndarray,
    x: np.ndarray,
    weights: np.ndarray,
    intercept: bool,
    traits: np.ndarray,
    listed: np.ndarray,
    states: np.ndarray,
    estimates: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, bool]:
    """Write one state and its estimates. `weights` may be empty.

    Returns a digest, and whether the rows may hold a fill value.
    """
    rows, predictors = x.shape
    columns = predictors + 2
    work = small_workspace(scratch, columns)
    state = work.state
    table = integers(work.table)
    describe_shared(table, weights, x)
    describe(column_of(table, predictors + 1), y, 0)
    start_tile(work.tile, columns)
    clear(state, columns)
    add_long(state, work.tile, table, predictors, 0, no_order(), 0, rows, NOT_PACKED)
    merge_lanes(state, columns, span(states))
    found = has_listed_extreme(state, columns, span(listed))
    if found and doubles(extent_of(state, 0) + HIGH)[0] < np.inf:
        found = False
        for index in range(1, columns):
            for end in range(LOW, HIGH + 1):
                value = doubles(extent_of(state, index) + end)[0]
                found |= _is_isolated(value, column_of(table, index), span(listed))
    state[COUNT] = select(lane_numbers() == 0.0, state[COUNT], 0.0)  # so that a wide fit is seen to be alone
    note_shared_traits(work.factor, columns, span(traits))
    estimate(state, work.factor, columns, intercept, work.out)
    for field in range(estimates.shape[1]):
        span(estimates)[field] = doubles(work.out + field)[0]
    return read_digest(work.tile, columns), found
