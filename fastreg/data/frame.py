"""`Frame`: one chunk of rows from any library, behind one small interface."""

import contextlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastreg import thresholds
from fastreg.data.adapters import UserData, as_column, is_instance
from fastreg.data.alignment import common_index
from fastreg.data.column import Column
from fastreg.data.keys import combine_keys, encode
from fastreg.data.labels import Labels
from fastreg.data.missing import without_codes
from fastreg.engine.grouping import Grouping
from fastreg.errors import unknown
from fastreg.na_values import NO_CODES, NaValues

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    import xarray as xr

PANDAS, POLARS, ARROW = "pandas", "polars", "pyarrow"
# Arguments that were given as values go by these names. Each may stand for several columns.
RESPONSES, PREDICTORS = "(values)", "(predictors)"


class Frame:
    """Named columns of one length, each converted when it is first read.

    `read` gives a name's values, or the list of `Column`s that it stands for. `read_wide` may give many
    names' values as a few wide columns, which spares the work for each.
    """

    def __init__(
        self,
        names: Sequence[str],
        read: Callable[[str], UserData],
        rows: int,
        na_values: NaValues = NO_CODES,
        index: "pd.Index | None" = None,
        read_wide: Callable[[Sequence[str]], list[Column] | None] | None = None,
    ) -> None:
        self.names = names
        self.rows = rows
        self.index = index
        self._read = read
        self._read_wide = read_wide
        self._na_values = na_values
        self._known = set(names)
        self._columns: dict[str, list[Column]] = {}
        self._encoded: dict[str, tuple[pa.Array, Grouping]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._known or (self.index is not None and name in self.index.names)

    def __getitem__(self, name: str) -> Column:
        (column,) = self.take([name])
        if len(column.shape) != 1:
            raise ValueError(f"{column.name!r} must be one-dimensional, but its shape is {column.shape}")
        return column

    def take(self, names: Sequence[str]) -> list[Column]:
        """The columns of these names in order, some of which may be wide."""
        if self._read_wide and len(names) >= thresholds.WIDE_FRAME and len(self._known) == len(self.names):
            wide = self._read_wide(names)
            if wide is not None:
                return self._cleaned(wide)
        for name in names:
            if name not in self._columns:
                self._columns[name] = self._cleaned(self._convert(name))
        return [column for name in names for column in self._columns[name]]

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
        return [without_codes(each, self._na_values) for each in columns] if self._na_values else columns

    def _convert(self, name: str) -> list[Column]:
        if name not in self:
            raise ValueError(unknown("column", name, self.names))
        if len(self._known) < len(self.names) and Counter(self.names)[name] > 1:
            raise ValueError(f"the data has more than one column named {name!r}; rename or drop the others")
        if self.index is not None and name not in self._known:
            values = self.index.get_level_values(name)
        else:
            values = self._read(name)
        if isinstance(values, list) and values and isinstance(values[0], Column):
            return values
        column = as_column(values, name, self._na_values.words(name) if self._na_values else ())
        if len(column.shape) != 1:
            raise ValueError(f"column {name!r} must be one-dimensional, but its shape is {column.shape}")
        if len(column.values) != self.rows:
            raise ValueError(
                f"column {name!r} has {len(column.values):,} rows, but the others have {self.rows:,}"
            )
        return [column]


def frame_of(columns: Mapping[str, list[Column]], rows: int, na_values: NaValues = NO_CODES) -> Frame:
    return Frame(list(columns), columns.__getitem__, rows, na_values)


def is_frame(data: UserData) -> bool:
    """Whether this has named columns, in memory or in an Arrow stream."""
    if hasattr(data, "dtype"):  # which a frame of several types cannot have
        return getattr(data.dtype, "names", None) is not None or is_instance(data, "pandas", "DataFrame")
    return (
        isinstance(data, Mapping)
        or is_instance(data, "pandas", "DataFrame")
        or is_instance(data, "polars", "DataFrame", "LazyFrame")
        or (hasattr(data, "__arrow_c_stream__") and not is_instance(data, "pyarrow", "ChunkedArray"))
    )


def is_row(data: UserData, names: Iterable[str]) -> bool:
    """Whether this is one row of a pandas frame that has these columns."""
    return (
        is_instance(data, "pandas", "Series")
        and data.index.dtype.kind == "O"
        and set(names) <= set(data.index)
    )


def library_of(data: UserData) -> str:
    """The library in which results for this data come."""
    if is_instance(data, "polars", "DataFrame", "LazyFrame", "Series"):
        return POLARS
    return ARROW if is_instance(data, "pyarrow", "Table") else PANDAS


def repeatable(data: UserData) -> UserData:
    """An Arrow stream may be good for one reading only, so it becomes a table. All else stays as it is."""
    if is_instance(data, "polars", "DataFrame", "LazyFrame") or is_instance(data, "pandas", "DataFrame"):
        return data
    if not (hasattr(data, "__arrow_c_stream__") and is_frame(data)):
        return data
    import pyarrow as pa

    return data if isinstance(data, pa.Table) else pa.table(data)


def as_frame(data: UserData, wanted: Collection[str] = (), na_values: NaValues = NO_CODES) -> Frame:
    """`wanted` names the columns that will be read, if that is known."""
    if is_instance(data, "polars", "LazyFrame"):
        known = data.collect_schema().names()
        for name in set(wanted).difference(known):
            raise ValueError(unknown("column", name, known))
        data = data.select(list(wanted) or known).collect()
    if is_instance(data, "polars", "DataFrame"):
        return Frame(data.columns, data.get_column, len(data), na_values)
    if is_instance(data, "pandas", "DataFrame"):
        return _from_pandas(data, na_values)
    if is_instance(data, "pyarrow", "Table"):
        return Frame(data.column_names, data.column, len(data), na_values)
    if is_instance(data, "xarray", "Dataset", "DataArray"):
        return _from_mapping(_variables(data, wanted), wanted, na_values)
    if isinstance(data, Mapping):
        return _from_mapping(data, wanted, na_values)
    if is_frame(data):
        return Frame(data.dtype.names, data.__getitem__, len(data), na_values)
    raise TypeError(
        f"data must be a pandas, polars, Arrow or Dask frame, a dict of arrays or a path, "
        f"not {type(data).__name__}"
    )


def _from_pandas(data: "pd.DataFrame", na_values: NaValues) -> Frame:
    labels = data.columns.tolist()
    names = list(map(str, labels))
    places = dict(zip(names, range(len(names)), strict=True))

    def read_wide(wanted: Sequence[str]) -> list[Column] | None:
        """Each run of neighbours of one float dtype is usually one array already."""
        if not places.keys() >= set(wanted):
            return None
        chosen = np.fromiter(map(places.__getitem__, wanted), np.int64, len(wanted))
        dtypes = data.dtypes.to_numpy()[chosen]
        if not all(isinstance(each, np.dtype) and each.kind in "fiu" for each in set(dtypes)):
            return None
        cuts = np.flatnonzero((np.diff(chosen) != 1) | (dtypes[1:] != dtypes[:-1])) + 1
        return [
            Column(
                "(columns)",
                data.iloc[:, chosen[start] : chosen[end - 1] + 1].to_numpy(),
                names=wanted[start:end],
            )
            for start, end in zip([0, *cuts], [*cuts, len(chosen)], strict=True)
        ]

    return Frame(names, lambda name: data[labels[places[name]]], len(data), na_values, data.index, read_wide)


def _variables(cube: "xr.Dataset | xr.DataArray", wanted: Collection[str]) -> "dict[str, xr.DataArray]":
    """An xarray object's variables, and any wanted parts of its dates, named "time.month" or "month"."""
    found = {str(name): cube[name] for name in (*cube.coords, *cube.dims, *getattr(cube, "data_vars", ()))}
    for name in set(wanted) - set(found):
        for spelling in [name, *(f"{dimension}.{name}" for dimension in cube.dims)]:
            with contextlib.suppress(KeyError, AttributeError):
                found.setdefault(name, cube[spelling])
    return found


def _from_mapping(data: Mapping[UserData, UserData], wanted: Collection[str], na_values: NaValues) -> Frame:
    named = {str(label): values for label, values in data.items()}
    used = {name: named[name] for name in wanted if name in named} or named
    rows = next((len(values) for values in used.values() if not _is_scalar(values)), 1)

    def read(name: str) -> UserData:
        return [named[name]] * rows if _is_scalar(named[name]) else named[name]

    return Frame(list(map(str, data)), read, rows, na_values, common_index(used) if wanted else None)


def _is_scalar(value: object) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0
