"""Linear combinations of the coefficients, in each fit's orthonormal coordinates.

A combination is like a row to predict, whose intercept need not be one. Taking it about the fit's centre,
before anything is rounded, keeps the digits that a predictor's offset would cancel.
"""

from dataclasses import dataclass

import numpy as np

from fastreg.engine.solution import Solution
from fastreg.kernels.solve.centred_sums import MEAN
from fastreg.kernels.solve.geometry import BASIS, CENTRE, SLACK

_SPLITTER = 2.0**27 + 1
_ROUNDING = 2.0**-46  # of a remainder's parts, which allows for weights that were typed with 15 digits


@dataclass
class Contrasts:
    """Combinations with the value of each. Methods give a last axis of combinations."""

    solution: Solution
    # Shaped (fit, column, combination): the weights of the ones and the centred predictors, then the value.
    points: np.ndarray

    @classmethod
    def of(
        cls, solution: Solution, matrix: np.ndarray, values: np.ndarray, multiples: np.ndarray | None = None
    ) -> "Contrasts":
        """`matrix` has a row for each combination, of which only the last may hold the intercept.

        `values` may vary by fit. So do any `multiples` of the other rows, which are taken off that one.
        """
        points = np.zeros((len(solution), solution.n_predictors + 2, len(matrix)))
        points[:, 1 - solution.intercept : -1] = matrix.T
        points[:, 1:-1] *= solution.units[: solution.n_predictors, None]
        points[:, -1] = values
        if solution.intercept and matrix[-1:, 0].any():
            centres = solution.geometry[:, CENTRE, 1:].copy()
            centres[:, -1] /= _response_units(solution)
            products = [(centres, matrix[-1, 0])]
            if multiples is not None:
                products += [(points[:, 1:, row], multiples[:, row, None]) for row in range(len(matrix) - 1)]
            points[:, 1:, -1] = _less_products(points[:, 1:, -1], products)
        return cls(solution, points)

    @property
    def values(self) -> np.ndarray:
        """What `centred_effects @ loadings()` comes to where the hypothesis holds."""
        return self.points[:, -1]

    def loadings(self) -> np.ndarray:
        """As `Solution.loadings`, with aliased coefficients taken to be zero."""
        return np.where(self.solution.estimable[:, :, None], self._basis() @ self.points[:, :-1], 0.0)

    def _basis(self) -> np.ndarray:
        return self.solution.geometry[:, BASIS:-1, :-1]

    def are_estimable(self) -> np.ndarray:
        """Whether each is the same whatever values the aliased coefficients are given."""
        solution = self.solution
        weights = self.points[:, :-1]
        leeway = np.hypot.reduce(self.loadings(), axis=1)
        noise = solution.geometry[:, SLACK, :-1] * np.sqrt(solution.centred_sums[:, MEAN, :1])
        allowed = noise[:, :, None] * leeway[:, None] + _ROUNDING * np.abs(self._basis()) @ np.abs(weights)
        is_noise = np.abs(self._basis() @ weights) <= allowed
        return np.asarray((solution.estimable[:, :, None] | is_noise).all(axis=1))

    def parts(self) -> np.ndarray:
        """Shaped (fit, column, combination), with a sum of the estimate less the value."""
        parts = -self.solution.geometry[:, -1, :, None] * self.points
        parts[:, :-1] /= _response_units(self.solution)[:, None, None]
        return parts


def _response_units(solution: Solution) -> np.ndarray:
    return np.tile(solution.units[solution.n_predictors :], solution.n_groups)


def centred_effects(solution: Solution) -> np.ndarray:
    """The coordinates of the response less its centre, of which only the ones' differs."""
    geometry = solution.geometry
    effects = solution.raw_projections.copy()
    intercepts = -geometry[:, -1, 0] / _response_units(solution)
    of_ones = np.where(solution.estimable, geometry[:, BASIS:-1, 0], 0.0)
    rest = np.einsum("fc,fc->f", of_ones[:, 1:], effects[:, 1:])
    effects[:, 0] = np.where(geometry[:, CENTRE, -1] != 0, (intercepts - rest) / of_ones[:, 0], effects[:, 0])
    return effects


def _halves(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two parts of 26 bits each, whose products are exact."""
    scaled = values * _SPLITTER
    high = scaled - (scaled - values)
    return high, values - high


def _less_products(start: np.ndarray, products: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Subtract the product of each pair, as if in twice the precision."""
    total = start
    errors = np.zeros(start.shape)
    for first, other in products:
        one = -first
        product = one * other
        (high, low), (other_high, other_low) = _halves(one), _halves(other)
        errors += high * other_high - product + high * other_low + low * other_high + low * other_low
        rounded = total + product
        added = rounded - total
        errors += (total - (rounded - added)) + (product - added)
        total = rounded
    return total + np.where(np.isfinite(errors), errors, 0.0)  # splitting overflows near the largest float
