"""Dividing a kernel's scratch memory into named parts."""

from collections import namedtuple
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Protocol, cast

import numpy as np
from numba import types
from numba.core import cgutils

from fastreg.kernels.simd import LANES, Int, Span, Vec, address, bytes_at, span
from fastreg.kernels.simd.staging import Emitter, expose

Size = int | tuple[int, int]  # in vectors; a pair has those before the part's origin and those after it
_VECTOR, _CACHE_LINE = 8 * LANES, 64  # bytes


class Parts(Protocol):
    """A named tuple with the origin of each part."""

    def __getattr__(self, name: str) -> Span[Vec]: ...


class Workspace(Protocol):
    """A kernel calls this for its parts, and its caller asks `size` how many vectors of scratch they take."""

    def __call__(self, scratch: np.ndarray, *dimensions: int) -> Parts: ...
    def size(self, *dimensions: int) -> int: ...


def workspace(sizes: Callable[..., Mapping[str, Size]]) -> Workspace:
    """Make a workspace from a function that gives each part's size.

    The function is also staged, so it may only add, multiply and shift, with a dimension on the left.
    With `NUMBA_BOUNDSCHECK=1`, reaching from one part into the next is an error.
    """

    def sides(*dimensions: int | Int) -> list[tuple[int, int]]:
        return [size if isinstance(size, tuple) else (0, size) for size in sizes(*dimensions).values()]

    def parts(scratch: np.ndarray, *dimensions: Int) -> object:
        start = (Int(address(Span(span(scratch)))) + (_CACHE_LINE - 1)) & -_CACHE_LINE
        spans = []
        for before, after in sides(*dimensions):
            origin = start + before * _VECTOR
            spans.append(bytes_at(origin, Int(Int.of(before * -_VECTOR)), Int(Int.of(after * _VECTOR))))
            start = origin + after * _VECTOR
        return cgutils.pack_array(Emitter.builder, spans)

    names = list(sizes(*[0] * sizes.__code__.co_argcount))
    kind = namedtuple(sizes.__name__, names)  # type: ignore[misc]
    result = types.NamedUniTuple(Span.of(Vec).numba_type(), len(names), kind)
    expose(parts, parts, lambda *_: result)
    vars(parts)["size"] = lru_cache(256)(lambda *dimensions: sum(map(sum, sides(*dimensions))))
    return cast(Workspace, parts)
