"""States that are stored as heads and tails, so that fits over the same rows can share a head."""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.simd import LANES, Span, Vec, any_lane, select, span
from fastreg.kernels.sums.state import (
    COUNT,
    HIGH,
    LOW,
    load_lanes,
    load_states,
    merge,
    merge_workspace,
    state_size,
    store_lanes,
    tail_size,
)


@inner
def load_tails(state: Span[Vec], columns: int, tails: Span[float], fits: Span[int], used: int) -> None:
    """Put the listed tails after the heads that are in the lanes."""
    tail = state + state_size(columns - 1)
    load_lanes(tail, tail_size(columns), tails, fits, used)
    is_empty = state[COUNT] == 0.0
    if any_lane(is_empty):
        tail[LOW] = select(is_empty, np.inf, tail[LOW])
        tail[HIGH] = select(is_empty, -np.inf, tail[HIGH])
        for slot in range(2, tail_size(columns)):
            tail[slot] = select(is_empty, 0.0, tail[slot])


@entry(
    reads("float64", 2), writes("float64", 2), reads("float64", 2), reads("float64", 2), reads("int64", 2),
    INT, writes("float64", 2), writes("float64"),
)  # fmt: skip
def merge_shared(
    heads: np.ndarray,
    tails: np.ndarray,
    other_heads: np.ndarray,
    other_tails: np.ndarray,
    plan: np.ndarray,
    columns: int,
    merged_heads: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add other fits to these. No tail is listed twice.

    For each merge, the rows of `plan` give the head and the tail, the other head and tail, and the row of
    `merged_heads` to write.
    """
    work = merge_workspace(scratch, columns)
    count = plan.shape[1]
    for first in range(0, count, LANES):
        used = min(LANES, count - first)
        places = span(plan) + first
        load_states(work.state, columns - 1, span(heads), places, used)
        load_tails(work.state, columns, span(tails), places + count, used)
        load_states(work.other, columns - 1, span(other_heads), places + 2 * count, used)
        load_tails(work.other, columns, span(other_tails), places + 3 * count, used)
        merge(work.state, work.other, columns)
        head_size = state_size(columns - 1)
        store_lanes(work.state + head_size, tail_size(columns), span(tails), places + count, used)
        store_lanes(work.state, head_size, span(merged_heads), places + 4 * count, used)
