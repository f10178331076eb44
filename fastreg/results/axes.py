"""A batch's leading axis: its fits are those of groups, or of windows."""

import operator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from fastreg.data.adapters import is_instance
from fastreg.data.column import Column, check_same_zone
from fastreg.data.labels import Labels
from fastreg.data.model_calendars import DAYS_A_YEAR, clock_of, texts_of
from fastreg.errors import unknown
from fastreg.formula.chunk import Chunk

if TYPE_CHECKING:
    import pyarrow as pa

LabelColumns = dict[str, "np.ndarray | pa.Array | pa.ChunkedArray"]


def in_zone(instants: "pa.Array", zone: str | None) -> "pa.Array":
    """Times that are held in UTC, as their column had them."""
    import pyarrow as pa

    if zone in DAYS_A_YEAR:
        return pa.array(texts_of(instants.to_numpy(zero_copy_only=False), str(zone)), pa.large_string())
    return instants.cast(pa.timestamp(instants.type.unit, zone)) if zone else instants


@dataclass(eq=False)
class Groups:
    """A position for each group. Without labels there is one position, and the batch has no leading axis."""

    labels: Labels | None = None
    only: Labels | None = None  # the group that was selected, whose rows alone the fit predicts

    description: str = ""
    overlaps = False  # whether a row may be in the fits of several positions
    on: str | None = None  # the column that new rows need in order to find their position

    @property
    def shape(self) -> tuple[int, ...]:
        return () if self.labels is None else (len(self.labels),)

    @property
    def keys(self) -> list[str]:
        return [] if self.labels is None else self.labels.names

    @property
    def dimension(self) -> str:
        return self.keys[0] if len(self.keys) == 1 else "group"

    @property
    def is_boolean(self) -> bool:
        """Whether its positions are selected by True and False."""
        if self.labels is None or self.overlaps:
            return False
        return [str(each) for each in self.labels.table.schema.types] == ["bool"]

    def groups_at(self, positions: np.ndarray) -> np.ndarray:
        return positions

    def key_columns(self, positions: np.ndarray) -> LabelColumns:
        """The keys at some positions, and nulls at -1."""
        if self.labels is None:
            return {}
        import pyarrow as pa

        table = self.labels.table.take(pa.array(self.groups_at(positions), mask=positions < 0))
        return dict(zip(table.column_names, table.columns, strict=True))

    def columns(self, positions: np.ndarray) -> LabelColumns:
        """All that names some positions."""
        return self.key_columns(positions)

    def find_group(self, label: object) -> int:
        assert self.labels is not None
        keys = label if isinstance(label, tuple) else (label,)
        if len(keys) == len(self.keys) and all(
            np.ndim(key) == 0 and not isinstance(key, slice) for key in keys
        ):
            position = self.labels.find(Labels.of_group(self.keys, keys))[0]
            if position >= 0:
                return int(position)
        raise KeyError(
            unknown("group", label, self.labels.take(np.arange(min(len(self.labels), 2000))).tolist())
        )

    def find(self, label: object) -> int:
        """The position that `fit[label]` selects."""
        return self.find_group(label)

    def find_all(self, labels: np.ndarray) -> np.ndarray:
        """As `find`, for many."""
        assert self.labels is not None
        positions = np.full(len(labels), -1)
        if (wanted := _as_labels(self.keys, labels)) is not None:
            positions = self.labels.find(wanted)
        for lost in np.flatnonzero(positions < 0):  # it is of an odd type, or else refused here
            positions[lost] = self.find(labels[lost])
        return positions

    def take(self, positions: np.ndarray) -> "Groups":
        assert self.labels is not None
        return Groups(self.labels.take(positions))

    def selected(self, position: int) -> "Groups":
        return Groups(only=self.labels and self.labels.take(self.groups_at(np.array([position]))))

    def route(self, chunk: Chunk, times: Column | None) -> tuple[np.ndarray | None, int | None]:
        """Each new row's position, or -1, and how many rows are of an unknown group.

        That count is None if every row without a position is a cause for warning.
        """
        known = self.only if self.labels is None else self.labels
        if known is None or chunk.labels is None:
            return None, None
        return chunk._replace(positions=known.only(chunk.labels.names).find(chunk.labels)).codes, None

    def route_own(self, chunk: Chunk) -> tuple[np.ndarray | None, int | None]:
        """As `route`, for the fitted rows."""
        return chunk.codes, None


@dataclass(eq=False, kw_only=True)
class Windows(Groups):
    """A position for each window of a rolling fit. The arrays say where each ends."""

    length: int  # of the input
    rows: np.ndarray
    codes: np.ndarray  # the group
    times: np.ndarray | None = None
    zone: str | None = None  # of the times, which are held in UTC
    # Each input row's group and time, as long as the rows are at hand. With a step, not all end a window.
    every_row: tuple[np.ndarray, np.ndarray | None] | None = field(default=None, repr=False)

    overlaps = True

    @classmethod
    def of(
        cls,
        chunk: Chunk,
        rows: np.ndarray,
        window: object,
        on: str | None,
        clock: Column | None,
        times: np.ndarray | None,
    ) -> "Windows":
        """Those that end at some rows of a chunk, which ascend. The `times` are a copy of the clock's.

        `window` is a number of rows, a duration as the user gave it, or None for all rows so far.
        """
        count = chunk.design.rows
        codes = np.zeros(count, np.int32) if chunk.labels is None else chunk.grouping.codes
        kept = rows if len(rows) < count else slice(None)
        return cls(
            chunk.labels,
            description=f"{window:,} rows" if isinstance(window, int) else str(window or "expanding"),
            on=on,
            length=count,
            rows=rows,
            codes=codes[kept],
            times=None if times is None else times[kept],
            zone=clock.zone if clock else None,
            every_row=(codes, times),
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows),)

    @property
    def dimension(self) -> str:
        return "row"

    def groups_at(self, positions: np.ndarray) -> np.ndarray:
        return self.codes[positions]

    def columns(self, positions: np.ndarray) -> LabelColumns:
        columns = self.key_columns(positions)
        if self.on and self.times is not None:
            columns[self.on] = self.times[positions]
        if self.on and self.zone:
            import pyarrow as pa

            columns[self.on] = in_zone(pa.array(columns[self.on], from_pandas=True), self.zone)
        columns.setdefault("row", self.rows[positions])
        return columns

    def find(self, label: object) -> int:
        count = len(self.rows)
        if isinstance(label, bool) or not isinstance(label, int | np.integer) or not -count <= label < count:
            raise KeyError(f"a rolling fit is selected by position, from 0 to {count - 1}, not by {label!r}")
        return operator.index(label) % count

    def find_all(self, labels: np.ndarray) -> np.ndarray:
        count = len(self.rows)
        wanted = np.array(labels.tolist()) if labels.dtype == object else labels
        if (
            wanted.dtype.kind not in "iu"
            or wanted.ndim > 1
            or not -count <= wanted.min() <= wanted.max() < count
        ):
            return np.array([self.find(label) for label in labels])  # which says what is wrong
        return wanted.astype(np.int64) % count

    def take(self, positions: np.ndarray) -> "Windows":
        times = None if self.times is None else self.times[positions]
        return replace(self, rows=self.rows[positions], codes=self.codes[positions], times=times)

    def route(self, chunk: Chunk, times: Column | None) -> tuple[np.ndarray, int]:
        rows = chunk.design.rows
        groups = super().route(chunk, None)[0]
        groups = np.zeros(rows, np.int32) if groups is None else groups
        if times is None and rows != self.length:
            raise ValueError(
                f"these windows were placed by row, so predict needs the same {self.length:,} rows in "
                "memory; for later rows fit with on=, or use the last window, fit[-1], "
                "which predicts its own group alone"
            )
        moments = np.arange(rows) if times is None else self._comparable(times.decoded())
        return self._latest_before(groups, moments), int(np.count_nonzero(groups < 0))

    def route_own(self, chunk: Chunk) -> tuple[np.ndarray, int]:
        assert self.every_row is not None
        groups, times = self.every_row
        return self._latest_before(groups, np.arange(self.length) if times is None else times), 0

    def _comparable(self, column: Column) -> np.ndarray:
        assert self.times is not None
        times = column.times()
        if (times.dtype.kind in "mM") != (self.times.dtype.kind in "mM"):
            raise TypeError(
                f"{self.on!r} must hold times in both the fitted and the new rows, or numbers in both"
            )
        check_same_zone(str(self.on), clock_of(column.zone), clock_of(self.zone))
        return times

    def _latest_before(self, groups: np.ndarray, times: np.ndarray) -> np.ndarray:
        """For rows of the given groups and times, the last window that ends strictly earlier, or -1."""
        ends = self.rows if self.times is None else self.times
        timed = np.flatnonzero(ends == ends)
        if not len(timed):
            return np.full(len(groups), -1, np.int32)
        distinct, ranks = np.unique(ends[timed], return_inverse=True)
        span = np.int64(len(distinct) + 1)  # so that one integer orders by group and then by time
        keys = self.codes[timed] * span + ranks
        order = np.argsort(keys, kind="stable")
        before = np.searchsorted(keys[order], groups * span + np.searchsorted(distinct, times)) - 1
        found = timed[order[before]]
        exists = (before >= 0) & (self.codes[found] == groups) & (times == times)
        return np.where(exists, found, -1).astype(np.int32)


def _as_labels(keys: list[str], labels: np.ndarray) -> Labels | None:
    """None unless the labels have a value for each key, and each key's values are of one type."""
    import pyarrow as pa

    if len(keys) > 1 and not all(isinstance(each, tuple) and len(each) == len(keys) for each in labels):
        return None
    columns = list(map(list, zip(*labels, strict=True))) if len(keys) > 1 else [list(labels)]
    table = {}
    for key, values in zip(keys, columns, strict=True):
        if len({type(each) for each in values} - {type(None)}) > 1 or np.ndim(values[0]):
            return None
        if is_instance(values[0], "pandas", "Period"):
            return None
        table[key] = Labels.of_values(key, values).table[key]
    return Labels(pa.table(table))
