"""States for windows of rows, with nothing ever subtracted.

`LANES` consecutive windows share a core, the rows that all of them hold. Each lane starts from the core's
state and adds the few rows on either side. The cores are windows too, and are found the same way.
"""

import numpy as np

from fastreg.kernels.factor import factor_size, note_traits
from fastreg.kernels.jit import BOOL, INT, entry, inner, reads, writes
from fastreg.kernels.segments import LIST_SIZE, add_ranges, segments_scratch
from fastreg.kernels.simd import LANES, Span, integers, span, splat
from fastreg.kernels.solve import SCALARS, estimate
from fastreg.kernels.state import aligned, clear, mark_empty_ranges, padded_size, state_size, store_lanes
from fastreg.kernels.tile import tile_size


@inner
def _fringes(starts: Span[int], ends: Span[int], used: int, ranges: Span[int]) -> bool:
    """List each window's rows outside the core. True if there is a core."""
    core_start, core_end = starts[used - 1], ends[0]
    for index in range(LANES):
        start, end = (starts[index], ends[index]) if index < used else (0, 0)
        left_end, right_start = (
            (core_start, core_end) if core_start < core_end and index < used else (end, end)
        )
        ranges[4 * index], ranges[4 * index + 1] = start, left_end - start
        ranges[4 * index + 2], ranges[4 * index + 3] = right_start, end - right_start
    return core_start < core_end


def windows_scratch(columns: int) -> int:
    return segments_scratch(columns) + factor_size(columns) + SCALARS + 2 * columns + LANES


@entry(
    reads("int64", 2), INT, INT, reads("int64"), reads("int64"), reads("int64"), reads("float64", 2),
    BOOL, reads("float64", 2), reads("int64"), writes("float64", 2), writes("float64"),
)  # fmt: skip
def extend_cores(
    table: np.ndarray,
    predictors: int,
    response: int,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    cores: np.ndarray,
    intercept: bool,
    traits: np.ndarray,
    targets: np.ndarray,
    results: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Write each window's estimates, or its state if there are no `traits`. Starts and ends never fall."""
    columns, size = predictors + 2, state_size(predictors + 2)
    tile = aligned(scratch)
    state = tile + tile_size(columns)
    factor = state + padded_size(columns)
    rows = integers(factor + factor_size(columns))
    ranges = rows + LIST_SIZE * LANES
    out = factor + (factor_size(columns) + LIST_SIZE + 4)
    for first in range(0, len(starts), LANES):
        used, slots = min(LANES, len(starts) - first), span(targets) + first
        if _fringes(span(starts) + first, span(ends) + first, used, ranges):
            core = span(cores) + first // LANES * size
            for slot in range(size):
                state[slot] = splat(core[slot])
            mark_empty_ranges(state, columns)
        else:
            clear(state, columns)
        add_ranges(state, tile, rows, span(table), predictors, response, span(order), len(order) > 0, ranges)
        if len(traits):
            note_traits(factor, columns, span(traits), 1, slots)
            estimate(state, factor, columns, intercept, out)
        store_lanes(out if len(traits) else state, results.shape[1], span(results), slots, used)


@entry(reads("int64"), reads("int64"), INT, writes("int64"), writes("int64"))
def time_windows(
    times: np.ndarray, bounds: np.ndarray, length: int, starts: np.ndarray, ends: np.ndarray
) -> None:
    """For each position, the positions of its segment with times in `(time - length, time]`.

    A negative length has no lower limit.
    """
    time = span(times)
    for segment in range(len(bounds) - 1):
        start = end = bounds[segment]
        for position in range(bounds[segment], bounds[segment + 1]):
            while end < bounds[segment + 1] and time[end] <= time[position]:
                end += 1
            while np.uint64(time[position] - time[start]) >= np.uint64(length):
                start += 1
            starts[position], ends[position] = start, end
