"""The `na_values` option: the numbers and words that a user's data has in place of a reading."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

Code = str | float
NaValuesLike = Code | Iterable[Code] | Mapping[str, Code | Iterable[Code]] | None

# "-200,-999", "99;999" or "9,99,999". One comma or space before a digit may be a decimal or thousands mark.
_SEVERAL_NUMBERS = re.compile(r"\s*[-+]?[\d.]+(\s*[,; ]\s*[-+][\d.]|\s*;\s*\d|, \d|([, ][\d.]+){2}).*")
_FLOAT32_LIMIT = 3.40282356e38  # below this, a number rounds to a finite float32
_GROUPED = re.compile(r"[-+]?\d{1,3}( \d{3})+(,\d+)?|[-+]?\d{1,3}(,\d{3})+")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")


@dataclass(frozen=True)
class NaValues:
    """Codes for every column, and codes by column. An empty list says that there are none to look for."""

    everywhere: tuple[Code, ...] | None = None
    by_column: Mapping[str, tuple[Code, ...]] = field(default_factory=dict, hash=False)

    @classmethod
    def of(cls, given: "NaValuesLike | NaValues") -> "NaValues":
        if given is None:
            return NO_CODES
        if isinstance(given, NaValues):
            return given
        if isinstance(given, Mapping):
            return cls(None, {str(name): _checked(codes) for name, codes in given.items()})
        return cls(_checked(given))

    def __bool__(self) -> bool:
        """Whether any value is to be read as missing."""
        return bool(self.everywhere) or any(self.by_column.values())

    def __or__(self, other: "NaValues") -> "NaValues":
        """The codes of both."""
        by_column = dict(self.by_column)
        for name, codes in other.by_column.items():
            by_column[name] = _joined(by_column.get(name, ()), codes)
        if self.everywhere is None and other.everywhere is None:
            return NaValues(None, by_column)
        return NaValues(_joined(self.everywhere or (), other.everywhere or ()), by_column)

    def codes(self, column: str) -> tuple[Code, ...]:
        return _joined(self.everywhere or (), self.by_column.get(column, ()))

    def numbers(self, column: str) -> list[float]:
        """The column's codes that are numbers, or are text that spells one.

        A fraction or a huge number comes with its float32 rounding too, which data keeps once it is widened.
        """
        numbers = []
        for code in self.codes(column):
            with suppress(ValueError, OverflowError):
                numbers.append(_number_in(code))
        numbers = [number for number in numbers if not math.isnan(number)]
        inexact = [
            each for each in numbers if abs(each) < _FLOAT32_LIMIT and (each % 1 or abs(each) >= 2**64)
        ]
        return list(dict.fromkeys([*numbers, *np.array(inexact, np.float32).tolist()]))

    def dates(self, column: str) -> np.ndarray:
        """The column's codes that spell a date or a timestamp."""
        dates = []
        for word in filter(_ISO_DATE.fullmatch, self.words(column)):
            with suppress(ValueError):  # 0000-00-00 is only a word
                dates.append(np.datetime64(word, "s"))
        return np.array(dates, "M8[s]")

    def words(self, column: str) -> list[str]:
        """The column's codes as text would spell them."""
        return [spelling for code in self.codes(column) for spelling in _spellings(code)]

    def trusts(self, column: str) -> bool:
        """Whether an empty list vouches for the column, so that a value such as -999 is a reading."""
        return self.by_column.get(column, self.everywhere) == ()

    def to_json(self) -> dict[str, Any]:
        return {"everywhere": self.everywhere, "by_column": dict(self.by_column)}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "NaValues":
        return cls.of(saved["everywhere"]) | cls.of(saved["by_column"])


NO_CODES = NaValues()


@np.errstate(over="ignore")
def among(values: np.ndarray, codes: Sequence[float]) -> np.ndarray:
    """Where numbers are codes. Narrow floats are compared in their own precision, and integers exactly."""
    found = np.zeros(values.shape, bool)
    for code in codes:
        if values.dtype.kind != "f":
            found |= values == (int(code) if float(code).is_integer() else code)
        elif math.isfinite(values.dtype.type(code)) == math.isfinite(code):
            found |= values == float(code)
    return found


def _number_in(code: Code) -> float:
    """A whole number that float64 would round, such as a serial number, stays an int."""
    number = float(code)
    is_whole = str(code).strip().lstrip("+-").isdecimal()
    return int(code) if is_whole and 2**53 <= abs(number) < math.inf else number


def _checked(given: object) -> tuple[Code, ...]:
    if isinstance(given, np.ndarray):
        given = given.ravel()
    codes: list[Any] = [given]
    if isinstance(given, Iterable) and not isinstance(given, str | bytes):
        codes = list(given)
    for code in codes:
        if isinstance(given, Mapping) or isinstance(code, bool) or not isinstance(code, str | Real):
            raise TypeError(
                "na_values takes a list of numbers and words, or a dict of them by column, "
                f"not {given!r:.100}"
            )
        if isinstance(code, str) and _SEVERAL_NUMBERS.fullmatch(code) and not _GROUPED.fullmatch(code):
            raise ValueError(f"na_values holds {code!r} as one word; give each code as an item of a list")
    return tuple(map(_plain, codes))


def _plain(code: Code) -> Code:
    """A code as a Python value that JSON can hold."""
    if isinstance(code, str):
        return str(code)
    if isinstance(code, Integral) and abs(int(code)) > 2**53:  # a float would name another label
        return int(code)
    # A float32 -99.9 stands for the decimal that it prints as.
    return float(str(code)) if hasattr(code, "dtype") else float(code)


def _spellings(code: Code) -> list[str]:
    """-200 is also -200.0 and -200,00, but the label 007 is not 7."""
    written = str(code).strip()
    if not _PLAIN_NUMBER.fullmatch(written):
        return [written]
    whole, _, fraction = written.partition(".")
    digits = fraction.rstrip("0")
    fractions = [digits.ljust(places, "0") for places in (1, 2)]
    spellings = [written, *(f"{whole}{mark}{each}" for mark in ".," for each in fractions)]
    return spellings if digits else [whole, *spellings]


def _joined(first: Sequence[Code], second: Sequence[Code]) -> tuple[Code, ...]:
    return tuple(dict.fromkeys([*first, *second]))
