"""Whether a few rows control a least-squares fit.

Spikes bend a fit towards themselves, and so hide from its residuals. The extreme rows are therefore peeled
off first, in rounds, since large spikes hide smaller ones. Those that the fit to the rest explains are then
taken back, and the others are the spikes. Each round is one pass, so this works on streams.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastreg.engine import trimming
from fastreg.engine.design import Design
from fastreg.engine.grouping import Grouping
from fastreg.engine.residuals import ResidualSums, Rows
from fastreg.engine.solution import CONSTANT_Y, Solution
from fastreg.engine.states import States
from fastreg.engine.trimming import RESIDUAL, Rereading
from fastreg.inference.classical import quietly
from fastreg.inference.diagnostics import in_coordinates, shape_of

_FEWEST_DF = 6
_EXCESS_KURTOSIS = 3.0  # of the residuals or the predictors
# Standard deviations from a variable's mean to the ends of its range, and the far end over the near one.
_HUDDLED, _STANDS_OUT, _LOPSIDED = 0.8, 5.0, 1.5
_PEELED_BEYOND, _REPEELED_BEYOND = 2.5, 1.5  # residual standard errors
_MOST_ROUNDS = 8
_SHRUNK = 0.6  # peeling goes on while it shrinks the residuals, or a predictor's spread, to less than this
_GROWN = 1.2  # and taking back goes on while the residuals grow by more than this
_NEAR_LEVERAGE = 50.0  # times the mean
# A spike is further from the fit than skewed errors reach, and than that fit's own error explains.
_SPIKE_BEYOND, _FIT_ERRORS = 10.0, 4.0
_DOUBT_OF_SIGMA = 3.0  # over the degrees of freedom; the cutoffs grow by that share
# Spikes control a fit if they move it both clearly, in standard errors, and by enough to matter.
_CLEAR = 5.0
_LARGE_SHIFT = 1.0  # residual standard errors
_EXACT_SHIFT = 0.01  # of all that the slopes explain, where the other rows have no residuals to compare with
_LARGE_TILT = 0.5  # of all that the slopes explain
_SMALL_TILT, _CLEAR_A_ROW = 0.1, 20.0  # less is enough where each spike alone moves the slopes so clearly
# A long tail can do that too. So one spike must be gross, unless there are several and the shift is large.
_GROSS_BEYOND, _SEVERAL = 20.0, 4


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
    found = _searched(solution.take(fits, responses), is_chosen, Rereading(own_rows, responses))
    for whole, part in zip(spikes, found, strict=True):
        whole[fits[is_chosen]] = part[is_chosen]
    return spikes


def _are_suspect(solution: Solution, sums: ResidualSums) -> np.ndarray:
    """The predictors' kurtosis is Mardia's, which comes from the leverages."""
    normal = solution.df_model * (solution.df_model + 2) + solution.intercept * (2 * solution.df_model + 1)
    of_predictors = solution.nobs * sums.leverage_squares - normal
    of_residuals = shape_of(solution.nobs, sums.powers)[1] - 3
    is_odd = (np.fmax(of_predictors, of_residuals) > _EXCESS_KURTOSIS) | (_lopsided(solution) != RESIDUAL)
    return is_odd & (solution.sigma > 0) & (solution.df_resid >= _FEWEST_DF)


def _lopsided(solution: Solution) -> np.ndarray:
    """Each fit's first variable, or else RESIDUAL, that may hold so many spikes that none stands out.

    The other rows then huddle at one end of its range, close to its mean.
    """
    reaches = trimming.reaches(solution)
    near, far = np.minimum(*reaches), np.maximum(*reaches)
    is_dummy = np.isclose(near * far, 1, 1e-12, 0)  # as only a variable with two values has
    is_lopsided = (near < _HUDDLED) & (far < _STANDS_OUT) & (far > _LOPSIDED * near) & ~is_dummy
    return np.where(is_lopsided.any(axis=1), is_lopsided.argmax(axis=1), RESIDUAL)


def _searched(ordinary: Solution, is_chosen: np.ndarray, rows: Rereading) -> Spikes:
    near = _with_near_rows(_peeled(ordinary, is_chosen, rows), is_chosen, rows)
    has_lost_terms = is_chosen & (near.rank < ordinary.rank)
    if has_lost_terms.any():
        near = _with_near_rows(_with_rare_levels(near, has_lost_terms, rows), has_lost_terms, rows)
    cleaned = _with_far_rows(near, is_chosen, rows)
    found = _compared(ordinary, cleaned)
    is_doubtful = found.in_control & ~((found.shift > _LARGE_SHIFT) & (found.rows >= _SEVERAL))
    if is_doubtful.any():
        has_none_gross = _explained(cleaned, is_doubtful, rows, _GROSS_BEYOND).counts == ordinary.nobs
        found.in_control[is_doubtful & has_none_gross] = False
    return found


def _peeled(ordinary: Solution, is_active: np.ndarray, rows: Rereading) -> Solution:
    current = ordinary
    slopes = np.maximum(ordinary.df_model, 1)
    most_leverage = slopes + ordinary.intercept + 3 * np.sqrt(slopes)  # times the rows
    for _ in range(_MOST_ROUNDS):
        variables = _lopsided(current)
        deviations = trimming.deviations(current)[np.arange(len(current)), variables]
        cutoffs = np.where(variables == RESIDUAL, _PEELED_BEYOND * _sigma(current), deviations)
        cutoffs[~is_active] = np.nan
        states = trimming.trimmed(current, rows, cutoffs, 1.0, most_leverage / current.nobs, variables)
        before, current = current, _renewed(current, states, is_active)
        has_shrunk = (current.norms < _SHRUNK * before.norms)[:, :-1].any(axis=1)
        is_active = is_active & (has_shrunk | (current.sigma < _SHRUNK * before.sigma)) & (current.sigma > 0)
        if not is_active.any():
            break
    return current


def _with_near_rows(peeled: Solution, is_active: np.ndarray, rows: Rereading) -> Solution:
    """Far rows wait, since the peeled fit is too unsure of its slopes to judge them."""
    return _renewed(peeled, _near(peeled, rows, *_band(peeled, is_active, _SPIKE_BEYOND)), is_active)


def _with_rare_levels(peeled: Solution, is_active: np.ndarray, rows: Rereading) -> Solution:
    """One that lies apart was peeled off whole. So take all the near rows, and peel by residuals alone."""
    current = _renewed(peeled, _near(peeled, rows, np.where(is_active, np.inf, np.nan), 1.0), is_active)
    for _ in range(_MOST_ROUNDS):
        cutoffs = np.where(is_active, _REPEELED_BEYOND * _sigma(current), np.nan)
        before, current = current, _renewed(current, _near(current, rows, cutoffs, 1.0), is_active)
        is_active = is_active & (current.sigma < _SHRUNK * before.sigma)
        if not is_active.any():
            break
    return current


def _with_far_rows(near: Solution, is_active: np.ndarray, rows: Rereading) -> Solution:
    """A long tail comes back in steps, unlike spikes.

    The rows of a level that is still missing come back unchecked, so no round follows theirs.
    """
    current = near
    for _ in range(_MOST_ROUNDS):
        states = _explained(current, is_active, rows, _SPIKE_BEYOND)
        before, current = current, _renewed(current, states, is_active)
        is_active = is_active & (current.sigma > _GROWN * before.sigma) & (current.rank == before.rank)
        if not is_active.any():
            break
    return current


def _band(solution: Solution, is_active: np.ndarray, sigmas: float) -> tuple[np.ndarray, np.ndarray]:
    """The cutoffs and the widening that allow so many sigmas, and the fits' own errors."""
    widened = sigmas * (1 + _DOUBT_OF_SIGMA / solution.df_resid)
    return np.where(is_active, widened * _sigma(solution), np.nan), _FIT_ERRORS / widened


def _near(solution: Solution, rows: Rereading, cutoffs: np.ndarray, widening: np.ndarray | float) -> States:
    """Of the rows within the cutoffs that are not far out in any term that their fit has estimated."""
    leverages = _NEAR_LEVERAGE * solution.rank / solution.nobs
    return trimming.trimmed(solution, rows, cutoffs, widening, leverages, counts_aliased=False)


def _explained(solution: Solution, is_active: np.ndarray, rows: Rereading, sigmas: float) -> States:
    return trimming.trimmed(
        solution, rows, *_band(solution, is_active, sigmas), np.full(len(solution), np.inf)
    )


def _sigma(solution: Solution) -> np.ndarray:
    """An exact fit has its rounding."""
    return np.where(solution.sigma == 0, solution.noise_floor + np.finfo(float).tiny, solution.sigma)


def _renewed(current: Solution, states: States, is_active: np.ndarray) -> Solution:
    """Each fit stops on its own evidence, so that it does not depend on the others."""
    states.values[~is_active] = current.states.values[~is_active]
    return states.solve(current.intercept)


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
