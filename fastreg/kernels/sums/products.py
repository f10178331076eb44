"""The inner loop: sums of products in about twice the precision, at four instructions a product.

Each running sum starts at a bias larger than anything the tile can add, so it stays within a factor of two
and the difference between two successive sums is exact. That recovers each step's rounding error, which a
second accumulator collects.
"""

from collections.abc import Callable

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.tile import BOUND, COLUMN, WEIGHTS, ahead
from fastreg.kernels.simd import (
    LANES,
    Int,
    Span,
    Variable,
    Vec,
    Wide,
    address,
    fma,
    lane_sums,
    load_pairs,
    prefetch,
    repeat,
    splat,
    staged,
    store_pairs,
    when,
)
from fastreg.kernels.sums.state import products, state_size

# So many products are summed at a time, since each takes two vector registers.
BLOCK = 8 if LANES == 8 else 5
_CORNER = 3 if LANES == 8 else 2  # columns whose products all fit the registers
_LEAST_BIAS = 2.125  # over the largest sum. Above 2, the lanes' sums and their total all fit one grid.
_BAND = 128  # columns of a tile that stay in the second-level cache
_MOST_CACHED_COLUMNS = 64  # the sums of a wider state must be fetched while the products are taken


class RunningSum:
    """One sum of products in a staged loop."""

    def __init__(self, bias: Vec) -> None:
        self._bias = bias
        self._rounded = Variable(bias)
        self._errors = Variable(splat(0.0))

    def add(self, value: Vec, other: Vec, lost: Vec | None = None, again: Vec | None = None) -> None:
        """Add `(value + lost) * other`, where `lost` is what rounding took from `value`.

        `again` is `other` from a second load, which may be cheaper than keeping it in a register.
        """
        before = self._rounded.get()
        after = fma(value, other, before)
        other = other if again is None else again
        error = fma(value, other, before - after)
        self._errors.set(self._errors.get() + (error if lost is None else fma(lost, other, error)))
        self._rounded.set(after)

    def total(self) -> Wide:
        return Wide(self._rounded.get() - self._bias, self._errors.get())


def _emit_blocks(
    keep: Callable[[list[Wide]], None], column: Span[Vec], others: Span[Vec], bound: Vec, weights: Span[Vec],
    weighted: bool, upcoming: Span[int], width: int, steps: int,
) -> None:  # fmt: skip
    """Sum the products of a column with `width` others. Each width gets its own unrolled loop."""

    def totals(count: int, with_weights: bool) -> list[Wide]:
        running = [RunningSum(bound * others[index * COLUMN + BOUND]) for index in range(count)]
        with repeat(steps) as step:
            prefetch(Int(upcoming[step]))
            value = column[step] * weights[step] if with_weights else column[step]
            lost = fma(column[step], weights[step], -value) if with_weights else None
            for index, each in enumerate(running):
                each.add(value, others[step + index * COLUMN], lost)
        return [each.total() for each in running]

    for flag in range(2):
        with when(weighted, "==", flag):
            for count in range(1, BLOCK + 1):
                with when(width, "==", count):
                    keep(totals(count, bool(flag)))


@staged
def _add_block(
    sums: Span[Wide], column: Span[Vec], others: Span[Vec], bound: Vec, weights: Span[Vec], weighted: bool,
    upcoming: Span[int], width: int, steps: int,
) -> None:  # fmt: skip
    def keep(totals: list[Wide]) -> None:
        for index, each in enumerate(totals):
            sums[index] += each

    _emit_blocks(keep, column, others, bound, weights, weighted, upcoming, width, steps)


@staged
def _add_joined_block(
    sums: Span[float], column: Span[Vec], others: Span[Vec], bound: Vec, weights: Span[Vec], weighted: bool,
    upcoming: Span[int], width: int, steps: int,
) -> None:  # fmt: skip
    """Add each product's total over the lanes to a stored state."""

    def keep(totals: list[Wide]) -> None:
        for first in range(0, len(totals), LANES):
            some = totals[first : first + LANES]
            joined = Wide(lane_sums([each.high for each in some]), lane_sums([each.low for each in some]))
            store_pairs(sums + 2 * first, load_pairs(sums + 2 * first, len(some)) + joined, len(some))

    _emit_blocks(keep, column, others, bound, weights, weighted, upcoming, width, steps)


@inner
def _upcoming(source: Span[Vec], columns: int, index: int, start: int) -> Span[int]:
    """What to prefetch during a column's products with a block. The turns are spread over the full blocks."""
    is_turn = start == index % max((index + 1) // BLOCK, 1) * BLOCK
    return ahead(source + (index if is_turn else columns) * COLUMN)


@staged
def _add_corner(state: Span[Vec], tile: Span[Vec], source: Span[Vec], last: int, steps: int) -> None:
    """Add the unweighted products of columns 1 to `last`, which are too few to keep a loop each busy."""
    for size in range(2, _CORNER + 1):
        with when(last, "==", size):
            pairs = [(index, other) for index in range(1, size + 1) for other in range(index + 1)]
            bounds = [tile[index * COLUMN + BOUND] for index in range(size + 1)]
            most = splat(steps) * 4.0
            running = [RunningSum(bounds[index] * most * bounds[other]) for index, other in pairs]
            with repeat(steps) as step:
                for index in range(1, size + 1):
                    prefetch(Int(ahead(source + index * COLUMN)[step]))
                values = [tile[step + index * COLUMN] for index in range(size + 1)]
                for each, (index, other) in zip(running, pairs, strict=True):
                    each.add(values[index], values[other])
            for each, (index, other) in zip(running, pairs, strict=True):
                products(state, index)[other] += each.total()


@linked
def add_products(
    state: Span[Vec], tile: Span[Vec], source: Span[Vec], weighted: bool, columns: int, steps: int
) -> None:
    """Add the products of a centred tile's columns, each with all columns up to its own.

    Without weights, the ones' own sum is the count of rows, and is left to the caller.
    `source` is the tile that was loaded. Each of its columns' next rows are prefetched once meanwhile.
    """
    first = 0 if weighted else 1
    if columns > 2 and not weighted:
        first = min(columns, _CORNER + 1)
        _add_corner(state, tile, source, first - 1, steps)
    for start in range(0, columns, BLOCK):  # outermost, so that the block stays in the first-level cache
        others = tile + start * COLUMN
        for index in range(max(first, start), columns):
            column = tile + index * COLUMN
            width = min(BLOCK, index + 1 - start)
            sums = products(state, index) + start
            for line in range(2 * width * LANES // 8 if columns > _MOST_CACHED_COLUMNS else 0):
                prefetch(address(products(state, index + 2) + start) + 64 * line)
            bound = column[BOUND] * (4.0 * steps)
            upcoming = _upcoming(source, columns, index, start)
            _add_block(sums, column, others, bound, tile + WEIGHTS, weighted, upcoming, width, steps)


@inner
def add_wide_products(state: Span[float], tile: Span[Vec], weighted: bool, columns: int, steps: int) -> None:
    """As `add_products` for a stored state, with the ones' own sum. Each BOUND is a norm over all lanes."""
    for band in range(0, columns, _BAND):
        end = min(band + _BAND, columns)
        for start in range(0, end, BLOCK):
            others = tile + start * COLUMN
            for index in range(max(start, band), end):
                column = tile + index * COLUMN
                sums = state + (state_size(index) + 2 + 2 * start)
                for line in range(3):  # those of the next block
                    prefetch(address(sums + 2 * BLOCK) + 64 * line)
                upcoming = _upcoming(tile, columns, index, start)
                width = min(BLOCK, index + 1 - start)
                bound = column[BOUND] * _LEAST_BIAS
                _add_joined_block(
                    sums, column, others, bound, tile + WEIGHTS, weighted, upcoming, width, steps
                )
