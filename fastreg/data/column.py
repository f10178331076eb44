"""One named column, as NumPy or Arrow holds it, and its conversion to numbers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastreg.data.model_calendars import DAYS_A_YEAR
from fastreg.data.text import parse_text
from fastreg.data.time_units import NANOSECONDS
from fastreg.engine.design import FLOAT32_ROUNDING, FLOAT64_ROUNDING, MISSING_TICK, TICK_ROUNDING, Block

if TYPE_CHECKING:
    import pyarrow as pa

# The kinds of column, as messages and saved models spell them.
NUMBER = "numbers"
TIME = "timestamps"
DURATION = "durations"
FLAG = "booleans"
TEXT = "text"
CATEGORY = "categories"
BLANK = "no values"

_NUMPY_KINDS = {"b": FLAG, "M": TIME, "m": DURATION}
_FLOAT64, _FLOAT32 = np.dtype(np.float64), np.dtype(np.float32)
_FLOAT16_ROUNDING = 2.0**-10


class Column(NamedTuple):
    """Values for each row. A NumPy array with further axes is wide: it stands for many columns at once."""

    name: str
    values: Any  # a NumPy or Dask array, or a pyarrow.ChunkedArray
    declared: bool = True  # the order of an Arrow dictionary is the user's, and no accident of encoding
    names: Sequence[str] = ()  # of a wide column's members, if they have names
    zone: str | None = None  # of timestamps, which are held in UTC; or else their model calendar
    had_words: bool = False  # `na_values` made some of its text missing
    first_cell: int | None = None  # if its further axes hold cells: where they start among all the cells

    @property
    def is_own(self) -> bool:
        return self.first_cell is not None

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self.values, "shape", None) or (len(self.values),)

    @property
    def kind(self) -> str:
        if hasattr(self.values, "dtype"):
            return _NUMPY_KINDS.get(self.values.dtype.kind, NUMBER)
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
        values = self.values
        if hasattr(values, "null_count"):
            return values.null_count == len(values)
        if not values.size:
            return True
        return values.dtype.kind == "f" and values.flat[0] != values.flat[0] and bool(np.isnan(values).all())

    @property
    def needs_copy(self) -> bool:
        """Whether `block` is likely to make one."""
        values = self.values
        return type(values) is not np.ndarray or not (values.itemsize == 8 or values.dtype is _FLOAT32)

    def holding(self, values: "pa.ChunkedArray") -> "Column":
        """This column with other Arrow values."""
        return self._replace(values=values, zone=getattr(values.type, "tz", None))

    def decoded(self) -> "Column":
        """Categories as their values, and text as the numbers or dates that it spells."""
        if isinstance(self.values, np.ndarray):
            return self
        if self.kind == CATEGORY:
            return self.holding(self.values.cast(self.values.type.value_type)).decoded()
        return self.holding(parse_text(self.values, self.name)) if self.kind == TEXT else self

    def block(self, time_unit: str = "D") -> Block:
        """The values as numbers, in place if the kernels can read them so."""
        if type(self.values) is np.ndarray:
            if self.values.dtype is _FLOAT64:
                return Block(self.values)
            if self.values.dtype is _FLOAT32:
                return Block(self.values, FLOAT32_ROUNDING)
        values = self.as_numpy()
        block = _numeric_block(np.asarray(values), time_unit, self.name)
        if time_unit == "Y" and self.zone in DAYS_A_YEAR:
            block.unit = int(DAYS_A_YEAR[str(self.zone)] * 4) * NANOSECONDS["D"] // 4
        if type(values) is np.ndarray or not np.ma.is_masked(values):
            return block
        gap = MISSING_TICK if block.values.dtype == np.int64 else np.nan
        return Block(
            np.where(np.ma.getmask(values), gap, block.values), block.rounding, block.tick, block.unit
        )

    def as_numpy(self) -> np.ndarray:
        """Numbers or times. A missing int64 becomes `MISSING_TICK`."""
        if isinstance(self.values, np.ndarray):
            return self.values
        import pyarrow as pa

        values = self.decoded().values
        if pa.types.is_null(values.type):
            return np.full(len(values), np.nan)
        if pa.types.is_time(values.type):
            values = values.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
        elif values.type == pa.int64() and values.null_count:
            values = values.fill_null(MISSING_TICK)
        elif values.null_count and values.type in (pa.float64(), pa.float32()):
            values = values.fill_null(np.nan)  # several times as fast as leaving it to `to_numpy`
        elif pa.types.is_decimal(values.type):  # Arrow's direct cast can miss the nearest float
            values = values.cast(pa.large_string()).cast(pa.float64())
        elif values.type == pa.bool_() and values.null_count:
            values = values.cast(pa.float64())
        return values.chunk(0).to_numpy(zero_copy_only=False) if values.num_chunks == 1 else values.to_numpy()

    def times(self) -> np.ndarray:
        """Values that put rows in order: NumPy times with NaT where missing, or numbers with NaN."""
        column = self.decoded()
        block = column.block()
        if column.kind in (TIME, DURATION):
            unit = next(unit for unit, size in NANOSECONDS.items() if size == block.tick)
            letter = "M" if column.kind == TIME else "m"
            return block.values.view(f"{letter}8[{'m' if unit == 'min' else unit}]")
        if block.values.dtype == np.int64 and not block.missing().any():
            return block.values
        return block.floats()


def check_same_zone(name: str, zoned: bool | str, was_zoned: bool | str) -> None:
    """A time without a zone could be any of many instants, so it cannot be compared with one that has.

    Nor can the times of different calendars, which come by name.
    """
    if zoned != was_zoned and str in (type(zoned), type(was_zoned)):
        now, before = (each if isinstance(each, str) else "standard" for each in (zoned, was_zoned))
        raise TypeError(f"{name!r} is in the {now} calendar here, but earlier it was in the {before} one")
    if zoned != was_zoned:
        now, before = ("a", "none") if zoned else ("no", "one")
        raise TypeError(
            f"{name!r} holds timestamps with {now} time zone here, but earlier they had {before}; "
            "give both a zone, as with .dt.tz_localize(zone)"
        )


def _numeric_block(values: np.ndarray, time_unit: str, name: str) -> Block:
    kind = values.dtype.kind
    size = values.dtype.itemsize
    if kind in "mM":
        unit = np.datetime_data(values.dtype)[0]
        if kind == "m" and unit in ("Y", "M"):
            raise TypeError(f"{name!r} holds durations in months or years, which have no fixed length")
        unit = {"Y": "D", "M": "D", "ps": "ns", "fs": "ns", "as": "ns", "generic": "D"}.get(unit, unit)
        ticks = values.astype(f"{kind}8[{unit}]", copy=False).view(np.int64)
        return Block(
            ticks, TICK_ROUNDING, NANOSECONDS["min" if unit == "m" else unit], NANOSECONDS[time_unit]
        )
    if kind == "f" and size <= 4:
        rounding = FLOAT32_ROUNDING if size == 4 else _FLOAT16_ROUNDING
        return Block(values.astype(np.float32, copy=False), rounding)
    if kind in "iu" and size == 8 and (kind == "i" or not values.size or values.max() < 2**63):
        return Block(values.astype(np.int64, copy=False), TICK_ROUNDING)
    return Block(values.astype(np.float32 if size <= 2 else np.float64, copy=False), FLOAT64_ROUNDING)
