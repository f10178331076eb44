"""Vectors of float64, of flags and of raw bits."""

import itertools
from collections.abc import Callable
from typing import Any

import llvmlite.binding
from llvmlite import ir

from fastreg.kernels.simd.staging import (
    F64,
    I32,
    I64,
    NUMBA_SETTINGS,
    Emitter,
    Int,
    Value,
    call_llvm,
    expose,
    expose_operators,
    staged,
)


def _has_avx512() -> bool:
    features = NUMBA_SETTINGS.CPU_FEATURES
    if features is None:
        features = llvmlite.binding.get_host_cpu_features().flatten()
    return "+avx512f" in features


# Narrower processors have too few registers for eight lanes of running sums.
LANES = 8 if _has_avx512() else 4


def vector_of(element: ir.Type, lanes: int = LANES) -> ir.VectorType:
    return ir.VectorType(element, lanes)


def shuffle(first: ir.Value, second: ir.Value, picks: list[int]) -> ir.Value:
    return Emitter.builder.shuffle_vector(first, second, ir.Constant(vector_of(I32, len(picks)), picks))


def broadcast(scalar: ir.Value, lanes: int = LANES) -> ir.Value:
    one = Emitter.builder.insert_element(ir.Constant(vector_of(scalar.type), ir.Undefined), scalar, I32(0))
    return shuffle(one, one, [0] * lanes)


class Mask(Value):
    """A true or false for each lane."""

    llvm = vector_of(ir.IntType(1))

    def __and__(self, other: "Mask") -> "Mask":
        return Mask(Emitter.builder.and_(self.ir, other.ir))

    def __or__(self, other: "Mask") -> "Mask":
        return Mask(Emitter.builder.or_(self.ir, other.ir))

    def __invert__(self) -> "Mask":
        return Mask(Emitter.builder.not_(self.ir))


class Bits(Value):
    """64 raw bits for each lane, for checksums and whole numbers."""

    llvm = vector_of(I64)

    def scrambled(self) -> "Bits":
        return Bits(Emitter.builder.mul(self.ir, constant_bits(0x2545F4914F6CDD1D)))


def _arithmetic(instruction: str, reflected: bool = False) -> Callable[["Vec", "Vec | float"], "Vec"]:
    def method(self: "Vec", other: "Vec | float") -> "Vec":
        operands = [self.ir, splat(other).ir]
        return Vec(getattr(Emitter.builder, instruction)(*(operands[::-1] if reflected else operands)))

    return method


def _comparison(symbol: str) -> Callable[["Vec", object], Any]:
    return lambda self, other: Mask(Emitter.builder.fcmp_ordered(symbol, self.ir, splat(other).ir))


class Vec(Value):
    """`LANES` float64 values. Every comparison with NaN is false, `!=` included."""

    llvm = vector_of(F64)

    __add__ = __radd__ = _arithmetic("fadd")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __sub__ = _arithmetic("fsub")
    __rsub__ = _arithmetic("fsub", reflected=True)
    __truediv__ = _arithmetic("fdiv")
    __rtruediv__ = _arithmetic("fdiv", reflected=True)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_comparison, ["<", "<=", ">", ">=", "==", "!="])

    def __neg__(self) -> "Vec":
        return Vec(Emitter.builder.fneg(self.ir))

    def __abs__(self) -> "Vec":
        return _elementwise("fabs", self)

    def swapped(self, distance: int) -> "Vec":
        return Vec(shuffle(self.ir, self.ir, [index ^ distance for index in range(LANES)]))


expose_operators(Vec, "add sub mul truediv neg")
expose_operators(Vec, "lt le gt ge eq ne", Mask)
expose_operators(Mask, "and_ or_ invert")
expose(abs, abs, lambda value: value if value == Vec.numba_type() else None, (Vec.numba_type(),))

# Combining each lane with the one at each of these distances in turn combines them all.
BUTTERFLY = [1 << level for level in range(LANES.bit_length() - 1)]


def _elementwise(name: str, *operands: Vec | float) -> Vec:
    return Vec(call_llvm(f"llvm.{name}.v{LANES}f64", Vec.llvm, *(splat(each).ir for each in operands)))


@staged
def splat(value: Vec | Int | float | ir.Value) -> Vec:
    """A number in every lane."""
    if isinstance(value, Vec):
        return value
    if isinstance(value, Int):
        value = Emitter.builder.sitofp(value.ir, F64)
    return Vec(broadcast(F64(float(value)) if isinstance(value, int | float) else value))


@staged
def lane_numbers() -> Vec:
    return Vec(ir.Constant(Vec.llvm, [float(index) for index in range(LANES)]))


@staged
def lane(values: Vec, index: Int | int) -> float:
    return Emitter.builder.extract_element(values.ir, Int.of(index))


@staged
def fma(a: Vec | float, b: Vec | float, c: Vec | float) -> Vec:
    """`a * b + c` with one rounding."""
    return _elementwise("fma", a, b, c)


@staged
def sqrt(values: Vec) -> Vec:
    return _elementwise("sqrt", values)


@staged
def select(mask: Mask, chosen: Vec | float, otherwise: Vec | float) -> Vec:
    return Vec(Emitter.builder.select(mask.ir, splat(chosen).ir, splat(otherwise).ir))


@staged
def smaller(new: Vec, so_far: Vec | float) -> Vec:
    """The minimum, passing over a NaN in `new`."""
    return select(new < so_far, new, so_far)


@staged
def larger(new: Vec, so_far: Vec | float) -> Vec:
    return select(new > so_far, new, so_far)


@staged
def is_nan(values: Vec) -> Mask:
    return Mask(Emitter.builder.fcmp_unordered("uno", values.ir, values.ir))


@staged
def differ(first: Bits, second: Bits) -> Mask:
    return Mask(Emitter.builder.icmp_unsigned("!=", first.ir, second.ir))


@staged
def lane_bits(mask: Mask) -> int:
    return Emitter.builder.zext(Emitter.builder.bitcast(mask.ir, ir.IntType(LANES)), I64)


@staged
def lowest_bit(flags: Int | int) -> int:
    return Emitter.builder.cttz(Int.of(flags), ir.IntType(1)(1))


@staged
def any_lane(mask: Mask) -> bool:
    return Emitter.builder.icmp_unsigned("!=", lane_bits(mask), I64(0))


def _across_lanes(values: Vec, combine: Callable[[Vec, Vec], Vec]) -> Vec:
    for distance in BUTTERFLY:
        values = combine(values, values.swapped(distance))
    return values


@staged
def total(values: Vec) -> Vec:
    """The sum over the lanes, in every lane."""
    return _across_lanes(values, Vec.__add__)


def lane_sums(vectors: list[Vec]) -> Vec:
    """The sum over the lanes of each of up to `LANES` vectors, in a lane each."""
    for size in BUTTERFLY:
        lower = [place - size + LANES if place & size else place for place in range(LANES)]
        upper = [place + size for place in lower]
        pairs = itertools.zip_longest(vectors[::2], vectors[1::2], fillvalue=splat(0.0))
        vectors = [
            Vec(shuffle(first.ir, second.ir, lower)) + Vec(shuffle(first.ir, second.ir, upper))
            for first, second in pairs
        ]
    return vectors[0]


@staged
def smallest(values: Vec) -> Vec:
    return _across_lanes(values, smaller)


@staged
def largest(values: Vec) -> Vec:
    return _across_lanes(values, larger)


def constant_bits(value: int) -> ir.Constant:
    return ir.Constant(Bits.llvm, [value] * LANES)


@staged
def as_bits(values: Vec) -> Bits:
    return Bits(Emitter.builder.bitcast(values.ir, Bits.llvm))


@staged
def whole_numbers(values: Vec) -> Bits:
    return Bits(Emitter.builder.fptosi(values.ir, Bits.llvm))


@staged
def exponent(positive: Vec) -> Vec:
    """The `e` of `positive = mantissa * 2**e`."""
    biased = Emitter.builder.lshr(as_bits(positive).ir, constant_bits(52))
    return Vec(Emitter.builder.sitofp(biased, Vec.llvm)) - 1023.0


@staged
def mantissa(positive: Vec) -> Vec:
    fraction = Emitter.builder.and_(as_bits(positive).ir, constant_bits(2**52 - 1))
    return Vec(Emitter.builder.bitcast(Emitter.builder.or_(fraction, constant_bits(1023 << 52)), Vec.llvm))


@staged
def stir(digest: Bits, more: Bits) -> Bits:
    """Add and rotate: a checksum step that notices order and costs two instructions."""
    added = Emitter.builder.add(digest.ir, more.ir)
    return Bits(call_llvm(f"llvm.fshl.v{LANES}i64", Bits.llvm, added, added, constant_bits(23)))


@staged
def bits_set(flags: Int | int) -> int:
    return Emitter.builder.ctpop(Int.of(flags))
