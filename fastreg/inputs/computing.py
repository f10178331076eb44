"""Computing a formula's derived columns in float64, a cache-sized piece at a time."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastreg.engine.design import Block
from fastreg.engine.threads import run, slices

_VALUES_A_PIECE = 1 << 16


class Piece(NamedTuple):
    """Some rows of the columns that an expression reads."""

    blocks: Mapping[Any, Block]
    learned: Mapping[str, np.ndarray]
    groups: np.ndarray | None  # each row's group, where what was learned differs by group
    rows: slice = slice(None)

    def column(self, name: Any, less: Any = None) -> np.ndarray:
        return self.blocks[name].take(self.rows).floats(less)

    def steps(self, key: str) -> np.ndarray:
        """What `center`, `scale` or `poly` learned, shaped (degree, 2), or (degree, 2, row) with groups."""
        table = self.learned.get(key, np.empty((0, 2, 1)))
        if self.groups is None or not table.size:
            return table[:, :, 0] if table.shape[2] else np.ones(table.shape[:2])
        return table[:, :, self.groups[self.rows]]

    def split(self, rows: int, width: int = 1, least: int = 2048) -> list["Piece"]:
        return [self._replace(rows=part) for part in slices(rows, max(_VALUES_A_PIECE // width, least))]


def compute(
    function: Callable[[Piece], Any], whole: Piece, rows: int, width: int = 1
) -> tuple[np.ndarray, int]:
    """`width` columns, and in how many complete rows they are undefined, as the log of a negative is."""
    result = np.empty((rows, width), order="F")

    def fill(piece: Piece) -> int:
        values, invalid = result[piece.rows], []
        with np.errstate(all="ignore", invalid="call", call=lambda *_: invalid.append(True)):
            values[:] = np.reshape(function(piece), (-1, width))
        if not invalid:
            return 0
        inputs = np.column_stack([np.zeros(len(values)), *map(piece.column, piece.blocks)])
        undefined, infinite = (
            np.isnan(values) & ~np.isnan(inputs).any(axis=1)[:, None],
            np.isinf(inputs).any(axis=1),
        )
        values[undefined & infinite[:, None]] = np.inf  # which must not pass for a gap by way of `inf * 0`
        return int(np.count_nonzero(undefined.any(axis=1) & ~infinite))

    return result, sum(run(fill, whole.split(rows, width)))
