"""Residuals, fitted values and predictions as users get them: labelled for xarray, and lazy if that is."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastreg.data.adapters import UserData, is_instance
from fastreg.data.coordinates import Coordinate, Coordinates
from fastreg.data.cube import is_cube
from fastreg.data.frame import Frame
from fastreg.data.source import Blocks, Source
from fastreg.fitting.passes import placed_in
from fastreg.formula.chunk import fitting_chunk
from fastreg.results import by_row, lazy_rows, prediction
from fastreg.results.prediction import Interval, Predictor
from fastreg.results.result import Result

if TYPE_CHECKING:
    import xarray as xr


class _Options(NamedTuple):
    """Those of a `Predictor`, which each block of a lazy cube makes anew."""

    kind: str | None = None
    alpha: float = 0.05
    weights: UserData = None


_PLAIN = _Options()


def keep_lazy(result: Result, source: Source) -> None:
    """Let a fit of a lazy cube give lazy results for its rows."""
    if result.batch.coords and (blocks := source.blocks()):
        result.lazily = partial(lazy_rows.assembled, replace(result), blocks)


def _labels_of(result: Result) -> Coordinates | None:
    coords = result.batch.coords
    return coords if coords and coords.rows else None


def of_own_rows(result: Result, name: str) -> UserData:
    """The "resid" or the "fitted" values."""
    if result.lazily:
        values = result.lazily(partial(_own_block, name), 1)[0]
    else:
        values = by_row.rows_first(result, by_row.own_rows(result, [name]).values[name])
    return _with_own_labels(result, [values])[0]


def _own_block(name: str, part: Result, frame: Frame) -> Sequence[np.ndarray]:
    chunk = placed_in(part.batch.leading.labels, fitting_chunk(part.model, frame))
    return [by_row.evaluated(part, chunk, chunk.codes, [name])[0][name].T]


def predict(result: Result, new: UserData, by: UserData, on: UserData) -> UserData:
    if by is None and on is None and not result.batch.coords:
        few = prediction.predict_few(result, new)
        if few is not None:
            return few
    return _predicted(result, _PLAIN, new, by, on)[0]


def predict_interval(
    result: Result, new: UserData, kind: str, alpha: float, weights: UserData, by: UserData, on: UserData
) -> Interval:
    return Interval(*_predicted(result, _Options(str(kind), alpha, weights), new, by, on))


def _predicted(
    result: Result, options: _Options, new: UserData, by: UserData, on: UserData
) -> list[UserData]:
    predictor = Predictor(result, *options)
    quantities = len(Interval._fields) if options.kind else 1
    coords = _labels_of(result)
    # Values that come apart from the rows would have to be cut into the same blocks.
    has_values_apart = by is not None or on is not None or np.ndim(options.weights) > 0
    may_be_lazy = coords and not has_values_apart and not result.batch.leading.overlaps
    if new is None:
        predictor.check_own_rows(by, on)
        if may_be_lazy and result.lazily:
            work = partial(_predicted_block, options, None)
            return _with_own_labels(result, result.lazily(work, quantities))
        return _with_own_labels(result, predictor.finished(predictor.of_own_rows()))
    source, keys = predictor.bind(new, by, on)
    rows = coords and _rows_of(new, coords, [axis.name for axis in result.batch.axes])
    blocks = may_be_lazy and rows and (source.blocks() or _blocks_like(new, rows, predictor, result))
    if blocks:
        work = partial(_predicted_block, options, keys)
        arrays = lazy_rows.assembled(result, blocks, work, quantities)
    else:
        arrays = predictor.finished(predictor.of_source(source, keys))
    if not (coords and rows):
        return list(arrays)
    if math.prod(rows.rows.values()) != len(arrays[0]):  # nothing in the new data lays them out
        rows = Coordinates({}, rows={_one_dimension(coords): len(arrays[0])})
    labels = coords.with_rows(rows)
    return [_labelled(result, each, labels.to_xarray(), dict(labels.rows)) for each in arrays]


def _predicted_block(
    options: _Options, keys: list[str] | None, part: Result, frame: Frame
) -> Sequence[np.ndarray]:
    """Of new rows with these keys, or else of the fit's own."""
    predictor = Predictor(part, *options)
    if keys is None:
        rows = predictor.of_own_chunk(placed_in(part.batch.leading.labels, fitting_chunk(part.model, frame)))
    else:
        rows = predictor.of_frame(frame, keys)
    return predictor.finished(rows)


def _blocks_like(new: UserData, rows: Coordinates, predictor: Predictor, result: Result) -> Blocks | None:
    """For a lazy cube of which the model reads only what all cells share, such as the times."""
    if not is_cube(new) or len(rows.rows) > 1 or result.model.new_roles.keys() & set(result.model.own):
        return None
    (dimension,) = rows.rows
    arrays = new.data_vars.values() if is_instance(new, "xarray", "Dataset") else [new]
    heights = next((each.chunksizes[dimension] for each in arrays if dimension in each.chunksizes), None)
    if heights is None:
        return None
    bounds = itertools.pairwise(itertools.accumulate(heights, initial=0))
    parts = (predictor.bind(new.isel({dimension: slice(*ends)}), None, None)[0] for ends in bounds)
    return lazy_rows.shared_blocks([source.sample() for source in parts], result.batch.response_shape)


def _one_dimension(coords: Coordinates) -> str:
    return next(iter(coords.rows)) if len(coords.rows) == 1 else "row"


def _rows_of(new: UserData, fitted: Coordinates, cells: Sequence[str]) -> Coordinates:
    """The dimensions of new rows, as far as the data shows them, and their coordinates."""
    name = _one_dimension(fitted)
    if is_cube(new):
        dims = list(fitted.rows)
        if not fitted.rows.keys() <= set(new.dims):
            dims = [each for each in new.dims if each not in cells]
        others = [key for key, each in new.coords.items() if not set(each.dims) <= set(dims)]
        return Coordinates.of(new.drop_vars(others), dims) if dims else Coordinates({}, rows={name: 1})
    values = None
    if is_instance(new, "pandas", "Index") and new.name in (None, name) and new.dtype.kind in "MO":
        values = new
    elif isinstance(new, dict) or is_instance(new, "pandas", "DataFrame"):
        values = new.get(name)
    if values is None or np.ndim(values) != 1:
        return Coordinates({}, rows={name: -1})
    attrs = fitted.variables[name].attrs if name in fitted.variables else {}
    return Coordinates({name: Coordinate((name,), np.asarray(values), attrs)}, rows={name: len(values)})


def _with_own_labels(result: Result, arrays: Sequence[UserData]) -> list[UserData]:
    coords = _labels_of(result)
    if coords is None:
        return list(arrays)
    labels = coords.to_xarray()
    sizes = dict(coords.rows)
    count = len(arrays[0])
    if count != math.prod(sizes.values()) or (result.batch.chosen and not result.lazily):
        places = _places_of_rows(result)
        if not np.array_equal(places, np.arange(math.prod(sizes.values()))):
            labels = _at_rows(labels, sizes, places, _one_dimension(coords))
            sizes = {_one_dimension(coords): count}
    return [_labelled(result, each, labels, sizes) for each in arrays]


def _places_of_rows(result: Result) -> np.ndarray:
    """Where the rows of a selected group or window lie in the input."""
    places = []
    start = 0
    for chunk in result.rows():
        places.append(start + chunk.in_frame(np.arange(chunk.design.rows)))
        start += chunk.frame_rows
    return np.concatenate(places)


def _at_rows(
    labels: "xr.Coordinates", sizes: dict[str, int], places: np.ndarray, name: str
) -> "xr.Coordinates":
    import xarray as xr

    along = dict(zip(sizes, np.unravel_index(places, tuple(sizes.values())), strict=True))
    indexers = along if len(along) == 1 else {key: xr.Variable(name, own) for key, own in along.items()}
    return labels.to_dataset().isel(indexers, missing_dims="ignore").coords


def _labelled(
    result: Result, values: UserData, labels: "xr.Coordinates", rows: dict[str, int]
) -> "xr.DataArray":
    import xarray as xr

    batch = result.batch
    plain = {
        axis.name: axis.labels for axis in batch.axes if axis.name == "response" and axis.name not in labels
    }
    dims = [*rows, *(axis.name for axis in batch.axes)]
    shaped = values.reshape(*rows.values(), *batch.response_shape)
    return xr.DataArray(shaped, labels, dims, None if plain else batch.response).assign_coords(plain)
