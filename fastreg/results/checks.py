"""The checks of a fit's assumptions, over its rows in the order of time."""

import math
from typing import NamedTuple

import numpy as np

from fastreg.engine.residuals import ResidualSums, residual_sums, sums_with_regressions
from fastreg.engine.windows import check_rereading
from fastreg.fitting import effect_checks
from fastreg.fitting.time_order import TimeOrder, falls_within, placed
from fastreg.inference import diagnostics, spikes
from fastreg.inference.spikes import Spikes
from fastreg.results.result import Result


class SummaryChecks(NamedTuple):
    """The checks that a summary reports."""

    durbin_watson: np.ndarray
    spikes: Spikes


def _time_order(result: Result) -> TimeOrder:
    leading = result.batch.leading
    if not leading.overlaps:
        return TimeOrder(result.rows_as_solved(), math.prod(leading.shape))
    # Windows cannot be sorted one by one, but they can be checked as a stream is.
    chunk = next(result.rows_as_solved())
    check_rereading("checks of the residuals", chunk.design, chunk.grouping)
    order = TimeOrder([chunk._replace(times=())], chunk.grouping.count)
    if chunk.times:
        order.unsorted = falls_within(chunk)
    return order


def _of_series_only(result: Result, order: TimeOrder, statistics: np.ndarray) -> np.ndarray:
    return np.where(
        np.repeat(order.unsorted | order.interleaved, result.batch.n_responses), np.nan, statistics
    )


def _spikes(result: Result, sums: ResidualSums) -> Spikes:
    return spikes.find(result.solution, sums, lambda: map(placed, result.rows_as_solved()))


def for_summary(result: Result) -> SummaryChecks | None:
    """If the checks apply, and the rows are still at hand."""
    if result.batch.leading.overlaps or result.resistant:
        return None
    try:
        order = _time_order(result)
        sums = residual_sums(result.solution, order)
        durbin_watson = diagnostics.durbin_watson(result.solution, sums)
        return SummaryChecks(_of_series_only(result, order, durbin_watson), _spikes(result, sums))
    except (ValueError, OSError):
        return None


def assumptions(result: Result) -> dict[str, np.ndarray]:
    result.need_least_squares("diagnose")
    order = _time_order(result)
    solution = result.solution
    if result.effects is None or not result.batch.n_responses:
        sums, variance, linearity = sums_with_regressions(solution, order)
    else:
        outliers = effect_checks.outliers(solution, result.effects, result.rows)
        sums = residual_sums(solution, order)._replace(outliers=outliers)
        variance, linearity = effect_checks.regressions(solution, result.effects, result.rows)
    columns = diagnostics.check_assumptions(solution, sums, variance, linearity)
    found = _spikes(result, sums)
    return columns | {
        "durbin_watson": _of_series_only(result, order, columns["durbin_watson"]),
        "spikes": found.rows,
        "spike_shift": found.shift,
        "controlled": found.in_control,
    }
