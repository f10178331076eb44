"""Sums over each fit's residuals, in series order, for checking assumptions. A later chunk continues them."""

import numpy as np

from fastreg.kernels.jit import entry, inner, writes
from fastreg.kernels.load.columns import ABSENT, KIND
from fastreg.kernels.load.reading import load_run, order_in
from fastreg.kernels.load.tile import COLUMN, HAS_FINE, TILE_ROWS, WEIGHTS, start_tile, steps_for, tile_size
from fastreg.kernels.rows.projection import (
    FITTED_VALUES,
    FULL_LEVERAGE,
    LEVERAGES,
    PASS_INPUTS,
    PIECE_END,
    PIECE_GROUP,
    PIECE_START,
    RESIDUALS,
    project,
    projected_size,
)
from fastreg.kernels.simd import Span, Vec, doubles, integers, span, splat, sqrt
from fastreg.kernels.sums.state import copy, load_states, merge_lanes, padded_size, state_size
from fastreg.kernels.sums.update import add_tile
from fastreg.kernels.workspace import Parts, Size, workspace

# A fit's row of sums. The caller sets FREEDOM, the residual degrees of freedom. POWERS is the first of four
# sums, of the powers of the residuals less the FIRST one.
FREEDOM, SEEN, FIRST, PREVIOUS, DIFFERENCES, LAGGED, OUTLIERS, LEVERAGE_SQUARES, POWERS = range(9)
CHECKS = POWERS + 4
OUTLYING = 3.0  # standardised residuals


@inner
def _add_sequence(sums: Span[float], used: Span[float], extra: Span[Vec], count: int) -> None:
    residuals, leverages = doubles(extra + RESIDUALS * COLUMN), doubles(extra + LEVERAGES * COLUMN)
    freedom, seen, origin, previous = sums[FREEDOM], sums[SEEN], sums[FIRST], sums[PREVIOUS]
    differences = lagged = outliers = leverage_squares = first = second = third = fourth = 0.0
    for row in range(count):
        if used[row] > 0.0:
            residual = residuals[row]
            if seen:
                differences += (residual - previous) * (residual - previous)
                lagged += residual * previous
            else:
                origin = residual
            seen += 1
            previous = residual
            value = residual - origin
            square = value * value
            first += value
            second += square
            third += square * value
            fourth += square * square
            leverage_squares += leverages[row] * leverages[row]
            is_large = residual * residual * freedom > OUTLYING**2 * (1 - leverages[row])
            if is_large and leverages[row] < FULL_LEVERAGE:
                outliers += 1
    sums[SEEN], sums[FIRST], sums[PREVIOUS] = seen, origin, previous
    for index, value in enumerate(
        (differences, lagged, outliers, leverage_squares, first, second, third, fourth)
    ):
        sums[DIFFERENCES + index] += value


@inner
def _add_computed(
    state: Span[Vec], work: Parts, first: int, columns: int, steps: int, weighted: bool
) -> None:
    """Add the tile to a state. Its columns from `first` on were computed, and not loaded."""
    for index in range(first, columns):
        work.tile[index * COLUMN + HAS_FINE] = splat(0.0)
    copy(work.centred, work.tile, steps)
    add_tile(state, work.tile, work.centred, columns, steps, True, weighted)


@inner
def _add_to_regressions(work: Parts, columns: int, steps: int, weighted: bool) -> None:
    terms = columns - 1
    extra = work.projected + terms * COLUMN
    computed = work.tile + terms * COLUMN
    for step in range(steps):
        computed[step] = extra[RESIDUALS * COLUMN + step] * extra[RESIDUALS * COLUMN + step]
    _add_computed(work.variance, work, terms, columns, steps, False)
    for step in range(steps):
        fitted, residual = extra[FITTED_VALUES * COLUMN + step], extra[RESIDUALS * COLUMN + step]
        computed[step] = fitted * fitted
        computed[COLUMN + step] = fitted * fitted * fitted
        computed[2 * COLUMN + step] = residual / sqrt(work.tile[WEIGHTS + step]) if weighted else residual
    _add_computed(work.linearity, work, terms, columns + 2, steps, weighted)


@workspace
def checks_workspace(columns: int) -> dict[str, Size]:
    return {
        "tile": tile_size(columns + 2),
        "centred": tile_size(columns + 2),
        "projected": projected_size(columns),
        "variance": padded_size(columns),
        "linearity": padded_size(columns + 2),
        "slot": 1,
    }


@entry(*PASS_INPUTS, writes("float64", 2), writes("float64", 2), writes("float64", 2), writes("float64"))
def add_checks(
    table: np.ndarray,
    geometry: np.ndarray,
    units: np.ndarray,
    order: np.ndarray,
    pieces: np.ndarray,
    responses: tuple[int, int],
    sums: np.ndarray,
    variance: np.ndarray,
    linearity: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add to each fit's sums and, unless their arrays are empty, to the states of two further regressions.

    `variance` has the squared residuals on the predictors. `linearity` has the residuals on the predictors
    and the square and cube of the fitted values.
    """
    _, geometry_rows, columns = geometry.shape
    weighted = table[0, KIND] != ABSENT
    work = checks_workspace(scratch, columns)
    start_tile(work.tile, columns + 2)
    for piece in range(len(pieces)):
        for response in range(responses[0], responses[1]):
            index = integers(work.slot)[0] = pieces[piece, PIECE_GROUP] * len(units) + response
            fit = span(geometry) + index * geometry_rows * columns
            if len(variance):
                load_states(work.variance, columns, span(variance), integers(work.slot), 1)
                load_states(work.linearity, columns + 2, span(linearity), integers(work.slot), 1)
            for first in range(pieces[piece, PIECE_START], pieces[piece, PIECE_END], TILE_ROWS):
                count = min(TILE_ROWS, pieces[piece, PIECE_END] - first)
                steps = steps_for(count)
                load_run(work.tile, span(table), columns - 2, response, order_in(order), first, count)
                project(work.tile, work.projected, columns, steps, weighted, fit, units[response])
                extra = work.projected + (columns - 1) * COLUMN
                _add_sequence(span(sums) + index * CHECKS, doubles(work.tile), extra, count)
                if len(variance):
                    _add_to_regressions(work, columns, steps, weighted)
            if len(variance):
                merge_lanes(work.variance, columns, span(variance) + index * state_size(columns))
                merge_lanes(work.linearity, columns + 2, span(linearity) + index * state_size(columns + 2))
