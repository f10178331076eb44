"""Small fits on plain arrays, with as little Python as their kernels can do with."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastreg import limits, thresholds
from fastreg.engine.accumulate import add_columns, empty_states
from fastreg.engine.design import FLOAT32_ROUNDING, FLOAT64_ROUNDING, TICK_ROUNDING, Block, Design
from fastreg.engine.fill_codes import SUSPECT_TABLE
from fastreg.engine.grouping import Grouping
from fastreg.engine.partition import repays_partitions
from fastreg.engine.responses import Summation, are_enough_to_share, fill_one_task
from fastreg.engine.solution import Solution
from fastreg.engine.state_arrays import StateArrays
from fastreg.engine.states import States
from fastreg.engine.threads import scratch
from fastreg.kernels.load.arrays import describe_arrays
from fastreg.kernels.load.columns import FIELDS
from fastreg.kernels.solve.estimates import STATUS, estimates_width
from fastreg.kernels.solve.factor import UNIT
from fastreg.kernels.solve.small import fit_small, small_workspace
from fastreg.kernels.sums.state import state_size

Columns = np.ndarray | list[np.ndarray]  # a matrix, one column or a list of columns
_Dtypes = np.dtype | tuple[np.dtype, ...]
_FLOAT64 = np.dtype(np.float64)
_NO_WEIGHTS = np.empty(0)
_ROUNDINGS = {
    _FLOAT64: FLOAT64_ROUNDING,
    np.dtype(np.float32): FLOAT32_ROUNDING,
    np.dtype(np.int64): TICK_ROUNDING,
}


class _Plan(NamedTuple):
    """What follows from the columns' types alone. The shapes and the size are for one fit."""

    traits: np.ndarray
    writable_traits: np.ndarray  # Numba takes longer to recognise a read-only array
    units: np.ndarray
    states_shape: tuple[int, int]
    estimates_shape: tuple[int, int]
    scratch_size: int


@lru_cache(256)
def _plan(dtypes: _Dtypes, count: int, response: np.dtype, intercept: bool) -> _Plan | None:
    if count > limits.MAX_TERMS or not (isinstance(dtypes, tuple) or dtypes in _ROUNDINGS):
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


def _dtypes_of(columns: Columns) -> _Dtypes:
    return tuple([column.dtype for column in columns]) if isinstance(columns, list) else columns.dtype


def _as_matrix(columns: Columns, rows: int) -> np.ndarray | None:
    """Columns that have a `_plan` as aligned float64, unless that would take a long or inexact copy."""
    if isinstance(columns, list):
        return _side_by_side(columns, rows)
    given = columns[:, None] if columns.ndim == 1 else columns
    if given.ndim != 2 or len(given) != rows:
        return None
    if given.dtype is not _FLOAT64:
        return _widened(given)
    return given if given.flags.aligned else None


def width_of_columns(columns: Columns) -> int:
    return len(columns) if isinstance(columns, list) else columns.shape[1] if columns.ndim > 1 else 1


def solve_small(y: np.ndarray, x: Columns, weights: np.ndarray | None, intercept: bool) -> Solution | None:
    """One fit. `weights` are float64.

    None unless the arrays are small and plain, and none may hold a fill value or an infinity.
    """
    rows = len(y)
    count = width_of_columns(x)
    response_dtype = y.dtype
    if (plan := _plan(_dtypes_of(x), count, response_dtype, intercept)) is None:
        return None
    if not is_small(rows, count) or (matrix := _as_matrix(x, rows)) is None:
        return _solve_as_batch(y, x, weights, intercept)
    response = y if response_dtype is _FLOAT64 else _widened(y)
    if response is None or not response.flags.aligned:
        return _solve_as_batch(y, x, weights, intercept)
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


def _solve_as_batch(
    y: np.ndarray, x: Columns, weights: np.ndarray | None, intercept: bool
) -> Solution | None:
    """For one fit that is too long for one call, or whose columns cannot be copied to float64."""
    rows = len(y)
    has_its_rows = isinstance(x, list) or (0 < x.ndim <= 2 and len(x) == rows)
    if not (has_its_rows and is_small_batch(rows, width_of_columns(x), 1)):
        return None
    states = _where_they_lie(y, x, weights, Grouping.whole(rows))
    return None if states is None or states.may_hold_fill else states.solve(intercept)


def is_small_batch(rows: int, predictors: int, responses: int) -> bool:
    """Whether little is lost if its rows must be summed again, as they are to look for fill values."""
    return 0 < rows * (predictors + responses) <= thresholds.MOST_SMALL_BATCH


def sum_small_batch(y: Columns, x: Columns, weights: np.ndarray | None, grouping: Grouping) -> States | None:
    """The states of some groups and responses. None for other types, or if any may hold a fill value."""
    states = _in_one_task(y, x, weights, grouping) or _where_they_lie(y, x, weights, grouping)
    return None if states is None or states.may_hold_fill else states


def _where_they_lie(y: Columns, x: Columns, weights: np.ndarray | None, grouping: Grouping) -> States | None:
    design = design_of(y, x, weights, grouping.rows)
    return None if design is None else States.of(design, grouping)


def design_of(y: Columns, x: Columns, weights: np.ndarray | None, rows: int) -> Design | None:
    """None unless the kernels can read all the columns where they lie."""
    predictors, responses = _blocks_of(x), _blocks_of(y)
    if predictors is None or responses is None:
        return None
    return Design(rows, predictors, responses, None if weights is None else Block(weights))


def _blocks_of(columns: Columns) -> list[Block] | None:
    arrays = columns if isinstance(columns, list) else [columns]
    blocks = [Block(each, _ROUNDINGS[each.dtype]) for each in arrays if each.dtype in _ROUNDINGS]
    return blocks if len(blocks) == len(arrays) else None


def _in_one_task(y: Columns, x: Columns, weights: np.ndarray | None, grouping: Grouping) -> States | None:
    """As `States.of`, where that would make one task, and the responses are all of one type."""
    rows, count, responses = grouping.rows, width_of_columns(x), width_of_columns(y)
    columns = count + 2
    shares = are_enough_to_share(rows, columns, responses, grouping.count)
    work = rows + (grouping.count - 1) * thresholds.SEGMENT_COST_IN_ROWS
    predictors_in_all = columns * responses - 2  # one fit with so many would take no less work
    if not (fill_one_task(rows, columns, responses) if shares else is_small(work, predictors_in_all)):
        return None
    if grouping.scattered and repays_partitions(rows, columns + responses):
        return None
    own_dtypes = _dtypes_of(y)
    dtype, *others = set(own_dtypes) if isinstance(own_dtypes, tuple) else [own_dtypes]
    if others or (plan := _plan(_dtypes_of(x), count, dtype, True)) is None:
        return None
    if (matrix := _as_matrix(x, rows)) is None or (values := _as_matrix(y, rows)) is None:
        return None
    spacing = values.strides[1] if shares else 0
    table = np.empty((count + 1 + (1 if spacing else responses), FIELDS), np.int64)
    describe_arrays.call(values, matrix, _NO_WEIGHTS if weights is None else weights, table)
    stored: StateArrays | np.ndarray
    if shares:
        stored, digest, fill = Summation(
            table, spacing, columns, responses, grouping.segments, rows
        ).in_one_task()
    else:
        stored = empty_states(grouping.count * responses, columns)
        digest, fill = add_columns(table, count, range(responses), grouping.segments, stored)
    return States(stored, grouping.count, count, responses, plan.traits, None, digest, fill)


def _side_by_side(columns: list[np.ndarray], rows: int) -> np.ndarray | None:
    if len(columns) == 1:
        return _as_matrix(columns[0], rows)
    if rows * len(columns) > thresholds.MOST_SMALL_COPY:
        return None
    matrix = np.array(columns, np.float64).reshape(len(columns), rows).T
    integers = [column for column in columns if column.dtype.kind != "f"]
    return matrix if not integers or _are_short(np.concatenate(integers)) else None
