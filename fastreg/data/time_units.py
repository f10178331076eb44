"""The units that times count in."""

from fastreg.errors import unknown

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
    unit = _SPELLINGS.get(spelling, spelling) if isinstance(spelling, str) else ""
    if unit not in NANOSECONDS:
        raise ValueError(unknown("time_unit", spelling, NANOSECONDS))
    return unit
