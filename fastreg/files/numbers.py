"""Numbers with either decimal mark."""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from fastreg.files.cells import BadCell, count, matching, refuse
from fastreg.files.spelling import DIGIT_DATE, GROUP_MARKS, LOOSE_DATE, LOOSE_NUMBER, LOOSE_TIME

# 1.234 and 1,234: a fraction in one country and a thousand in another.
AMBIGUOUS = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}$"


def decimal_mark(text: pa.Array) -> str | None:
    """The mark that most of the unambiguous numbers use, or None if there are none."""
    telling = text.filter(pc.invert(matching(text, AMBIGUOUS)))
    points = count(matching(telling, r"^[-+−]?[\d,' ]*\.\d+(?:e[-+]?\d+)?$"))
    commas = count(matching(telling, r"^[-+−]?[\d.' ]*,\d+(?:e[-+]?\d+)?$"))
    if commas > points:
        return ","
    return "." if points else None


def are_plain_numbers(text: pa.Array) -> pa.Array:
    """Which values are null, or are numbers that can be neither dates nor too long for float64."""
    is_number = matching(text, r"^-?\d{1,15}(?:\.\d+)?(?:e[-+]?\d+)?$")
    return pc.and_not(is_number, matching(text, DIGIT_DATE)).fill_null(True)


def needs_int64(text: pa.Array) -> bool:
    """Whether these are whole numbers that int64 holds and float64 would round."""
    numbers = text.filter(matching(text, LOOSE_NUMBER))
    if not len(numbers) or count(matching(numbers, r"^-?\d{1,19}$")) < len(numbers):
        return False
    return 2**53 <= pc.max(pc.abs(numbers.cast(pa.float64()))).as_py() < 2**63


def parse_numbers(
    text: pa.Array, kind: pa.DataType, decimal: Callable[[], str | None], thousands: str | None
) -> pa.Array:
    """Numbers from cleaned text. `decimal` is called only if a value has a mark in it."""
    digits = pc.replace_substring(text, "−", "-")
    if thousands:
        group = GROUP_MARKS[thousands]
        grouped = matching(digits, rf"^[-+]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[.,]\d*)?$")
        digits = pc.if_else(grouped, pc.replace_substring_regex(digits, group, ""), digits)
    if pa.types.is_integer(kind):
        whole = matching(digits, r"^-?(?:\d{1,18}|[0-8]\d{18}|9[01]\d{17})$")
        refuse(text, pc.invert(whole), "is not a 64-bit whole number like the rest")
        return digits.cast(kind)
    mark = decimal() if count(matching(digits, r"\d[.,]|[.,]\d")) else "."
    if mark is None:
        cure = "pass decimal= or thousands= to say what its mark means"
        refuse(text, matching(digits, AMBIGUOUS), "could be a fraction or thousands", cure)
        mark = "."
    bad = pc.invert(matching(digits, _pattern(mark)))
    if count(bad):
        value = text.filter(bad)[0].as_py()
        raise BadCell(value, *_why_no_number(value, mark))
    return pc.replace_substring(digits, ",", ".").cast(kind)


def _pattern(mark: str) -> str:
    return rf"^[-+]?(?:(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity|nan)$"


def _why_no_number(value: str, mark: str) -> tuple[str, str]:
    """The problem and its cure."""
    for thousands, group in GROUP_MARKS.items():
        if re.fullmatch(rf"[-+−]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[.,]\d*)?", value):
            fraction = f", or decimal={thousands!r} if it is a fraction" if re.match(AMBIGUOUS, value) else ""
            return "seems to have a thousands separator", f"pass thousands={thousands!r}{fraction}"
    if re.match(_pattern(".,"), value, re.I):
        return (
            f"does not use the decimal mark {mark!r}",
            "correct it, or pass decimal= if the file uses another",
        )
    if re.match(f"{LOOSE_DATE}|{LOOSE_TIME}", value, re.I):
        return "is a date or time among numbers", "correct it"
    if re.match(r"[<>≤≥]=? ?[-+−.,\d]", value):
        return "is a limit and not a reading", "replace such values with the numbers that you want fitted"
    if re.match(LOOSE_NUMBER, value, re.I) or re.fullmatch(r"[-+−]?\d[\d.,]* ?[^\d#]+\d?", value):
        return "is a number with a unit or symbol", "write the column's values as plain numbers"
    return "is not a number", "correct it"
