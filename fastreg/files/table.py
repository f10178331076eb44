"""One text file: its blocks, split into the wanted columns."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from fastreg.files.blocks import TAIL_BYTES, Block, Record, TextStream, records
from fastreg.files.cells import BadCell, count
from fastreg.files.header import find_layout, fits, named_width
from fastreg.files.names import locate
from fastreg.files.options import Options

TOTALS = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|average|mean|합계|총계|평균|合计|合計|总计)( ?\(.*\))?:?", re.I
)


class TextTable:
    def __init__(self, path: str, wanted: Collection[str], options: Options) -> None:
        self.options = options
        self.stream = TextStream(path, options.encoding)
        self.layout = find_layout(self.stream, wanted, options)
        self.positions = locate(wanted, self.layout.names, path)

    def blocks(self, size: int) -> Iterator[Block]:
        for block in self.stream.blocks(self.layout.start, size, self.layout.delimiter):
            yield self._without_footer(block) if block.is_last else block

    def typed(
        self, block: Block, types: Mapping[str, pa.DataType], decimal: str
    ) -> dict[str, pa.Array] | None:
        """The columns as Arrow parses them at full speed, or None if anything in the block is unusual."""
        names, rows = self.layout.names, self.layout.rows
        if self.layout.pads_quotes or not block.size:
            return None
        width = len(rows[0]) if rows and fits(rows[0], names) else len(names)
        pinned = {str(self.positions[name]): kind for name, kind in types.items()}
        if width != len(names):
            pinned |= {str(position): pa.null() for position in range(named_width(names), width)}
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(pa.py_buffer(block.data).slice(0, block.size)),
                arrow_csv.ReadOptions(use_threads=False, column_names=list(map(str, range(width)))),
                arrow_csv.ParseOptions(
                    delimiter=self.layout.delimiter, newlines_in_values=b'"' in block.data
                ),
                arrow_csv.ConvertOptions(
                    column_types=pinned,
                    include_columns=list(pinned),
                    null_values=self.options.missing_words,
                    decimal_point=decimal,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = {name: table[str(self.positions[name])].combine_chunks() for name in types}
        return None if self._has_empty_row(block, columns.values()) else columns

    def strings(self, block: Block, wanted: Collection[str]) -> dict[str, pa.Array]:
        """The columns as text, whatever it takes."""
        if columns := self.typed(block, dict.fromkeys(wanted, pa.string()), "."):
            return columns
        cells: dict[str, list[str]] = {name: [] for name in wanted}
        for record in self._rows(block):
            for name, column in cells.items():
                column.append(record.cells[self.positions[name]])
        return {name: pa.array(column, pa.string()) for name, column in cells.items()}

    def error(self, block: Block, name: str, bad: BadCell, advice: str) -> ValueError:
        """The error for a bad value, at the first line of the block that holds it."""
        position = self.positions[name]
        holders = (row for row in self._rows(block) if row.cells[position].strip() == bad.value)
        line = next((row.line for row in holders), 0)
        if block.offset == self.layout.start and line == 0:
            advice += ", or unit_lines= if the line is not data"
        return self.stream.error(block.offset, line, bad.describe(name) + advice)

    def _rows(self, block: Block) -> Iterator[Record]:
        names, line = self.layout.names, 0
        try:
            for record in records(block.text.splitlines(keepends=True), self.layout.delimiter):
                line = record.line
                if fits(record.cells, names):
                    yield record
                elif not self.options.skip_ragged:
                    problem = (
                        f"{len(record.cells)} field(s) where the header has {len(names)}, so the row is "
                        "truncated, damaged or not data; pass skip_ragged=True to leave out such rows"
                    )
                    raise self.stream.error(block.offset, line, problem)
        except csv.Error as error:
            raise self.stream.error(
                block.offset, line, f"a quote may be left open after here ({error})"
            ) from None

    def _has_empty_row(self, block: Block, columns: Collection[pa.Array]) -> bool:
        """Whether the block has a row of bare separators. It is searched only if the columns allow one."""
        if any(column.type != pa.string() and not column.null_count for column in columns):
            return False
        blank = [
            pc.equal(pc.ascii_trim_whitespace(column), "") if column.type == pa.string() else column.is_null()
            for column in columns
        ]
        row = rb'[\r\n](?:[ \t%s]|"")+[\r\n]' % re.escape(self.layout.delimiter.encode())
        return count(reduce(pc.and_, blank)) > 0 and re.search(row, b"\n" + block.text) is not None

    def _without_footer(self, block: Block) -> Block:
        """Leaves out `skip_footer` lines. Without that option, refuses a last row that looks like totals."""
        skip = self.options.skip_footer
        start = 0 if skip else max(block.size - TAIL_BYTES, 0)
        lines = block.data[start : block.size].splitlines(keepends=True)
        filler = b' \t\r\n"\x1a' + self.layout.delimiter.encode()
        filled = (index for index in reversed(range(len(lines))) if lines[index].strip(filler))
        if skip:
            kept = min((index for _, index in zip(range(skip), filled, strict=False)), default=0)
            return block._replace(size=sum(map(len, lines[:kept])))
        if skip is None and (last := next(filled, None)) is not None:
            cells = lines[last].decode(errors="replace").split(self.layout.delimiter)
            labels = [label for cell in cells if TOTALS.fullmatch(label := cell.strip(' \t\r\n"'))]
            # A label that earlier rows have too is a level of a factor.
            if labels and labels[0].encode() not in b"".join(lines[:last]):
                problem = (
                    f"the last row, {labels[0]!r}, looks like a summary of the others; "
                    "pass skip_footer=1 to leave it out or skip_footer=0 to keep it"
                )
                raise self.stream.error(block.offset + start, last, problem)
        return block
