"""States for any windows of rows, from the cores that consecutive ones share."""

import numpy as np

from fastreg import thresholds
from fastreg.engine.accumulate import accumulate_segments, empty_states, merge_distinct
from fastreg.engine.design import Design
from fastreg.engine.grouping import Segments, fits_of
from fastreg.engine.threads import run, scratch, slices
from fastreg.kernels.simd import LANES
from fastreg.kernels.sums.state import state_size
from fastreg.kernels.windows.cores import extend_cores, windows_workspace

_NO_TRAITS = np.empty((0, 0, 0))


def _cores_of(windows: Segments) -> Segments:
    """The rows that each `LANES` consecutive windows share."""
    order, starts, ends = windows
    last_starts = np.append(starts[LANES - 1 : -1 : LANES], starts[-1])
    return Segments(order, last_starts, np.ascontiguousarray(ends[::LANES]))


def range_states(design: Design, ranges: Segments) -> np.ndarray:
    """Each response's states in a few ranges of any length: one pass, and then a tree of merges."""
    responses = design.n_responses
    states = empty_states(len(ranges.starts) * responses, design.columns)
    if not (ranges.starts < ranges.ends).any():
        return states
    cuts = np.sort(np.concatenate([ranges.starts, ranges.ends]), kind="stable")
    pieces = accumulate_segments(design, Segments(ranges.order, cuts[:-1], cuts[1:])).states
    first, end = np.searchsorted(cuts, ranges.starts), np.searchsorted(cuts, ranges.ends)

    def add(target: np.ndarray, places: np.ndarray, sources: np.ndarray) -> None:
        merge_distinct(
            target, fits_of(places, responses), pieces, fits_of(sources, responses), design.columns
        )

    size = 1
    # In each round, piece i covers `size` pieces from i on, for every i that is a multiple of `size`.
    while (first < end).any():
        if size > 1:
            left = np.arange(0, len(cuts) - size, size)
            add(pieces, left, left + size // 2)
        odd = np.flatnonzero((first < end) & (first & size > 0))
        add(states, odd, first[odd])
        first[odd] += size
        odd = np.flatnonzero((first < end) & (end & size > 0))
        end[odd] -= size
        add(states, odd, end[odd])
        size *= 2
    return states


def fit_from_cores(
    design: Design, chosen: Segments, fits: np.ndarray, results: np.ndarray, intercept: bool | None
) -> int:
    """Write each window's estimates, or its state if `intercept` is None. Returns how many are flagged.

    `fits` are those of the first response, and each further one's follow.
    """
    levels = [chosen, _cores_of(chosen)]  # each level has the cores of the one before
    while (len(levels[-1].starts) - 1) * thresholds.ROWS_BETWEEN_TOP_CORES > design.rows:
        levels.append(_cores_of(levels[-1]))
    together = max(thresholds.TOP_CORE_VALUES // (len(levels[-1].starts) * state_size(design.columns)), 1)
    flagged = 0
    for some in slices(design.n_responses, together):
        own = design.with_responses(range(some.start, some.stop)) if together < design.n_responses else design
        flagged += _extend(own, levels, fits + some.start, results, intercept)
    return flagged


def _extend(
    design: Design, levels: list[Segments], fits: np.ndarray, results: np.ndarray, intercept: bool | None
) -> int:
    """Go down from the top level of cores to the windows."""
    top_states = range_states(design, levels[-1]).reshape(len(levels[-1].starts), design.n_responses, -1)
    spacing = LANES ** (len(levels) - 1)  # windows to each core of the top level
    model = design.table, design.columns
    traits = _NO_TRAITS if intercept is None else design.traits_by_response()

    def fit(task: tuple[slice, slice]) -> int:
        part, some = task
        memory = scratch(windows_workspace.size(design.columns))
        tops = slice(part.start // spacing, -(-part.stop // spacing))
        cores = np.ascontiguousarray(top_states[tops, some])
        for depth in range(len(levels) - 2, 0, -1):
            windows = levels[depth].part(slice(part.start // LANES**depth, -(-part.stop // LANES**depth)))
            states = np.empty((len(windows.starts), *cores.shape[1:]))
            places = np.arange(len(states)) * cores.shape[1]
            flat = states.reshape(-1, cores.shape[2])
            extend_cores(*model, *windows, some.start, cores, False, _NO_TRAITS, places, flat, memory)
            cores = states
        rows = *model, *levels[0].part(part), some.start, cores
        return extend_cores(*rows, bool(intercept), traits[some], fits[part] + some.start, results, memory)

    size = max(1, thresholds.WINDOW_WORK_A_TASK // design.columns**3 // spacing) * spacing
    ranges = slices(design.n_responses, max(size // len(fits), 1))
    return sum(run(fit, [(part, some) for part in slices(len(fits), size) for some in ranges]))
