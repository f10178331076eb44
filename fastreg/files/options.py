"""The options of a scan, checked once."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from fastreg.errors import listing

MISSING_WORDS = (
    *("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "NAN", "nan", "-nan", "NaT"),
    *("null", "NULL", "Null", "\\N"),
)
CHOICES = {
    "decimal": (".", ","),
    "thousands": (",", ".", " ", "'"),
    "dayfirst": (True, False),
    "skip_ragged": (True, False),
}
LEAST_COUNTS = {"header_line": 1, "unit_lines": 0, "skip_footer": 0}


@dataclass(frozen=True)
class Options:
    """See `scan` for the meaning of each."""

    encoding: str
    delimiter: str | None
    decimal: str | None
    thousands: str | None
    na_values: tuple[str | float, ...]
    date_format: str | None
    dayfirst: bool | None
    header_line: int | None
    unit_lines: int | None
    skip_footer: int | None
    skip_ragged: bool

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError):
            raise ValueError(
                f"unknown encoding {self.encoding!r}; try 'utf-8', 'cp1252' or 'cp949'"
            ) from None
        mark = self.delimiter
        if mark is not None and not (
            isinstance(mark, str) and len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'
        ):
            raise ValueError(f"delimiter must be one ASCII character, such as ';' or a tab, not {mark!r}")
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise ValueError(f"{name} must be one of {listing(choices)}, not {value!r}")
        for name, least in LEAST_COUNTS.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value >= least):
                raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
        if self.decimal and self.decimal == self.thousands:
            raise ValueError(f"decimal and thousands cannot both be {self.decimal!r}")
        if self.date_format is not None and "%" not in str(self.date_format):
            raise ValueError(f"date_format takes strptime codes, as in '%d/%m/%Y', not {self.date_format!r}")

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark, if the options state or imply one."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")

    @cached_property
    def na_numbers(self) -> list[float]:
        numbers = []
        for value in self.na_values:
            with suppress(ValueError):
                numbers.append(float(value))
        return [number for number in numbers if not math.isnan(number)]

    @cached_property
    def na_words(self) -> list[str]:
        """The user's missing values as a column of labels would spell them."""
        whole = [f"{n:.0f}{end}" for n in self.na_numbers if n.is_integer() for end in ("", ".0", ",0")]
        return [str(value).strip() for value in self.na_values] + whole

    @cached_property
    def missing_words(self) -> list[str]:
        return [*MISSING_WORDS, *self.na_words]
