"""Which records below a header are data, and which of those have their fields in the right places."""

import re
from collections.abc import Sequence
from statistics import multimode

from fastreg.files.header import Header
from fastreg.files.records import Record
from fastreg.files.top import filled_width, is_value


class RowShape:
    """What a file's first rows show about all of its rows."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self.named = filled_width(header.names)
        above = [cells[: filled_width(cells)] for cells, _ in header.above]
        self._above = {tuple(cells) for cells in above}
        self._above_starts = {cells[0] for cells in above}
        self._titles = {
            _without_numbers(cells) for cells in above if len(cells) < self.named and cells[0][:1].isalpha()
        }
        self.first_rows = [row for row in header.below if not self.is_no_row(row)]
        whole = [row.cells for row in self.first_rows if row.is_ended] or [header.names]
        self._widest = max(map(len, whole))
        full = [cells for cells in whole if len(cells) >= self.named]
        self._common_width = min(map(len, full), default=self.named)
        last_cells = [cells[self.named - 1] for cells in full if len(cells) == self._common_width]
        self._last_contents = set(map(_content, last_cells))
        self._starts_with_values = 2 * sum(1 for cells in whole if is_value(cells[0])) > len(whole)
        # The width that Arrow is asked to parse; 0 if no row shows one.
        widths = [len(row.cells) for row in self.first_rows if not self.fault(row)]
        self.usual_width = min(multimode(width for width in widths if self._is_regular(width)), default=0)

    def is_no_row(self, record: Record) -> bool:
        """Whether a record is a comment, or repeats the titles, header or units after a restart."""
        cells = record.cells
        if cells[0] in self._above_starts and tuple(cells[: filled_width(cells)]) in self._above:
            return True
        if cells[0] == "#" or cells[0].startswith("# "):
            return self.header.delimiter == " " or len(cells) != len(self.header.names)
        if self._titles and cells[0][:1].isalpha() and (width := filled_width(cells)) < self.named:
            return _without_numbers(cells[:width]) in self._titles  # its time of day has changed
        return False

    def fault(self, record: Record) -> str | None:
        """Why a record's fields cannot be given to the columns, or None if they can."""
        cells = record.cells
        if record.is_torn:
            return "NUL bytes break the row, as after a power cut"
        if len(cells) == self.named or not any(cells):
            return None
        counts = f"{len(cells)} field(s) where the header has {self.named}"
        if len(cells) > self.named:
            return None if self._has_spare_fields(cells) else f"{counts}, so its values may be shifted"
        if not record.is_ended and len(cells) < self._widest:
            return f"{counts} and no line end, so the row is cut"
        if self.header.delimiter == " ":
            return f"{counts}, and spaces do not show which are left out"
        is_word = cells[0] not in self.header.missing and not is_value(cells[0])
        if self._widest == 1 or self._starts_with_values and is_word:
            return f"{counts}, and it does not look like data"
        return None

    def _is_regular(self, width: int) -> bool:
        """Whether every row of this width can be trusted without a look at its cells."""
        return min(self.named, self._widest) <= width <= self._common_width

    def _has_spare_fields(self, cells: list[str]) -> bool:
        """Whether the fields past the last name are unnamed columns, or plainly trailing separators."""
        if any(cells[len(self.header.names) :]):
            return False
        if len(cells) <= self._common_width:
            return True
        if any(cells[self.named :]):
            return False
        # A stray separator leaves a blank too, if it pushes a blank last column out.
        last_content = _content(cells[self.named - 1])
        return len(cells) == len(self.header.names) or self._last_contents == {last_content} != {"blank"}


def _content(cell: str) -> str:
    if not cell:
        return "blank"
    return "value" if is_value(cell) else "word"


def _without_numbers(cells: Sequence[str]) -> tuple[str, ...]:
    return tuple(re.sub(r"[-+]?\d+", "0", cell) for cell in cells)
