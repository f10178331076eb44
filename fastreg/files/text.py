"""Text files and workbooks: settles each file's decimal mark, then decodes block by block."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial

import pyarrow as pa

from fastreg.files.blocks import TextBlock
from fastreg.files.cells import BadCell, cleaned
from fastreg.files.header import EmptyFile
from fastreg.files.kinds import Kind, convert
from fastreg.files.numbers import decimal_mark
from fastreg.files.parts import FilePart, Role
from fastreg.files.paths import File
from fastreg.files.reader import Reader
from fastreg.files.table import TextTable

BLOCK_BYTES = 1 << 23
SURVEY_BYTES = 1 << 19
# A decimal mark that no file uses: whole numbers parse, and any fraction takes the slow route.
NO_MARK = "\x01"


class TextReader(Reader):
    def first_header(self) -> tuple[File, list[str]]:
        for file in self.files:
            with suppress(EmptyFile):
                self._first_table = TextTable(file, self.wanted, self.options)
                return file, self._first_table.header.names
        raise self.no_rows()

    def numeric_columns(self) -> list[str]:
        self.wanted = self.unique_names()  # so that later files find their headers by these names
        samples = self.samples(dict.fromkeys(self.wanted, Role.TERM))
        filled = {name: sample for name, sample in samples.items() if len(sample)}
        return [name for name, sample in filled.items() if self.kind(name, Role.TERM, sample).is_numeric]

    def stored_kinds(self, roles: Mapping[str, Role]) -> dict[str, Kind]:
        return {name: self.kind(name, roles[name], sample) for name, sample in self.samples(roles).items()}

    def survey(self, names: Collection[str]) -> Iterator[dict[str, pa.Array]]:
        for table in self._tables():
            for block in table.blocks(SURVEY_BYTES):
                yield table.strings(block, table.locate(names))

    def stored_parts(
        self, roles: Mapping[str, Role], kinds: dict[str, Kind]
    ) -> Iterator[tuple[File, FilePart]]:
        for table in self._tables():
            positions = table.locate(roles)
            numeric = {name: positions[name] for name, kind in kinds.items() if kind.is_numeric}
            decode = partial(self._decode, table, positions, kinds, _DecimalMark(table, numeric))
            for block in table.blocks(BLOCK_BYTES):
                yield table.stream.file, FilePart(partial(decode, block), block.nbytes)

    def _tables(self) -> Iterator[TextTable]:
        yield self._first_table
        for file in self.files[self.files.index(self.first) + 1 :]:
            try:
                table = TextTable(file, self.wanted, self.options)
            except EmptyFile:
                continue
            yield table

    def _decode(
        self,
        table: TextTable,
        positions: dict[str, int],
        kinds: dict[str, Kind],
        mark: "_DecimalMark",
        block: TextBlock,
    ) -> pa.Table:
        types = {name: kind.type if kind.arrow_parses else pa.string() for name, kind in kinds.items()}
        # Arrow takes one list of missing words for all the columns that it parses.
        words = [set(kind.missing.words) for name, kind in kinds.items() if types[name] != pa.string()]
        shared = set.intersection(*words) if words else set()
        columns = table.typed(block, positions, types, mark.so_far(), shared) or table.strings(
            block, positions
        )
        for name, kind in kinds.items():
            dayfirst = partial(self.day_order, name)
            try:
                columns[name] = convert(columns[name], kind, dayfirst, mark.settled, self.options.thousands)
            except BadCell as bad:
                could_be_labels = kind.role is Role.TERM and kind.type != pa.string()
                raise table.error(block, name, bad, could_be_labels) from None
        return pa.table(columns)


class _DecimalMark:
    """One file's decimal mark. The file is searched past its first rows only if a block needs that."""

    def __init__(self, table: TextTable, numeric: dict[str, int]) -> None:
        self.table = table
        self.numeric = numeric
        self.usual = "." if table.header.delimiter in ", " else None
        self.mark = table.options.decimal_mark or self._in_first_rows(numeric.values())
        self.searched = False

    def so_far(self) -> str:
        return self.mark or self.usual or NO_MARK

    def settled(self) -> str | None:
        if not self.mark and not self.searched:  # threads that race here find the same answer
            blocks = (self.table.strings(block, self.numeric) for block in self.table.blocks(SURVEY_BYTES))
            marks = (self._among(pa.concat_arrays(list(columns.values()))) for columns in blocks)
            every_column = range(len(self.table.header.names))
            self.mark = next(filter(None, marks), None) or self.usual or self._in_first_rows(every_column)
            self.searched = True
        return self.mark

    def _in_first_rows(self, positions: Collection[int]) -> str | None:
        rows = [row.cells for row in self.table.shape.first_rows]
        cells = [row[i] for row in rows for i in positions if i < len(row)]
        if self.usual and "," not in "".join(cells):  # nothing here speaks against the usual mark
            return None
        return self._among(pa.array(cells, pa.string()))

    def _among(self, text: pa.Array) -> str | None:
        return decimal_mark(cleaned(text, list(self.table.header.missing)))
