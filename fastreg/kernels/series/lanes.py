"""Pieces of series in the lanes: their rows, and states that grow by one row at a time.

A piece is a range of positions within one group. A kernel's jobs are the pieces, each with every response.
"""

import numpy as np

from fastreg.kernels.jit import inlined, inner, linked
from fastreg.kernels.load.columns import ADDRESS, STRIDE, column_of
from fastreg.kernels.load.reading import SCATTERED, follow_order, load_run, load_tile
from fastreg.kernels.load.tile import COLUMN, FINE_DIGITS, HAS_FINE, STEPS, WEIGHTS, listed_rows, start_tile
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    address,
    any_lane,
    bits,
    doubles,
    integers,
    lane,
    larger,
    largest,
    plus_product,
    prefetch,
    select,
    smaller,
    splat,
    tidied,
    whole_numbers,
    wide,
)
from fastreg.kernels.solve.factor import TRAITS, notes_on
from fastreg.kernels.sums.state import (
    COUNT,
    HIGH,
    LOW,
    extent_of,
    load_states,
    products,
    scale_of,
    shift_of,
    widen,
)

# A table of pieces has these for each. NUMBER is the piece's place in the arrays that have a row for each.
PIECE_START, PIECE_END, PIECE_GROUP, PIECE_NUMBER = PIECE_FIELDS = range(4)
_PIECE_SIZE = len(PIECE_FIELDS)
# What is noted of the lanes' jobs. The last two are integers: the job's own row, and that of its fit.
START, LENGTH, RESPONSE, JOB, FIT = LANE_NOTES = range(5)


@linked
def prepare_tile(tile: Span[Vec], columns: int) -> None:
    """Fine digits are read under a mask, which is very slow on memory that was never written."""
    start_tile(tile, columns)
    for column in range(1, columns):
        for step in range(STEPS):
            tile[column * COLUMN + FINE_DIGITS + step] = splat(0.0)


@linked
def take_jobs(jobs: Span[Vec], pieces: Span[int], responses: int, first: int, used: int) -> int:
    """Give each lane a job, and the spare lanes no rows. Returns the most rows that one has."""
    for index in range(LANES):
        job = first + min(index, used - 1)
        piece = pieces + job // responses * _PIECE_SIZE
        response = job % responses
        doubles(jobs + START)[index] = piece[PIECE_START]
        doubles(jobs + LENGTH)[index] = piece[PIECE_END] - piece[PIECE_START] if index < used else 0
        doubles(jobs + RESPONSE)[index] = response
        integers(jobs + JOB)[index] = piece[PIECE_NUMBER] * responses + response
        integers(jobs + FIT)[index] = piece[PIECE_GROUP] * responses + response
    return int(lane(largest(jobs[LENGTH]), 0))


@linked
def note_traits(factor: Span[Vec], columns: int, jobs: Span[Vec], tables: Span[float]) -> None:
    """Give each lane the traits in its response's table."""
    for index in range(LANES):
        table = tables + int(lane(jobs[RESPONSE], index)) * columns * TRAITS
        for column in range(columns):
            for trait in range(TRAITS):
                doubles(notes_on(factor, columns, column) + trait)[index] = table[column * TRAITS + trait]


@inner
def _copy_to_lane(target: Span[Vec], index: int, source: Span[Vec], count: int) -> None:
    for step in range(count):
        doubles(target + step)[index] = doubles(source)[step]


@linked
def load_steps(
    tile: Span[Vec],
    spare: Span[Vec],
    table: Span[int],
    predictors: int,
    order: Span[int],
    jobs: Span[Vec],
    done: int,
    steps: int,
    weighted: bool,
) -> None:
    """Fill a tile with each lane's next rows, and list those. `spare` is another tile."""
    rows = listed_rows(tile)
    lengths = jobs[LENGTH] - done
    for step in range(steps):
        bits(rows)[step] = whole_numbers(jobs[START] + select(lengths > step, splat(done + step), 0.0))
    follow_order(rows, order, steps * LANES)
    response = lane(jobs[RESPONSE], 0)
    if not any_lane(jobs[RESPONSE] != response):
        load_tile(tile, table, predictors, int(response), SCATTERED, steps * LANES, lengths, SCATTERED)
        return
    for step in range(steps):
        tile[step] = splat(0.0)
    for index in range(LANES):
        count = min(steps, int(lane(lengths, index)))
        if count <= 0:
            continue
        first = int(lane(jobs[START], index)) + done
        load_run(spare, table, predictors, int(lane(jobs[RESPONSE], index)), order, first, count)
        for column in range(predictors + 2):
            own, source = tile + column * COLUMN, spare + column * COLUMN
            _copy_to_lane(own, index, source, count)
            doubles(own + HAS_FINE)[index] = has_fine = lane(source[HAS_FINE], 0) if column else 0.0
            if has_fine > 0.0:
                _copy_to_lane(own + FINE_DIGITS, index, source + FINE_DIGITS, count)
        if weighted:
            _copy_to_lane(tile + WEIGHTS, index, spare + WEIGHTS, count)


@inlined
def expect_steps(table: Span[int], predictors: int, order: Span[int], jobs: Span[Vec], place: int) -> None:
    """Ask for one lane's row of the next tile. The lanes take turns, and so reach every line of memory."""
    index = place % LANES
    if place + STEPS < doubles(jobs + LENGTH)[index]:
        position = int(doubles(jobs + START)[index]) + place + STEPS
        row = order[position] if address(order) else position
        for number in range(predictors + 1):
            column = column_of(table, number)
            prefetch(column[ADDRESS] + row * column[STRIDE])
        column = column_of(table, predictors + 1 + int(doubles(jobs + RESPONSE)[index]))
        prefetch(column[ADDRESS] + row * column[STRIDE])


@inner
def _note_frame(state: Span[Vec], shifts: Span[Vec], scales: Span[Vec], column: int) -> None:
    shifts[column] = shift_of(extent_of(state, column)) if column else splat(0.0)
    scales[column] = scale_of(extent_of(state, column))


@linked
def start_states(
    state: Span[Vec],
    shifts: Span[Vec],
    scales: Span[Vec],
    columns: int,
    states: Span[float],
    jobs: Span[Vec],
    used: int,
) -> None:
    """Load the states of the first `used` lanes' jobs. Their shifts and scales are kept at hand."""
    load_states(state, columns, states, integers(jobs + JOB), used)
    for column in range(columns):
        _note_frame(state, shifts, scales, column)


@linked
def _widen_to(
    state: Span[Vec], shifts: Span[Vec], scales: Span[Vec], columns: int, column: int, value: Vec
) -> None:
    widen(state, columns, column, value, value)
    _note_frame(state, shifts, scales, column)


@inlined
def _include_weight(
    state: Span[Vec], shifts: Span[Vec], scales: Span[Vec], columns: int, weight: Vec
) -> None:
    """Growing weights widen their range at every row, but the sums move only if their scale changes."""
    extent = extent_of(state, 0)
    low, high = extent[LOW], extent[HIGH]
    extent[LOW], extent[HIGH] = smaller(weight, low), larger(weight, high)
    if any_lane(scale_of(extent) != scales[0]):
        extent[LOW], extent[HIGH] = low, high
        _widen_to(state, shifts, scales, columns, 0, weight)


@inlined
def centre_row(
    state: Span[Vec],
    shifts: Span[Vec],
    scales: Span[Vec],
    centred: Span[Vec],
    tile: Span[Vec],
    step: int,
    columns: int,
    response_column: int,
    weight: Vec,
) -> None:
    """Count one step of a tile, and write its weight and values as the states take them, or else zeros."""
    used = tile[step] > 0.0
    state[COUNT] += tile[step]
    _include_weight(state, shifts, scales, columns, select(used, weight, np.nan))
    centred[0] = select(used, weight * scales[0], 0.0)
    for column in range(1, columns):
        source = tile + (column if column < columns - 1 else response_column) * COLUMN
        value = source[step]
        extent = extent_of(state, column)
        if any_lane(used & ((value < extent[LOW]) | (value > extent[HIGH]))):
            _widen_to(state, shifts, scales, columns, column, select(used, value, np.nan))
        value = value - shifts[column] + select(source[HAS_FINE] > 0.0, source[FINE_DIGITS + step], 0.0)
        centred[column] = select(used, value * scales[column], 0.0)


@inner
def add_centred(state: Span[Vec], centred: Span[Vec], columns: int) -> None:
    """Add a centred row's products. The weights' logarithms are not summed."""
    products(state, 0)[0] += centred[0]
    for column in range(1, columns):
        sums = products(state, column)
        weighted = wide(centred[column]) * centred[0]
        sums[0] += weighted
        for other in range(1, column + 1):
            sums[other] = tidied(plus_product(sums[other], weighted, centred[other]))
