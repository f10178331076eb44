"""Which records below a header are data, and which of those have their fields in the right places."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from fastreg.files.header import Header
from fastreg.files.records import Record
from fastreg.files.top import filled_width, is_moment, is_value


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
        self._whole = [row.cells for row in self.first_rows if row.is_ended] or [header.names]
        widths = Counter(map(len, self._whole))
        self._widest = max(widths)
        self._common_width = min((width for width in widths if width >= self.named), default=self.named)
        # Arrow may parse rows of this width, as they need no look at their cells. 0 if there are none.
        trusted = [width for width in widths if min(self.named, self._widest) <= width <= self._common_width]
        self.usual_width = max(trusted, key=widths.__getitem__, default=0)

    @cached_property
    def _last_contents(self) -> set[str]:
        return {_content(cells[self.named - 1]) for cells in self._whole if len(cells) == self._common_width}

    @cached_property
    def _first_labels(self) -> set[str]:
        """The words that start rows. Empty if most rows start with a value."""
        firsts = [cells[0] for cells in self._whole if len(cells) > 1]
        words = [first for first in firsts if not is_value(first)]
        return set(words) if 2 * len(words) >= len(firsts) else set()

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
        if self._widest == 1 or self._is_remark(cells):
            return f"{counts}, and it does not look like data"
        return None

    def _is_remark(self, cells: list[str]) -> bool:
        """Whether a short row starts with a word where others have values, or is a new word and no more."""
        first = cells[0]
        if first in self.header.missing or is_value(first) or is_moment(first):
            return False
        return not self._first_labels or len(cells) == 1 and first not in self._first_labels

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
