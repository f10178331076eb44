"""Delimited text files: settles types, decimal marks and day order, then decodes block by block."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial

import pyarrow as pa

from fastreg.files.blocks import Block, TextStream
from fastreg.files.cells import BadCell, cleaned
from fastreg.files.dates import day_comes_first
from fastreg.files.header import find_layout
from fastreg.files.kinds import Kind, convert, decide
from fastreg.files.numbers import decimal_mark
from fastreg.files.options import Options
from fastreg.files.parts import Part, Role
from fastreg.files.paths import File
from fastreg.files.reader import Reader
from fastreg.files.table import TextTable

BLOCK_BYTES = 1 << 23
SURVEY_BYTES = 1 << 19
SAMPLE_VALUES = 2000
ENOUGH_VALUES = 10
# A decimal mark that no file uses: whole numbers parse, and any fraction takes the slow route.
NO_MARK = "\x01"


class TextReader(Reader):
    def __init__(self, files: tuple[File, ...], options: Options) -> None:
        super().__init__(files, options)
        self._day_orders: dict[str, bool | None] = {}

    def stored_names(self, wanted: Collection[str]) -> list[str]:
        return find_layout(TextStream(self.files[0].path, self.options.encoding), wanted, self.options).names

    def stored_numeric(self, names: list[str]) -> list[str]:
        samples = self._samples(names, names)
        kinds = {name: decide(sample, Role.TERM, self.options) for name, sample in samples.items()}
        return [name for name in names if len(samples[name]) and kinds[name].is_numeric]

    def stored_parts(self, roles: Mapping[str, Role]) -> Iterator[tuple[File, Part]]:
        samples = self._samples([name for name, role in roles.items() if role is not Role.KEY], roles)
        kinds = {name: decide(samples.get(name), role, self.options) for name, role in roles.items()}
        for file in self.files:
            table = TextTable(file.path, roles, self.options)
            mark = _DecimalMark(table, [name for name, kind in kinds.items() if kind.is_numeric])
            for block in table.blocks(BLOCK_BYTES):
                yield file, Part(partial(self._decode, table, block, kinds, mark), block.nbytes)

    def _decode(
        self, table: TextTable, block: Block, kinds: dict[str, Kind], mark: "_DecimalMark"
    ) -> pa.Table:
        types = {name: kind.type if kind.arrow_parses else pa.string() for name, kind in kinds.items()}
        columns = table.typed(block, types, mark.so_far()) or table.strings(block, kinds)
        for name, kind in kinds.items():
            dayfirst = partial(self._day_order, name, kinds)
            try:
                columns[name] = convert(columns[name], kind, self.options, mark.settled, dayfirst)
            except BadCell as bad:
                could_be_labels = kind.role is Role.TERM and kind.type != pa.string()
                raise table.error(block, name, bad, ", or use C() for labels" * could_be_labels) from None
        return pa.table(columns)

    def _survey(self, wanted: Collection[str]) -> Iterator[tuple[TextTable, Block]]:
        for file in self.files:
            table = TextTable(file.path, wanted, self.options)
            for block in table.blocks(SURVEY_BYTES):
                yield table, block

    def _samples(self, names: Iterable[str], wanted: Collection[str]) -> dict[str, pa.Array]:
        """Values from the first block in which each column has enough, however far on that is."""
        samples = dict.fromkeys(names, pa.array([], pa.string()))
        pending = list(samples)
        for table, block in self._survey(wanted) if pending else ():
            for name, text in table.strings(block, pending).items():
                values = cleaned(text, self.options.missing_words).drop_null()
                step = len(values) // SAMPLE_VALUES + 1
                samples[name] = pa.concat_arrays([samples[name], values[::step]])
            if not (pending := [name for name in pending if len(samples[name]) < ENOUGH_VALUES]):
                break
        return samples

    def _day_order(self, name: str, wanted: Collection[str]) -> bool | None:
        """Whether a column's days come first, by the first date in the source that shows it."""
        if self.options.dayfirst is not None:
            return self.options.dayfirst
        if name not in self._day_orders:  # threads that race here find the same answer
            texts = (table.strings(block, [name])[name] for table, block in self._survey(wanted))
            orders = (day_comes_first(cleaned(text, self.options.missing_words)) for text in texts)
            self._day_orders[name] = next((order for order in orders if order is not None), None)
        return self._day_orders[name]


class _DecimalMark:
    """One file's decimal mark. The file is searched past its first rows only if a block needs that."""

    def __init__(self, table: TextTable, numeric: list[str]) -> None:
        self.table, self.numeric = table, numeric
        self.usual = "." if table.layout.delimiter in ", " else None
        self.mark = table.options.decimal_mark or self._in_first_rows({table.positions[n] for n in numeric})
        self.searched = False

    def so_far(self) -> str:
        return self.mark or self.usual or NO_MARK

    def settled(self) -> str | None:
        if not self.mark and not self.searched:  # threads that race here find the same answer
            blocks = (self.table.strings(block, self.numeric) for block in self.table.blocks(SURVEY_BYTES))
            marks = (self._among(pa.concat_arrays(list(columns.values()))) for columns in blocks)
            every_column = range(len(self.table.layout.names))
            self.mark = next(filter(None, marks), None) or self.usual or self._in_first_rows(every_column)
            self.searched = True
        return self.mark

    def _in_first_rows(self, positions: Collection[int]) -> str | None:
        cells = [row[i] for row in self.table.layout.rows for i in positions if i < len(row)]
        return self._among(pa.array(cells, pa.string()))

    def _among(self, text: pa.Array) -> str | None:
        return decimal_mark(cleaned(text, self.table.options.missing_words))
