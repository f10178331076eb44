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
    Wide,
    any_lane,
    doubles,
    lane,
    larger,
    load_pairs,
    smaller,
    span,
    splat,
    splat_pair,
    store_pairs,
    vecs,
)
from fastreg.kernels.sums.state import COUNT, HIGH, LOG_WEIGHTS, LOW, scale_of, shift_of, state_size
from fastreg.kernels.workspace import Parts, Size, workspace


@workspace
def wide_merge_workspace(columns: int) -> dict[str, Size]:
    """The last two have a half for each state."""
    return {"extents": 6, "offsets": steps_for(columns) * 2, "totals": steps_for(columns * 2) * 2}


@inner
def _plan_moves(work: Parts, states: tuple[Span[float], Span[float]], columns: int) -> bool:
    """Find each column's offset to the joint shift, and its sum there. False if a scale would change."""
    joint = work.extents + 4
    for column in range(columns):
        start = state_size(column)
        for side in range(2):
            for end in range(LOW, HIGH + 1):
                work.extents[2 * side + end] = splat(states[side][start + end])
        joint[LOW] = smaller(work.extents[LOW], work.extents[2 + LOW])
        joint[HIGH] = larger(work.extents[HIGH], work.extents[2 + HIGH])
        for side in range(2):
            own = work.extents + 2 * side
            if any_lane(scale_of(own) != scale_of(joint)):
                return False
            offset = (shift_of(own) - shift_of(joint)) * scale_of(joint) if column else splat(0.0)
            weight = splat_pair(states[side] + (state_size(0) + 2), 0)
            moved = splat_pair(states[side] + (start + 2), 0) + weight * offset
            doubles(work.offsets + side * steps_for(columns))[column] = lane(offset, 0)
            store_pairs(doubles(work.totals + side * steps_for(columns * 2)) + 2 * column, moved, 1)
    return True


@inner
def _moved_sums(work: Parts, state: Span[float], side: int, columns: int, column: int, first: int) -> Wide:
    """A column's sums with those from `first` on, at the joint shifts."""
    count = column + 1 - first
    sums = state + (state_size(column) + 2)
    offsets = doubles(work.offsets + side * steps_for(columns))
    totals = doubles(work.totals + side * steps_for(columns * 2))
    moved = load_pairs(sums + 2 * first, count) + splat_pair(sums, 0) * vecs(offsets + first)[0]
    return moved + load_pairs(totals + 2 * first, count) * splat(offsets[column])


@entry(writes("float64"), reads("float64"), INT, writes("float64"))
def merge_wide(state: np.ndarray, other: np.ndarray, columns: int, scratch: np.ndarray) -> bool:
    """Add `other` to `state`. If either is empty, or would need a new scale, do nothing and return false."""
    work = wide_merge_workspace(scratch, columns)
    own, more = span(state), span(other)
    if not (own[COUNT] and more[COUNT] and _plan_moves(work, (own, more), columns)):
        return False
    own[COUNT] += more[COUNT]
    own[LOG_WEIGHTS] += more[LOG_WEIGHTS]
    for column in range(columns):
        start = state_size(column)
        own[start + LOW] = min(own[start + LOW], more[start + LOW])
        own[start + HIGH] = max(own[start + HIGH], more[start + HIGH])
        for first in range(column // LANES * LANES, -1, -LANES):  # the column's own sum is replaced last
            total = _moved_sums(work, own, 0, columns, column, first)
            total += _moved_sums(work, more, 1, columns, column, first)
            store_pairs(own + (start + 2 + 2 * first), total, column + 1 - first)
    return True
