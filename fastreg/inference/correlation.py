"""Correlation tests, from the regression of one variable on the other."""

import numpy as np

from fastreg.engine.solution import Solution
from fastreg.inference.classical import quietly
from fastreg.inference.distributions import interval, normal_critical, t_pvalue, tail_of


def _sign(solution: Solution) -> np.ndarray:
    slope = solution.params[:, 1]
    return np.where(np.isnan(slope), np.nan, np.copysign(1, slope))


def coefficient(solution: Solution) -> np.ndarray:
    return _sign(solution) * np.sqrt(solution.rsquared)


@quietly
def correlation_test(solution: Solution, alternative: str, alpha: float) -> tuple[np.ndarray, ...]:
    """The estimate, t, its df, the p-value, and Fisher's interval."""
    n = solution.nobs
    df = np.where(n >= 2, n - 2, np.nan)
    statistic = _sign(solution) * np.sqrt(solution.fvalue)
    fisher_z = np.arcsinh(statistic / np.sqrt(df))  # this is atanh(r), but accurate near 1
    margin = normal_critical(tail_of(alpha, alternative)) / np.sqrt(np.where(n > 3, n - 3, np.nan))
    lower, upper = interval(fisher_z, margin, alternative)
    pvalue = t_pvalue(statistic, df, alternative)
    return coefficient(solution), statistic, df, pvalue, np.tanh(lower), np.tanh(upper)
