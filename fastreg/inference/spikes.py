"""Whether a few rows control a least-squares fit.

Spikes bend a fit towards themselves, and so hide from its residuals. The extreme rows are therefore peeled
off first, in rounds, since large spikes hide smaller ones. Every row is then judged by the fit to the rest,
and those that it cannot explain are the spikes. Each round is one pass, so this works on streams.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastreg.engine.design import Design
from fastreg.engine.grouping import Grouping
from fastreg.engine.residuals import ResidualSums, Rows
from fastreg.engine.reweighting import trimmed
from fastreg.engine.solution import CONSTANT_Y, Solution
from fastreg.inference.classical import quietly
from fastreg.inference.diagnostics import in_coordinates, shape_of

_FEWEST_DF = 6
_EXCESS_KURTOSIS = 3.0  # of the residuals or the predictors; a fit with less has no spikes to look for
_PEELED_BEYOND = 2.5  # residual standard errors
_MOST_ROUNDS = 8
_SHRUNK = 0.6  # peeling goes on while it shrinks the residuals, or a predictor's spread, to less than this
# A spike is further from the peeled fit than skewed errors reach, and than that fit's own error explains.
_SPIKE_BEYOND, _FIT_ERRORS = 10.0, 4.0
# Spikes control a fit if they move it both clearly, in standard errors, and by enough to matter.
_CLEAR = 5.0
_LARGE_SHIFT = 1.0  # residual standard errors
_EXACT_SHIFT = 0.01  # of all that the slopes explain, where the other rows have no residuals to compare with
_LARGE_TILT = 0.5  # of all that the slopes explain
_SMALL_TILT, _CLEAR_A_ROW = 0.1, 20.0  # less is enough where each spike alone moves the slopes so clearly


class Spikes(NamedTuple):
    """For each fit: how many rows are spikes, how far they move it, and whether that is control."""

    rows: np.ndarray
    shift: np.ndarray  # the root mean square change in the other rows' fitted values, over their own sigma
    in_control: np.ndarray


@quietly
def find(solution: Solution, sums: ResidualSums, read: Callable[[], Rows]) -> Spikes:
    """`sums` pick out the fits worth a look, so clean data is not read again."""
    none = np.where(solution.sigma > 0, 0.0, np.nan)
    spikes = Spikes(none, none.copy(), np.zeros(len(solution), bool))
    is_suspect = _are_suspect(solution, sums).reshape(solution.n_groups, solution.n_responses)
    if not is_suspect.any():
        return spikes
    groups, responses = (np.flatnonzero(is_suspect.any(axis=axis)) for axis in (1, 0))
    places = np.full(solution.n_groups + 1, -1)
    places[groups] = np.arange(len(groups))

    def own_rows() -> Iterator[tuple[Design, Grouping, np.ndarray]]:
        return ((design, grouping, places[positions]) for design, grouping, positions in read())

    fits = (groups[:, None] * solution.n_responses + responses).ravel()
    is_chosen = is_suspect.ravel()[fits]
    ordinary = solution.take(fits, responses)
    peeled = _peeled(ordinary, is_chosen, own_rows, responses)
    cutoffs = np.where(is_chosen, _cutoffs(peeled, _SPIKE_BEYOND), np.nan)
    cleaned = trimmed(
        peeled, own_rows(), responses, cutoffs, _FIT_ERRORS / _SPIKE_BEYOND, np.full(len(fits), np.inf)
    )
    found = _compared(ordinary, cleaned.solve(solution.intercept))
    for whole, part in zip(spikes, found, strict=True):
        whole[fits[is_chosen]] = part[is_chosen]
    return spikes


def _are_suspect(solution: Solution, sums: ResidualSums) -> np.ndarray:
    """The predictors' kurtosis is Mardia's, which comes from the leverages."""
    normal = solution.df_model * (solution.df_model + 2) + solution.intercept * (2 * solution.df_model + 1)
    of_predictors = solution.nobs * sums.leverage_squares - normal
    of_residuals = shape_of(solution.nobs, sums.powers)[1] - 3
    is_heavy = np.fmax(of_predictors, of_residuals) > _EXCESS_KURTOSIS
    return is_heavy & (solution.sigma > 0) & (solution.df_resid >= _FEWEST_DF)


def _cutoffs(solution: Solution, sigmas: float) -> np.ndarray:
    return np.where(solution.sigma == 0, solution.noise_floor + np.finfo(float).tiny, sigmas * solution.sigma)


def _peeled(
    ordinary: Solution, is_active: np.ndarray, read: Callable[[], Rows], responses: np.ndarray
) -> Solution:
    """Each fit stops on its own evidence, so that it does not depend on the others."""
    current = ordinary
    slopes = np.maximum(ordinary.df_model, 1)
    most_leverage = slopes + ordinary.intercept + 3 * np.sqrt(slopes)  # times the rows
    for _ in range(_MOST_ROUNDS):
        cutoffs = np.where(is_active, _cutoffs(current, _PEELED_BEYOND), np.nan)
        states = trimmed(current, read(), responses, cutoffs, 1.0, most_leverage / current.nobs)
        if current is not ordinary:
            states.values[~is_active] = current.states.values[~is_active]
        before, current = current, states.solve(ordinary.intercept)
        has_shrunk = (current.norms < _SHRUNK * before.norms)[:, :-1].any(axis=1)
        is_active = is_active & (has_shrunk | (current.sigma < _SHRUNK * before.sigma)) & (current.sigma > 0)
        if not is_active.any():
            break
    return current


def _compared(ordinary: Solution, cleaned: Solution) -> Spikes:
    count = ordinary.nobs - cleaned.nobs
    change = in_coordinates(cleaned.loadings, ordinary.params - cleaned.params)
    move = np.hypot.reduce(change, axis=1, initial=0.0)
    distance = np.where(count > 0, move / cleaned.sigma, 0.0)
    tilt = np.hypot.reduce(change[:, cleaned.intercept :], axis=1, initial=0.0)
    explained = cleaned.explained_norm
    shift = distance / np.sqrt(cleaned.nobs)
    # Where most responses are one value, as rainfall's are, the rest are the signal.
    is_judged = (cleaned.df_model == ordinary.df_model) & (cleaned.status & CONSTANT_Y == 0)
    has_shifted = (shift > _LARGE_SHIFT) & (distance > _CLEAR)
    has_shifted &= (cleaned.sigma > 0) | (move > _EXACT_SHIFT * explained)
    # Unequal variances make a weak slope seem clear. Spikes also hold most of the squares or leverage.
    inflation = ordinary.sigma / cleaned.sigma
    precision = np.fmax.reduce(cleaned.errors / ordinary.errors, axis=1, initial=0.0) * inflation
    holds_most = np.fmax(inflation, precision) > np.sqrt(2)
    has_tilted = (tilt > _LARGE_TILT * explained) & (tilt > _CLEAR * cleaned.sigma) & holds_most
    has_tilted |= (tilt > _SMALL_TILT * explained) & (tilt > _CLEAR_A_ROW * count * cleaned.sigma)
    return Spikes(
        np.where(is_judged, count, np.nan),
        np.where(is_judged, shift, np.nan),
        is_judged & (count > 0) & (has_shifted | has_tilted),
    )
