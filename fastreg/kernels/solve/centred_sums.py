"""Each fit's means, and its sums of products about them, in the model's units."""

import numpy as np

from fastreg.kernels.jit import entry, inner
from fastreg.kernels.simd import LANES, Vec, integers, larger, leading, reciprocal, select, span, splat, sqrt
from fastreg.kernels.solve.estimates import SOLVER, load_fits, solver_workspace, stored_in
from fastreg.kernels.solve.factor import UNIT, centred_product, notes_on
from fastreg.kernels.sums.state import COUNT, extent_of, products, scale_of, shift_of, store_lanes
from fastreg.kernels.workspace import Parts

# A fit's table has these rows, and then a row of sums of products for each column. NORM is the root of the
# sum of squares: about the mean, or about zero without an intercept. Column 0 has only the weights' MEAN.
MEAN, NORM, CROSS = range(3)


@inner
def _unit_of(work: Parts, columns: int, column: int) -> Vec:
    return scale_of(extent_of(work.state, column)) * notes_on(work.factor, columns, column)[UNIT]


@entry(*SOLVER)
def find_centred_sums(
    states: np.ndarray,
    tails: np.ndarray,
    head_of: np.ndarray,
    fits: tuple[int, int],
    columns: int,
    intercept: bool,
    traits: np.ndarray,
    tables: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Write a flat table for each of the fits."""
    work = solver_workspace(scratch, columns, tables.shape[1])
    state, out = work.state, work.out
    stored = stored_in(states, tails, head_of, traits)
    for first in range(fits[0], fits[1], LANES):
        used = min(LANES, fits[1] - first)
        load_fits(work, columns, stored, fits, first)
        per_weight = reciprocal(products(state, 0)[0])
        weight = select(state[COUNT] > 0.0, leading(products(state, 0)[0]), np.nan)
        weight_scale = scale_of(extent_of(state, 0))
        out[MEAN * columns] = weight / weight_scale / state[COUNT]
        for column in range(1, columns):
            extent = extent_of(state, column)
            unit = select(state[COUNT] > 0.0, _unit_of(work, columns, column), np.nan)
            mean = leading(products(state, column)[0] * per_weight + shift_of(extent) * scale_of(extent))
            squares = larger(splat(0.0), centred_product(state, column, column, per_weight))
            about_origin = squares if intercept else squares + mean * mean * weight
            out[MEAN * columns + column] = mean / unit
            out[NORM * columns + column] = sqrt(about_origin / weight_scale) / unit
            for other in range(1, column + 1):
                product = squares if other == column else centred_product(state, column, other, per_weight)
                product = product / weight_scale / unit / _unit_of(work, columns, other)
                out[(CROSS + column) * columns + other] = out[(CROSS + other) * columns + column] = product
        store_lanes(out, tables.shape[1], span(tables), integers(work.fits), used)
    return 0
