"""Results with a value for each row: fitted values, residuals and influence."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastreg.engine.evaluate import evaluate
from fastreg.engine.resistant import HUBER_TUNING, MM_TUNING
from fastreg.fitting.forgetting import refuse_rows
from fastreg.fitting.resistant import MM
from fastreg.formula.chunk import Chunk
from fastreg.inference import diagnostics
from fastreg.inference.classical import quietly
from fastreg.results.result import Result

if TYPE_CHECKING:
    import pandas as pd

_EXACT_SHARE = 1e-12  # of a fitted value


class RowValues(NamedTuple):
    """Quantities of some rows, each shaped (response, row)."""

    values: dict[str, np.ndarray]
    codes: np.ndarray | None  # each row's position along the batch's leading axis, or -1
    row_labels: "pd.Index | None" = None

    def of_fits(self, result: Result, flat: np.ndarray) -> np.ndarray:
        """A statistic of each fit, laid out like a quantity."""
        table = flat.reshape(math.prod(result.batch.leading.shape), result.batch.n_responses)
        if self.codes is None:
            return table.T
        return np.vstack([table, np.full(table.shape[1], np.nan)])[self.codes].T


def joined(parts: Iterable[RowValues]) -> RowValues:
    parts = list(parts)
    first = parts[0]
    if len(parts) == 1:
        return first
    values = {name: np.concatenate([part.values[name] for part in parts], axis=1) for name in first.values}
    return RowValues(values, None if first.codes is None else np.concatenate([part.codes for part in parts]))


def evaluated(
    result: Result, chunk: Chunk, codes: np.ndarray | None, wanted: Sequence[str], robust: bool = False
) -> tuple[dict[str, np.ndarray], int]:
    """As `engine.evaluate`, for a whole result. If `robust`, leverage follows its kind of errors."""
    root = result.robust.root if robust and result.robust else None
    if result.effects is None:
        values, failed = evaluate(chunk.design, codes, result.solution, wanted, root)
    elif root is None:
        values, failed = result.effects.evaluate(chunk, codes, result.solution, wanted)
    else:
        raise ValueError(
            "with fixed effects, intervals need classical errors, as robust ones are not found for the levels"
        )
    if "fitted" in values:
        chunk.add_offset(values["fitted"])
    return values, failed


def own_rows(result: Result, wanted: Sequence[str]) -> RowValues:
    """Quantities of the fitted rows: "fitted", "resid", "leverage" or "weight"."""

    def of_chunk(chunk: Chunk) -> RowValues:
        codes = chunk.codes
        values, _ = evaluated(result, chunk, codes, wanted)
        return RowValues(values, codes, chunk.row_labels)

    return joined(map(of_chunk, result.rows()))


def rows_first(result: Result, values: np.ndarray) -> np.ndarray:
    return values.T.reshape(values.shape[1], *result.batch.response_shape)


def influence(result: Result) -> RowValues:
    """The columns of `augment`."""
    if result.forgetting:
        refuse_rows()
    rows = own_rows(result, ["fitted", "resid", "leverage", "weight"])
    measure = _resistant_influence if result.resistant else _least_squares_influence
    return rows._replace(values=measure(result, rows))


def _least_squares_influence(result: Result, rows: RowValues) -> dict[str, np.ndarray]:
    fitted, resid, leverage, weights = rows.values.values()
    solution = result.solution
    of_fits = [rows.of_fits(result, each) for each in (solution.sigma, solution.df_resid, solution.rank)]
    weighted = (resid * np.sqrt(weights), leverage * weights) if result.model.weights else (resid, leverage)
    return {"fitted": fitted, "resid": resid} | diagnostics.influence(*weighted, *of_fits)


@quietly
def _resistant_influence(result: Result, rows: RowValues) -> dict[str, np.ndarray]:
    """The measures that come from leaving a row out are NaN, as they hold for least squares alone."""
    fitted, resid, leverage, given = rows.values.values()
    solution = result.solution
    sigma = rows.of_fits(result, solution.sigma)
    sizes = np.abs(resid) * np.sqrt(given)
    if result.resistant == MM:
        weights = np.maximum(1 - (sizes / (MM_TUNING * sigma)) ** 2, 0.0) ** 2
    else:
        weights = np.minimum(HUBER_TUNING * sigma / sizes, 1.0)
    # In an exact fit a row counts in full or not at all.
    rounding = rows.of_fits(result, np.fmax(solution.noise_floor, solution.residual_norm))
    is_on_fit = sizes <= rounding + _EXACT_SHARE * np.abs(fitted) * np.sqrt(given)
    weights = np.where((sigma == 0) & ~np.isnan(resid), is_on_fit, weights)
    return {
        "fitted": fitted,
        "resid": resid,
        "leverage": np.where(weights == 0, 0.0, leverage * given * weights),
        "std_resid": np.where(sigma > 0, resid * np.sqrt(given) / sigma, np.nan),
        "student_resid": np.full(resid.shape, np.nan),
        "cooks_d": np.full(resid.shape, np.nan),
        "weight": weights,
    }
