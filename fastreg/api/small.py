"""The short way through `ols` for one small fit on plain float64 arrays."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from fastreg.engine.small import solve_small
from fastreg.inputs.arguments import array_model
from fastreg.results import rows
from fastreg.results.batch import Batch
from fastreg.results.core import Core
from fastreg.results.fit import Fit
from fastreg.results.status import warn_of_flags

_ONE_FIT = Batch()


@cache
def _recipe(row_shape: tuple[int, ...], intercept: bool) -> Any:
    return array_model(np.empty(0), np.empty((0, *row_shape)), intercept=intercept).recipe


def fit_if_small(y: np.ndarray, x: np.ndarray, intercept: bool) -> Fit | None:
    if (solution := solve_small(y, x, intercept)) is None:
        return None
    reread = partial(_rows, y, x, solution.states.digest)
    core = Core(_recipe(x.shape[1:], intercept), _ONE_FIT, solution, partial(np.array, y.shape), reread)
    if solution.flagged:
        warn_of_flags(core.status)
    return Fit(core)


def _rows(y: np.ndarray, x: np.ndarray, digest: int) -> Iterator[rows.Placed]:
    model = array_model(y, x.astype(float, copy=False))
    return rows.in_memory(model.arrays.chunk(model.recipe), digest)()
