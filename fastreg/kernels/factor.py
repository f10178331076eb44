"""Factoring the states in the lanes, and the rules for degenerate data.

Columns are orthogonalised in order, in double-double (an LDL' factorisation of the sums). A column whose
remainder is no larger than the noise in the values that formed it is aliased, or, for the response,
perfectly fitted.
"""

import numpy as np

from fastreg.kernels.jit import inner
from fastreg.kernels.lone import WIDE, eliminate_lone, lone_size
from fastreg.kernels.simd import (
    Span,
    Vec,
    Wide,
    any_lane,
    doubles,
    fma,
    keep,
    lane_numbers,
    larger,
    leading,
    reciprocal,
    select,
    smaller,
    span,
    splat,
    sqrt,
    staged,
    wide,
    wides,
)
from fastreg.kernels.state import (
    COUNT,
    HIGH,
    LOW,
    add_offset,
    limits,
    padded_size,
    products,
    scale_of,
    shift_of,
)

EMPTY, ALIASED, NO_DF, CONSTANT_Y, PERFECT, NONFINITE = (1 << bit for bit in range(6))

# A table of traits has a row for the ones, each predictor and each response: the relative rounding of its
# values; how many of its stored units (nanoseconds, for times) make one unit of the model; and any absolute
# rounding that its values carry from larger ones. All groups share one table, or each fit has its own.
ROUNDING, UNIT, CARRIED = range(3)
TRAITS = 3

# Relative to a column's spread: what the sums resolve, and what data written with 15 digits resolve.
_RESPONSE_NOISE, _PREDICTOR_NOISE = 2.0**-46, 2.0**-43
_FLOAT64_ROUNDING = 2.0**-52

# Notes on each column start with its traits. PIVOT is the remainder's sum of squares, or 0 if it is noise.
PIVOT, TOLERANCE, SHIFT, SCALE, SPREAD, _ALIAS_NOISE, _FIT_NOISE = range(TRAITS + 2, TRAITS + 9)
_NOTES = TRAITS + 9


@staged
def factor_size(columns: int) -> int:
    return padded_size(columns) + columns * _NOTES + lone_size(columns)


@staged
def notes_on(factor: Span[Vec], columns: int, column: int) -> Span[Vec]:
    return factor + (padded_size(columns) + column * _NOTES)


@staged
def inverse_pivot(notes: Span[Vec]) -> Span[Wide]:
    return wides(notes + TRAITS)


@inner
def note_shared_traits(factor: Span[Vec], columns: int, table: Span[float]) -> None:
    """Give every lane the traits in the first rows of a table."""
    for column in range(columns):
        for trait in range(TRAITS):
            notes_on(factor, columns, column)[trait] = splat(table[column * TRAITS + trait])


@inner
def note_traits(factor: Span[Vec], columns: int, traits: np.ndarray, first_fit: int, used: int) -> None:
    """Give the lanes the traits of consecutive fits, among which responses vary fastest."""
    note_shared_traits(factor, columns, span(traits))
    tables, rows, _ = traits.shape
    last = columns - 1
    if tables == 1 and rows == columns:
        return
    for index in range(used):
        if tables == 1:
            first_column, offset = last, (first_fit + index) % (rows - last)
        else:
            first_column, offset = 1, (first_fit + index) * columns
        for column in range(first_column, columns):
            row = span(traits) + (offset + column) * TRAITS
            for trait in range(TRAITS):
                doubles(notes_on(factor, columns, column) + trait)[index] = row[trait]


@staged
def recipe(factor: Span[Vec], column: int) -> Span[Wide]:
    """The multiples of the shifted columns 0..`column` whose sum is that column's remainder."""
    return products(factor, column)


@inner
def centred_product(state: Span[Vec], first: int, second: int, per_weight: Wide) -> Vec:
    sums = products(state, first)
    return leading(sums[second] - sums[0] * per_weight * products(state, second)[0])


@inner
def _note_noise(state: Span[Vec], factor: Span[Vec], columns: int) -> None:
    weight = leading(products(state, 0)[0])
    for column in range(1, columns):
        notes, sums = notes_on(factor, columns, column), products(state, column)
        rounding, squares = notes[ROUNDING], leading(sums[column])
        shift = notes[SHIFT] * notes[SCALE]
        size, spread = sqrt(squares + shift * fma(shift, weight, leading(sums[0]) * 2.0)), sqrt(squares)
        if any_lane(notes[CARRIED] > 0.0):
            size = fma(notes[CARRIED] / rounding * notes[SCALE], sqrt(weight), size)
        notes[SPREAD] = spread
        notes[_ALIAS_NOISE] = size * rounding + spread * _PREDICTOR_NOISE
        # Coarse predictors must not make a real residual pass for noise.
        own = rounding if column == columns - 1 else smaller(rounding, _FLOAT64_ROUNDING)
        notes[_FIT_NOISE] = size * (0.5 * own) + spread * _RESPONSE_NOISE


@inner
def _orthogonalise(state: Span[Vec], factor: Span[Vec], columns: int, column: int) -> Vec:
    """Remove the earlier columns from one, in place. Returns the noise that its remainder may hold."""
    sums, multiples = products(state, column), recipe(factor, column)
    for earlier in range(column + 1):
        multiples[earlier] = wide(1.0 if earlier == column else 0.0)
    alone = columns >= WIDE and not any_lane((state[COUNT] > 0.0) & (lane_numbers() > 0.0))
    if alone:
        inverses, memory = notes_on(factor, columns, 0) + TRAITS, notes_on(factor, columns, columns)
        eliminate_lone(sums, multiples, inverses, _NOTES, memory, columns, column)
    for earlier in range(0 if alone else column):
        ratio = -(sums[earlier] * inverse_pivot(notes_on(factor, columns, earlier))[0])
        for later in range(earlier + 1, column + 1):
            sums[later] += ratio * products(state, later)[earlier]
        for index in range(earlier):
            multiples[index] += ratio * recipe(factor, earlier)[index]
        multiples[earlier] += ratio
    noise, kind = splat(0.0), _FIT_NOISE if column == columns - 1 else _ALIAS_NOISE
    for index in range(1, column + 1):
        noise = fma(abs(leading(multiples[index])), notes_on(factor, columns, index)[kind], noise)
    return noise


@inner
def factorise(state: Span[Vec], factor: Span[Vec], columns: int, intercept: bool) -> tuple[Vec, Vec, Vec]:
    """Factor the states in place. Returns the status, the rank, and 0 for usable fits or NaN for the rest."""
    last, count, size = columns - 1, state[COUNT], splat(0.0)
    for column in range(columns):
        notes, extent = notes_on(factor, columns, column), limits(state, column)
        notes[SHIFT], notes[SCALE] = shift_of(extent) if column else splat(0.0), scale_of(extent)
        size = larger(larger(extent[HIGH], -extent[LOW]), size)
    _note_noise(state, factor, columns)
    variation = centred_product(state, last, last, reciprocal(products(state, 0)[0]))
    constant = sqrt(larger(variation, 0.0)) <= notes_on(factor, columns, last)[_FIT_NOISE]
    if intercept:  # a constant response becomes exactly zero about its mean, so that its slopes are too
        sums, mean = products(state, last), leading(products(state, last)[0]) / leading(products(state, 0)[0])
        notes = notes_on(factor, columns, last)
        notes[SHIFT] += select(constant, mean / notes[SCALE], 0.0)
        for column in range(columns):
            sums[column] = keep(~constant, sums[column])
    else:
        for column in range(1, columns):
            notes = notes_on(factor, columns, column)
            add_offset(state, columns, column, notes[SHIFT] * notes[SCALE])
            notes[SHIFT] = splat(0.0)
        _note_noise(state, factor, columns)

    rank = splat(0.0)
    for column in range(columns):
        notes = notes_on(factor, columns, column)
        notes[TOLERANCE] = _orthogonalise(state, factor, columns, column)
        remainder = products(state, column)[column]
        real = (leading(remainder) > notes[TOLERANCE] * notes[TOLERANCE]) & (
            rank < (count if column or intercept else splat(0.0))
        )
        notes[PIVOT] = select(real, leading(remainder), 0.0)
        inverse_pivot(notes)[0] = keep(real, reciprocal(remainder))
        if column < last:
            rank += select(real, 1.0, 0.0)

    perfect = (notes_on(factor, columns, last)[PIVOT] == 0.0) & (rank < count) & ~constant
    status = select(rank < last - (not intercept), ALIASED, 0.0) + select(rank == count, NO_DF, 0.0)
    status += select(constant, CONSTANT_Y, 0.0) + select(perfect, PERFECT, 0.0)
    status = select(count == 0.0, EMPTY, select(size == np.inf, NONFINITE, status))
    return status, rank, select((count == 0.0) | (size == np.inf), np.nan, 0.0)
