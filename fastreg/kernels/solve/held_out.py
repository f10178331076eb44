"""The errors of fits on other rows, from those rows' states alone.

An error is a fixed combination of a row's columns, so the errors' sum of squares is a quadratic form in the
sums. Its parts cancel as they do in the solve, and so it is taken in double-double too.
"""

import numpy as np

from fastreg.kernels.jit import entry, inner, reads
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    Wide,
    any_lane,
    integers,
    larger,
    leading,
    select,
    span,
    splat,
    sqrt,
    wide,
    wides,
)
from fastreg.kernels.solve.estimates import SOLVER, load_fits, per_model_unit, stored_in
from fastreg.kernels.solve.factor import (
    PIVOT,
    SCALE,
    SHIFT,
    TOLERANCE,
    factor_size,
    factorise,
    multiples_of,
    notes_on,
)
from fastreg.kernels.sums.state import (
    COUNT,
    LOW,
    extent_of,
    load_states,
    padded_size,
    products,
    scale_of,
    shift_of,
    store_lanes,
)
from fastreg.kernels.workspace import Parts, Size, workspace

# The rows' total weight, the mean and the root mean square of predicted less observed, and 1 if some row may
# lie off the span of the fitted ones.
WEIGHT, BIAS, RMSE, OFF_SPAN = range(4)
FIELDS = 4


@workspace
def held_out_workspace(columns: int) -> dict[str, Size]:
    return {
        "state": padded_size(columns),
        "factor": factor_size(columns),
        "fits": 1,
        "heads": 1,
        "places": 1,
        "held": padded_size(columns),
        "multiples": columns * 2,
        "out": FIELDS + LANES,
    }


@inner
def _move_multiples(work: Parts, columns: int, column: int) -> Span[Wide]:
    """Those that give a column's remainder, for columns with the held-out rows' shifts and scales."""
    fitted = multiples_of(work.factor, column)
    moved = wides(work.multiples)
    moved[0] = fitted[0]
    for index in range(1, column + 1):
        notes = notes_on(work.factor, columns, index)
        extent = extent_of(work.held, index)
        moved[0] += fitted[index] * (wide(shift_of(extent) * notes[SCALE]) - notes[SHIFT] * notes[SCALE])
        moved[index] = fitted[index] * (notes[SCALE] / scale_of(extent))
    return moved


@inner
def _squares(held: Span[Vec], multiples: Span[Wide], column: int) -> Vec:
    total = wide(0.0)
    for index in range(column + 1):
        sums = products(held, index)
        part = sums[index] * multiples[index] * splat(0.5)
        for other in range(index):
            part += sums[other] * multiples[other]
        total += part * multiples[index]
    return larger(splat(0.0), leading(total) * 2.0)


@inner
def _note_spans(work: Parts, columns: int) -> None:
    """All the rows are surely in the span if their remainders together are no more than one row's may be."""
    weights = extent_of(work.held, 0)
    lightest = select(weights[LOW] < np.inf, weights[LOW] * scale_of(weights), 1.0)  # no range, no weights
    mean_weight = leading(products(work.state, 0)[0]) / work.state[COUNT]
    work.out[OFF_SPAN] = splat(0.0)
    for column in range(1, columns - 1):
        notes = notes_on(work.factor, columns, column)
        is_aliased = notes[PIVOT] == 0.0
        if any_lane(is_aliased):
            squares = _squares(work.held, _move_multiples(work, columns, column), column)
            is_off = squares * mean_weight > notes[TOLERANCE] * notes[TOLERANCE] * lightest
            work.out[OFF_SPAN] = select(is_aliased & is_off, 1.0, work.out[OFF_SPAN])


@entry(*SOLVER[:-2], reads("float64", 2), *SOLVER[-2:])
def find_held_out_errors(
    states: np.ndarray,
    tails: np.ndarray,
    head_of: np.ndarray,
    fits: tuple[int, int],
    columns: int,
    intercept: bool,
    traits: np.ndarray,
    held_out: np.ndarray,
    errors: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Write a row for each of the fits, whose other rows have the whole states in `held_out`."""
    work = held_out_workspace(scratch, columns)
    stored = stored_in(states, tails, head_of, traits)
    last = columns - 1
    for first in range(fits[0], fits[1], LANES):
        used = min(LANES, fits[1] - first)
        heads = load_fits(work, columns, stored, fits, first)
        _, _, unusable = factorise(work.state, work.factor, columns, intercept, heads)
        load_states(work.held, columns, span(held_out), integers(work.fits), used)
        _note_spans(work, columns)
        multiples = _move_multiples(work, columns, last)
        residuals = wide(0.0)
        for index in range(columns):
            residuals += products(work.held, index)[0] * multiples[index]
        weight = leading(products(work.held, 0)[0])
        unit = per_model_unit(work.factor, columns, last) + unusable
        work.out[WEIGHT] = weight / scale_of(extent_of(work.held, 0))
        work.out[BIAS] = (0.0 - leading(residuals)) / weight / unit
        work.out[RMSE] = sqrt(_squares(work.held, multiples, last) / weight) / unit
        store_lanes(work.out, errors.shape[1], span(errors), integers(work.fits), used)
