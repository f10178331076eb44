"""Passes over a fit's rows for robust errors and for the checks of its assumptions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastreg.engine.solution import Solution
from fastreg.inference import covariance, diagnostics
from fastreg.inference.covariance import Robust
from fastreg.inputs.labels import rows_of
from fastreg.results.rows import Rows


def _plain(rows: Rows) -> Iterator[Any]:
    return ((chunk.design, chunk.keys.grouping, groups) for chunk, groups, _ in rows())


def _with_clusters(rows: Rows) -> Iterator[Any]:
    numbers = dict[Any, int]()
    for chunk, groups, _ in rows():
        assert chunk.clusters is not None
        labels, clusters = chunk.clusters
        known = np.array([numbers.setdefault(label, len(numbers)) for label in rows_of(labels)], np.int64)
        yield chunk.design, chunk.keys.grouping, groups, clusters, known


def durbin_watson(solution: Solution, rows: Rows) -> np.ndarray:
    return diagnostics.durbin_watson(solution, _plain(rows))


def check_assumptions(solution: Solution, rows: Rows) -> dict[str, np.ndarray]:
    return diagnostics.check_assumptions(solution, _plain(rows))


def robust_covariance(
    kind: str, maxlags: int | None, cluster: str | None, solution: Solution, rows: Rows
) -> Robust | None:
    if kind == "nonrobust":
        return None
    if kind == "AR1":
        return covariance.autoregressive(solution, _plain(rows))
    if kind == "cluster":
        return covariance.clustered(solution, _with_clusters(rows), str(cluster))
    if kind == "HAC":
        return covariance.newey_west(solution, _plain(rows), maxlags or 0)
    return covariance.heteroscedastic(kind, solution, _plain(rows))
