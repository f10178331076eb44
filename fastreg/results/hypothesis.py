"""`Test`, and the tests of a fit's coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from fastreg.data.adapters import UserData
from fastreg.inference import classical, distributions, wald
from fastreg.inference.wald import Combination
from fastreg.results import datasets, formatting, restrictions, tables
from fastreg.results.batch import Batch
from fastreg.results.formatting import Text, number, printable
from fastreg.results.result import Result

if TYPE_CHECKING:
    import xarray as xr

_COLUMNS = {
    "estimate": "estimate", "statistic": "statistic", "df_num": "df_num", "df": "df", "pvalue": "p_value",
    "lower": "conf_low", "upper": "conf_high",
}  # fmt: skip
_T_FIELDS = ("estimate", "statistic", "df", "pvalue", "lower", "upper")
_F_FIELDS = ("statistic", "df_num", "df", "pvalue")
_RELATIONS = {"two-sided": "not equal to", "greater": "greater than", "less": "less than"}
_MOST_SHOWN = 10


@dataclass(frozen=True, repr=False, eq=False)
class Test:
    """A hypothesis test for one fit or a batch; each statistic has the batch's shape.

    An F test has no estimate or interval. Its `df` is the denominator's, and `df_num` the numerator's.
    """

    __test__ = False  # so that pytest does not collect it

    estimate: np.ndarray
    statistic: np.ndarray
    df: np.ndarray
    pvalue: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    df_num: np.ndarray | None
    alpha: float
    method: str
    subject: str
    hypothesis: str
    _batch: Batch

    @property
    def groups(self) -> np.ndarray | None:
        return self._batch.groups

    @property
    def _fields(self) -> tuple[str, ...]:
        return _T_FIELDS if self.df_num is None else _F_FIELDS

    def _columns(self, adjust: str | None) -> dict[str, np.ndarray]:
        columns = {name: np.array(getattr(self, name)).ravel() for name in self._fields}
        if adjust is not None:
            adjusted = distributions.adjust_pvalues(columns["pvalue"][:, None], str(adjust).lower())
            columns["p_adjusted"] = adjusted.ravel()
        return columns

    def tidy(self, adjust: str | None = None) -> tables.Table:
        """A row for each test. `adjust` ("bh", "holm", "bonferroni") adds `p_adjusted`."""
        columns = {_COLUMNS.get(name, name): values for name, values in self._columns(adjust).items()}
        return tables.per_fit(self._batch, columns)

    def to_xarray(self, adjust: str | None = None) -> "xr.Dataset":
        """The statistics as a labelled `xarray.Dataset`. `adjust` is as for `tidy`."""
        return datasets.of_batch(self._batch, self._columns(adjust))

    def __repr__(self) -> str:
        lines = ["", f"\t{self.method}", "", f"data:  {printable(self.subject, 200)}"]
        alternative = f"alternative hypothesis: {printable(self.hypothesis, 200)}"
        if self._batch.shape:
            return "\n".join([*lines, alternative, *self._batch_lines()])
        pvalue = formatting.pvalues([float(self.pvalue)], 4)[0]
        pvalue = f"p-value {pvalue}" if pvalue[0] == "<" else f"p-value = {pvalue}"
        statistic = number(float(self.statistic), 5)
        df = number(round(float(self.df), 2), 12)
        if self.df_num is not None:
            degrees = f"num df = {number(float(self.df_num), 9)}, denom df = {df}"
            return "\n".join([*lines, f"F = {statistic}, {degrees}, {pvalue}", alternative])
        lines += [f"t = {statistic}, df = {df}, {pvalue}", alternative]
        lines += [f"{100 * (1 - self.alpha):g} percent confidence interval:"]
        lines += [" " + " ".join(formatting.numbers([float(self.lower), float(self.upper)], 7))]
        return "\n".join([*lines, "sample estimate:", " " + number(float(self.estimate), 7)])

    def _batch_lines(self) -> list[str]:
        count = self._batch.size
        shown = np.arange(min(count, _MOST_SHOWN))
        columns = [["", *self._batch.names(shown)]]
        for name in self._fields:
            spell = formatting.pvalues if name == "pvalue" else formatting.numbers
            columns.append([f" {name}", *spell(np.ravel(getattr(self, name))[shown])])
        significant = np.count_nonzero(self.pvalue < self.alpha)
        lines = [f"{count:,} tests, {significant:,} with p < {self.alpha:g}", *formatting.grid(columns)]
        if count > len(shown):
            lines.append(f"and {count - len(shown):,} more; see tidy()")
        return lines

    def _repr_html_(self) -> str:
        return Text(repr(self))._repr_html_()


def make_test(
    batch: Batch,
    fields: Sequence[np.ndarray],
    method: str,
    subject: str,
    hypothesis: str,
    alpha: float = 0.05,
    df_num: np.ndarray | None = None,
) -> Test:
    """From flat arrays of the estimate, statistic, df, p-value and limits."""
    estimate, statistic, df, pvalue, lower, upper = map(batch.shaped, fields)
    df_num = None if df_num is None else batch.shaped(df_num)
    return Test(
        estimate, statistic, df, pvalue, lower, upper, df_num, alpha, method, subject, hypothesis, batch
    )


def hypothesis_of(quantity: str, alternative: str, value: ArrayLike) -> str:
    stated = number(np.asarray(value).item(), 7) if np.ndim(value) == 0 else "the given values"
    return f"true {quantity} is {_RELATIONS[alternative]} {stated}"


def _for_each_fit(batch: Batch, value: UserData) -> np.ndarray:
    problem = f"value must be a number, or an array of the batch's shape {batch.shape}"
    if value is None:  # which NumPy would read as NaN
        raise ValueError(problem)
    try:
        numbers: np.ndarray = np.ma.filled(np.ma.asarray(value, float), np.nan)
        values = np.broadcast_to(numbers, batch.shape).ravel()
    except (ValueError, TypeError):
        raise ValueError(problem) from None
    batch.check_labels("value", value, len(batch.shape))
    return values


@classical.quietly
def _coefficient(result: Result, place: int, values: np.ndarray) -> Combination:
    """From the numbers that the fit shows, so that both agree to the bit."""
    estimate, error = result.params[:, place], result.bse[:, place]
    statistic = (estimate - values) / error
    # An exact fit has no error, and its coefficient differs from the true one by rounding alone.
    statistic[(error == 0) & np.isclose(estimate, values, 1e-12, 0)] = np.nan
    statistic[(values == 0) & np.isnan(result.tvalues[:, place])] = np.nan
    return Combination(estimate, error, statistic)


@classical.quietly
def t_test(result: Result, term: UserData, value: ArrayLike, alternative: str, alpha: float) -> Test:
    """The estimate of an equation is that of its terms. An expression's includes its constant."""
    tail = distributions.tail_of(alpha, alternative)
    terms = result.model.terms
    statement = restrictions.statement_of(result, term)
    if len(statement.matrix) > 1:
        first = restrictions.combination_in_words(terms, statement.matrix[0])
        raise ValueError(
            f"{term!r:.60} has {len(statement.matrix)} coefficients or equations; "
            f"name one, such as {first!r:.60}, or use f_test"
        )
    (weights,), (constant,), (is_open,) = statement
    if not weights.any():
        raise ValueError("the hypothesis says nothing about any coefficient")
    values = _for_each_fit(result.batch, value)
    statement.check_takes(values)
    quantity = restrictions.combination_in_words(terms, weights)
    if np.count_nonzero(weights) == 1 and weights.sum() == 1:
        found = _coefficient(result, int(np.argmax(weights)), values - constant)
        quantity = f"coefficient of {quantity}"
        method = "t test of a coefficient"
    else:
        found = wald.combination(result.solution, result.robust, weights, values - constant, result.rebased)
        method = "t test of a combination of coefficients"
    estimate = found.estimate
    if is_open and constant:
        estimate = estimate + constant
        quantity += f" {'+' if constant > 0 else '-'} {number(abs(constant), 7)}"
    margin = distributions.t_critical(result.df, tail) * found.error
    pvalue = distributions.t_pvalue(found.statistic, result.df, alternative)
    lower, upper = distributions.interval(estimate, margin, alternative)
    fields = estimate, found.statistic, result.df, pvalue, lower, upper
    hypothesis = hypothesis_of(quantity, alternative, value if is_open else -constant)
    return make_test(result.batch, fields, method, result.short_formula, hypothesis, alpha)


def f_test(result: Result, terms: UserData, value: ArrayLike) -> Test:
    stated = restrictions.statement_of(result, terms).with_values(value)
    statistic, count = wald.wald(result.solution, result.robust, stated.independent(), result.rebased)
    pvalue = distributions.f_pvalue(statistic, count, result.df)
    nothing = np.full(len(count), np.nan)
    fields = nothing, statistic, result.df, pvalue, nothing, nothing
    hypothesis = restrictions.in_words(result.model.terms, stated)
    return make_test(
        result.batch, fields, "F test of coefficients", result.short_formula, hypothesis, df_num=count
    )
