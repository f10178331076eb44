"""From grouped rows to states. Many scattered rows are first copied so that each group's lie together."""

from collections.abc import Sequence

import numpy as np

from fastreg import thresholds
from fastreg.engine.accumulate import (
    Accumulated,
    Seen,
    accumulate_segments,
    add_rows,
    after_merging,
    combined,
    empty_states,
    merge,
)
from fastreg.engine.design import Design
from fastreg.engine.grouping import Grouping
from fastreg.engine.partition import line_aligned, partition
from fastreg.engine.threads import run, slices


def accumulate(design: Design, grouping: Grouping) -> Accumulated:
    is_wide = design.columns + design.n_responses > thresholds.MOST_PARTITIONED_COLUMNS
    if not grouping.scattered or is_wide or design.rows < thresholds.FEWEST_PARTITIONED_ROWS:
        return accumulate_segments(design, grouping.segments)
    if grouping.count <= thresholds.GROUPS_IN_CACHE:
        return _accumulate_few_groups(design, grouping)
    return _accumulate_many_groups(design, grouping)


def _rows_of_tasks(rows: int, chunk: int) -> list[slice]:
    """For tasks that each keep states for all groups, and so should have a few chunks of rows."""
    tasks = max(
        min(rows // (4 * chunk), thresholds.TASKS_A_PASS),
        rows // thresholds.MOST_ROWS_A_PARTITION_TASK,
        2 if rows > chunk else 1,
    )
    return slices(rows, -(-rows // tasks))


def _accumulate_few_groups(design: Design, grouping: Grouping) -> Accumulated:
    """Each task keeps states for all groups, and partitions a cache-sized chunk of its rows at a time."""
    chunk = max(thresholds.ROWS_IN_CACHE, thresholds.ROWS_A_GROUP_IN_CACHE * grouping.count)

    def add(rows: slice) -> tuple[np.ndarray, Seen]:
        states = empty_states(grouping.count * design.n_responses, design.columns)
        buffer = line_aligned(min(chunk, rows.stop - rows.start) * (design.columns + design.n_responses))
        seen: list[Seen] = []
        for start in range(rows.start, rows.stop, chunk):
            part = slice(start, min(start + chunk, rows.stop))
            packed, segments = partition(design, grouping, part, buffer)
            seen.append(add_rows(packed, slice(0, design.n_responses), segments, states, fresh=not seen))
        return states, combined(seen)

    states, seen = zip(*run(add, _rows_of_tasks(design.rows, chunk)), strict=True)
    return after_merging(_merged(states, design.columns), combined(seen), design.columns)


def _accumulate_many_groups(design: Design, grouping: Grouping) -> Accumulated:
    """All threads partition a large share of the rows together, and then sum it."""
    size = max(thresholds.ROWS_A_PARTITION, thresholds.ROWS_A_GROUP_A_PARTITION * grouping.count)
    parts = (accumulate_segments(*partition(design, grouping, rows)) for rows in slices(design.rows, size))
    first = next(parts)
    seen = [(first.digest, first.may_hold_fill)]
    for more in parts:
        _merged([first.states, more.states], design.columns)
        seen.append((more.digest, more.may_hold_fill))
    return after_merging(first.states, combined(seen), design.columns)


def _merged(parts: Sequence[np.ndarray], columns: int) -> np.ndarray:
    """The first array of states, with the others added to it in order."""
    states, *others = parts

    def add(part: slice) -> None:
        fits = np.arange(part.start, part.stop)
        for other in others:
            merge(states, fits, other, fits, columns)

    if others:
        run(add, slices(len(states), thresholds.MERGES_A_TASK))
    return states
