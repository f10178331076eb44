"""Summing a fit's rows again, with weights that follow from their residuals."""

import numpy as np

from fastreg import thresholds
from fastreg.engine.accumulate import batches, cut_segments, empty_states, merge
from fastreg.engine.design import Design
from fastreg.engine.grouping import Segments
from fastreg.engine.residuals import Rows
from fastreg.engine.solution import Solution
from fastreg.engine.states import States
from fastreg.engine.threads import run, scratch
from fastreg.kernels.resistant.reweight import (
    BISQUARE_WEIGHTS,
    HUBER_WEIGHTS,
    KEEP_ALL,
    reweight_workspace,
    sum_reweighted,
)
from fastreg.kernels.solve.geometry import EFFECT
from fastreg.kernels.sums.state import COUNT

__all__ = ["BISQUARE_WEIGHTS", "HUBER_WEIGHTS", "KEEP_ALL", "SKIP", "reweighted", "summed"]

SKIP = -1  # in place of a rule


def reweighted(
    solution: Solution, rows: Rows, residual: np.ndarray, cutoffs: np.ndarray, rules: np.ndarray
) -> States:
    """States of the same fits. `residual` has multiples of their centred columns; all is in stored units."""
    geometry = solution.geometry.copy()
    geometry[:, -1] = residual
    geometry[:, EFFECT, -1] = cutoffs
    responses = np.arange(solution.n_responses)
    return summed(solution, rows, responses, geometry, rules, np.zeros(len(solution)))


def summed(
    solution: Solution,
    rows: Rows,
    responses: np.ndarray,
    geometry: np.ndarray,
    rules: np.ndarray,
    leverages: np.ndarray,
) -> States:
    """Each fit's rule weighs the rows by what `geometry` makes of them. The kernel describes the rules."""
    like = solution.states
    values = empty_states(len(solution), like.columns)
    for design, grouping, groups in rows:
        if design.columns != like.columns or responses.max(initial=-1) >= design.n_responses:
            raise ValueError("the columns are not those of the fit")  # the kernels trust them
        own_groups = np.repeat(np.flatnonzero(groups >= 0), len(responses))
        places = np.arange(len(own_groups)) % max(len(responses), 1)
        fits = groups[own_groups] * len(responses) + places
        is_wanted = rules[fits] != SKIP
        segments = grouping.segments.part(own_groups[is_wanted])
        fit_inputs = geometry, rules, leverages
        _add(design, segments, fits[is_wanted], responses[places[is_wanted]], fit_inputs, values)
    return States(
        values, like.n_groups, like.n_predictors, like.n_responses, like.traits, like.fit_traits, own=like.own
    )


def _add(
    design: Design,
    segments: Segments,
    fits: np.ndarray,
    responses: np.ndarray,
    fit_inputs: tuple[np.ndarray, ...],
    values: np.ndarray,
) -> None:
    """Add each segment to its fit's state. The pieces follow from the segment's own length alone."""
    limit = max(thresholds.PRODUCTS_A_TASK // (design.columns + 4) ** 2, thresholds.FEWEST_ROWS_A_TASK)
    pieces, owners = cut_segments(segments, limit)
    owners = np.concatenate([np.arange(len(fits)), owners])
    jobs = np.stack([pieces.starts, pieces.ends, fits[owners], responses[owners]], axis=1)
    states = empty_states(len(jobs), design.columns)

    def add(part: slice) -> None:
        memory = scratch(reweight_workspace.size(design.columns))
        sum_reweighted(design.table, pieces.order, jobs[part], *fit_inputs, states[part], memory)

    run(add, batches(pieces.ends - pieces.starts, limit))
    is_first = values[fits, COUNT] == 0  # copying is quicker than merging, and has nothing to compile
    values[fits[is_first]] = states[: len(fits)][is_first]
    later = np.concatenate([np.flatnonzero(~is_first), np.arange(len(fits), len(jobs))])
    if len(later):
        merge(values, fits[owners[later]], states, later, design.columns)
