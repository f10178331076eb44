"""`rolling`: a fit for the window that ends at each row."""

import datetime
import re
from dataclasses import replace
from typing import Any

import numpy as np

from fastreg import limits
from fastreg.api import gathering
from fastreg.api.ols import prepare_formula, second_argument
from fastreg.engine.accumulate import empty_states, fits_of
from fastreg.engine.design import Design
from fastreg.engine.layout import Layout, lay_out
from fastreg.engine.solution import Solution, estimates_width
from fastreg.engine.windows import fit_windows
from fastreg.inference.covariance import checked_kind
from fastreg.inputs.arguments import array_model, one_series
from fastreg.inputs.binding import column_names, new_recipe
from fastreg.inputs.frames import common_index
from fastreg.inputs.keys import Keys
from fastreg.inputs.recipe import Chunk, Recipe
from fastreg.inputs.series import moments_in, time_unit_of
from fastreg.inputs.sources import in_one_frame, is_dask
from fastreg.kernels.solve import NOBS, STATUS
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
    if isinstance(y, str):
        recipe, batch, chunk, times, on = _from_formula(y, x, on, by, weights, time_unit, intercept)
    else:
        recipe, batch, chunk, times, on = _from_arrays(y, x, on, by, weights, time_unit, intercept)
    if isinstance(length, np.timedelta64) and (times is None or times.dtype.kind not in "mM"):
        raise ValueError(f"window={window!r} is a duration, so on= must give the rows' timestamps")

    design, (labels, grouping) = chunk.design, chunk.keys
    layout = lay_out(grouping, times, length, step)
    fewest_rows = length if least is None and isinstance(length, int) else 1
    estimates = _solve(design, layout, recipe.intercept, fewest_rows, least)
    codes = np.zeros(design.rows, np.int32) if labels is None else grouping.codes
    description = (
        "expanding" if length is None else f"{length:,} rows" if isinstance(length, int) else str(window)
    )
    kept = layout.rows if step > 1 else slice(None)
    windows = Windows(
        description, design.rows, layout.rows, codes[kept], None if times is None else times[kept], on
    )
    batch, digest = replace(batch, groups=labels, windows=windows), rows.digest_of(chunk, windowed=True)
    chunk = chunk._replace(
        keys=Keys(None, layout.grouping), moments=(codes, np.arange(design.rows) if times is None else times)
    )
    checked = rows.in_memory(chunk, digest, windowed=True)

    def states() -> np.ndarray:
        next(checked())
        found = empty_states(len(estimates), design.columns)
        fit_windows(design, layout.windows, layout.targets, found, None)
        found[estimates[:, NOBS] == 0] = 0
        return found

    solution = Solution(states, design.columns, recipe.intercept, design.traits, estimates)
    core = Core(recipe, batch, solution, lambda: layout.grouping.sizes, checked)
    core.robust = robust_covariance(kind, maxlags, None, solution, rows.in_memory(chunk, None, windowed=True))
    return Fit(core)


def _solve(
    design: Design, layout: Layout, intercept: bool, fewest_rows: int, least: int | None
) -> np.ndarray:
    """The estimates. Windows that are empty because the user said so raise no warning."""
    columns, responses, count = design.columns, design.n_responses, len(layout.rows)
    width = estimates_width(columns, intercept)
    limits.check_state(count * responses, columns - 1, 8 * count * responses * width)
    estimates = np.empty((count, responses, width))
    blank = Solution(empty_states(1, columns), columns, intercept, design.traits[:columns]).estimates
    estimates[layout.timeless] = blank
    flat = estimates.reshape(-1, width)
    flagged = fit_windows(design, layout.windows, layout.targets, flat, intercept) + len(layout.timeless)
    if least is None:
        short = layout.targets[layout.windows.ends - layout.windows.starts < fewest_rows]
        expected = fits_of(short, responses)
    else:
        expected = np.setdiff1d(
            np.flatnonzero(flat[:, NOBS] < max(least, 1)), fits_of(layout.timeless, responses), True
        )
    flagged -= int(np.count_nonzero(flat[expected, STATUS]))
    flat[expected] = blank
    if flagged:
        status = flat[:, STATUS].astype(np.int32)
        status[expected] = 0
        warn_of_flags(status)
    return flat


def _from_formula(
    formula: str, data: Any, on: Any, by: Any, weights: Any, time_unit: str, intercept: bool
) -> tuple[Recipe, Batch, Chunk, np.ndarray | None, str | None]:
    names = tuple(column_names("on", on))
    recipe, source = prepare_formula(
        new_recipe(formula, by, weights, None, time_unit), data, intercept, times=names
    )
    frame = in_one_frame(source, recipe.by)
    times = moments_in(frame[on], on).copy() if names else None
    return recipe, gathering.formula_batch(recipe, source.library), recipe.chunk(frame), times, on


def _from_arrays(
    y: Any, x: Any, on: Any, by: Any, weights: Any, time_unit: str, intercept: bool
) -> tuple[Recipe, Batch, Chunk, np.ndarray | None, str | None]:
    y, x, on, by, weights = (each.compute() if is_dask(each) else each for each in (y, x, on, by, weights))
    model, times, name = (
        array_model(y, x, by, weights, None, intercept, 0, time_unit_of(time_unit)),
        None,
        None,
    )
    if on is not None:
        common_index({"y": y, "x": x, "on": on})
        series = one_series(on, "on")
        model.arrays._replace(by=[series]).check_lengths()
        times, name = moments_in(series, series.name).copy(), "time" if series.name == "on" else series.name
    return (
        model.recipe,
        gathering.array_batch(model),
        model.arrays.chunk(model.recipe, model.labels),
        times,
        name,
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
    if isinstance(window, str):  # "1M" could be a month, and a bare number would pass for nanoseconds
        if re.search(r"M\s*$|^[\d.\s]*$", window):
            raise problem
        window = re.sub(r"(?<=[\d\s])[dwHS]\b", lambda unit: unit[0].swapcase(), window)
    try:
        duration = pd.Timedelta(window)
    except (ValueError, OverflowError):
        raise problem from None
    if not duration > pd.Timedelta(0):
        raise problem
    return duration.to_timedelta64()
