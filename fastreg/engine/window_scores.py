"""The roots of windows' scores, in time that does not grow with the windows' length."""

import numpy as np

from fastreg import limits, thresholds
from fastreg.engine.accumulate import batches
from fastreg.engine.design import Design
from fastreg.engine.grouping import positions_in
from fastreg.engine.residuals import Pieces, add_piece_scores, zeros_by_fit
from fastreg.engine.solution import Solution
from fastreg.engine.threads import check_cancelled, run, scratch, slices
from fastreg.engine.window_layout import WindowLayout
from fastreg.kernels.windows.scores import PROGRESS, add_stretches, pair_count, stretch_workspace
from fastreg.kernels.windows.stretches import FIRST, LAST, REACH, STRETCH, find_stretches, stretches_workspace

_LEAST_SHARE = 1e-4  # of a root's norm, in any of its pivots
_MOST_SEARCHES = 16  # for one response


def repays_stretches(design: Design, layout: WindowLayout) -> bool:
    """Whether the windows are long enough, and have few enough terms, that some might share their rows."""
    terms = design.columns - 1
    if terms > thresholds.MOST_STRETCH_TERMS or not (len(layout.targets) and design.n_responses):
        return False
    least = _cost_in_rows(terms, np.array(REACH + 1), np.array(1))  # of a window in a stretch of full length
    return bool(layout.grouping.sizes.mean() > least)


def window_score_root(purpose: str, solution: Solution, design: Design, layout: WindowLayout) -> np.ndarray:
    """As `score_root` with neither leverage nor lags. `purpose` is for a refusal.

    A window that cannot share its rows, for any of its responses, is read alone.
    """
    terms, responses = design.columns - 1, design.n_responses
    _, starts, ends = layout.windows
    sizes = ends - starts
    rows_before = np.append(0, sizes.cumsum())
    windows = solution.geometry, solution.units[solution.n_predictors :].copy(), starts, ends, layout.targets
    stretches = _stretches_of(windows, design, len(sizes))
    first, last = stretches[:, FIRST], stretches[:, LAST]
    counts = last + 1 - first
    costs = _cost_in_rows(terms, ends[last] - starts[first], counts)
    repays = costs < rows_before[last + 1] - rows_before[first]
    is_alone = np.zeros(len(sizes), bool)
    is_alone[positions_in(first[~repays], counts[~repays])] = True

    def check_time() -> None:
        rows_read = min(sizes[is_alone].sum() + costs[repays].sum() // responses, rows_before[-1])
        limits.check_rereading(purpose, len(sizes), design.rows, int(rows_read), design.columns * responses)

    check_time()
    roots = zeros_by_fit(solution.n_groups, solution, terms * terms)
    roots = roots.reshape(-1, responses, terms, terms)
    _add_stretches(windows, design, layout.windows.order, stretches[repays], costs[repays], roots)
    is_alone |= _are_lopsided(solution, roots)[layout.targets]
    check_time()
    pieces = Pieces(layout.windows.part(is_alone), layout.targets[is_alone])
    sums = zeros_by_fit(len(pieces.groups), solution, 1 + terms * terms)
    add_piece_scores(design, pieces, solution, sums, 0, 0)
    roots[pieces.groups] = sums[:, :, 1:].reshape(-1, responses, terms, terms)
    return roots.reshape(-1, terms, terms)


def _stretches_of(windows: tuple, design: Design, count: int) -> np.ndarray:
    """A stretch ends where a task does, and the next reads its rows again, so there are only a few tasks."""

    def find(task: tuple[slice, slice]) -> np.ndarray:
        some, part = task
        stretches = np.empty(((some.stop - some.start) * (part.stop - part.start), len(STRETCH)), np.int64)
        memory = scratch(stretches_workspace.size(design.columns))
        found = find_stretches(*windows, (some.start, some.stop), (part.start, part.stop), stretches, memory)
        return stretches[:found].copy()

    size = max(thresholds.FITS_A_SEARCH_FOR_STRETCHES, count // _MOST_SEARCHES)
    ranges = slices(design.n_responses, max(size // count, 1))
    return np.concatenate(run(find, [(some, part) for some in ranges for part in slices(count, size)]))


def _cost_in_rows(terms: int, rows: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """How many rows of windows that are read alone take as long as some stretches.

    Folding a row grows as the square of its columns, and is about half of the work of reading one alone. Each
    window takes the shared root and a fringe on two sides.
    """
    pairs = pair_count(terms)
    of_a_row = 1 + (pairs // terms) ** 2 // 2
    of_a_window = 3 * pairs + thresholds.STRETCHED_WINDOW_COST_IN_ROWS
    return rows * of_a_row + windows * of_a_window


def _add_stretches(
    windows: tuple, design: Design, order: np.ndarray, stretches: np.ndarray, costs: np.ndarray,
    roots: np.ndarray,
) -> None:  # fmt: skip
    inputs = *windows, design.table, order

    def add(part: slice) -> None:
        memory = scratch(stretch_workspace.size(design.columns - 1))
        progress = np.zeros(len(PROGRESS), np.int64)
        allowance = thresholds.RESIDUAL_PRODUCTS_A_CALL
        while not add_stretches(*inputs, stretches[part], allowance, progress, roots, memory):
            check_cancelled()

    parts = batches(costs, thresholds.STRETCH_PRODUCTS_A_TASK // design.columns**2)
    run(add, parts[::-1])  # expanding windows end with their longest stretch


@np.errstate(all="ignore")
def _are_lopsided(solution: Solution, roots: np.ndarray) -> np.ndarray:
    """The windows in which some direction has far smaller scores than the rest, as a quiet site does.

    A shared root mixes all rows, so the rounding of the large scores would show in the small.
    """
    squares = np.einsum("wrij,wrij->wr", roots, roots)
    is_small = np.einsum("wrii->wri", roots) ** 2 < _LEAST_SHARE**2 * squares[:, :, None]
    is_small &= solution.estimable.reshape(is_small.shape)
    lopsided = np.zeros(len(roots), bool)
    lopsided[is_small.nonzero()[0]] = True
    return lopsided
