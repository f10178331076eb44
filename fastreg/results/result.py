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
from fastreg.fitting.standard_errors import CLASSICAL
from fastreg.formula.chunk import Chunk
from fastreg.formula.model import Model
from fastreg.inference import classical, covariance, distributions
from fastreg.inference.classical import Sums
from fastreg.inference.covariance import Robust
from fastreg.inference.wald import Restrictions, wald
from fastreg.lazy import lazy
from fastreg.results import baselines, spelling, term_names
from fastreg.results.batch import Batch
from fastreg.results.formatting import printable
from fastreg.results.status import Status
from fastreg.results.term_names import PREDICTOR_PAIRS, PREDICTORS, by_term

# From the fits of some responses and a block of their rows, arrays shaped (row, response)
BlockWork = Callable[["Result", Frame], Sequence[np.ndarray]]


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

    def need_effects(self, purpose: str) -> Effects:
        if self.effects is None:
            raise ValueError(f"{purpose} is for a model with fixed effects, such as 'y ~ x | sensor'")
        return self.effects

    @property
    def short_formula(self) -> str:
        """For messages and headings, where a long one is cut off."""
        left = " + ".join(spelling.left_side(self.model, self.batch)[:20])
        return f"{printable(left)} ~ {printable(self.model.right_side, 200)}"

    @property
    def title(self) -> str:
        return ", ".join([self.short_formula, *map(printable, self.batch.chosen)])

    @property
    def cov_type(self) -> str:
        return self.robust.kind if self.robust else CLASSICAL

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

    def meaningful(self, values: np.ndarray) -> np.ndarray:
        """Values shaped (fit, term), with NaN for the coefficients that lack their baseline."""
        for _, mask in self.rebased if self.model.levels else ():
            values = frozen(np.where(mask, np.nan, values))
        return values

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

    def limits(self, alpha: float) -> np.ndarray:
        """Shaped (fit, term, 2)."""
        return np.stack(self.interval(alpha), axis=-1)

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
        # Weights for age are no variances, and rlm assumes no distribution, so neither has a likelihood.
        if self.forgetting or self.resistant:
            return frozen(np.full(len(self.solution), np.nan))
        return frozen(classical.log_likelihood(self.solution, self.model.weights is not None))

    @property
    def aic(self) -> np.ndarray:
        return 2 * self.solution.rank - 2 * self.llf

    @property
    @classical.quietly
    def bic(self) -> np.ndarray:
        return np.log(self.nobs) * self.solution.rank - 2 * self.llf

    @property
    def rsquared_adj(self) -> np.ndarray:
        return classical.rsquared_adj(self.solution)

    @property
    def rsquared_within(self) -> np.ndarray:
        self.need_effects("rsquared_within")
        return classical.rsquared_within(self.solution)

    @property
    def vif(self) -> np.ndarray:
        return self.meaningful(classical.vif(self.solution))

    def shaped_sums(self) -> Sums:
        self.need_least_squares("sums")
        model = self.model
        sums = classical.sums(self.solution, self.pooled)
        if model.flat:
            sums = sums._replace(mean_x=sums.mean_x[:, 0], sxx=sums.sxx[:, 0, 0], sxy=sums.sxy[:, 0])
            return Sums(*map(self.batch.shaped, sums))
        sums = Sums(*map(self.batch.shaped, sums))
        return sums._replace(
            mean_x=by_term(sums.mean_x, model, PREDICTORS),
            sxx=by_term(sums.sxx, model, PREDICTOR_PAIRS),
            sxy=by_term(sums.sxy, model, PREDICTORS),
        )

    def scalars(self) -> dict[str, np.ndarray]:
        solution = self.solution
        return {
            "df_model": solution.df_model,
            "df_resid": solution.df_resid,
            "rsquared": solution.rsquared,
            "rsquared_adj": self.rsquared_adj,
            **({"rsquared_within": self.rsquared_within} if self.effects else {}),
            "sigma": solution.sigma,
            "fvalue": self.fvalue,
            "f_pvalue": self.f_pvalue,
            "llf": self.llf,
            "aic": self.aic,
            "bic": self.bic,
        }
