"""Everything that a `Fit` holds, and the statistics that several of its views share. Arrays are flat."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastreg.engine.solution import Solution
from fastreg.engine.states import States
from fastreg.errors import unknown
from fastreg.inference import classical, covariance, distributions
from fastreg.inference.covariance import Robust
from fastreg.inputs.recipe import Recipe
from fastreg.lazy import lazy
from fastreg.results.batch import Batch
from fastreg.results.rows import Rows, narrowed, no_rows


def _frozen(values: np.ndarray) -> np.ndarray:
    values.setflags(write=False)
    return values


class Core:
    def __init__(
        self,
        recipe: Recipe,
        batch: Batch,
        solution: Solution,
        sizes: np.ndarray | Callable[[], np.ndarray],
        rows: Rows = no_rows,
        robust: Robust | None = None,
    ) -> None:
        self.recipe, self.batch, self.solution = recipe, batch, solution
        self._sizes, self.rows, self.robust = sizes, rows, robust

    def select(self, label: Any) -> "Core":
        batch, group, responses, fits = self.batch.select(label)
        recipe, sizes = (
            (self.recipe, self.sizes) if group is None else (self.recipe.of_group(group), self.sizes[[group]])
        )
        rows, robust = narrowed(self.rows, group, responses), self.robust and self.robust.take(fits)
        # Finding one window's sums from its rows is quicker than finding all windows' again.
        states = (
            partial(_window_states, rows) if self.batch.windows and not self.solution.has_states else None
        )
        return Core(recipe, batch, self.solution.take(fits, responses, states), sizes, rows, robust)

    def find_terms(self, name: str | int) -> list[int]:
        """The coefficients that a position, a coefficient's name or a factor's name stands for."""
        terms, start = self.recipe.terms, int(self.recipe.intercept)
        if isinstance(name, int | np.integer):
            if not -len(terms) <= name < len(terms):
                raise ValueError(f"there is no term {name}; the model has {len(terms)}")
            return [int(name) % len(terms)]
        known = {term: [place] for place, term in enumerate(terms)}
        for label, width in self.recipe.spans:
            known.setdefault(label, list(range(start, start + width)))
            start += width
        matches = [name] if name in known else [term for term in known if _bare(term) == _bare(str(name))]
        if len(matches) != 1:
            raise ValueError(unknown("term", name, known))
        return known[matches[0]]

    def find_term(self, name: str | int) -> int:
        places = self.find_terms(name)
        if len(places) > 1:
            raise ValueError(
                f"{name!r} has {len(places)} coefficients; name one, "
                f"such as {self.recipe.terms[places[0]]!r}, or use f_test"
            )
        return places[0]

    @lazy
    def sizes(self) -> np.ndarray:
        """The rows in each group, used or not."""
        return self._sizes() if callable(self._sizes) else self._sizes

    @lazy
    def nobs(self) -> np.ndarray:
        return _frozen(self.solution.nobs)

    @lazy
    def status(self) -> np.ndarray:
        return _frozen(self.solution.status)

    @property
    def n_dropped(self) -> np.ndarray:
        return np.repeat(self.sizes, self.batch.n_responses) - self.nobs

    @property
    def df(self) -> np.ndarray:
        """The degrees of freedom for t and F."""
        return self.solution.df_resid if self.robust is None else self.robust.df

    @lazy
    def bse(self) -> np.ndarray:
        if self.robust is None:
            return self.solution.errors
        return _frozen(covariance.errors(self.solution, self.robust))

    @property
    @classical.quietly
    def tvalues(self) -> np.ndarray:
        return np.where(classical.rounding_noise(self.solution), np.nan, self.solution.params / self.bse)

    @lazy
    def pvalues(self) -> np.ndarray:
        return _frozen(distributions.t_pvalue(self.tvalues, self.df[:, None]))

    def limits(
        self, alpha: float, terms: Sequence[int] | slice = slice(None), alternative: str = "two-sided"
    ) -> tuple[np.ndarray, np.ndarray]:
        critical = distributions.t_critical(self.df, distributions.tail_of(alpha, alternative))
        return distributions.interval(
            self.solution.params[:, terms], critical[:, None] * self.bse[:, terms], alternative
        )

    @lazy
    def fvalue(self) -> np.ndarray:
        if self.robust is None:
            return self.solution.fvalue
        slopes = list(range(self.recipe.intercept, len(self.recipe.terms)))
        return _frozen(covariance.wald(self.solution, self.robust, slopes)[0])

    @lazy
    def f_pvalue(self) -> np.ndarray:
        return _frozen(distributions.f_pvalue(self.fvalue, self.solution.df_model, self.df))

    @lazy
    def llf(self) -> np.ndarray:
        return _frozen(classical.log_likelihood(self.solution, self.recipe.weights is not None))

    @property
    def aic(self) -> np.ndarray:
        return 2 * self.solution.rank - 2 * self.llf

    @property
    @classical.quietly
    def bic(self) -> np.ndarray:
        return np.log(self.nobs) * self.solution.rank - 2 * self.llf

    def scalars(self) -> dict[str, np.ndarray]:
        estimates = self.solution
        return {
            "df_model": self.solution.df_model,
            "df_resid": self.solution.df_resid,
            "rsquared": estimates.rsquared,
            "rsquared_adj": classical.rsquared_adj(self.solution),
            "sigma": estimates.sigma,
            **{name: getattr(self, name) for name in ("fvalue", "f_pvalue", "llf", "aic", "bic")},
        }


def _window_states(rows: Rows) -> States:
    chunk = next(rows()).chunk
    return States.of(chunk.design, chunk.keys.grouping)


def _bare(term: str) -> str:
    return "".join(term.split()).replace("`", "").replace("**", "^")
