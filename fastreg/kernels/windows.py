"""States for windows of rows, with nothing ever subtracted.

`LANES` consecutive windows share a core, the rows that all of them hold. Each lane starts from the core's
state and adds the few rows on either side. The cores are windows too, and are found the same way.
"""

import numpy as np

from fastreg.kernels.factor import factor_size, note_shared_traits
from fastreg.kernels.jit import BOOL, INT, entry, inner, reads, writes
from fastreg.kernels.loading import order_in
from fastreg.kernels.segments import LENGTH, SECOND_LENGTH, SECOND_START, START, add_ranges, segments_scratch
from fastreg.kernels.simd import LANES, Span, Vec, doubles, span, splat
from fastreg.kernels.solve import SCALARS, count_flagged, estimate
from fastreg.kernels.state import aligned, clear, mark_empty_ranges, padded_size, state_size, store_lanes
from fastreg.kernels.tile import new_tile, tile_size


@inner
def _fringes(starts: Span[int], ends: Span[int], used: int, ranges: Span[Vec]) -> bool:
    """List each window's rows outside the core. True if there is a core."""
    for index in range(LANES):
        doubles(ranges + START)[index] = starts[min(index, used - 1)]
        doubles(ranges + LENGTH)[index] = ends[min(index, used - 1)]
    start, end, core_start, core_end = ranges[START], ranges[LENGTH], starts[used - 1], ends[0]
    left_end, right_start = (splat(core_start), splat(core_end)) if core_start < core_end else (end, end)
    ranges[LENGTH], ranges[SECOND_START], ranges[SECOND_LENGTH] = (
        left_end - start,
        right_start,
        end - right_start,
    )
    return core_start < core_end


def windows_scratch(columns: int) -> int:
    return segments_scratch(columns) + factor_size(columns) + SCALARS + 2 * columns + LANES


@entry(
    reads("int64", 2), INT, reads("int64"), reads("int64"), reads("int64"), reads("float64", 2),
    BOOL, reads("float64", 2), reads("int64"), writes("float64", 2), writes("float64"),
)  # fmt: skip
def extend_cores(
    table: np.ndarray,
    predictors: int,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    cores: np.ndarray,
    intercept: bool,
    traits: np.ndarray,
    targets: np.ndarray,
    results: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Write each window's estimates, or its state if there are no `traits`. Returns how many are flagged.

    Starts and ends never fall.
    """
    columns, size, flagged = predictors + 2, state_size(predictors + 2), 0
    tile, state = new_tile(aligned(scratch), columns), aligned(scratch) + tile_size(columns)
    factor = state + padded_size(columns)
    ranges, out = factor + factor_size(columns), factor + (factor_size(columns) + 4)
    if len(traits):
        note_shared_traits(factor, columns, span(traits))
    for first in range(0, len(starts), LANES):
        used, slots = min(LANES, len(starts) - first), span(targets) + first
        if _fringes(span(starts) + first, span(ends) + first, used, ranges):
            core = span(cores) + first // LANES * size
            for slot in range(size):
                state[slot] = splat(core[slot])
            mark_empty_ranges(state, columns)
        else:
            clear(state, columns)
        add_ranges(state, tile, span(table), predictors, 0, order_in(order), ranges)
        if len(traits):
            estimate(state, factor, columns, intercept, out)
            flagged += count_flagged(out, used)
        store_lanes(out if len(traits) else state, results.shape[1], span(results), slots, used)
    return flagged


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
