"""Dask frames and arrays as a `Source`. Dask is imported only with this module."""

import itertools
import math
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import dask
import numpy as np
import pyarrow as pa

from fastreg import thresholds
from fastreg.data.adapters import UserData, as_column, is_dask
from fastreg.data.alignment import misaligned
from fastreg.data.column import CATEGORY, TEXT, Column
from fastreg.data.frame import Frame
from fastreg.data.libraries import as_frame
from fastreg.data.source import Blocks, Outcome, Source, changed
from fastreg.engine.checksum import checksum
from fastreg.engine.threads import single_threaded, thread_count
from fastreg.files import Role
from fastreg.na_values import NaValues

if TYPE_CHECKING:
    from dask.delayed import Delayed

ROW_LABELS = "(row labels)"  # the indexes of several inputs, which must agree
Columns = Mapping[str, list[Column]]


class _Alone:
    """A task that keeps to one thread, since Dask runs many at once.

    It also hides its work, and what is bound to that, from Dask, which would take them apart.
    """

    def __init__(self, work: Callable[..., object]) -> None:
        self._work = work

    def __call__(self, *arguments: object) -> object:
        with single_threaded():
            return self._work(*arguments)


def _task(work: Callable[..., object], *arguments: object) -> "Delayed":
    return dask.delayed(_Alone(work), name="fastreg", pure=False)(*arguments)


class DaskSource(Source):
    """A Dask frame, or named columns of which some are Dask arrays.

    Its blocks form a grid: chunks of rows, each cut across into blocks of responses. A block may come out
    differently when it is computed again, so each has a checksum, which is the same on every processor.
    """

    in_memory = False
    checks_itself = True

    def __init__(self, data: "UserData | Columns", na_values: NaValues, splits_cells: bool = True) -> None:
        super().__init__(data, na_values)
        self._splits_cells = splits_cells
        self._checksums: list[list[int]] | None = None
        if not isinstance(data, Mapping) and not hasattr(data, "columns"):
            raise TypeError("a formula needs a Dask DataFrame; pass Dask arrays as ols(y, x)")

    def _header(self, wanted: Collection[str] = ()) -> Frame:
        if not isinstance(self._data, Mapping):
            return as_frame(self._data._meta_nonempty)
        return Frame.of(_mapped(self._data, _like), 1)

    def _select_stored(self, roles: Mapping[str, Role]) -> None:
        self.check_names(list(roles))
        if isinstance(self._data, Mapping):
            self._grid, self._heights, self._strips = _cut_arrays(self._data, self._splits_cells)
            self._to_frame = partial(_frame_of_columns, self.na_values)
        else:
            self._data = self._data[[label for label in self._data.columns if str(label) in roles]]
            self._grid = [[partition] for partition in self._data.to_delayed()]
            self._to_frame = partial(as_frame, wanted=list(roles), na_values=self.na_values)

    def sample(self) -> Frame:
        return self._header()

    def shared(self) -> Source:
        if not isinstance(self._data, Mapping):
            return self
        narrow = {name: columns for name, columns in self._data.items() if len(columns[0].shape) == 1}
        if any(is_dask(column.values) for columns in narrow.values() for column in columns):
            source: Source = DaskSource(narrow, self.na_values)
        else:
            source = Source(Frame.of(narrow, len(next(iter(self._data.values()))[0].values), self.na_values))
        source.select({name: role for name, role in self._stored.items() if name in narrow})
        return source

    def map(self, work: Callable[[Frame], Outcome]) -> Iterator[Outcome]:
        to_frame = self._to_frame
        return iter(
            dask.compute(*(_task(lambda *row: work(to_frame(_joined(row))), *row) for row in self._grid))
        )

    def reduce(
        self, work: Callable[[Frame], Outcome], merge: Callable[[Iterable[Outcome]], Outcome]
    ) -> list[Outcome]:
        to_frame = self._to_frame
        names = list(self._stored)

        def first(block: UserData) -> tuple[Outcome, list[int]]:
            frame = to_frame(block)
            return work(frame), [_checksum(frame, names)]

        def merged(*parts: tuple[Outcome, list[int]]) -> tuple[Outcome, list[int]]:
            return merge(outcome for outcome, _ in parts), [each for _, sums in parts for each in sums]

        trees = [
            _tree(merged, [_task(first, block) for block in strip]) for strip in zip(*self._grid, strict=True)
        ]
        outcomes, checksums = zip(*dask.compute(*trees), strict=True)
        self._checksums = [list(row) for row in zip(*checksums, strict=True)]
        return list(outcomes)

    def read(self, work: Callable[[Frame], Outcome]) -> Iterator[Outcome]:
        for blocks in self._computed_rows():  # worked on here, since a design points into this process
            yield work(self._to_frame(_joined(blocks)))

    def _computed_rows(self) -> Iterator[list[UserData]]:
        step = max(1, thread_count() // len(self._grid[0]))
        for start in range(0, len(self._grid), step):
            for place, blocks in enumerate(dask.compute(*self._grid[start : start + step]), start):
                if self._checksums:
                    found = [_checksum(self._to_frame(block), self._stored) for block in blocks]
                    if found != self._checksums[place]:
                        raise changed()
                yield blocks

    def blocks(self) -> Blocks | None:
        if not isinstance(self._data, Mapping):
            return None
        to_frame = self._to_frame
        names = list(self._stored)

        def checked(block: Columns, expected: int | None) -> Frame:
            frame = to_frame(block)
            if expected is not None and _checksum(frame, names) != expected:
                raise changed()
            return frame

        unknown = [[None] * len(row) for row in self._grid]
        checksums: Sequence[Sequence[int | None]] = self._checksums or unknown
        frames = [
            [_task(checked, *each) for each in zip(*row, strict=True)]
            for row in zip(self._grid, checksums, strict=True)
        ]
        return Blocks(frames, self._heights, self._strips)

    def loaded(self) -> Source:
        if not isinstance(self._data, Mapping):
            return self._holding(self._to_frame(self._data.compute()))
        arrays = iter(
            dask.compute(
                *(each.values for columns in self._data.values() for each in columns if is_dask(each.values))
            )
        )
        return self._holding(
            self._to_frame(_mapped(self._data, lambda values: next(arrays) if is_dask(values) else values))
        )


def _tree(merge: Callable[..., object], tasks: "list[Delayed]") -> "Delayed":
    """Merge at least once, so that one block gives what several do."""
    step = thresholds.MERGE_BRANCHES
    tasks = [_task(merge, *tasks[start : start + step]) for start in range(0, len(tasks), step)]
    return tasks[0] if len(tasks) == 1 else _tree(merge, tasks)


def _checksum(frame: Frame, names: Collection[str]) -> int:
    """Of the columns as given. Computed terms may differ in their last digit between processors."""
    arrays = []
    for name in names:
        for column in frame.take([name]):
            if column.kind not in (TEXT, CATEGORY):
                arrays.append(column.block().values)
            elif len(frame.take([name])) == 1:
                arrays.append(frame.encoded(name)[1].codes)
    return checksum(arrays)


def dask_column(values: UserData, name: str) -> Column:
    """A Dask series or array, or a `DataArray` that holds one, with chunks of known sizes."""
    zone = getattr(values.dtype, "tz", None)
    if hasattr(values, "to_dask_array"):
        values = values.dt.tz_convert(None) if zone else values
        values = values if isinstance(values.dtype, np.dtype) else values.astype(object)
        with warnings.catch_warnings(action="ignore"):  # that text becomes objects, which is what is wanted
            values = values.to_dask_array(lengths=True)
    array = values.data if hasattr(values, "dims") else values
    if array.dtype.kind == "c":
        raise TypeError(f"only real numbers can be fitted, not {array.dtype}")
    array = array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array
    return Column(name, array, zone=zone and pa.timestamp("s", zone).tz)


def _mapped(columns: Columns, change: Callable[[UserData], UserData]) -> Columns:
    return {
        name: [each._replace(values=change(each.values)) for each in own] for name, own in columns.items()
    }


def _like(values: UserData) -> np.ndarray:
    """One row of the same type and width."""
    if not is_dask(values):
        return values
    return np.broadcast_to(
        np.zeros((), float if values.dtype.kind in "OUST" else values.dtype), (1, *values.shape[1:])
    )


def _cut_arrays(columns: Columns, splits_cells: bool) -> Blocks:
    """The columns of cells are cut across too, but only along their next axis, to keep their order."""
    flat = [column for own in columns.values() for column in own]
    if len(flat[0].shape) > 1 and not flat[0].names:
        flat[0] = flat[0]._replace(first_cell=0)
    heights = next(column.values for column in flat if is_dask(column.values)).chunks[0]
    lazy = [column.values for column in flat if column.is_own and is_dask(column.values)]
    splits_cells &= len(next(iter(columns.values()))) == 1 and not flat[0].names
    widths = None
    if splits_cells and lazy and all(each.dtype != object for each in lazy):
        widths = lazy[0].rechunk((heights, "auto", *[-1] * (lazy[0].ndim - 2))).chunks[1]
    strips = _slices(widths or [0])

    def blocks(column: Column) -> "list[list[Delayed]]":
        values = column.values
        is_cut = column.is_own and widths is not None
        if is_dask(values):
            chunks = (heights, widths if is_cut else -1, *[-1] * values.ndim)[: values.ndim]
            return values.rechunk(chunks).to_delayed().reshape(len(heights), -1).tolist()
        parts = (
            [values[rows, cells] for cells in strips] if is_cut else [values[rows]]
            for rows in _slices(heights)
        )
        return [[dask.delayed(part, traverse=False) for part in own] for own in parts]

    outline = [column._replace(values=None) for column in flat]
    counts = {name: len(own) for name, own in columns.items()}
    inner = math.prod(lazy[0].shape[2:]) if lazy else 1

    def assemble(start: int, *values: UserData) -> Columns:
        found = (
            column._replace(values=own, first_cell=start * inner if column.is_own else None)
            for column, own in zip(outline, values, strict=True)
        )
        return {name: list(itertools.islice(found, count)) for name, count in counts.items()}

    grid = [
        [
            _task(assemble, cells.start, *(own[place % len(own)] for own in row))
            for place, cells in enumerate(strips)
        ]
        for row in zip(*map(blocks, flat), strict=True)
    ]
    return Blocks(grid, heights, [range(each.start * inner, each.stop * inner) for each in strips if widths])


def _slices(sizes: Sequence[int]) -> list[slice]:
    return list(itertools.starmap(slice, itertools.pairwise(itertools.accumulate(sizes, initial=0))))


def _joined(blocks: Sequence[UserData]) -> UserData:
    """One chunk of rows from its blocks of cells."""
    if len(blocks) == 1:
        return blocks[0]

    def joined(parts: Sequence[Column]) -> Column:
        values = [part.values for part in parts]
        join = np.ma.concatenate if any(map(np.ma.is_masked, values)) else np.concatenate
        return parts[0]._replace(values=join(values, axis=1)) if parts[0].is_own else parts[0]

    return {
        name: list(map(joined, zip(*(block[name] for block in blocks), strict=True))) for name in blocks[0]
    }


def _frame_of_columns(na_values: NaValues, block: Columns) -> Frame:
    for first, other in itertools.pairwise(block.get(ROW_LABELS, ())):
        if not (np.asarray(first.values) == np.asarray(other.values)).all():
            raise misaligned(first.name, other.name)

    def converted(column: Column) -> Column:
        found = as_column(column.values, column.name, na_values.words(column.name))
        return found._replace(
            names=column.names, zone=column.zone or found.zone, first_cell=column.first_cell
        )

    columns = {name: list(map(converted, own)) for name, own in block.items() if name != ROW_LABELS}
    return Frame.of(columns, len(next(iter(block.values()))[0].values), na_values)
