"""The estimators that withstand spikes, and what they need of a source.

In the code they are "resistant", since "robust" is the word for a kind of covariance.
"""

import numpy as np

from fastreg import limits
from fastreg.data.source import Source, changed
from fastreg.engine.resistant import STUCK, Restated, in_batch_order, resistant_solution
from fastreg.engine.solution import Solution
from fastreg.engine.states import States
from fastreg.errors import unknown
from fastreg.fitting import passes, stuck
from fastreg.fitting.passes import Rows
from fastreg.fitting.time_order import placed
from fastreg.fitting.totals import Totals
from fastreg.formula.chunk import Chunk
from fastreg.formula.model import Model
from fastreg.inference.covariance import Robust, root_of
from fastreg.inference.diagnostics import in_coordinates

MM, HUBER = "MM", "huber"
METHODS = {
    MM: "MM estimate, with bisquare weights at 95% efficiency",
    HUBER: "Huber's M-estimate, which spikes in a predictor can still control",
}
_SPELLINGS = {method.lower(): method for method in METHODS}
_LEAST_VARIANCE, _WEAK_PIVOT = 1e-8, 1e-3  # relative to the classical variance
_CONTESTED = 1.5  # times what the one row knows of its direction, which all the rows together know


def checked_method(method: str) -> str:
    if str(method).lower() not in _SPELLINGS:
        raise ValueError(unknown("method", method, METHODS))
    return _SPELLINGS[str(method).lower()]


def held_chunk(model: Model, source: Source, totals: Totals, rows: Rows) -> Chunk:
    """All the rows at once. The search reads them dozens of times, so a stream is loaded, if it fits."""
    if source.in_memory:
        return next(rows())
    states = totals.states
    columns = states.n_predictors + states.n_responses * (1 + len(states.own)) + len(model.by) + 1
    limits.check_held_rows("rlm", int(totals.sizes.sum()), columns)
    chunk = passes.whole_chunk(model, source)
    if totals.labels is not None and chunk.labels is not None:
        chunk = chunk._replace(positions=totals.labels.find(chunk.labels))
    # The search trusts what the first reading found.
    design, grouping, positions = placed(chunk)
    counts = States.of(design, grouping).counts.reshape(grouping.count, -1)[positions >= 0]
    if not np.array_equal(counts[np.argsort(positions[positions >= 0])].ravel(), states.counts):
        raise changed()
    return chunk


def solve(method: str, chunk: Chunk, ordinary: Solution) -> tuple[Solution, Robust]:
    """The resistant fits of some rows, from their least-squares fits."""
    design, grouping, groups = placed(chunk)
    solution, relative = resistant_solution(design, grouping, groups, ordinary, method == MM)
    is_stuck = stuck.find(design, in_batch_order(grouping, groups), solution, method == MM)
    if is_stuck.any():
        solution = (
            Restated.of(solution)._replace(status=solution.status | STUCK * is_stuck).imposed_on(solution)
        )
    relative[solution.sigma == 0] = np.eye(relative.shape[1])
    relative[np.isnan(solution.sigma)] = np.nan
    fits, unused = np.nonzero(~solution.estimable)
    relative[fits, unused, unused] = 1.0  # nothing loads on these coordinates
    floors = np.zeros(relative.shape[:2])
    root = root_of(relative, floors)
    has_weak_pivot = (np.einsum("fii->fi", root) ** 2 < _WEAK_PIVOT).any(axis=1)
    weak = np.flatnonzero(has_weak_pivot & np.isfinite(relative).all(axis=(1, 2)))
    if len(weak):
        mended = _mended(relative[weak], solution.loadings[weak], ordinary.loadings[weak])
        root[weak] = root_of(mended, floors[weak])
    return solution, Robust(method, root, solution.df_resid)


def _mended(relative: np.ndarray, loadings: np.ndarray, ordinary_loadings: np.ndarray) -> np.ndarray:
    """Give the classical variance to each direction that has none.

    A sandwich has less than none in some tiny samples, and none where one row alone settles a coefficient.
    If rejected rows bear on that coefficient too, as when a level's two rows disagree, then there is no
    telling which is the spike, and the fit gets no errors.
    """
    variances, directions = np.linalg.eigh(relative)
    fits, lone = np.nonzero(np.abs(variances) < _LEAST_VARIANCE)
    changes = np.einsum("fc,fct->ft", directions[fits, :, lone], loadings[fits])
    rows_worth = (in_coordinates(ordinary_loadings[fits], changes) ** 2).sum(axis=1)
    variances[variances < _LEAST_VARIANCE] = 1.0
    variances[fits[rows_worth > _CONTESTED]] = np.nan
    return directions * variances[:, None] @ directions.transpose(0, 2, 1)
