"""Summing a fit's rows again, without those that lie far out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg.engine.residuals import Rows
from fastreg.engine.reweighting import SKIP, summed
from fastreg.engine.solution import Solution
from fastreg.engine.states import States
from fastreg.kernels.resistant.reweight import TRIM
from fastreg.kernels.solve.centred_sums import MEAN
from fastreg.kernels.solve.geometry import BASIS, CENTRE, EFFECT, SLACK

RESIDUAL = -1  # in place of a variable
_SLACK_MARGIN, _LEAST_SLACK = 1000.0, 1e-60


class Rereading(NamedTuple):
    """A way to read some fits' rows again, and which of those rows' responses are the fits'."""

    read: Callable[[], Rows]
    responses: np.ndarray


def _units(solution: Solution) -> np.ndarray:
    """Shaped (fit, variable). The variables are the predictors and then the response."""
    predictors = np.tile(solution.units[: solution.n_predictors], (len(solution), 1))
    return np.column_stack([predictors, np.tile(solution.units[solution.n_predictors :], solution.n_groups)])


def deviations(solution: Solution) -> np.ndarray:
    """The root mean square of each variable's distances from its mean, times the roots of the weights."""
    return np.sqrt(np.einsum("fii->fi", solution.cross_products) / solution.nobs[:, None])


def reaches(solution: Solution) -> np.ndarray:
    """How many standard deviations each variable reaches below and above its mean: (side, fit, variable)."""
    units = _units(solution)
    ends = np.column_stack(solution.states.stored.whole().extremes()).reshape(2, *units.shape) / units
    mean_weights = solution.centred_sums[:, MEAN, :1]
    return np.abs(ends - solution.means) / deviations(solution) * np.sqrt(mean_weights)


def trimmed(
    solution: Solution,
    rows: Rereading,
    cutoffs: np.ndarray,
    widening: np.ndarray | float,
    leverages: np.ndarray,
    variables: np.ndarray | None = None,
    counts_aliased: bool = True,
) -> States:
    """States of the rows with no more than so much leverage, whose residuals are within the cutoffs.

    A row's cutoff grows by the root of `1 + widening**2 * leverage`, so one that its fit cannot predict is
    within it. A fit whose cutoff is NaN is left empty. `variables` has for each fit the RESIDUAL, or a
    variable whose distance from its mean takes that place. Aliased terms add to the leverage, or are ignored.
    """
    geometry = solution.geometry.copy()
    units = _units(solution)
    if variables is None:
        variables = np.full(len(solution), RESIDUAL)
    geometry[:, EFFECT, -1] = cutoffs * units[np.arange(len(units)), variables]
    if len(fits := np.flatnonzero(variables != RESIDUAL)):
        own = variables[fits]
        geometry[fits, -1] = 0.0
        geometry[fits, -1, own + 1] = 1.0
        geometry[fits, -1, 0] = geometry[fits, CENTRE, own + 1] - (solution.means * units)[fits, own]
    if counts_aliased:
        _count_aliased(geometry)
    geometry[:, BASIS:-1] *= np.reshape(widening, (-1, 1, 1))
    rules = np.where(np.isnan(cutoffs), SKIP, TRIM)
    return summed(solution, rows.read(), rows.responses, geometry, rules, leverages * widening**2)


def _count_aliased(geometry: np.ndarray) -> None:
    """Make each one's remainder over its slack a coordinate, which is vast off the fitted span."""
    slack = geometry[:, SLACK, 1:-1]
    remainders = geometry[:, BASIS + 1 : -1]
    is_aliased = slack >= 0
    remainders[is_aliased] /= np.maximum(_SLACK_MARGIN * slack[is_aliased], _LEAST_SLACK)[:, None]
    slack[is_aliased] = -1.0
