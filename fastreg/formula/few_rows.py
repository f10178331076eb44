"""A few rows of plain numbers as lists, where converting each column would take longer than using it.

These decline, with None, anything unusual and every mistake. The general way then deals with it.
"""

from collections.abc import Iterable

import numpy as np

from fastreg import thresholds
from fastreg.data.adapters import UserData
from fastreg.formula.model import Model

_FLOATS = {float, np.float64}
_EXACT_BELOW = 2**53


def takes_plain_numbers(model: Model) -> bool:
    if model.kinds or model.levels or model.computed_responses or model.effects or model.calendar_columns:
        return False
    return not (model.cuts or model.subset or model.templates or model.own) and model.is_plain


def lists_of(data: UserData, names: Iterable[str]) -> list[list] | None:
    """Some columns of a dict, if they are all single values, or all short and of one length."""
    if type(data) is not dict:
        return None
    columns = []
    for name in names:
        values = data.get(name)
        if type(values) is np.ndarray and values.ndim == 1 and values.dtype.char in "dlqU":
            values = values[: thresholds.MOST_FEW_ROWS + 1].tolist()
        columns.append(values if type(values) is list else [values])
    lengths = set(map(len, columns))
    return columns if len(lengths) == 1 and 0 < lengths.pop() <= thresholds.MOST_FEW_ROWS else None


def are_numbers(columns: Iterable[list]) -> bool:
    """Whether float64 holds each value exactly."""
    for column in columns:
        for value in column:
            if type(value) not in _FLOATS and not (type(value) is int and abs(value) < _EXACT_BELOW):
                return False
    return True


def array_rows(model: Model, x: UserData) -> np.ndarray | None:
    """`x` as a matrix, if it is a few rows of float64 in the shape that a model of arrays was fitted to."""
    if model.names is None or type(x) is not np.ndarray or x.dtype != np.float64:
        return None
    row_shape = () if model.flat else (len(model.names),)
    if x.ndim and x.shape[1:] == row_shape and 0 < len(x) <= thresholds.MOST_FEW_ROWS:
        return x[:, None] if model.flat else x
    return None
