"""Transforms: functions in a formula that give several columns, or that learn constants from the rows.

A new one is a subclass of `Transform` and an entry in `TRANSFORMS`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg import limits
from fastreg.engine.polynomials import UNIT_LENGTH, UNIT_VARIANCE, UNSCALED, WOBBLE, moments, polynomials

Summary = tuple[
    np.ndarray, np.ndarray
]  # what merges by its sum and by its maximum, with a last axis of groups
_SCALINGS = {"center": UNSCALED, "scale": UNIT_VARIANCE, "poly": UNIT_LENGTH}


class Argument(NamedTuple):
    """A transform's argument in some rows."""

    values: Callable[[np.ndarray | None], np.ndarray]  # less any value, taken off while all digits are there
    groups: np.ndarray | None  # each row's group, or None if there is just one

    def less(self, by_group: np.ndarray) -> np.ndarray:
        return self.values(by_group[0] if self.groups is None else by_group.take(self.groups))


def power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    """As `np.power`, which is thirty times slower for a negative base."""
    if exponent.ndim or exponent == 2 or not float(exponent).is_integer():
        return np.power(base, exponent)
    magnitude = np.power(np.abs(base), exponent)
    return np.copysign(magnitude, base) if exponent % 2 else magnitude


@dataclass(frozen=True)
class Transform:
    """What it has learned is its state: an array with a first axis of passes and a last axis of groups.

    That array is what a model saves.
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

    def summarise(self, argument: Argument, counted: np.ndarray, state: np.ndarray) -> Summary:
        """What the next pass needs from the rows that are marked as counted."""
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
        values = argument.values(None)
        return np.array([power(values, np.asarray(each + 1.0)) for each in range(len(self.suffixes))]).T


class Orthogonal(Transform):
    """`poly`, with `center` and `scale` as its first steps.

    Each pass finds one polynomial's sum of squares, and the mean of the argument weighted by those squares.
    Later means are relative to the first. A first sum of 0 marks a constant argument.
    """

    @property
    def passes(self) -> int:
        return 1 if self.name == "center" else len(self.suffixes) + 1

    def summarise(self, argument: Argument, counted: np.ndarray, state: np.ndarray) -> Summary:
        values = argument.less(state[0, 1]) if state.size else argument.values(None)
        return moments(values, counted, argument.groups, state.reshape(len(state), 2, state.shape[-1]))

    def learn(self, state: np.ndarray, sums: np.ndarray, maxima: np.ndarray, exact: bool) -> np.ndarray:
        squares, moment = sums
        step = np.array([squares, moment / np.where(squares > 0, squares, 1)])
        if len(state) or exact:
            return step
        highest, negated_lowest = maxima
        constant = (squares > 0) & (highest + negated_lowest <= WOBBLE * np.abs(highest))
        return np.where(constant, [np.zeros_like(squares), highest], step)

    def evaluate(self, argument: Argument, state: np.ndarray) -> np.ndarray:
        centred = argument.less(state[0, 1])
        basis = polynomials(centred, argument.groups, state, len(self.suffixes), _SCALINGS[self.name])
        return basis.T if self.degree else basis.reshape(centred.shape)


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
