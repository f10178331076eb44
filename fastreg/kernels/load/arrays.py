"""The table of columns for arrays of float64, in less time than Python takes to find their addresses."""

import numpy as np

from fastreg.kernels.jit import entry, inner, reads, writes
from fastreg.kernels.load.columns import ABSENT, FLOAT64, KIND, column_of
from fastreg.kernels.simd import Span, span


@inner
def describe(column: Span[int], values: np.ndarray, place: int) -> None:
    """One column of a matrix, or at place 0 a vector."""
    start = np.int64(values.ctypes.data) + place * values.strides[-1]
    for field, value in enumerate((start, values.strides[0], len(values), FLOAT64, 1, 0, 0)):
        column[field] = value


@inner
def describe_shared(table: Span[int], weights: np.ndarray, x: np.ndarray) -> None:
    """The weights, which may be empty, and the predictors."""
    describe(table, weights, 0)
    if not len(weights):
        table[KIND] = ABSENT
    for place in range(x.shape[1]):
        describe(column_of(table, place + 1), x, place)


@entry(reads("float64", 2, "A"), reads("float64", 2, "A"), reads("float64", 1, "A"), writes("int64", 2))
def describe_arrays(y: np.ndarray, x: np.ndarray, weights: np.ndarray, table: np.ndarray) -> None:
    """With as many of the responses as the table has room for."""
    describe_shared(span(table), weights, x)
    first = x.shape[1] + 1
    for place in range(len(table) - first):
        describe(column_of(span(table), first + place), y, place)
