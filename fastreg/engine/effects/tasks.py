"""Sharing out a pass that adds rows to their strata's totals."""

import itertools
from collections.abc import Callable

import numpy as np

from fastreg import thresholds
from fastreg.engine.allocation import aligned
from fastreg.engine.threads import run, slices

Range = tuple[int, int]


def split_responses(responses: int, rows: int) -> list[Range]:
    size = max(thresholds.FEWEST_LINKS_A_TASK // max(rows, 1), 1)
    return [(part.start, part.stop) for part in slices(responses, size)]


def over_rows(
    work: Callable[[Range, Range, np.ndarray], None], rows: int, shape: tuple[int, int, int]
) -> np.ndarray:
    """Call `work(rows, responses, totals)` on all threads, and add up the totals, which have this shape.

    Each range of rows has totals of its own, so many strata mean few ranges.
    """
    responses, strata, width = shape
    chosen = split_responses(responses, rows)
    least = max(thresholds.FEWEST_LINKS_A_TASK, thresholds.LINKS_A_STRATUM_A_TASK * strata * (width > 0))
    count = min(rows // least, thresholds.TASKS_A_PASS // max(len(chosen), 1))
    count = max(count // 2 * 2, 2 if len(chosen) == 1 and rows > thresholds.FEWEST_LINKS_A_TASK else 1)
    parts = slices(rows, max(-(-rows // count), 1)) or [slice(0, 0)]
    totals = aligned((len(parts), *shape))

    def add(task: tuple[int, Range]) -> None:
        place, some = task
        totals[place, slice(*some)] = 0.0
        work((parts[place].start, parts[place].stop), some, totals[place])

    run(add, list(itertools.product(range(len(parts)), chosen)))
    for more in totals[1:]:
        totals[0] += more
    return totals[0]
