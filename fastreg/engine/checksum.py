"""A checksum of arrays that is the same on every processor, and for any memory layout."""

import hashlib
import math
from collections.abc import Iterable

import numpy as np

from fastreg import thresholds
from fastreg.engine.threads import run, slices
from fastreg.kernels.load.checksum import AXIS_LENGTH, AXIS_STEP, AXIS_STRIDE, sum_hashes

_SHORT_AXIS = 16  # a run this short costs more to locate than to read


def checksum(arrays: Iterable[np.ndarray]) -> int:
    """64 bits that follow the arrays' order, shapes and values. Floats never match integers."""
    digest = hashlib.blake2b(digest_size=8)
    for array in arrays:
        digest.update(f"{array.shape} {array.dtype.kind == 'f'} {_hash_sum(array)};".encode())
    return int.from_bytes(digest.digest(), "little", signed=True)


def _hash_sum(array: np.ndarray) -> int:
    if array.dtype.kind not in "fiubmM":
        raise TypeError(f"a checksum needs numbers or times, not {array.dtype}")
    is_float = array.dtype.kind == "f"
    readable = array.itemsize == 8 or (is_float and array.itemsize == 4)
    if not array.flags.c_contiguous and any(stride % array.itemsize for stride in array.strides):
        readable = False
    if not (readable and array.dtype.isnative):
        array = array.astype(np.float64 if is_float else np.int64)
    address = array.ctypes.data
    axes = _axes_of(array)

    def add(part: slice) -> int:
        return sum_hashes(address, array.itemsize, is_float, axes, part.start, part.stop)

    return sum(run(add, slices(array.size, thresholds.HASHED_VALUES_A_TASK))) % 2**64


def _axes_of(array: np.ndarray) -> np.ndarray:
    """The axes in the order in which they are quickest to read, and joined where they continue each other."""
    if array.flags.c_contiguous:
        return np.array([[array.size, array.itemsize, 1]], np.int64)
    axes = [
        [length, stride, math.prod(array.shape[axis + 1 :])]
        for axis, (length, stride) in enumerate(zip(array.shape, array.strides, strict=True))
    ]
    axes.sort(key=lambda axis: abs(axis[AXIS_STRIDE]))
    joined = axes[:1]
    for axis in axes[1:]:
        inner = joined[-1]
        if all(axis[step] == inner[step] * inner[AXIS_LENGTH] for step in (AXIS_STRIDE, AXIS_STEP)):
            inner[AXIS_LENGTH] *= axis[AXIS_LENGTH]
        else:
            joined.append(axis)
    joined.sort(key=lambda axis: -min(axis[AXIS_LENGTH], _SHORT_AXIS))
    return np.array(joined, np.int64)
