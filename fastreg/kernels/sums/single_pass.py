"""Products in one pass straight from memory, for work so light that a copy would cost as much.

The usual way looks a tile over first, to learn its shift and a bound on its values. This way guesses them
from the rows before, and keeps the sums only if that turns out to have been safe.
"""

from collections.abc import Callable

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.columns import STRIDE, item_size, memory_of
from fastreg.kernels.load.strips import LOADS
from fastreg.kernels.load.tile import (
    BLOCK_SUMS,
    BOUND,
    COLUMN,
    HIGHEST,
    LOWEST,
    MAX_STEPS,
    Watch,
)
from fastreg.kernels.simd import (
    LANES,
    Int,
    Span,
    Vec,
    Wide,
    address,
    any_lane,
    disguised,
    fma,
    leading,
    prefetch,
    repeat,
    splat,
    staged,
    when,
    wides,
)
from fastreg.kernels.sums.products import RunningSum
from fastreg.kernels.sums.state import (
    COUNT,
    HIGH,
    LOW,
    extent_of,
    products,
    reach_of,
    scale_of,
    shift_of,
    shifts_exactly,
    widen,
)

# The bytes to fetch ahead: of one line's later rows, and of the next lines in a matrix.
_ALONG_COLUMN, _ALONG_ROW = 4096, 256


@inner
def _guessed_well(state: Span[Vec], index: int, column: Span[Vec], squares: Wide, guess: Vec) -> bool:
    extent = extent_of(state, index)
    shift = shift_of(extent)
    low, high = column[LOWEST], column[HIGHEST]
    exact = (shift == 0.0) | shifts_exactly(shift, low, high)
    # By Cauchy-Schwarz, no running sum strayed far from its bias if the sum of squares did not.
    is_small = leading(squares) <= guess * guess * MAX_STEPS
    bounded = is_small & ((guess > 0.0) | (reach_of(shift, low, high) <= 0.0))
    return not any_lane(~(exact & bounded & (scale_of(extent) == 1.0)))


@inner
def _take_range(state: Span[Vec], columns: int, index: int, column: Span[Vec]) -> Vec:
    """Take in a column's range once its sums are in the state. Returns the guess for its next tile."""
    widen(state, columns, index, column[LOWEST], column[HIGHEST])
    return reach_of(shift_of(extent_of(state, index)), column[LOWEST], column[HIGHEST])


@inner
def _keep_if_safe(state: Span[Vec], tile: Span[Vec], steps: int) -> bool:
    sums = wides(tile + BLOCK_SUMS)
    first, second = tile + COLUMN, tile + 2 * COLUMN
    if not (
        _guessed_well(state, 1, first, sums[1], first[BOUND])
        and _guessed_well(state, 2, second, sums[4], second[BOUND])
    ):
        return False
    state[COUNT] += steps
    products(state, 0)[0] += splat(steps)
    for column in range(1, 3):
        for other in range(column + 1):
            products(state, column)[other] += sums[2 * (column - 1) + other]
    first[BOUND], second[BOUND] = _take_range(state, 3, 1, first), _take_range(state, 3, 2, second)
    return True


def _emit_line(
    state: Span[Vec], tile: Span[Vec], sources: list[tuple[Span, int]], load: Callable[[Span, int], Vec],
    ahead: int, steps: int,
) -> None:  # fmt: skip
    """The tile's BLOCK_SUMS get x with the ones and x, then y with the ones, x and y."""
    columns = [tile + COLUMN, tile + 2 * COLUMN]
    watches = [Watch(column) for column in columns]
    tile[BOUND] = splat(1.0)
    ones = disguised(tile)[BOUND]  # hidden from the compiler, so that the multipliers share the adders' work
    bounds = [ones, *(column[BOUND] for column in columns)]
    shifts = [shift_of(extent_of(state, index)) for index in (1, 2)]
    running = {
        (a, b): RunningSum(bounds[a] * bounds[b] * (4.0 * MAX_STEPS)) for a in (1, 2) for b in range(a + 1)
    }
    with repeat(steps) as step:
        values = [ones]
        for (memory, stride), watch, shift in zip(sources, watches, shifts, strict=True):
            row = memory + step * stride
            prefetch(Int(address(row)) + ahead)
            values.append(fma(watch.see(load(row, LANES)), ones, -shift))
        for (a, b), each in running.items():
            each.add(values[a], values[b])
    for watch in watches:
        watch.note()
    for place, each in enumerate(running.values()):
        wides(tile + BLOCK_SUMS)[place] = each.total()


@staged
def _multiply_line(
    state: Span[Vec], tile: Span[Vec], x: Span, y: Span, x_stride: int, y_stride: int, size: int, ahead: int,
    steps: int,
) -> None:  # fmt: skip
    """The strides, the size of an item and how far `ahead` to fetch are all in bytes."""
    for own_size, load in LOADS:
        with when(size, "==", own_size):
            _emit_line(state, tile, [(x, x_stride), (y, y_stride)], load, ahead, steps)


@linked
def try_line_in_one_pass(state: Span[Vec], tile: Span[Vec], x: Span[int], y: Span[int], start: int) -> bool:
    """Add `MAX_STEPS` steps of one predictor and its response, unless a value is missing or surprising.

    `x` and `y` describe contiguous floats of one size. The guesses are the bounds that the last tile left.
    """
    size = item_size(x)
    x_values, y_values = memory_of(x, 1) + start * size, memory_of(y, 1) + start * size
    stride = size * LANES
    _multiply_line(state, tile, x_values, y_values, stride, stride, size, _ALONG_COLUMN, MAX_STEPS)
    return _keep_if_safe(state, tile, MAX_STEPS)


@linked
def try_lines_in_one_pass(
    state: Span[Vec], tile: Span[Vec], x: Span[int], y: Span[int], start: int, steps: int
) -> bool:
    """As `try_line_in_one_pass`, with a line in each lane. The guesses come from each line's range so far.

    `x` and `y` describe the first of `LANES` columns that lie side by side, and have one size of item.
    """
    for index in range(1, 3):
        extent = extent_of(state, index)
        tile[index * COLUMN + BOUND] = reach_of(shift_of(extent), extent[LOW], extent[HIGH]) * 2.0
    x_values, y_values = memory_of(x, LANES) + start * x[STRIDE], memory_of(y, LANES) + start * y[STRIDE]
    _multiply_line(state, tile, x_values, y_values, x[STRIDE], y[STRIDE], item_size(x), _ALONG_ROW, steps)
    return _keep_if_safe(state, tile, steps)
