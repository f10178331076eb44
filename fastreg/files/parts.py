"""What a caller asks of a column, and the unit of work that it gets back."""

import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa


class Role(enum.Enum):
    """How a model uses a column, which limits the types that the column may take."""

    NUMBER = "number"  # numbers, dates or times of day; text is an error
    TERM = "term"  # those, booleans or text, decided once for the whole source
    CLOCK = "clock"  # labels that may be times of day, and are read as times only by a `date_format`
    KEY = "key"  # labels, of which only blanks and the user's codes are missing
    LEVEL = "level"  # labels, of which words such as NA are missing too

    @property
    def is_label(self) -> bool:
        """Labels are strings in a text file, and keep their stored type in Parquet."""
        return self in (Role.KEY, Role.LEVEL)


class FilePart(NamedTuple):
    """One chunk of rows. `decode` may run on any thread; `nbytes` is its share of the source's size."""

    decode: Callable[[], "pa.Table"]
    nbytes: int
