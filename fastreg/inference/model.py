"""Statistics that follow from a solution and classical assumptions."""

from typing import NamedTuple

import numpy as np

from fastreg.engine.accumulate import fits_of
from fastreg.engine.solution import Solution
from fastreg.kernels.details import BASIS, CROSS, EFFECT, MEAN, NORM, ORIGIN, SLACK
from fastreg.kernels.factor import UNIT
from fastreg.kernels.solve import NOBS, RANK, RSQUARED, SCALARS, SIGMA
from fastreg.kernels.state import LOG_WEIGHTS

quietly = np.errstate(all="ignore")  # NaN and infinity are answers here


class Sums(NamedTuple):
    """Sums in textbook notation. They are centred, and weighted if the fit is. `sst = ssr + sse`.

    `ssr` is the regression's sum of squares and `sse` the errors'. Without an intercept, `sst` and `ssr`
    are about zero, as in R.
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


def params(solution: Solution) -> np.ndarray:
    return solution.estimates[:, SCALARS : SCALARS + solution.columns - 2 + solution.intercept]


def classical_errors(solution: Solution) -> np.ndarray:
    return solution.estimates[:, SCALARS + solution.columns - 2 + solution.intercept :]


def df_resid(solution: Solution) -> np.ndarray:
    return solution.estimates[:, NOBS] - solution.estimates[:, RANK]


def df_model(solution: Solution) -> np.ndarray:
    return solution.estimates[:, RANK] - solution.intercept


@quietly
def rsquared_adj(solution: Solution) -> np.ndarray:
    df = df_resid(solution)
    return 1 - (1 - solution.estimates[:, RSQUARED]) * (df + df_model(solution)) / np.where(
        df > 0, df, np.nan
    )


@quietly
def log_likelihood(solution: Solution, weighted: bool) -> np.ndarray:
    n = solution.estimates[:, NOBS]
    log_variance = 2 * np.log(solution.estimates[:, SIGMA]) + np.log(df_resid(solution) / n)
    return -n / 2 * (np.log(2 * np.pi) + log_variance + 1) + (
        solution.states[:, LOG_WEIGHTS] / 2 if weighted else 0
    )


def estimable(solution: Solution) -> np.ndarray:
    """For the ones and each predictor, whether it has an orthonormal coordinate."""
    return solution.geometry[:, SLACK, :-1] < 0


def _noise_floor(solution: Solution) -> np.ndarray:
    """For exact fits, the size below which a part of the response is rounding; negative for the rest."""
    return 2 * solution.geometry[:, SLACK, -1:]


def effects(solution: Solution) -> np.ndarray:
    """The response's coordinates. Their squares are the sequential sums of squares."""
    values = solution.geometry[:, EFFECT, :-1]
    return np.where(np.abs(values) < _noise_floor(solution), 0.0, values)


def rounding_noise(solution: Solution) -> np.ndarray:
    """Coefficients of exact fits that differ from zero by rounding alone, and so are not significant."""
    noise, responses = np.zeros(params(solution).shape, bool), solution.n_responses
    if len(exact := np.flatnonzero(solution.estimates[:, SIGMA] == 0)):
        fits = fits_of(np.unique(exact // responses), responses)
        some = solution.take(fits, np.arange(responses))
        parts = np.einsum("fct,fc->ft", directions(some), some.geometry[:, EFFECT, :-1])
        noise[fits] = np.abs(parts) < _noise_floor(some)
    return noise


def residual_norm(solution: Solution) -> np.ndarray:
    return solution.geometry[:, EFFECT, -1]


@quietly
def loadings(solution: Solution) -> np.ndarray:
    """Shaped (fit, coordinate, term), such that the coefficients are `effects @ loadings`."""
    geometry = solution.geometry
    matrix = geometry[:, BASIS:-1, :-1] * solution.traits[: solution.columns - 1, UNIT]
    matrix[:, :, 0] = geometry[:, ORIGIN, :-1]
    return np.where(estimable(solution)[:, :, None], matrix, 0.0)[:, :, 1 - solution.intercept :]


@quietly
def directions(solution: Solution) -> np.ndarray:
    """The loadings scaled to length one for each term; zero for an aliased term."""
    matrix = loadings(solution)
    matrix = matrix / np.abs(matrix).max(axis=1, keepdims=True)  # first, so that the squares cannot overflow
    return np.nan_to_num(matrix / np.sqrt(np.einsum("fct,fct->ft", matrix, matrix))[:, None])


@quietly
def vif(solution: Solution) -> np.ndarray:
    norms = solution.moments[:, NORM, 1 - solution.intercept : -1].copy()
    norms[:, : int(solution.intercept)] = np.nan
    scaled = loadings(solution) * norms[:, None]
    return np.where(np.isnan(params(solution)), np.nan, np.einsum("fct,fct->ft", scaled, scaled))


@quietly
def sums(solution: Solution) -> Sums:
    sse, ssr = residual_norm(solution) ** 2, (effects(solution)[:, 1:] ** 2).sum(axis=1)
    moments = np.where(np.isnan(sse)[:, None, None], np.nan, solution.moments)
    means, cross = moments[:, MEAN, 1:], moments[:, CROSS + 1 :, 1:]
    return Sums(
        solution.estimates[:, NOBS].astype(np.int64), means[:, :-1], means[:, -1], cross[:, :-1, :-1],
        cross[:, :-1, -1], cross[:, -1, -1], sse + ssr, sse, ssr + 0 * sse,
    )  # fmt: skip
