"""Checks of a regression's assumptions, and the influence of single rows."""

import numpy as np

from fastreg.engine.solution import Solution
from fastreg.inference import model
from fastreg.inference.distributions import chi2_pvalue, f_pvalue
from fastreg.inference.model import quietly
from fastreg.kernels.residuals import DIFFERENCES, FULL_LEVERAGE, OUTLIERS, POWERS, SEEN
from fastreg.kernels.solve import RSQUARED, SIGMA


def durbin_watson(solution: Solution, sums: np.ndarray) -> np.ndarray:
    return np.where(solution.estimates[:, SIGMA] > 0, sums[:, DIFFERENCES], np.nan)


@quietly
def _jarque_bera(sums: np.ndarray) -> np.ndarray:
    n = sums[:, SEEN]
    mean, second, third, fourth = (sums[:, POWERS + power] / n for power in range(4))
    variance = second - mean**2
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    return n / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4)


@quietly
def checks(
    solution: Solution, sums: np.ndarray, variance: Solution, linearity: Solution
) -> dict[str, np.ndarray]:
    """From the results of `kernels.residuals.add_checks`."""
    added = model.estimable(linearity)[:, -2:].sum(axis=1)
    reset = (model.effects(linearity)[:, -2:] ** 2).sum(axis=1) / added / linearity.estimates[:, SIGMA] ** 2
    slopes = model.df_model(variance)
    breusch_pagan = np.where(slopes > 0, sums[:, SEEN] * variance.estimates[:, RSQUARED], np.nan)
    jarque_bera = _jarque_bera(sums)
    columns = {
        "reset": reset,
        "reset_p": f_pvalue(reset, added, model.df_resid(linearity)),
        "jarque_bera": jarque_bera,
        "jarque_bera_p": chi2_pvalue(jarque_bera, 2),
        "breusch_pagan": breusch_pagan,
        "breusch_pagan_p": chi2_pvalue(breusch_pagan, slopes),
        "durbin_watson": sums[:, DIFFERENCES],
        "outliers": sums[:, OUTLIERS],
    }
    return {
        name: np.where(solution.estimates[:, SIGMA] > 0, values, np.nan) for name, values in columns.items()
    }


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
