"""`Result`: everything that a `Fit` holds, and the statistics that several of its views share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fastreg.data.adapters import UserData
from fastreg.data.frame import Frame
from fastreg.engine.solution import Solution, frozen
from fastreg.fitting.effects import Effects
from fastreg.fitting.forgetting import Forgetting, refuse_rows
from fastreg.fitting.passes import Rows, no_rows
from fastreg.formula.chunk import Chunk
from fastreg.formula.model import Model
from fastreg.inference import classical, covariance, distributions
from fastreg.inference.covariance import Robust
from fastreg.inference.wald import Restrictions, wald
from fastreg.lazy import lazy
from fastreg.results import baselines, term_names
from fastreg.results.batch import Batch
from fastreg.results.status import Status

BlockWork = Callable[
    ["Result", Frame], Sequence[np.ndarray]
]  # from some responses' fits, arrays (row, response)


@dataclass(eq=False)
class Result:
    """Arrays are flat, with one row for each fit."""

    model: Model
    batch: Batch
    solution: Solution
    count_rows: Callable[[], np.ndarray]  # at each position of the leading axis, used or not
    rows: Rows = no_rows
    robust: Robust | None = None
    filled: np.ndarray | None = None  # the fits that a fill value touches, whose states are void
    ranges: Mapping[str, np.ndarray] = field(default_factory=dict)  # of the model's hidden columns
    effects: Effects | None = None
    forgetting: Forgetting | None = None
    resistant: str | None = None  # the method, for a fit from `rlm`
    # For a lazy cube: so many quantities from work on its blocks, as a Dask array (quantity, row, response)
    lazily: Callable[[BlockWork, int], UserData] | None = None

    def need_least_squares(self, purpose: str) -> None:
        if self.resistant:
            raise ValueError(
                f"{purpose} rests on sums of squares, which a fit from rlm does not minimise; "
                "test its terms with f_test, find its spikes with augment(), or fit with ols"
            )

    def rows_as_solved(self) -> Iterator[Chunk]:
        """The rows with any fixed effects taken out, for passes over the residuals."""
        if self.forgetting:
            refuse_rows()
        return self.rows() if self.effects is None else map(self.effects.taken_from, self.rows())

    @property
    def pooled(self) -> Solution:
        """The solution whose means, sums and ranges are those of the rows as they came."""
        return self.solution if self.effects is None else self.effects.within.pooled

    def find_terms(self, name: str | int) -> list[int]:
        return term_names.find_terms(self.model, name)

    def find_term(self, name: str | int) -> int:
        return term_names.find_term(self.model, name)

    @lazy
    def rebased(self) -> baselines.Rebased:
        """A fit on its own has its levels from its own rows, and is then as R's."""
        shares_terms = self.model.levels and (
            self.batch.shape or self.batch.chosen or self.model.parsed.several_responses
        )
        return baselines.rebased(self.model, self.solution) if shares_terms else []

    def meaningful(self, by_term: np.ndarray) -> np.ndarray:
        """With NaN for the coefficients that lack their baseline."""
        for _, mask in self.rebased if self.model.levels else ():
            by_term = frozen(np.where(mask, np.nan, by_term))
        return by_term

    @lazy
    def sizes(self) -> np.ndarray:
        return self.count_rows()

    @property
    def nobs(self) -> np.ndarray:
        return self.solution.nobs if self.forgetting is None else frozen(self.forgetting.nobs)

    @property
    def n_dropped(self) -> np.ndarray:
        return np.repeat(self.sizes, self.batch.n_responses) - self.nobs

    @lazy
    def status(self) -> np.ndarray:
        status = self.solution.status
        if self.robust is not None:
            lost = (np.isnan(self.bse) & ~np.isnan(self.meaningful(self.solution.errors))).any(axis=1)
            status = np.where(lost, status | Status.NO_SE.value, status)
        if self.filled is not None:
            status = np.where(self.filled, np.int32(Status.FILL_VALUE), status)
        return frozen(status)

    @property
    def df(self) -> np.ndarray:
        """The degrees of freedom for t and F."""
        return self.solution.df_resid if self.robust is None else self.robust.df

    @property
    def params(self) -> np.ndarray:
        return self._meaningful_params if self.model.levels else self.solution.params

    @lazy
    def _meaningful_params(self) -> np.ndarray:
        return self.meaningful(self.solution.params)

    @property
    def bse(self) -> np.ndarray:
        return self._derived_errors if self.robust or self.model.levels else self.solution.errors

    @lazy
    def _derived_errors(self) -> np.ndarray:
        if self.robust is None:
            return self.meaningful(self.solution.errors)
        return self.meaningful(frozen(covariance.errors(self.solution, self.robust)))

    @property
    @classical.quietly
    def tvalues(self) -> np.ndarray:
        return np.where(classical.rounding_noise(self.solution), np.nan, self.params / self.bse)

    @lazy
    def pvalues(self) -> np.ndarray:
        return frozen(distributions.t_pvalue(self.tvalues, self.df[:, None]))

    def interval(
        self, alpha: float, terms: Sequence[int] | slice = slice(None), alternative: str = "two-sided"
    ) -> tuple[np.ndarray, np.ndarray]:
        critical = distributions.t_critical(self.df, distributions.tail_of(alpha, alternative))
        return distributions.interval(
            self.params[:, terms], critical[:, None] * self.bse[:, terms], alternative
        )

    def covariance(self) -> np.ndarray:
        matrices = covariance.covariance(self.solution, self.robust)
        lacking = np.isnan(self.bse)
        return np.where(lacking[:, :, None] | lacking[:, None, :], np.nan, matrices)

    @lazy
    def fvalue(self) -> np.ndarray:
        if self.robust is None:
            return self.solution.fvalue
        slopes = list(range(self.model.intercept, len(self.model.terms)))
        hypothesis = Restrictions.of_terms(len(self.model.terms), slopes)
        return frozen(wald(self.solution, self.robust, hypothesis)[0])

    @lazy
    def f_pvalue(self) -> np.ndarray:
        return frozen(distributions.f_pvalue(self.fvalue, self.solution.df_model, self.df))

    @lazy
    def llf(self) -> np.ndarray:
        if self.forgetting:  # weights for age are no variances, so they define no likelihood
            return frozen(np.full(len(self.solution), np.nan))
        if self.resistant:  # it assumes no distribution
            return frozen(np.full(len(self.solution), np.nan))
        return frozen(classical.log_likelihood(self.solution, self.model.weights is not None))

    @property
    def aic(self) -> np.ndarray:
        return 2 * self.solution.rank - 2 * self.llf

    @property
    @classical.quietly
    def bic(self) -> np.ndarray:
        return np.log(self.nobs) * self.solution.rank - 2 * self.llf

    def scalars(self) -> dict[str, np.ndarray]:
        solution = self.solution
        return {
            "df_model": solution.df_model,
            "df_resid": solution.df_resid,
            "rsquared": solution.rsquared,
            "rsquared_adj": classical.rsquared_adj(solution),
            **({"rsquared_within": classical.rsquared_within(solution)} if self.effects else {}),
            "sigma": solution.sigma,
            "fvalue": self.fvalue,
            "f_pvalue": self.f_pvalue,
            "llf": self.llf,
            "aic": self.aic,
            "bic": self.bic,
        }
