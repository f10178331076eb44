"""Linear hypotheses about the coefficients, under any covariance.

A row that names no aliased term is about the coefficients as they are shown, as a t value is. One that does
is tested only where it is estimable. That an aliased coefficient is zero holds already, and is not counted.
"""

from typing import NamedTuple

import numpy as np

from fastreg.engine.contrasts import Contrasts, centred_effects
from fastreg.engine.solution import Solution
from fastreg.inference.classical import quietly, unit_columns
from fastreg.inference.covariance import Robust

_CANCELLED = 2.0**-43  # what is left of a number that is typed with 15 digits, once it has cancelled


class Restrictions(NamedTuple):
    """The hypothesis `matrix @ params = values`."""

    matrix: np.ndarray
    values: np.ndarray

    @classmethod
    def of_terms(cls, count: int, terms: list[int], values: np.ndarray | float = 0.0) -> "Restrictions":
        """That some of `count` coefficients have these values."""
        matrix = np.zeros((len(terms), count))
        matrix[np.arange(len(terms)), terms] = 1.0
        return cls(matrix, np.zeros(len(terms)) + values)

    @property
    def removals(self) -> np.ndarray:
        """Which rows say that one coefficient is zero."""
        return (np.count_nonzero(self.matrix, axis=1) == 1) & (self.values == 0)

    @quietly
    def independent(self) -> "Restrictions":
        """The same hypothesis in row echelon form, without the rows that follow from others."""
        rows = np.column_stack(self)
        largest = np.abs(self.matrix).max(axis=1, keepdims=True)
        rows = np.ldexp(rows, 1 - np.frexp(largest)[1])
        sizes = np.abs(rows)  # the largest numbers that each was computed from
        pivots = []
        is_open = np.ones(len(rows), bool)
        for column in range(self.matrix.shape[1]):
            others = np.flatnonzero(is_open & (rows[:, column] != 0))
            if not len(others):
                continue
            pivot = others[np.argmax(np.abs(rows[others, column]))]
            pivots.append(pivot)
            is_open[pivot] = False
            others = others[others != pivot]
            ratios = rows[others, column, None] / rows[pivot, column]
            sizes[others] = np.maximum(sizes[others], np.abs(ratios) * sizes[pivot])
            reduced = rows[others] - ratios * rows[pivot]
            rows[others] = np.where(np.abs(reduced) <= _CANCELLED * sizes[others], 0.0, reduced)
        if not np.isfinite(rows).all():
            raise ValueError("the numbers in the hypothesis are too far apart in size")
        if rows[is_open, -1].any():
            raise ValueError("the hypothesis contradicts itself, so that no coefficients could satisfy it")
        if not pivots:
            raise ValueError("the hypothesis says nothing about any coefficient")
        return Restrictions(rows[pivots, :-1], rows[pivots, -1])


def _touching(matrix: np.ndarray, by_term: np.ndarray) -> np.ndarray:
    """Shaped (fit, row): whether the row names a marked coefficient."""
    return np.asarray(by_term.astype(np.float32) @ (matrix != 0).T.astype(np.float32) > 0)


def _untestable(
    contrasts: Contrasts, hypothesis: Restrictions, rebased: list[tuple[set[int], np.ndarray]]
) -> np.ndarray:
    """The fits in which a row rests on an arbitrary choice: of the term that is aliased, or of a baseline."""
    solution = contrasts.solution
    removals = hypothesis.removals
    removed = set(np.nonzero(hypothesis.matrix[removals])[1].tolist())
    doubts = np.zeros((len(solution), len(removals)), bool)
    if solution.has_aliased_terms and not removals.all():
        doubts = _touching(hypothesis.matrix, np.isnan(solution.params)) & ~removals
    for coefficients, mask in rebased:
        # That a whole term is zero holds for any baseline.
        doubts |= _touching(hypothesis.matrix, mask) & ~(removals & (coefficients <= removed))
    return np.asarray((doubts & ~contrasts.are_estimable() if doubts.any() else doubts).any(axis=1))


@quietly
def wald(
    solution: Solution,
    robust: Robust | None,
    hypothesis: Restrictions,
    rebased: list[tuple[set[int], np.ndarray]] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """F for a hypothesis in row echelon form, and its degrees of freedom.

    `rebased` has each term's coefficients, and a mask of (fit, coefficient), where a baseline is absent.
    """
    # The last terms have the shortest loadings, and the intercept's can be nearly parallel to the others'.
    hypothesis = Restrictions(hypothesis.matrix[::-1], hypothesis.values[::-1])
    contrasts = Contrasts.of(solution, *hypothesis)
    untestable = _untestable(contrasts, hypothesis, rebased or [])
    if solution.intercept and len(hypothesis.values) > 1 and hypothesis.matrix[-1, 0]:
        contrasts = Contrasts.of(solution, *hypothesis, _regression_of_last(contrasts.loadings()))
    unit_loadings, lengths = unit_columns(contrasts.loadings())
    basis, triangle = _orthonormalised(unit_loadings)
    counted = np.asarray(basis.any(axis=1))
    effects = centred_effects(solution)
    stated = np.where(counted, contrasts.values / lengths, 0.0)
    # The distance from the hypothesis, along orthonormal axes that span its rows.
    distances = np.einsum("fck,fc->fk", basis, effects)
    if stated.any():
        distances -= _solve_transposed(triangle, stated, counted)
    if (solution.sigma == 0).any():  # an exact fit differs from the truth by rounding alone
        gaps = np.einsum("fck,fc->fk", unit_loadings, effects) - stated
        distances[(np.abs(gaps) < solution.noise_floor[:, None]).all(axis=1)] = 0
    if robust is not None:
        _, triangle = _orthonormalised(robust.root @ basis)
        distances = _solve_transposed(triangle, distances, counted, solution.rounding_floor(robust.root))
    count = np.where(np.isnan(solution.rank), np.nan, counted.sum(axis=1))
    statistic = (np.hypot.reduce(distances, axis=1, initial=0.0) / solution.sigma) ** 2 / count
    return np.where(untestable, np.nan, statistic), count


class Combination(NamedTuple):
    """A linear combination of each fit's coefficients."""

    estimate: np.ndarray
    error: np.ndarray
    statistic: np.ndarray  # t, against the hypothesis


@quietly
def combination(
    solution: Solution,
    robust: Robust | None,
    weights: np.ndarray,
    values: np.ndarray,
    rebased: list[tuple[set[int], np.ndarray]],
) -> Combination:
    """With a weight for each term, and a value for each fit."""
    contrasts = Contrasts.of(solution, weights[None], values[:, None])
    untestable = _untestable(contrasts, Restrictions(weights[None], np.ones(1)), rebased)
    unit_loadings, lengths = unit_columns(contrasts.loadings())
    length = np.where(untestable, np.nan, lengths[:, 0])
    error = solution.sigma * length
    if robust is not None:
        spread = np.linalg.norm(robust.root @ unit_loadings, axis=1)[:, 0]
        error *= np.where(spread > solution.rounding_floor(robust.root), spread, np.nan)
    # Less cancels about the centre for a point near the rows, and about zero for one near the origin.
    about_centre = contrasts.parts()[:, :, 0]
    about_zero = np.column_stack(
        [np.where(np.isnan(solution.params), 0.0, solution.params) * weights, -values]
    )
    is_near = np.abs(about_centre).sum(axis=1) < np.abs(about_zero).sum(axis=1)
    gap = np.where(is_near, about_centre.sum(axis=1), about_zero.sum(axis=1))
    estimate = np.where(is_near, gap + values, about_zero[:, :-1].sum(axis=1))
    statistic = np.where(np.abs(gap) < solution.noise_floor * length, np.nan, gap / error)
    return Combination(np.where(np.isnan(length), np.nan, estimate), error, statistic)


def _regression_of_last(matrices: np.ndarray) -> np.ndarray:
    """The multiples of each matrix's other columns that come nearest to its last."""
    units, lengths = unit_columns(matrices)
    basis, triangle = _orthonormalised(units)
    kept = np.asarray(basis.any(axis=1))[:, :-1]
    # Reversing the rows and the columns turns a triangle into the transpose of one.
    reversed_triangle = triangle[:, -2::-1, -2::-1].transpose(0, 2, 1)
    shares = _solve_transposed(reversed_triangle, triangle[:, -2::-1, -1], kept[:, ::-1])[:, ::-1]
    return np.where(kept, shares * (lengths[:, -1:] / lengths[:, :-1]), 0.0)


def _orthonormalised(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Q` and `R` of each matrix, by Gram-Schmidt. A column of zeros stays one."""
    basis = matrices.copy()
    fits, _, count = basis.shape
    triangle = np.zeros((fits, count, count))
    for place in range(count):
        column, earlier = basis[:, :, place], basis[:, :, :place]
        # Twice is enough to keep all digits. `einsum` over no earlier columns can give NaN and not zero.
        for _ in range(2 if place else 0):
            shares = np.einsum("fck,fc->fk", earlier, column)
            column -= np.einsum("fck,fk->fc", earlier, shares)
            triangle[:, :place, place] += shares
        triangle[:, place, place] = np.linalg.norm(column, axis=1)
        column[:] = np.nan_to_num(column / triangle[:, place, place, None])
    return basis, triangle


def _solve_transposed(
    triangle: np.ndarray, right: np.ndarray, kept: np.ndarray, floor: np.ndarray | float = 0.0
) -> np.ndarray:
    """Solve `triangle' x = right` for the kept entries. A pivot at or below the floor gives NaN."""
    solved = np.zeros_like(right)
    for place in range(right.shape[1]):
        rest = right[:, place] - (triangle[:, :place, place] * solved[:, :place]).sum(axis=1)
        pivot = triangle[:, place, place]
        solved[:, place] = np.where(kept[:, place], np.where(pivot > floor, rest / pivot, np.nan), 0.0)
    return solved
