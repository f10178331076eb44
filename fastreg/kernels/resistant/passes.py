"""Passes over the copy of a fit's rows. Padding has zeros throughout, and so adds nothing to any of them."""

import numpy as np

from fastreg.kernels.jit import INT, inner
from fastreg.kernels.load.tile import steps_for
from fastreg.kernels.resistant.dual import compile_small, dual
from fastreg.kernels.resistant.layout import (
    FIRST_WEIGHT,
    FLOAT,
    GAIN,
    GRAM,
    MEDIAN,
    MIXING,
    NOTHING,
    RESIDUAL,
    RESPONSE,
    ROWS,
    SECOND_WEIGHT,
    SPARE,
    TRIPLE,
    VECTORS,
    WORK,
    Rows,
    column,
    matrix,
    vector,
)
from fastreg.kernels.simd import (
    Span,
    Vec,
    fma,
    lane,
    larger,
    largest,
    select,
    smaller,
    smallest,
    splat,
    staged,
    total,
)

# How a pass weighs the rows. The last two give what the standard errors need.
BISQUARE, HUBER, DISCOUNTED_HUBER, BISQUARE_SCORES, HUBER_SCORES = range(5)

# Tuning constants, in scales: the S-estimate breaks down at 50%, and the others are 95% efficient.
S_TUNING, MM_TUNING, HUBER_TUNING = 1.54764, 4.685061, 1.345

_LARGEST = 1e100  # standardised values are clipped here, so that their products stay finite
_ORDINARY = 4.0  # median deviations; a row with a predictor further out is discounted
_TILE = 32  # steps


@staged
def room_within(ratio: Vec) -> Vec:
    """For a residual over the cutoff, the root of its bisquare weight. NaN counts as far outside."""
    return larger(fma(-ratio, ratio, 1.0), 0.0)


@dual(NOTHING, ROWS, WORK, INT, INT, INT, INT)
def subtract_terms(rows: Rows, work: np.ndarray, place: int, count: int, source: int, target: int) -> None:
    """Write a column less multiples of the first `count` terms. Those are in row `place` of `work`."""
    multiples = vector(work, place)
    terms, values, out = column(rows, 0), column(rows, source), column(rows, target)
    for step in range(steps_for(rows.length)):
        value = values[step]
        for term in range(count):
            value = fma(-multiples[term], terms[term * rows.stride + step], value)
        out[step] = value


@inner
def set_residuals(rows: Rows, work: np.ndarray, coefficients: int, target: int) -> None:
    terms = rows.terms
    subtract_terms(rows, work, coefficients, terms, terms + RESPONSE, terms + target)


@dual(NOTHING, ROWS, WORK)
def standardise(rows: Rows, work: np.ndarray) -> None:
    """Centre, scale and mix the loaded columns, and note each row's discount."""
    compile_small()
    terms = rows.terms
    ones, discounts = column(rows, 0), column(rows, terms + SPARE)
    for index in range(terms, -1, -1):  # the ones are last, since the others need them as loaded
        values = column(rows, index if index < terms else terms + RESPONSE)
        median, gain = vector(work, MEDIAN)[index], vector(work, GAIN)[index]
        for step in range(steps_for(rows.length)):
            value = fma(-median, ones[step], values[step]) * gain
            value = values[step] = larger(smaller(value, _LARGEST), -_LARGEST)
            discount = _ORDINARY**2 / (value * value)
            discounts[step] = smaller(discount, discounts[step]) if index < terms else splat(1.0)
    for term in range(terms):
        place = VECTORS + MIXING * (terms + 1) + term
        if work[place, term]:
            subtract_terms(rows, work, place, term, term, term)


@dual(TRIPLE, ROWS, FLOAT)
def split_at(rows: Rows, size: float) -> tuple[float, float, float]:
    """How many residuals exceed a size, the smallest of those, and the largest of the rest."""
    residuals = column(rows, rows.terms + RESIDUAL)
    count = below = splat(0.0)
    above = splat(np.inf)
    for step in range(steps_for(rows.length)):
        value = abs(residuals[step])
        exceeds = value > size
        count += select(exceeds, 1.0, 0.0)
        above = smaller(select(exceeds, value, np.inf), above)
        below = larger(select(exceeds, 0.0, value), below)
    return lane(total(count), 0), lane(smallest(above), 0), lane(largest(below), 0)


@dual(TRIPLE, ROWS, FLOAT)
def loss_at(rows: Rows, cutoff: float) -> tuple[float, float, float]:
    """The bisquare loss, which is at most 1 a row; its fall with the cutoff's log; and its sum of squares."""
    residuals = column(rows, rows.terms + RESIDUAL)
    inverse = 1.0 / cutoff
    losses = slopes = squares = splat(0.0)
    for step in range(steps_for(rows.length)):
        room = room_within(residuals[step] * inverse)
        weight = room * room
        loss = fma(-weight, room, 1.0)
        losses += loss
        slopes = fma(weight, 1.0 - room, slopes)
        squares = fma(loss, loss, squares)
    return lane(total(losses), 0), 6.0 * lane(total(slopes), 0), lane(total(squares), 0)


@inner
def _add_products(tile: Span[Vec], rows: Rows, weights: Span[Vec], steps: int, sums: Span[float]) -> None:
    """Four sums at once hide the latency. Those past the diagonal repeat it."""
    width = rows.terms + 1
    for row in range(width):
        values = tile + row * rows.stride
        for start in range(0, row + 1, 4):
            places = start, min(start + 1, row), min(start + 2, row), min(start + 3, row)
            first = second = third = fourth = splat(0.0)
            for step in range(steps):
                weighted = weights[step] * values[step]
                first = fma(weighted, tile[places[0] * rows.stride + step], first)
                second = fma(weighted, tile[places[1] * rows.stride + step], second)
                third = fma(weighted, tile[places[2] * rows.stride + step], third)
                fourth = fma(weighted, tile[places[3] * rows.stride + step], fourth)
            found = first, second, third, fourth
            for offset in range(min(4, row + 1 - start)):
                sums[row * width + start + offset] += lane(total(found[offset]), 0)


@dual(NOTHING, ROWS, WORK, INT, FLOAT, INT)
def sum_products(rows: Rows, work: np.ndarray, rule: int, cutoff: float, count: int) -> None:
    """Fill GRAM and, if `count` is 2, HESSIAN."""
    compile_small()
    terms = rows.terms
    size = (terms + 1) * (terms + 1)
    for slot in range(count * size):
        matrix(work, GRAM)[slot] = 0.0
    residuals, spare = column(rows, terms + RESIDUAL), column(rows, terms + SPARE)
    first, second = column(rows, terms + FIRST_WEIGHT), column(rows, terms + SECOND_WEIGHT)
    inverse = 1.0 / cutoff
    for start in range(0, steps_for(rows.length), _TILE):
        steps = min(_TILE, steps_for(rows.length) - start)
        for step in range(steps):
            ratio = residuals[start + step] * inverse
            room = room_within(ratio)
            if rule == BISQUARE:
                first[step] = room * room
                second[step] = room * fma(5.0, room, -4.0)
            elif rule == BISQUARE_SCORES:
                score = select(room > 0.0, room * room * ratio, 0.0)
                initial_room = room_within(spare[start + step] * (inverse * MM_TUNING / S_TUNING))
                first[step] = score * score
                second[step] = room * room * fma(-initial_room, initial_room * initial_room, 1.0)
            else:
                weight = smaller(1.0 / abs(ratio), 1.0)
                factor = spare[start + step] if rule == DISCOUNTED_HUBER else splat(1.0)
                first[step] = weight * (weight if rule == HUBER_SCORES else factor)
                second[step] = splat(1.0)
        for index in range(count):
            weights = second if index else first
            _add_products(column(rows, 0) + start, rows, weights, steps, matrix(work, GRAM) + index * size)
