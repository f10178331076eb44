"""Ranks for Spearman's correlation: within groups, and over the rows that both columns of a pair have."""

from collections.abc import Sequence

import numpy as np

from fastreg import limits, thresholds
from fastreg.engine.design import TICK_ROUNDING, Block, Design, Predictor
from fastreg.engine.grouping import Grouping, Segments, sort_by_code
from fastreg.engine.solution import Solution
from fastreg.engine.states import States
from fastreg.engine.threads import run, slices
from fastreg.kernels.correlation.ranks import correlate_ranks, find_ties, rank_pairs


def _orderable(block: Block) -> np.ndarray:
    """A row of floats for each column, in the same order as its values."""
    values = block.floats()
    if block.values.dtype == np.int64:  # float64 could tie distinct ones
        places = np.unique(block.values, return_inverse=True)[1].reshape(values.shape)
        values = np.where(np.isnan(values), np.nan, places)
    return values.reshape(len(values), block.width).T


class Ranker:
    """Sorts some columns once within their groups, and then ranks any pair of them.

    An own column counts as one column for each response.
    """

    def __init__(self, blocks: Sequence[Predictor], grouping: Grouping) -> None:
        limits.check_scattered_rows(grouping.rows)
        self._grouping = grouping
        self._bounds = np.append(0, np.cumsum(grouping.sizes))
        columns = [column for each in blocks for block in each.blocks for column in _orderable(block)]
        shape = len(columns), grouping.rows
        self._orders = np.empty(shape, np.uint32)
        self._ties = np.empty((*shape, 2), np.uint32)
        self._present = np.empty(shape, np.uint8)

        def sort(part: slice) -> None:
            for column in range(part.start, part.stop):
                self._sort(column, np.ascontiguousarray(columns[column]))

        run(sort, self._split(len(columns), thresholds.RANKS_A_TASK // 4))

    def _sort(self, column: int, values: np.ndarray) -> None:
        gaps = np.isnan(values)
        if gaps.any():  # NumPy sorts far more slowly with them
            rows = np.flatnonzero(~gaps)
            order = np.concatenate([rows[np.argsort(values[rows])], np.flatnonzero(gaps)])
        else:
            order = np.argsort(values)
        if self._grouping.count > 1:
            order = order[sort_by_code(self._grouping.codes[order], self._grouping.count).order]
        self._orders[column] = order
        find_ties(values, order, self._bounds, self._ties[column], self._present[column])

    def _inputs(self, pairs: np.ndarray) -> tuple[np.ndarray, ...]:
        rows = self._grouping.rows
        room = np.empty((2, rows + 1), np.uint32), np.empty(rows, np.uint8)
        return self._orders, self._ties, self._present, self._bounds, pairs, *room

    def _ranks(self, firsts: np.ndarray, seconds: np.ndarray, sides: int = 2) -> np.ndarray:
        """Shaped (pair, side, row)."""
        pairs = np.stack([firsts, seconds], axis=1)
        out = np.empty((len(pairs), sides, self._grouping.rows))
        parts = self._split(len(pairs), thresholds.RANKS_A_TASK)
        run(lambda part: rank_pairs(*self._inputs(pairs[part]), out[part]), parts)
        return out

    def _split(self, pairs: int, ranks: int) -> list[slice]:
        return slices(pairs, max(1, ranks // max(self._grouping.rows, 1)))

    def own_ranks(self) -> Block:
        """Each column ranked over all the rows that it has."""
        every = np.arange(len(self._orders))
        return Block(self._ranks(every, every, 1)[:, 0].T)

    def gap_patterns(self) -> np.ndarray:
        """A number for each column. For a pair with the same number, the columns' own ranks will do."""
        known: dict[bytes, int] = {}
        packed = np.packbits(self._present, axis=1)
        return np.array([known.setdefault(row.tobytes(), len(known)) for row in packed], np.int64)

    def correlate(self, pairs: np.ndarray, matrices: np.ndarray) -> None:
        """Write some pairs' correlations into each group's matrix."""
        grouping = self._grouping
        members = np.arange(grouping.rows)
        if grouping.count > 1:
            members = sort_by_code(grouping.codes, grouping.count).order
        parts = self._split(len(pairs), 4 * thresholds.RANKS_A_TASK)
        run(lambda part: correlate_ranks(*self._inputs(pairs[part]), members, matrices), parts)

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
