"""Turning each library's array or column into a `Series`."""

import datetime
import importlib
import sys
from functools import cache
from typing import Any

import numpy as np

from fastreg.inputs.series import Series


def is_instance(value: Any, library: str, *classes: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    return library in sys.modules and isinstance(value, _classes(library, classes))


@cache
def _classes(library: str, names: tuple[str, ...]) -> tuple[type, ...]:
    return tuple(getattr(importlib.import_module(library), name) for name in names)


def as_series(values: Any, name: str) -> Series:
    """Wrap anything array-like. `name` is what messages call it."""
    if not isinstance(values, np.ndarray):
        if is_instance(values, "pandas", "Series", "Index", "Categorical") or is_instance(
            values, "pandas.api.extensions", "ExtensionArray"
        ):
            return _from_pandas(values, name)
        if is_instance(values, "xarray", "DataArray") and not isinstance(values.dtype, np.dtype):
            return _from_pandas(values.to_index(), name)  # times with a zone
        if is_instance(values, "polars", "Series"):
            return _from_polars(values, name)
        if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
            return _from_arrow(values, name)
        values = _from_sequence(values, name)
    if values.dtype.kind in "fiubmM":
        return Series(name, values.view(np.ndarray) if isinstance(values, np.matrix) else values)
    if values.dtype.kind not in "OUST":
        raise TypeError(f"{name!r} holds {values.dtype} values; only real numbers can be fitted")
    if values.ndim == 1:
        return _from_objects(
            np.where(np.ma.getmask(values), np.array(None), values.astype(object))
            if np.ma.is_masked(values)
            else np.asarray(values),
            name,
        )
    flat = as_series(values.ravel(), name)
    return Series(name, flat.as_numpy().reshape(values.shape))


def _from_sequence(values: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"the rows of {name!r} differ in length") from error
    # NumPy would turn the numbers and NaNs among text into text.
    array = np.array(values, object) if array.dtype.kind == "U" else array
    if array.ndim == 0 and array.dtype == object:
        raise TypeError(f"{name!r} must be an array of values, not {values!r:.60}")
    return array


def _from_arrow(values: Any, name: str, declared: bool = True) -> Series:
    import pyarrow as pa

    return Series(
        name, values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values]), declared
    )


def _from_objects(values: Any, name: str) -> Series:
    import pyarrow as pa

    if isinstance(values, np.ndarray) and values.dtype.kind in "ST":
        values = np.char.decode(values) if values.dtype.kind == "S" else values.astype(object)
    try:
        array = pa.array(values, from_pandas=True)
        if values.dtype == object and (pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)):
            array = _all_digits(values, array)
        return _from_arrow(array, name)
    except (pa.ArrowException, OverflowError) as error:
        raise TypeError(f"{name!r} mixes values of several types; convert it to one ({error})") from error


def _all_digits(times: Any, array: Any) -> Any:
    """Arrow types objects by the first one, which can lose later ones' hours or nanoseconds."""
    import pandas as pd
    import pyarrow as pa

    if not any(isinstance(each, datetime.datetime) and each is not pd.NaT for each in times):
        return array
    exact = pa.array(pd.to_datetime(list(times), utc=True))
    return exact.cast(pa.timestamp(exact.type.unit, getattr(array.type, "tz", None)))


def _from_pandas(values: Any, name: str) -> Series:
    import pandas as pd

    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return as_series(values.to_numpy(), name)
    if isinstance(dtype, pd.PeriodDtype):
        return as_series(pd.PeriodIndex(values).to_timestamp(), name)
    if isinstance(dtype, pd.SparseDtype):
        return as_series(np.asarray(values), name)
    if isinstance(dtype, pd.CategoricalDtype) and isinstance(
        dtype.categories, pd.IntervalIndex | pd.PeriodIndex
    ):
        values = pd.Categorical(values).rename_categories(str)
    return _from_objects(values, name)


def _from_polars(values: Any, name: str) -> Series:
    import polars as pl

    if values.dtype.is_float() and values.n_chunks() == 1 and not values.null_count():
        return Series(name, values.to_numpy())
    if values.dtype == pl.Int128:  # which Arrow lacks
        values = values.cast(pl.Int64 if (values.abs() < 2**63).all() else pl.Float64)
    # The newest level hands text over as it is stored, without a copy.
    level = pl.CompatLevel.newest() if values.dtype == pl.String else pl.CompatLevel.oldest()
    return _from_arrow(values.to_arrow(compat_level=level), name, declared=values.dtype == pl.Enum)
