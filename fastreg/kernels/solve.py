"""From states to numbers, `LANES` fits at a time."""

import numpy as np

from fastreg.kernels.factor import (
    PIVOT,
    SCALE,
    SHIFT,
    UNIT,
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
    leading,
    select,
    span,
    splat,
    sqrt,
    total,
)
from fastreg.kernels.state import (
    COUNT,
    aligned,
    load_states,
    padded_size,
    products,
    store_lanes,
)

# A row of estimates holds these, then the coefficients, then their standard errors.
NOBS, RANK, STATUS, SIGMA, RSQUARED, FVALUE = range(6)
SCALARS = 6


@inner
def at_origin(factor: Span[Vec], columns: int, column: int) -> Vec:
    """A column's remainder where every variable is zero."""
    multiples = recipe(factor, column)
    value = multiples[0]
    for index in range(1, column + 1):
        notes = notes_on(factor, columns, index)
        if any_lane(notes[SHIFT] != 0.0):
            value -= multiples[index] * (notes[SHIFT] * notes[SCALE])
    return leading(value)


@inner
def per_model_unit(factor: Span[Vec], columns: int, column: int) -> Vec:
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
            multiple = leading(recipe(factor, column)[term]) if term else at_origin(factor, columns, column)
            errors[term] = fma(multiple * inverse, multiple, errors[term])
        if column:
            product = leading(products(state, last)[column])
            explained = fma(product * inverse, product, explained)

    unexplained = notes_on(factor, columns, last)[PIVOT] + unusable
    variance = unexplained / (state[COUNT] - rank)
    deviation, response_unit = sqrt(variance), per_model_unit(factor, columns, last)
    for term in range(first, last):
        unit = per_model_unit(factor, columns, term) / response_unit
        unit = select(notes_on(factor, columns, term)[PIVOT] > 0.0, unit, np.nan) + unusable
        multiple = leading(recipe(factor, last)[term]) if term else at_origin(factor, columns, last)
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
    """Also enough for the kernels that find a fit's details."""
    return padded_size(columns) + factor_size(columns) + 1 + (columns + SCALARS + 1) * columns + LANES


@inner
def workspace(scratch: np.ndarray, columns: int) -> tuple[Span[Vec], Span[Vec], Span[int], Span[Vec]]:
    state = aligned(scratch)
    factor = state + padded_size(columns)
    return state, factor, integers(factor + factor_size(columns)), factor + (factor_size(columns) + 1)


@inner
def load_next(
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
    note_traits(factor, columns, traits, first, used)
    load_states(state, columns, span(states), rows, used)
    return used


SOLVER = (reads("float64", 2), INT, INT, BOOL, reads("float64", 3), writes("float64", 2), writes("float64"))


@entry(*SOLVER)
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
    state, factor, rows, out = workspace(scratch, columns)
    for first in range(start, len(states), LANES):
        used = load_next(state, factor, columns, states, traits, first, rows)
        estimate(state, factor, columns, intercept, out)
        flagged += count_flagged(out, used)
        store_lanes(out, estimates.shape[1], span(estimates), rows, used)
    return flagged
