"""Estimates for consecutive windows, a block with one anchor at a time. Each width has its own kernel."""

from functools import cache

import numpy as np

from fastreg.kernels.jit import BOOL, Entry, inlined, inner, reads, writes
from fastreg.kernels.load.columns import ABSENT, FIELDS, KIND, RANGE, column_for, column_of
from fastreg.kernels.load.reading import order_in
from fastreg.kernels.load.tile import COLUMN, FINE_DIGITS, STEPS, WEIGHTS, start_tile, steps_for, tile_size
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    bits_set,
    doubles,
    integers,
    lane_bits,
    lane_numbers,
    loose_sum,
    lowest_bit,
    select,
    span,
    splat,
    staged,
    store_square,
    transpose,
    wide,
    wides,
)
from fastreg.kernels.simd.staging import known
from fastreg.kernels.solve.estimates import NOBS, SCALARS
from fastreg.kernels.solve.factor import TRAITS
from fastreg.kernels.sums.state import padded_size, store_lanes
from fastreg.kernels.windows.anchors import HELD_END, HELD_START, LIMIT, find_anchor, hold, start_from_core
from fastreg.kernels.windows.ordinary_fits import solve_ordinary
from fastreg.kernels.windows.running_sums import (
    RUN,
    SQUARE,
    place_of,
    squares_for,
    store_sum,
    sum_at,
    sum_run,
)
from fastreg.kernels.workspace import Parts, Size, workspace

_BACKWARDS, _FORWARDS = -1, 1


@workspace
def scan_workspace(columns: int, steps: int) -> dict[str, Size]:
    """For so many vectors of windows."""
    squares = squares_for(columns)
    return {
        "tile": tile_size(columns),
        "table": steps_for(columns * FIELDS),
        "held": 1,
        "anchor": columns,
        "run": squares * (2 * (RUN + 1)),
        "core": squares * 2,
        "sums": squares * SQUARE * (steps + 1),
        "shifts": columns * (steps + 1),
        "state": padded_size(columns),
        "out": columns * 2 + (SCALARS + LANES),
    }


@inner
def _describe_fit(own: Span[int], table: Span[int], columns: int, response: int) -> None:
    """Write the table of one response."""
    for index in range(columns):
        source = column_for(column_of(table, index + response if index == columns - 1 else index), response)
        for field in range(FIELDS):
            column_of(own, index)[field] = source[field]


@inner
def _prepare(work: Parts, columns: int, limit: int) -> None:
    start_tile(work.tile, columns)
    held = integers(work.held)
    held[HELD_START], held[HELD_END], held[LIMIT] = 0, 0, limit
    for column in range(columns):
        doubles(work.anchor)[column] = 0.0
    for step in range(STEPS):
        work.tile[WEIGHTS + step] = splat(1.0)
        for column in range(1, columns):
            work.tile[column * COLUMN + FINE_DIGITS + step] = splat(0.0)
    for slot in range(2 * squares_for(columns)):
        work.core[slot] = splat(0.0)


@inner
def _first_from(starts: Span[int], first: int, end: int, position: int) -> int:
    """The first of some windows that starts at a position or later."""
    if starts[end - 1] < position:
        return end
    while starts[first] < position:
        first += 1
    return first


@inlined
def _note_shifts(shifts: Span[Vec], anchor: Span[float], columns: int, first: int, end: int) -> None:
    for step in range(first // LANES, steps_for(end)):
        is_own = lane_numbers() >= first - step * LANES
        own = shifts + step * columns
        for column in range(1, columns):
            own[column] = select(is_own, anchor[column], own[column])


@inlined
def _take_from_run(
    sums: Span[Vec],
    run: Span[Vec],
    squares: int,
    edges: Span[int],
    window: int,
    stop: int,
    cut: int,
    way: int,
) -> int:
    """Give the windows whose edges lie in a run their sums from it. Returns the first that is left."""
    if way == _BACKWARDS:
        while window != stop and cut - edges[window] <= RUN:
            target, found = sums + place_of(window, squares), wides(run) + (cut - edges[window]) * squares
            for square in range(squares):
                store_sum(target + square * SQUARE, found[square])
            window -= 1
    else:
        while window != stop and edges[window] - cut <= RUN:
            target, found = sums + place_of(window, squares), wides(run) + (edges[window] - cut) * squares
            for square in range(squares):
                own = target + square * SQUARE
                store_sum(own, loose_sum(sum_at(own, 0), found[square]))
            window += 1
    return window


@inlined
def _move_to_front(values: Span[Vec], step: int, size: int) -> None:
    for slot in range(size):
        values[slot] = values[step * size + slot]


@staged
def _store_all(size: int, values: Span[Vec], table: Span[float], rows: Span[int]) -> None:
    """As `store_lanes` for every lane, unrolled for a constant size."""
    width = known(size)
    for slot in range(0, width, LANES):
        store_square(table + slot, rows, width, values + slot, min(LANES, width - slot))


@cache
def scanner_for(columns: int) -> Entry:
    squares = squares_for(columns)
    width = SCALARS + 2 * (columns - 1)  # of a row of estimates, with an intercept

    def scan_windows(
        table: np.ndarray,
        order: np.ndarray,
        starts: np.ndarray,
        ends: np.ndarray,
        responses: tuple[int, int],
        cores: np.ndarray,
        intercept: bool,
        traits: np.ndarray,
        targets: np.ndarray,
        results: np.ndarray,
        doubtful: np.ndarray,
        scratch: np.ndarray,
    ) -> tuple[int, int]:
        """Write each window's estimates, and list those in doubt. Returns their count and the empty ones'.

        Starts and ends never fall. Each response has a table of `traits` and, if there are `cores`, the state
        of the positions from the last start to the first end. `targets` are the first response's fits. Those
        in doubt are numbered by window and then by response. Without an intercept, nothing is shifted.
        """
        count = len(starts)
        work = scan_workspace(scratch, columns, count // LANES + 1)
        start_of, end_of, positions, source = span(starts), span(ends), order_in(order), integers(work.table)
        tile, held, anchor, run = work.tile, integers(work.held), doubles(work.anchor), wides(work.run)
        weighted, has_core = table[0, KIND] != ABSENT, len(cores) > 0
        in_doubt = empty = 0
        for response in range(responses[0], responses[1]):
            _describe_fit(source, span(table), columns, response)
            own_traits = span(traits) + response * columns * TRAITS
            own_results = span(results) + response * results.shape[1]
            _prepare(work, columns, end_of[count - 1])
            if has_core:
                core = span(cores) + response * cores.shape[1]
                start_from_core(anchor, work.core, work.state, columns, core, intercept)
            first = solved = 0
            while first < count:
                end = _first_from(start_of, first, count, end_of[first])
                if intercept and not has_core:
                    bounds = start_of[first], end_of[first], end_of[end - 1]
                    found = find_anchor(anchor, tile, held, source, columns, positions, *bounds)
                    end = _first_from(start_of, first, end, found + 1)
                # The sums start with those of the first unsolved window, so that they stay in cache.
                _note_shifts(work.shifts, anchor, columns, first - solved, end - solved)

                for way in (_BACKWARDS, _FORWARDS):
                    edges = (end_of if way > 0 else start_of) + solved
                    window = first - solved if way > 0 else end - 1 - solved
                    stop = window + way * (end - first)
                    cut = start_of[end - 1] if has_core and way < 0 else end_of[first]
                    reach = edges[stop - way]
                    for square in range(squares):
                        run[square] = wides(work.core)[square] if way > 0 else wide(0.0)
                    while window != stop:
                        rows = min(RUN, (reach - cut) * way)
                        low = min(cut, cut + way * rows)
                        hold(tile, held, source, columns, positions, low, low + rows, min(low, reach))
                        sum_run(columns, run, tile, anchor, cut - held[HELD_START], way, rows)
                        window = _take_from_run(work.sums, work.run, squares, edges, window, stop, cut, way)
                        for square in range(squares):
                            run[square] = run[rows * squares + square]
                        cut += way * rows
                first = end

                steps = (first - solved) // LANES if first < count else steps_for(count - solved)
                for step in range(steps):
                    used = min(LANES, count - solved)
                    sums, shifts = work.sums + step * squares * SQUARE, work.shifts + step * columns
                    for half in range(0, squares * SQUARE, LANES):
                        transpose(sums + half)
                    unsure = solve_ordinary(columns, sums, shifts, own_traits, intercept, weighted, work.out)
                    flags = lane_bits(unsure & (lane_numbers() < used))
                    empty += bits_set(lane_bits((work.out[NOBS] == 0.0) & (lane_numbers() < used)))
                    if intercept and used == LANES:
                        _store_all(width, work.out, own_results, span(targets) + solved)
                    else:
                        store_lanes(work.out, results.shape[1], own_results, span(targets) + solved, used)
                    while flags:
                        doubtful[in_doubt] = (solved + lowest_bit(flags)) * len(traits) + response
                        in_doubt += 1
                        flags &= flags - 1
                    solved += used
                _move_to_front(work.sums, steps, squares * SQUARE)
                _move_to_front(work.shifts, steps, columns)
        return in_doubt, empty

    scan_windows.__name__ += f"_{columns}"  # which gives each its own cache files
    windows = reads("int64", 2), reads("int64"), reads("int64"), reads("int64"), RANGE, reads("float64", 2)
    fits = BOOL, reads("float64", 3), reads("int64"), writes("float64", 2), writes("int64")
    return Entry(scan_windows, (*windows, *fits, writes("float64")))
