"""Checks of a regression's assumptions, and the influence of single rows."""

import numpy as np

from fastreg.engine.residuals import FULL_LEVERAGE, Rows, residual_sums, sums_with_regressions
from fastreg.engine.solution import Solution
from fastreg.inference.classical import quietly
from fastreg.inference.distributions import chi2_pvalue, f_pvalue


def durbin_watson(solution: Solution, rows: Rows) -> np.ndarray:
    return np.where(solution.sigma > 0, residual_sums(solution, rows).differences, np.nan)


def _jarque_bera(n: np.ndarray, powers: np.ndarray) -> np.ndarray:
    mean, second, third, fourth = powers.T / n
    variance = second - mean**2
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    return n / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4)


@quietly
def check_assumptions(solution: Solution, rows: Rows) -> dict[str, np.ndarray]:
    """Tests of linearity, normality, constant variance and independence, and a count of outliers."""
    sums, variance, linearity = sums_with_regressions(solution, rows)
    added = linearity.estimable[:, -2:].sum(axis=1)
    reset = (linearity.effects[:, -2:] ** 2).sum(axis=1) / added / linearity.sigma**2
    breusch_pagan = np.where(variance.df_model > 0, solution.nobs * variance.rsquared, np.nan)
    jarque_bera = _jarque_bera(solution.nobs, sums.powers)
    columns = {
        "reset": reset,
        "reset_p": f_pvalue(reset, added, linearity.df_resid),
        "jarque_bera": jarque_bera,
        "jarque_bera_p": chi2_pvalue(jarque_bera, 2),
        "breusch_pagan": breusch_pagan,
        "breusch_pagan_p": chi2_pvalue(breusch_pagan, variance.df_model),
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
