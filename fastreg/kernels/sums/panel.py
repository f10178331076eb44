"""A panel: the usable rows of the predictors, ready to be multiplied by strips of responses.

It is a tile of at most `MAX_STEPS` rows, at the shift and scale of the predictors' finished sums, and is read
one float at a time. Column 0 holds ones, and its WEIGHTS are ones too if there are none. Each column's BOUND
is its weighted norm. By Cauchy-Schwarz, no sum of products is larger than the product of two norms.
"""

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.columns import ABSENT, KIND
from fastreg.kernels.load.reading import load_run
from fastreg.kernels.load.tile import BOUND, COLUMN, MAX_STEPS, WEIGHTS, listed_rows, steps_for
from fastreg.kernels.simd import Span, Vec, address, doubles, fma, select, splat, sqrt, total
from fastreg.kernels.sums.state import extent_of, scale_of
from fastreg.kernels.sums.update import centre


@inner
def _close_up(values: Span[float], places: Span[int], used: int, count: int) -> None:
    for index in range(used):
        values[index] = values[places[index]]
    for index in range(used, count):
        values[index] = 0.0


@inner
def norm_of(column: Span[Vec], weights: Span[Vec], steps: int) -> Vec:
    """Over all lanes."""
    squares = splat(0.0)
    for step in range(steps):
        squares = fma(column[step] * weights[step], column[step], squares)
    return sqrt(total(squares))


@linked
def load_panel(
    panel: Span[Vec], head: Span[Vec], table: Span[int], terms: int, order: Span[int], first: int, count: int
) -> int:
    """Load consecutive positions, and list the usable rows in the panel. Returns how many those are.

    `head` has, in every lane, the sums of the ones and the predictors over these rows and others.
    """
    steps = steps_for(count)
    masked = load_run(panel, table, terms - 1, -1, order, first, count)
    for index in range(1, terms):
        column = panel + index * COLUMN
        centre(head, terms, index, column, column, panel, steps, masked, False)
    weights = panel + WEIGHTS
    scale = scale_of(extent_of(head, 0))
    for step in range(steps):
        weight = splat(1.0) if table[KIND] == ABSENT else weights[step] * scale
        weights[step] = select(panel[step] > 0.0, weight, 0.0)
    for index in range(terms):
        column = panel + index * COLUMN
        column[BOUND] = norm_of(column, weights, steps)

    rows = listed_rows(panel)
    places = rows + MAX_STEPS
    used = 0
    for place in range(count):
        rows[used] = order[first + place] if address(order) else first + place
        places[used] = place
        used += doubles(panel)[place] > 0.0
    if used < count:
        _close_up(doubles(weights), places, used, count)
        for index in range(terms):
            _close_up(doubles(panel + index * COLUMN), places, used, count)
    return used
