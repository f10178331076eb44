"""One small fit on plain arrays, in one kernel call."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastreg import thresholds
from fastreg.engine.design import FLOAT32_ROUNDING, FLOAT64_ROUNDING, TICK_ROUNDING, Block, Design
from fastreg.engine.fill_codes import SUSPECT_TABLE
from fastreg.engine.solution import Solution, estimates_width
from fastreg.engine.states import States
from fastreg.engine.threads import scratch
from fastreg.kernels.solve.estimates import STATUS
from fastreg.kernels.solve.factor import UNIT
from fastreg.kernels.solve.small import fit_small, small_workspace
from fastreg.kernels.sums.state import state_size

_FLOAT64 = np.dtype(np.float64)
_NO_WEIGHTS = np.empty(0)
_ROUNDINGS = {
    _FLOAT64: FLOAT64_ROUNDING,
    np.dtype(np.float32): FLOAT32_ROUNDING,
    np.dtype(np.int64): TICK_ROUNDING,
}


class _Plan(NamedTuple):
    """What follows from the columns' types alone."""

    traits: np.ndarray
    writable_traits: np.ndarray  # Numba takes longer to recognise a read-only array
    units: np.ndarray
    states_shape: tuple[int, int]
    estimates_shape: tuple[int, int]
    scratch_size: int


@lru_cache(256)
def _plan(
    dtypes: np.dtype | tuple[np.dtype, ...], count: int, response: np.dtype, intercept: bool
) -> _Plan | None:
    if not isinstance(dtypes, tuple) and dtypes not in _ROUNDINGS:  # even if the matrix has no columns
        return None
    dtypes = (*dtypes, response) if isinstance(dtypes, tuple) else (*[dtypes] * count, response)
    if not _ROUNDINGS.keys() >= set(dtypes):
        return None
    *predictors, last = (Block(np.empty(0), _ROUNDINGS[dtype]) for dtype in dtypes)
    design = Design(0, predictors, [last])
    columns = design.columns
    shapes = (1, state_size(columns)), (1, estimates_width(columns, intercept))
    traits = design.traits
    return _Plan(traits, traits.copy(), traits[1:, UNIT], *shapes, small_workspace.size(columns))


def is_small(rows: int, predictors: int) -> bool:
    if predictors > thresholds.MOST_SMALL_PREDICTORS:
        return False
    return (
        rows <= thresholds.MOST_SMALL_ROWS or rows * (predictors + 4) ** 2 <= thresholds.MOST_SMALL_PRODUCTS
    )


def _widened(values: np.ndarray) -> np.ndarray | None:
    """As float64, if the copy is small, and the same values as the general route would take."""
    if values.size > thresholds.MOST_SMALL_COPY:
        return None
    is_exact = values.dtype.kind == "f" or _are_short(values)
    return values.astype(np.float64) if is_exact else None


def _are_short(integers: np.ndarray) -> bool:
    """Whether all are within 2**32 of zero. One look settles that unless some are negative."""
    return (
        not np.bitwise_or.reduce(integers, None) >> 32 or -(2**32) < integers.min() <= integers.max() < 2**32
    )


def solve_small(
    y: np.ndarray, x: np.ndarray | list[np.ndarray], weights: np.ndarray | None, intercept: bool
) -> Solution | None:
    """`x` is a matrix, one column or a list of columns, and `weights` are float64.

    None unless the arrays are small and plain, and none may hold a fill value or an infinity.
    """
    rows = len(y)
    if isinstance(x, list):
        count = len(x)
        dtypes: np.dtype | tuple[np.dtype, ...] = tuple([column.dtype for column in x])
    else:
        x = x[:, None] if x.ndim == 1 else x
        if x.ndim != 2 or len(x) != rows:
            return None
        count = x.shape[1]
        dtypes = x.dtype
    response_dtype = y.dtype
    if not is_small(rows, count) or (plan := _plan(dtypes, count, response_dtype, intercept)) is None:
        return None
    matrix = _side_by_side(x, rows) if isinstance(x, list) else x if dtypes is _FLOAT64 else _widened(x)
    response = y if response_dtype is _FLOAT64 else _widened(y)
    if matrix is None or response is None or not (response.flags.aligned and matrix.flags.aligned):
        return None
    traits, writable_traits, units, states_shape, estimates_shape, memory = plan
    values = np.empty(states_shape)
    estimates = np.empty(estimates_shape)
    weights = _NO_WEIGHTS if weights is None else weights
    digest, fill = fit_small.call(
        response,
        matrix,
        weights,
        intercept,
        writable_traits,
        SUSPECT_TABLE,
        values,
        estimates,
        scratch(memory),
    )
    if fill:
        return None
    states = States(values, 1, count, 1, traits, None, digest)
    return Solution(estimates, 1 if estimates.item(STATUS) else 0, intercept, count, units, states)


def _side_by_side(columns: list[np.ndarray], rows: int) -> np.ndarray | None:
    if len(columns) == 1 and columns[0].dtype is _FLOAT64:
        return columns[0][:, None]
    if rows * len(columns) > thresholds.MOST_SMALL_COPY:
        return None
    matrix = np.array(columns, np.float64).reshape(len(columns), rows).T
    integers = [column for column in columns if column.dtype.kind != "f"]
    return matrix if not integers or _are_short(np.concatenate(integers)) else None
