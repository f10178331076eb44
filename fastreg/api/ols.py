"""`ols` and `sums`."""

from collections.abc import Mapping
from typing import Any

from fastreg.api.small import fit_if_small
from fastreg.api.steps import first_argument, least_squares, second_argument
from fastreg.data.adapters import UserData
from fastreg.data.layout import AxisLike
from fastreg.fitting import standard_errors
from fastreg.fitting.standard_errors import CLASSICAL, Request
from fastreg.formula.binding import Options, bind
from fastreg.inference.classical import Sums
from fastreg.na_values import NaValues, NaValuesLike
from fastreg.results import row_arrays, solving
from fastreg.results.fit import Fit


def ols(
    y: UserData = None,
    x: UserData = None,
    *,
    formula: str | None = None,
    data: UserData = None,
    by: UserData = None,
    weights: UserData = None,
    subset: UserData = None,
    each: Mapping[str, UserData] | None = None,
    cov_type: str = CLASSICAL,
    maxlags: int | None = None,
    cluster: UserData = None,
    on: UserData = None,
    na_values: NaValuesLike = None,
    time_unit: str = "D",
    intercept: bool = True,
    axis: AxisLike = None,
) -> Fit:
    """Fit one least-squares regression, or one for each group and response.

    Call it as `ols(formula, data)`, `ols(y, x)` or `ols(data_array, "time")`. A row with a missing value
    is dropped only from the fits that need that value. Broken data flags its own fit in `status`.

    Parameters
    ----------
    y, formula
        An R formula such as `"ref ~ raw + temp"`; or responses with rows along the first axis.
    x, data
        For a formula: a pandas, polars, Arrow or Dask frame, a dict of arrays, a path, a glob or `scan(...)`.
        For arrays: predictors shaped (rows,) or (rows, predictors). For predictors of each fit's own, the
        shape of `y` plus a last axis of predictors, or a dict with an entry shaped like `y`.
    by
        Key columns, for one fit a group: names with a formula, values with arrays.
    weights
        Precision weights, as in R. A row of weight zero is left out.
    subset
        The rows to fit: a condition such as `"flag == 0 & rh < 95"`, or with arrays a mask.
    each
        What a formula's placeholder stands for, as in `{"gene": names}`. By default, all that have columns.
    cov_type
        "nonrobust", "HC0" to "HC3", "cluster" (with `cluster`), "HAC" (with `maxlags`) or "AR1".
    on
        The column that orders the rows in time, for "AR1", "HAC" and Durbin-Watson. By default it is the
        model's timestamp column, if it has just one; else the order is the input's.
    na_values
        Numbers or words that mean missing: a list for all columns, or a dict of lists by column. An empty
        list says that codes such as -999 are readings. The model applies them to new data too.
    time_unit
        What timestamps and durations count in: "Y", "W", "D", "h", "min", "s", "ms", "us" or "ns".
    intercept
        For arrays. In a formula, write `0 +` for no intercept.
    axis
        The axis of `y` that holds the rows; for xarray, it may be a dimension's name. A list names
        several, which the rows then run over together.
    """
    if y is None or formula is not None:
        y = first_argument(y, formula)
    if (
        cluster is on is na_values is maxlags is axis is subset is each is None
        and cov_type == CLASSICAL
        and time_unit == "D"
        and (x is None or data is None)
        and (fit := fit_if_small(y, data if x is None else x, weights, intercept, by)) is not None
    ):
        return fit
    kind = standard_errors.checked_kind(cov_type, maxlags, cluster is not None)
    options = Options(
        by, weights, cluster, on, intercept, axis, time_unit, NaValues.of(na_values), subset, each
    )
    model, source, responses = bind(y, second_argument(x, data), options)
    if len(model.effects) > 1:
        source = source.loaded()
    result, totals, rows, causes = least_squares(model, source, responses)
    request = Request(result.model, result.solution, rows, maxlags or 0, result.effects)
    result.robust = standard_errors.KINDS[kind](request)
    row_arrays.keep_lazy(result, source)
    solving.warn_of(result, totals.undefined, causes)
    return Fit(result)


def sums(y: UserData = None, x: UserData = None, **options: Any) -> Sums:
    """The sums of squares and products of `ols(y, x, **options)`, in textbook notation."""
    return ols(y, x, **options).sums
