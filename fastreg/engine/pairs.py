"""Pearson correlations for all pairs of many columns at once."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg import thresholds
from fastreg.engine.design import Design
from fastreg.engine.solution import CONSTANT_Y, EMPTY, NONFINITE
from fastreg.engine.states import States
from fastreg.engine.threads import check_cancelled, run, scratch, slices
from fastreg.kernels.correlation.pairs import add_pairs, pairs_workspace
from fastreg.kernels.simd import LANES
from fastreg.kernels.solve.geometry import ORIGIN

# A pair keeps about 13 digits if its rows hold this share of each column's sum of squares.
_SAFE_SHARE = 2.0**-9
_LEAST_SPREAD = 1e-12  # a pair on few rows may be constant up to rounding, which only a fit can tell
_LEAST_NORM = 1e-300  # a smaller column cannot be scaled, so it is fitted pair by pair

PairSums = tuple[
    np.ndarray, np.ndarray
]  # the products and the sums over rare rows, as the kernel describes them


class _Standards(NamedTuple):
    """What standardises each column on its own. Its scale gives it a sum of squares of one."""

    means: np.ndarray
    scales: np.ndarray
    counts: np.ndarray
    sparse: np.ndarray
    status: np.ndarray


def correlations_of_all_pairs(
    states_alone: States, rows: int, each_chunk: Callable[[Callable[[Design], PairSums]], Iterable[PairSums]]
) -> tuple[np.ndarray, np.ndarray]:
    """The matrix, and which pairs lost too many digits here and need a fit of their own.

    `states_alone` has the columns as the responses of one group without predictors. `each_chunk` applies a
    function, which can be pickled, to designs that have the columns as predictors.
    """
    standards = _standards_of(states_alone, rows)
    return _correlations(*_added(each_chunk(partial(_pair_sums, standards))), standards)


def _standards_of(states: States, rows: int) -> _Standards:
    alone = states.with_float64_rounding().solve(True)
    status = np.where(alone.norms[:, 0] < _LEAST_NORM, alone.status | NONFINITE, alone.status)
    usable = status & (EMPTY | NONFINITE | CONSTANT_Y) == 0
    means = np.where(usable, -alone.geometry[:, ORIGIN, 1], 0)
    norms = np.where(usable, alone.norms[:, 0] * alone.units, np.inf)
    return _Standards(means, 1 / norms, alone.nobs, alone.nobs < rows / 2, status)


def _added(parts: Iterable[PairSums]) -> PairSums:
    rest = iter(parts)
    cross, rare = next(rest)
    for more_cross, more_rare in rest:
        cross = cross + more_cross
        rare = rare + more_rare
    return cross, rare


def _pair_sums(standards: _Standards, design: Design) -> PairSums:
    width = design.n_predictors
    if width != len(standards.means):
        raise ValueError("the chunks differ in their columns")  # the kernel trusts them
    tasks = max(2, min(thresholds.TASKS_A_PASS, thresholds.PAIR_SUMS_IN_MEMORY // width**2))
    height = max(
        thresholds.FEWEST_PAIR_ROWS_A_TASK,
        thresholds.PAIR_PRODUCTS_A_TASK // width**2,
        -(-design.rows // tasks),
    )
    longest = max(thresholds.FEWEST_ROWS_A_TASK, thresholds.PAIR_PRODUCTS_A_CALL // width**2)

    def add(part: slice) -> PairSums:
        cross = np.zeros((width + 1, width + 1))
        rare = np.zeros((width, 3, -(-width // LANES) * LANES))
        memory = scratch(pairs_workspace.size(width))
        for start in range(part.start, part.stop, longest):
            rows = start, min(start + longest, part.stop)
            add_pairs(
                design.table, rows, standards.means, standards.scales, standards.sparse, cross, rare, memory
            )
            check_cancelled()
        return cross, rare[:, :, :width]

    return _added(run(add, slices(design.rows, height) or [slice(0, 0)]))


@np.errstate(all="ignore")
def _correlations(
    cross: np.ndarray, rare: np.ndarray, standards: _Standards
) -> tuple[np.ndarray, np.ndarray]:
    products = cross[1:, 1:] + np.tril(cross[1:, 1:], -1).T
    whole = np.stack([standards.counts, cross[1:, 0], np.diag(products)])
    # Entry [j, i] of each is over column i's values in the rows that column j has too.
    count, total, squares = np.where(standards.sparse[:, None, None], rare, whole - rare).transpose(1, 0, 2)
    spread = squares - total * total / count
    matrix = np.clip((products - total * total.T / count) / np.sqrt(spread * spread.T), -1, 1)
    np.fill_diagonal(matrix, 1.0)

    safe = (spread > _SAFE_SHARE * np.where(standards.sparse[:, None], squares, 1.0)) & (
        spread > _LEAST_SPREAD
    )
    is_flat = standards.status & (EMPTY | CONSTANT_Y) > 0
    is_infinite = standards.status & NONFINITE > 0
    either_flat = is_flat | is_flat[:, None]
    doubtful = (~(safe & safe.T) & (count >= 2)) | is_infinite | is_infinite[:, None]
    matrix[either_flat | (count < 2) | doubtful] = np.nan
    return matrix, doubtful & ~either_flat
