"""xarray input: a fit for every cell, along one named dimension."""

from typing import Any

import numpy as np

from fastreg.errors import listing, unknown
from fastreg.inputs.arguments import array_model, gather_arrays, one_series
from fastreg.inputs.arrays import ArrayModel, Axis
from fastreg.inputs.formula import parse_formula
from fastreg.inputs.frames import Frame
from fastreg.inputs.learning import learn
from fastreg.inputs.series import Series, as_series, is_instance
from fastreg.inputs.sources import Source
from fastreg.inputs.terms import FormulaRecipe

_RESPONSE = "(values)"


def is_cube(data: Any) -> bool:
    return is_instance(data, "xarray", "DataArray", "Dataset")


def cube_model(
    cube: Any, x: Any, by: Any, weights: Any, cluster: Any, intercept: bool, axis: Any, time_unit: str
) -> ArrayModel:
    """`x` is the right-hand side of a formula over the coordinates, or predictors as arrays."""
    if isinstance(cube, str):
        cube, x = _from_dataset(cube, x)
    if not is_instance(cube, "xarray", "DataArray"):
        raise TypeError(
            "choose a variable of the Dataset, as in ols(dataset['t2m'], 'time') or ols('t2m ~ time', "
            "dataset)"
        )
    formula = f"`{_RESPONSE}` ~ {x}{'' if intercept else ' + 0'}" if isinstance(x, str) else None
    if formula:
        names = [name for name in parse_formula(formula).columns if name != _RESPONSE]
        used = {name: _coordinate(cube, name) for name in names}
    else:
        used = (
            {name: x[name] for name in x.data_vars}
            if is_instance(x, "xarray", "Dataset")
            else {"x": x}
            if is_cube(x)
            else {}
        )
    dimension = _dimension(cube, list(used.values()), axis)
    cube = cube.transpose(dimension, ...)

    def along(value: Any) -> Any:
        """The values of a coordinate or DataArray, which must line up with the cube's rows."""
        value = _coordinate(cube, value) if isinstance(value, str) else value
        if not is_cube(value):
            return value
        if dimension not in value.dims or set(value.dims) & set(cube.dims[1:]):
            raise ValueError(
                f"{value.name!r} must run along {dimension!r} and be shared by all cells, "
                f"but has dimensions {value.dims}"
            )
        if (
            dimension in value.indexes
            and dimension in cube.indexes
            and not value.indexes[dimension].equals(cube.indexes[dimension])
        ):
            raise ValueError(
                f"{value.name!r} has another index along {dimension!r} than the cube; align them first"
            )
        return value.transpose(dimension, ...)

    by = (
        [along(each) for each in by]
        if isinstance(by, list) and isinstance(by[0], str) and by[0] in cube.coords
        else along(by)
    )
    weights, cluster = along(weights), along(cluster)
    if formula:
        columns = [as_series(along(values).values, name) for name, values in used.items()]
        arrays = gather_arrays([one_series(cube.data, _RESPONSE)], columns, by, weights, cluster)
        recipe = arrays.named(_learn(FormulaRecipe(time_unit, formula=formula), columns, len(cube)))
        model = ArrayModel(recipe, arrays, (), "")
    else:
        x = (
            {name: along(values) for name, values in used.items()}
            if is_instance(x, "xarray", "Dataset")
            else along(x)
        )
        model = array_model(cube.data, x, by, weights, cluster, intercept, 0, time_unit)
    axes = tuple(Axis(str(name), _plain(cube[name].values)) for name in cube.dims[1:])
    coords = {
        str(name): (tuple(map(str, coord.dims)), _plain(coord.values))
        for name, coord in cube.coords.items()
        if dimension not in coord.dims and name not in cube.dims
    }
    return model._replace(axes=axes, response="y" if cube.name is None else str(cube.name), coords=coords)


def _plain(values: np.ndarray) -> np.ndarray:
    return np.vectorize(str, [str])(values) if values.dtype == object else np.array(values)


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


def _learn(recipe: FormulaRecipe, columns: list[Series], rows: int) -> FormulaRecipe:
    named = {series.name: series for series in [*columns, Series(_RESPONSE, np.zeros(rows))]}
    source = Source(Frame(named, named.__getitem__, rows))
    source.select({})
    recipe = learn(recipe, source)
    del recipe.kinds[_RESPONSE]
    return recipe
