"""Applying solved fits to rows: fitted values, residuals and leverage."""

from collections.abc import Sequence

import numpy as np

from fastreg import thresholds
from fastreg.engine.design import Design
from fastreg.engine.solution import Solution
from fastreg.engine.threads import run, scratch, slices
from fastreg.kernels.load.tile import TILE_ROWS
from fastreg.kernels.rows.evaluate import (
    FITTED,
    LEVERAGE,
    RESIDUAL,
    WEIGHT,
    evaluate_rows,
    evaluate_workspace,
)
from fastreg.kernels.solve.geometry import BASIS, SLACK

_QUANTITIES = {"fitted": FITTED, "resid": RESIDUAL, "leverage": LEVERAGE, "weight": WEIGHT}
_NO_GROUPS = np.empty(0, np.int32)


def evaluate(
    design: Design,
    codes: np.ndarray | None,
    solution: Solution,
    wanted: Sequence[str],
    root: np.ndarray | None = None,
) -> tuple[dict[str, np.ndarray], int]:
    """The wanted quantities, shaped (response, row), and how many complete rows could not be estimated.

    The quantities are "fitted", "resid", "leverage" (without the row's weight) and "weight". A design with
    responses holds rows of the fit itself, and one without holds new rows. `codes` has each row's group, or
    -1. With a robust covariance's `root`, leverage times sigma squared is the robust variance of the mean.
    """
    if design.n_predictors != solution.n_predictors or design.n_responses not in (0, solution.n_responses):
        raise ValueError("the columns are not those of the fit")  # the kernels trust them
    if codes is not None and len(codes) != design.rows:
        raise ValueError("the groups and the columns differ in length")
    groups = _NO_GROUPS if codes is None else np.ascontiguousarray(codes, np.int32)
    values, inestimable = _evaluate(design, groups, solution, solution.geometry, wanted)
    units = solution.units[solution.n_predictors :, None]
    if (units != 1).any():
        for name in values.keys() & {"fitted", "resid"}:
            values[name] /= units
    if root is not None and "leverage" in values and len(solution):
        robust, _ = _evaluate(design, groups, solution, _robust_geometry(solution, root), ["leverage"])
        floors = solution.rounding_floor(root).reshape(-1, solution.n_responses).T
        least = values["leverage"] * (floors if codes is None else floors[:, groups]) ** 2
        values["leverage"] = np.where(robust["leverage"] >= least, robust["leverage"], np.nan)
    return values, inestimable


@np.errstate(all="ignore")
def _robust_geometry(solution: Solution, root: np.ndarray) -> np.ndarray:
    """The basis times the root, which stays a lower triangle."""
    geometry = solution.geometry.copy()
    basis = geometry[:, BASIS:-1]
    estimable = solution.estimable[:, :, None]
    basis[:] = np.where(estimable, root @ np.where(estimable, basis, 0.0), basis)
    return geometry


def _evaluate(
    design: Design, groups: np.ndarray, solution: Solution, geometry: np.ndarray, wanted: Sequence[str]
) -> tuple[dict[str, np.ndarray], int]:
    responses = solution.n_responses
    out = np.empty((len(wanted), responses, design.rows))
    values = dict(zip(wanted, out, strict=True))
    if not len(geometry):
        out.fill(np.nan)
        return values, design.rows
    quantities = np.array([_QUANTITIES[name] for name in wanted], np.int64)
    # New rows may lie off the span of the fitted ones if a term is aliased.
    check_span = not design.n_responses and bool((geometry[:, SLACK, 1 - solution.intercept : -1] >= 0).any())

    def fill(task: tuple[slice, slice]) -> int:
        rows, chosen = ((part.start, part.stop) for part in task)
        memory = scratch(evaluate_workspace.size(design.columns))
        return evaluate_rows(
            design.table, geometry, groups, rows, chosen, check_span, quantities, out, memory
        )

    width = min(responses, thresholds.EVALUATED_RESPONSES_A_TASK)
    tiles = thresholds.EVALUATED_VALUES_A_TASK // (design.columns * width * TILE_ROWS)
    height = max(tiles * TILE_ROWS, thresholds.FEWEST_EVALUATED_ROWS_A_TASK)
    tasks = [(rows, some) for rows in slices(design.rows, height) for some in slices(responses, width)]
    return values, sum(run(fill, tasks))
