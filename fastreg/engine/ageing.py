"""Weights that halve with age, and the states that they give. `kernels.series.ages` explains the epochs."""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import numpy as np

from fastreg import thresholds
from fastreg.engine.design import Block, Design, OwnColumn, Predictor
from fastreg.engine.grouping import Grouping, survey
from fastreg.engine.state_arrays import WholeStates
from fastreg.engine.states import States
from fastreg.engine.threads import run, scratch, slices
from fastreg.kernels.series.ages import (
    EPOCH,
    MOST_EPOCHS,
    ages_workspace,
    find_last_epochs,
    number_rows,
    place_in_epochs,
    scale_states,
    split_by_epoch,
)
from fastreg.kernels.sums.state import COUNT

EARLIER_EPOCH = 2.0**-EPOCH  # what the weights of the epoch before come to
NO_EPOCH = -2 * MOST_EPOCHS  # before all others
_NOTHING = np.empty(0)


class Ages(NamedTuple):
    """Each row's weight within its epoch, and that epoch. Both are NaN for a row without a time."""

    weights: np.ndarray
    epochs: np.ndarray | float  # one number if the rows have no other

    @classmethod
    def of_times(cls, times: Block, halflife: float) -> "Ages":
        """For timestamps and durations, the half-life is in nanoseconds."""
        design = Design(len(times.values), [times])
        weights = np.empty(design.rows)
        length = np.array([halflife], float)

        def place(epochs: np.ndarray) -> tuple[float, float]:
            def place_part(part: slice) -> tuple[float, float]:
                memory = scratch(ages_workspace.size(2))
                ends = place_in_epochs(table, (part.start, part.stop), length, weights, epochs, memory)
                with np.errstate(over="ignore"):  # such times are refused below
                    np.exp2(weights[part], out=weights[part])
                return ends

            firsts, lasts = np.array([(np.inf, NO_EPOCH), *run(place_part, parts)]).T
            return firsts.min(), lasts.max()

        table, parts = design.table, slices(design.rows, thresholds.VALUES_A_PIECE)
        first, last = place(_NOTHING)
        if first < -MOST_EPOCHS or last > MOST_EPOCHS:
            raise ValueError("a time is infinite, or too large to tell its half-lives apart")
        if first >= last:
            return cls(weights, last)
        place(epochs := np.empty(design.rows))
        return cls(weights, epochs)

    @classmethod
    def of_rows(cls, grouping: Grouping, seen: np.ndarray, halflife: float) -> "Ages":
        """A row's time is the number of its group's rows before it, with those already `seen`."""
        numbers = np.empty(grouping.rows)
        number_rows(grouping.codes, np.append(seen, 0).astype(np.int64), numbers)
        return cls.of_times(Block(numbers), halflife)


def last_two_epochs(
    weights: np.ndarray, epochs: np.ndarray, grouping: Grouping
) -> tuple[Grouping, np.ndarray]:
    """Each group as two, for its last epoch and all before, and that epoch.

    The `weights` of rows that are older than both become NaN, in place.
    """
    codes = np.ascontiguousarray(grouping.codes, np.int32)
    lasts = np.full(grouping.count, NO_EPOCH)
    find_last_epochs(codes, epochs, lasts)
    halves = np.empty_like(codes)
    parts = slices(grouping.rows, thresholds.CODES_A_TASK)
    run(lambda part: split_by_epoch(codes[part], epochs[part], lasts, weights[part], halves[part]), parts)
    count = 2 * grouping.count
    starts = None if grouping.scattered else survey(halves).run_starts
    if starts is None:
        return Grouping(grouping.rows, count, codes=halves), lasts
    return Grouping.from_runs(grouping.rows, count, starts, halves[starts]), lasts


def weighted(design: Design, factors: np.ndarray) -> Design:
    """The design with its rows' weights multiplied."""
    weights = _changed_weights(design, lambda values: (values.T * factors).T) or Block(factors)
    return Design(design.rows, design.predictors, design.responses, weights)


def _changed_weights(design: Design, change: Callable[[np.ndarray], np.ndarray]) -> Predictor | None:
    if design.weights is None:
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        blocks = [Block(change(block.values)) for block in design.weights.blocks]
    return OwnColumn(blocks) if isinstance(design.weights, OwnColumn) else blocks[0]


def decay_sums(design: Design, decays: np.ndarray, grouping: Grouping, counts: np.ndarray) -> np.ndarray:
    """Shaped (fit, 2): the sum of the `decays` of each fit's `counts` used rows, and of their squares."""
    column = Block(decays)
    responses = design.n_responses
    if grouping.rows * responses == counts.sum():  # no row is left out
        states = States.of(Design(design.rows, [], [column]), grouping)
        repeats = responses
    else:
        used = _changed_weights(design, lambda values: np.where(values > 0, np.float32(1), np.float32(0)))
        states = States.of(
            Design(design.rows, [column, *design.predictors], design.responses, used), grouping
        )
        states = states.with_predictors([0])
        repeats = 1
    solution = states.solve(True)
    means, spreads = solution.means[:, 0], solution.cross_products[:, 0, 0]
    sums = np.stack([means, spreads / np.maximum(solution.nobs, 1) + means**2], axis=1)
    return np.nan_to_num(np.repeat(sums, repeats, axis=0) * counts[:, None])


def effective_rows(sums: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From `decay_sums`: the effective number of rows, and the factor that makes the decays add up to it."""
    scales = np.divide(sums[:, 0], sums[:, 1], out=np.ones(len(sums)), where=sums[:, 1] > 0)
    return np.minimum(np.maximum(sums[:, 0] * scales, 1), counts), scales


def scale_in_place(states: np.ndarray, factors: np.ndarray, columns: int) -> None:
    """Multiply the weights of each of some whole states."""

    def scale(part: slice) -> None:
        scale_states(states[part], factors[part], columns, scratch(ages_workspace.size(columns)))

    run(scale, slices(len(states), thresholds.MERGES_A_TASK))


def reweighted(states: States, factors: np.ndarray | None = None, counts: np.ndarray | None = None) -> States:
    """A copy with each fit's weights multiplied, or with other counts, which need not be whole."""
    values = states.values.copy()
    if factors is not None:
        scale_in_place(values, factors, states.columns)
    if counts is not None:
        values[:, COUNT] = counts
    changed = copy(states)
    changed.stored = WholeStates(values, states.columns)
    return changed
