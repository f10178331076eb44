"""Summing wide states, which are too large to keep one for each short run of rows."""

from collections.abc import Iterator

import numpy as np

from fastreg import thresholds
from fastreg.engine.fill_codes import SUSPECT_TABLE
from fastreg.engine.grouping import Segments
from fastreg.engine.threads import check_cancelled, scratch
from fastreg.kernels.jit import Entry
from fastreg.kernels.sums.segments import NOT_PACKED, add_segments, segments_workspace
from fastreg.kernels.sums.wide_segments import sum_wide_segments, wide_workspace
from fastreg.kernels.workspace import Workspace


def is_summed_in_place(columns: int) -> bool:
    return columns >= thresholds.SUMMED_IN_PLACE_FROM_COLUMNS


def sum_wide(
    table: np.ndarray, predictors: int, response: int, segments: Segments, states: np.ndarray
) -> list[tuple[int, bool]]:
    """Write one response's states. Returns what each call of a kernel has `Seen`."""
    columns = predictors + 2

    def calls(kernel: Entry, workspace: Workspace, *options: bool) -> Iterator[tuple]:
        memory = scratch(workspace.size(columns))
        for number, turn in enumerate(_turns(segments, columns)):
            check_cancelled()
            inputs = *turn, not number, *options, SUSPECT_TABLE
            yield kernel.call(table, predictors, response, *inputs, states, memory)

    seen = []
    for digest, fill, is_finished in calls(sum_wide_segments, wide_workspace):
        if not is_finished:
            return list(calls(add_segments, segments_workspace, NOT_PACKED))
        seen.append((digest, fill))
    return seen


def _turns(segments: Segments, columns: int) -> list[Segments]:
    """Successive rows of each segment, few enough that Ctrl-C never waits long."""
    order, starts, ends = segments
    rows = max(2 * thresholds.MOST_PRODUCTS_A_TASK // columns**2, thresholds.FEWEST_ROWS_A_TASK)
    longest = np.maximum.reduce(ends - starts, initial=0)
    if longest <= rows:
        return [segments]
    return [
        Segments(order, np.minimum(starts + done, ends), np.minimum(starts + (done + rows), ends))
        for done in range(0, longest, rows)
    ]
