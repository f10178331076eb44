"""Binding arrays and xarray objects, whose values are gathered under names of their own."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from fastreg.data.adapters import UserData, is_instance
from fastreg.data.arrays import Arrays, name_of
from fastreg.data.column import FLAG
from fastreg.data.cube import Cube, is_cube, lists_variables, stored_name, variable_of
from fastreg.data.frame import RESPONSES
from fastreg.data.layout import Layout
from fastreg.data.opening import has_columns
from fastreg.data.source import Axis, Source
from fastreg.data.time_units import time_unit_of
from fastreg.formula.model import Model, formula_of_arrays, new_model
from fastreg.formula.options import Options, Responses, cluster_of, formula_model
from fastreg.formula.parser import parse_formula
from fastreg.na_values import NaValues

if TYPE_CHECKING:
    import xarray as xr

_Bound = tuple[Model, Source, Responses]


def bind_arrays(y: UserData, x: UserData, options: Options) -> _Bound:
    if x is None:
        raise TypeError(
            "give predictors too, as in ols(y, x), or a formula and data, as in ols('y ~ x', data)"
        )
    _refuse_condition(options)
    arrays = Arrays(options.na_values)
    axes = arrays.add_responses(RESPONSES, y, options.axis)
    names = arrays.add_predictors(x)
    is_table = has_columns(x)
    flat = not is_table and len(names) == 1 and arrays.is_flat
    named = is_table or name_of(x) is not None
    if not (named or flat) and "x" in options.na_values.by_column:  # which stands for each of its columns
        codes = dict.fromkeys(names, options.na_values.by_column["x"])
        options = options._replace(na_values=options.na_values | NaValues(None, codes))
    model = new_model(formula_of_arrays(names, bool(options.intercept)), tuple(names), named, flat)
    model = _with_options(model, arrays, options)
    return model, arrays.source(), Responses(arrays.columns[RESPONSES][0].name, axes or arrays.axes)


def _refuse_condition(options: Options) -> None:
    if isinstance(options.subset, str):
        raise TypeError("with arrays, subset takes a mask of booleans; a condition as text needs a formula")


def _with_options(model: Model, arrays: Arrays, options: Options) -> Model:
    """Add the options' values to the arrays, and their names to the model."""
    model = model.having(
        by=tuple(arrays.add_keys(options.by)),
        weights=arrays.add("weights", options.weights),
        cluster=None
        if options.cluster is None
        else cluster_of(arrays.add_keys(options.cluster, (), "cluster")),
        on=arrays.add("on", options.on, name_of(options.on) or "time"),
        time_unit=time_unit_of(options.time_unit),
        na_values=options.na_values,
    )
    if options.subset is not None:
        name = arrays.add("subset", options.subset, "subset")
        if arrays.columns[str(name)][0].kind != FLAG:
            raise TypeError("subset must hold booleans; to fit some rows by their positions, index the data")
        model = model.having(subset=f"`{name}`")
    arrays.check_na_names()
    layout = arrays.layout
    if not arrays.own and len(layout.row_axes) == 1:
        return model
    if differing := set(arrays.own) & {*model.effect_keys, model.on}:
        raise ValueError(f"{min(differing)!r} must run along the rows alone, and be shared by all cells")
    cells = int(np.prod(layout.cells or ()))
    return model.having(own=tuple(arrays.own), n_cells=cells, along=layout.row_axes)


def bind_cube(y: UserData, x: UserData, options: Options) -> _Bound:
    """`y` is a formula over `x`. Or it is the responses, and `x` is a formula's right side or values."""
    if isinstance(y, str):
        holder = x.to_dataset(name=x.name or "y") if is_instance(x, "xarray", "DataArray") else x
        return _bind_variables(y, holder, options)
    if not is_instance(y, "xarray", "DataArray"):
        raise TypeError(
            "choose a variable of the Dataset, as in ols(data['t2m'], 'time') or ols('t2m ~ time', data)"
        )
    if x is None or (isinstance(x, str) and "~" in x and x not in y.coords):
        raise TypeError("after a DataArray come its predictors alone, as in ols(cube, 'time + enso')")
    if not isinstance(x, str):
        return _bind_cubes(y, x, options)
    right_side = f"`{x}`" if x in y.coords and not x.isidentifier() else x
    formula = f"`{RESPONSES}` ~ {right_side}"
    if not (options.intercept or parse_formula(formula).effects):
        formula += " + 0"
    holder = y.rename(None).to_dataset(name=RESPONSES)
    return _bind_variables(formula, holder, options._replace(intercept=True), name_of(y) or "y")


def _keys(options: Options, holder: "xr.Dataset | xr.DataArray") -> list[UserData]:
    """What must run along the rows."""
    given = (options.by, options.cluster, options.on)
    return [key for each in given for key in (each if lists_variables(holder, each) else [each])]


def _arranged(options: Options, cube: Cube) -> Options:
    options = options._replace(weights=cube.without_borrowed_name(options.weights))
    values = {
        name: cube.arranged(getattr(options, name)) for name in ("by", "weights", "cluster", "on", "subset")
    }
    return options._replace(**values, axis=list(range(len(cube.row_dims))))


def _along(model: Model, cube: Cube) -> Model:
    return model.having(along=cube.row_dims) if model.along else model


def _bind_cubes(y: "xr.DataArray", x: UserData, options: Options) -> _Bound:
    """A lone array's one further dimension lists predictors. Any other further dimension is one of cells."""
    _refuse_condition(options)
    is_table = isinstance(x, dict) or is_instance(x, "xarray", "Dataset")
    given = list(filter(is_cube, x.values() if is_table else [x]))
    further: set[Hashable] = set() if is_table or not given else set(x.dims) - set(y.dims)
    with_cells = [] if len(further) == 1 else given
    cube = Cube(y, y, [each.dims for each in given], options.axis, _keys(options, y), with_cells)
    x = cube.arranged(x, lists_predictors=True)
    if is_cube(x) and len(further) != 1 and cube.cell_dims and x.dims == cube.responses.dims:
        x = {name_of(x) or "x": x}
    model, source, responses = bind_arrays(cube.arranged(y), x, _arranged(options, cube))
    return _along(model, cube), source, Responses(responses.name, cube.axes, cube.coords)


def _bind_variables(formula: str, holder: "xr.Dataset", options: Options, shown: str | None = None) -> _Bound:
    """`shown` is the name of a lone response that came apart from the formula."""
    condition = options.subset if isinstance(options.subset, str) else None
    options = options._replace(subset=None) if condition is not None else options
    model = formula_model(formula, Options(intercept=options.intercept, subset=condition))
    named = [each for each in (*_keys(options, holder), options.weights) if isinstance(each, str)]
    if model.parsed.has_dot:
        model = _with_dot(model, holder, named)
    cube = _cube_of(model, holder, options)
    arrays = Arrays(options.na_values, looked_up=named)
    count = len(cube.row_dims)
    shape = cube.responses.shape
    arrays.layout = Layout(tuple(range(count)), shape[:count], shape[count:])

    def precedence(name: str) -> tuple[bool, int]:
        """The first variable is the one by whose chunks a lazy cube is read."""
        return name not in model.response_columns, -_stored(holder, name).ndim

    names = sorted(model.open_roles, key=precedence)
    dated = [name for name in named if stored_name(holder, name) != name]  # the model keeps their zones
    for name in dict.fromkeys(stored_name(holder, name) for name in (*names, *dated)):
        variable = variable_of(holder, name)
        if variable.chunks and variable.dtype.kind in "OUST":  # only its values show what kind it is
            variable = variable.compute()
        arrays.add_as(name, cube.arranged(variable), shown if shown and name == RESPONSES else name)
    arrays.own += [
        name for name in names if name not in arrays.columns and stored_name(holder, name) in arrays.own
    ]
    model = _along(_with_options(model, arrays, _arranged(options, cube)), cube)
    labels = model.response_labels
    axes = cube.axes
    if len(labels) > 1:
        model = model.having(copies=len(labels))
        axes = (Axis("response", np.array(labels)), *axes)
    source = arrays.source(splits_cells=len(labels) == 1)
    return model, source, Responses(shown or labels[0], axes, cube.coords)


def _stored(holder: "xr.Dataset", name: str) -> "xr.DataArray":
    """A variable, or for a calendar part its times."""
    return variable_of(holder, stored_name(holder, name))


def _cube_of(model: Model, holder: "xr.Dataset", options: Options) -> Cube:
    """The dimensions of the rows and of the cells, as a formula's variables show them."""
    variables = {name: _stored(holder, name) for name in (*model.open_roles, *model.parsed.columns)}
    left = [
        variables[name]
        for each in model.parsed.responses(model.dot)  # without any offset
        for name in ([each] if isinstance(each, str) else each.all_columns)
    ]
    if not left:
        raise ValueError(f"{model.formula!r:.200} needs a variable on its left side")
    terms = [*model.expanded_terms, *((offset,) for offset in model.parsed.offsets)]
    names_by_term = [[name for each in term for name in each.all_columns] for term in terms]
    dims_by_term = [
        {each for name in names for each in variables[name].dims}
        for names in (*names_by_term, *model.effects)
    ]
    read = [variables[name] for name in model.open_roles]
    if isinstance(options.weights, str):
        read.append(variable_of(holder, options.weights))
    return Cube(max(left, key=np.ndim), holder, dims_by_term, options.axis, _keys(options, holder), read)


def _with_dot(model: Model, holder: "xr.Dataset", reserved: list[str]) -> Model:
    """As on the Dataset's frame, '.' stands for variables, and for no coordinate."""
    formula = model.parsed
    names = [
        str(name)
        for name, each in holder.data_vars.items()
        if each.ndim and (each.dtype.kind in "fiu" or not formula.dot_responses)
    ]
    if not (dot := formula.dot_columns(names, reserved)):
        raise ValueError("'.' stands for the other variables of a Dataset, and there are none")
    return model.having(dot=tuple(dot))
