"""States for many responses that share their predictors, one response in each lane.

The predictors' sums are taken once for each tile of rows, and each strip of responses borrows them, less the
rows that it is missing. Where that could cost digits, the strip takes its own sums over its own rows.
"""

import numpy as np

from fastreg.kernels.borrowing import borrow, count_gaps, follow, note_present, restart, sum_missing, unlike
from fastreg.kernels.columns import ABSENT, KIND, adjacent_columns, column_of
from fastreg.kernels.direct import compact, settle, try_direct
from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.loading import SCATTERED, load_tile, order_in
from fastreg.kernels.products import BLOCK, add_products
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    address,
    any_lane,
    as_bytes,
    bits,
    integers,
    is_nan,
    select,
    span,
    splat,
    whole_numbers,
    wides,
)
from fastreg.kernels.state import (
    aligned,
    clear,
    copy,
    padded_size,
    products,
    state_size,
    store_lanes,
)
from fastreg.kernels.strips import expect_strip, locate_strip
from fastreg.kernels.tile import (
    BOUND,
    COLUMN,
    HAS_FINE,
    MAX_STEPS,
    ahead,
    exclude_gaps,
    listed_rows,
    new_tile,
    read_digest,
    scan,
    tile_size,
)
from fastreg.kernels.update import add_tile, centre

# Notes after a strip's state: a bound on its last tile's shifted values (NaN: none), and its gaps so far.
_GUESS, _GAPPY = 0, 1


@inner
def _load_predictors(
    tile: Span[Vec],
    table: Span[int],
    predictors: int,
    order: Span[int],
    first: int,
    steps: int,
    rows: Span[int],
) -> bool:
    """Put the same rows in every lane, and list them once each in `rows`."""
    for step in range(steps):
        rows[step] = order[first + step] if address(order) else first + step
        bits(listed_rows(tile))[step] = whole_numbers(splat(rows[step]))
    return load_tile(tile, table, predictors, -1, SCATTERED, steps * LANES, splat(steps), SCATTERED)


@inner
def _can_borrow(
    state: Span[Vec], shared: Span[Vec], columns: int, gaps: Vec, steps: int, weighted: bool
) -> bool:
    """Whether the shared sums serve, given each lane's gaps in this tile."""
    notes, present = state + state_size(columns), gaps < steps
    notes[_GAPPY] += gaps
    if not any_lane(notes[_GAPPY] > 0.0):
        return True
    return not (weighted or _crowded(gaps, steps) or any_lane(present & unlike(state, shared, columns - 1)))


@inner
def _crowded(gaps: Vec, steps: int) -> bool:
    """So many gaps that taking them out would cost more than a strip's own sums."""
    return any_lane((gaps > 0.4 * steps) & (gaps < steps))


@inner
def _add_strip(
    state: Span[Vec],
    shared: Span[Vec],
    tiles: Span[Vec],
    columns: int,
    memory: Span,
    stride: int,
    steps: int,
    masked: bool,
    weighted: bool,
) -> None:
    """`tiles` has the predictors as loaded, the same centred, and a spare. More scratch follows `shared`."""
    last, room, size = columns - 1, tile_size(columns), padded_size(columns)
    centred, spare, column = tiles + room, tiles + 2 * room, tiles + last * COLUMN
    missing, sums, flags = shared + size, wides(shared + 2 * size), as_bytes(shared + 3 * size)
    notes, result, gaps = state + state_size(columns), centred + last * COLUMN, splat(0.0)

    guess = notes[_GUESS]
    direct = columns <= BLOCK and not (
        masked or weighted or any_lane(is_nan(guess) | (column[HAS_FINE] > 0.0))
    )
    if direct and try_direct(state, sums, centred, last, memory, stride, steps, guess, ahead(column), flags):
        gaps = count_gaps(flags, steps)
    else:
        direct = False
        if scan(column, memory, stride, steps):
            note_present(flags, column, steps)
            gaps = count_gaps(flags, steps)

    if not _can_borrow(state, shared, columns, gaps, steps, weighted):
        if direct:
            scan(column, memory, stride, steps)
        exclude_gaps(spare, tiles, column, steps)
        add_tile(state, tiles, spare, columns, steps, True, weighted)
        notes[_GUESS] = splat(np.nan) if _crowded(gaps, steps) else spare[last * COLUMN + BOUND]
        return

    present, own_rows = gaps < steps, any_lane(gaps > 0.0)
    follow(state, shared, columns, present)
    if direct:
        for index in range(columns):
            products(state, last)[index] += sums[index]
    else:
        if own_rows:
            exclude_gaps(spare, tiles, column, steps)
        centre(
            state,
            columns,
            last,
            column,
            result,
            spare if own_rows else centred,
            steps,
            masked | own_rows,
            weighted,
        )
        add_products(state, centred, tiles, weighted, last, columns, steps)
        notes[_GUESS] = result[BOUND]
    partly = any_lane(present & (gaps > 0.0))
    if partly:
        sum_missing(missing, centred, spare, last, flags, steps, select(present, gaps, 0.0))
    borrow(state, shared, missing, last, present, partly)
    if direct:  # last, as moving to a new shift needs the predictors' sums over the same rows
        notes[_GUESS] = settle(state, columns, last, result)


def responses_scratch(columns: int, responses: int) -> int:
    return 3 * tile_size(columns) + (responses // LANES + 5) * padded_size(columns) + MAX_STEPS + 1


@entry(
    reads("int64", 2), INT, INT, INT, reads("int64"), reads("int64"), reads("int64"), writes("float64", 2),
    writes("float64"),
)  # fmt: skip
def add_responses(
    table: np.ndarray,
    predictors: int,
    first_response: int,
    count: int,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    states: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Write the states of each segment for `count` of the responses. Returns a digest of the rows read."""
    columns, last, responses = predictors + 2, predictors + 1, len(table) - predictors - 1
    size, weighted, strips = padded_size(columns), table[0, KIND] != ABSENT, (count + LANES - 1) // LANES
    memory, room, sources = (
        aligned(scratch),
        tile_size(columns),
        column_of(span(table), last + first_response),
    )
    tiles, centred = new_tile(memory, columns), new_tile(memory + room, columns)
    new_tile(memory + 2 * room, columns)
    shared, column = memory + 3 * room, tiles + last * COLUMN
    strip_states, rows = shared + 4 * size, integers(shared + (4 + strips) * size)
    by_rows = adjacent_columns(sources, count) == count

    for segment in range(len(starts)):
        clear(shared, last)
        for strip in range(strips):
            state = strip_states + strip * size
            clear(state, columns)
            state[state_size(columns) + _GUESS], state[state_size(columns) + _GAPPY] = (
                splat(np.nan),
                splat(0.0),
            )
        for first in range(starts[segment], ends[segment], MAX_STEPS):
            steps, start = min(MAX_STEPS, ends[segment] - first), SCATTERED if len(order) else first
            masked = _load_predictors(tiles, span(table), predictors, order_in(order), first, steps, rows)
            copy(centred, tiles, steps)
            restart(shared, last)
            add_tile(shared, tiles, centred, last, steps, masked, weighted)
            if not weighted:
                compact(centred, last, steps)
            for strip in range(strips):
                source, width = column_of(sources, strip * LANES), min(LANES, count - strip * LANES)
                if start != SCATTERED:
                    expect_strip(column, sources, count, strip, first, by_rows)
                values, stride = locate_strip(column, source, width, by_rows, start, rows, steps)
                _add_strip(
                    strip_states + strip * size,
                    shared,
                    tiles,
                    columns,
                    values,
                    stride,
                    steps,
                    masked,
                    weighted,
                )
        for strip in range(strips):
            for index in range(LANES):
                rows[index] = segment * responses + first_response + strip * LANES + index
            used = min(LANES, count - strip * LANES)
            store_lanes(strip_states + strip * size, state_size(columns), span(states), rows, used)
    return read_digest(tiles, columns) * 3 + read_digest(centred, columns)
