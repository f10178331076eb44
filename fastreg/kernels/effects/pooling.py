"""One effect, exactly: each stratum's state less its means, added up over the strata of a fit."""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    bits,
    integers,
    keep,
    lane_numbers,
    larger,
    leading,
    reciprocal,
    select,
    span,
    splat,
    trailing,
    whole_numbers,
    wide,
)
from fastreg.kernels.sums.state import (
    COUNT,
    HIGH,
    LOW,
    clear,
    copy,
    extent_of,
    load_states,
    merge,
    merge_lanes,
    padded_size,
    products,
    scale_of,
    shift_of,
    state_size,
    store_lanes,
)
from fastreg.kernels.workspace import Size, workspace


@inner
def _note_means(state: Span[Vec], columns: int, means: Span[Vec]) -> None:
    """The leading half of each variable's mean, then the trailing halves, then the total weight."""
    variables = columns - 1
    weight = products(state, 0)[0]
    per_weight = reciprocal(weight)
    for column in range(1, columns):
        extent = extent_of(state, column)
        mean = products(state, column)[0] * per_weight * (1.0 / scale_of(extent)) + shift_of(extent)
        means[column - 1] = select(state[COUNT] > 0.0, leading(mean), np.nan)
        means[variables + column - 1] = select(state[COUNT] > 0.0, trailing(mean), np.nan)
    means[2 * variables] = select(state[COUNT] > 0.0, leading(weight) / scale_of(extent_of(state, 0)), 0.0)


@inner
def _centre(state: Span[Vec], columns: int) -> None:
    """Make the sums those about the means. Symmetric ranges keep the scales, and have no shift."""
    has_rows = state[COUNT] > 0.0
    per_weight = keep(has_rows, reciprocal(products(state, 0)[0]))
    for column in range(columns - 1, 0, -1):  # from the last, as each needs the totals of those before it
        sums = products(state, column)
        mean = sums[0] * per_weight
        for other in range(1, column + 1):
            sums[other] -= mean * products(state, other)[0]
        sums[0] = wide(0.0)
        extent = extent_of(state, column)
        size = select(has_rows, larger(-extent[LOW], extent[HIGH]), -np.inf)
        extent[LOW] = -size
        extent[HIGH] = size


@workspace
def pooling_workspace(columns: int) -> dict[str, Size]:
    return {
        "stratum": padded_size(columns),
        "centred": padded_size(columns),
        "overall": padded_size(columns),
        "within": padded_size(columns),
        "means": columns * 2 + LANES,
        "rows": 1,
    }


@entry(
    reads("float64", 2), INT, reads("int64"), reads("int64"), writes("float64", 3), writes("float64", 2),
    writes("float64", 2), writes("float64"),
)  # fmt: skip
def pool_strata(
    states: np.ndarray,
    columns: int,
    starts: np.ndarray,
    ends: np.ndarray,
    means: np.ndarray,
    overall: np.ndarray,
    within: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """For each range of strata and each response, write the merged state, and that within the strata.

    `means` is shaped (response, stratum, value), and gets what `_note_means` finds.
    """
    responses, strata, width = means.shape
    size = state_size(columns)
    work = pooling_workspace(scratch, columns)
    rows = integers(work.rows)
    for piece in range(len(starts)):
        for response in range(responses):
            clear(work.overall, columns)
            clear(work.within, columns)
            for first in range(starts[piece], ends[piece], LANES):
                used = min(LANES, ends[piece] - first)
                bits(rows)[0] = whole_numbers((lane_numbers() + first) * responses + response)
                load_states(work.stratum, columns, span(states), rows, used)
                _note_means(work.stratum, columns, work.means)
                bits(rows)[0] = whole_numbers(lane_numbers() + splat(response * strata + first))
                store_lanes(work.means, width, span(means), rows, used)
                copy(work.centred, work.stratum, size)
                _centre(work.centred, columns)
                merge(work.overall, work.stratum, columns)
                merge(work.within, work.centred, columns)
            fit = piece * responses + response
            merge_lanes(work.overall, columns, span(overall) + fit * size)
            merge_lanes(work.within, columns, span(within) + fit * size)
