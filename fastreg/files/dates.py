"""Dates in their usual spellings to timestamps, and times of day to durations."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastreg.files.cells import BadCell, count, matching, mostly, refuse
from fastreg.files.spelling import (
    DATE,
    DIGIT_DATE,
    DOTTED_TIME,
    LOOSE_DATE,
    LOOSE_TIME,
    MONTHS,
    NO_DOTTED_DATE,
    RESPELLINGS,
    TIME,
)

DAY_SECONDS = 86_400
TICKS_PER_SECOND = {"us": 10**6, "ns": 10**9}
CENTURY_PIVOT = 69  # as in POSIX: 68 is 2068 and 69 is 1969
DURATION = pa.duration("us")
UNKNOWN_SPELLING = ("is not a date in a known spelling", "correct it, or pass date_format=")


def are_dates(text: pa.Array) -> bool:
    return mostly(text, LOOSE_DATE) and not are_times(text)


def are_digit_dates(text: pa.Array) -> bool:
    """Whether three in four distinct values are like 20250131, which few real numbers are."""
    distinct = pc.unique(text)
    return 4 * count(matching(distinct, DIGIT_DATE)) >= max(3 * len(distinct), 1)


def are_times(text: pa.Array) -> bool:
    return mostly(text, LOOSE_TIME) or mostly(text, DOTTED_TIME) and count(matching(text, NO_DOTTED_DATE)) > 0


class _Fields:
    """The pieces of each date or time, all empty where the text does not match the pattern."""

    def __init__(self, text: pa.Array, pattern: str = DATE) -> None:
        self.pieces = pc.extract_regex(text, f"(?i){pattern}")
        if self.pieces.null_count > text.null_count:
            for spelling, rewriting in RESPELLINGS.items():
                text = pc.replace_substring_regex(text, f"(?i){spelling}", rewriting)
            self.pieces = pc.extract_regex(text, f"(?i){pattern}")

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

    def clock(self) -> tuple[np.ndarray, np.ndarray]:
        """The seconds since midnight, and where the pieces make no time."""
        hour, minute, second = map(self.number, ("hour", "minute", "second"))
        has_half = self.length("half") > 0
        is_impossible = has_half & (hour > 12) | (minute > 59) | (second > 60)
        hour = np.where(self.equals("half", "a"), hour % 12, hour)
        hour = np.where(self.equals("half", "p"), hour % 12 + 12, hour)
        return (hour * 60 + minute) * 60 + second, is_impossible

    def nanoseconds(self) -> np.ndarray:
        return self.number("fraction") * 10 ** (9 - self.length("fraction").astype(np.int64))


def timestamp_type(text: pa.Array) -> pa.DataType:
    """Microseconds unless the text is finer, as nanoseconds span only the years 1678 to 2261."""
    fields = _Fields(text)
    unit = "ns" if fields.length("fraction").max(initial=0) > 6 else "us"
    return pa.timestamp(unit, "UTC" if fields.length("zone").any() else None)


def day_comes_first(text: pa.Array) -> bool | None:
    """The order shown by the first date with a day after the 12th, if there is one."""
    fields = _Fields(pc.unique(text))
    first, middle = map(fields.number, ("first", "middle"))
    # 24/01/15 may as well begin with its year.
    day_first = (first > 12) & (middle <= 12) & (fields.length("last") == 4)
    telling = np.flatnonzero(fields.order_is_open() & (day_first | (middle > 12) & (first <= 12)))
    return bool(day_first[telling[0]]) if telling.size else None


def parse_dates(text: pa.Array, kind: pa.DataType, dayfirst: Callable[[], bool | None]) -> pa.Array:
    """Timestamps from text without nulls. `dayfirst` is called only if the spelling leaves that open."""
    fields = _Fields(text)
    if fields.pieces.null_count:
        raise _unreadable(text.filter(fields.pieces.is_null()))
    days = _days(text, fields, dayfirst)
    clock, is_impossible = fields.clock()
    is_impossible |= (clock > DAY_SECONDS) | (fields.length("hour") > 2)
    refuse(text, is_impossible, *UNKNOWN_SPELLING)
    is_odd = (fields.length("zone") > 0) != (kind.tz is not None)
    refuse(
        text, is_odd, "is among times with and without a UTC offset", "write one on all of them or on none"
    )
    offset = 3600 * fields.number("zone_hour") + 60 * fields.number("zone_minute")
    seconds = days * DAY_SECONDS + clock - np.where(fields.equals("sign", "-"), -offset, offset)
    ticks = TICKS_PER_SECOND[kind.unit]
    refuse(text, np.abs(seconds) >= np.iinfo(np.int64).max // ticks, "is out of range for nanoseconds")
    return pa.array(seconds * ticks + fields.nanoseconds() // (10**9 // ticks), kind)


def _unreadable(text: pa.Array) -> BadCell:
    """The error for values that match no spelling, with the format that reads them if they are digits."""
    digits = text.filter(matching(text, DIGIT_DATE))
    if not len(digits):
        return BadCell(text[0].as_py(), *UNKNOWN_SPELLING)
    value = digits[0].as_py()
    whole, point, fraction = value.partition(".")
    date_format = "%Y%m%d%H%M%S"[: len(whole) - 2] + point + fraction
    cure = f"pass date_format={date_format!r} for dates, or date_format='' to keep numbers"
    return BadCell(value, "could be a date or a number", cure)


def _days(text: pa.Array, fields: _Fields, dayfirst: Callable[[], bool | None]) -> np.ndarray:
    first, middle, last = map(fields.number, ("first", "middle", "last"))
    year_first = fields.length("first") == 4
    day_first = fields.is_word("middle")
    is_open = fields.order_is_open()
    problem, cure = UNKNOWN_SPELLING
    if is_open.any():
        order = dayfirst()
        if order is None:
            doubtful = is_open & ((first != middle) | (fields.length("last") < 4))
            refuse(
                text, doubtful, "could be read in more than one order", "pass dayfirst=True or dayfirst=False"
            )
        if order:
            day_first = day_first | is_open
        problem = f"is not a date with the {'day' if order else 'month'} first"
        cure = "correct it, or pass dayfirst= or date_format="
    year = np.where(fields.length("last") == 2, last + np.where(last < CENTURY_PIVOT, 2000, 1900), last)
    year = np.where(year_first, first, year)
    month = np.where(year_first | day_first, middle, first)
    day = np.where(year_first, last, np.where(day_first, first, middle))
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    impossible = (month < 1) | (month > 12) | (days.astype("datetime64[M]") != months) | (year < 1000)
    refuse(text, impossible, problem, cure)
    return days.astype(np.int64)


def parse_times(text: pa.Array) -> pa.Array:
    """Durations since midnight, from text without nulls."""
    times = times_among(text)
    refuse(text, times.is_null(), "is not a time of day")
    return times


def times_among(text: pa.Array) -> pa.Array:
    """As `parse_times`, with null for other text. Elapsed time may pass 24 hours if it has seconds."""
    fields = _Fields(pc.if_else(matching(text, f"{LOOSE_TIME}|{DOTTED_TIME}"), text, ""), TIME)
    clock, is_impossible = fields.clock()
    is_impossible |= (clock > DAY_SECONDS) & (fields.length("second") == 0)
    is_impossible |= np.asarray(fields.pieces.is_null())
    return pa.array(clock * 10**6 + fields.nanoseconds() // 1000, DURATION, mask=is_impossible)


def parse_formatted(text: pa.Array, date_format: str) -> pa.Array:
    """Timestamps by a strptime format, or durations if it has no date. Null where it does not apply."""
    import pandas as pd  # Arrow's strptime has no %f, and differs between platforms

    def parse(codes: str) -> pd.Series:
        return pd.to_datetime(text.to_pandas(), format=codes, errors="coerce", utc=True).dt.as_unit("us")

    parsed = parse(date_format)
    if "%H" in date_format and parsed.hasnans:  # strptime has no hour 24
        parsed = parsed.fillna(parse(date_format.replace("%H", "24")) + np.timedelta64(1, "D"))
    zone = "UTC" if "%z" in date_format.lower() else None
    stamps = pa.array(parsed.dt.tz_localize(None)).cast(pa.timestamp("us", zone))
    if not re.search("%[^HIMSfp]", date_format):
        stamps = pc.subtract(stamps, pa.scalar(datetime(1900, 1, 1)))  # strptime's default day
    # Without this, %Y%m%d would take a pressure of 101325 for 5 February 1013.
    width = len(datetime(2000, 10, 10, tzinfo=UTC).strftime(date_format))
    unpadded = pc.and_(matching(text, r"^\d+$"), pc.not_equal(pc.utf8_length(text), width))
    return pc.if_else(unpadded, None, stamps)
