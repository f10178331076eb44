"""What a caller asks of a column, and the unit of work that it gets back."""

import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa


class Role(enum.Enum):
    """How a model uses a column, which limits the types that the column may take."""

    NUMBER = "number"  # numbers or dates; text is an error
    TERM = "term"  # numbers, dates, booleans or text, decided once for the whole source
    KEY = "key"  # labels: strings from text files, the stored type from Parquet


class Part(NamedTuple):
    """One chunk of rows. `decode` may run on any thread; `nbytes` is its share of the bytes on disk."""

    decode: Callable[[], "pa.Table"]
    nbytes: int
