"""The options of a scan, checked once."""

from collections.abc import Collection
from dataclasses import dataclass

from fastreg.errors import listing
from fastreg.files.paths import Format
from fastreg.na_values import NO_CODES, NaValues

CHOICES = {
    "decimal": (".", ","),
    "thousands": (",", ".", " ", "'"),
    "dayfirst": (True, False),
    "skip_ragged": (True, False),
}
LEAST_COUNTS = {"header_line": 1, "unit_lines": 0, "skip_footer": 0}
# The options that only some formats can follow.
FORMATS = {
    **dict.fromkeys(("encoding", "delimiter", "skip_ragged"), (Format.TEXT,)),
    **dict.fromkeys(("decimal", "thousands", "names", *LEAST_COUNTS), (Format.TEXT, Format.WORKBOOK)),
    "sheet": (Format.WORKBOOK,),
}


@dataclass(frozen=True)
class Options:
    """See `scan` for the meaning of each."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    na_values: NaValues = NO_CODES
    na_columns: tuple[str, ...] = ()  # the names in `na_values` that the files must have
    date_format: str | None = None
    dayfirst: bool | None = None
    header_line: int | None = None
    unit_lines: int | None = None
    skip_footer: int | None = None
    skip_ragged: bool = False
    names: tuple[str, ...] | None = None
    filename: str | None = None
    sheet: str | None = None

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
            if value is not None and not (type(value) is int and value >= least):
                raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
        for name in ("filename", "sheet"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and value):
                raise TypeError(f"{name} takes a name, such as {name}='site', not {value!r}")
        if self.decimal and self.decimal == self.thousands:
            raise ValueError(f"decimal and thousands cannot both be {self.decimal!r}")
        if self.date_format not in (None, "") and "%" not in str(self.date_format):
            raise ValueError(f"date_format takes strptime codes, as in '%d/%m/%Y', not {self.date_format!r}")
        if self.names is not None:
            named = [name for name in self.names if name != ""]
            are_text = all(isinstance(name, str) for name in named)
            if not (are_text and named and len(set(named)) == len(named)):
                raise ValueError(f"names takes a list of different column names, not {self.names!r}")

    def check_formats(self, formats: Collection[Format]) -> None:
        """Refuses an option that none of the files could follow."""
        for name, able in FORMATS.items():
            if getattr(self, name) != getattr(Options, name) and not set(able) & set(formats):
                found = " or ".join(sorted(each.value for each in formats))
                raise ValueError(f"{name}= does not apply to {found}; leave it out")

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark, if the options state or imply one."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")
