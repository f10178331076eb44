"""The short way through `ols` for one small fit on plain float64 arrays."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from fastreg.engine.solution import Solution, estimates_width
from fastreg.engine.threads import scratch
from fastreg.inputs.arguments import array_model
from fastreg.kernels.small import fit_small, small_scratch
from fastreg.kernels.solve import STATUS
from fastreg.kernels.state import state_size
from fastreg.results import rows
from fastreg.results.batch import Batch
from fastreg.results.core import Core
from fastreg.results.fit import Fit
from fastreg.results.status import warn_of_flags

# Within these the general way makes one task, so both ways give the same bits.
_MOST_ROWS, _MOST_PREDICTORS = 8192, 50
_FLOAT64, _INT64, _ONE_FIT = np.dtype(np.float64), np.dtype(np.int64), Batch()


@cache
def _plan(row_shape: tuple[int, ...], intercept: bool) -> tuple[Any, ...]:
    model = array_model(np.empty(0), np.empty((0, *row_shape)), intercept=intercept)
    design = model.arrays.chunk(model.recipe).design
    columns = design.columns
    return (
        model.recipe,
        design.traits,
        columns,
        (1, state_size(columns)),
        (1, estimates_width(columns, intercept)),
        small_scratch(columns),
    )


def fit_if_small(y: np.ndarray, x: np.ndarray, intercept: bool) -> Fit | None:
    shape = x.shape
    if x.dtype is _INT64 and x.size <= _MOST_ROWS and not np.bitwise_or.reduce(x, None) >> 32:
        x = x.astype(float)  # as from `np.arange`, and exact
    if y.dtype is not _FLOAT64 or x.dtype is not _FLOAT64 or y.shape != shape[:1] or not 0 < len(shape) < 3:
        return None
    if (
        shape[0] > _MOST_ROWS
        or (len(shape) == 2 and shape[1] > _MOST_PREDICTORS)
        or not (y.flags.aligned and x.flags.aligned)
    ):
        return None
    recipe, traits, columns, state_shape, estimates_shape, memory = _plan(shape[1:], intercept)
    states, estimates = np.empty(state_shape), np.empty(estimates_shape)
    digest = fit_small.call(
        y, x[:, None] if len(shape) == 1 else x, intercept, traits, states, estimates, scratch(memory)
    )
    core = Core(
        recipe,
        _ONE_FIT,
        Solution(states, columns, intercept, traits, estimates),
        partial(np.array, shape[:1]),
        partial(_rows, y, x, digest),
    )
    if estimates.item(STATUS):
        warn_of_flags(core.status)
    return Fit(core)


def _rows(y: np.ndarray, x: np.ndarray, digest: int) -> Iterator[rows.Placed]:
    model = array_model(y, x)
    return rows.in_memory(model.arrays.chunk(model.recipe), digest)()
