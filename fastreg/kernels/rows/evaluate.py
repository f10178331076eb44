"""Fitted values, residuals and leverage, for rows that may each belong to a different fit."""

import numpy as np

from fastreg.kernels.jit import BOOL, entry, inner, reads, writes
from fastreg.kernels.load.columns import ABSENT, KIND, OWN, RANGE, column_of
from fastreg.kernels.load.reading import list_run, load_column, load_run, no_order
from fastreg.kernels.load.tile import (
    COLUMN,
    FINE_DIGITS,
    HAS_FINE,
    TILE_ROWS,
    WEIGHTS,
    ahead,
    listed_rows,
    start_tile,
    steps_for,
    tile_size,
)
from fastreg.kernels.simd import (
    LANES,
    Mask,
    Span,
    Vec,
    any_lane,
    doubles,
    fma,
    gather_lanes,
    integers,
    is_nan,
    lane,
    prefetch,
    select,
    span,
    splat,
    store_some,
    total,
)
from fastreg.kernels.solve.geometry import BASIS, CENTRE, SLACK
from fastreg.kernels.workspace import Parts, Size, workspace

# What `evaluate_rows` can give. LEVERAGE is without the row's weight.
FITTED, RESIDUAL, LEVERAGE, WEIGHT = range(4)
# Extrapolation makes rounding errors larger than those in the fitted rows; this much is still estimable.
_RELATIVE_SLACK = 1e-9

# The lanes' fits: all geometries, where each lane's starts, and whether those differ from the first.
_Fits = tuple[Span[float], Span[int], bool]


@inner
def _look_up(fits: _Fits, place: int) -> Vec:
    geometry, offsets, mixed = fits
    return gather_lanes(geometry + place, offsets) if mixed else splat(geometry[offsets[0] + place])


@inner
def _centre(point: Span[Vec], tile: Span[Vec], step: int, count: int, columns: int, fits: _Fits) -> None:
    """Take one step of a tile's first `count` columns, less the centre of each lane's fit."""
    point[0] = splat(1.0)
    for index in range(1, count):
        column = tile + index * COLUMN
        prefetch(ahead(column)[step])
        point[index] = column[step] - _look_up(fits, CENTRE * columns + index)
        if lane(column[HAS_FINE], 0) > 0.0:
            point[index] += column[FINE_DIGITS + step]


@inner
def _along_basis(point: Span[Vec], row: int, count: int, columns: int, fits: _Fits) -> Vec:
    value = splat(0.0)
    for index in range(count):
        value = fma(_look_up(fits, (BASIS + row) * columns + index), point[index], value)
    return value


@inner
def _leverage(point: Span[Vec], columns: int, fits: _Fits, wanted: bool) -> tuple[Vec, Mask]:
    """The leverage if wanted, and whether the point lies off the span of the fitted rows."""
    leverage = splat(0.0)
    outside = splat(0.0) > 0.0
    for row in range(columns - 1):
        slack = _look_up(fits, SLACK * columns + row)
        aliased = any_lane(slack >= 0.0)
        if wanted or aliased:
            value = _along_basis(point, row, row + 1, columns, fits)
            leverage += select(slack < 0.0, value * value, 0.0)
            if aliased:
                size = splat(0.0)
                for index in range(row + 1):
                    size += abs(_look_up(fits, (BASIS + row) * columns + index) * point[index])
                outside |= (slack >= 0.0) & (abs(value) > fma(size, _RELATIVE_SLACK, slack))
    return leverage, outside


@inner
def _find_fits(work: Parts, groups: Span[int], rows: Span[int], first: int, spacing: int) -> bool:
    """Note where each lane's geometry starts, and whether it has a fit. True if the lanes differ."""
    offsets = integers(work.offsets)
    mixed = False
    for index in range(LANES):
        group = groups[rows[index]]
        offsets[index] = first + max(group, 0) * spacing
        doubles(work.has_fit)[index] = group >= 0
        mixed |= offsets[index] != offsets[0]
    return mixed


@workspace
def evaluate_workspace(columns: int) -> dict[str, Size]:
    return {"tile": tile_size(columns), "point": columns, "offsets": 1, "has_fit": 1}


@entry(
    reads("int64", 2), reads("float64", 3), reads("int32"), RANGE, RANGE, BOOL, reads("int64"),
    writes("float64", 3), writes("float64"),
)  # fmt: skip
def evaluate_rows(
    table: np.ndarray,
    geometry: np.ndarray,
    groups: np.ndarray,
    rows: tuple[int, int],
    responses: tuple[int, int],
    check_span: bool,
    wanted: np.ndarray,
    out: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Fill `out[quantity, response, row]` with the wanted quantities, and NaN for unusable rows.

    `groups` gives each row's group, or -1 for none, and is empty if there are no groups. If the table has
    responses, the rows are the fit's own. With `check_span`, a row off the span of the fitted rows is
    unusable. Returns how many complete rows were.
    """
    _, geometry_rows, columns = geometry.shape
    _, n_responses, n_rows = out.shape
    last = columns - 1
    fit_size = geometry_rows * columns
    own_rows = len(table) > last
    work = evaluate_workspace(scratch, columns)
    tile = work.tile
    point = work.point
    listed = listed_rows(work.tile)
    start_tile(tile, columns)
    with_leverage = False
    for quantity in wanted:
        with_leverage |= quantity == LEVERAGE
    has_own_columns = False
    for index in range(last):
        has_own_columns |= table[index, KIND] == OWN
    inestimable = splat(0.0)
    for first in range(rows[0], rows[1], TILE_ROWS):
        count = min(TILE_ROWS, rows[1] - first)
        list_run(tile, no_order(), first, count)
        for response in range(responses[0], responses[1]):
            if has_own_columns or response == responses[0]:
                load_run(tile, span(table), columns - 2, ~response, no_order(), first, count)
            if own_rows:
                load_column(
                    tile + last * COLUMN, column_of(span(table), last + response), first, listed, count
                )
            integers(work.offsets)[0] = response * fit_size
            work.has_fit[0] = splat(1.0)
            for step in range(steps_for(count)):
                mixed = len(groups) > 0 and _find_fits(
                    work, span(groups), listed + step * LANES, response * fit_size, n_responses * fit_size
                )
                fits = (span(geometry), integers(work.offsets), mixed)
                _centre(point, tile, step, columns if own_rows else last, columns, fits)
                less_fitted = _along_basis(point, last, last, columns, fits)  # about the response's centre
                fitted = _look_up(fits, CENTRE * columns + last) - less_fitted
                complete = tile[step] > 0.0
                usable = (
                    complete & (work.has_fit[0] > 0.0) & ~is_nan(point[last] if own_rows else fitted * 0.0)
                )
                leverage = splat(0.0)
                if with_leverage or check_span:
                    leverage, outside = _leverage(point, columns, fits, with_leverage)
                    if check_span:
                        usable &= ~outside
                inestimable += select(complete & ~usable, 1.0, 0.0)
                for slot in range(len(wanted)):
                    if wanted[slot] == WEIGHT:
                        value = splat(1.0) if table[0, KIND] == ABSENT else tile[WEIGHTS + step]
                    elif wanted[slot] == RESIDUAL:
                        value = point[last] + less_fitted
                    else:
                        value = fitted if wanted[slot] == FITTED else leverage
                    place = (slot * n_responses + response) * n_rows + first + step * LANES
                    store_some(span(out) + place, select(usable, value, np.nan), count - step * LANES)
    return int(lane(total(inestimable), 0))
