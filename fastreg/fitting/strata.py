"""One fixed effect is summed by stratum: each of its levels within each group has a state of its own."""

from collections.abc import Sequence

import numpy as np

from fastreg import thresholds
from fastreg.data.labels import Labels
from fastreg.engine.crossing import crossed
from fastreg.formula.chunk import Chunk
from fastreg.formula.model import Model


def are_strata(model: Model, summed: Labels | None) -> bool:
    """Whether the states that have these labels are those of one effect's strata."""
    return len(model.effects) == 1 and summed is not None and set(model.effects[0]) <= set(summed.names)


def outgrow_rows(strata: Chunk) -> bool:
    """With many terms and few rows to a level, a copy of the rows is far smaller than the strata's states."""
    columns = strata.design.columns
    return strata.grouping.count * columns**2 > max(
        strata.design.rows * columns, thresholds.MOST_STRATUM_VALUES
    )


def as_summed(model: Model, chunk: Chunk) -> Chunk:
    """The chunk with the groups that get a state each."""
    if len(model.effects) != 1:
        return chunk
    levels, grouping = chunk.effects[0]
    if chunk.labels is None:
        return chunk._replace(labels=levels, grouping=grouping)
    strata = crossed(chunk.grouping, grouping)
    table = chunk.labels.table.take(strata.outer)
    for name in levels.names:
        if name not in chunk.labels.names:
            table = table.append_column(name, levels.table[name].take(strata.inner))
    labels = Labels(table, {*chunk.labels.from_text, *levels.from_text})
    return chunk._replace(labels=labels, grouping=strata.grouping)


def groups_in(model: Model, summed: Labels | None) -> tuple[Labels | None, np.ndarray]:
    """From the ascending labels of the states, those of the groups, and the group of each state."""
    if summed is None or not are_strata(model, summed):
        return summed, np.arange(1 if summed is None else len(summed))
    if not model.by:
        return None, np.zeros(len(summed), np.int64)
    return part_of(summed, model.by)


def part_of(labels: Labels, keys: Sequence[str]) -> tuple[Labels, np.ndarray]:
    """The distinct values of some keys, ascending, and which each label has."""
    if list(keys) == labels.names:
        return labels, np.arange(len(labels))
    distinct, grouping = labels.only(keys).sorted()
    distinct.from_text = [name for name in labels.from_text if name in keys]
    return distinct, grouping.codes.astype(np.int64)
