"""`Frame`: one chunk of rows, behind one small interface."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastreg import thresholds
from fastreg.data.adapters import UserData, as_column
from fastreg.data.calendar_parts import calendar_part, parts_among, split_part
from fastreg.data.column import TIME, Column, check_same_zone
from fastreg.data.keys import combine_keys, encode
from fastreg.data.labels import Labels
from fastreg.data.missing import without_codes
from fastreg.engine.grouping import Grouping
from fastreg.errors import unknown
from fastreg.lazy import lazy
from fastreg.na_values import NO_CODES, NaValues

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

PANDAS, POLARS, ARROW = "pandas", "polars", "pyarrow"
# Arguments that were given as values go by these names. Each may stand for several columns.
RESPONSES, PREDICTORS = "(values)", "(predictors)"


class Frame:
    """Named columns of one length. Each library has a subclass, which converts a column on first use.

    A calendar part of a column, such as "hour(time)", counts as one too.
    """

    library = PANDAS  # in which results come
    index: "pd.Index | None" = None
    _calendar: tuple[Mapping[str, str], NaValues] | None = None

    def __init__(self, names: Sequence[str], rows: int, na_values: NaValues = NO_CODES) -> None:
        self.names = names
        self.rows = rows
        self._na_values = na_values
        self._columns: dict[str, list[Column]] = {}
        self._encoded: dict[str, tuple[pa.Array, Grouping]] = {}
        self._last_wide: tuple[Sequence[str], list[Column]] = (), []

    @classmethod
    def of(cls, columns: Mapping[str, list[Column]], rows: int, na_values: NaValues = NO_CODES) -> "Frame":
        """From the columns that each name stands for."""
        frame = cls(list(columns), rows, na_values)
        frame._columns = {name: frame._cleaned(own) for name, own in columns.items()}
        return frame

    def _values(self, name: str) -> UserData:
        raise NotImplementedError

    def _wide(self, names: Sequence[str], places: np.ndarray) -> list[Column] | None:
        """Many columns of numbers as a few wide ones, if that is quicker than converting each."""
        return None

    def numbers(self) -> list[bool]:
        """Which columns are known by their types alone to hold numbers."""
        return [False] * len(self.names)

    @lazy
    def places(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    def stores(self, name: str) -> bool:
        """Whether the data itself has a column of this name."""
        return name in self.places

    def __contains__(self, name: str) -> bool:
        return self.stores(name) or bool((found := split_part(name)) and self.stores(found[1]))

    def set_calendar(self, zones: Mapping[str, str], na_values: NaValues) -> None:
        """Take calendar parts in these columns' zones, where "" is none, and without these codes."""
        if self._calendar != (zones, na_values):
            self._calendar = zones, na_values
            for name in parts_among(list(self._columns)):
                if not self.stores(name):
                    self._columns.pop(name)
                    self._encoded.pop(name, None)

    def _calendar_part(self, name: str, part: str, source: str) -> Column:
        zones, na_values = self._calendar or ({}, self._na_values)
        times = self[source]
        if not isinstance(times.values, np.ndarray):  # codes may match only once text is parsed
            times = without_codes(times.decoded(), na_values)
        if source in zones and times.kind == TIME and not times.is_blank:
            check_same_zone(source, times.zone is not None, bool(zones[source]))
        return calendar_part(name, part, times, zones.get(source, times.zone))

    def __getitem__(self, name: str) -> Column:
        (column,) = self._columns.get(name) or self._convert(name)
        if getattr(column.values, "ndim", 1) != 1:
            raise ValueError(f"{column.name!r} must be one-dimensional, but its shape is {column.shape}")
        return column

    def take(self, names: Sequence[str]) -> list[Column]:
        """The columns of these names in order, some of which may be wide."""
        if len(names) >= thresholds.WIDE_FRAME and len(self.places) == len(self.names):
            if self._last_wide[0] != names and (places := self._places_of(names)) is not None:
                self._last_wide = names, self._cleaned(self._wide(names, places) or [])
            if self._last_wide[0] == names and self._last_wide[1]:
                return self._last_wide[1]
        return [column for name in names for column in self._columns.get(name) or self._convert(name)]

    def _places_of(self, names: Sequence[str]) -> np.ndarray | None:
        """None if any name is unknown."""
        first = self.places.get(names[0], 0)
        if self.names[first : first + len(names)] == names:
            return np.arange(first, first + len(names))
        places = list(map(self.places.get, names))
        return None if None in places else np.array(places)

    def encoded(self, name: str) -> "tuple[pa.Array, Grouping]":
        """A column's distinct values, ascending with any null last, and the rows of each."""
        if name not in self._encoded:
            self._encoded[name] = encode(self[name])
        return self._encoded[name]

    def labelled(self, *keys: str) -> tuple[Labels, Grouping]:
        """The groups that one or more key columns define."""
        table, grouping = combine_keys({name: self.encoded(name) for name in keys})
        return Labels(table), grouping

    def groups(self, keys: Sequence[str]) -> tuple[Labels | None, Grouping]:
        """As `labelled`. Without keys, all rows are one group with no label."""
        return self.labelled(*keys) if keys else (None, Grouping.whole(self.rows))

    def _cleaned(self, columns: list[Column]) -> list[Column]:
        if self._na_values is NO_CODES or not self._na_values:
            return columns
        return [without_codes(column, self._na_values) for column in columns]

    def _column(self, name: str) -> Column:
        words = () if self._na_values is NO_CODES else self._na_values.words(name)
        return as_column(self._values(name), name, words)

    def _convert(self, name: str) -> list[Column]:
        if not self.stores(name):
            if not (found := split_part(name)):
                raise ValueError(unknown("column", name, self.names))
            return self._columns.setdefault(name, [self._calendar_part(name, *found)])
        if len(self.places) < len(self.names) and Counter(self.names)[name] > 1:
            raise ValueError(f"the data has more than one column named {name!r}; rename or drop the others")
        column = self._column(name)
        if getattr(column.values, "ndim", 1) != 1:
            raise ValueError(f"column {name!r} must be one-dimensional, but its shape is {column.shape}")
        if len(column.values) != self.rows:
            raise ValueError(
                f"column {name!r} has {len(column.values):,} rows, but the others have {self.rows:,}"
            )
        columns = self._columns[name] = self._cleaned([column])
        return columns
