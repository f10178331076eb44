"""Estimates for ordinary windows, from running sums.

The sums become a state and are solved as any other. That state has its anchor for a shift and lacks its
columns' ranges. So a window is left in doubt, for its true state to settle, unless it is far from every flag,
has an ordinary scale, and lost few digits to its anchor.
"""

import numpy as np

from fastreg.kernels.jit import BOOL, INT, entry, inner, linked, reads, writes
from fastreg.kernels.load.reading import order_in
from fastreg.kernels.load.tile import COLUMN, start_tile, tile_size
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    bits_set,
    doubles,
    integers,
    lane,
    lane_bits,
    leading,
    lowest_bit,
    span,
    splat,
    transpose,
    wide,
)
from fastreg.kernels.solve.estimates import NOBS, SCALARS, STATUS, estimate
from fastreg.kernels.solve.factor import (
    PIVOT,
    SCALE,
    SPREAD,
    TOLERANCE,
    factor_size,
    note_shared_traits,
    notes_on,
)
from fastreg.kernels.sums.state import (
    COUNT,
    HIGH,
    LOW,
    copy,
    extent_of,
    load_states,
    padded_size,
    products,
    scale_of,
    shift_of,
    store_lanes,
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

_CLEAR_OF_NOISE = 8.0  # times the tolerance
_KEPT_SHARE = 2.0**-40  # of a column's squares about the anchor; this leaves 18 of the sums' 30 digits
_ORDINARY = 2.0**200
_SOLVED_TOGETHER = 8 * LANES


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
        "sums": sums * (steps + 1),
        "shifts": columns * (steps + 1),
        "state": padded_size(columns),
        "factor": factor_size(columns),
        "out": columns * 2 + (SCALARS + LANES),
    }


@inner
def _clear(sums: Span[Vec], squares: int) -> None:
    for square in range(squares):
        store_sum(sums + square * SQUARE, wide(0.0))


@inner
def _start_from_core(work: Parts, columns: int, core: Span[float]) -> None:
    """Take a state's sums and shifts. Those are NaN, which leaves the windows in doubt, if it will not do."""
    integers(work.out)[0] = 0
    load_states(work.state, columns, core, integers(work.out), 1)
    number = 0
    for column in range(columns):
        extent = extent_of(work.state, column)
        usable = core[COUNT] > 0.0 and lane(scale_of(extent), 0) == 1.0
        doubles(work.anchor)[column] = (lane(shift_of(extent), 0) if column else 0.0) if usable else np.nan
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
    base: int,
    cut: int,
    way: int,
) -> None:
    """Sum from the cut out to each window's edge: backwards first, and then forwards on top of that.

    The sums' first place is that of window `base`.
    """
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
            target = work.sums + place_of(window - base, squares)
            for place in range(0, squares * SQUARE, SQUARE):
                summed = sum_at(found, place)
                store_sum(target + place, summed + sum_at(target, place) if way > 0 else summed)
            window += way


@linked
def solve_sums(
    state: Span[Vec],
    factor: Span[Vec],
    columns: int,
    intercept: bool,
    sums: Span[Vec],
    shifts: Span[Vec],
    out: Span[Vec],
) -> int:
    """Solve `LANES` windows. Returns a bit for each that is in doubt."""
    for half in range(0, squares_for(columns) * SQUARE, LANES):
        transpose(sums + half)
    number = 0
    for column in range(columns):
        extent = extent_of(state, column)
        extent[LOW] = extent[HIGH] = shifts[column] if column else splat(1.0)
        for other in range(column + 1):
            products(state, column)[other] = sum_at(sums, slot_of(number))
            number += 1
    state[COUNT] = sums[slot_of(number)]
    weight = leading(products(state, 0)[0])
    estimate(state, factor, columns, intercept, out)
    sure = (out[STATUS] == 0.0) & (weight > 1 / _ORDINARY) & (weight < _ORDINARY)
    for column in range(1, columns):
        notes = notes_on(factor, columns, column)
        noise, squares = notes[TOLERANCE] * _CLEAR_OF_NOISE, notes[SPREAD] * notes[SPREAD]
        sure &= (notes[PIVOT] > noise * noise) & (notes[PIVOT] > squares * _KEPT_SHARE)
        sure &= (notes[SCALE] == 1.0) & (squares > _ORDINARY**-2) & (squares < _ORDINARY**2)
    return lane_bits(~(sure | (out[NOBS] == 0.0)))


@entry(
    reads("int64", 2), reads("int64"), reads("int64"), reads("int64"), INT, reads("float64"), BOOL,
    reads("float64", 2), reads("int64"), writes("float64", 2), writes("int64"), writes("float64"),
)  # fmt: skip
def scan_windows(
    table: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    core_start: int,
    core: np.ndarray,
    intercept: bool,
    traits: np.ndarray,
    targets: np.ndarray,
    results: np.ndarray,
    doubtful: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, int]:
    """Write each window's estimates, and list those in doubt. Returns how many are, and how many are empty.

    The table has one response. Starts and ends never fall. If `core` is not empty, it is the state of the
    positions from `core_start`, the last start, to the first end, and stands in for an anchor.
    """
    columns, count = len(table), len(starts)
    squares = squares_for(columns)
    work = scan_workspace(scratch, columns, count // LANES + 1)
    start_of, end_of, positions, anchor = span(starts), span(ends), order_in(order), doubles(work.anchor)
    start_tile(work.tile, columns)
    note_shared_traits(work.factor, columns, span(traits))
    held = integers(work.held)
    held[HELD_START], held[HELD_END], held[LIMIT] = 0, 0, end_of[count - 1]
    for column in range(columns):
        anchor[column] = 0.0
    _clear(work.core, squares)
    if len(core):
        _start_from_core(work, columns, span(core))
    first = solved = in_doubt = empty = 0
    while first < count:
        cut = end_of[first]
        end = count if len(core) else _first_from(start_of, first, count, cut)
        if intercept and not len(core):
            found = _find_anchor(work, span(table), columns, positions, start_of[first], cut, end_of[end - 1])
            end = _first_from(start_of, first, end, found + 1)
        for column in range(1, columns):
            for window in range(first - solved, end - solved):
                doubles(work.shifts + (window // LANES * columns + column))[window % LANES] = anchor[column]
        for way in range(-1, 2, 2):
            for place in range(0, squares * SQUARE, SQUARE):
                store_sum(work.carried + place, sum_at(work.core, place) if way > 0 else wide(0.0))
            edges, near = (end_of, cut) if way > 0 else (start_of, core_start if len(core) else cut)
            _sum_side(work, span(table), columns, positions, edges, (first, end), solved, near, way)
        first = end
        if first - solved < _SOLVED_TOGETHER and first < count:
            continue
        steps = (first - solved + (LANES - 1 if first == count else 0)) // LANES
        for step in range(steps):
            used = min(LANES, count - solved)
            sums, shifts = work.sums + step * squares * SQUARE, work.shifts + step * columns
            for spare in range(used, LANES):
                _clear(sums + spare, squares)
            flags = solve_sums(work.state, work.factor, columns, intercept, sums, shifts, work.out)
            empty += bits_set(lane_bits(work.out[NOBS] == 0.0)) - (LANES - used)
            store_lanes(work.out, results.shape[1], span(results), span(targets) + solved, used)
            while flags:
                doubtful[in_doubt] = solved + lowest_bit(flags)
                in_doubt += 1
                flags &= flags - 1
            solved += used
        copy(work.sums, work.sums + steps * squares * SQUARE, squares * SQUARE)
        copy(work.shifts, work.shifts + steps * columns, columns)
    return in_doubt, empty


@inner
def _first_from(starts: Span[int], first: int, end: int, position: int) -> int:
    """The first of some windows that starts at a position or later."""
    while first < end:
        middle = (first + end) >> 1
        first, end = (middle + 1, end) if starts[middle] < position else (first, middle)
    return first
