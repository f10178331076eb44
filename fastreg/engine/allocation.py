"""Arrays that start where the processor and the system would have them."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from fastreg.engine.column_tables import address_of

_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20  # bytes
_FEWEST_PAGED_VALUES = _HUGE_PAGE // 8

Shape = int | tuple[int, ...]
Maker = Callable[[Shape, DTypeLike], np.ndarray]


def aligned(
    shape: Shape, boundary: int = _CACHE_LINE, dtype: DTypeLike = float, make: Maker = np.empty
) -> np.ndarray:
    """An array that shares no block of `boundary` bytes with another, so that vectors straddle none."""
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    memory = make(size + -size % boundary + boundary, np.uint8)
    first = -address_of(memory) % boundary
    return memory[first : first + size].view(dtype).reshape(shape)


def paged(shape: Shape, dtype: DTypeLike = float, make: Maker = np.empty) -> np.ndarray:
    """An array that, if it is large, has whole huge pages.

    Otherwise its two ends take hundreds of small ones, whose faults cost as much as clearing 20 MB.
    """
    if (math.prod(shape) if isinstance(shape, tuple) else shape) < _FEWEST_PAGED_VALUES:
        return make(shape, dtype)
    return aligned(shape, _HUGE_PAGE, dtype, make)
