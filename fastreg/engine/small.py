"""One small fit on plain float64 arrays, in one kernel call."""

from functools import cache

import numpy as np

from fastreg import thresholds
from fastreg.engine.design import Block, Design
from fastreg.engine.fill_codes import SUSPECT_TABLE
from fastreg.engine.solution import Solution, estimates_width
from fastreg.engine.states import States
from fastreg.engine.threads import scratch
from fastreg.kernels.solve.estimates import STATUS
from fastreg.kernels.solve.factor import UNIT
from fastreg.kernels.solve.small import fit_small, small_workspace
from fastreg.kernels.sums.state import state_size

_FLOAT64, _INT64 = np.dtype(np.float64), np.dtype(np.int64)
_Shape = tuple[int, int]


@cache
def _plan(predictors: int, intercept: bool) -> tuple[np.ndarray, np.ndarray, _Shape, _Shape, int]:
    """The traits, the units, the shapes of the states and the estimates, and the scratch size."""
    design = Design(0, [Block(np.empty((0, predictors)))], [Block(np.empty(0))])
    columns = design.columns
    shapes = (1, state_size(columns)), (1, estimates_width(columns, intercept))
    return design.traits, design.traits[1:, UNIT], *shapes, small_workspace.size(columns)


def solve_small(y: np.ndarray, x: np.ndarray, intercept: bool) -> Solution | None:
    """None unless the arrays are small and plain, and neither ends at a fill code or an infinity."""
    shape = x.shape
    if y.dtype is not _FLOAT64 or y.shape != shape[:1] or not 0 < len(shape) < 3:
        return None
    predictors = 1 if len(shape) == 1 else shape[1]
    if shape[0] > thresholds.MOST_SMALL_ROWS or predictors > thresholds.MOST_SMALL_PREDICTORS:
        return None
    if x.dtype is _INT64 and x.size <= thresholds.MOST_SMALL_ROWS and not np.bitwise_or.reduce(x, None) >> 32:
        x = x.astype(float)  # as from `np.arange`, and exact
    if x.dtype is not _FLOAT64 or not (y.flags.aligned and x.flags.aligned):
        return None
    traits, units, states_shape, estimates_shape, memory = _plan(predictors, intercept)
    values = np.empty(states_shape)
    estimates = np.empty(estimates_shape)
    matrix = x[:, None] if len(shape) == 1 else x
    digest, fill = fit_small.call(
        y, matrix, intercept, traits, SUSPECT_TABLE, values, estimates, scratch(memory)
    )
    if fill:
        return None
    states = States(values, 1, predictors, 1, traits, None, digest)
    return Solution(estimates, 1 if estimates.item(STATUS) else 0, intercept, predictors, units, states)
