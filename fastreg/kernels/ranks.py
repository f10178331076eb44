"""Average ranks over the rows that both columns of a pair have."""

import numpy as np

from fastreg.kernels.jit import entry, inner, reads, writes


@inner
def _rank(
    values: np.ndarray, order: np.ndarray, other: np.ndarray, start: int, end: int, ranks: np.ndarray
) -> None:
    """Rank `values[order[start:end]]`, which ascend with NaN last, where `other` is present too."""
    below, first = 0, start
    while first < end:
        tied, after = 0, first
        while after < end and (after == first or values[order[after]] == values[order[first]]):
            tied += other[order[after]] == other[order[after]]
            after += 1
        for place in range(first, after):
            row = order[place]
            usable = values[row] == values[row] and other[row] == other[row]
            ranks[row] = below + (tied + 1) / 2 if usable else np.nan
        below, first = below + tied, after


@entry(
    reads("float64", 2),
    reads("int64", 2),
    reads("int64"),
    reads("int64"),
    reads("int64"),
    writes("float64", 3),
)
def rank_pairs(
    values: np.ndarray,
    orders: np.ndarray,
    bounds: np.ndarray,
    firsts: np.ndarray,
    seconds: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Write `ranks[pair, side]` within each segment. `orders` sorts each row of `values` within them."""
    for pair in range(len(firsts)):
        for side, (own, other) in enumerate(((firsts[pair], seconds[pair]), (seconds[pair], firsts[pair]))):
            for segment in range(len(bounds) - 1):
                _rank(
                    values[own],
                    orders[own],
                    values[other],
                    bounds[segment],
                    bounds[segment + 1],
                    ranks[pair, side],
                )
