"""Rows as links between the strata of several effects.

`strata` is shaped (effect, row). `weights` is shaped (response, row), with 0 for an unused row, or is empty
if every row counts once.
"""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.load.columns import RANGE
from fastreg.kernels.simd import LANES, Span, fma, span, splat, vecs


@entry(
    reads("int32", 2), reads("float64", 2), reads("int64"), reads("int64"), reads("float64", 3), RANGE, RANGE,
    INT, writes("float64", 3),
)  # fmt: skip
def spread_values(
    strata: np.ndarray,
    weights: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    values: np.ndarray,
    rows: tuple[int, int],
    responses: tuple[int, int],
    first_stratum: int,
    totals: np.ndarray,
) -> None:
    """Each row sums the values of its strata in the source effects, and adds that to those in the targets.

    `values` and `totals` are shaped (response, stratum, value). The totals start at `first_stratum`.
    """
    n_rows = strata.shape[1]
    vectors = values.shape[2] // LANES
    # The first of each is held apart, as most often it is the only one.
    source = span(strata) + sources[0] * n_rows
    target = span(strata) + targets[0] * n_rows
    for response in range(responses[0], responses[1]):
        for vector in range(vectors):
            known = vecs(span(values)) + (response * values.shape[1] * vectors + vector)
            sums = vecs(span(totals)) + ((response * totals.shape[1] - first_stratum) * vectors + vector)
            for row in range(rows[0], rows[1]):
                weight = span(weights)[response * n_rows + row] if len(weights) else 1.0
                if weight == 0.0:
                    continue
                value = known[source[row] * vectors]
                for index in range(1, len(sources)):
                    value += known[span(strata)[span(sources)[index] * n_rows + row] * vectors]
                place = target[row] * vectors
                sums[place] = fma(value, splat(weight), sums[place])
                for index in range(1, len(targets)):
                    place = span(strata)[span(targets)[index] * n_rows + row] * vectors
                    sums[place] = fma(value, splat(weight), sums[place])


@inner
def _root_of(parents: Span[int], stratum: int) -> int:
    while parents[stratum] != stratum:
        parents[stratum] = parents[parents[stratum]]
        stratum = parents[stratum]
    return stratum


@entry(reads("int32"), reads("int32"), reads("float64", 2), reads("int64"), RANGE, writes("int64", 2))
def join_strata(
    first: np.ndarray,
    second: np.ndarray,
    weights: np.ndarray,
    most_joins: np.ndarray,
    responses: tuple[int, int],
    roots: np.ndarray,
) -> None:
    """Join the strata that rows link in two effects, so that `roots[response, stratum]` is the same for them.

    Once a response has had its `most_joins`, all is connected that can be, and its other rows are skipped.
    """
    n_strata = roots.shape[1]
    for response in range(responses[0], responses[1]):
        parents = span(roots) + response * n_strata
        joins = 0
        for row in range(len(first)):
            if joins == most_joins[response]:
                break
            if len(weights) and weights[response, row] == 0.0:
                continue
            one = _root_of(parents, int(first[row]))
            other = _root_of(parents, int(second[row]))
            if one != other:
                parents[max(one, other)] = min(one, other)
                joins += 1
        for stratum in range(n_strata):
            parents[stratum] = _root_of(parents, stratum)
