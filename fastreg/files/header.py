"""Finding the separator, the header and the first data row of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from typing import NamedTuple

from fastreg.files.blocks import Record, TextStream, records
from fastreg.files.names import folded, matches
from fastreg.files.options import Options
from fastreg.files.spelling import LOOSE_DATE, LOOSE_NUMBER, UNIT

DELIMITERS = ",;\t|"
HEAD_BYTES = 1 << 19
HEAD_ROWS = 250
SHAPE_ROWS = 12

is_value = re.compile(f"{LOOSE_NUMBER}|{LOOSE_DATE}", re.I).match
is_year = re.compile(r"(19|20)\d\d").fullmatch
is_unit = re.compile(UNIT).fullmatch


class Layout(NamedTuple):
    delimiter: str
    names: list[str]
    start: int  # offset of the first line after the header and its unit lines
    rows: list[list[str]]  # the first data rows
    pads_quotes: bool  # spaces come before opening quotes, which Arrow would take as text


def fits(cells: list[str], names: list[str]) -> bool:
    """Whether a row has the header's fields, give or take empty ones after the last name."""
    if len(cells) == len(names):
        return True
    named = named_width(names)
    return len(cells) >= named and not any(cells[named:])


def named_width(names: list[str]) -> int:
    return next(i + 1 for i in reversed(range(len(names))) if names[i])


def find_layout(stream: TextStream, wanted: Collection[str], options: Options) -> Layout:
    """The layout whose header holds the wanted names, or else the one that the file's shape suggests."""
    lines = stream.head(HEAD_BYTES)
    if b"\0" in b"".join(lines[:1]):
        raise stream.error(0, 0, "this is not text in the given encoding; try encoding='utf-16'")
    hint = re.fullmatch(rb'"?sep=([!-~\t])"?[,;\s]*', lines[0], re.I) if lines else None
    first = options.header_line - 1 if options.header_line else int(bool(hint))
    top = b"".join(lines[first : first + HEAD_ROWS])
    present = [delimiter for delimiter in DELIMITERS if delimiter.encode() in top] or [","]
    if present == [","] and not all(b"," in line for line in top.splitlines()):
        present.append(";")  # there may be just one column, with decimal commas
    delimiters = options.delimiter or (hint[1].decode() if hint else present)
    splits = [split for delimiter in delimiters if (split := _Split(lines, first, delimiter, options)).rows]
    if not splits:
        raise ValueError(
            f"{stream.path}: the file is empty" + (f" from line {first + 1} on" if first else "")
        )

    choices = [(split, found) for split in splits if wanted and (found := split.headers_with(wanted))]
    if options.header_line:
        choices = choices or [(split, [0]) for split in splits]
    choices = choices or [(split, found) for split in splits if (found := split.headers_by_shape())]
    if not choices:
        raise ValueError(f"{stream.path}: no line of column names found; add one, or pass header_line=")
    split, (header, *rivals) = max(choices, key=lambda choice: choice[0].merit(choice[1][0]))
    if rivals:
        rival_line = first + split.rows[rivals[0]].line + 1
        problem = f"this or line {rival_line} could be the header; pass header_line= or delimiter="
        raise stream.error(0, first + split.rows[header].line, problem)

    below = split.rows[header + 1 :]
    units = options.unit_lines
    data = below[len(list(takewhile(split.is_unit_line, below))) if units is None else units :]
    last = split.rows[len(split.rows) - len(data) - 1]
    data_line = first + (data[0].line if data else last.end)
    pads_quotes = split.delimiter == " " or f'{split.delimiter} "'.encode() in b"".join(lines[data_line:])
    start = sum(map(len, lines[:data_line]))
    return Layout(split.delimiter, split.rows[header].cells, start, [row.cells for row in data], pads_quotes)


class _Split:
    """The top of a file as one delimiter splits it. Headers are given as indexes into `rows`."""

    def __init__(self, lines: list[bytes], first: int, delimiter: str, options: Options) -> None:
        self.delimiter = delimiter
        self.rows: list[Record] = []
        with suppress(csv.Error):  # the wrong delimiter can leave a quote open
            self.rows.extend(islice(records(lines[first:], delimiter), HEAD_ROWS))
        self.missing = set(options.missing_words)
        self.places = range(min(len(self.rows), 1) if options.header_line else len(self.rows))
        # Titles come first, so the later rows show the table's shape.
        self.body = [row.cells for row in self.rows[len(self.rows) // 2 :][-SHAPE_ROWS:]]
        votes: Counter[int] = Counter()
        for cells in (cells for cells in self.body if any(map(is_value, cells))):
            for position, cell in enumerate(cells):
                votes[position] += 0 if cell in self.missing else 2 if is_value(cell) else -1
        self.numeric = {position for position, count in votes.items() if count > 0}

    def headers_with(self, wanted: Collection[str]) -> list[int]:
        """The best row with all the wanted names, then any rival that could be the header too."""
        one = folded(next(iter(wanted)))
        found = {}
        for index in self.places:
            cells = self.rows[index].cells
            if one in folded(" ".join(cells)) and all((places := matches(wanted, cells)).values()):
                found[index] = places
            elif any(map(self._heads_table, found)) and self._starts_data(index):
                break
        merits = {i: (self._heads_table(i), not any(map(is_value, self.rows[i].cells))) for i in found}
        best = [index for index in found if merits[index] == max(merits.values())]
        best = self._after_last_gap(best)
        others = [index for index in best if self.rows[index].cells != self.rows[best[0]].cells]
        return best[:1] + [
            i for i in others if found[i] != found[best[0]] or not self.is_unit_line(self.rows[i])
        ]

    def headers_by_shape(self) -> list[int]:
        """The fullest row of words above the data, then any rival that is not a line of units."""
        counts: dict[int, int] = {}
        for index in self.places:
            if counts and self._starts_data(index):
                break
            cells = self.rows[index].cells
            values = [cell for i, cell in enumerate(cells) if i in self.numeric and is_value(cell)]
            if self._heads_table(index) and all(map(is_year, values)):
                counts[index] = len(set(cells) - {""})
        if not self.numeric:
            return [max(counts, key=counts.__getitem__)] if counts else []
        counts = {i: count for i, count in counts.items() if not self._has_values(i)} or counts
        names = list(counts)[:1] + [i for i in list(counts)[1:] if not self.is_unit_line(self.rows[i])]
        return self._after_last_gap([i for i in names if counts[i] == max(map(counts.__getitem__, names))])

    def merit(self, header: int) -> tuple[bool, bool, float, int]:
        """How well this delimiter explains the file, given its header."""
        width = named_width(self.rows[header].cells)
        cells = [cell for row in self.body for cell in row if cell]
        return self._heads_table(header), width > 1, sum(map(bool, map(is_value, cells))) / len(cells), width

    def is_unit_line(self, row: Record) -> bool:
        """Whether a row has units over the numeric columns, and nothing that a data row would have."""
        filled = {i: cell for i, cell in enumerate(row.cells) if cell not in self.missing}
        words = {i: cell for i, cell in filled.items() if cell.strip("-")}
        if len(filled) > 1 and not words:  # dashes for "no unit", or a rule under the header
            return True
        over_numbers = [word for i, word in words.items() if i in self.numeric or not self.numeric]
        later = [other.cells for other in self.rows if other.line > row.line]
        return (
            2 * sum(map(bool, map(is_unit, over_numbers))) >= max(len(over_numbers), 1)
            and not any(map(is_value, words.values()))
            and bool(self.numeric or not later)
            and not any(
                cells[i : i + 1] == [word] and any(map(is_value, cells))
                for i, word in words.items()
                for cells in later
            )
        )

    def _heads_table(self, index: int) -> bool:
        names = self.rows[index].cells
        below = [row.cells for row in self.rows[index + 1 :][-SHAPE_ROWS:]]
        return 2 * sum(fits(cells, names) for cells in below[len(below) // 2 :]) >= (len(below) + 1) // 2

    def _has_values(self, index: int) -> bool:
        return any(is_value(cell) for i, cell in enumerate(self.rows[index].cells) if i in self.numeric)

    def _starts_data(self, index: int) -> bool:
        """Whether a run of rows with values starts here. A line such as `Serial,123` is not enough."""
        return all(map(self._has_values, range(index, min(index + SHAPE_ROWS, len(self.rows)))))

    def _after_last_gap(self, indexes: Sequence[int]) -> list[int]:
        """Leaves out the candidates that an empty line parts from a later one, with no data between."""
        rows = self.rows
        for index in reversed(indexes[1:]):
            after_gap = rows[index].line > rows[index - 1].line + 1
            if after_gap and not self._has_values(index - 1):
                return [later for later in indexes if later >= index]
        return list(indexes)
