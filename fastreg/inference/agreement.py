"""How well a sensor agrees with its reference, when both have errors."""

import numpy as np

from fastreg.engine.effects.within import weight_roots
from fastreg.engine.solution import Solution
from fastreg.inference.classical import quietly


@quietly
def differences(line: Solution) -> dict[str, np.ndarray]:
    """Of the response less the predictor, from the least-squares line of one on the other."""
    reference, sensor = np.where(np.isnan(line.residual_norm), np.nan, line.means.T)
    # The differences' variation is the residuals' and that along the line, which add without cancelling.
    along = np.nan_to_num(line.params[:, 1] - 1) * line.norms[:, 0]
    rmse = np.hypot(sensor - reference, np.hypot(line.residual_norm, along) / weight_roots(line)[:, 0])
    return {"bias": sensor - reference, "rmse": rmse, "nrmse": rmse / reference}


@quietly
def deming(line: Solution, variance_ratio: float, critical: np.ndarray) -> dict[str, np.ndarray]:
    """Deming's line, and the slopes whose t statistic stays below the critical value.

    For the true slope b, y - b x is uncorrelated with ratio * x + b y. Testing that correlation gives
    Creasy's interval, which is exact for normal errors. Where it takes in a vertical line, it has no ends.
    """
    # In units in which both errors are alike, and the predictor has a norm of one.
    unit = np.sqrt(variance_ratio)
    slope = line.params[:, 1] / unit
    residual = line.residual_norm / line.norms[:, 0] / unit
    excess = (slope - 1) * (slope + 1) + residual**2  # of the response's variation over the predictor's
    gap = np.hypot(excess, 2 * slope)  # between the eigenvalues
    tangent = np.where(excess > 0, (excess + gap) / (2 * slope), 2 * slope / (gap - excess))
    tangent = np.where(np.isfinite(tangent), tangent, np.nan)
    sine = 2 * critical * residual / np.sqrt(line.df_resid) / gap  # of twice the angle to either limit
    turn = sine / (1 + np.sqrt(1 - sine**2))  # the tangent of that angle
    is_open = (sine > 1) | (np.abs(tangent) * turn >= 1)
    low = np.where(is_open, -np.inf, (tangent - turn) / (1 + tangent * turn))
    high = np.where(is_open, np.inf, (tangent + turn) / (1 - tangent * turn))
    return {
        "deming_slope": tangent * unit,
        "deming_intercept": line.means[:, 1] - tangent * unit * line.means[:, 0],
        "deming_low": low * unit,
        "deming_high": high * unit,
    }
