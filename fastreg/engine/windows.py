"""States and estimates for windows of rows."""

import numpy as np

from fastreg import limits
from fastreg.engine.accumulate import accumulate_segments, empty_states, fits_of, merge_distinct
from fastreg.engine.design import Design
from fastreg.engine.grouping import Segments
from fastreg.engine.layout import Layout
from fastreg.engine.solution import Solution, estimates_width
from fastreg.engine.threads import run, scratch, slices
from fastreg.kernels.simd import LANES
from fastreg.kernels.solve import NOBS, STATUS
from fastreg.kernels.windows import extend_cores, windows_scratch

_NOTHING = np.empty((0, 0))
_ROWS_BETWEEN_RANGES = 32  # cores are extended down from ranges about this far apart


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
    pieces, _ = accumulate_segments(design, Segments(ranges.order, cuts[:-1], cuts[1:]))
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
    while len(levels[-1].starts) * _ROWS_BETWEEN_RANGES > design.rows + _ROWS_BETWEEN_RANGES:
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

    return sum(run(fit, slices(len(targets), spacing * max(1, (1 << 20) // design.columns**3 // spacing))))


def solve_windows(
    design: Design, layout: Layout, intercept: bool, full: int, least: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The estimates, and the status of each unless that is all as expected of windows that are still filling.

    Windows are emptied if they have fewer than `least` usable rows, or without that, fewer than `full` rows.
    """
    columns, responses, count = design.columns, design.n_responses, len(layout.rows)
    width = estimates_width(columns, intercept)
    limits.check_state(count * responses, columns - 1, 8 * count * responses * width)
    estimates, timeless = np.empty((count * responses, width)), fits_of(layout.timeless, responses)
    blank = estimates[timeless] = Solution(
        empty_states(1, columns), columns, intercept, design.traits[:columns]
    ).estimates
    flagged = _fit_windows(design, layout.windows, layout.targets, estimates, intercept) + len(timeless)
    if least is None:
        emptied = fits_of(layout.opening(full - 1), responses)
        expected = emptied if full > 1 else fits_of(layout.opening(columns - 2 + intercept), responses)
    else:
        expected = emptied = np.setdiff1d(np.flatnonzero(estimates[:, NOBS] < max(least, 1)), timeless, True)
    flagged -= int(np.count_nonzero(estimates[expected, STATUS]))
    estimates[emptied] = blank
    if not flagged:
        return estimates, np.empty(0, np.int32)
    status = estimates[:, STATUS].astype(np.int32)
    status[expected] = 0
    return estimates, status


def window_states(design: Design, layout: Layout, estimates: np.ndarray) -> np.ndarray:
    states = empty_states(len(estimates), design.columns)
    _fit_windows(design, layout.windows, layout.targets, states, None)
    states[estimates[:, NOBS] == 0] = 0
    return states
