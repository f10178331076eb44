"""From a pass's sums to the next coefficients.

Float64 is enough here. A step is a correction to the coefficients, so its errors only slow the descent.
"""

import math

import numpy as np

from fastreg.kernels.jit import BOOL, INT, inner
from fastreg.kernels.resistant.dual import compile_small, dual
from fastreg.kernels.resistant.layout import (
    BOLD,
    BOLD_FACTOR,
    CURRENT,
    FACTOR,
    FLOAT,
    GRAM,
    HESSIAN,
    NOTHING,
    SAFE,
    WORK,
    matrix,
    vector,
)
from fastreg.kernels.simd import Span

_RESOLVED_SHARE = 1e-11  # of a term's sum of squares; a smaller remainder is rounding
NEGLIGIBLE = 1e-26  # a standardised term's sum of squares, if it holds only rounding
_ROUNDING = 2.0**-50
_LEAST_CURVATURE = 0.2  # relative to the safe step's, so that a bold one goes at most five times as far
_BLENDS = (1.0, 0.8, 0.4)


@dual(NOTHING, WORK, FLOAT, INT)
def factorise(work: np.ndarray, blend: float, target: int) -> None:
    """Factor GRAM, moved by a share of the way to HESSIAN. A term with no remainder gets a pivot of zero.

    The last row keeps GRAM's sums of the terms times the residuals, which are the gradient.
    """
    compile_small()
    width = work.shape[1]
    gram, hessian, factor = matrix(work, GRAM), matrix(work, HESSIAN), matrix(work, target)
    for row in range(width):
        own = factor + row * width
        for index in range(row + 1):
            value = gram[row * width + index]
            if blend and row < width - 1:
                value += blend * (hessian[row * width + index] - value)
            if index < row:
                for earlier in range(index):
                    value -= own[earlier] * factor[index * width + earlier]
            own[index] = value
        for index in range(row):
            pivot = factor[index * width + index]
            multiple = own[index] / pivot if pivot else 0.0
            own[row] -= multiple * own[index]
            own[index] = multiple
        if not own[row] > _RESOLVED_SHARE * gram[row * width + row] + NEGLIGIBLE:
            own[row] = 0.0


@inner
def regress(factor: Span[float], width: int, row: int, coefficients: Span[float]) -> float:
    """The coefficients of one of the factor's columns on those before it, and the squares they explain."""
    compile_small()
    explained = 0.0
    for index in range(row - 1, -1, -1):
        value = factor[row * width + index]
        explained += value * value * factor[index * width + index]
        for later in range(index + 1, row):
            value -= factor[later * width + index] * coefficients[later]
        coefficients[index] = value
    return explained


@dual(FLOAT, WORK, BOOL, FLOAT)
def find_steps(work: np.ndarray, has_hessian: bool, cutoff: float) -> float:
    """Fill SAFE and BOLD. Returns about how far, beyond rounding, BOLD moves the fitted values' vector."""
    compile_small()
    width = work.shape[1]
    terms = width - 1
    factor, bold_factor = matrix(work, FACTOR), matrix(work, BOLD_FACTOR)
    current, safe, bold = vector(work, CURRENT), vector(work, SAFE), vector(work, BOLD)
    factorise(work, 0.0, FACTOR)
    size = math.sqrt(regress(factor, width, terms, safe))
    least = min(_LEAST_CURVATURE, 4 * size / cutoff)  # a tiny step may be stretched further
    is_bold = False
    for blend in _BLENDS:
        if has_hessian and not is_bold:
            factorise(work, blend, BOLD_FACTOR)
            is_bold = True
            for slot in range(0, terms * width, width + 1):
                is_bold &= bold_factor[slot] >= least * factor[slot]
    if is_bold:
        size = math.sqrt(regress(bold_factor, width, terms, bold))
    noise = 0.0
    for term in range(terms):
        bold[term] = current[term] + (bold[term] if is_bold else safe[term])
        safe[term] += current[term]
        noise += abs(current[term]) * math.sqrt(matrix(work, GRAM)[term * width + term])
    return size - _ROUNDING * noise


@dual(NOTHING, WORK)
def factorise_both(work: np.ndarray) -> None:
    """Factor GRAM and HESSIAN. The second factor's last row becomes HESSIAN's own."""
    width = work.shape[1]
    factorise(work, 0.0, FACTOR)
    factorise(work, 1.0, BOLD_FACTOR)
    for slot in range((width - 1) * width, width * width):
        matrix(work, BOLD_FACTOR)[slot] = matrix(work, HESSIAN)[slot]
