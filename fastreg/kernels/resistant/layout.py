"""Where a resistant fit keeps its rows and its working values.

Its terms are the ones and the predictors. A term that is aliased, or an intercept that the model lacks, is a
column of zeros.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from fastreg.kernels.jit import INT, inner, writes
from fastreg.kernels.simd import LANES, Span, Vec, bytes_at, span, vecs


class Rows(NamedTuple):
    """A copy of a fit's used rows, each times the root of its weight, with zeros to fill the last vector."""

    address: int
    stride: int  # in vectors, from one column to the next
    length: int
    terms: int


# The columns after the terms. SPARE has each row's discount for its leverage, and in the end its residual in
# the S-estimate. The two columns of weights hold one tile's at a time.
RESIDUAL, RESPONSE, SPARE, FIRST_WEIGHT, SECOND_WEIGHT = range(5)
OTHER_COLUMNS = 5

# The working values are a table with a column for each term and one for the response. First come vectors.
#   SHIFT, MEDIAN, GAIN  a column is its values less SHIFT and MEDIAN, times GAIN; 0 leaves a term out
#   SQUARES              each term's sum of squares in the sample
#   CURRENT              the coefficients, in those columns
#   SAFE, BOLD           where a step leads: one that cannot raise the loss, and one by Newton's method
#   INITIAL              the best S-estimate so far
#   CANDIDATES           the first of the best KEPT fits to subsets, each with its scale in the last column
SHIFT, MEDIAN, GAIN, SQUARES, CURRENT, SAFE, BOLD, INITIAL, CANDIDATES = range(9)
KEPT = 3
VECTORS = CANDIDATES + KEPT

# Then come lower triangles, over the terms and the residual.
#   GRAM, HESSIAN        sums of products, with a pass's first and second weights
#   FACTOR, BOLD_FACTOR  the L of L D L', with D on its diagonal
#   MIXING               the multiples of earlier terms taken from each term that has 1 on the diagonal
GRAM, HESSIAN, FACTOR, BOLD_FACTOR, MIXING = range(5)
MATRICES = 5

# The types in the kernels' signatures
ROWS, WORK = types.NamedUniTuple(INT, len(Rows._fields), Rows), writes("float64", 2)
NOTHING, FLOAT = types.none, types.float64
PAIR, TRIPLE = types.UniTuple(FLOAT, 2), types.UniTuple(FLOAT, 3)


@inner
def column(rows: Rows, index: int) -> Span[Vec]:
    size = (rows.terms + OTHER_COLUMNS) * rows.stride * LANES * 8
    return vecs(bytes_at(rows.address, 0, size)) + index * rows.stride


@inner
def vector(work: np.ndarray, index: int) -> Span[float]:
    return span(work) + index * work.shape[1]


@inner
def matrix(work: np.ndarray, index: int) -> Span[float]:
    return span(work) + (VECTORS + index * work.shape[1]) * work.shape[1]
