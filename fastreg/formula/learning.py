"""Completing a model from the rows: its columns' kinds, and what its transforms and factors need."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fastreg.data.column import BLANK, CATEGORY, DURATION, FLAG, NUMBER, TEXT, TIME, Column
from fastreg.data.frame import PREDICTORS
from fastreg.data.model_calendars import clock_of
from fastreg.data.source import Source
from fastreg.data.text import holds_labels
from fastreg.formula.learn_transforms import learn_transforms, refuse_learning
from fastreg.formula.levels import learn_levels
from fastreg.formula.model import Model

__all__ = ["check_time_unit", "learn", "refuse_learning", "with_kinds"]


def learn(model: Model, source: Source, transforms: bool = True) -> Model:
    """Takes a pass over the source for the levels, and some for `transforms` such as `poly`."""
    model = with_kinds(model, source)
    check_time_unit(model)
    if model.parsed.learning and transforms:
        model = learn_transforms(model, source)
    if model.factors or model.cuts:
        model = replace(model, levels=learn_levels(model, source.shared()))
    return model


def check_time_unit(model: Model) -> None:
    if model.time_unit != "D" and not any(kind in (TIME, DURATION, BLANK) for kind in model.kinds.values()):
        raise ValueError(
            f"time_unit={model.time_unit!r} has no effect, as the model uses no timestamp or duration; "
            "if a column holds dates as numbers, convert it, or read its file with date_format="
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
    if model.own and model.names is None:
        columns = _first_members(model, source, [*as_numbers, *model.response_columns])
    else:
        columns = [*frame.take(as_numbers), *frame.take(model.response_columns)]
    for column in columns:
        if type(column.values) is np.ndarray and column.values.dtype.kind in "fiu" and not note_blanks:
            continue
        if column.name not in bare or (column.kind == TEXT and not _is_factor(source, column)):
            column = _decoded(source, column)
        is_open = note_blanks and source.in_memory and column.name not in model.own
        if is_open and column.kind == NUMBER and column.is_blank:
            kinds[column.name] = BLANK
        if column.kind == TIME:
            zoned[column.name] = clock_of(column.zone)
        if column.kind in (TIME, DURATION, BLANK) or (column.kind != NUMBER and column.name in bare):
            kinds[column.name] = column.kind
    if len(zoned) > 1:
        _check_clocks(model, zoned)
    if kinds or model.kinds:
        model = model.having(kinds=tuple(kinds.items()), zoned=tuple(zoned.items()))
    return model


def _check_clocks(model: Model, zoned: Mapping[str, bool | str]) -> None:
    """The timestamps within one variable must be comparable."""
    for variable in (*model.variables, *model.computed_responses):
        names = [name for name in variable.columns if name in zoned]
        for name in names[1:]:
            if zoned[name] != zoned[names[0]]:
                raise TypeError(
                    f"only one of {names[0]!r} and {name!r} has a time zone, "
                    "or their calendars differ; make them alike"
                )


def _first_members(model: Model, source: Source, names: list[str]) -> list[Column]:
    """Each name's column. The first that a placeholder stands for speaks for the others."""
    columns = []
    for name in [*names, *(each.columns[0] for each in model.variables if each.as_factor)]:
        column = source.sample().take(model.members(name)[:1])[0]
        if column.kind == FLAG and name in model.own:  # beside numbers, booleans are numbers too
            members = source.sample().take(model.members(name))
            column = next((each for each in members if each.kind != FLAG and not each.is_blank), column)
        if name in model.own:
            is_text = column.kind in (TEXT, CATEGORY) and name in model.bare_columns
            if name not in names or (is_text and (column.kind == CATEGORY or _is_factor(source, column))):
                raise TypeError(
                    f"{name!r} differs from fit to fit, but a factor is shared by all; "
                    f'write a condition for each level, as in I({name} == "a")'
                )
            if model.each:
                column = _decoded(source, column)._replace(name=name)
        columns += [column] if name in names else []
    return columns


def _with_zones(model: Model, source: Source) -> Model:
    zones = dict(model.zones)
    for name in model.calendar_columns:
        if name in source.roles and name not in zones:
            column = _decoded(source, source.sample()[name])
            if column.kind == TIME:
                zones[name] = column.zone or ""
    return model if zones == model.zones else replace(model, zones=zones)


def _decoded(source: Source, column: Column) -> Column:
    return (_real(source, column) if column.kind == TEXT else column).decoded()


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
