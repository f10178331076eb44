"""How far predictions fall from what was observed. Errors are predicted less observed."""

from typing import NamedTuple

import numpy as np

from fastreg.engine.design import Block, Design, Predictor
from fastreg.engine.effects.within import weight_roots
from fastreg.engine.grouping import Grouping
from fastreg.engine.held_out import HeldOutErrors
from fastreg.engine.states import States
from fastreg.inference.classical import quietly

Scores = dict[str, np.ndarray]


class Moments(NamedTuple):
    """Of one column in each fit."""

    nobs: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray  # the root mean square about that; zero if the column is constant but for rounding

    @classmethod
    @quietly
    def of_responses(cls, states: States) -> "Moments":
        solution = states.with_predictors([]).solve(True)
        deviation = solution.residual_norm / weight_roots(solution)[:, 0]
        return cls(solution.nobs, np.where(np.isnan(deviation), np.nan, solution.means[:, 0]), deviation)


@quietly
def _rsquared(rmse: np.ndarray, observed: Moments) -> np.ndarray:
    return np.where(observed.deviation > 0, 1 - (rmse / observed.deviation) ** 2, np.nan)


@quietly
def error_states(
    predicted: np.ndarray, observed: np.ndarray, weights: Predictor | None, grouping: Grouping
) -> States:
    """From arrays of (response, row): the sums of the errors, then of their sizes, then of the observed."""
    errors = predicted - observed
    errors[np.isinf(observed) & np.isinf(predicted)] = np.inf  # which must not pass for a gap
    columns = errors, np.abs(errors), np.where(np.isnan(errors), np.nan, observed)
    parts = [States.of(Design(grouping.rows, [], [Block(each.T)], weights), grouping) for each in columns]
    return States.side_by_side(parts)


def scores_of_errors(states: States) -> Scores:
    """From merged `error_states`."""
    responses = np.arange(states.n_responses).reshape(3, -1)
    errors, sizes, observed = (Moments.of_responses(states.select(None, each)) for each in responses)
    rmse = np.hypot(errors.mean, errors.deviation)
    return {
        "nobs": errors.nobs,
        "rmse": rmse,
        "mae": sizes.mean,
        "bias": errors.mean,
        "rsquared": _rsquared(rmse, observed),
    }


@quietly
def scores_of_folds(errors: HeldOutErrors, firsts: np.ndarray, observed: States) -> Scores:
    """`firsts` has each group's first fold, and `observed` the states of all its rows."""
    weight, bias, rmse = (each.reshape(-1, observed.n_responses) for each in errors[:3])
    has_rows = weight != 0
    total = np.add.reduceat(weight, firsts)
    pooled_bias = np.add.reduceat(np.where(has_rows, bias * weight, 0.0), firsts) / total
    pooled_rmse = np.hypot.reduceat(np.where(has_rows, rmse * np.sqrt(weight), 0.0), firsts) / np.sqrt(total)
    moments = Moments.of_responses(observed)
    # A group whose rows are all in one fold has nothing to predict them from.
    is_scored = np.add.reduceat(has_rows.astype(np.int64), firsts).ravel() > 1
    return {
        "nobs": np.where(is_scored, moments.nobs, 0),
        "rmse": pooled_rmse.ravel(),
        "bias": pooled_bias.ravel(),
        "rsquared": _rsquared(pooled_rmse.ravel(), moments),
    }
