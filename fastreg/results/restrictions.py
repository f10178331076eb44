"""From each way of stating a hypothesis to its matrix: names, equations, a dict, or a matrix itself."""

from collections.abc import Mapping, Set
from numbers import Real
from typing import NamedTuple

import numpy as np

from fastreg import limits
from fastreg.data.adapters import UserData, is_instance
from fastreg.inference.wald import Restrictions
from fastreg.results.equations import CONSTANT, Equation, read_equations
from fastreg.results.formatting import number
from fastreg.results.result import Result

_MOST_SPELLED = 40  # rows, or terms of a row; printing cuts the text off before that


class Statement(NamedTuple):
    """That `matrix @ params + constants` is zero, or in the open rows a value that is given apart."""

    matrix: np.ndarray
    constants: np.ndarray
    is_open: np.ndarray

    def with_values(self, value: UserData) -> Restrictions:
        count = len(self.matrix)
        try:
            values = np.broadcast_to(np.asarray(value, float), count)
        except (ValueError, TypeError):
            raise ValueError(f"value must be a number, or one for each of the {count:,} equations") from None
        if not np.isfinite(values).all():
            raise ValueError("the numbers in a hypothesis must be finite")
        self.check_takes(values)
        return Restrictions(self.matrix, values - self.constants)

    def check_takes(self, values: np.ndarray) -> None:
        if ((values != 0) & ~self.is_open).any():
            raise TypeError("the hypothesis states its own values, so leave out value=")


def statement_of(result: Result, hypothesis: UserData) -> Statement:
    count = len(result.model.terms)
    if isinstance(hypothesis, Mapping) or _has_values_by_name(hypothesis):
        equations = [each for name, value in hypothesis.items() for each in _equal_to(result, name, value)]
    elif _is_matrix(hypothesis):
        matrix = _matrix_of(result, hypothesis)
        return Statement(matrix, np.zeros(len(matrix)), np.ones(len(matrix), bool))
    else:
        items = list(hypothesis) if np.ndim(hypothesis) or isinstance(hypothesis, Set) else [hypothesis]
        limits.check_restrictions(len(items))
        _check_not_a_contrast(items, count)
        equations = [each for item in items for each in _equations_of(result, item)]
    if not equations:
        raise ValueError("a hypothesis needs at least one term")
    return _statement(result, equations)


def _has_values_by_name(hypothesis: UserData) -> bool:
    """A Series without names is read as a list is, since it could be meant as a contrast."""
    if not is_instance(hypothesis, "pandas", "Series") or hypothesis.dtype.kind not in "fiu":
        return False
    return any(isinstance(name, str) for name in hypothesis.index)


def _is_matrix(hypothesis: UserData) -> bool:
    if isinstance(hypothesis, list | tuple):
        return any(map(np.ndim, hypothesis))
    return np.ndim(hypothesis) > 1


def _matrix_of(result: Result, given: UserData) -> np.ndarray:
    """A table's columns are matched by name, and terms that it leaves out have no weight."""
    terms = result.model.terms
    names = list(getattr(given, "column_names", getattr(given, "columns", ())))
    places = list(range(len(terms)))
    if any(isinstance(name, str) for name in names):
        places = list(map(result.find_term, names))
    try:
        weights: np.ndarray = np.ma.filled(np.ma.asarray(given, float), np.nan)
    except (ValueError, TypeError):
        weights = np.empty(0)
    if weights.ndim != 2 or weights.shape[1] != len(set(places)) or not weights.size:
        raise ValueError(
            f"a hypothesis matrix has rows of {len(terms)} numbers, one for each of {terms!r:.200}"
        )
    if not np.isfinite(weights).all():
        raise ValueError("the numbers in a hypothesis must be finite")
    limits.check_restrictions(len(weights))
    matrix = np.zeros((len(weights), len(terms)))
    matrix[:, places] = weights
    return matrix


def _check_not_a_contrast(items: list, count: int) -> None:
    positions = [item for item in items if isinstance(item, Real)]
    if len(positions) == count > 1 or len(set(positions)) < len(positions):
        raise ValueError(
            f"{items!r:.100} could be positions of terms or the weights of a contrast; "
            "give the terms' names, or put the weights in a second pair of brackets, as a matrix"
        )


def _equations_of(result: Result, item: UserData) -> list[Equation]:
    names = {*result.model.terms, *(label for label, _ in result.model.spans)}
    if isinstance(item, str) and item not in names:
        return read_equations(item, names, result.find_terms)
    return [Equation({tuple(result.find_terms(item)): 1.0}, True)]


def _equal_to(result: Result, name: UserData, value: UserData) -> list[Equation]:
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise TypeError(f"a hypothesis needs one finite number for {name!r:.60}, not {value!r:.60}")
    equations = _equations_of(result, name)
    if not all(each.is_open for each in equations):
        raise ValueError(f"{name!r:.60} states its own value, so give it as text and not in a dict")
    return [
        Equation(form | {CONSTANT: form.get(CONSTANT, 0.0) - float(value)}, False) for form, _ in equations
    ]


def _statement(result: Result, equations: list[Equation]) -> Statement:
    """A name that stands for several coefficients makes a row for each."""
    heights = [max(max(map(len, form)), 1) for form, _ in equations]
    limits.check_restrictions(sum(heights))
    matrix = np.zeros((sum(heights), len(result.model.terms)))
    row = 0
    for (form, _), height in zip(equations, heights, strict=True):
        named = {places: weight for places, weight in form.items() if places != CONSTANT}
        if height > 1 and len(named) > 1:
            raise ValueError(
                "a name that stands for several coefficients cannot be combined with others; "
                f"name one, such as {result.model.terms[max(named, key=len)[0]]!r}"
            )
        for places, weight in named.items():
            matrix[row + np.arange(height), places] = weight
        row += height
    constants = np.repeat([form.get(CONSTANT, 0.0) for form, _ in equations], heights)
    return Statement(matrix, constants, np.repeat([each.is_open for each in equations], heights))


def combination_in_words(terms: list[str], weights: np.ndarray) -> str:
    words = ""
    for place in np.flatnonzero(weights)[:_MOST_SPELLED]:
        size = abs(weights[place])
        if weights[place] < 0:
            words += " - " if words else "-"
        elif words:
            words += " + "
        words += terms[place] if size == 1 else f"{number(size, 7)} * {terms[place]}"
    return words or "0"


def in_words(terms: list[str], hypothesis: Restrictions) -> str:
    """The alternative to a hypothesis."""
    matrix, values = (each[:_MOST_SPELLED] for each in hypothesis)
    names = ", ".join(combination_in_words(terms, row) for row in matrix)
    stated = ", ".join(number(value, 7) for value in values) if values.any() else "0"
    return f"not all of {names} are {stated}"
