"""A response's products in one pass straight from memory, which is as fast as memory can supply it.

The usual way looks a tile over first, to learn its shift and a bound on its values. This way assumes those
of the tile before, and keeps the sums only if that turns out to have been safe.
"""

from typing import Any

import numpy as np

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.products import BLOCK, RunningSum
from fastreg.kernels.simd import (
    Int,
    Span,
    Variable,
    Vec,
    Wide,
    any_lane,
    as_bits,
    doubles,
    is_nan,
    lane_bits,
    larger,
    leading,
    prefetch,
    repeat,
    select,
    smaller,
    splat,
    staged,
    stir,
    vecs,
    when,
)
from fastreg.kernels.state import limits, reach_of, scale_of, shift_of
from fastreg.kernels.tile import BOUND, COLUMN, FINE, HIGHEST, LOWEST, MAX_STEPS, note_digest

_DIGEST_STEPS = 64  # the digest's rotation comes full circle after so many


@inner
def compact(tile: Span[Vec], columns: int, steps: int) -> None:
    """Keep one lane of the centred predictors, which are the same in all, so that they stay in cache."""
    for index in range(columns):
        column = tile + index * COLUMN
        for step in range(steps):
            doubles(column + FINE)[step] = doubles(column + step)[0]
        doubles(column + FINE)[MAX_STEPS] = 0.0  # a row for padding


def _emit(
    sums: Span[Wide],
    tile: Span[Vec],
    memory: Span,
    stride: int,
    steps: Any,
    shift: Vec,
    guess: Vec,
    upcoming: Span[int],
    present: Span,
    last: int,
) -> None:
    column, none = tile + last * COLUMN, as_bits(splat(0.0))
    bounds = [*(tile[index * COLUMN + BOUND] for index in range(last)), guess]
    running = [RunningSum(guess * bound * (4.0 * MAX_STEPS)) for bound in bounds]
    low, high = Variable(splat(np.inf)), Variable(splat(-np.inf))
    with repeat((steps + (_DIGEST_STEPS - 1)) >> 6) as turn:
        digest = Variable(none)
        with repeat((steps + turn * -_DIGEST_STEPS).at_most(_DIGEST_STEPS)) as place:
            step = turn * _DIGEST_STEPS + place
            prefetch(Int(upcoming[step]))
            raw = vecs(memory + step * stride)[0]
            low.set(smaller(raw, low.get()))
            high.set(larger(raw, high.get()))
            digest.set(stir(digest.get(), as_bits(raw)))
            present[step] = Int(lane_bits(~is_nan(raw)))
            value = select(~is_nan(raw), raw - shift, 0.0)
            for index, each in enumerate(running):
                each.add(
                    value, value if index == last else splat(doubles(tile + (index * COLUMN + FINE))[step])
                )
        note_digest(column, digest.get())
    column[LOWEST], column[HIGHEST] = low.get(), high.get()
    for index, each in enumerate(running):
        sums[index] = each.total()


@staged
def _multiply(
    sums: Span[Wide],
    tile: Span[Vec],
    memory: Span,
    stride: int,
    steps: Any,
    shift: Vec,
    guess: Vec,
    upcoming: Span[int],
    present: Span,
    last: int,
) -> None:
    for count in range(1, BLOCK):
        with when(last, "==", count):
            _emit(sums, tile, memory, stride, steps, shift, guess, upcoming, present, count)


@linked
def try_direct(
    state: Span[Vec],
    sums: Span[Wide],
    tile: Span[Vec],
    last: int,
    memory: Span,
    stride: int,
    steps: int,
    guess: Vec,
    upcoming: Span[int],
    present: Span,
) -> bool:
    """Write to `sums` the response's products with the compacted predictors, at the state's shift.

    `guess` should be no less than the shifted values' root mean square. The range goes in the notes of the
    tile's last column, and each step's lanes with a value in `present`. Returns whether the sums are as good
    as the usual way's.
    """
    extent, column = limits(state, last), tile + last * COLUMN
    shift = shift_of(extent)
    _multiply(sums, tile, memory, stride, steps, shift, guess, upcoming, present, last)
    low, high = column[LOWEST], column[HIGHEST]
    reach = reach_of(shift, low, high)
    exact = (shift == 0.0) | (reach <= 0.5 * abs(shift))
    # By Cauchy-Schwarz, no running sum strayed far from its bias if the sum of squares did not.
    bounded = (leading(sums[last]) <= guess * guess * MAX_STEPS) & ((guess > 0.0) | (reach <= 0.0))
    return not any_lane(~(exact & bounded & (scale_of(extent) == 1.0)))
