"""Transforms: functions in a formula that give several columns, or that learn constants from the rows.

A new one is a subclass of `Transform` and an entry in `TRANSFORMS`.
"""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastreg import limits

# A transform's argument for some rows, less a value that is taken off while all digits are still there.
Argument = Callable[[np.ndarray | None], np.ndarray]
_WOBBLE = 2.0**-51  # values within this of each other, relatively, are one value


@dataclass(frozen=True)
class Transform:
    """What it has learned is its state: an array with a first axis of passes and a last axis of groups.

    That array is what a model saves. The methods get it with a last axis of rows, or with none if ungrouped.
    """

    name: str
    degree: int | None = None

    @property
    def suffixes(self) -> list[str]:
        """What follows the term's label in the name of each of its columns."""
        return [f"[{power + 1}]" for power in range(self.degree)] if self.degree else [""]

    @property
    def passes(self) -> int:
        """How often it must see all the rows."""
        return 0

    def summarise(self, argument: Argument, state: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each row's terms for the next pass: those that merge by their sum, and by their maximum."""
        raise NotImplementedError

    def learn(self, state: np.ndarray, sums: np.ndarray, maxima: np.ndarray, exact: bool) -> np.ndarray:
        """A pass's part of the state, for all groups. `exact` says that the argument has no rounding."""
        raise NotImplementedError

    def evaluate(self, argument: Argument, state: np.ndarray) -> np.ndarray:
        """Shaped (row, column), or (row,) for one column."""
        raise NotImplementedError


class Powers(Transform):
    """`poly(x, raw=TRUE)`."""

    def evaluate(self, argument: Argument, state: np.ndarray) -> np.ndarray:
        return (argument(None) ** np.arange(1, len(self.suffixes) + 1)[:, None]).T


class Orthogonal(Transform):
    """`poly`, with `center` and `scale` as its first steps.

    Each pass finds one polynomial's sum of squares, and the mean of the argument weighted by those squares.
    Later means are relative to the first. A first sum of 0 marks a constant argument.
    """

    @property
    def passes(self) -> int:
        return 1 if self.name == "center" else len(self.suffixes) + 1

    def summarise(self, argument: Argument, state: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        if not len(state):
            values = argument(None)
            return [np.ones_like(values), values], [values, -values]
        values = _centred(argument, state)
        squares = np.square(_polynomials(values, state)[-1])
        return [squares, squares * values], []

    def learn(self, state: np.ndarray, sums: np.ndarray, maxima: np.ndarray, exact: bool) -> np.ndarray:
        squares, moment = sums
        step = np.array([squares, moment / np.where(squares > 0, squares, 1)])
        if len(state) or exact:
            return step
        highest, negated_lowest = maxima
        constant = (squares > 0) & (highest + negated_lowest <= _WOBBLE * np.abs(highest))
        return np.where(constant, [np.zeros_like(squares), highest], step)

    def evaluate(self, argument: Argument, state: np.ndarray) -> np.ndarray:
        centred = _centred(argument, state)
        if self.name == "center":
            return centred
        squares = state[1:, 0]
        if self.name == "scale":
            squares = squares / np.maximum(state[0, 0] - 1, 1)
        norms = np.sqrt(np.where(squares > 0, squares, 1)).reshape(len(squares), -1)
        basis = np.stack(_polynomials(centred, state[:-1])[1:]) / norms
        return basis.T if self.degree else basis[0]


def _centred(argument: Argument, state: np.ndarray) -> np.ndarray:
    """The argument less its mean. A constant's wobble becomes zero, so that scaling cannot magnify it."""
    count, mean = state[0]
    values = argument(mean)
    if np.all(count):
        return values
    return np.where((count == 0) & (np.abs(values) <= _WOBBLE * np.abs(mean)), 0.0, values)


def _polynomials(centred: np.ndarray, state: np.ndarray) -> list[np.ndarray]:
    """The orthogonal polynomials of degree 0 to `len(state)`, by their three-term recurrence."""
    found = [np.ones_like(centred), centred]
    for (earlier, _), (squares, mean) in itertools.pairwise(state):
        found.append((centred - mean) * found[-1] - squares / np.where(earlier > 0, earlier, 1) * found[-2])
    return found[: len(state) + 1]


# A call's arguments after the first, by position or by keyword: a number, a name, or None for anything else.
Options = Mapping[int | str, float | str | None]


def _without_options(name: str, options: Options, label: str) -> Transform:
    if options:
        raise ValueError(f"{name}() takes one argument, unlike in {label!r:.100}")
    return Orthogonal(name)


def _poly(options: Options, label: str) -> Transform:
    raw = str(options.get("raw", "F")).upper()
    degrees = [value for key, value in options.items() if key in (1, "degree")]
    if len(degrees) > 1 or set(options) - {1, "degree", "raw"} or raw not in ("T", "TRUE", "F", "FALSE"):
        raise ValueError(
            f"poly takes one column; write poly(x, 3) or poly(x, 3, raw=TRUE), not {label!r:.100}"
        )
    degree = degrees[0] if degrees else 1
    if not isinstance(degree, int) or not 0 < degree <= limits.MAX_DEGREE:
        raise ValueError(
            f"poly takes one column, and the degree in {label!r:.100} must be a whole number "
            f"from 1 to {limits.MAX_DEGREE}"
        )
    return Powers("raw", degree) if raw[0] == "T" else Orthogonal("poly", degree)


TRANSFORMS: dict[str, Callable[[Options, str], Transform]] = {
    "poly": _poly,
    "center": partial(_without_options, "center"),
    "scale": partial(_without_options, "scale"),
}
