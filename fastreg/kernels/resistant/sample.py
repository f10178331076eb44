"""What is learned from a sample of a fit's rows: how to standardise them, and where to start the descent.

The draws depend on nothing but the number of used rows, so a fit repeats, whatever else is in its batch.
"""

import math

import numpy as np

from fastreg.kernels.jit import BOOL, INT, inner
from fastreg.kernels.load.tile import steps_for
from fastreg.kernels.resistant.dual import compile_small, dual
from fastreg.kernels.resistant.layout import (
    BOLD_FACTOR,
    CANDIDATES,
    CURRENT,
    FACTOR,
    FLOAT,
    GAIN,
    GRAM,
    KEPT,
    MEDIAN,
    MIXING,
    NOTHING,
    RESIDUAL,
    RESPONSE,
    ROWS,
    SAFE,
    SQUARES,
    VECTORS,
    WORK,
    Rows,
    column,
    matrix,
    vector,
)
from fastreg.kernels.resistant.passes import (
    BISQUARE,
    S_TUNING,
    loss_at,
    set_residuals,
    split_at,
    standardise,
    subtract_terms,
    sum_products,
)
from fastreg.kernels.resistant.scales import (
    LEAST_SCALE,
    NORMAL_MEDIAN_SIZE,
    half_loss,
    m_scale,
    sizes_around,
)
from fastreg.kernels.resistant.steps import NEGLIGIBLE, factorise, find_steps, regress
from fastreg.kernels.simd import LANES, doubles, larger, select, splat

_WEAK_SHARE = 1e-4  # a term that keeps less of its squares is replaced by its remainder
_NEW_DIRECTION = 1e-7  # a row of standardised terms that has less outside the chosen rows' span adds nothing
_DRAWS_A_ROW = 8  # so that a level's only row is all but sure to be drawn
_TIE = 1e-12


@inner
def _draw(counter: int, count: int) -> int:
    """A number below `count` that looks random, by hashing the counter."""
    mixed = (counter + 1) * 0x2545F4914F6CDD1D
    mixed = (mixed ^ (mixed >> 32) & 0xFFFFFFFF) * 0x2545F4914F6CDD1D
    mixed = (mixed ^ (mixed >> 29) & 0x7FFFFFFFF) * 0x2545F4914F6CDD1D
    return ((mixed >> 32) & 0x7FFFFFFF) * count >> 31


@dual(NOTHING, ROWS, ROWS, INT, INT)
def take_sample(rows: Rows, sample: Rows, before: int, length: int) -> None:
    """Draw a row from each of equal stretches of a fit's `length` rows, of which `before` precede these."""
    compile_small()
    for index in range(sample.terms + RESPONSE + 1):
        if not before:
            column(sample, index)[sample.length // LANES] = splat(0.0)
    for place in range(sample.length):
        row = place
        if sample.length < length:
            start = place * length // sample.length
            row = start + _draw(place, (place + 1) * length // sample.length - start)
        if before <= row < before + rows.length:
            for index in range(sample.terms + RESPONSE + 1):
                doubles(column(sample, index))[place] = doubles(column(rows, index))[row - before]


@inner
def _note_median_and_gain(sample: Rows, work: np.ndarray, index: int, is_centred: bool) -> None:
    """The spread is the median deviation of the values that deviate at all, so ties cannot make it zero."""
    compile_small()
    values = column(sample, index if index < sample.terms else sample.terms + RESPONSE)
    ones, sizes = column(sample, 0), column(sample, sample.terms + RESIDUAL)
    slack = sample.length // 16
    median = 0.0
    for side in range(2 if is_centred else 0):  # the median of the positive parts, less the negative ones'
        sign = 1.0 - 2.0 * side
        for step in range(steps_for(sample.length)):
            sizes[step] = select(ones[step] > 0.0, larger(values[step] * sign / ones[step], 0.0), 0.0)
        if not median:
            median = sign * sizes_around(sample, sample.length // 2, 0.0, slack)[0]
    for step in range(steps_for(sample.length)):
        deviation = values[step] - median * ones[step]
        sizes[step] = select(abs(deviation) > abs(values[step]) * 2.0**-50, deviation, 0.0)
    deviating, least, _ = split_at(sample, 0.0)
    spread = sizes_around(sample, int(deviating) // 2, least, int(deviating) // 16)[0]
    vector(work, MEDIAN)[index] = median
    vector(work, GAIN)[index] = 1.0 / spread if spread else 1.0


@dual(NOTHING, ROWS, WORK, INT)
def prepare(sample: Rows, work: np.ndarray, rule: int) -> None:
    """Standardise the sample and keep its terms apart, and note how. GAIN says which terms are estimable.

    Terms are mixed only where they must be, since mixing would spread a spike in one to the others.
    """
    compile_small()
    terms = sample.terms
    width = terms + 1
    gains = vector(work, GAIN)
    for index in range(width):
        if gains[index]:
            _note_median_and_gain(sample, work, index, index > 0 and gains[0] > 0.0)
    standardise(sample, work)
    is_stale = True
    for term in range(width):
        if is_stale:
            sum_products(sample, work, rule, np.inf, 1)
            factorise(work, 0.0, FACTOR)
        slot = term * width + term
        is_stale = term < terms and matrix(work, FACTOR)[slot] < _WEAK_SHARE * matrix(work, GRAM)[slot]
        if is_stale:
            multiples = matrix(work, MIXING) + term * width
            regress(matrix(work, FACTOR), width, term, multiples)
            multiples[term] = 1.0
            subtract_terms(sample, work, VECTORS + MIXING * width + term, term, term, term)
    for term in range(terms):
        vector(work, SQUARES)[term] = matrix(work, GRAM)[term * width + term]


@inner
def _fit_subset(sample: Rows, work: np.ndarray, counter: int) -> int:
    """Make CURRENT pass through as many drawn rows as there are terms. Returns the next counter.

    A row that adds no direction is passed over, so ties and rare levels never make a subset singular.
    """
    compile_small()
    terms = sample.terms
    width = terms + 1
    coefficients = vector(work, CURRENT)
    # The directions in which the coefficients can still move, each with its effect on the drawn row last.
    free = matrix(work, BOLD_FACTOR)
    count = 0
    for term in range(terms):
        coefficients[term] = 0.0
        squares = vector(work, SQUARES)[term]
        if squares > NEGLIGIBLE:
            for index in range(terms):
                free[count * width + index] = 1.0 / math.sqrt(squares) if index == term else 0.0
            count += 1
    stride = sample.stride * LANES
    last = counter + _DRAWS_A_ROW * sample.length
    while count and counter < last:
        row = doubles(column(sample, 0)) + _draw(counter, sample.length)
        counter += 1
        chosen = free
        for direction in range(count):
            own = free + direction * width
            effect = 0.0
            for term in range(terms):
                effect += own[term] * row[term * stride]
            own[terms] = effect
            if abs(effect) > abs(chosen[terms]):
                chosen = own
        if abs(chosen[terms]) > _NEW_DIRECTION:
            count -= 1
            used = free + count * width
            residual = row[(terms + RESPONSE) * stride]
            for term in range(width):
                chosen[term], used[term] = used[term], chosen[term]
            for term in range(terms):
                residual -= coefficients[term] * row[term * stride]
            for term in range(terms):
                move = used[term] / used[terms]
                coefficients[term] += residual * move
                for direction in range(count):
                    free[direction * width + term] -= free[direction * width + terms] * move
    return counter


@dual(NOTHING, ROWS, WORK, INT, INT)
def try_subsets(sample: Rows, work: np.ndarray, rank: int, subsets: int) -> None:
    """Fit subsets, improve each by one reweighting, and keep those with the least M-scales in CANDIDATES."""
    compile_small()
    terms = sample.terms
    for place in range(KEPT):
        vector(work, CANDIDATES + place)[terms] = np.inf
    worst = vector(work, CANDIDATES)
    size = 1.0
    counter = 0
    for _ in range(subsets):
        counter = _fit_subset(sample, work, counter)
        set_residuals(sample, work, CURRENT, RESIDUAL)
        size = sizes_around(sample, (sample.length - rank) // 2, size, sample.length // 16)[0]
        scale = max(size / NORMAL_MEDIAN_SIZE, LEAST_SCALE)
        sum_products(sample, work, BISQUARE, S_TUNING * scale, 1)
        find_steps(work, False, scale)
        set_residuals(sample, work, SAFE, RESIDUAL)
        if loss_at(sample, S_TUNING * worst[terms])[0] < half_loss(sample, rank):
            for term in range(terms):
                worst[term] = vector(work, SAFE)[term]
            worst[terms] = m_scale(sample, rank, min(scale, worst[terms]))
            if worst[terms] <= LEAST_SCALE:
                break
            for place in range(KEPT):
                if vector(work, CANDIDATES + place)[terms] > worst[terms]:
                    worst = vector(work, CANDIDATES + place)


@dual(BOOL, ROWS, WORK, FLOAT)
def is_stuck(sample: Rows, work: np.ndarray, cutoff: float) -> bool:
    """Whether most of the rows that keep some weight have one response, by Boyer and Moore's vote."""
    compile_small()
    set_residuals(sample, work, CURRENT, RESIDUAL)
    residuals = doubles(column(sample, sample.terms + RESIDUAL))
    ones, responses = doubles(column(sample, 0)), doubles(column(sample, sample.terms + RESPONSE))
    leader = 0.0
    lead = 0
    for is_recount in range(2):
        lead = 0
        for row in range(sample.length):
            if abs(residuals[row]) < cutoff:
                value = responses[row] / ones[row]
                if not (lead or is_recount):
                    leader = value
                lead += 1 if abs(value - leader) <= _TIE else -1
    return lead > 0
