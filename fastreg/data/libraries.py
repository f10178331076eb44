"""The `Frame` of each library, and telling which one some data is of."""

import contextlib
import itertools
import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastreg import thresholds
from fastreg.data.adapters import UserData, from_arrow, is_dask, is_instance, is_plain_polars
from fastreg.data.alignment import common_index
from fastreg.data.column import Column
from fastreg.data.frame import ARROW, POLARS, Frame
from fastreg.data.pandas_names import names_of
from fastreg.engine.solution import frozen
from fastreg.errors import unknown
from fastreg.lazy import lazy
from fastreg.na_values import NO_CODES, NaValues

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa
    import xarray as xr


def _wide_column(values: np.ndarray, names: Sequence[str]) -> Column:
    return Column("(columns)", values, names=names)


class PandasFrame(Frame):
    """The levels of its index count as columns too."""

    def __init__(self, data: "pd.DataFrame", na_values: NaValues) -> None:
        self._labels, names, self.places = names_of(data.columns)
        super().__init__(names, len(data), na_values)
        self._data = data
        self.index = data.index
        # That is pandas' private name for it. Were it dropped, the slower ways below would serve.
        self.is_one_block = hasattr(type(data), "_can_fast_transpose") and data._can_fast_transpose

    def stores(self, name: str) -> bool:
        return name in self.places or name in self._data.index.names

    def _values(self, name: str) -> "pd.Series | pd.Index | np.ndarray":
        if name not in self.places:
            return self._data.index.get_level_values(name)
        place = self.places[name]
        stored = self._stored(place)
        if type(stored) is np.ndarray and stored.dtype.kind in "fiub":
            return frozen(stored.view())
        if len(self.names) >= thresholds.WIDE_FRAME:
            return self._by_place[place]
        return self._data[self._labels[place]]

    def _stored(self, place: int) -> UserData:
        """A column's own array. The public way makes a Series first, which takes ten times as long."""
        if hasattr(type(self._data), "_get_column_array"):
            return self._data._get_column_array(place)
        return self._data.iloc[:, place]

    @lazy
    def _by_place(self) -> "pd.DataFrame":
        """With numbers for labels, since pandas hashes all labels for a look-up and again for a slice."""
        data = self._data.copy(deep=False)
        data.columns = range(len(self.names))
        return data

    @lazy
    def _dtypes(self) -> list:
        if self.is_one_block:
            return [self._stored(0).dtype] * len(self.names) if self.names else []
        if len(self.names) < 2 * thresholds.WIDE_FRAME:
            return [self._stored(place).dtype for place in range(len(self.names))]
        return self._data.dtypes.to_numpy().tolist()

    @lazy
    def _is_uniform(self) -> bool:
        """Whether all columns hold NumPy's numbers of one type."""
        dtypes = self._dtypes
        return bool(dtypes) and _is_plain_number(dtypes[0]) and dtypes.count(dtypes[0]) == len(dtypes)

    @lazy
    def _matrix(self) -> np.ndarray | None:
        """The whole frame, if it is one array or a small copy."""
        is_small = self.rows * len(self.names) <= thresholds.MOST_SMALL_COPY
        is_cheap = self._is_uniform and (self.is_one_block or is_small or _is_one_array(self._data))
        return self._data.to_numpy() if is_cheap else None

    def numbers(self) -> list[bool]:
        return [True] * len(self.names) if self._is_uniform else [each.kind in "fiu" for each in self._dtypes]

    def _wide(self, names: Sequence[str], places: Sequence[int]) -> list[Column] | None:
        """A wide column for each evenly spaced run of one dtype, which often is one array already."""
        if self._matrix is not None and isinstance(places, range):
            return [_wide_column(self._matrix[:, places.start : places.stop], names)]
        if len(names) < thresholds.WIDE_FRAME:
            return None
        steps = np.diff(places)
        step = max(int(steps[len(steps) // 2]), 1)
        breaks = steps != step
        if not self._is_uniform:
            dtypes = list(map(self._dtypes.__getitem__, places))
            breaks |= np.fromiter(map(operator.is_not, dtypes[1:], dtypes), bool)
        runs = list(itertools.pairwise([0, *(np.flatnonzero(breaks) + 1).tolist(), len(names)]))
        if 4 * len(runs) > len(names):
            is_short = self.rows <= thresholds.MOST_STACKED_ROWS and self._is_uniform
            return [_wide_column(self._by_place.take(places, axis=1).to_numpy(), names)] if is_short else None
        columns = []
        for start, end in runs:
            values = self._neighbours(slice(places[start], places[end - 1] + 1, step))
            if values is None:
                return None
            columns.append(_wide_column(values, names[start:end]))
        return columns

    def _neighbours(self, places: slice) -> np.ndarray | None:
        """Columns of one dtype as a matrix, unless they are not plain numbers or would take a long copy."""
        if self._matrix is not None:
            return self._matrix[:, places]
        if not _is_plain_number(self._dtypes[places.start]):
            return None
        part = self._by_place.iloc[:, places]
        return part.to_numpy() if self.rows <= thresholds.MOST_STACKED_ROWS or _is_one_array(part) else None


def _is_plain_number(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiu"


def _is_one_array(data: "pd.DataFrame") -> bool:
    """If so, `to_numpy` gives a view each time. Otherwise it gives a new copy."""
    head = data.iloc[:1]
    return bool(np.may_share_memory(head.to_numpy(), head.to_numpy()))


class PolarsFrame(Frame):
    """A `DataFrame`. A `LazyFrame` is collected first."""

    library = POLARS

    def __init__(self, data: "pl.DataFrame", na_values: NaValues) -> None:
        super().__init__(data.columns, data.height, na_values)
        self._data = data

    def _values(self, name: str) -> "pl.Series":
        return self._data.get_column(name)

    @lazy
    def _types(self) -> "list[type[pl.DataType]]":
        return list(map(type, self._data.dtypes))

    @lazy
    def _is_uniform(self) -> bool:
        return bool(self._types) and self._types.count(self._types[0]) == len(self._types)

    def expect_all(self) -> None:
        is_stacked = len(self.names) >= thresholds.WIDE_FRAME and self.rows <= thresholds.MOST_STACKED_ROWS
        # One null would turn all columns of integers into floats.
        self.is_one_block = is_stacked and self._is_uniform and self._types[0].is_float()

    def numbers(self) -> list[bool]:
        if self._is_uniform:
            return [self._types[0].is_numeric()] * len(self._types)
        return list(map({each: each.is_numeric() for each in set(self._types)}.__getitem__, self._types))

    def _wide(self, names: Sequence[str], places: Sequence[int]) -> list[Column] | None:
        if self._is_uniform:
            runs = [len(names)]
        else:
            runs = [len(list(run)) for _, run in itertools.groupby(map(self._types.__getitem__, places))]
        bounds = list(itertools.pairwise([0, *itertools.accumulate(runs)]))
        kinds = [self._types[places[start]] for start, _ in bounds]
        if not all(map(is_plain_polars, kinds)):
            return None
        if self.rows > thresholds.MOST_STACKED_ROWS or 4 * len(runs) > len(names):
            return list(map(self._in_place, names))
        columns = []
        for kind, (start, end) in zip(kinds, bounds, strict=True):
            values = self._as_matrix(names[start:end], places[start:end])
            if kind.is_integer() and values.dtype.kind == "f":  # for the nulls, and it may have lost digits
                return None
            columns.append(_wide_column(values, names[start:end]))
        return columns

    def _in_place(self, name: str) -> Column:
        """For plain numbers, without the checks that a column of unknown type takes."""
        try:
            return Column(name, self._data.get_column(name).to_numpy(allow_copy=False))
        except RuntimeError:  # it has nulls or several chunks
            return self._column(name)

    def _as_matrix(self, names: Sequence[str], places: Sequence[int]) -> np.ndarray:
        """Selecting most of a frame's columns takes longer than converting the others too."""
        is_most = self.is_one_block or 8 * len(places) > 7 * len(self.names)
        if isinstance(places, range) and is_most and self._is_uniform:
            return self._matrix[:, places.start : places.stop]
        return self._data[list(names)].to_numpy()

    @lazy
    def _matrix(self) -> np.ndarray:
        return self._data.to_numpy()


class ArrowFrame(Frame):
    """A table. Dictionaries of the `encoded_here` columns were made in reading it, and declare no order."""

    library = ARROW

    def __init__(
        self, data: "pa.Table", na_values: NaValues = NO_CODES, encoded_here: Collection[str] = ()
    ) -> None:
        super().__init__(data.column_names, len(data), na_values)
        self._data = data
        self._encoded_here = encoded_here

    def _column(self, name: str) -> Column:
        return from_arrow(self._data.column(name), name, name not in self._encoded_here)

    def numbers(self) -> list[bool]:
        from pyarrow.types import is_floating, is_integer

        return [is_floating(each) or is_integer(each) for each in self._data.schema.types]

    def _wide(self, names: Sequence[str], places: Sequence[int]) -> list[Column] | None:
        import pyarrow as pa

        if not 0 < self.rows <= thresholds.MOST_STACKED_ROWS:
            return None
        chosen = self._data.select(places)
        types = chosen.schema.types
        if types[0] not in (pa.float64(), pa.float32(), pa.int64(), pa.int32()):
            return None
        if len({each.id for each in types}) > 1:
            return None
        (batch,) = chosen.combine_chunks().to_batches()
        are_floats = pa.types.is_floating(types[0])
        if not are_floats and any(column.null_count for column in batch.columns):
            return None
        return [_wide_column(batch.to_tensor(null_to_nan=are_floats, row_major=False).to_numpy(), names)]


class MappingFrame(Frame):
    """A dict of columns, where one value stands for all rows. Only the `wanted` must be of one length."""

    def __init__(
        self, data: Mapping[UserData, UserData], wanted: Collection[str], na_values: NaValues
    ) -> None:
        self._named = named = {str(label): values for label, values in data.items()}
        named.update({name: named[name].compute() for name in wanted if is_dask(named.get(name))})
        used = {name: named[name] for name in wanted if name in named} or named
        rows = next((len(values) for values in used.values() if not _is_scalar(values)), 1)
        super().__init__(list(named) if len(named) == len(data) else list(map(str, data)), rows, na_values)
        self.index = common_index(used) if wanted else None

    def _values(self, name: str) -> UserData:
        values = self._named[name]
        return [values] * self.rows if _is_scalar(values) else values

    def numbers(self) -> list[bool]:
        return [type(each) is np.ndarray and each.dtype.kind in "fiu" for each in self._named.values()]

    def _wide(self, names: Sequence[str], places: Sequence[int]) -> list[Column] | None:
        arrays = [self._named[name] for name in names]
        if self.rows > thresholds.MOST_STACKED_ROWS or set(map(type, arrays)) != {np.ndarray}:
            return None
        (shape, dtype), *others = {(each.shape, each.dtype) for each in arrays}
        alike = not others and shape == (self.rows,) and _is_plain_number(dtype)
        return [_wide_column(np.array(arrays).T, names)] if alike else None


def _is_scalar(value: object) -> bool:
    if type(value) is np.ndarray:
        return not value.ndim
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def as_frame(data: UserData, wanted: Collection[str] = (), na_values: NaValues = NO_CODES) -> Frame:
    """`wanted` names the columns that will be read, if that is known."""
    if isinstance(data, dict):
        return MappingFrame(data, wanted, na_values)
    if is_instance(data, "polars", "DataFrame"):
        return PolarsFrame(data, na_values)
    if is_instance(data, "pandas", "DataFrame"):
        return PandasFrame(data, na_values)
    if is_instance(data, "pyarrow", "Table"):
        return ArrowFrame(data, na_values)
    if is_instance(data, "polars", "LazyFrame"):
        known = data.collect_schema().names()
        if lacking := set(wanted).difference(known):
            raise ValueError(unknown("column", min(lacking), known))
        return PolarsFrame(data.select(list(wanted) or known).collect(), na_values)
    if is_instance(data, "xarray", "Dataset", "DataArray"):
        return MappingFrame(_variables(data, wanted), wanted, na_values)
    if isinstance(data, Mapping):
        return MappingFrame(data, wanted, na_values)
    if is_frame(data):
        return MappingFrame({name: data[name] for name in data.dtype.names}, wanted, na_values)
    raise TypeError(
        f"data must be a pandas, polars, Arrow or Dask frame, a dict of arrays or a path, "
        f"not {type(data).__name__}"
    )


def _variables(cube: "xr.Dataset | xr.DataArray", wanted: Collection[str]) -> "dict[str, xr.DataArray]":
    """An xarray object's variables, and any wanted parts of its dates, named "time.month" or "month"."""
    found = {str(name): cube[name] for name in (*cube.coords, *cube.dims, *getattr(cube, "data_vars", ()))}
    for name in set(wanted) - set(found):
        for spelling in [name, *(f"{dimension}.{name}" for dimension in cube.dims)]:
            with contextlib.suppress(KeyError, AttributeError):
                found.setdefault(name, cube[spelling])
    return found


def is_eager(data: UserData) -> bool:
    """Whether this is a pandas, polars or Arrow frame in memory."""
    return (
        is_instance(data, "polars", "DataFrame")
        or is_instance(data, "pandas", "DataFrame")
        or is_instance(data, "pyarrow", "Table")
    )


def is_frame(data: UserData) -> bool:
    """Whether this has named columns, in memory or in an Arrow stream."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if isinstance(data, dict) or is_eager(data) or is_instance(data, "polars", "LazyFrame"):
        return True
    is_column = hasattr(data, "dtype") or is_instance(data, "pyarrow", "ChunkedArray")
    return isinstance(data, Mapping) or (hasattr(data, "__arrow_c_stream__") and not is_column)


def is_row(data: UserData, names: Iterable[str]) -> bool:
    """Whether this is one row of a pandas frame that has these columns."""
    return (
        is_instance(data, "pandas", "Series")
        and data.index.dtype.kind == "O"
        and set(names) <= set(data.index)
    )


def repeatable(data: UserData) -> UserData:
    """An Arrow stream may be good for one reading only, so it becomes a table. All else stays as it is."""
    if not hasattr(type(data), "__arrow_c_stream__") or is_eager(data) or not is_frame(data):
        return data
    if is_instance(data, "polars", "LazyFrame"):
        return data
    import pyarrow as pa

    return pa.table(data)
