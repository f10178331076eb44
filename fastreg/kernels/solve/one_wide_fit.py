"""The elimination of one wide fit. A block of its columns takes the lanes, which would otherwise stand idle.

The arithmetic is that of `factor.py`, in the same order, so the results have the same bits. A block keeps its
remainders and multiples for the later ones. The response has the last block to itself, since another may come
with the same predictors.
"""

from fastreg.kernels.jit import inner
from fastreg.kernels.load.tile import steps_for
from fastreg.kernels.simd import (
    LANES,
    Span,
    Variable,
    Vec,
    Wide,
    doubles,
    gather_lanes,
    integers,
    keep,
    lane_numbers,
    pair,
    plus_product,
    repeat,
    splat,
    staged,
    tidied,
    wides,
)
from fastreg.kernels.sums.state import products, state_size

WIDE = 24  # columns; fewer do not repay the copying


@staged
def last_block(columns: int) -> int:
    return steps_for(columns + -1)


@inner
def columns_in(block: int, columns: int) -> tuple[int, int]:
    """The first, and how many."""
    first = min(block * LANES, columns - 1)
    return first, max(min(LANES, columns - 1 - first), 1)


@staged
def _kept_before(block: int) -> int:
    return block * (block + 1) * (2 * LANES)


@staged
def kept_size(columns: int) -> int:
    return _kept_before(last_block(columns) + 1)


@staged
def block_size(columns: int) -> int:
    """Of a block in progress: where each lane's sums lie in the state, its ratios and its loose multiples."""
    return columns * 4 + 1


@staged
def _remainders_of(kept: Span[Vec], block: int) -> Span[Wide]:
    return wides(kept + _kept_before(block))


@staged
def _multiples_of(kept: Span[Vec], block: int) -> Span[Wide]:
    return _remainders_of(kept, block) + (block + 1) * LANES


@staged
def _in_all_lanes(values: Span[Wide], lane: int) -> Wide:
    return pair(splat(doubles(values)[lane]), splat(doubles(values)[lane + LANES]))


@staged
def _remove_from_each(sums: Span[Wide], ratios: Span[Wide], theirs: Span[Wide], count: int) -> None:
    """Take the first `count` columns from the sums with each column of another block."""
    running = [Variable(sums[lane]) for lane in range(LANES)]
    with repeat(count) as index:
        ratio = ratios[index]
        for lane, each in enumerate(running):
            each.set(plus_product(each.get(), ratio, _in_all_lanes(theirs + index, lane)))
    for lane, each in enumerate(running):
        sums[lane] = each.get()


@inner
def meet_block(
    state: Span[Vec], kept: Span[Vec], own: Span[Vec], columns: int, block: int, other: int
) -> None:
    """Start a block's remainders for the columns of an `other`, which is an earlier one or itself."""
    offsets = integers(own)
    own_first, _ = columns_in(block, columns)
    first, _ = columns_in(other, columns)
    sums = _remainders_of(kept, block) + first
    for lane in range(LANES):
        offsets[lane] = (state_size(min(own_first + lane, columns - 1)) + 2) * LANES
    for lane in range(LANES):
        halves = doubles(state + 2 * min(first + lane, columns - 1))
        sums[lane] = pair(gather_lanes(halves, offsets), gather_lanes(halves + LANES, offsets))
    _remove_from_each(sums, wides(own + 1), _remainders_of(kept, other), first)


@inner
def finish_remainder(kept: Span[Vec], own: Span[Vec], block: int, other: int, first: int, lane: int) -> None:
    """For one column of the `other` block, which begins at column `first`."""
    ratios = wides(own + 1)
    remainders, theirs = _remainders_of(kept, block), _remainders_of(kept, other)
    running = remainders[first + lane]
    for index in range(first, first + lane):
        running = plus_product(running, ratios[index], _in_all_lanes(theirs + index, lane))
    remainders[first + lane] = tidied(running)


@inner
def note_ratio(
    kept: Span[Vec], own: Span[Vec], columns: int, block: int, column: int, inverse: Span[Wide]
) -> None:
    """Given a column's inverse pivot. Only the lanes of later columns take it away."""
    ratios = wides(own + 1)
    ratio = -(_remainders_of(kept, block)[column] * _in_all_lanes(inverse, 0))
    is_later = lane_numbers() > column - columns_in(block, columns)[0]
    ratios[column] = ratios[columns + column] = keep(is_later, ratio)


@inner
def add_multiples(
    kept: Span[Vec], own: Span[Vec], columns: int, other: int, first: int, start: int, end: int
) -> None:
    """Those of the columns in some lanes of the `other` block, which begins at column `first`."""
    ratios = wides(own + 1) + first
    loose = wides(own + 1) + columns
    theirs = _multiples_of(kept, other)
    whole = first if end - start == LANES else 0
    for index in range(whole):
        running = loose[index]
        for lane in range(LANES):
            running = plus_product(running, ratios[lane], _in_all_lanes(theirs + index, lane))
        loose[index] = running
    for lane in range(start, end):
        ratio = ratios[lane]
        for index in range(whole, first + lane):
            loose[index] = plus_product(loose[index], ratio, _in_all_lanes(theirs + index, lane))


@inner
def write_column(
    state: Span[Vec], factor: Span[Vec], kept: Span[Vec], own: Span[Vec], columns: int, block: int, lane: int
) -> None:
    """Put a finished column of a block in all lanes of the state and the factor."""
    column = columns_in(block, columns)[0] + lane
    remainders, multiples = _remainders_of(kept, block), _multiples_of(kept, block)
    loose = wides(own + 1) + columns
    for index in range(column):
        multiples[index] = tidied(loose[index])
    for index in range(column):
        products(factor, column)[index] = _in_all_lanes(multiples + index, lane)
        products(state, column)[index] = _in_all_lanes(remainders + index, lane)
    products(state, column)[column] = _in_all_lanes(remainders + column, lane)
