"""The tails of a strip of responses: their ranges, and their sums of products with a panel and themselves.

A response is summed at the shift of its first rows for as long as that is exact. If it stops being so, the
strip's sums are dropped, and the caller adds the earlier rows again once the ranges are known.
"""

import itertools

import numpy as np

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.strips import Strip, StripScan
from fastreg.kernels.load.tile import BOUND, COLUMN, HAS_NAN, HIGHEST, LOWEST, MAX_STEPS, WEIGHTS
from fastreg.kernels.simd import (
    LANES,
    Int,
    Span,
    Vec,
    Wide,
    any_lane,
    disguised,
    doubles,
    fma,
    integers,
    is_nan,
    lane_bits,
    larger,
    prefetch,
    repeat,
    select,
    smaller,
    splat,
    sqrt,
    staged,
    when,
    wide,
    wides,
)
from fastreg.kernels.sums.products import BLOCK, RunningSum
from fastreg.kernels.sums.state import HIGH, LOW, reach_of, scale_of, shift_of, shifts_exactly, tail_size

# Notes lie before a tail. The sums are at SHIFT and SCALE, and lack the positions before SUMMED_FROM.
# HAS_GAPS is 1 for a response that is missing some of the usable rows.
SHIFT, SCALE, SUMMED_FROM, HAS_GAPS = range(-4, 0)
NOTES = 4


@staged
def noted_tail_size(columns: int) -> int:
    """With its notes, and with room to be stored a square at a time."""
    return tail_size(columns) + (NOTES + LANES)


@inner
def _drop_sums(tail: Span[Vec], columns: int, position: int) -> None:
    for index in range(columns):
        wides(tail + 2)[index] = wide(0.0)
    tail[SUMMED_FROM] = splat(position)


@inner
def start_tail(tail: Span[Vec], columns: int) -> None:
    tail[LOW], tail[HIGH] = splat(np.inf), splat(-np.inf)
    tail[SHIFT], tail[SCALE] = splat(0.0), splat(1.0)
    tail[HAS_GAPS] = splat(0.0)
    _drop_sums(tail, columns, 0)


@inner
def _take_range(tail: Span[Vec], columns: int, column: Span[Vec], position: int) -> None:
    """Extend the ranges by a column's, and find the shift and scale for it."""
    had_rows = tail[LOW] <= tail[HIGH]
    low = tail[LOW] = smaller(column[LOWEST], tail[LOW])
    high = tail[HIGH] = larger(column[HIGHEST], tail[HIGH])
    held = tail[SHIFT]
    is_exact = shifts_exactly(held, low, high)
    scale = scale_of(tail)
    shift = select(had_rows & is_exact & (scale == tail[SCALE]), held, shift_of(tail))
    changed = (shift != held) | (scale != tail[SCALE])
    if any_lane(changed):
        tail[SHIFT], tail[SCALE] = shift, scale
        if any_lane(changed & had_rows):
            _drop_sums(tail, columns, position)


@inner
def _centre(column: Span[Vec], tail: Span[Vec], present: Span, steps: int) -> None:
    """Move a column to its tail's shift and scale, with zeros in the gaps."""
    shift, scale = tail[SHIFT], tail[SCALE]
    if any_lane(column[HAS_NAN] > 0.0):
        tail[HAS_GAPS] = larger(column[HAS_NAN], tail[HAS_GAPS])
        for step in range(steps):
            has_value = ~is_nan(column[step])
            present[step] = lane_bits(has_value)
            column[step] = select(has_value, (column[step] - shift) * scale, 0.0)
        return
    for word in range(MAX_STEPS // 8):
        integers(present)[word] = -1
    for step in range(steps if any_lane((shift != 0.0) | (scale != 1.0)) else 0):
        column[step] = (column[step] - shift) * scale


def _running_sums(others: Span[Vec], count: int, column: Span[Vec]) -> list[RunningSum]:
    """For the products with `count` columns of a panel and, unless those fill the block, the squares."""
    norms = [others[index * COLUMN + BOUND] for index in range(count)] + [column[BOUND]]
    return [RunningSum(norm * column[BOUND] * 4.0) for norm in norms[:BLOCK]]


def _add_row(
    running: list[RunningSum], panels: list[Span[Vec]], count: int, step: Int, plain: Vec, weight: Vec | None
) -> None:
    value = plain if weight is None else plain * weight
    lost = None if weight is None else fma(plain, weight, -value)
    for index, each in enumerate(running[:count]):
        factor, again = (splat(doubles(panel + index * COLUMN)[step]) for panel in panels)
        each.add(value, factor, lost, again)
    for squares in running[count:]:
        squares.add(value, plain, lost)


@staged
def _add_block(
    sums: Span[Wide], others: Span[Vec], column: Span[Vec], weights: Span[float], weighted: bool, steps: int
) -> None:
    panels = [others, disguised(others)]  # so that each factor is loaded twice
    for flag in range(2):
        with when(weighted, "==", flag):
            running = _running_sums(others, BLOCK, column)
            with repeat(steps) as step:
                _add_row(running, panels, BLOCK, step, column[step], splat(weights[step]) if flag else None)
            for index, each in enumerate(running):
                sums[index] += each.total()


@staged
def _add_last_block(
    sums: Span[Wide], others: Span[Vec], width: int, column: Span[Vec], weights: Span[float], weighted: bool,
    memory: Span, rows: Span[int], stride: int, size: int, ahead: int, offsets: Span[int], steps: int,
) -> None:  # fmt: skip
    """Also add the squares, and scan the next strip into the column. Each width gets its own loop."""
    panels = [others, disguised(others)]
    scan = StripScan(column, memory, rows, stride, size)
    for flag, count in itertools.product(range(2), range(BLOCK)):
        with when(weighted, "==", flag), when(width, "==", count):
            running = _running_sums(others, count, column)
            with repeat(steps) as step:
                prefetch(Int(offsets[step]) + ahead)
                _add_row(running, panels, count, step, column[step], splat(weights[step]) if flag else None)
                scan.copy(step)
            for index, each in enumerate(running):
                sums[index] += each.total()
    scan.note()


@linked
def _multiply(
    tail: Span[Vec], panel: Span[Vec], terms: int, weighted: bool, memory: Span, rows: Span[int], stride: int,
    size: int, ahead: int, offsets: Span[int], steps: int,
) -> None:  # fmt: skip
    column = panel + terms * COLUMN
    weights = doubles(panel + WEIGHTS)
    sums = wides(tail + 2)
    last = terms // BLOCK * BLOCK
    for start in range(0, last, BLOCK):
        _add_block(sums + start, panel + start * COLUMN, column, weights, weighted, steps)
    _add_last_block(
        sums + last, panel + last * COLUMN, terms - last, column, weights, weighted,
        memory, rows, stride, size, ahead, offsets, steps,
    )  # fmt: skip


@inner
def _weighted_norm(column: Span[Vec], weights: Span[float], steps: int) -> Vec:
    squares = splat(0.0)
    for step in range(steps):
        squares = fma(column[step] * weights[step], column[step], squares)
    return sqrt(squares)


@inner
def add_strip(
    tail: Span[Vec],
    panel: Span[Vec],
    terms: int,
    weighted: bool,
    following: Strip,
    upcoming: tuple[int, Span[int]],
    present: Span,
    position: int,
    steps: int,
) -> None:
    """Add the strip that was scanned into the next column of a panel, which starts at `position`.

    The `following` strip, which must be whole, takes its place. Reading one while another is multiplied
    keeps both the memory and the arithmetic busy. `present` gets a byte for each step, with a bit for each
    lane that has a value.
    """
    column = panel + terms * COLUMN
    memory, rows, stride, size, _ = following
    ahead, offsets = upcoming
    _take_range(tail, terms + 1, column, position)
    _centre(column, tail, present, steps)
    if weighted:
        column[BOUND] = _weighted_norm(column, doubles(panel + WEIGHTS), steps)
    else:
        column[BOUND] = reach_of(tail[SHIFT], column[LOWEST], column[HIGHEST]) * tail[SCALE] * panel[BOUND]
    _multiply(tail, panel, terms, weighted, memory, rows, stride, size, ahead, offsets, steps)
