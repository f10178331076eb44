"""Estimates for long runs of fits that share a head, once the usual solver has factored it.

That solver mostly waits for its own results. Here each step is taken for several strips of fits in turn, and
only fits that are clear of every flag are finished. The arithmetic is the same, so they have the same bits.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import cast

import numpy as np

from fastreg.kernels.jit import entry, inner
from fastreg.kernels.simd import (
    LANES,
    Span,
    Variable,
    Vec,
    Wide,
    any_lane,
    bits,
    fma,
    integers,
    lane_numbers,
    larger,
    leading,
    plus_product,
    repeat,
    span,
    splat,
    sqrt,
    staged,
    tidied,
    whole_numbers,
    wides,
)
from fastreg.kernels.solve.estimates import (
    FVALUE,
    NOBS,
    RANK,
    RSQUARED,
    SCALARS,
    SIGMA,
    SOLVER,
    STATUS,
    per_model_unit,
    solve_strip,
    solver_parts,
    stored_in,
)
from fastreg.kernels.solve.factor import (
    CARRIED,
    FIT_NOISE,
    RESPONSE_NOISE,
    ROUNDING,
    SCALE,
    SHIFT,
    UNIT,
    UNIT_ERROR,
    inverse_pivot,
    multiples_of,
    notes_on,
)
from fastreg.kernels.sums.state import (
    COUNT,
    HIGH,
    LOW,
    expect_rows,
    load_lanes,
    products,
    scale_of,
    shift_of,
    store_lanes,
    tail_size,
)
from fastreg.kernels.workspace import Parts, Size, workspace

_STRIPS = 4


@workspace
def shared_workspace(columns: int, width: int) -> dict[str, Size]:
    return solver_parts(columns, width) | {
        "tails": (tail_size(columns) + LANES) * _STRIPS,
        "multiples": columns * (2 * _STRIPS),
        "units": columns,  # of each term, for one of the response
        "weight_root": 1,  # of the weights' scale
        "ones_norm": 1,
    }


@staged
def _tail_of(tails: Span[Vec], columns: int, strip: int) -> Span[Vec]:
    return tails + (tail_size(columns) + LANES) * strip


_counting = cast(Callable[[int], AbstractContextManager[int]], repeat)  # whose index serves as an int


def _plus_products(
    starts: list[Wide], ratios: list[Span[Wide]], count: int, shared_at: Callable[[int], Wide]
) -> list[Wide]:
    """A staged loop that adds each strip's ratios, times values that all share, to a sum of its own."""
    running = [Variable(start) for start in starts]
    with _counting(count) as index:
        shared = shared_at(index)
        for each, own in zip(running, ratios, strict=True):
            each.set(plus_product(each.get(), own[index], shared))
    return [tidied(each.get()) for each in running]


@staged
def _orthogonalise(
    tails: Span[Vec], multiples: Span[Wide], state: Span[Vec], factor: Span[Vec], columns: int
) -> None:
    """Remove the head's columns from each strip's responses, and find their multiples."""
    last = columns + -1
    all_sums = [wides(_tail_of(tails, columns, strip) + 2) for strip in range(_STRIPS)]
    all_ratios = [multiples + columns * strip for strip in range(_STRIPS)]
    strips = list(zip(all_sums, all_ratios, strict=True))
    with _counting(last) as column:
        crossing = products(state, column)
        remainders = _plus_products(
            [sums[column] for sums in all_sums], all_ratios, column, lambda earlier: crossing[earlier]
        )
        inverse = inverse_pivot(notes_on(factor, columns, column))[0]
        for (sums, ratios), remainder in zip(strips, remainders, strict=True):
            sums[column] = remainder
            ratios[column] = ratio = -(remainder * inverse)
            sums[last] = plus_product(sums[last], ratio, remainder)
    for sums in all_sums:
        sums[last] = tidied(sums[last])
    with _counting(last) as column:
        found = _plus_products(
            [ratios[column] for ratios in all_ratios],
            [ratios + (column + 1) for ratios in all_ratios],
            column * -1 + last + -1,
            lambda after: multiples_of(factor, column + after + 1)[column],
        )
        for ratios, multiple in zip(all_ratios, found, strict=True):
            ratios[column] = multiple


@inner
def _finish(work: Parts, columns: int, strip: int) -> bool:
    """Write a strip's estimates. True unless a fit may deserve a flag, or needs a scale."""
    last = columns - 1
    factor, out = work.factor, work.out
    tail = _tail_of(work.tails, columns, strip)
    sums = wides(tail + 2)
    multiples = wides(work.multiples) + strip * columns
    response = notes_on(factor, columns, last)
    # No less than the noise that the usual solver allows for, as no value is larger than the largest.
    size = larger(tail[HIGH], -tail[LOW])
    noise = (
        size * response[ROUNDING] + response[CARRIED] + (tail[HIGH] - tail[LOW]) * (4 * RESPONSE_NOISE)
    ) * work.ones_norm[0]
    unexplained = leading(sums[last])
    count = work.state[COUNT]
    variance = unexplained / (count - float(last))
    deviation = sqrt(variance)
    explained = splat(0.0)
    origin = multiples[0]
    for column in range(1, last):
        notes = notes_on(factor, columns, column)
        product = leading(sums[column])
        explained = fma(product * leading(inverse_pivot(notes)[0]), product, explained)
        multiple = leading(multiples[column])
        noise = fma(abs(multiple), notes[FIT_NOISE], noise)
        out[SCALARS + column] = 0.0 - multiple * work.units[column]
        out[SCALARS + last + column] = deviation * notes[UNIT_ERROR] * work.units[column]
        if any_lane(notes[SHIFT] != 0.0):
            origin -= multiples[column] * (notes[SHIFT] * notes[SCALE])
    ones = notes_on(factor, columns, 0)
    out[SCALARS] = 0.0 - leading(origin - shift_of(tail)) * work.units[0]
    out[SCALARS + last] = deviation * ones[UNIT_ERROR] * work.units[0]
    out[NOBS], out[RANK], out[STATUS] = count, splat(last), splat(0.0)
    out[SIGMA] = deviation / work.weight_root[0] / response[UNIT]
    out[RSQUARED] = explained / (explained + unexplained)
    out[FVALUE] = explained / float(last - 1) / variance
    return not any_lane(~((unexplained > 4.0 * noise * noise) & (scale_of(tail) == 1.0)))


@inner
def _solve_ordinary(
    work: Parts, columns: int, tails: Span[float], estimates: Span[float], first: int, strips: int
) -> int:
    """Returns a bit for each strip that it has solved."""
    last = columns - 1
    width = SCALARS + 2 * last
    rows = integers(work.places)
    for column in range(last):
        work.units[column] = (
            per_model_unit(work.factor, columns, column) / notes_on(work.factor, columns, last)[UNIT]
        )
    work.weight_root[0] = sqrt(notes_on(work.factor, columns, 0)[SCALE])
    work.ones_norm[0] = sqrt(leading(products(work.state, 0)[0]))
    for strip in range(_STRIPS):
        bits(work.places)[0] = whole_numbers(lane_numbers() + (first + min(strip, strips - 1) * LANES))
        load_lanes(_tail_of(work.tails, columns, strip), tail_size(columns), tails, rows, LANES)
    _orthogonalise(work.tails, wides(work.multiples), work.state, work.factor, columns)
    solved = 0
    for strip in range(strips):
        expect_rows(tails, tail_size(columns), first + (strip + _STRIPS) * LANES)
        expect_rows(estimates, width, first + (strip + _STRIPS) * LANES)
        solved |= _finish(work, columns, strip) << strip
        bits(work.places)[0] = whole_numbers(lane_numbers() + (first + strip * LANES))
        store_lanes(work.out, width, estimates, rows, LANES)
    return solved


@inner
def _strips_with(heads: Span[int], head_of: Span[int], most: int) -> int:
    """How many of the next strips have these heads in their lanes."""
    for strip in range(most):
        differences = 0
        for index in range(LANES):
            differences |= head_of[strip * LANES + index] ^ heads[index]
        if differences:
            return strip
    return most


@entry(*SOLVER)
def solve_shared(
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
    """As `solve_states`, for fits with an intercept whose responses all have the same traits."""
    work = shared_workspace(scratch, columns, estimates.shape[1])
    stored = stored_in(states, tails, head_of, traits)
    flagged = tried = solved = 0
    is_sound = False  # the heads in the lanes gave no flags
    for first in range(fits[0], fits[1], LANES):
        if is_sound and not tried:
            tried = _strips_with(
                integers(work.heads), span(head_of) + first, min(_STRIPS, (fits[1] - first) // LANES)
            )
            solved = (
                _solve_ordinary(work, columns, span(tails), span(estimates), first, tried) if tried else 0
            )
        if not solved & 1:
            flags = solve_strip(work, columns, intercept, stored, fits, first, span(estimates))
            flagged += flags
            is_sound = not flags
        tried = max(tried - 1, 0)
        solved >>= 1
    return flagged
