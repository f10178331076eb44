"""Weights that halve with age.

Time is cut into epochs of `EPOCH` half-lives, counted from zero. Within one, a row's weight grows from 1 as
its time does, so no sum ever needs to decay, and rows may come in any order.
"""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, linked, reads, writes
from fastreg.kernels.load.columns import RANGE
from fastreg.kernels.load.reading import load_run, no_order
from fastreg.kernels.load.tile import (
    COLUMN,
    FINE_DIGITS,
    HAS_FINE,
    TILE_ROWS,
    steps_for,
    tile_size,
)
from fastreg.kernels.series.lanes import prepare_tile
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    fma,
    integers,
    lane,
    larger,
    largest,
    load_some,
    select,
    smaller,
    smallest,
    span,
    splat,
    store_some,
)
from fastreg.kernels.sums.state import (
    COUNT,
    HIGH,
    LOW,
    extent_of,
    load_states,
    padded_size,
    products,
    scale_of,
    state_size,
    store_lanes,
)
from fastreg.kernels.workspace import Size, workspace

# After so many half-lives, even a value that is 10**11 times too large changes no digit of a fit.
EPOCH = 128
MOST_EPOCHS = 2.0**50
_WHOLE = 1.5 * 2.0**52  # adding this rounds a smaller number to a whole one


@inner
def _floor(values: Vec) -> Vec:
    nearest = values + _WHOLE - _WHOLE
    return select(nearest > values, nearest - 1.0, nearest)


@workspace
def ages_workspace(columns: int) -> dict[str, Size]:
    return {"tile": tile_size(2), "state": padded_size(columns), "fits": 1}


@entry(reads("int64", 2), RANGE, reads("float64"), writes("float64"), writes("float64"), writes("float64"))
def place_in_epochs(
    table: np.ndarray,
    rows: tuple[int, int],
    halflife: np.ndarray,
    elapsed: np.ndarray,
    epochs: np.ndarray,
    scratch: np.ndarray,
) -> tuple[float, float]:
    """Write the half-lives since each row's epoch began and, if there is an array for it, that epoch.

    The table's one predictor is the times. Returns the first and the last epoch.
    """
    tile = ages_workspace(scratch, 2).tile
    times = tile + COLUMN
    length = halflife[0] * EPOCH
    earliest, latest = splat(np.inf), splat(-np.inf)
    prepare_tile(tile, 2)
    for first in range(rows[0], rows[1], TILE_ROWS):
        count = min(TILE_ROWS, rows[1] - first)
        load_run(tile, span(table), 1, -1, no_order(), first, count)
        for step in range(steps_for(count)):
            epoch = select(tile[step] > 0.0, _floor(times[step] / length), np.nan)
            earliest, latest = smaller(epoch, earliest), larger(epoch, latest)
            rest = fma(epoch, -length, times[step]) + select(
                times[HAS_FINE] > 0.0, times[FINE_DIGITS + step], 0.0
            )
            store_some(span(elapsed) + (first + step * LANES), rest / halflife[0], count - step * LANES)
            if len(epochs):
                store_some(span(epochs) + (first + step * LANES), epoch, count - step * LANES)
    return lane(smallest(earliest), 0), lane(largest(latest), 0)


@entry(reads("int32"), writes("int64"), writes("float64"))
def number_rows(codes: np.ndarray, seen: np.ndarray, numbers: np.ndarray) -> None:
    """Count on from the rows that each group has `seen`. There is at least one group."""
    group, count = 0, seen[0]  # a run of one group's rows counts in a register
    for row in range(len(codes)):
        if codes[row] != group:
            seen[group] = count
            group = codes[row]
            count = seen[group]
        numbers[row] = count
        count += 1


@entry(reads("int32"), reads("float64"), writes("float64"))
def find_last_epochs(codes: np.ndarray, epochs: np.ndarray, lasts: np.ndarray) -> None:
    for row in range(len(codes)):
        if epochs[row] > lasts[codes[row]]:
            lasts[codes[row]] = epochs[row]


@entry(reads("int32"), reads("float64"), reads("float64"), writes("float64"), writes("int32"))
def split_by_epoch(
    codes: np.ndarray, epochs: np.ndarray, lasts: np.ndarray, weights: np.ndarray, halves: np.ndarray
) -> None:
    """A row's half is twice its group, plus one before the last epoch. Two epochs back, it has no weight."""
    for row in range(len(codes)):
        behind = lasts[codes[row]] - epochs[row]
        halves[row] = 2 * codes[row] + (behind > 0)
        weights[row] = np.nan if behind > 1 else weights[row]


@linked
def scale_weights(state: Span[Vec], columns: int, factor: Vec) -> None:
    """Multiply the weights of weighted states. The sum of their logarithms is left as it is."""
    factor = select(state[COUNT] > 0.0, factor, 1.0)
    extent = extent_of(state, 0)
    old_scale = scale_of(extent)
    extent[LOW] *= factor
    extent[HIGH] *= factor
    factor *= scale_of(extent) / old_scale
    for column in range(columns):
        for other in range(column + 1):
            products(state, column)[other] *= factor


@entry(writes("float64", 2), reads("float64"), INT, writes("float64"))
def scale_states(states: np.ndarray, factors: np.ndarray, columns: int, scratch: np.ndarray) -> None:
    work = ages_workspace(scratch, columns)
    fits = integers(work.fits)
    for first in range(0, len(states), LANES):
        used = min(LANES, len(states) - first)
        for index in range(LANES):
            fits[index] = first + index
        load_states(work.state, columns, span(states), fits, used)
        scale_weights(work.state, columns, load_some(span(factors) + first, used))
        store_lanes(work.state, state_size(columns), span(states), fits, used)
