"""xarray input: a fit for every cell, along one named dimension."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastreg.data.adapters import UserData, as_column, is_instance
from fastreg.data.calendar_parts import calendar_part, split_part
from fastreg.data.source import Axis
from fastreg.errors import listing, unknown

if TYPE_CHECKING:
    import xarray as xr

Coordinates = dict[str, tuple[tuple[str, ...], np.ndarray]]  # each one's dimensions and values


def is_cube(data: UserData) -> bool:
    return is_instance(data, "xarray", "DataArray", "Dataset")


def variable_of(holder: "xr.Dataset | xr.DataArray", name: str) -> "xr.DataArray":
    try:
        return holder[name]
    except (KeyError, AttributeError):
        if found := split_part(name):
            return _calendar_part(name, found[0], variable_of(holder, found[1]))
        known = dict.fromkeys([*holder.dims, *holder.coords, *getattr(holder, "data_vars", ())])
        raise ValueError(unknown("variable or coordinate", name, known)) from None


def _calendar_part(name: str, part: str, variable: "xr.DataArray") -> "xr.DataArray":
    if variable.ndim != 1:
        raise ValueError(f"{name} needs times along one dimension, but they have {variable.dims}")
    times = as_column(variable, str(variable.name)).decoded()
    values = calendar_part(name, part, times, times.zone).values
    return variable.copy(data=values).drop_attrs(deep=False).rename(name)


class Cube:
    """The responses, with the dimension of the rows first, and the object in which names are looked up."""

    def __init__(
        self,
        responses: "xr.DataArray",
        holder: "xr.Dataset | xr.DataArray",
        predictors: "Sequence[xr.DataArray]",
        axis: int | str | None,
    ) -> None:
        self._dimension = _dimension_of_rows(responses, predictors, axis)
        self._holder = holder
        self.responses = responses.transpose(self._dimension, ...)

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(Axis(str(name), _plain(self.responses[name])) for name in self.responses.dims[1:])

    @property
    def coords(self) -> Coordinates:
        """Those of the cells, other than the axes."""
        return {
            str(name): (tuple(map(str, coord.dims)), _plain(coord))
            for name, coord in self.responses.coords.items()
            if self._dimension not in coord.dims and name not in self.responses.dims
        }

    def like_responses(self, variable: "xr.DataArray") -> "xr.DataArray":
        """A further variable of the formula's left side."""
        if set(variable.dims) == set(self.responses.dims):
            return variable.transpose(*self.responses.dims)
        return self.along_rows(variable)

    def along_rows(self, value: UserData) -> UserData:
        """A name or an xarray object as values that all cells share. Anything else passes through."""
        if isinstance(value, list) and value and all(map(self._is_variable, value)):
            return [self.along_rows(each) for each in value]
        if is_instance(value, "xarray", "Dataset"):
            return {name: self.along_rows(each) for name, each in value.data_vars.items()}
        if isinstance(value, dict):
            return {name: self.along_rows(each) for name, each in value.items()}
        value = variable_of(self._holder, value) if isinstance(value, str) else value
        if not is_cube(value):
            return value
        if self._dimension not in value.dims or set(value.dims) & set(self.responses.dims[1:]):
            raise ValueError(
                f"{value.name!r} must run along {self._dimension!r} and be shared by all cells, "
                f"but has dimensions {value.dims}"
            )
        return value.transpose(self._dimension, ...)

    def _is_variable(self, value: object) -> bool:
        names = [*self._holder.coords, *getattr(self._holder, "data_vars", ())]
        if not isinstance(value, str):
            return is_cube(value)
        return value.partition(".")[0] in names or split_part(value) is not None


def _plain(coordinate: "xr.DataArray") -> np.ndarray:
    values = coordinate.values
    if values.dtype == object:
        return np.vectorize(str, [str])(values)
    return values.astype(values.dtype.newbyteorder("="))


def _dimension_of_rows(
    cube: "xr.DataArray", predictors: "Sequence[xr.DataArray]", axis: int | str | None
) -> str:
    if isinstance(axis, int | np.integer) and -cube.ndim <= axis < cube.ndim:
        return str(cube.dims[axis])
    if axis is not None:
        if axis not in cube.dims:
            raise ValueError(unknown("dimension", axis, cube.dims))
        return str(axis)
    shared = [name for name in cube.dims if cube.ndim == 1 or any(name in each.dims for each in predictors)]
    if len(shared) != 1:
        raise ValueError(
            f"the predictors must run along just one of the dimensions {listing(cube.dims)}; "
            "for plain arrays, name it with axis="
        )
    return str(shared[0])
