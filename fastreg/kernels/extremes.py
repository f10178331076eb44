"""Looking for listed values among the states' lowest and highest values."""

from typing import TypeVar

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads
from fastreg.kernels.simd import Span, integers, span
from fastreg.kernels.state import COUNT, HIGH, LOW, state_size

_Words = TypeVar("_Words", int, np.ndarray)

_SLOT_BITS = 11
_MAGNITUDE = 2**63 - 1  # all of a float's bits but the sign


def hash_table(magnitudes: np.ndarray) -> np.ndarray:
    """The bits of some positive floats, each in a slot of its own, and last the multiplier that finds it."""
    words = magnitudes.view(np.int64)
    multiplier = 1
    while True:
        multiplier = multiplier * 0x2545F4914F6CDD1D & _MAGNITUDE
        slots = _slot_of(words, multiplier)
        if len(set(slots.tolist())) == len(words):
            table = np.full((1 << _SLOT_BITS) + 1, -1, np.int64)
            table[slots] = words
            table[-1] = multiplier
            return table


@inner
def _slot_of(word: _Words, multiplier: int) -> _Words:
    return word * multiplier >> (64 - _SLOT_BITS) & ((1 << _SLOT_BITS) - 1)


@inner
def has_listed_extreme(state: Span[float], columns: int, table: Span[int]) -> bool:
    """Whether a stored state has an infinite weight, or a column's range ends at a listed magnitude."""
    found = state[state_size(0) + HIGH] == np.inf
    multiplier = table[1 << _SLOT_BITS]
    for column in range(1, columns):
        ends = integers(state + state_size(column))
        for end in (LOW, HIGH):
            word = ends[end] & _MAGNITUDE
            found |= table[_slot_of(word, multiplier)] == word
    return found & (state[COUNT] > 0.0)


@entry(reads("float64", 2), INT, reads("int64"))
def any_listed_extreme(states: np.ndarray, columns: int, table: np.ndarray) -> bool:
    found = False
    for fit in range(len(states)):
        found |= has_listed_extreme(span(states) + fit * states.shape[1], columns, span(table))
    return found
