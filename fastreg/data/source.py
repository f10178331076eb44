"""`Source`: rows that can be read again and again, in the same chunks."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from fastreg.data.adapters import UserData, is_instance
from fastreg.data.calendar_parts import parts_among
from fastreg.data.column import NUMBER, TEXT
from fastreg.data.frame import PANDAS, Frame
from fastreg.data.libraries import ArrowFrame, as_frame, is_eager, repeatable
from fastreg.data.text import holds_labels
from fastreg.errors import unknown
from fastreg.files import Role
from fastreg.lazy import lazy
from fastreg.na_values import NO_CODES, NaValues

Outcome = TypeVar("Outcome")


class Axis:
    """One axis of responses. A number in place of its labels stands for so many positions."""

    def __init__(self, name: str, labels: np.ndarray | int) -> None:
        self.name = name
        self.size = len(labels) if isinstance(labels, np.ndarray) else labels
        if isinstance(labels, np.ndarray):
            self.labels = labels

    @lazy
    def labels(self) -> np.ndarray:
        return np.arange(self.size)


class Blocks(NamedTuple):
    """Frames, or Dask tasks that give them: for each chunk of rows, one for each strip of cells."""

    frames: Sequence[Sequence[UserData]]
    heights: Sequence[int]
    strips: Sequence[range]  # none if each frame has all the cells


def changed() -> ValueError:
    return ValueError(
        "the data has changed since it was fitted, so results for its rows cannot be given; fit it again"
    )


class Source:
    """One frame in memory. A source of another kind overrides how columns are listed and chunks are read."""

    in_memory = True
    checks_itself = False  # it notices changed rows on its own
    pads_with_blanks = False  # a row with no values at all may be layout, and not data
    text_keys: Collection[str] = ()  # columns whose labels come as text, whatever they mean

    def __init__(self, data: UserData, na_values: NaValues = NO_CODES) -> None:
        data = repeatable(data)
        self._given = data
        self._data: UserData = as_frame(data, (), na_values) if is_eager(data) else data
        self.na_values = na_values
        self.library = PANDAS
        self.roles: Mapping[str, Role] = {}
        self._stored: Mapping[str, Role] = {}  # without the calendar parts

    def add_codes(self, na_values: NaValues) -> None:
        """More codes for missing values, before any column is selected."""
        self.na_values |= na_values
        if is_eager(self._given):
            self._data = as_frame(self._given, (), self.na_values)

    def names(self, wanted: Sequence[str] = ()) -> Sequence[str]:
        """All the columns. Those that are wanted help to find a file's header."""
        return self._header().names

    def present(self, wanted: Sequence[str]) -> list[str]:
        """Those of some columns that the source has, in its index and as calendar parts too."""
        parts = parts_among(wanted)
        stored = set(self._stored_among([*wanted, *parts.values()]))
        return [name for name in wanted if name in stored or parts.get(name) in stored]

    def _stored_among(self, wanted: Sequence[str]) -> list[str]:
        return list(filter(self._header(wanted).stores, wanted))

    def numeric_names(self) -> list[str]:
        header = self._header()
        numbers = header.numbers()
        if all(numbers):
            return list(header.names)
        known = zip(header.names, numbers, strict=True)
        return [name for name, is_number in known if is_number or self._is_numeric(header, name)]

    def _is_numeric(self, header: Frame, name: str) -> bool:
        """A sensor's readings count even if a stray word has made text of them."""
        try:
            if header[name].kind != TEXT:
                return header[name].kind == NUMBER
            if holds_labels(header.encoded(name)[0], header.rows, name, header[name].had_words):
                return False
        except (TypeError, ValueError):  # mixed or nested values, or labels that look like numbers
            return False
        return header[name].decoded().kind == NUMBER

    def _header(self, wanted: Collection[str] = ()) -> Frame:
        if isinstance(self._data, Frame):
            return self._data
        if is_instance(self._data, "polars", "LazyFrame"):
            return as_frame(self._data.clear())
        return as_frame(self._data, wanted, self.na_values)

    def select(self, roles: Mapping[str, Role]) -> None:
        """Say which columns will be read, and what for."""
        self.roles = self._stored = roles
        if parts := parts_among(roles):
            stored = self._stored_among([*roles, *parts.values()])
            parts = {name: source for name, source in parts.items() if name not in stored}
            self.roles = {**roles, **{each: Role.NUMBER for each in parts.values() if each not in roles}}
            self._stored = {name: role for name, role in self.roles.items() if name not in parts}
        self._select_stored(self._stored)

    def _select_stored(self, roles: Mapping[str, Role]) -> None:
        self._frame = (
            self._data if isinstance(self._data, Frame) else as_frame(self._data, roles, self.na_values)
        )
        self.library = self._frame.library

    def check_names(self, names: Sequence[str]) -> None:
        if lacking := set(names).difference(self.present(names)):
            raise ValueError(unknown("column", min(lacking), self.names()))

    def sample(self) -> Frame:
        """Some rows, or made-up ones, with the right types."""
        return self._frame

    def shared(self) -> "Source":
        """The source without its wide columns, for a pass that needs only the others."""
        return self

    def map(self, work: Callable[[Frame], Outcome]) -> Iterator[Outcome]:
        """Work on each chunk, in parallel where there are several. Outcomes come in order."""
        yield work(self._frame)

    def read(self, work: Callable[[Frame], Outcome]) -> Iterator[Outcome]:
        """As `map`, for outcomes that are as large as the chunks or point into them."""
        return self.map(work)

    def reduce(
        self, work: Callable[[Frame], Outcome], merge: Callable[[Iterable[Outcome]], Outcome]
    ) -> list[Outcome]:
        """The merged outcome of all chunks, for each block of responses that is read on its own."""
        return [merge(self.map(work))]

    def blocks(self) -> Blocks | None:
        """If its rows are lazy, and their number is known."""
        return None

    def loaded(self) -> "Source":
        """The selected columns in memory, for work that needs all rows at once."""
        if self.in_memory:
            return self
        import pyarrow as pa

        def as_table(frame: Frame) -> pa.Table:
            return pa.table({name: frame[name].values for name in self._stored})

        table = pa.concat_tables(self.read(as_table), promote_options="permissive")
        return self._holding(
            ArrowFrame(table, encoded_here=[name for name, role in self.roles.items() if role.is_label])
        )

    def _holding(self, frame: Frame) -> "Source":
        source = Source(frame, self.na_values)
        source.select(self.roles)
        source.library = self.library
        source.text_keys = self.text_keys
        return source
