"""`rolling`: a fit for the window that ends at each row."""

import datetime
import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.api import gathering
from fastreg.api.ols import prepare_formula, second_argument
from fastreg.engine.states import States
from fastreg.engine.windows import lay_out, solve_windows, window_states
from fastreg.inference.covariance import checked_kind
from fastreg.inputs.binding import column_names, new_recipe
from fastreg.inputs.cubes import is_cube, model_of
from fastreg.inputs.keys import Keys
from fastreg.inputs.learning import refuse_learning
from fastreg.inputs.recipe import Chunk, Recipe
from fastreg.inputs.series import Series, moments_in
from fastreg.inputs.sources import in_one_frame, is_dask
from fastreg.inputs.terms import FormulaRecipe
from fastreg.inputs.units import time_unit_of
from fastreg.results import rows
from fastreg.results.batch import Batch, Windows
from fastreg.results.core import Core
from fastreg.results.fit import Fit
from fastreg.results.residual_sums import robust_covariance
from fastreg.results.status import warn_of_flags


def rolling(
    y: Any,
    x: Any = None,
    *,
    window: int | str | datetime.timedelta | np.timedelta64 | None,
    data: Any = None,
    on: Any = None,
    by: Any = None,
    weights: Any = None,
    min_nobs: int | None = None,
    step: int = 1,
    cov_type: str = "nonrobust",
    maxlags: int | None = None,
    time_unit: str = "D",
    intercept: bool = True,
) -> Fit:
    """Fit the window that ends at each row. Each fit equals `ols` on that window alone.

    Results are in the input's order. `predict()` gives each row from the latest window that ends before it.

    Parameters
    ----------
    window
        A number of rows, `(i - window, i]`; a duration such as "14D", `(t - window, t]`; or None for all
        rows so far.
    on
        The times that order the rows. A duration needs them. A row without one has an `EMPTY` fit.
    min_nobs
        Windows with fewer usable rows are `EMPTY`. By default the first `window - 1` of a row window are.
    step
        Keep every so-manyth window of each group; `fit.rows` says which.

    The other parameters are those of `ols`.
    """
    x, kind = second_argument(x, data), checked_kind(cov_type, maxlags, False)
    step, length = _whole("step", step), _length_of(window)
    least = None if min_nobs is None else _whole("min_nobs", min_nobs, 0)
    if isinstance(length, int) and (least or 0) > length:
        raise ValueError(f"min_nobs is {least}, more than the {length} rows in a window")
    read = _from_formula if isinstance(y, str) and not is_cube(x) else _from_arrays
    recipe, batch, chunk, series = read(y, x, on, by, weights, time_unit, intercept)
    times = None if series is None else moments_in(series).copy()
    if isinstance(length, np.timedelta64) and (times is None or times.dtype.kind not in "mM"):
        raise ValueError(f"window={window!r} is a duration, so on= must give the rows' timestamps")

    design, (labels, grouping) = chunk.design, chunk.keys
    layout, codes = (
        lay_out(grouping, times, length, step),
        np.zeros(design.rows, np.int32) if labels is None else grouping.codes,
    )
    solution, excused = solve_windows(
        design, layout, recipe.intercept, length if isinstance(length, int) else 1, least
    )
    warn_of_flags(np.where(excused, 0, solution.status) if solution.flagged else np.zeros(0), chunk.undefined)
    description = (
        "expanding" if length is None else f"{length:,} rows" if isinstance(length, int) else str(window)
    )
    kept = layout.rows if step > 1 else slice(None)
    windows = Windows(description, design.rows, layout.rows, codes[kept])
    if series is not None and times is not None:
        zone = getattr(getattr(series.values, "type", None), "tz", None)
        windows = windows._replace(times=times[kept], on=series.name, zone=zone)
    moments = codes, np.arange(design.rows) if times is None else times
    chunk = chunk._replace(keys=Keys(None, layout.grouping), moments=moments)
    checked = rows.in_memory(chunk, rows.digest_of(chunk, windowed=True), windowed=True)

    def states() -> States:
        next(checked())
        return window_states(design, layout)

    solution.find_states_with(states)
    core = Core(
        recipe,
        replace(batch, groups=labels, windows=windows),
        solution,
        lambda: layout.grouping.sizes,
        checked,
    )
    core.robust = robust_covariance(kind, maxlags, None, solution, rows.in_memory(chunk, None, windowed=True))
    return Fit(core)


_Read = tuple[Recipe, Batch, Chunk, Series | None]
_NO_LEARNING = "even those outside a window"


def _from_formula(
    formula: str, data: Any, on: Any, by: Any, weights: Any, time_unit: str, intercept: bool
) -> _Read:
    recipe, names = new_recipe(formula, by, weights, None, time_unit), tuple(column_names("on", on))
    refuse_learning(recipe, _NO_LEARNING)
    recipe, source = prepare_formula(recipe, data, intercept, times=names)
    frame = in_one_frame(source, recipe.by)
    return (
        recipe,
        gathering.formula_batch(recipe, source.library),
        recipe.chunk(frame),
        frame[on] if names else None,
    )


def _from_arrays(y: Any, x: Any, on: Any, by: Any, weights: Any, time_unit: str, intercept: bool) -> _Read:
    y, x, on, by, weights = (each.compute() if is_dask(each) else each for each in (y, x, on, by, weights))
    axis = None if isinstance(x, str) or is_cube(x) else 0
    model = model_of(y, x, by, weights, None, intercept, axis, time_unit_of(time_unit), on)
    if isinstance(model.recipe, FormulaRecipe):
        refuse_learning(model.recipe, _NO_LEARNING)
    return (
        model.recipe,
        gathering.array_batch(model),
        model.arrays.chunk(model.recipe, model.labels),
        model.on,
    )


def _whole(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return min(int(value), 2**62)


def _length_of(window: Any) -> int | np.timedelta64 | None:
    if window is None:
        return None
    if not isinstance(window, str | datetime.timedelta | np.timedelta64):
        return _whole("window", window)
    import pandas as pd

    problem = ValueError(
        f"window={window!r} is not a positive duration of fixed length; write a number of rows such as 500, "
        "or a duration such as '90min', '12h' or '14D' (months and years vary, so give them in days)"
    )
    if isinstance(window, np.timedelta64) and np.datetime_data(window.dtype)[0] == "generic":
        raise problem
    if isinstance(window, str):  # "1M" could be a month, and a bare number would pass for nanoseconds
        if re.search(r"M(?![a-z])|^[\d.\s]*$", window):
            raise problem
        window = re.sub(r"(?<=[\d\s])[dwHS](?![A-Za-z])", lambda unit: unit[0].swapcase(), window)
    try:
        with warnings.catch_warnings(action="error"):  # a spelling that pandas is retiring
            duration = pd.Timedelta(window)
    except (ValueError, OverflowError, Warning):
        raise problem from None
    if not duration > pd.Timedelta(0):
        raise problem
    return duration.to_timedelta64()
