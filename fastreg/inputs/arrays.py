"""Models given as arrays: `y`, `x`, and optional weights and keys."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastreg import limits
from fastreg.engine.design import Design
from fastreg.inputs.frames import PANDAS, Frame, as_frame, common_index, is_frame
from fastreg.inputs.keys import encode_keys
from fastreg.inputs.recipe import Chunk, Recipe, weights_block
from fastreg.inputs.series import Series, as_series, is_instance
from fastreg.inputs.sources import is_dask
from fastreg.inputs.terms import FormulaRecipe


class Axis(NamedTuple):
    """One axis of responses."""

    name: str
    labels: np.ndarray


class Arrays(NamedTuple):
    """Rows run along the first axis of each. A series in `y` or `x` may hold many columns."""

    y: list[Series]
    x: list[Series]
    weights: list[Series]  # none or one
    by: list[Series]
    cluster: list[Series]  # none or one

    @property
    def rows(self) -> int:
        return len((self.y or self.x)[0].values)

    def check_lengths(self) -> None:
        first, *others = (series for role in self for series in role)
        for series in others:
            if len(series.values) != len(first.values):
                raise ValueError(
                    f"{first.name!r} has {len(first.values):,} rows but {series.name!r} has {len(series.values):,}; "
                    "rows run along the first axis, or along axis= for y"
                )

    def chunk(self, recipe: Recipe, index: Any = None) -> Chunk:
        if isinstance(recipe, FormulaRecipe):  # a labelled cube, with a formula over its coordinates
            columns = {series.name: series for series in self.x}
            predictors = recipe.chunk(
                Frame(columns, columns.__getitem__, self.rows), fitting=False
            ).design.predictors
        else:
            predictors = [recipe.numbers(series) for series in self.x]
        weights = weights_block(self.weights[0]) if self.weights else None
        design = Design(self.rows, predictors, [recipe.numbers(series) for series in self.y], weights)
        clusters = encode_keys(self.cluster, self.rows) if self.cluster else None
        return Chunk(design, encode_keys(self.by, self.rows), clusters, labels=index)


@dataclass
class ArrayRecipe(Recipe):
    names: list[str] = field(default_factory=list)
    with_intercept: bool = True
    named: bool = False  # the names are the user's, so new frames are matched by name
    flat: bool = False  # x was one-dimensional

    @property
    def intercept(self) -> bool:
        return self.with_intercept

    @property
    def predictors(self) -> list[str]:
        return self.names

    def new_rows(self, new: Any, by: Any) -> Arrays:
        if is_frame(new) and self.named:
            frame = as_frame(new, self.names)
            x = [frame[name] for name in self.names]
            by = (
                {name: frame[name] for name in self.by}
                if by is None and all(name in frame for name in self.by)
                else by
            )
        else:
            x = _frame_columns(new) if is_frame(new) else [self._matrix(as_series(new, "x"))]
            if (width := sum(_width(series) for series in x)) != len(self.names):
                raise ValueError(f"the model has {len(self.names)} predictors, but the new rows have {width}")
            for kind, series in zip(self._kinds_by_position(x), x, strict=True):
                Recipe(kinds={series.name: kind} if kind else {}).check_kind(series)
        keys = key_columns(by, len(x[0].values))
        if len(keys) != len(self.by):
            raise ValueError(
                f"the model has {len(self.by)} key column(s), so predict needs as many in by=; it got {len(keys)}"
            )
        arrays = Arrays([], x, [], keys, [])
        arrays.check_lengths()
        return arrays

    def _kinds_by_position(self, x: list[Series]) -> list[str | None]:
        kinds = [self.kinds.get(name, self.kinds.get("x")) for name in self.names]
        return kinds if len(x) == len(kinds) else [max(kinds, key=lambda kind: kind != x[0].kind)]

    def _matrix(self, series: Series) -> Series:
        """A scalar, or a flat array as long as a row, is one row."""
        values = series.values
        if isinstance(values, np.ndarray) and (
            values.ndim == 0 or (values.ndim == 1 and len(values) == len(self.names) > 1)
        ):
            return series._replace(values=values.reshape(1, -1))
        return series


class ArrayModel(NamedTuple):
    recipe: Recipe
    arrays: Arrays
    axes: tuple[Axis, ...]
    response: str
    labels: Any = None  # the index of a pandas input
    library: str = PANDAS
    coords: dict[str, tuple[tuple[str, ...], np.ndarray]] | None = None


def _width(series: Series) -> int:
    return int(np.prod(getattr(series.values, "shape", (0,))[1:]))


def _name_of(values: Any) -> str | None:
    labelled = any(
        is_instance(values, *each)
        for each in [("pandas", "Series", "Index"), ("polars", "Series"), ("xarray", "DataArray")]
    )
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
    frame = as_frame(data)
    return [frame[name] for name in frame.names]


def _columns(data: Any, default: str) -> tuple[list[Series], list[str] | None]:
    """The series in an argument, and the names of its columns if it is a frame."""
    if (
        is_instance(data, "pandas", "DataFrame")
        and data.shape[1] > 16
        and set(data.dtypes) == {np.dtype(float)}
    ):
        return [Series(default, data.to_numpy())], [
            str(name) for name in data.columns
        ]  # usually one block already
    if is_frame(data):
        columns = _frame_columns(data)
        return columns, [series.name for series in columns]
    return [one_series(data, default)], [str(name) for name in data.columns] if is_dask(data) and hasattr(
        data, "columns"
    ) else None


def key_columns(by: Any, rows: int) -> list[Series]:
    if by is None:
        return []
    if is_frame(by):
        return (
            [one_series(by[name], str(name))._replace(name=str(name)) for name in by]
            if isinstance(by, dict)
            else _frame_columns(by)
        )
    if isinstance(by, list | tuple) and len(by) == rows and all(isinstance(each, tuple) for each in by):
        by = list(zip(*by, strict=True))
    elif isinstance(by, np.ndarray) and by.ndim == 2 and len(by) == rows:
        by = list(by.T)
    if not (
        isinstance(by, list | tuple)
        and by
        and hasattr(by[0], "__len__")
        and not isinstance(by[0], str | bytes)
    ):
        return [one_series(by, "by" if isinstance(by, str) else "group")]
    columns = [one_series(each, f"group{number}") for number, each in enumerate(by, 1)]
    distinct = len({series.name for series in columns}) == len(columns)
    return (
        columns
        if distinct
        else [series._replace(name=f"group{number}") for number, series in enumerate(columns, 1)]
    )


def array_model(
    y: Any, x: Any, by: Any = None, weights: Any = None, cluster: Any = None,
    intercept: bool = True, axis: int | None = None, time_unit: str = "D",
) -> ArrayModel:  # fmt: skip
    if x is None:
        raise TypeError(
            "give predictors as well, as in ols(y, x), or a formula and data, as in ols('y ~ x', data)"
        )
    given = {"y": y, "x": x, "weights": weights, "cluster": cluster, "by": by}
    index = common_index(
        given
        | (
            {f"by[{place}]": each for place, each in enumerate(by[:20])}
            if isinstance(by, list | tuple)
            else {}
        )
    )
    (responses, labels), (predictors, names) = _columns(y, "y"), _columns(x, "x")
    if not responses:
        raise ValueError("y has no columns")
    shape = getattr(responses[0].values, "shape", (0,))
    if labels is None and len(shape) > 1:
        if axis is None and len(shape) > 2:
            raise ValueError(f"y has shape {shape}; say which axis holds the rows with axis=")
        moved = np.moveaxis(responses[0].values, _checked_axis(axis, len(shape)), 0)
        responses, places = (
            [responses[0]._replace(values=moved)],
            [place for place in range(len(shape)) if place != (axis or 0) % len(shape)],
        )
        axes = tuple(
            Axis("response" if len(places) == 1 else f"dim_{place}", np.arange(shape[place]))
            for place in places
        )
    else:
        _checked_axis(axis, 1)
        axes = () if labels is None else (Axis("response", np.array(labels)),)

    flat = names is None and getattr(predictors[0].values, "ndim", 1) == 1
    if names is None and getattr(predictors[0].values, "ndim", 1) > 2:
        raise ValueError(
            f"x must be (rows,) or (rows, predictors), but its shape is {predictors[0].values.shape}"
        )
    named = names is not None or _name_of(x) is not None
    if names is None:
        names = (
            [predictors[0].name] if flat else [f"x{number + 1}" for number in range(_width(predictors[0]))]
        )
    limits.check_terms(len(names))
    if not names and not intercept:
        raise ValueError("x has no columns and intercept is False, which leaves nothing to fit")
    if {series.name for series in responses} & {series.name for series in predictors}:
        response, responses = (
            responses[0].name,
            [series._replace(name=f"{series.name} (response)") for series in responses],
        )
    else:
        response = responses[0].name
    optional = [
        [] if values is None else [one_series(values, name)]
        for name, values in (("weights", weights), ("cluster", cluster))
    ]
    arrays = Arrays(
        responses, predictors, optional[0], key_columns(by, len(responses[0].values)), optional[1]
    )
    arrays.check_lengths()
    recipe = ArrayRecipe(
        time_unit, [series.name for series in arrays.by], *(role[0].name if role else None for role in optional),
        {series.name: series.kind for series in responses + predictors}, names, bool(intercept), named, flat,
    )  # fmt: skip
    library = next(
        (as_frame(each).library for each in (y, x) if is_frame(each)),
        "polars" if is_instance(y, "polars", "Series") else PANDAS,
    )
    return ArrayModel(recipe, arrays, axes, response, index, library)


def _checked_axis(axis: Any, dimensions: int) -> int:
    if axis is not None and not (isinstance(axis, int | np.integer) and -dimensions <= axis < dimensions):
        raise ValueError(f"axis={axis!r} is not one of the {dimensions} axes of y")
    return axis or 0
