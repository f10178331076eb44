"""Products in one pass straight from memory, for work so light that the memory's speed is the limit.

The usual way looks a tile over first, to learn its shift and a bound on its values. This way assumes those
of the tile before, and keeps the sums only if that turns out to have been safe.
"""

from fastreg.kernels.jit import inner, linked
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
    Int,
    Span,
    Vec,
    Wide,
    address,
    any_lane,
    leading,
    prefetch,
    repeat,
    splat,
    staged,
    wides,
)
from fastreg.kernels.sums.products import RunningSum
from fastreg.kernels.sums.state import COUNT, extent_of, products, reach_of, scale_of, shift_of, widen

_STEPS_AHEAD = 64


@inner
def _guessed_well(state: Span[Vec], index: int, column: Span[Vec], squares: Wide, guess: Vec) -> bool:
    extent = extent_of(state, index)
    shift = shift_of(extent)
    reach = reach_of(shift, column[LOWEST], column[HIGHEST])
    exact = (shift == 0.0) | (reach <= 0.5 * abs(shift))
    # By Cauchy-Schwarz, no running sum strayed far from its bias if the sum of squares did not.
    bounded = (leading(squares) <= guess * guess * MAX_STEPS) & ((guess > 0.0) | (reach <= 0.0))
    return not any_lane(~(exact & bounded & (scale_of(extent) == 1.0)))


@inner
def _take_range(state: Span[Vec], columns: int, index: int, column: Span[Vec]) -> Vec:
    """Take in a column's range once its sums are in the state. Returns the guess for its next tile."""
    widen(state, columns, index, column[LOWEST], column[HIGHEST])
    return reach_of(shift_of(extent_of(state, index)), column[LOWEST], column[HIGHEST])


@staged
def _multiply_line(sums: Span[Wide], state: Span[Vec], tile: Span[Vec], x: Span[Vec], y: Span[Vec]) -> None:
    columns = [tile + COLUMN, tile + 2 * COLUMN]
    watches = [Watch(column) for column in columns]
    bounds = [splat(1.0), *(column[BOUND] for column in columns)]
    shifts = [shift_of(extent_of(state, index)) for index in (1, 2)]
    running = {
        (a, b): RunningSum(bounds[a] * bounds[b] * (4.0 * MAX_STEPS)) for a in (1, 2) for b in range(a + 1)
    }
    with repeat(MAX_STEPS) as step:
        values = [splat(1.0)]
        for watch, source, shift in zip(watches, (x, y), shifts, strict=True):
            prefetch(Int(address(source + (step + _STEPS_AHEAD))))
            values.append(watch.see(source[step]) - shift)
        for (a, b), each in running.items():
            each.add(values[a], values[b])
    for watch in watches:
        watch.note()
    for place, each in enumerate(running.values()):
        sums[place] = each.total()


@linked
def try_line_in_one_pass(state: Span[Vec], tile: Span[Vec], x: Span[Vec], y: Span[Vec]) -> bool:
    """Add `MAX_STEPS` steps of one predictor and its response, unless a value is missing or surprising.

    The guesses are the bounds that the last tile left.
    """
    sums = wides(tile + BLOCK_SUMS)  # x with the ones and x, then y with the ones, x and y
    first, second = tile + COLUMN, tile + 2 * COLUMN
    _multiply_line(sums, state, tile, x, y)
    if not (
        _guessed_well(state, 1, first, sums[1], first[BOUND])
        and _guessed_well(state, 2, second, sums[4], second[BOUND])
    ):
        return False
    state[COUNT] += MAX_STEPS
    products(state, 0)[0] += splat(MAX_STEPS)
    for column in range(1, 3):
        for other in range(column + 1):
            products(state, column)[other] += sums[2 * (column - 1) + other]
    first[BOUND], second[BOUND] = _take_range(state, 3, 1, first), _take_range(state, 3, 2, second)
    return True
