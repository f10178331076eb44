"""`Batch`: the shape of a set of fits, and the labels along its axes."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fastreg.data.adapters import UserData
from fastreg.data.cube import Coordinates
from fastreg.data.frame import PANDAS
from fastreg.data.source import Axis
from fastreg.errors import unknown
from fastreg.lazy import lazy
from fastreg.results.axes import Groups, LabelColumns

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(eq=False)
class Batch:
    """A leading axis of groups or windows, if any, then the axes of the responses."""

    leading: Groups = Groups()
    response: str = "y"  # the name of the only one, or of the array that holds them
    axes: tuple[Axis, ...] = ()
    coords: Coordinates | None = None  # xarray's, other than the axes
    library: str = PANDAS  # in which tables come
    chosen: tuple[str, ...] = ()  # the selections that led here, in words

    @lazy
    def response_shape(self) -> tuple[int, ...]:
        return tuple(len(axis.labels) for axis in self.axes)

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
    def response_names(self) -> np.ndarray | None:
        """If the responses are named columns."""
        named = (
            len(self.axes) == 1 and self.axes[0].name == "response" and self.axes[0].labels.dtype.kind == "U"
        )
        return self.axes[0].labels if named else None

    def shaped(self, flat: np.ndarray) -> np.ndarray:
        """An array with one row for each fit, in the batch's shape."""
        return flat.reshape(self.shape + flat.shape[1:]) if self.shape else flat[0]

    def response_columns(self, responses: np.ndarray) -> LabelColumns:
        import pyarrow as pa

        places = np.unravel_index(responses, self.response_shape) if self.axes else ()
        return {
            axis.name: pa.array(axis.labels).take(own) for axis, own in zip(self.axes, places, strict=True)
        }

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

    def at_response(self, label: UserData) -> tuple["Batch", np.ndarray]:
        """The batch at a label of the first axis of responses, and which responses those are."""
        name, labels = self.axes[0]
        wanted = np.datetime64(label) if labels.dtype.kind == "M" else label
        places = np.flatnonzero(labels == wanted if np.ndim(wanted) == 0 else False)
        if not len(places):
            raise KeyError(unknown(name, label, labels[:2000].tolist()))
        place = int(places[0])
        coords = {
            key: (
                tuple(each for each in dims if each != name),
                values.take(place, dims.index(name)) if name in dims else values,
            )
            for key, (dims, values) in (self.coords or {}).items()
        }
        batch = replace(self, axes=self.axes[1:], coords=coords)
        if name != "response":
            batch = replace(batch, chosen=(*self.chosen, f"{name} = {labels[place]}"))
        else:
            batch = replace(
                batch,
                response=str(labels[place]) if labels.dtype.kind == "U" else f"{self.response}[{place}]",
            )
        return batch, place * batch.n_responses + np.arange(batch.n_responses)
