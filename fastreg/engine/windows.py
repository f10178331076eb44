"""States and estimates for windows of rows."""

import numpy as np

from fastreg import limits, thresholds
from fastreg.engine.accumulate import accumulate_segments, empty_states, holds_fill, merge_distinct
from fastreg.engine.design import Design
from fastreg.engine.grouping import Segments, fits_of
from fastreg.engine.solution import Solution, estimates_width
from fastreg.engine.states import States
from fastreg.engine.threads import run, scratch, slices
from fastreg.engine.window_layout import WindowLayout, lay_out
from fastreg.kernels.simd import LANES
from fastreg.kernels.solve.estimates import NOBS, STATUS
from fastreg.kernels.solve.factor import NONFINITE
from fastreg.kernels.solve.windows import extend_cores, windows_workspace

__all__ = ["WindowLayout", "lay_out", "solve_windows", "window_states"]

_NO_TRAITS = np.empty((0, 0))


def _cores_of(windows: Segments) -> Segments:
    """The rows that each `LANES` consecutive windows share."""
    order, starts, ends = windows
    last_starts = np.append(starts[LANES - 1 : -1 : LANES], starts[-1])
    return Segments(order, last_starts, np.ascontiguousarray(ends[::LANES]))


def _range_states(design: Design, ranges: Segments) -> np.ndarray:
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


def _fit_windows(design: Design, layout: WindowLayout, results: np.ndarray, intercept: bool | None) -> int:
    """Write each fit's estimates, or its state if `intercept` is None. Returns how many are flagged."""
    if not len(layout.targets):
        return 0
    levels = [layout.windows, _cores_of(layout.windows)]  # each level has the cores of the one before
    while (len(levels[-1].starts) - 1) * thresholds.ROWS_BETWEEN_TOP_CORES > design.rows:
        levels.append(_cores_of(levels[-1]))
    responses = design.n_responses
    flagged = 0
    for response in range(responses):
        fits = layout.targets * responses + response if responses > 1 else layout.targets
        flagged += _fit_response(design.with_responses([response]), levels, fits, results, intercept)
    return flagged


def _fit_response(
    design: Design, levels: list[Segments], fits: np.ndarray, results: np.ndarray, intercept: bool | None
) -> int:
    top_states = _range_states(design, levels[-1])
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


def solve_windows(
    design: Design,
    layout: WindowLayout,
    intercept: bool,
    full: int,
    least: int | None,
    void: np.ndarray | None = None,
) -> tuple[Solution, np.ndarray]:
    """The solution, and a mask of the fits that deserve no warning, as they are emptied or still filling.

    Windows are emptied if they have fewer than `least` usable rows or, without that, fewer than `full` rows.
    The other fits that `void` marks are NONFINITE. The solution has no states until it is told where from.
    """
    responses = design.n_responses
    fits = len(layout.rows) * responses
    width = estimates_width(design.columns, intercept)
    limits.check_state(fits, design.columns - 1, 8 * fits * width)
    empty = _states_of(design, empty_states(responses, design.columns), 1).solve(intercept)
    blank = empty.estimates[:1]
    estimates = np.empty((fits, width))
    timeless = fits_of(layout.timeless, responses)
    estimates[timeless] = blank
    flagged = _fit_windows(design, layout, estimates, intercept) + len(timeless)
    if void is not None:
        voided = np.flatnonzero(void & (estimates[:, NOBS] > 0))
        flagged += int(np.count_nonzero(estimates[voided, STATUS] == 0))
        estimates[voided, NOBS + 1 :] = np.nan
        estimates[voided, STATUS] = NONFINITE
    if least is not None:
        excused = emptied = np.setdiff1d(np.flatnonzero(estimates[:, NOBS] < max(least, 1)), timeless, True)
    else:
        excused = emptied = fits_of(layout.opening(full - 1), responses)
        if full == 1:  # the first windows have too few rows for an error, but keep their estimates
            excused = fits_of(layout.opening(design.n_predictors + intercept), responses)
    flagged -= int(np.count_nonzero(estimates[excused, STATUS]))
    estimates[emptied] = blank
    is_excused = np.zeros(fits, bool)
    is_excused[excused] = True
    return Solution(estimates, flagged, intercept, design.n_predictors, empty.units), is_excused


def window_states(design: Design, layout: WindowLayout, solution: Solution | None = None) -> States:
    """The windows' states, emptied and voided as in the solution if one is given.

    A function for `find_states_with` should give none. The solution does that itself, and a function that
    held it would make a cycle, which keeps its arrays in memory until the garbage collector runs.
    """
    values = empty_states(len(layout.rows) * design.n_responses, design.columns)
    _fit_windows(design, layout, values, None)
    states = _states_of(design, values, len(layout.rows))
    states.may_hold_fill = holds_fill(values, design.columns)
    return states if solution is None else solution.imposed_on(states)


def _states_of(design: Design, values: np.ndarray, count: int) -> States:
    return States(values, count, design.n_predictors, design.n_responses, design.traits)
