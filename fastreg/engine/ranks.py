"""Ranks for Spearman's correlation: within groups, and over the rows that both columns of a pair have."""

import hashlib
from collections.abc import Sequence

import numpy as np

from fastreg import thresholds
from fastreg.engine.accumulate import accumulate_segments
from fastreg.engine.design import TICK_ROUNDING, Block, Design
from fastreg.engine.grouping import Grouping, Segments, sort_by_code
from fastreg.engine.solution import Solution
from fastreg.engine.states import States
from fastreg.engine.threads import run, slices
from fastreg.kernels.ranks import rank_pairs
from fastreg.kernels.state import state_size


def _orderable(block: Block) -> np.ndarray:
    """A row of floats for each column, in the same order as its values."""
    values = block.floats()
    if block.values.dtype == np.int64:  # float64 could tie distinct ones
        places = np.unique(block.values, return_inverse=True)[1].reshape(values.shape)
        values = np.where(np.isnan(values), np.nan, places)
    return values.reshape(len(values), block.width).T


class Ranker:
    """Sorts some columns once within their groups, and then ranks any pair of them."""

    def __init__(self, blocks: Sequence[Block], grouping: Grouping) -> None:
        values = self._values = np.ascontiguousarray(np.concatenate([_orderable(block) for block in blocks]))
        self._grouping, self._orders = grouping, np.empty(values.shape, np.int64)

        def sort(column: int) -> None:
            order = np.argsort(values[column])
            if grouping.count > 1:
                order = order[sort_by_code(grouping.codes[order], grouping.count).order]
            self._orders[column] = order

        run(sort, range(len(values)))

    def _ranks(self, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """Shaped (pair, side, row)."""
        rows, bounds = self._grouping.rows, np.append(0, np.cumsum(self._grouping.sizes))
        out = np.empty((len(firsts), 2, rows))

        def fill(part: slice) -> None:
            rank_pairs(
                self._values, self._orders, bounds, firsts[part].copy(), seconds[part].copy(), out[part]
            )

        run(fill, slices(len(firsts), max(1, thresholds.RANKS_A_TASK // max(rows, 1))))
        return out

    def own_ranks(self) -> Block:
        """Each column ranked over all the rows that it has."""
        every = np.arange(len(self._values))
        return Block(self._ranks(every, every)[:, 0].T)

    def differ_in_gaps(self) -> np.ndarray:
        """The pairs for which the columns' own ranks will not do."""
        digests = [hashlib.sha256(np.packbits(np.isnan(row)).tobytes()).hexdigest() for row in self._values]
        patterns = np.unique(np.array(digests), return_inverse=True)[1]
        return patterns != patterns[:, None]

    def fits(self, firsts: np.ndarray, seconds: np.ndarray) -> Solution:
        """Regressions of ranks on ranks, ordered by group and then by pair."""
        (order, starts, ends), rows, parts = self._grouping.segments, self._grouping.rows, []
        for part in slices(len(firsts), max(1, thresholds.RANKS_IN_MEMORY // max(rows, 1))):
            # One long column, in which each pair's second side follows its first.
            ranks = self._ranks(firsts[part], seconds[part]).ravel()
            length, offsets = len(ranks) - rows, 2 * rows * np.arange(part.stop - part.start)[:, None]
            design = Design(
                length, [Block(ranks[:length], TICK_ROUNDING)], [Block(ranks[rows:], TICK_ROUNDING)]
            )
            moved = offsets // 2 if len(order) else offsets
            segments = Segments((order + offsets).ravel(), (starts + moved).ravel(), (ends + moved).ravel())
            parts.append(
                accumulate_segments(design, segments).states.reshape(len(offsets), len(starts), state_size(3))
            )
        states = np.ascontiguousarray(np.concatenate(parts).transpose(1, 0, 2))
        return States(
            states.reshape(-1, state_size(3)), len(starts) * len(firsts), 1, 1, design.traits
        ).solve(True)
