"""The steps that the short ways for arrays and for formulas share."""

from collections.abc import Callable

import numpy as np

from fastreg.data.adapters import UserData
from fastreg.data.source import changed
from fastreg.engine.fill_codes import is_one_fill_code
from fastreg.engine.grouping import Grouping
from fastreg.engine.small import Columns, is_small, solve_small, sum_small_batch
from fastreg.engine.solution import Solution
from fastreg.fitting.fill_values import may_hide_codes
from fastreg.formula.undefined import ALL_DEFINED
from fastreg.results import solving
from fastreg.results.fit import Fit
from fastreg.results.result import Result

Finish = Callable[[Result, Columns, Columns], Fit | None]  # given also the responses and the predictors


def solve(
    y: Columns, x: Columns, weights: UserData, intercept: bool, grouping: Grouping | None = None
) -> Solution | None:
    """Without a `grouping`, this is one fit."""
    if not (weights is None or _are_plain_weights(weights, grouping.rows if grouping else len(y), grouping)):
        return None
    if grouping is None:
        return solve_small(y, x, weights, intercept) if type(y) is np.ndarray and y.ndim == 1 else None
    states = sum_small_batch(y, x, weights, grouping)
    return None if states is None else states.solve(intercept)


def _are_plain_weights(weights: UserData, rows: int, grouping: Grouping | None) -> bool:
    """Complete, not negative, not ending at a fill code, and with no spike to hide one from other groups."""
    if type(weights) is not np.ndarray or weights.dtype != np.float64 or weights.shape != (rows,):
        return False
    if not (rows and weights.flags.aligned and is_small(rows, 0)):
        return False
    low, high = np.minimum.reduce(weights), np.maximum.reduce(weights)
    if grouping and grouping.count > 1 and may_hide_codes(high):
        return False
    return low >= 0 and not (is_one_fill_code(low) or is_one_fill_code(high))


def check_same(solution: Solution, again: Solution | None) -> None:
    if again is None or again.states.digest != solution.states.digest:
        raise changed()


def as_fit(result: Result, y: Columns, x: Columns) -> Fit:
    """The `Finish` of `ols`, which has no more use for the columns."""
    if result.solution.flagged:
        solving.warn_of(result, ALL_DEFINED, [])
    return Fit(result)
