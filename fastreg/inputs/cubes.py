"""xarray input: a fit for every cell, along one named dimension."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.errors import listing, unknown
from fastreg.inputs.adapters import as_series, is_instance
from fastreg.inputs.arguments import array_model, gather_arrays, one_series, times_for
from fastreg.inputs.arrays import ArrayModel, Arrays, Axis
from fastreg.inputs.formula import parse_formula
from fastreg.inputs.frames import frame_of
from fastreg.inputs.learning import learn
from fastreg.inputs.series import Series
from fastreg.inputs.sources import Source, is_dask
from fastreg.inputs.terms import FormulaRecipe

_RESPONSE = "(values)"


def is_cube(data: Any) -> bool:
    return is_instance(data, "xarray", "DataArray", "Dataset")


def model_of(
    y: Any,
    x: Any,
    by: Any = None,
    weights: Any = None,
    cluster: Any = None,
    intercept: bool = True,
    axis: Any = None,
    time_unit: str = "D",
    on: Any = None,
) -> ArrayModel:
    """The model for arrays, labelled or not. For a cube, `x` may be a formula over its coordinates."""
    if not (isinstance(y, str) or is_cube(y)):
        return array_model(y, x, by, weights, cluster, intercept, axis, time_unit, on)
    cube, x = _from_dataset(y, x) if isinstance(y, str) else (y, x)
    if not is_instance(cube, "xarray", "DataArray"):
        raise TypeError(
            "choose a variable of the Dataset, as in ols(data['t2m'], 'time') or ols('t2m ~ time', data)"
        )
    x = f"`{x}`" if isinstance(x, str) and x in cube.coords and not x.isidentifier() else x
    formula = f"`{_RESPONSE}` ~ {x}{'' if intercept else ' + 0'}" if isinstance(x, str) else None
    named = _named_predictors(cube, x, formula)
    dimension = _dimension(cube, [*named.values(), *[x] * is_instance(x, "xarray", "DataArray")], axis)
    cube = cube.transpose(dimension, ...)
    named = {name: _along(cube, values) for name, values in named.items()}
    several = isinstance(by, list) and all(
        is_cube(each) or (isinstance(each, str) and each.partition(".")[0] in cube.coords) for each in by
    )
    by = [_along(cube, each) for each in by] or None if several else _along(cube, by)
    weights, cluster, on = (_along(cube, each) for each in (weights, cluster, on))
    if formula:
        columns = [as_series(values, name) for name, values in named.items()]
        arrays = gather_arrays([one_series(cube.data, _RESPONSE)], columns, by, weights, cluster)
        keys = [each._replace(name=each.name + "_") if each.name in named else each for each in arrays.by]
        arrays = arrays._replace(by=keys)  # a key may share a predictor's name and not its values
        recipe = arrays.named(_learn(FormulaRecipe(time_unit, formula=formula), arrays))
        model = ArrayModel(recipe, arrays, (), "", on=times_for(arrays, on))
    else:
        model = array_model(
            cube.data, named or _along(cube, x), by, weights, cluster, intercept, 0, time_unit, on
        )
    axes = tuple(Axis(str(name), _plain(cube[name])) for name in cube.dims[1:])
    coords = {
        str(name): (tuple(map(str, coord.dims)), _plain(coord))
        for name, coord in cube.coords.items()
        if dimension not in coord.dims and name not in cube.dims
    }
    return model._replace(axes=axes, response="y" if cube.name is None else str(cube.name), coords=coords)


def _named_predictors(cube: Any, x: Any, formula: str | None) -> dict[str, Any]:
    if formula:
        return {name: _coordinate(cube, name) for name in parse_formula(formula).columns if name != _RESPONSE}
    return dict(x.data_vars) if is_instance(x, "xarray", "Dataset") else {}


def _along(cube: Any, value: Any) -> Any:
    """A coordinate or DataArray, which must line up with the cube's first dimension. Anything else passes."""
    value, dimension = _coordinate(cube, value) if isinstance(value, str) else value, cube.dims[0]
    if not is_cube(value):
        return value
    if dimension not in value.dims or set(value.dims) & set(cube.dims[1:]):
        raise ValueError(
            f"{value.name!r} must run along {dimension!r} and be shared by all cells, "
            f"but has dimensions {value.dims}"
        )
    own, theirs = cube.indexes.get(dimension), value.indexes.get(dimension)
    if own is not None and theirs is not None and not own.equals(theirs):
        raise ValueError(
            f"{value.name!r} has another index along {dimension!r} than the cube; align them first"
        )
    return value.transpose(dimension, ...)


def _plain(coordinate: Any) -> np.ndarray:
    values = coordinate.values
    return (
        np.vectorize(str, [str])(values)
        if values.dtype == object
        else values.astype(values.dtype.newbyteorder("="))
    )


def _from_dataset(formula: str, dataset: Any) -> tuple[Any, str]:
    dataset = (
        dataset.to_dataset(name=dataset.name or "y")
        if is_instance(dataset, "xarray", "DataArray")
        else dataset
    )
    responses, _, _ = parse_formula(formula).expand([])
    if len(responses) != 1 or responses[0].column is None:
        raise ValueError("with a Dataset, the response is one of its variables; transform it in xarray first")
    if (name := responses[0].column) not in dataset:
        raise ValueError(unknown("variable", name, dataset.data_vars))
    covariates = {
        each: dataset[each]
        for each in dataset.data_vars
        if each != name and set(dataset[each].dims) <= set(dataset[name].dims)
    }
    return dataset[name].assign_coords(covariates), parse_formula(formula).right_side


def _coordinate(cube: Any, name: str) -> Any:
    try:
        return cube[name]
    except (KeyError, AttributeError):
        raise ValueError(unknown("coordinate", name, dict.fromkeys([*cube.dims, *cube.coords]))) from None


def _dimension(cube: Any, predictors: list[Any], axis: Any) -> Any:
    if isinstance(axis, int) and -cube.ndim <= axis < cube.ndim:
        return cube.dims[axis]
    if axis is not None:
        if axis not in cube.dims:
            raise ValueError(unknown("dimension", axis, cube.dims))
        return axis
    shared = [name for name in cube.dims if cube.ndim == 1 or any(name in each.dims for each in predictors)]
    if len(shared) != 1:
        raise ValueError(
            f"the predictors must run along just one of the dimensions {listing(cube.dims)}; "
            "for plain arrays, name it with axis="
        )
    return shared[0]


def _learn(recipe: FormulaRecipe, arrays: Arrays) -> FormulaRecipe:
    keys = [
        series._replace(values=np.asarray(series.values)) if is_dask(series.values) else series
        for series in arrays.by
    ]
    source = Source(frame_of([*keys, *arrays.x, Series(_RESPONSE, np.zeros(arrays.rows))], arrays.rows))
    source.select({})
    recipe = learn(replace(recipe, by=[series.name for series in keys]), source)
    del recipe.kinds[_RESPONSE]
    return recipe
