"""Copying rows so that each group's lie together."""

import numpy as np

from fastreg.engine.design import Design
from fastreg.engine.grouping import NO_ORDER, Grouping, Segments, plan_sort
from fastreg.engine.threads import run, scratch
from fastreg.kernels.codes import PARTITION_BLOCK, partition_rows
from fastreg.kernels.columns import ADDRESS, FLOAT32, FLOAT64, KIND, ROWS, STRIDE


class _Packed(Design):
    """The same model over a row-major copy of some rows. Only the kernels' table describes the copy."""

    def __init__(self, original: Design, values: np.ndarray) -> None:
        self.rows, self.columns, self._values = len(values), original.columns, values
        self.n_predictors, self.n_responses = original.n_predictors, original.n_responses
        table = self.__dict__["table"] = original.table.copy()
        copied = table[-values.shape[1] :]
        copied[:, ADDRESS] = values.ctypes.data + 8 * np.arange(len(copied))
        copied[:, STRIDE], copied[:, ROWS] = values.strides[0], len(values)
        copied[copied[:, KIND] == FLOAT32, KIND] = FLOAT64


def partition(
    design: Design, grouping: Grouping, rows: slice, buffer: np.ndarray | None = None
) -> tuple[Design, Segments]:
    """A `buffer` with room for the rows is reused."""
    codes, sources = grouping.codes[rows], design.table[design.weights is None :]
    size = len(codes) * len(sources)
    packed = (np.empty(size) if buffer is None else buffer.ravel()[:size]).reshape(len(codes), len(sources))
    tasks, starts, ends = plan_sort(codes, grouping.count)

    def move(task: tuple[slice, np.ndarray]) -> None:
        part, cursors = task
        partition_rows(
            sources, codes[part], rows.start + part.start, cursors, packed, scratch(PARTITION_BLOCK)
        )

    run(move, tasks)
    return _Packed(design, packed), Segments(NO_ORDER, starts, ends)
