"""One text file or sheet: its blocks, split into the wanted columns."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping

import pyarrow as pa
from pyarrow import csv as arrow_csv

from fastreg.engine.text import split_plain
from fastreg.files.blocks import TextBlock, TextStream, filler
from fastreg.files.cells import BadCell
from fastreg.files.header import find_header
from fastreg.files.names import locate
from fastreg.files.options import Options
from fastreg.files.paths import File, Format
from fastreg.files.records import Record, records
from fastreg.files.shape import RowShape
from fastreg.files.top import is_value
from fastreg.files.workbook import sheet_text

TOTALS = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|average|mean|합계|총계|평균|合计|合計|总计)( ?\(.*\))?:?", re.I
)
TOTALS_BYTES = 1 << 16  # how far above the last row its label is looked for
FEW_FAULTS = 0.2  # above this share of the rows, leaving them out is no cure
_TEXT, _FLOAT = pa.string().id, pa.float64().id


class TextTable:
    """`wanted` names help to find the header. Other methods take the positions that `locate` gives."""

    def __init__(self, file: File, wanted: Collection[str], options: Options) -> None:
        self.options = options
        if file.format is Format.WORKBOOK:
            self.stream = TextStream(file, "utf-8", sheet_text(file.path, wanted, options))
        else:
            self.stream = TextStream(file, options.encoding)
        self.header = find_header(self.stream, wanted, options)
        self.shape = RowShape(self.header)
        self._check_names()

    def locate(self, names: Collection[str]) -> dict[str, int]:
        return locate(names, self.header.names, self.stream.file)

    def blocks(self, size: int) -> Iterator[TextBlock]:
        for block in self.stream.blocks(self.header.start, size, self.header.delimiter):
            yield self._without_footer(block) if block.is_last else block

    def typed(
        self,
        block: TextBlock,
        positions: Mapping[str, int],
        types: Mapping[str, pa.DataType],
        decimal: str = ".",
        missing: Collection[str] = ("",),
    ) -> dict[str, pa.Array] | None:
        """The columns parsed at full speed, or None if anything in the block is unusual."""
        width = self.shape.usual_width
        if not (self.header.arrow_splits and block.size and width and max(positions.values()) < width):
            return None
        texts = [positions[name] for name, kind in types.items() if kind.id == _TEXT]
        parsed = sorted(set(positions.values()).difference(texts))
        if b"\0" in block.data or self._may_repeat_header(block, parsed):
            return None
        if width <= len(self.header.names) and {kind.id for kind in types.values()} <= {_TEXT, _FLOAT}:
            data = memoryview(block.data)[: block.size]
            if fields := split_plain(data, width, parsed, texts, self.header.delimiter, decimal, missing):
                return {name: fields[position] for name, position in positions.items()}
        pinned = {str(positions[name]): kind for name, kind in types.items()}
        pinned |= {str(position): pa.null() for position in range(len(self.header.names), width)}
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(pa.py_buffer(block.data).slice(0, block.size)),
                arrow_csv.ReadOptions(use_threads=False, column_names=list(map(str, range(width)))),
                arrow_csv.ParseOptions(
                    delimiter=self.header.delimiter, newlines_in_values=b'"' in block.data
                ),
                arrow_csv.ConvertOptions(
                    column_types=pinned,
                    include_columns=list(pinned),
                    null_values=list(missing),
                    decimal_point=decimal,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        return {name: table[str(position)].combine_chunks() for name, position in positions.items()}

    def strings(self, block: TextBlock, positions: Mapping[str, int]) -> dict[str, pa.Array]:
        """The columns as text, whatever it takes. Fields that a row leaves out are blank."""
        if columns := self.typed(block, positions, dict.fromkeys(positions, pa.string())):
            return columns
        cells: dict[int, list[str]] = {position: [] for position in positions.values()}
        for record in self._rows(block):
            for position, column in cells.items():
                column.append(record.cells[position] if position < len(record.cells) else "")
        return {name: pa.array(cells[position], pa.string()) for name, position in positions.items()}

    def error(self, block: TextBlock, name: str, bad: BadCell, could_be_labels: bool) -> ValueError:
        """The error for a bad value, at the first line of the block that holds it."""
        position = self.locate([name])[name]
        rows = [row for row in self._rows(block) if any(row.cells)]
        holders = (
            row
            for row in rows
            if [cell.strip() for cell in row.cells[position : position + 1]] == [bad.value]
        )
        row = next(holders, rows[0])
        advice = bad.advice()
        if could_be_labels:
            advice += ", or use C() for labels"
        if bad.value in self.header.names:
            advice = "another header starts here, so split the file"
        elif block.offset == self.header.start and row is rows[0] and not is_value(bad.value):
            advice += ", or unit_lines= if the line is not data"
        elif block.is_last and row is rows[-1] and not is_value(bad.value):
            advice += ", or skip_footer=1 if the line is not data"
        return self.stream.error(block.offset, row.line, f"{bad.describe(name)}; {advice}")

    def _records(self, block: TextBlock) -> Iterator[Record]:
        line = 0
        try:
            for record in records(block.lines(), self.header.delimiter):
                line = record.line
                if not self.shape.is_no_row(record):
                    yield record
        except csv.Error as error:
            problem = f"a quote may be left open after here ({error})"
            raise self.stream.error(block.offset, line, problem) from None

    def _rows(self, block: TextBlock) -> Iterator[Record]:
        """The block's rows. One that `skip_ragged` leaves out keeps its place, with no cells."""
        for record in self._records(block):
            if not (fault := self.shape.fault(record)):
                yield record
            elif self.options.skip_ragged:
                yield record._replace(cells=[])
            else:
                faults = [self.shape.fault(each) for each in self._records(block)]
                are_few = len(faults) - faults.count(None) <= max(FEW_FAULTS * len(faults), 2)
                cure = (
                    "correct it, or pass skip_ragged=True to drop such rows"
                    if are_few
                    else self._names_cure()
                )
                raise self.stream.error(block.offset, record.line, f"{fault}; {cure}")

    def _check_names(self) -> None:
        """Refuses names that do not fit most of the first rows, which `skip_ragged` must not hide."""
        rows = self.shape.first_rows
        if self.options.skip_footer:
            rows = rows[: -self.options.skip_footer]
        rows = [row for row in rows if row.is_ended or len(row.cells) > self.shape.named]
        faulty = [row for row in rows if self.shape.fault(row)]
        if 2 * len(faulty) > len(rows):
            raise self.stream.error(0, faulty[0].line, f"{self.shape.fault(faulty[0])}; {self._names_cure()}")
        if rows and self.options.names:
            widest = max(len(row.cells) for row in rows)
            if widest < self.shape.named:
                raise ValueError(
                    f"{self.stream.file}: names= has {self.shape.named} names for {widest} field(s)"
                )

    def _names_cure(self) -> str:
        header_line = f" and header_line={self.header.line}" if self.header.line else ""
        return (
            f"many rows are like it, so pass names= with a name for every field{header_line}, or delimiter="
        )

    def _may_repeat_header(self, block: TextBlock, parsed: list[int]) -> bool:
        """Searches for those lines above the data that would not stop Arrow by a word in a parsed column."""
        for cells, written in self.header.above:
            if len(cells) != self.shape.usual_width:
                continue
            stops_arrow = any(cells[i] not in self.header.missing and not is_value(cells[i]) for i in parsed)
            if not stops_arrow and written in block.data:
                return True
        return False

    def _without_footer(self, block: TextBlock) -> TextBlock:
        """Leaves out `skip_footer` lines, and the blank rows that then end the file."""
        blank = filler(self.header.delimiter)
        text = block.data.rstrip(blank)
        for _ in range(self.options.skip_footer or 0):
            text = text[: _last_line_start(text)].rstrip(blank)
        if self.options.skip_footer is None:
            self._refuse_totals(text, block.offset)
        if not text:
            return block._replace(size=0)
        # The last row goes on to its line end, which is past the closing quote if one follows.
        rest = re.compile(rb'(?:\s*"(?!"))?[^\r\n]*[\r\n]?').match(block.data, len(text), block.size)
        assert rest
        return block._replace(size=rest.end())

    def _refuse_totals(self, text: bytes, offset: int) -> None:
        start = _last_line_start(text)
        last = text[start:].decode()
        cells = last.split() if self.header.delimiter == " " else last.split(self.header.delimiter)
        labels = [label for cell in cells if TOTALS.fullmatch(label := cell.strip(' \t"'))]
        # A label that earlier rows have too is a level of a factor.
        if labels and labels[0].encode() not in text[max(start - TOTALS_BYTES, 0) : start]:
            problem = (
                f"the last row, {labels[0]!r}, looks like a summary of the others; "
                "pass skip_footer=1 to leave it out or skip_footer=0 to keep it"
            )
            raise self.stream.error(offset + start, 0, problem)


def _last_line_start(text: bytes) -> int:
    after_newline = text.rfind(b"\n") + 1
    return max(after_newline, text.rfind(b"\r", after_newline) + 1)
