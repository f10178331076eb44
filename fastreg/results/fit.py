"""`Fit`: the public face of one fit or millions. Its members hand over to the modules beside it."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastreg.data.adapters import UserData
from fastreg.inference.classical import Sums
from fastreg.results import (
    agreement,
    archive,
    breaks,
    datasets,
    effects,
    hypothesis,
    latest,
    migration,
    nesting,
    row_arrays,
    scoring,
    selection,
    spelling,
    storage,
    subsets,
    summary,
    tables,
)
from fastreg.results.formatting import Text
from fastreg.results.hypothesis import Test
from fastreg.results.prediction import Interval
from fastreg.results.result import Result
from fastreg.results.tables import Table
from fastreg.results.term_names import COVARIANCES, LIMITS, by_term

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from fastreg.results.plots.canvas import AxesLike

Floats = NDArray[np.float64]


class Fit:
    """The result of `ols`, `rlm`, `rolling` or `Accumulator.fit`.

    Statistics have the batch's `shape`, and then any axes of terms, which take names, as in `params["x"]`.
    For xarray input, residuals, fitted values and predictions are `DataArray`s, lazy if the input is.
    """

    __slots__ = ("__weakref__", "_result", "_shaped")

    def __init__(self, result: Result) -> None:
        self._result = result
        self._shaped = result.batch.shaped

    @property
    def shape(self) -> tuple[int, ...]:
        """`()` for one fit; else an axis of groups or windows, if any, then those of the responses."""
        return self._result.batch.shape

    @property
    def terms(self) -> list[str]:
        """The names of the coefficients, with "Intercept" first."""
        return self._result.model.terms

    @property
    def groups(self) -> np.ndarray | None:
        """The group labels, ascending with a null last; tuples for several keys."""
        return self._result.batch.groups

    @property
    def responses(self) -> list:
        """The response labels; for several axes of responses, an array of labels for each."""
        return self._result.batch.responses

    @property
    def rows(self) -> NDArray[np.int64] | None:
        """For a rolling fit, the input row at which each window ends."""
        return self._result.batch.window_ends

    @property
    def cov_type(self) -> str:
        """The kind of standard errors."""
        return self._result.cov_type

    @property
    def formula(self) -> str:
        """The formula as text; for arrays, one made of their names."""
        return spelling.formula_of(self._result.model, self._result.batch)

    def __getitem__(self, key: UserData) -> "Fit":
        """Select along the first batch axis: a group or response by label, or a window by position.

        A list of those, or a boolean mask, keeps the axis. A tuple is a group's several keys, or else has
        an entry for each of the first few axes.
        """
        return Fit(selection.select(self._result, key))

    def items(self) -> Iterator[tuple[object, "Fit"]]:
        """Each label of the first batch axis, with `fit[label]`."""
        return ((label, Fit(part)) for label, part in selection.items(self._result))

    def latest(self) -> "Fit":
        """Of a rolling fit, each group's last window that is not `EMPTY`, as an ordinary grouped fit."""
        return Fit(latest.latest(self._result))

    __iter__ = None  # Python would otherwise iterate by trying the labels 0, 1, 2, ...

    @property
    def params(self) -> Floats:
        """The coefficients; NaN where aliased."""
        return by_term(self._shaped(self._result.params), self._result.model)

    @property
    def bse(self) -> Floats:
        """Their standard errors, of the kind that `cov_type` names."""
        return by_term(self._shaped(self._result.bse), self._result.model)

    @property
    def tvalues(self) -> Floats:
        """Each coefficient over its standard error."""
        return by_term(self._shaped(self._result.tvalues), self._result.model)

    @property
    def pvalues(self) -> Floats:
        """Two-sided p-values from the t distribution."""
        return by_term(self._shaped(self._result.pvalues), self._result.model)

    @property
    def rsquared(self) -> Floats:
        """R²; about zero without an intercept."""
        return self._shaped(self._result.solution.rsquared)

    @property
    def rsquared_adj(self) -> Floats:
        """R² adjusted for the degrees of freedom."""
        return self._shaped(self._result.rsquared_adj)

    @property
    def rsquared_within(self) -> Floats:
        """With fixed effects, the share that the terms explain of what those leave."""
        return self._shaped(self._result.rsquared_within)

    @property
    def sigma(self) -> Floats:
        """The residual standard error; for `rlm`, the robust scale."""
        return self._shaped(self._result.solution.sigma)

    @property
    def fvalue(self) -> Floats:
        """F for all slopes being zero; a Wald statistic with robust errors."""
        return self._shaped(self._result.fvalue)

    @property
    def f_pvalue(self) -> Floats:
        """The p-value of `fvalue`."""
        return self._shaped(self._result.f_pvalue)

    @property
    def nobs(self) -> NDArray[np.int64]:
        """The rows used."""
        return self._shaped(self._result.nobs)

    @property
    def n_dropped(self) -> NDArray[np.int64]:
        """The rows left out for a missing value, a weight of zero or the `subset`."""
        return self._shaped(self._result.n_dropped)

    @property
    def df_model(self) -> Floats:
        """The estimable terms other than the intercept."""
        return self._shaped(self._result.solution.df_model)

    @property
    def df_resid(self) -> Floats:
        """`nobs` less the estimable terms."""
        return self._shaped(self._result.solution.df_resid)

    @property
    def llf(self) -> Floats:
        """The Gaussian log-likelihood."""
        return self._shaped(self._result.llf)

    @property
    def aic(self) -> Floats:
        """Akaike's criterion as in statsmodels; R's is larger by 2."""
        return self._shaped(self._result.aic)

    @property
    def bic(self) -> Floats:
        """Schwarz's criterion as in statsmodels; R's is larger by log(nobs)."""
        return self._shaped(self._result.bic)

    @property
    def vif(self) -> Floats:
        """Variance inflation factors; NaN for the intercept."""
        return by_term(self._shaped(self._result.vif), self._result.model)

    @property
    def status(self) -> NDArray[np.int32]:
        """`Status` flags; 0 for a healthy fit."""
        return self._shaped(self._result.status)

    @property
    def sums(self) -> Sums:
        """The sums of squares and products in textbook notation."""
        return self._result.shaped_sums()

    @property
    def ssr(self) -> NoReturn:
        raise AttributeError(
            "'ssr' is ambiguous: statsmodels' ssr (sum of squared residuals) is fit.sums.sse, "
            "and the textbook's SSR (regression sum of squares) is fit.sums.ssr"
        )

    @property
    def fit(self) -> NoReturn:
        raise AttributeError("this is the fit already: unlike statsmodels' ols, fastreg's needs no .fit()")

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """Confidence limits of the coefficients, with a last axis of lower and upper."""
        return by_term(self._shaped(self._result.limits(alpha)), self._result.model, LIMITS)

    def cov_params(self) -> Floats:
        """The covariance matrix of the coefficients."""
        return by_term(self._shaped(self._result.covariance()), self._result.model, COVARIANCES)

    @property
    def resid(self) -> Floats:
        """Residuals in the input's order, with NaN at dropped rows. This rereads the input."""
        return row_arrays.of_own_rows(self._result, "resid")

    @property
    def fittedvalues(self) -> Floats:
        """Fitted values in the input's order, with NaN at dropped rows. This rereads the input."""
        return row_arrays.of_own_rows(self._result, "fitted")

    def predict(self, new: UserData = None, *, by: UserData = None, on: UserData = None) -> Floats:
        """Predict new rows, or the fitted ones, each from its own group's model.

        Columns are matched by name. For a model made from arrays, pass the keys in `by` and any times in
        `on`. A rolling fit predicts each row from the latest window that ends before it.
        """
        return row_arrays.predict(self._result, new, by, on)

    def predict_interval(
        self,
        new: UserData = None,
        kind: str = "confidence",
        alpha: float = 0.05,
        *,
        weights: ArrayLike | str | None = None,
        by: UserData = None,
        on: UserData = None,
    ) -> Interval:
        """Limits for the mean response ("confidence") or a new observation ("prediction").

        A weighted model takes the new observations' weights from its column of them, or else from `weights`.
        """
        return row_arrays.predict_interval(self._result, new, kind, alpha, weights, by, on)

    def t_test(
        self, term: UserData, value: ArrayLike = 0, alternative: str = "two-sided", alpha: float = 0.05
    ) -> Test:
        """Test a coefficient, or a combination such as "a - 2 * b", against a value.

        `alternative` may also be "greater" or "less".
        """
        return hypothesis.t_test(self._result, term, value, alternative, alpha)

    def f_test(self, terms: UserData, value: ArrayLike = 0) -> Test:
        """Test a linear hypothesis: equations such as "Intercept = 0, a = b", or a dict of terms and values.

        A list of terms, or each row of a matrix times the coefficients, is tested against `value`.
        A factor's name stands for all of its coefficients.
        """
        return hypothesis.f_test(self._result, terms, value)

    def anova(self, type: int = 1) -> Table:
        """The analysis of variance: sequential as R's, or of type 2 as car's. It assumes classical errors."""
        return tables.anova_of(self._result, type)

    def best_subsets(self, max_terms: int | None = None) -> Table:
        """For each fit and number of terms, the sub-model that fits the same rows best.

        A factor is one term, and an interaction needs its margins. Every subset is tried, from the sums.
        """
        return subsets.best_subsets(self._result, max_terms)

    def score(
        self,
        new: UserData,
        y: UserData = None,
        *,
        by: UserData = None,
        on: UserData = None,
        weights: UserData = None,
    ) -> Table:
        """For each fit, the errors of its predictions for new rows that hold the response.

        Errors are predicted less observed. For a model made from arrays, pass the responses in `y`.
        Rows count by `weights`, which by default are the model's column, if the new rows have it.
        """
        return scoring.score(self._result, new, y, by, on, weights)

    def agreement(self, variance_ratio: float = 1, alpha: float = 0.05) -> Table:
        """For `sensor ~ reference`: the bias and RMSE of sensor less reference, and Deming's line.

        `variance_ratio` is the variance of the response's errors over that of the predictor's.
        """
        return agreement.agreement(self._result, variance_ratio, alpha)

    def tidy(self, alpha: float = 0.05, adjust: str | None = None) -> Table:
        """A row for each coefficient. `adjust` ("bh", "holm", "bonferroni") works across the batch."""
        return tables.tidy(self._result, alpha, adjust)

    def coef(self) -> Table:
        """A row for each fit, with a column for each coefficient."""
        return tables.coef(self._result)

    def effects(self) -> Table:
        """A row for each level of each fixed effect. Later effects are relative to their first level."""
        return effects.table(self._result)

    def glance(self) -> Table:
        """A row for each fit, with its counts, status and scalar statistics."""
        return tables.glance(self._result)

    def augment(self) -> Table:
        """A row for each input row and response, with its residuals, leverage and Cook's distance."""
        return tables.augment(self._result)

    def diagnose(self) -> Table:
        """A row for each fit, with checks of linearity, normality, equal variance and independence."""
        return tables.diagnose(self._result)

    def breakpoint(self, trim: float = 0.15) -> Table:
        """A row for each fit: the input row and time that start a new regime, and the sup-F test of it.

        Each regime has at least the share `trim` of the used rows. With AR1 errors, the test allows for them.
        """
        return breaks.table(self._result, trim)

    def to_xarray(self, adjust: str | None = None) -> "xr.Dataset":
        """The estimates and statistics as a labelled `xarray.Dataset`. `adjust` is as for `tidy`."""
        return datasets.of_fit(self._result, adjust)

    def summary(self) -> Text:
        """R's summary for one fit; for a batch, an overview with the flagged fits."""
        return summary.summary(self._result)

    def plot(self, *, ax: "AxesLike" = None) -> "Figure":
        """R's four residual panels, for one fit. In every plot, `ax` gives the axes of each panel."""
        from fastreg.results.plots import residuals

        return residuals.panels(self._result, ax)

    def plot_line(
        self, alpha: float = 0.05, *, identity: bool = False, equation: bool = True, ax: "AxesLike" = None
    ) -> "Figure":
        """The points, the fitted line and both bands, for a model of one variable. Each fit gets a panel.

        `identity` adds the 1:1 line, and `equation` the coefficients, R² and number of rows.
        """
        from fastreg.results.plots import line

        return line.fitted_lines(self._result, alpha, identity, equation, ax)

    def plot_break(self, trim: float = 0.15, *, ax: "AxesLike" = None) -> "Figure":
        """The residuals in time about one fit's `breakpoint`, and for one variable each regime's line."""
        from fastreg.results.plots import regimes

        return regimes.two_regimes(self._result, trim, ax)

    def plot_coef(
        self,
        term: str | int | None = None,
        alpha: float = 0.05,
        *,
        group: object = None,
        ax: "AxesLike" = None,
    ) -> "Figure":
        """A coefficient across a batch: by group, over time (of a `group`, or a list), or as a map."""
        from fastreg.results.plots import coefficients

        return coefficients.across_batch(self._result, term, alpha, group, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its rows, for `fastreg.load`."""
        archive.write(path, storage.pack_fit(self._result))

    def __reduce__(self) -> tuple:
        return _restore, (storage.pack_fit(self._result),)

    def __repr__(self) -> str:
        return str(summary.brief(self._result))

    def _repr_html_(self) -> str:
        return summary.brief(self._result)._repr_html_()


def _restore(packed: archive.Packed) -> Fit:
    return Fit(storage.unpack_fit(migration.upgraded(packed)))


def anova(first: Fit, second: Fit) -> Table:
    """Compare two nested fits of the same rows, in either order: a row for each fit of the batch."""
    if not (isinstance(first, Fit) and isinstance(second, Fit)):
        raise TypeError("anova compares two fits; for one fit's table, use fit.anova()")
    return nesting.compare_nested(first._result, second._result)
