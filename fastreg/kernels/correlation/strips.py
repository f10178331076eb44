"""Reading some rows of `LANES` columns, one in each lane, by way of a tile, with all the digits of times."""

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.columns import (
    ADDRESS,
    FLOAT64,
    KIND,
    PARAMETER,
    STRIDE,
    TICKS,
    adjacent_columns,
    column_of,
    decode_ticks,
    item_size,
    load_items,
    memory_of,
)
from fastreg.kernels.load.reading import SCATTERED
from fastreg.kernels.load.strips import copy_separate
from fastreg.kernels.load.tile import HAS_FINE, MAX_STEPS, ahead, look_ahead, steps_for
from fastreg.kernels.simd import LANES, Span, Vec, any_lane, as_bytes, doubles, splat

_STRIPS_AHEAD = 2


@inner
def expect_strip(
    column: Span[Vec], sources: Span[int], count: int, strip: int, row: int, by_rows: bool
) -> None:
    """Fetch ahead for a strip a little further on among `count` responses, which may be in the next rows."""
    strips = steps_for(count)
    later = strip + _STRIPS_AHEAD
    while later >= strips:
        later -= strips
        row += MAX_STEPS
    if by_rows:
        source = column_of(sources, min((later + 1) * LANES, count) - 1)
        look_ahead(column, source[ADDRESS] + row * source[STRIDE], source[STRIDE], MAX_STEPS)
        return
    for index in range(LANES):
        source = column_of(sources, min(later * LANES + index, count - 1))
        start = source[ADDRESS] + (row + LANES - 1) * source[STRIDE]
        for line in range(MAX_STEPS // LANES):
            ahead(column)[index * (MAX_STEPS // LANES) + line] = start + line * LANES * source[STRIDE]


@inner
def locate_strip(
    column: Span[Vec], source: Span[int], width: int, by_rows: bool, start: int, rows: Span[int], steps: int
) -> tuple[Span, int]:
    """Where the strip's vectors lie, and how many bytes apart: in the input if possible, else in `column`.

    `by_rows` says that all the responses lie side by side.
    """
    column[HAS_FINE] = splat(0.0)
    if by_rows and start != SCATTERED and width == LANES and source[KIND] == FLOAT64:
        return memory_of(source, width) + start * source[STRIDE], source[STRIDE]
    if width > 1 and (by_rows or adjacent_columns(source, width) == width):
        memory = memory_of(source, width)
        stride, size = source[STRIDE], item_size(source)
        for step in range(steps):
            column[step] = load_items(memory + rows[step] * stride, size, width)
    else:
        _copy_to_tile(column, source, width, start, rows, steps)
    return as_bytes(column), 8 * LANES


@linked
def _copy_to_tile(
    column: Span[Vec], source: Span[int], width: int, start: int, rows: Span[int], steps: int
) -> None:
    """Copy responses that do not lie side by side. The last one fills any further lanes."""
    copy_separate(column, source, width, start, rows, steps)
    for index in range(LANES):
        response = column_of(source, min(index, width - 1))
        doubles(column + HAS_FINE)[index] = response[PARAMETER] if response[KIND] == TICKS else 0
    if any_lane(column[HAS_FINE] > 0.0):
        decode_ticks(column, steps, column[HAS_FINE])
