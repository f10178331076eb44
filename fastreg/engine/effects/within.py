"""`Within`: the sums that remain inside the levels of fixed effects, and their solution."""

from copy import copy
from dataclasses import dataclass

import numpy as np

from fastreg.engine.design import traits_by_fit
from fastreg.engine.effects.means import StratumMeans
from fastreg.engine.solution import CONSTANT_Y, EMPTY, NO_DF, NONFINITE, NOT_CONVERGED, PERFECT, Solution
from fastreg.engine.states import States
from fastreg.kernels.solve.centred_sums import MEAN
from fastreg.kernels.solve.estimates import FVALUE, NOBS, RANK, RSQUARED, SCALARS, SIGMA, STATUS
from fastreg.kernels.solve.factor import CARRIED, ROUNDING, UNIT
from fastreg.lazy import lazy


@dataclass(eq=False)
class Within:
    """All that the effects leave to be fitted. The arrays have an entry for each fit."""

    states: States
    overall: States  # of the same rows, with nothing taken out
    means: StratumMeans
    levels: np.ndarray  # how many are estimable
    converged: np.ndarray

    @lazy
    def pooled(self) -> Solution:
        """The fits with one intercept in place of the effects."""
        return self.overall.solve(True)

    def take(self, groups: np.ndarray, responses: np.ndarray, strata: np.ndarray) -> "Within":
        fits = (groups[:, None] * self.states.n_responses + responses).ravel()
        return Within(
            self.states.select(groups, responses),
            self.overall.select(groups, responses),
            self.means.take(strata, responses),
            self.levels[fits],
            self.converged[fits],
        )

    @np.errstate(all="ignore")
    def solve(self) -> Solution:
        """As the fits with a dummy for each level are, but that F tests the other terms alone."""
        bare = self.states.solve(False)
        estimates = bare.estimates.copy()
        df = bare.df_resid - self.levels
        growth = np.sqrt(bare.df_resid / np.where(df > 0, df, np.nan))
        residual_norm = np.where(df > 0, bare.sigma * np.sqrt(bare.df_resid), 0.0 * bare.rank)
        is_constant = self.pooled.status & CONSTANT_Y > 0
        estimates[:, RANK] += self.levels
        estimates[:, SIGMA] *= growth
        estimates[:, SCALARS + bare.n_predictors :] *= growth[:, None]
        estimates[:, FVALUE] /= growth**2
        unexplained = np.minimum(residual_norm / self.pooled.norms[:, -1], 1) ** 2
        estimates[:, RSQUARED] = np.where(is_constant, np.nan, 1 - unexplained)

        # A response that is constant within the levels is fitted perfectly, unless it is constant outright.
        is_exact = bare.status & (CONSTANT_Y | PERFECT) > 0
        status = bare.status & ~(CONSTANT_Y | PERFECT | NO_DF)
        status |= np.where(df > 0, 0, NO_DF)
        status |= np.where(is_constant, CONSTANT_Y, np.where(is_exact & (df > 0), PERFECT, 0))
        status = np.where(bare.status & (EMPTY | NONFINITE), bare.status, status)
        estimates[:, STATUS] = np.where(self.converged | (estimates[:, NOBS] == 0), status, NOT_CONVERGED)

        flagged = int(np.count_nonzero(estimates[:, STATUS]))
        solution = Solution(estimates, flagged, False, bare.n_predictors, bare.units, self.states)
        solution.absorbed = self.levels
        return solution


def fit_traits_of(states: States) -> np.ndarray:
    """A new table of traits for each fit."""
    if states.fit_traits is None:
        return traits_by_fit(states.traits, states.n_groups, states.n_responses)
    return states.traits_for_kernels()


@np.errstate(all="ignore")
def weight_roots(solution: Solution) -> np.ndarray:
    """The root of each fit's total weight, shaped (fit, 1)."""
    return np.sqrt(solution.centred_sums[:, MEAN, :1] * solution.estimates[:, NOBS, None])


def stored_units(solution: Solution) -> np.ndarray:
    """Shaped (fit, variable)."""
    return fit_traits_of(solution.states)[:, 1:, UNIT]


@np.errstate(all="ignore")
def rounding_of_values(pooled: Solution) -> np.ndarray:
    """The typical rounding of each variable's values as they came, in stored units: (fit, variable)."""
    traits = fit_traits_of(pooled.states)[:, 1:]
    sizes = np.hypot(pooled.means, pooled.norms / weight_roots(pooled)) * traits[:, :, UNIT]
    return np.nan_to_num(traits[:, :, CARRIED] + traits[:, :, ROUNDING] * sizes, posinf=0.0)


def carrying(states: States, overall: States, noise: np.ndarray) -> States:
    """The states of remainders, which are small but still have this much noise from the whole values."""
    noisy = copy(states)
    noisy.traits = overall.traits
    noisy.fit_traits = fit_traits_of(overall)
    noisy.fit_traits[:, 1:, CARRIED] = noise
    noisy.may_hold_fill = False
    return noisy
