"""States for many fits that have columns of their own, one fit in each lane.

The table has a row for each column of one fit, and the response is an OWN column like any other. If such a
column has a stride, its own table has only the first fit's, and the others follow so many bytes apart.
"""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.load.columns import ABSENT, FIELDS, KIND, OWN, RANGE, STRIDE, column_for, column_of
from fastreg.kernels.load.own_strips import load_for_all, load_strip, spread_rows
from fastreg.kernels.load.reading import SCATTERED, list_run, order_in
from fastreg.kernels.load.strips import READER_SIZE, expect_strips, list_columns, start_reader
from fastreg.kernels.load.tile import (
    COLUMN,
    MAX_STEPS,
    WEIGHTS,
    ahead,
    exclude_gaps,
    listed_rows,
    read_digest,
    start_tile,
    steps_for,
    tile_size,
)
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    any_lane,
    bits,
    integers,
    lane_numbers,
    select,
    span,
    splat,
    whole_numbers,
)
from fastreg.kernels.sums.extremes import has_listed_extreme
from fastreg.kernels.sums.narrow import MOST_NARROW_COLUMNS, try_narrow_tile
from fastreg.kernels.sums.single_pass import try_lines_in_one_pass
from fastreg.kernels.sums.state import COUNT, clear, padded_size, state_size, store_lanes
from fastreg.kernels.sums.update import add_tile
from fastreg.kernels.workspace import Parts, Size, workspace

# The table, its number of rows, and how many fits there are.
_Job = tuple[Span[int], int, int]


@workspace
def own_workspace(columns: int, fits: int) -> dict[str, Size]:
    return {
        "tile": tile_size(columns),
        "shared": tile_size(columns),  # the columns that all fits have, with their rows across the lanes
        "members": steps_for(columns * fits * FIELDS),
        "readers": columns * READER_SIZE,
        "by_rows": steps_for(columns),
        "has_gaps": steps_for(columns),
        "states": padded_size(columns) * steps_for(fits),
        "rows": 1,
    }


@inner
def _sources_of(work: Parts, job: _Job, index: int, strip: int) -> Span[int]:
    """A strip's columns, for one of the table's OWN columns."""
    _, _, fits = job
    return column_of(integers(work.members), index * fits + strip * LANES)


@inner
def _are_plain_lines(work: Parts, job: _Job) -> bool:
    """Whether there is one predictor and no weights, and x and y are row-major matrices of one type."""
    table, columns, _ = job
    if columns != 3 or table[KIND] != ABSENT:
        return False
    for index in range(1, 3):
        if column_of(table, index)[KIND] != OWN or not integers(work.by_rows)[index]:
            return False
    return _sources_of(work, job, 1, 0)[KIND] == _sources_of(work, job, 2, 0)[KIND]


@inner
def _try_one_pass(
    work: Parts, state: Span[Vec], job: _Job, strip: int, first: int, done: int, steps: int
) -> bool:
    """The `done` rows give the guesses. A strip that had gaps in them is likely to have more."""
    if not done or any_lane(state[COUNT] < float(done)):
        return False
    x, y = _sources_of(work, job, 1, strip), _sources_of(work, job, 2, strip)
    return try_lines_in_one_pass(state, work.tile, x, y, first, steps)


@inner
def _load(work: Parts, job: _Job, strip: int, first: int, start: int, steps: int) -> bool:
    """Fill the tile with the listed rows of a strip, and its spare column with any weights. True if gappy."""
    table, columns, fits = job
    has_gaps = integers(work.has_gaps)
    any_gaps = False
    for index in range(1 if table[KIND] == ABSENT else 0, columns):
        column = work.tile + (index or columns) * COLUMN
        if column_of(table, index)[KIND] == OWN:
            members = _sources_of(work, job, index, 0)
            by_rows = integers(work.by_rows)[index] != 0
            reader = work.readers + index * READER_SIZE
            origin, offsets = expect_strips(reader, members, fits, by_rows, strip, first, steps)
            for step in range(steps):
                ahead(column)[step] = origin + offsets[step]
            width = min(LANES, fits - strip * LANES)
            sources = _sources_of(work, job, index, strip)
            has_gaps[index] = load_strip(
                column, sources, width, by_rows, start, listed_rows(work.shared), steps
            )
        else:
            spread_rows(column, work.shared + index * COLUMN, steps)
        any_gaps |= has_gaps[index] != 0
    return any_gaps


@inner
def _add_loaded(work: Parts, state: Span[Vec], job: _Job, steps: int, has_gaps: bool) -> None:
    table, columns, _ = job
    tile = work.tile
    weighted = table[KIND] != ABSENT
    if (
        not weighted
        and columns <= MOST_NARROW_COLUMNS
        and try_narrow_tile(state, tile, columns, steps, has_gaps)
    ):
        return
    for step in range(steps):
        weight = tile[WEIGHTS + step] = tile[columns * COLUMN + step] if weighted else splat(1.0)
        tile[step] = select(weight > 0.0, 1.0, 0.0)
    for index in range(1, columns):
        if integers(work.has_gaps)[index]:
            exclude_gaps(tile, tile, tile + index * COLUMN, steps)
    add_tile(state, tile, tile, columns, steps, has_gaps or weighted, weighted)


@entry(
    reads("int64", 2), INT, RANGE, reads("int64"), reads("int64"), reads("int64"), reads("int64"),
    writes("float64", 2), writes("float64"),
)  # fmt: skip
def add_own_columns(
    table: np.ndarray,
    n_responses: int,
    responses: tuple[int, int],
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    listed: np.ndarray,
    states: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, bool]:
    """Write the states of some responses in each segment that has rows. Returns what `add_segments` does."""
    columns = len(table)
    fits = responses[1] - responses[0]
    job = (span(table), columns, fits)
    work = own_workspace(scratch, columns, fits)
    rows = listed_rows(work.shared)
    start_tile(work.tile, columns)
    start_tile(work.shared, columns)
    for index in range(columns):
        if table[index, KIND] == OWN:
            members = _sources_of(work, job, index, 0)
            spacing = table[index, STRIDE]
            list_columns(members, column_for(column_of(span(table), index), 0), spacing, responses[0], fits)
            reader = work.readers + index * READER_SIZE
            integers(work.by_rows)[index] = start_reader(reader, members, fits, MAX_STEPS, spacing)
    plain_strips = fits // LANES if not len(order) and _are_plain_lines(work, job) else 0
    found = False
    for segment in range(len(starts)):
        for first in range(starts[segment], ends[segment], MAX_STEPS):
            steps = min(MAX_STEPS, ends[segment] - first)
            done = first - starts[segment]
            start = SCATTERED if len(order) else first
            list_run(work.shared, order_in(order), first, steps)
            for index in range(columns):
                source = column_of(span(table), index)
                if source[KIND] != OWN and source[KIND] != ABSENT:
                    shared = work.shared + index * COLUMN
                    integers(work.has_gaps)[index] = load_for_all(shared, source, start, rows, steps)
            for strip in range(steps_for(fits)):
                state = work.states + strip * padded_size(columns)
                if not done:
                    clear(state, columns)
                if not (strip < plain_strips and _try_one_pass(work, state, job, strip, first, done, steps)):
                    _add_loaded(work, state, job, steps, _load(work, job, strip, first, start, steps))
                if first + steps == ends[segment]:
                    found |= has_listed_extreme(state, columns, span(listed))
                    fit = segment * n_responses + responses[0] + strip * LANES
                    bits(work.rows)[0] = whole_numbers(lane_numbers() + fit)
                    width = min(LANES, fits - strip * LANES)
                    store_lanes(state, state_size(columns), span(states), integers(work.rows), width)
    return read_digest(work.tile, columns + 1) * 3 + read_digest(work.shared, columns), found
