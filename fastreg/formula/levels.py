"""Finding the levels of factors: from the rows, or as declared for rows that come only once."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from fastreg import limits
from fastreg.data.calendar_parts import CYCLES, split_part
from fastreg.data.column import CATEGORY, FLAG, NUMBER, Column
from fastreg.data.frame import Frame
from fastreg.data.labels import Labels, number_in
from fastreg.data.source import Source
from fastreg.formula.expressions import Expression
from fastreg.formula.inputs import Inputs
from fastreg.formula.intervals import intervals_of
from fastreg.formula.model import Model
from fastreg.formula.operands import compute

_UNKNOWN_TO_DASK = ["__UNKNOWN_CATEGORIES__"]


def declared_levels(column: Column) -> Labels | None:
    """The levels that a column's type lists, in their order."""
    if (found := split_part(column.name)) and found[0] in CYCLES and column.kind == NUMBER:
        return Labels.of_values(column.name, CYCLES[found[0]])
    if column.kind == FLAG:
        return Labels.of_values(column.name, [False, True])
    if column.kind != CATEGORY or not column.declared or not column.values.num_chunks:
        return None
    first, *others = (chunk.dictionary for chunk in column.values.chunks)
    if not len(first) or not all(map(first.equals, others)) or first[:1].to_pylist() == _UNKNOWN_TO_DASK:
        return None
    return Labels.of_values(column.name, first.drop_null())


def _left_out(inputs: Inputs) -> np.ndarray | None:
    """The rows that `subset` leaves out of all fits, if the frame shows that."""
    condition = inputs.model.condition
    if condition is None or not all(
        inputs.model.members(name)[0] in inputs.frame for name in condition.all_columns
    ):
        return None
    left_out = inputs.left_out()
    return left_out if left_out is None or left_out.ndim == 1 else np.asarray(left_out.all(axis=1))


def _levels_in(model: Model, frame: Frame) -> dict[str, tuple[Labels, Labels | None]]:
    """Each factor's used and declared levels. As in R, a level is used only in a row that is not dropped."""
    # What differs by cell is not looked at, as it may be too much to read twice.
    if model.weights in model.own:
        model = replace(model, weights=None)
    inputs = Inputs(model, frame, model.by if model.groups else ())

    def computed(variable: Expression) -> np.ndarray:
        operands = inputs.operands(inputs.operand_blocks([variable]))
        return compute(variable.evaluate, operands, len(variable.suffixes))[0][:, 0]

    def missing(variable: Expression | str) -> np.ndarray | bool:
        variable = Expression.of_column(variable) if isinstance(variable, str) else variable
        if model.is_own(variable):
            return False
        if variable.column is not None:
            return inputs.block(variable.column).missing()
        return np.isnan(computed(variable))

    dropped = np.ones(frame.rows, bool)
    for response in model.responses:
        if dropped.any():
            dropped &= missing(response)
    for variable in model.variables:
        if variable not in model.factors:
            dropped |= missing(variable)
    if weights := inputs.weights(_left_out(inputs)):
        dropped |= ~(weights.floats() > 0)
    names = list(dict.fromkeys(each.columns[0] for each in model.factors))
    for labels, grouping in map(frame.encoded, names):
        if labels.null_count:
            dropped |= grouping.codes == grouping.count - 1
    found = {}
    for name in names:
        labels, grouping = frame.labelled(name)
        used = np.flatnonzero(grouping.sizes > np.bincount(grouping.codes[dropped], minlength=grouping.count))
        limits.check_levels(name, len(used))
        found[name] = labels.take(used), declared_levels(frame[name])
    for cut in model.cuts:
        intervals = intervals_of(cut)
        if model.is_own(cut):
            found[cut.key] = intervals, intervals
        else:
            sizes = np.bincount(computed(cut)[~dropped].astype(np.int64))
            found[cut.key] = intervals.take(np.flatnonzero(sizes)), intervals
    return found


def learn_levels(model: Model, source: Source) -> dict[str, Labels]:
    chunks = list(source.map(partial(_levels_in, model)))
    return {name: _settled(name, [each[name] for each in chunks], source) for name in chunks[0]}


def _settled(name: str, chunks: list[tuple[Labels, Labels | None]], source: Source) -> Labels:
    """The used levels in their declared order, if all chunks agree on one, and else in ascending order."""
    chunks = [each for each in chunks if len(each[0])] or chunks
    used = Labels.union(each for each, _ in chunks)
    limits.check_levels(name, len(used))
    declared = chunks[0][1]
    agreed = declared and all(other and other.table.equals(declared.table) for _, other in chunks)
    if declared and agreed and not split_part(name):
        return _occurring(declared, np.isin(np.arange(len(declared)), declared.find(used)))
    if not len(used):
        return Labels.of_values(name, ["none"])
    levels = used.sorted(source.text_keys)[0]
    if name in source.text_keys and not levels.from_text:  # numbers such as 0.50 keep their spelling
        numbers = [number_in(text) for text in levels.texts()]
        if not any(isinstance(each, str) for each in numbers):
            return levels.take(np.argsort(np.array(numbers, float), kind="stable"))
    return levels


def _occurring(declared: Labels, used: np.ndarray) -> Labels:
    """Booleans keep both their levels, as in R."""
    if declared.table.column(0).type == "bool":
        return declared
    return declared.take(np.flatnonzero(used) if used.any() else np.zeros(1, np.int64))


def with_declared_levels(model: Model, frame: Frame) -> Model:
    """For a stream, where no earlier pass can find the levels."""
    levels = {cut.key: intervals_of(cut) for cut in model.cuts}
    for name in (each.columns[0] for each in model.factors):
        declared = model.levels.get(name) or declared_levels(frame[name])
        if not declared:
            raise ValueError(
                f"{name!r} is a factor, and a later chunk could bring new levels; declare them with "
                f"levels={{{name!r}: [...]}} or a categorical column, or pass the files to ols"
            )
        limits.check_levels(name, len(declared))
        levels[name] = declared
    if extra := set(model.levels) - set(levels):
        raise ValueError(f"levels= names {min(extra)!r}, which is not a predictor in the formula")
    return replace(model, levels=levels)


def used_levels(model: Model, source: Source) -> dict[str, np.ndarray]:
    """Which of its declared levels each factor has in rows that are not dropped. Any other is refused."""

    def used_in(frame: Frame) -> dict[str, np.ndarray]:
        left_out = _left_out(Inputs(model, frame))
        for name in (each.columns[0] for each in model.factors):
            declared = model.levels[name]
            labels, grouping = frame.labelled(name)
            is_new = (declared.find(labels) < 0) & ~labels.missing()
            if is_new.any() and (left_out is None or is_new[grouping.codes[~left_out]].any()):
                raise ValueError(
                    f"{name!r} has a level here that was not declared; "
                    f"the declared ones are {declared.texts()[:20]}"
                )
        return {name: model.levels[name].find(used) for name, (used, _) in _levels_in(model, frame).items()}

    used = {name: np.zeros(len(declared), bool) for name, declared in model.levels.items()}
    for chunk in source.map(used_in) if used else ():
        for name, places in chunk.items():
            used[name][places] = True
    return used


def with_used_levels(model: Model, used: Mapping[str, np.ndarray]) -> tuple[Model, list[int]]:
    """The model without baselines and unused levels, as `ols` has it, and the predictors that stay."""
    levels = {name: _occurring(declared, used[name]) for name, declared in model.levels.items()}
    smaller = replace(model, levels=levels, every_level=False)
    places = {name: place for place, name in enumerate(model.predictors)}
    return smaller, [places[name] for name in smaller.predictors]
