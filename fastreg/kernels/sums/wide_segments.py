"""Summing segments into wide states where they lie. A state in each lane would not fit the cache.

All lanes share a column's shift and a product's bias. So their sums lie on one grid, and plain additions join
them exactly. Each column's BOUND is its weighted norm, as in a panel.
"""

import numpy as np

from fastreg.kernels.jit import BOOL, INT, entry, inner, reads, writes
from fastreg.kernels.load.columns import ABSENT, KIND
from fastreg.kernels.load.reading import load_run, order_in
from fastreg.kernels.load.tile import (
    BOUND,
    COLUMN,
    HIGHEST,
    LOWEST,
    WEIGHTS,
    listed_rows,
    read_digest,
    start_tile,
    steps_for,
    tile_height,
    tile_size,
)
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    doubles,
    lane,
    larger,
    largest,
    smaller,
    smallest,
    span,
    splat,
    store_pairs,
    total,
)
from fastreg.kernels.sums.extremes import is_listed
from fastreg.kernels.sums.panel import norm_of
from fastreg.kernels.sums.products import add_wide_products
from fastreg.kernels.sums.state import COUNT, HIGH, LOG_WEIGHTS, LOW, clear, extent_of, state_size
from fastreg.kernels.sums.update import centre, range_of_used, take_weights
from fastreg.kernels.sums.wide_merge import moved_sums, moves_size, plan_move
from fastreg.kernels.workspace import Parts, Size, workspace


@workspace
def wide_workspace(columns: int) -> dict[str, Size]:
    """`proxy` is an empty state in lanes, which takes each column's range in turn."""
    return {"tile": tile_size(columns), "proxy": state_size(2), "moves": moves_size(columns)}


@inner
def _extend_range(joint: Span[Vec], ends: Span[float], low: Vec, high: Vec) -> None:
    joint[LOW] = smaller(smallest(low), ends[LOW])
    joint[HIGH] = larger(largest(high), ends[HIGH])


@inner
def _move_rows(values: Span[Vec], moves: Span[int], count: int) -> None:
    """`moves` has pairs of a target and a source, which is left zero."""
    rows = doubles(values)
    for move in range(count):
        target, source = moves[2 * move], moves[2 * move + 1]
        rows[target], rows[source] = rows[source], 0.0


@inner
def _close_gaps(tile: Span[Vec], columns: int, steps: int, used: int, weighted: bool) -> None:
    """Move a centred tile's last used rows into its unused ones, which would cost as many products."""
    is_used, moves = doubles(tile), listed_rows(tile)
    source, count = steps * LANES, 0
    for target in range(used):
        if not is_used[target]:
            source -= 1
            while not is_used[source]:
                source -= 1
            moves[2 * count], moves[2 * count + 1] = target, source
            count += 1
    for index in range(columns):
        _move_rows(tile + index * COLUMN, moves, count)
    if weighted:
        _move_rows(tile + WEIGHTS, moves, count)


@inner
def _add_tile(
    work: Parts, state: Span[float], columns: int, steps: int, masked: bool, weighted: bool
) -> bool:
    """False if a column needs a scale."""
    tile = work.tile
    weights = tile + WEIGHTS if weighted else tile
    has_moved = False
    clear(work.proxy, 2)
    for index in range(columns):
        column = tile + index * COLUMN
        ends = state + state_size(index)
        joint = extent_of(work.proxy, min(index, 1))
        if index and not masked:
            _extend_range(joint, ends, column[LOWEST], column[HIGHEST])
        elif index or weighted:
            low, high = range_of_used(column if index else weights, tile, steps)
            _extend_range(joint, ends, low, high)
        offset = plan_move(work.moves, state, columns, index, joint)
        if np.isnan(offset):
            return False
        has_moved |= offset != 0.0
        ends[LOW], ends[HIGH] = lane(joint[LOW], 0), lane(joint[HIGH], 0)
        if index:
            centre(work.proxy, 2, 1, column, column, tile, steps, masked, False)
        elif weighted:
            take_weights(work.proxy, 2, weights, tile, steps)
        column[BOUND] = norm_of(column, weights, steps)
    for index in range(columns if has_moved and state[COUNT] else 0):
        for first in range(index // LANES * LANES, -1, -LANES):  # the column's own sum is replaced last
            moved = moved_sums(work.moves, state, columns, index, first)
            store_pairs(state + (state_size(index) + 2 + 2 * first), moved, index + 1 - first)
    count = splat(0.0)
    for step in range(steps):
        count += tile[step]
    used = int(lane(total(count), 0))
    state[COUNT] += used
    state[LOG_WEIGHTS] += lane(total(work.proxy[LOG_WEIGHTS]), 0)
    if steps_for(used) < steps:
        _close_gaps(tile, columns, steps, used, weighted)
    add_wide_products(state, tile, weighted, columns, steps_for(used))
    return True


@entry(
    reads("int64", 2), INT, INT, reads("int64"), reads("int64"), reads("int64"), BOOL, reads("int64"),
    writes("float64", 2), writes("float64"),
)  # fmt: skip
def sum_wide_segments(
    table: np.ndarray,
    predictors: int,
    response: int,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    fresh: bool,
    listed: np.ndarray,
    states: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, bool, bool]:
    """As `add_segments`. Also returns false, with the states spoilt, if a column needs a scale."""
    columns = predictors + 2
    responses = len(table) - predictors - 1
    work = wide_workspace(scratch, columns)
    weighted = span(table)[KIND] != ABSENT
    start_tile(work.tile, columns)
    found = False
    for segment in range(len(starts)):
        start, end = starts[segment], ends[segment]
        state = span(states) + (segment * responses + response) * state_size(columns)
        for slot in range(state_size(columns) if fresh else 0):
            state[slot] = 0.0
        for index in range(columns if fresh and end > start else 0):
            state[state_size(index) + LOW], state[state_size(index) + HIGH] = np.inf, -np.inf
        height = tile_height(end - start)
        for first in range(start, end, height):
            count = min(height, end - first)
            masked = load_run(work.tile, span(table), predictors, response, order_in(order), first, count)
            if not _add_tile(work, state, columns, steps_for(count), masked, weighted):
                return 0, False, False
        for index in range(1, columns if state[COUNT] else 0):
            for side in range(LOW, HIGH + 1):
                found |= is_listed(state[state_size(index) + side], span(listed))
    return read_digest(work.tile, columns), found, True
