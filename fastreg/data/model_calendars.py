"""The calendars of climate models, whose dates come as cftime's objects.

A column holds such times as microseconds since 1970 in their own calendar, whose name stands as its zone.
"""

import re
import sys

import numpy as np

DAYS_A_YEAR = {"360_day": 360, "noleap": 365, "all_leap": 366, "julian": 365.25, "standard": 365.25}
_UNITS = "microseconds since 1970-01-01"
_WRITTEN = re.compile(r"(\d+)-(\d+)-(\d+)(?:[T ](\d+):(\d+)(?::(\d+))?)?")


def clock_of(zone: str | None) -> bool | str:
    """What two columns of times must share to be compared: whether they have a zone, or a calendar."""
    if zone == "standard":  # which counts real days
        return False
    return str(zone) if zone in DAYS_A_YEAR else bool(zone)


def model_times(objects: np.ndarray, name: str) -> tuple[np.ndarray, str | None] | None:
    """The times and their calendar, if these are cftime's."""
    cftime = sys.modules.get("cftime")
    first = next((each for each in objects if each is not None and not isinstance(each, float)), None)
    if cftime is None or not isinstance(first, cftime.datetime):
        return None
    known = np.array([each is not None and not isinstance(each, float) for each in objects])
    if {getattr(each, "calendar", None) for each in objects[known]} != {first.calendar}:
        raise TypeError(f"{name!r} mixes the dates of several calendars, or dates and other values")
    times = np.full(len(objects), "NaT", "M8[us]")
    times[known] = cftime.date2num(objects[known], _UNITS, first.calendar).astype(np.int64)
    return times, first.calendar if first.calendar in DAYS_A_YEAR else None


def dates_of(times: np.ndarray, calendar: str) -> np.ndarray:
    """cftime's objects, and None where a time is missing."""
    import cftime

    dates = np.full(len(times), None)
    known = ~np.isnat(times)
    dates[known] = cftime.num2date(times[known].astype("M8[us]").view(np.int64), _UNITS, calendar)
    return dates


def texts_of(times: np.ndarray, calendar: str) -> list[str | None]:
    """As labels, since no other type holds the 30th of February."""
    are_days = times.dtype == "M8[D]"
    return [each and (str(each).split()[0] if are_days else str(each)) for each in dates_of(times, calendar)]


def time_from_text(text: str, calendar: str) -> np.datetime64:
    import cftime

    if not (match := _WRITTEN.fullmatch(text)):
        raise ValueError("write it like '2024-03-01 08:00'")
    year, month, day, hour, minute, second = map(int, match.groups("0"))
    moment = cftime.datetime(year, month, day, hour, minute, second, calendar=calendar)
    return np.datetime64(int(cftime.date2num(moment, _UNITS, calendar)), "us")
