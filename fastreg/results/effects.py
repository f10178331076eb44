"""What a fit says of its fixed effects."""

from typing import TYPE_CHECKING

import numpy as np

from fastreg.fitting.effects import Effects
from fastreg.inference.classical import quietly
from fastreg.results import tables
from fastreg.results.result import Result

if TYPE_CHECKING:
    import pyarrow as pa


def names_of(result: Result) -> list[str]:
    return [":".join(keys) for keys in result.model.effects]


@quietly
def _estimates(result: Result, effects: Effects) -> np.ndarray:
    """Shaped (response, stratum). An aliased term counts as zero, as in R."""
    solution = result.solution
    terms = solution.n_predictors
    means = effects.within.means.rounded
    fits = effects.group_of * solution.n_responses + np.arange(solution.n_responses)[:, None]
    slopes = np.nan_to_num(solution.params) / solution.units[:terms]
    estimates = means[:, :, terms] / solution.units[terms:, None]
    for term in range(terms):
        estimates -= means[:, :, term] * slopes[fits, term]
    return np.where(np.isnan(solution.rank)[fits], np.nan, estimates)


def table(result: Result) -> tables.Table:
    """A row for each fit, effect and level that has rows. Levels of mixed types become text."""
    import pyarrow as pa

    effects = result.need_effects("effects()")
    responses = result.batch.n_responses
    strata = np.concatenate([np.arange(span.start, span.stop) for span in effects.spans])
    effect_of = np.repeat(np.arange(len(effects.spans)), [span.stop - span.start for span in effects.spans])
    response, place = np.nonzero(effects.within.means.weights[:, strata] > 0)
    fits = effects.group_of[strata[place]] * responses + response
    order = np.argsort(fits, kind="stable")
    response, place, fits = response[order], place[order], fits[order]

    columns = [labels.table.column(0) for labels in effects.levels]
    if len({each.type for each in columns}) > 1 or any(len(labels.names) > 1 for labels in effects.levels):
        columns = [pa.chunked_array([_texts(labels.table)]) for labels in effects.levels]
    firsts = np.cumsum([0, *map(len, columns)])
    levels = pa.chunked_array([chunk for each in columns for chunk in each.chunks], columns[0].type)
    values = {
        "effect": tables.words(names_of(result), effect_of[place]),
        "level": levels.take(firsts[effect_of[place]] + effects.level_of[strata[place]]),
        "estimate": _estimates(result, effects)[response, strata[place]],
    }
    return tables.make_table(result.batch.library, result.batch.columns(fits), values)


def _texts(keys: "pa.Table") -> "pa.Array":
    import pyarrow as pa
    import pyarrow.compute as pc

    texts = [column.cast(pa.large_string()).combine_chunks() for column in keys.columns]
    return pc.binary_join_element_wise(*texts, pa.scalar(":", pa.large_string()))


def described(result: Result) -> str:
    """Each effect with the number of its levels, over all the fits."""
    if result.effects is None:
        return ""
    used = result.effects.within.means.weights.max(axis=0, initial=0.0) > 0
    counts = [
        np.count_nonzero(np.bincount(result.effects.level_of[span][used[span]]))
        for span in result.effects.spans
    ]
    return ", ".join(
        f"{name} ({count:,} level{'' if count == 1 else 's'})"
        for name, count in zip(names_of(result), counts, strict=True)
    )
