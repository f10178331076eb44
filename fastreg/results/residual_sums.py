"""Passes over a fit's rows for robust errors and for the checks of its assumptions."""

from typing import Any

import numpy as np

from fastreg import limits
from fastreg.engine.accumulate import empty_states
from fastreg.engine.design import FLOAT64_ROUNDING
from fastreg.engine.rows import add_checks, add_scores
from fastreg.engine.solution import Solution
from fastreg.inference import covariance, diagnostics, model
from fastreg.inference.covariance import Robust
from fastreg.inputs.keys import pair_up
from fastreg.inputs.labels import rows_of
from fastreg.kernels.residuals import CHECKS, LAGGED
from fastreg.results.rows import Rows

_NO_STATES = np.empty((0, 0))


def _sequence_sums(
    solution: Solution, rows: Rows, variance: np.ndarray = _NO_STATES, linearity: np.ndarray = _NO_STATES
) -> np.ndarray:
    sums, df = np.zeros((len(solution.estimates), CHECKS)), model.df_resid(solution)
    for chunk, groups, _ in rows():
        add_checks(
            chunk.design, chunk.keys.grouping.segments, groups, solution, df, sums, variance, linearity
        )
    return sums


def durbin_watson(solution: Solution, rows: Rows) -> np.ndarray:
    return diagnostics.durbin_watson(solution, _sequence_sums(solution, rows))


def check_assumptions(solution: Solution, rows: Rows) -> dict[str, np.ndarray]:
    fits, columns = len(solution.estimates), solution.columns
    variance, linearity = empty_states(fits, columns), empty_states(fits, columns + 2)
    sums = _sequence_sums(solution, rows, variance, linearity)
    shared, computed = solution.traits[: columns - 1], [[64 * FLOAT64_ROUNDING, 1.0, 0.0]]
    return diagnostics.checks(
        solution,
        sums,
        Solution(variance, columns, True, np.concatenate([shared, computed])),
        Solution(linearity, columns + 2, solution.intercept, np.concatenate([shared, computed * 3])),
    )


def robust_covariance(
    kind: str, maxlags: int | None, cluster: str | None, solution: Solution, rows: Rows
) -> Robust | None:
    if kind == "nonrobust":
        return None
    fits, terms, lags = len(solution.estimates), solution.columns - 1, int(maxlags or 0)
    width = 1 + terms * terms + (terms * (lags + 2) if lags else 0)
    limits.check_state(fits, terms, 8 * fits * width)
    if kind == "AR1":
        return covariance.autoregressive(solution, _sequence_sums(solution, rows)[:, LAGGED])
    responses = solution.n_responses
    if kind == "cluster":
        return covariance.clustered(solution, *_cluster_products(solution, rows, responses), str(cluster))
    sums = np.zeros((fits // max(responses, 1), responses, width))
    for chunk, groups, _ in rows():
        own = sums[groups]
        add_scores(
            chunk.design,
            chunk.keys.grouping.segments,
            groups,
            solution,
            own,
            {"HC2": 1, "HC3": 2}.get(kind, 0),
            lags,
        )
        sums[groups] = own
    return covariance.sandwich(kind, solution, sums.reshape(fits, width), lags)


def _cluster_products(solution: Solution, rows: Rows, responses: int) -> tuple[np.ndarray, np.ndarray]:
    """For each fit, the summed outer products of its clusters' scores, and the number of clusters."""
    terms, numbers = solution.columns - 1, dict[Any, int]()
    cells, totals = list[np.ndarray](), list[np.ndarray]()  # a cell is a group and a cluster, in one integer
    for chunk, groups, _ in rows():
        assert chunk.clusters is not None
        labels, clusters = chunk.clusters
        pairs, grouping = pair_up(chunk.keys.grouping, clusters)
        owners, local = groups[pairs // max(clusters.count, 1)], pairs % max(clusters.count, 1)
        known = np.array([numbers.setdefault(label, len(numbers)) for label in rows_of(labels)], np.int64)
        limits.check_state(len(pairs) * responses, terms, 8 * len(pairs) * responses * (1 + terms))
        cells.append(owners << 32 | known[local])
        totals.append(np.zeros((len(pairs), responses, 1 + terms)))
        add_scores(chunk.design, grouping.segments, owners, solution, totals[-1], totals_only=True)
        if sum(map(len, cells[1:])) > len(cells[0]):  # so that memory follows the cells and not the chunks
            cells, totals = ([each] for each in _sum_by(np.concatenate(cells), np.concatenate(totals)))
    keys, summed = _sum_by(np.concatenate(cells), np.concatenate(totals))
    groups, starts = np.unique(keys >> 32, return_index=True)
    shape = (len(solution.estimates) // max(responses, 1), responses)
    products, counts = np.zeros((*shape, terms, terms)), np.zeros(shape)
    counts[groups] = np.add.reduceat(summed[:, :, 0] > 0, starts, dtype=float)
    for term in range(terms):
        products[groups, :, term] = np.add.reduceat(summed[:, :, 1:] * summed[:, :, 1 + term, None], starts)
    return products.reshape(-1, terms, terms), counts.ravel()


def _sum_by(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if (keys[1:] > keys[:-1]).all():
        return keys, values
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return distinct, np.add.reduceat(values[order], starts)
