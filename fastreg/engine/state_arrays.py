"""The two ways in which the states of a batch are stored: each one whole, or as shared heads and own tails.

Both have the same methods. Fits are listed group by group, with all the responses of each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fastreg import limits, thresholds
from fastreg.engine.accumulate import empty_states, holds_fill, merge
from fastreg.engine.allocation import paged
from fastreg.engine.fill_codes import is_fill_code
from fastreg.engine.threads import run_apart, scratch, slices
from fastreg.kernels.sums.shared_states import merge_shared
from fastreg.kernels.sums.state import COUNT, EMPTY_HEAD, HIGH, LOW, merge_workspace, state_size, tail_size

_NO_TAILS, _NO_HEADS = np.empty((0, 0)), np.empty(0, np.int64)
_ZERO = np.zeros(1, np.int64)
_ALL = slice(None)
_Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]


@lru_cache(64)
def _slots_of_ranges(columns: int) -> np.ndarray:
    return state_size(np.arange(1, columns)) + np.array([[LOW], [HIGH]])  # type: ignore[arg-type]


def _ranges_in(values: np.ndarray, columns: int) -> np.ndarray:
    """The lowest and then the highest values of all columns but the first. An empty state has NaN."""
    ends = values[:, _slots_of_ranges(columns)]
    ends[values[:, COUNT] == 0] = np.nan
    return ends.swapaxes(0, 1).reshape(2 * len(values), columns - 1)


def _void(values: np.ndarray, rows: np.ndarray, columns: int) -> None:
    for column in range(columns):
        values[rows, state_size(column) + 2 : state_size(column + 1)] = np.nan
    values[rows, state_size(0) + HIGH] = np.inf


def _slots_of(columns: Sequence[int]) -> list[int]:
    """Where the state of some columns, in any order, lies in that of them all."""
    slots = list(range(state_size(0)))
    for place, column in enumerate(columns):
        sums = [state_size(max(column, other)) + 2 + 2 * min(column, other) for other in columns[: place + 1]]
        slots += [start + half for start in (state_size(column), *sums) for half in (0, 1)]
    return slots


def by_group(arrays: Sequence[np.ndarray], responses: Sequence[int], groups: int) -> np.ndarray:
    """Join arrays that have a row for each fit of successive blocks of responses."""
    shape = arrays[0].shape[1:]
    blocks = [array.reshape(groups, count, *shape) for array, count in zip(arrays, responses, strict=True)]
    return np.concatenate(blocks, axis=1).reshape(groups * sum(responses), *shape)


@dataclass(eq=False, slots=True)
class WholeStates:
    """A row for each fit."""

    values: np.ndarray
    columns: int

    def whole(self) -> "WholeStates":
        return self

    def shared(self) -> "SharedStates":
        size = state_size(self.columns - 1)
        heads = np.concatenate([np.zeros((1, size)), self.values[:, :size]])
        head_of = np.where(self.values[:, COUNT] > 0, np.arange(1, len(heads)), EMPTY_HEAD)
        return SharedStates(heads, self.values[:, size:].copy(), head_of, self.columns, len(heads))

    def for_kernels(self) -> _Arrays:
        return self.values, _NO_TAILS, _NO_HEADS

    def to_arrays(self, responses: int) -> dict[str, np.ndarray]:
        return {"states": self.values}

    def slot(self, index: int, fits: np.ndarray | slice = _ALL) -> np.ndarray:
        """One of the values that come before the first column, for each fit."""
        return self.values[fits, index]

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        ends = _ranges_in(self.values, self.columns)
        return ends[:, :-1], ends[:, -1]

    def holds_fill(self) -> bool:
        return holds_fill(self.values, self.columns)

    def take(self, fits: np.ndarray, responses: int) -> "WholeStates":
        return WholeStates(self.values.take(fits, axis=0), self.columns)

    def resized(self, fits: int) -> "WholeStates":
        values = empty_states(fits, self.columns)
        values[: len(self.values)] = self.values[:fits]
        return WholeStates(values, self.columns)

    def with_columns(self, columns: list[int]) -> "WholeStates":
        return WholeStates(self.values.take(_slots_of(columns), axis=1), len(columns))

    def absorb(self, fits: np.ndarray, other: "StateArrays") -> None:
        merge(self.values, fits, other.whole().values, _first_numbers(len(fits)), self.columns)

    def overwrite(self, fits: np.ndarray, other: "StateArrays") -> None:
        self.values[fits] = other.whole().values

    def count_more(self, rows: np.ndarray) -> None:
        self.values[:, COUNT] += rows

    def void(self, fits: np.ndarray) -> None:
        _void(self.values, fits, self.columns)

    def clear(self, fit_mask: np.ndarray) -> None:
        self.values[fit_mask] = 0.0


def _first_numbers(count: int) -> np.ndarray:
    return _ZERO if count == 1 else np.arange(count)


def _distinct(major: np.ndarray, minor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A place that has each distinct pair, in their order, and which of those each place has."""
    starts_run = np.ones(len(major), bool)
    starts_run[1:] = (major[1:] != major[:-1]) | (minor[1:] != minor[:-1])
    starts = starts_run.nonzero()[0]
    if len(starts) <= 1:
        return starts, np.zeros(len(major), np.int64)
    keys = major[starts] * (minor[starts].max() + 1) + minor[starts]
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return starts[firsts], numbers[starts_run.cumsum() - 1]


def empty_heads(count: int, columns: int) -> np.ndarray:
    limits.check_state(count, columns - 1, 8 * count * state_size(columns - 1))
    return np.zeros((count, state_size(columns - 1)))


def new_tails(fits: int, columns: int) -> np.ndarray:
    limits.check_state(fits, columns - 1, 8 * fits * tail_size(columns))
    return paged((fits, tail_size(columns)))


@dataclass(eq=False, slots=True)
class SharedStates:
    """A tail for each fit, and a head for each set of a group's responses that have the same rows.

    Only the EMPTY_HEAD serves more than one group, and the tails that go with it mean nothing. Heads from
    `n_heads` on are room to grow, and earlier ones may be out of use.
    """

    heads: np.ndarray
    tails: np.ndarray
    head_of: np.ndarray
    columns: int
    n_heads: int

    @classmethod
    def side_by_side(
        cls, parts: Sequence["SharedStates"], responses: list[int], groups: int
    ) -> "SharedStates":
        heads = np.concatenate([part.heads[: part.n_heads] for part in parts])
        firsts = np.cumsum([0, *(part.n_heads for part in parts[:-1])])
        moved = [part._heads_from(first + 1) for part, first in zip(parts, firsts, strict=True)]
        tails = by_group([part.tails for part in parts], responses, groups)
        return cls(heads, tails, by_group(moved, responses, groups), parts[0].columns, len(heads))

    def _heads_from(self, first: int) -> np.ndarray:
        """Each fit's head, if those after the empty one were moved to start at `first`."""
        return np.where(self.head_of == EMPTY_HEAD, EMPTY_HEAD, self.head_of + (first - 1))

    def whole(self, order: Sequence[int] | None = None) -> WholeStates:
        """With the columns in another `order`, if one is given."""
        values = empty_states(len(self.tails), self.columns)
        slots = None if order is None else np.array(_slots_of(order))

        def join(part: slice) -> None:
            joined = np.concatenate([self.heads.take(self.head_of[part], axis=0), self.tails[part]], axis=1)
            joined[self.head_of[part] == EMPTY_HEAD] = 0.0
            values[part] = joined if slots is None else joined.take(slots, axis=1)

        run_apart(join, slices(len(values), max(thresholds.VALUES_A_PIECE // values.shape[1], 1)))
        return WholeStates(values, self.columns)

    def shared(self) -> "SharedStates":
        return self

    def for_kernels(self) -> _Arrays:
        return self.heads, self.tails, self.head_of

    def to_arrays(self, responses: int) -> dict[str, np.ndarray]:
        heads, head_of = self._heads_of(self.head_of, responses)
        return {"heads": heads, "tails": self.tails, "head_of": head_of}

    def slot(self, index: int, fits: np.ndarray | slice = _ALL) -> np.ndarray:
        return self.heads[:, index][self.head_of[fits]]

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        in_use = np.zeros(len(self.heads), bool)
        in_use[self.head_of] = True
        ends = np.where(self.head_of == EMPTY_HEAD, np.nan, self.tails[:, LOW : HIGH + 1].T)
        return _ranges_in(self.heads[in_use], self.columns - 1), ends.ravel()

    def holds_fill(self) -> bool:
        predictors, responses = self.extremes()
        weights = self.slot(state_size(0) + HIGH)
        return bool((weights == np.inf).any()) or any(
            (np.isinf(ends) | is_fill_code(ends)).any() for ends in (predictors, responses)
        )

    def _heads_of(self, head_of: np.ndarray, responses: int) -> tuple[np.ndarray, np.ndarray]:
        """A copy of the heads that some groups' fits use, and each fit's row in it."""
        head_of = np.concatenate([_ZERO, head_of])  # so that the empty head stays first
        groups = np.arange(-1, len(head_of) - 1) // max(responses, 1) * (head_of != EMPTY_HEAD)
        places, numbers = _distinct(groups, head_of)
        return self.heads.take(head_of[places], axis=0), numbers[1:]

    def take(self, fits: np.ndarray, responses: int) -> "SharedStates":
        heads, head_of = self._heads_of(self.head_of[fits], responses)
        return SharedStates(heads, self.tails.take(fits, axis=0), head_of, self.columns, len(heads))

    def resized(self, fits: int) -> "SharedStates":
        tails = new_tails(fits, self.columns)
        tails[: len(self.tails)] = self.tails[:fits]
        tails[len(self.tails) :] = 0.0
        head_of = np.full(fits, EMPTY_HEAD)
        head_of[: len(self.tails)] = self.head_of[:fits]
        return SharedStates(self.heads[: self.n_heads].copy(), tails, head_of, self.columns, self.n_heads)

    def with_columns(self, columns: list[int]) -> "SharedStates":
        slots = np.array(_slots_of(columns))
        size = state_size(len(columns) - 1)
        heads = self.heads[: self.n_heads].take(slots[:size], axis=1)
        tails = self.tails.take(slots[size:] - self.heads.shape[1], axis=1)
        return SharedStates(heads, tails, self.head_of.copy(), len(columns), self.n_heads)

    def _make_room(self, count: int) -> int:
        """Returns the first of so many new rows for heads."""
        first = self.n_heads
        if first + count > len(self.heads):
            grown = empty_heads(max(first + count, first * 5 // 4), self.columns)
            grown[:first] = self.heads[:first]
            self.heads = grown
        self.n_heads += count
        return first

    def absorb(self, fits: np.ndarray, other: "StateArrays") -> None:
        """Fits keep sharing a head if they share one on both sides."""
        more = other.shared()
        own = self.head_of[fits]
        places, numbers = _distinct(own, more.head_of)
        merged = empty_heads(len(places), self.columns)
        plan = np.array([own, fits, more.head_of, np.arange(len(fits)), numbers])
        memory = scratch(merge_workspace.size(self.columns))
        merge_shared(self.heads, self.tails, more.heads, more.tails, plan, self.columns, merged, memory)
        # The first to come from each head takes its row.
        rows = own[places]
        is_new = rows == EMPTY_HEAD
        is_new[1:] |= rows[1:] == rows[:-1]
        if is_new.any():
            is_new &= merged[:, COUNT] > 0
            count = int(np.count_nonzero(is_new))
            rows[is_new] = self._make_room(count) + np.arange(count)
            merged[rows == EMPTY_HEAD] = 0.0
        self.heads[rows] = merged
        self.head_of[fits] = rows[numbers]

    def overwrite(self, fits: np.ndarray, other: "StateArrays") -> None:
        old = other.shared()
        first = self._make_room(old.n_heads - 1)
        self.heads[first : self.n_heads] = old.heads[1 : old.n_heads]
        self.head_of[fits] = old._heads_from(first)
        self.tails[fits] = old.tails

    def _set_apart(self, fits: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Give some fits copies of their heads, one for each kind. Returns the copies' rows."""
        places, numbers = _distinct(self.head_of[fits], kinds)
        rows = self._make_room(len(places)) + np.arange(len(places))
        self.heads[rows] = self.heads[self.head_of[fits[places]]]
        self.head_of[fits] = rows[numbers]
        return rows

    def count_more(self, rows: np.ndarray) -> None:
        fits = np.flatnonzero(rows)
        was_empty = self.head_of[fits] == EMPTY_HEAD
        self.tails[fits[was_empty]] = 0.0
        more = rows[fits].astype(np.int64)
        # An empty fit is a kind of its own, as no other group may share its new head.
        self._set_apart(fits, np.where(was_empty, fits, more))
        self.heads[self.head_of[fits], COUNT] += more

    def void(self, fits: np.ndarray) -> None:
        rows = self._set_apart(fits, np.zeros_like(fits))
        _void(self.heads, rows, self.columns - 1)
        self.tails[fits, 2:] = np.nan

    def clear(self, fit_mask: np.ndarray) -> None:
        self.head_of[fit_mask] = EMPTY_HEAD


StateArrays = WholeStates | SharedStates
