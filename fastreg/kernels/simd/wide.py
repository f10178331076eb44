"""Double-double vectors: each lane is an unevaluated sum of two float64 values, about 32 digits."""

from typing import Self

from llvmlite import ir

from fastreg.kernels.simd.staging import Emitter, Value, expose_operators, staged
from fastreg.kernels.simd.vec import BUTTERFLY, Mask, Vec, as_bits, constant_bits, fma, select, splat


class Wide(Value):
    """A double-double vector. Its error is about 2**-104 of the operands, enough for sums of products."""

    llvm = ir.ArrayType(Vec.llvm, 2)

    def __init__(self, high: Vec, low: Vec) -> None:
        self.high, self.low = high, low
        pair = Emitter.builder.insert_value(ir.Constant(self.llvm, ir.Undefined), high.ir, 0)
        super().__init__(Emitter.builder.insert_value(pair, low.ir, 1))

    @classmethod
    def from_ir(cls, value: ir.Value) -> Self:
        return cls(*(Vec(Emitter.builder.extract_value(value, part)) for part in (0, 1)))

    def __add__(self, other: "Wide | Vec") -> "Wide":
        if isinstance(other, Wide):
            exact = _exact_sum(self.high, other.high)
            return _normalised(exact.high, exact.low + (self.low + other.low))
        exact = _exact_sum(self.high, other)
        return _normalised(exact.high, exact.low + self.low)

    def __neg__(self) -> "Wide":
        return Wide(-self.high, -self.low)

    def __sub__(self, other: "Wide | Vec") -> "Wide":
        return self + -other

    def __mul__(self, other: "Wide | Vec") -> "Wide":
        factor = other.high if isinstance(other, Wide) else splat(other)
        product = self.high * factor
        error = fma(self.low, factor, fma(self.high, factor, -product))
        return Wide(product, fma(self.high, other.low, error) if isinstance(other, Wide) else error)


expose_operators(Wide, "add sub mul neg")


def _exact_sum(a: Vec, b: Vec) -> Wide:
    rounded = a + b
    b_part = rounded - a
    return Wide(rounded, (a - (rounded - b_part)) + (b - b_part))


def _normalised(large: Vec, small: Vec) -> Wide:
    rounded = large + small
    return Wide(rounded, small - (rounded - large))


@staged
def wide(values: Vec | float) -> Wide:
    return Wide(splat(values), splat(0.0))


@staged
def pair(high: Vec, low: Vec) -> Wide:
    return Wide(high, low)


@staged
def loose_sum(running: Wide, more: Wide) -> Wide:
    """A sum whose low half is left to grow, so that the next one need not wait."""
    exact = _exact_sum(running.high, more.high)
    return Wide(exact.high, running.low + (exact.low + more.low))


@staged
def plus_product(running: Wide, first: Wide, second: Wide | Vec) -> Wide:
    """`running + first * second` as a loose sum, in two thirds of the instructions."""
    factor = second.high if isinstance(second, Wide) else second
    rounded = running.high + first.high * factor
    product_part = rounded - running.high
    lost = fma(first.low, factor, fma(first.high, factor, -product_part))
    if isinstance(second, Wide):
        lost = fma(first.high, second.low, lost)
    return Wide(rounded, running.low + (running.high - (rounded - product_part) + lost))


@staged
def tidied(loose: Wide) -> Wide:
    """A loose sum with its low half small again, as it must be before it is multiplied."""
    return _normalised(loose.high, loose.low)


@staged
def leading(value: Wide) -> Vec:
    """The value rounded to float64."""
    return value.high + value.low


@staged
def trailing(value: Wide) -> Vec:
    """What `leading` leaves out."""
    return _normalised(value.high, value.low).low


@staged
def keep(mask: Mask, value: Wide) -> Wide:
    """The value where the mask is set, and zero elsewhere."""
    return Wide(select(mask, value.high, 0.0), select(mask, value.low, 0.0))


@staged
def reciprocal(value: Wide) -> Wide:
    guess = 1.0 / value.high
    return Wide(guess, guess * fma(-value.low, guess, fma(-value.high, guess, 1.0)))


@staged
def wide_total(value: Wide) -> Wide:
    """The sum over the lanes, in every lane."""
    for distance in BUTTERFLY:
        value += Wide(value.high.swapped(distance), value.low.swapped(distance))
    return value


@staged
def widen_ticks(raw: Vec) -> Wide:
    """The int64 values whose bits are in `raw`, with every digit. The smallest, NumPy's NaT, becomes NaN."""
    builder = Emitter.builder
    ticks = as_bits(raw).ir
    upper = Vec(builder.sitofp(builder.and_(ticks, constant_bits(-(2**32))), Vec.llvm))
    lower = Vec(builder.sitofp(builder.and_(ticks, constant_bits(2**32 - 1)), Vec.llvm))
    missing = Mask(builder.icmp_signed("==", ticks, constant_bits(-(2**63))))
    return _normalised(select(missing, float("nan"), upper), lower)
