"""The numeric columns of a model, described for the kernels and left where they lie."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastreg.kernels.load.columns import ADDRESS, FIELDS, FLOAT32, FLOAT64, INDICATOR, TICKS
from fastreg.lazy import lazy

FLOAT64_ROUNDING, FLOAT32_ROUNDING = 2.0**-52, 2.0**-23
TICK_ROUNDING = 2.0**-80  # ticks are exact; this only covers arithmetic on their last digits
MISSING_TICK = np.iinfo(np.int64).min
_KINDS = {np.dtype(np.float64): FLOAT64, np.dtype(np.float32): FLOAT32, np.dtype(np.int64): TICKS}


@dataclass(frozen=True)
class Block:
    """One or more columns. Rows run along the first axis of `values`, which is float64, float32 or int64.

    Times are int64 with `tick` nanoseconds to a count and `unit` nanoseconds to a unit of the model.
    With `levels`, the values are float32 codes and there is one indicator column for each level listed.
    """

    values: np.ndarray
    rounding: float = FLOAT64_ROUNDING
    tick: int = 1
    unit: float = 1.0
    levels: tuple[int, ...] | None = None
    carried: float = 0.0  # absolute rounding, from larger values that these were computed from

    @property
    def width(self) -> int:
        return math.prod(self.values.shape[1:]) if self.levels is None else len(self.levels)

    def describe(self) -> np.ndarray | list[tuple[int, ...]]:
        """Rows of the kernels' table."""
        values = self.values
        address = values.ctypes.data
        if self.levels is not None:
            return [(address, values.strides[0], len(values), INDICATOR, level) for level in self.levels]
        first = (address, values.strides[0], len(values), _KINDS[values.dtype], self.tick)
        if self.width == 1:
            return [first]
        addresses = np.array(address)
        for size, stride in zip(values.shape[1:], values.strides[1:], strict=True):
            addresses = addresses[..., None] + np.arange(size) * stride
        table = np.array([first]).repeat(self.width, axis=0)
        table[:, ADDRESS] = addresses.ravel()
        return table

    def take(self, rows: np.ndarray | slice) -> "Block":
        return replace(self, values=self.values[rows])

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
            indicators = (values == np.array(self.levels, np.float32)[:, None]).astype(float)
            indicators[:, np.isnan(values)] = np.nan
            return indicators.T
        if values.dtype != np.int64:
            return (
                values.astype(float, copy=False) if less is None else np.subtract(values, less, dtype=float)
            )
        if less is None:
            result = self._in_units(values)
        else:  # in halves, so that the difference cannot overflow
            nearby = np.clip(np.nan_to_num(less * self.unit / self.tick), -(2.0**62), 2.0**62)
            origin = np.asarray(nearby, np.int64)
            result = self._in_units(((values >> 1) - (origin >> 1)) * 2.0 + ((values & 1) - (origin & 1)))
            result += self._in_units(origin) - less
        result[self.missing()] = np.nan
        return result

    def _in_units(self, ticks: np.ndarray) -> np.ndarray:
        return ticks / (self.unit / self.tick) if self.unit >= self.tick else ticks * (self.tick / self.unit)

    def missing(self) -> np.ndarray:
        return self.values == MISSING_TICK if self.values.dtype == np.int64 else np.isnan(self.values)


def width_of(blocks: Sequence[Block]) -> int:
    return sum(block.width for block in blocks)


def columns_of(blocks: Sequence[Block], wanted: Sequence[int] | np.ndarray) -> list[Block]:
    """Single columns, by their position among all the blocks' columns."""
    starts = np.cumsum([0, *(block.width for block in blocks)])
    owners = np.searchsorted(starts, wanted, "right") - 1
    return [blocks[owner].column(index - starts[owner]) for owner, index in zip(owners, wanted, strict=True)]


def _owner_of(values: np.ndarray) -> np.ndarray:
    """The last array behind a view. Only that can be resized."""
    owner = values
    behind = values.base
    while behind is not None:
        if isinstance(behind, np.ndarray):
            owner = behind
        behind = behind.obj if isinstance(behind, memoryview) else getattr(behind, "base", None)
    return owner


def _extent(values: np.ndarray) -> tuple[int, int]:
    return values.ctypes.data, values.nbytes


class Design:
    """The numeric columns of some rows: shared predictors, any number of responses, and perhaps weights."""

    def __init__(
        self,
        rows: int,
        predictors: Sequence[Block],
        responses: Sequence[Block] = (),
        weights: Block | None = None,
    ) -> None:
        self.rows = rows
        self.predictors = predictors
        self.responses = responses
        self.weights = weights
        self.n_predictors, self.n_responses = width_of(predictors), width_of(responses)
        self.columns = self.n_predictors + 2  # of one fit: the ones, the predictors and the response
        self._owners: dict[int, tuple[np.ndarray, tuple[int, int]]] = {}  # as they were for the table
        if any(len(values) != rows for values in self._arrays()):
            raise ValueError("the columns differ in length")  # the kernels trust the table

    def _arrays(self) -> list[np.ndarray]:
        weights = [] if self.weights is None else [self.weights]
        return [block.values for block in (*self.predictors, *self.responses, *weights)]

    def has_moved(self) -> bool:
        """Whether memory that the table points to was since resized. Nothing may read the rows if so."""
        return any(_extent(owner) != extent for owner, extent in self._owners.values())

    def pinned(self) -> "Design":
        """This design, with its memory noted for `has_moved` even if no kernel has read it yet."""
        _ = self.table
        return self

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A copy has other addresses, so it must not take the table along."""
        return Design, (self.rows, self.predictors, self.responses, self.weights)

    @lazy
    def table(self) -> np.ndarray:
        """Where the kernels find each column."""
        self._owners = {id(owner): (owner, _extent(owner)) for owner in map(_owner_of, self._arrays())}
        weights = [(0,) * FIELDS] if self.weights is None else self.weights.describe()
        return np.concatenate(
            [weights, *(block.describe() for block in (*self.predictors, *self.responses) if block.width)],
            dtype=np.int64,
        )

    @lazy
    def traits(self) -> np.ndarray:
        """Each column's rounding and unit, for the kernels."""
        blocks = (*self.predictors, *self.responses)
        rows = [(0.0, 1.0, 0.0), *((block.rounding, block.unit, block.carried) for block in blocks)]
        return np.array(rows).repeat([1, *(block.width for block in blocks)], axis=0)

    def take(self, rows: np.ndarray) -> "Design":
        predictors = [block.take(rows) for block in self.predictors]
        responses = [block.take(rows) for block in self.responses]
        return Design(len(rows), predictors, responses, self.weights and self.weights.take(rows))

    def predictor(self, index: int) -> Block:
        return columns_of(self.predictors, [index])[0]

    def without_responses(self) -> "Design":
        """The predictors alone, as new rows to predict have them."""
        return Design(self.rows, self.predictors)

    def with_responses(self, wanted: Sequence[int] | np.ndarray) -> "Design":
        return Design(self.rows, self.predictors, columns_of(self.responses, wanted), self.weights)
