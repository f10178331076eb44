"""Where a block of windows starts its sums: from the values of one row, or from the state of a core."""

import numpy as np

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.reading import load_run
from fastreg.kernels.load.tile import COLUMN, TILE_ROWS
from fastreg.kernels.simd import LANES, Span, Vec, doubles, integers, lane, leading, splat, trailing
from fastreg.kernels.sums.state import COUNT, add_offset, extent_of, load_states, products, scale_of, shift_of

# What a kernel notes of its reading: the positions that the tile holds, and the end of those that it may.
HELD_START, HELD_END, LIMIT = range(3)


@inner
def hold(
    tile: Span[Vec],
    held: Span[int],
    table: Span[int],
    columns: int,
    order: Span[int],
    first: int,
    end: int,
    earliest: int,
) -> None:
    """Have some positions in the tile, with as many of those from `earliest` on as fit."""
    if first < end and (first < held[HELD_START] or end > held[HELD_END]):
        load_positions(tile, held, table, columns, order, max(earliest, end - TILE_ROWS))


@linked
def load_positions(
    tile: Span[Vec], held: Span[int], table: Span[int], columns: int, order: Span[int], start: int
) -> None:
    held[HELD_START], held[HELD_END] = start, min(start + TILE_ROWS, held[LIMIT])
    load_run(tile, table, columns - 2, 0, order, start, held[HELD_END] - start)


@linked
def find_anchor(
    shifts: Span[float],
    tile: Span[Vec],
    held: Span[int],
    table: Span[int],
    columns: int,
    order: Span[int],
    start: int,
    cut: int,
    end: int,
) -> int:
    """Note the values at the last used position before the cut, or else the first after it. Returns that."""
    for tried in range(end - start):
        backwards = tried < cut - start
        position = cut - 1 - tried if backwards else start + tried
        hold(tile, held, table, columns, order, position, position + 1, start if backwards else position)
        offset = position - held[HELD_START]
        if doubles(tile)[offset] > 0.0:
            for column in range(1, columns):
                shifts[column] = doubles(tile + column * COLUMN)[offset]
            return position
    return end


@inner
def _put(sums: Span[Vec], number: int, high: float, low: float) -> None:
    own = sums + number // LANES * 2
    doubles(own)[number % LANES], doubles(own + 1)[number % LANES] = high, low


@linked
def start_from_core(
    shifts: Span[float], sums: Span[Vec], state: Span[Vec], columns: int, core: Span[float], intercept: bool
) -> None:
    """Take a state's sums and shifts. Those are NaN, which leaves the windows in doubt, if it will not do."""
    integers(shifts)[0] = 0
    load_states(state, columns, core, integers(shifts), 1)
    usable = core[COUNT] > 0.0
    for column in range(columns):
        usable &= lane(scale_of(extent_of(state, column)), 0) == 1.0
    for column in range(1, columns):
        shift = lane(shift_of(extent_of(state, column)), 0)
        if not intercept:
            add_offset(state, columns, column, splat(shift))
        shifts[column] = (shift if intercept else 0.0) if usable else np.nan
    number = 0
    for column in range(columns):
        for other in range(column + 1):
            product = products(state, column)[other]
            _put(sums, number, lane(leading(product), 0), lane(trailing(product), 0))
            number += 1
    _put(sums, number, core[COUNT], 0.0)
