"""Statistics that follow from a solution and classical assumptions."""

from typing import NamedTuple

import numpy as np

from fastreg.engine.solution import Solution

quietly = np.errstate(all="ignore")  # NaN and infinity are answers here


class Sums(NamedTuple):
    """Sums in textbook notation. They are centred, and weighted if the fit is. `sst = ssr + sse`.

    `ssr` is the regression's sum of squares and `sse` the errors'. Without an intercept, `sst` and `ssr`
    are about zero, as in R. With fixed effects, all but the means are within the levels.
    """

    n: np.ndarray
    mean_x: np.ndarray
    mean_y: np.ndarray
    sxx: np.ndarray
    sxy: np.ndarray
    syy: np.ndarray
    sst: np.ndarray
    sse: np.ndarray
    ssr: np.ndarray


@quietly
def rsquared_adj(solution: Solution) -> np.ndarray:
    df = solution.df_resid
    has_constant = solution.intercept | (solution.absorbed > 0)
    return 1 - (1 - solution.rsquared) * (df + solution.rank - has_constant) / np.where(df > 0, df, np.nan)


@quietly
def rsquared_within(solution: Solution) -> np.ndarray:
    """The share that the terms explain of what the fixed effects leave."""
    explained = solution.explained_norm
    return (explained / np.hypot(explained, solution.residual_norm)) ** 2


@quietly
def log_likelihood(solution: Solution, weighted: bool) -> np.ndarray:
    n = solution.nobs
    log_variance = 2 * np.log(solution.sigma) + np.log(solution.df_resid / n)
    unweighted = -n / 2 * (np.log(2 * np.pi) + log_variance + 1)
    return unweighted + solution.log_weights / 2 if weighted else unweighted


def directions(solution: Solution) -> tuple[np.ndarray, np.ndarray]:
    """Each term's loadings scaled to length one, and that length. An aliased term's direction is zero."""
    return unit_columns(solution.loadings)


@quietly
def unit_columns(loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    largest = np.abs(loadings).max(axis=1)
    scaled = loadings / largest[:, None]  # first, so that the squares cannot overflow
    lengths = np.sqrt(np.einsum("fct,fct->ft", scaled, scaled))
    scaled /= lengths[:, None]
    scaled[np.isnan(scaled)] = 0.0
    return np.ascontiguousarray(scaled), np.ascontiguousarray(lengths * largest)


@quietly
def rounding_noise(solution: Solution) -> np.ndarray:
    """Coefficients of exact fits that differ from zero by rounding alone, and so not significantly."""
    noise = np.zeros(solution.params.shape, bool)
    if (exact := solution.sigma == 0).any():
        fits, some = solution.of_groups_with(exact)
        parts = np.einsum("fct,fc->ft", directions(some)[0], some.raw_projections)
        noise[fits] = np.abs(parts) < some.noise_floor[:, None]
    return noise


@quietly
def vif(solution: Solution) -> np.ndarray:
    first = int(solution.intercept)
    scaled = solution.loadings[:, :, first:] * solution.norms[:, None, :-1]
    factors = np.full(solution.params.shape, np.nan)
    factors[:, first:] = np.einsum("fct,fct->ft", scaled, scaled)
    factors[np.isnan(solution.params)] = np.nan
    return factors


@quietly
def sums(solution: Solution, pooled: Solution) -> Sums:
    sse = solution.residual_norm**2
    unusable = np.isnan(sse)
    ssr = np.where(unusable, np.nan, (solution.projections[:, 1:] ** 2).sum(axis=1))
    means = np.where(unusable[:, None], np.nan, pooled.means)
    cross = np.where(unusable[:, None, None], np.nan, solution.cross_products)
    return Sums(
        n=solution.nobs.copy(),
        mean_x=means[:, :-1],
        mean_y=means[:, -1],
        sxx=cross[:, :-1, :-1],
        sxy=cross[:, :-1, -1],
        syy=cross[:, -1, -1],
        sst=sse + ssr,
        sse=sse,
        ssr=ssr,
    )
