"""What a workload provides, and the simulated data that workloads share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Call = Callable[[], Any]


@dataclass
class Case:
    """Every call returns an answer that can be compared with fastreg's, usually the coefficients."""

    fastreg: Call
    peers: dict[str, Call] = field(default_factory=dict)
    statsmodels: Call | None = None
    share: float = 1.0  # of the fits that the statsmodels loop covers, from the first on
    inputs: list[np.ndarray] = field(default_factory=list)  # reading these once is the floor
    tolerance: float = 1e-6


@dataclass(frozen=True)
class Workload:
    name: str
    about: str
    target: float | None  # times the fastest peer, or statsmodels where there is no other
    make: Callable[[int], Case]  # given a multiple of the size
    grows: bool = True


WORKLOADS: list[Workload] = []


def workload(name: str, about: str, target: float | None, grows: bool = True, **options: Any) -> Callable:
    def register(make: Callable[..., Case]) -> Callable[..., Case]:
        WORKLOADS.append(Workload(name, about, target, lambda scale: make(scale, **options), grows))
        return make

    return register


def answer(fit: Any) -> np.ndarray:
    """What fastreg is timed to: all three arrays."""
    return (fit.params, fit.bse, fit.rsquared)[0]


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
    values[np.random.default_rng(3).random(values.shape, np.float32) < share] = np.nan
    return values


def statsmodels_fit(y: np.ndarray, x: np.ndarray, **options: Any) -> Any:
    import statsmodels.api as sm

    return sm.OLS(y, sm.add_constant(x), missing="drop" if np.isnan(y).any() else "none").fit(**options)
