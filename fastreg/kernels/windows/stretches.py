"""Stretches: consecutive windows whose fits are so alike that the first one's coordinates serve for all.

A window's coordinates and residual are combinations of the first's. While those are close to the identity,
little cancels in them, so rounding stays small beside the largest of the scores.
"""

import numpy as np

from fastreg.kernels.jit import entry, inner, reads, writes
from fastreg.kernels.load.columns import RANGE
from fastreg.kernels.load.tile import steps_for
from fastreg.kernels.simd import Span, doubles, span
from fastreg.kernels.solve.geometry import BASIS, CENTRE, EFFECT, GROWTH, SLACK
from fastreg.kernels.workspace import Size, workspace

_MOST_SQUARED_CHANGE = 0.25  # in all entries together, so that no direction is shrunk by more than half
_MOST_ADDED_GROWTH = 4.0  # a row of almost no weight can spoil a fit's centre and change nothing else
REACH = 4  # a stretch moves on by at most one part in so many of its first window

RESPONSE, FIRST, LAST = STRETCH = range(3)  # a stretch is a response, and its first and last window
# The geometry, the responses' units, and the windows' starts, ends and places in the batch.
WINDOWS = (reads("float64", 3), reads("float64"), reads("int64"), reads("int64"), reads("int64"))


@inner
def geometry_of(geometry: np.ndarray, fit: int) -> Span[float]:
    return span(geometry) + fit * geometry.shape[1] * geometry.shape[2]


@inner
def _has_coordinate(fit: Span[float], columns: int, column: int) -> bool:
    """The residual counts as the response's coordinate."""
    return fit[SLACK * columns + column] < 0.0


@inner
def express(change: Span[float], fit: Span[float], first: Span[float], columns: int, unit: float) -> None:
    """Write a fit's coordinates and scaled residual as multiples of another's, in a lower triangle."""
    last = columns - 1
    for row in range(columns):
        basis = fit + (BASIS + row) * columns
        multiples = change + row * columns
        multiples[0] = basis[0]
        for column in range(1, row + 1):
            multiples[0] += basis[column] * (
                first[CENTRE * columns + column] - fit[CENTRE * columns + column]
            )
            multiples[column] = basis[column]
        for column in range(row, -1, -1):
            other = first + (BASIS + column) * columns
            is_used = _has_coordinate(fit, columns, row) and _has_coordinate(fit, columns, column)
            multiple = multiples[column] = multiples[column] / other[column] if is_used else 0.0
            for earlier in range(column):
                multiples[earlier] -= multiple * other[earlier]
    residual = change + last * columns
    per_norm = 1.0 / (fit[EFFECT * columns + last] * unit)
    for column in range(last):
        residual[column] *= per_norm
    residual[last] *= first[EFFECT * columns + last] * unit * per_norm


@inner
def _is_alike(change: Span[float], fit: Span[float], first: Span[float], columns: int, unit: float) -> bool:
    for column in range(columns):
        if _has_coordinate(fit, columns, column) != _has_coordinate(first, columns, column):
            return False
        if first[GROWTH * columns + column] > _MOST_ADDED_GROWTH * fit[GROWTH * columns + column]:
            return False
    express(change, fit, first, columns, unit)
    squares = 0.0
    for row in range(columns):
        if _has_coordinate(fit, columns, row):
            change[row * columns + row] -= 1.0
        for column in range(row + 1):
            squares += change[row * columns + column] * change[row * columns + column]
    return squares <= _MOST_SQUARED_CHANGE


@workspace
def stretches_workspace(columns: int) -> dict[str, Size]:
    return {"change": steps_for(columns * columns)}


@entry(*WINDOWS, RANGE, RANGE, writes("int64", 2), writes("float64"))
def find_stretches(
    geometry: np.ndarray,
    units: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    targets: np.ndarray,
    responses: tuple[int, int],
    windows: tuple[int, int],
    stretches: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """List the stretches in a range of windows, for a range of responses. Returns how many there are.

    Starts and ends never fall. No stretch begins or ends with a fit that has no residuals.
    """
    columns = geometry.shape[2]
    change = doubles(stretches_workspace(scratch, columns).change)
    count = 0
    for response in range(responses[0], responses[1]):
        first = span(geometry)
        latest_start = latest_end = -1
        for window in range(windows[0], windows[1]):
            fit = geometry_of(geometry, targets[window] * len(units) + response)
            if not _has_coordinate(fit, columns, columns - 1):
                continue
            is_in_reach = starts[window] <= latest_start and ends[window] <= latest_end
            if not (is_in_reach and _is_alike(change, fit, first, columns, units[response])):
                first = fit
                reach = (ends[window] - starts[window]) // REACH
                latest_start, latest_end = starts[window] + reach, ends[window] + reach
                stretches[count, RESPONSE], stretches[count, FIRST] = response, window
                count += 1
            stretches[count - 1, LAST] = window
    return count
