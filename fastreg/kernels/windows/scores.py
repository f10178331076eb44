"""The roots of the scores of a stretch of windows, without reading the rows that they share again.

Each window's scores are combinations of the products of the first window's coordinates and residual, taken in
pairs. So a root of those products stands for any number of rows, and is combined as if its own were rows.
"""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.load.columns import ABSENT, KIND
from fastreg.kernels.load.reading import load_run, order_in
from fastreg.kernels.load.tile import COLUMN, TILE_ROWS, ahead, start_tile, steps_for, tile_size
from fastreg.kernels.rows.projection import combine, project, projected_size
from fastreg.kernels.rows.roots import fold_scores
from fastreg.kernels.simd import LANES, Span, doubles, fma, lane_numbers, select, span, splat, staged
from fastreg.kernels.windows.stretches import FIRST, LAST, RESPONSE, WINDOWS, express, geometry_of
from fastreg.kernels.workspace import Parts, Size, workspace

# How far a call has come: two sides for each stretch, a turn for each window, and then how many rows from the
# middle on are in the shared root, and how many after those are in the fringe.
_SIDE, _TURN, _SHARED, _FRINGE = PROGRESS = range(4)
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
    """How many rows windows take one by one, before those join the shared root.

    Half as many as the root has will repay joining them. Steps go in fours, so they fill up the last four.
    """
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
def _lay_out_shared(work: Parts, pairs: int) -> None:
    """Copy the shared root to the first rows of the products."""
    for pair in range(pairs):
        column = work.products + pair * COLUMN
        column[steps_for(pairs) - 1] = splat(0.0)
        for row in range(pairs):
            doubles(column)[row] = doubles(work.shared)[row * pairs + pair]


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
    *WINDOWS, reads("int64", 2), reads("int64"), reads("int64", 2), INT, writes("int64"),
    writes("float64", 4), writes("float64"),
)  # fmt: skip
def add_stretches(
    geometry: np.ndarray,
    units: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    targets: np.ndarray,
    table: np.ndarray,
    order: np.ndarray,
    stretches: np.ndarray,
    allowance: int,
    progress: np.ndarray,
    roots: np.ndarray,
    scratch: np.ndarray,
) -> bool:
    """Take each window's scores into `roots[target, response]`.

    The middle of a stretch is the start of its last window, which all the others reach. The rows on the side
    after it are taken from the first window on, and those before it from the last window back, so that shared
    rows are only ever added.

    False if it has spent its `allowance` of products. It then goes on from `progress`, which starts as zeros,
    and needs the same scratch.
    """
    terms = geometry.shape[2] - 1
    pairs = pair_count(terms)
    work = stretch_workspace(scratch, terms)
    start_tile(work.tile, terms + 1)
    side, turn, shared, fringe = progress[_SIDE], progress[_TURN], progress[_SHARED], progress[_FRINGE]
    while side < 2 * len(stretches) and allowance > 0:
        stretch = span(stretches) + side // 2 * stretches.shape[1]
        is_back = side % 2 == 1
        response = stretch[RESPONSE]
        first = geometry_of(geometry, targets[stretch[FIRST]] * len(units) + response)
        source = (span(table), order_in(order), terms, response, units[response], first)
        middle = starts[stretch[LAST]]
        most = middle - starts[stretch[FIRST]] if is_back else ends[stretch[LAST]] - middle
        window = stretch[LAST] - turn if is_back else stretch[FIRST] + turn
        rows = middle - starts[window] if is_back else ends[window] - middle
        if rows > shared + fringe:
            for slot in range(0 if shared else steps_for(pairs * pairs)):
                work.shared[slot] = splat(0.0)
            count = min(rows - shared, TILE_ROWS)
            _load_products(work, source, middle - shared - count if is_back else middle + shared, count, 0)
            fold_scores(doubles(work.shared), work.products, pairs, steps_for(count))
            shared, fringe = shared + count, 0
            allowance -= count * pairs * pairs
            if shared < rows:
                continue
            _lay_out_shared(work, pairs)
            fringe = min(_fringe_rows(pairs), most - shared)
            if fringe:
                start = middle - shared - fringe if is_back else middle + shared
                _load_products(work, source, start, fringe, steps_for(pairs))
        if rows:
            fit = targets[window] * len(units) + response
            express(doubles(work.change), geometry_of(geometry, fit), first, terms + 1, units[response])
            start = fringe - (rows - shared) if is_back else 0
            _add_to_window(work, span(roots) + fit * terms * terms, terms, start, start + rows - shared)
            allowance -= (pairs + fringe) * pairs
        turn += 1
        if turn > stretch[LAST] - stretch[FIRST] or not most:
            side, turn, shared, fringe = side + 1, 0, 0, 0
    progress[_SIDE], progress[_TURN], progress[_SHARED], progress[_FRINGE] = side, turn, shared, fringe
    return bool(side == 2 * len(stretches))
