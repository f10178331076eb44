"""Tail probabilities and quantiles from `scipy.special`, on all threads."""

from numbers import Real

import numpy as np

from fastreg import thresholds
from fastreg.engine.threads import run, slices
from fastreg.errors import unknown, warn

_ADJUSTMENTS = ("bh", "holm", "bonferroni")
_ALTERNATIVES = ("two-sided", "greater", "less")
_LEAST_LEVEL = 0.8  # an alpha so large was meant as R's `level`


def check_alpha(alpha: float) -> None:
    if not isinstance(alpha, Real) or not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, as 0.05 does for 95% intervals; it is {alpha!r}")


def check_alternative(alternative: str) -> None:
    if alternative not in _ALTERNATIVES:
        raise ValueError(unknown("alternative", alternative, _ALTERNATIVES))


def _special(name: str, *arguments: np.ndarray | float) -> np.ndarray:
    from scipy import special

    function = getattr(special, name)
    inputs = np.broadcast_arrays(*arguments)
    out = np.empty(inputs[0].shape)
    if not out.ndim:
        return function(*inputs)
    height = max(1, thresholds.PROBABILITIES_A_TASK * len(out) // max(out.size, 1))
    run(lambda part: function(*(each[part] for each in inputs), out=out[part]), slices(len(out), height))
    return out


def t_pvalue(statistic: np.ndarray, df: np.ndarray, alternative: str = "two-sided") -> np.ndarray:
    if alternative == "two-sided":
        return 2 * _special("stdtr", df, -np.abs(statistic))
    return _special("stdtr", df, statistic if alternative == "less" else -statistic)


def f_pvalue(statistic: np.ndarray, df_model: np.ndarray, df_resid: np.ndarray) -> np.ndarray:
    return _special("fdtrc", df_model, df_resid, statistic)


def chi2_pvalue(statistic: np.ndarray, df: np.ndarray | int) -> np.ndarray:
    return _special("chdtrc", df, statistic)


def t_critical(df: np.ndarray, tail: float) -> np.ndarray:
    """Found once for each distinct df, as it is costly and batches repeat them."""
    distinct, places = np.unique(df, return_inverse=True)
    return -_special("stdtrit", distinct, tail)[places].reshape(np.shape(df))


def normal_critical(tail: float) -> float:
    return -float(_special("ndtri", tail))


def tail_of(alpha: float, alternative: str) -> float:
    check_alpha(alpha)
    if alpha >= _LEAST_LEVEL:
        given, meant = f"{100 * (1 - alpha):g}%", f"{100 * alpha:g}%"
        warn(f"alpha is {alpha:g}, which gives {given} intervals; for {meant}, give {1 - alpha:g}")
    check_alternative(alternative)
    return alpha / 2 if alternative == "two-sided" else alpha


def interval(centre: np.ndarray, margin: np.ndarray, alternative: str) -> tuple[np.ndarray, np.ndarray]:
    lower, upper = centre - margin, centre + margin
    if alternative == "less":
        lower = np.where(np.isnan(upper), np.nan, -np.inf)
    if alternative == "greater":
        upper = np.where(np.isnan(lower), np.nan, np.inf)
    return lower, upper


def adjust_pvalues(pvalues: np.ndarray, method: str) -> np.ndarray:
    """Adjust each column for the number of its values that are not NaN, as R's `p.adjust` does."""
    if method not in _ADJUSTMENTS:
        raise ValueError(unknown("adjustment", method, _ADJUSTMENTS))
    tests = np.count_nonzero(~np.isnan(pvalues), axis=0)
    if method == "bonferroni":
        return np.minimum(pvalues * tests, 1)
    order = np.argsort(pvalues, axis=0)
    ranks = np.arange(1, len(pvalues) + 1)[:, None]
    ascending = np.take_along_axis(pvalues, order, axis=0)
    if method == "holm":
        stepped = np.maximum.accumulate(ascending * (tests + 1 - ranks))
    else:
        stepped = np.fmin.accumulate((ascending * tests / ranks)[::-1])[::-1]
    adjusted = np.empty_like(pvalues)
    np.put_along_axis(adjusted, order, np.minimum(stepped, 1), axis=0)
    return adjusted
