"""The shape of a batch of fits, and the labels along its axes."""

import math
import operator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastreg.engine.grouping import fits_of
from fastreg.errors import unknown
from fastreg.inputs.adapters import as_series, is_instance
from fastreg.inputs.arrays import Axis
from fastreg.inputs.frames import PANDAS
from fastreg.inputs.keys import encode
from fastreg.inputs.labels import GroupIndex, as_numpy, rows_of
from fastreg.lazy import lazy


class Windows(NamedTuple):
    """Where each fit of a rolling batch ends. The arrays have one entry for each window."""

    description: str
    length: int  # of the input
    rows: np.ndarray  # the input row
    codes: np.ndarray  # the group
    times: np.ndarray | None = None
    on: str | None = None
    zone: str | None = None  # of the times, which are held in UTC

    def times_at(self, positions: np.ndarray) -> Any:
        assert self.times is not None
        if self.zone is None:
            return self.times[positions]
        import pyarrow as pa

        return pa.array(
            self.times[positions],
            pa.timestamp(np.datetime_data(self.times.dtype)[0], self.zone),
            from_pandas=True,
        )

    def latest_before(self, codes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """For rows of the given groups and times, the last window that ends strictly earlier, or -1."""
        own = self.rows if self.times is None else self.times
        placed = np.flatnonzero(own == own)
        if not len(placed):
            return np.full(len(codes), -1, np.int32)
        distinct, ranks = np.unique(own[placed], return_inverse=True)
        keys = self.codes[placed] * np.int64(len(distinct) + 1) + ranks
        order = np.argsort(keys, kind="stable")
        before = (
            np.searchsorted(
                keys[order], codes * np.int64(len(distinct) + 1) + np.searchsorted(distinct, times)
            )
            - 1
        )
        found = placed[order[before]]
        return np.where((before >= 0) & (self.codes[found] == codes) & (times == times), found, -1).astype(
            np.int32
        )


class Selection(NamedTuple):
    batch: "Batch"
    group: int | None
    responses: np.ndarray
    fits: np.ndarray


@dataclass(frozen=True)
class Batch:
    """A leading axis of groups or windows, if any, then the axes of the responses."""

    groups: Any = None  # a pyarrow.Table of labels
    axes: tuple[Axis, ...] = ()
    response: str = "y"
    library: str = PANDAS
    windows: Windows | None = None
    coords: dict[str, tuple[tuple[str, ...], np.ndarray]] | None = None  # xarray's, other than the axes
    chosen: tuple[str, ...] = ()  # the selections that led here, in words

    @lazy
    def response_shape(self) -> tuple[int, ...]:
        return tuple(len(axis.labels) for axis in self.axes)

    @lazy
    def leading_shape(self) -> tuple[int, ...]:
        return (
            (len(self.windows.rows),) if self.windows else () if self.groups is None else (len(self.groups),)
        )

    @lazy
    def shape(self) -> tuple[int, ...]:
        return self.leading_shape + self.response_shape

    @lazy
    def n_responses(self) -> int:
        return math.prod(self.response_shape)

    @lazy
    def group_labels(self) -> np.ndarray | None:
        return None if self.groups is None else as_numpy(self.groups)

    @lazy
    def group_index(self) -> GroupIndex:
        return GroupIndex(self.groups)

    @property
    def key_names(self) -> list[str]:
        return [] if self.groups is None else self.groups.column_names

    def shaped(self, flat: np.ndarray) -> Any:
        """An array with one row for each fit, in the batch's shape."""
        return flat.reshape(self.shape + flat.shape[1:]) if self.shape else flat[0]

    def find_groups(self, labels: Any) -> np.ndarray:
        """The positions of a chunk's groups in the batch, or -1."""
        return np.zeros(1, np.int64) if self.groups is None else self.group_index.find(labels)

    def leading_labels(self, positions: np.ndarray) -> dict[str, Any]:
        """Columns that name some groups or windows."""
        columns: dict[str, Any] = {}
        if self.groups is not None:
            groups = self.groups.take(self.windows.codes[positions] if self.windows else positions)
            columns = dict(zip(groups.column_names, groups.columns, strict=True))
        if self.windows and self.windows.on:
            columns[self.windows.on] = self.windows.times_at(positions)
        return columns | (
            {"row": self.windows.rows[positions]} if self.windows and "row" not in columns else {}
        )

    def response_labels(self, positions: np.ndarray) -> dict[str, Any]:
        import pyarrow as pa

        places = np.unravel_index(positions, self.response_shape) if self.axes else ()
        return {
            axis.name: pa.array(axis.labels).take(place)
            for axis, place in zip(self.axes, places, strict=True)
        }

    def labels(self, fits: np.ndarray) -> list[tuple[str, Any]]:
        leading, responses = np.divmod(fits, max(self.n_responses, 1))
        return [*self.leading_labels(leading).items(), *self.response_labels(responses).items()]

    def names(self, fits: np.ndarray) -> list[str]:
        """A few fits' labels, in words."""
        import pyarrow as pa

        columns = [
            (pa.array(column) if isinstance(column, np.ndarray) else column).to_pylist()
            for _, column in self.labels(fits)
        ]
        return [", ".join(map(str, row)) for row in zip(*columns, strict=True)]

    def select(self, label: Any) -> Selection:
        if not self.shape:
            raise TypeError(
                "this is a single fit, with nothing to select; for a coefficient, use .params or .tidy()"
            )
        if self.leading_shape:
            group, responses = self._find_leading(label), np.arange(self.n_responses)
            words = [
                f"{name} = {column[0]}" for name, column in self.leading_labels(np.array([group])).items()
            ]
            batch = replace(self, groups=None, windows=None, chosen=(*self.chosen, *words))
            return Selection(batch, group, responses, fits_of(np.array([group]), self.n_responses))
        (name, labels), size = self.axes[0], math.prod(self.response_shape[1:])
        place = _find_response(name, labels, label)
        coords = self.coords and {
            key: (
                tuple(each for each in dims if each != name),
                values.take(place, dims.index(name)) if name in dims else values,
            )
            for key, (dims, values) in self.coords.items()
        }
        batch = replace(self, axes=self.axes[1:], coords=coords)
        if name == "response":
            batch = replace(
                batch,
                response=labels[place].item() if labels.dtype.kind == "U" else f"{self.response}[{place}]",
            )
        else:
            batch = replace(batch, chosen=(*self.chosen, f"{name} = {labels[place]}"))
        return Selection(batch, None, place * size + np.arange(size), place * size + np.arange(size))

    def _find_leading(self, label: Any) -> int:
        if not self.windows:
            return self.find_group(label)
        if not isinstance(label, int | np.integer) or not -self.shape[0] <= label < self.shape[0]:
            raise KeyError(
                f"a rolling fit is selected by position, from 0 to {self.shape[0] - 1}, not by {label!r}"
            )
        return operator.index(label) % self.shape[0]

    def find_group(self, label: Any) -> int:
        import pyarrow as pa

        parts = label if isinstance(label, tuple) else (label,)
        position = -1
        if len(parts) == self.groups.num_columns and all(
            np.ndim(part) == 0 and not isinstance(part, slice) for part in parts
        ):
            arrays = [_one_label(part) for part in parts]
            position = self.group_index.find(pa.table(arrays, self.groups.column_names))[0]
        if position < 0:
            raise KeyError(unknown("group", label, rows_of(self.groups[:2000])))
        return int(position)


def _find_response(name: str, labels: np.ndarray, label: Any) -> int:
    wanted = np.datetime64(label) if labels.dtype.kind == "M" else label
    places = np.flatnonzero(labels == wanted if np.ndim(wanted) == 0 else False)
    if not len(places):
        raise KeyError(unknown(name, label, labels[:2000].tolist()))
    return int(places[0])


def _one_label(label: Any) -> Any:
    if is_instance(label, "pandas", "Period"):
        label = label.to_timestamp()
    plain = isinstance(label, np.datetime64 | int | float)
    return encode(as_series(np.array([label], None if plain else object), "the label"))[0]
