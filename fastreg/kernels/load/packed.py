"""Filling a tile from packed rows: float64 predictors and one response, with nothing between them.

Each lane takes a run of rows. A run is one stretch of memory, so whole vectors are loaded whatever the width,
where other row-major matrices take a masked load for each row. The digest differs from that of `load_tile`,
so only the engine's own copies are read this way, and never an input that happens to lie so.
"""

import numpy as np

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.columns import ROWS, column_of, memory_of
from fastreg.kernels.load.tile import COLUMN, HAS_FINE, Watch, exclude_gaps, listed_rows, steps_for
from fastreg.kernels.simd import (
    LANES,
    Int,
    Mask,
    Span,
    Variable,
    Vec,
    address,
    any_lane,
    bits,
    is_nan,
    prefetch,
    repeat,
    select,
    smaller,
    splat,
    staged,
    vecs,
    when,
    whole_numbers,
)
from fastreg.kernels.simd.span import transposed

PACKED_WIDTHS = range(2, 5)  # wider rows gain too little to repay compiling a loop for each


@inner
def may_load_packed(table: Span[int], end: int) -> bool:
    """Whether runs may end at this row. Their last vectors reach beyond it."""
    return end + LANES <= column_of(table, 1)[ROWS]


def _emit_load(
    tile: Span[Vec], memory: Span, width: int, lengths: Vec, steps: int, following: int, gaps: Variable[Mask]
) -> None:
    """Each turn takes `LANES` steps, which are `width` squares of values."""
    runs = [vecs(memory + Int(listed_rows(tile)[index]) * (8 * width)) for index in range(LANES)]
    upcoming = Int(address(memory + following * (8 * width)))
    columns = [tile + (index + 1) * COLUMN for index in range(width)]
    watches = [Watch(column) for column in columns]
    left = Variable(lengths)
    with repeat(steps_for(steps)) as turn:
        for square in range(width):
            number = turn * width + square
            for line in range(0, 8 * LANES * LANES, 64):
                prefetch(upcoming + number * (8 * LANES * LANES) + line)
            for place, values in enumerate(transposed([run[number].ir for run in runs]), square * LANES):
                offset, index = divmod(place, width)
                step = turn * LANES + offset
                used = left.get() > offset
                tile[step] = select(used, 1.0, 0.0)
                watches[index].see(select(used, values, np.nan))
                columns[index][step] = kept = select(used, values, 0.0)
                gaps.set(gaps.get() | is_nan(kept))
        left.set(left.get() - LANES)
    for column, watch in zip(columns, watches, strict=True):
        column[HAS_FINE] = splat(0.0)
        watch.note()


@staged
def _load(tile: Span[Vec], memory: Span, width: int, lengths: Vec, steps: int, following: int) -> bool:
    gaps = Variable(is_nan(splat(0.0)))
    for known_width in PACKED_WIDTHS:
        with when(width, "==", known_width):
            _emit_load(tile, memory, known_width, lengths, steps, following, gaps)
    return any_lane(gaps.get())


@linked
def load_packed(
    tile: Span[Vec], table: Span[int], width: int, starts: Vec, lengths: Vec, steps: int, following: int
) -> bool:
    """As `load_tile`, but the padding is zero and outside the ranges. True if any value is missing."""
    bits(listed_rows(tile))[0] = whole_numbers(starts)
    memory = memory_of(column_of(table, 1), width)
    has_gaps = _load(tile, memory, width, smaller(lengths, splat(steps)), steps, following)
    for index in range(1, width + 1 if has_gaps else 0):
        exclude_gaps(tile, tile, tile + index * COLUMN, steps)
    return has_gaps
