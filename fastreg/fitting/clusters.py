"""Clustered errors: numbering the clusters across chunks, and which fixed effects lie within them."""

from collections.abc import Iterator

import numpy as np

from fastreg import thresholds
from fastreg.data.labels import Labels
from fastreg.engine.crossing import crossed
from fastreg.engine.evaluate import evaluate
from fastreg.engine.grouping import Grouping
from fastreg.engine.residuals import ClusteredRows
from fastreg.engine.solution import Solution
from fastreg.fitting.effects import Effects
from fastreg.fitting.passes import Rows
from fastreg.fitting.time_order import placed
from fastreg.formula.chunk import Chunk
from fastreg.formula.model import Model

_Numbered = tuple[Grouping, np.ndarray]  # a chunk's clusters, and a number for each that holds in all chunks


def _numbered(rows: Rows) -> Iterator[tuple[Chunk, list[_Numbered]]]:
    known: dict[int, Labels] = {}
    for chunk in rows():
        found = []
        for key, (labels, clusters) in enumerate(chunk.clusters):
            if key in known:
                known[key], numbers = known[key].extended(labels)
            else:
                known[key], numbers = Labels(labels.table), np.arange(len(labels))
            found.append((clusters, numbers))
        yield chunk, found


def _by_key(rows: Rows, key: int) -> ClusteredRows:
    return ((*placed(chunk), *found[key]) for chunk, found in _numbered(rows))


def _by_both(rows: Rows) -> ClusteredRows:
    seen = np.array([np.iinfo(np.int64).max])  # the pairs so far, ascending, and then a stop
    seen_numbers = np.array([-1])
    for chunk, ((first, first_numbers), (second, second_numbers)) in _numbered(rows):
        pairs = crossed(first, second)
        if chunk.is_whole:
            yield *placed(chunk), pairs.grouping, np.arange(pairs.grouping.count)
            continue
        keys = first_numbers[pairs.outer] << 32 | second_numbers[pairs.inner]
        new = np.setdiff1d(keys, seen, assume_unique=True)
        new.sort()
        places = np.searchsorted(seen, new)
        seen_numbers = np.insert(seen_numbers, places, len(seen) - 1 + np.arange(len(new)))
        seen = np.insert(seen, places, new)
        yield *placed(chunk), pairs.grouping, seen_numbers[np.searchsorted(seen, keys)]


def clusterings(model: Model, rows: Rows) -> list[ClusteredRows]:
    """A pass for each key, and with two keys a last one for their pairs."""
    each = [_by_key(rows, key) for key in range(len(model.clusters))]
    return each if len(each) == 1 else [*each, _by_both(rows)]


def counted_terms(model: Model, solution: Solution, effects: Effects | None, rows: Rows) -> np.ndarray:
    """The terms that cost degrees of freedom, as fixest counts them: an effect within a cluster is free."""
    if effects is None:
        return solution.rank
    levels = np.where(_nested(model, solution, effects, rows), 0, effects.used_levels() - 1)
    return solution.df_model + 1 + levels.sum(axis=0)


def _nested(model: Model, solution: Solution, effects: Effects, rows: Rows) -> np.ndarray:
    """Whether all of each level's used rows share a cluster of some key, shaped (effect, fit)."""
    by_name = np.array([bool(set(keys) & set(model.clusters)) for keys in model.effects])
    responses = solution.n_responses
    possible = np.zeros((len(by_name), len(model.clusters), len(solution)), bool)
    possible[~by_name] = solution.rank > 0
    cluster_of = np.full((len(model.clusters), responses, len(effects.group_of)), -1)
    for chunk, found in _numbered(rows) if possible.any() else ():
        codes = chunk.codes
        # The first rows nearly always show that an effect is not nested.
        for part in (slice(thresholds.KEY_SAMPLE), slice(thresholds.KEY_SAMPLE, None)):
            if not possible.any():
                break
            some = chunk.take(np.arange(*part.indices(chunk.design.rows)))
            own_codes = None if codes is None else codes[part]
            strata = effects.strata_of(some, own_codes)
            used = ~np.isnan(evaluate(some.design, own_codes, solution, ["weight"])[0]["weight"])
            response, row = np.nonzero(used)
            for effect, key in np.argwhere(possible.any(axis=2)):
                clusters, numbers = found[key]
                cluster = numbers[clusters.codes[part][row]]
                places = key, response, strata[effect, row]
                earlier = cluster_of[places]
                cluster_of[places] = np.where(earlier < 0, cluster, earlier)
                differs = cluster_of[places] != cluster
                fits = effects.group_of[strata[effect, row[differs]]] * responses + response[differs]
                possible[effect, key, fits] = False
        if not possible.any():
            break
    return by_name[:, None] | possible.any(axis=1)
