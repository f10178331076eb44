"""The kinds of standard error: their options, and the pass over the rows that each takes.

A new kind is a function in `inference.covariance` and an entry in `KINDS`.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.engine.design import Block, Design, OwnColumn
from fastreg.engine.evaluate import evaluate
from fastreg.engine.residuals import FULL_LEVERAGE
from fastreg.engine.solution import Solution
from fastreg.errors import unknown, whole_number
from fastreg.fitting import clusters
from fastreg.fitting.effects import Effects
from fastreg.fitting.passes import Rows
from fastreg.fitting.time_order import Placed, TimeOrder, placed
from fastreg.formula.chunk import Chunk
from fastreg.formula.model import Model
from fastreg.inference import covariance
from fastreg.inference.covariance import Robust

CLASSICAL = "nonrobust"
OF_SERIES = ("HAC", "AR1")


class Request(NamedTuple):
    """What a kind of error has to work with."""

    model: Model
    solution: Solution
    rows: Rows
    maxlags: int
    effects: Effects | None = None  # which have been taken out of the rows


def _heteroscedastic(kind: str, request: Request) -> Robust:
    effects = request.effects
    power = covariance.LEVERAGE_POWERS[kind]
    if effects is None or not power:
        return covariance.heteroscedastic(kind, request.solution, map(placed, request.rows()))
    effects.check_leverage(f"{kind} errors need")
    rows = (
        placed(_weighted_by_leverage(chunk, request.solution, effects, power)) for chunk in request.rows()
    )
    return covariance.heteroscedastic(kind, request.solution, rows, is_corrected=True)


@np.errstate(all="ignore")
def _weighted_by_leverage(chunk: Chunk, solution: Solution, effects: Effects, power: int) -> Chunk:
    """A row's score is in proportion to its weight, so that can carry the leverage of its level too.

    A row that is alone in its level says nothing of the terms, and is left out.
    """
    codes = chunk.codes
    design = chunk.design
    of_terms, weights = evaluate(design, codes, solution, ["leverage", "weight"])[0].values()
    of_level = effects.leverage_of(effects.strata_of(chunk, codes)) * weights
    leverage = of_terms * weights + of_level
    room = np.where(leverage < FULL_LEVERAGE, 1 - leverage, 0.0)
    corrected = np.where(of_level < FULL_LEVERAGE, weights / room ** (power / 2), 0.0)
    own = OwnColumn([Block(corrected.T)])
    return chunk._replace(design=Design(design.rows, design.predictors, design.responses, own))


def _clustered(request: Request) -> Robust:
    model, solution, rows, _, effects = request
    terms = clusters.counted_terms(model, solution, effects, rows)
    note = f"by {' and '.join(model.clusters)}"
    return covariance.clustered(solution, clusters.clusterings(model, rows), terms, note)


def _newey_west(request: Request) -> Robust:
    most = int(request.solution.nobs.max(initial=0))
    if 0 < most <= request.maxlags:
        raise ValueError(
            f"maxlags is {request.maxlags:,}, but no fit has more than {most:,} rows; it should be far fewer"
        )
    return _of_series(request, lambda rows: covariance.newey_west(request.solution, rows, request.maxlags))


def _autoregressive(request: Request) -> Robust:
    return _of_series(request, partial(covariance.autoregressive, request.solution))


def _of_series(request: Request, find: Callable[[Iterable[Placed]], Robust]) -> Robust:
    """A few groups whose times repeat lose their errors. If all do, the call is at fault."""
    solution = request.solution
    responses = max(solution.n_responses, 1)
    order = TimeOrder(request.rows(), len(solution) // responses)
    robust = find(order)
    has_rows = solution.nobs.reshape(-1, responses).any(axis=1)
    check_series(
        request.model,
        f"{robust.kind} errors",
        order.unsorted.any(),
        has_rows.any() and order.interleaved[has_rows].all(),
    )
    return robust.voided(np.repeat(order.interleaved, responses)) if order.interleaved.any() else robust


def check_series(model: Model, what: str, unsorted: bool | np.bool_, interleaved: bool | np.bool_) -> None:
    if not (unsorted or interleaved):
        return
    name = model.time_columns[0]
    pooled = "for several series, fit each with by=, or use cov_type='cluster' and cluster="
    if unsorted:
        raise ValueError(
            f"{what} follow time, but the rows are not in the order of {name!r}, "
            f"and a stream cannot be sorted; sort it, or load it into memory; {pooled}"
        )
    raise ValueError(
        f"{what} need one series, but many rows repeat or overlap in {name!r}, as pooled sensors do; "
        f"{pooled}; for one series, sort it, or name a column that orders it with on="
    )


KINDS: dict[str, Callable[[Request], Robust | None]] = {
    CLASSICAL: lambda _: None,
    **{kind: partial(_heteroscedastic, kind) for kind in ("HC0", "HC1", "HC2", "HC3")},
    "cluster": _clustered,
    "HAC": _newey_west,
    "AR1": _autoregressive,
}
_SPELLINGS = {kind.lower(): kind for kind in KINDS}


def checked_kind(cov_type: str, maxlags: int | None, has_cluster: bool) -> str:
    kind = _SPELLINGS.get(str(cov_type).lower())
    if kind is None:
        raise ValueError(unknown("cov_type", cov_type, KINDS))
    if (kind == "cluster") != has_cluster:
        raise ValueError("cov_type='cluster' and cluster= go together; give both or neither")
    if (kind == "HAC") != (maxlags is not None):
        raise ValueError(
            "cov_type='HAC' and maxlags= go together; maxlags is how many rows apart errors still correlate"
        )
    if maxlags is not None:
        whole_number("maxlags", maxlags, least=0)
    return kind
