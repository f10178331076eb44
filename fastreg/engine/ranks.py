"""Ranks for Spearman's correlation: within groups, and over the rows that both columns of a pair have."""

import hashlib
from collections.abc import Sequence

import numpy as np

from fastreg import thresholds
from fastreg.engine.design import TICK_ROUNDING, Block, Design
from fastreg.engine.grouping import Grouping, Segments, sort_by_code
from fastreg.engine.solution import Solution
from fastreg.engine.states import States
from fastreg.engine.threads import run, slices
from fastreg.kernels.correlation.ranks import rank_pairs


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
        self._grouping = grouping
        self._values = np.ascontiguousarray(np.concatenate([_orderable(block) for block in blocks]))
        self._orders = np.empty(self._values.shape, np.int64)
        run(self._sort, range(len(self._values)))

    def _sort(self, column: int) -> None:
        order = np.argsort(self._values[column])
        if self._grouping.count > 1:
            order = order[sort_by_code(self._grouping.codes[order], self._grouping.count).order]
        self._orders[column] = order

    def _ranks(self, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """Shaped (pair, side, row)."""
        pairs = np.stack([firsts, seconds], axis=1)
        bounds = np.append(0, np.cumsum(self._grouping.sizes))
        out = np.empty((len(pairs), 2, self._grouping.rows))
        parts = self._split(len(pairs), thresholds.RANKS_A_TASK)
        run(lambda part: rank_pairs(self._values, self._orders, bounds, pairs[part], out[part]), parts)
        return out

    def _split(self, pairs: int, ranks: int) -> list[slice]:
        return slices(pairs, max(1, ranks // max(self._grouping.rows, 1)))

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
        groups = self._grouping.count
        parts = self._split(len(firsts), thresholds.RANKS_IN_MEMORY)
        by_pair = [self._states(firsts[part], seconds[part]) for part in parts]
        values = np.concatenate([each.values for each in by_pair])
        states = States(values, len(values), 1, 1, by_pair[0].traits)
        return states.select(np.arange(len(values)).reshape(len(firsts), groups).T.ravel()).solve(True)

    def _states(self, firsts: np.ndarray, seconds: np.ndarray) -> States:
        """By pair and then by group. The ranks are one long column, with each pair's sides in turn."""
        rows = self._grouping.rows
        ranks = self._ranks(firsts, seconds).ravel()
        length = len(ranks) - rows
        design = Design(length, [Block(ranks[:length], TICK_ROUNDING)], [Block(ranks[rows:], TICK_ROUNDING)])
        order, starts, ends = self._grouping.segments
        pair = np.arange(len(firsts))[:, None]
        first_rows = pair * 2 * rows
        first_positions = pair * len(order) if len(order) else first_rows
        segments = Segments(
            *(each.ravel() for each in (order + first_rows, starts + first_positions, ends + first_positions))
        )
        return States.of(design, Grouping(length, len(segments.starts), segments=segments))
