"""Average ranks over the rows that both columns of a pair have."""

import numpy as np

from fastreg.kernels.jit import entry, inner, reads, writes


@inner
def _rank(values: np.ndarray, order: np.ndarray, other: np.ndarray, ranks: np.ndarray) -> None:
    """Rank `values[order]`, which ascend with NaN last, where `other` is present too."""
    below = first = 0
    while first < len(order):
        tied = 0
        after = first
        while after < len(order) and (after == first or values[order[after]] == values[order[first]]):
            tied += 0 if np.isnan(other[order[after]]) else 1
            after += 1
        for place in range(first, after):
            row = order[place]
            ranks[row] = np.nan if np.isnan(values[row]) or np.isnan(other[row]) else below + (tied + 1) / 2
        below += tied
        first = after


@entry(reads("float64", 2), reads("int64", 2), reads("int64"), reads("int64", 2), writes("float64", 3))
def rank_pairs(
    values: np.ndarray, orders: np.ndarray, bounds: np.ndarray, pairs: np.ndarray, ranks: np.ndarray
) -> None:
    """Write `ranks[pair, side]` within each segment. `orders` sorts each row of `values` within them."""
    for pair in range(len(pairs)):
        for side in range(2):
            own, other = pairs[pair, side], pairs[pair, 1 - side]
            for segment in range(len(bounds) - 1):
                order = orders[own][bounds[segment] : bounds[segment + 1]]
                _rank(values[own], order, values[other], ranks[pair, side])
