"""Pearson correlations for all pairs of many columns at once."""

from typing import NamedTuple

import numpy as np

from fastreg.engine.design import Design
from fastreg.engine.solution import Solution
from fastreg.engine.threads import check_cancelled, run, scratch, slices
from fastreg.kernels import pairs as kernels
from fastreg.kernels.details import NORM, ORIGIN
from fastreg.kernels.factor import CONSTANT_Y, EMPTY, NONFINITE, UNIT
from fastreg.kernels.simd import LANES
from fastreg.kernels.solve import NOBS, STATUS

# A pair keeps about 13 digits if its rows hold this share of each column's sum of squares.
_SAFE_SHARE = 2.0**-9


class Standards(NamedTuple):
    """Of each column on its own. Scales give it a sum of squares of one."""

    means: np.ndarray
    scales: np.ndarray
    counts: np.ndarray
    sparse: np.ndarray
    status: np.ndarray

    @classmethod
    def of(cls, alone: Solution, rows: int) -> "Standards":
        """From each column's fit on an intercept."""
        counts, status = alone.estimates[:, NOBS], alone.estimates[:, STATUS].astype(int)
        status[alone.moments[:, NORM, 1] < 1e-300] |= NONFINITE  # too small to scale, so fitted pair by pair
        usable = status & (EMPTY | NONFINITE | CONSTANT_Y) == 0
        norms = np.where(usable, alone.moments[:, NORM, 1] * alone.traits[1:, UNIT], np.inf)
        return cls(
            np.where(usable, -alone.geometry[:, ORIGIN, 1], 0), 1 / norms, counts, counts < rows / 2, status
        )


def pair_sums(design: Design, standards: Standards) -> tuple[np.ndarray, np.ndarray]:
    """Sums that add up across chunks of rows. The columns are the design's predictors."""
    width = design.n_predictors

    def add(part: slice) -> tuple[np.ndarray, np.ndarray]:
        cross, partial = np.zeros((width + 1, width + 1)), np.zeros((width, 3, -(-width // LANES) * LANES))
        memory = scratch(kernels.pairs_scratch(width))
        for start in range(part.start, part.stop, longest):
            end = min(start + longest, part.stop)
            kernels.add_pairs(
                design.table, start, end, *standards[:2], standards.sparse, cross, partial, memory
            )
            check_cancelled()
        return cross, partial

    tasks, longest = max(2, min(32, (1 << 24) // width**2)), max(512, (1 << 31) // width**2)
    height = max(5120, (1 << 23) // width**2, -(-design.rows // tasks))
    crosses, partials = zip(*run(add, slices(design.rows, height) or [slice(0, 0)]), strict=True)
    return sum(crosses[1:], crosses[0]), sum(partials[1:], partials[0])[:, :, :width]


def correlations(
    cross: np.ndarray, partial: np.ndarray, standards: Standards
) -> tuple[np.ndarray, np.ndarray]:
    """The matrix, and which pairs lost too many digits here and need a fit of their own."""
    products = cross[1:, 1:] + np.tril(cross[1:, 1:], -1).T
    whole = np.stack([standards.counts, cross[1:, 0], np.diag(products)])
    # [j, :, i] is over column i's values in the rows that column j has too.
    count, total, squares = np.where(standards.sparse[:, None, None], partial, whole - partial).transpose(
        1, 0, 2
    )
    with np.errstate(all="ignore"):
        spread = squares - total * total / count
        matrix = np.clip((products - total * total.T / count) / np.sqrt(spread * spread.T), -1, 1)
    safe = spread > _SAFE_SHARE * np.where(standards.sparse[:, None], squares, 1.0)
    flat, infinite = standards.status & (EMPTY | CONSTANT_Y) > 0, standards.status & NONFINITE > 0
    # A pair on few rows may be constant up to rounding, which only a fit can tell.
    doubtful = (
        ~(safe & safe.T & (np.minimum(spread, spread.T) > 1e-12)) & (count >= 2)
        | infinite
        | infinite[:, None]
    )
    undefined = flat | flat[:, None] | (count < 2)
    np.fill_diagonal(matrix, 1.0)
    matrix[undefined | doubtful] = np.nan
    return matrix, doubtful & ~(flat | flat[:, None])
