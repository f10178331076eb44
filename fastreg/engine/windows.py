"""States and estimates for windows of rows."""

from functools import lru_cache

import numpy as np

from fastreg import limits, thresholds
from fastreg.engine.accumulate import empty_states, holds_fill
from fastreg.engine.allocation import paged
from fastreg.engine.design import Design
from fastreg.engine.grouping import Grouping, Segments, fits_of
from fastreg.engine.solution import Solution
from fastreg.engine.states import States
from fastreg.engine.threads import run, run_apart, scratch, slices
from fastreg.engine.window_cores import fit_from_cores, range_states
from fastreg.engine.window_layout import WindowLayout, lay_out
from fastreg.kernels.simd import LANES
from fastreg.kernels.solve.estimates import NOBS, STATUS, estimates_width
from fastreg.kernels.solve.factor import EMPTY, NONFINITE, UNIT
from fastreg.kernels.windows.scan import scan_workspace, scanner_for

__all__ = ["WindowLayout", "check_rereading", "lay_out", "solve_windows", "window_states"]

_NO_CORES = np.empty((0, 0))


def _windows_a_task(design: Design) -> int:
    return LANES * max(1, thresholds.SCANNED_SUMS_A_TASK // (LANES * design.columns**2))


def _scan(
    design: Design, layout: WindowLayout, estimates: np.ndarray, intercept: bool
) -> tuple[np.ndarray, int]:
    """Write the estimates of ordinary windows. Returns the others, and how many fits are empty.

    The others are numbered by window and then by response.
    """
    windows, responses = layout.windows, design.n_responses
    count = len(layout.targets)
    size = _windows_a_task(design)
    tasks = -(-count // size)
    parts = slices(count, LANES * -(-count // (LANES * (tasks + tasks % 2 * (tasks > 1)))))
    shared = [(int(windows.starts[part.stop - 1]), int(windows.ends[part.start])) for part in parts]
    # A task would take too long over many rows that all its windows hold, so those are summed beforehand.
    long = [place for place, (start, end) in enumerate(shared) if end - start > size]
    cores: dict[int, np.ndarray] = {}
    if long:
        starts, ends = np.array([shared[place] for place in long]).T.copy()
        states = range_states(design, Segments(windows.order, starts, ends))
        cores = dict(zip(long, states.reshape(len(long), responses, -1), strict=True))
    table, traits = design.table, design.traits_by_response()
    fits = layout.targets * responses if responses > 1 else layout.targets
    scanner = scanner_for(design.columns)

    def scan(task: tuple[int, slice]) -> tuple[np.ndarray, int]:
        place, chosen = task
        part = parts[place]
        length = part.stop - part.start
        doubtful = np.empty(length * (chosen.stop - chosen.start), np.int64)
        memory = scratch(scan_workspace.size(design.columns, length // LANES + 1))
        rows = table, *windows.part(part), (chosen.start, chosen.stop), cores.get(place, _NO_CORES)
        in_doubt, empty = scanner(*rows, intercept, traits, fits[part], estimates, doubtful, memory)
        return doubtful[:in_doubt] + part.start * responses, empty

    ranges = slices(responses, max(size // count, 1))
    found = run_apart(scan, [(place, chosen) for place in range(len(parts)) for chosen in ranges])
    return np.concatenate([doubtful for doubtful, _ in found]), sum(empty for _, empty in found)


def _estimate(
    design: Design, layout: WindowLayout, estimates: np.ndarray, intercept: bool, full: int, least: int | None
) -> int:
    """Write each fit's estimates, or some flag if it is to be emptied. Returns how many are flagged."""
    windows, responses = layout.windows, design.n_responses
    if not (len(layout.targets) and responses):
        return 0
    is_dense = len(layout.targets) * thresholds.MOST_SCANNED_STEP >= layout.bounds[-1]
    if not is_dense or design.columns > thresholds.MOST_SCANNED_COLUMNS:
        return fit_from_cores(design, windows, layout.targets * responses, estimates, intercept)
    doubtful, flagged = _scan(design, layout, estimates, intercept)
    if not len(doubtful):
        return flagged
    left, owners = np.divmod(doubtful, responses)
    fits = layout.targets[left] * responses + owners
    short = (
        windows.ends[left] - windows.starts[left] < full if least is None else estimates[fits, NOBS] < least
    )
    estimates[fits, STATUS] = EMPTY
    flagged += int(np.count_nonzero(short))
    if short.all():
        return flagged
    # Each response has other windows in doubt, which share other cores.
    by_response = np.flatnonzero(~short)
    by_response = by_response[np.argsort(owners[by_response], kind="stable")]

    def refit(own: np.ndarray) -> int:
        alone = design.with_responses(owners[own[:1]]) if responses > 1 else design
        return fit_from_cores(alone, windows.part(left[own]), fits[own], estimates, intercept)

    parts = np.split(by_response, np.flatnonzero(np.diff(owners[by_response])) + 1)
    are_small = len(parts) ** 2 * _windows_a_task(design) > len(by_response)  # fewer tasks each than parts
    return flagged + sum(run(refit, parts) if are_small else map(refit, parts))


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
    timeless = fits_of(layout.timeless, responses)
    estimates = room_for_estimates(design, len(layout.rows), intercept, timeless)
    flagged = _estimate(design, layout, estimates, intercept, full, least) + len(timeless)
    if void is not None:
        flagged += void_estimates(estimates, np.flatnonzero(void & (estimates[:, NOBS] > 0)))
    if least is not None:
        excused = emptied = np.setdiff1d(np.flatnonzero(estimates[:, NOBS] < max(least, 1)), timeless, True)
    else:
        excused = emptied = fits_of(layout.opening(full - 1), responses)
        if full == 1:  # the first windows have too few rows for an error, but keep their estimates
            excused = fits_of(layout.opening(design.n_predictors + intercept), responses)
    return solution_of_windows(design, estimates, flagged, intercept, excused, emptied)


def room_for_estimates(design: Design, windows: int, intercept: bool, empty_fits: np.ndarray) -> np.ndarray:
    fits = windows * design.n_responses
    width = estimates_width(design.columns, intercept)
    limits.check_state(fits, design.columns - 1, 8 * fits * width)
    estimates = paged((fits, width))
    _empty_out(estimates, empty_fits)
    return estimates


def _empty_out(estimates: np.ndarray, fits: np.ndarray) -> None:
    if len(fits):
        estimates[fits] = _empty_estimates(estimates.shape[1])


@lru_cache(64)
def _empty_estimates(width: int) -> np.ndarray:
    row = np.full(width, np.nan)
    row[NOBS], row[STATUS] = 0, EMPTY
    return row


def void_estimates(estimates: np.ndarray, fits: np.ndarray) -> int:
    """Make some fits NONFINITE. Returns how many of them had no flag before."""
    unflagged = int(np.count_nonzero(estimates[fits, STATUS] == 0))
    estimates[fits, NOBS + 1 :] = np.nan
    estimates[fits, STATUS] = NONFINITE
    return unflagged


def solution_of_windows(
    design: Design,
    estimates: np.ndarray,
    flagged: int,
    intercept: bool,
    excused: np.ndarray,
    emptied: np.ndarray,
) -> tuple[Solution, np.ndarray]:
    """The solution, in whose count of flags the `excused` fits have no part, and a mask of those."""
    flagged -= int(np.count_nonzero(estimates[excused, STATUS]))
    _empty_out(estimates, emptied)
    is_excused = np.zeros(len(estimates), bool)
    is_excused[excused] = True
    return Solution(estimates, flagged, intercept, design.n_predictors, design.traits[1:, UNIT]), is_excused


def check_rereading(purpose: str, design: Design, windows: Grouping) -> None:
    """Refuse a pass over each window's own residuals if it would take too long."""
    rows_read = int(windows.sizes.sum())
    limits.check_rereading(
        purpose, windows.count, design.rows, rows_read, design.columns * design.n_responses
    )


def window_states(design: Design, layout: WindowLayout) -> States:
    """The windows' states, none of them emptied or voided. A solution does that to those it is given."""
    values = empty_states(len(layout.rows) * design.n_responses, design.columns)
    if len(layout.targets) and design.n_responses:
        fit_from_cores(design, layout.windows, layout.targets * design.n_responses, values, None)
    return states_of_windows(design, values, len(layout.rows))


def states_of_windows(design: Design, values: np.ndarray, count: int) -> States:
    fill = holds_fill(values, design.columns)
    shape = count, design.n_predictors, design.n_responses
    return States(values, *shape, design.traits, design.fit_traits(shape[0]), 0, fill, design.own_places)
