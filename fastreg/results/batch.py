"""`Batch`: the shape of a set of fits, and the labels along its axes."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fastreg.data.adapters import UserData, is_instance
from fastreg.data.alignment import only_counts
from fastreg.data.coordinates import Coordinates
from fastreg.data.frame import PANDAS
from fastreg.data.source import Axis
from fastreg.errors import unknown
from fastreg.lazy import lazy
from fastreg.results.axes import Groups, LabelColumns, Windows

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(eq=False)
class Batch:
    """A leading axis of groups or windows, if any, then the axes of the responses."""

    leading: Groups = Groups()
    response: str = "y"  # the name of the only one, or of the array that holds them
    axes: tuple[Axis, ...] = ()
    coords: Coordinates | None = None  # for xarray input
    library: str = PANDAS  # in which tables come
    chosen: tuple[str, ...] = ()  # the selections that led here, in words

    @lazy
    def response_shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @lazy
    def shape(self) -> tuple[int, ...]:
        return self.leading.shape + self.response_shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def n_responses(self) -> int:
        return math.prod(self.response_shape)

    @property
    def groups(self) -> np.ndarray | None:
        labels = self.leading.labels
        return None if labels is None else labels.to_numpy().copy()

    @property
    def responses(self) -> list:
        if len(self.axes) > 1:
            return [axis.labels.copy() for axis in self.axes]
        return self.axes[0].labels.tolist() if self.axes else [self.response]

    @property
    def window_ends(self) -> np.ndarray | None:
        return self.leading.rows.copy() if isinstance(self.leading, Windows) else None

    @property
    def response_names(self) -> np.ndarray | None:
        """If the responses are named columns."""
        return self.left_side if len(self.axes) == 1 and self._names_responses else None

    @property
    def left_side(self) -> np.ndarray:
        """The responses as a formula would name them. Each has all the cells of any further axes."""
        return self.axes[0].labels if self._names_responses else np.array([self.response])

    @property
    def _names_responses(self) -> bool:
        return bool(self.axes) and self.axes[0].name == "response" and self.axes[0].labels.dtype.kind == "U"

    def shaped(self, flat: np.ndarray) -> np.ndarray:
        """An array with one row for each fit, in the batch's shape."""
        return flat.reshape(self.shape + flat.shape[1:]) if self.shape else flat[0]

    def response_columns(self, responses: np.ndarray) -> LabelColumns:
        import pyarrow as pa

        places = np.unravel_index(responses, self.response_shape) if self.axes else ()
        return {
            name: pa.array(labels).take(own)
            for axis, own in zip(self.axes, places, strict=True)
            for name, labels in self.levels_of(axis).items()
        }

    def levels_of(self, axis: Axis) -> dict[str, np.ndarray]:
        """An axis's labels, or those of each level if it is stacked."""
        return (self.coords and self.coords.levels_of(axis.name)) or {axis.name: axis.labels}

    def columns(self, fits: np.ndarray) -> "list[tuple[str, np.ndarray | pa.Array]]":
        """All that names some fits."""
        positions, responses = np.divmod(fits, max(self.n_responses, 1))
        return [*self.leading.columns(positions).items(), *self.response_columns(responses).items()]

    def names(self, fits: np.ndarray) -> list[str]:
        """A few fits' labels, in words."""
        import pyarrow as pa

        columns = [pa.array(each) if isinstance(each, np.ndarray) else each for _, each in self.columns(fits)]
        return [", ".join(map(str, row)) for row in zip(*(each.to_pylist() for each in columns), strict=True)]

    def at_position(self, position: int) -> "Batch":
        """The responses of one group or window."""
        words = [
            f"{name} = {column[0]}" for name, column in self.leading.columns(np.array([position])).items()
        ]
        return replace(self, leading=self.leading.selected(position), chosen=(*self.chosen, *words))

    def first_labels(self) -> list:
        """What selects each place of the first axis."""
        if self.leading.overlaps:
            return list(range(self.shape[0]))
        if self.leading.labels is not None:
            return self.leading.labels.tolist()
        labels = self.axes[0].labels
        return list(labels) if labels.dtype.kind in "mM" else labels.tolist()

    def find(self, axis: int, label: UserData) -> int:
        """A label's place along an axis of the batch."""
        if axis < len(self.leading.shape):
            return self.leading.find(label)
        own = self.axes[axis - len(self.leading.shape)]
        name, labels = own.name, own.labels
        wanted = label
        if labels.dtype.kind == "M":
            try:
                wanted = np.datetime64(label)
            except ValueError:
                raise KeyError(f"{name!r} is selected by a time, not by {label!r:.60}") from None
        places = np.flatnonzero(labels == wanted if np.ndim(wanted) == 0 else False)
        if not len(places):
            raise KeyError(unknown(name, label, labels[:2000].tolist()))
        return int(places[0])

    def find_all(self, axis: int, wanted: np.ndarray) -> np.ndarray:
        """As `find`, for many."""
        if not len(wanted):
            return np.zeros(0, np.int64)
        if axis < len(self.leading.shape):
            return self.leading.find_all(wanted)
        import pandas as pd

        labels = pd.Index(self.axes[axis - len(self.leading.shape)].labels)
        firsts = np.flatnonzero(~labels.duplicated())
        places = np.append(firsts, -1)[labels[firsts].get_indexer(wanted)]
        for lost in np.flatnonzero(places < 0):  # it is spelled in another type, or else refused here
            places[lost] = self.find(axis, wanted[lost])
        return places

    def check_labels(self, what: str, values: UserData, axes: int) -> None:
        """Values are matched by position, so any labels that they have must be the batch's.

        Their last axis is the last of the batch's first so many.
        """
        indexes = values.axes if is_instance(values, "pandas", "Series", "DataFrame") else []
        if is_instance(values, "xarray", "DataArray"):
            indexes = [values.get_index(name) for name in values.dims]
        if not indexes:
            return
        leading = [None if self.leading.overlaps else self.groups] if self.leading.shape else []
        known = [*leading, *(axis.labels for axis in self.axes)][:axes]
        for index, labels in zip(reversed(indexes), reversed(known), strict=False):
            if labels is not None and not only_counts(index) and not index.equals(type(index)(list(labels))):
                raise ValueError(
                    f"the labels of {what} are not the fit's, in its order; reindex it, or pass a plain array"
                )

    def take_responses(self, axis: int, places: np.ndarray) -> tuple["Batch", np.ndarray]:
        """The batch at some places of an axis of responses, and which responses those are."""
        own = axis - len(self.leading.shape)
        name, labels = self.axes[own].name, self.axes[own].labels
        axes = (*self.axes[:own], Axis(name, labels[places]), *self.axes[own + 1 :])
        coords = self.coords and self.coords.take(name, places)
        responses = np.arange(self.n_responses).reshape(self.response_shape).take(places, own)
        return replace(self, axes=axes, coords=coords), responses.ravel()

    def at_response(self, axis: int, place: int) -> tuple["Batch", np.ndarray]:
        """As `take_responses` for one place, and without that axis."""
        own = axis - len(self.leading.shape)
        batch, responses = self.take_responses(axis, np.array([place]))
        name, (label,) = batch.axes[own].name, batch.axes[own].labels
        coords = self.coords and self.coords.take(name, int(place))
        batch = replace(batch, axes=self.axes[:own] + self.axes[own + 1 :], coords=coords)
        if name != "response":
            return replace(batch, chosen=(*self.chosen, f"{name} = {label}")), responses
        response = str(label) if isinstance(label, str) else f"{self.response}[{label}]"
        return replace(batch, response=response), responses
