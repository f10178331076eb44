"""What is left of each row once its strata's means are taken out.

Here a vector holds one row's variables, so that a stratum's means are one load and its totals one store.
"""

import numpy as np

from fastreg.kernels.jit import entry, inner, reads, writes
from fastreg.kernels.load.columns import ABSENT, KIND, RANGE
from fastreg.kernels.load.reading import load_run, no_order
from fastreg.kernels.load.tile import (
    COLUMN,
    FINE_DIGITS,
    HAS_FINE,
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
    loose_sum,
    pair,
    prefetch,
    select,
    span,
    splat,
    store_some,
    trailing,
    transpose,
    vecs,
)
from fastreg.kernels.workspace import Parts, Size, workspace

_ROWS = 128  # at a time; as vectors they take twice the room of a tile


@inner
def _turn_rows(rows: Span[Vec], columns: Span[Vec], count: int, one_at: int, steps: int) -> None:
    """Make a vector of each row of some columns, with a 1 in lane `one_at` and zeros in the other lanes."""
    for step in range(steps):
        square = rows + step * LANES
        for index in range(LANES):
            square[index] = columns[index * COLUMN + step] if index < count else splat(index == one_at)
        transpose(square)


@inner
def _turn_fine_digits(work: Parts, columns: Span[Vec], count: int, steps: int) -> bool:
    """False, with nothing done, if no column has any."""
    has_fine = False
    for index in range(count):
        has_fine |= lane(columns[index * COLUMN + HAS_FINE], 0) > 0.0
    for index in range(count if has_fine else 0):
        column = columns + index * COLUMN
        for step in range(steps):
            column[FINE_DIGITS + step] = select(column[HAS_FINE] > 0.0, column[FINE_DIGITS + step], 0.0)
    if has_fine:
        _turn_rows(work.fine, columns + FINE_DIGITS, count, -1, steps)
    return has_fine


@inner
def _subtract_strata(
    work: Parts, has_fine: bool, strata: Span, count: int, means: Span[float], width: int, left: int
) -> None:
    """Take one effect's means off the rows, and keep what rounding loses among the fine digits."""
    for row in range(count):
        stratum = strata[row]
        mean = means + max(stratum, 0) * width
        known = pair(work.values[row], work.fine[row] if has_fine else splat(0.0))
        exact = loose_sum(known, -pair(load_some(mean, left), load_some(mean + (width >> 1), left)))
        work.values[row] = leading(exact) if stratum >= 0 else splat(np.nan)
        work.fine[row] = trailing(exact)


@inner
def _add_to_strata(
    rows: Span[Vec], weights: Span[float], strata: Span, count: int, totals: Span[Vec], vectors: int
) -> None:
    for row in range(count):
        if weights[row] > 0.0 and strata[row] >= 0:
            place = strata[row] * vectors
            totals[place] = fma(rows[row], weights[row], totals[place])


@inner
def _note_weights(tile: Span[Vec], steps: int, weighted: bool) -> None:
    """Replace the marks of the used rows by their weights."""
    for step in range(steps if weighted else 0):
        tile[step] = select(tile[step] > 0.0, tile[WEIGHTS + step], 0.0)


@workspace
def remainders_workspace(columns: int) -> dict[str, Size]:
    return {"tile": tile_size(columns), "values": _ROWS, "fine": _ROWS}


@entry(
    reads("int64", 2), reads("int32", 2), reads("float64", 3), RANGE, RANGE, writes("float64", 3),
    writes("float64", 2), writes("float64", 3), writes("float64"),
)  # fmt: skip
def take_out_means(
    table: np.ndarray,
    strata: np.ndarray,
    means: np.ndarray,
    rows: tuple[int, int],
    responses: tuple[int, int],
    remainders: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Subtract in double-double, so that a huge mean costs no digits. A row whose stratum is -1 is left NaN.

    `strata` is shaped (effect, row), and `means` as `pool_strata` writes it. Of the outputs, those that are
    not empty are filled: `remainders` (response, row, variable), `weights` (response, row) with 0 for an
    unused row, and `totals` (response, stratum, value), which gain the weighted remainders and then the
    weights.
    """
    effects, n_rows = strata.shape
    _, n_strata, width = means.shape
    variables = width // 2
    loaded = variables if len(table) > variables else variables - 1  # new rows have no response
    vectors = totals.shape[2] // LANES
    work = remainders_workspace(scratch, variables + 1)
    start_tile(work.tile, variables + 1)
    row_weights = doubles(work.tile)
    for response in range(responses[0], responses[1]):
        own_means = span(means) + response * n_strata * width
        own_totals = vecs(span(totals)) + response * n_strata * vectors
        chosen = response if loaded == variables else ~response
        for start in range(rows[0], rows[1], _ROWS):
            count = min(_ROWS, rows[1] - start)
            steps = steps_for(count)
            load_run(work.tile, span(table), variables - 1, chosen, no_order(), start, count)
            _note_weights(work.tile, steps, table[0, KIND] != ABSENT)
            for index in range(count if len(weights) else 0):
                span(weights)[response * n_rows + start + index] = row_weights[index]
            for first in range(0, variables + (vectors > 0), LANES):
                left = variables - first
                columns = work.tile + (1 + first) * COLUMN
                present = min(loaded - first, LANES)
                for index in range(present):
                    for step in range(steps):
                        prefetch(ahead(columns + index * COLUMN)[step])
                _turn_rows(work.values, columns, present, left, steps)
                has_fine = _turn_fine_digits(work, columns, present, steps)
                for effect in range(effects):
                    own_strata = span(strata) + (effect * n_rows + start)
                    _subtract_strata(
                        work, has_fine or effect > 0, own_strata, count, own_means + first, width, left
                    )
                for row in range(count if len(remainders) else 0):
                    place = (response * n_rows + start + row) * variables + first
                    store_some(span(remainders) + place, work.values[row], left)
                for effect in range(effects if vectors else 0):
                    own_strata = span(strata) + (effect * n_rows + start)
                    _add_to_strata(
                        work.values, row_weights, own_strata, count, own_totals + first // LANES, vectors
                    )
