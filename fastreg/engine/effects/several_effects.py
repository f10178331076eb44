"""Several effects: estimate them, take them out of the rows, and repeat until nothing is left of them."""

from collections.abc import Sequence

import numpy as np

from fastreg.engine.design import Design
from fastreg.engine.effects.links import Links
from fastreg.engine.effects.means import NO_WEIGHTS, StratumMeans, within_design
from fastreg.engine.effects.redundancy import Redundancy
from fastreg.engine.effects.solver import Solver, sums_by_fit
from fastreg.engine.effects.within import Within, carrying, rounding_of_values, stored_units, weight_roots
from fastreg.engine.grouping import Grouping, fits_of
from fastreg.engine.solution import EMPTY, NONFINITE, Solution
from fastreg.engine.states import States

# All three are relative to the norm of a variable's remainders.
_AIM = 1e-12
_ACCEPTED = 1e-10  # for what the strata's means still hold, measured from the rows
_NOISE = 2.0**-30  # a term with less than this to itself is aliased, as the iteration may have left that much
_MOST_ROUNDS = 6


@np.errstate(all="ignore")
def sweep(
    design: Design,
    grouping: Grouping,
    overall: States,
    strata: np.ndarray,
    spans: Sequence[slice],
    owners: np.ndarray,
) -> tuple[Within, Design]:
    """Also returns the design within the strata. See `Links` for those; `owners` has the group of each."""
    responses = design.n_responses
    variables = design.columns - 1
    pooled = overall.solve(True)
    is_sound = pooled.status & (EMPTY | NONFINITE) == 0
    fits = fits_of(owners, responses).reshape(-1, responses).T

    # Starting from the overall means keeps the first totals small.
    means = StratumMeans(np.zeros((*fits.shape, 2 * variables + 1)))
    means.rounded[:, spans[0]] = np.nan_to_num(pooled.means * stored_units(pooled))[fits[:, spans[0]]]
    all_count = design.weights is None and is_sound.all() and pooled.nobs.sum() == responses * design.rows
    row_weights = NO_WEIGHTS if all_count else np.empty((responses, design.rows))
    totals = means.subtract(design, strata, weights=row_weights, with_totals=True)
    if not is_sound.all():
        row_weights[~is_sound.reshape(-1, responses).T[:, grouping.codes]] = 0.0
    means.weights[:] = np.where(is_sound[fits], totals[:, :, variables], 0.0)

    links = Links(strata, spans, fits, len(pooled), row_weights, means.weights.copy())
    redundancy = Redundancy(links)
    solver = Solver(links, redundancy.references)
    rounding = rounding_of_values(pooled)
    floors = rounding * weight_roots(pooled) / 4
    remainders = means.empty_remainders(design)
    within = within_design(design, remainders)
    norms = _norms_of(pooled)
    for _ in range(_MOST_ROUNDS):
        estimates = solver.solve(_relative(totals, norms, floors, links), _AIM)[:, :, :variables]
        means.add(redundancy.normalised(estimates * np.nan_to_num(norms, posinf=0.0)[fits]))
        totals = means.subtract(design, strata, remainders, with_totals=True)
        states = States.of(within, grouping)
        norms = _norms_of(states.solve(False))
        converged = _is_swept(_relative(totals, norms, floors, links), links)
        converged &= (states.counts == pooled.nobs) & np.isfinite(norms).all(axis=1)  # or else it overflowed
        converged |= ~is_sound
        if converged.all():
            break

    if design.weights is not None and len(spans) > 2:
        solver = Solver(links.unweighted(), redundancy.references)
    levels, means.leeway, are_counted = redundancy.count(solver)
    converged &= are_counted
    is_lost = ~(converged & is_sound)
    means.weights[is_lost[fits]] = 0.0
    means.values[:, :, :-1][means.weights == 0] = np.nan
    if is_lost.any():
        states = states.voided(is_lost, more_rows=pooled.nobs - states.counts)
    noise = rounding + np.nan_to_num(_NOISE * norms / weight_roots(pooled), posinf=0.0)
    return Within(carrying(states, overall, noise), overall, means, levels, converged), within


def _norms_of(solution: Solution) -> np.ndarray:
    return solution.norms * stored_units(solution)


def _relative(totals: np.ndarray, norms: np.ndarray, floors: np.ndarray, links: Links) -> np.ndarray:
    """The totals over their variables' norms. Zero for a variable of which only rounding is left."""
    relative = np.zeros_like(totals)
    variables = norms.shape[1]
    counts = (norms > floors)[links.fits] & (links.weights > 0)[:, :, None]
    np.divide(totals[:, :, :variables], norms[links.fits], out=relative[:, :, :variables], where=counts)
    return relative


def _is_swept(totals: np.ndarray, links: Links) -> np.ndarray:
    weights = np.where(links.weights > 0, links.weights, 1.0)[:, :, None]
    return np.all(sums_by_fit(links.fits, links.n_fits)(totals * totals / weights) <= _ACCEPTED**2, axis=1)
