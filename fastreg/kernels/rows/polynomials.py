"""Orthogonal polynomials of one column, by their three-term recurrence, with constants for each group.

`learned[degree, :, group]` is that polynomial's sum of squares, and the column's mean weighted by the
squares. Values come with the first mean taken off, and later means are relative to it. Without codes, all
rows are in group 0.
"""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes

SQUARES, MEAN = 0, 1
UNSCALED, UNIT_VARIANCE, UNIT_LENGTH = range(3)
WOBBLE = 2.0**-51  # values within this of each other, relatively, are one value


@inner
def _steadied(value: float, count: float, mean: float) -> float:
    """A count of 0 marks a constant column. Its wobble becomes zero, so that scaling cannot magnify it."""
    return 0.0 if (count == 0) & (abs(value) <= WOBBLE * abs(mean)) else value


@inner
def _ratio(squares: float, earlier: float) -> float:
    return squares / earlier if earlier > 0 else squares


@entry(
    reads("float64"), reads("boolean"), reads("int32"), reads("float64", 3), writes("float64", 2),
    writes("float64", 2),
)  # fmt: skip
def add_moments(
    values: np.ndarray,
    counted: np.ndarray,
    codes: np.ndarray,
    learned: np.ndarray,
    sums: np.ndarray,
    maxima: np.ndarray,
) -> None:
    """Sum the next polynomial's squares, and those times the values. Degree 0 also finds the `maxima`."""
    rows = len(values)
    row = 0
    while row < rows:  # a run of one group at a time, whose sums stay in registers
        group = codes[row] if len(codes) else 0
        squares = moment = error = 0.0
        highest, lowest = -np.inf, np.inf
        while row < rows and (not len(codes) or codes[row] == group):
            value = values[np.uint64(row)]
            if counted[np.uint64(row)] and len(learned):
                value = _steadied(value, learned[0, SQUARES, group], learned[0, MEAN, group])
                previous, current = 1.0, value
                for degree in range(1, len(learned)):
                    ratio = _ratio(learned[degree, SQUARES, group], learned[degree - 1, SQUARES, group])
                    following = (value - learned[degree, MEAN, group]) * current - ratio * previous
                    previous, current = current, following
                squares += current * current
                moment += current * current * value
            elif counted[np.uint64(row)]:
                before = moment
                moment += value
                error += (before - (moment - (moment - before))) + (value - (moment - before))
                squares += 1
                highest, lowest = max(highest, value), min(lowest, value)
            row += 1
        sums[SQUARES, group] += squares
        sums[MEAN, group] += moment + error if abs(error) < np.inf else moment
        if not len(learned):
            maxima[0, group] = max(maxima[0, group], highest)
            maxima[1, group] = max(maxima[1, group], -lowest)


@entry(reads("float64"), reads("int32"), reads("float64", 3), INT, writes("float64", 2))
def write_polynomials(
    values: np.ndarray, codes: np.ndarray, learned: np.ndarray, scaling: int, basis: np.ndarray
) -> None:
    """A row of `basis` for each degree from 1. A code of -1 takes the last group's constants."""
    rows = len(values)
    start = 0
    while start < rows:
        group = codes[start] if len(codes) else 0
        end = start + 1 if len(codes) else rows
        while end < rows and codes[np.uint64(end)] == group:
            end += 1
        run = range(np.uint64(start), np.uint64(end))
        count, first_mean = learned[0, SQUARES, group], learned[0, MEAN, group]
        for row in run:
            basis[0, row] = _steadied(values[row], count, first_mean)
        for degree in range(1, len(basis)):
            mean = learned[degree, MEAN, group]
            ratio = _ratio(learned[degree, SQUARES, group], learned[degree - 1, SQUARES, group])
            for row in run:
                previous = basis[degree - 2, row] if degree > 1 else 1.0
                basis[degree, row] = (basis[0, row] - mean) * basis[degree - 1, row] - ratio * previous
        for degree in range(len(basis) if scaling != UNSCALED else 0):
            squares = learned[degree + 1, SQUARES, group] / (
                max(count - 1, 1.0) if scaling == UNIT_VARIANCE else 1.0
            )
            norm = np.sqrt(squares) if squares > 0 else 1.0
            for row in run:
                scaled = basis[degree, row] / norm
                overflowed = np.isnan(scaled) & ~np.isnan(values[row])  # which must not pass for a gap
                basis[degree, row] = np.inf if overflowed else scaled
        start = end
