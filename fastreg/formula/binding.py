"""From a call's arguments to a `Model` and a `Source`. This is the only place that tells the inputs apart."""

import contextlib
import re
from dataclasses import replace

import numpy as np

from fastreg.data.adapters import UserData
from fastreg.data.column import BLANK
from fastreg.data.cube import is_cube
from fastreg.data.frame import PREDICTORS
from fastreg.data.layout import AxisLike
from fastreg.data.opening import open_source
from fastreg.data.source import Source
from fastreg.formula.bind_values import bind_arrays, bind_cube
from fastreg.formula.model import Model
from fastreg.formula.new_rows import bind_new_rows
from fastreg.formula.options import Options, Responses, column_names, formula_model, responses_of
from fastreg.formula.placeholders import bind_placeholders
from fastreg.formula.tokens import PLACEHOLDER, FormulaError

__all__ = [
    "Options", "Responses", "bind", "bind_again", "bind_columns", "bind_new_rows", "column_names",
    "formula_model", "responses_of",
]  # fmt: skip


def has_cells(formula: str, data: UserData) -> bool:
    """Whether the data is xarray's. With a placeholder, its variables count as a frame's columns."""
    return is_cube(data) and not re.search(PLACEHOLDER, formula)


def bind(y: UserData, x: UserData, options: Options) -> tuple[Model, Source, Responses]:
    """The model has learned nothing yet. The source has its columns selected."""
    if not isinstance(options.intercept, (int, np.bool_)):
        raise TypeError(f"intercept must be True or False, not {options.intercept!r:.60}")
    if not isinstance(y, str) or has_cells(y, x):
        if isinstance(x, str) and "~" in x and not is_cube(y):
            raise TypeError("the formula comes first, as in ols('y ~ x', data)")
        if options.each is not None:
            raise TypeError("each= is for a formula with a placeholder, such as 'y ~ {gene}'")
        return (bind_cube if isinstance(y, str) or is_cube(y) else bind_arrays)(y, x, options)
    if x is None:
        raise TypeError("a formula needs data, as in ols('y ~ x', data)")
    source = open_source(x, options.na_values)
    try:
        model = formula_model(y, options)
    except FormulaError as error:
        raise _backtick_advice(f"{y} {options.subset}", source) or error from None
    if model.parsed.nests:  # unless the slash belongs to a name, such as mg/L
        around_slashes = re.findall(r"[^\s+~]*/[^\s+~]*", y)
        if advice := _backtick_advice(" ".join(around_slashes), source):
            raise advice
    model = bind_columns(model, source)
    return model, source, responses_of(model)


def bind_again(
    start: Model, known: Model | None, data: UserData, axis: AxisLike
) -> tuple[Model, Source, Responses]:
    """One more chunk for a formula's model, which earlier chunks may have made `known`."""
    if has_cells(start.formula, data):
        options = Options(
            by=list(start.by) or None,
            weights=start.weights,
            on=start.on,
            axis=axis,
            time_unit=start.time_unit,
            na_values=start.na_values,
            subset=start.subset,
        )
        model, source, responses = bind_cube(start.formula, data, options)
        zones = known.zones if known else {}
        model = replace(model, levels=start.levels, every_level=start.every_level, zones=zones)
        return model, source, responses
    if axis is not None:
        raise TypeError("axis= is for arrays and xarray objects, and this chunk is a frame or files")
    source = open_source(data, (known or start).na_values)
    if known:
        source.select(known.open_roles if BLANK in known.kinds.values() else known.roles)
    model = known or bind_columns(start, source)
    return model, source, responses_of(model)


def bind_columns(model: Model, source: Source) -> Model:
    """Settle what '.' and any placeholder stand for, and select the columns.

    '.' leaves out those that options name.
    """
    formula = model.parsed
    if model.templates:
        model = bind_placeholders(model, source)
    if formula.has_dot and model.names is None:
        reserved = [*model.option_columns, *(member for name in model.own for member in model.members(name))]
        available = source.names([name for name in (*formula.columns, *reserved) if name not in model.own])
        dot = formula.dot_columns(source.numeric_names() if formula.dot_responses else available, reserved)
        model = model.having(dot=tuple(dot))
    if model.own:
        model = model.having(copies=len(model.responses))
    roles = model.open_roles
    # A misspelt name is a mistake even where it is not read, as in `y ~ . - tmep`.
    unread = [name for name in (*formula.columns, *model.na_values.by_column) if name not in roles]
    if unread := [name for name in unread if name != PREDICTORS and name not in model.own]:
        source.check_names(unread)
    source.select(roles)
    return model if source.na_values is model.na_values else replace(model, na_values=source.na_values)


def _backtick_advice(text: str, source: Source) -> ValueError | None:
    """Backticks are the cure only if the text holds the name of a column that needs them."""
    unquoted = re.sub("`[^`]*`", "", text)
    with contextlib.suppress(ValueError, TypeError, OSError):
        for name in sorted(source.names(), key=len, reverse=True):
            if name.strip() and name in unquoted and not re.fullmatch(r"[^\W\d][\w.]*", name):
                return ValueError(
                    f"cannot read the formula; put backticks around the column's name: `{name}`"
                )
    return None
