"""Merging two wide states where they lie. In lanes, all but one would stand idle.

A vector holds the sums of one column with several others. Adding `a` to a column `x` and `b` to a column `y`
adds `b * sum(x) + a * sum(y + b)` to their sum of products.
"""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.load.tile import steps_for
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    Wide,
    any_lane,
    doubles,
    lane,
    load_pairs,
    span,
    splat,
    splat_pair,
    staged,
    store_pairs,
    vecs,
)
from fastreg.kernels.sums.state import COUNT, HIGH, LOG_WEIGHTS, LOW, scale_of, shift_of, state_size
from fastreg.kernels.workspace import Size, workspace


@staged
def moves_size(columns: int) -> int:
    """For one state: a column's range, each column's offset, and its sum once moved."""
    return steps_for(columns) + steps_for(columns * 2) + 2


@staged
def _offsets_in(moves: Span[Vec]) -> Span[float]:
    return doubles(moves + 2)


@staged
def _totals_in(moves: Span[Vec], columns: int) -> Span[float]:
    return doubles(moves + (steps_for(columns) + 2))


@inner
def plan_move(moves: Span[Vec], state: Span[float], columns: int, column: int, joint: Span[Vec]) -> float:
    """Note and return a column's offset to the shift of a wider range. NaN if the scale would change."""
    start = state_size(column)
    moves[LOW], moves[HIGH] = splat(state[start + LOW]), splat(state[start + HIGH])
    if any_lane(scale_of(moves) != scale_of(joint)):
        return np.nan
    offset = (shift_of(moves) - shift_of(joint)) * scale_of(joint) if column else splat(0.0)
    weight = splat_pair(state + (state_size(0) + 2), 0)
    _offsets_in(moves)[column] = lane(offset, 0)
    moved = splat_pair(state + (start + 2), 0) + weight * offset
    store_pairs(_totals_in(moves, columns) + 2 * column, moved, 1)
    return lane(offset, 0)


@inner
def moved_sums(moves: Span[Vec], state: Span[float], columns: int, column: int, first: int) -> Wide:
    """A column's sums with those from `first` on, at the planned shifts."""
    count = column + 1 - first
    sums = state + (state_size(column) + 2)
    offsets = _offsets_in(moves)
    moved = load_pairs(sums + 2 * first, count) + splat_pair(sums, 0) * vecs(offsets + first)[0]
    return moved + load_pairs(_totals_in(moves, columns) + 2 * first, count) * splat(offsets[column])


@workspace
def wide_merge_workspace(columns: int) -> dict[str, Size]:
    return {"joint": 2, "own": moves_size(columns), "more": moves_size(columns)}


@entry(writes("float64"), reads("float64"), INT, writes("float64"))
def merge_wide(state: np.ndarray, other: np.ndarray, columns: int, scratch: np.ndarray) -> bool:
    """Add `other` to `state`. If either is empty, or would need a new scale, do nothing and return false."""
    work = wide_merge_workspace(scratch, columns)
    own, more = span(state), span(other)
    if not (own[COUNT] and more[COUNT]):
        return False
    for column in range(columns):
        start = state_size(column)
        work.joint[LOW] = splat(min(own[start + LOW], more[start + LOW]))
        work.joint[HIGH] = splat(max(own[start + HIGH], more[start + HIGH]))
        own_offset = plan_move(work.own, own, columns, column, work.joint)
        if np.isnan(own_offset + plan_move(work.more, more, columns, column, work.joint)):
            return False
    own[COUNT] += more[COUNT]
    own[LOG_WEIGHTS] += more[LOG_WEIGHTS]
    for column in range(columns):
        start = state_size(column)
        own[start + LOW] = min(own[start + LOW], more[start + LOW])
        own[start + HIGH] = max(own[start + HIGH], more[start + HIGH])
        for first in range(column // LANES * LANES, -1, -LANES):  # the column's own sum is replaced last
            total = moved_sums(work.own, own, columns, column, first)
            total += moved_sums(work.more, more, columns, column, first)
            store_pairs(own + (start + 2 + 2 * first), total, column + 1 - first)
    return True
