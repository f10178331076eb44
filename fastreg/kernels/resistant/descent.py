"""Huber's estimate and the MM-estimate of one fit. Python also runs this; see `dual`.

The MM-estimate is Yohai's. It starts from the S-estimate, which has the least M-scale, and keeps that scale.
The search for the S-estimate is Salibian-Barrera and Yohai's.
"""

import math

import numpy as np

from fastreg.kernels.jit import inner
from fastreg.kernels.resistant.dual import compile_small
from fastreg.kernels.resistant.layout import (
    BOLD,
    CANDIDATES,
    CURRENT,
    INITIAL,
    KEPT,
    RESIDUAL,
    SAFE,
    SPARE,
    Rows,
)
from fastreg.kernels.resistant.passes import (
    BISQUARE,
    BISQUARE_SCORES,
    DISCOUNTED_HUBER,
    HUBER,
    HUBER_SCORES,
    HUBER_TUNING,
    MM_TUNING,
    S_TUNING,
    loss_at,
    set_residuals,
    split_at,
    standardise,
    sum_products,
)
from fastreg.kernels.resistant.sample import is_stuck, prepare, take_sample, try_subsets
from fastreg.kernels.resistant.scales import LEAST_SCALE, m_scale, median_scale
from fastreg.kernels.resistant.steps import factorise_both, find_steps

# What a search leaves besides its working values. SCALE is in the standardised response. INSIDE counts the
# rows within Huber's cutoff. The last two are `loss_at` of the S-estimate.
SCALE, HAS_CONVERGED, IS_STUCK, INSIDE, LOSS_SLOPE, LOSS_SQUARES = range(6)
FINDINGS = 6

# The descents lead to each estimate and to its start. _TO_HUBER and _TO_S renew the scale as they go.
_TO_HUBER_START, _TO_HUBER, _TO_START, _TO_S, _TO_MM = range(5)
_RULES = (HUBER, HUBER, DISCOUNTED_HUBER, BISQUARE, BISQUARE)
_TUNINGS = (HUBER_TUNING, HUBER_TUNING, HUBER_TUNING, S_TUNING, MM_TUNING)

_TOLERANCE = 1e-7  # of the scale, in a typical fitted value
_START_TOLERANCE = 0.3  # standard errors
_MOST_START_STEPS = 100
_DAMPED_FROM = 30  # steps; by then Huber's estimate is circling, or creeping
_FAR = 1000.0  # deviations of the response; Huber's estimate starts from least squares on those within
_SAME_SCALE = 1e-9


@inner
def _copy(work: np.ndarray, source: int, target: int) -> None:
    compile_small()
    for term in range(work.shape[1]):
        work[target, term] = work[source, term]


@inner
def _descend(
    rows: Rows, work: np.ndarray, goal: int, rank: int, scale: float, most: int
) -> tuple[float, bool]:
    """Move CURRENT down its loss, in at most so many steps. Returns the scale, and whether they arrived."""
    compile_small()
    is_bisquare = _RULES[goal] == BISQUARE
    tolerance = _START_TOLERANCE if goal == _TO_START else _TOLERANCE * math.sqrt(rows.length)
    set_residuals(rows, work, CURRENT, RESIDUAL)
    for step in range(most):
        before = scale
        if goal == _TO_S:
            scale = m_scale(rows, rank, scale)
        elif goal == _TO_HUBER:
            scale = median_scale(rows, scale)
        if scale <= LEAST_SCALE and goal != _TO_MM:
            return LEAST_SCALE, True
        lag = 0.0
        if goal == _TO_HUBER and step >= _DAMPED_FROM and scale > before:
            lag = (scale - before) / 2
        cutoff = _TUNINGS[goal] * (scale - lag)
        sum_products(rows, work, _RULES[goal], cutoff, 2 if is_bisquare else 1)
        size = find_steps(work, is_bisquare, cutoff)
        if size <= tolerance * scale and lag <= _TOLERANCE * scale:
            _copy(work, BOLD, CURRENT)
            return scale, True
        scale -= lag
        loss = loss_at(rows, cutoff)[0] if is_bisquare else 0.0
        _copy(work, BOLD, CURRENT)
        set_residuals(rows, work, CURRENT, RESIDUAL)
        if is_bisquare and not loss_at(rows, cutoff)[0] <= loss * (1 + 1e-13):
            _copy(work, SAFE, CURRENT)
            set_residuals(rows, work, CURRENT, RESIDUAL)
    return scale, False


@inner
def _find_s_estimate(
    rows: Rows, sample: Rows, work: np.ndarray, rank: int, subsets: int, most: int
) -> tuple[float, bool]:
    """Put it in INITIAL.

    The last start is the minimum of a convex loss over all the rows. It needs no luck, so it serves models
    with many terms, and levels that the sample barely holds.
    """
    compile_small()
    try_subsets(sample, work, rank, subsets)
    best = previous = np.inf
    has_converged = False
    for place in range(KEPT + 1):
        if place < KEPT:
            scale = work[CANDIDATES + place, rows.terms]
            if scale == np.inf:
                continue
            _copy(work, CANDIDATES + place, CURRENT)
            if sample.length < rows.length:
                scale = _descend(sample, work, _TO_S, rank, scale, most)[0]
                if abs(scale - previous) <= _SAME_SCALE * scale:
                    continue
                previous = scale
        else:
            _copy(work, INITIAL, CURRENT)
            scale = _descend(rows, work, _TO_START, rank, best, _MOST_START_STEPS)[0]
        scale, has_arrived = _descend(rows, work, _TO_S, rank, scale, most)
        if scale < best * (1 - _SAME_SCALE if has_converged else 1 + _SAME_SCALE):
            best, has_converged = scale, has_arrived
            _copy(work, CURRENT, INITIAL)
    return best, has_converged


@inner
def estimate(
    rows: Rows, sample: Rows, work: np.ndarray, findings: np.ndarray, rank: int, subsets: int, most: int
) -> None:
    """Fit the loaded rows: the MM-estimate from so many subsets, or Huber's if there are none.

    This leaves the coefficients in CURRENT, and what their errors need in the matrices.
    """
    compile_small()
    take_sample(rows, sample, 0, rows.length)
    prepare(sample, work, DISCOUNTED_HUBER if subsets else HUBER)
    standardise(rows, work)
    if subsets:
        scale, has_converged = _find_s_estimate(rows, sample, work, rank, subsets, most)
        set_residuals(rows, work, INITIAL, RESIDUAL)
        _, findings[LOSS_SLOPE], findings[LOSS_SQUARES] = loss_at(rows, S_TUNING * scale)
        set_residuals(rows, work, INITIAL, SPARE)
        _copy(work, INITIAL, CURRENT)
    else:
        _descend(rows, work, _TO_HUBER_START, rank, _FAR, 1)
        scale, has_converged = _descend(rows, work, _TO_HUBER, rank, 1.0, most)
    is_bisquare = subsets > 0 or scale <= LEAST_SCALE  # which then fits the exact rows alone
    if is_bisquare:
        has_converged &= _descend(rows, work, _TO_MM, rank, scale, most)[1]
    cutoff = scale * (MM_TUNING if is_bisquare else HUBER_TUNING)
    findings[SCALE] = scale
    findings[HAS_CONVERGED] = has_converged
    findings[IS_STUCK] = is_bisquare and is_stuck(sample, work, cutoff)
    set_residuals(rows, work, CURRENT, RESIDUAL)
    findings[INSIDE] = rows.length - split_at(rows, cutoff)[0]
    sum_products(rows, work, BISQUARE if is_bisquare else HUBER, cutoff, 2)
    factorise_both(work)
    sum_products(rows, work, BISQUARE_SCORES if is_bisquare else HUBER_SCORES, cutoff, 2)
