"""Leaving each fold out in turn, from the folds' states."""

from typing import NamedTuple

import numpy as np

from fastreg import thresholds
from fastreg.engine.states import States
from fastreg.engine.threads import run, scratch, slices
from fastreg.kernels.simd import LANES
from fastreg.kernels.solve.held_out import (
    BIAS,
    FIELDS,
    OFF_SPAN,
    RMSE,
    WEIGHT,
    find_held_out_errors,
    held_out_workspace,
)


def complements(folds: States, ranks: np.ndarray) -> tuple[States, States]:
    """For each fold, the merge of the other folds of its group; and for each group, that of them all.

    A group's folds are adjacent, and `ranks` counts them from zero. Nothing is subtracted, so no fold leaves
    a trace in its own complement. Neighbours are merged in pairs, and a fold's complement is its pair's with
    its partner added, which takes three merges a fold however many there are.
    """
    if not ranks.any():
        return folds.resized(0).resized(folds.n_groups), folds
    is_first = ranks % 2 == 0
    pair_of = np.cumsum(is_first) - 1
    seconds = np.flatnonzero(~is_first)
    second_folds = folds.select(seconds)
    pairs = folds.select(np.flatnonzero(is_first))
    pairs.absorb(pair_of[seconds], second_folds)
    beyond_pairs, groups = complements(pairs, ranks[is_first] // 2)
    others = beyond_pairs.select(pair_of)
    others.absorb(seconds, folds.select(seconds - 1))
    others.absorb(seconds - 1, second_folds)
    return others, groups


class HeldOutErrors(NamedTuple):
    """Of each fit on its held-out rows. Errors are predicted less observed, and their means are weighted."""

    weight: np.ndarray
    bias: np.ndarray
    rmse: np.ndarray
    is_off_span: np.ndarray  # some of the rows may need a term that is aliased


def held_out_errors(training: States, held_out: States, intercept: bool) -> HeldOutErrors:
    shapes = {(each.n_groups, each.n_predictors, each.n_responses) for each in (training, held_out)}
    if len(shapes) > 1:
        raise ValueError("these states belong to different models")  # the kernel trusts them
    columns = training.columns
    stored = training.stored.for_kernels()
    inputs = columns, intercept, training.traits_for_kernels(), held_out.values
    errors = np.empty((training.n_groups * training.n_responses, FIELDS))

    def find(part: slice) -> None:
        memory = scratch(held_out_workspace.size(columns))
        find_held_out_errors(*stored, (part.start, part.stop), *inputs, errors, memory)

    run(find, slices(len(errors), LANES * (thresholds.SOLVE_WORK_A_TASK // (columns + 2) ** 3 or 1)))
    return HeldOutErrors(errors[:, WEIGHT], errors[:, BIAS], errors[:, RMSE], errors[:, OFF_SPAN] > 0)
