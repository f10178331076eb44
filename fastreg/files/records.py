"""Lines of text to records of cells. Slower than Arrow, but more lenient."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

PADDING = " \t\r\n\xa0\x1a\ufeff"  # \x1a ends a DOS file, and \ufeff starts a file that was appended


class Record(NamedTuple):
    line: int  # where it starts, counting from 0
    end: int  # the line after it
    cells: list[str]  # trimmed
    is_ended: bool  # by a line end, with no NUL before it
    is_torn: bool  # NULs part two pieces of text, as when a logger restarts in the middle of a row


def records(lines: Sequence[bytes], delimiter: str) -> Iterator[Record]:
    """The rows, those of bare separators included. A line with nothing on it is no row."""
    texts = (line.replace(b"\0", b"").decode().removeprefix("\ufeff") for line in lines)
    if delimiter == " ":
        texts = (text.replace("\t", " ").strip(PADDING) + "\n" for text in texts)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    tear = re.compile(rb"[^\0]\0+[^\0\s\"%s]" % re.escape(delimiter.encode()))
    line = 0
    for row in reader:
        cells = [cell.strip(PADDING) for cell in row]
        if delimiter == " " and cells[:1] == ["#"]:  # the mark of a comment is no column
            cells = _without_comment_mark(cells)
        raw = lines[reader.line_num - 1]
        if len(cells) > 1 or any(cells) or b'"' in raw:
            is_ended = raw.endswith((b"\n", b"\r"))
            is_torn = False
            if b"\0" in raw:
                is_ended = is_ended and b"\0" not in raw.rstrip()[-1:]
                is_torn = tear.search(raw) is not None
            yield Record(line, reader.line_num, cells, is_ended, is_torn)
        line = reader.line_num


def _without_comment_mark(cells: list[str]) -> list[str]:
    """`# x y` and `# fields: x y` have two cells. The first keeps the mark, which names ignore."""
    words = cells[2:] if len(cells) > 2 and cells[1].endswith(":") else cells[1:]
    return [" ".join(["#", *words[:1]]), *words[1:]]
