"""Transforms: functions in a formula that give several columns, or that learn constants from the rows.

A new one is a subclass of `Transform` and an entry in `TRANSFORMS`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg import limits
from fastreg.engine.polynomials import UNIT_LENGTH, UNIT_VARIANCE, UNSCALED, WOBBLE, moments, polynomials
from fastreg.formula.functions import power

# What merges by its sum, and what merges by its maximum, each with a last axis of groups.
Summary = tuple[np.ndarray, np.ndarray]
_SCALINGS = {"center": UNSCALED, "scale": UNIT_VARIANCE, "poly": UNIT_LENGTH}


class Argument(NamedTuple):
    """A transform's argument in some rows."""

    values: Callable[[np.ndarray | None], np.ndarray]  # less any value, taken off while all digits are there
    groups: np.ndarray | None  # each row's group, or None if there is just one

    def less(self, by_group: np.ndarray) -> np.ndarray:
        return self.values(by_group[0] if self.groups is None else by_group.take(self.groups))


@dataclass(frozen=True)
class Transform:
    """What it has learned is its state: an array with a first axis of passes and a last axis of groups.

    That array is what a model saves. If the argument differs by cell, an axis of cells precedes the groups'.
    """

    name: str
    degree: int | None = None

    @property
    def settings(self) -> str:
        """What tells it from others of its name."""
        return str(self.degree or "")

    @property
    def hides_size(self) -> bool:
        return self.passes > 0

    @property
    def needs_all_rows(self) -> bool:
        """Whether it learns by `learn_at_once`, as what it needs from each chunk does not merge."""
        return False

    @property
    def spans_unlearned(self) -> bool:
        """Whether, beside a constant, its columns span the same if it has learned nothing."""
        return False

    @property
    def cure(self) -> str:
        """What to write where it cannot learn."""
        return "write it with fixed numbers, as in I(x - 20) or poly(x, 2, raw=TRUE)"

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

    def learn_at_once(self, argument: Argument, groups: int) -> np.ndarray:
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
        return 1 if self.name in ("center", "mean") else len(self.suffixes) + 1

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


class Statistic(Orthogonal):
    """`mean` and `sd`."""

    def evaluate(self, argument: Argument, state: np.ndarray) -> np.ndarray:
        count, mean = state[0]
        values = mean if self.name == "mean" else np.sqrt(state[1, 0] / np.maximum(count - 1, 1))
        rows = len(argument.values(None))
        return np.full(rows, values[0]) if argument.groups is None else values.take(argument.groups)


# A call's argument after the first: a number, text or a name, a list of those, the options that a call of
# `Treatment` stands for, or None for anything else.
Option = float | str | tuple[float | str, ...] | dict[int | str, "Option"] | None
Options = Mapping[int | str, Option]  # by position or by keyword


def flag_of(option: Option) -> bool | None:
    return {"T": True, "TRUE": True, "F": False, "FALSE": False}.get(str(option).upper())


def by_name(options: Options, parameters: Sequence[str]) -> dict[str, Option] | None:
    """None if an option is unknown or comes twice. The parameters are in their order after the first."""
    names: dict[int | str, str] = dict(enumerate(parameters, 1))
    named = {names.get(key, str(key)): value for key, value in options.items()}
    return named if len(named) == len(options) and named.keys() <= set(parameters) else None


def ascending_numbers(option: Option) -> tuple[float, ...] | None:
    """None unless the option is a number or a list of them."""
    listed = option if isinstance(option, tuple) else (option,)
    numbers = [float(each) for each in listed if isinstance(each, int | float)]
    return tuple(sorted(numbers)) if len(numbers) == len(listed) else None


def _statistic(name: str, options: Options, label: str) -> Transform:
    if set(options) - {"na.rm"} or not flag_of(options.get("na.rm", "T")):
        raise ValueError(f"{name}() takes one argument, and skips missing values, unlike in {label!r:.100}")
    return Statistic(name)


def _scale(options: Options, label: str) -> Transform:
    centres, scales = (flag_of(options.get(key, "T")) for key in ("center", "scale"))
    if set(options) - {"center", "scale"} or not centres or scales is None:
        raise ValueError(f"scale() takes one argument, or also scale=FALSE, unlike in {label!r:.100}")
    return Orthogonal("scale" if scales else "center")


def _center(options: Options, label: str) -> Transform:
    if options:
        raise ValueError(f"center() takes one argument, unlike in {label!r:.100}")
    return Orthogonal("center")


def _poly(options: Options, label: str) -> Transform:
    raw = flag_of(options.get("raw", "F"))
    degrees = [value for key, value in options.items() if key in (1, "degree")]
    if len(degrees) > 1 or set(options) - {1, "degree", "raw"} or raw is None:
        raise ValueError(
            f"poly takes one column; write poly(x, 3) or poly(x, 3, raw=TRUE), not {label!r:.100}"
        )
    degree = degrees[0] if degrees else 1
    if not isinstance(degree, int) or not 0 < degree <= limits.MAX_DEGREE:
        raise ValueError(
            f"poly takes one column, and the degree in {label!r:.100} must be a whole number "
            f"from 1 to {limits.MAX_DEGREE}"
        )
    return Powers("raw", degree) if raw else Orthogonal("poly", degree)


TRANSFORMS: dict[str, Callable[[Options, str], Transform]] = {
    "poly": _poly,
    "center": _center,
    "scale": _scale,
    "mean": partial(_statistic, "mean"),
    "sd": partial(_statistic, "sd"),
}
