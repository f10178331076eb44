"""Correlation tests, from the regression of one variable on the other."""

import numpy as np

from fastreg.engine.solution import Solution
from fastreg.inference import model
from fastreg.inference.distributions import interval, normal_critical, t_pvalue, tail_of
from fastreg.inference.model import quietly
from fastreg.kernels.solve import FVALUE, NOBS, RSQUARED


def _sign(solution: Solution) -> np.ndarray:
    slope = model.params(solution)[:, 1]
    return np.where(np.isnan(slope), np.nan, np.copysign(1, slope))


def coefficient(solution: Solution) -> np.ndarray:
    return _sign(solution) * np.sqrt(solution.estimates[:, RSQUARED])


@quietly
def correlation_test(solution: Solution, alternative: str, alpha: float) -> tuple[np.ndarray, ...]:
    """The estimate, t, its df, the p-value, and Fisher's interval."""
    n = solution.estimates[:, NOBS]
    df, statistic = np.where(n >= 2, n - 2, np.nan), _sign(solution) * np.sqrt(solution.estimates[:, FVALUE])
    margin = normal_critical(tail_of(alpha, alternative)) / np.sqrt(np.where(n > 3, n - 3, np.nan))
    lower, upper = interval(
        np.arcsinh(statistic / np.sqrt(df)), margin, alternative
    )  # atanh(r), accurate near 1
    return (
        coefficient(solution),
        statistic,
        df,
        t_pvalue(statistic, df, alternative),
        np.tanh(lower),
        np.tanh(upper),
    )
