"""The kinds of standard error: their options, and the pass over the rows that each takes.

A new kind is a function in `inference.covariance` and an entry in `KINDS`.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.data.labels import Labels
from fastreg.engine.design import Design
from fastreg.engine.grouping import Grouping
from fastreg.engine.solution import Solution
from fastreg.errors import unknown, whole_number
from fastreg.fitting.passes import Rows
from fastreg.fitting.time_order import Placed, TimeOrder, placed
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


def _heteroscedastic(kind: str, request: Request) -> Robust:
    return covariance.heteroscedastic(kind, request.solution, map(placed, request.rows()))


def _clustered(request: Request) -> Robust:
    def numbered() -> Iterator[tuple[Design, Grouping, np.ndarray, Grouping, np.ndarray]]:
        known: Labels | None = None
        for chunk in request.rows():
            labels, clusters = chunk.clusters[0]
            if known is None:
                known, numbers = Labels(labels.table), np.arange(len(labels))
            else:
                known, numbers = known.extended(labels)
            yield *placed(chunk), clusters, numbers

    return covariance.clustered(request.solution, numbered(), request.model.clusters[0])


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
        request.model, robust.kind, order.unsorted.any(), has_rows.any() and order.interleaved[has_rows].all()
    )
    return robust.voided(np.repeat(order.interleaved, responses)) if order.interleaved.any() else robust


def check_series(model: Model, kind: str, unsorted: bool | np.bool_, interleaved: bool | np.bool_) -> None:
    if not (unsorted or interleaved):
        return
    name = model.time_columns[0]
    pooled = "for several series, fit each with by=, or use cov_type='cluster' and cluster="
    if unsorted:
        raise ValueError(
            f"{kind} errors follow time, but the rows are not in the order of {name!r}, "
            f"and a stream cannot be sorted; sort it, or load it into memory; {pooled}"
        )
    raise ValueError(
        f"{kind} errors need one series, but many rows repeat or overlap in {name!r}, as pooled sensors do; "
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
