"""One small fit in one call, where describing the columns from Python would take longer than the fit."""

import numpy as np

from fastreg.kernels.columns import ABSENT, FIELDS, FLOAT64, KIND
from fastreg.kernels.extremes import has_listed_extreme
from fastreg.kernels.factor import factor_size, note_shared_traits
from fastreg.kernels.jit import BOOL, entry, inner, reads, writes
from fastreg.kernels.loading import no_order
from fastreg.kernels.segments import add_long, segments_scratch
from fastreg.kernels.simd import LANES, Span, doubles, integers, lane_numbers, select, span
from fastreg.kernels.solve import SCALARS, estimate
from fastreg.kernels.state import COUNT, aligned, clear, merge_lanes, padded_size
from fastreg.kernels.tile import new_tile, read_digest, tile_size


@inner
def _describe(column: Span[int], address: int | np.int64, stride: int, rows: int) -> None:
    for field, value in enumerate((address, stride, rows, FLOAT64, 1)):
        column[field] = value


def small_scratch(columns: int) -> int:
    return segments_scratch(columns) + factor_size(columns) + SCALARS + 4 * columns + 2 * LANES


@entry(
    reads("float64", 1, "A"),
    reads("float64", 2, "A"),
    BOOL,
    reads("float64", 2),
    reads("int64"),
    writes("float64", 2),
    writes("float64", 2),
    writes("float64"),
)
def fit_small(
    y: np.ndarray,
    x: np.ndarray,
    intercept: bool,
    traits: np.ndarray,
    listed: np.ndarray,
    states: np.ndarray,
    estimates: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, bool]:
    """Write one state and its estimates.

    Returns the digest that `add_segments` would, and whether an extreme is in the `listed` hash table.
    """
    predictors, columns = x.shape[1], x.shape[1] + 2
    tile, state = new_tile(aligned(scratch), columns), aligned(scratch) + tile_size(columns)
    factor = state + padded_size(columns)
    table, out = integers(factor + factor_size(columns)), factor + (factor_size(columns) + 2 * columns)
    table[KIND] = ABSENT
    for index in range(predictors):
        _describe(
            table + (index + 1) * FIELDS, np.int64(x.ctypes.data) + index * x.strides[1], x.strides[0], len(y)
        )
    _describe(table + (predictors + 1) * FIELDS, np.int64(y.ctypes.data), y.strides[0], len(y))
    clear(state, columns)
    add_long(state, tile, table, predictors, 0, no_order(), 0, len(y))
    merge_lanes(state, columns, span(states))  # which leaves the merged state in every lane
    state[COUNT] = select(lane_numbers() == 0.0, state[COUNT], 0.0)
    note_shared_traits(factor, columns, span(traits))
    estimate(state, factor, columns, intercept, out)
    for field in range(estimates.shape[1]):
        span(estimates)[field] = doubles(out + field)[0]
    return read_digest(tile, columns), has_listed_extreme(span(states), columns, span(listed))
