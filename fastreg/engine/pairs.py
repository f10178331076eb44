"""Pearson correlations for all pairs of many columns at once. The columns are a design's responses.

Rows are split without regard to the thread count. Blocks are not, since no pair's sums depend on them.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial, reduce
from typing import NamedTuple

import numpy as np

from fastreg import thresholds
from fastreg.engine.accumulate import batches
from fastreg.engine.allocation import paged
from fastreg.engine.design import Design
from fastreg.engine.fill_codes import SUSPECT_TABLE
from fastreg.engine.grouping import NO_ORDER, Segments
from fastreg.engine.states import States
from fastreg.engine.threads import even_share, run, scratch, slices, thread_count
from fastreg.kernels.correlation.block_sums import PANELS_AT_ONCE
from fastreg.kernels.correlation.blocks import (
    ACROSS,
    DOWN,
    ENDS,
    PANELS,
    SCALE,
    SHIFT,
    SPARSE,
    STANDARDS,
    sums_size,
)
from fastreg.kernels.correlation.coefficients import IN_DOUBT, SUSPECT, TALLIES, UNDEFINED
from fastreg.kernels.correlation.pairs import (
    correlate_groups,
    find_correlations,
    find_standards,
    find_sums,
    pairs_workspace,
)
from fastreg.kernels.simd import LANES

_READING_COST = 64  # of a value, in products
_TASKS_A_THREAD = 3


class Correlations(NamedTuple):
    """A matrix for each group. A pair that would lose digits here is infinite, and needs a fit of its own."""

    matrices: np.ndarray
    in_doubt: bool  # whether any pair is
    undefined: int  # how many pairs of different columns are NaN
    may_hold_fill: bool

    @classmethod
    def tallied(cls, matrices: np.ndarray, tallies: Iterable[np.ndarray]) -> "Correlations":
        found = [sum(each) for each in zip([0] * len(TALLIES), *map(np.ndarray.tolist, tallies), strict=True)]
        return cls(matrices, found[IN_DOUBT] > 0, found[UNDEFINED], found[SUSPECT] > 0)


def correlations_in_groups(design: Design, segments: Segments) -> Correlations:
    """In one pass over the rows."""
    width = design.n_responses
    order, starts, ends = segments
    matrices = paged((len(starts), width, width))
    height = _rows_a_task(design.rows, width)
    sizes = ends - starts
    short = np.arange(len(starts))
    tallies = []
    if design.rows > height:
        short = np.flatnonzero(sizes <= height)
        for group in np.flatnonzero(sizes > height):
            rows = int(starts[group]), int(ends[group])
            tallies += _correlate_in_pieces(design, order, rows, height, matrices[group])

    def correlate(task: tuple[slice, np.ndarray]) -> np.ndarray:
        part, block = task
        _, _, across, down, panels, _ = block.tolist()
        found = np.zeros(len(TALLIES), np.int64)
        memory = scratch(pairs_workspace.size(panels, across * down, width))
        correlate_groups(design.table, *segments, short[part], block, SUSPECT_TABLE, matrices, found, memory)
        return found

    if len(short) and width:
        parts = batches(sizes[short], thresholds.PAIR_PRODUCTS_A_TASK // _products_a_row(width))
        blocks = _blocks_for(design.rows, width, len(parts))
        tallies += run(correlate, [(part, block) for part in parts for block in blocks])
    return Correlations.tallied(matrices, tallies)


def _correlate_in_pieces(
    design: Design, order: np.ndarray, rows: tuple[int, int], height: int, matrix: np.ndarray
) -> list[np.ndarray]:
    width = len(matrix)
    standards = np.empty((-(-width // LANES), STANDARDS, LANES))
    everything = _blocks(width, len(standards))[0]
    find_standards(design.table, order, rows, everything, standards, scratch(pairs_workspace.size(0, 0, 0)))
    pieces = _pieces(rows, height)
    blocks = _blocks_for(rows[1] - rows[0], width, len(pieces))

    def correlate(block: np.ndarray) -> np.ndarray:
        return _write(matrix, standards, block, _block_sums(design, order, pieces, standards, block))

    return _over_blocks(correlate, blocks, len(pieces))


def correlations_over_chunks(
    alone: States, rows: int, each_chunk: Callable[[Callable[[Design], list]], Iterable[list]]
) -> Correlations:
    """For one group, of whose columns `alone` has the states.

    `each_chunk` applies a function, which can be pickled, to the design of each chunk.
    """
    width = alone.n_responses
    standards = _standards_of(alone, rows)
    blocks = _blocks(width, _widest_side())
    parts = iter(each_chunk(partial(_chunk_sums, width, standards, blocks)))
    sums = next(parts)
    for more in parts:
        sums = list(map(_added, blocks, sums, more))
    matrices = np.empty((1, width, width))
    tallies = run(lambda task: _write(matrices[0], standards, *task), list(zip(blocks, sums, strict=True)))
    return Correlations.tallied(matrices, tallies)


@np.errstate(all="ignore")
def _standards_of(states: States, rows: int) -> np.ndarray:
    alone = states.solve(True)
    standards = np.zeros((STANDARDS, -(-len(alone) // LANES) * LANES))
    means, scales = alone.means[:, 0] * alone.units, 1 / (alone.norms[:, 0] * alone.units)
    standards[SHIFT, : len(alone)] = np.where(np.isfinite(means), means, 0)
    standards[SCALE, : len(alone)] = np.where(np.isfinite(scales), scales, 1)
    standards[SPARSE, : len(alone)] = alone.nobs < rows / 2
    return standards.reshape(STANDARDS, -1, LANES).transpose(1, 0, 2).copy()


def _chunk_sums(width: int, standards: np.ndarray, blocks: list[np.ndarray], design: Design) -> list:
    if (design.n_responses, standards.shape[2]) != (width, LANES):  # the kernel trusts them
        raise ValueError("the chunks differ in their columns, or their processors in the width of a vector")
    pieces = _pieces((0, design.rows), _rows_a_task(design.rows, width)) or [(0, 0)]
    return _over_blocks(partial(_block_sums, design, NO_ORDER, pieces, standards), blocks, len(pieces))


def _over_blocks(work: Callable[[np.ndarray], np.ndarray], blocks: list[np.ndarray], pieces: int) -> list:
    """The threads share out the blocks, or else each block's pieces."""
    return run(work, blocks) if len(blocks) >= pieces else list(map(work, blocks))


def _block_sums(
    design: Design, order: np.ndarray, pieces: list[tuple[int, int]], standards: np.ndarray, block: np.ndarray
) -> np.ndarray:
    """They end early if the columns are complete."""

    def of_piece(rows: tuple[int, int]) -> np.ndarray:
        sums = np.empty(_length_of_sums(block, True))
        memory = scratch(pairs_workspace.size(int(block[PANELS]), 0, 0))
        gappy = find_sums(design.table, order, rows, block, standards, sums, memory)
        return sums[: _length_of_sums(block, gappy)]

    at_once = slices(len(pieces), 2 * thresholds.TASKS_A_PASS)
    add = partial(_added, block)
    return reduce(add, (reduce(add, run(of_piece, pieces[some])) for some in at_once))


def _length_of_sums(block: np.ndarray, gappy: bool) -> int:
    return LANES * sums_size(int(block[ACROSS]), int(block[DOWN]), int(block[PANELS]), gappy)


@np.errstate(all="ignore")
def _added(block: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """In place of the longer."""
    longer, shorter = (first, second) if len(first) >= len(second) else (second, first)
    longer = np.require(longer, requirements="W")
    ends = block[PANELS] * ENDS * LANES
    np.maximum(longer[:ends], shorter[:ends], out=longer[:ends])
    longer[ends : len(shorter)] += shorter[ends:]
    return longer


def _write(matrix: np.ndarray, standards: np.ndarray, block: np.ndarray, sums: np.ndarray) -> np.ndarray:
    tallies = np.zeros(len(TALLIES), np.int64)
    gappy = len(sums) > _length_of_sums(block, False)
    memory = scratch(pairs_workspace.size(int(block[PANELS]), 0, 0))
    find_correlations(sums, block, standards, gappy, SUSPECT_TABLE, matrix, tallies, memory)
    return tallies


def _products_a_row(width: int) -> int:
    padded = max(width, LANES)
    return padded * (padded // 2) + max(width, 2) * _READING_COST


def _rows_a_task(rows: int, width: int) -> int:
    """Narrow data is shared out by rows, and wide data by blocks."""
    pieces = max(1, thresholds.TASKS_A_PASS // (1 + width // thresholds.COLUMNS_A_BLOCK) ** 2)
    height = max(
        thresholds.FEWEST_PAIR_ROWS_A_TASK,
        thresholds.PAIR_PRODUCTS_A_TASK // _products_a_row(width),
        -(-rows // pieces),
    )
    return min(height, thresholds.MOST_PAIR_ROWS_A_TASK)


def _pieces(rows: tuple[int, int], height: int) -> list[tuple[int, int]]:
    start, end = rows
    parts = slices(end - start, height if end - start <= height else even_share(end - start, height))
    return [(start + part.start, start + part.stop) for part in parts]


def _widest_side() -> int:
    return max(1, thresholds.COLUMNS_A_BLOCK // LANES)


def _blocks_for(rows: int, width: int, pieces: int) -> list[np.ndarray]:
    """As large as will keep the threads at work, since each block reads its columns anew."""
    panels = -(-width // LANES)
    sides = -(-panels // _widest_side())
    worthwhile = (rows + _READING_COST) * _products_a_row(width) // thresholds.PAIR_PRODUCTS_A_TASK
    if worthwhile > 1 and (threads := thread_count()) > 1:
        wanted = min(worthwhile, threads if pieces > 1 else _TASKS_A_THREAD * threads)
        while pieces * sides * (sides + 1) // 2 < wanted and panels > 2 * PANELS_AT_ONCE * sides:
            sides += 1
    side = -(-panels // sides)
    return _blocks(width, side + -side % PANELS_AT_ONCE if side > PANELS_AT_ONCE else side)


@lru_cache(16)
def _blocks(width: int, side: int) -> list[np.ndarray]:
    """The blocks of so many panels a side that cover one triangle, largest first."""
    parts = slices(-(-width // LANES), side)
    found = []
    for place, top in enumerate(parts):
        for left in parts[: place + 1]:
            across, down = left.stop - left.start, top.stop - top.start
            panels = across if left is top else across + down
            found.append((left.start * LANES, top.start * LANES, across, down, panels, width))
    found.sort(key=lambda block: -block[PANELS] * block[DOWN])
    return list(np.array(found))
