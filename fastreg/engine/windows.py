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
from fastreg.kernels.factor import NONFINITE
from fastreg.kernels.simd import LANES
from fastreg.kernels.solve import NOBS, STATUS
from fastreg.kernels.windows import extend_cores, windows_scratch

__all__ = ["WindowLayout", "lay_out", "solve_windows", "window_states"]

_NOTHING = np.empty((0, 0))


def _cores_of(windows: Segments) -> Segments:
    order, starts, ends = windows
    last_starts = np.append(starts[LANES - 1 : -1 : LANES], starts[-1])
    return Segments(order, last_starts, np.ascontiguousarray(ends[::LANES]))


def _part(windows: Segments, part: slice, divisor: int) -> Segments:
    some = slice(part.start // divisor, -(-part.stop // divisor))
    return Segments(windows.order, windows.starts[some], windows.ends[some])


def _range_states(design: Design, ranges: Segments) -> np.ndarray:
    """States of a few ranges of any length: one pass over the rows, then a tree of merges."""
    if not (ranges.starts < ranges.ends).any():
        return empty_states(len(ranges.starts), design.columns)
    cuts = np.sort(np.concatenate([ranges.starts, ranges.ends]), kind="stable")
    pieces = accumulate_segments(design, Segments(ranges.order, cuts[:-1], cuts[1:])).states
    first, end = np.searchsorted(cuts, ranges.starts), np.searchsorted(cuts, ranges.ends)
    states, size = empty_states(len(first), design.columns), 1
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


def _fit_windows(
    design: Design, windows: Segments, targets: np.ndarray, results: np.ndarray, intercept: bool | None
) -> int:
    """Write each window's estimates, or its state if `intercept` is None, to `results[target, response]`.

    The windows' starts and ends never fall. Returns how many estimates are flagged.
    """
    if not len(targets):
        return 0
    levels, flagged = [windows, _cores_of(windows)], 0
    while (
        len(levels[-1].starts) * thresholds.ROWS_BETWEEN_TOP_CORES
        > design.rows + thresholds.ROWS_BETWEEN_TOP_CORES
    ):
        levels.append(_cores_of(levels[-1]))
    for response in range(design.n_responses):
        slots = targets * design.n_responses + response if design.n_responses > 1 else targets
        flagged += _fit_response(design.with_responses([response]), levels, slots, results, intercept)
    return flagged


def _fit_response(
    design: Design, levels: list[Segments], targets: np.ndarray, results: np.ndarray, intercept: bool | None
) -> int:
    top_states, spacing = _range_states(design, levels[-1]), LANES ** (len(levels) - 1)

    def extend(
        windows: Segments, cores: np.ndarray, traits: np.ndarray, slots: np.ndarray, out: np.ndarray
    ) -> int:
        memory = scratch(windows_scratch(design.columns))
        return extend_cores(
            design.table, design.n_predictors, *windows, cores, bool(intercept), traits, slots, out, memory
        )

    def fit(part: slice) -> int:
        cores = top_states[part.start // spacing :]
        for depth in range(len(levels) - 2, 0, -1):
            windows = _part(levels[depth], part, LANES**depth)
            cores, outer = np.empty((len(windows.starts), cores.shape[1])), cores
            extend(windows, outer, _NOTHING, np.arange(len(cores)), cores)
        traits = _NOTHING if intercept is None else design.traits
        return extend(_part(levels[0], part, 1), cores, traits, targets[part], results)

    return sum(
        run(
            fit,
            slices(
                len(targets), spacing * max(1, thresholds.WINDOW_WORK_A_TASK // design.columns**3 // spacing)
            ),
        )
    )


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
    flagged = _fit_windows(design, layout.windows, layout.targets, estimates, intercept) + len(timeless)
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


def window_states(design: Design, layout: WindowLayout, solution: Solution) -> States:
    """The states behind what `solve_windows` gave."""
    values = empty_states(len(solution), design.columns)
    _fit_windows(design, layout.windows, layout.targets, values, None)
    states = _states_of(design, values, len(layout.rows))
    states.may_hold_fill = holds_fill(values, design.columns)
    return solution.imposed_on(states)


def _states_of(design: Design, values: np.ndarray, count: int) -> States:
    return States(values, count, design.n_predictors, design.n_responses, design.traits)
