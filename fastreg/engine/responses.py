"""From rows to the states of many responses, which share their predictors' sums."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fastreg import limits, thresholds
from fastreg.engine.accumulate import RESPONSES_APART, batches, cut_segments
from fastreg.engine.allocation import paged
from fastreg.engine.design import Design
from fastreg.engine.fill_codes import SUSPECT_TABLE
from fastreg.engine.grouping import Grouping, Segments, fits_of
from fastreg.engine.partition import repays_partitions, sum_in_partitions
from fastreg.engine.state_arrays import SharedStates, empty_heads, new_tails
from fastreg.engine.threads import even_share, run, run_apart, scratch_with_table, slices
from fastreg.kernels.load.tile import MAX_STEPS
from fastreg.kernels.sums.own_heads import packed_size
from fastreg.kernels.sums.responses import add_responses, responses_workspace
from fastreg.kernels.sums.segments import LONG_SEGMENT

_READING_COST = 6  # of a value, in products
_NONE = slice(0, 0)
_NO_HEADS = np.empty((0, 0))
_Task = tuple[slice, slice]  # some pieces and some responses
_Found = tuple[int, bool, np.ndarray]  # what was `Seen`, and the heads of responses with gaps
Summed = tuple[SharedStates, int, bool]  # the states, and what was `Seen`


def repays_sharing(design: Design, grouping: Grouping) -> bool:
    """Whether a lane for each response is quicker than summing each one's predictors again."""
    if any(block.levels is not None for block in design.responses):  # a strip holds plain numbers
        return False
    return are_enough_to_share(design.rows, design.columns, design.n_responses, grouping.count)


def are_enough_to_share(rows: int, columns: int, responses: int, groups: int) -> bool:
    if responses >= thresholds.SHARED_FROM_RESPONSES:
        return True
    have_a_lane_each = groups > 1 and rows < LONG_SEGMENT * groups
    return (responses - 1) * columns >= thresholds.SHARED_FROM_SPARED_COLUMNS and not have_a_lane_each


def fill_one_task(rows: int, columns: int, responses: int) -> bool:
    products = rows * responses * (columns + _READING_COST)
    return products <= thresholds.PRODUCTS_A_TASK and responses <= thresholds.MOST_SHARING_A_TASK


def fills_lanes(design: Design) -> bool:
    """Whether a pass over residuals can give each response a lane."""
    if design.n_responses < thresholds.SHARED_FROM_RESPONSES:
        return False
    return all(block.values.dtype.kind == "f" for block in design.responses)


def sum_responses(design: Design, grouping: Grouping) -> Summed:
    if not (grouping.scattered and repays_partitions(design.rows, design.columns + design.n_responses)):
        return _sum_segments(design, grouping.segments)
    states, digest, fill = sum_in_partitions(design, grouping, _sum_segments, _absorb_all)
    return states, digest, fill and states.holds_fill()


def _absorb_all(states: SharedStates, more: SharedStates) -> None:
    states.absorb(np.arange(len(states.tails)), more)


def _task_shape(design: Design) -> tuple[int, int]:
    """The most rows and responses for one task."""
    cost = design.columns + _READING_COST
    rows = max(design.rows, 1)
    responses = design.n_responses
    if fill_one_task(rows, design.columns, responses):
        return rows, responses
    tasks = 2 * thresholds.TASKS_A_PASS
    fewest = thresholds.FEWEST_SHARING_A_TASK
    width = max(responses // thresholds.TASKS_A_PASS, thresholds.PRODUCTS_A_TASK // (rows * cost), 2 * fewest)
    width = min(width, thresholds.MOST_SHARING_A_TASK) // fewest * fewest
    ranges = -(-responses // width)
    if 1 < ranges < 8:  # an even number of equal size, so that threads end together
        ranges += ranges % 2
        width = -(-responses // (ranges * RESPONSES_APART)) * RESPONSES_APART
    width = min(width, responses)
    products_a_row = cost * max(width, RESPONSES_APART) + design.columns**2 // 2
    height = max(
        -(-rows // max(tasks // ranges, 1)),
        2 * thresholds.PRODUCTS_A_TASK // products_a_row,  # to repay merging the pieces
        thresholds.ROWS_A_TASK if ranges > 1 else 0,
        thresholds.ROWS_A_TASK_A_COLUMN * design.columns,
    )
    height = max(
        min(height, thresholds.MOST_PRODUCTS_A_TASK // products_a_row), thresholds.FEWEST_ROWS_A_TASK
    )
    if rows <= height:
        return rows, width
    return even_share(rows, height), width


def _sum_segments(design: Design, segments: Segments) -> Summed:
    height, width = _task_shape(design)
    if height >= design.rows:
        return _sum_pieces(design, segments, height, width)
    pieces, owners = cut_segments(segments, height)
    states, digest, fill = summed = _sum_pieces(design, pieces, height, width)
    if not len(owners):
        return summed
    groups = len(segments.starts)
    responses = design.n_responses
    # Each group's pieces are merged in pairs, then the pairs in pairs, and so on.
    owner_of = np.concatenate([np.arange(groups), owners])
    in_order = np.argsort(owner_of, kind="stable")
    numbers = np.arange(len(in_order)) - np.searchsorted(owner_of[in_order], owner_of[in_order])
    for level in range(int(numbers.max()).bit_length()):
        later = np.flatnonzero(numbers % (2 << level) == 1 << level)
        more = states.take(fits_of(in_order[later], responses), responses)
        states.absorb(fits_of(in_order[later - (1 << level)], responses), more)
    states = states.take(np.arange(groups * responses), responses)
    return states, digest, fill and states.holds_fill()


class Summation:
    """The arrays for the fits of some pieces of rows, and the tasks that write them."""

    def __init__(
        self, table: np.ndarray, spacing: int, columns: int, responses: int, pieces: Segments, height: int
    ) -> None:
        """`Design.brief_table` gives the table and its spacing. No piece has more rows than `height`."""
        count = len(pieces.starts)
        terms = columns - 1
        self._columns = columns
        self._inputs = table, spacing, terms
        self._pieces = pieces
        packed = packed_size(terms) if terms <= thresholds.MOST_TABULATED_TERMS else 0
        self._room = -(-height // MAX_STEPS), packed
        self._tails = new_tails(count * responses, columns)
        self._heads = empty_heads(count + 1, columns)
        self._head_of = paged((count, responses), np.int64)
        self._owned: list[int] = []  # how many own heads each task has found

    def add(self, task: _Task, has_heads: bool = False) -> _Found:
        part, chosen = task
        heads, tails = self._heads, self._tails
        terms = self._columns - 1
        head_size = heads.shape[1]
        some = chosen.stop - chosen.start
        vectors = responses_workspace.size(terms, some, *self._room)
        expected = min((part.stop - part.start) * some, thresholds.OWN_HEAD_VALUES_A_TASK // head_size)
        while True:
            memory, own_heads = scratch_with_table(vectors, expected + 1, head_size)
            digest, fill, owned = add_responses.call(
                *self._inputs, (chosen.start, chosen.stop), (part.start, part.stop), *self._pieces, has_heads,
                self._room, SUSPECT_TABLE, heads, tails, self._head_of, own_heads, memory,
            )  # fmt: skip
            if not owned:
                return digest, fill, _NO_HEADS
            in_all = sum(self._owned) + owned
            limits.check_state(len(tails), terms, 8 * in_all * head_size + tails.nbytes)
            if owned <= expected:
                self._owned.append(owned)
                return digest, fill, own_heads[:owned].copy()
            expected = owned

    def states(self, tasks: Sequence[_Task], own_heads: Sequence[np.ndarray]) -> SharedStates:
        """Once all tasks are done, with the own heads that each gave."""
        heads = self._heads
        if self._owned:
            first = len(heads)
            for task, own in zip(tasks, own_heads, strict=True):
                if len(own):
                    numbers = self._head_of[task]
                    np.subtract(first - 1, numbers, out=numbers, where=numbers < 0)
                    first += len(own)
            heads = np.concatenate([heads, *filter(len, own_heads)])
        return SharedStates(heads, self._tails, self._head_of.ravel(), self._columns, len(heads))

    def in_one_task(self) -> Summed:
        count, responses = self._head_of.shape
        task = slice(0, count), slice(0, responses)
        digest, fill, own_heads = self.add(task)
        return self.states([task], [own_heads]), digest, fill


def _sum_pieces(design: Design, pieces: Segments, height: int, width: int) -> Summed:
    responses = design.n_responses
    summation = Summation(*design.brief_table(), design.columns, responses, pieces, height)
    if height >= design.rows and width >= responses:
        return summation.in_one_task()
    sizes = pieces.ends - pieces.starts
    parts = [slice(0, len(sizes))] if height >= design.rows else batches(sizes, height)
    has_heads = width < responses
    found = run(summation.add, [(part, _NONE) for part in parts]) if has_heads else []
    tasks = [(part, chosen) for part in parts for chosen in slices(responses, width)]
    found += run_apart(partial(summation.add, has_heads=has_heads), tasks)
    digests, fills, own_heads = zip(*found, strict=True)
    return summation.states(tasks, own_heads[-len(tasks) :]), hash(digests), any(fills)
