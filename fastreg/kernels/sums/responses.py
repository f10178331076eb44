"""States for many responses that share their predictors, one response in each lane.

The predictors' sums are taken once for each tile of rows, and each strip of responses takes them, less the
rows that it is missing. Where that could cost digits, the strip sums the predictors over its own rows.
"""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.load.columns import ABSENT, KIND, RANGE, adjacent_columns, column_of
from fastreg.kernels.load.reading import SCATTERED, load_tile, order_in
from fastreg.kernels.load.strips import expect_strip, locate_strip
from fastreg.kernels.load.tile import (
    BOUND,
    COLUMN,
    HAS_FINE,
    MAX_STEPS,
    ahead,
    exclude_gaps,
    listed_rows,
    read_digest,
    scan,
    start_tile,
    steps_for,
    tile_size,
)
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
    lane_numbers,
    select,
    span,
    splat,
    whole_numbers,
    wides,
)
from fastreg.kernels.sums.extremes import has_listed_extreme
from fastreg.kernels.sums.products import BLOCK, add_products
from fastreg.kernels.sums.shared_sums import (
    add_shared,
    adopt_ranges,
    clear_sums,
    count_gaps,
    note_present,
    sum_missing,
    varies_too_little,
)
from fastreg.kernels.sums.single_pass import keep_one_lane, take_range, try_strip_in_one_pass
from fastreg.kernels.sums.state import COUNT, clear, copy, padded_size, products, state_size, store_lanes
from fastreg.kernels.sums.update import add_tile, centre
from fastreg.kernels.workspace import Parts, Size, workspace

# Two notes lie in the padding after a strip's state. _GUESS is a bound on its last tile's shifted values, or
# NaN if there is none. _GAPS counts the rows that it has lacked so far.
_GUESS, _GAPS = range(2)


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
def _can_share(
    state: Span[Vec], shared: Span[Vec], columns: int, gaps: Vec, steps: int, weighted: bool
) -> bool:
    """Whether the shared sums serve, given each lane's gaps in this tile."""
    notes = state + state_size(columns)
    notes[_GAPS] += gaps
    if not any_lane(notes[_GAPS] > 0.0):
        return True
    if weighted or _crowded(gaps, steps):
        return False
    return not any_lane((gaps < steps) & varies_too_little(state, shared, columns - 1))


@inner
def _crowded(gaps: Vec, steps: int) -> bool:
    """Whether there are so many gaps that taking them out would cost more than own sums."""
    return any_lane((gaps > 0.4 * steps) & (gaps < steps))


@inner
def _add_strip(
    state: Span[Vec],
    work: Parts,
    columns: int,
    memory: Span,
    stride: int,
    steps: int,
    masked: bool,
    weighted: bool,
) -> None:
    """Add a strip whose vectors lie `stride` bytes apart, once the tile's predictors are summed."""
    last = columns - 1
    loaded, centred, spare = work.loaded, work.centred, work.spare
    column, result = loaded + last * COLUMN, centred + last * COLUMN
    sums = wides(work.sums)
    flags = as_bytes(work.present)
    notes = state + state_size(columns)
    guess = notes[_GUESS]

    is_plain_strip = not (masked or weighted or any_lane(is_nan(guess) | (column[HAS_FINE] > 0.0)))
    is_summed = False
    if is_plain_strip and columns <= BLOCK:
        upcoming = ahead(column)
        if try_strip_in_one_pass(state, sums, centred, last, memory, stride, steps, guess, upcoming, flags):
            is_summed = True
    gaps = splat(0.0)
    if is_summed:
        gaps = count_gaps(flags, steps)
    elif scan(column, memory, stride, steps):
        note_present(flags, column, steps)
        gaps = count_gaps(flags, steps)

    if not _can_share(state, work.shared, columns, gaps, steps, weighted):
        if is_summed:
            scan(column, memory, stride, steps)
        exclude_gaps(spare, loaded, column, steps)
        add_tile(state, loaded, spare, columns, steps, True, weighted)
        notes[_GUESS] = splat(np.nan) if _crowded(gaps, steps) else spare[last * COLUMN + BOUND]
        return

    present = gaps < steps
    adopt_ranges(state, work.shared, columns, present)
    if is_summed:
        for index in range(columns):
            products(state, last)[index] += sums[index]
    else:
        has_gaps = any_lane(gaps > 0.0)
        if has_gaps:
            exclude_gaps(spare, loaded, column, steps)
        used = spare if has_gaps else centred
        centre(state, columns, last, column, result, used, steps, masked | has_gaps, weighted)
        add_products(state, centred, loaded, weighted, last, columns, steps)
        notes[_GUESS] = result[BOUND]
    partly = any_lane(present & (gaps > 0.0))
    if partly:
        sum_missing(work.missing, centred, spare, last, flags, steps, select(present, gaps, 0.0))
    add_shared(state, work.shared, work.missing, last, present, partly)
    if is_summed:  # this comes last, as moving to a new shift needs the predictors' sums over the same rows
        notes[_GUESS] = take_range(state, columns, last, result)


@workspace
def responses_workspace(columns: int, responses: int) -> dict[str, Size]:
    return {
        "loaded": tile_size(columns),
        "centred": tile_size(columns),
        "spare": tile_size(columns),  # centred over the rows that a strip has, or those that it lacks
        "shared": padded_size(columns),  # the predictors' sums over the tile
        "missing": padded_size(columns),  # and over the rows that a strip lacks
        "sums": columns * 2,
        "present": steps_for(MAX_STEPS // 8),
        "rows": steps_for(MAX_STEPS),
        "states": padded_size(columns) * steps_for(responses),
    }


@entry(
    reads("int64", 2), INT, RANGE, reads("int64"), reads("int64"), reads("int64"), reads("int64"),
    writes("float64", 2), writes("float64"),
)  # fmt: skip
def add_responses(
    table: np.ndarray,
    predictors: int,
    responses: tuple[int, int],
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    listed: np.ndarray,
    states: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, bool]:
    """Write the states of each segment for a range of the responses. Returns what `add_segments` does."""
    columns = predictors + 2
    last = columns - 1
    count = responses[1] - responses[0]
    size = padded_size(columns)
    weighted = table[0, KIND] != ABSENT
    sources = column_of(span(table), last + responses[0])
    by_rows = adjacent_columns(sources, count) == count
    work = responses_workspace(scratch, columns, count)
    for tile in (work.loaded, work.centred, work.spare):
        start_tile(tile, columns)
    column = work.loaded + last * COLUMN
    rows = integers(work.rows)
    found = False

    for segment in range(len(starts)):
        clear(work.shared, last)
        for strip in range(steps_for(count)):
            state = work.states + strip * size
            clear(state, columns)
            state[state_size(columns) + _GUESS] = splat(np.nan)
            state[state_size(columns) + _GAPS] = splat(0.0)
        for first in range(starts[segment], ends[segment], MAX_STEPS):
            steps = min(MAX_STEPS, ends[segment] - first)
            start = SCATTERED if len(order) else first
            masked = _load_predictors(
                work.loaded, span(table), predictors, order_in(order), first, steps, rows
            )
            copy(work.centred, work.loaded, steps)
            clear_sums(work.shared, last)
            add_tile(work.shared, work.loaded, work.centred, last, steps, masked, weighted)
            if not weighted:
                keep_one_lane(work.centred, last, steps)
            for strip in range(steps_for(count)):
                if start != SCATTERED:
                    expect_strip(column, sources, count, strip, first, by_rows)
                source = column_of(sources, strip * LANES)
                width = min(LANES, count - strip * LANES)
                values, stride = locate_strip(column, source, width, by_rows, start, rows, steps)
                _add_strip(work.states + strip * size, work, columns, values, stride, steps, masked, weighted)
        first_fit = segment * (len(table) - last) + responses[0]
        for strip in range(steps_for(count)):
            state = work.states + strip * size
            width = min(LANES, count - strip * LANES)
            state[COUNT] = select(lane_numbers() < width, state[COUNT], 0.0)
            found |= has_listed_extreme(state, columns, span(listed))
            bits(rows)[0] = whole_numbers(lane_numbers() + (first_fit + strip * LANES))
            store_lanes(state, state_size(columns), span(states), rows, width)
    return read_digest(work.loaded, columns) * 3 + read_digest(work.centred, columns), found
