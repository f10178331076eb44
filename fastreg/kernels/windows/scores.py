"""The roots of the scores of a stretch of windows, without reading the rows that they share again.

Each window's scores are combinations of the products of the first window's coordinates and residual, taken in
pairs. So a root of those products stands for any number of rows, and is combined as if its own were rows.
"""

import numpy as np

from fastreg.kernels.jit import entry, inner, reads, writes
from fastreg.kernels.load.columns import ABSENT, KIND
from fastreg.kernels.load.reading import load_run, order_in
from fastreg.kernels.load.tile import COLUMN, TILE_ROWS, ahead, start_tile, steps_for, tile_size
from fastreg.kernels.rows.projection import combine, project, projected_size
from fastreg.kernels.rows.roots import fold_scores
from fastreg.kernels.simd import LANES, Span, doubles, fma, lane_numbers, select, span, splat, staged
from fastreg.kernels.windows.stretches import WINDOWS, express, geometry_of
from fastreg.kernels.workspace import Parts, Size, workspace

# The table of columns, the order, the count of terms, the response, its unit and the first window's geometry.
_Source = tuple[Span[int], Span[int], int, int, float, Span[float]]


@staged
def pair_count(terms: int) -> int:
    """Of the coordinates and the residual, except for the residual with itself."""
    return terms * (terms + 3) >> 1


@workspace
def stretch_workspace(terms: int) -> dict[str, Size]:
    return {
        "tile": tile_size(terms + 1),
        "projected": projected_size(terms + 1),
        "products": pair_count(terms) * COLUMN,  # the shared root's rows, and then the fringe's
        "shared": steps_for(pair_count(terms) * pair_count(terms)),
        "change": steps_for((terms + 1) * (terms + 1)),
    }


@inner
def _fringe_rows(pairs: int) -> int:
    """How many rows windows take one by one, before those join the shared root. Steps go in fours."""
    shared_steps = steps_for(pairs)
    steps = (shared_steps + max(shared_steps // 2, 3) + 3) // 4 * 4
    return (steps - shared_steps) * LANES


@inner
def _pair(one: int, other: int) -> int:
    later = max(one, other)
    return later * (later + 1) // 2 + min(one, other)


@inner
def _load_products(work: Parts, source: _Source, start: int, count: int, first_step: int) -> None:
    table, order, terms, response, unit, first = source
    steps = steps_for(count)
    load_run(work.tile, table, terms - 1, response, order, start, count)
    project(work.tile, work.projected, terms + 1, steps, table[KIND] != ABSENT, first, unit)
    for term in range(terms):
        for other in range(term, terms + 1):
            products = work.products + (_pair(term, other) * COLUMN + first_step)
            for step in range(steps):
                products[step] = work.projected[term * COLUMN + step] * work.projected[other * COLUMN + step]


@inner
def _share_rows(work: Parts, source: _Source, start: int, end: int) -> None:
    """Take some rows into the shared root, and lay that out as the first rows of the products."""
    pairs = pair_count(source[2])
    shared = doubles(work.shared)
    for first in range(start, end, TILE_ROWS):
        count = min(TILE_ROWS, end - first)
        _load_products(work, source, first, count, 0)
        fold_scores(shared, work.products, pairs, steps_for(count))
    for pair in range(pairs):
        column = work.products + pair * COLUMN
        column[steps_for(pairs) - 1] = splat(0.0)
        for row in range(pairs):
            doubles(column)[row] = shared[row * pairs + pair]


@inner
def _add_to_window(work: Parts, root: Span[float], terms: int, start: int, end: int) -> None:
    """Take the shared rows, and a range of the fringe's, into the root of the window that was expressed."""
    change = doubles(work.change)
    residual = change + terms * (terms + 1)
    scores = work.projected
    shared_steps = steps_for(pair_count(terms))
    steps = shared_steps + steps_for(end)
    for term in range(terms):
        column = scores + term * COLUMN
        for step in range(0, steps, 4):
            first = second = third = fourth = splat(0.0)
            for other in range(terms + 1):
                multiple = splat(residual[other])
                products = work.products + (_pair(term, other) * COLUMN + step)
                first = fma(multiple, products[0], first)
                second = fma(multiple, products[1], second)
                third = fma(multiple, products[2], third)
                fourth = fma(multiple, products[3], fourth)
            column[step], column[step + 1], column[step + 2], column[step + 3] = first, second, third, fourth
        for step in range(shared_steps, steps):
            rows = lane_numbers() + (step - shared_steps) * LANES
            column[step] = select((rows >= start) & (rows < end), column[step], 0.0)
    for term in range(terms - 1, -1, -1):  # from the last, since each is made from those before it
        combine(scores, term, change + term * (terms + 1), ahead(work.tile), steps)
    fold_scores(root, scores, terms, steps)


@entry(
    *WINDOWS, reads("int64", 2), reads("int64"), reads("int64", 2), writes("float64", 4), writes("float64")
)  # fmt: skip
def add_stretches(
    geometry: np.ndarray,
    units: np.ndarray,
    response: int,
    starts: np.ndarray,
    ends: np.ndarray,
    targets: np.ndarray,
    table: np.ndarray,
    order: np.ndarray,
    stretches: np.ndarray,
    roots: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Take each window's scores into `roots[target, response]`.

    All windows of a stretch reach the start of its last. The rows after that are taken from the first window
    onwards, and those before it from the last window back, so that shared rows are only ever added.
    """
    terms = geometry.shape[2] - 1
    pairs = pair_count(terms)
    work = stretch_workspace(scratch, terms)
    start_tile(work.tile, terms + 1)
    for stretch in range(len(stretches)):
        first_window, last_window = stretches[stretch, 0], stretches[stretch, 1]
        first = geometry_of(geometry, targets[first_window] * len(units) + response)
        source = (span(table), order_in(order), terms, response, units[response], first)
        middle = starts[last_window]
        for is_back in range(2):
            for slot in range(steps_for(pairs * pairs)):
                work.shared[slot] = splat(0.0)
            most = middle - starts[first_window] if is_back else ends[last_window] - middle
            shared = fringe = 0  # how many rows each holds, counted from the middle
            for turn in range(last_window + 1 - first_window):
                window = last_window - turn if is_back else first_window + turn
                rows = middle - starts[window] if is_back else ends[window] - middle
                if not rows:
                    continue
                if rows > shared + fringe:
                    start = middle - rows if is_back else middle + shared
                    _share_rows(work, source, start, start + rows - shared)
                    shared, fringe = rows, min(_fringe_rows(pairs), most - rows)
                    if fringe:
                        start = middle - rows - fringe if is_back else middle + rows
                        _load_products(work, source, start, fringe, steps_for(pairs))
                fit = targets[window] * len(units) + response
                express(doubles(work.change), geometry_of(geometry, fit), first, terms + 1, units[response])
                start = fringe - (rows - shared) if is_back else 0
                _add_to_window(work, span(roots) + fit * terms * terms, terms, start, start + rows - shared)
