"""Completing a model from the rows: its columns' kinds, and what its transforms and factors need."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from fastreg.data.column import BLANK, DURATION, NUMBER, TEXT, TIME, Column
from fastreg.data.frame import PREDICTORS, Frame
from fastreg.data.labels import Labels
from fastreg.data.source import Source
from fastreg.data.text import holds_labels
from fastreg.engine.design import TICK_ROUNDING
from fastreg.engine.threads import run
from fastreg.formula.chunk import Builder, as_weights, groups_of
from fastreg.formula.expressions import Expression
from fastreg.formula.levels import learn_levels
from fastreg.formula.model import Model
from fastreg.formula.operands import Operands
from fastreg.formula.transforms import Summary


def learn(model: Model, source: Source) -> Model:
    """Takes a pass over the source for the levels, and some for `center`, `scale` or `poly`.

    Those three are learned for each group, so that no fit depends on another's rows.
    """
    model = with_kinds(model, source)
    check_time_unit(model)
    if model.parsed.learning:
        model = _learn_transforms(model, source.shared())
    return replace(model, levels=learn_levels(model, source.shared())) if model.factors else model


def check_time_unit(model: Model) -> None:
    if model.time_unit != "D" and not any(kind in (TIME, DURATION, BLANK) for kind in model.kinds.values()):
        raise ValueError(
            f"time_unit={model.time_unit!r} has no effect, as the model uses no timestamp or duration; "
            "if a column holds dates as numbers, convert it, or read its file with date_format="
        )


def refuse_learning(model: Model, because: str) -> None:
    if model.parsed.learning:
        raise ValueError(
            f"{model.parsed.learning[0].label} depends on all the rows, {because}; "
            "write it with fixed numbers, as in I(x - 20) or poly(x, 2, raw=TRUE)"
        )


def with_kinds(model: Model, source: Source, note_blanks: bool = False) -> Model:
    """The model with the kinds of its columns, and which of its timestamps have a zone.

    With `note_blanks`, a column that has no value yet is left open, for a later chunk to settle.
    """
    frame = source.sample()
    if model.calendar_columns:
        model = _with_zones(model, source)
        frame.set_calendar(model.zones, model.na_values)
    as_numbers = [PREDICTORS] if PREDICTORS in frame else model.numeric_columns
    bare = model.bare_columns
    kinds = {}
    zoned = {}
    for column in [*frame.take(as_numbers), *frame.take(model.response_columns)]:
        if type(column.values) is np.ndarray and column.values.dtype.kind in "fiu" and not note_blanks:
            continue
        if column.name not in bare or (column.kind == TEXT and not _is_factor(source, column)):
            column = _real(source, column).decoded() if column.kind == TEXT else column.decoded()
        if note_blanks and source.in_memory and column.kind == NUMBER and column.is_blank:
            kinds[column.name] = BLANK
        if column.kind == TIME:
            zoned[column.name] = column.zone is not None
        if column.kind in (TIME, DURATION, BLANK) or (column.kind != NUMBER and column.name in bare):
            kinds[column.name] = column.kind
    for variable in (*model.variables, *model.computed_responses) if len(zoned) > 1 else ():
        names = [name for name in variable.columns if name in zoned]
        for name in names[1:]:
            if zoned[name] != zoned[names[0]]:
                raise TypeError(f"only one of {names[0]!r} and {name!r} has a time zone; give both one")
    return (
        model.having(kinds=tuple(kinds.items()), zoned=tuple(zoned.items()))
        if kinds or model.kinds
        else model
    )


def _with_zones(model: Model, source: Source) -> Model:
    zones = dict(model.zones)
    for name in model.calendar_columns:
        if name in source.roles and name not in zones:
            column = source.sample()[name]
            column = (_real(source, column) if column.kind == TEXT else column).decoded()
            if column.kind == TIME:
                zones[name] = column.zone or ""
    return model if zones == model.zones else replace(model, zones=zones)


def _real(source: Source, column: Column) -> Column:
    """The first values of a text column, of which a Dask frame's sample has only made-up ones."""
    if source.in_memory or column.name not in source.roles:
        return column
    own = source.read(lambda frame: frame[column.name])
    return next((each for each in own if not each.is_blank), column)


def _is_factor(source: Source, column: Column) -> bool:
    """Whether text names levels. A text file has told numbers and dates from words already."""
    if column.name in source.text_keys:
        return True
    column = _real(source, column)
    distinct = source.sample().encoded(column.name)[0] if source.in_memory else column.values.unique()
    return holds_labels(distinct, len(column.values), column.name, column.had_words)


def _learn_transforms(model: Model, source: Source) -> Model:
    variables = (*model.computed_responses, *model.variables)
    calls = list(
        {each.key: each for variable in variables for each in variable.walk() if each.passes}.values()
    )
    sample = source.sample()
    for name in (name for call in calls for name in call.columns):
        if name not in sample or len(sample.take([name])[0].shape) > 1:
            raise ValueError(
                "center and scale cannot be applied to each cell of a cube; do that in xarray first"
            )
    if model.by:
        found = Labels.union(source.map(partial(_labels_of, model)))
        model = replace(model, groups=found.sorted(source.text_keys)[0])

    def unfinished(call: Expression) -> bool:
        return len(model.learned.get(call.key, ())) < call.passes

    while ready := [
        call for call in calls if unfinished(call) and not any(map(unfinished, call.walk()[:-1]))
    ]:
        summaries = reduce(_merged, source.map(partial(_summarise, model, ready)))
        learned = dict(model.learned)
        for call, (sums, maxima) in zip(ready, summaries, strict=True):
            assert call.transform
            state = learned.get(call.key, np.empty(0))
            exact = _is_exact(call.arguments[0], model, sample)
            with np.errstate(all="ignore"):
                learned[call.key] = np.array([*state, call.transform.learn(state, sums, maxima, exact)])
        model = replace(model, learned=learned)
    return model


def _labels_of(model: Model, frame: Frame) -> Labels:
    labels = groups_of(model, frame, model.by)[0]
    assert labels is not None
    return labels


def _is_exact(argument: Expression, model: Model, sample: Frame) -> bool:
    """Whether it is a column of times or int64, whose values differ truly however little they do."""
    if argument.column is None:
        return False
    column = sample[argument.column]
    return model.kinds.get(argument.column) in (TIME, DURATION) or (
        column.kind == NUMBER and column.block().rounding == TICK_ROUNDING
    )


def _merged(first: list[Summary], second: list[Summary]) -> list[Summary]:
    return [
        (one[0] + other[0], np.maximum(one[1], other[1])) for one, other in zip(first, second, strict=True)
    ]


def _summarise(model: Model, calls: Sequence[Expression], frame: Frame) -> list[Summary]:
    """Over the rows where a call's argument is finite and the weight is not zero."""
    whole = Builder(model, frame, *groups_of(model, frame, model.by)).operands(
        [name for call in calls for name in call.columns]
    )
    weights = as_weights(frame[model.weights]) if model.weights else None
    groups = 1 if model.groups is None else len(model.groups)

    @np.errstate(all="ignore")
    def summarise(piece: Operands) -> list[Summary]:
        summaries = []
        for call in calls:
            assert call.transform
            argument = call.argument_in(piece)
            counted = np.isfinite(argument.values(None))
            if weights:
                counted &= weights.values[piece.rows] > 0
            state = model.learned.get(call.key, np.empty((0, 0, groups)))
            summaries.append(call.transform.summarise(argument, counted, state))
        return summaries

    return reduce(_merged, run(summarise, whole.pieces(least=4 * groups) or [whole]))
