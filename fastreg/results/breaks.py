"""Where each fit changed: the row and time at which two fits do best, and how sure that is."""

import numbers
from typing import NamedTuple

import numpy as np

from fastreg.engine.breaks import CutSearch
from fastreg.fitting.standard_errors import check_series
from fastreg.fitting.time_order import TimeOrder
from fastreg.formula.chunk import Chunk
from fastreg.inference import sup_f
from fastreg.inference.classical import quietly
from fastreg.results.axes import in_zone
from fastreg.results.result import Result
from fastreg.results.tables import Table, per_fit


class Breaks(NamedTuple):
    """An entry for each fit. One that cannot be tested has the row -1, no time and NaN."""

    rows: np.ndarray  # of the input, that start the new regime
    times: np.ndarray | None
    zone: str | None
    statistics: np.ndarray
    pvalues: np.ndarray


def _check(result: Result, trim: float) -> None:
    if not isinstance(trim, numbers.Real) or not 0 < trim < 0.5:
        raise ValueError(
            f"trim is the least share of the rows in each regime, between 0 and 0.5; it is {trim!r:.60}"
        )
    result.need_least_squares("the test for a break")
    if not result.batch.n_responses:
        raise ValueError("this fit has no responses, so there is no series to search for a break")
    if result.batch.leading.overlaps:
        raise ValueError("the windows of a rolling fit overlap; for a break, fit the whole series with ols")
    if result.model.effects:
        raise ValueError(
            "rows with fixed effects are several series, and the effects span any break; "
            "fit each series with by="
        )
    if result.robust and result.robust.kind != "AR1":
        raise ValueError(
            f"the test for a break takes classical or AR1 errors, not {result.robust.kind}; "
            "fit with ols, and with cov_type='AR1' if the residuals are autocorrelated"
        )


def times_in(chunk: Chunk, rows: np.ndarray) -> np.ndarray:
    first, *others = (column.times()[chunk.in_frame(rows)] for column in chunk.clocks)
    return sum(others, first)


@quietly
def find_breaks(result: Result, trim: float) -> Breaks:
    _check(result, trim)
    solution = result.solution
    fewest, most = sup_f.allowed_cuts(solution.nobs, solution.rank, trim)
    most[~(solution.sigma > 0)] = np.nan  # an exact fit leaves nothing to explain
    search = CutSearch(solution, fewest, most)
    shares = np.full(len(solution), np.inf)
    rows = np.full(len(solution), -1)
    times: np.ndarray | None = None
    zone = None
    offset = 0
    order = TimeOrder((), solution.n_groups)
    for number, chunk in enumerate(result.rows()):
        if not (number or chunk.is_whole):
            search.survey(TimeOrder(result.rows(), solution.n_groups))
        cuts = search.search(*order.placed(chunk))
        is_better = cuts.shares < shares[cuts.fits]
        fits = cuts.fits[is_better]
        own_rows = cuts.rows[is_better]
        shares[fits] = cuts.shares[is_better]
        rows[fits] = offset + chunk.in_frame(own_rows)
        offset += chunk.frame_rows
        if chunk.clocks:
            found = times_in(chunk, own_rows)
            times = np.zeros(len(rows), found.dtype) if times is None else times
            times = times.astype(np.result_type(times, found), copy=False)
            times[fits] = found
            zone = zone or chunk.clocks[0].decoded().zone

    has_rows = solution.nobs.reshape(-1, result.batch.n_responses).any(axis=1)
    are_pooled = has_rows.any() and order.pooled[has_rows].all()
    check_series(result.model, "break points", order.unsorted.any(), are_pooled)
    rows[np.repeat(order.pooled, result.batch.n_responses)] = -1
    statistics = np.where(rows < 0, np.nan, sup_f.statistics(shares, solution.nobs, solution.rank))
    statistics *= result.df / solution.df_resid  # autocorrelation inflates it as it does any Wald statistic
    return Breaks(rows, times, zone, statistics, sup_f.pvalues(statistics, solution.rank, fewest, most))


def table(result: Result, trim: float) -> Table:
    import pyarrow as pa

    breaks = find_breaks(result, trim)
    columns = {"row": pa.array(breaks.rows, mask=breaks.rows < 0)}
    if breaks.times is not None:
        name = result.model.time_columns[0]
        if name in ("row", "statistic", "p_value"):
            name += "_"
        columns[name] = in_zone(pa.array(breaks.times, mask=breaks.rows < 0), breaks.zone)
    return per_fit(result.batch, columns | {"statistic": breaks.statistics, "p_value": breaks.pvalues})
