"""Sums over each fit's residuals, in row order, for robust errors and for checking assumptions.

Residuals are scaled to a weighted sum of squares of one, and predictors are in the fit's orthonormal
coordinates, so plain float64 sums are accurate. Every sum can be continued with a later chunk of rows.
"""

import numpy as np

from fastreg.kernels.columns import ABSENT, KIND
from fastreg.kernels.details import EFFECT, SLACK
from fastreg.kernels.evaluate import along_basis, centre_step
from fastreg.kernels.jit import BOOL, INT, entry, inner, linked, reads, writes
from fastreg.kernels.loading import load_run, order_in
from fastreg.kernels.roots import dot, fold_scores
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    doubles,
    fma,
    integers,
    select,
    span,
    splat,
    sqrt,
    staged,
)
from fastreg.kernels.state import aligned, copy, load_states, merge_lanes, padded_size, state_size
from fastreg.kernels.tile import COLUMN, HAS_FINE, STEPS, WEIGHTS, new_tile, tile_size
from fastreg.kernels.update import add_tile

_HEIGHT = STEPS * LANES
# After the coordinates, times the root of the weight, a projected tile has these columns.
_RESIDUAL, _LEVERAGE, _FITTED = range(3)
# Leverage this close to 1 means that the row is fitted exactly, whatever its response.
FULL_LEVERAGE = 1 - 1e-10


@linked
def _project(
    tile: Span[Vec],
    projected: Span[Vec],
    columns: int,
    steps: int,
    weighted: bool,
    geometry: Span[float],
    unit: float,
) -> None:
    """Fill `projected` from a loaded tile, with zeros in the unused rows."""
    last = columns - 1
    z = projected + (last + 3) * COLUMN
    offsets, extra = integers(z + columns), projected + last * COLUMN
    offsets[0], per_norm = 0, 1.0 / (geometry[EFFECT * columns + last] * unit)
    for step in range(steps):
        centre_step(tile, step, columns, columns, geometry, offsets, False, z)
        used = tile[step] > 0.0
        root = sqrt(select(used, tile[WEIGHTS + step], 0.0)) if weighted else splat(1.0)
        leverage, fitted = splat(0.0), splat(0.0)
        for row in range(last):
            value = splat(0.0)
            if geometry[SLACK * columns + row] < 0.0:
                value = select(used, along_basis(z, row, row + 1, columns, geometry, offsets, False), 0.0)
            projected[row * COLUMN + step] = value * root
            leverage = fma(value * root, value * root, leverage)
            fitted = fma(value, geometry[EFFECT * columns + row] if row else 0.0, fitted)
        residual = along_basis(z, last, columns, columns, geometry, offsets, False)
        extra[_RESIDUAL * COLUMN + step] = select(used, residual * root * per_norm, 0.0)
        extra[_LEVERAGE * COLUMN + step] = leverage
        extra[_FITTED * COLUMN + step] = fitted * (
            per_norm * unit
        )  # about its mean, if there is an intercept


@inner
def _slide(
    scores: Span[float], used: Span[float], count: int, seen: int, history: Span[float], width: int
) -> None:
    """Replace each used score by the sum of the last `width`. `history` has that sum, then those scores."""
    running, place = history[0], seen % width
    for row in range(count):
        if used[row] > 0.0:
            running += scores[row] - history[1 + place]
            history[1 + place], scores[row] = scores[row], running
            place += 1
            if place == width:  # sum afresh, or the rounding error of a spike would stay for good
                place, running = 0, 0.0
                for index in range(width):
                    running += history[1 + index]
    history[0] = running


@staged
def _room(columns: int) -> int:
    """For a projected tile, and the one step that is being projected."""
    return tile_size(columns + 3) + columns


def residuals_scratch(columns: int) -> int:
    return 3 * _room(columns) + 2 * padded_size(columns + 2) + 1


_SEGMENTS = (
    reads("int64", 2), INT, INT, INT, reads("int64"), reads("int64"), reads("int64"), reads("int64"),
    reads("float64", 2), reads("float64"),
)  # fmt: skip


@entry(*_SEGMENTS, INT, INT, BOOL, writes("float64", 2), writes("float64"))
def add_scores(
    table: np.ndarray,
    predictors: int,
    first_response: int,
    end_response: int,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    groups: np.ndarray,
    geometry: np.ndarray,
    units: np.ndarray,
    leverage_power: int,
    lags: int,
    totals_only: bool,
    sums: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add to `sums[segment, response]` the used rows, then the scores' totals or the root of their products.

    With `lags` the products are of moving sums of scores, which gives Bartlett's weights,
    and each term's history follows.
    """
    columns, terms, responses = predictors + 2, predictors + 1, len(table) - predictors - 1
    tile, scores = new_tile(aligned(scratch), columns), aligned(scratch) + tile_size(columns)
    extra = scores + terms * COLUMN
    for segment in range(len(starts)):
        for response in range(first_response, end_response):
            fit = span(geometry) + (groups[segment] * responses + response) * geometry.shape[1]
            own = span(sums) + (segment * responses + response) * sums.shape[1]
            for first in range(starts[segment], ends[segment], _HEIGHT):
                count = min(_HEIGHT, ends[segment] - first)
                steps = (count + LANES - 1) // LANES
                load_run(tile, span(table), predictors, response, order_in(order), first, count)
                _project(
                    tile,
                    scores,
                    columns,
                    steps,
                    table[0, KIND] != ABSENT,
                    fit,
                    units[response],
                )
                for step in range(steps):
                    residual, leverage = extra[_RESIDUAL * COLUMN + step], extra[_LEVERAGE * COLUMN + step]
                    if leverage_power:
                        room = select(leverage < FULL_LEVERAGE, 1.0 - leverage, np.nan)
                        residual /= room if leverage_power == 2 else sqrt(room)
                    for term in range(terms):
                        scores[term * COLUMN + step] *= residual
                for term in range(terms):
                    column = scores + term * COLUMN
                    if lags:
                        history = own + (1 + terms * terms + term * (lags + 2))
                        _slide(doubles(column), doubles(tile), count, int(own[0]), history, lags + 1)
                    if totals_only:
                        own[1 + term] += dot(column, tile, steps)
                if not totals_only:
                    fold_scores(own + 1, scores, terms, steps)
                own[0] += dot(tile, tile, steps)


# What `add_checks` sums. POWERS is the first of four, taken about the FIRST residual.
SEEN, FIRST, PREVIOUS, DIFFERENCES, LAGGED, OUTLIERS, POWERS = range(7)
CHECKS = POWERS + 4


@inner
def _add_sequence(sums: Span[float], used: Span[float], extra: Span[Vec], count: int, freedom: float) -> None:
    residuals, leverages = doubles(extra + _RESIDUAL * COLUMN), doubles(extra + _LEVERAGE * COLUMN)
    seen, pivot, previous = sums[SEEN], sums[FIRST], sums[PREVIOUS]
    differences = lagged = outliers = first = second = third = fourth = 0.0
    for row in range(count):
        if used[row] > 0.0:
            residual = residuals[row]
            if seen:
                differences += (residual - previous) * (residual - previous)
                lagged += residual * previous
            else:
                pivot = residual
            seen, previous, value = seen + 1, residual, residual - pivot
            square = value * value
            first, second = first + value, second + square
            third, fourth = third + square * value, fourth + square * square
            outliers += (residual * residual * freedom > 9 * (1 - leverages[row])) & (
                leverages[row] < FULL_LEVERAGE
            )
    sums[SEEN], sums[FIRST], sums[PREVIOUS] = seen, pivot, previous
    for index, value in enumerate((differences, lagged, outliers, first, second, third, fourth)):
        sums[DIFFERENCES + index] += value


@inner
def _add_auxiliary(
    state: Span[Vec], tile: Span[Vec], spare: Span[Vec], first: int, columns: int, steps: int, weighted: bool
) -> None:
    """Add a tile to an auxiliary regression. Its columns from `first` on were computed, not loaded."""
    for index in range(first, columns):
        tile[index * COLUMN + HAS_FINE] = splat(0.0)
    copy(spare, tile, steps)
    add_tile(state, tile, spare, columns, steps, True, weighted)


@entry(
    *_SEGMENTS,
    reads("float64"),
    writes("float64", 2),
    writes("float64", 2),
    writes("float64", 2),
    writes("float64"),
)
def add_checks(
    table: np.ndarray,
    predictors: int,
    first_response: int,
    end_response: int,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    groups: np.ndarray,
    geometry: np.ndarray,
    units: np.ndarray,
    freedom: np.ndarray,
    sums: np.ndarray,
    variance_states: np.ndarray,
    linearity_states: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add to each fit's sums and, unless their arrays are empty, to the states of two further regressions:

    the squared residuals on the predictors, and the residuals on the predictors and the square and cube of
    the fitted values.
    """
    columns, terms, responses = predictors + 2, predictors + 1, len(table) - predictors - 1
    weighted, auxiliary = table[0, KIND] != ABSENT, len(variance_states) > 0
    memory, room = aligned(scratch), _room(columns)
    tile, projected, spare = new_tile(memory, columns + 2), memory + room, memory + 2 * room
    variance, linearity = memory + 3 * room, memory + (3 * room + padded_size(columns))
    slot = integers(linearity + padded_size(columns + 2))
    extra, added = projected + terms * COLUMN, tile + terms * COLUMN
    for segment in range(len(starts)):
        for response in range(first_response, end_response):
            index = slot[0] = groups[segment] * responses + response
            fit = span(geometry) + index * geometry.shape[1]
            if auxiliary:
                load_states(variance, columns, span(variance_states), slot, 1)
                load_states(linearity, columns + 2, span(linearity_states), slot, 1)
            for first in range(starts[segment], ends[segment], _HEIGHT):
                count = min(_HEIGHT, ends[segment] - first)
                steps = (count + LANES - 1) // LANES
                load_run(tile, span(table), predictors, response, order_in(order), first, count)
                _project(tile, projected, columns, steps, weighted, fit, units[response])
                _add_sequence(span(sums) + index * CHECKS, doubles(tile), extra, count, freedom[index])
                if not auxiliary:
                    continue
                for step in range(steps):
                    added[step] = extra[_RESIDUAL * COLUMN + step] * extra[_RESIDUAL * COLUMN + step]
                _add_auxiliary(variance, tile, spare, terms, columns, steps, False)
                for step in range(steps):
                    fitted, residual = extra[_FITTED * COLUMN + step], extra[_RESIDUAL * COLUMN + step]
                    added[step], added[COLUMN + step] = fitted * fitted, fitted * fitted * fitted
                    added[2 * COLUMN + step] = residual / sqrt(tile[WEIGHTS + step]) if weighted else residual
                _add_auxiliary(linearity, tile, spare, terms, columns + 2, steps, weighted)
            if auxiliary:
                merge_lanes(variance, columns, span(variance_states) + index * state_size(columns))
                merge_lanes(linearity, columns + 2, span(linearity_states) + index * state_size(columns + 2))
