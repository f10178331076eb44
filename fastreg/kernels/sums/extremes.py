"""Looking for listed values among the states' lowest and highest values, or among all of a few rows."""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, linked, reads, writes
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    any_lane,
    bits,
    doubles,
    integers,
    lane_bits,
    lane_numbers,
    span,
    staged,
    whole_numbers,
)
from fastreg.kernels.sums.state import COUNT, HIGH, LOW, extent_of, load_states, padded_size
from fastreg.kernels.workspace import Size, workspace

_SLOT_BITS = 11
_MULTIPLIER, _LEAST = 1 << _SLOT_BITS, (1 << _SLOT_BITS) + 1  # these follow the slots of a hash table
_MAGNITUDE = 2**63 - 1  # all of a float's bits but the sign


def hash_table(magnitudes: np.ndarray) -> np.ndarray:
    """The bits of some positive floats, each in a slot of its own."""
    words = magnitudes.view(np.int64)
    multiplier = 1
    while True:
        multiplier = multiplier * 0x2545F4914F6CDD1D & _MAGNITUDE
        slots = _slot_of(words, multiplier)  # type: ignore[arg-type]
        if np.bincount(slots).max() == 1:
            table = np.full(_LEAST + 1, -1, np.int64)
            table[slots] = words
            table[_MULTIPLIER] = multiplier
            table[_LEAST] = words.min()
            return table


@staged
def _slot_of(word: int, multiplier: int) -> int:
    return word * multiplier >> (64 - _SLOT_BITS) & ((1 << _SLOT_BITS) - 1)


@inner
def lanes_ending_at_listed(extent: Span[Vec], table: Span[int]) -> int:
    """A bit for each lane whose range ends at a magnitude in the table."""
    multiplier = table[_MULTIPLIER]
    least = doubles(table)[_LEAST]
    found = 0
    for end in range(LOW, HIGH + 1):
        values = extent + end
        if any_lane(abs(values[0]) >= least):
            for index in range(LANES):
                word = integers(values)[index] & _MAGNITUDE
                found |= (table[_slot_of(word, multiplier)] == word) << index
    return found


@inner
def is_listed(value: float, table: Span[int]) -> bool:
    """Whether the table has the value's magnitude."""
    word = np.float64(value).view(np.int64) & _MAGNITUDE
    return table[_slot_of(int(word), table[_MULTIPLIER])] == word


@linked
def has_listed_extreme(state: Span[Vec], columns: int, table: Span[int]) -> bool:
    """Whether any lane has an infinite weight, or a column whose range ends at a magnitude in the table."""
    found = lane_bits(extent_of(state, 0)[HIGH] == np.inf)
    for column in range(1, columns):
        found |= lanes_ending_at_listed(extent_of(state, column), table)
    return found & lane_bits(state[COUNT] > 0.0) != 0


@workspace
def extremes_workspace(columns: int) -> dict[str, Size]:
    return {"state": padded_size(columns), "fits": 1}


@entry(reads("float64", 2), INT, reads("int64"), writes("float64"))
def any_listed_extreme(states: np.ndarray, columns: int, table: np.ndarray, scratch: np.ndarray) -> bool:
    work = extremes_workspace(scratch, columns)
    for first in range(0, len(states), LANES):
        bits(work.fits)[0] = whole_numbers(lane_numbers() + first)
        load_states(work.state, columns, span(states), integers(work.fits), min(LANES, len(states) - first))
        if has_listed_extreme(work.state, columns, span(table)):
            return True
    return False


@entry(reads("float64", 2, "A"), reads("int64"))
def any_listed_value(values: np.ndarray, table: np.ndarray) -> bool:
    least = doubles(span(table))[_LEAST]
    for column in range(values.shape[1]):
        for row in range(values.shape[0]):
            if abs(values[row, column]) >= least and is_listed(values[row, column], span(table)):
                return True
    return False
