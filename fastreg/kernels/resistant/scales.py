"""The scale of the residuals: their median size, or their M-scale. Python also runs this; see `dual`."""

import math

import numpy as np

from fastreg.kernels.jit import INT, inner
from fastreg.kernels.resistant.dual import dual
from fastreg.kernels.resistant.layout import FLOAT, PAIR, ROWS, Rows
from fastreg.kernels.resistant.passes import S_TUNING, loss_at, split_at

# The response is standardised, so a scale as small as this is rounding, and most rows are fitted exactly.
LEAST_SCALE = 2.0**-42
NORMAL_MEDIAN_SIZE = 0.6745  # as MASS rounds it

_ROWS_A_LOG = 0.43  # the share of normal residuals that a unit of the log of their median size passes
_MOST_PROBES = 300
_LARGEST_FACTOR = 8.0
_LAST_CHANGE = 1e-6  # Newton's method leaves the square of it


@dual(PAIR, ROWS, INT, FLOAT, INT)
def sizes_around(rows: Rows, above: int, guess: float, slack: int) -> tuple[float, float]:
    """The residuals' sizes on each side of a cut that has so many above it, give or take `slack`.

    Each probe counts the sizes above a trial value. Nothing is sorted or moved, so threads can share it.
    """
    low, high = 0.0, np.inf  # both sizes lie within these
    above_low, above_high = float(rows.length), 0.0
    trial = guess
    boost = 1.0
    for probe in range(rows.length + 1):
        count, next_above, next_below = split_at(rows, trial)
        if abs(count - above) <= slack:
            return next_below, next_above
        if count > above:
            low, above_low = next_above, count
        else:
            high, above_high = next_below, count
        if low >= high:
            break
        if low == 0.0 or high == np.inf:
            factor = 1.0 + boost * abs(count - above) / (_ROWS_A_LOG * rows.length)
            trial = low * factor if count > above else high / factor
            boost *= 2.0
        elif probe % 3 == 0:  # halving bounds the probes, however the sizes are spread
            trial = math.sqrt(low) * math.sqrt(high)
        else:
            trial = low + (high - low) * (above_low - above - 0.5) / (above_low - above_high - 1.0)
        if not trial < high:
            trial = low
    return low, low


@inner
def median_scale(rows: Rows, guess: float) -> float:
    lower, upper = sizes_around(rows, rows.length // 2, guess * NORMAL_MEDIAN_SIZE, 0)
    return (lower if rows.length % 2 else (lower + upper) / 2) / NORMAL_MEDIAN_SIZE


@inner
def half_loss(rows: Rows, rank: int) -> float:
    """What the loss comes to at the M-scale. If exactly so many rows are off the fit, that scale is zero."""
    return (rows.length - rank) / 2 + 1e-9


@dual(FLOAT, ROWS, INT, FLOAT)
def m_scale(rows: Rows, rank: int, guess: float) -> float:
    """By Newton's method, kept within a bracket."""
    low, high = 0.0, np.inf
    scale = guess
    for _ in range(_MOST_PROBES):
        loss, slope, _ = loss_at(rows, S_TUNING * scale)
        change = (loss - half_loss(rows, rank)) / (slope + 1e-200)
        if change > 0.0:
            low = scale
            scale *= min(1.0 + change, _LARGEST_FACTOR)
        else:
            high = scale
            scale /= min(1.0 - change, _LARGEST_FACTOR)
        if abs(change) < _LAST_CHANGE or high <= LEAST_SCALE:
            break
        if not low < scale < high:
            scale = math.sqrt(low * high)
    return max(scale, LEAST_SCALE)
