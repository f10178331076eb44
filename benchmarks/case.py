"""What a workload provides, and the simulated data that workloads share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Call = Callable[[], Any]
Estimates = tuple[np.ndarray, np.ndarray | None, np.ndarray]  # the coefficients, their errors and R²
Answer = ArrayLike | Estimates  # an array alone is compared with the first of the other side's


def _unchanged(result: Answer) -> Answer:
    return result


@dataclass
class Peer:
    """Another way to the answer."""

    call: Call
    read: Callable[[Any], Answer] = _unchanged  # puts the result in fastreg's order, and is not timed
    rough: bool = False  # it works in float32, and counts only where that leaves it four digits
    seconds: Callable[[], float] | None = None  # if it runs in another process, and times itself
    share: float = 1.0  # of the fits that it covers, from the first on


@dataclass
class Case:
    """The calls to time on one set of data."""

    fastreg: Call
    peers: dict[str, Peer] = field(default_factory=dict)
    statsmodels: Call | None = None
    share: float = 1.0  # of the fits that the statsmodels loop covers, from the first on
    inputs: list[np.ndarray] = field(default_factory=list)  # reading these once is the floor
    tolerance: float = 1e-6
    read: Callable[[Any], Answer] = _unchanged  # as a peer's, for fastreg's result
    target_peer: str | None = None  # if the target is over one peer, which may not be the fastest
    simpler: dict[str, Call] = field(default_factory=dict)  # easier calls of fastreg, to compare this with


@dataclass(frozen=True)
class Workload:
    """A row of the table."""

    about: str
    target: float | None  # times the fastest peer, or statsmodels where there is no other
    make: Callable[[int], Case]  # given a multiple of the size
    grows: bool = True


WORKLOADS: dict[str, Workload] = {}


def workload(name: str, about: str, target: float | None, grows: bool = True, **options: Any) -> Callable:
    def register(make: Callable[..., Case]) -> Callable[..., Case]:
        WORKLOADS[name] = Workload(about, target, lambda scale: make(scale, **options), grows)
        return make

    return register


def answer(fit: Any) -> Estimates:
    """What fastreg is timed to: all three arrays."""
    return fit.params, fit.bse, fit.rsquared


def from_row(first: int) -> Callable[[Estimates], Answer]:
    """Leaves out the windows that are not yet full."""
    return lambda estimates: tuple(each[first:] for each in estimates)


def regression(rows: int, predictors: int, order: str = "C") -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(1)
    x = random.standard_normal((rows, predictors) if order == "C" else (predictors, rows))
    x = x if order == "C" else x.T
    return 1 + x @ np.linspace(1, 2, predictors) + random.standard_normal(rows), x


def fleet(rows: int, groups: int, predictors: int, shuffled: bool) -> dict[str, np.ndarray]:
    y, x = regression(rows, predictors, "F")
    keys = np.arange(rows) * groups // rows
    keys = np.random.default_rng(2).permutation(keys) if shuffled else keys
    return {"g": keys, "y": y} | {f"x{place}": x[:, place] for place in range(predictors)}


def with_gaps(values: np.ndarray, share: float) -> np.ndarray:
    if share:
        values[np.random.default_rng(3).random(values.shape, np.float32) < share] = np.nan
    return values


def statsmodels_fit(y: np.ndarray, x: np.ndarray, **options: Any) -> Any:
    import statsmodels.api as sm

    return sm.OLS(y, sm.add_constant(x), missing="drop" if np.isnan(y).any() else "none").fit(**options)
