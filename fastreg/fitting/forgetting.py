"""The `halflife` option, and what a fit that forgets has besides its sums."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from fastreg.data.column import DURATION, TIME
from fastreg.data.durations import DurationLike, duration_of
from fastreg.engine.ageing import Ages
from fastreg.engine.states import States
from fastreg.formula.chunk import Chunk
from fastreg.formula.model import Model

HalflifeLike = float | DurationLike | None


@dataclass(frozen=True, repr=False)
class Halflife:
    """The age at which a row has half the weight of the latest."""

    length: float  # in nanoseconds, in the units of `on`, or in rows
    is_duration: bool
    text: str = field(compare=False)

    def __repr__(self) -> str:
        return self.text

    @classmethod
    def of(cls, value: HalflifeLike) -> "Halflife | None":
        if value is None:
            return None
        if isinstance(value, DurationLike):
            duration = duration_of("halflife", value, "a number such as 500")
            unit = np.ones((), duration.dtype) / np.timedelta64(1, "ns")
            return cls(float(duration.astype(np.int64) * unit), True, str(value))
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"halflife is a number, or a duration such as '30D', not {value!r:.60}")
        if not 1e-300 < value < 1e300:
            raise ValueError(f"halflife must be positive and finite, not {value!r}")
        return cls(float(value), False, f"{float(value):,.12g}")

    def check(self, model: Model) -> None:
        if model.effects:
            raise ValueError("fits that forget take no fixed effects; write a factor, or use by=")
        if self.is_duration and not model.on:
            raise ValueError(f"halflife={self.text!r} is a duration, so on= must give the rows' timestamps")

    def described(self, model: Model) -> str:
        unit = "" if self.is_duration else f" in {model.on}" if model.on else " rows"
        return self.text + unit

    def ages(self, model: Model, chunk: Chunk, seen: np.ndarray) -> Ages:
        """Without `on`, ages count on from the rows that each of the chunk's groups has `seen`."""
        self.check(model)
        if not model.on:
            return Ages.of_rows(chunk.grouping, seen, self.length)
        clock = chunk.clocks[0].decoded()
        if (clock.kind in (TIME, DURATION)) != self.is_duration and not clock.is_blank:
            wanted = "a number in its units" if self.is_duration else "a duration, such as '30D'"
            raise ValueError(f"{model.on!r} holds {clock.kind}, so halflife must be {wanted}")
        return Ages.of_times(chunk.times[0], self.length)


@dataclass(frozen=True)
class Forgetting:
    """The states of such fits count effective rows, and so do their solutions."""

    halflife: str  # in words
    nobs: np.ndarray  # the rows that each fit remembers
    # For windows, the states at some positions and responses.
    states_at: Callable[[np.ndarray, np.ndarray], States] | None = field(default=None, repr=False)

    def take(self, fits: np.ndarray, positions: np.ndarray, responses: np.ndarray) -> "Forgetting":
        find = self.states_at
        narrowed = find and (lambda places, chosen: find(positions[places], responses[chosen]))
        return Forgetting(self.halflife, self.nobs[fits], narrowed)


def refuse_rows() -> NoReturn:
    raise ValueError(
        "a fit that forgets does not keep its rows' weights, which this needs; "
        "use predict(data), or fit with ols and weights= of your own"
    )
