"""What is left of each row once its cells' means are taken out.

Here a vector holds one row's variables, so that a cell's means are one load and its totals one store.
"""

import numpy as np

from fastreg.kernels.jit import entry, inner, reads, writes
from fastreg.kernels.load.columns import ABSENT, KIND, RANGE
from fastreg.kernels.load.reading import load_run, no_order
from fastreg.kernels.load.tile import (
    COLUMN,
    FINE_DIGITS,
    HAS_FINE,
    TILE_ROWS,
    WEIGHTS,
    ahead,
    start_tile,
    steps_for,
    tile_size,
)
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    doubles,
    fma,
    lane,
    leading,
    load_some,
    pair,
    prefetch,
    select,
    span,
    splat,
    store_some,
    transpose,
    vecs,
    wide,
)
from fastreg.kernels.workspace import Parts, Size, workspace


@inner
def _turn_step(work: Parts, step: int, first: int, loaded: int, variables: int) -> None:
    """Make a vector of each row in one step, from its `first` variable on. A 1 follows the last."""
    has_fine = False
    for index in range(LANES):
        work.values[index] = splat(first + index == variables)
        work.fine[index] = splat(0.0)
        if first + index < loaded:
            column = work.tile + (1 + first + index) * COLUMN
            prefetch(ahead(column)[step])
            work.values[index] = column[step]
            if lane(column[HAS_FINE], 0) > 0.0:
                work.fine[index] = column[FINE_DIGITS + step]
                has_fine = True
    transpose(work.values)
    if has_fine:
        transpose(work.fine)


@inner
def _note_weights(tile: Span[Vec], steps: int, weighted: bool) -> None:
    """Replace the marks of the used rows by their weights."""
    for step in range(steps if weighted else 0):
        tile[step] = select(tile[step] > 0.0, tile[WEIGHTS + step], 0.0)


@workspace
def remainders_workspace(columns: int) -> dict[str, Size]:
    return {"tile": tile_size(columns), "values": LANES, "fine": LANES}


@entry(
    reads("int64", 2), reads("int32", 2), reads("float64", 3), RANGE, RANGE, writes("float64", 3),
    writes("float64", 2), writes("float64", 3), writes("float64"),
)  # fmt: skip
def take_out_means(
    table: np.ndarray,
    cells: np.ndarray,
    means: np.ndarray,
    rows: tuple[int, int],
    responses: tuple[int, int],
    remainders: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Subtract in double-double, so that a huge mean costs no digits. A row whose cell is -1 is left NaN.

    `cells` is shaped (effect, row), and `means` as `pool_cells` writes it. Of the outputs, those that are not
    empty are filled: `remainders` (response, row, variable), `weights` (response, row) with 0 for an unused
    row, and `totals` (response, cell, value), which gain the weighted remainders and then the weights.
    """
    effects, n_rows = cells.shape
    _, n_cells, width = means.shape
    variables = width // 2
    loaded = variables if len(table) > variables else variables - 1  # new rows have no response
    vectors = totals.shape[2] // LANES
    work = remainders_workspace(scratch, variables + 1)
    start_tile(work.tile, variables + 1)
    row_weights = doubles(work.tile)
    for response in range(responses[0], responses[1]):
        own_means = span(means) + response * n_cells * width
        own_totals = vecs(span(totals)) + response * n_cells * vectors
        chosen = response if loaded == variables else ~response
        for start in range(rows[0], rows[1], TILE_ROWS):
            count = min(TILE_ROWS, rows[1] - start)
            load_run(work.tile, span(table), variables - 1, chosen, no_order(), start, count)
            _note_weights(work.tile, steps_for(count), table[0, KIND] != ABSENT)
            for index in range(count if len(weights) else 0):
                span(weights)[response * n_rows + start + index] = row_weights[index]
            for first in range(0, variables + (vectors > 0), LANES):
                left = variables - first
                for step in range(steps_for(count)):
                    _turn_step(work, step, first, loaded, variables)
                    for index in range(min(LANES, count - step * LANES)):
                        row = start + step * LANES + index
                        exact = pair(work.values[index], work.fine[index])
                        is_placed = True
                        for effect in range(effects):
                            cell = span(cells)[effect * n_rows + row]
                            if cell < 0:
                                exact = wide(np.nan)
                                is_placed = False
                                break
                            mean = own_means + (cell * width + first)
                            exact -= pair(load_some(mean, left), load_some(mean + variables, left))
                        remainder = leading(exact)
                        if len(remainders):
                            place = (response * n_rows + row) * variables + first
                            store_some(span(remainders) + place, remainder, left)
                        weight = row_weights[row - start]
                        if vectors and is_placed and weight > 0.0:
                            for effect in range(effects):
                                place = span(cells)[effect * n_rows + row] * vectors + first // LANES
                                own_totals[place] = fma(remainder, weight, own_totals[place])
