"""Numbers with either decimal mark, and missing values that are numbers."""

import re
from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fastreg.files.cells import count, matching, refuse, without
from fastreg.files.spelling import GROUP_MARKS, LOOSE_NUMBER

# 1.234 and 1,234: a fraction in one country and a thousand in another.
AMBIGUOUS = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}$"


def decimal_mark(text: pa.Array) -> str | None:
    """The mark that most of the unambiguous numbers use, or None if there are none."""
    telling = text.filter(pc.invert(matching(text, AMBIGUOUS)))
    points = count(matching(telling, r"^[-+−]?[\d,' ]*\.\d+(?:e[-+]?\d+)?$"))
    commas = count(matching(telling, r"^[-+−]?[\d.' ]*,\d+(?:e[-+]?\d+)?$"))
    return "," if commas > points else "." if points else None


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
        problem = "is not a 64-bit whole number like the rest; pass na_values=[{value}] if it means missing"
        refuse(text, pc.invert(whole), problem)
        return digits.cast(kind)
    mark = decimal() if count(matching(digits, r"\d[.,]|[.,]\d")) else "."
    if mark is None:
        problem = "could be a fraction or thousands; pass decimal= or thousands= to say what its mark means"
        refuse(text, matching(digits, AMBIGUOUS), problem)
        mark = "."
    bad = pc.invert(matching(digits, _pattern(mark)))
    if count(bad):
        refuse(text, bad, _why_no_number(text.filter(bad)[0].as_py(), mark))
    return pc.replace_substring(digits, ",", ".").cast(kind)


def _pattern(mark: str) -> str:
    return rf"^[-+]?(?:(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity|nan)$"


def _why_no_number(value: str, mark: str) -> str:
    for thousands, group in GROUP_MARKS.items():
        if re.fullmatch(rf"[-+−]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[.,]\d*)?", value):
            fraction = f", or decimal={thousands!r} if it is a fraction" if re.match(AMBIGUOUS, value) else ""
            return f"seems to have a thousands separator; pass thousands={thousands!r}{fraction}"
    if re.match(_pattern(".,"), value, re.I):
        return (
            f"does not use the decimal mark {mark!r}; correct it, or pass decimal= if the file uses another"
        )
    return "is not a number; pass na_values=[{value}] if it means missing"


def without_numbers(values: pa.Array, missing: Sequence[float]) -> pa.Array:
    """A numeric column with null in place of the missing numbers, compared in its own precision."""
    if pa.types.is_integer(values.type):
        bits, signed = values.type.bit_width, pa.types.is_signed_integer(values.type)
        held = range(-(1 << bits - 1), 1 << bits - 1) if signed else range(1 << bits)
        missing = [int(number) for number in missing if number.is_integer() and int(number) in held]
    return without(values, pa.array(missing, values.type)) if missing else values
