"""Factoring the states in the lanes, and the rules for degenerate data.

Columns are orthogonalised in order, in double-double (an LDL' factorisation of the sums). A column whose
remainder is no larger than the noise in the values that formed it is aliased, or, for the response,
perfectly fitted.
"""

import numpy as np

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.simd import (
    Mask,
    Span,
    Vec,
    Wide,
    any_lane,
    fma,
    keep,
    lane_numbers,
    larger,
    leading,
    plus_product,
    reciprocal,
    select,
    smaller,
    splat,
    sqrt,
    staged,
    tidied,
    wide,
    wides,
)
from fastreg.kernels.solve.one_wide_fit import (
    WIDE,
    add_multiples,
    block_size,
    columns_in,
    finish_remainder,
    kept_size,
    last_block,
    meet_block,
    note_ratio,
    write_column,
)
from fastreg.kernels.sums.state import (
    COUNT,
    HIGH,
    LOW,
    add_offset,
    extent_of,
    padded_size,
    products,
    scale_of,
    shift_of,
)

EMPTY, ALIASED, NO_DF, CONSTANT_Y, PERFECT, NONFINITE = (1 << bit for bit in range(6))

# A table of traits has a row for the ones, each predictor and each response. ROUNDING is the relative
# rounding of the values. UNIT is how many stored units (nanoseconds, for times) make one of the model.
# CARRIED is absolute rounding from larger values that these were computed from.
ROUNDING, UNIT, CARRIED = range(3)
TRAITS = 3

# Relative to a column's spread, the first is what the sums resolve, and the second what 15 digits do.
RESPONSE_NOISE, _PREDICTOR_NOISE = 2.0**-46, 2.0**-43
_FLOAT64_ROUNDING = 2.0**-52

# A factor holds each column's multiples, then notes on each column, which start with its traits.
_INVERSE_PIVOT = TRAITS  # in double-double, so it takes two
PIVOT = TRAITS + 2  # the remainder's sum of squares, or 0 if that is noise
TOLERANCE = PIVOT + 1  # the noise that the remainder may hold
SHIFT, SCALE, SPREAD = range(TOLERANCE + 1, TOLERANCE + 4)  # SPREAD is the norm once shifted and scaled
ALIAS_NOISE = SPREAD + 1  # what it adds to a predictor's remainder
FIT_NOISE = SPREAD + 2  # and to the response's
UNIT_ERROR = FIT_NOISE + 1  # for the solver: the term's standard error, were sigma one
_RANK = UNIT_ERROR + 1  # of the columns up to this one
_NOTES = _RANK + 1

# What is known of the heads in the lanes. FACTORED ones are as the last call left them, with new tails.
# ELIMINATED ones have been through `advance_block`, and nothing more.
DISTINCT, ALIKE, FACTORED, ELIMINATED = range(4)


@staged
def factor_size(columns: int) -> int:
    return padded_size(columns) + columns * _NOTES + kept_size(columns) + block_size(columns)


@staged
def notes_on(factor: Span[Vec], columns: int, column: int) -> Span[Vec]:
    return factor + (padded_size(columns) + column * _NOTES)


@staged
def inverse_pivot(notes: Span[Vec]) -> Span[Wide]:
    return wides(notes + _INVERSE_PIVOT)


@inner
def note_shared_traits(factor: Span[Vec], columns: int, table: Span[float]) -> None:
    """Give every lane the traits in the first rows of a table."""
    for column in range(columns):
        for trait in range(TRAITS):
            notes_on(factor, columns, column)[trait] = splat(table[column * TRAITS + trait])


@staged
def multiples_of(factor: Span[Vec], column: int) -> Span[Wide]:
    """The multiples of the shifted columns 0..`column` whose sum is that column's remainder."""
    return products(factor, column)


@inner
def centred_product(state: Span[Vec], first: int, second: int, per_weight: Wide) -> Vec:
    sums = products(state, first)
    return leading(sums[second] - sums[0] * per_weight * products(state, second)[0])


@inner
def _note_noise(state: Span[Vec], factor: Span[Vec], columns: int, first: int) -> None:
    weight = leading(products(state, 0)[0])
    for column in range(max(first, 1), columns):
        notes = notes_on(factor, columns, column)
        sums = products(state, column)
        rounding = notes[ROUNDING]
        squares = leading(sums[column])
        shift = notes[SHIFT] * notes[SCALE]
        size = sqrt(
            squares + shift * fma(shift, weight, leading(sums[0]) * 2.0)
        )  # the norm without the shift
        spread = notes[SPREAD] = sqrt(squares)
        if any_lane(notes[CARRIED] > 0.0):
            size = fma(notes[CARRIED] / rounding * notes[SCALE], sqrt(weight), size)
        notes[ALIAS_NOISE] = size * rounding + spread * _PREDICTOR_NOISE
        # Coarse predictors must not make a real residual pass for noise.
        own = rounding if column == columns - 1 else smaller(rounding, _FLOAT64_ROUNDING)
        notes[FIT_NOISE] = size * (0.5 * own) + spread * RESPONSE_NOISE


@inner
def _eliminate(state: Span[Vec], factor: Span[Vec], columns: int, column: int) -> None:
    """The multiples first hold the ratios by which the earlier columns' remainders are taken away."""
    sums = products(state, column)
    multiples = multiples_of(factor, column)
    for later in range(column + 1):
        remainder = sums[later]
        for earlier in range(later):
            remainder = plus_product(remainder, multiples[earlier], products(state, later)[earlier])
        sums[later] = tidied(remainder)
        if later < column:
            multiples[later] = -(sums[later] * inverse_pivot(notes_on(factor, columns, later))[0])
    for index in range(column):
        multiple = multiples[index]
        for earlier in range(index + 1, column):
            multiple = plus_product(multiple, multiples[earlier], multiples_of(factor, earlier)[index])
        multiples[index] = tidied(multiple)


@inner
def _find_pivot(state: Span[Vec], factor: Span[Vec], columns: int, intercept: bool, column: int) -> None:
    """Once the earlier columns are removed from one, decide whether its remainder is more than noise."""
    notes = notes_on(factor, columns, column)
    multiples = multiples_of(factor, column)
    multiples[column] = wide(1.0)
    kind = FIT_NOISE if column == columns - 1 else ALIAS_NOISE
    noise = splat(0.0)
    for index in range(1, column + 1):
        noise = fma(abs(leading(multiples[index])), notes_on(factor, columns, index)[kind], noise)
    remainder = products(state, column)[column]
    rank = notes_on(factor, columns, column - 1)[_RANK] if column else splat(0.0)
    most_rank = state[COUNT] if column or intercept else splat(0.0)  # the ones count only as an intercept
    real = (leading(remainder) > noise * noise) & (rank < most_rank)
    notes[TOLERANCE] = noise
    notes[PIVOT] = select(real, leading(remainder), 0.0)
    notes[_RANK] = rank + select(real, 1.0, 0.0)
    inverse_pivot(notes)[0] = keep(real, reciprocal(remainder))


@linked
def advance_block(
    state: Span[Vec], factor: Span[Vec], own: Span[Vec], columns: int, intercept: bool, block: int,
    start: int, end: int,
) -> None:  # fmt: skip
    """Remove a range of blocks from a block of the fit in the first lane. Meeting itself finishes it.

    The others must be finished. `own` is the block's `block_size` until it is so too.
    """
    kept = notes_on(factor, columns, columns)  # after the last column's notes
    for other in range(start, min(end, block + 1)):
        first, count = columns_in(other, columns)
        meet_block(state, kept, own, columns, block, other)
        for lane in range(count):
            column = first + lane
            finish_remainder(kept, own, block, other, first, lane)
            if other == block:
                write_column(state, factor, kept, own, columns, block, lane)
                _find_pivot(state, factor, columns, intercept, column)
            note_ratio(kept, own, columns, block, column, inverse_pivot(notes_on(factor, columns, column)))
            if other == block and lane < count - 1:  # its own next column needs them at once
                add_multiples(kept, own, columns, other, first, lane, lane + 1)
        if other < block:
            add_multiples(kept, own, columns, other, first, 0, count)


@inner
def _orthogonalise(state: Span[Vec], factor: Span[Vec], columns: int, intercept: bool, heads: int) -> None:
    """Remove the earlier columns from each that is not yet factored, in place."""
    last = columns - 1
    first = last if heads >= FACTORED else 0
    is_alone = not any_lane((state[COUNT] > 0.0) & (lane_numbers() > 0.0))
    if columns >= WIDE and (is_alone or heads == ALIKE):
        own = notes_on(factor, columns, columns) + kept_size(columns)
        for block in range(last_block(columns) if first else 0, last_block(columns) + is_alone):
            advance_block(state, factor, own, columns, intercept, block, 0, block + 1)
        first = last + is_alone
    for column in range(first, columns):
        _eliminate(state, factor, columns, column)
        _find_pivot(state, factor, columns, intercept, column)


@inner
def _remove_shifts(state: Span[Vec], factor: Span[Vec], columns: int, first: int) -> None:
    """Make the sums of the columns from `first` on those about zero, as the earlier ones' already are."""
    sums = products(state, columns - 1)
    for column in range(1, columns):
        notes = notes_on(factor, columns, column)
        offset = shift_of(extent_of(state, column)) * notes[SCALE]
        if column >= first:
            add_offset(state, columns, column, offset)
        else:
            sums[column] += sums[0] * offset
        notes[SHIFT] = splat(0.0)


@inner
def prepare(
    state: Span[Vec], factor: Span[Vec], columns: int, intercept: bool, first: int
) -> tuple[Mask, Mask]:
    """Note the columns from `first` on. Returns whether the response is constant, and any value infinite."""
    last = columns - 1
    size = splat(0.0)  # the largest magnitude in any column
    for column in range(columns):
        extent = extent_of(state, column)
        if column >= first:
            notes = notes_on(factor, columns, column)
            notes[SHIFT] = shift_of(extent) if column else splat(0.0)
            notes[SCALE] = scale_of(extent)
        size = larger(larger(extent[HIGH], -extent[LOW]), size)
    _note_noise(state, factor, columns, first)
    variation = centred_product(state, last, last, reciprocal(products(state, 0)[0]))
    constant = sqrt(larger(variation, 0.0)) <= notes_on(factor, columns, last)[FIT_NOISE]
    if intercept:  # a constant response becomes exactly zero about its mean, so that its slopes are too
        sums = products(state, last)
        mean = leading(sums[0]) / leading(products(state, 0)[0])
        notes = notes_on(factor, columns, last)
        notes[SHIFT] += select(constant, mean / notes[SCALE], 0.0)
        for column in range(columns):
            sums[column] = keep(~constant, sums[column])
    else:
        _remove_shifts(state, factor, columns, first)
        _note_noise(state, factor, columns, first)
    return constant, size == np.inf


@inner
def factorise(
    state: Span[Vec], factor: Span[Vec], columns: int, intercept: bool, heads: int
) -> tuple[Vec, Vec, Vec]:
    """Factor the states in place. Returns the status, the rank, and 0 for usable fits or NaN for the rest."""
    last = columns - 1
    count = state[COUNT]
    constant, infinite = prepare(state, factor, columns, intercept, last if heads >= FACTORED else 0)
    _orthogonalise(state, factor, columns, intercept, heads)
    rank = notes_on(factor, columns, last - 1)[_RANK]
    perfect = (notes_on(factor, columns, last)[PIVOT] == 0.0) & (rank < count) & ~constant
    terms = last if intercept else last - 1
    status = select(rank < terms, ALIASED, 0.0) + select(rank == count, NO_DF, 0.0)
    status += select(constant, CONSTANT_Y, 0.0) + select(perfect, PERFECT, 0.0)
    status = select(count == 0.0, EMPTY, select(infinite, NONFINITE, status))
    return status, rank, select((count == 0.0) | infinite, np.nan, 0.0)
