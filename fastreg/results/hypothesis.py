"""`Test`, and the tests of a fit's coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastreg.inference import classical, covariance, distributions
from fastreg.results import formatting, tables
from fastreg.results.batch import Batch
from fastreg.results.core import Core
from fastreg.results.formatting import Text, number, printable
from fastreg.results.summary import formula_of

_FIELDS = {
    "estimate": "estimate", "statistic": "statistic", "df": "df", "pvalue": "p_value", "lower": "conf_low",
    "upper": "conf_high",
}  # fmt: skip
_RELATIONS = {"two-sided": "not equal to", "greater": "greater than", "less": "less than"}


class Wording(NamedTuple):
    method: str
    subject: str
    hypothesis: str


@dataclass(frozen=True, repr=False, eq=False)
class Test:
    """A hypothesis test for one fit or a batch; each statistic has the batch's shape.

    An F test has no estimate or interval. Its `df` is the denominator's, and `df_num` the numerator's.
    """

    __test__ = False  # so that pytest does not collect it

    estimate: Any
    statistic: Any
    df: Any
    pvalue: Any
    lower: Any
    upper: Any
    df_num: Any
    alpha: float
    _wording: Wording
    _batch: Batch

    @property
    def groups(self) -> np.ndarray | None:
        return self._batch.group_labels

    def tidy(self, adjust: str | None = None) -> Any:
        """A row for each test. `adjust` ("bh", "holm", "bonferroni") adds `p_adjusted`."""
        columns = {column: np.array(getattr(self, name)) for name, column in _FIELDS.items()}
        if self.df_num is not None:
            columns = {
                "statistic": columns["statistic"],
                "df_num": np.array(self.df_num),
                "df": columns["df"],
                "p_value": columns["p_value"],
            }
        if adjust is not None:
            columns["p_adjusted"] = distributions.adjust_pvalues(
                np.reshape(self.pvalue, (-1, 1)), str(adjust).lower()
            )
        return tables.per_fit(self._batch, columns)

    def __repr__(self) -> str:
        lines = ["", f"\t{self._wording.method}", "", f"data:  {printable(self._wording.subject, 200)}"]
        alternative = f"alternative hypothesis: {printable(self._wording.hypothesis, 200)}"
        if self._batch.shape:
            return "\n".join([*lines, alternative, *self._batch_lines()])
        pvalue = formatting.pvalues([self.pvalue], 4)[0]
        pvalue = f"p-value {pvalue}" if pvalue[0] == "<" else f"p-value = {pvalue}"
        if self.df_num is not None:
            degrees = f"num df = {number(self.df_num, 9)}, denom df = {number(round(self.df, 2), 12)}"
            return "\n".join([*lines, f"F = {number(self.statistic, 5)}, {degrees}, {pvalue}", alternative])
        lines += [
            f"t = {number(self.statistic, 5)}, df = {number(round(self.df, 2), 12)}, {pvalue}",
            alternative,
        ]
        lines += [
            f"{100 * (1 - self.alpha):g} percent confidence interval:",
            " " + " ".join(formatting.numbers([self.lower, self.upper], 7)),
        ]
        return "\n".join([*lines, "sample estimate:", " " + number(self.estimate, 7)])

    def _batch_lines(self) -> list[str]:
        count = np.size(self.pvalue)
        shown = np.arange(min(count, 10))
        columns = [["", *self._batch.names(shown)]]
        for name in _FIELDS if self.df_num is None else ("statistic", "df_num", "df", "pvalue"):
            values = np.ravel(getattr(self, name))[shown]
            columns.append(
                [
                    f" {name}",
                    *(formatting.pvalues(values) if name == "pvalue" else formatting.numbers(values)),
                ]
            )
        tally = f"{count:,} tests, {np.count_nonzero(self.pvalue < self.alpha):,} with p < {self.alpha:g}"
        return [
            tally,
            *formatting.grid(columns),
            *[f"and {count - len(shown):,} more; see tidy()"] * (count > len(shown)),
        ]

    def _repr_html_(self) -> str:
        return Text(repr(self))._repr_html_()


def make_test(
    batch: Batch,
    fields: Sequence[np.ndarray],
    wording: Wording,
    alpha: float,
    df_num: np.ndarray | None = None,
) -> Test:
    """From flat arrays of the estimate, statistic, df, p-value and limits."""
    shaped = {name: batch.shaped(values) for name, values in zip(_FIELDS, fields, strict=True)}
    return Test(
        **shaped,
        df_num=None if df_num is None else batch.shaped(df_num),
        alpha=alpha,
        _wording=wording,
        _batch=batch,
    )


def hypothesis_of(quantity: str, alternative: str, value: Any) -> str:
    stated = number(value, 7) if np.ndim(value) == 0 else "the given values"
    return f"true {quantity} is {_RELATIONS[alternative]} {stated}"


@classical.quietly
def t_test(core: Core, term: str | int, value: Any, alternative: str, alpha: float) -> Test:
    place, batch = core.find_term(term), core.batch
    lower, upper = (each[:, 0] for each in core.limits(alpha, [place], alternative))
    estimate = core.solution.params[:, place]
    try:
        values = np.broadcast_to(np.asarray(value, float), batch.shape).ravel()
    except ValueError:
        raise ValueError(f"value must be a number, or an array of the batch's shape {batch.shape}") from None
    statistic = (estimate - values) / core.bse[:, place]
    # An exact fit has no error, and its coefficient differs from the true one by rounding alone.
    statistic[(core.bse[:, place] == 0) & np.isclose(estimate, values, 1e-12, 0)] = np.nan
    statistic[(values == 0) & np.isnan(core.tvalues[:, place])] = np.nan
    fields = (
        estimate,
        statistic,
        core.df,
        distributions.t_pvalue(statistic, core.df, alternative),
        lower,
        upper,
    )
    hypothesis = hypothesis_of(f"coefficient of {core.recipe.terms[place]}", alternative, value)
    return make_test(batch, fields, Wording("t test of a coefficient", formula_of(core), hypothesis), alpha)


def f_test(core: Core, terms: Any) -> Test:
    names: list[Any] = [terms] if isinstance(terms, str | int | np.integer) else list(terms)
    places, batch = sorted({place for name in names for place in core.find_terms(name)}), core.batch
    if not places:
        raise ValueError("f_test needs at least one term")
    statistic, count = covariance.wald(core.solution, core.robust, places)
    nothing = np.full(len(count), np.nan)
    fields = nothing, statistic, core.df, distributions.f_pvalue(statistic, count, core.df), nothing, nothing
    hypothesis = f"not all of {', '.join(core.recipe.terms[place] for place in places)} are 0"
    return make_test(
        batch, fields, Wording("F test of coefficients", formula_of(core), hypothesis), 0.05, count
    )
