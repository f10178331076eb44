"""Sums of products in plain float64 within each tile, at one instruction a product.

Tiles are still added in double-double, so a sum is good to float64's last digit or so. That is enough for
correlations, which divide by the sums, but not for fits, whose solve magnifies their errors.
"""

from fastreg.kernels.jit import linked
from fastreg.kernels.load.tile import BLOCK_SUMS, COLUMN, ahead
from fastreg.kernels.simd import LANES, Int, Span, Variable, Vec, fma, prefetch, repeat, splat, staged
from fastreg.kernels.sums.state import products

_DOWN, _ACROSS = (4, 6) if LANES == 8 else (3, 4)  # as many sums as the registers hold
FLOAT64_FROM = 16  # columns


@staged
def _multiply(
    sums: Span[Vec], columns: Span[Vec], others: Span[Vec], upcoming: Span[int], steps: int
) -> None:
    running = [[Variable(splat(0.0)) for _ in range(_ACROSS)] for _ in range(_DOWN)]
    with repeat(steps) as step:
        prefetch(Int(upcoming[step]))
        values = [columns[step + down * COLUMN] for down in range(_DOWN)]
        for across in range(_ACROSS):
            other = others[step + across * COLUMN]
            for value, row in zip(values, running, strict=True):
                row[across].set(fma(value, other, row[across].get()))
    for place, each in enumerate(each for row in running for each in row):
        sums[place] = each.get()


@linked
def add_float64_products(state: Span[Vec], tile: Span[Vec], end: int, steps: int) -> None:
    """As `add_products` without weights, for the `end` columns before the last: `FLOAT64_FROM` or more."""
    sums = tile + BLOCK_SUMS
    fetched = 0  # the column whose next rows are being prefetched
    for start in range(0, end, _ACROSS):
        left = min(start, end - _ACROSS)  # the last block overlaps the one before
        for first in range(max(start, 1), end, _DOWN):
            top = min(first, end - _DOWN)
            fetched += 1
            upcoming = ahead(tile + (fetched if fetched < end else end + 1) * COLUMN)
            _multiply(sums, tile + top * COLUMN, tile + left * COLUMN, upcoming, steps)
            for index in range(first, top + _DOWN):
                found = sums + ((index - top) * _ACROSS - left)
                for other in range(start, min(left + _ACROSS, index + 1)):
                    products(state, index)[other] += found[other]
