"""Where a formula's data comes from: a frame in memory, files, or a Dask frame."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from fastreg.engine.threads import stream
from fastreg.files import Role, Scan, scan
from fastreg.inputs.adapters import is_instance
from fastreg.inputs.frames import PANDAS, Frame, as_frame
from fastreg.inputs.keys import encode
from fastreg.inputs.labels import with_numbers
from fastreg.inputs.series import NUMBER, Series

Result = TypeVar("Result")


class Source:
    """Rows that can be read again and again, in the same chunks. This one is a single frame in memory."""

    in_memory, library = True, PANDAS
    text_keys: Sequence[str] = ()  # columns whose labels come as text, whatever they mean
    na_values: list[Any] = []

    def __init__(self, data: Any) -> None:
        self._data, self.selected = data, dict[str, Role]()
        if hasattr(data, "read_next_batch"):  # an Arrow stream can be read only once
            self._data = data.read_all()

    def names(self, wanted: Sequence[str] = ()) -> list[str]:
        """All the columns. Those that are wanted help to find a file's header."""
        return self._header().names

    def numeric_names(self) -> list[str]:
        header = self._header()
        return [name for name in header.names if _is_numeric(header, name)]

    def _header(self) -> Frame:
        return as_frame(self._data.clear() if is_instance(self._data, "polars", "LazyFrame") else self._data)

    def select(self, roles: Mapping[str, Role]) -> None:
        """Say which columns will be read."""
        self._frame = as_frame(self._data, roles)
        self.library = self._frame.library

    def sample(self) -> Frame:
        """Some rows, or none, with the right types."""
        return self._frame

    def map(self, work: Callable[[Frame], Result]) -> Iterator[Result]:
        """Work on each chunk, in parallel where there are several. Results come in order."""
        yield work(self._frame)

    def read(self, work: Callable[[Frame], Result]) -> Iterator[Result]:
        """As `map`, for results as large as the chunks."""
        return self.map(work)

    def fingerprint(self) -> Any:
        return None


def _is_numeric(frame: Frame, name: str) -> bool:
    try:
        return frame[name].kind == NUMBER
    except TypeError:  # mixed or nested values
        return False


class FileSource(Source):
    in_memory = False

    def __init__(self, data: Scan) -> None:
        super().__init__(data)
        self.na_values = [each if isinstance(each, str) else float(each) for each in data.options.na_values]

    def names(self, wanted: Sequence[str] = ()) -> list[str]:
        return self._data.columns(wanted)

    def numeric_names(self) -> list[str]:
        return self._data.numeric_columns()

    def select(self, roles: Mapping[str, Role]) -> None:
        self.selected, self._first = dict(roles), list[Frame]()
        self.text_keys = [name for name in roles if self._data.stores_as_text(name)]

    def _frame_of(self, table: Any) -> Frame:
        def column(name: str) -> Series:
            return Series(name, table[name], declared=self.selected[name] is not Role.KEY)

        return Frame(table.column_names, column, len(table))

    def sample(self) -> Frame:
        if not self._first:  # kept for the next pass, so that a small file is decoded once
            self._first.append(self._frame_of(next(iter(self._data.parts(self.selected))).decode()))
        return self._first[0]

    def map(self, work: Callable[[Frame], Result]) -> Iterator[Result]:
        first, self._first = self._first, []

        def decode_and_work(numbered: tuple[int, Any]) -> tuple[Result, int]:
            number, part = numbered
            return work(first.pop() if first and not number else self._frame_of(part.decode())), part.nbytes

        results = stream(decode_and_work, enumerate(self._data.parts(self.selected)))
        if not (sys.stderr and sys.stderr.isatty()):
            yield from (result for result, _ in results)
            return
        from tqdm import tqdm

        with tqdm(
            desc="reading", total=self._data.total_bytes(), unit="B", unit_scale=True, delay=1, leave=False
        ) as bar:
            for result, size in results:
                bar.update(size)
                yield result

    def fingerprint(self) -> Any:
        return self._data.fingerprint()


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__") and data.__dask_graph__() is not None


def is_file(data: Any) -> bool:
    paths = data if isinstance(data, list | tuple) and data else [data]
    return isinstance(data, Scan) or all(isinstance(path, str | os.PathLike) for path in paths)


def open_source(data: Any, na_values: Sequence[Any] = ()) -> Source:
    """`na_values` apply to files that name none of their own."""
    if is_file(data):
        files = data if isinstance(data, Scan) else scan(data)
        return FileSource(
            replace(
                files, options=replace(files.options, na_values=files.options.na_values or tuple(na_values))
            )
        )
    if is_dask(data):
        from fastreg.inputs.partitions import DaskSource

        return DaskSource(data)
    return Source(data)


def in_one_frame(source: Source, keys: Sequence[str] = ()) -> Frame:
    """The selected columns in memory, for work that needs all rows at once."""
    if source.in_memory:
        return source.sample()
    import pyarrow as pa

    def as_table(frame: Frame) -> Any:
        return pa.table({name: frame[name].values for name in source.selected})

    table = pa.concat_tables(source.read(as_table), promote_options="permissive")
    for name in set(keys) & set(source.text_keys):
        labels, grouping = encode(Series(name, table[name]))
        converted = with_numbers(pa.table({name: labels}), [name])[name].take(grouping.codes)
        table = table.set_column(table.column_names.index(name), name, converted)
    return as_frame(table)
