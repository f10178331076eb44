"""One effect follows exactly from the states of its strata."""

from copy import copy

import numpy as np

from fastreg import thresholds
from fastreg.engine.accumulate import batches, cut_segments, empty_states, merge
from fastreg.engine.effects.means import StratumMeans
from fastreg.engine.effects.within import Within, carrying, rounding_of_values
from fastreg.engine.grouping import NO_ORDER, Segments, fits_of
from fastreg.engine.state_arrays import WholeStates
from fastreg.engine.states import States
from fastreg.engine.threads import run, scratch
from fastreg.kernels.effects.pooling import pool_strata, pooling_workspace


def pool(strata: States, bounds: np.ndarray) -> Within:
    """Group g has the strata from `bounds[g]` to `bounds[g + 1]`."""
    responses = strata.n_responses
    columns = strata.columns
    groups = len(bounds) - 1
    limit = thresholds.POOLED_STRATA_A_TASK
    pieces, owners = cut_segments(Segments(NO_ORDER, bounds[:-1], bounds[1:]), limit)
    values = strata.values
    means = np.empty((responses, strata.n_groups, 2 * columns - 1))
    sums = [empty_states(len(pieces.starts) * responses, columns) for _ in range(2)]

    def add(part: slice) -> None:
        own = [each[part.start * responses : part.stop * responses] for each in sums]
        memory = scratch(pooling_workspace.size(columns))
        pool_strata(values, columns, pieces.starts[part], pieces.ends[part], means, *own, memory)

    run(add, batches((pieces.ends - pieces.starts) * responses, limit))
    fits = groups * responses
    for each in sums if len(owners) else ():
        merge(each, fits_of(owners, responses), each, np.arange(fits, len(each)), columns)
    overall, within = (_of_groups(strata, bounds, each[:fits].copy()) for each in sums)
    levels = sum_by_group((strata.counts > 0).reshape(-1, responses), bounds).ravel()
    noise = rounding_of_values(overall.solve(True))
    return Within(carrying(within, overall, noise), overall, StratumMeans(means), levels, np.ones(fits, bool))


def sum_by_group(by_stratum: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Counts along the first axis."""
    so_far = np.zeros((len(by_stratum) + 1, *by_stratum.shape[1:]), np.int64)
    np.cumsum(by_stratum, axis=0, out=so_far[1:])
    return np.diff(so_far[bounds], axis=0)


def _of_groups(strata: States, bounds: np.ndarray, values: np.ndarray) -> States:
    states = copy(strata)
    states.stored = WholeStates(values, strata.columns)
    states.n_groups = len(bounds) - 1
    states.fit_traits = None
    if strata.fit_traits is not None and strata.n_groups:  # each fit takes the coarsest of its strata
        table = strata.fit_traits.shape[1:]
        by_stratum = strata.fit_traits.reshape(strata.n_groups, -1, *table)
        states.fit_traits = np.maximum.reduceat(by_stratum, bounds[:-1]).reshape(-1, *table)
    return states
