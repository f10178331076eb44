"""`Frame`: one chunk of rows, behind one small interface."""

import math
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
from fastreg.data.model_calendars import clock_of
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
    is_one_block = False  # all columns lie in one array, so that even a few are best taken together
    cells: range | None = None  # those that its own columns hold
    _calendar: tuple[Mapping[str, str], NaValues] | None = None

    def __init__(self, names: Sequence[str], rows: int, na_values: NaValues = NO_CODES) -> None:
        self.names = names
        self.rows = rows
        self._na_values = na_values
        self._columns: dict[str, list[Column]] = {}
        self._encoded: dict[str, tuple[pa.Array, Grouping]] = {}
        self._wide_by_first: dict[str, tuple[Sequence[str], list[Column]]] = {}

    @classmethod
    def of(cls, columns: Mapping[str, list[Column]], rows: int, na_values: NaValues = NO_CODES) -> "Frame":
        """From the columns that each name stands for."""
        frame = cls(list(columns), rows, na_values)
        frame._columns = {name: frame._cleaned(own) for name, own in columns.items()}
        for own in columns.values():
            for column in own:
                if column.first_cell is not None:
                    frame.cells = range(column.first_cell, column.first_cell + math.prod(column.shape[1:]))
        return frame

    def _values(self, name: str) -> UserData:
        raise NotImplementedError

    def _wide(self, names: Sequence[str], places: Sequence[int]) -> list[Column] | None:
        """Many columns of numbers as a few wide ones, if that is quicker than converting each."""
        return None

    def expect_all(self) -> None:
        """Say, before taking any column, that nearly all will be taken."""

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

    def decoded(self, name: str) -> Column:
        """A column with its text parsed, and any times in the zone that counts."""
        zones, na_values = self._calendar or ({}, self._na_values)
        (column,) = self.take([name])
        if not isinstance(column.values, np.ndarray):  # codes may match only once text is parsed
            column = without_codes(column.decoded(), na_values)
        if name not in zones or column.kind != TIME or column.is_blank:
            return column
        check_same_zone(name, clock_of(column.zone), clock_of(zones[name]))
        return column._replace(zone=zones[name] or None)

    def __getitem__(self, name: str) -> Column:
        (column,) = self._columns.get(name) or self._convert(name)
        if getattr(column.values, "ndim", 1) != 1:
            raise ValueError(f"{column.name!r} must be one-dimensional, but its shape is {column.shape}")
        return column

    def take(self, names: Sequence[str]) -> list[Column]:
        """The columns of these names in order, some of which may be wide."""
        fewest = 2 if self.is_one_block else thresholds.WIDE_FRAME
        if len(names) >= fewest and len(self.places) == len(self.names):
            known, wide = self._wide_by_first.get(names[0], ((), []))
            if known != names:
                places = self._places_of(names)
                wide = [] if places is None else self._cleaned(self._wide(names, places) or [])
                self._wide_by_first[names[0]] = names, wide
            if wide:
                return wide
        return [column for name in names for column in self._columns.get(name) or self._convert(name)]

    def _places_of(self, names: Sequence[str]) -> Sequence[int] | None:
        """None if any name is unknown."""
        first = self.places.get(names[0], 0)
        if self.names[first : first + len(names)] == list(names):
            return range(first, first + len(names))
        try:
            return list(map(self.places.__getitem__, names))
        except KeyError:
            return None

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
            times = self.decoded(found[1])
            return self._columns.setdefault(name, [calendar_part(name, found[0], times, times.zone)])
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
