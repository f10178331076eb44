"""`Solution`: solved states, with a name for everything that the kernels find."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from fastreg.engine.grouping import fits_of
from fastreg.engine.solvers import run_solver
from fastreg.kernels.jit import Entry
from fastreg.kernels.solve.centred_sums import CROSS, MEAN, NORM, find_centred_sums
from fastreg.kernels.solve.estimates import (
    FVALUE,
    NOBS,
    RANK,
    RSQUARED,
    SCALARS,
    SIGMA,
    STATUS,
    estimates_width,
    solve_states,
)
from fastreg.kernels.solve.factor import ALIASED, CONSTANT_Y, EMPTY, NO_DF, NONFINITE, PERFECT
from fastreg.kernels.solve.geometry import BASIS, EFFECT, GROWTH, ORIGIN, SLACK, find_geometry
from fastreg.lazy import lazy

if TYPE_CHECKING:
    from fastreg.engine.states import States

__all__ = [
    "ALIASED",
    "CONSTANT_Y",
    "EMPTY",
    "NONFINITE",
    "NOT_CONVERGED",
    "NO_DF",
    "PERFECT",
    "Solution",
    "frozen",
]

NOT_CONVERGED = 256  # a flag that no kernel sets
_HALF_ULP = 2.0**-53
_KEPT_DIGITS = 4  # a robust error with fewer is NaN


def frozen(values: np.ndarray) -> np.ndarray:
    values.setflags(write=False)
    return values


def _no_states() -> "States":
    raise ValueError("these fits were solved without keeping their states; see find_states_with")


class Solution:
    """Estimates for a batch of fits. Arrays have a row for each fit, and are in the model's units.

    The columns of a fit are the ones, the predictors and the response, and its terms are the predictors and
    any intercept. Orthonormalising the ones and the predictors in order gives each a coordinate.

    The estimates are at hand. All else comes from the states on first use, and those may have to be found
    again first. `estimates`, `geometry` and `centred_sums` are in the kernels' layout, for the engine alone.

    With fixed effects the states are the sums within the levels, and the rank counts the levels too.
    """

    absorbed: np.ndarray | int = 0  # each fit's estimable levels of fixed effects

    def __init__(
        self,
        estimates: np.ndarray,
        flagged: int,
        intercept: bool,
        n_predictors: int,
        units: np.ndarray,
        states: "States | None" = None,
    ) -> None:
        estimates.setflags(write=False)
        self.estimates = estimates
        self.flagged = flagged  # how many fits deserve a warning
        self.intercept = intercept
        self.n_predictors = n_predictors
        self.units = units  # as in `States`
        self._states = states
        self._find_states: Callable[[], States] = _no_states

    @classmethod
    def of(cls, states: "States", intercept: bool) -> "Solution":
        width = estimates_width(states.columns, intercept)
        estimates, flagged = run_solver(solve_states, states, intercept, width)
        return cls(estimates, flagged, intercept, states.n_predictors, states.units, states)

    def __len__(self) -> int:
        return len(self.estimates)

    @property
    def n_responses(self) -> int:
        return len(self.units) - self.n_predictors

    @property
    def n_groups(self) -> int:
        return len(self) // max(self.n_responses, 1)

    def take(
        self, fits: np.ndarray, responses: np.ndarray, states: "Callable[[], States] | None" = None
    ) -> "Solution":
        """Some fits, which are the listed responses of some groups. `states` is a quicker way to theirs."""
        units = np.concatenate([self.units[: self.n_predictors], self.units[self.n_predictors + responses]])
        estimates = self.estimates[fits]
        flagged = int(np.count_nonzero(estimates[:, STATUS]))
        taken = Solution(estimates, flagged, self.intercept, self.n_predictors, units)
        if isinstance(self.absorbed, np.ndarray):
            taken.absorbed = self.absorbed[fits]
        groups = fits[:: max(len(responses), 1)] // max(self.n_responses, 1)
        taken.find_states_with(states or (lambda: self.states.select(groups, responses)))
        return taken

    def of_groups_with(self, fit_mask: np.ndarray) -> tuple[np.ndarray, "Solution"]:
        """All fits of the groups that have a marked one, and their solution."""
        fits = fits_of(np.unique(np.flatnonzero(fit_mask) // self.n_responses), self.n_responses)
        return fits, self if len(fits) == len(self) else self.take(fits, np.arange(self.n_responses))

    # The states

    @property
    def has_states(self) -> bool:
        return self._states is not None

    def find_states_with(self, find: "Callable[[], States]") -> None:
        """Say how to get new states for these fits, should they be needed."""
        self._find_states = find

    @property
    def states(self) -> "States":
        if self._states is None:
            self._states = self.imposed_on(self._find_states())
        return self._states

    def imposed_on(self, states: "States") -> "States":
        """Empty and void in place those of the states whose fits were emptied or voided here."""
        states.clear(self.estimates[:, NOBS] == 0)
        states.void(self.estimates[:, STATUS] == NONFINITE)
        return states

    @lazy
    def log_weights(self) -> np.ndarray:
        """The sum of the logarithms of the used rows' weights."""
        return frozen(self.states.log_weights)

    # The estimates

    @lazy
    def nobs(self) -> np.ndarray:
        return frozen(self.estimates[:, NOBS].astype(np.int64))

    @lazy
    def status(self) -> np.ndarray:
        return frozen(self.estimates[:, STATUS].astype(np.int32))

    @property
    def rank(self) -> np.ndarray:
        """The number of estimable terms, as floats. It is NaN for an EMPTY or NONFINITE fit."""
        return self.estimates[:, RANK]

    @property
    def sigma(self) -> np.ndarray:
        return self.estimates[:, SIGMA]

    @property
    def rsquared(self) -> np.ndarray:
        return self.estimates[:, RSQUARED]

    @property
    def fvalue(self) -> np.ndarray:
        return self.estimates[:, FVALUE]

    @property
    def params(self) -> np.ndarray:
        """Shaped (fit, term)."""
        return self.estimates[:, SCALARS : SCALARS + self.n_predictors + self.intercept]

    @property
    def errors(self) -> np.ndarray:
        """The classical standard errors, shaped (fit, term)."""
        return self.estimates[:, SCALARS + self.n_predictors + self.intercept :]

    @property
    def df_resid(self) -> np.ndarray:
        return frozen(self.estimates[:, NOBS] - self.rank)

    @property
    def df_model(self) -> np.ndarray:
        return frozen(self.rank - (self.intercept + self.absorbed))

    # The coordinates

    @lazy
    def geometry(self) -> np.ndarray:
        return self._table_from(find_geometry, BASIS)

    @property
    def estimable(self) -> np.ndarray:
        """Whether the ones and each predictor have a coordinate."""
        return frozen(self.geometry[:, SLACK, :-1] < 0)

    @lazy
    def has_aliased_terms(self) -> bool:
        return bool((self.geometry[:, SLACK, 1 - self.intercept : -1] >= 0).any())

    @lazy
    def has_response_units(self) -> bool:
        """Whether any response is stored in other units than the model's."""
        return bool((self.units[self.n_predictors :] != 1).any())

    @property
    def noise_floor(self) -> np.ndarray:
        """For exact fits, the size below which a part of the response is rounding. Negative for the rest."""
        return frozen(2 * self.geometry[:, SLACK, -1])

    @property
    def raw_projections(self) -> np.ndarray:
        """The response's coordinates. Their squares are the sequential sums of squares."""
        return self.geometry[:, EFFECT, :-1]

    @property
    def projections(self) -> np.ndarray:
        """As `raw_projections`, with zero for those of an exact fit that are rounding."""
        return frozen(
            np.where(np.abs(self.raw_projections) < self.noise_floor[:, None], 0.0, self.raw_projections)
        )

    @property
    def explained_norm(self) -> np.ndarray:
        """The root of the sum of squares that the predictors explain."""
        return np.hypot.reduce(self.projections[:, 1:], axis=1, initial=0.0)

    @property
    def residual_norm(self) -> np.ndarray:
        return self.geometry[:, EFFECT, -1]

    @property
    @np.errstate(all="ignore")
    def loadings(self) -> np.ndarray:
        """Shaped (fit, coordinate, term), such that the coefficients are `projections @ loadings`."""
        matrix = self._basis_about_zero()
        if not self.estimable.all():
            matrix[~self.estimable] = 0.0
        matrix[:, :, 1:] *= self.units[: self.n_predictors]
        return frozen(matrix[:, :, 1 - self.intercept :])

    def _basis_about_zero(self) -> np.ndarray:
        """Each column's coordinate, or its remainder if aliased, as multiples of the stored columns."""
        # The fits lie side by side in this copy, so that NumPy's inner loops are long.
        basis = self.geometry[:, BASIS:-1, :-1].transpose(1, 2, 0).copy().transpose(2, 0, 1)
        basis[:, :, 0] = self.geometry[:, ORIGIN, :-1]
        return basis

    @np.errstate(all="ignore")
    def dependencies(self) -> np.ndarray:
        """Shaped (fit, column, column) over the ones and the predictors: what each aliased column rests on.

        An earlier column is marked if, without it, the aliased one would have a remainder above rounding.
        """
        size = self.n_predictors + 1
        marked = np.zeros((len(self), size, size), bool)
        if (aliased := self.status & ALIASED > 0).any():
            fits, some = self.of_groups_with(aliased)
            multiples = some._basis_about_zero()
            estimable = some.estimable
            # How far each multiple moves for a remainder of norm one, as in a standard error.
            leeway = np.hypot.accumulate(np.abs(np.where(estimable[:, :, None], multiples, 0.0)), axis=1)
            noise = some.geometry[:, SLACK, :-1] * np.sqrt(some.centred_sums[:, MEAN, :1])
            is_real = np.abs(multiples) > noise[:, :, None] * leeway
            marked[fits] = is_real & ~estimable[:, :, None] & estimable[:, None, :]
        return marked

    @np.errstate(all="ignore")
    def rounding_floor(self, root: np.ndarray) -> np.ndarray:
        """For a robust covariance's root, the length below which `root @ unit vector` is mostly rounding.

        The scores carry the rounding of the coordinates, in proportion to their size. The residuals
        carry that of the coefficients, which adds up over the rows instead of averaging out.
        """
        growth = self.geometry[:, GROWTH]
        of_scores = growth[:, -2] * np.sqrt(np.maximum(np.einsum("fij,fij->f", root, root), 1.0))
        of_residuals = growth[:, -1] * np.sqrt(self.estimates[:, NOBS])
        return np.where(self.sigma == 0, 0.0, _HALF_ULP * (10**_KEPT_DIGITS * of_scores + 4 * of_residuals))

    # Means and sums of products. Each has the predictors and then the response.

    @lazy
    def centred_sums(self) -> np.ndarray:
        return self._table_from(find_centred_sums, CROSS)

    @property
    def means(self) -> np.ndarray:
        return self.centred_sums[:, MEAN, 1:]

    @property
    def norms(self) -> np.ndarray:
        """The roots of the sums of squares about the means, or about zero without an intercept."""
        return self.centred_sums[:, NORM, 1:]

    @property
    def cross_products(self) -> np.ndarray:
        """The sums of products about the means, shaped (fit, variable, variable)."""
        return self.centred_sums[:, CROSS + 1 :, 1:]

    def _table_from(self, kernel: Entry, named_rows: int) -> np.ndarray:
        columns = self.n_predictors + 2
        rows = named_rows + columns
        flat, _ = run_solver(kernel, self.states, self.intercept, rows * columns)
        return frozen(flat.reshape(-1, rows, columns))
