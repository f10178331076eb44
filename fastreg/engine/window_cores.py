"""States for any windows of rows, from the cores that consecutive ones share."""

import numpy as np

from fastreg import thresholds
from fastreg.engine.accumulate import accumulate_segments, empty_states, merge_distinct
from fastreg.engine.design import Design
from fastreg.engine.grouping import Segments
from fastreg.engine.threads import run, scratch, slices
from fastreg.kernels.simd import LANES
from fastreg.kernels.windows.cores import extend_cores, windows_workspace

_NO_TRAITS = np.empty((0, 0))


def _cores_of(windows: Segments) -> Segments:
    """The rows that each `LANES` consecutive windows share."""
    order, starts, ends = windows
    last_starts = np.append(starts[LANES - 1 : -1 : LANES], starts[-1])
    return Segments(order, last_starts, np.ascontiguousarray(ends[::LANES]))


def range_states(design: Design, ranges: Segments) -> np.ndarray:
    """States of a few ranges of any length: one pass over the rows, then a tree of merges."""
    if not (ranges.starts < ranges.ends).any():
        return empty_states(len(ranges.starts), design.columns)
    cuts = np.sort(np.concatenate([ranges.starts, ranges.ends]), kind="stable")
    pieces = accumulate_segments(design, Segments(ranges.order, cuts[:-1], cuts[1:])).states
    first, end = np.searchsorted(cuts, ranges.starts), np.searchsorted(cuts, ranges.ends)
    states = empty_states(len(first), design.columns)
    size = 1
    # In each round, `pieces[i]` covers `size` pieces from i on, for every i that is a multiple of `size`.
    while (first < end).any():
        if size > 1:
            left = np.arange(0, len(pieces) - size + 1, size)
            merge_distinct(pieces, left, pieces, left + size // 2, design.columns)
        odd = np.flatnonzero((first < end) & (first & size > 0))
        merge_distinct(states, odd, pieces, first[odd], design.columns)
        first[odd] += size
        odd = np.flatnonzero((first < end) & (end & size > 0))
        end[odd] -= size
        merge_distinct(states, odd, pieces, end[odd], design.columns)
        size *= 2
    return states


def fit_from_cores(
    design: Design, chosen: Segments, fits: np.ndarray, results: np.ndarray, intercept: bool | None
) -> int:
    """Write each window's estimates, or its state if `intercept` is None. Returns how many are flagged.

    The design has one response.
    """
    levels = [chosen, _cores_of(chosen)]  # each level has the cores of the one before
    while (len(levels[-1].starts) - 1) * thresholds.ROWS_BETWEEN_TOP_CORES > design.rows:
        levels.append(_cores_of(levels[-1]))
    top_states = range_states(design, levels[-1])
    spacing = LANES ** (len(levels) - 1)  # windows to each core of the top level

    def fit(part: slice) -> int:
        memory = scratch(windows_workspace.size(design.columns))
        cores = top_states[part.start // spacing :]
        for depth in range(len(levels) - 2, 0, -1):
            windows = levels[depth].part(slice(part.start // LANES**depth, -(-part.stop // LANES**depth)))
            states = np.empty((len(windows.starts), cores.shape[1]))
            extend_cores(
                design.table, *windows, cores, False, _NO_TRAITS, np.arange(len(states)), states, memory
            )
            cores = states
        traits = _NO_TRAITS if intercept is None else design.traits
        windows = levels[0].part(part)
        return extend_cores(
            design.table, *windows, cores, bool(intercept), traits, fits[part], results, memory
        )

    cores_a_task = max(1, thresholds.WINDOW_WORK_A_TASK // design.columns**3 // spacing)
    return sum(run(fit, slices(len(fits), cores_a_task * spacing)))
