"""Making sense of the arguments of a call on arrays."""

import math
from typing import Any

import numpy as np

from fastreg import limits
from fastreg.inputs.adapters import as_series, is_instance
from fastreg.inputs.arrays import ArrayModel, ArrayRecipe, Arrays, Axis
from fastreg.inputs.frames import PANDAS, POLARS, as_frame, common_index, is_frame, is_row
from fastreg.inputs.series import Series
from fastreg.inputs.sources import is_dask

_NAMED = [
    ("pandas", "Series", "Index"),
    ("polars", "Series"),
    ("xarray", "DataArray"),
    ("dask.dataframe", "Series"),
]


def _name_of(values: Any) -> str | None:
    labelled = any(is_instance(values, *each) for each in _NAMED)
    return str(values.name) if labelled and values.name not in (None, "") else None


def one_series(values: Any, default: str) -> Series:
    if isinstance(values, Series):
        return values
    if isinstance(values, str):
        raise TypeError(
            f"{default}={values!r} names a column, which needs a formula; with arrays, pass the values"
        )
    name = _name_of(values) or default
    if is_dask(values):
        from fastreg.inputs.partitions import as_dask_array

        return Series(name, as_dask_array(values))
    series = as_series(values, name)
    if getattr(series.values, "ndim", 1) == 0:
        raise ValueError(f"{default} must be an array with a value for each row, not one value")
    return series


def _frame_columns(data: Any) -> list[Series]:
    if _is_dask_frame(data):
        return [one_series(data[name], str(name)) for name in data.columns]
    frame = as_frame(data)
    return [frame[name] for name in frame.names]


def _columns(data: Any, default: str) -> tuple[list[Series], list[str] | None]:
    """The series in an argument, and the names of its columns if it is a frame."""
    wide = is_instance(data, "pandas", "DataFrame") and data.shape[1] > 16
    if wide and set(data.dtypes) == {np.dtype(float)}:  # usually one block already
        return [Series(default, data.to_numpy())], [str(name) for name in data.columns]
    if is_frame(data) or _is_dask_frame(data):
        columns = _frame_columns(data)
        return columns, [series.name for series in columns]
    return [one_series(data, default)], None


def _is_dask_frame(data: Any) -> bool:
    return is_instance(data, "dask.dataframe", "DataFrame")


def key_columns(by: Any, rows: int) -> list[Series]:
    if by is None:
        return []
    if isinstance(by, dict):
        return [one_series(values, str(name))._replace(name=str(name)) for name, values in by.items()]
    if is_frame(by) or _is_dask_frame(by):
        return _frame_columns(by)
    listed = isinstance(by, list | tuple) and len(by) > 0
    if listed and len(by) == rows and all(isinstance(each, tuple) for each in by):
        by = list(zip(*by, strict=True))
    elif isinstance(by, np.ndarray) and by.ndim == 2 and len(by) == rows:
        by = list(by.T)
    elif not (listed and hasattr(by[0], "__len__") and not isinstance(by[0], str | bytes)):
        return [one_series(by, "by" if isinstance(by, str) else "group")]
    columns = [one_series(each, f"group{number}") for number, each in enumerate(by, 1)]
    if len({series.name for series in columns}) == len(columns):
        return columns
    return [series._replace(name=f"group{number}") for number, series in enumerate(columns, 1)]


def gather_arrays(y: list[Series], x: list[Series], by: Any, weights: Any, cluster: Any) -> Arrays:
    def optional(values: Any, name: str) -> list[Series]:
        return [] if values is None else [one_series(values, name)]

    keys = key_columns(by, len((y or x)[0].values))
    arrays = Arrays(y, x, optional(weights, "weights"), keys, optional(cluster, "cluster"))
    arrays.check_lengths()
    return arrays


def times_for(arrays: Arrays, on: Any) -> Series | None:
    if on is None:
        return None
    series = one_series(on, "on")
    arrays._replace(by=[series]).check_lengths()
    return series._replace(name="time") if series.name == "on" else series


def shared_index(**arguments: Any) -> Any:
    """The pandas index of the arguments, and of the columns in those that are lists or dicts."""
    inputs: dict[str, Any] = {}
    for name, value in arguments.items():
        parts = (
            value.items()
            if isinstance(value, dict)
            else enumerate(value[:20])
            if isinstance(value, list | tuple)
            else ()
        )
        inputs |= {name: value} | {f"{name}[{key}]": part for key, part in parts}
    return common_index(inputs)


def _responses(y: Any, axis: Any) -> tuple[list[Series], tuple[Axis, ...]]:
    """The responses with rows first, and their other axes."""
    responses, labels = _columns(y, "y")
    if not responses:
        raise ValueError("y has no columns")
    shape = responses[0].shape[: 1 if labels is not None else None]
    if axis is None and len(shape) > 2:
        raise ValueError(f"y has shape {shape}; say which axis holds the rows with axis=")
    if axis is not None and not (isinstance(axis, int | np.integer) and -len(shape) <= axis < len(shape)):
        raise ValueError(f"axis={axis!r} is not one of the {len(shape)} axes of y")
    if len(shape) == 1:
        return responses, () if labels is None else (Axis("response", np.array(labels)),)
    rows_axis = int(axis or 0) % len(shape)
    others = [place for place in range(len(shape)) if place != rows_axis]
    axes = tuple(
        Axis("response" if len(others) == 1 else f"dim_{place}", np.arange(shape[place])) for place in others
    )
    return [responses[0]._replace(values=np.moveaxis(responses[0].values, rows_axis, 0))], axes


def _predictors(x: Any, intercept: bool, time_unit: str) -> tuple[list[Series], ArrayRecipe]:
    if x is None:
        raise TypeError(
            "give predictors too, as in ols(y, x), or a formula and data, as in ols('y ~ x', data)"
        )
    predictors, names = _columns(x, "x")
    named, flat = (
        names is not None or _name_of(x) is not None,
        names is None and len(predictors[0].shape) == 1,
    )
    if names is None:
        name, shape = predictors[0].name, predictors[0].shape
        if len(shape) > 2:
            raise ValueError(f"x must be (rows,) or (rows, predictors), but its shape is {shape}")
        limits.check_terms(1 if flat else shape[1])
        names = [name] if flat else [f"x{number + 1}" for number in range(shape[1])]
    limits.check_terms(len(names))
    if not names and not intercept:
        raise ValueError("x has no columns and intercept is False, which leaves nothing to fit")
    return predictors, ArrayRecipe(
        time_unit, names=names, with_intercept=bool(intercept), named=named, flat=flat
    )


def array_model(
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
    index = shared_index(y=y, x=x, weights=weights, cluster=cluster, by=by, on=on)
    (predictors, recipe), (responses, axes) = _predictors(x, intercept, time_unit), _responses(y, axis)
    response = responses[0].name
    if {series.name for series in responses} & {series.name for series in predictors}:  # kinds go by name
        responses = [series._replace(name=f"{series.name} (response)") for series in responses]
    arrays = gather_arrays(responses, predictors, by, weights, cluster)
    recipe.kinds = {series.name: series.kind for series in responses + predictors}
    libraries = [as_frame(each).library for each in (y, x) if is_frame(each)]
    library = libraries[0] if libraries else POLARS if is_instance(y, "polars", "Series") else PANDAS
    return ArrayModel(arrays.named(recipe), arrays, axes, response, index, library, times_for(arrays, on))


def new_arrays(recipe: ArrayRecipe, new: Any, by: Any) -> Arrays:
    """Rows to predict. A frame is matched by name if the model has the user's names, else by position."""
    if recipe.named and is_row(new, recipe.names):
        new = new.to_dict()
    shared_index(new=new, by=by)
    if is_frame(new) and recipe.named:
        frame = as_frame(new, recipe.names)
        x = [frame[name] for name in recipe.names]
        if by is None and all(name in frame for name in recipe.by):
            by = {name: frame[name] for name in recipe.by}
    else:
        x = _by_position(recipe, new)
    arrays = gather_arrays([], x, by, None, None)
    if len(arrays.by) != len(recipe.by):
        raise ValueError(f"the model has {len(recipe.by)} key column(s), but by= gives {len(arrays.by)}")
    named = {series.name: series for series in arrays.by}
    return arrays._replace(by=[named[name] for name in recipe.by]) if set(named) == set(recipe.by) else arrays


def _by_position(recipe: ArrayRecipe, new: Any) -> list[Series]:
    x, expected = _frame_columns(new) if is_frame(new) else [as_series(new, "x")], len(recipe.names)
    if not is_frame(new) and (x[0].shape == () or x[0].shape == (expected,) != (1,)):  # one row
        x = [Series("x", x[0].as_numpy().reshape(1, -1))]
    widths = [math.prod(series.shape[1:]) for series in x]
    if sum(widths) != expected or len(x[0].shape) > 2:
        raise ValueError(f"the model has {expected} predictor(s), but the new rows have {sum(widths)}")
    for name, owner in zip(recipe.names, np.repeat(np.arange(len(x)), widths), strict=True):
        recipe.check_kind(x[owner]._replace(name=name if name in recipe.kinds else "x"))
    return x
