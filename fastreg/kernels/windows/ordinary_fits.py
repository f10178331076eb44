"""Estimates for ordinary windows, from their running sums.

This is the elimination of `solve.factor`, unrolled for each number of columns and without its rules for
degenerate data. A window is instead left in doubt, for its true state to settle, unless it is far from every
one of those rules, has an ordinary scale, and lost few digits to its anchor.
"""

from typing import NamedTuple

import numpy as np

from fastreg.kernels.simd import (
    Mask,
    Span,
    Vec,
    Wide,
    fma,
    keep,
    larger,
    leading,
    plus_product,
    reciprocal,
    select,
    splat,
    sqrt,
    staged,
    tidied,
)
from fastreg.kernels.simd.staging import known
from fastreg.kernels.solve.estimates import FVALUE, NOBS, RANK, RSQUARED, SCALARS, SIGMA, STATUS
from fastreg.kernels.solve.factor import CARRIED, EMPTY, ROUNDING, TRAITS, UNIT
from fastreg.kernels.windows.running_sums import slot_of, sum_at

_KEPT_SHARE = 2.0**-44  # of the squares that a remainder is found from; this leaves 17 of the sums' 30 digits
_MARGIN = (
    16.0  # for each column: twice the noise that the rules allow, with room for squaring its parts apart
)
_WEIGHTED_ROUNDING = (
    2.0**-42
)  # a row of little weight can cost a state its shift, which the rules count as noise
_ORDINARY = 2.0**400


class _Factor(NamedTuple):
    """For each column: its remainder's sum of squares, and the multiples of the columns that form it."""

    pivots: list[Vec]
    inverses: list[Vec]
    multiples: list[list[Wide]]  # but for its own, which is one
    effects: list[Vec]  # the response's product with each remainder


def _eliminate(sums: list[list[Wide]], has_ones: Mask) -> _Factor:
    sums = [list(row) for row in sums]
    inverses: list[Wide] = []
    multiples: list[list[Wide]] = []
    for column, own in enumerate(sums):
        found: list[Wide] = []
        for earlier in range(column):
            ratio = -(own[earlier] * inverses[earlier])
            for later in range(earlier + 1, column + 1):
                own[later] = plus_product(own[later], ratio, sums[later][earlier])
            own[earlier + 1] = tidied(own[earlier + 1])
            pairs = zip(found, multiples[earlier], strict=True)
            found = [*(plus_product(each, ratio, theirs) for each, theirs in pairs), ratio]
        inverses.append(reciprocal(own[column]) if column else keep(has_ones, reciprocal(own[0])))
        multiples.append([*map(tidied, found[:-1]), *found[-1:]])
    pivots = [own[-1].high for own in sums]
    return _Factor(pivots, list(map(leading, inverses)), multiples, list(map(leading, sums[-1][:-1])))


def _is_ordinary(
    sums: list[list[Wide]], factor: _Factor, shifts: list[Vec], traits: list[Span[float]], coarsest: Vec
) -> Mask:
    weight = sums[0][0].high
    margin = _MARGIN * len(sums)
    sure = (weight > 1 / _ORDINARY) & (weight < _ORDINARY)
    floors = [splat(0.0)]  # what each column adds to the least sum of squares that a remainder may have
    for column in range(1, len(sums)):
        squares, rounding = sums[column][column].high, larger(splat(traits[column][ROUNDING]), coarsest)
        noise = fma(abs(shifts[column]), rounding, traits[column][CARRIED])
        floor = fma(squares, fma(rounding * margin, rounding, _KEPT_SHARE), noise * noise * (weight * margin))
        floors.append(floor)
        for earlier in range(1, column):
            multiple = factor.multiples[column][earlier].high
            floor = fma(multiple * multiple, floors[earlier], floor)
        sure &= (factor.pivots[column] > floor) & (squares > 1 / _ORDINARY) & (squares < _ORDINARY)
    variation = sums[-1][-1].high - sums[-1][0].high * (sums[-1][0].high / weight)
    return sure & (variation > floors[-1])  # without an intercept, nothing else shows a constant response


def _by_term(multiples: list[Wide], shifts: list[Vec]) -> list[Vec]:
    """A remainder as multiples of the columns before they were shifted."""
    if not multiples:
        return [splat(1.0)]
    at_origin = multiples[0] - shifts[len(multiples)]
    for multiple, shift in zip(multiples[1:], shifts[1:], strict=False):
        at_origin = plus_product(at_origin, multiple, -shift)
    return [*map(leading, [at_origin, *multiples[1:]]), splat(1.0)]


@staged
def solve_ordinary(
    size: int,
    squares: Span[Vec],
    anchors: Span[Vec],
    table: Span[float],
    intercept: bool,
    weighted: bool,
    out: Span[Vec],
) -> Mask:
    """Write the estimates of `LANES` windows. Returns which are in doubt. `size` must be a constant."""
    columns = known(size)
    last = columns - 1
    numbers = iter(range(columns * columns))
    sums = [[sum_at(squares, slot_of(next(numbers))) for _ in range(column + 1)] for column in range(columns)]
    count = squares[slot_of(next(numbers))]
    shifts = [anchors[column] for column in range(columns)]
    traits = [table + column * TRAITS for column in range(columns)]
    factor = _eliminate(sums, splat(intercept) > 0.0)
    sure = _is_ordinary(sums, factor, shifts, traits, splat(weighted) * _WEIGHTED_ROUNDING)

    *remainders, residual = (_by_term(multiples, shifts) for multiples in factor.multiples)
    is_empty = count == 0.0
    rank = select(is_empty, np.nan, splat(intercept) + (last - 1))
    unexplained = factor.pivots[last] + rank * 0.0
    explained = splat(0.0)
    for effect, inverse in zip(factor.effects[1:], factor.inverses[1:], strict=False):
        explained = fma(effect * inverse, effect, explained)
    variance = unexplained / (count - rank)
    per_unit = select(is_empty, np.nan, 1.0 / splat(traits[last][UNIT]))
    deviation = sqrt(variance)
    # Without an intercept, what is written for it is then overwritten.
    params = out + (intercept + (SCALARS - 1))
    errors = params + (intercept + (last - 1))
    units = [splat(traits[term][UNIT]) * per_unit for term in range(last)]
    for term in range(last):
        spread = splat(0.0)
        for remainder, inverse in zip(remainders[term:], factor.inverses[term:], strict=False):
            spread = fma(remainder[term] * inverse, remainder[term], spread)
        errors[term] = deviation * sqrt(spread) * units[term]
    for term in range(last):
        params[term] = 0.0 - residual[term] * units[term]  # a minus sign alone would give -0.0
    out[NOBS], out[RANK], out[STATUS] = count, rank, select(is_empty, EMPTY, 0.0)
    out[SIGMA] = deviation * per_unit
    out[RSQUARED] = explained / (explained + unexplained)
    out[FVALUE] = explained / (last - 1.0) / variance
    return ~(is_empty | (sure & (count > rank)))
