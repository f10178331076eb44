"""`Fit`: the public face of one fit or millions. Its members hand over to the modules beside it."""

import os
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from fastreg.inference import classical, covariance
from fastreg.inference.classical import Sums
from fastreg.results import hypothesis, nesting, prediction, rowwise, storage, summary, tables
from fastreg.results.core import Core
from fastreg.results.formatting import Text
from fastreg.results.hypothesis import Test
from fastreg.results.prediction import Interval


def _statistic(get: Any, doc: str) -> Any:
    """A batch-shaped property, from the name of a `Core` attribute or a function of the solution."""
    if isinstance(get, str):
        return property(lambda fit: fit._core.batch.shaped(getattr(fit._core, get)), doc=doc)
    return property(lambda fit: fit._core.batch.shaped(get(fit._core.solution)), doc=doc)


class Fit:
    """The result of `ols`, `rolling` or `Accumulator.fit`.

    Statistics have the batch's `shape`, with a last axis of terms where they have one.
    """

    __slots__ = ("__weakref__", "_core")

    def __init__(self, core: Core) -> None:
        self._core = core

    @property
    def shape(self) -> tuple[int, ...]:
        """`()` for one fit; else an axis of groups or windows, if any, then those of the responses."""
        return self._core.batch.shape

    @property
    def terms(self) -> list[str]:
        """The names of the coefficients, with "Intercept" first."""
        return self._core.recipe.terms

    @property
    def groups(self) -> np.ndarray | None:
        """The group labels, ascending with a null last; tuples for several keys."""
        labels = self._core.batch.group_labels
        return None if labels is None else labels.copy()

    @property
    def responses(self) -> list[Any]:
        """The response labels; for several axes of responses, an array of labels for each."""
        batch = self._core.batch
        if len(batch.axes) > 1:
            return [axis.labels.copy() for axis in batch.axes]
        return batch.axes[0].labels.tolist() if batch.axes else [batch.response]

    @property
    def rows(self) -> np.ndarray | None:
        """For a rolling fit, the input row at which each window ends."""
        windows = self._core.batch.windows
        return windows.rows.copy() if windows else None

    @property
    def cov_type(self) -> str:
        """The kind of standard errors."""
        return self._core.robust.kind if self._core.robust else "nonrobust"

    def __getitem__(self, label: Any) -> "Fit":
        """Select along the first batch axis: a group or response by label, or a window by position.

        A tuple is a group's several keys, or else a label for each of the first few axes.
        """
        batch = self._core.batch
        steps = (
            label
            if isinstance(label, tuple)
            and (batch.windows or len(batch.key_names) < 2)
            and len(batch.shape) > 1
            else (label,)
        )
        return Fit(reduce(Core.select, steps, self._core))

    __iter__ = None  # Python would otherwise iterate by trying the labels 0, 1, 2, ...

    params = _statistic(lambda solution: solution.params, "The coefficients; NaN where aliased.")
    bse = _statistic("bse", "Their standard errors, of the kind that `cov_type` names.")
    tvalues = _statistic("tvalues", "Each coefficient over its standard error.")
    pvalues = _statistic("pvalues", "Two-sided p-values from the t distribution.")
    rsquared = _statistic(lambda solution: solution.rsquared, "R²; about zero without an intercept.")
    rsquared_adj = _statistic(classical.rsquared_adj, "R² adjusted for the degrees of freedom.")
    sigma = _statistic(lambda solution: solution.sigma, "The residual standard error.")
    fvalue = _statistic("fvalue", "F for all slopes being zero; a Wald statistic with robust errors.")
    f_pvalue = _statistic("f_pvalue", "The p-value of `fvalue`.")
    nobs = _statistic("nobs", "The rows used.")
    n_dropped = _statistic("n_dropped", "The rows left out for a missing value or a weight of zero.")
    df_model = _statistic(lambda solution: solution.df_model, "The estimable terms other than the intercept.")
    df_resid = _statistic(lambda solution: solution.df_resid, "`nobs` less the estimable terms.")
    llf = _statistic("llf", "The Gaussian log-likelihood.")
    aic = _statistic("aic", "Akaike's criterion as in statsmodels; R's is larger by 2.")
    bic = _statistic("bic", "Schwarz's criterion as in statsmodels; R's is larger by log(nobs).")
    vif = _statistic(classical.vif, "Variance inflation factors; NaN for the intercept.")
    status = _statistic("status", "`Status` flags; 0 for a healthy fit.")

    @property
    def sums(self) -> Sums:
        """The sums of squares and products in textbook notation."""
        sums = classical.sums(self._core.solution)
        if getattr(self._core.recipe, "flat", False):
            sums = sums._replace(mean_x=sums.mean_x[:, 0], sxx=sums.sxx[:, 0, 0], sxy=sums.sxy[:, 0])
        return Sums(*map(self._core.batch.shaped, sums))

    @property
    def ssr(self) -> Any:
        raise AttributeError(
            "'ssr' is ambiguous: statsmodels' ssr (sum of squared residuals) is fit.sums.sse, "
            "and the textbook's SSR (regression sum of squares) is fit.sums.ssr"
        )

    def conf_int(self, alpha: float = 0.05) -> np.ndarray:
        """Confidence limits of the coefficients, with a last axis of lower and upper."""
        return self._core.batch.shaped(np.stack(self._core.limits(alpha), axis=-1))

    def cov_params(self) -> np.ndarray:
        """The covariance matrix of the coefficients."""
        return self._core.batch.shaped(covariance.covariance(self._core.solution, self._core.robust))

    @property
    def resid(self) -> np.ndarray:
        """Residuals in the input's order, with NaN at dropped rows. This rereads the input."""
        return rowwise.rows_first(self._core, rowwise.own_rows(self._core, "resid").values[0])

    @property
    def fittedvalues(self) -> np.ndarray:
        """Fitted values in the input's order, with NaN at dropped rows. This rereads the input."""
        return rowwise.rows_first(self._core, rowwise.own_rows(self._core, "fitted").values[0])

    def predict(self, new: Any = None, *, by: Any = None, on: Any = None) -> np.ndarray:
        """Predict new rows, or the fitted ones, each from its own group's model.

        Columns are matched by name. For a model made from arrays, pass the keys in `by` and any times in
        `on`. A rolling fit predicts each row from the latest window that ends before it.
        """
        return prediction.predict(self._core, new, by, on)

    def predict_interval(
        self,
        new: Any = None,
        kind: str = "confidence",
        alpha: float = 0.05,
        *,
        weights: Any = 1.0,
        by: Any = None,
        on: Any = None,
    ) -> Interval:
        """Limits for the mean response ("confidence") or a new observation of some weight ("prediction")."""
        return prediction.predict_interval(self._core, new, kind, alpha, weights, by, on)

    def t_test(
        self, term: str | int, value: Any = 0, alternative: str = "two-sided", alpha: float = 0.05
    ) -> Test:
        """Test one coefficient against a value. `alternative` may also be "greater" or "less"."""
        return hypothesis.t_test(self._core, term, value, alternative, alpha)

    def f_test(self, terms: str | Sequence[str | int]) -> Test:
        """Test that several coefficients are all zero. A factor's name stands for all of its own."""
        return hypothesis.f_test(self._core, terms)

    def anova(self) -> Any:
        """The sequential analysis of variance, as R's. It assumes classical errors."""
        return tables.sequential_anova(self._core)

    def tidy(self, alpha: float = 0.05, adjust: str | None = None) -> Any:
        """A row for each coefficient. `adjust` ("bh", "holm", "bonferroni") works across the batch."""
        return tables.tidy(self._core, alpha, adjust)

    def glance(self) -> Any:
        """A row for each fit, with its counts, status and scalar statistics."""
        return tables.glance(self._core)

    def augment(self) -> Any:
        """A row for each input row and response, with its residuals, leverage and Cook's distance."""
        return tables.augment(self._core)

    def diagnose(self) -> Any:
        """A row for each fit, with checks of linearity, normality, equal variance and independence."""
        return tables.diagnose(self._core)

    def to_xarray(self) -> Any:
        """The estimates and statistics as a labelled `xarray.Dataset`."""
        return tables.to_xarray(self._core)

    def summary(self) -> Text:
        """R's summary for one fit; for a batch, an overview with the flagged fits."""
        return summary.summary(self._core)

    def plot(self) -> Any:
        """R's four residual panels, for one fit."""
        from fastreg.results.plots import residuals

        return residuals.panels(self._core)

    def plot_line(self, alpha: float = 0.05) -> Any:
        """The points, the fitted line and both bands, for one fit on one variable."""
        from fastreg.results.plots import line

        return line.fitted_line(self._core, alpha)

    def plot_coef(self, term: str | int | None = None, alpha: float = 0.05, *, group: Any = None) -> Any:
        """A coefficient across a batch: by group, over time (of one `group`, if given), or as a map."""
        from fastreg.results.plots import coefficients

        return coefficients.across_batch(self._core, term, alpha, group)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its rows, for `fastreg.load`."""
        storage.write(path, storage.pack_fit(self._core))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (storage.pack_fit(self._core),)

    def __repr__(self) -> str:
        return str(summary.brief(self._core))

    def _repr_html_(self) -> str:
        return summary.brief(self._core)._repr_html_()


def _restore(packed: storage.Packed) -> Fit:
    return Fit(storage.unpack_fit(packed))


def anova(first: Fit, second: Fit) -> Any:
    """Compare two nested fits of the same rows, in either order: a row for each fit of the batch."""
    if not (isinstance(first, Fit) and isinstance(second, Fit)):
        raise TypeError("anova compares two fits; for one fit's table, use fit.anova()")
    return nesting.compare_nested(first._core, second._core)
