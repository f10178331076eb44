"""The top of a text file as one delimiter splits it: which rows look like names, units or data."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from enum import IntEnum
from itertools import compress, count, islice

from fastreg.files.names import folded, matches, numbered
from fastreg.files.records import Record, records
from fastreg.files.spelling import LOOSE_DATE, LOOSE_NUMBER, LOOSE_TIME, MONTH_SPELLINGS, UNIT

TOP_ROWS = 250
SHAPE_ROWS = 12

is_value = re.compile(f"{LOOSE_NUMBER}|{LOOSE_DATE}", re.I).match
is_moment = re.compile(f"{LOOSE_DATE}|{LOOSE_TIME}", re.I).match
is_period = re.compile("|".join([r"(19|20)\d\d", *MONTH_SPELLINGS]), re.I).fullmatch  # may name a column
is_unit = re.compile(UNIT).fullmatch
_is_plain_number = re.compile(r"-?\d+(\.\d+)?").fullmatch
_ONE_DIGIT = str.maketrans("123456789", "0" * 9)


class Agreement(IntEnum):
    """How well the rows below a line agree with its number of fields."""

    NONE = 0
    LOOSE = 1  # they are shorter, or have one field more
    EXACT = 2


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is not blank."""
    return next((i + 1 for i in reversed(range(len(cells))) if cells[i]), 0)


def _places_of_non_values(cells: Sequence[str]) -> set[int]:
    """Cells that differ only in their digits are alike, so a long row of numbers takes few tests."""
    shapes = "\n".join(cells).translate(_ONE_DIGIT).split("\n")
    if len(shapes) != len(cells):
        shapes = list(cells)
    doubtful = {shape for shape in set(shapes) if not _is_plain_number(shape)}
    places = compress(count(), map(doubtful.__contains__, shapes))
    return {place for place in places if not is_value(cells[place])}


class Top:
    """The rows that are not blank, from line `first` on. Headers are given as indexes into `rows`."""

    def __init__(
        self, lines: list[bytes], first: int, delimiter: str, missing: Collection[str], starts_at_header: bool
    ) -> None:
        self.lines = lines
        self.first = first
        self.delimiter = delimiter
        self.missing = missing
        self.starts_at_header = starts_at_header
        self.rows = self._filled_rows(first, len(lines))
        # Titles come first, so the later rows show the table's shape.
        self.body = [row.cells for row in self.rows[len(self.rows) // 2 :][-SHAPE_ROWS:]]
        votes: Counter[int] = Counter()
        against: Counter[int] = Counter()
        self._value_count = 0
        for cells in self.body:
            others = _places_of_non_values(cells)
            self._value_count += len(cells) - len(others)
            if len(others) < len(cells):
                blanks = compress(count(), map(missing.__contains__, cells))
                filled = set(range(len(cells))).difference(blanks)
                votes.update(filled - others)
                against.update(filled & others)
        self.numeric = {place for place, times in votes.items() if 2 * times > against.get(place, 0)}

    def titles(self) -> list[Record]:
        """The rows above line `first`."""
        return self._filled_rows(0, self.first)

    def headers_with(self, wanted: Collection[str]) -> list[int]:
        """The best row with all the wanted names, then any rival that could be the header too."""
        one = folded(re.sub(r"\.\d+$", "", next(iter(wanted))))  # less a twin's number
        found = {}
        for index in self._candidates():
            cells = self.rows[index].cells
            if one in folded(" ".join(cells)) and all((places := matches(wanted, numbered(cells))).values()):
                found[index] = places
            elif any(map(self._agreement, found)) and self._starts_data(index):
                break
        merits = {i: (self._agreement(i), not any(map(is_value, self.rows[i].cells))) for i in found}
        best = self._after_last_gap([index for index in found if merits[index] == max(merits.values())])
        rivals = [i for i in best[1:] if found[i] != found[best[0]] or not self._is_units(self.rows[i])]
        return best[:1] + rivals

    def headers_by_shape(self) -> list[int]:
        """The fullest row of words above the data, then any rival that is not a line of units."""
        if self.starts_at_header:
            return [0]
        counts: dict[int, int] = {}
        for index in self._candidates():
            if counts and self._starts_data(index):
                break
            cells = self.rows[index].cells
            values = [cell for i, cell in enumerate(cells) if i in self.numeric and is_value(cell)]
            needed = Agreement.LOOSE if self._starts_data(index + 1) else Agreement.EXACT
            if all(map(is_period, values)) and self._agreement(index) >= needed:
                counts[index] = len(set(cells) - {""})
        if not self.numeric:
            return [max(counts, key=counts.__getitem__)] if counts else []
        counts = {i: names for i, names in counts.items() if not self._has_values(i)} or counts
        names = list(counts)[:1] + [i for i in list(counts)[1:] if not self._is_units(self.rows[i])]
        return self._after_last_gap([i for i in names if counts[i] == max(map(counts.__getitem__, names))])

    def first_data_row(self) -> int:
        """Where the data starts when there is no header to go by: below comments and lines of words."""
        narrowest = min((len(cells) for cells in self.body if any(map(is_value, cells))), default=0)
        for index, row in enumerate(self.rows):
            numbers = [cell for i, cell in enumerate(row.cells) if i in self.numeric]
            is_data = self._has_values(index) or all(cell in self.missing for cell in numbers)
            is_title = len(row.cells) < narrowest and not is_value(row.cells[0])
            if is_data and not is_title and not self._is_comment(row):
                return index
        return len(self.rows)

    def heads_columns(self, index: int) -> bool:
        """Whether a row could be the header of a table with several columns."""
        return self._agreement(index) > Agreement.NONE and filled_width(self.rows[index].cells) > 1

    def merit(self, index: int) -> tuple[bool, Agreement, float, int]:
        """How well this delimiter explains the file, given its header."""
        width = filled_width(self.rows[index].cells)
        return self.heads_columns(index), self._agreement(index), self._share_of_values(), width

    def merit_of_width(self, width: int) -> tuple[bool, float]:
        """How well this delimiter explains the file, given its number of columns."""
        agreeing = [cells for cells in self.body if filled_width(cells) <= width <= len(cells)]
        return 2 * len(agreeing) >= len(self.body), self._share_of_values()

    def is_note(self, row: Record) -> bool:
        """Whether a row below the header is units or a comment."""
        return self._is_comment(row) or self._is_units(row)

    def has_row_names(self, index: int) -> bool:
        """Whether R wrote the table: rows have an extra first field, quoted and unique, and bare numbers."""
        header = self.rows[index]
        if not self.lines[header.line].startswith(b'"'):
            return False
        below = [row for row in self.rows[index + 1 :] if row.cells != header.cells and row.is_ended]
        longer = [row for row in below if len(row.cells) == len(header.cells) + 1]
        labels = [row.cells[0] for row in longer]
        return (
            2 * len(longer) > len(below)
            and all(self.lines[row.line].startswith(b'"') for row in longer)
            and any(self.lines[row.line].count(b'"') < 2 * sum(map(bool, row.cells)) for row in longer)
            and (len(set(labels)) == len(labels) or labels[0] == "1" != labels[1])  # appending restarts at 1
            and not any(map(is_moment, labels))
        )

    def _filled_rows(self, start: int, stop: int) -> list[Record]:
        rows: list[Record] = []
        filled = (row for row in records(self.lines[:stop], self.delimiter, start) if any(row.cells))
        with suppress(csv.Error):  # the wrong delimiter can leave a quote open
            rows.extend(islice(filled, TOP_ROWS))
        return rows

    def _candidates(self) -> Iterable[int]:
        """The rows that could be the header. One that repeats an earlier row is no new candidate."""
        firsts: dict[tuple[str, ...], int] = {}
        for index, row in enumerate(self.rows[:1] if self.starts_at_header else self.rows):
            firsts.setdefault(tuple(row.cells), index)
        return firsts.values()

    def _share_of_values(self) -> float:
        return self._value_count / sum(len(cells) - cells.count("") for cells in self.body)

    def _is_comment(self, row: Record) -> bool:
        """Whether a row starts with a `#` that is not part of a label or of a spreadsheet's error."""
        is_marked = re.match(r"#(?![A-Z/0]+[!?]|N/A)", row.cells[0]) is not None
        is_words = row.cells[0].startswith("# ") or not any(map(is_value, row.cells))
        return is_marked and is_words and bool(self.numeric)

    def _is_units(self, row: Record) -> bool:
        """Whether a row has units over the numeric columns, and nothing that a data row would have."""
        filled = {i: cell for i, cell in enumerate(row.cells) if cell not in self.missing}
        words = {i: cell for i, cell in filled.items() if cell.strip("-=")}
        if not words:  # dashes for "no unit", or a rule under the header
            return len(filled) > 1 or len(row.cells) == 1 and len(filled.get(0, "")) > 4
        over_numbers = [word for i, word in words.items() if i in self.numeric or not self.numeric]
        later = [other.cells for other in self.rows if other.line > row.line]
        return (
            2 * sum(1 for word in over_numbers if is_unit(word)) >= max(len(over_numbers), 1)
            and not any(map(is_value, words.values()))
            and bool(self.numeric or not later)
            and not any(
                cells[i : i + 1] == [word] and any(map(is_value, cells))
                for i, word in words.items()
                for cells in later
            )
        )

    def _agreement(self, index: int) -> Agreement:
        names = self.rows[index].cells
        named = filled_width(names)
        last = self.rows[index + 1 :][-SHAPE_ROWS:]
        below = [row.cells for row in last[len(last) // 2 :]]
        exact = [
            cells for cells in below if len(cells) == len(names) or filled_width(cells) <= named <= len(cells)
        ]
        if 2 * len(exact) >= len(below) or self.has_row_names(index):
            return Agreement.EXACT
        loose = [cells for cells in below if 1 < len(cells) <= len(names) + 1]
        return Agreement.LOOSE if 2 * len(loose) >= len(below) else Agreement.NONE

    def _has_values(self, index: int) -> bool:
        return any(is_value(cell) for i, cell in enumerate(self.rows[index].cells) if i in self.numeric)

    def _starts_data(self, index: int) -> bool:
        """Whether a run of rows with values starts here. A line such as `Serial,123` is not enough."""
        return all(map(self._has_values, range(index, min(index + SHAPE_ROWS, len(self.rows)))))

    def _after_last_gap(self, indexes: Sequence[int]) -> list[int]:
        """Leaves out the candidates that an empty line parts from a later one, with no data between."""
        for index in reversed(indexes[1:]):
            after_gap = self.rows[index].line > self.rows[index - 1].line + 1
            if after_gap and not self._has_values(index - 1):
                return [later for later in indexes if later >= index]
        return list(indexes)
