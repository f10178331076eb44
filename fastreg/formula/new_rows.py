"""Binding the rows to predict to the columns of a model."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastreg.data.adapters import UserData, as_column, is_dask, is_instance
from fastreg.data.arrays import Arrays
from fastreg.data.calendar_parts import parts_among
from fastreg.data.cube import is_cube, plain_labels, spread, stored_name, variable_of
from fastreg.data.layout import Layout
from fastreg.data.libraries import is_row, repeatable
from fastreg.data.opening import has_columns, open_source
from fastreg.data.source import Axis, Source
from fastreg.errors import listing, unknown
from fastreg.files import Role
from fastreg.formula.model import Model
from fastreg.formula.roles import of_members
from fastreg.na_values import NO_CODES

if TYPE_CHECKING:
    import xarray as xr


def bind_new_rows(
    model: Model,
    new: UserData,
    needed: Mapping[str, Role],
    optional: Mapping[str, Role],
    given: Mapping[str, UserData],
    axes: Sequence[Axis] = (),
) -> Source:
    """The source of rows to predict, for a batch with these axes of responses.

    Besides the model's own columns it has the `needed` ones, and the `optional` ones that are there.
    For a model of arrays, `given` may have the values of "by" and of the needed ones.
    """
    if model.each and not model.n_cells:
        raise ValueError("this selection holds no fit, so there is nothing to predict")
    roles = of_members(model, needed) | model.new_roles
    optional = of_members(model, optional)
    layout = Layout(cells=())
    if model.along:
        if axes and axes[0].name == "response" and model.names is None:
            axes = axes[1:]
        is_labelled = isinstance(model.along[0], str)
        row_axes = range(len(model.along)) if is_labelled else map(int, model.along)
        layout = Layout(tuple(row_axes), None, tuple(axis.size for axis in axes))
        if is_labelled and is_cube(new):
            new = _from_cube(model, new, [*roles], [*optional], axes)
    if model.named and is_row(new, model.names or roles):
        new = new.to_dict()
    has_axes = (
        bool(model.along)
        and isinstance(new, dict)
        and any(getattr(each, "ndim", 1) > 1 for each in new.values())
    )
    if model.names is not None and (given or has_axes or not (model.named and has_columns(new))):
        keys = model.by or [name for name, role in optional.items() if role is Role.KEY]
        return _new_arrays(model, repeatable(new), layout, keys, [*needed], [*optional], given)
    if given:
        raise TypeError("with a formula, groups and times come from the new data, not from by= or on=")
    if has_axes:
        return _new_cells(model, new, layout, [*roles], [*optional])
    is_values = (isinstance(new, np.ndarray) and not new.dtype.names) or is_instance(new, "pandas", "Index")
    if is_values and len(stored := set(map(parts_among(roles).get, roles, roles))) == 1:
        new = dict.fromkeys(stored, new)
    source = open_source(new, model.na_values)
    present = {name: optional[name] for name in source.present([*optional])} if optional else {}
    source.select(present | roles | {name: role for name, role in present.items() if role is Role.NUMBER})
    return source


def _names_in(new: "xr.Dataset | xr.DataArray") -> set[Hashable]:
    return {*new.coords, *new.dims, *getattr(new, "data_vars", ())}


def _from_cube(
    model: Model,
    new: "xr.Dataset | xr.DataArray",
    needed: list[str],
    optional: list[str],
    axes: Sequence[Axis],
) -> UserData:
    """A dict of variables if they must be laid out by cell or along several dimensions, or else `new`."""
    needed = list(dict.fromkeys([*(model.names or ()), *needed]))
    is_read = bool(needed) or any(stored_name(new, name) in _names_in(new) for name in optional)
    if not is_read and model.names is None and set(model.along) <= set(new.dims):
        # As for `y ~ 1`, the dimensions alone count the rows.
        return {"(rows)": np.empty(math.prod(new.sizes[name] for name in model.along))}
    if len(model.along) > 1 or not set(model.own).isdisjoint([*needed, *optional]):
        return _variables(model, new, needed, optional, axes)
    return new


def _variables(
    model: Model,
    new: "xr.Dataset | xr.DataArray",
    needed: list[str],
    optional: list[str],
    axes: Sequence[Axis],
) -> UserData:
    """An xarray object's variables by name, with the rows first and then the model's cells.

    A lone array is the model's one own variable, or else its predictors along a further dimension.
    """
    known = _names_in(new)
    variables: dict[str, UserData] = {}
    if is_instance(new, "xarray", "DataArray"):
        lacking = [name for name in needed if name not in known and (name in model.own or model.names)]
        if len(lacking) == 1 or new.name in lacking:
            variables[lacking[0] if len(lacking) == 1 else str(new.name)] = new
        elif (
            len(further := set(new.dims) - {*model.along, *(axis.name for axis in axes)}) == 1 and model.names
        ):
            listed: list[UserData] = list(new.transpose(*further, ...))
            if len(listed) != len(model.names):
                raise ValueError(
                    f"the model has {len(model.names)} predictors, but the new rows have {len(listed)}"
                )
            variables = dict(zip(model.names, listed, strict=True))
    for name in (*needed, *(name for name in optional if stored_name(new, name) in known)):
        if name not in variables:
            variables[stored_name(new, name)] = _variable(new, stored_name(new, name), model.along)
    cells: dict[Hashable, int] = {axis.name: axis.size for axis in axes}
    for axis in axes:
        name = axis.name
        is_same = name not in new.dims or new.sizes[name] == axis.size
        if not is_same or (name in new.indexes and not np.array_equal(plain_labels(new[name]), axis.labels)):
            raise ValueError(f"the new data and the fit differ along {name!r}; select the same cells in both")
    used = {name for each in variables.values() for name in each.dims} - cells.keys()
    rows: dict[Hashable, int] = {name: new.sizes.get(name, 1) for name in model.along}
    if len(used) == len(rows) == 1 and not rows.keys() & set(new.dims):  # such as scenarios in place of times
        rows = {name: new.sizes[name] for name in used}
    if others := used - rows.keys():
        raise ValueError(f"the new data runs along {listing(others)}, which the fit does not; select from it")
    return {name: spread(each, rows, cells) for name, each in variables.items()}


def _variable(new: "xr.Dataset | xr.DataArray", name: str, along: Sequence[int | str]) -> "xr.DataArray":
    """A key such as "time.season" goes by its last word."""
    try:
        return variable_of(new, name)
    except ValueError:
        if name in dir(getattr(new.coords.get(along[0]), "dt", None)):
            return new[f"{along[0]}.{name}"]
        raise


def _new_cells(
    model: Model, new: Mapping[str, UserData], layout: Layout, needed: list[str], optional: list[str]
) -> Source:
    """A formula's variables, of which some have a value for each cell."""
    arrays = Arrays(model.na_values)
    arrays.layout = layout
    parts = parts_among([name for name in needed if name not in new])
    for name in dict.fromkeys([*map(parts.get, needed, needed), *filter(new.__contains__, optional)]):
        if name not in new:
            raise ValueError(unknown("variable", name, new))
        arrays.add_as(name, new[name], name)
    if differing := set(arrays.own).difference(model.own):
        raise ValueError(
            f"{min(differing)!r} was shared by all cells when the model was fitted, so it must be here too"
        )
    return arrays.source()


def _new_arrays(
    model: Model,
    new: UserData,
    layout: Layout,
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
    arrays.layout = layout
    by_name = is_table and (
        model.named or (isinstance(new, dict) and bool(model.along) and set(names) <= set(new))
    )
    count = len(arrays.add_predictors(new, names if by_name else ()))
    if count != len(names):
        raise ValueError(f"the model has {len(names)} predictor(s), but the new rows have {count}")
    arrays.rename_predictors(names)
    present = open_source(new, NO_CODES).present([*keys, *needed, *optional]) if by_name else []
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
