"""`Solver`: the normal equations of several effects.

The largest effect is eliminated exactly, and the rest are found by conjugate gradients. Well-connected data
takes a few passes over the rows. Where that is not enough, as on a chain of sites, the links are merged into
a sparse matrix, and a factor of that, or of its strongest links, guides the steps.
"""

from functools import partial

import numpy as np

from fastreg import thresholds
from fastreg.engine.allocation import aligned
from fastreg.engine.effects.links import Links
from fastreg.engine.effects.preconditioning import Operator, near_inverse

_DIVERGED = 1e10  # times the least squared residual so far; rounding has then left nothing to solve for
_RIDGE = 1e-12  # of a stratum's weight, which lets a singular matrix be factored


def sums_by_fit(fits: np.ndarray, n_fits: int) -> Operator:
    """Adds up (response, stratum, value) to (fit, value), for strata that belong to these fits."""
    if n_fits == 1:
        return lambda values: np.einsum("rcv->v", values)[None]
    from scipy.sparse import csr_array

    members = csr_array((np.ones(fits.size), (fits.ravel(), np.arange(fits.size))), (n_fits, fits.size))
    return lambda values: members @ values.reshape(fits.size, values.shape[2])


def _inverse(weights: np.ndarray) -> np.ndarray:
    """With a last axis of length one, and zero for an unused stratum."""
    return np.divide(1.0, weights, out=np.zeros_like(weights), where=weights > 0)[..., None]


class Solver:
    """`references` marks the strata whose estimates can be zero without changing any fitted row."""

    def __init__(self, links: Links, references: np.ndarray) -> None:
        self.links = links
        self._references = references
        self._largest = [min(range(len(links.spans)), key=lambda effect: links.spans[effect].start)]
        self._others = [effect for effect in range(len(links.spans)) if effect not in self._largest]
        self._first = links.spans[self._largest[0]]
        self.rest = slice(self._first.stop, links.weights.shape[1])
        self._per_weight = _inverse(links.weights)
        self._fits = links.fits[:, self.rest]
        self._sum_by_fit = sums_by_fit(self._fits, links.n_fits)
        self._apply: Operator = self._over_rows
        self._precondition: Operator = partial(np.multiply, self._per_weight[:, self.rest])
        self._is_sparse = False
        self._iterations_left = thresholds.MOST_ITERATIONS

    def solve(self, totals: np.ndarray, tolerance: float) -> np.ndarray:
        """The strata's estimates, from their totals of variables whose norm in each fit is about one."""
        means = np.multiply(totals, self._per_weight, out=aligned(totals.shape))
        if not self._others:
            return means
        left_over = totals[:, self.rest] - self.links.spread(means, self._largest, self._others, self.rest)
        estimates = self._completed(self._solve_rest(left_over, tolerance)[0])
        estimates[:, self._first] += means[:, self._first]
        return estimates

    def unseen_part(self, rest: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """The part of some estimates for the smaller effects that changes no fitted row, in all strata.

        Also returns which fits have settled. This has iterations of its own to spend.
        """
        self._iterations_left = thresholds.MOST_ITERATIONS
        seen, has_settled = self._solve_rest(self._apply(rest), tolerance)
        return self._completed(rest - seen), has_settled

    def _completed(self, rest: np.ndarray) -> np.ndarray:
        """Estimates for all strata, of which those of the largest effect undo the others' on average."""
        estimates = aligned((len(rest), self.rest.stop, rest.shape[2]))
        estimates[:, self.rest] = rest
        totals = self.links.spread(estimates, self._others, self._largest, self._first)
        np.multiply(totals, -self._per_weight[:, self._first], out=estimates[:, self._first])
        return estimates

    def _over_rows(self, rest: np.ndarray) -> np.ndarray:
        return self.links.spread(
            self._completed(rest), [*self._largest, *self._others], self._others, self.rest
        )

    def _solve_rest(self, right: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        start = np.zeros_like(right)
        if not self._is_sparse:
            start, has_settled = self._iterate(right, tolerance, thresholds.QUICK_ITERATIONS)
            if has_settled.all():
                return start, has_settled
            self._merge_links()
            right = right - self._apply(start)
        used = np.flatnonzero(right.any(axis=(0, 1)))  # the sparse matrices need no padding
        if not len(used):
            return start, np.ones(self.links.n_fits, bool)
        change, has_settled = self._iterate(right[:, :, used], tolerance, self._iterations_left)
        start[:, :, used] += change
        return start, has_settled

    @np.errstate(all="ignore")
    def _iterate(self, right: np.ndarray, tolerance: float, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The best solution found, and which fits have settled. Each fit and variable has its own steps."""
        fits = self._fits
        per_weight = self._per_weight[:, self.rest]
        residual = right.copy()
        solution, best, direction = (np.zeros_like(right) for _ in range(3))
        least = np.full((self.links.n_fits, right.shape[2]), np.inf)
        previous = least.copy()
        active = np.ones(least.shape, bool)
        last = self._iterations_left - min(most, self._iterations_left)
        while True:
            size = self._sum_by_fit(residual * residual * per_weight)
            np.copyto(best, solution, where=(size < least)[fits])
            least = np.fmin(size, least)
            active &= (size > tolerance**2) & (size < _DIVERGED * least)
            if not active.any() or self._iterations_left == last:
                return best, np.asarray(~active.any(axis=1))
            self._iterations_left -= 1
            guess = self._precondition(residual)
            agreement = self._sum_by_fit(residual * guess)
            direction = guess + np.where(active, agreement / previous, 0.0)[fits] * direction
            previous = agreement
            image = self._apply(direction)
            curvature = self._sum_by_fit(direction * image)
            active &= curvature > 0
            step = np.where(active, agreement / curvature, 0.0)[fits]
            solution += step * direction
            residual -= step * image

    def _merge_links(self) -> None:
        from scipy.sparse import diags_array

        links = self.links
        across = links.matrix(self._largest, self._others, (self._first, self.rest))
        among = links.matrix(self._others, self._others, (self.rest, self.rest))
        shares = (across.T @ diags_array(self._per_weight[:, self._first].ravel())).tocsr()
        self._is_sparse = True
        if (np.diff(across.indptr).astype(float) ** 2).sum() > thresholds.MOST_LINKED_PAIRS:
            self._apply = _flat(lambda rest: among @ rest - shares @ (across @ rest))
            return
        reduced = (among - shares @ across).tocsr()
        self._apply = _flat(reduced.__matmul__)
        weights = links.weights[:, self.rest].ravel()
        # Each connected set is pinned at one stratum, so that only a matrix of three effects needs its ridge.
        is_pinned = self._references[:, self.rest].ravel()
        ridge = np.where(weights > 0, weights * np.where(is_pinned, 1.0, _RIDGE), 1.0)
        self._precondition = _flat(near_inverse((reduced + diags_array(ridge)).tocsr()))


def _flat(operator: Operator) -> Operator:
    return lambda values: operator(values.reshape(-1, values.shape[2])).reshape(values.shape)
