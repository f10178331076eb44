"""`States`: the mergeable sums of a batch of fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastreg.engine.accumulate import empty_states, holds_fill, merge
from fastreg.engine.design import FLOAT64_ROUNDING, Design
from fastreg.engine.grouping import Grouping, fits_of
from fastreg.engine.scattered import accumulate
from fastreg.engine.solution import Solution
from fastreg.kernels.solve.factor import ROUNDING, TRAITS, UNIT
from fastreg.kernels.sums.state import COUNT, HIGH, LOG_WEIGHTS, LOW, state_size


@dataclass(eq=False, slots=True)
class States:
    """A state for each group and response, with responses varying fastest.

    `values` and the traits are in the kernels' layout, and are for the engine alone. `traits` is a table of
    each column's unit and rounding. If chunks of different rounding were merged, `fit_traits` has a table for
    each fit, whose rounding counts instead.
    """

    values: np.ndarray
    n_groups: int
    n_predictors: int
    n_responses: int
    traits: np.ndarray
    fit_traits: np.ndarray | None = None
    digest: int = 0  # of the rows that `of` read; it depends on the processor
    may_hold_fill: bool = False  # whether a fit's lowest or highest value may be a fill code or an infinity

    @classmethod
    def of(cls, design: Design, grouping: Grouping) -> "States":
        if grouping.rows != design.rows:
            raise ValueError("the groups and the columns differ in length")  # the kernels trust them
        values, digest, fill = accumulate(design, grouping)
        return cls(
            values, grouping.count, design.n_predictors, design.n_responses, design.traits, None, digest, fill
        )

    @property
    def columns(self) -> int:
        """Of one fit: the ones, the predictors and the response."""
        return self.n_predictors + 2

    @property
    def counts(self) -> np.ndarray:
        """The rows that each fit uses."""
        return self.values[:, COUNT].astype(np.int64)

    @property
    def log_weights(self) -> np.ndarray:
        """For each fit, the sum of the logarithms of its rows' weights."""
        return self.values[:, LOG_WEIGHTS].copy()

    @property
    def units(self) -> np.ndarray:
        """Stored units to one unit of the model, for each predictor and then each response."""
        return self.traits[1:, UNIT]

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows of the predictors' and of the responses' lowest and highest values, in stored units.

        An empty fit has NaN. A response with gaps may have the predictors' range over a few more rows.
        """
        ranges = np.array([state_size(column) for column in range(1, self.columns)])
        ends = np.concatenate([self.values[:, ranges + LOW], self.values[:, ranges + HIGH]])
        ends[np.tile(self.values[:, COUNT] == 0, 2)] = np.nan
        return ends[:, :-1], ends[:, -1].reshape(2 * self.n_groups, self.n_responses)

    def solve(self, intercept: bool) -> Solution:
        """The solution keeps these states, so they must not absorb more afterwards."""
        return Solution.of(self, intercept)

    def traits_for_kernels(self) -> np.ndarray:
        """One table for all fits, or a table for each."""
        if self.fit_traits is None:
            return self.traits[None]
        tables = self.fit_traits.copy()
        tables[:, :, UNIT] = self._spread_traits()[:, :, UNIT]
        return tables

    # Copies

    def select(self, groups: np.ndarray | None = None, responses: np.ndarray | None = None) -> "States":
        groups = np.arange(self.n_groups) if groups is None else np.asarray(groups, np.int64)
        if responses is None:
            return self._of_fits(fits_of(groups, self.n_responses), len(groups), self.traits)
        responses = np.arange(self.n_responses)[responses]
        shared = self.n_predictors + 1
        traits = np.concatenate([self.traits[:shared], self.traits[shared + responses]])
        return self._of_fits((groups[:, None] * self.n_responses + responses).ravel(), len(groups), traits)

    def _of_fits(self, fits: np.ndarray, n_groups: int, traits: np.ndarray) -> "States":
        n_responses = len(traits) - self.n_predictors - 1
        fit_traits = None if self.fit_traits is None else self.fit_traits[fits]
        return States(
            self.values[fits],
            n_groups,
            self.n_predictors,
            n_responses,
            traits,
            fit_traits,
            0,
            self.may_hold_fill,
        )

    def resized(self, n_groups: int) -> "States":
        """With empty groups added at the end, or the last groups left out."""
        values = empty_states(n_groups * self.n_responses, self.columns)
        resized = replace(self, values=values, n_groups=n_groups, fit_traits=None)
        kept = min(len(values), len(self.values))
        values[:kept] = self.values[:kept]
        if self.fit_traits is not None:
            resized.fit_traits = resized._spread_traits()
            resized.fit_traits[:kept] = self.fit_traits[:kept]
        return resized

    def with_predictors(self, kept: list[int]) -> "States":
        """The states of the model that has only the listed predictors, which ascend."""
        shared = [0, *(place + 1 for place in kept)]
        columns = [*shared, self.columns - 1]
        slots = [COUNT, LOG_WEIGHTS]
        for place, column in enumerate(columns):
            pairs = [0, *(1 + other for other in columns[: place + 1])]  # its range, then its products
            slots += [state_size(column) + 2 * pair + half for pair in pairs for half in (0, 1)]
        return replace(
            self,
            values=self.values.take(slots, axis=1),
            n_predictors=len(kept),
            traits=np.concatenate([self.traits[shared], self.traits[self.columns - 1 :]]),
            fit_traits=None if self.fit_traits is None else self.fit_traits.take(columns, axis=1),
        )

    @classmethod
    def side_by_side(cls, parts: Sequence["States"]) -> "States":
        """Join the states of successive blocks of responses, which have the same groups and predictors."""
        first = parts[0]
        shared = first.n_predictors + 1

        def joined(arrays: list[np.ndarray]) -> np.ndarray:
            shape = arrays[0].shape[1:]
            blocks = [
                array.reshape(first.n_groups, part.n_responses, *shape)
                for array, part in zip(arrays, parts, strict=True)
            ]
            return np.concatenate(blocks, axis=1).reshape(-1, *shape)

        alike = all(
            part.fit_traits is None and np.array_equal(part.traits[:shared], first.traits[:shared])
            for part in parts
        )
        return cls(
            joined([part.values for part in parts]),
            first.n_groups,
            first.n_predictors,
            sum(part.n_responses for part in parts),
            np.concatenate([first.traits[:shared], *(part.traits[shared:] for part in parts)]),
            None if alike else joined([part._traits_by_fit() for part in parts]),
            may_hold_fill=any(part.may_hold_fill for part in parts),
        )

    def voided(self, fit_mask: np.ndarray, more_rows: np.ndarray | int = 0) -> "States":
        """A copy in which the marked fits keep their counts and extremes, but solve as NONFINITE.

        Each fit's count grows by its `more_rows`, which were kept out of the sums.
        """
        voided = self.select()
        voided.values[:, COUNT] += more_rows
        voided.digest = self.digest
        voided.void(fit_mask)
        return voided

    def with_float64_rounding(self) -> "States":
        """The same sums, not copied, with no column taken to be coarser than float64."""

        def fine(traits: np.ndarray) -> np.ndarray:
            traits = traits.copy()
            traits[..., ROUNDING] = np.minimum(traits[..., ROUNDING], FLOAT64_ROUNDING)
            return traits

        fit_traits = None if self.fit_traits is None else fine(self.fit_traits)
        return replace(self, traits=fine(self.traits), fit_traits=fit_traits)

    # Changes in place

    def absorb(self, groups: np.ndarray, other: "States") -> None:
        """Merge each of the other's groups into the listed one of these. No group is listed twice."""
        fits = self._fits_for(groups, other)
        if self.fit_traits is not None or other.fit_traits is not None or not self._has_traits_of(other):
            self._absorb_traits(fits, other)
        self.may_hold_fill |= other.may_hold_fill
        # On this thread alone, so that nothing is still being written when an interrupted caller undoes it.
        merge(self.values, fits, other.values, np.arange(len(fits)), self.columns)

    def overwrite(self, groups: np.ndarray, other: "States") -> None:
        """Undo an `absorb`, finished or not, with what `select(groups)` gave before it."""
        fits = self._fits_for(groups, other)
        self.values[fits] = other.values
        self.traits = other.traits
        self.may_hold_fill = other.may_hold_fill
        if other.fit_traits is None:
            self.fit_traits = None
        else:
            self.fit_traits = self._traits_by_fit()
            self.fit_traits[fits] = other.fit_traits

    def void(self, fit_mask: np.ndarray) -> None:
        """As `voided`. Such a fit has an infinite weight, and so no sums."""
        fits = np.flatnonzero(fit_mask & (self.values[:, COUNT] > 0))
        for column in range(self.columns):
            self.values[fits, state_size(column) + 2 : state_size(column + 1)] = np.nan
        self.values[fits, state_size(0) + HIGH] = np.inf

    def clear(self, fit_mask: np.ndarray) -> None:
        """Make the marked fits empty."""
        self.values[fit_mask] = 0.0

    def _fits_for(self, groups: np.ndarray, other: "States") -> np.ndarray:
        """The kernels trust these positions and shapes."""
        groups = np.asarray(groups, np.int64)
        shape = (len(groups), self.n_predictors, self.n_responses)
        if (other.n_groups, other.n_predictors, other.n_responses) != shape:
            raise ValueError("these states belong to different models")
        if len(groups) and groups.view(np.uint64).max() >= self.n_groups:
            raise IndexError(f"there are only {self.n_groups:,} groups")
        return fits_of(groups, self.n_responses)

    def _has_traits_of(self, other: "States") -> bool:
        return self.traits.tobytes() == other.traits.tobytes()

    def _absorb_traits(self, fits: np.ndarray, other: "States") -> None:
        """Each fit takes the coarser rounding of the sides that have rows for it."""
        self.fit_traits = self._traits_by_fit()
        own, theirs = self.fit_traits[fits], other._traits_by_fit()
        had_rows = self.values[fits, COUNT, None, None] > 0
        gains_rows = other.values[:, COUNT, None, None] > 0
        self.fit_traits[fits] = np.where(had_rows, np.where(gains_rows, np.maximum(own, theirs), own), theirs)
        self.traits = np.maximum(self.traits, other.traits)

    def _traits_by_fit(self) -> np.ndarray:
        return self._spread_traits() if self.fit_traits is None else self.fit_traits

    def _spread_traits(self) -> np.ndarray:
        """The shared table, as a new table for each fit."""
        shared = self.n_predictors + 1
        tables = np.empty((self.n_groups, self.n_responses, self.columns, TRAITS))
        tables[:, :, :shared] = self.traits[:shared]
        tables[:, :, shared] = self.traits[shared:]
        return tables.reshape(-1, self.columns, TRAITS)

    # Saving

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"states": self.values, "traits": self.traits}
        return arrays if self.fit_traits is None else arrays | {"fit_traits": self.fit_traits}

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], n_groups: int, n_predictors: int, n_responses: int
    ) -> "States":
        """The reverse of `to_arrays`. Other arrays are passed over."""
        fits = n_groups * n_responses
        columns = n_predictors + 2
        values = checked_array(arrays, "states", (fits, state_size(columns)))
        traits = checked_array(arrays, "traits", (columns - 1 + n_responses, TRAITS))
        states = cls(values, n_groups, n_predictors, n_responses, traits)
        if "fit_traits" in arrays:
            states.fit_traits = checked_array(arrays, "fit_traits", (fits, columns, TRAITS))
        states.may_hold_fill = holds_fill(values, columns)
        return states

    @classmethod
    def from_version_1(
        cls, arrays: Mapping[str, np.ndarray], n_groups: int, n_predictors: int, n_responses: int
    ) -> "States":
        """From the `states` and `traits` of the first saved format."""
        return cls.from_arrays(arrays, n_groups, n_predictors, n_responses)


def checked_array(arrays: Mapping[str, np.ndarray], name: str, shape: tuple[int, ...]) -> np.ndarray:
    """A saved array as the kernels need it. They trust its shape."""
    if arrays[name].shape != shape:
        raise ValueError(f"{name} has shape {arrays[name].shape}, where the model needs {shape}")
    return np.require(arrays[name], np.float64, ["C", "A", "W"])
