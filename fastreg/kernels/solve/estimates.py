"""From states to numbers, `LANES` fits at a time."""

import numpy as np

from fastreg.kernels.jit import BOOL, INT, entry, inner, linked, reads, writes
from fastreg.kernels.load.columns import RANGE
from fastreg.kernels.simd import (
    LANES,
    Int,
    Span,
    Vec,
    any_lane,
    bits,
    bits_set,
    fma,
    gather_lanes,
    integers,
    lane_bits,
    lane_numbers,
    leading,
    select,
    smaller,
    span,
    splat,
    sqrt,
    staged,
    whole_numbers,
)
from fastreg.kernels.solve.factor import (
    ALIKE,
    DISTINCT,
    FACTORED,
    PIVOT,
    SCALE,
    SHIFT,
    TRAITS,
    UNIT,
    UNIT_ERROR,
    factor_size,
    factorise,
    inverse_pivot,
    multiples_of,
    note_shared_traits,
    notes_on,
)
from fastreg.kernels.sums.shared_states import load_tails
from fastreg.kernels.sums.state import (
    COUNT,
    expect_rows,
    load_states,
    padded_size,
    products,
    store_lanes,
    tail_size,
)
from fastreg.kernels.workspace import Parts, Size, workspace

# A row of estimates holds these, then the coefficients, then their standard errors.
NOBS, RANK, STATUS, SIGMA, RSQUARED, FVALUE = range(6)
SCALARS = 6


@staged
def estimates_width(columns: int, intercept: bool) -> int:
    return (columns + intercept + -2) * 2 + SCALARS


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


@inner
def _note_unit_errors(factor: Span[Vec], columns: int, first: int, variances: Span[Vec]) -> None:
    for column in range(first, columns - 1):
        variances[column] = splat(0.0)
        inverse = leading(inverse_pivot(notes_on(factor, columns, column))[0])
        for term in range(first, column + 1):
            multiple = (
                leading(multiples_of(factor, column)[term]) if term else at_origin(factor, columns, column)
            )
            variances[term] = fma(multiple * inverse, multiple, variances[term])
    for term in range(first, columns - 1):
        notes_on(factor, columns, term)[UNIT_ERROR] = sqrt(variances[term])


@inner
def estimate(state: Span[Vec], factor: Span[Vec], columns: int, intercept: bool, out: Span[Vec]) -> None:
    """Solve the states in the lanes, which uses them up."""
    _estimate(state, factor, columns, intercept, DISTINCT, out)


@linked
def _estimate(
    state: Span[Vec], factor: Span[Vec], columns: int, intercept: bool, heads: int, out: Span[Vec]
) -> None:
    status, rank, unusable = factorise(state, factor, columns, intercept, heads)
    last = columns - 1
    first = 0 if intercept else 1
    params = out + (SCALARS - first)  # both are indexed by column
    errors = params + (last - first)
    if heads != FACTORED:
        _note_unit_errors(factor, columns, first, errors)
    explained = splat(0.0)
    for column in range(1, last):
        inverse = leading(inverse_pivot(notes_on(factor, columns, column))[0])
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
        errors[term] = deviation * notes_on(factor, columns, term)[UNIT_ERROR] * unit
    out[NOBS] = state[COUNT]
    out[RANK] = rank + unusable
    out[STATUS] = status
    out[SIGMA] = deviation / sqrt(notes_on(factor, columns, 0)[SCALE]) / response_unit
    out[RSQUARED] = explained / (explained + unexplained)
    out[FVALUE] = explained / (rank - intercept) / variance


@staged
def count_flagged(out: Span[Vec], used: int) -> int:
    return bits_set(Int(lane_bits((out[STATUS] > 0.0) & (lane_numbers() < used))))


def solver_parts(columns: int, width: int) -> dict[str, Size]:
    """For kernels that write `width` values for each state."""
    return {
        "state": padded_size(columns),
        "factor": factor_size(columns),
        "fits": 1,
        "heads": 1,
        "places": 1,
        "out": width + LANES,
    }


solver_workspace = workspace(solver_parts)

# Solvers take whole states or heads, tails and each fit's head (both empty for whole states), a range of the
# fits, the columns, the intercept, tables of traits, the output and scratch.
SOLVER = (
    reads("float64", 2), reads("float64", 2), reads("int64"), RANGE, INT, BOOL, reads("float64", 3),
    writes("float64", 2), writes("float64"),
)  # fmt: skip


@inner
def _note_traits(work: Parts, columns: int, column: int, traits: Span[float], rows: Vec) -> None:
    """Give a column of each lane the traits in that lane's row."""
    bits(work.places)[0] = whole_numbers(rows * TRAITS)
    for trait in range(TRAITS):
        notes_on(work.factor, columns, column)[trait] = gather_lanes(traits + trait, integers(work.places))


@inner
def _list_heads(work: Parts, head_of: Span[int], may_reuse: bool) -> int:
    """Replace the list of the lanes' heads, and say what is known of them."""
    heads = integers(work.heads)
    is_same = may_reuse
    is_alike = True
    for index in range(LANES):
        head = head_of[integers(work.fits)[index]]
        is_same &= head == heads[index]
        heads[index] = head
        is_alike &= head == heads[0]
    return FACTORED if is_same else ALIKE if is_alike else DISTINCT


# The states or heads, the tails, each fit's head, whether there are tails, and then the tables of traits, how
# many they are and how many rows each has. Unlike arrays, these cost nothing to pass on.
Stored = tuple[Span[float], Span[float], Span[int], bool, Span[float], int, int]


@inner
def stored_in(states: np.ndarray, tails: np.ndarray, head_of: np.ndarray, traits: np.ndarray) -> Stored:
    return (
        span(states),
        span(tails),
        span(head_of),
        len(tails) > 0,
        span(traits),
        len(traits),
        traits.shape[1],
    )


@inner
def load_fits(work: Parts, columns: int, stored: Stored, fits: tuple[int, int], first: int) -> int:
    """Put the next of a range of fits in the lanes, with their traits. Returns what is known of the heads."""
    states, tails, head_of, has_tails, traits, tables, trait_rows = stored
    last = columns - 1
    used = min(LANES, fits[1] - first)
    steps = smaller(lane_numbers(), used - 1.0)
    bits(work.fits)[0] = whole_numbers(steps + first)
    has_own_traits = tables > 1
    heads = DISTINCT
    if has_tails:
        known = _list_heads(work, head_of, first > fits[0])
        heads = DISTINCT if has_own_traits else known
        if heads != FACTORED:
            load_states(work.state, last, states, integers(work.heads), LANES if used > 1 else 1)
        expect_rows(tails, tail_size(columns), first)
        load_tails(work.state, columns, tails, integers(work.fits), LANES if used > 1 else 1)
    else:
        load_states(work.state, columns, states, integers(work.fits), used)
    if first == fits[0]:
        note_shared_traits(work.factor, columns, traits)
    responses = trait_rows - last
    if has_own_traits:
        for column in range(1, columns):
            _note_traits(work, columns, column, traits, (steps + first) * columns + column)
    elif responses > 1:
        places = steps + first % responses
        while any_lane(places >= responses):
            places = select(places >= responses, places - responses, places)
        _note_traits(work, columns, last, traits, places + last)
    return heads


@inner
def solve_loaded(
    work: Parts, columns: int, intercept: bool, heads: int, used: int, estimates: Span[float]
) -> int:
    """Write the estimates of the fits that `load_fits` put in the lanes. Returns how many are flagged."""
    _estimate(work.state, work.factor, columns, intercept, heads, work.out)
    flagged = count_flagged(work.out, used)
    store_lanes(work.out, estimates_width(columns, intercept), estimates, integers(work.fits), used)
    return flagged


@inner
def solve_strip(
    work: Parts,
    columns: int,
    intercept: bool,
    stored: Stored,
    fits: tuple[int, int],
    first: int,
    estimates: Span[float],
) -> int:
    """Write the estimates of the next fits. Returns how many are flagged."""
    heads = load_fits(work, columns, stored, fits, first)
    expect_rows(estimates, estimates_width(columns, intercept), first)
    return solve_loaded(work, columns, intercept, heads, min(LANES, fits[1] - first), estimates)


@entry(*SOLVER)
def solve_states(
    states: np.ndarray,
    tails: np.ndarray,
    head_of: np.ndarray,
    fits: tuple[int, int],
    columns: int,
    intercept: bool,
    traits: np.ndarray,
    estimates: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Write a row of estimates for each of the fits. Returns how many are flagged."""
    flagged = 0
    work = solver_workspace(scratch, columns, estimates.shape[1])
    stored = stored_in(states, tails, head_of, traits)
    for first in range(fits[0], fits[1], LANES):
        flagged += solve_strip(work, columns, intercept, stored, fits, first, span(estimates))
    return flagged
