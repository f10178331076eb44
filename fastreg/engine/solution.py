"""Solved states. Every array here is flat, with one row for each fit."""

from collections.abc import Callable

import numpy as np

from fastreg.engine.lazy import lazy
from fastreg.engine.threads import run, scratch, slices
from fastreg.kernels import details
from fastreg.kernels import solve as kernels
from fastreg.kernels.jit import Entry
from fastreg.kernels.simd import LANES


def estimates_width(columns: int, intercept: bool) -> int:
    return kernels.SCALARS + 2 * (columns - 2 + intercept)


class Solution:
    """The estimates are found at once. The states may be a function that finds them again when needed."""

    def __init__(
        self,
        states: np.ndarray | Callable[[], np.ndarray],
        columns: int,
        intercept: bool,
        traits: np.ndarray,
        estimates: np.ndarray | None = None,
        flagged: int = 0,
    ) -> None:
        self._states, self.columns, self.intercept, self.traits = states, columns, intercept, traits
        if estimates is None:
            estimates, flagged = self._solve(kernels.solve_states, estimates_width(columns, intercept))
        estimates.setflags(write=False)
        self.estimates, self.flagged = estimates, flagged

    @lazy
    def states(self) -> np.ndarray:
        return self._states() if callable(self._states) else self._states

    @property
    def n_responses(self) -> int:
        return len(self.traits) - self.columns + 1

    @property
    def has_states(self) -> bool:
        return not callable(self._states) or "states" in self.__dict__

    @lazy
    def geometry(self) -> np.ndarray:
        """Shaped (fit, row, column), with the rows named in `kernels.details`."""
        return self._solve_rows(details.find_geometry, details.BASIS)

    @lazy
    def moments(self) -> np.ndarray:
        return self._solve_rows(details.find_moments, details.CROSS)

    def take(
        self, fits: np.ndarray, responses: np.ndarray, states: Callable[[], np.ndarray] | None = None
    ) -> "Solution":
        """Some of the fits, which are those of the listed responses."""
        shared = self.columns - 1
        traits = np.concatenate([self.traits[:shared], self.traits[shared + responses]])
        return Solution(
            states or (lambda: self.states[fits]), self.columns, self.intercept, traits, self.estimates[fits]
        )

    def _solve_rows(self, kernel: Entry, extra_rows: int) -> np.ndarray:
        rows = extra_rows + self.columns
        return self._solve(kernel, rows * self.columns)[0].reshape(-1, rows, self.columns)

    def _solve(self, kernel: Entry, width: int) -> tuple[np.ndarray, int]:
        states, columns = self.states, self.columns
        out = np.empty((len(states), width))

        def solve(part: slice) -> int:
            memory = scratch(kernels.solve_scratch(columns))
            return kernel(states[: part.stop], part.start, columns, self.intercept, self.traits, out, memory)

        # Very wide fits go one at a time, as a set of them in lanes would not fit the cache.
        together = 1 if columns > 256 else LANES * max(1, (1 << 16) // (columns + 2) ** 3)
        return out, sum(run(solve, slices(len(states), together)))
