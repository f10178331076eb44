"""Applying solved fits to rows: fitted values, residuals and leverage."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from fastreg import thresholds
from fastreg.engine.allocation import paged
from fastreg.engine.column_tables import column_spacing, table_of
from fastreg.engine.design import Block, Design, OwnColumn
from fastreg.engine.responses import fills_lanes
from fastreg.engine.solution import Solution
from fastreg.engine.threads import run, scratch, slices
from fastreg.kernels.load.tile import TILE_ROWS
from fastreg.kernels.rows.across_responses import across_workspace, evaluate_across
from fastreg.kernels.rows.evaluate import (
    FITTED,
    LEVERAGE,
    RESIDUAL,
    WEIGHT,
    evaluate_rows,
    evaluate_workspace,
)
from fastreg.kernels.solve.geometry import BASIS

_QUANTITIES = {"fitted": FITTED, "resid": RESIDUAL, "leverage": LEVERAGE, "weight": WEIGHT}
_NO_GROUPS = np.empty(0, np.int32)


@cache
def _numbers_of(*names: str) -> np.ndarray:
    return np.array([_QUANTITIES[name] for name in names], np.int64)


def evaluate(
    design: Design,
    codes: np.ndarray | None,
    solution: Solution,
    wanted: Sequence[str],
    root: np.ndarray | None = None,
) -> tuple[dict[str, np.ndarray], int]:
    """The wanted quantities, shaped (response, row), and how many complete new rows could not be estimated.

    The quantities are "fitted", "resid", "leverage" (without the row's weight) and "weight". A design with
    responses holds rows of the fit itself, and one without holds new rows. `codes` has each row's group, or
    -1. With a robust covariance's `root`, leverage times sigma squared is the robust variance of the mean.
    """
    if not design.suits(solution.n_predictors, solution.n_responses):
        raise ValueError("the columns are not those of the fit")  # the kernels trust them
    if codes is not None and len(codes) != design.rows:
        raise ValueError("the groups and the columns differ in length")
    groups = _NO_GROUPS if codes is None else np.ascontiguousarray(codes, np.int32)
    if codes is None and len(solution) and _suits_rows_of_responses(design, wanted):
        values, inestimable = {name: _across_responses(design, solution, name) for name in wanted}, 0
    else:
        values, inestimable = _evaluate(design, groups, solution, solution.geometry, wanted)
    if solution.has_response_units:
        units = solution.units[solution.n_predictors :, None]
        for name in values.keys() & {"fitted", "resid"}:
            values[name] /= units
    if root is not None and "leverage" in values and len(solution):
        robust, _ = _evaluate(design, groups, solution, _robust_geometry(solution, root), ["leverage"])
        floors = solution.rounding_floor(root).reshape(-1, solution.n_responses).T
        least = values["leverage"] * (floors if codes is None else floors[:, groups]) ** 2
        values["leverage"] = np.where(robust["leverage"] >= least, robust["leverage"], np.nan)
    return values, inestimable


def _suits_rows_of_responses(design: Design, wanted: Sequence[str]) -> bool:
    """Whether the responses and any own predictors are row-major, as the results then should be."""
    if not {"fitted", "resid"}.issuperset(wanted) or isinstance(design.weights, OwnColumn):
        return False
    if not all(_is_row_major(each.blocks) for each in design.own.values()):
        return False
    if not fills_lanes(design):
        return False
    values = design.responses[0].values
    return values.ndim > 1 and values.strides[-1] == values.itemsize


def _is_row_major(blocks: Sequence[Block]) -> bool:
    values = blocks[0].values
    return values.dtype.kind == "f" and column_spacing(blocks) == values.itemsize


def _across_responses(design: Design, solution: Solution, name: str) -> np.ndarray:
    out = paged((design.rows, design.n_responses))
    zeros = Block(np.broadcast_to(0.0, design.rows))
    shared = [zeros if isinstance(each, OwnColumn) else each for each in design.predictors]
    table = Design(design.rows, shared, design.responses, design.weights).table
    own_table = table_of([each.blocks[0].column(0) for each in design.own.values()])
    inputs = table, own_table, np.array(list(design.own), np.int64), solution.geometry

    def fill(task: tuple[slice, slice]) -> None:
        rows, chosen = ((part.start, part.stop) for part in task)
        memory = scratch(across_workspace.size(design.columns, chosen[1] - chosen[0]))
        evaluate_across(*inputs, rows, chosen, name == "resid", out, memory)

    width = min(design.n_responses, thresholds.MOST_SHARING_A_TASK // 2)
    height = max(thresholds.EVALUATED_VALUES_A_TASK // width, 1)
    run(
        fill,
        [(rows, some) for some in slices(design.n_responses, width) for rows in slices(design.rows, height)],
    )
    return out.T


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
    out = paged((len(wanted), responses, design.rows))
    values = {name: out[place] for place, name in enumerate(wanted)}
    if not len(geometry):
        out.fill(np.nan)
        return values, design.rows
    quantities = _numbers_of(*wanted)
    # New rows may lie off the span of the fitted ones if a term is aliased.
    check_span = not design.n_responses and solution.has_aliased_terms

    def fill(task: tuple[slice, slice]) -> int:
        rows = task[0].start, task[0].stop
        chosen = task[1].start, task[1].stop
        memory = scratch(evaluate_workspace.size(design.columns))
        return evaluate_rows(
            design.table, geometry, groups, rows, chosen, check_span, quantities, out, memory
        )

    width = min(responses, thresholds.EVALUATED_RESPONSES_A_TASK)
    tiles = thresholds.EVALUATED_VALUES_A_TASK // (design.columns * width * TILE_ROWS)
    height = max(tiles * TILE_ROWS, thresholds.FEWEST_EVALUATED_ROWS_A_TASK)
    if design.rows <= height and responses == width:
        return values, fill((slice(0, design.rows), slice(0, responses)))
    tasks = [(rows, some) for rows in slices(design.rows, height) for some in slices(responses, width)]
    return values, sum(run(fill, tasks))
