"""Text files and workbooks: settles each file's decimal mark, then decodes block by block."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa

from fastreg import thresholds
from fastreg.files.blocks import TextBlock
from fastreg.files.cells import BadCell, cleaned
from fastreg.files.header import EmptyFile
from fastreg.files.kinds import Kind, Missing, convert
from fastreg.files.numbers import are_plain_numbers, decimal_mark
from fastreg.files.parts import FilePart, Role
from fastreg.files.paths import File
from fastreg.files.reader import ENOUGH_VALUES, Reader
from fastreg.files.spelling import MISSING_WORDS
from fastreg.files.table import TextTable
from fastreg.na_values import NO_CODES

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
        roles = dict.fromkeys(self.wanted, Role.TERM)
        numeric = self._plain_numbers(roles)
        for name, sample in self._samples_of_others(roles, numeric).items():
            if len(sample) and self.kind(name, Role.TERM, sample).is_numeric:
                numeric.add(name)
        return list(filter(numeric.__contains__, roles))

    def stored_kinds(self, roles: Mapping[str, Role]) -> dict[str, Kind]:
        samples = self._samples_of_others(roles, self._plain_numbers(roles))
        plain = {role: Kind(role, Missing.of("", role, NO_CODES), pa.float64()) for role in Role}
        return {
            name: self.kind(name, role, samples[name]) if name in samples else plain[role]
            for name, role in roles.items()
        }

    def _samples_of_others(self, roles: Mapping[str, Role], known: Collection[str]) -> dict[str, pa.Array]:
        others = {name: role for name, role in roles.items() if name not in known}
        return self.samples(others) if others or not known else {}

    def _plain_numbers(self, roles: Mapping[str, Role]) -> set[str]:
        """Those of many columns whose samples are plainly float64. They are all looked at in one array."""
        if len(roles) < thresholds.WIDE_FRAME or self.options.date_format or self.na_values.everywhere:
            return set()
        coded = self.na_values.by_column
        pending = {name: 0 for name, role in roles.items() if not (role.is_label or name in coded)}
        plain = set()
        for piece in self.survey(pending) if pending else ():
            text = cleaned(pa.concat_arrays(list(piece.values())), MISSING_WORDS)
            shape = len(piece), len(text) // len(piece)
            counts = np.reshape(text.is_valid(), shape).sum(axis=1)
            faults = shape[1] - np.reshape(are_plain_numbers(text), shape).sum(axis=1)
            for name, count, fault in zip(piece, counts.tolist(), faults.tolist(), strict=True):
                count += pending.pop(name)
                if not fault and count >= ENOUGH_VALUES:
                    plain.add(name)
                elif not fault:
                    pending[name] = count
            if not pending:
                break
        return plain

    def survey(self, names: Collection[str]) -> Iterator[dict[str, pa.Array]]:
        for table in self._tables():
            for block in table.blocks(SURVEY_BYTES):
                yield table.strings(block, table.locate(names))

    def stored_parts(
        self, roles: Mapping[str, Role], kinds: dict[str, Kind]
    ) -> Iterator[tuple[File, FilePart]]:
        plan = _Plan(kinds)
        for table in self._tables():
            positions = table.locate(roles)
            numeric = {name: positions[name] for name in plan.numeric}
            decode = partial(self._decode, table, positions, kinds, plan, _DecimalMark(table, numeric))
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
        plan: "_Plan",
        mark: "_DecimalMark",
        block: TextBlock,
    ) -> pa.Table:
        parsed = table.typed(block, positions, plan.types, mark.so_far(), plan.missing)
        columns = parsed or table.strings(block, positions)
        for name, kind in (plan.unfinished if parsed else kinds).items():
            dayfirst = partial(self.day_order, name)
            try:
                columns[name] = convert(columns[name], kind, dayfirst, mark.settled, self.options.thousands)
            except BadCell as bad:
                could_be_labels = kind.role is Role.TERM and kind.type != pa.string()
                raise table.error(block, name, bad, could_be_labels) from None
        return pa.Table.from_arrays(list(columns.values()), list(columns))


class _Plan:
    """What to ask of the fast parser, and what is then left to do. Each kind is looked at once."""

    def __init__(self, kinds: dict[str, Kind]) -> None:
        distinct = {id(kind): kind for kind in kinds.values()}
        types = {key: kind.type if kind.arrow_parses else pa.string() for key, kind in distinct.items()}
        numeric = {key for key, kind in distinct.items() if kind.is_numeric}
        finished = {key for key in numeric if not distinct[key].missing.numbers}
        self.types = {name: types[id(kind)] for name, kind in kinds.items()}
        self.numeric = [name for name, kind in kinds.items() if id(kind) in numeric]
        self.unfinished = {name: kind for name, kind in kinds.items() if id(kind) not in finished}
        # The parser takes one list of missing words for all the columns that it parses.
        words = [set(kind.missing.words) for key, kind in distinct.items() if types[key] != pa.string()]
        self.missing = set.intersection(*words) if words else set()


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
