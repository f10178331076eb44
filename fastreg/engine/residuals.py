"""Passes that sum over solved fits' residuals, for robust errors and for checking assumptions.

Residuals are scaled to a weighted sum of squares of one. A row's scores are its residual times its
coordinates. A root is a lower triangle `L`, shaped (fit, coordinate, coordinate), that stands for `L' L`.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from fastreg import limits, thresholds
from fastreg.engine.accumulate import batches, empty_states, response_ranges, rows_a_task
from fastreg.engine.design import FLOAT64_ROUNDING, Design
from fastreg.engine.grouping import NO_ORDER, Grouping, Segments, pair_up
from fastreg.engine.responses import fills_lanes
from fastreg.engine.solution import Solution
from fastreg.engine.states import States
from fastreg.engine.threads import check_cancelled, run, scratch, slices
from fastreg.kernels.rows.across_responses import across_workspace, add_lagged
from fastreg.kernels.rows.checks import (
    CHECKS,
    DIFFERENCES,
    FREEDOM,
    LAGGED,
    LEVERAGE_SQUARES,
    OUTLIERS,
    OUTLYING,
    POWERS,
    add_checks,
    checks_workspace,
)
from fastreg.kernels.rows.projection import FULL_LEVERAGE
from fastreg.kernels.rows.roots import fold_rows, fold_workspace
from fastreg.kernels.rows.scores import TOTALS_ONLY, add_scores, scores_workspace

__all__ = [
    "FULL_LEVERAGE", "OUTLYING", "ClusteredRows", "ResidualSums", "Rows", "cluster_root", "lagged_sums",
    "residual_sums", "score_root", "sums_with_regressions",
]  # fmt: skip

# For each chunk: its design, its groups with their rows in series order, and each group's position in the
# batch, or -1 to skip it. With clusters, also those, and a number for each that holds across chunks.
Rows = Iterable[tuple[Design, Grouping, np.ndarray]]
ClusteredRows = Iterable[tuple[Design, Grouping, np.ndarray, Grouping, np.ndarray]]

_NO_STATES = np.empty((0, 0))
_NO_CODES = np.empty(0, np.int32)
_COMPUTED_TRAITS = (64 * FLOAT64_ROUNDING, 1.0, 0.0)  # of a column made from residuals or fitted values
_CLUSTER_BITS = 32


class ResidualSums(NamedTuple):
    """Sums over each fit's scaled residuals, in series order."""

    differences: np.ndarray  # of the squared steps from each to the next
    lagged: np.ndarray  # of the products of neighbours
    outliers: np.ndarray  # how many have a standardised size above 3
    leverage_squares: np.ndarray
    powers: np.ndarray  # (fit, 4): of the first four powers, about the first residual


class Pieces(NamedTuple):
    """Segments of a chunk, and the position in the batch of the group that each belongs to."""

    segments: Segments
    groups: np.ndarray

    @classmethod
    def of(cls, segments: Segments, groups: np.ndarray) -> "Pieces":
        """Without those whose group is -1."""
        kept = groups >= 0
        return cls(segments, groups) if kept.all() else cls(segments.part(kept), groups[kept])


def residual_sums(solution: Solution, rows: Rows) -> ResidualSums:
    return _sum_checks(solution, rows, _NO_STATES, _NO_STATES)


def lagged_sums(solution: Solution, rows: Rows) -> np.ndarray:
    """The `lagged` of `residual_sums`, which alone costs far less for many responses."""
    return _sum_checks(solution, rows, _NO_STATES, _NO_STATES, only_lagged=True).lagged


def sums_with_regressions(solution: Solution, rows: Rows) -> tuple[ResidualSums, Solution, Solution]:
    """Also two regressions on the predictors, from the same pass.

    The first is of the squared residuals. The second is of the residuals, with the square and the cube of
    the fitted values as further predictors.
    """
    variance, linearity = _auxiliary_states(solution, 0), _auxiliary_states(solution, 2)
    sums = _sum_checks(solution, rows, variance.values, linearity.values)
    return sums, variance.solve(True), linearity.solve(solution.intercept)


def _auxiliary_states(solution: Solution, added: int) -> States:
    """Empty states for each fit, with its predictors, `added` computed ones, and a computed response."""
    states = solution.states
    shared = states.n_predictors + 1

    def extended(traits: np.ndarray) -> np.ndarray:
        computed = np.broadcast_to(_COMPUTED_TRAITS, (*traits.shape[:-2], added + 1, len(_COMPUTED_TRAITS)))
        return np.ascontiguousarray(np.concatenate([traits[..., :shared, :], computed], axis=-2))

    values = empty_states(len(solution), states.columns + added)
    fit_traits = None if states.fit_traits is None else extended(states.fit_traits)
    return States(values, len(solution), states.n_predictors + added, 1, extended(states.traits), fit_traits)


def _sum_checks(
    solution: Solution, rows: Rows, variance: np.ndarray, linearity: np.ndarray, only_lagged: bool = False
) -> ResidualSums:
    sums = np.zeros((len(solution), CHECKS))
    sums[:, FREEDOM] = solution.df_resid

    def add(inputs: tuple, _: slice) -> None:
        add_checks(
            *inputs, sums, variance, linearity, scratch(checks_workspace.size(solution.n_predictors + 2))
        )

    def add_across(inputs: tuple, _: slice) -> None:
        first, end = inputs[-1]
        add_lagged(*inputs, sums, scratch(across_workspace.size(solution.n_predictors + 2, end - first)))

    for design, grouping, groups in rows:
        _over_pieces(
            add_across if only_lagged and fills_lanes(design) and not design.own else add,
            design,
            Pieces.of(grouping.segments, groups),
            solution,
        )
    return ResidualSums(
        sums[:, DIFFERENCES], sums[:, LAGGED], sums[:, OUTLIERS], sums[:, LEVERAGE_SQUARES], sums[:, POWERS:]
    )


@np.errstate(all="ignore")
def score_root(solution: Solution, rows: Rows, leverage_power: int = 0, lags: int = 0) -> np.ndarray:
    """The root of the scores' summed outer products, each divided by `(1 - leverage) ** leverage_power`.

    With `lags`, the products of rows up to so far apart count too, with Bartlett's weights. The root is NaN
    for groups in which no fit has more rows than that.
    """
    terms = solution.n_predictors + 1
    responses = solution.n_responses
    roots = np.full((solution.n_groups, responses, terms, terms), np.nan)
    is_long = solution.nobs.reshape(roots.shape[:2]).max(axis=1, initial=0) > lags
    count = int(np.count_nonzero(is_long))
    if not count:
        return roots.reshape(-1, terms, terms)
    slots = np.cumsum(is_long) - 1
    history_start = 1 + terms * terms
    sums = zeros_by_fit(count, solution, history_start + (terms * (lags + 2) if lags else 0))
    for design, grouping, groups in rows:
        pieces = Pieces.of(grouping.segments, np.where(is_long[groups], groups, -1))
        own = sums.take(slots[pieces.groups], axis=0)
        add_piece_scores(design, pieces, solution, own, leverage_power, lags)
        sums[slots[pieces.groups]] = own
    sums = sums.reshape(count * responses, -1)
    found = np.ascontiguousarray(sums[:, None, 1:history_start])
    if lags:
        tails = _last_moving_sums(sums[:, 0], sums[:, history_start:].reshape(-1, terms, lags + 2)[:, :, 1:])
        _fold(tails.reshape(-1, 1, terms), np.arange(len(sums) + 1) * lags, found)
        found /= np.sqrt(lags + 1)
    roots[is_long] = found.reshape(count, responses, terms, terms)
    return roots.reshape(-1, terms, terms)


def _last_moving_sums(seen: np.ndarray, recent: np.ndarray) -> np.ndarray:
    """Shaped (fit, lag, term). The sums run on past the last row, and lose their oldest score at each step.

    `recent` is shaped (fit, term, slot), and holds a ring of the last scores.
    """
    width = recent.shape[2]
    newest_first = (seen.astype(np.int64)[:, None, None] - 1 - np.arange(width - 1)) % width
    return np.cumsum(np.take_along_axis(recent, newest_first, axis=2), axis=2).transpose(0, 2, 1)


@np.errstate(all="ignore")
def cluster_root(solution: Solution, rows: ClusteredRows) -> tuple[np.ndarray, np.ndarray]:
    """The root of the summed outer products of the clusters' total scores, and each fit's cluster count."""
    terms = solution.n_predictors + 1
    cells = [np.empty(0, np.int64)]  # a cell is a group and a cluster, in one integer
    # For each cell and response: the used rows, and then the scores.
    totals = [zeros_by_fit(0, solution, 1 + terms)]
    for design, grouping, groups, clusters, numbers in rows:
        is_one_group = grouping.count == 1 and grouping.sizes[0] == design.rows and groups[0] >= 0
        if is_one_group and clusters.scattered and design.n_responses < thresholds.SHARED_FROM_RESPONSES:
            owners = np.full(clusters.count, groups[0])
            cells.append(owners.astype(np.int64) << _CLUSTER_BITS | numbers)
            totals.append(_totals_by_code(design, groups[0], clusters, solution))
        else:
            own_groups, own_clusters, segments = pair_up(grouping, clusters)
            owners = np.append(groups, -1)[own_groups]
            cells.append((owners.astype(np.int64) << _CLUSTER_BITS | numbers[own_clusters])[owners >= 0])
            totals.append(zeros_by_fit(len(cells[-1]), solution, 1 + terms))
            add_piece_scores(design, Pieces.of(segments, owners), solution, totals[-1], 0, TOTALS_ONLY)
        if sum(map(len, cells[1:])) > len(cells[0]):  # so that memory follows the cells and not the chunks
            cells, totals = ([each] for each in _sum_by_key(cells, totals))
    keys, summed = _sum_by_key(cells, totals)
    bounds = np.searchsorted(keys >> _CLUSTER_BITS, np.arange(solution.n_groups + 1))
    roots = zeros_by_fit(solution.n_groups, solution, terms * terms)
    _fold(summed[:, :, 1:], bounds, roots)
    so_far = np.zeros((len(keys) + 1, solution.n_responses))
    np.cumsum(summed[:, :, 0] > 0, axis=0, out=so_far[1:])
    return roots.reshape(-1, terms, terms), np.diff(so_far[bounds], axis=0).ravel()


def _totals_by_code(design: Design, group: int, clusters: Grouping, solution: Solution) -> np.ndarray:
    """For one group's shuffled clusters. The rows are read as they lie, each piece into totals of its own."""
    height = max(thresholds.ROWS_A_TASK, thresholds.ROWS_A_CLUSTER_A_TASK * clusters.count)
    starts = np.arange(0, design.rows, height)
    segments = Segments(NO_ORDER, starts, np.minimum(starts + height, design.rows))
    width = solution.n_predictors + 2
    sums = zeros_by_fit(len(starts), solution, clusters.count * width)
    codes = np.ascontiguousarray(clusters.codes, np.int32)
    add_piece_scores(
        design, Pieces(segments, np.full(len(starts), group)), solution, sums, 0, TOTALS_ONLY, codes
    )
    return sums.sum(axis=0).reshape(solution.n_responses, clusters.count, width).transpose(1, 0, 2)


def _sum_by_key(key_parts: list[np.ndarray], parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    keys, values = np.concatenate(key_parts), np.concatenate(parts)
    if (keys[1:] > keys[:-1]).all():
        return keys, values
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return distinct, np.add.reduceat(values[order], starts)


def zeros_by_fit(groups: int, solution: Solution, width: int) -> np.ndarray:
    """Shaped (group, response, width), unless that is too large."""
    fits = groups * solution.n_responses
    limits.check_state(fits, solution.n_predictors + 1, 8 * fits * width)
    return np.zeros((groups, solution.n_responses, width))


def _fold(scores: np.ndarray, bounds: np.ndarray, roots: np.ndarray) -> None:
    """Take `scores[bounds[i] : bounds[i + 1]]` into `roots[i]`."""
    scores = np.ascontiguousarray(scores)
    _, responses, terms = scores.shape

    def fold(part: slice) -> None:
        fold_rows(
            scores, bounds[part.start : part.stop + 1], roots[part], scratch(fold_workspace.size(terms))
        )

    run(fold, slices(len(roots), max(1, thresholds.FOLDED_SCORES_A_TASK * len(roots) // max(scores.size, 1))))


def add_piece_scores(
    design: Design,
    pieces: Pieces,
    solution: Solution,
    sums: np.ndarray,
    leverage_power: int,
    lags: int,
    clusters: np.ndarray = _NO_CODES,
) -> None:
    """`sums` is shaped (piece, response, value). The kernel describes the values."""

    def add(inputs: tuple, part: slice) -> None:
        memory = scratch(scores_workspace.size(design.columns))
        add_scores(*inputs, leverage_power, lags, clusters, sums[part], memory)

    _over_pieces(add, design, pieces, solution)


def _over_pieces(
    add: Callable[[tuple, slice], None], design: Design, pieces: Pieces, solution: Solution
) -> None:
    """Call `add` with a kernel's first arguments, and with which of the pieces those hold.

    Pieces run in parallel, but the rows within one must be taken in order.
    """
    if (design.n_predictors, design.n_responses) != (solution.n_predictors, solution.n_responses):
        raise ValueError("the columns are not those of the fit")  # the kernels trust them
    if not len(solution):
        return
    if pieces.groups.max(initial=-1) >= solution.n_groups:
        raise IndexError(f"there are only {solution.n_groups:,} groups")
    order, starts, ends = pieces.segments
    shared = design.table, solution.geometry, solution.units[solution.n_predictors :].copy(), order
    limit = max(rows_a_task(design) // 4, 1)  # a row costs about four times what it does in a fit
    products_a_row = design.columns**2 * min(design.n_responses, 256)
    longest = max(limit, thresholds.RESIDUAL_PRODUCTS_A_CALL // products_a_row)

    def add_task(task: tuple[slice, slice]) -> None:
        chosen, part = task
        for done in range(0, int((ends[part] - starts[part]).max(initial=0)), longest):
            firsts = starts[part] + done
            table = np.stack([firsts, np.minimum(firsts + longest, ends[part]), pieces.groups[part]], axis=1)
            add((*shared, table, (chosen.start, chosen.stop)), part)
            check_cancelled()

    parts = batches(ends - starts, limit)
    run(add_task, [(chosen, part) for part in parts for chosen in response_ranges(design.n_responses)])
