"""Applying fits to rows: fitted values, residuals and leverage."""

import numpy as np

from fastreg.kernels.columns import ABSENT, KIND, column_of
from fastreg.kernels.details import BASIS, CENTRE, SLACK
from fastreg.kernels.jit import BOOL, INT, entry, inner, reads, writes
from fastreg.kernels.loading import list_run, load_column, load_run, no_order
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
from fastreg.kernels.state import aligned
from fastreg.kernels.tile import (
    COLUMN,
    FINE,
    HAS_FINE,
    STEPS,
    WEIGHTS,
    ahead,
    listed_rows,
    new_tile,
    tile_size,
)

# What `evaluate_rows` can give. LEVERAGE is without the row's weight.
FITTED, RESIDUAL, LEVERAGE, WEIGHT = range(4)
# Extrapolation makes rounding errors larger than those in the fitted rows; this much is still estimable.
_RELATIVE_SLACK = 1e-9


@inner
def _pick(geometry: Span[float], offsets: Span[int], mixed: bool) -> Vec:
    return gather_lanes(geometry, offsets) if mixed else splat(geometry[offsets[0]])


@inner
def centre_step(
    tile: Span[Vec],
    step: int,
    columns: int,
    count: int,
    geometry: Span[float],
    offsets: Span[int],
    mixed: bool,
    z: Span[Vec],
) -> None:
    """One step of a tile's first `count` columns, less the centre of each lane's fit.

    A lane's geometry starts at its offset. Unless `mixed`, all lanes have the first one's.
    """
    z[0] = splat(1.0)
    for index in range(1, count):
        column = tile + index * COLUMN
        prefetch(ahead(column)[step])
        z[index] = column[step] - _pick(geometry + (CENTRE * columns + index), offsets, mixed)
        if lane(column[HAS_FINE], 0) > 0.0:
            z[index] += column[FINE + step]


@inner
def along_basis(
    z: Span[Vec], row: int, count: int, columns: int, geometry: Span[float], offsets: Span[int], mixed: bool
) -> Vec:
    value, basis = splat(0.0), geometry + (BASIS + row) * columns
    for index in range(count):
        value = fma(_pick(basis + index, offsets, mixed), z[index], value)
    return value


@inner
def _leverage(
    z: Span[Vec],
    columns: int,
    first: int,
    geometry: Span[float],
    offsets: Span[int],
    mixed: bool,
    wanted: bool,
) -> tuple[Vec, Mask]:
    """The leverage if wanted, and whether the point lies off the span of the fitted rows."""
    leverage, outside = splat(0.0), splat(0.0) > 0.0
    for row in range(first, columns - 1):
        slack = _pick(geometry + (SLACK * columns + row), offsets, mixed)
        aliased = any_lane(slack >= 0.0)
        if wanted or aliased:
            value, size = along_basis(z, row, row + 1, columns, geometry, offsets, mixed), splat(0.0)
            leverage += select(slack < 0.0, value * value, 0.0)
            for index in range(row + 1 if aliased else 0):
                size += abs(_pick(geometry + ((BASIS + row) * columns + index), offsets, mixed) * z[index])
            outside |= (slack >= 0.0) & (abs(value) > fma(size, _RELATIVE_SLACK, slack))
    return leverage, outside


@inner
def _find_fits(
    groups: Span[int],
    rows: Span[int],
    responses: int,
    response: int,
    size: int,
    offsets: Span[int],
    known: Span[Vec],
) -> bool:
    """Note where each lane's geometry starts, and whether it has a fit. True if the lanes differ."""
    mixed = False
    for index in range(LANES):
        group = groups[rows[index]]
        offsets[index], doubles(known)[index] = (max(group, 0) * responses + response) * size, group >= 0
        mixed |= offsets[index] != offsets[0]
    return mixed


def evaluate_scratch(columns: int) -> int:
    return tile_size(columns) + columns + 2


@entry(
    reads("int64", 2), INT, INT, INT, INT, INT, INT, reads("int32"), reads("float64", 2), BOOL, BOOL, BOOL,
    reads("int64"), writes("float64", 3), writes("float64"),
)  # fmt: skip
def evaluate_rows(
    table: np.ndarray,
    predictors: int,
    responses: int,
    start: int,
    end: int,
    first_response: int,
    end_response: int,
    groups: np.ndarray,
    geometry: np.ndarray,
    intercept: bool,
    fitted_rows: bool,
    any_aliased: bool,
    wanted: np.ndarray,
    out: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Fill `out[quantity, response, row]` with the wanted quantities, and NaN for unusable rows.

    `groups` gives each row's group, or -1 for none, and is empty if there are no groups. Rows of the fit
    itself also need their response. Returns how many complete new rows could not be estimated.
    """
    columns, last, fits = predictors + 2, predictors + 1, span(geometry)
    tile, known = new_tile(aligned(scratch), columns), aligned(scratch) + tile_size(columns)
    rows, offsets, z = listed_rows(tile), integers(known + 1), known + 2
    with_leverage, inestimable = False, splat(0.0)
    for quantity in wanted:
        with_leverage |= quantity == LEVERAGE
    for first in range(start, end, STEPS * LANES):
        count = min(STEPS * LANES, end - first)
        load_run(tile, span(table), predictors, -1, no_order(), first, count)
        list_run(tile, no_order(), first, count)
        for response in range(first_response, end_response):
            if fitted_rows:
                load_column(tile + last * COLUMN, column_of(span(table), last + response), first, rows, count)
            offsets[0], known[0], mixed = response * geometry.shape[1], splat(1.0), False
            for step in range((count + LANES - 1) // LANES):
                if len(groups):
                    own = rows + step * LANES
                    mixed = _find_fits(
                        span(groups), own, responses, response, geometry.shape[1], offsets, known
                    )
                centre_step(tile, step, columns, last + fitted_rows, fits, offsets, mixed, z)
                opposite = along_basis(z, last, last, columns, fits, offsets, mixed)
                fitted = _pick(fits + (CENTRE * columns + last), offsets, mixed) - opposite
                usable, leverage = (tile[step] > 0.0) & (known[0] > 0.0), splat(0.0)
                if with_leverage or (any_aliased and not fitted_rows):
                    leverage, outside = _leverage(
                        z, columns, 1 - intercept, fits, offsets, mixed, with_leverage
                    )
                    usable &= ~outside | (splat(fitted_rows) > 0.0)
                usable &= ~is_nan(z[last] if fitted_rows else fitted * 0.0)
                inestimable += select(~usable & (tile[step] > 0.0), 1.0, 0.0)
                for slot in range(len(wanted)):
                    if wanted[slot] == WEIGHT:
                        value = splat(1.0) if table[0, KIND] == ABSENT else tile[WEIGHTS + step]
                    elif wanted[slot] == RESIDUAL:
                        value = z[last] + opposite
                    else:
                        value = fitted if wanted[slot] == FITTED else leverage
                    place = (slot * responses + response) * out.shape[2] + first + step * LANES
                    store_some(span(out) + place, select(usable, value, np.nan), count - step * LANES)
    return int(lane(total(inestimable), 0))
