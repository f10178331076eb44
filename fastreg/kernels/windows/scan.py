"""Running sums for consecutive windows, a block with one anchor at a time."""

import numpy as np

from fastreg.kernels.jit import BOOL, entry, inner, reads, writes
from fastreg.kernels.load.reading import order_in
from fastreg.kernels.load.tile import COLUMN, start_tile, steps_for, tile_size
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    doubles,
    integers,
    lane,
    lane_numbers,
    select,
    span,
    splat,
    transpose,
    wide,
)
from fastreg.kernels.solve.estimates import SCALARS
from fastreg.kernels.sums.state import (
    COUNT,
    add_offset,
    extent_of,
    load_states,
    padded_size,
    products,
    scale_of,
    shift_of,
)
from fastreg.kernels.windows.running_sums import (
    HELD_END,
    HELD_START,
    LIMIT,
    RUN,
    SQUARE,
    accumulate_run,
    hold,
    multiply_rows,
    place_of,
    slot_of,
    squares_for,
    store_sum,
    sum_at,
)
from fastreg.kernels.workspace import Parts, Size, workspace


@workspace
def scan_workspace(columns: int, steps: int) -> dict[str, Size]:
    """For so many vectors of windows."""
    sums = squares_for(columns) * SQUARE
    return {
        "tile": tile_size(columns),
        "held": 1,
        "anchor": columns,
        "centred": columns * (2 * RUN // LANES),
        "run": sums * (RUN // LANES),
        "carried": sums,
        "core": sums,
        "sums": sums * steps,
        "shifts": columns * steps,
        "state": padded_size(columns),
        "out": columns * 2 + (SCALARS + LANES),
    }


@inner
def _clear(sums: Span[Vec], squares: int) -> None:
    for square in range(squares):
        store_sum(sums + square * SQUARE, wide(0.0))


@inner
def _start_from_core(work: Parts, columns: int, core: Span[float], intercept: bool) -> None:
    """Take a state's sums and shifts. Those are NaN, which leaves the windows in doubt, if it will not do."""
    integers(work.out)[0] = 0
    load_states(work.state, columns, core, integers(work.out), 1)
    for column in range(columns):
        extent = extent_of(work.state, column)
        usable = core[COUNT] > 0.0 and lane(scale_of(extent), 0) == 1.0
        shift = lane(shift_of(extent), 0) if column else 0.0
        if column and not intercept:
            add_offset(work.state, columns, column, splat(shift))
        doubles(work.anchor)[column] = (shift if intercept else 0.0) if usable else np.nan
    number = 0
    for column in range(columns):
        for other in range(column + 1):
            store_sum(work.core + slot_of(number), products(work.state, column)[other])
            number += 1
    store_sum(work.core + slot_of(number), wide(core[COUNT]))
    for spare in range(number + 1, squares_for(columns) * LANES):
        store_sum(work.core + slot_of(spare), wide(0.0))
    for half in range(0, squares_for(columns) * SQUARE, LANES):
        transpose(work.core + half)


@inner
def _find_anchor(
    work: Parts, table: Span[int], columns: int, order: Span[int], start: int, cut: int, end: int
) -> int:
    """The last used position from `start` to the cut, or else the first from there to `end`. Notes its values."""
    for tried in range(end - start):
        backwards = tried < cut - start
        position = cut - 1 - tried if backwards else start + tried
        earliest = start if backwards else position
        offset = hold(work.tile, integers(work.held), table, columns, order, position, position + 1, earliest)
        if doubles(work.tile)[offset] > 0.0:
            for column in range(1, columns):
                doubles(work.anchor)[column] = doubles(work.tile + column * COLUMN)[offset]
            return position
    return end


@inner
def _sum_side(
    work: Parts,
    table: Span[int],
    columns: int,
    order: Span[int],
    edges: Span[int],
    windows: tuple[int, int],
    cut: int,
    way: int,
) -> None:
    """Sum from the cut out to each window's edge: backwards first, and then forwards on top of that."""
    squares = squares_for(columns)
    first, end = windows
    window = first if way > 0 else end - 1
    stop = end if way > 0 else first - 1
    reach = edges[stop - way]
    while window != stop:
        count = min(RUN, (reach - cut) * way)
        low = cut if way > 0 else cut - count
        if edges[window] == cut:  # it has no rows on this side, so it takes what has been carried
            source, count = work.carried, 0
            origin = cut
        else:
            offset = hold(
                work.tile, integers(work.held), table, columns, order, low, low + count, min(low, reach)
            )
            multiply_rows(
                work.run, work.centred, work.tile, table, doubles(work.anchor), columns, offset, count
            )
            accumulate_run(work.run, work.carried, squares, 0 if way > 0 else count - 1, count, way)
            source = work.run
            origin = low + 1 if way > 0 else low
        cut += way * count
        while window != stop and (cut - edges[window]) * way >= 0:
            found = source + place_of(edges[window] - origin, squares)
            target = work.sums + place_of(window, squares)
            for place in range(0, squares * SQUARE, SQUARE):
                summed = sum_at(found, place)
                store_sum(target + place, summed + sum_at(target, place) if way > 0 else summed)
            window += way


@inner
def _note_shifts(work: Parts, columns: int, first: int, end: int) -> None:
    for step in range(first // LANES, steps_for(end)):
        is_own = lane_numbers() >= first - step * LANES
        shifts = work.shifts + step * columns
        for column in range(1, columns):
            shifts[column] = select(is_own, doubles(work.anchor)[column], shifts[column])


@entry(
    reads("int64", 2), reads("int64"), reads("int64"), reads("int64"), reads("float64"), BOOL, writes("float64")
)  # fmt: skip
def scan_windows(
    table: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    core: np.ndarray,
    intercept: bool,
    scratch: np.ndarray,
) -> None:
    """Leave each window's sums and shifts in `scratch`. Without an intercept, nothing is shifted.

    The table has one response. Starts and ends never fall. If `core` is not empty, it is the state of the
    positions from the last start to the first end, and stands in for an anchor.
    """
    columns, count = len(table), len(starts)
    squares = squares_for(columns)
    work = scan_workspace(scratch, columns, count // LANES + 1)
    start_of, end_of, positions = span(starts), span(ends), order_in(order)
    start_tile(work.tile, columns)
    held = integers(work.held)
    held[HELD_START], held[HELD_END], held[LIMIT] = 0, 0, end_of[count - 1]
    for column in range(columns):
        doubles(work.anchor)[column] = 0.0
    _clear(work.core, squares)
    if len(core):
        _start_from_core(work, columns, span(core), intercept)
    first = 0
    while first < count:
        cut = end_of[first]
        end = count if len(core) else _first_from(start_of, first, count, cut)
        if intercept and not len(core):
            found = _find_anchor(work, span(table), columns, positions, start_of[first], cut, end_of[end - 1])
            end = _first_from(start_of, first, end, found + 1)
        _note_shifts(work, columns, first, end)
        for way in range(-1, 2, 2):
            for place in range(0, squares * SQUARE, SQUARE):
                store_sum(work.carried + place, sum_at(work.core, place) if way > 0 else wide(0.0))
            edges, near = (end_of, cut) if way > 0 else (start_of, start_of[count - 1] if len(core) else cut)
            _sum_side(work, span(table), columns, positions, edges, (first, end), near, way)
        first = end


@inner
def _first_from(starts: Span[int], first: int, end: int, position: int) -> int:
    """The first of some windows that starts at a position or later."""
    if starts[end - 1] < position:
        return end
    while starts[first] < position:
        first += 1
    return first
