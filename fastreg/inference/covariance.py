"""Robust covariance, and Wald tests under any covariance.

A robust covariance is held in the fit's orthonormal coordinates and relative to the classical one, which
is then the identity. That keeps it well conditioned whatever the predictors' offsets and scales.
"""

from typing import NamedTuple

import numpy as np

from fastreg.engine.solution import Solution
from fastreg.errors import unknown
from fastreg.inference import model
from fastreg.inference.model import quietly
from fastreg.kernels.details import BASIS
from fastreg.kernels.solve import NOBS, SIGMA

KINDS = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC", "AR1")


class Robust(NamedTuple):
    kind: str
    relative: np.ndarray  # (fit, coordinate, coordinate)
    df: np.ndarray  # for t and F
    note: str = ""

    def take(self, fits: np.ndarray) -> "Robust":
        return self._replace(relative=self.relative[fits], df=self.df[fits])


def checked_kind(cov_type: str, maxlags: int | None, has_cluster: bool) -> str:
    kind = {each.lower(): each for each in KINDS}.get(str(cov_type).lower())
    if kind is None:
        raise ValueError(unknown("cov_type", cov_type, KINDS))
    if (kind == "cluster") != has_cluster:
        raise ValueError("cov_type='cluster' and cluster= go together; give both or neither")
    if (kind == "HAC") != (maxlags is not None):
        raise ValueError(
            "cov_type='HAC' and maxlags= go together; maxlags is how many rows apart errors still correlate"
        )
    if maxlags is not None and (not isinstance(maxlags, int | np.integer) or maxlags < 0):
        raise ValueError(f"maxlags must be a whole number, 0 or more, not {maxlags!r}")
    return kind


def _robust(kind: str, solution: Solution, relative: np.ndarray, df: np.ndarray, note: str = "") -> Robust:
    """An exact fit has no residuals to learn from, and keeps its classical errors of zero."""
    exact = solution.estimates[:, SIGMA] == 0
    relative[exact] = np.eye(relative.shape[1])
    return Robust(kind, relative, np.where(exact, model.df_resid(solution), df), note)


@quietly
def sandwich(kind: str, solution: Solution, sums: np.ndarray, lags: int = 0) -> Robust:
    """From the sums of `kernels.residuals.add_scores`."""
    terms, df = solution.columns - 1, model.df_resid(solution)
    lower = sums[:, 1 : 1 + terms * terms].reshape(-1, terms, terms)
    meat = lower + np.tril(lower, -1).transpose(0, 2, 1)
    if lags:  # the moving sums run on past the last row, losing their oldest score at each step
        history = sums[:, 1 + terms * terms :].reshape(-1, terms, lags + 2)[:, :, 1:]
        newest_first = (sums[:, :1, None].astype(np.int64) - 1 - np.arange(lags)) % (lags + 1)
        tails = np.cumsum(np.take_along_axis(history, newest_first, axis=2), axis=2)
        meat = (meat + np.einsum("fil,fjl->fij", tails, tails)) / (lags + 1)
    factor = solution.estimates[:, NOBS] if kind == "HC1" else df
    return _robust(kind, solution, meat * factor[:, None, None], df, f"{lags} lags" if kind == "HAC" else "")


@quietly
def clustered(solution: Solution, meat: np.ndarray, clusters: np.ndarray, name: str) -> Robust:
    """With the small-sample factor and the degrees of freedom that statsmodels and Stata use."""
    df = np.where(clusters > 1, clusters - 1, np.nan)
    factor = clusters / df * (solution.estimates[:, NOBS] - 1)
    return _robust("cluster", solution, meat * factor[:, None, None], df, f"by {name}")


@quietly
def autoregressive(solution: Solution, correlation: np.ndarray) -> Robust:
    """Count `n (1 - r) / (1 + r)` rows as independent, and never more than there are."""
    n, df, r = solution.estimates[:, NOBS], model.df_resid(solution), np.maximum(correlation, 0)
    effective = n * (1 - r) / (1 + r) - (n - df)
    effective[~(effective > 0)] = np.nan
    return _robust("AR1", solution, np.eye(solution.columns - 1) * (df / effective)[:, None, None], effective)


@quietly
def errors(solution: Solution, robust: Robust) -> np.ndarray:
    directions = model.directions(solution)
    ratio = np.einsum("fct,fct->ft", robust.relative @ directions, directions)
    return model.classical_errors(solution) * np.sqrt(np.maximum(ratio, 0))


@quietly
def covariance(solution: Solution, robust: Robust | None) -> np.ndarray:
    directions, scale = model.directions(solution), model.classical_errors(solution)
    matrix = directions.transpose(0, 2, 1) @ (directions if robust is None else robust.relative @ directions)
    return (matrix + matrix.transpose(0, 2, 1)) / 2 * scale[:, :, None] * scale[:, None, :]


@quietly
def _cholesky(matrices: np.ndarray) -> np.ndarray:
    """Lower factors of positive semi-definite matrices, with a column of zeros at each dependence."""
    factor = np.zeros_like(matrices)
    for column in range(matrices.shape[1]):
        rest = matrices[:, column:, column] - np.einsum(
            "fik,fk->fi", factor[:, column:, :column], factor[:, column, :column]
        )
        dependent = rest[:, :1] <= 1e-12 * matrices[:, column, column, None]
        factor[:, column:, column] = np.where(dependent, 0.0, rest / np.sqrt(rest[:, :1]))
    return factor


def prediction_geometry(solution: Solution, robust: Robust | None) -> np.ndarray:
    """A geometry in which a point's leverage times sigma squared is the variance of its prediction."""
    if robust is None:
        return solution.geometry
    geometry, real = solution.geometry.copy(), model.estimable(solution)
    relative = robust.relative * real[:, :, None] * real[:, None, :]
    mixing = _cholesky(relative[:, ::-1, ::-1])[:, ::-1, ::-1].transpose(0, 2, 1)  # lower, as the basis is
    basis = geometry[:, BASIS:-1]
    basis[:] = np.where(real[:, :, None], mixing @ basis, basis)
    return geometry


@quietly
def wald(solution: Solution, robust: Robust | None, terms: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """F for the listed coefficients being zero, and how many of them are estimable."""
    basis = model.directions(solution)[:, :, terms[::-1]]
    for column in range(len(terms)):
        for _ in range(2):  # twice is enough for Gram-Schmidt to keep all digits
            earlier = basis[:, :, :column]
            basis[:, :, column] -= np.einsum(
                "fck,fk->fc", earlier, np.einsum("fck,fc->fk", earlier, basis[:, :, column])
            )
        basis[:, :, column] = np.nan_to_num(
            basis[:, :, column] / np.linalg.norm(basis[:, :, column], axis=1, keepdims=True)
        )
    real, scores = np.asarray(basis.any(axis=1)), np.einsum("fck,fc->fk", basis, model.effects(solution))
    scores[
        (model.rounding_noise(solution)[:, terms] | np.isnan(model.params(solution)[:, terms])).all(axis=1)
    ] = 0
    if robust is not None:
        factor = _cholesky(basis.transpose(0, 2, 1) @ robust.relative @ basis)
        for column in range(len(terms)):
            rest = scores[:, column] - np.einsum("fk,fk->f", factor[:, column, :column], scores[:, :column])
            pivot = factor[:, column, column]
            scores[:, column] = np.where(real[:, column], rest / np.where(pivot > 0, pivot, np.nan), 0.0)
    count = np.where(np.isnan(model.df_resid(solution)), np.nan, real.sum(axis=1))
    return (np.hypot.reduce(scores, axis=1, initial=0.0) / solution.estimates[:, SIGMA]) ** 2 / count, count
