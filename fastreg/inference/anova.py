"""Analysis of variance: of types I and II within one model, and between nested models."""

import numpy as np

from fastreg.engine.solution import Solution
from fastreg.inference.classical import quietly, unit_columns
from fastreg.inference.distributions import f_pvalue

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


def _with_residuals(solution: Solution, norms: np.ndarray, counts: np.ndarray) -> Columns:
    """Shaped (fit, term), with the residuals last."""
    df = solution.df_resid[:, None]
    norms = np.hstack([norms, solution.residual_norm[:, None]])
    counts = np.hstack([np.where(np.isnan(df), np.nan, counts), df])
    columns = _tested(norms, counts, solution.sigma[:, None], df)
    columns["statistic"][:, -1] = columns["p_value"][:, -1] = np.nan
    return columns


@quietly
def sequential(solution: Solution, widths: list[int]) -> Columns:
    """Each term after those before it."""
    starts = np.cumsum([1, *widths])[:-1]
    norms = np.abs(np.hypot.reduceat(solution.projections, starts, axis=1))
    return _with_residuals(solution, norms, np.add.reduceat(solution.estimable.astype(float), starts, axis=1))


@quietly
def marginal(solution: Solution, widths: list[int], margins: np.ndarray) -> Columns:
    """Each term after all that do not contain it. `margins[i, j]` says that term i contains term j."""
    owners = np.repeat(np.arange(len(widths)), widths)
    norms = np.empty((len(solution), len(widths)))
    counts = np.ones(norms.shape)
    # With no aliasing, a single column that comes after all the others needs only its coefficient.
    after_all = np.abs(solution.params / unit_columns(solution.loadings)[1])[:, int(solution.intercept) :]
    for term, width in enumerate(widths):
        own = np.flatnonzero(owners == term)
        if width == 1 and not margins[:, term].any() and not solution.has_aliased_terms:
            norms[:, term] = after_all[:, own[0]]
            continue
        before = np.flatnonzero(~margins[owners, term] & (owners != term))
        last = solution.states.with_predictors([*before, *own]).solve(solution.intercept)
        norms[:, term] = np.abs(np.hypot.reduce(last.projections[:, -width:], axis=1))
        counts[:, term] = last.estimable[:, -width:].sum(axis=1)
    return _with_residuals(solution, np.where(norms < solution.noise_floor[:, None], 0.0, norms), counts)


@quietly
def with_effects(columns: Columns, solution: Solution, pooled: Solution, come_first: bool) -> Columns:
    """With a first row for the fixed effects, tested before all the terms or after them.

    `pooled` has one intercept in their place.
    """
    if come_first:
        norm = _root_of_difference(pooled.norms[:, -1], solution.norms[:, -1])
        df = solution.rank - solution.df_model - 1
    else:
        norm = _root_of_difference(pooled.residual_norm, solution.residual_norm)
        df = solution.rank - pooled.rank
    row = _tested(np.where(np.isnan(df), np.nan, norm * (df > 0)), df, solution.sigma, solution.df_resid)
    return {name: np.column_stack([row[name], values]) for name, values in columns.items()}


@quietly
def same_rows(first: Solution, second: Solution) -> np.ndarray:
    """Whether each pair of fits has the same count, mean and spread of the response."""
    mean, other_mean = (each.means[:, -1] for each in (first, second))
    spread, other_spread = (np.sqrt(each.cross_products[:, -1, -1]) for each in (first, second))
    means_differ = np.abs(mean - other_mean) > 1e-12 * (np.abs(mean) + spread)
    spreads_differ = np.abs(spread - other_spread) > 1e-12 * spread
    return (first.nobs == second.nobs) & ~means_differ & ~spreads_differ


@quietly
def same_predictor(first: Solution, place: int, second: Solution, other_place: int) -> bool:
    """Whether a predictor of each has the same mean, spread and product with the response, in every fit."""
    own, other = (
        np.stack([each.means[:, at], each.cross_products[:, at, at], each.cross_products[:, -1, at]])
        for each, at in ((first, place), (second, other_place))
    )
    mean, squares, _ = own
    spread = np.sqrt(squares)
    sizes = np.stack([np.abs(mean) + spread, squares, spread * np.sqrt(first.cross_products[:, -1, -1])])
    return not (np.abs(own - other) > 1e-9 * sizes).any()


def _root_of_difference(larger: np.ndarray, smaller: np.ndarray) -> np.ndarray:
    """The root of the difference of two squares, without forming them."""
    return np.sqrt(np.maximum(larger - smaller, 0)) * np.sqrt(larger + smaller)


@quietly
def nested(small: Solution, large: Solution) -> Columns:
    gain = _root_of_difference(small.residual_norm, large.residual_norm)
    # Where the models explain little, that sum is the smaller, and loses fewer digits.
    if small.intercept and large.intercept:
        less, more = (each.explained_norm for each in (small, large))
        gain = np.where(more < small.residual_norm, _root_of_difference(more, less), gain)
    columns = _tested(gain, small.df_resid - large.df_resid, large.sigma, large.df_resid)
    return columns | {"df_resid": large.df_resid, "sse": large.residual_norm**2}
