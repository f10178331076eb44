"""A tile of a fit's own rows in that fit's orthonormal coordinates, with their residuals.

Residuals are scaled to a weighted sum of squares of one, so plain float64 sums of them are accurate.
"""

from fastreg.kernels.jit import inner, linked, reads
from fastreg.kernels.load.columns import RANGE
from fastreg.kernels.load.tile import COLUMN, FINE_DIGITS, HAS_FINE, WEIGHTS, ahead
from fastreg.kernels.simd import Span, Vec, fma, lane, prefetch, select, splat, sqrt, staged
from fastreg.kernels.solve.geometry import BASIS, CENTRE, EFFECT, SLACK

# A projected tile has a column for each coordinate and then these. All but FITTED_VALUES are weighted.
RESIDUALS, LEVERAGES, FITTED_VALUES = range(3)
# Leverage this close to 1 means that the row is fitted exactly, whatever its response.
FULL_LEVERAGE = 1 - 1e-10
# The passes work on pieces, which are ranges of positions within one group.
PIECE_START, PIECE_END, PIECE_GROUP = range(3)
# They take the columns, the geometry, the responses' units, an order, pieces, and a range of responses.
PASS_INPUTS = (
    reads("int64", 2),
    reads("float64", 3),
    reads("float64"),
    reads("int64"),
    reads("int64", 2),
    RANGE,
)


@staged
def projected_size(columns: int) -> int:
    return (columns + FITTED_VALUES) * COLUMN


@inner
def combine(columns: Span[Vec], last: int, multiples: Span[float], upcoming: Span[int], steps: int) -> None:
    """Replace a column by a sum of multiples of those up to it. Four steps at once hide the latency."""
    for step in range(0, steps, 4):
        for later in range(4):
            prefetch(upcoming[min(step + later, steps - 1)])
        first = second = third = fourth = splat(0.0)
        for index in range(last + 1):
            multiple = splat(multiples[index])
            values = columns + (index * COLUMN + step)
            first = fma(multiple, values[0], first)
            second = fma(multiple, values[1], second)
            third = fma(multiple, values[2], third)
            fourth = fma(multiple, values[3], fourth)
        target = columns + (last * COLUMN + step)
        target[0], target[1], target[2], target[3] = first, second, third, fourth


@linked
def project(
    tile: Span[Vec],
    projected: Span[Vec],
    columns: int,
    steps: int,
    weighted: bool,
    fit: Span[float],
    unit: float,
) -> None:
    """Fill `projected` from a loaded tile and a fit's geometry, with zeros in the unused rows."""
    last = columns - 1
    for index in range(columns):
        source, target = tile + index * COLUMN, projected + index * COLUMN
        centre = fit[CENTRE * columns + index]
        has_fine = index > 0 and lane(source[HAS_FINE], 0) > 0.0
        for step in range(steps):
            value = source[step] - centre + source[FINE_DIGITS + step] if has_fine else source[step] - centre
            target[step] = select(tile[step] > 0.0, value, 0.0)
        target[steps] = target[steps + 1] = target[steps + 2] = splat(0.0)
    for row in range(last, -1, -1):  # from the last, since each is made from those before it
        is_aliased = row < last and not fit[SLACK * columns + row] < 0.0
        combine(projected, row, fit + (BASIS + row) * columns, ahead(tile + row * COLUMN), steps)
        if is_aliased:
            for step in range(steps):
                projected[row * COLUMN + step] = splat(0.0)

    extra = projected + last * COLUMN
    per_norm = 1.0 / (fit[EFFECT * columns + last] * unit)
    for step in range(steps):
        root = sqrt(select(tile[step] > 0.0, tile[WEIGHTS + step], 0.0)) if weighted else splat(1.0)
        leverage = fitted = splat(0.0)
        for row in range(last):
            value = projected[row * COLUMN + step]
            fitted = fma(value, fit[EFFECT * columns + row] if row else 0.0, fitted)  # about its mean
            if weighted:
                value = projected[row * COLUMN + step] = value * root
            leverage = fma(value, value, leverage)
        extra[RESIDUALS * COLUMN + step] = extra[RESIDUALS * COLUMN + step] * root * per_norm
        extra[LEVERAGES * COLUMN + step] = leverage
        extra[FITTED_VALUES * COLUMN + step] = fitted * (per_norm * unit)
