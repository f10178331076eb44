"""Arguments that are given as values, and not as column names, gathered into one `Source`."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from fastreg import limits
from fastreg.data.adapters import UserData, as_column, is_dask, is_instance
from fastreg.data.alignment import common_index, row_labels
from fastreg.data.column import Column
from fastreg.data.frame import PANDAS, POLARS, PREDICTORS, Frame
from fastreg.data.layout import AxisLike, Layout
from fastreg.data.libraries import as_frame, is_frame, repeatable
from fastreg.data.source import Axis, Source
from fastreg.errors import unknown
from fastreg.files import Role
from fastreg.na_values import NO_CODES, NaValues

_NAMED = {
    "pandas": ("Series", "Index"),
    "polars": ("Series",),
    "xarray": ("DataArray",),
    "dask.dataframe": ("Series",),
}


def name_of(values: UserData) -> str | None:
    if values is None or type(values) is np.ndarray:
        return None
    named = any(is_instance(values, library, *classes) for library, classes in _NAMED.items())
    return str(values.name) if named and values.name not in (None, "") else None


def _is_table(values: UserData) -> bool:
    return is_frame(values) or is_instance(values, "dask.dataframe", "DataFrame")


def member_names(columns: Sequence[Column]) -> list[str]:
    return [name for column in columns for name in (column.names if _has_members(column) else [column.name])]


def _has_members(column: Column) -> bool:
    return len(column.shape) > 1 and column.first_cell is None


class Arrays:
    """Collects a call's arrays under names. Each is kept with its rows along the first axis."""

    def __init__(self, na_values: NaValues, looked_up: Collection[str] = ()) -> None:
        self.columns: dict[str, list[Column]] = {}
        self.layout = Layout()
        self.own: list[str] = []  # the names that have a value for each cell
        self.is_flat = False  # the predictors came as an array with no axis but the rows'
        self._na_values = na_values
        self._looked_up = looked_up  # options that were given by name, and so are any column of that name
        self._labelled: dict[str, UserData] = {}  # the arguments whose row labels must agree
        self._library: str | None = None

    def _column(self, values: UserData, default: str, argument: str | None = None) -> Column:
        if isinstance(values, str):
            raise TypeError(
                f"{default}={values!r} names a column, which needs a formula; with arrays, pass the values"
            )
        if type(values) is not np.ndarray:
            self._labelled[argument or default] = values
        name = name_of(values) or default
        if is_dask(values):
            from fastreg.data.dask_source import dask_column

            return dask_column(values, name)
        if len(self.layout.row_axes) > 1:
            values = self.layout.flat_labels(values, default)
        column = as_column(values, name, () if self._na_values is NO_CODES else self._na_values.words(name))
        if getattr(column.values, "ndim", 1) == 0:
            raise ValueError(f"{default} must be an array with a value for each row, not one value")
        return column

    def _table_columns(self, table: UserData, argument: str, wanted: Sequence[str] = ()) -> list[Column]:
        """A frame's columns. Some may come as one wide column, unless they are `wanted` by name."""
        if isinstance(table, dict) or is_dask(table):
            labels = {str(label): label for label in (table if isinstance(table, dict) else table.columns)}
            if is_dask(table) or any(map(is_dask, table.values())):
                names = wanted or labels
                return [
                    self._column(table[labels[name]], name, f"{argument}[{name}]")._replace(name=name)
                    for name in names
                ]
            self._labelled |= {
                f"{argument}[{name}]": table[labels[name]] for name in wanted or labels if name in labels
            }
        table = repeatable(table)
        self._labelled[argument] = table
        frame = as_frame(table, wanted, self._na_values)
        self._library = self._library or frame.library
        return [frame[name] for name in wanted] if wanted else frame.take(frame.names)

    def add_responses(self, name: str, y: UserData, axis: AxisLike = None) -> tuple[Axis, ...]:
        """Returns the responses' axes, other than that of the rows."""
        if _is_table(y):
            if axis not in (None, 0, -2):
                raise ValueError(f"axis={axis!r} does not apply to a frame, whose rows are the first axis")
            self.columns[name] = self._table_columns(y, "y")
            if not self.columns[name]:
                raise ValueError("y has no columns")
            labels = np.array(member_names(self.columns[name]))
            self.layout = Layout((0,), (self.rows,), labels.shape)
            return (Axis("response", labels),)
        if is_instance(y, "polars", "Series"):
            self._library = POLARS
        column = self._column(y, "y")
        self.layout = Layout.of(column.shape, axis)
        if self.layout.row_axes != (0,):
            column = column._replace(values=self.layout.rows_first(column.values))
        if self.layout.row_axes == (1,) and isinstance(y, (list, tuple)) and row_labels(y[0]) is not None:
            self._labelled |= {f"y[{place}]": each for place, each in enumerate(y)}
        self.columns[name] = [column]
        return self.axes

    @property
    def axes(self) -> tuple[Axis, ...]:
        """Those of the cells, named by their places."""
        if not (cells := self.layout.cells):
            return ()
        rows = self.layout.row_axes
        places = [place for place in range(len(rows) + len(cells)) if place not in rows]
        return tuple(
            Axis("response" if len(cells) == 1 else f"dim_{place}", size)
            for place, size in zip(places, cells, strict=True)
        )

    def add_predictors(self, x: UserData, wanted: Sequence[str] = ()) -> list[str]:
        """Returns their names. From a frame, only those are taken that are `wanted`, if any are."""
        if isinstance(x, dict) and any(getattr(each, "ndim", 1) > 1 for each in x.values()):
            named = {str(label): values for label, values in x.items()}
            if lacking := set(wanted).difference(named):
                raise ValueError(unknown("predictor", min(lacking), named))
            given = [
                self._column(named[name], name, f"x[{name}]")._replace(name=name) for name in wanted or named
            ]
            columns = [self.layout.arranged(each, each.name, math.prod(each.shape[1:]) > 1) for each in given]
        elif _is_table(x):
            columns = self._table_columns(x, "x", wanted)
        else:
            column = self._column(x, "x")
            self.is_flat = len(column.shape) <= len(self.layout.row_axes)
            columns = self.layout.predictors(column)
        if columns:
            self.columns[PREDICTORS] = columns
        self.own += [column.name for column in columns if column.first_cell is not None]
        names = member_names(columns)
        limits.check_terms(len(names))
        return names

    def rename_predictors(self, names: Sequence[str]) -> None:
        """Give the predictors a model's names, by position."""
        left = iter(names)
        for place, column in enumerate(self.columns.get(PREDICTORS, ())):
            own = [next(left) for _ in member_names([column])]
            self.columns[PREDICTORS][place] = (
                column._replace(names=own) if _has_members(column) else column._replace(name=own[0])
            )

    def add(self, argument: str, values: UserData, name: str | None = None) -> str | None:
        """One column, such as the weights. Returns the name that it goes by."""
        if values is None:
            return None
        column = self.layout.arranged(self._column(values, argument), argument)
        return self._add_named(column._replace(name=name or name_of(values) or argument))

    def add_as(self, name: str, values: UserData, shown: str) -> None:
        """One column or wide column, which messages and `na_values` know as `shown`."""
        self._keep(name, self.layout.arranged(self._column(values, shown)._replace(name=shown), shown))

    def _keep(self, name: str, column: Column) -> None:
        self.columns[name] = [column]
        self.own += [name] if column.is_own else []

    def _add_named(self, column: Column) -> str:
        name = column.name
        if name in self._looked_up and name in self.columns:
            return name
        while name in self.columns:  # a key may share a predictor's name and not its values
            name += "_"
        self._keep(name, column)
        return name

    def add_keys(self, by: UserData, names: Sequence[str] = (), argument: str = "by") -> list[str]:
        """Returns their names. They take a model's `names` by position, unless they have those already."""
        keys = self._keys(by, argument)
        if len(self.layout.row_axes) > 1:
            keys = [self.layout.arranged(key, argument) for key in keys]
        if len(keys) != len(names):
            return [self._add_named(key) for key in keys]
        if {key.name for key in keys} != set(names):
            keys = [key._replace(name=name) for key, name in zip(keys, names, strict=True)]
        self.columns |= {key.name: [key] for key in keys}
        return list(names)

    def _keys(self, by: UserData, argument: str) -> list[Column]:
        """One key or several: in a frame, a list, the columns of a matrix, or a tuple for each row."""
        if by is None:
            return []
        if _is_table(by):
            by = repeatable(by)
            names = list(map(str, by.columns)) if is_dask(by) else as_frame(by).names
            return self._table_columns(by, argument, names)
        stem = "group" if argument == "by" else argument
        listed = isinstance(by, list | tuple) and len(by) > 0
        is_matrix = isinstance(by, np.ndarray) and by.ndim == 2 and len(by) == self.rows
        if listed and len(by) == self.rows and all(isinstance(each, tuple) for each in by):
            by = list(zip(*by, strict=True))
        elif is_matrix and by.shape != self.layout.rows:
            by = list(by.T)
        elif not (listed and np.ndim(by[0]) and not isinstance(by[0], str | bytes)):
            return [self._column(by, argument if isinstance(by, str) else stem, argument)]
        keys = [
            self._column(each, f"{stem}{place + 1}", f"{argument}[{place}]") for place, each in enumerate(by)
        ]
        if len({key.name for key in keys}) < len(keys):
            keys = [key._replace(name=f"{stem}{place + 1}") for place, key in enumerate(keys)]
        return keys

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values()))[0].values)

    def check_na_names(self) -> None:
        if not self._na_values.by_column:
            return
        known = [
            name for columns in self.columns.values() for each in columns for name in (each.name, *each.names)
        ]
        if lacking := set(self._na_values.by_column).difference(known):
            raise ValueError("na_values names an " + unknown("column", min(lacking), known))

    def source(self, splits_cells: bool = True) -> Source:
        """With `splits_cells`, lazy arrays may be read a block of cells at a time."""
        first, *others = (column for columns in self.columns.values() for column in columns)
        for column in others:
            if len(column.values) != len(first.values):
                raise ValueError(
                    f"{first.name!r} has {len(first.values):,} rows but {column.name!r} has "
                    f"{len(column.values):,}; rows run along the first axis, or along axis= for y"
                )
        index = common_index(self._labelled) if self._labelled else None
        if any(is_dask(column.values) for column in (first, *others)):
            source = self._dask_source(splits_cells)
        else:
            frame = Frame.of(self.columns, self.rows, self._na_values)
            frame.index = index
            source = Source(frame, self._na_values)
        source.select(dict.fromkeys(self.columns, Role.TERM))
        source.library = self._library or PANDAS
        return source

    def _dask_source(self, splits_cells: bool) -> Source:
        from fastreg.data.dask_source import ROW_LABELS, DaskSource, dask_column

        lazy = {
            name: each
            for name, each in self._labelled.items()
            if is_instance(each, "dask.dataframe", "Series")
        }
        # Columns of one frame are one expression, and need no comparing.
        lazy = dict({each.index.optimize()._name: (name, each) for name, each in lazy.items()}.values())
        indexes = [(name, row_labels(each)) for name, each in self._labelled.items()]
        known = [
            Column(name, as_column(index, name).as_numpy() if index.dtype.kind == "M" else index.to_numpy())
            for name, index in indexes
            if index is not None
        ]
        if not lazy or len(lazy) + len(known) < 2:
            return DaskSource(self.columns, self._na_values, splits_cells)
        labels = [dask_column(each.index.to_series(), name) for name, each in lazy.items()]
        return DaskSource(self.columns | {ROW_LABELS: labels + known[:1]}, self._na_values, splits_cells)
