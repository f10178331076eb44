"""Each fit's orthonormal coordinates, which predictions, robust errors and tests are worked out in."""

import numpy as np

from fastreg.kernels.jit import entry, inner
from fastreg.kernels.simd import LANES, Vec, integers, larger, leading, select, span, splat, sqrt
from fastreg.kernels.solve.estimates import (
    SOLVER,
    at_origin,
    load_fits,
    per_model_unit,
    solver_workspace,
    stored_in,
)
from fastreg.kernels.solve.factor import (
    PIVOT,
    SCALE,
    SHIFT,
    SPREAD,
    TOLERANCE,
    factorise,
    multiples_of,
    notes_on,
)
from fastreg.kernels.sums.state import COUNT, products, store_lanes
from fastreg.kernels.workspace import Parts

# A fit's geometry has a column for each of the fit's, and these rows. Let z be (1, x..., y) less CENTRE.
#   ORIGIN     each row of the basis times z, where all variables are zero
#   EFFECT     the response's coordinates, and last the residuals' norm, in the model's units
#   SLACK      negative for a column that has a coordinate. For an aliased one, how far its remainder may be
#              from zero where the fit can predict. For an exact fit's response, the size of its rounding.
#   GROWTH     how much larger a column's parts are than its remainder, which magnifies rounding errors.
#              A predictor has the largest figure so far.
#   BASIS + j  times z, in stored units: column j's coordinate, or its remainder. The last is the residual.
CENTRE, ORIGIN, EFFECT, SLACK, GROWTH, BASIS = range(6)
_SLACK_MARGIN = 4.0  # one row's rounding may be this many times the typical one


@inner
def _describe_column(work: Parts, columns: int, column: int, unusable: Vec) -> None:
    state = work.state
    factor = work.factor
    out = work.out + column
    last = columns - 1
    notes, response = notes_on(factor, columns, column), notes_on(factor, columns, last)
    weight = leading(products(state, 0)[0])
    weight_root = sqrt(notes_on(factor, columns, 0)[SCALE])
    per_effect = 1.0 / weight_root / per_model_unit(factor, columns, last) + unusable
    real = notes[PIVOT] > 0.0
    norm = sqrt(notes[PIVOT])
    size = 1.0 / notes[SCALE] if column else splat(0.0)  # what turns the remainder into the row of the basis
    if column < last:
        size = select(real, weight_root / norm, size)
    size += unusable
    product = leading(products(state, last)[column])
    if not column:  # only the ones' coordinate depends on the response's shift
        product += response[SHIFT] * response[SCALE] * notes[PIVOT]
    per_tolerance = per_effect if column == last else _SLACK_MARGIN / sqrt(weight / state[COUNT]) * size

    multiples = multiples_of(factor, column)
    basis = work.out + (BASIS + column) * columns
    basis[0] = leading(multiples[0]) * size
    parts = abs(leading(multiples[0])) * sqrt(weight)
    for index in range(1, column + 1):
        basis[index] = leading(multiples[index]) * (notes_on(factor, columns, index)[SCALE] * size)
        parts += abs(leading(multiples[index])) * notes_on(factor, columns, index)[SPREAD]
    for index in range(column + 1, columns):
        basis[index] = splat(0.0)
    growth = select(real, parts / norm, 0.0)
    out[CENTRE * columns] = notes[SHIFT] + unusable
    out[ORIGIN * columns] = at_origin(factor, columns, column) * size
    out[EFFECT * columns] = select(real, product / norm, 0.0) * per_effect
    out[SLACK * columns] = select(real, -1.0, notes[TOLERANCE] * per_tolerance)
    out[GROWTH * columns] = larger(growth, out[GROWTH * columns - 1]) if 0 < column < last else growth


@entry(*SOLVER)
def find_geometry(
    states: np.ndarray,
    tails: np.ndarray,
    head_of: np.ndarray,
    fits: tuple[int, int],
    columns: int,
    intercept: bool,
    traits: np.ndarray,
    geometry: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Write a flat geometry for each of the fits."""
    work = solver_workspace(scratch, columns, geometry.shape[1])
    stored = stored_in(states, tails, head_of, traits)
    for first in range(fits[0], fits[1], LANES):
        used = min(LANES, fits[1] - first)
        heads = load_fits(work, columns, stored, fits, first)
        _, _, unusable = factorise(work.state, work.factor, columns, intercept, heads)
        for column in range(columns):
            _describe_column(work, columns, column, unusable)
        store_lanes(work.out, geometry.shape[1], span(geometry), integers(work.fits), used)
    return 0
