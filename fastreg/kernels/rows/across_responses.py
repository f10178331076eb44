"""Fitted values and residuals of one group's responses, with a response in each lane.

This reads a row-major matrix as it lies. The responses must be floats.
"""

import numpy as np

from fastreg.kernels.jit import BOOL, entry, inner, linked, reads, writes
from fastreg.kernels.load.columns import (
    ABSENT,
    KIND,
    RANGE,
    STRIDE,
    column_of,
    item_size,
    load_items,
    memory_of,
)
from fastreg.kernels.load.reading import SCATTERED, list_run, load_run, no_order, order_in
from fastreg.kernels.load.strips import READER_SIZE, locate_strip, start_reader
from fastreg.kernels.load.tile import (
    COLUMN,
    FINE_DIGITS,
    HAS_FINE,
    MAX_STEPS,
    WEIGHTS,
    listed_rows,
    start_tile,
    steps_for,
    tile_size,
)
from fastreg.kernels.rows.checks import CHECKS, LAGGED, PREVIOUS, SEEN
from fastreg.kernels.rows.projection import PASS_INPUTS, PIECE_END, PIECE_GROUP, PIECE_START
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    address,
    doubles,
    fma,
    is_nan,
    lane,
    prefetch,
    select,
    span,
    splat,
    sqrt,
    store_some,
)
from fastreg.kernels.solve.geometry import BASIS, CENTRE, EFFECT
from fastreg.kernels.workspace import Parts, Size, workspace

_ROWS_AT_ONCE = 32  # so that the lines fetched ahead stay in the first-level cache
_BYTES_AHEAD = 256

# A strip's fits are a centre for each column, a multiple of each, and then these.
_PER_NORM, _SEEN, _PREVIOUS, _LAGGED = range(4)
_NOTES = 4


@workspace
def across_workspace(columns: int, responses: int) -> dict[str, Size]:
    return {
        "tile": tile_size(columns),
        "reader": READER_SIZE,
        "less_fitted": MAX_STEPS,
        "fits": (columns * 2 + _NOTES) * steps_for(responses),
        "own_multiples": columns * steps_for(responses),
    }


@inner
def _fits_of(work: Parts, columns: int, strip: int) -> Span[Vec]:
    return work.fits + strip * (2 * columns + _NOTES)


@linked
def _load_fits(fits: Span[Vec], columns: int, geometry: Span[float], count: int) -> None:
    """From consecutive geometries. The last fills any further lanes."""
    for place in range(steps_for(count) * LANES):
        own = geometry + min(place, count - 1) * (BASIS + columns) * columns
        lanes = doubles(fits + place // LANES * (2 * columns + _NOTES)) + place % LANES
        for index in range(columns):
            lanes[index * LANES] = own[CENTRE * columns + index]
            lanes[(columns + index) * LANES] = own[(BASIS + columns - 1) * columns + index]


@linked
def _subtract_fitted(values: Span[Vec], tile: Span[Vec], fits: Span[Vec], columns: int, steps: int) -> None:
    """Write each row's fitted values about the responses' centres, negated."""
    for step in range(steps):
        values[step] = fits[columns]
    for index in range(1, columns - 1):
        column = tile + index * COLUMN
        centre, multiple = fits[index], fits[columns + index]
        has_fine = lane(column[HAS_FINE], 0) > 0.0
        for step in range(steps):
            point = doubles(column)[step] - centre
            if has_fine:
                point += doubles(column + FINE_DIGITS)[step]
            values[step] = fma(multiple, point, values[step])


@inner
def _subtract_own(
    values: Span[Vec], memory: Span, source: Span[int], width: int, centre: Vec, multiple: Vec, steps: int
) -> None:
    """Go on from `_subtract_fitted` with an own predictor, whose strip starts at `memory`."""
    stride, size = source[STRIDE], item_size(source)
    for step in range(steps):
        prefetch(address(memory) + step * stride + _BYTES_AHEAD)
        values[step] = fma(multiple, load_items(memory + step * stride, size, width) - centre, values[step])


@entry(
    reads("int64", 2), reads("int64", 2), reads("int64"), reads("float64", 3), RANGE, RANGE, BOOL,
    writes("float64", 2), writes("float64"),
)  # fmt: skip
def evaluate_across(
    table: np.ndarray,
    own_table: np.ndarray,
    own_columns: np.ndarray,
    geometry: np.ndarray,
    rows: tuple[int, int],
    responses: tuple[int, int],
    as_residuals: bool,
    out: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill `out[row, response]` with residuals or fitted values of the fit's own rows, or NaN if unusable.

    The `own_columns` are row-major matrices too. `own_table` has their first columns, and `table` has zeros.
    """
    _, geometry_rows, columns = geometry.shape
    last = columns - 1
    count = responses[1] - responses[0]
    work = across_workspace(scratch, columns, count)
    tile = work.tile
    sources = column_of(span(table), last + responses[0])
    start_tile(tile, columns)
    by_rows = start_reader(work.reader, sources, count, _ROWS_AT_ONCE, 0)
    _load_fits(work.fits, columns, span(geometry) + responses[0] * geometry_rows * columns, count)
    for strip in range(steps_for(count)):
        multiples = _fits_of(work, columns, strip) + columns
        for index in own_columns:
            work.own_multiples[strip * columns + index] = multiples[index]
            multiples[index] = splat(0.0)
    for first in range(rows[0], rows[1], _ROWS_AT_ONCE):
        steps = min(_ROWS_AT_ONCE, rows[1] - first)
        load_run(tile, span(table), columns - 2, -1, no_order(), first, steps)
        list_run(tile, no_order(), first, steps)
        for strip in range(steps_for(count)):
            fits = _fits_of(work, columns, strip)
            width = min(LANES, count - strip * LANES)
            memory, places, stride, size, _ = locate_strip(
                work.reader, sources, count, by_rows, strip, first, listed_rows(tile), steps
            )
            _subtract_fitted(work.less_fitted, tile, fits, columns, steps)
            for number, index in enumerate(own_columns):
                own = column_of(span(own_table), number)
                start = first * own[STRIDE] + (responses[0] + strip * LANES) * item_size(own)
                multiple = work.own_multiples[strip * columns + index]
                own_memory = memory_of(own, out.shape[1]) + start
                _subtract_own(work.less_fitted, own_memory, own, width, fits[index], multiple, steps)
            target = span(out) + (first * out.shape[1] + responses[0] + strip * LANES)
            for step in range(steps):
                prefetch(address(memory) + places[step] * stride + _BYTES_AHEAD)
                prefetch(address(target + step * out.shape[1]) + _BYTES_AHEAD)
                point = load_items(memory + places[step] * stride, size, width) - fits[last]
                usable = ~is_nan(point) & (splat(doubles(tile)[step]) > 0.0)
                less_fitted = work.less_fitted[step]
                value = point + less_fitted if as_residuals else fits[last] - less_fitted
                store_some(target + step * out.shape[1], select(usable, value, np.nan), width)


@inner
def _exchange_sums(work: Parts, columns: int, sums: Span[float], count: int, storing: bool) -> None:
    for place in range(count):
        notes = doubles(_fits_of(work, columns, place // LANES) + 2 * columns) + place % LANES
        for note, slot in ((_SEEN, SEEN), (_PREVIOUS, PREVIOUS), (_LAGGED, LAGGED)):
            if storing:
                sums[place * CHECKS + slot] = notes[note * LANES]
            else:
                notes[note * LANES] = sums[place * CHECKS + slot]


@entry(*PASS_INPUTS, writes("float64", 2), writes("float64"))
def add_lagged(
    table: np.ndarray,
    geometry: np.ndarray,
    units: np.ndarray,
    order: np.ndarray,
    pieces: np.ndarray,
    responses: tuple[int, int],
    sums: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """As `add_checks`, for the products of neighbouring residuals alone."""
    _, geometry_rows, columns = geometry.shape
    last = columns - 1
    count = responses[1] - responses[0]
    work = across_workspace(scratch, columns, count)
    tile = work.tile
    sources = column_of(span(table), last + responses[0])
    start_tile(tile, columns)
    by_rows = start_reader(work.reader, sources, count, MAX_STEPS, 0)
    height = _ROWS_AT_ONCE if by_rows else MAX_STEPS
    for piece in range(len(pieces)):
        first_fit = pieces[piece, PIECE_GROUP] * len(units) + responses[0]
        _load_fits(work.fits, columns, span(geometry) + first_fit * geometry_rows * columns, count)
        _exchange_sums(work, columns, span(sums) + first_fit * CHECKS, count, False)
        for place in range(count):
            norm = geometry[first_fit + place, EFFECT, last] * units[responses[0] + place]
            doubles(_fits_of(work, columns, place // LANES) + (2 * columns + _PER_NORM))[place % LANES] = (
                1 / norm
            )
        for first in range(pieces[piece, PIECE_START], pieces[piece, PIECE_END], height):
            steps = min(height, pieces[piece, PIECE_END] - first)
            load_run(tile, span(table), columns - 2, -1, order_in(order), first, steps)
            list_run(tile, order_in(order), first, steps)
            roots = tile + last * COLUMN  # of the weights, or NaN in an unused row
            for step in range(steps_for(steps)):
                weights = splat(1.0) if table[0, KIND] == ABSENT else tile[WEIGHTS + step]
                roots[step] = select(tile[step] > 0.0, sqrt(weights), np.nan)
            for strip in range(steps_for(count)):
                fits = _fits_of(work, columns, strip)
                notes = fits + 2 * columns
                width = min(LANES, count - strip * LANES)
                start = SCATTERED if len(order) else first
                memory, places, stride, size, _ = locate_strip(
                    work.reader, sources, count, by_rows, strip, start, listed_rows(tile), steps
                )
                _subtract_fitted(work.less_fitted, tile, fits, columns, steps)
                seen, previous, lagged = notes[_SEEN], notes[_PREVIOUS], splat(0.0)
                for step in range(steps):
                    prefetch(address(memory) + places[step] * stride + _BYTES_AHEAD)
                    value = load_items(memory + places[step] * stride, size, width)
                    root = splat(doubles(roots)[step])
                    usable = ~(is_nan(value) | is_nan(root))
                    residual = (value - fits[last] + work.less_fitted[step]) * root * notes[_PER_NORM]
                    lagged += select(usable, residual * previous, 0.0)
                    previous = select(usable, residual, previous)
                    seen += select(usable, 1.0, 0.0)
                notes[_SEEN], notes[_PREVIOUS] = seen, previous
                notes[_LAGGED] += lagged
        _exchange_sums(work, columns, span(sums) + first_fit * CHECKS, count, True)
