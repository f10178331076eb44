"""`bs` and `ns`: the bases of R's splines, with knots for each group."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastreg import limits
from fastreg.engine.grouping import sort_by_code
from fastreg.engine.polynomials import WOBBLE, moments
from fastreg.engine.splines import splines
from fastreg.formula.transforms import (
    Argument,
    Option,
    Options,
    Summary,
    Transform,
    ascending_numbers,
    by_name,
    flag_of,
)
from fastreg.lazy import lazy

_MOST_KNOTS = 500
_PARAMETERS = {
    "bs": ("df", "knots", "degree", "intercept", "Boundary.knots"),
    "ns": ("df", "knots", "intercept", "Boundary.knots"),
}


@dataclass(frozen=True)
class Spline(Transform):
    """Its state holds each group's knots in full. For `ns`, two reflections follow, which leave the splines
    that are straight at both boundaries.
    """

    degree: int = 3
    n_knots: int = 0  # between the boundaries
    knots: tuple[float, ...] = ()  # if they are given, and not at quantiles
    boundary: tuple[float, ...] = ()
    intercept: bool = False

    hides_size = True

    @property
    def _count(self) -> int:
        """Of all the B-splines on its knots."""
        return self.n_knots + self.degree + 1

    @property
    def _reflections(self) -> int:
        return 2 if self.name == "ns" else 0

    @property
    def settings(self) -> str:
        return f"{self.degree},{self.knots or self.n_knots},{self.boundary},{self.intercept}"

    @property
    def suffixes(self) -> list[str]:
        width = self._count - self._reflections - (not self.intercept)
        return [f"[{place + 1}]" for place in range(width)]

    @property
    def needs_all_rows(self) -> bool:
        return self.n_knots > len(self.knots)

    @property
    def passes(self) -> int:
        return int(self.needs_all_rows or not self.boundary)

    @property
    def spans_unlearned(self) -> bool:
        return self.name == "bs" and bool(self.knots)

    @property
    def cure(self) -> str:
        return f"give its knots, as in {self.name}(x, knots=c(10, 20), Boundary.knots=c(0, 30))"

    def summarise(self, argument: Argument, counted: np.ndarray, state: np.ndarray) -> Summary:
        """As in R, rows of no weight count too: the boundary decides what a natural spline spans."""
        values = argument.values(None)
        return moments(values, np.isfinite(values), argument.groups, np.empty((0, 2, state.shape[-1])))

    def learn(self, state: np.ndarray, sums: np.ndarray, maxima: np.ndarray, exact: bool) -> np.ndarray:
        return self._state(-maxima[1], maxima[0], np.array(self.knots)[:, None])

    def learn_at_once(self, argument: Argument, groups: int) -> np.ndarray:
        values = argument.values(None)
        low, high = self.boundary or (-np.finfo(float).max, np.finfo(float).max)
        inside = (values >= low) & (values <= high)
        codes = None if argument.groups is None else argument.groups[inside]
        lowest, *knots, highest = _quantiles(values[inside], codes, groups, self.n_knots + 1)
        if self.boundary:
            lowest, highest = np.full(groups, low), np.full(groups, high)
        shoved = _shoved(np.array(knots), lowest)
        return self._state(lowest, highest, -_shoved(-shoved, -highest))

    @lazy
    def _given_state(self) -> np.ndarray:
        low, high = np.array(self.boundary)[:, None]
        return self._state(low, high, np.array(self.knots)[:, None])

    def _state(self, low: np.ndarray, high: np.ndarray, knots: np.ndarray) -> np.ndarray:
        """A constant argument gets a boundary around it, so that its splines are constant and aliased."""
        is_stuck = ~(high - low > WOBBLE * np.abs(high))
        middle = np.where(np.isfinite(high), high, 0.0)
        reach = np.maximum(np.abs(middle), 1.0)
        low = np.where(is_stuck, middle - reach, low)
        high = np.where(is_stuck, middle + reach, high)
        inner = np.where(is_stuck | np.isnan(knots), low, np.clip(knots, low, high))
        full = np.vstack([*[low] * (self.degree + 1), inner, *[high] * (self.degree + 1)])
        return np.vstack([full, *self._straightening(full)]) if self._reflections else full

    def _straightening(self, knots: np.ndarray) -> list[np.ndarray]:
        """Those of the QR factorisation of the splines' second derivatives at the boundaries, as R has it."""
        skipped = int(not self.intercept)
        curvatures = np.stack([_curvatures(knots), _curvatures(-knots[::-1])[::-1]])
        factors, scales = np.linalg.qr(np.nan_to_num(curvatures[:, skipped:].T), mode="raw")
        vectors = (np.triu(factors, 1) + np.eye(*factors.shape[1:])) * np.sqrt(scales)[:, :, None]
        return list(np.pad(vectors, [(0, 0), (0, 0), (skipped, 0)]).transpose(1, 2, 0))

    def evaluate(self, argument: Argument, state: np.ndarray) -> np.ndarray:
        values = argument.values(None)
        if self.passes and not state.size:
            return self._truncated_powers(values)
        constants = state[0] if self.passes else self._given_state
        knots, vectors = np.split(constants, [self._count + self.degree + 1])
        reflections = vectors.reshape(self._reflections, self._count, constants.shape[1])
        codes = argument.groups if self.passes else None
        return splines(values, codes, knots, reflections, self.degree, len(self.suffixes)).T

    def _truncated_powers(self, values: np.ndarray) -> np.ndarray:
        """Beside a constant these span what `bs` spans, and need no boundary."""
        centred = values - self.knots[len(self.knots) // 2]
        powers = [centred**power for power in range(not self.intercept, self.degree + 1)]
        return np.array([*powers, *(np.maximum(values - knot, 0) ** self.degree for knot in self.knots)]).T


def _curvatures(knots: np.ndarray) -> np.ndarray:
    """In proportion to each cubic spline's second derivative at the lower boundary: (spline, group)."""
    groups = np.arange(knots.shape[1])
    first = np.count_nonzero(knots == knots[0], axis=0) - 4
    first = np.clip(first, 0, len(knots) - 8)
    near, far = (knots[first + place, groups] - knots[0] for place in (4, 5))
    found = np.zeros((len(knots) - 4, len(groups)))
    found[first + np.arange(3)[:, None], groups] = [np.ones(len(groups)), -1 - near / far, near / far]
    return found


def _quantiles(values: np.ndarray, codes: np.ndarray | None, groups: int, steps: int) -> np.ndarray:
    """From the lowest to the highest value in equal steps, as R's `quantile` finds them: (step, group)."""
    if codes is None:
        ascending, starts, ends = np.sort(values), np.zeros(groups, np.int64), np.full(groups, len(values))
    else:
        by_value = np.argsort(values)
        order, starts, ends = sort_by_code(codes[by_value], groups)
        ascending = values[by_value[order]]
    if not len(values):
        return np.full((steps + 1, groups), np.nan)
    places = np.linspace(0, 1, steps + 1)[:, None] * (ends - starts - 1)
    below, above = (
        ascending.take(starts + each(places).astype(np.int64), mode="clip") for each in (np.floor, np.ceil)
    )
    return np.where(ends > starts, below + (places % 1) * (above - below), np.nan)


def _shoved(knots: np.ndarray, low: np.ndarray) -> np.ndarray:
    """As in R, knots on the lower boundary move an eighth of the way to the next one."""
    following = np.where(knots > low, knots, np.inf).min(axis=0)
    return np.where((knots == low) & (following < np.inf), low + (following - low) / 8, knots)


def _finite_numbers(option: Option) -> tuple[float, ...] | None:
    numbers = ascending_numbers(option)
    return numbers if numbers is not None and np.isfinite(numbers).all() else None


def _spline(name: str, options: Options, label: str) -> Transform:
    problem = ValueError(f"write {name}(x, df=4) or {name}(x, knots=c(10, 20)), not {label!r:.100}")
    if (named := by_name(options, _PARAMETERS[name])) is None:
        raise problem
    knots = _finite_numbers(named.get("knots", ()))
    boundary = _finite_numbers(named.get("Boundary.knots", ()))
    degree = named.get("degree", 3)
    intercept = flag_of(named.get("intercept", "F"))
    if knots is None or intercept is None:
        raise problem
    if not isinstance(degree, int) or not 0 < degree <= limits.MAX_DEGREE:
        raise ValueError(f"the degree in {label!r:.100} must be a whole number from 1 to {limits.MAX_DEGREE}")
    if boundary is None or len(set(boundary)) != len(boundary) or len(boundary) not in (0, 2):
        raise ValueError(f"the Boundary.knots of {label!r:.100} must be two different numbers")
    least = (1 if name == "ns" else degree) + intercept
    df = named.get("df", least + len(knots))
    if not isinstance(df, int) or not least <= df <= least + _MOST_KNOTS:
        raise ValueError(f"{label!r:.100} must have a whole df from {least} to {least + _MOST_KNOTS}")
    if knots and df != least + len(knots):
        raise ValueError(f"the knots of {label!r:.100} make {least + len(knots)} columns; leave df out")
    if boundary and knots and not boundary[0] < knots[0] <= knots[-1] < boundary[1]:
        raise ValueError(f"the knots of {label!r:.100} must lie between its Boundary.knots")
    return Spline(name, degree, df - least, knots, boundary, intercept)


SPLINES: dict[str, Callable[[Options, str], Transform]] = {
    name: partial(_spline, name) for name in _PARAMETERS
}
