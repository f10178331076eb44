"""Resistant fits as solutions.

At its optimum a resistant fit is the least-squares fit with its own weights. So the search only supplies
those weights, and the coefficients, flags and predictions come from ordinary states.
"""

from typing import NamedTuple

import numpy as np

from fastreg.engine import reweighting
from fastreg.engine.design import Design
from fastreg.engine.grouping import Grouping, Segments
from fastreg.engine.resistant_search import Found, search
from fastreg.engine.solution import CONSTANT_Y, NO_DF, NONFINITE, NOT_CONVERGED, PERFECT, Solution
from fastreg.kernels.resistant.passes import HUBER_TUNING, MM_TUNING
from fastreg.kernels.solve.estimates import FVALUE, NOBS, RSQUARED, SCALARS, SIGMA, STATUS
from fastreg.kernels.solve.geometry import CENTRE

__all__ = ["HUBER_TUNING", "MM_TUNING", "STUCK", "Restated", "in_batch_order", "resistant_solution"]

STUCK = 512  # a flag that no kernel sets
# Renaud and Victoria-Feser's: the factor by which bisquare weights shrink the mean square of normal errors.
_RSQUARED_CORRECTION = 1.207617
_AGREEMENT = 0.01  # standard errors


class Restated(NamedTuple):
    """The statistics of resistant fits that their reweighted states do not give."""

    nobs: np.ndarray
    status: np.ndarray
    sigma: np.ndarray
    rsquared: np.ndarray

    @classmethod
    def of(cls, solution: Solution) -> "Restated":
        return cls(*solution.estimates[:, [NOBS, STATUS, SIGMA, RSQUARED]].T)

    @np.errstate(all="ignore")
    def imposed_on(self, solution: Solution) -> Solution:
        """The classical errors follow the new sigma."""
        estimates = solution.estimates.copy()
        estimates[:, [NOBS, STATUS, SIGMA, RSQUARED]] = np.transpose(self)
        estimates[:, FVALUE] = np.nan
        ratio = np.where(self.sigma == 0, 0.0, self.sigma / solution.sigma)
        estimates[:, SCALARS + solution.params.shape[1] :] *= ratio[:, None]
        flagged = int(np.count_nonzero(self.status))
        return Solution(
            estimates, flagged, solution.intercept, solution.n_predictors, solution.units, solution.states
        )


@np.errstate(all="ignore")
def resistant_solution(
    design: Design, grouping: Grouping, groups: np.ndarray, ordinary: Solution, is_mm: bool
) -> tuple[Solution, np.ndarray]:
    """MM or Huber's estimates, and their covariance relative to the solution's classical one.

    `ordinary` has the least-squares fits of the same rows, and `groups` has the positions there of the
    grouping's groups, or -1. Fits that have no rows to spare, or are void, stay as they are.
    """
    is_searched = ordinary.df_resid > 0
    found = search(design, in_batch_order(grouping, groups), ordinary, np.flatnonzero(is_searched), is_mm)
    is_bisquare = found.is_exact | is_mm
    rules = np.where(is_bisquare, reweighting.BISQUARE_WEIGHTS, reweighting.HUBER_WEIGHTS)
    rules[~found.has_converged] = reweighting.KEEP_ALL
    cutoffs = found.scale * np.where(is_bisquare, MM_TUNING, HUBER_TUNING)
    states = reweighting.reweighted(ordinary, [(design, grouping, groups)], found.residual, cutoffs, rules)
    states.void(ordinary.status == NONFINITE)
    solution = states.solve(ordinary.intercept)

    is_exact = found.is_exact | (is_searched & (solution.residual_norm == 0))
    sigma = np.where(is_exact, 0.0, found.scale / _response_units(ordinary))
    has_failed = is_searched & ~(found.has_converged & (is_exact | _agrees(found, ordinary, solution, sigma)))
    if has_failed.any():
        states.void(has_failed)
        solution = states.solve(ordinary.intercept)

    status = solution.status | np.where(found.is_stuck & ordinary.intercept, CONSTANT_Y, 0)
    status[is_searched] &= ~NO_DF  # that would count only the rows that keep some weight
    status[is_exact & (status & CONSTANT_Y == 0)] |= PERFECT
    status[has_failed] = NOT_CONVERGED
    sigma[has_failed | ~is_searched] = np.nan
    rsquared = solution.rsquared / (1 + (1 - solution.rsquared) * (_RSQUARED_CORRECTION - 1))
    restated = Restated(ordinary.nobs, status, sigma, rsquared if is_mm else np.full(len(sigma), np.nan))
    return restated.imposed_on(solution), found.covariance


def in_batch_order(grouping: Grouping, groups: np.ndarray) -> Segments:
    return grouping.segments.part(np.flatnonzero(groups >= 0)[np.argsort(groups[groups >= 0])])


def _response_units(solution: Solution) -> np.ndarray:
    return np.tile(solution.units[solution.n_predictors :], solution.n_groups)


def _agrees(found: Found, ordinary: Solution, solution: Solution, sigma: np.ndarray) -> np.ndarray:
    """Whether the reweighted states, in double-double, give what the search found in float64."""
    multiples = found.residual / _response_units(ordinary)[:, None]
    centred = multiples * ordinary.geometry[:, CENTRE]
    params = -multiples[:, :-1] * np.append(1.0, ordinary.units[: ordinary.n_predictors])
    params[:, 0] += centred[:, 1:].sum(axis=1)
    rounding = np.abs(params)
    rounding[:, 0] += np.abs(centred[:, 1:]).sum(axis=1)
    terms = slice(1 - ordinary.intercept, None)
    allowed = _AGREEMENT * solution.errors * (sigma / solution.sigma)[:, None] + 2.0**-40 * rounding[:, terms]
    # A term that lost its rows' weight has a place in the search's coefficients, and none in the solution's.
    has_lost_terms = solution.rank < ordinary.rank
    is_far = (np.abs(params[:, terms] - solution.params) > allowed).any(axis=1) & ~has_lost_terms
    return (found.estimable == solution.estimable).all(axis=1) & ~is_far
