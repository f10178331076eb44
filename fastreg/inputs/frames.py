"""Data frames of any library, behind one small interface."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fastreg.errors import unknown
from fastreg.inputs.adapters import as_series, is_instance
from fastreg.inputs.series import Series

PANDAS, POLARS, ARROW = "pandas", "polars", "pyarrow"


class Frame:
    """Named columns of one length. `index` is a pandas index, if the frame had one."""

    def __init__(
        self,
        names: Iterable[Any],
        get: Callable[[Any], Any],
        rows: int,
        library: str = PANDAS,
        index: Any = None,
    ) -> None:
        self.labels = list(names)
        self.names = [str(label) for label in self.labels]
        self._label_of = dict(zip(self.names, self.labels, strict=True))
        self._get, self.rows, self.library, self.index = get, rows, library, index
        self._read: dict[str, Series] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._label_of or (self.index is not None and name in self.index.names)

    def __getitem__(self, name: str) -> Series:
        if name not in self._read:
            self._read[name] = self._series(name)
        return self._read[name]

    def _series(self, name: str) -> Series:
        if name not in self:
            raise ValueError(unknown("column", name, self.names))
        if name not in self._label_of:
            return as_series(self.index.get_level_values(name), name)
        if len(self._label_of) < len(self.names) and Counter(self.names)[name] > 1:
            raise ValueError(f"the data has more than one column named {name!r}; rename or drop the others")
        values = self._get(self._label_of[name])
        series = values if isinstance(values, Series) else as_series(values, name)
        if getattr(series.values, "ndim", 1) != 1:
            raise ValueError(
                f"column {name!r} must be one-dimensional, but its shape is {series.values.shape}"
            )
        if len(series.values) != self.rows:
            raise ValueError(
                f"column {name!r} has {len(series.values):,} rows, but the others have {self.rows:,}"
            )
        return series


def frame_of(columns: Iterable[Series], rows: int) -> Frame:
    named = {series.name: series for series in columns}
    return Frame(named, named.__getitem__, rows)


def is_row(data: Any, names: Iterable[str]) -> bool:
    """Whether this is one row of a pandas frame that has these columns."""
    return (
        is_instance(data, "pandas", "Series")
        and data.index.dtype.kind == "O"
        and set(names) <= set(data.index)
    )


def is_frame(data: Any) -> bool:
    return (
        isinstance(data, Mapping)
        or is_instance(data, "pandas", "DataFrame")
        or is_instance(data, "polars", "DataFrame", "LazyFrame")
        or is_instance(data, "pyarrow", "Table", "RecordBatch")
        or getattr(getattr(data, "dtype", None), "names", None) is not None
    )


def as_frame(data: Any, wanted: Iterable[str] | None = None) -> Frame:
    """`wanted` names the columns that will be read, if that is known."""
    if isinstance(data, Frame):
        return data
    wanted = list(wanted or ()) or None  # a model of no columns still needs the number of rows
    if is_instance(data, "xarray", "Dataset", "DataArray"):
        data = _coordinates(data, wanted or [])
    if is_instance(data, "polars", "LazyFrame"):
        names = data.collect_schema().names()
        for name in wanted or ():
            if name not in names:
                raise ValueError(unknown("column", name, names))
        data = data.select(names if wanted is None else list(wanted)).collect()
    if is_instance(data, "pandas", "DataFrame"):
        return Frame(data.columns, data.__getitem__, len(data), PANDAS, data.index)
    if is_instance(data, "polars", "DataFrame"):
        return Frame(data.columns, data.get_column, len(data), POLARS)
    if isinstance(data, Mapping):
        return _from_mapping(data, wanted)
    if getattr(getattr(data, "dtype", None), "names", None):
        return Frame(data.dtype.names, data.__getitem__, len(data))
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):  # which a lone column has
        import pyarrow as pa

        table = data if isinstance(data, pa.Table) else pa.table(data)
        return Frame(table.column_names, table.column, len(table), ARROW)
    raise TypeError(
        "data must be a pandas, polars, Arrow or Dask frame, a dict of arrays or a path, "
        f"not {type(data).__name__}"
    )


def _coordinates(cube: Any, wanted: Iterable[str]) -> dict[str, Any]:
    """An xarray object's variables, and any wanted parts of its dates, named "time.month" or "month"."""
    found = {str(name): cube[name] for name in (*cube.coords, *cube.dims, *getattr(cube, "data_vars", ()))}
    for name in wanted:
        for spelling in [name, *(f"{dimension}.{name}" for dimension in cube.dims)] * (name not in found):
            with contextlib.suppress(KeyError, AttributeError):
                found.setdefault(name, cube[spelling])
    return found


def _from_mapping(data: Mapping[Any, Any], wanted: Iterable[str] | None) -> Frame:
    needed = None if wanted is None else set(wanted)
    used = {str(label): values for label, values in data.items() if needed is None or str(label) in needed}
    lengths = [len(values) for values in used.values() if not _is_scalar(values)]
    rows = lengths[0] if lengths else 1

    def get(label: Any) -> Any:
        return [data[label]] * rows if _is_scalar(data[label]) else data[label]

    return Frame(data, get, rows, PANDAS, common_index(used))


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def common_index(inputs: Mapping[str, Any]) -> Any:
    """The index that the pandas inputs share. Rows are matched by position, never aligned."""
    indexed = [
        (name, each.index)
        for name, each in inputs.items()
        if is_instance(each, "pandas", "Series", "DataFrame")
    ]
    for name, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise ValueError(
                f"{indexed[0][0]!r} and {name!r} have different pandas indexes; align them first, "
                "or pass .to_numpy() to match rows by position"
            )
    return indexed[0][1] if indexed else None
