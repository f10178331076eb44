"""`Span`: a typed pointer into an array, free of reference counts, shapes and index wrap-around.

With `NUMBA_BOUNDSCHECK=1` a span also carries its array's extent and checks every access.
"""

import itertools
import operator
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import DataModelManager
from numba.extending import models, register_model

from fastreg.kernels.simd.staging import (
    BOUNDS_CHECKED,
    F64,
    I32,
    I64,
    Emitter,
    Int,
    Value,
    call_llvm,
    expose,
    staged,
    when,
)
from fastreg.kernels.simd.vec import LANES, Bits, Vec, broadcast, shuffle, splat, vector_of
from fastreg.kernels.simd.wide import Wide

Element = TypeVar("Element")
_BYTES = ir.IntType(8).as_pointer()
_SIZES = {Vec: 8 * LANES, Bits: 8 * LANES, Wide: 16 * LANES}
_SCALARS: dict[object, types.Type] = {float: types.float64, int: types.int64, np.float32: types.float32}


class Span(Value, Generic[Element]):
    """A position in memory, indexed in elements. If bounds are checked, its array's two ends follow."""

    llvm = ir.LiteralStructType([_BYTES] * (3 if BOUNDS_CHECKED else 1))
    element: ClassVar[Any] = types.uint8  # a `Value` subclass or a Numba scalar type

    @staticmethod
    def of(element: type | types.Type) -> type["Span"]:
        return _span_class(_SCALARS.get(element, element))

    @classmethod
    def numba_type(cls) -> types.Type:
        return SpanType(cls.element)

    @classmethod
    def _size(cls) -> int:
        return _SIZES.get(cls.element) or cls.element.bitwidth // 8

    def __add__(self, count: Int | int) -> "Span[Element]":
        moved = Emitter.builder.gep(self.position, [(Int(Int.of(count)) * self._size()).ir])
        return type(self)(Emitter.builder.insert_value(self.ir, moved, 0))

    def __getitem__(self, index: Int | int) -> Element:
        value = Emitter.builder.load((self + index).pointer(self._stored(), self._size()), align=1)
        return self.element.from_ir(value) if self.element in _SIZES else value

    def __setitem__(self, index: Int | int, value: object) -> None:
        stored = getattr(value, "ir", value)
        if self.element not in _SIZES:
            given = types.int64 if isinstance(value, Int) else types.float64
            stored = Emitter.context.cast(Emitter.builder, stored, given, self.element)
        Emitter.builder.store(stored, (self + index).pointer(self._stored(), self._size()), align=1)

    @property
    def position(self) -> ir.Value:
        return Emitter.builder.extract_value(self.ir, 0)

    def _stored(self) -> ir.Type:
        return self.element.llvm if self.element in _SIZES else Emitter.context.get_data_type(self.element)

    def pointer(self, stored: ir.Type, size: Int | int) -> ir.Value:
        """The position, for an access of `size` bytes."""
        builder = Emitter.builder
        if BOUNDS_CHECKED:
            before = builder.icmp_unsigned("<", self.position, builder.extract_value(self.ir, 1))
            end = builder.gep(self.position, [Int.of(size)])
            outside = builder.or_(before, builder.icmp_unsigned(">", end, builder.extract_value(self.ir, 2)))
            with when(size, ">", 0), cgutils.if_unlikely(builder, outside):
                Emitter.context.call_conv.return_user_exc(builder, IndexError, ("span out of bounds",))
        return builder.bitcast(self.position, stored.as_pointer())


@cache
def _span_class(element: type | types.Type) -> type[Span]:
    return type("Span", (Span,), {"element": element})


class SpanType(types.Type):
    """The Numba type of a `Span` of some element."""

    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Span[{getattr(element, '__name__', element)}]")

    @property
    def kind(self) -> type[Span]:
        return Span.of(self.element)


@register_model(SpanType)
class _SpanModel(models.PrimitiveModel):
    """Tells Numba which LLVM type holds a `Span`."""

    def __init__(self, manager: DataModelManager, numba_type: SpanType) -> None:
        super().__init__(manager, numba_type, Span.llvm)


def _expose_span_operator(function: Callable, result_type: Callable, *rest: object) -> None:
    def typed(first: types.Type, *_: types.Type) -> types.Type | None:
        return result_type(first) if isinstance(first, SpanType) else None

    expose(function, function, typed, (SpanType, types.Integer, *rest))


def _element_type(own: SpanType) -> types.Type:
    return own.element.numba_type() if own.element in _SIZES else own.element


_expose_span_operator(operator.add, lambda own: own)
_expose_span_operator(operator.getitem, _element_type)
_expose_span_operator(operator.setitem, lambda _: types.none, types.Any)


def _spanning(position: ir.Value, first: Int | int, end: Int | int) -> ir.Value:
    offsets = (first, end) if BOUNDS_CHECKED else ()
    ends = [Emitter.builder.gep(position, [Int.of(offset)]) for offset in offsets]
    return cgutils.make_anonymous_struct(Emitter.builder, [position, *ends])


def span(array: Any) -> Span:
    """The elements of a C-contiguous array, flat. The caller of the kernel keeps the array alive."""
    position = Emitter.builder.bitcast(array.data, _BYTES)
    return _spanning(position, 0, Int(array.nitems) * Int(array.itemsize))


expose(span, span, lambda array: SpanType(array.dtype))


@staged
def bytes_at(start: Int | int, first: Int | int, end: Int | int) -> Span:
    """The memory at a raw address, of which the byte offsets `first` to `end` may be read."""
    return _spanning(Emitter.builder.inttoptr(Int.of(start), _BYTES), first, end)


@staged
def address(memory: Span) -> int:
    return Emitter.builder.ptrtoint(memory.position, I64)


def disguised(memory: Span[Element]) -> Span[Element]:
    """The same span, through an empty instruction, so that the compiler cannot merge their loads."""
    position = Emitter.builder.asm(ir.FunctionType(_BYTES, [_BYTES]), "", "=r,0", [memory.position], False)
    return type(memory)(Emitter.builder.insert_value(memory.ir, position, 0))


@staged
def as_bytes(memory: Span) -> Span:
    return Span.of(types.uint8)(memory.ir)


@staged
def vecs(memory: Span) -> Span[Vec]:
    return Span.of(Vec)(memory.ir)


@staged
def wides(memory: Span) -> Span[Wide]:
    return Span.of(Wide)(memory.ir)


@staged
def bits(memory: Span) -> Span[Bits]:
    return Span.of(Bits)(memory.ir)


@staged
def doubles(memory: Span) -> Span[float]:
    return Span.of(float)(memory.ir)


@staged
def floats(memory: Span) -> Span[np.float32]:
    return Span.of(np.float32)(memory.ir)


@staged
def integers(memory: Span) -> Span[int]:
    return Span.of(int)(memory.ir)


def _masked(action: str, memory: Span, element: ir.Type, count: Int | int, lanes: int = LANES) -> tuple:
    """The name, pointer and mask for an LLVM access to the first `count` lanes."""
    size = 8 if element == F64 else 4
    count = Int(Int.of(count)).at_most(lanes)
    numbers = ir.Constant(vector_of(I64, lanes), list(range(lanes)))
    mask = Emitter.builder.icmp_signed("<", numbers, broadcast(count.ir, lanes))
    pointer = memory.pointer(vector_of(element, lanes), count * size)
    return f"llvm.masked.{action}.v{lanes}f{8 * size}.p0", pointer, mask


def _load_first(memory: Span, element: ir.Type, count: Int | int, lanes: int = LANES) -> ir.Value:
    name, pointer, mask = _masked("load", memory, element, count, lanes)
    kind = vector_of(element, lanes)
    loaded = call_llvm(name, kind, pointer, I32(1), mask, ir.Constant(kind, None))
    return loaded if element == F64 else Emitter.builder.fpext(loaded, vector_of(F64, lanes))


@staged
def load_some(memory: Span, count: Int | int) -> Vec:
    """Up to `count` float64 values, then zeros. Nothing beyond them is touched."""
    return Vec(_load_first(memory, F64, count))


@staged
def load_floats(memory: Span, count: Int | int) -> Vec:
    """As `load_some`, from float32."""
    return Vec(_load_first(memory, ir.FloatType(), count))


@staged
def store_some(memory: Span, values: Vec, count: Int | int) -> None:
    name, pointer, mask = _masked("store", memory, F64, count)
    call_llvm(name, ir.VoidType(), values.ir, pointer, I32(1), mask)


@staged
def load_pairs(memory: Span[float], count: int) -> Wide:
    """Up to `count` double-doubles, each of which lies as its two halves."""
    first, second = (load_some(memory + start, count * 2 + -start).ir for start in (0, LANES))
    return Wide(*(Vec(shuffle(first, second, list(range(half, 2 * LANES, 2)))) for half in (0, 1)))


@staged
def splat_pair(memory: Span[float], index: int) -> Wide:
    """One of those in every lane."""
    return Wide(splat(memory[index * 2]), splat(memory[index * 2 + 1]))


@staged
def store_pairs(memory: Span[float], values: Wide, count: int) -> None:
    picks = [place + side for place in range(LANES) for side in (0, LANES)]
    for start in (0, LANES):
        halves = Vec(shuffle(values.high.ir, values.low.ir, picks[start : start + LANES]))
        store_some(memory + start, halves, count * 2 + -start)


@staged
def load_shared(memory: Span[int]) -> int:
    """An integer that another thread may change, so that the read cannot be moved out of a loop."""
    return Emitter.builder.load_atomic(memory.pointer(I64, 8), "monotonic", 8)


@staged
def gather_lanes(values: Span[float], offsets: Span[int]) -> Vec:
    # Separate loads are as fast as the gather instruction, and on some processors much faster.
    result = ir.Constant(Vec.llvm, ir.Undefined)
    for index in range(LANES):
        result = Emitter.builder.insert_element(result, values[Int(offsets[index])], I32(index))
    return Vec(result)


@staged
def prefetch(location: Int | int) -> None:
    """Start moving the line at a raw address towards the cache. Any address is safe."""
    pointer = Emitter.builder.inttoptr(Int.of(location), _BYTES)
    call_llvm("llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))


def _dealt(rows: list[ir.Value], size: int) -> list[ir.Value]:
    """Transpose items of `size` lanes, by dealing them out to odd and even rows again and again."""
    for _ in range(len(rows).bit_length() - 1):
        pairs = list(zip(rows[::2], rows[1::2], strict=True))
        picks = [[place for place in range(2 * LANES) if place // size % 2 == odd] for odd in (0, 1)]
        rows = [shuffle(*pair, own) for own in picks for pair in pairs]
    return rows


def transposed(rows: list[ir.Value]) -> list[Vec]:
    """The columns of `LANES` rows, whose length is a power of two."""
    while rows[0].type.count < LANES:
        whole = list(range(2 * rows[0].type.count))
        rows = [shuffle(first, second, whole) for first, second in zip(rows[::2], rows[1::2], strict=True)]
    if len(rows) < LANES:
        return list(map(Vec, _dealt(rows, 1)))
    # Interleaving neighbours and then moving whole pairs takes only the cheapest shuffles.
    columns = []
    for odd in (0, 1):
        picks = [place + side for place in range(odd, LANES, 2) for side in (0, LANES)]
        columns.append(_dealt([shuffle(*pair, picks) for pair in zip(rows[::2], rows[1::2], strict=True)], 2))
    return [Vec(column) for both in zip(*columns, strict=True) for column in both]


@staged
def transpose(square: Span[Vec]) -> None:
    """Transpose `LANES` consecutive vectors in place."""
    for index, row in enumerate(transposed([square[index].ir for index in range(LANES)])):
        square[index] = row


@staged
def load_square(
    target: Span[Vec], spacing: int, memory: Span, rows: Span[int], stride: int, size: int, count: Int | int
) -> None:
    """Read up to `count` floats of `size` bytes from each of `LANES` rows, and store them by column."""
    count = Int(Int.of(count)).at_most(LANES)
    for element, lanes in itertools.product((F64, ir.FloatType()), sorted({2, 4, LANES})):
        fewest = lanes // 2 if lanes > 2 else 0
        with when(size, "==", 8 if element == F64 else 4), when(count, ">", fewest), when(count, "<=", lanes):
            starts = [memory + Int(rows[index]) * stride for index in range(LANES)]
            loaded = [_load_first(start, element, count, lanes) for start in starts]
            for index, column in enumerate(transposed(loaded)):
                with when(count, ">", index):
                    target[spacing * index] = column


@staged
def store_square(
    table: Span[float], rows: Span[int], size: int, values: Span[Vec], count: int = LANES
) -> None:
    """Write each lane of some vectors to its row of `size` floats. Their `count` is known at compile time."""
    square = [values[min(slot, count - 1)].ir for slot in range(LANES)]
    for index, row in enumerate(transposed(square)):
        store_some(table + Int(rows[index]) * size, row, count)


@staged
def clear_flags(memory: Span, wanted: Int | int, count: Int | int) -> int:
    """A bit for each of the first `count` of 64 bytes that lacks some of the `wanted` bits."""
    builder = Emitter.builder
    kind = ir.VectorType(ir.IntType(8), 64)
    pattern = broadcast(builder.trunc(Int.of(wanted), kind.element), 64)
    found = builder.and_(builder.load(memory.pointer(kind, 64), align=1), pattern)
    lacking = builder.bitcast(builder.icmp_unsigned("!=", found, pattern), I64)
    unused = Int(Int.of(count)).at_most(64) * -1 + 64
    return builder.and_(lacking, builder.lshr(I64(-1), unused.ir))
