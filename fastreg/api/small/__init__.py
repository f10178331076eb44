"""The short ways through `ols` and `rolling` for small fits of plain columns, where binding takes longest.

Each gives what the general way would, or declines. Anything unusual is left to that way, and so is any
mistake that the two would not find by the same code.
"""

import numpy as np

from fastreg.api.small.arrays import batch_of_arrays, one_of_arrays
from fastreg.api.small.formulas import fit_of_formula
from fastreg.data.adapters import UserData
from fastreg.results.fit import Fit


def fit_if_small(
    y: UserData, x: UserData, weights: UserData, intercept: bool, by: UserData = None
) -> Fit | None:
    if type(y) is np.ndarray is type(x) and type(intercept) is bool:
        if by is None and y.ndim == 1:
            return one_of_arrays(y, x, weights, intercept)
        return batch_of_arrays(y, x, weights, intercept, by)
    return fit_of_formula(y, x, weights, by) if type(y) is str and intercept is True else None
