"""Dates and times in their usual spellings, to timestamps."""

from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastreg.files.cells import matching, refuse
from fastreg.files.spelling import DATE, MONTHS

TICKS_PER_SECOND = {"us": 10**6, "ns": 10**9}
CENTURY_PIVOT = 69  # as in POSIX: 68 is 2068 and 69 is 1969
UNREADABLE = (
    "is not a date in a known spelling; pass date_format=, or na_values=[{value}] if it means missing"
)


class _Fields:
    """The pieces of each date, all empty where the text is no date."""

    def __init__(self, text: pa.Array) -> None:
        self.pieces = pc.extract_regex(text, f"(?i){DATE}")

    def text(self, name: str) -> pa.Array:
        return pc.struct_field(self.pieces, name).fill_null("")

    def length(self, name: str) -> np.ndarray:
        return pc.binary_length(self.text(name)).to_numpy()

    def equals(self, name: str, letter: str) -> np.ndarray:
        return np.asarray(pc.equal(pc.ascii_lower(self.text(name)), letter))

    def is_word(self, name: str) -> np.ndarray:
        return np.asarray(pc.ascii_is_alpha(self.text(name)))

    def number(self, name: str) -> np.ndarray:
        """A month's name counts as its number, and an absent piece as 0."""
        text = self.text(name)
        if self.is_word(name).any():
            month = pc.index_in(pc.ascii_lower(pc.utf8_slice_codeunits(text, 0, 3)), pa.array(["?", *MONTHS]))
            text = pc.coalesce(month.cast(pa.string()), text)
        return pc.ascii_lpad(text, 1, "0").cast(pa.int64()).to_numpy()

    def order_is_open(self) -> np.ndarray:
        """Where the spelling alone does not tell the day from the month."""
        return np.isin(self.length("first"), (1, 2)) & ~self.is_word("middle")


def timestamp_type(text: pa.Array) -> pa.DataType:
    """Microseconds unless the text is finer, as nanoseconds span only the years 1678 to 2261."""
    fields = _Fields(text)
    unit = "ns" if fields.length("fraction").max(initial=0) > 6 else "us"
    return pa.timestamp(unit, "UTC" if fields.length("zone").any() else None)


def day_comes_first(text: pa.Array) -> bool | None:
    """The order shown by the first date with a day after the 12th, if there is one."""
    fields = _Fields(pc.unique(text))
    first, middle = fields.number("first"), fields.number("middle")
    # 24/01/15 may as well begin with its year.
    day_first = (first > 12) & (middle <= 12) & (fields.length("last") == 4)
    telling = np.flatnonzero(fields.order_is_open() & (day_first | (middle > 12) & (first <= 12)))
    return bool(day_first[telling[0]]) if telling.size else None


def parse_dates(text: pa.Array, kind: pa.DataType, dayfirst: Callable[[], bool | None]) -> pa.Array:
    """Timestamps from text without nulls. `dayfirst` is called only if the spelling leaves that open."""
    fields = _Fields(text)
    refuse(text, fields.pieces.is_null(), UNREADABLE)
    days = _days(text, fields, dayfirst)
    hour, minute, second = map(fields.number, ("hour", "minute", "second"))
    has_half = fields.length("half") > 0
    refuse(text, (hour > np.where(has_half, 12, 24)) | (minute > 59) | (second > 60), UNREADABLE)
    hour = np.where(has_half, hour % 12 + 12 * fields.equals("half", "p"), hour)
    mixed = (fields.length("zone") > 0) != (kind.tz is not None)
    refuse(text, mixed, "is among times with and without a UTC offset; write one on all of them or on none")
    offset = 60 * fields.number("zone_hour") + fields.number("zone_minute")
    minute = minute - np.where(fields.equals("sign", "-"), -offset, offset)
    seconds = ((days * 24 + hour) * 60 + minute) * 60 + second
    ticks = TICKS_PER_SECOND[kind.unit]
    too_far = np.abs(seconds) >= np.iinfo(np.int64).max // ticks
    refuse(text, too_far, "is out of range for nanoseconds; pass na_values=[{value}] if it means missing")
    nanoseconds = fields.number("fraction") * 10 ** (9 - fields.length("fraction").astype(np.int64))
    return pa.array(seconds * ticks + nanoseconds // (10**9 // ticks), kind)


def _days(text: pa.Array, fields: _Fields, dayfirst: Callable[[], bool | None]) -> np.ndarray:
    first, middle, last = map(fields.number, ("first", "middle", "last"))
    year_first, is_open = fields.length("first") == 4, fields.order_is_open()
    day_first, problem = fields.is_word("middle"), UNREADABLE
    if is_open.any():
        order = dayfirst()
        if order is None:
            doubtful = is_open & ((first != middle) | (fields.length("last") < 4))
            refuse(
                text, doubtful, "could be read in more than one order; pass dayfirst=True or dayfirst=False"
            )
        day_first = day_first | is_open & bool(order)
        problem = (
            f"is not a date with the {'day' if order else 'month'} first; pass dayfirst= or date_format=, "
            "or na_values=[{value}] if it means missing"
        )
    year = np.where(fields.length("last") == 2, last + np.where(last < CENTURY_PIVOT, 2000, 1900), last)
    year = np.where(year_first, first, year)
    month = np.where(year_first | day_first, middle, first)
    day = np.where(year_first, last, np.where(day_first, first, middle))
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    impossible = (month < 1) | (month > 12) | (days.astype("datetime64[M]") != months) | (year < 1000)
    refuse(text, impossible, problem)
    return days.astype(np.int64)


def parse_formatted(text: pa.Array, date_format: str) -> pa.Array:
    """Timestamps by a strptime format, null where it does not apply."""
    import pandas as pd  # Arrow's strptime has no %f, and differs between platforms

    parsed = pd.to_datetime(text.to_pandas(), format=date_format, errors="coerce", utc=True)
    zone = "UTC" if "%z" in date_format.lower() else None
    stamps = pa.array(parsed.dt.tz_localize(None)).cast(pa.timestamp("us", zone), safe=False)
    # Without this, %Y%m%d would take a pressure of 101325 for 5 February 1013.
    width = len(datetime(2000, 10, 10, tzinfo=UTC).strftime(date_format))
    unpadded = pc.and_(matching(text, r"^\d+$"), pc.not_equal(pc.utf8_length(text), width))
    return pc.if_else(unpadded, None, stamps)
