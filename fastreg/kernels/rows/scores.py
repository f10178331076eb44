"""Sums of each fit's scores, in series order, for robust errors. A later chunk continues them.

A row's scores are its residual times its coordinates.
"""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.load.columns import ABSENT, KIND
from fastreg.kernels.load.reading import load_run, order_in
from fastreg.kernels.load.tile import COLUMN, TILE_ROWS, start_tile, steps_for, tile_size
from fastreg.kernels.rows.projection import (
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
from fastreg.kernels.rows.roots import dot, fold_scores
from fastreg.kernels.simd import LANES, Span, Vec, doubles, load_some, select, span, splat, sqrt, store_some
from fastreg.kernels.workspace import Size, workspace

TOTALS_ONLY = -1
_FEW_LAGS = 23


@inner
def _slide(
    scores: Span[float], used: Span[float], count: int, seen: int, history: Span[float], width: int
) -> None:
    """Replace each used score by the sum of the last `width`. `history` has that sum, then those scores."""
    running = history[0]
    recent = history + 1
    place = seen % width
    for row in range(count):
        if used[row] > 0.0:
            running += scores[row] - recent[place]
            recent[place] = scores[row]
            scores[row] = running
            place += 1
            if place == width:  # sum afresh, or the rounding error of a spike would stay for good
                place = 0
                running = 0.0
                for index in range(width):
                    running += recent[index]
    history[0] = running


@inner
def _slide_complete(
    scores: Span[float], line: Span[float], count: int, seen: int, history: Span[float], width: int
) -> None:
    """As `_slide` for a few lags and no unused row, where summing each window afresh is quicker."""
    recent = history + 1
    for age in range(width):
        line[age] = recent[(seen + age) % width]
    for row in range(0, count, LANES):
        store_some(line + (width + row), load_some(scores + row, LANES), LANES)
    for row in range(0, count, LANES):
        moving = splat(0.0)
        for age in range(1, width + 1):
            moving += load_some(line + (row + age), LANES)
        store_some(scores + row, moving, count - row)
    for age in range(width):
        recent[(seen + count + age) % width] = line[count + age]
    history[0] = scores[count - 1]


@inner
def _multiply_by_residuals(projected: Span[Vec], terms: int, steps: int, leverage_power: int) -> None:
    extra = projected + terms * COLUMN
    for step in range(steps):
        residual, leverage = extra[RESIDUALS * COLUMN + step], extra[LEVERAGES * COLUMN + step]
        if leverage_power:
            room = select(leverage < FULL_LEVERAGE, 1.0 - leverage, np.nan)
            residual /= room if leverage_power == 2 else sqrt(room)
        for term in range(terms):
            projected[term * COLUMN + step] *= residual


@inner
def _add_by_code(
    totals: Span[float], codes: Span[int], used: Span[float], scores: Span[Vec], terms: int, count: int
) -> None:
    for row in range(count):
        own = totals + codes[row] * (1 + terms)
        own[0] += used[row]
        for term in range(terms):
            own[1 + term] += doubles(scores + term * COLUMN)[row]


@workspace
def scores_workspace(columns: int) -> dict[str, Size]:
    return {
        "tile": tile_size(columns),
        "scores": projected_size(columns),
        "line": steps_for(TILE_ROWS + _FEW_LAGS + 1),
    }


@entry(*PASS_INPUTS, INT, INT, reads("int32"), writes("float64", 3), writes("float64"))
def add_scores(
    table: np.ndarray,
    geometry: np.ndarray,
    units: np.ndarray,
    order: np.ndarray,
    pieces: np.ndarray,
    responses: tuple[int, int],
    leverage_power: int,
    lags: int,
    clusters: np.ndarray,
    sums: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add to `sums[piece, response]` the count of used rows, and then the root of the scores' products.

    With positive `lags`, the products are of moving sums of scores, which gives Bartlett's weights, and each
    term's history follows. With `TOTALS_ONLY` in their place, the scores' totals follow the count instead.
    If `clusters` has a code for each position, there is such a count and totals for each code.
    """
    _, geometry_rows, columns = geometry.shape
    terms = columns - 1
    weighted = table[0, KIND] != ABSENT
    work = scores_workspace(scratch, columns)
    start_tile(work.tile, columns)
    for piece in range(len(pieces)):
        for response in range(responses[0], responses[1]):
            fit = (
                span(geometry)
                + (pieces[piece, PIECE_GROUP] * len(units) + response) * geometry_rows * columns
            )
            own = span(sums) + (piece * len(units) + response) * sums.shape[2]
            for first in range(pieces[piece, PIECE_START], pieces[piece, PIECE_END], TILE_ROWS):
                count = min(TILE_ROWS, pieces[piece, PIECE_END] - first)
                steps = steps_for(count)
                load_run(work.tile, span(table), columns - 2, response, order_in(order), first, count)
                project(work.tile, work.scores, columns, steps, weighted, fit, units[response])
                _multiply_by_residuals(work.scores, terms, steps, leverage_power)
                if len(clusters):
                    _add_by_code(own, span(clusters) + first, doubles(work.tile), work.scores, terms, count)
                    continue
                used = dot(work.tile, work.tile, steps)
                for term in range(terms):
                    column = work.scores + term * COLUMN
                    if lags == TOTALS_ONLY:
                        own[1 + term] += dot(column, work.tile, steps)
                    elif lags:
                        history = own + (1 + terms * terms + term * (lags + 2))
                        scores, seen = doubles(column), int(own[0])
                        if used == count and lags <= _FEW_LAGS:
                            _slide_complete(scores, doubles(work.line), count, seen, history, lags + 1)
                        else:
                            _slide(scores, doubles(work.tile), count, seen, history, lags + 1)
                if lags != TOTALS_ONLY:
                    fold_scores(own + 1, work.scores, terms, steps)
                own[0] += used
