"""Robust covariance.

A robust covariance is held in the fit's orthonormal coordinates and relative to the classical one, which
is then the identity. That keeps it well conditioned whatever the predictors' offsets and scales. It is held
as a square root, so that a variance is a sum of squares, and a huge one cannot cancel a small one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastreg.engine.design import Design
from fastreg.engine.residuals import ClusteredRows, Rows, cluster_root, lagged_sums, score_root
from fastreg.engine.solution import Solution
from fastreg.engine.window_layout import WindowLayout
from fastreg.engine.window_scores import window_score_root
from fastreg.inference.classical import directions, quietly

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
WITHOUT_LEVERAGE = [kind for kind, power in LEVERAGE_POWERS.items() if not power]
_RESOLVED_SHARE = 1e-12  # of a variance; less than this was rounding


class Robust(NamedTuple):
    """A robust covariance for each fit. Relative to the classical one, it is `root' root`."""

    kind: str
    root: np.ndarray  # lower triangles, shaped (fit, coordinate, coordinate)
    df: np.ndarray  # for t and F
    note: str = ""

    def take(self, fits: np.ndarray) -> "Robust":
        return self._replace(root=self.root[fits], df=self.df[fits])

    def voided(self, fit_mask: np.ndarray) -> "Robust":
        """A copy in which the marked fits have NaN errors."""
        root = np.where(fit_mask[:, None, None], np.nan, self.root)
        return self._replace(root=root, df=np.where(fit_mask, np.nan, self.df))

    @classmethod
    def from_version_1(cls, kind: str, relative: np.ndarray, df: np.ndarray, note: str = "") -> "Robust":
        """From the first saved format, which held the relative covariance itself."""
        return cls(kind, root_of(relative, _RESOLVED_SHARE * np.einsum("fcc->fc", relative)), df, note)


@quietly
def root_of(matrices: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Cholesky's method from the last row up, with a row of zeros at each pivot that is within its floor."""
    root = np.zeros_like(matrices)
    for row in reversed(range(matrices.shape[1])):
        later = root[:, row + 1 :, : row + 1]
        rest = matrices[:, row, : row + 1] - (later[:, :, row, None] * later).sum(axis=1)
        pivot = rest[:, row, None]
        dependent = pivot <= floors[:, row, None]
        root[:, row, : row + 1] = np.where(dependent, 0.0, rest / np.sqrt(pivot))
    return root


@quietly
def _robust(
    kind: str, solution: Solution, root: np.ndarray, factor: np.ndarray, df: np.ndarray, note: str = ""
) -> Robust:
    """`factor` scales the covariance. An exact fit has no residuals, and keeps its errors of zero."""
    root = root * np.sqrt(factor)[:, None, None]
    exact = solution.sigma == 0
    root[exact] = np.eye(root.shape[1])
    return Robust(kind, root, np.where(exact, solution.df_resid, df), note)


def heteroscedastic(kind: str, solution: Solution, rows: Rows, is_corrected: bool = False) -> Robust:
    """The kinds "HC0" to "HC3". If `is_corrected`, the rows' weights allow for their leverage already."""
    root = score_root(solution, rows, leverage_power=0 if is_corrected else LEVERAGE_POWERS[kind])
    return _of_scores(kind, solution, root)


def heteroscedastic_windows(kind: str, solution: Solution, design: Design, layout: WindowLayout) -> Robust:
    """The kinds that need no leverage, whose windows can therefore share their rows."""
    return _of_scores(kind, solution, window_score_root(f"{kind} errors", solution, design, layout))


def _of_scores(kind: str, solution: Solution, root: np.ndarray) -> Robust:
    df = solution.df_resid
    return _robust(kind, solution, root, solution.nobs if kind == "HC1" else df, df)


def newey_west(solution: Solution, rows: Rows, maxlags: int) -> Robust:
    """A fit needs more rows than lags. Otherwise its residuals' zero sum would pass for precision."""
    lags = min(int(maxlags), int(solution.nobs.max(initial=0)))
    df = solution.df_resid
    robust = _robust("HAC", solution, score_root(solution, rows, lags=lags), df, df, f"{maxlags} lags")
    return robust.voided(solution.nobs <= lags)


@quietly
def clustered(
    solution: Solution, clusterings: Sequence[ClusteredRows], terms: np.ndarray, note: str
) -> Robust:
    """By one key, or by two and then their pairs, with the small-sample factor of Stata and fixest.

    `terms` is how many cost degrees of freedom. With two keys, the one with fewer clusters sets the factor.
    """
    roots, counts = zip(*(cluster_root(solution, rows) for rows in clusterings), strict=True)
    root = roots[0] if len(roots) == 1 else _two_way_root(solution, *roots)
    clusters = np.min(counts, axis=0)
    df = np.where(clusters > 1, clusters - 1, np.nan)
    freedom = np.where(solution.nobs > terms, solution.nobs - terms, np.nan)
    factor = clusters / df * (solution.nobs - 1) * (solution.df_resid / freedom)
    return _robust("cluster", solution, root, factor, df, note)


def _two_way_root(solution: Solution, first: np.ndarray, second: np.ndarray, both: np.ndarray) -> np.ndarray:
    """Rows that share both clusters would count twice, so their part is subtracted.

    That can leave negative variances. As in fixest, such eigenvalues of the covariance are set to zero.
    """
    one, other, shared = (each.transpose(0, 2, 1) @ each for each in (first, second, both))
    relative = one + other - shared
    sizes = np.einsum("fcc->f", one + other)
    known = np.flatnonzero(np.isfinite(relative).all(axis=(1, 2)))
    spectra = np.linalg.eigvalsh(relative[known])
    floors = _RESOLVED_SHARE * sizes[known, None]
    is_negative = (spectra < -floors)[:, 0]
    root = root_of(relative, _RESOLVED_SHARE * np.einsum("fcc->fc", one + other))
    if len(negative := known[is_negative]):
        unit_loadings, lengths = (np.nan_to_num(each[negative]) for each in directions(solution))
        loadings = unit_loadings * lengths[:, None]
        values, vectors = np.linalg.eigh(loadings.transpose(0, 2, 1) @ relative[negative] @ loadings)
        lacking = (
            vectors * np.sqrt(np.maximum(-values, 0))[:, None] / np.where(lengths, lengths, 1)[:, :, None]
        )
        added = np.linalg.pinv(unit_loadings.transpose(0, 2, 1)) @ lacking
        mended = relative[negative] + added @ added.transpose(0, 2, 1)
        root[negative] = _singular_root(mended, (spectra > floors)[is_negative])
    return root


def _singular_root(matrices: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
    """A lower triangular root from the marked eigenvalues, which ascend.

    Cholesky's method could take rounding for a variance, and a joint test would then divide by that.
    """
    values, vectors = np.linalg.eigh(matrices)
    root = np.sqrt(np.maximum(values, 0) * is_kept)[:, :, None] * vectors.transpose(0, 2, 1)
    return np.asarray(np.linalg.qr(root[:, :, ::-1], mode="r"))[:, ::-1, ::-1]


@quietly
def autoregressive(solution: Solution, rows: Rows) -> Robust:
    """Count `n (1 - r) / (1 + r)` rows as independent, and never more than there are."""
    r = np.maximum(lagged_sums(solution, rows), 0)
    df = solution.nobs * (1 - r) / (1 + r) - solution.rank
    df[~(df > 0)] = np.nan
    return _robust("AR1", solution, np.eye(solution.n_predictors + 1), solution.df_resid / df, df)


def _spreads(solution: Solution, robust: Robust) -> tuple[np.ndarray, np.ndarray]:
    """The root times each term's direction, and its length: the robust error over the classical one.

    The length is NaN where rounding could account for it.
    """
    spreads = robust.root @ directions(solution)[0]
    lengths = np.sqrt(np.einsum("fct,fct->ft", spreads, spreads))
    return spreads, np.where(lengths > solution.rounding_floor(robust.root)[:, None], lengths, np.nan)


@quietly
def errors(solution: Solution, robust: Robust | None) -> np.ndarray:
    """The standard errors, shaped (fit, term)."""
    return solution.errors if robust is None else solution.errors * _spreads(solution, robust)[1]


@quietly
def covariance(solution: Solution, robust: Robust | None) -> np.ndarray:
    """The covariance of the coefficients, shaped (fit, term, term)."""
    if robust is None:
        spreads = directions(solution)[0]
        scale = solution.errors
    else:
        spreads, lengths = _spreads(solution, robust)
        scale = np.where(np.isnan(lengths), np.nan, solution.errors)
    matrix = spreads.transpose(0, 2, 1) @ spreads
    return (matrix + matrix.transpose(0, 2, 1)) / 2 * scale[:, :, None] * scale[:, None, :]
