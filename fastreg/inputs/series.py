"""One named column from any library, as NumPy or Arrow holds it, and its conversion to numbers."""

import importlib
import sys
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fastreg.engine.design import FLOAT32_ROUNDING, FLOAT64_ROUNDING, MISSING_TICK, TICK_ROUNDING, Block
from fastreg.errors import unknown

NUMBER, TIME, DURATION, FLAG, TEXT, CATEGORY, BLANK = (
    "numbers", "timestamps", "durations", "booleans", "text", "categories", "no values",
)  # fmt: skip

_DAY = 86_400 * 10**9
NANOSECONDS = {
    "Y": 36525 * _DAY // 100, "W": 7 * _DAY, "D": _DAY, "h": 3600 * 10**9, "min": 60 * 10**9, "s": 10**9,
    "ms": 10**6, "us": 10**3, "ns": 1,
}  # fmt: skip
UNIT_NAMES = {
    "Y": "years of 365.25 days", "W": "weeks", "D": "days", "h": "hours", "min": "minutes", "s": "seconds",
    "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds",
}  # fmt: skip
_SPELLINGS = {"d": "D", "m": "min", "H": "h", "w": "W", "y": "Y"} | {
    spelling: unit
    for unit, name in UNIT_NAMES.items()
    for spelling in (name.split()[0], name.split()[0][:-1])
}


def time_unit_of(spelling: str) -> str:
    unit = _SPELLINGS.get(spelling, spelling)
    if unit not in NANOSECONDS:
        raise ValueError(unknown("time_unit", spelling, NANOSECONDS))
    return unit


def is_instance(value: Any, library: str, *classes: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    return library in sys.modules and isinstance(value, _classes(library, classes))


@cache
def _classes(library: str, names: tuple[str, ...]) -> tuple[type, ...]:
    return tuple(getattr(importlib.import_module(library), name) for name in names)


class Series(NamedTuple):
    name: str
    values: Any  # a NumPy array of numbers, booleans or times, or a pyarrow.ChunkedArray
    declared: bool = True  # the order of an Arrow dictionary is the user's, not an accident of encoding

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape if hasattr(self.values, "dtype") else (len(self.values),)

    @property
    def kind(self) -> str:
        if hasattr(self.values, "dtype"):
            return {"b": FLAG, "M": TIME, "m": DURATION}.get(self.values.dtype.kind, NUMBER)
        from pyarrow import types

        stored = self.values.type
        for kind, tests in (
            (NUMBER, (types.is_integer, types.is_floating, types.is_decimal)),
            (TEXT, (types.is_string, types.is_large_string, types.is_string_view)),
            (TIME, (types.is_timestamp, types.is_date)),
            (DURATION, (types.is_duration, types.is_time)),
            (FLAG, (types.is_boolean,)),
            (CATEGORY, (types.is_dictionary,)),
            (BLANK, (types.is_null,)),
        ):
            if any(test(stored) for test in tests):
                return kind
        raise TypeError(f"{self.name!r} holds values of type {stored}; use numbers, times, booleans or text")

    def block(self, time_unit: str = "D") -> Block:
        """The values as numbers, in place if the kernels can read them so."""
        values = self.as_numpy()
        block = _numeric_block(np.asarray(values), time_unit, self.name)
        if type(values) is not np.ndarray and np.ma.is_masked(values):
            filler = MISSING_TICK if block.values.dtype == np.int64 else np.nan
            return Block(
                np.where(np.ma.getmask(values), filler, block.values), block.rounding, block.tick, block.unit
            )
        return block

    def as_numpy(self) -> np.ndarray:
        """Numbers or times. A missing int64 becomes `MISSING_TICK`."""
        if isinstance(self.values, np.ndarray):
            return self.values
        import pyarrow as pa

        values, kind = self.values, self.kind
        if kind == CATEGORY:
            return self._replace(values=values.cast(values.type.value_type)).as_numpy()
        if kind == TEXT and values.null_count < len(values):
            raise TypeError(
                f"{self.name!r} holds text, such as {values.drop_null()[0].as_py()!r}, "
                "where numbers are needed; "
                "convert it, or use it as a factor in a formula or as by="
            )
        if kind in (TEXT, BLANK):
            return np.full(len(values), np.nan)
        if pa.types.is_time(values.type):
            values = values.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
        elif values.type == pa.int64() and values.null_count:
            values = values.fill_null(MISSING_TICK)
        elif pa.types.is_decimal(values.type) or (kind == FLAG and values.null_count):
            values = values.cast(pa.float64())
        return values.chunk(0).to_numpy(zero_copy_only=False) if values.num_chunks == 1 else values.to_numpy()


def _numeric_block(values: np.ndarray, time_unit: str, name: str) -> Block:
    kind, size = values.dtype.kind, values.dtype.itemsize
    if kind in "mM":
        unit, count = np.datetime_data(values.dtype)
        if kind == "m" and unit in "YM":
            raise TypeError(f"{name!r} holds durations in months or years, which have no fixed length")
        unit = {"Y": "D", "M": "D", "ps": "ns", "fs": "ns", "as": "ns", "generic": "D"}.get(unit, unit)
        ticks = values.astype(f"{kind}8[{unit}]", copy=False).view(np.int64)
        return Block(
            ticks, TICK_ROUNDING, NANOSECONDS["min" if unit == "m" else unit], NANOSECONDS[time_unit]
        )
    if kind == "f" and size <= 4:
        return Block(values.astype(np.float32, copy=False), FLOAT32_ROUNDING if size == 4 else 2.0**-10)
    if kind in "iu" and size == 8 and (kind == "i" or not values.size or values.max() < 2**63):
        return Block(values.astype(np.int64, copy=False), TICK_ROUNDING)
    return Block(values.astype(np.float32 if size <= 2 else np.float64, copy=False), FLOAT64_ROUNDING)


def as_series(values: Any, name: str) -> Series:
    """Wrap anything array-like. `name` is what messages call it."""
    if not isinstance(values, np.ndarray):
        if is_instance(values, "pandas", "Series", "Index", "Categorical") or is_instance(
            values, "pandas.api.extensions", "ExtensionArray"
        ):
            return _from_pandas(values, name)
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
            np.ma.filled(values.astype(object), None) if np.ma.is_masked(values) else values, name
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
        values = values.astype(str) if values.dtype.kind == "S" else values.astype(object)
    try:
        return _from_arrow(pa.array(values, from_pandas=True), name)
    except (pa.ArrowException, OverflowError) as error:
        raise TypeError(f"{name!r} mixes values of several types; convert it to one ({error})") from error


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
    # The newest level hands text over as it is stored, without a copy.
    level = pl.CompatLevel.newest() if values.dtype == pl.String else pl.CompatLevel.oldest()
    return _from_arrow(values.to_arrow(compat_level=level), name, declared=values.dtype == pl.Enum)


def moments_in(values: Any, name: str) -> np.ndarray:
    """Values that put rows in order: NumPy times with NaT, or numbers with NaN, where missing."""
    series = values if isinstance(values, Series) else as_series(values, name)
    block = series.block()
    if block.values.ndim != 1:
        raise ValueError(f"{name!r} must be one-dimensional, but its shape is {block.values.shape}")
    if series.kind not in (TIME, DURATION):
        return (
            block.values if block.values.dtype == np.int64 and not block.missing().any() else block.floats()
        )
    unit = next(unit for unit, size in NANOSECONDS.items() if size == block.tick)
    return block.values.view(f"{'M' if series.kind == TIME else 'm'}8[{'m' if unit == 'min' else unit}]")
