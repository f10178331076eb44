"""The roots of windows' scores, in time that does not grow with the windows' length."""

import numpy as np

from fastreg import limits, thresholds
from fastreg.engine.accumulate import batches
from fastreg.engine.design import Design
from fastreg.engine.grouping import positions_in
from fastreg.engine.residuals import Pieces, add_piece_scores, zeros_by_fit
from fastreg.engine.solution import Solution
from fastreg.engine.threads import run, scratch
from fastreg.engine.window_layout import WindowLayout
from fastreg.kernels.windows.scores import add_stretches, pair_count, stretch_workspace
from fastreg.kernels.windows.stretches import find_stretches, stretches_workspace


def repays_stretches(design: Design, layout: WindowLayout) -> bool:
    """Whether the windows are long enough, and have few enough terms, that some might share their rows."""
    terms = design.columns - 1
    if terms > thresholds.MOST_STRETCH_TERMS or not (len(layout.targets) and design.n_responses):
        return False
    return bool(layout.grouping.sizes.mean() >= thresholds.FEWEST_STRETCHED_ROWS)


def window_score_root(purpose: str, solution: Solution, design: Design, layout: WindowLayout) -> np.ndarray:
    """As `score_root` with neither leverage nor lags. `purpose` is for a refusal."""
    terms = design.columns - 1
    order, starts, ends = layout.windows
    roots = zeros_by_fit(solution.n_groups, solution, terms * terms).reshape(
        -1, design.n_responses, terms, terms
    )
    units = solution.units[solution.n_predictors :].copy()
    geometry, table = solution.geometry, design.table
    windows = starts, ends, layout.targets
    sizes = ends - starts
    rows_before = np.append(0, sizes.cumsum())
    is_alone = np.zeros(len(sizes), bool)

    def plan(response: int) -> tuple[np.ndarray, np.ndarray]:
        """The stretches that repay sharing their rows, and what each costs."""
        stretches = np.empty((len(sizes), 2), np.int64)
        memory = scratch(stretches_workspace.size(design.columns))
        stretches = stretches[: find_stretches(geometry, units, response, *windows, stretches, memory)]
        first, last = stretches.T
        counts = last + 1 - first
        costs = _cost_in_rows(terms, ends[last] - starts[first], counts)
        repays = costs < rows_before[last + 1] - rows_before[first]
        is_alone[positions_in(first[~repays], counts[~repays])] = True
        return stretches[repays], costs[repays]

    plans = run(plan, range(design.n_responses))
    alone = np.flatnonzero(is_alone)
    rows_read = int(sizes[alone].sum() + max(costs.sum() for _, costs in plans))
    limits.check_rereading(purpose, len(sizes), design.rows, rows_read, design.columns * design.n_responses)

    def add(task: tuple[int, np.ndarray]) -> None:
        response, stretches = task
        memory = scratch(stretch_workspace.size(terms))
        add_stretches(geometry, units, response, *windows, table, order, stretches, roots, memory)

    size = thresholds.STRETCH_PRODUCTS_A_TASK // design.columns**2
    tasks = [
        (response, stretches[part])
        for response, (stretches, costs) in enumerate(plans)
        for part in batches(costs, size)
        if len(stretches)
    ]
    run(add, tasks[::-1])
    sums = zeros_by_fit(len(alone), solution, 1 + terms * terms)
    add_piece_scores(design, Pieces(layout.windows.part(alone), layout.targets[alone]), solution, sums, 0, 0)
    roots[layout.targets[alone]] = sums[:, :, 1:].reshape(len(alone), *roots.shape[1:])
    return roots.reshape(-1, terms, terms)


def _cost_in_rows(terms: int, rows: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """How many rows of windows that are read alone take as long as some stretches."""
    pairs = pair_count(terms)
    return rows * (1 + (pairs // terms) ** 2 // 2) + windows * (
        3 * pairs + thresholds.STRETCHED_WINDOW_COST_IN_ROWS
    )
