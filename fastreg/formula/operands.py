"""Computing a formula's derived columns in float64, a cache-sized piece at a time."""

import math
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from fastreg import thresholds
from fastreg.engine.design import FLOAT32_ROUNDING, Block
from fastreg.engine.fill_codes import is_fill_code, neighboured
from fastreg.engine.threads import run, slices
from fastreg.formula.undefined import ALL_DEFINED, Undefined

NOT_LEARNED = np.empty((0, 0, 1))
_ROWS_A_WIDE_PIECE = 64


class Operands(NamedTuple):
    """Some rows of the columns that an expression reads, and the states of its transforms.

    Where a block has a column for each cell, all operands come as one long column over the rows and `cells`.
    """

    blocks: Mapping[str, Block]
    learned: Mapping[str, np.ndarray]
    groups: np.ndarray | None  # each row's place in the states, if they differ by group
    rows: slice
    cells: slice | None = None
    first_cell: int = 0  # of the blocks, among those of the states
    n_groups: int = 1
    order: Literal["C", "F"] = "F"  # in which the blocks lie

    @property
    def shape(self) -> tuple[int, ...]:
        rows = self.rows.stop - self.rows.start
        return (rows, self.cells.stop - self.cells.start) if self.cells else (rows,)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """This piece's part of values by row, or by row and cell."""
        if self.cells is None:
            return values[self.rows]
        part = values[self.rows, self.cells] if values.ndim > 1 else values[self.rows, None]
        return np.broadcast_to(part, self.shape).ravel(self.order)

    def column(self, name: str, less: np.ndarray | None = None) -> np.ndarray:
        block = self.blocks[name]
        part = Block(self.spread(block.values), block.rounding, block.tick, block.unit, block.levels)
        return part.floats(less)

    def is_float32(self, name: str | None) -> bool:
        block = self.blocks.get(name or "")
        return block is not None and block.rounding == FLOAT32_ROUNDING and block.values.dtype == np.float32

    def is_integer(self, name: str | None) -> bool:
        """Whether it is a column of int64 that are neither times nor durations."""
        block = self.blocks.get(name or "")
        return block is not None and block.values.dtype == np.int64 and block.unit == block.tick == 1

    def is_by_cell(self, key: str) -> bool:
        return self.learned.get(key, NOT_LEARNED).ndim > NOT_LEARNED.ndim

    def places(self, by_cell: bool) -> np.ndarray | None:
        """Each value's place along the last axis of a `state`, unless that has just one."""
        groups = None if self.groups is None else self.spread(self.groups)
        if not by_cell:
            return groups
        count = max(self.n_groups, 1)
        starts = np.arange(self.shape[1], dtype=np.int32) * count
        cells = np.broadcast_to(starts, self.shape).ravel(self.order)
        return cells if groups is None else cells + groups % count

    def state(self, key: str) -> np.ndarray:
        """What a transform has learned. If there was no group, ones stand in; no such row is used."""
        state = self.learned.get(key, NOT_LEARNED)
        state = state if state.shape[-1] else np.ones((*state.shape[:-1], 1))
        if not self.is_by_cell(key):
            return state
        assert self.cells
        own = state[:, :, self.first_cell :][:, :, self.cells]
        return own.reshape(*own.shape[:2], self.shape[1] * max(self.n_groups, 1))

    def strips(self, width: int = 1) -> list["Operands"]:
        """All the rows of a few cells each."""
        if self.cells is None:
            return [self]
        values = thresholds.VALUES_A_PIECE // width
        # Where rows lie together, a strip is as wide as a piece of a few rows can be.
        height = max(self.rows.stop, 1) if self.order == "F" else min(self.rows.stop + 1, _ROWS_A_WIDE_PIECE)
        count = values // height
        return [self._replace(cells=cells) for cells in slices(self.cells.stop, max(count, 1))]

    def pieces(self, width: int = 1, least: int = 1) -> list["Operands"]:
        """A few rows each."""
        height = max(thresholds.VALUES_A_PIECE // max(width, 1), thresholds.VALUES_A_PIECE // 32)
        height = max(height // self.shape[1] if self.cells else height, least)
        return [self._replace(rows=rows) for rows in slices(self.rows.stop, height)]


def compute(
    function: Callable[[Operands], np.ndarray],
    whole: Operands,
    width: int = 1,
    left_out: np.ndarray | None = None,
    dtype: type = np.float64,
) -> tuple[np.ndarray, Undefined]:
    """`width` columns, and the complete rows in which they are undefined, as the log of a negative is.

    The columns run along the last axis. Rows that are `left_out` are not counted.
    """
    columns: np.ndarray
    if whole.order == "F":
        columns = np.empty((*whole.shape, width), dtype, order="F")
    else:
        columns = np.moveaxis(np.empty((width, *whole.shape), dtype), 0, -1)

    def fill(piece: Operands) -> Undefined:
        invalid = []
        with np.errstate(all="ignore", invalid="call", call=lambda *_: invalid.append(True)):
            values = np.reshape(function(piece), (-1, width))
        undefined = ALL_DEFINED
        if invalid and values.dtype.kind == "f":
            values = np.array(np.broadcast_to(values, (math.prod(piece.shape), width)))
            undefined = _count_undefined(values, piece, left_out)
        if piece.cells is None:
            columns[piece.rows] = values
        else:
            columns[piece.rows, piece.cells] = values.reshape(*piece.shape, width, order=piece.order)
        return undefined

    pieces = [piece for strip in whole.strips(width) for piece in strip.pieces(width)]
    return columns, sum(run(fill, pieces), ALL_DEFINED)


def _count_undefined(values: np.ndarray, piece: Operands, left_out: np.ndarray | None) -> Undefined:
    """What came of an infinity is made infinite, so that it cannot pass for a gap by way of `inf * 0`."""
    gap = np.zeros(len(values), bool) if left_out is None else piece.spread(left_out).copy()
    infinite = np.zeros(len(values), bool)
    operands = {name: piece.column(name).reshape(len(values), -1)[:, 0] for name in piece.blocks}
    for operand in operands.values():
        gap |= np.isnan(operand)
        infinite |= np.isinf(operand)
    undefined = np.isnan(values) & ~gap[:, None]
    values[undefined & infinite[:, None]] = np.inf
    dropped = undefined.any(axis=1) & ~infinite
    numbers = {name: operand for name, operand in operands.items() if piece.blocks[name].unit == 1}
    return Undefined(int(np.count_nonzero(dropped)), _isolated_codes(numbers, dropped))


def _isolated_codes(operands: Mapping[str, np.ndarray], rows: np.ndarray) -> tuple[tuple[str, float], ...]:
    """The fill codes in some rows, each with its column."""
    codes: list[tuple[str, float]] = []
    for name, operand in operands.items():
        found = operand[rows]
        suspects = np.unique(found[is_fill_code(found)]).tolist()
        column = name.strip("`")  # a plain column's block goes by its key, which is in backticks
        codes += [(column, code) for code in suspects if not neighboured(operand, code)]
    return tuple(codes)
