"""Results with a value for each row: fitted values, residuals and influence."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg.engine.evaluate import evaluate
from fastreg.inference import diagnostics
from fastreg.inputs.recipe import Chunk
from fastreg.results.core import Core


class Evaluated(NamedTuple):
    values: np.ndarray  # (quantity, response, row)
    codes: np.ndarray  # each row's place on the batch's leading axis, or -1; empty without that axis
    labels: Any  # the rows' pandas index, if they have one
    failed: int  # complete rows with no value, counted for each response

    def per_row(self, core: Core, flat: np.ndarray) -> np.ndarray:
        """A statistic of each fit, laid out like one quantity."""
        table = flat.reshape(-1, core.batch.n_responses)
        if not core.batch.leading_shape:
            return table.T
        return np.vstack([table, np.full(table.shape[1], np.nan)])[self.codes].T


def evaluate_chunk(
    core: Core, chunk: Chunk, codes: np.ndarray, wanted: Sequence[str], root: np.ndarray | None = None
) -> Evaluated:
    values, inestimable = evaluate(chunk.design, codes if len(codes) else None, core.solution, wanted, root)
    stacked = values[wanted[0]][None] if len(wanted) == 1 else np.stack(list(values.values()))
    return Evaluated(stacked, codes, chunk.labels, inestimable + chunk.unseen * core.batch.n_responses)


def joined(parts: Iterable[Evaluated]) -> Evaluated:
    values, codes, labels, failed = zip(*parts, strict=True)
    if len(values) == 1:
        return Evaluated(values[0], codes[0], labels[0], failed[0])
    return Evaluated(np.concatenate(values, axis=2), np.concatenate(codes), None, sum(failed))


def own_rows(core: Core, *wanted: str) -> Evaluated:
    return joined(evaluate_chunk(core, each.chunk, each.codes, wanted) for each in core.rows())


def rows_first(core: Core, values: np.ndarray) -> np.ndarray:
    return values.T.reshape(values.shape[1], *core.batch.response_shape)


def influence(core: Core) -> tuple[Evaluated, dict[str, np.ndarray]]:
    """The columns of `augment`, each shaped (response, row)."""
    rows, estimates = own_rows(core, "fitted", "resid", "leverage", "weight"), core.solution
    fitted, resid, leverage, weights = rows.values
    of_fits = estimates.sigma, core.solution.df_resid, estimates.rank
    weighted = (resid * np.sqrt(weights), leverage * weights) if core.recipe.weights else (resid, leverage)
    measures = diagnostics.influence(*weighted, *(rows.per_row(core, each) for each in of_fits))
    return rows, {"fitted": fitted, "resid": resid} | measures
