"""`States`: the mergeable sums of a batch of fits."""

from collections.abc import Mapping, Sequence
from copy import copy

import numpy as np

from fastreg.engine.by_level import repays_levels, sum_by_level
from fastreg.engine.design import FLOAT64_ROUNDING, Design, in_full, traits_by_fit
from fastreg.engine.grouping import Grouping, fits_of
from fastreg.engine.own_columns import sum_own_columns
from fastreg.engine.responses import repays_sharing, sum_responses
from fastreg.engine.scattered import accumulate
from fastreg.engine.solution import Solution
from fastreg.engine.state_arrays import SharedStates, StateArrays, WholeStates, by_group
from fastreg.kernels.solve.factor import ROUNDING, TRAITS, UNIT
from fastreg.kernels.sums.state import COUNT, EMPTY_HEAD, LOG_WEIGHTS, state_size, tail_size

_MOST_LISTED_UNITS = 10_000  # more ones than this take longer to write than to repeat with no stride
_ONE = np.float64(1).tobytes()


class States:
    """A state for each group and response, with responses varying fastest.

    `stored` and the traits are in the kernels' layout, and are for the engine alone. `traits` is a table of
    each column's unit and rounding. If chunks of different rounding were merged, `fit_traits` has a table for
    each fit, whose rounding counts instead.
    """

    def __init__(
        self,
        stored: StateArrays | np.ndarray,
        n_groups: int,
        n_predictors: int,
        n_responses: int,
        traits: np.ndarray,
        fit_traits: np.ndarray | None = None,
        digest: int = 0,
        may_hold_fill: bool = False,
        own: tuple[int, ...] = (),
    ) -> None:
        """A plain array has a whole state in each row."""
        self.stored = WholeStates(stored, n_predictors + 2) if isinstance(stored, np.ndarray) else stored
        self.n_groups = n_groups
        self.n_predictors = n_predictors
        self.n_responses = n_responses
        self._traits = traits  # brief, until something needs a row for each response
        self.fit_traits = fit_traits
        self.digest = digest  # of the rows that `of` read; it depends on the processor
        self.may_hold_fill = may_hold_fill  # whether a fit's extreme may be a fill code or an infinity
        self.own = own  # the places of the predictors that differ by response

    @classmethod
    def of(cls, design: Design, grouping: Grouping) -> "States":
        if grouping.rows != design.rows:
            raise ValueError("the groups and the columns differ in length")  # the kernels trust them
        stored: StateArrays | np.ndarray
        if repays_levels(design, grouping):
            stored, digest, fill = sum_by_level(design, grouping, cls.of)
        elif design.own and design.n_responses > 1:
            stored, digest, fill = sum_own_columns(design, grouping)
        elif design.n_responses > 1 and repays_sharing(design, grouping):
            stored, digest, fill = sum_responses(design, grouping)
        else:
            stored, digest, fill = accumulate(design, grouping)
        return cls(
            stored,
            grouping.count,
            design.n_predictors,
            design.n_responses,
            design.brief_traits,
            design.fit_traits(grouping.count) if design.own else None,
            digest,
            fill,
            design.own_places,
        )

    @property
    def traits(self) -> np.ndarray:
        self._traits = in_full(self._traits, self.n_predictors + self.n_responses + 1)
        return self._traits

    @traits.setter
    def traits(self, traits: np.ndarray) -> None:
        self._traits = traits

    @property
    def values(self) -> np.ndarray:
        """A whole state in each row. This is a copy if the fits share their heads."""
        return self.stored.whole().values

    @property
    def columns(self) -> int:
        """Of one fit: the ones, the predictors and the response."""
        return self.n_predictors + 2

    @property
    def counts(self) -> np.ndarray:
        """The rows that each fit uses."""
        return self.stored.slot(COUNT).astype(np.int64)

    @property
    def log_weights(self) -> np.ndarray:
        """For each fit, the sum of the logarithms of its rows' weights."""
        return self.stored.slot(LOG_WEIGHTS).copy()

    @property
    def units(self) -> np.ndarray:
        """Stored units to one unit of the model, for each predictor and then each response."""
        units, count = self._traits[1:, UNIT], self.n_predictors + self.n_responses
        if count > _MOST_LISTED_UNITS and (units == 1).all():
            return np.ndarray(count, float, _ONE, strides=0)
        return in_full(units, count)

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows of the predictors' and of the responses' lowest and highest values, in stored units.

        An empty fit has NaN. A response with gaps may have the predictors' range over a few more rows.
        """
        predictors, responses = self.stored.extremes()
        return predictors, responses.reshape(2 * self.n_groups, self.n_responses)

    def extremes_of(self, place: int) -> np.ndarray:
        """As `extremes` for one predictor: shaped (value, response) if it is their own, else (value, 1)."""
        if place in self.own:
            return self.stored.whole().extremes()[0][:, place].reshape(2 * self.n_groups, self.n_responses)
        return self.stored.extremes()[0][:, place, None]

    def solve(self, intercept: bool) -> Solution:
        """The solution keeps these states, so they must not absorb more afterwards."""
        return Solution.of(self, intercept)

    def traits_for_kernels(self) -> np.ndarray:
        """One table for all fits, or a table for each."""
        if self.fit_traits is None:
            return self._traits[None]
        tables = self.fit_traits.copy()
        tables[:, :, UNIT] = self._spread_traits()[:, :, UNIT]
        return tables

    # Copies

    def select(self, groups: np.ndarray | None = None, responses: np.ndarray | None = None) -> "States":
        groups = np.arange(self.n_groups) if groups is None else np.asarray(groups, np.int64)
        if responses is None:
            return self._of_fits(self._fits_of(groups), len(groups), self.traits)
        responses = np.arange(self.n_responses)[responses]
        shared = self.n_predictors + 1
        traits = np.concatenate([self.traits[:shared], self.traits[shared + responses]])
        return self._of_fits((groups[:, None] * self.n_responses + responses).ravel(), len(groups), traits)

    def of_fits(self, fits: np.ndarray, n_groups: int) -> "States":
        """New groups, each with a fit of every response, in order."""
        return self._of_fits(fits, n_groups, self.traits)

    def _of_fits(self, fits: np.ndarray, n_groups: int, traits: np.ndarray) -> "States":
        n_responses = len(traits) - self.n_predictors - 1
        fit_traits = None if self.fit_traits is None else self.fit_traits[fits]
        return States(
            self.stored.take(fits, n_responses),
            n_groups,
            self.n_predictors,
            n_responses,
            traits,
            fit_traits,
            0,
            self.may_hold_fill,
            self.own,
        )

    def resized(self, n_groups: int) -> "States":
        """With empty groups added at the end, or the last groups left out."""
        resized = copy(self)
        resized.stored = self.stored.resized(n_groups * self.n_responses)
        resized.n_groups = n_groups
        kept = min(n_groups, self.n_groups) * self.n_responses
        if self.fit_traits is not None:
            resized.fit_traits = resized._spread_traits()
            resized.fit_traits[:kept] = self.fit_traits[:kept]
        return resized

    def with_predictors(self, kept: list[int]) -> "States":
        """The states of the model that has only the listed predictors, in that order."""
        shared = [0, *(place + 1 for place in kept)]
        columns = [*shared, self.columns - 1]
        smaller = copy(self)
        smaller.stored = self.stored.with_columns(columns)
        smaller.n_predictors = len(kept)
        smaller.own = tuple(index for index, place in enumerate(kept) if place in self.own)
        smaller.traits = np.concatenate([self.traits[shared], self.traits[self.columns - 1 :]])
        smaller.fit_traits = None if self.fit_traits is None else self.fit_traits.take(columns, axis=1)
        return smaller

    @classmethod
    def side_by_side(cls, parts: Sequence["States"]) -> "States":
        """Join the states of successive blocks of responses, which have the same groups and predictors."""
        first = parts[0]
        shared = first.n_predictors + 1
        responses = [part.n_responses for part in parts]
        stored: StateArrays | np.ndarray
        if any(isinstance(part.stored, SharedStates) for part in parts):
            stored = SharedStates.side_by_side(
                [each.stored.shared() for each in parts], responses, first.n_groups
            )
        else:
            stored = by_group([part.values for part in parts], responses, first.n_groups)
        alike = all(
            part.fit_traits is None and np.array_equal(part.traits[:shared], first.traits[:shared])
            for part in parts
        )
        return cls(
            stored,
            first.n_groups,
            first.n_predictors,
            sum(responses),
            np.concatenate([first.traits[:shared], *(part.traits[shared:] for part in parts)]),
            None if alike else by_group([part._traits_by_fit() for part in parts], responses, first.n_groups),
            may_hold_fill=any(part.may_hold_fill for part in parts),
            own=first.own,
        )

    def voided(self, fit_mask: np.ndarray, more_rows: np.ndarray | int = 0) -> "States":
        """A copy in which the marked fits keep their counts and extremes, but solve as NONFINITE.

        Each fit's count grows by its `more_rows`, which were kept out of the sums.
        """
        voided = self.select()
        voided.stored.count_more(np.broadcast_to(more_rows, len(fit_mask)))
        voided.digest = self.digest
        voided.void(fit_mask)
        return voided

    def with_float64_rounding(self) -> "States":
        """The same sums, not copied, with no column taken to be coarser than float64."""

        def fine(traits: np.ndarray) -> np.ndarray:
            traits = traits.copy()
            traits[..., ROUNDING] = np.minimum(traits[..., ROUNDING], FLOAT64_ROUNDING)
            return traits

        states = copy(self)
        states.traits = fine(self.traits)
        states.fit_traits = None if self.fit_traits is None else fine(self.fit_traits)
        return states

    # Changes in place

    def absorb(self, groups: np.ndarray, other: "States") -> None:
        """Merge each of the other's groups into the listed one of these. No group is listed twice."""
        fits = self._fits_for(groups, other)
        if self.fit_traits is not None or other.fit_traits is not None or not self._has_traits_of(other):
            self._absorb_traits(fits, other)
        self.may_hold_fill |= other.may_hold_fill
        # On this thread alone, so that nothing is still being written when an interrupted caller undoes it.
        self.stored.absorb(fits, other.stored)

    def overwrite(self, groups: np.ndarray, other: "States") -> None:
        """Undo an `absorb`, finished or not, with what `select(groups)` gave before it."""
        fits = self._fits_for(groups, other)
        self.stored.overwrite(fits, other.stored)
        self.traits = other.traits
        self.may_hold_fill = other.may_hold_fill
        if other.fit_traits is None:
            self.fit_traits = None
        else:
            self.fit_traits = self._traits_by_fit()
            self.fit_traits[fits] = other.fit_traits

    def void(self, fit_mask: np.ndarray) -> None:
        """As `voided`. Such a fit has an infinite weight, and so no sums."""
        self.stored.void(np.flatnonzero(fit_mask & (self.stored.slot(COUNT) > 0)))

    def clear(self, fit_mask: np.ndarray) -> None:
        """Make the marked fits empty."""
        self.stored.clear(fit_mask)

    def _fits_for(self, groups: np.ndarray, other: "States") -> np.ndarray:
        """The kernels trust these positions and shapes."""
        groups = np.asarray(groups, np.int64)
        shape = (len(groups), self.n_predictors, self.n_responses)
        if (other.n_groups, other.n_predictors, other.n_responses) != shape:
            raise ValueError("these states belong to different models")
        if not (
            0 <= groups.item() < self.n_groups if len(groups) == 1 else _are_below(groups, self.n_groups)
        ):
            raise IndexError(f"there are only {self.n_groups:,} groups")
        return self._fits_of(groups)

    def _fits_of(self, groups: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(groups) if self.n_responses == 1 else fits_of(groups, self.n_responses)

    def _has_traits_of(self, other: "States") -> bool:
        return self.traits is other.traits or self.traits.tobytes() == other.traits.tobytes()

    def _absorb_traits(self, fits: np.ndarray, other: "States") -> None:
        """Each fit takes the coarser rounding of the sides that have rows for it."""
        self.fit_traits = self._traits_by_fit()
        own, theirs = self.fit_traits[fits], other._traits_by_fit()
        had_rows = self.stored.slot(COUNT, fits)[:, None, None] > 0
        gains_rows = other.stored.slot(COUNT)[:, None, None] > 0
        self.fit_traits[fits] = np.where(had_rows, np.where(gains_rows, np.maximum(own, theirs), own), theirs)
        self.traits = np.maximum(self.traits, other.traits)

    def _traits_by_fit(self) -> np.ndarray:
        return self._spread_traits() if self.fit_traits is None else self.fit_traits

    def _spread_traits(self) -> np.ndarray:
        """The shared table, as a new table for each fit."""
        return traits_by_fit(self.traits, self.n_groups, self.n_responses)

    # Saving

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = self.stored.to_arrays(self.n_responses) | {"traits": self.traits}
        if self.own:
            arrays["own_predictors"] = np.array(self.own, np.int64)
        return arrays if self.fit_traits is None else arrays | {"fit_traits": self.fit_traits}

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], n_groups: int, n_predictors: int, n_responses: int
    ) -> "States":
        """The reverse of `to_arrays`. Other arrays are passed over."""
        fits = n_groups * n_responses
        columns = n_predictors + 2
        stored: StateArrays
        if "heads" in arrays:
            stored = _checked_shared(arrays, fits, columns).take(np.arange(fits), n_responses)
        else:
            stored = WholeStates(checked_array(arrays, "states", (fits, state_size(columns))), columns)
        traits = checked_array(arrays, "traits", (columns - 1 + n_responses, TRAITS))
        states = cls(stored, n_groups, n_predictors, n_responses, traits)
        if "fit_traits" in arrays:
            states.fit_traits = checked_array(arrays, "fit_traits", (fits, columns, TRAITS))
        states.own = tuple(map(int, arrays.get("own_predictors", ())))
        states.may_hold_fill = stored.holds_fill()
        return states


def _are_below(numbers: np.ndarray, end: int) -> bool:
    return bool(numbers.view(np.uint64).max(initial=0) < end) or not len(numbers)


def _checked_shared(arrays: Mapping[str, np.ndarray], fits: int, columns: int) -> SharedStates:
    count = len(np.atleast_1d(arrays["heads"]))
    heads = checked_array(arrays, "heads", (max(count, 1), state_size(columns - 1)))
    tails = checked_array(arrays, "tails", (fits, tail_size(columns)))
    head_of = checked_array(arrays, "head_of", (fits,))
    if heads[EMPTY_HEAD].any() or not ((head_of >= 0) & (head_of < count)).all():
        raise ValueError("heads lacks the rows that the fits name")
    return SharedStates(heads, tails, head_of.astype(np.int64), columns, count)


def checked_array(arrays: Mapping[str, np.ndarray], name: str, shape: tuple[int, ...]) -> np.ndarray:
    """A saved array as the kernels need it. They trust its shape."""
    if arrays[name].shape != shape:
        raise ValueError(f"{name} has shape {arrays[name].shape}, where the model needs {shape}")
    return np.require(arrays[name], np.float64, ["C", "A", "W"])
