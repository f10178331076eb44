"""`ols` and `sums`."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.api import gathering
from fastreg.api.small import fit_if_small
from fastreg.inference.classical import Sums
from fastreg.inference.covariance import checked_kind
from fastreg.inputs.binding import new_recipe, roles_of, with_dot
from fastreg.inputs.cubes import is_cube, model_of
from fastreg.inputs.learning import learn
from fastreg.inputs.recipe import Recipe
from fastreg.inputs.sources import Source, open_source
from fastreg.inputs.terms import FormulaRecipe
from fastreg.inputs.units import time_unit_of
from fastreg.results.batch import Batch
from fastreg.results.core import Core
from fastreg.results.fit import Fit
from fastreg.results.residual_sums import robust_covariance
from fastreg.results.rows import Rows, no_rows
from fastreg.results.status import warn_of_flags
from fastreg.results.tally import Totals


def ols(
    y: Any,
    x: Any = None,
    *,
    data: Any = None,
    by: Any = None,
    weights: Any = None,
    cov_type: str = "nonrobust",
    maxlags: int | None = None,
    cluster: Any = None,
    time_unit: str = "D",
    intercept: bool = True,
    axis: int | str | None = None,
) -> Fit:
    """Fit one least-squares regression, or one for each group and response.

    Call it as `ols(formula, data)`, `ols(y, x)` or `ols(data_array, "time")`. A row with a missing value
    is dropped only from the fits that need that value. Broken data flags its own fit in `status`.

    Parameters
    ----------
    y
        An R formula such as `"ref ~ raw + temp"`; or responses with rows along the first axis.
    x, data
        For a formula: a pandas, polars, Arrow or Dask frame, a dict of arrays, a path, a glob or `scan(...)`.
        For arrays: predictors shaped (rows,) or (rows, predictors).
    by
        Key columns, for one fit a group: names with a formula, values with arrays.
    weights
        Precision weights, as in R. A row of weight zero is left out.
    cov_type
        "nonrobust", "HC0" to "HC3", "cluster" (with `cluster`), "HAC" (with `maxlags`) or "AR1".
    time_unit
        What timestamps and durations count in: "Y", "W", "D", "h", "min", "s", "ms", "us" or "ns".
    intercept
        For arrays. In a formula, write `0 +` for no intercept.
    axis
        The axis of `y` that holds the rows; for xarray, it may be a dimension's name.
    """
    if (
        type(y) is np.ndarray is type(x)
        and by is weights is cluster is maxlags is axis is data is None
        and cov_type == "nonrobust"
        and time_unit == "D"
        and (fit := fit_if_small(y, x, bool(intercept))) is not None
    ):
        return fit
    x, kind = second_argument(x, data), checked_kind(cov_type, maxlags, cluster is not None)
    if isinstance(y, str) and not is_cube(x):
        recipe: Recipe
        recipe, source = prepare_formula(new_recipe(y, by, weights, cluster, time_unit), x, intercept, axis)
        gathered, batch = (
            gathering.of_source(source, recipe.chunk),
            gathering.formula_batch(recipe, source.library),
        )
    else:
        model = model_of(y, x, by, weights, cluster, intercept, axis, time_unit_of(time_unit))
        recipe, gathered, batch = model.recipe, gathering.of_arrays(model), gathering.array_batch(model)
    batch = replace(batch, groups=gathered.totals.labels)
    core = solve(recipe, batch, gathered.totals, gathered.rows(batch))
    core.robust = robust_covariance(
        kind, maxlags, recipe.cluster, core.solution, gathered.rows(batch, trusted=True)
    )
    return Fit(core)


def second_argument(x: Any, data: Any) -> Any:
    if x is not None and data is not None:
        raise TypeError(
            "give the data once: as the second argument or as data=; to use column names, write a formula"
        )
    return data if x is None else x


def prepare_formula(
    recipe: FormulaRecipe, data: Any, intercept: bool, axis: Any = None, times: tuple[str, ...] = ()
) -> tuple[FormulaRecipe, Source]:
    if not intercept or axis is not None:
        raise TypeError(
            "intercept= and axis= are for arrays; in a formula, write 'y ~ 0 + x' for no intercept"
        )
    if data is None:
        raise TypeError("a formula needs data, as in ols('y ~ x', data)")
    source = open_source(data)
    recipe = replace(with_dot(recipe, source, times), na_values=source.na_values)
    source.select(roles_of(recipe, times=times))
    return learn(recipe, source), source


def solve(recipe: Recipe, batch: Batch, totals: Totals, rows: Rows = no_rows) -> Core:
    core = Core(
        recipe,
        batch,
        totals.states.solve(recipe.intercept),
        totals.sizes,
        rows,
    )
    if core.solution.flagged or totals.undefined:
        warn_of_flags(core.status, totals.undefined)
    return core


def sums(y: Any, x: Any = None, **options: Any) -> Sums:
    """The sums of squares and products of `ols(y, x, **options)`, in textbook notation."""
    return ols(y, x, **options).sums
