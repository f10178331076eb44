"""Analysis of variance: sequential within one model, and between nested models."""

import numpy as np

from fastreg.engine.solution import Solution
from fastreg.inference import model
from fastreg.inference.distributions import f_pvalue
from fastreg.inference.model import quietly
from fastreg.kernels.details import CROSS, MEAN
from fastreg.kernels.solve import NOBS, SIGMA

Columns = dict[str, np.ndarray]


def _tested(norm: np.ndarray, df: np.ndarray, sigma: np.ndarray, df_resid: np.ndarray) -> Columns:
    """`norm` is the root of the sum of squares."""
    statistic = np.where(df > 0, (norm / sigma) ** 2 / df, np.nan)
    mean_sq = np.where(df > 0, norm**2 / df, np.nan)
    return {
        "df": df,
        "sum_sq": norm**2,
        "mean_sq": mean_sq,
        "statistic": statistic,
        "p_value": f_pvalue(statistic, df, df_resid),
    }


@quietly
def sequential(solution: Solution, widths: list[int]) -> Columns:
    """Shaped (fit, term), with the residuals last."""
    starts, df = np.cumsum([1, *widths])[:-1], model.df_resid(solution)[:, None]
    norms = np.abs(np.hypot.reduceat(model.effects(solution), starts, axis=1))
    counts = np.add.reduceat(model.estimable(solution).astype(float), starts, axis=1) + 0 * df
    norms, counts = np.hstack([norms, model.residual_norm(solution)[:, None]]), np.hstack([counts, df])
    columns = _tested(norms, counts, solution.estimates[:, SIGMA, None], df)
    columns["statistic"][:, -1] = columns["p_value"][:, -1] = np.nan
    return columns


@quietly
def same_rows(first: Solution, second: Solution) -> np.ndarray:
    """Whether each pair of fits has the same count, mean and spread of the response."""
    (mean, spread), (other_mean, other_spread) = (
        (each.moments[:, MEAN, -1], np.sqrt(each.moments[:, -1, -1])) for each in (first, second)
    )
    differ = (np.abs(mean - other_mean) > 1e-12 * (np.abs(mean) + spread)) | (
        np.abs(spread - other_spread) > 1e-12 * spread
    )
    return (first.estimates[:, NOBS] == second.estimates[:, NOBS]) & ~differ


@quietly
def same_predictor(first: Solution, place: int, second: Solution, other_place: int) -> bool:
    """Whether a predictor of each has the same mean, spread and product with the response, in every fit."""
    own, other = (
        each.moments[:, [MEAN, CROSS + 1 + at, -1], 1 + at]
        for each, at in ((first, place), (second, other_place))
    )
    spread, response = np.sqrt(own[:, 1]), np.sqrt(first.moments[:, -1, -1])
    sizes = np.column_stack([np.abs(own[:, 0]) + spread, own[:, 1], spread * response])
    return not (np.abs(own - other) > 1e-9 * sizes).any()


@quietly
def nested(small: Solution, large: Solution) -> Columns:
    before, after, df = model.residual_norm(small), model.residual_norm(large), model.df_resid(large)
    gain = np.sqrt(np.maximum(before - after, 0)) * np.sqrt(before + after)
    if small.intercept:  # where the models explain little, that sum is the smaller, and loses fewer digits
        less, more = (
            np.hypot.reduce(model.effects(each)[:, 1:], axis=1, initial=0.0) for each in (small, large)
        )
        gain = np.where(more < before, np.sqrt(np.maximum(more - less, 0)) * np.sqrt(more + less), gain)
    return _tested(gain, model.df_resid(small) - df, large.estimates[:, SIGMA], df) | {
        "df_resid": df,
        "sse": after**2,
    }
