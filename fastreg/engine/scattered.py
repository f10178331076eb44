"""From grouped rows to states. Many scattered rows are first copied so that each group's lie together."""

from collections.abc import Sequence
from itertools import product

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
from fastreg.engine.allocation import aligned
from fastreg.engine.design import Design
from fastreg.engine.grouping import Grouping, Segments
from fastreg.engine.partition import partition, repays_partitions, sum_in_partitions
from fastreg.engine.threads import run, slices, thread_count


def accumulate(design: Design, grouping: Grouping) -> Accumulated:
    if not (grouping.scattered and repays_partitions(design.rows, design.columns + design.n_responses)):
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


class _Tally:
    """One task's states for all groups. Each range of groups takes its chunks in order, on any thread."""

    def __init__(self, design: Design, ranges: list[slice]) -> None:
        self.states = empty_states(ranges[-1].stop * design.n_responses, design.columns)
        self.seen: list[list[Seen]] = [[] for _ in ranges]
        self._ranges = ranges

    def add(self, place: int, packed: Design, segments: Segments) -> None:
        groups, seen, responses = self._ranges[place], self.seen[place], packed.n_responses
        states = self.states[groups.start * responses : groups.stop * responses]
        seen.append(add_rows(packed, slice(0, responses), segments.part(groups), states, fresh=not seen))


def _accumulate_few_groups(design: Design, grouping: Grouping) -> Accumulated:
    """Each task keeps states for all groups, and partitions a cache-sized chunk of its rows at a time."""
    size = max(thresholds.ROWS_IN_CACHE, thresholds.ROWS_A_GROUP_IN_CACHE * grouping.count)
    tasks = [
        [slice(start, min(start + size, rows.stop)) for start in range(rows.start, rows.stop, size)]
        for rows in _rows_of_tasks(design.rows, size)
    ]
    ranges = slices(grouping.count, thresholds.GROUPS_A_TASK)

    def add(chunks: list[slice]) -> _Tally:
        tally = _Tally(design, ranges)
        buffer = _buffer_for(design, chunks[0])
        for rows in chunks:
            packed, segments = partition(design, grouping, rows, buffer)
            for place in range(len(ranges)):
                tally.add(place, packed, segments)
        return tally

    has_spare_threads = len(ranges) > 1 and thread_count() > len(tasks)
    tallies = _in_waves(design, grouping, tasks, ranges) if has_spare_threads else run(add, tasks)
    seen = combined([each for tally in tallies for of_range in tally.seen for each in of_range])
    return after_merging(_merged([tally.states for tally in tallies], design.columns), seen, design.columns)


def _buffer_for(design: Design, rows: slice) -> np.ndarray:
    """It starts a cache line, so that fewer rows straddle two."""
    return aligned((rows.stop - rows.start) * (design.columns + design.n_responses))


def _in_waves(
    design: Design, grouping: Grouping, tasks: list[list[slice]], ranges: list[slice]
) -> list[_Tally]:
    """With more threads than tasks, they partition several chunks at once and then share out the groups.

    Each state still meets the same rows in the same order, so the results have the same bits.
    """
    tallies = [_Tally(design, ranges) for _ in tasks]
    at_once = min(-(-thread_count() // len(tasks)), len(tasks[0]))
    buffers = [_buffer_for(design, tasks[0][0]) for _ in range(at_once * len(tasks))]

    def add_wave(turns: slice) -> None:
        owners, rows = zip(
            *((task, each) for task, own in enumerate(tasks) for each in own[turns]), strict=True
        )
        chunks = run(lambda place: partition(design, grouping, rows[place], buffers[place]), range(len(rows)))

        def add(job: tuple[int, int]) -> None:
            task, place = job
            for owner, chunk in zip(owners, chunks, strict=True):
                if owner == task:
                    tallies[task].add(place, *chunk)

        run(add, list(product(range(len(tasks)), range(len(ranges)))))

    for turns in slices(len(tasks[0]), at_once):
        add_wave(turns)
    return tallies


def _accumulate_many_groups(design: Design, grouping: Grouping) -> Accumulated:
    states, digest, fill = sum_in_partitions(
        design, grouping, accumulate_segments, lambda *parts: _merged(parts, design.columns)
    )
    return after_merging(states, (digest, fill), design.columns)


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
