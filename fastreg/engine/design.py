"""The numeric columns of a model, described for the kernels and left where they lie."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import attrgetter
from typing import TypeVar, cast

import numpy as np

from fastreg.engine.column_tables import address_of, column_spacing, linked, table_of
from fastreg.lazy import lazy

FLOAT64_ROUNDING, FLOAT32_ROUNDING = 2.0**-52, 2.0**-23
TICK_ROUNDING = 2.0**-80  # ticks are exact; this only covers arithmetic on their last digits
MISSING_TICK = np.iinfo(np.int64).min
_LARGEST_ORIGIN = 2.0**63 - 1024  # the largest float64 that int64 holds
_MOST_KEPT_TRAITS = 1000
_WIDTH = attrgetter("width")
_TRAITS_AND_WIDTH = attrgetter("rounding", "unit", "carried", "width")


@dataclass(slots=True, eq=False)
class Block:
    """One or more columns. Rows run along the first axis of `values`, which is float64, float32 or int64.

    Times are int64 with `tick` nanoseconds to a count and `unit` nanoseconds to a unit of the model.
    With `levels`, the values are float32 codes and there is one indicator column for each level listed. If
    there is a `multiplier`, which is float64, each row has its value in place of the 1.
    """

    values: np.ndarray
    rounding: float = FLOAT64_ROUNDING
    tick: int = 1
    unit: float = 1.0
    levels: tuple[int, ...] | None = None
    carried: float = 0.0  # absolute rounding, from larger values that these were computed from
    multiplier: np.ndarray | None = None

    @property
    def width(self) -> int:
        if self.levels is not None:
            return len(self.levels)
        return 1 if self.values.ndim == 1 else math.prod(self.values.shape[1:])

    @property
    def blocks(self) -> Sequence["Block"]:
        """The block itself, so that a predictor's values can be reached without asking what kind it is."""
        return (self,)

    def take(self, rows: np.ndarray | slice) -> "Block":
        multiplier = None if self.multiplier is None else self.multiplier[rows]
        return replace(self, values=self.values[rows], multiplier=multiplier)

    def column(self, index: int) -> "Block":
        if self.levels is not None:
            return replace(self, levels=(self.levels[index],))
        place = np.unravel_index(index, self.values.shape[1:]) if self.values.ndim > 1 else ()
        return replace(self, values=self.values.T[place[::-1]])

    def floats(self, less: np.ndarray | float | None = None) -> np.ndarray:
        """The values as float64 in the model's units, with NaN where missing.

        `less` is taken off int64 values while they still have all their digits.
        """
        values = self.values
        if self.levels is not None:
            is_level = values == np.array(self.levels, np.float32)[:, None]
            indicators = np.where(is_level, 1.0 if self.multiplier is None else self.multiplier, 0.0)
            indicators[:, self.missing()] = np.nan
            return indicators.T
        if values.dtype != np.int64:
            return (
                values.astype(float, copy=False) if less is None else np.subtract(values, less, dtype=float)
            )
        if less is None:
            result = self._in_units(values)
        else:  # in halves, so that the difference cannot overflow
            nearby = np.clip(np.nan_to_num(less * self.unit / self.tick), -_LARGEST_ORIGIN, _LARGEST_ORIGIN)
            origin = np.asarray(nearby, np.int64)
            result = self._in_units(((values >> 1) - (origin >> 1)) * 2.0 + ((values & 1) - (origin & 1)))
            result += self._in_units(origin) - less
        result[self.missing()] = np.nan
        return result

    def _in_units(self, ticks: np.ndarray) -> np.ndarray:
        return ticks / (self.unit / self.tick) if self.unit >= self.tick else ticks * (self.tick / self.unit)

    def missing(self) -> np.ndarray:
        if self.multiplier is not None:
            return np.isnan(self.values) | np.isnan(self.multiplier)
        return self.values == MISSING_TICK if self.values.dtype == np.int64 else np.isnan(self.values)


class OwnColumn:
    """One column of a design, whose values differ by response.

    Its blocks hold a column for each response, side by side and in the responses' order.
    """

    width = 1
    levels = None

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = [block for block in blocks if block.width]
        self.n_responses = width_of(blocks)
        kinds = {(block.rounding, block.unit, block.carried) for block in blocks}
        self.is_uniform = len(kinds) <= 1
        roundings, units, carried = zip(*kinds or [(FLOAT64_ROUNDING, 1.0, 0.0)], strict=True)
        if len(set(units)) > 1:
            raise ValueError("a predictor cannot be a time for some fits and a number for others")
        self.unit: float = units[0]
        self.rounding: float = max(roundings)  # the coarsest; each fit is judged by its own
        self.carried: float = max(carried)

    def take(self, rows: np.ndarray | slice) -> "OwnColumn":
        return OwnColumn([block.take(rows) for block in self.blocks])

    def column(self, index: int) -> "OwnColumn":
        return self

    def floats(self) -> np.ndarray:
        """As `Block.floats`, shaped (row, response)."""
        return side_by_side([block.floats() for block in self.blocks])

    def missing(self) -> np.ndarray:
        """Shaped (row, response)."""
        return side_by_side([block.missing() for block in self.blocks])


Predictor = Block | OwnColumn  # or the weights
_Columns = TypeVar("_Columns", bound=Predictor)


def side_by_side(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Some blocks' values as one matrix."""
    flat = [array.reshape(len(array), math.prod(array.shape[1:])) for array in arrays]
    return flat[0] if len(flat) == 1 else np.hstack(flat)


def width_of(blocks: Sequence[Predictor]) -> int:
    return sum(map(_WIDTH, blocks))


def columns_of(blocks: Sequence[_Columns], wanted: Sequence[int] | np.ndarray) -> list[_Columns]:
    """Single columns, by their position among all the blocks' columns."""
    starts = np.cumsum([0, *(block.width for block in blocks)])
    owners = np.searchsorted(starts, wanted, "right") - 1
    places = zip(owners, wanted, strict=True)
    return [cast(_Columns, blocks[owner].column(index - starts[owner])) for owner, index in places]


class Pin:
    """Notes where some arrays' memory lies. Once that is resized, their views point at freed memory."""

    def __init__(self, arrays: Iterable[np.ndarray]) -> None:
        self._owners = []
        for owner in arrays:
            behind = owner.base
            while behind is not None:  # only the last array behind a view can be resized
                if isinstance(behind, np.ndarray):
                    owner = behind
                behind = behind.obj if isinstance(behind, memoryview) else getattr(behind, "base", None)
            if owner.flags.owndata:
                self._owners.append((owner, address_of(owner), owner.nbytes))

    def has_moved(self) -> bool:
        return any(
            owner.nbytes != size or address_of(owner) != address for owner, address, size in self._owners
        )


@lru_cache(64)
def _traits_of(blocks: tuple[tuple[float, float, float, int], ...]) -> np.ndarray:
    """From each block's rounding, unit, carried rounding and width. The ones come first."""
    rows = np.array([(0.0, 1.0, 0.0, 1), *blocks])
    traits = rows[:, :-1].repeat(rows[:, -1].astype(np.int64), axis=0)
    traits.setflags(write=False)
    return traits


def in_full(traits: np.ndarray, rows: int) -> np.ndarray:
    """Brief traits, or some of their columns, with the last row repeated to make so many."""
    if len(traits) == rows:
        return traits
    full = np.empty((rows, *traits.shape[1:]))
    full[: len(traits)] = traits
    full[len(traits) :] = traits[-1]
    return full


def traits_by_fit(traits: np.ndarray, n_groups: int, n_responses: int) -> np.ndarray:
    """Full traits as a new table for each fit."""
    shared = len(traits) - n_responses
    tables = np.empty((n_groups, n_responses, shared + 1, traits.shape[1]))
    tables[:, :, :shared] = traits[:shared]
    tables[:, :, shared] = traits[shared:]
    return tables.reshape(-1, *tables.shape[2:])


class Design:
    """The numeric columns of some rows: predictors, any number of responses, and perhaps weights."""

    is_packed = False  # as `kernels.load.packed` has it, which only a partitioned copy is

    def __init__(
        self,
        rows: int,
        predictors: Sequence[Predictor],
        responses: Sequence[Block] = (),
        weights: Predictor | None = None,
    ) -> None:
        self.rows = rows
        self.predictors = predictors
        self.responses = responses
        self.weights = weights
        self.n_predictors, self.n_responses = width_of(predictors), width_of(responses)
        self.columns = self.n_predictors + 2  # of one fit: the ones, the predictors and the response
        self.own: dict[int, OwnColumn] = {}  # by their column of a fit, where the weights stand for the ones
        self._blocks: list[Block] = []
        self._shared: list[Block | None] = []  # the weights and the predictors, with None for own ones
        for each in (weights, *predictors):
            if isinstance(each, OwnColumn):
                self.own[sum([1 if block is None else block.width for block in self._shared])] = each
            self._shared.append(each if isinstance(each, Block) else None)
            self._blocks += each.blocks if each else ()
        self._blocks += responses
        for block in self._blocks:  # the kernels trust the table
            if len(block.values) != rows:
                raise ValueError("the columns differ in length")
        if self.own and responses and not self.suits(self.n_predictors, self.n_responses):
            raise ValueError("an own column needs as many columns as there are responses")

    @property
    def arrays(self) -> list[np.ndarray]:
        multipliers = [block.multiplier for block in self._blocks if block.multiplier is not None]
        return [block.values for block in self._blocks] + multipliers

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A copy has other addresses, so it must not take the table along."""
        return Design, (self.rows, self.predictors, self.responses, self.weights)

    @property
    def own_places(self) -> tuple[int, ...]:
        """Of the predictors that differ by response."""
        return tuple([column - 1 for column in self.own if column])

    def suits(self, n_predictors: int, n_responses: int) -> bool:
        """Whether these are rows of such fits, or new rows to predict for them."""
        counts = {self.n_responses or n_responses, *(each.n_responses for each in self.own.values())}
        return self.n_predictors == n_predictors and counts == {n_responses}

    @lazy
    def table(self) -> np.ndarray:
        """Where the kernels find each column."""
        table = table_of([*self._shared, *self.responses])
        return linked(table, self._own_blocks()) if self.own else table

    def brief_table(self) -> tuple[np.ndarray, int]:
        """A table with only the first response and the bytes from each to the next, or the whole and 0."""
        spacing = column_spacing(self.responses)
        if not spacing or self.own:
            return self.table, 0
        return table_of([*self._shared, self.responses[0]], briefly=True), spacing

    def table_of_one_fit(self) -> np.ndarray:
        """With the responses as one more own column, and evenly spaced columns described by their first."""
        own = self._own_blocks() | {self.columns - 1: self.responses}
        return linked(table_of([*self._shared, None]), own, briefly=True)

    def _own_blocks(self) -> dict[int, Sequence[Block]]:
        return {column: each.blocks for column, each in self.own.items()}

    @lazy
    def brief_traits(self) -> np.ndarray:
        """Each column's rounding and unit, for the kernels. Responses that are all alike share a row."""
        predictors = map(_TRAITS_AND_WIDTH, self.predictors)
        responses = list(map(_TRAITS_AND_WIDTH, self.responses))
        if self.n_responses > 1 and len({each[:-1] for each in responses}) == 1:
            return _traits_of((*predictors, (*responses[0][:-1], 1)))
        # Only small tables are worth keeping.
        find = _traits_of if self.n_responses <= _MOST_KEPT_TRAITS else _traits_of.__wrapped__
        return find((*predictors, *responses))

    @property
    def traits(self) -> np.ndarray:
        return in_full(self.brief_traits, self.n_predictors + self.n_responses + 1)

    def fit_traits(self, n_groups: int) -> np.ndarray | None:
        """A table for each fit, unless each predictor has the same rounding for all responses."""
        mixed = {column: each for column, each in self.own.items() if column and not each.is_uniform}
        if not mixed:
            return None
        tables = traits_by_fit(self.traits, n_groups, self.n_responses)
        for column, each in mixed.items():
            own = tuple(map(_TRAITS_AND_WIDTH, each.blocks))
            tables[:, column] = np.tile(_traits_of.__wrapped__(own)[1:], (n_groups, 1))
        return tables

    def traits_by_response(self) -> np.ndarray:
        if self.n_responses == 1:
            return self.traits[None]
        tables = self.fit_traits(1)
        return traits_by_fit(self.traits, 1, self.n_responses) if tables is None else tables

    def take(self, rows: np.ndarray | slice) -> "Design":
        count = len(range(self.rows)[rows] if isinstance(rows, slice) else rows)
        predictors = [block.take(rows) for block in self.predictors]
        responses = [block.take(rows) for block in self.responses]
        return Design(count, predictors, responses, self.weights and self.weights.take(rows))

    def predictor(self, index: int) -> Predictor:
        return columns_of(self.predictors, [index])[0]

    def without_responses(self) -> "Design":
        """The predictors alone, as new rows to predict have them."""
        return Design(self.rows, self.predictors)

    def with_responses(self, wanted: Sequence[int] | np.ndarray) -> "Design":
        """Some of the responses, each with its own columns. New rows to predict have only those."""

        def narrowed(column: Predictor) -> Predictor:
            return OwnColumn(columns_of(column.blocks, wanted)) if isinstance(column, OwnColumn) else column

        responses = columns_of(self.responses, wanted) if self.responses else ()
        weights = self.weights and narrowed(self.weights)
        return Design(self.rows, list(map(narrowed, self.predictors)), responses, weights)
