"""One effect follows exactly from the states of its cells."""

from copy import copy

import numpy as np

from fastreg import thresholds
from fastreg.engine.accumulate import batches, cut_segments, empty_states, merge
from fastreg.engine.effects.means import CellMeans
from fastreg.engine.effects.within import Within, carrying, rounding_of_values
from fastreg.engine.grouping import NO_ORDER, Segments, fits_of
from fastreg.engine.state_arrays import WholeStates
from fastreg.engine.states import States
from fastreg.engine.threads import run, scratch
from fastreg.kernels.effects.pooling import pool_cells, pooling_workspace


def pool(cells: States, bounds: np.ndarray) -> Within:
    """Group g has the cells from `bounds[g]` to `bounds[g + 1]`."""
    responses = cells.n_responses
    columns = cells.columns
    groups = len(bounds) - 1
    limit = thresholds.POOLED_CELLS_A_TASK
    pieces, owners = cut_segments(Segments(NO_ORDER, bounds[:-1], bounds[1:]), limit)
    values = cells.values
    means = np.empty((responses, cells.n_groups, 2 * columns - 1))
    sums = [empty_states(len(pieces.starts) * responses, columns) for _ in range(2)]

    def add(part: slice) -> None:
        own = [each[part.start * responses : part.stop * responses] for each in sums]
        memory = scratch(pooling_workspace.size(columns))
        pool_cells(values, columns, pieces.starts[part], pieces.ends[part], means, *own, memory)

    run(add, batches((pieces.ends - pieces.starts) * responses, limit))
    fits = groups * responses
    for each in sums if len(owners) else ():
        merge(each, fits_of(owners, responses), each, np.arange(fits, len(each)), columns)
    overall, within = (_of_groups(cells, bounds, each[:fits].copy()) for each in sums)
    levels = sum_by_group((cells.counts > 0).reshape(-1, responses), bounds).ravel()
    noise = rounding_of_values(overall.solve(True))
    return Within(carrying(within, overall, noise), overall, CellMeans(means), levels, np.ones(fits, bool))


def sum_by_group(by_cell: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Counts along the first axis."""
    so_far = np.zeros((len(by_cell) + 1, *by_cell.shape[1:]), np.int64)
    np.cumsum(by_cell, axis=0, out=so_far[1:])
    return np.diff(so_far[bounds], axis=0)


def _of_groups(cells: States, bounds: np.ndarray, values: np.ndarray) -> States:
    states = copy(cells)
    states.stored = WholeStates(values, cells.columns)
    states.n_groups = len(bounds) - 1
    states.fit_traits = None
    if cells.fit_traits is not None and cells.n_groups:  # each fit takes the coarsest of its cells
        table = cells.fit_traits.shape[1:]
        by_cell = cells.fit_traits.reshape(cells.n_groups, -1, *table)
        states.fit_traits = np.maximum.reduceat(by_cell, bounds[:-1]).reshape(-1, *table)
    return states
