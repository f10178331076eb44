"""The tables of addresses and strides by which kernels find the columns."""

import ctypes
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from fastreg.kernels.load.columns import (
    ADDRESS,
    FIELDS,
    FLOAT32,
    FLOAT64,
    INDICATOR,
    KIND,
    OWN,
    PARAMETER,
    ROWS,
    STRIDE,
    TICKS,
)

if TYPE_CHECKING:
    from fastreg.engine.design import Block

_KINDS = {np.dtype(np.float64): FLOAT64, np.dtype(np.float32): FLOAT32, np.dtype(np.int64): TICKS}
_BLANK = [0] * FIELDS
_MOST_LISTED_COLUMNS = 10  # of one block; NumPy is quicker at describing more


def address_of(values: np.ndarray) -> int:
    """As `values.ctypes.data`, in a fifth of the time. In NumPy's C structure it is the first field."""
    return ctypes.c_size_t.from_address(id(values) + object.__basicsize__).value


def _fields_of(block: "Block") -> list[int]:
    """For its first column."""
    values, multiplier = block.values, block.multiplier
    if block.levels is None:
        return [address_of(values), values.strides[0], len(values), _KINDS[values.dtype], block.tick, 0, 0]
    fields = [address_of(values), values.strides[0], len(values), INDICATOR, block.levels[0]]
    if multiplier is None:
        return [*fields, 0, 0]
    if multiplier.shape != values.shape or multiplier.dtype != np.float64:
        raise ValueError("a multiplier needs a float64 for each row")  # the kernels trust it
    return [*fields, address_of(multiplier), multiplier.strides[0]]


def _offsets(shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    """The bytes from a row's first column to each of its columns."""
    offsets = np.arange(shape[-1]) * strides[-1]
    if len(shape) == 1:
        return offsets
    return (_offsets(shape[:-1], strides[:-1])[:, None] + offsets).ravel()


def table_of(blocks: Sequence["Block | None"], briefly: bool = False) -> np.ndarray:
    """A row for each column, and a blank one for each None. `briefly`, the last block has just its first."""
    fields = []
    wide = {}  # the blocks of which only the first column is listed, by its place in the list
    for number, block in enumerate(blocks, 1):
        if block is None:
            fields += _BLANK
        elif (width := block.width) == 1 or (briefly and number == len(blocks)):
            fields += _fields_of(block)
        elif width <= _MOST_LISTED_COLUMNS and block.levels is None and block.values.ndim == 2:
            first, *others = _fields_of(block)
            spacing = block.values.strides[1]
            for place in range(width):
                fields += [first + place * spacing, *others]
        elif width:
            wide[len(fields) // FIELDS] = block
            fields += _fields_of(block)
    table = np.array(fields, np.int64).reshape(-1, FIELDS)
    if not wide:
        return table
    widths = [wide[place].width if place in wide else 1 for place in range(len(table))]
    table = table.repeat(widths, axis=0)
    added = 0
    for place, block in wide.items():
        rows = table[place + added : place + added + widths[place]]
        added += widths[place] - 1
        if block.levels is None:
            rows[:, ADDRESS] += _offsets(block.values.shape[1:], block.values.strides[1:])
        else:
            rows[:, PARAMETER] = block.levels
    return table


def column_spacing(blocks: Sequence["Block"]) -> int | None:
    """The bytes from each column to the next, if that is always the same."""
    if len(blocks) != 1 or blocks[0].levels is not None or not blocks[0].width:
        return None
    values = blocks[0].values
    axes = [axis for axis in zip(values.shape[1:], values.strides[1:], strict=True) if axis[0] > 1]
    if not axes:
        return 0
    is_even = all(outer == size * inner for (_, outer), (size, inner) in pairwise(axes))
    return axes[-1][1] if is_even else None


def linked(table: np.ndarray, own: Mapping[int, Sequence["Block"]], briefly: bool = False) -> np.ndarray:
    """Point blank rows to own columns' tables. Those follow in the same array, and so stay alive."""
    members = {}
    for column, blocks in own.items():
        spacing = column_spacing(blocks)
        if spacing == 0 or [block.width for block in blocks] == [1]:  # the fits share it after all
            table[column] = _fields_of(blocks[0])
            continue
        is_brief = briefly and spacing is not None
        members[column] = np.array([_fields_of(blocks[0])]) if is_brief else table_of(blocks)
        table[column, STRIDE] = spacing if is_brief else 0
        table[column, ROWS], table[column, KIND] = len(members[column]), OWN
    joined = np.concatenate([table, *members.values()])
    start = len(table)
    for column, rows in members.items():
        joined[column, ADDRESS] = address_of(joined[start:])
        start += len(rows)
    return joined[: len(table)]
