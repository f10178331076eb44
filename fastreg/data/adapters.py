"""Turning each library's array or column into a `Column`."""

import datetime
import importlib
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg import thresholds
from fastreg.data.column import Column, check_same_zone
from fastreg.data.model_calendars import model_times

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

UserData = Any  # an array, column, frame, cube or path of any library, as a user hands it over
ZONE = "(zone)"  # the attribute of a DataArray that holds a zone's times in UTC
_PLAIN_POLARS = {"Float16", "Float32", "Float64"} | {
    f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)
}


def is_instance(value: UserData, library: str, *classes: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    return _is_subclass(value.__class__, library, classes)


@lru_cache(1024)
def _is_subclass(kind: type, library: str, classes: tuple[str, ...]) -> bool:
    if library not in sys.modules:
        return False
    return issubclass(kind, tuple(getattr(importlib.import_module(library), name) for name in classes))


def is_dask(data: UserData) -> bool:
    return hasattr(type(data), "__dask_graph__") and data.__dask_graph__() is not None


def as_column(values: UserData, name: str, missing_words: Sequence[str] = ()) -> Column:
    """Wrap anything array-like. `missing_words` may stand among objects of another type."""
    if not isinstance(values, np.ndarray):
        if is_instance(values, "polars", "Series"):
            return _from_polars(values, name)
        if is_instance(values, "pandas", "Series", "Index") or is_instance(
            values, "pandas.api.extensions", "ExtensionArray"
        ):
            return _from_pandas(values, name, missing_words)
        if is_instance(values, "xarray", "DataArray") and not isinstance(values.dtype, np.dtype):
            return _from_pandas(values.to_index(), name, missing_words)  # times with a zone
        if is_instance(values, "xarray", "DataArray") and ZONE in values.attrs:
            import pyarrow as pa

            return Column(name, values.values, zone=pa.timestamp("s", values.attrs[ZONE]).tz)
        if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
            return from_arrow(values, name)
        values = _from_sequence(values, name)
    if values.dtype.kind in "fiubmM":
        # A view keeps its shape and type, which the kernels trust, even if the user changes the array's.
        return Column(name, values.view(np.ndarray) if isinstance(values, np.matrix) else values.view())
    if values.dtype.kind not in "OUST":
        raise TypeError(f"{name!r} holds {values.dtype} values; only real numbers can be fitted")
    if values.ndim != 1:
        flat = as_column(values.ravel(), name, missing_words)
        return Column(name, flat.as_numpy().reshape(values.shape), zone=flat.zone)
    if np.ma.is_masked(values):
        values = np.where(np.ma.getmask(values), np.array(None), values.astype(object))
    return _from_objects(np.asarray(values), name, missing_words)


def from_arrow(values: "pa.Array | pa.ChunkedArray", name: str, declared: bool = True) -> Column:
    import pyarrow as pa

    chunked = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    return Column(name, chunked, declared, zone=getattr(values.type, "tz", None))


def _from_sequence(values: UserData, name: str) -> np.ndarray:
    try:
        array = _with_masks(values)
    except ValueError as error:
        raise ValueError(f"the rows of {name!r} differ in length") from error
    if array.ndim == 0 and array.dtype == object:
        raise TypeError(f"{name!r} must be an array of values, not {values!r:.60}")
    if not isinstance(values, list | tuple) or np.ma.is_masked(array):
        return array
    # NumPy turns the numbers and NaNs among text into text, and rounds large integers among floats.
    rounded = (
        array.dtype.kind == "f"
        and array.ndim == 1
        and any(isinstance(values[row], int) for row in np.flatnonzero(np.abs(array) >= 2.0**53))
    )
    return np.array(values, object) if array.dtype.kind in "US" or rounded else array


def _with_masks(values: UserData) -> np.ndarray:
    """As `np.asarray`, which would drop the masks of arrays within lists."""
    if not isinstance(values, list | tuple):
        return np.asanyarray(values)
    types = set(map(type, values))
    if not _holds_masks(values, types):
        return np.asarray(values)
    if any(item is np.ma.masked for item in values):
        return np.array([None if item is np.ma.masked else item for item in values], object)
    return np.ma.stack([_with_masks(item) for item in values])


def _holds_masks(values: Sequence[UserData], types: set[type]) -> bool:
    if any(issubclass(each, np.ma.MaskedArray) for each in types):
        return True
    nested = (
        [each for item in values if isinstance(item, list | tuple) for each in item]
        if types & {list, tuple}
        else []
    )
    return bool(nested) and _holds_masks(nested, set(map(type, nested)))


def _from_objects(values: "np.ndarray | pd.Series", name: str, missing_words: Sequence[str]) -> Column:
    import pyarrow as pa

    if (
        "cftime" in sys.modules
        and values.dtype == object
        and (found := model_times(np.asarray(values), name))
    ):
        return Column(name, found[0], zone=found[1])
    if isinstance(values, np.ndarray) and values.dtype.kind in "ST":
        values = values.astype(object)
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        if (times := _numpy_times(values)) is not None:
            return Column(name, times)
        if missing_words:
            kept = [
                None if isinstance(each, str) and each.strip() in missing_words else each for each in values
            ]
            return _from_objects(np.array(kept, object), name, ())
        raise TypeError(
            f"{name!r} mixes values of several types, or holds integers beyond 64 bits; "
            f"convert it to one type, or list its stray words in na_values= ({error})"
        ) from error
    if isinstance(values, np.ndarray) and values.dtype.kind == "U" and _was_cut(np.asarray(values), array):
        return _from_objects(values.astype(object), name, missing_words)
    if values.dtype == object and (pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)):
        array = _exact_times(values, array, name)
    if pa.types.is_binary(array.type):  # as NetCDF stores text
        try:
            array = array.cast(pa.large_string())
        except pa.ArrowInvalid:
            raise ValueError(f"{name!r} holds bytes that are not UTF-8 text; decode them first") from None
    return from_arrow(array, name)


def _numpy_times(objects: "np.ndarray | pd.Series") -> np.ndarray | None:
    """NumPy's own times among missing values. Arrow takes them in only a few units, and one at a time."""
    import pandas as pd

    objects = np.asarray(objects, object)
    known = ~pd.isna(objects)
    if set(map(type, objects[known])) not in ({np.datetime64}, {np.timedelta64}):
        return None
    present = np.array(list(objects[known]))
    if present.dtype == object:  # months beside days, which have no common unit
        return None
    times = np.full(len(objects), "NaT", present.dtype)
    times[known] = present
    return times


def _was_cut(text: np.ndarray, array: "pa.Array") -> bool:
    """Arrow ends NumPy's text at the first NUL, which would make different labels equal."""
    import pyarrow.compute as pc

    return bool(pc.sum(pc.utf8_length(array), min_count=0).as_py() != np.char.str_len(text).sum())


def _exact_times(objects: "np.ndarray | pd.Series", array: "pa.Array", name: str) -> "pa.Array":
    """Arrow types objects by the first one, which can lose later ones' hours, nanoseconds or zones."""
    import pandas as pd
    import pyarrow as pa

    times = [each for each in objects if isinstance(each, datetime.date) and each is not pd.NaT]
    if not any(isinstance(each, datetime.datetime) for each in times):
        return array
    zone = getattr(array.type, "tz", None)
    for zoned in {getattr(each, "tzinfo", None) is not None for each in times}:
        check_same_zone(name, zoned, zone is not None)
    # The cache would merge the two readings of the repeated autumn hour, which compare equal.
    exact = pa.array(pd.to_datetime(list(objects), utc=True, cache=False))
    return exact.cast(pa.timestamp(exact.type.unit, zone))


def _from_pandas(values: "pd.Series | pd.Index", name: str, missing_words: Sequence[str]) -> Column:
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return as_column(values.to_numpy(), name)
    import pandas as pd

    if isinstance(dtype, pd.PeriodDtype):
        return as_column(pd.PeriodIndex(values).to_timestamp(), name)
    if isinstance(dtype, pd.SparseDtype):
        return as_column(np.asarray(values), name, missing_words)
    if isinstance(dtype, pd.CategoricalDtype) and isinstance(
        dtype.categories, pd.IntervalIndex | pd.PeriodIndex
    ):
        values = pd.Categorical(values).rename_categories(str)
    return _from_objects(values, name, missing_words)


def is_plain_polars(kind: "type[pl.DataType]") -> bool:
    """Whether NumPy has such numbers."""
    return kind.__name__ in _PLAIN_POLARS


def _from_polars(values: "pl.Series", name: str) -> Column:
    dtype = values.dtype
    if is_plain_polars(type(dtype)):
        if values.n_chunks() == 1 and not values.null_count():
            return Column(name, values.to_numpy())
        # Arrow is quicker at filling the gaps of long columns.
        if dtype.is_float() and len(values) <= thresholds.MOST_STACKED_ROWS:
            return Column(name, values.to_numpy())
    import polars as pl

    if str(dtype) in ("Int128", "UInt128"):  # which Arrow lacks
        largest = max(abs(int(str(each or 0))) for each in (values.min(), values.max()))
        if largest >= 10**38:
            raise ValueError(f"{name!r} holds integers of more than 38 digits; cast it to text or floats")
        values = values.cast(pl.Int64 if largest < 2**63 else pl.Decimal(38, 0))
    # The newest level hands text over as it is stored, without a copy.
    level = pl.CompatLevel.newest() if dtype == pl.String else pl.CompatLevel.oldest()
    return from_arrow(values.to_arrow(compat_level=level), name, declared=dtype == pl.Enum)
