"""Filling a tile's column with some rows of `LANES` fits, one fit in each lane."""

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.columns import (
    KIND,
    PARAMETER,
    STRIDE,
    TICKS,
    adjacent_columns,
    column_of,
    decode_ticks,
    item_size,
    memory_of,
)
from fastreg.kernels.load.reading import load_column
from fastreg.kernels.load.strips import copy_separate, scan_strip
from fastreg.kernels.load.tile import FINE_DIGITS, HAS_FINE, HIGHEST, LOWEST, rescan, steps_for
from fastreg.kernels.simd import LANES, Span, Vec, any_lane, doubles, lane, largest, smallest, splat


@linked
def load_strip(
    column: Span[Vec], sources: Span[int], width: int, by_rows: bool, start: int, rows: Span[int], steps: int
) -> bool:
    """Load the listed rows of `width` columns of numbers or ticks. True if any value is missing."""
    column[HAS_FINE] = splat(0.0)
    if by_rows or adjacent_columns(sources, width) == LANES:
        memory = memory_of(sources, width)
        return scan_strip(column, memory, rows, sources[STRIDE], item_size(sources), width, steps)
    copy_separate(column, sources, width, start, rows, steps)
    for index in range(LANES):
        source = column_of(sources, min(index, width - 1))
        if source[KIND] == TICKS:
            doubles(column + HAS_FINE)[index] = source[PARAMETER]
    if any_lane(column[HAS_FINE] > 0.0):
        decode_ticks(column, steps, column[HAS_FINE])
    return rescan(column, steps)


@inner
def load_for_all(shared: Span[Vec], source: Span[int], start: int, rows: Span[int], count: int) -> bool:
    """As `load_column`, with no padding in the range."""
    load_column(shared, source, start, rows, count)
    for index in range(count, steps_for(count) * LANES):
        doubles(shared)[index] = doubles(shared)[count - 1]
    return rescan(shared, steps_for(count))


@inner
def spread_rows(column: Span[Vec], shared: Span[Vec], steps: int) -> None:
    """Give every lane the rows that lie across the lanes of a shared column."""
    for step in range(steps):
        column[step] = splat(doubles(shared)[step])
    column[LOWEST], column[HIGHEST] = smallest(shared[LOWEST]), largest(shared[HIGHEST])
    column[HAS_FINE] = shared[HAS_FINE]
    for step in range(steps if lane(shared[HAS_FINE], 0) > 0.0 else 0):
        column[FINE_DIGITS + step] = splat(doubles(shared + FINE_DIGITS)[step])
