"""Lines of text to records of cells. Slower than Arrow, but more lenient."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

NUL = 0
PADDING = " \t\r\n\xa0\x1a\ufeff"  # \x1a ends a DOS file, and \ufeff starts a file that was appended


class Record(NamedTuple):
    line: int  # where it starts, counting from 0
    end: int  # the line after it
    cells: list[str]  # trimmed
    is_ended: bool  # by a line end, with no NUL before it
    is_torn: bool  # NULs cut its text short, as when a logger loses power in the middle of a row


def records(lines: Sequence[bytes], delimiter: str, start: int = 0) -> Iterator[Record]:
    """The rows from line `start` on, those of bare separators too. A line with nothing on it is no row."""
    texts = (line.replace(b"\0", b"").decode().removeprefix("\ufeff") for line in lines[start:])
    is_aligned = delimiter == " "
    reader = csv.reader(
        map(_aligned, texts) if is_aligned else texts, delimiter=delimiter, skipinitialspace=True
    )
    line = start
    for row in reader:
        end = start + reader.line_num
        cells = [cell.strip(PADDING) for cell in row]
        if is_aligned and cells[:1] == ["#"]:
            cells = _without_comment_mark(cells)
        raw = lines[end - 1]
        if NUL not in raw:
            is_ended = raw[-1] in b"\r\n"
            is_torn = False
        else:
            is_ended = raw[-1] in b"\r\n" and raw.rstrip()[-1] != NUL
            is_torn = bool(re.search(rb'[^\0]\0+([^\0\s"%s]|\Z)' % re.escape(delimiter.encode()), raw))
        if len(cells) > 1 or any(cells) or b'"' in raw:
            yield Record(line, end, cells, is_ended, is_torn)
        line = end


def _aligned(text: str) -> str:
    """A line of columns aligned with spaces or tabs. A lone quote in a comment opens no field."""
    text = text.replace("\t", " ").strip(PADDING)
    if text.startswith("#") and text.count('"') % 2:
        text = text.replace('"', "")
    return text + "\n"


def _without_comment_mark(cells: list[str]) -> list[str]:
    """`# x y` and `# fields: x y` have two cells. The first keeps the mark, which names ignore."""
    words = cells[2:] if len(cells) > 2 and cells[1].endswith(":") else cells[1:]
    return [" ".join(["#", *words[:1]]), *words[1:]]
