"""Coefficients that lose their meaning in a fit whose rows lack a factor's baseline.

The fits of a batch share their terms. Where the baseline is absent, the solver drops the last level, and the
others then compare with that one under the old name. Predictions are right either way.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from fastreg import thresholds
from fastreg.engine.grouping import fits_of
from fastreg.engine.solution import Solution
from fastreg.engine.threads import slices
from fastreg.formula.model import Coding, Model, width_of

# For each term that lacks its baseline in some fit: its coefficients, and a mask of (fit, coefficient).
Rebased = list[tuple[set[int], np.ndarray]]


def _variables(term: list[Coding]) -> tuple[set[str], set[str]]:
    """Its factors, and its numbers."""
    factors = {coding.variable.key for coding in term if coding.levels is not None}
    return factors, {coding.variable.key for coding in term} - factors


def _contrasts(model: Model) -> Iterator[tuple[list[int], list[int], bool]]:
    """For each term that leaves out a baseline: its predictors, and those that stand in for the baseline.

    Last comes whether the intercept does so too.
    """
    bounds = list(itertools.accumulate(map(width_of, model.codings), initial=0))
    terms = [
        (term, list(range(*ends)))
        for term, ends in zip(model.codings, itertools.pairwise(bounds), strict=True)
    ]
    for term, own in terms:
        if not any(coding.levels and coding.levels[0] for coding in term):
            continue
        factors, numbers = _variables(term)
        margins = []
        for other, places in terms:
            other_factors, other_numbers = _variables(other)
            sums_to_one = all(coding.levels is None or coding.levels[0] == 0 for coding in other)
            if other is not term and other_numbers == numbers and (other_factors <= factors or sums_to_one):
                margins += places
        yield own, margins, model.intercept and not numbers


def rebased(model: Model, solution: Solution) -> Rebased:
    """A term lacks its baseline where its columns depend on each other and on those margins alone."""
    found: Rebased = []
    responses = solution.n_responses
    offset = int(model.intercept)
    for own, margins, with_ones in _contrasts(model):
        coefficients = [offset + place for place in own]
        aliased = np.isnan(solution.params[:, coefficients]).any(axis=1) & (solution.rank > 0)
        groups = np.unique(np.flatnonzero(aliased) // max(responses, 1))
        kept = sorted(own + margins)
        mask = np.zeros(solution.params.shape, bool)
        groups_at_once = max(1, thresholds.VALUES_A_PIECE * 16 // max(responses * len(kept) ** 2, 1))
        for part in slices(len(groups), groups_at_once):
            smaller = solution.states.select(groups[part]).with_predictors(kept).solve(with_ones)
            involved = smaller.dependencies()[:, [1 + kept.index(place) for place in own]].max(axis=1)
            fits = fits_of(groups[part], responses)
            mask[fits, 0] = involved[:, 0] & with_ones
            mask[fits[:, None], offset + np.array(kept)] = involved[:, 1:]
        if mask.any():
            found.append((set(coefficients), mask))
    return found
