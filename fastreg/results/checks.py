"""The checks of a fit's assumptions, over its rows in the order of time."""

import math

import numpy as np

from fastreg.engine.windows import check_rereading
from fastreg.fitting.time_order import TimeOrder, falls_within
from fastreg.inference import diagnostics
from fastreg.results.result import Result


def _time_order(result: Result) -> TimeOrder:
    leading = result.batch.leading
    if not leading.overlaps:
        return TimeOrder(result.rows_as_solved(), math.prod(leading.shape))
    # Windows cannot be sorted one by one, but they can be checked as a stream is.
    chunk = next(result.rows())
    check_rereading("checks of the residuals", chunk.design, chunk.grouping)
    order = TimeOrder([chunk._replace(times=())], chunk.grouping.count)
    if chunk.times:
        order.unsorted = falls_within(chunk)
    return order


def _of_series_only(result: Result, order: TimeOrder, statistics: np.ndarray) -> np.ndarray:
    return np.where(
        np.repeat(order.unsorted | order.interleaved, result.batch.n_responses), np.nan, statistics
    )


def durbin_watson(result: Result) -> np.ndarray:
    order = _time_order(result)
    return _of_series_only(result, order, diagnostics.durbin_watson(result.solution, order))


def assumptions(result: Result) -> dict[str, np.ndarray]:
    order = _time_order(result)
    columns = diagnostics.check_assumptions(result.solution, order)
    return columns | {"durbin_watson": _of_series_only(result, order, columns["durbin_watson"])}
