"""From a call's arguments to a `Model` and a `Source`. This is the only place that tells the inputs apart."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastreg.data.adapters import UserData, as_column, is_dask, is_instance
from fastreg.data.arrays import Arrays, name_of
from fastreg.data.calendar_parts import parts_among
from fastreg.data.cube import Coordinates, Cube, is_cube, variable_of
from fastreg.data.frame import PREDICTORS, RESPONSES
from fastreg.data.libraries import is_row, repeatable
from fastreg.data.opening import has_columns, open_source
from fastreg.data.source import Axis, Source
from fastreg.data.time_units import time_unit_of
from fastreg.files import Role
from fastreg.formula.model import Model, formula_of_arrays, new_model
from fastreg.formula.tokens import FormulaError
from fastreg.na_values import NO_CODES, NaValues


class Options(NamedTuple):
    """What a call says besides its responses and predictors. The first four are names or values."""

    by: UserData = None
    weights: UserData = None
    cluster: UserData = None
    on: UserData = None
    intercept: bool = True
    axis: int | str | None = None
    time_unit: str = "D"
    na_values: NaValues = NO_CODES


class Responses(NamedTuple):
    """How a batch's responses are labelled."""

    name: str = "y"  # of the only one, or of the array that holds them
    axes: tuple[Axis, ...] = ()
    coords: Coordinates | None = None  # xarray's, other than the axes


def bind(y: UserData, x: UserData, options: Options) -> tuple[Model, Source, Responses]:
    """The model has learned nothing yet. The source has its columns selected."""
    if not isinstance(options.intercept, (int, np.bool_)):
        raise TypeError(f"intercept must be True or False, not {options.intercept!r:.60}")
    if is_cube(y) or (isinstance(y, str) and is_cube(x)):
        model, source, responses = _bind_cube(y, x, options)
    elif not isinstance(y, str):
        model, source, responses = _bind_arrays(y, x, options)
    elif x is None:
        raise TypeError("a formula needs data, as in ols('y ~ x', data)")
    else:
        source = open_source(x, options.na_values)
        try:
            model = formula_model(y, options)
        except FormulaError as error:
            raise _with_backtick_advice(error, y, source) from None
        model = bind_columns(model, source)
        responses = responses_of(model)
    return model, source, responses


def column_names(option: str, value: UserData, several: bool = False) -> list[str]:
    if value is None:
        return []
    names = list(value) if several and isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(
            f"with named columns, {option} takes {'their names' if several else 'a name'}; "
            "add the values to the data first"
        )
    return list(dict.fromkeys(names))


def _cluster_of(keys: list[str], given: UserData) -> str | tuple[str, ...] | None:
    if given is None:
        return None
    if not 0 < len(keys) <= 2:
        raise ValueError(f"cluster takes one key or two, not {len(keys)}")
    return keys[0] if len(keys) == 1 else tuple(keys)


def formula_model(formula: str, options: Options) -> Model:
    """The model of a formula whose options name columns."""
    if not options.intercept or options.axis is not None:
        raise TypeError(
            "intercept= and axis= are for arrays; in a formula, write 'y ~ 0 + x' for no intercept"
        )
    if not (options.weights is options.on is None):
        for option in ("weights", "on"):
            column_names(option, getattr(options, option))
    return new_model(formula).having(
        by=tuple(column_names("by", options.by, several=True)),
        weights=options.weights,
        cluster=_cluster_of(column_names("cluster", options.cluster, several=True), options.cluster),
        on=options.on,
        time_unit=time_unit_of(options.time_unit),
        na_values=options.na_values,
    )


def bind_columns(model: Model, source: Source) -> Model:
    """Settle what '.' stands for, and select the columns. It leaves out those that options name."""
    formula = model.parsed
    if formula.has_dot and model.names is None:
        reserved = model.option_columns
        available = source.names([*formula.columns, *reserved])
        dot = formula.dot_columns(source.numeric_names() if formula.dot_responses else available, reserved)
        model = model.having(dot=tuple(dot))
    roles = model.open_roles
    # A misspelt name is a mistake even where it is not read, as in `y ~ . - tmep`.
    unread = [name for name in (*formula.columns, *model.na_values.by_column) if name not in roles]
    if unread := [name for name in unread if name != PREDICTORS]:
        source.check_names(unread)
    source.select(roles)
    return model if source.na_values is model.na_values else replace(model, na_values=source.na_values)


@lru_cache(64)
def responses_of(model: Model) -> Responses:
    labels = model.response_labels
    return Responses(labels[0], (Axis("response", np.array(labels)),) if len(labels) > 1 else ())


def _with_backtick_advice(error: FormulaError, formula: str, source: Source) -> ValueError:
    """Backticks are the cure only if the formula holds the name of a column that needs them."""
    unquoted = re.sub("`[^`]*`", "", formula)
    with contextlib.suppress(ValueError, TypeError, OSError):
        for name in sorted(source.names(), key=len, reverse=True):
            if name.strip() and name in unquoted and not re.fullmatch(r"[^\W\d][\w.]*", name):
                return ValueError(
                    f"cannot read the formula; put backticks around the column's name: `{name}`"
                )
    return error


def _with_options(model: Model, arrays: Arrays, options: Options) -> tuple[Model, Source]:
    """Add the options' values to the arrays, and their names to the model."""
    model = model.having(
        by=tuple(arrays.add_keys(options.by)),
        weights=arrays.add("weights", options.weights),
        cluster=_cluster_of(arrays.add_keys(options.cluster, argument="cluster"), options.cluster),
        on=arrays.add("on", options.on, "time"),
        time_unit=time_unit_of(options.time_unit),
        na_values=options.na_values,
    )
    arrays.check_na_names()
    return model, arrays.source()


def _bind_arrays(y: UserData, x: UserData, options: Options) -> tuple[Model, Source, Responses]:
    if x is None:
        raise TypeError(
            "give predictors too, as in ols(y, x), or a formula and data, as in ols('y ~ x', data)"
        )
    arrays = Arrays(options.na_values)
    axes = arrays.add_responses(RESPONSES, y, options.axis)
    names = arrays.add_predictors(x)
    is_table = has_columns(x)
    flat = not is_table and bool(names) and len(arrays.columns[PREDICTORS][0].shape) == 1
    named = is_table or name_of(x) is not None
    if not (named or flat) and "x" in options.na_values.by_column:  # which stands for each of its columns
        codes = dict.fromkeys(names, options.na_values.by_column["x"])
        options = options._replace(na_values=options.na_values | NaValues(None, codes))
    model = new_model(formula_of_arrays(names, bool(options.intercept)), tuple(names), named, flat)
    return *_with_options(model, arrays, options), Responses(arrays.columns[RESPONSES][0].name, axes)


def _bind_cube(y: UserData, x: UserData, options: Options) -> tuple[Model, Source, Responses]:
    """`y` is a formula over `x`. Or it is the responses, and `x` is a formula's right side or values."""
    if isinstance(y, str):
        holder = x.to_dataset(name=x.name or "y") if is_instance(x, "xarray", "DataArray") else x
        model: Model | None = formula_model(y, Options(intercept=options.intercept))
    elif not is_instance(y, "xarray", "DataArray"):
        raise TypeError(
            "choose a variable of the Dataset, as in ols(data['t2m'], 'time') or ols('t2m ~ time', data)"
        )
    elif isinstance(x, str):
        holder = y.rename(None).to_dataset(name=RESPONSES)
        right_side = f"`{x}`" if x in y.coords and not x.isidentifier() else x
        model = new_model(f"`{RESPONSES}` ~ {right_side}{'' if options.intercept or '|' in x else ' + 0'}")
    else:
        holder, model = y, None

    if model is None:
        given = list(x.data_vars.values()) if is_instance(x, "xarray", "Dataset") else [x]
        cube = Cube(y, holder, [each for each in given if is_cube(each)], options.axis)
    elif model.parsed.has_dot or len(model.responses) != 1 or not model.response_columns:
        raise ValueError("with xarray, a formula has one response, and names its variables without '.'")
    else:
        left = {name: variable_of(holder, name) for name in model.response_columns}
        right = {name: variable_of(holder, name) for name in model.parsed.columns if name not in left}
        cube = Cube(max(left.values(), key=np.ndim), holder, list(right.values()), options.axis)
    keys = options.by if isinstance(options.by, list) else [options.by]
    dated = parts_among(
        [each for each in (*keys, *(model.parsed.columns if model else ())) if isinstance(each, str)]
    ).values()
    along_rows = {
        option: cube.along_rows(getattr(options, option)) for option in ("by", "weights", "cluster", "on")
    }
    options = options._replace(**along_rows, axis=0)

    if model is None:
        model, source, responses = _bind_arrays(cube.responses, cube.along_rows(x), options)
        return model, source, Responses(responses.name, cube.axes, cube.coords)
    arrays = Arrays(options.na_values)
    label = model.response_labels[0] if isinstance(y, str) else name_of(y) or "y"
    for name, variable in sorted(left.items(), key=lambda item: -item[1].ndim):
        arrays.add_as(name, cube.like_responses(variable), label if name == RESPONSES else name)
    for name, variable in right.items():
        arrays.add_as(name, cube.along_rows(variable), name)
    for name in dated:  # whose zones the model keeps
        if name not in arrays.columns and name in holder.variables:
            arrays.add_as(name, cube.along_rows(name), name)
    return *_with_options(model, arrays, options), Responses(label, cube.axes, cube.coords)


def bind_new_rows(
    model: Model,
    new: UserData,
    needed: Mapping[str, Role],
    optional: Mapping[str, Role],
    given: Mapping[str, UserData],
) -> Source:
    """The source of rows to predict.

    Besides the model's own columns it has the `needed` ones, and the `optional` ones that are there.
    For a model of arrays, `given` may have the values of "by" and of the needed ones.
    """
    roles = dict(needed) | model.new_roles
    if model.named and is_row(new, model.names or roles):
        new = new.to_dict()
    if model.names is not None and (given or not (model.named and has_columns(new))):
        keys = model.by or [name for name, role in optional.items() if role is Role.KEY]
        return _new_arrays(model, repeatable(new), keys, [*needed], [*optional], given)
    if given:
        raise TypeError("with a formula, groups and times come from the new data, not from by= or on=")
    is_values = (isinstance(new, np.ndarray) and not new.dtype.names) or is_instance(new, "pandas", "Index")
    if is_values and len(stored := {parts_among([name]).get(name, name) for name in roles}) == 1:
        new = dict.fromkeys(stored, new)
    source = open_source(new, model.na_values)
    present = {name: optional[name] for name in source.present([*optional])} if optional else {}
    source.select(present | roles | {name: role for name, role in present.items() if role is Role.NUMBER})
    return source


def _new_arrays(
    model: Model,
    new: UserData,
    keys: Sequence[str],
    needed: list[str],
    optional: list[str],
    given: Mapping[str, UserData],
) -> Source:
    """A frame is matched by name if the model has the user's names. All else is matched by position."""
    names = model.predictors
    is_table = has_columns(new)
    if not is_table and not is_dask(new):
        column = as_column(new, "x")
        if getattr(column.values, "shape", None) == () or column.shape == (len(names),) != (1,):  # one row
            new = column.as_numpy().reshape(1, -1)
    arrays = Arrays(model.na_values)
    count = len(arrays.add_predictors(new, names if is_table and model.named else ()))
    if count != len(names):
        raise ValueError(f"the model has {len(names)} predictor(s), but the new rows have {count}")
    arrays.rename_predictors(names)
    present = (
        open_source(new, NO_CODES).present([*keys, *needed, *optional]) if is_table and model.named else []
    )
    values = {name: new[name] for name in present} | dict(given)
    by = values.get("by", {name: values[name] for name in keys if name in values} or None)
    found = arrays.add_keys(by, keys)
    if len(found) != len(keys) and (found or model.by):
        raise ValueError(f"the model has {len(keys)} key column(s), but by= gives {len(found)}")
    if any(name not in values for name in needed):
        raise TypeError("predict needs on=, as this rolling fit was made with it")
    for name in (*needed, *optional):
        if name in values and name not in keys:
            arrays.add_as(name, values[name], name)
    return arrays.source()
