"""xarray input: a fit for every cell, along one named dimension or several."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastreg.data import model_calendars
from fastreg.data.adapters import ZONE, UserData, as_column, is_instance
from fastreg.data.calendar_parts import calendar_part, split_part
from fastreg.data.coordinates import Coordinates
from fastreg.data.frame import RESPONSES
from fastreg.data.layout import AxisLike
from fastreg.data.source import Axis
from fastreg.errors import listing, unknown
from fastreg.files import MISSING_WORDS

if TYPE_CHECKING:
    import xarray as xr

Sizes = Mapping[Hashable, int]


def is_cube(data: UserData) -> bool:
    return is_instance(data, "xarray", "DataArray", "Dataset")


def variable_of(holder: "xr.Dataset | xr.DataArray", name: str) -> "xr.DataArray":
    try:
        return holder[name]
    except (KeyError, AttributeError):
        if found := split_part(name):
            return _calendar_part(name, found[0], variable_of(holder, found[1]))
        known = dict.fromkeys([*holder.dims, *holder.coords, *getattr(holder, "data_vars", ())])
        known.pop(RESPONSES, None)
        raise ValueError(unknown("variable or coordinate", name, known)) from None


def stored_name(holder: "xr.Dataset | xr.DataArray", name: str) -> str:
    """For a calendar part, the name of its times."""
    found = split_part(name)
    return found[1] if found and name not in (*holder.coords, *getattr(holder, "data_vars", ())) else name


def lists_variables(holder: "xr.Dataset | xr.DataArray", value: UserData) -> bool:
    """Whether this is a list of variables or their names, and not one of labels for the rows."""
    if not (isinstance(value, list | tuple) and value):
        return False
    names = {*holder.coords, *getattr(holder, "data_vars", ())}
    return all(
        is_cube(each) or (isinstance(each, str) and (each.partition(".")[0] in names or split_part(each)))
        for each in value
    )


def _calendar_part(name: str, part: str, variable: "xr.DataArray") -> "xr.DataArray":
    if variable.ndim != 1:
        raise ValueError(f"{name} needs times along one dimension, but they have {variable.dims}")
    times = as_column(variable, str(variable.name)).decoded()
    column = calendar_part(name, part, times, times.zone)
    values = (
        model_calendars.texts_of(np.ma.filled(column.values), column.zone) if column.zone else column.values
    )
    return variable.copy(data=values).drop_attrs(deep=False).rename(name)


def spread(variable: "xr.DataArray", rows: Sizes, cells: Sizes) -> "xr.DataArray":
    """With the rows' dimensions first, then all the cells' if it has any, then any other, as a view."""
    wanted = {**rows, **cells} if cells.keys() & set(variable.dims) else rows
    if lacking := {name: size for name, size in wanted.items() if name not in variable.dims}:
        if zone := getattr(variable.dtype, "tz", None):  # which only a variable of one dimension can have
            variable = variable.copy(data=variable.to_index().tz_convert(None)).assign_attrs({ZONE: zone})
        variable = variable.drop_vars(list(lacking), errors="ignore").expand_dims(lacking)
    return variable.transpose(*wanted, ...)


class Cube:
    """The responses, with the `row_dims` first, and the object in which names are looked up.

    `terms` has the dimensions of each predictor, which show those of the rows unless `axis` names them. So do
    the `keys`. Any further dimension of the `others` is one of cells too.
    """

    def __init__(
        self,
        responses: "xr.DataArray",
        holder: "xr.Dataset | xr.DataArray",
        terms: Sequence[Collection[Hashable]],
        axis: AxisLike,
        keys: Sequence[UserData] = (),
        others: "Sequence[xr.DataArray]" = (),
    ) -> None:
        self._holder = holder
        self._given_dims = responses.dims
        labelled_keys = [each for key in keys if is_cube(each := self.looked_up(key))]
        self.row_dims = _dimensions_of_rows(responses, terms, [each.dims for each in labelled_keys], axis)
        for other in others:
            if new := {name: size for name, size in other.sizes.items() if name not in responses.dims}:
                coords = {name: each for name, each in other.coords.items() if set(each.dims) & new.keys()}
                responses = responses.drop_vars([*new, *coords], errors="ignore")
                responses = responses.expand_dims(new, range(-len(new), 0)).assign_coords(
                    other.coords.to_dataset().drop_vars(set(other.coords) - set(coords)).coords
                )
        self.responses = responses.transpose(*self.row_dims, ...)
        self.cell_dims = self.responses.dims[len(self.row_dims) :]
        for key in labelled_keys:
            self._check_shared(key, "groups, clusters and times are shared by all cells")

    def _check_shared(self, variable: "xr.DataArray", rule: str) -> None:
        if along := [name for name in self.cell_dims if name in variable.dims]:
            raise ValueError(
                f"{variable.name or 'an argument'!r} differs along {listing(along)}, but {rule}; "
                "add that dimension to axis=, or select from the cells"
            )

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(Axis(str(name), plain_labels(self.responses[name])) for name in self.cell_dims)

    @property
    def coords(self) -> Coordinates:
        return Coordinates.of(self.responses, self.row_dims)

    def looked_up(self, value: UserData) -> UserData:
        return variable_of(self._holder, value) if isinstance(value, str) else value

    def without_borrowed_name(self, value: UserData) -> UserData:
        """`np.cos(lat)` is still named "lat", and in new data that variable would be taken for it."""
        holder = self._holder
        if not is_instance(value, "xarray", "DataArray"):
            return value
        if value.name not in (*holder.coords, *getattr(holder, "data_vars", ())):
            return value
        own, named = value.variable, holder[value.name].variable
        is_same = own.data is named.data if own.chunks or named.chunks else own.equals(named)
        return value if is_same else value.rename(None)

    def arranged(self, value: UserData, lists_predictors: bool = False) -> UserData:
        """Names and labelled values with the responses' dimensions, in their order, or with the rows' alone.

        A plain array counts as labelled if it has the axes that the responses came with.
        """
        if lists_variables(self._holder, value):
            return [self.arranged(each) for each in value]
        if is_instance(value, "xarray", "Dataset"):
            value = dict(value.data_vars)
        if isinstance(value, dict):
            return {name: self.arranged(each) for name, each in value.items()}
        value = self._labelled(self.looked_up(value), lists_predictors)
        if not is_cube(value):
            return value
        self._check_aligned(value)
        if _holds_words(value):
            self._check_shared(value, "text is shared by all cells, unlike the booleans from comparing it")
        sizes = self.responses.sizes
        return spread(
            value, *({name: sizes[name] for name in dims} for dims in (self.row_dims, self.cell_dims))
        )

    def _labelled(self, value: UserData, lists_predictors: bool) -> UserData:
        count = len(self._given_dims)
        if is_cube(value) or is_instance(value, "pandas", "DataFrame") or count == 1:
            return value
        if getattr(value, "ndim", 0) != count + lists_predictors:
            return value
        import xarray as xr

        labelled = xr.DataArray(value, dims=[*self._given_dims, *["(predictors)"] * lists_predictors])
        labelled.name = None  # and not Dask's token
        return labelled.squeeze([name for name in self._given_dims if labelled.sizes[name] == 1])

    def _check_aligned(self, variable: "xr.DataArray") -> None:
        responses = self.responses
        for name in set(variable.dims) & set(responses.dims):
            own, known = (each.indexes.get(name) for each in (variable, responses))
            if variable.sizes[name] != responses.sizes[name] or not (
                own is None or known is None or own.equals(known)
            ):
                raise ValueError(
                    f"{variable.name or 'an argument'!r} and the responses differ along {name!r}; "
                    "align them first, as xarray.align does"
                )


def _holds_words(variable: "xr.DataArray") -> bool:
    """Whether it starts with text that spells no number or date."""
    if variable.dtype.kind not in "OUT" or not variable.size:
        return False
    first = variable[(0,) * variable.ndim].values.item()
    return isinstance(first, str) and first.isalpha() and first not in MISSING_WORDS


def plain_labels(coordinate: "xr.DataArray") -> np.ndarray:
    values = coordinate.values
    if values.dtype == object:
        return np.vectorize(str, [str])(values)
    return values.astype(values.dtype.newbyteorder("="))


def _dimensions_of_rows(
    cube: "xr.DataArray",
    terms: Sequence[Collection[Hashable]],
    keys: Sequence[Collection[Hashable]],
    axis: AxisLike,
) -> tuple[str, ...]:
    if axis is not None:
        names = tuple(_dimension(cube, each) for each in (axis if isinstance(axis, list | tuple) else [axis]))
        if not 0 < len(names) == len(set(names)):
            raise ValueError(f"axis={axis!r} must list some dimensions, each once")
        return names
    for found in (
        cube.dims,
        [name for name in cube.dims if any(name in each for each in terms)],
        [name for name in cube.dims if all(name in each for each in terms if each)],
        [name for name in cube.dims if any(name in each for each in keys)],
    ):
        if len(found) == 1:
            return (str(found[0]),)
    raise ValueError(
        f"the predictors do not run along just one of the dimensions {listing(cube.dims)}; "
        "name that of the rows, as in axis='time', or several, as in axis=['lat', 'lon']"
    )


def _dimension(cube: "xr.DataArray", axis: object) -> str:
    if isinstance(axis, int | np.integer) and -cube.ndim <= axis < cube.ndim:
        return str(cube.dims[axis])
    if axis not in cube.dims:
        raise ValueError(unknown("dimension", axis, cube.dims))
    return str(axis)
