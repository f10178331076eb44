"""States with indicator columns, from the small states of the strata in which every factor has one level."""

import numpy as np

from fastreg.kernels.jit import entry, inner, reads, writes
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    bits,
    doubles,
    gather_lanes,
    integers,
    lane,
    lane_numbers,
    leading,
    pair,
    smaller,
    span,
    splat,
    trailing,
    whole_numbers,
)
from fastreg.kernels.sums.state import COUNT, LOG_WEIGHTS, load_states, padded_size, state_size, widen
from fastreg.kernels.workspace import Size, workspace


@inner
def _slot_of(first: int, second: int) -> int:
    """Where the sum of two columns' products lies in a state."""
    return state_size(max(first, second)) + 2 + 2 * min(first, second)


@inner
def _add_stratum(
    state: Span[float], stratum: Span[Vec], index: int, sources: np.ndarray, targets: Span[int]
) -> None:
    """Add the stratum in one lane."""
    state[COUNT] += doubles(stratum + COUNT)[index]
    state[LOG_WEIGHTS] += doubles(stratum + LOG_WEIGHTS)[index]
    for first in range(len(sources)):
        for second in range(first + 1 if targets[first] >= 0 else 0):
            if targets[second] >= 0:
                own = stratum + _slot_of(sources[first], sources[second])
                place = state + _slot_of(targets[first], targets[second])
                total = pair(own[0], own[1]) + pair(splat(place[0]), splat(place[1]))
                place[0] = lane(leading(total), index)
                place[1] = lane(trailing(total), index)


@workspace
def spreading_workspace(columns: int) -> dict[str, Size]:
    return {"stratum": padded_size(columns), "places": 1}


@entry(
    reads("float64", 2), reads("int64"), reads("int64"), reads("float64", 3), reads("int64"),
    reads("int64", 2), writes("float64", 2), writes("float64"),
)  # fmt: skip
def spread_strata(
    strata: np.ndarray,
    rows: np.ndarray,
    fits: np.ndarray,
    ranges: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    states: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add the listed rows of `strata` to the states of their `fits`.

    Column `sources[i]` of a stratum is column `targets[stratum, i]` of its fit, or none if that is -1.
    `ranges` is shaped (fit, a stratum's column, 2), and has the ranges whose shifts and scales the fits'
    states use.
    """
    columns = ranges.shape[1]
    responses = len(strata) // len(targets)
    work = spreading_workspace(scratch, columns)
    places = integers(work.places)
    for first in range(0, len(rows), LANES):
        used = min(LANES, len(rows) - first)
        load_states(work.stratum, columns, span(strata), span(rows) + first, used)
        bits(places)[0] = whole_numbers(smaller(lane_numbers(), used - 1.0) + first)
        for index in range(LANES):
            places[index] = fits[places[index]] * columns * 2
        for column in range(columns):
            ends = span(ranges) + 2 * column
            widen(work.stratum, columns, column, gather_lanes(ends, places), gather_lanes(ends + 1, places))
        for index in range(used):
            state = span(states) + fits[first + index] * states.shape[1]
            own = span(targets) + rows[first + index] // responses * len(sources)
            _add_stratum(state, work.stratum, index, sources, own)
