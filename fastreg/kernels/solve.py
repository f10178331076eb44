"""From states to numbers, `LANES` fits at a time."""

import numpy as np

from fastreg.kernels.factor import (
    PIVOT,
    SCALE,
    SHIFT,
    TOLERANCE,
    UNIT,
    centred_product,
    factor_size,
    factorise,
    inverse_pivot,
    note_traits,
    notes_on,
    recipe,
)
from fastreg.kernels.jit import BOOL, INT, entry, inner, linked, reads, writes
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    any_lane,
    fma,
    integers,
    lane,
    lane_numbers,
    larger,
    leading,
    reciprocal,
    select,
    span,
    splat,
    sqrt,
    total,
)
from fastreg.kernels.state import (
    COUNT,
    aligned,
    limits,
    load_states,
    padded_size,
    products,
    scale_of,
    shift_of,
    store_lanes,
)

# A row of estimates holds these, then the coefficients, then their standard errors.
NOBS, RANK, STATUS, SIGMA, RSQUARED, FVALUE = range(6)
SCALARS = 6

# A fit's geometry has these rows, then a row of BASIS for each column. With z = (1, x..., y) less CENTRE, in
# stored units, BASIS[j] . z is orthonormal coordinate j, and the last row gives the residual. If column j is
# aliased, its SLACK is not negative, and BASIS[j] . z is within that of zero wherever the fit can predict.
# ORIGIN is the basis at x = 0. EFFECT is the response's coordinate, and last the residuals' norm.
CENTRE, ORIGIN, EFFECT, SLACK, BASIS = range(5)


@inner
def _at_origin(factor: Span[Vec], columns: int, column: int) -> Vec:
    """A column's remainder where every variable is zero."""
    multiples = recipe(factor, column)
    value = multiples[0]
    for index in range(1, column + 1):
        notes = notes_on(factor, columns, index)
        if any_lane(notes[SHIFT] != 0.0):
            value -= multiples[index] * (notes[SHIFT] * notes[SCALE])
    return leading(value)


@inner
def _per_model_unit(factor: Span[Vec], columns: int, column: int) -> Vec:
    notes = notes_on(factor, columns, column)
    return notes[SCALE] * notes[UNIT] if column else splat(1.0)


@linked
def estimate(state: Span[Vec], factor: Span[Vec], columns: int, intercept: bool, out: Span[Vec]) -> None:
    """Solve the states in the lanes, which uses them up."""
    status, rank, unusable = factorise(state, factor, columns, intercept)
    last, first = columns - 1, 0 if intercept else 1
    params, errors = out + (SCALARS - first), out + (SCALARS + last - 2 * first)
    explained = splat(0.0)
    for column in range(first, last):
        errors[column] = splat(0.0)
        inverse = leading(inverse_pivot(notes_on(factor, columns, column))[0])
        for term in range(first, column + 1):
            multiple = leading(recipe(factor, column)[term]) if term else _at_origin(factor, columns, column)
            errors[term] = fma(multiple * inverse, multiple, errors[term])
        if column:
            product = leading(products(state, last)[column])
            explained = fma(product * inverse, product, explained)

    unexplained = notes_on(factor, columns, last)[PIVOT] + unusable
    variance = unexplained / (state[COUNT] - rank)
    deviation, response_unit = sqrt(variance), _per_model_unit(factor, columns, last)
    for term in range(first, last):
        unit = _per_model_unit(factor, columns, term) / response_unit
        unit = select(notes_on(factor, columns, term)[PIVOT] > 0.0, unit, np.nan) + unusable
        multiple = leading(recipe(factor, last)[term]) if term else _at_origin(factor, columns, last)
        params[term] = 0.0 - multiple * unit
        errors[term] = deviation * sqrt(errors[term]) * unit
    out[NOBS], out[RANK], out[STATUS] = state[COUNT], rank + unusable, status
    out[SIGMA] = deviation / sqrt(notes_on(factor, columns, 0)[SCALE]) / response_unit
    out[RSQUARED] = explained / (explained + unexplained)
    out[FVALUE] = explained / (rank - intercept) / variance


@inner
def count_flagged(out: Span[Vec], used: int) -> int:
    return int(lane(total(select((out[STATUS] > 0.0) & (lane_numbers() < used), 1.0, 0.0)), 0))


def solve_scratch(columns: int) -> int:
    return padded_size(columns) + factor_size(columns) + 1 + (columns + BASIS) * columns + SCALARS + LANES


@inner
def _workspace(scratch: np.ndarray, columns: int) -> tuple[Span[Vec], Span[Vec], Span[int], Span[Vec]]:
    state = aligned(scratch)
    factor = state + padded_size(columns)
    return state, factor, integers(factor + factor_size(columns)), factor + (factor_size(columns) + 1)


@inner
def _load_next(
    state: Span[Vec],
    factor: Span[Vec],
    columns: int,
    states: np.ndarray,
    traits: np.ndarray,
    first: int,
    rows: Span[int],
) -> int:
    used = min(LANES, len(states) - first)
    for index in range(LANES):
        rows[index] = first + index
    note_traits(factor, columns, span(traits), len(traits) - columns + 1, rows)
    load_states(state, columns, span(states), rows, used)
    return used


_SOLVER = (reads("float64", 2), INT, INT, BOOL, reads("float64", 2), writes("float64", 2), writes("float64"))


@entry(*_SOLVER)
def solve_states(
    states: np.ndarray,
    start: int,
    columns: int,
    intercept: bool,
    traits: np.ndarray,
    estimates: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Write a row of estimates for each state from `start` on. Returns how many are flagged."""
    flagged = 0
    state, factor, rows, out = _workspace(scratch, columns)
    for first in range(start, len(states), LANES):
        used = _load_next(state, factor, columns, states, traits, first, rows)
        estimate(state, factor, columns, intercept, out)
        flagged += count_flagged(out, used)
        store_lanes(out, estimates.shape[1], span(estimates), rows, used)
    return flagged


@entry(*_SOLVER)
def find_geometry(
    states: np.ndarray,
    start: int,
    columns: int,
    intercept: bool,
    traits: np.ndarray,
    geometry: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Write each state's geometry, flat."""
    last = columns - 1
    state, factor, rows, out = _workspace(scratch, columns)
    for first in range(start, len(states), LANES):
        used = _load_next(state, factor, columns, states, traits, first, rows)
        _, _, unusable = factorise(state, factor, columns, intercept)
        weight_scale, mean_weight = (
            notes_on(factor, columns, 0)[SCALE],
            leading(products(state, 0)[0]) / state[COUNT],
        )
        per_effect = 1.0 / sqrt(weight_scale) / _per_model_unit(factor, columns, last) + unusable
        for column in range(columns):
            notes = notes_on(factor, columns, column)
            real, norm = notes[PIVOT] > 0.0, sqrt(notes[PIVOT])
            size = 1.0 / notes[SCALE] if column else splat(0.0)
            if column < last:
                size = select(real, sqrt(weight_scale) / norm, size)
            size += unusable
            out[CENTRE * columns + column] = notes[SHIFT] + unusable
            out[ORIGIN * columns + column] = _at_origin(factor, columns, column) * size
            out[EFFECT * columns + column] = (
                select(real, leading(products(state, last)[column]) / norm, 0.0) * per_effect
            )
            out[SLACK * columns + column] = select(
                real, -1.0, 4.0 * notes[TOLERANCE] / sqrt(mean_weight) * size
            )
            for index in range(columns):
                scale = notes_on(factor, columns, index)[SCALE] * size if index else size
                multiple = leading(recipe(factor, column)[index]) * scale if index <= column else splat(0.0)
                out[(BASIS + column) * columns + index] = multiple
        store_lanes(out, geometry.shape[1], span(geometry), rows, used)
    return 0


# A fit's moments have these rows, then a row of centred sums of products for each column; in model units.
MEAN, NORM, CROSS = range(3)


@entry(*_SOLVER)
def find_moments(
    states: np.ndarray,
    start: int,
    columns: int,
    intercept: bool,
    traits: np.ndarray,
    moments: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Write each state's moments, flat. NORM is about the mean, or about zero without an intercept."""
    state, factor, rows, out = _workspace(scratch, columns)
    for first in range(start, len(states), LANES):
        used = _load_next(state, factor, columns, states, traits, first, rows)
        per_weight, weight_scale = reciprocal(products(state, 0)[0]), scale_of(limits(state, 0))
        weight = select(state[COUNT] > 0.0, leading(products(state, 0)[0]), np.nan)
        for column in range(1, columns):
            scale = scale_of(limits(state, column))
            unit = scale * notes_on(factor, columns, column)[UNIT] + weight * 0.0
            mean = leading(products(state, column)[0] * per_weight + shift_of(limits(state, column)) * scale)
            squares = larger(splat(0.0), centred_product(state, column, column, per_weight))
            out[MEAN * columns + column] = mean / unit
            out[NORM * columns + column] = (
                sqrt((squares if intercept else squares + mean * mean * weight) / weight_scale) / unit
            )
            for other in range(1, column + 1):
                product = squares if other == column else centred_product(state, column, other, per_weight)
                product = (
                    product
                    / weight_scale
                    / unit
                    / (scale_of(limits(state, other)) * notes_on(factor, columns, other)[UNIT])
                )
                out[(CROSS + column) * columns + other] = out[(CROSS + other) * columns + column] = product
        store_lanes(out, moments.shape[1], span(moments), rows, used)
    return 0
