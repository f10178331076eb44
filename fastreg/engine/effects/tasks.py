"""Sharing out a pass that adds rows to their cells' totals."""

from collections.abc import Callable

import numpy as np

from fastreg import thresholds
from fastreg.engine.threads import run, slices

Range = tuple[int, int]


def response_ranges(responses: int, rows: int) -> list[Range]:
    size = max(thresholds.FEWEST_LINKS_A_TASK // max(rows, 1), 1)
    return [(part.start, part.stop) for part in slices(responses, size)]


def over_rows(
    work: Callable[[Range, Range, np.ndarray], None], rows: int, shape: tuple[int, int, int]
) -> np.ndarray:
    """Call `work(rows, responses, totals)` on all threads, and add up the totals, which have this shape.

    Each range of rows has totals of its own, so many cells mean few ranges.
    """
    responses, cells, width = shape
    chosen = response_ranges(responses, rows)
    least = max(thresholds.FEWEST_LINKS_A_TASK, thresholds.LINKS_A_CELL_A_TASK * cells * (width > 0))
    count = min(rows // least, thresholds.TASKS_A_PASS // max(len(chosen), 1))
    count = max(count // 2 * 2, 2 if len(chosen) == 1 and rows > thresholds.FEWEST_LINKS_A_TASK else 1)
    parts = slices(rows, max(-(-rows // count), 1))
    totals = np.zeros((max(len(parts), 1), *shape))
    tasks = [((part.start, part.stop), some, own) for part, own in zip(parts, totals) for some in chosen]  # noqa: B905
    run(lambda task: work(*task), tasks)
    for more in totals[1:]:
        totals[0] += more
    return totals[0]
