"""Checks of a regression's assumptions, and the influence of single rows."""

import numpy as np

from fastreg.engine.residuals import FULL_LEVERAGE, ResidualSums
from fastreg.engine.solution import Solution
from fastreg.inference.classical import quietly
from fastreg.inference.distributions import chi2_pvalue, f_pvalue


def durbin_watson(solution: Solution, sums: ResidualSums) -> np.ndarray:
    return np.where(solution.sigma > 0, sums.differences, np.nan)


def shape_of(n: np.ndarray, powers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The residuals' skewness and kurtosis."""
    mean, second, third, fourth = powers.T / n
    variance = second - mean**2
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    return skewness, kurtosis


@quietly
def check_assumptions(
    solution: Solution, sums: ResidualSums, variance: Solution, linearity: Solution
) -> dict[str, np.ndarray]:
    """Tests of linearity, normality, constant variance and independence, and a count of outliers.

    The arguments after the first are what `sums_with_regressions` gives.
    """
    added = linearity.estimable[:, -2:].sum(axis=1)
    reset = (linearity.projections[:, -2:] ** 2).sum(axis=1) / added / linearity.sigma**2
    breusch_pagan = np.where(variance.rank > 1, solution.nobs * variance.rsquared, np.nan)
    skewness, kurtosis = shape_of(solution.nobs, sums.powers)
    jarque_bera = solution.nobs / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4)
    columns = {
        "reset": reset,
        "reset_p": f_pvalue(reset, added, linearity.df_resid),
        "jarque_bera": jarque_bera,
        "jarque_bera_p": chi2_pvalue(jarque_bera, 2),
        "breusch_pagan": breusch_pagan,
        "breusch_pagan_p": chi2_pvalue(breusch_pagan, variance.rank - 1),
        "durbin_watson": sums.differences,
        "outliers": sums.outliers,
    }
    return {name: np.where(solution.sigma > 0, values, np.nan) for name, values in columns.items()}


@quietly
def influence(
    weighted_resid: np.ndarray, leverage: np.ndarray, sigma: np.ndarray, df: np.ndarray, rank: np.ndarray
) -> dict[str, np.ndarray]:
    room = np.where((leverage < FULL_LEVERAGE) & (sigma > 0), 1 - leverage, np.nan)
    standardised = weighted_resid / sigma / np.sqrt(room)
    left_out = np.where(df > 1, np.maximum(df - standardised**2, 0) / (df - 1), np.nan)
    return {
        "leverage": leverage,
        "std_resid": standardised,
        "student_resid": standardised / np.sqrt(left_out),
        "cooks_d": standardised**2 * leverage / room / rank,
    }


@quietly
def in_coordinates(loadings: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Changes of the coefficients, shaped (fit, term), in coordinates that keep the fitted values' length."""
    square = loadings[:, loadings.shape[1] - loadings.shape[2] :]  # without the ones, if they are no term
    moved = np.nan_to_num(changes)
    for term in reversed(range(moved.shape[1])):
        moved[:, term] /= np.where(square[:, term, term] == 0, np.inf, square[:, term, term])
        moved[:, :term] -= moved[:, term, None] * square[:, term, :term]
    return moved
