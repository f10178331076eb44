"""B-splines of one column, by de Boor's recurrence, with knots for each group.

`knots[:, group]` ascends, with each boundary knot `degree + 1` times. Without codes, all rows are in group 0.
"""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes


@inner
def _span_of(value: float, knots: np.ndarray, group: int, degree: int) -> int:
    """Where the value's interval starts. It is never an empty one, and those at the ends reach outwards."""
    last = len(knots) - degree - 2
    inside = max(value, knots[0, group])
    span = degree
    for place in range(degree + 1, last + 1):
        span += (knots[place, group] <= inside) & (knots[place, group] < knots[last + 1, group])
    return span


@entry(
    reads("float64"), reads("int32"), reads("float64", 2), reads("float64", 3), INT, writes("float64"),
    writes("float64", 2),
)  # fmt: skip
def write_splines(
    values: np.ndarray,
    codes: np.ndarray,
    knots: np.ndarray,
    reflections: np.ndarray,
    degree: int,
    splines: np.ndarray,
    basis: np.ndarray,
) -> None:
    """The last of each row's `splines` become its column of `basis`. A code of -1 takes the last group.

    Natural splines have `reflections`, each a vector v for I - v v', and go on as lines beyond the boundary.
    """
    count = len(splines)
    for row in range(len(values)):
        group = codes[row] if len(codes) else 0
        value = values[row]
        if not abs(value) < np.inf:
            for column in range(len(basis)):
                basis[column, row] = value
            continue
        span = _span_of(value, knots, group, degree)
        first = span - degree
        point = min(max(value, knots[0, group]), knots[count, group]) if len(reflections) else value
        for place in range(count):
            splines[place] = 0.0
        splines[first] = 1.0
        for level in range(1, degree + 1):
            carried = 0.0
            for step in range(level):
                left, right = knots[span + step + 1 - level, group], knots[span + step + 1, group]
                share = splines[first + step] / (right - left)
                splines[first + step] = carried + (right - point) * share
                carried = (point - left) * share
            splines[first + level] = carried
        if point != value:  # only the two outermost splines have a slope at a boundary
            rise = degree * (value - point) / (knots[span + 1, group] - knots[span, group])
            lower = first if value < point else span - 1
            splines[lower] -= rise
            splines[lower + 1] += rise
        for reflection in range(len(reflections)):
            product = 0.0
            for place in range(count):
                product += reflections[reflection, place, group] * splines[place]
            for place in range(count):
                splines[place] -= product * reflections[reflection, place, group]
        for column in range(len(basis)):
            found = splines[count - len(basis) + column]
            basis[column, row] = np.inf if np.isnan(found) else found  # an overflow must not pass for a gap
