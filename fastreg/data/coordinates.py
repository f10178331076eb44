"""`Coordinates`: the labels of an xarray input, kept so that results can have them too."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastreg.data.adapters import UserData

if TYPE_CHECKING:
    import xarray as xr


class Coordinate(NamedTuple):
    """As xarray takes one."""

    dims: tuple[str, ...]
    values: UserData  # an array of NumPy, pandas or Dask
    attrs: Mapping[str, object]


@dataclass(frozen=True)
class Coordinates:
    """Those of the rows and of the cells. A loaded fit needs no xarray to hold them."""

    variables: Mapping[str, Coordinate]
    stacked: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the levels of each such dimension
    rows: Mapping[str, int] = field(default_factory=dict)  # the sizes of their dimensions

    @classmethod
    def of(cls, cube: "xr.DataArray | xr.Dataset", rows: Sequence[str]) -> "Coordinates":
        stacked = {
            str(name): list(index.names)
            for name, index in cube.indexes.items()
            if name in cube.dims and index.nlevels > 1
        }
        variables = {
            str(name): Coordinate(tuple(map(str, each.dims)), _values_of(each, rows), dict(each.attrs))
            for name, each in cube.coords.variables.items()
            if name not in stacked
        }
        return cls(variables, stacked, {name: cube.sizes[name] for name in rows})

    def of_cells(self) -> "Coordinates":
        """Without those that run along the rows."""
        return self._only(lambda dims: self.rows.keys().isdisjoint(dims))

    def of_rows(self) -> "Coordinates":
        return self._only(lambda dims: bool(dims) and self.rows.keys() >= set(dims))

    def _only(self, is_kept: Callable[[tuple[str, ...]], bool]) -> "Coordinates":
        variables = {name: each for name, each in self.variables.items() if is_kept(each.dims)}
        stacked = {name: levels for name, levels in self.stacked.items() if is_kept((name,))}
        return replace(self, variables=variables, stacked=stacked)

    def levels_of(self, dimension: str) -> dict[str, np.ndarray]:
        """The labels of a stacked dimension, with objects as text. Any other dimension has none."""
        levels = {name: np.asarray(self.variables[name].values) for name in self.stacked.get(dimension, ())}
        return {name: each.astype(str) if each.dtype == object else each for name, each in levels.items()}

    def with_rows(self, other: "Coordinates") -> "Coordinates":
        """These cells, with the other's rows."""
        cells = self.of_cells()
        rows = other.of_rows()
        return Coordinates(
            {**cells.variables, **rows.variables}, {**cells.stacked, **rows.stacked}, rows.rows
        )

    def take(self, dimension: str, places: np.ndarray | int) -> "Coordinates":
        """One place leaves no such dimension."""
        is_dropped = isinstance(places, int)

        def taken(coordinate: Coordinate) -> Coordinate:
            dims, values, attrs = coordinate
            if dimension not in dims:
                return coordinate
            own = values[(slice(None),) * dims.index(dimension) + (places,)]
            if not is_dropped:
                return Coordinate(dims, own, attrs)
            left = tuple(name for name in dims if name != dimension)
            return Coordinate(left, own if left else np.asarray(own), attrs)

        variables = {name: taken(each) for name, each in self.variables.items()}
        stacked = {name: own for name, own in self.stacked.items() if name != dimension or not is_dropped}
        return replace(self, variables=variables, stacked=stacked)

    def to_xarray(self, rename: Callable[[str], str] = str) -> "xr.Coordinates":
        import xarray as xr

        variables = {
            rename(name): (tuple(map(rename, dims)), values, attrs)
            for name, (dims, values, attrs) in self.variables.items()
        }
        stacked = {rename(name): list(map(rename, levels)) for name, levels in self.stacked.items()}
        return xr.Dataset(coords=variables).set_index(stacked).coords


def _values_of(variable: "xr.Variable", rows: Sequence[str]) -> UserData:
    """A lazy one that runs along the rows may be as large as the cube, and stays lazy."""
    if not isinstance(variable.dtype, np.dtype):  # categories, intervals and times with a zone
        return variable.to_index()
    if variable.chunks and set(rows) & set(variable.dims):
        return variable.data
    return variable.values.astype(variable.dtype.newbyteorder("="))
