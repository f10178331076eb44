"""From states to numbers, `LANES` fits at a time."""

import numpy as np

from fastreg.kernels.jit import BOOL, INT, entry, inner, linked, reads, writes
from fastreg.kernels.simd import (
    LANES,
    Int,
    Span,
    Vec,
    any_lane,
    bits,
    bits_set,
    doubles,
    fma,
    integers,
    lane_bits,
    lane_numbers,
    leading,
    select,
    span,
    splat,
    sqrt,
    staged,
    whole_numbers,
)
from fastreg.kernels.solve.factor import (
    PIVOT,
    SCALE,
    SHIFT,
    TRAITS,
    UNIT,
    factor_size,
    factorise,
    inverse_pivot,
    multiples_of,
    note_shared_traits,
    notes_on,
)
from fastreg.kernels.sums.state import COUNT, load_states, padded_size, products, store_lanes
from fastreg.kernels.workspace import Parts, Size, workspace

# A row of estimates holds these, then the coefficients, then their standard errors.
NOBS, RANK, STATUS, SIGMA, RSQUARED, FVALUE = range(6)
SCALARS = 6


@inner
def at_origin(factor: Span[Vec], columns: int, column: int) -> Vec:
    """A column's remainder where every variable is zero."""
    multiples = multiples_of(factor, column)
    value = multiples[0]
    for index in range(1, column + 1):
        notes = notes_on(factor, columns, index)
        if any_lane(notes[SHIFT] != 0.0):
            value -= multiples[index] * (notes[SHIFT] * notes[SCALE])
    return leading(value)


@inner
def per_model_unit(factor: Span[Vec], columns: int, column: int) -> Vec:
    """What one unit of the model comes to in a column's scaled values."""
    notes = notes_on(factor, columns, column)
    return notes[SCALE] * notes[UNIT] if column else splat(1.0)


@linked
def estimate(state: Span[Vec], factor: Span[Vec], columns: int, intercept: bool, out: Span[Vec]) -> None:
    """Solve the states in the lanes, which uses them up."""
    status, rank, unusable = factorise(state, factor, columns, intercept)
    last = columns - 1
    first = 0 if intercept else 1
    params = out + (SCALARS - first)  # both are indexed by column
    errors = params + (last - first)
    explained = splat(0.0)
    for column in range(first, last):
        errors[column] = splat(0.0)
        inverse = leading(inverse_pivot(notes_on(factor, columns, column))[0])
        for term in range(first, column + 1):
            multiple = (
                leading(multiples_of(factor, column)[term]) if term else at_origin(factor, columns, column)
            )
            errors[term] = fma(multiple * inverse, multiple, errors[term])
        if column:
            product = leading(products(state, last)[column])
            explained = fma(product * inverse, product, explained)

    unexplained = notes_on(factor, columns, last)[PIVOT] + unusable
    variance = unexplained / (state[COUNT] - rank)
    deviation = sqrt(variance)
    response_unit = per_model_unit(factor, columns, last)
    for term in range(first, last):
        unit = per_model_unit(factor, columns, term) / response_unit
        unit = select(notes_on(factor, columns, term)[PIVOT] > 0.0, unit, np.nan) + unusable
        multiple = leading(multiples_of(factor, last)[term]) if term else at_origin(factor, columns, last)
        params[term] = 0.0 - multiple * unit  # a minus sign alone would give -0.0
        errors[term] = deviation * sqrt(errors[term]) * unit
    out[NOBS] = state[COUNT]
    out[RANK] = rank + unusable
    out[STATUS] = status
    out[SIGMA] = deviation / sqrt(notes_on(factor, columns, 0)[SCALE]) / response_unit
    out[RSQUARED] = explained / (explained + unexplained)
    out[FVALUE] = explained / (rank - intercept) / variance


@staged
def count_flagged(out: Span[Vec], used: int) -> int:
    return bits_set(Int(lane_bits((out[STATUS] > 0.0) & (lane_numbers() < used))))


@workspace
def solver_workspace(columns: int, width: int) -> dict[str, Size]:
    """For kernels that write `width` values for each state."""
    return {"state": padded_size(columns), "factor": factor_size(columns), "fits": 1, "out": width + LANES}


@inner
def load_fits(
    work: Parts, columns: int, states: Span[float], traits: Span[float], shape: tuple, first: int, used: int
) -> None:
    """Put consecutive fits and their traits in the lanes. `shape` is that of the tables of traits."""
    bits(work.fits)[0] = whole_numbers(lane_numbers() + first)
    load_states(work.state, columns, states, integers(work.fits), used)
    note_shared_traits(work.factor, columns, traits)
    last = columns - 1
    has_own = shape[0] > 1
    responses = shape[1] - last
    if has_own or responses > 1:
        for index in range(used):
            offset = (first + index) * columns if has_own else (first + index) % responses
            for column in range(1 if has_own else last, columns):
                notes = notes_on(work.factor, columns, column)
                for trait in range(TRAITS):
                    doubles(notes + trait)[index] = traits[(offset + column) * TRAITS + trait]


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
    work = solver_workspace(scratch, columns, estimates.shape[1])
    for first in range(start, len(states), LANES):
        used = min(LANES, len(states) - first)
        load_fits(work, columns, span(states), span(traits), traits.shape, first, used)
        estimate(work.state, work.factor, columns, intercept, work.out)
        flagged += count_flagged(work.out, used)
        store_lanes(work.out, estimates.shape[1], span(estimates), integers(work.fits), used)
    return flagged
