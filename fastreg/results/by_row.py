"""Results with a value for each row: fitted values, residuals and influence."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastreg.engine.evaluate import evaluate
from fastreg.fitting.forgetting import refuse_rows
from fastreg.formula.chunk import Chunk
from fastreg.inference import diagnostics
from fastreg.results import resistant
from fastreg.results.result import Result

if TYPE_CHECKING:
    import pandas as pd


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
    first, *others = parts = list(parts)
    if not others:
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
    return joined(
        RowValues(evaluated(result, chunk, codes := chunk.codes, wanted)[0], codes, chunk.row_labels)
        for chunk in result.rows()
    )


def rows_first(result: Result, values: np.ndarray) -> np.ndarray:
    return values.T.reshape(values.shape[1], *result.batch.response_shape)


def influence(result: Result) -> RowValues:
    """The columns of `augment`."""
    if result.forgetting:
        refuse_rows()
    rows = own_rows(result, ["fitted", "resid", "leverage", "weight"])
    if result.resistant:
        return rows._replace(values=resistant.influence(result, rows))
    fitted, resid, leverage, weights = rows.values.values()
    solution = result.solution
    of_fits = [rows.of_fits(result, each) for each in (solution.sigma, solution.df_resid, solution.rank)]
    weighted = (resid * np.sqrt(weights), leverage * weights) if result.model.weights else (resid, leverage)
    return rows._replace(
        values={"fitted": fitted, "resid": resid} | diagnostics.influence(*weighted, *of_fits)
    )
