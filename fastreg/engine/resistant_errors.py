"""The covariance of resistant fits, from the sums that their search leaves.

It is given as a robust covariance is: in the orthonormal coordinates of the reweighted fit, and over the
square of the scale. Factoring the reweighted sums gives those coordinates, as both take the terms in order.
"""

import numpy as np

from fastreg.kernels.resistant.descent import INSIDE, LOSS_SLOPE, LOSS_SQUARES, SCALE
from fastreg.kernels.resistant.layout import BOLD_FACTOR, FACTOR, GRAM, HESSIAN
from fastreg.kernels.resistant.passes import MM_TUNING


def _parts(factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The terms' L, with its diagonal of ones, and D."""
    factors = factors[:, :-1, :-1]
    return np.tril(factors, -1) + np.eye(factors.shape[1]), np.einsum("fii->fi", factors)


def estimable(matrices: np.ndarray) -> np.ndarray:
    return _parts(matrices[:, FACTOR])[1] > 0


def _coordinates(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The root of the reweighted sums, and that divided by the Hessian: NaN where this is not positive."""
    lower, pivots = _parts(matrices[:, FACTOR])
    root = lower * np.sqrt(pivots)[:, None]
    own_lower, own_pivots = _parts(matrices[:, BOLD_FACTOR])
    inverse_pivots = np.where(own_pivots > 0, 1 / own_pivots, np.where(pivots > 0, np.nan, 0.0))
    inverse = np.linalg.inv(np.where(np.isfinite(own_lower), own_lower, 0.0).transpose(0, 2, 1))
    return root, inverse @ (inverse_pivots[:, :, None] * (inverse.transpose(0, 2, 1) @ root))


def of_huber(matrices: np.ndarray, findings: np.ndarray, nobs: np.ndarray, rank: np.ndarray) -> np.ndarray:
    """Huber's, with his correction for small samples, as MASS gives it. The Hessian here is X'X."""
    root, solved = _coordinates(matrices)
    inside = findings[:, INSIDE] / nobs
    correction = 1 + rank * (1 - inside) / ((nobs - 1) * inside)
    mean_square = matrices[:, GRAM, -1, -1] / (nobs - rank) / findings[:, SCALE] ** 2
    return root.transpose(0, 2, 1) @ solved * (mean_square * (correction / inside) ** 2)[:, None, None]


def of_mm(matrices: np.ndarray, findings: np.ndarray, nobs: np.ndarray, rank: np.ndarray) -> np.ndarray:
    """Croux, Dhaene and Hoorelbeke's sandwich, as robustbase gives it. It allows for the scale's error."""
    _, solved = _coordinates(matrices)
    solved /= findings[:, SCALE, None, None]
    scores = matrices[:, GRAM, :-1, :-1]
    scores = scores + np.tril(scores, -1).transpose(0, 2, 1)
    sandwich = solved.transpose(0, 2, 1) @ scores @ solved * (MM_TUNING * findings[:, SCALE, None, None]) ** 2
    # How the coefficients follow the S-estimate's loss, and how their scores go with that loss.
    following = matrices[:, BOLD_FACTOR, -1:, :-1] @ solved / findings[:, LOSS_SLOPE, None, None]
    shared = matrices[:, HESSIAN, -1:, :-1] @ solved
    loss_variance = (findings[:, LOSS_SQUARES] - nobs / 4)[:, None, None]
    crossed = following.transpose(0, 2, 1) * (loss_variance / 2 * following - shared)
    return sandwich + crossed + crossed.transpose(0, 2, 1)
