"""Files as a `Source`."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from fastreg.data.adapters import UserData
from fastreg.data.calendar_parts import parts_among
from fastreg.data.frame import Frame
from fastreg.data.libraries import ArrowFrame
from fastreg.data.source import Outcome, Source, changed
from fastreg.engine.threads import stream
from fastreg.files import FilePart, Role, Scan, scan
from fastreg.na_values import NaValues

if TYPE_CHECKING:
    import pyarrow as pa


def is_file(data: UserData) -> bool:
    if isinstance(data, (list, tuple)):
        return bool(data) and all(isinstance(path, (str, os.PathLike)) for path in data)
    return isinstance(data, (str, Scan)) or hasattr(type(data), "__fspath__")


class FileSource(Source):
    """Text, Parquet or workbook files, decoded a few chunks at a time."""

    in_memory = False

    def __init__(self, data: UserData, na_values: NaValues) -> None:
        files = (data if isinstance(data, Scan) else scan(data)).with_na_values(na_values)
        super().__init__(files, files.options.na_values)
        self.pads_with_blanks = not files.options.skip_ragged  # whose rows come as blanks, to be counted
        self._files = files
        self._begun: tuple[Frame, Iterator[FilePart]] | None = None  # a pass, and its first chunk

    def add_codes(self, na_values: NaValues) -> None:
        self._files = self._files.with_na_values(na_values)
        self.na_values = self._files.options.na_values

    def names(self, wanted: Sequence[str] = ()) -> list[str]:
        parts = parts_among(wanted)
        try:
            return self._files.columns(list(dict.fromkeys(map(parts.get, wanted, wanted))))
        except ValueError:  # a column may have the very name of a calendar part
            if not (parts and set(parts) <= set(self._files.columns())):
                raise
        return self._files.columns([name for name in wanted if name not in parts.values()])

    def _stored_among(self, wanted: Sequence[str]) -> list[str]:
        names = set(self.names(wanted))
        return [name for name in wanted if name in names]

    def numeric_names(self) -> list[str]:
        return self._files.numeric_columns()

    def _select_stored(self, roles: Mapping[str, Role]) -> None:
        self.text_keys = self._files.stored_as_text(roles)
        self._labels = [name for name, role in roles.items() if role.is_label]
        self._fingerprint = self._files.fingerprint()
        if self.na_values.by_column:
            self.na_values = self._files.na_values_of(list(roles))

    def _frame_of(self, table: "pa.Table") -> Frame:
        return ArrowFrame(table, encoded_here=self._labels)

    def sample(self) -> Frame:
        if self._begun is None:  # the next pass goes on from here, so that nothing is read twice
            parts = self._files.parts(self._stored)
            first = next(parts)
            self._begun = self._frame_of(first.decode()), chain([first], parts)
        return self._begun[0]

    def read(self, work: Callable[[Frame], Outcome]) -> Iterator[Outcome]:
        if self._files.fingerprint() != self._fingerprint:
            raise changed()
        return self.map(work)

    def map(self, work: Callable[[Frame], Outcome]) -> Iterator[Outcome]:
        decoded = {0: self._begun[0]} if self._begun else {}
        parts = self._begun[1] if self._begun else self._files.parts(self._stored)
        self._begun = None

        def decode_and_work(numbered: tuple[int, FilePart]) -> tuple[Outcome, int]:
            number, part = numbered
            frame = decoded.pop(number) if number in decoded else self._frame_of(part.decode())
            return work(frame), part.nbytes

        outcomes = stream(decode_and_work, enumerate(parts))
        if not (sys.stderr and sys.stderr.isatty()):
            yield from (outcome for outcome, _ in outcomes)
            return
        from tqdm import tqdm

        total = self._files.total_bytes()
        with tqdm(desc="reading", total=total, unit="B", unit_scale=True, delay=1, leave=False) as bar:
            for outcome, size in outcomes:
                bar.update(size)
                yield outcome
