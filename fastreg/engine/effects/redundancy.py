"""`Redundancy`: the ways in which several effects' estimates can change without changing a fitted row.

Between two effects there is one for each set of connected strata: raise one effect, and lower the other.
Three or more can have further ones, as age, period and cohort do. Random probes count those.
"""

from typing import NamedTuple

import numpy as np

from fastreg import limits
from fastreg.engine.effects.links import Links
from fastreg.engine.effects.solver import Solver, sums_by_fit
from fastreg.kernels.simd import LANES

_TOLERANCE = 1e-13
_REAL_FROM = 1e-4  # the squared length of a further change; a real one has about 1, and rounding far less
_SPARE_PROBES = 3  # so that no real change is short by chance
_FIRST_PROBES = max(LANES, 8)


class _Pairing(NamedTuple):
    """Two effects' spans, and a reference among the later one's strata for each set that the two connect."""

    earlier: slice
    later: slice
    is_reference: np.ndarray  # (response, stratum)
    reference_of: np.ndarray


class Estimability(NamedTuple):
    levels: np.ndarray  # how many each fit can estimate
    leeway: np.ndarray  # as in `StratumMeans`
    has_settled: np.ndarray  # the others' levels could not be counted


class Redundancy:
    """Each effect after the first is paired with the earlier one with which it has the most connected sets.

    Its first stratum in each of those is a reference, whose estimate is zero, as in R's treatment contrasts.
    """

    def __init__(self, links: Links) -> None:
        self._links = links
        self._used = links.weights > 0
        self.references = np.zeros(links.weights.shape, bool)
        self._pairings: list[_Pairing] = []
        for effect in range(1, len(links.spans)):
            options = [self._pairing(earlier, effect) for earlier in range(effect)]
            pairing = max(options, key=lambda option: np.count_nonzero(option.is_reference))
            self.references |= pairing.is_reference
            self._pairings.append(pairing)

    def _pairing(self, earlier: int, effect: int) -> _Pairing:
        own = self._links.spans[effect]
        roots = self._links.connected(earlier, effect)
        responses, n_strata = roots.shape
        response = np.arange(responses)[:, None]
        numbers = np.arange(n_strata)
        firsts = np.full(roots.shape, n_strata - 1)
        np.minimum.at(firsts, (response, roots[:, own]), numbers[own])
        reference_of = firsts[response, roots]
        is_reference = np.zeros(roots.shape, bool)
        is_reference[:, own] = (reference_of == numbers)[:, own]
        return _Pairing(self._links.spans[earlier], own, is_reference & self._used, reference_of)

    def normalised(self, estimates: np.ndarray) -> np.ndarray:
        """Estimates for the same fitted rows, with zero at the references and at unused strata."""
        estimates = estimates.copy()
        response = np.arange(len(estimates))[:, None]
        for earlier, later, _, reference_of in reversed(self._pairings):
            estimates[:, earlier] += estimates[response, reference_of[:, earlier]]
            estimates[:, later] -= estimates[response, reference_of[:, later]]
        estimates[~self._used] = 0.0
        return estimates

    def count(self, solver: Solver) -> Estimability:
        """From three effects up, the solver's links must be unweighted, or a light one would be missed."""
        links = self._links
        levels = np.bincount(links.fits[self._used & ~self.references], minlength=links.n_fits)
        random = np.random.default_rng(0)
        values = 1000 * random.standard_normal((*links.weights.shape, 1))
        leeway = (values - self.normalised(values))[:, :, 0]
        if len(links.spans) <= 2:
            return Estimability(levels, leeway, np.ones(links.n_fits, bool))
        further, change, has_settled = self._further(solver, random)
        largest = np.zeros(links.n_fits)
        np.maximum.at(largest, links.fits, np.abs(change))
        scales = np.divide(1.0, largest, out=np.zeros_like(largest), where=further > 0)
        return Estimability(levels - further, leeway + change * scales[links.fits], has_settled)

    def _further(self, solver: Solver, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """How many further changes each fit has, one that mixes them all, and which fits have settled."""
        links = solver.links
        has_settled = np.ones(links.n_fits, bool)
        roots = np.sqrt(links.weights[:, solver.rest, None])
        sum_by_fit = sums_by_fit(links.fits[:, solver.rest], links.n_fits)
        changes = np.empty((*roots.shape[:2], 0))
        while changes.shape[2] < limits.MAX_REDUNDANCIES:
            probes = random.standard_normal((*roots.shape[:2], max(changes.shape[2], _FIRST_PROBES)))
            probes = np.divide(probes, roots, out=np.zeros_like(probes), where=roots > 0)
            unseen, are_found = solver.unseen_part(probes, _TOLERANCE)
            has_settled &= are_found
            found = self.normalised(unseen)
            changes = np.concatenate([changes, found[:, solver.rest] * roots], axis=2)
            products = np.stack(
                [sum_by_fit(changes * each[:, :, None]) for each in np.moveaxis(changes, 2, 0)], 1
            )
            further = np.count_nonzero(np.linalg.eigvalsh(products) > _REAL_FROM, axis=1)
            further[~has_settled] = 0
            if further.max(initial=0) + _SPARE_PROBES <= changes.shape[2]:
                return further, found[:, :, 0], has_settled
        raise ValueError(
            f"the effects repeat each other in more than {limits.MAX_REDUNDANCIES} ways that involve three "
            "or more of them, so the degrees of freedom cannot be counted; leave out one that the rest imply"
        )
