"""Dask frames and arrays, cut into chunks of whole rows."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import dask
import numpy as np

from fastreg.engine.threads import single_threaded, thread_count
from fastreg.errors import unknown
from fastreg.files import Role
from fastreg.inputs.adapters import as_series
from fastreg.inputs.arrays import Arrays
from fastreg.inputs.frames import Frame, as_frame
from fastreg.inputs.sources import Source, is_dask

Result = TypeVar("Result")


def task(work: Callable[..., Any], *arguments: Any) -> Any:
    """A delayed call that keeps to one thread, since Dask runs many at once."""
    return dask.delayed(_Alone(work), name="fastreg", pure=False)(*arguments)


class _Alone:
    """Also hides `work` and what is bound to it from Dask, which would take them apart."""

    def __init__(self, work: Callable[..., Any]) -> None:
        self.work = work

    def __call__(self, *arguments: Any) -> Any:
        with single_threaded():
            return self.work(*arguments)


def few_at_a_time(tasks: Sequence[Any]) -> Iterator[Any]:
    for start in range(0, len(tasks), thread_count()):
        yield from dask.compute(*tasks[start : start + thread_count()])


def _on_frame(work: Callable[[Frame], Result]) -> Callable[[Any], Result]:
    return lambda partition: work(as_frame(partition))


class DaskSource(Source):
    in_memory = False

    def _header(self) -> Frame:
        if not hasattr(self._data, "columns"):
            raise TypeError("a formula needs a Dask DataFrame; pass Dask arrays as ols(y, x)")
        return as_frame(self._data._meta_nonempty)

    def select(self, roles: Mapping[str, Role]) -> None:
        header = self._header()
        for name in roles:
            if name not in header:
                raise ValueError(unknown("column", name, header.names))
        self._data = self._data[[label for label in header.labels if str(label) in roles]]
        self.selected, self._partitions = dict(roles), self._data.to_delayed()

    def sample(self) -> Frame:
        return self._header()

    def tasks(self, work: Callable[[Frame], Any]) -> list[Any]:
        return [task(_on_frame(work), partition) for partition in self._partitions]

    def map(self, work: Callable[[Frame], Result]) -> Iterator[Result]:
        return iter(dask.compute(*self.tasks(work)))

    def read(self, work: Callable[[Frame], Result]) -> Iterator[Result]:
        # The work is done here, because a design points into this process's memory.
        return (work(as_frame(partition)) for partition in few_at_a_time(self._partitions))


def as_dask_array(values: Any) -> Any:
    if hasattr(values, "to_dask_array"):
        zoned = getattr(values.dtype, "tz", None) is not None
        values = (
            values.dt.tz_convert(None)
            if zoned
            else values
            if isinstance(values.dtype, np.dtype)
            else values.astype(object)
        )
        with warnings.catch_warnings(action="ignore"):  # that text becomes objects, which is what is wanted
            values = values.to_dask_array(lengths=True)
    array = getattr(values, "data", values)
    if array.dtype.kind == "c":
        raise TypeError(f"only real numbers can be fitted, not {array.dtype}")
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def array_tasks(arrays: Arrays, work: Callable[[Arrays], Any]) -> list[list[Any]]:
    """A task for each block of rows (outer) and each block of responses (inner).

    Responses are cut along their first axis only, so that their blocks stay in order.
    """
    series = [each for role in arrays for each in role]
    heights = next(each.values for each in series if is_dask(each.values)).chunks[0]
    bounds = np.cumsum([0, *heights]).tolist()

    def blocks(values: Any, split: bool) -> list[list[Any]]:
        if not is_dask(values):
            pieces = (values[start:end] for start, end in zip(bounds, bounds[1:], strict=False))
            return [[dask.delayed(piece, traverse=False)] for piece in pieces]
        across = ["auto" if split else -1, *[-1] * values.ndim][: values.ndim - 1]
        return values.rechunk((heights, *across)).to_delayed().reshape(len(heights), -1).tolist()

    names, sizes = [each.name for each in series], [len(role) for role in arrays]

    def assemble(*values: Any) -> Any:
        pieces = (as_series(piece, name) for piece, name in zip(values, names, strict=True))
        return work(Arrays(*([next(pieces) for _ in range(size)] for size in sizes)))

    first, *others = (
        blocks(each.values, place == 0 and len(arrays.y) == 1) for place, each in enumerate(series)
    )
    return [
        [task(assemble, block, *(each[row][0] for each in others)) for block in first[row]]
        for row in range(len(heights))
    ]
