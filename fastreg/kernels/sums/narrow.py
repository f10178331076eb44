"""All the sums of one or two predictors in one loop, where `add_tile` takes a few for each column.

The arithmetic is the same, so the sums have the same bits.
"""

from functools import reduce
from itertools import product
from operator import or_

import numpy as np

from fastreg.kernels.jit import linked
from fastreg.kernels.load.tile import BOUND, COLUMN, HAS_FINE, HIGHEST, LOWEST, ahead
from fastreg.kernels.simd import (
    Int,
    Mask,
    Span,
    Variable,
    Vec,
    any_lane,
    fma,
    is_nan,
    larger,
    prefetch,
    repeat,
    select,
    smaller,
    splat,
    staged,
    when,
)
from fastreg.kernels.sums.products import RunningSum
from fastreg.kernels.sums.state import COUNT, extent_of, products, reach_of, scale_of, shift_of, widen

_WIDTHS = (3, 4)  # in columns; more would not fit the registers
MOST_NARROW_COLUMNS = _WIDTHS[-1]


def _row(loaded: list[Span[Vec]], step: Int) -> tuple[list[Vec], Mask]:
    """A step's values, and the lanes that have them all."""
    values = [column[step] for column in loaded]
    return values, ~reduce(or_, map(is_nan, values))


@staged
def _note_used_ranges(tile: Span[Vec], columns: int, steps: int) -> None:
    for width in _WIDTHS:
        with when(columns, "==", width):
            loaded = [tile + index * COLUMN for index in range(1, width)]
            ranges = [(Variable(splat(np.inf)), Variable(splat(-np.inf))) for _ in loaded]
            with repeat(steps) as step:
                values, used = _row(loaded, step)
                for value, (low, high) in zip(values, ranges, strict=True):
                    low.set(select(used, smaller(value, low.get()), low.get()))
                    high.set(select(used, larger(value, high.get()), high.get()))
            for column, (low, high) in zip(loaded, ranges, strict=True):
                column[LOWEST], column[HIGHEST] = low.get(), high.get()


def _emit_products(state: Span[Vec], tile: Span[Vec], width: int, steps: int, has_gaps: bool) -> None:
    """Multiplying by ones that the compiler cannot see shares the work between adders and multipliers."""
    loaded = [tile + index * COLUMN for index in range(1, width)]
    shifts = [shift_of(extent_of(state, index)) for index in range(1, width)]
    ones = tile[BOUND]
    bounds = [ones, *(column[BOUND] for column in loaded)]
    running = {
        (a, b): RunningSum(bounds[a] * (splat(steps) * 4.0) * bounds[b])
        for a in range(1, width)
        for b in range(a + 1)
    }
    count = Variable(splat(0.0 if has_gaps else steps))
    with repeat(steps) as step:
        for column in loaded:
            prefetch(Int(ahead(column)[step]))
        values, used = _row(loaded, step)
        factors = [ones, *(fma(value, ones, -shift) for value, shift in zip(values, shifts, strict=True))]
        if has_gaps:
            factors = [select(used, factor, 0.0) for factor in factors]
            count.set(count.get() + factors[0])
        for (a, b), each in running.items():
            each.add(factors[a], factors[b])
    state[COUNT] += count.get()
    products(state, 0)[0] += count.get()
    for (a, b), each in running.items():
        products(state, a)[b] += each.total()


@staged
def _multiply(state: Span[Vec], tile: Span[Vec], columns: int, steps: int, has_gaps: bool) -> None:
    for width, flag in product(_WIDTHS, (False, True)):
        with when(columns, "==", width), when(has_gaps, "==", int(flag)):
            _emit_products(state, tile, width, steps, flag)


@linked
def try_narrow_tile(state: Span[Vec], tile: Span[Vec], columns: int, steps: int, has_gaps: bool) -> bool:
    """Add a loaded tile without weights or padding, unless it holds times or needs a scale."""
    tile[BOUND] = splat(1.0)
    if has_gaps:
        _note_used_ranges(tile, columns, steps)
    for index in range(1, columns):
        column = tile + index * COLUMN
        extent = extent_of(state, index)
        widen(state, columns, index, column[LOWEST], column[HIGHEST])
        if any_lane((column[HAS_FINE] > 0.0) | (scale_of(extent) != 1.0)):
            return False
        column[BOUND] = reach_of(shift_of(extent), column[LOWEST], column[HIGHEST])
    _multiply(state, tile, columns, steps, has_gaps)
    return True
