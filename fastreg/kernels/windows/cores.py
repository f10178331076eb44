"""States for windows of rows, with nothing ever subtracted.

`LANES` consecutive windows share a core, the rows that all of them hold. Each lane starts from the core's
state and adds the few rows on either side. The cores are windows too, and are found the same way.
"""

import numpy as np

from fastreg.kernels.jit import BOOL, INT, entry, inner, reads, writes
from fastreg.kernels.load.reading import order_in
from fastreg.kernels.load.tile import start_tile, tile_size
from fastreg.kernels.simd import LANES, Span, Vec, doubles, span, splat
from fastreg.kernels.solve.estimates import SCALARS, count_flagged, estimate
from fastreg.kernels.solve.factor import TRAITS, factor_size, note_shared_traits
from fastreg.kernels.sums.segments import (
    LENGTH,
    NOT_PACKED,
    RANGES,
    SECOND_LENGTH,
    SECOND_START,
    START,
    add_ranges,
)
from fastreg.kernels.sums.state import clear, mark_empty_ranges, padded_size, store_lanes
from fastreg.kernels.workspace import Size, workspace


@inner
def _fringes(starts: Span[int], ends: Span[int], used: int, ranges: Span[Vec]) -> bool:
    """List each window's rows outside the core. True if there is a core."""
    for index in range(LANES):
        doubles(ranges + START)[index] = starts[min(index, used - 1)]
        doubles(ranges + LENGTH)[index] = ends[min(index, used - 1)]
    start, end = ranges[START], ranges[LENGTH]
    core_start, core_end = starts[used - 1], ends[0]
    has_core = core_start < core_end
    ranges[LENGTH] = (splat(core_start) if has_core else end) - start
    ranges[SECOND_START] = splat(core_end) if has_core else end
    ranges[SECOND_LENGTH] = end - ranges[SECOND_START]
    return has_core


@workspace
def windows_workspace(columns: int) -> dict[str, Size]:
    return {
        "tile": tile_size(columns),
        "state": padded_size(columns),
        "factor": factor_size(columns),
        "ranges": len(RANGES),
        "out": columns * 2 + (SCALARS + LANES),
    }


@entry(
    reads("int64", 2), INT, reads("int64"), reads("int64"), reads("int64"), INT, reads("float64", 3),
    BOOL, reads("float64", 3), reads("int64"), writes("float64", 2), writes("float64"),
)  # fmt: skip
def extend_cores(
    table: np.ndarray,
    columns: int,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    response: int,
    cores: np.ndarray,
    intercept: bool,
    traits: np.ndarray,
    targets: np.ndarray,
    results: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Write each window's estimates, or its state if there are no `traits`. Returns how many are flagged.

    Starts and ends never fall. From `response` on, each has a column of `cores`, a table of `traits`, and the
    next row of results after each of the `targets`.
    """
    _, responses, size = cores.shape
    width = results.shape[1]
    work = windows_workspace(scratch, columns)
    state, tile = work.state, work.tile
    source, positions = span(table), order_in(order)
    start_tile(tile, columns)
    flagged = 0
    for place in range(responses):
        if len(traits):
            note_shared_traits(work.factor, columns, span(traits) + place * columns * TRAITS)
        for first in range(0, len(starts), LANES):
            used = min(LANES, len(starts) - first)
            if _fringes(span(starts) + first, span(ends) + first, used, work.ranges):
                core = span(cores) + (first // LANES * responses + place) * size
                for slot in range(size):
                    state[slot] = splat(core[slot])
                mark_empty_ranges(state, columns)
            else:
                clear(state, columns)
            add_ranges(state, tile, source, columns - 2, response + place, positions, work.ranges, NOT_PACKED)
            if len(traits):
                estimate(state, work.factor, columns, intercept, work.out)
                flagged += count_flagged(work.out, used)
            own = span(results) + place * width
            store_lanes(work.out if len(traits) else state, width, own, span(targets) + first, used)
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
