"""Quick approximate inverses of the sparse matrix that links strata, for conjugate gradients."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from fastreg import thresholds

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Operator = Callable[[np.ndarray], np.ndarray]
_MARGIN = 1e-12  # by which a diagonal entry exceeds the links that are kept in its row


def near_inverse(matrix: "csr_array") -> Operator:
    """The matrix is symmetric and positive definite, but for rounding."""
    return _of_band(matrix) or _of_tree(matrix)


def _in_band_order(matrix: "csr_array") -> tuple["csr_array", np.ndarray]:
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
    return matrix[order][:, order], order


def _reordered(solve: Operator, order: np.ndarray) -> Operator:
    places = np.argsort(order)
    return lambda right: solve(right[order])[places]


def _of_band(matrix: "csr_array") -> Operator | None:
    """Exact, by Cholesky's method, if the matrix orders into a narrow band. Chains and grids of sites do."""
    from scipy.linalg import LinAlgError, cho_solve_banded, cholesky_banded
    from scipy.sparse import tril

    ordered, order = _in_band_order(matrix)
    lower = tril(ordered)
    width = int((lower.row - lower.col).max()) + 1
    size = len(order) * width
    if size > thresholds.MOST_BAND_VALUES or size * width > thresholds.MOST_BAND_PRODUCTS:
        return None
    band = np.zeros((width, len(order)), order="F")
    band[lower.row - lower.col, lower.col] = lower.data
    try:
        factor = cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False)
    except LinAlgError:  # rounding has made it singular
        return None
    return _reordered(lambda right: cho_solve_banded((factor, True), right, check_finite=False), order)


def _of_tree(matrix: "csr_array") -> Operator:
    """Of the diagonal and a spanning tree of the strongest links, whose factor is no larger than itself.

    That is exact where the links form chains and branches. Elsewhere paths are short, which is enough.
    """
    from scipy.sparse import diags_array
    from scipy.sparse.csgraph import minimum_spanning_tree
    from scipy.sparse.linalg import splu

    diagonal = matrix.diagonal()
    links = matrix - diags_array(diagonal)
    tree = minimum_spanning_tree(-abs(links))
    kept = links.multiply(tree != 0)
    kept = kept + kept.T
    dominant = np.maximum(diagonal, abs(kept).sum(axis=1) * (1 + _MARGIN))
    ordered, order = _in_band_order((kept + diags_array(np.where(dominant > 0, dominant, 1.0))).tocsr())
    return _reordered(splu(ordered.tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0).solve, order)
