"""Computing a formula's derived columns in float64, a cache-sized piece at a time."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from fastreg import thresholds
from fastreg.engine.design import Block
from fastreg.engine.threads import run, slices

_NOT_LEARNED = np.empty((0, 0, 1))


class Operands(NamedTuple):
    """Some rows of the columns that an expression reads, and the states of its transforms."""

    blocks: Mapping[str, Block]
    learned: Mapping[str, np.ndarray]
    groups: np.ndarray | None  # each row's place in the states, if they differ by group
    rows: slice

    def column(self, name: str, less: np.ndarray | None = None) -> np.ndarray:
        """Where any column holds many responses, all are shaped (row, response)."""
        block = self.blocks[name]
        values = block.take(self.rows).floats(less)
        beside_wide = any(each.values.ndim > 1 for each in self.blocks.values())
        return values.reshape(len(values), block.width) if beside_wide else values

    def state(self, key: str) -> np.ndarray:
        """What a transform has learned. If there was no group, ones stand in; no such row is used."""
        state = self.learned.get(key, _NOT_LEARNED)
        return state if state.shape[-1] else np.ones((*state.shape[:-1], 1))

    def pieces(self, width: int = 1, least: int = 1) -> list["Operands"]:
        height = max(thresholds.VALUES_A_PIECE // max(width, 1), thresholds.VALUES_A_PIECE // 32, least)
        return [self._replace(rows=rows) for rows in slices(self.rows.stop, height)]


def compute(
    function: Callable[[Operands], np.ndarray], whole: Operands, width: int = 1
) -> tuple[np.ndarray, int]:
    """`width` columns, and in how many complete rows they are undefined, as the log of a negative is."""
    columns = np.empty((whole.rows.stop, width), order="F")

    def fill(piece: Operands) -> int:
        values = columns[piece.rows]
        invalid = []
        with np.errstate(all="ignore", invalid="call", call=lambda *_: invalid.append(True)):
            values[:] = np.reshape(function(piece), (-1, width))
        if not invalid:
            return 0
        gap = np.zeros(values.shape, bool)
        infinite = np.zeros(values.shape, bool)
        for name, block in piece.blocks.items():
            operand = piece.column(name).reshape(len(values), -1)
            operand = operand if block.levels is None else operand[:, :1]
            gap |= np.isnan(operand)
            infinite |= np.isinf(operand)
        undefined = np.isnan(values) & ~gap
        values[undefined & infinite] = np.inf  # which must not pass for a gap by way of `inf * 0`
        return int(np.count_nonzero((undefined & ~infinite).any(axis=1)))

    return columns, sum(run(fill, whole.pieces(width)))
