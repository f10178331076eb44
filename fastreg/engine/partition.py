"""Copying rows so that each group's lie together."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fastreg import thresholds
from fastreg.engine.allocation import aligned
from fastreg.engine.column_tables import address_of
from fastreg.engine.design import Design
from fastreg.engine.grouping import NO_ORDER, Grouping, Segments, plan_sort
from fastreg.engine.threads import run, scratch, slices
from fastreg.kernels.load.columns import ADDRESS, FLOAT32, FLOAT64, KIND, MULTIPLIER, ROWS, STRIDE
from fastreg.kernels.load.group_codes import partition_rows, partition_workspace
from fastreg.kernels.load.packed import PACKED_WIDTHS

Sums = TypeVar("Sums")


class _Packed(Design):
    """The same model over a row-major copy of some rows. Only the kernels' table describes the copy."""

    def __init__(self, original: Design, values: np.ndarray) -> None:
        self.rows = len(values)
        self.columns = original.columns
        self.n_predictors = original.n_predictors
        self.n_responses = original.n_responses
        self.own = original.own
        self._values = values  # which keeps them alive
        self.table = original.table.copy()
        copied = self.table[-values.shape[1] :]
        copied[:, ADDRESS] = address_of(values) + 8 * np.arange(len(copied))
        copied[:, STRIDE] = values.strides[0]
        copied[:, ROWS] = len(values)
        copied[(copied[:, KIND] == FLOAT32) | (copied[:, MULTIPLIER] != 0), KIND] = FLOAT64
        is_plain = original.weights is None and original.n_responses == 1 and len(copied) in PACKED_WIDTHS
        self.is_packed = is_plain and bool((copied[:, KIND] == FLOAT64).all())

    def brief_table(self) -> tuple[np.ndarray, int]:
        return self.table, 0


def partition(
    design: Design, grouping: Grouping, rows: slice, buffer: np.ndarray | None = None
) -> tuple[Design, Segments]:
    """A copy of some rows, in a flat `buffer` if one is given, and the segment that each group has in it."""
    codes = grouping.codes[rows]
    sources = design.table[1:] if design.weights is None else design.table
    size = len(codes) * len(sources)
    flat = aligned(size) if buffer is None else buffer[:size]
    packed = flat.reshape(len(codes), len(sources))
    tasks, starts, ends = plan_sort(codes, grouping.count)

    def move(task: tuple[slice, np.ndarray]) -> None:
        part, cursors = task
        memory = scratch(partition_workspace.size())
        partition_rows(sources, codes[part], rows.start + part.start, cursors, packed, memory)

    run(move, tasks)
    return _Packed(design, packed), Segments(NO_ORDER, starts, ends)


def sum_in_partitions(
    design: Design,
    grouping: Grouping,
    sum_segments: Callable[[Design, Segments], tuple[Sums, int, bool]],
    absorb: Callable[[Sums, Sums], object],
) -> tuple[Sums, int, bool]:
    """Sum large shares of the rows in turn, each of which all threads partition together.

    Also returns a digest, and whether any share had a fill code among its extremes.
    """
    size = max(thresholds.ROWS_A_PARTITION, thresholds.ROWS_A_GROUP_A_PARTITION * grouping.count)
    shares = (sum_segments(*partition(design, grouping, rows)) for rows in slices(design.rows, size))
    sums, digest, fill = next(shares)
    for more, more_digest, more_fill in shares:
        absorb(sums, more)
        digest = hash((digest, more_digest))
        fill |= more_fill
    return sums, digest, fill


def repays_partitions(rows: int, columns: int) -> bool:
    """Whether copying scattered rows to their groups is quicker than following their order."""
    is_cached = rows <= thresholds.ROWS_IN_CACHE and rows * columns <= thresholds.VALUES_IN_CACHE
    return columns <= thresholds.MOST_PARTITIONED_COLUMNS and not is_cached
