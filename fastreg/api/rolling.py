"""`rolling`: a fit for the window that ends at each row."""

from collections.abc import Mapping
from dataclasses import replace
from types import EllipsisType

import numpy as np

from fastreg.api.forgetting import at_every_row
from fastreg.api.small.windows import windows_if_small
from fastreg.api.steps import first_argument, second_argument
from fastreg.data.adapters import UserData
from fastreg.data.column import Column
from fastreg.data.cube import is_cube
from fastreg.data.durations import DurationLike, duration_of
from fastreg.data.layout import AxisLike
from fastreg.engine.states import States
from fastreg.engine.window_scores import repays_stretches
from fastreg.engine.windows import WindowLayout, check_rereading, lay_out, solve_windows, window_states
from fastreg.errors import whole_number
from fastreg.fitting import fill_values, passes, standard_errors
from fastreg.fitting.fill_values import Mark
from fastreg.fitting.forgetting import Halflife, HalflifeLike
from fastreg.fitting.standard_errors import CLASSICAL, OF_SERIES, Request
from fastreg.fitting.time_order import TimeOrder
from fastreg.fitting.totals import Totals
from fastreg.formula.binding import Options, bind
from fastreg.formula.chunk import Chunk
from fastreg.formula.learning import learn, refuse_learning
from fastreg.formula.model import Model
from fastreg.inference.covariance import WITHOUT_LEVERAGE, Robust, heteroscedastic_windows
from fastreg.na_values import NaValues, NaValuesLike
from fastreg.results import solving
from fastreg.results.axes import Groups, Windows
from fastreg.results.batch import Batch
from fastreg.results.fit import Fit
from fastreg.results.result import Result

_Length = int | np.timedelta64 | None


def rolling(
    y: UserData = None,
    x: UserData = None,
    *,
    window: int | DurationLike | None | EllipsisType = ...,
    halflife: HalflifeLike = None,
    formula: str | None = None,
    data: UserData = None,
    on: UserData = None,
    by: UserData = None,
    weights: UserData = None,
    subset: UserData = None,
    each: Mapping[str, UserData] | None = None,
    min_nobs: int | None = None,
    step: int = 1,
    cov_type: str = CLASSICAL,
    maxlags: int | None = None,
    na_values: NaValuesLike = None,
    time_unit: str = "D",
    intercept: bool = True,
    axis: AxisLike = None,
) -> Fit:
    """Fit the window that ends at each row. Each fit equals `ols` on that window alone.

    Results are in the input's order. `predict()` gives each row from the latest window that ends before it.

    Parameters
    ----------
    window
        A number of rows, `(i - window, i]`; a duration such as "14D", `(t - window, t]`; or None for all
        rows so far.
    halflife
        In place of a window: the age at which a row's weight halves. It is a duration, a number in the
        units of `on`, or without `on` a number of rows.
    on
        The times that order the rows. A duration needs them. A row without one has an `EMPTY` fit.
    min_nobs
        Windows with fewer usable rows are `EMPTY`. By default the first `window - 1` of a row window are.
    step
        Keep every so-manyth window of each group; `fit.rows` says which.

    The other parameters are those of `ols`.
    """
    y = first_argument(y, formula)
    x = second_argument(x, data)
    if str(cov_type).lower() == "cluster":
        raise ValueError(
            "windows take no clustered errors; for rows that correlate in time, use 'HAC' or 'AR1'"
        )
    kind = standard_errors.checked_kind(cov_type, maxlags, False)
    ageing = Halflife.of(halflife)
    if window is ... and not ageing:
        raise TypeError("rolling needs window= or halflife=; window=None keeps all rows so far")
    if ageing and not (window is ... or window is None):
        raise ValueError("window= and halflife= are two ways to let old rows go; give one of them")
    if ageing and kind != CLASSICAL:
        raise ValueError(
            f"{kind} errors would read all earlier rows for each fit; with halflife=, leave them out"
        )
    length = None if ageing else _length_of(window)
    step = whole_number("step", step)
    least = None if min_nobs is None else whole_number("min_nobs", min_nobs, least=0)
    if isinstance(length, int) and (least or 0) > length:
        raise ValueError(f"min_nobs is {least}, more than the {length} rows in a window")
    if (
        isinstance(length, int)
        and on is by is weights is subset is each is least is na_values is axis is None
        and (step, kind, time_unit) == (1, CLASSICAL, "D")
        and (fit := windows_if_small(y, x, length, intercept)) is not None
    ):
        return fit
    has_names = isinstance(y, str) or isinstance(x, str) or is_cube(x)
    axis = 0 if axis is None and not has_names else axis
    options = Options(by, weights, None, on, intercept, axis, time_unit, NaValues.of(na_values), subset, each)
    model, source, responses = bind(y, x, options)
    refuse_learning(model, "even those outside a window")
    if model.effects:
        raise ValueError("windows take no fixed effects; write a factor such as C(hour(t)), or use by=")
    source = source.loaded()
    model = learn(model, source, transforms=False)
    chunk = passes.whole_chunk(model, source)
    batch = Batch(Groups(), *responses, source.library)
    if ageing:
        return Fit(at_every_row(model, chunk, batch, ageing, least, step))
    if kind in OF_SERIES:
        _check_series(model, chunk, kind)
    clock = source.sample()[model.on].decoded() if model.on else None
    layout, windows = _windows(chunk, model.on, clock, window, length, step)
    shares_rows = kind in WITHOUT_LEVERAGE and repays_stretches(chunk.design, layout)
    if kind != CLASSICAL and not shares_rows:
        check_rereading(f"{kind} errors", chunk.design, layout.grouping)
    batch = replace(batch, leading=windows)

    def count_in_windows(mark: Mark) -> np.ndarray:
        return solve_windows(fill_values.rows_holding(model, chunk, mark), layout, True, 1, None)[0].nobs

    # The groups' own totals show any fill values, and their digest will show a change in the rows.
    totals = Totals.of(model, chunk, has_windows=True)
    filled, causes = solving.touched_by_fills(totals, batch, count_in_windows)
    full = length if isinstance(length, int) else 1
    solution, filling = solve_windows(chunk.design, layout, model.intercept, full, least, filled)
    filled = None if filled is None else filled & (solution.nobs > 0)
    windowed = chunk.in_windows(layout)
    rows = passes.held_rows(windowed, totals.digests[0], chunk.grouping)

    def find_states() -> States:
        return window_states(next(rows()).design, layout)

    solution.find_states_with(find_states)
    robust: Robust | None
    if shares_rows:
        robust = heteroscedastic_windows(kind, solution, chunk.design, layout)
    else:
        in_order = windowed._replace(times=())  # so that the errors' pass does not sort the rows again
        robust = standard_errors.KINDS[kind](Request(model, solution, lambda: iter([in_order]), maxlags or 0))
    result = Result(
        model,
        batch,
        solution,
        lambda: layout.grouping.sizes,
        rows,
        robust,
        filled,
        solving.ranges_of_readings(totals),
    )
    solving.warn_of(result, chunk.undefined, causes, filling)
    return Fit(result)


def _windows(
    chunk: Chunk, on: str | None, clock: Column | None, window: object, length: _Length, step: int
) -> tuple[WindowLayout, Windows]:
    times = None if clock is None else clock.times().copy()
    if isinstance(length, np.timedelta64) and (times is None or times.dtype.kind not in "mM"):
        raise ValueError(f"window={window!r} is a duration, so on= must give the rows' timestamps")
    layout = lay_out(chunk.grouping, times, length, step)
    return layout, Windows.of(
        chunk, layout.rows, length if isinstance(length, int) else window, on, clock, times
    )


def _check_series(model: Model, chunk: Chunk, kind: str) -> None:
    """Without `on`, windows follow the input's order, which must then be that of time."""
    order = TimeOrder([chunk._replace(is_whole=model.on is not None)], chunk.grouping.count)
    list(order)
    if order.unsorted.any():
        name = model.time_columns[0]
        raise ValueError(
            f"{kind} errors follow time, but the rows are not in the order of {name!r}; pass it as on="
        )
    standard_errors.check_series(model, f"{kind} errors", False, order.pooled.any())


def _length_of(window: object) -> _Length:
    if window is None:
        return None
    if isinstance(window, DurationLike):
        return duration_of("window", window, "a number of rows such as 500")
    return whole_number("window", window)
