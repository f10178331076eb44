"""One named column, as NumPy or Arrow holds it, and its conversion to numbers."""

from typing import Any, NamedTuple

import numpy as np

from fastreg.engine.design import FLOAT32_ROUNDING, FLOAT64_ROUNDING, MISSING_TICK, TICK_ROUNDING, Block
from fastreg.inputs.units import NANOSECONDS

NUMBER, TIME, DURATION, FLAG, TEXT, CATEGORY, BLANK = (
    "numbers", "timestamps", "durations", "booleans", "text", "categories", "no values",
)  # fmt: skip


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

    @property
    def is_blank(self) -> bool:
        """Every value is missing, so the type means nothing."""
        if hasattr(self.values, "null_count"):
            return self.values.null_count == len(self.values)
        return not self.values.size or (self.values.dtype.kind == "f" and bool(np.isnan(self.values).all()))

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


def moments_in(series: Series) -> np.ndarray:
    """Values that put rows in order: NumPy times with NaT, or numbers with NaN, where missing."""
    block = series.block()
    if block.values.ndim != 1:
        raise ValueError(f"{series.name!r} must be one-dimensional, but its shape is {block.values.shape}")
    if series.kind not in (TIME, DURATION):
        return (
            block.values if block.values.dtype == np.int64 and not block.missing().any() else block.floats()
        )
    unit = next(unit for unit, size in NANOSECONDS.items() if size == block.tick)
    return block.values.view(f"{'M' if series.kind == TIME else 'm'}8[{'m' if unit == 'min' else unit}]")
