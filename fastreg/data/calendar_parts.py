"""Parts of a timestamp, such as `hour(t)`, which count as columns wherever a column can be named."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial

import numpy as np

from fastreg import thresholds
from fastreg.data.column import DURATION, TIME, Column
from fastreg.data.model_calendars import DAYS_A_YEAR, dates_of
from fastreg.data.time_units import NANOSECONDS
from fastreg.engine.threads import run, slices

_DAY = 86_400
_Convert = Callable[[np.ndarray], np.ndarray]
# From days since 1970-01-01, which was a Thursday. Monday is 0, as in Python.
_OF_DAYS: dict[str, _Convert] = {
    "weekday": lambda days: (days + 3) % 7,
    "month": lambda days: days.astype("M8[D]").astype("M8[M]").view(np.int64) % 12 + 1,
    "year": lambda days: days.astype("M8[D]").astype("M8[Y]").view(np.int64) + 1970,
}
PARTS = ("hour", *_OF_DAYS, "date")
CYCLES = {"hour": range(24), "weekday": range(7), "month": range(1, 13)}
_SPELLING = re.compile(rf"\s*({'|'.join(PARTS)})\s*\(\s*`?(.+?)`?\s*\)\s*")


@lru_cache(256)
def split_part(name: str) -> tuple[str, str] | None:
    """The part and its column, if the name is like "hour(time)"."""
    match = _SPELLING.fullmatch(name)
    return match and (match[1], match[2])


def parts_among(names: Iterable[str]) -> dict[str, str]:
    """Those of some names that spell a part, each with its column."""
    if "(" not in "".join(names):  # which spares a look at each of thousands
        return {}
    return {name: found[1] for name in names if (found := split_part(name))}


def calendar_part(name: str, part: str, times: Column, zone: str | None) -> Column:
    """Whole numbers or dates, as the clocks of a zone show them."""
    if times.is_blank:
        return Column(name, np.ma.masked_all(times.shape, "M8[D]" if part == "date" else np.int32))
    if times.kind != TIME and (times.kind, part) != (DURATION, "hour"):
        raise TypeError(f"{name} needs timestamps, but {times.name!r} holds {times.kind}")
    block = times.block()
    ticks = block.values.ravel()
    gaps = block.missing().ravel()
    has_gaps = gaps.any()
    if has_gaps:
        ticks = np.where(gaps, max(ticks.max(), -(2**62)), ticks)

    def in_seconds(ticks: np.ndarray) -> np.ndarray:
        second = NANOSECONDS["s"]
        return ticks // (second // block.tick) if block.tick < second else ticks * (block.tick // second)

    # A day more at each end allows for any zone.
    first, last = in_seconds(np.array([ticks.min(), ticks.max()])) // _DAY + [-1, 1]
    is_dense = last - first < len(ticks) and zone not in DAYS_A_YEAR
    days = range(first, last + 1) if is_dense else None
    calendar = zone if zone in DAYS_A_YEAR else None
    in_zone = _clock_of(None if calendar else zone, days)
    of_days: _Convert = np.asarray
    if part in _OF_DAYS:
        of_days = _tabulated(partial(_in_calendar, part, calendar) if calendar else _OF_DAYS[part], days)
    values = np.empty(len(ticks), np.int64 if part == "date" else np.int32)

    def fill(rows: slice) -> None:
        seconds = in_zone(in_seconds(ticks[rows]))
        day = seconds // _DAY
        values[rows] = (seconds - day * _DAY) // 3600 if part == "hour" else of_days(day)

    run(fill, slices(len(ticks), thresholds.VALUES_A_PIECE))
    typed = values.view("M8[D]") if part == "date" else values
    typed = np.ma.MaskedArray(typed, gaps) if has_gaps else typed
    return Column(name, typed.reshape(times.shape), zone=calendar if part == "date" else None)


def _in_calendar(part: str, calendar: str, days: np.ndarray) -> np.ndarray:
    distinct, places = np.unique(days, return_inverse=True)
    field = "dayofwk" if part == "weekday" else part
    return np.array([getattr(each, field) for each in dates_of(distinct.view("M8[D]"), calendar)])[places]


def _tabulated(convert: _Convert, days: range | None) -> _Convert:
    """The same function of days, by way of a table if they are few."""
    if days is None:
        return convert
    table = convert(np.arange(days.start, days.stop))
    return lambda own: table.take(own - days.start)


def _clock_of(zone: str | None, days: range | None) -> _Convert:
    """From seconds in UTC to local ones. Only on the days when the clocks change is each row looked up."""
    if zone in (None, "", "UTC"):
        return np.asarray
    exact = partial(_local, str(zone))
    if days is None:
        return exact
    midnights = np.arange(days.start, days.stop + 1) * _DAY
    offsets = exact(midnights) - midnights
    changes = np.diff(offsets) != 0

    def local(seconds: np.ndarray) -> np.ndarray:
        day = seconds // _DAY - days.start
        found = seconds + offsets.take(day)
        if len(rows := np.flatnonzero(changes.take(day))):
            found[rows] = exact(seconds[rows])
        return found

    return local


def _local(zone: str, seconds: np.ndarray) -> np.ndarray:
    import pandas as pd

    instants = pd.DatetimeIndex(seconds.view("M8[s]"), tz="UTC")
    return instants.tz_convert(zone).tz_localize(None).to_numpy().view(np.int64)
