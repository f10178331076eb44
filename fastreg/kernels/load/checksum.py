"""A checksum of an array's values and their positions.

It is a sum of one hash for each element, so the order in which memory is read does not show in it.
"""

import numpy as np

from fastreg.kernels.jit import BOOL, INT, entry, inner, reads
from fastreg.kernels.simd import Span, bytes_at, doubles, floats, integers

# An axis is described by its length, its stride in bytes, and how far the position moves along it.
AXIS_LENGTH, AXIS_STRIDE, AXIS_STEP = range(3)

_NAN_WORD = np.uint64(0x7FF8 << 48)
_POSITION_KEY = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIER = np.uint64(0x2545F4914F6CDD1D)
_HALF = np.uint64(32)


@inner
def _hash(word: np.uint64, position: int) -> np.uint64:
    mixed = word + np.uint64(position) * _POSITION_KEY
    for _ in range(2):
        mixed = (mixed ^ mixed >> _HALF) * _MULTIPLIER
    return mixed ^ mixed >> _HALF


@inner
def _sum_floats(values: Span, step: int, count: int, position: int, position_step: int) -> np.uint64:
    """Processors differ in the NaN that they make, so all NaNs count as one, and so do both zeros."""
    total = np.uint64(0)
    for index in range(count):
        value = np.float64(values[index * step])
        word = np.float64(value + 0.0).view(np.uint64) if value == value else _NAN_WORD
        total += _hash(word, position + index * position_step)
    return total


@inner
def _sum_integers(values: Span[int], step: int, count: int, position: int, position_step: int) -> np.uint64:
    total = np.uint64(0)
    for index in range(count):
        total += _hash(np.uint64(values[index * step]), position + index * position_step)
    return total


@entry(INT, INT, BOOL, reads("int64", 2), INT, INT)
def sum_hashes(
    address: int, item_size: int, is_float: bool, axes: np.ndarray, first: int, end: int
) -> np.uint64:
    """Hash float32, float64 or int64 elements `first` to `end`, counted with the first axis fastest."""
    total = np.uint64(0)
    while first < end:
        offset = position = 0
        rest = first
        for axis in range(len(axes)):
            rest, index = divmod(rest, axes[axis, AXIS_LENGTH])
            offset += index * axes[axis, AXIS_STRIDE]
            position += index * axes[axis, AXIS_STEP]
        count = min(end - first, axes[0, AXIS_LENGTH] - first % axes[0, AXIS_LENGTH])
        last = (count - 1) * axes[0, AXIS_STRIDE]
        memory = bytes_at(address + offset, min(last, 0), max(last, 0) + item_size)
        run = (axes[0, AXIS_STRIDE] // item_size, count, position, axes[0, AXIS_STEP])
        if not is_float:
            total += _sum_integers(integers(memory), *run)
        elif item_size == 8:
            total += _sum_floats(doubles(memory), *run)
        else:
            total += _sum_floats(floats(memory), *run)
        first += count
    return total
