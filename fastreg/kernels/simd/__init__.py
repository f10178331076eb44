"""Explicit vectors for Numba.

`Vec`, `Mask`, `Bits`, `Wide` and `Span` are Python classes whose operators emit LLVM instructions. Each is
also a Numba type, so the same operators work inside a kernel. A function marked `@staged` runs once, at
compile time, and what it emitted is inlined where a kernel calls it: its Python loops come out unrolled.
"""

from fastreg.kernels.simd.span import (
    Span,
    address,
    as_bytes,
    bits,
    bytes_at,
    clear_flags,
    disguised,
    doubles,
    floats,
    gather_lanes,
    integers,
    load_floats,
    load_pairs,
    load_shared,
    load_some,
    load_square,
    prefetch,
    span,
    splat_pair,
    store_pairs,
    store_some,
    store_square,
    transpose,
    vecs,
    wides,
)
from fastreg.kernels.simd.staging import Int, Variable, repeat, staged, when
from fastreg.kernels.simd.vec import (
    LANES,
    Bits,
    Mask,
    Vec,
    any_lane,
    as_bits,
    bits_set,
    differ,
    exponent,
    fma,
    is_nan,
    lane,
    lane_bits,
    lane_numbers,
    lane_sums,
    larger,
    largest,
    lowest_bit,
    mantissa,
    select,
    smaller,
    smallest,
    splat,
    sqrt,
    stir,
    total,
    whole_numbers,
)
from fastreg.kernels.simd.wide import (
    Wide,
    keep,
    leading,
    loose_sum,
    pair,
    plus_product,
    reciprocal,
    tidied,
    trailing,
    wide,
    wide_total,
    widen_ticks,
)

__all__ = [
    "Bits", "Int", "LANES", "Mask", "Span", "Variable", "Vec", "Wide", "address", "any_lane", "as_bits",
    "as_bytes", "bits", "bits_set", "bytes_at", "clear_flags", "differ", "disguised", "doubles", "exponent",
    "floats", "fma", "gather_lanes", "integers", "is_nan", "keep", "lane", "lane_bits", "lane_numbers",
    "lane_sums", "larger", "largest", "leading", "load_floats", "load_pairs", "load_shared", "load_some",
    "load_square", "loose_sum", "lowest_bit", "mantissa", "pair", "plus_product", "prefetch", "reciprocal",
    "repeat", "select", "smaller", "smallest", "span", "splat", "splat_pair", "sqrt", "staged", "stir",
    "store_pairs", "store_some", "store_square", "tidied", "total", "trailing", "transpose", "vecs", "when",
    "whole_numbers", "wide", "wide_total", "widen_ticks", "wides",
]  # fmt: skip
