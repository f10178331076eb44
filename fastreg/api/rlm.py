"""`rlm`."""

from collections.abc import Mapping
from dataclasses import replace

from fastreg.api.steps import first_argument, least_squares, second_argument
from fastreg.data.adapters import UserData
from fastreg.data.layout import AxisLike
from fastreg.fitting import resistant
from fastreg.fitting.resistant import MM
from fastreg.fitting.standard_errors import CLASSICAL
from fastreg.formula.binding import Options, bind
from fastreg.na_values import NaValues, NaValuesLike
from fastreg.results import row_arrays, solving
from fastreg.results.fit import Fit
from fastreg.results.status import Status

_NOTES = {
    Status.PERFECT | Status.CONSTANT_Y: (
        "in rlm, PERFECT and CONSTANT_Y describe most of the rows, as where a sensor was stuck"
    ),
    Status.STUCK: (
        "STUCK means that rows in which a column repeats one value have moved the fit; "
        "if a sensor was stuck there, leave those rows out"
    ),
}


def rlm(
    y: UserData = None,
    x: UserData = None,
    *,
    method: str = MM,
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
    """Fit regressions that spikes cannot control: one, or one for each group and response.

    The arguments are those of `ols`. Each method has its own standard errors, so `cov_type` and the options
    that go with it are refused. Files and Dask are loaded into memory.

    Parameters
    ----------
    method
        "MM", as robustbase's `lmrob`, withstands spikes in the response and in the predictors, in up to half
        the rows. "huber", as `MASS::rlm`, is quicker, but withstands them in the response alone.
    """
    method = resistant.checked_method(method)
    _refuse_other_errors(cov_type, maxlags, cluster, on)
    options = Options(
        by, weights, None, None, intercept, axis, time_unit, NaValues.of(na_values), subset, each
    )
    model, source, responses = bind(first_argument(y, formula), second_argument(x, data), options)
    if model.effects:
        raise ValueError(
            "rlm cannot take fixed effects, as it cannot take out a level's mean before it knows the spikes; "
            "write the column as a factor, as in C(g), or fit each level with by="
        )
    ordinary, totals, rows, causes = least_squares(model, source, responses)
    chunk = resistant.held_chunk(ordinary.model, source, totals, rows)
    solution, errors = resistant.solve(method, chunk, ordinary.solution)
    result = replace(ordinary, solution=solution, robust=errors, resistant=method)
    new_flags = solution.status & ~ordinary.solution.status
    causes += [note for flags, note in _NOTES.items() if (new_flags & flags.value).any()]
    row_arrays.keep_lazy(result, source)
    solving.warn_of(result, totals.undefined, causes)
    return Fit(result)


def _refuse_other_errors(cov_type: str, maxlags: int | None, cluster: UserData, on: UserData) -> None:
    is_other = str(cov_type).lower() != CLASSICAL
    if is_other or not (maxlags is cluster is on is None):
        raise ValueError(
            "rlm has its method's own standard errors, which take the rows to be independent, so it takes no "
            "cov_type, maxlags, cluster or on; for those, pass the `weight` of its augment() to ols"
        )
