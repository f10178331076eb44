"""`Test`, and the tests of a fit's coefficients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from fastreg.data.adapters import UserData, is_instance
from fastreg.inference import classical, covariance, distributions
from fastreg.results import formatting, tables
from fastreg.results.batch import Batch
from fastreg.results.formatting import Text, number, printable
from fastreg.results.result import Result
from fastreg.results.summary import formula_of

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

    def tidy(self, adjust: str | None = None) -> tables.Table:
        """A row for each test. `adjust` ("bh", "holm", "bonferroni") adds `p_adjusted`."""
        columns = {_COLUMNS[name]: np.array(getattr(self, name)) for name in self._fields}
        if adjust is not None:
            columns["p_adjusted"] = distributions.adjust_pvalues(
                np.reshape(self.pvalue, (-1, 1)), str(adjust).lower()
            )
        return tables.per_fit(self._batch, columns)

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
    try:
        values: np.ndarray = np.broadcast_to(
            np.ma.filled(np.ma.asarray(value, float), np.nan), batch.shape
        ).ravel()
    except (ValueError, TypeError):
        raise ValueError(f"value must be a number, or an array of the batch's shape {batch.shape}") from None
    batch.check_labels("value", value, len(batch.shape))
    return values


@classical.quietly
def t_test(result: Result, term: str | int, value: ArrayLike, alternative: str, alpha: float) -> Test:
    place = result.find_term(term)
    lower, upper = (each[:, 0] for each in result.interval(alpha, [place], alternative))
    estimate = result.params[:, place]
    values = _for_each_fit(result.batch, value)
    statistic = (estimate - values) / result.bse[:, place]
    # An exact fit has no error, and its coefficient differs from the true one by rounding alone.
    statistic[(result.bse[:, place] == 0) & np.isclose(estimate, values, 1e-12, 0)] = np.nan
    statistic[(values == 0) & np.isnan(result.tvalues[:, place])] = np.nan
    pvalue = distributions.t_pvalue(statistic, result.df, alternative)
    hypothesis = hypothesis_of(f"coefficient of {result.model.terms[place]}", alternative, value)
    fields = estimate, statistic, result.df, pvalue, lower, upper
    return make_test(result.batch, fields, "t test of a coefficient", formula_of(result), hypothesis, alpha)


def _hypothesised(result: Result, terms: UserData) -> dict[int, float]:
    """The value that each tested coefficient should have."""
    if isinstance(terms, Mapping) or is_instance(terms, "pandas", "Series") and terms.dtype.kind in "fiu":
        given = list(terms.items())
    else:
        names = list(terms) if np.ndim(terms) or isinstance(terms, set) else [terms]
        positions = [name for name in names if isinstance(name, Real)]
        if len(positions) == len(result.model.terms) > 1 or len(set(positions)) < len(positions):
            raise ValueError(
                f"{names!r:.100} could be positions of terms or the weights of a contrast; "
                "f_test takes the terms' names, or a dict of names and values"
            )
        given = [(name, 0.0) for name in names]
    values: dict[int, float] = {}
    for name, value in given:
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise TypeError(f"f_test needs one finite number for {name!r}, not {value!r:.60}")
        for place in result.find_terms(name):
            if values.setdefault(place, float(value)) != value:
                raise ValueError(f"f_test has two values for {result.model.terms[place]!r}")
    if not values:
        raise ValueError("f_test needs at least one term")
    return dict(sorted(values.items()))


def f_test(result: Result, terms: UserData) -> Test:
    values = _hypothesised(result, terms)
    places = list(values)
    statistic, count = covariance.wald(
        result.solution, result.robust, places, np.array(list(values.values()))
    )
    for coefficients, mask in result.rebased:
        # That a whole term is zero holds for any baseline. No other hypothesis does.
        whole_term = all(values.get(place) == 0 for place in coefficients)
        others = [place for place in places if values[place] != 0] if whole_term else places
        statistic = np.where(mask[:, others].any(axis=1), np.nan, statistic)
    nothing = np.full(len(count), np.nan)
    fields = (
        nothing,
        statistic,
        result.df,
        distributions.f_pvalue(statistic, count, result.df),
        nothing,
        nothing,
    )
    names = ", ".join(result.model.terms[place] for place in places)
    stated = ", ".join(number(value, 7) for value in values.values()) if any(values.values()) else "0"
    hypothesis = f"not all of {names} are {stated}"
    return make_test(
        result.batch, fields, "F test of coefficients", formula_of(result), hypothesis, df_num=count
    )
