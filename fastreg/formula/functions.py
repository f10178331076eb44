"""The functions that a formula may call on values. Truth is 1 or 0, and NaN where it is unknown, as in R.

A function's `__name__` is part of the keys under which saved models hold what they learned.
"""

from collections.abc import Callable
from functools import reduce, wraps
from typing import NamedTuple

import numpy as np

Function = Callable[..., np.ndarray]


def _periodic(function: np.ufunc) -> Function:
    """Exactly zero where the angle's own rounding could explain the value, as in `sin(pi * k)`."""

    @wraps(function)
    def snapped(angle: np.ndarray) -> np.ndarray:
        value = function(angle)
        return np.where(np.abs(value) <= np.minimum(np.abs(angle) * 2.0**-51, 2.0**-20), 0.0, value)

    return snapped


def _comparison(function: np.ufunc) -> Function:
    @wraps(function)
    def compared(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return _unknown_where(np.isnan(left) | np.isnan(right), function(left, right))

    return compared


def _unknown_where(gaps: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.where(gaps, np.nan, truth) if gaps.any() else np.asarray(truth, float)


def power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    """As `np.power`, which is thirty times slower for a negative base."""
    if exponent.ndim or exponent == 2 or not float(exponent).is_integer():
        return np.power(base, exponent)
    magnitude = np.power(np.abs(base), exponent)
    return np.copysign(magnitude, base) if exponent % 2 else magnitude


def both(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """One false side settles it, even if the other is unknown."""
    possible = (left != 0) & (right != 0)
    return _unknown_where(possible & (np.isnan(left) | np.isnan(right)), possible)


def either(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    certain = (np.abs(left) > 0) | (np.abs(right) > 0)
    return _unknown_where(~certain & (np.isnan(left) | np.isnan(right)), certain)


def negation(values: np.ndarray) -> np.ndarray:
    return _unknown_where(np.isnan(values), values == 0)


def among(values: np.ndarray, *listed: np.ndarray) -> np.ndarray:
    """As R's %in%, which is never unknown."""
    return np.isin(values, listed).astype(float)


def interval_of(
    values: np.ndarray, right: np.ndarray, include_lowest: np.ndarray, *breaks: np.ndarray
) -> np.ndarray:
    """Each value's interval of `cut`, counted from 0, or NaN if it lies in none."""
    count = len(breaks) - 1
    places = np.searchsorted(breaks, values, "left" if right else "right") - 1
    if include_lowest:
        end, place = (breaks[0], 0) if right else (breaks[-1], count - 1)
        places = np.where(values == end, place, places)
    return np.where((places >= 0) & (places < count), places, np.nan)


def are_truths(values: np.ndarray) -> bool:
    """Whether each is 0, 1 or missing."""
    return not ((values != 0) & (np.abs(values - 1) > 0)).any()


def is_missing(values: np.ndarray) -> np.ndarray:
    return np.isnan(values).astype(float)


def _is_finite(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values).astype(float)


def _as_number(values: np.ndarray) -> np.ndarray:
    return values


def _ifelse(test: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))


def _pmin(*values: np.ndarray) -> np.ndarray:
    return reduce(np.minimum, values)


def _pmax(*values: np.ndarray) -> np.ndarray:
    return reduce(np.maximum, values)


def _clip(values: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(values, lowest), highest)


def log(values: np.ndarray, base: np.ndarray | None = None) -> np.ndarray:
    return np.log(values) if base is None else np.log(values) / np.log(base)


def _round(values: np.ndarray, digits: np.ndarray | float = 0.0) -> np.ndarray:
    scale = 10.0 ** np.rint(digits)
    return np.rint(values * scale) / scale


class Signature(NamedTuple):
    """A function, its parameters by R's names, and how many it needs. Without names it takes any number."""

    function: Function
    parameters: tuple[str, ...] = ("x",)
    needed: int = 1


SIN, COS = _periodic(np.sin), _periodic(np.cos)
_OF_ONE_VALUE: dict[str, Function] = {
    "I": np.positive, "log10": np.log10, "log2": np.log2, "log1p": np.log1p, "exp": np.exp, "expm1": np.expm1,
    "sqrt": np.sqrt, "square": np.square, "abs": np.abs, "sign": np.sign, "floor": np.floor,
    "ceiling": np.ceil, "sin": SIN, "cos": COS, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos,
    "atan": np.arctan, "tanh": np.tanh, "asinh": np.arcsinh, "as.numeric": _as_number, "as.integer": np.trunc,
    "is.na": is_missing, "is.finite": _is_finite,
}  # fmt: skip
FUNCTIONS = {name: Signature(function) for name, function in _OF_ONE_VALUE.items()} | {
    "log": Signature(log, ("x", "base")),
    "round": Signature(_round, ("x", "digits")),
    "power": Signature(power, ("x", "y"), 2),
    "pmin": Signature(_pmin, (), 2),
    "pmax": Signature(_pmax, (), 2),
    "clip": Signature(_clip, ("x", "min", "max"), 3),
    "ifelse": Signature(_ifelse, ("test", "yes", "no"), 3),
}
# NumPy's names, and others of R's, for the same functions.
SPELLINGS = {
    "absolute": "abs", "ceil": "ceiling", "arcsin": "asin", "arccos": "acos", "arctan": "atan",
    "arcsinh": "asinh", "minimum": "pmin", "maximum": "pmax", "where": "ifelse", "isnan": "is.na",
    "isfinite": "is.finite", "as.double": "as.numeric", "as.factor": "factor",
}  # fmt: skip
RELATIONS = {
    "==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater,
    ">=": np.greater_equal,
}  # fmt: skip
COMPARISONS = {symbol: _comparison(function) for symbol, function in RELATIONS.items()}
FALSE_IF_UNKNOWN = {COMPARISONS[symbol]: function for symbol, function in RELATIONS.items() if symbol != "!="}
ORDERINGS = {COMPARISONS[symbol] for symbol in ("<", "<=", ">", ">=")}
COMPARING = {*COMPARISONS.values(), among, interval_of}
LOGICAL = {*COMPARISONS.values(), among, both, either, negation, is_missing, _is_finite}
