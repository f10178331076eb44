"""What a fit needs only for prediction, tests and sums: its geometry and its moments."""

import numpy as np

from fastreg.kernels.factor import (
    PIVOT,
    SCALE,
    SHIFT,
    SPREAD,
    TOLERANCE,
    UNIT,
    centred_product,
    factorise,
    notes_on,
    recipe,
)
from fastreg.kernels.jit import entry
from fastreg.kernels.simd import (
    LANES,
    larger,
    leading,
    reciprocal,
    select,
    span,
    splat,
    sqrt,
)
from fastreg.kernels.solve import SOLVER, at_origin, load_next, per_model_unit, workspace
from fastreg.kernels.state import (
    COUNT,
    limits,
    products,
    scale_of,
    shift_of,
    store_lanes,
)

# A fit's geometry has these rows, then a row of BASIS for each column. With z = (1, x..., y) less CENTRE, in
# stored units, BASIS[j] . z is orthonormal coordinate j, and the last row gives the residual. If column j is
# aliased, its SLACK is not negative, and BASIS[j] . z is within that of zero wherever the fit can predict.
# ORIGIN is the basis at x = 0. EFFECT is the response's coordinate, and last the residuals' norm.
# For an exact fit, the last SLACK is the size below which an effect is rounding noise.
# GROWTH is how much larger the parts of a coordinate are than their sum, which magnifies rounding errors.
CENTRE, ORIGIN, EFFECT, SLACK, GROWTH, BASIS = range(6)


@entry(*SOLVER)
def find_geometry(
    states: np.ndarray,
    start: int,
    columns: int,
    intercept: bool,
    traits: np.ndarray,
    geometry: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Write each state's geometry, flat."""
    last = columns - 1
    state, factor, rows, out = workspace(scratch, columns)
    for first in range(start, len(states), LANES):
        used = load_next(state, factor, columns, states, traits, first, rows)
        _, _, unusable = factorise(state, factor, columns, intercept)
        weight_scale, mean_weight = (
            notes_on(factor, columns, 0)[SCALE],
            leading(products(state, 0)[0]) / state[COUNT],
        )
        per_effect = 1.0 / sqrt(weight_scale) / per_model_unit(factor, columns, last) + unusable
        for column in range(columns):
            notes = notes_on(factor, columns, column)
            real, norm = notes[PIVOT] > 0.0, sqrt(notes[PIVOT])
            size = 1.0 / notes[SCALE] if column else splat(0.0)
            if column < last:
                size = select(real, sqrt(weight_scale) / norm, size)
            size += unusable
            out[CENTRE * columns + column] = notes[SHIFT] + unusable
            out[ORIGIN * columns + column] = at_origin(factor, columns, column) * size
            product, response = leading(products(state, last)[column]), notes_on(factor, columns, last)
            if not column:  # only the ones' coordinate depends on the response's shift
                product += response[SHIFT] * response[SCALE] * notes[PIVOT]
            out[EFFECT * columns + column] = select(real, product / norm, 0.0) * per_effect
            slack = notes[TOLERANCE] * (per_effect if column == last else 4.0 / sqrt(mean_weight) * size)
            out[SLACK * columns + column] = select(real, -1.0, slack)
            parts = abs(leading(recipe(factor, column)[0])) * sqrt(leading(products(state, 0)[0]))
            for index in range(1, column + 1):
                parts += (
                    abs(leading(recipe(factor, column)[index])) * notes_on(factor, columns, index)[SPREAD]
                )
            out[GROWTH * columns + column] = select(real, parts / norm, 0.0)
            for index in range(columns):
                scale = notes_on(factor, columns, index)[SCALE] * size if index else size
                multiple = leading(recipe(factor, column)[index]) * scale if index <= column else splat(0.0)
                out[(BASIS + column) * columns + index] = multiple
        store_lanes(out, geometry.shape[1], span(geometry), rows, used)
    return 0


# A fit's moments have these rows, then a row of centred sums of products for each column; in model units.
# Column 0 has only a MEAN, which is that of the weights.
MEAN, NORM, CROSS = range(3)


@entry(*SOLVER)
def find_moments(
    states: np.ndarray,
    start: int,
    columns: int,
    intercept: bool,
    traits: np.ndarray,
    moments: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Write each state's moments, flat. NORM is about the mean, or about zero without an intercept."""
    state, factor, rows, out = workspace(scratch, columns)
    for first in range(start, len(states), LANES):
        used = load_next(state, factor, columns, states, traits, first, rows)
        per_weight, weight_scale = reciprocal(products(state, 0)[0]), scale_of(limits(state, 0))
        weight = select(state[COUNT] > 0.0, leading(products(state, 0)[0]), np.nan)
        out[MEAN * columns] = weight / weight_scale / state[COUNT]
        for column in range(1, columns):
            scale = scale_of(limits(state, column))
            unit = scale * notes_on(factor, columns, column)[UNIT] + weight * 0.0
            mean = leading(products(state, column)[0] * per_weight + shift_of(limits(state, column)) * scale)
            squares = larger(splat(0.0), centred_product(state, column, column, per_weight))
            out[MEAN * columns + column] = mean / unit
            out[NORM * columns + column] = (
                sqrt((squares if intercept else squares + mean * mean * weight) / weight_scale) / unit
            )
            for other in range(1, column + 1):
                product = squares if other == column else centred_product(state, column, other, per_weight)
                product = (
                    product
                    / weight_scale
                    / unit
                    / (scale_of(limits(state, other)) * notes_on(factor, columns, other)[UNIT])
                )
                out[(CROSS + column) * columns + other] = out[(CROSS + other) * columns + column] = product
        store_lanes(out, moments.shape[1], span(moments), rows, used)
    return 0
