"""Finding the separator, the header and the first data row of a text file."""

import re
from collections.abc import Collection
from itertools import takewhile
from typing import NamedTuple

from fastreg.files.blocks import TextStream
from fastreg.files.names import numbered
from fastreg.files.options import Options
from fastreg.files.paths import Format
from fastreg.files.records import Record
from fastreg.files.spelling import MISSING_WORDS
from fastreg.files.top import TOP_ROWS, Top

DELIMITERS = ",;\t|"
HEAD_BYTES = 1 << 19


class EmptyFile(ValueError):
    """A file with nothing but blanks in it."""


class Header(NamedTuple):
    """What the top of a file says about the rest."""

    delimiter: str
    names: list[str]
    line: int | None  # of the names, counting from 1
    start: int  # offset of the first line after the header and its unit lines
    above: list[tuple[list[str], bytes]]  # the titles, header and units, as cells and as written
    below: list[Record]  # the first rows from `start` on
    missing: frozenset[str]  # words that mean missing in some column
    arrow_splits: bool  # False if spaces align the columns or precede quotes, which Arrow takes as text


def find_header(stream: TextStream, wanted: Collection[str], options: Options) -> Header:
    """The header that holds the wanted names, or else the one that the file's shape suggests."""
    lines = stream.head(HEAD_BYTES)
    if lines and b"\0" in lines[0].strip(b"\0\r\n"):
        raise stream.not_text(0, 0)
    if not any(line.strip(b' \t\r\n"\x1a\0,;') for line in lines):
        raise EmptyFile(f"{stream.file}: the file is empty")
    codes = options.na_values
    missing = frozenset(MISSING_WORDS).union(*map(codes.words, ["", *codes.by_column]))
    top, index = _choose(stream, lines, wanted, options, missing)
    rows = top.rows

    if index is None:  # the file has no header, and `names` stands in for it
        names_end = top.first
        data = rows[top.first_data_row() :]
    else:
        names_end = rows[index].end
        data = rows[index + 1 :]
        data = data[len(list(takewhile(top.is_note, data))) :]
    skipped = rows[: len(rows) - len(data)]
    data_line = skipped[-1].end if skipped else top.first
    if options.unit_lines is not None:
        data_line = names_end + options.unit_lines
    below = [row for row in rows if row.line >= data_line]

    names = list(options.names or ())
    if index is not None and not names:
        names = numbered(rows[index].cells)
        if top.has_row_names(index):
            line = rows[index].line
            if not any(row.cells[-1] for row in below):
                problem = (
                    "each row has one field more than this header, a row name first or a blank last; "
                    f"pass names= with a name for every field, and header_line={line + 1}"
                )
                raise stream.error(0, line, problem)
            names.insert(0, "")
    return Header(
        delimiter=top.delimiter,
        names=names,
        line=None if index is None else rows[index].line + 1,
        start=sum(map(len, lines[:data_line])),
        above=[
            (row.cells, lines[row.line].strip()) for row in [*top.titles(), *rows] if row.line < data_line
        ],
        below=below,
        missing=missing,
        arrow_splits=top.delimiter != " "
        and f'{top.delimiter} "'.encode() not in b"".join(lines[data_line:]),
    )


def _choose(
    stream: TextStream, lines: list[bytes], wanted: Collection[str], options: Options, missing: frozenset[str]
) -> tuple[Top, int | None]:
    """The file's top as the best delimiter splits it, and which of its rows is the header."""
    hint = re.fullmatch(rb'"?sep=([!-~\t])"?[,;\s]*', lines[0], re.I)  # as Excel writes it
    first = 1 if hint else 0
    if options.header_line:
        first = options.header_line - 1
    stated = options.delimiter or (hint[1].decode() if hint else None)
    if stream.file.format is Format.WORKBOOK:
        stated = ","

    def split(delimiters: str) -> list[Top]:
        tops = [Top(lines, first, delimiter, missing, bool(options.header_line)) for delimiter in delimiters]
        return [top for top in tops if top.rows]

    tops = split(stated or _likely_delimiters(lines[first : first + TOP_ROWS]))
    if not tops:
        raise ValueError(f"{stream.file}: the file is empty from line {first + 1} on")
    if options.names:
        width = len(options.names)
        top = max(tops if stated else tops + split(" "), key=lambda top: top.merit_of_width(width))
        return top, 0 if options.header_line else None

    best = _best_header(tops, wanted)
    if not stated and not (best and best[0].heads_columns(best[1][0])):  # spaces are the last resort
        spaced = [top for top in split(" ") if top.numeric or not any(other.numeric for other in tops)]
        other = _best_header(tops + spaced, wanted)
        if other and other[0].heads_columns(other[1][0]):
            best = other
    if not best:
        raise ValueError(
            f"{stream.file}: no line of column names found; pass names= if there is none, or header_line="
        )
    top, (index, *rivals) = best
    if rivals:
        rival_line = top.rows[rivals[0]].line + 1
        problem = f"this or line {rival_line} could be the header; pass header_line= or delimiter="
        raise stream.error(0, top.rows[index].line, problem)
    return top, index


def _likely_delimiters(lines: list[bytes]) -> str:
    text = b"".join(lines)
    present = "".join(delimiter for delimiter in DELIMITERS if delimiter.encode() in text) or ","
    if present == "," and not all(b"," in line for line in lines):
        return ",;"  # there may be just one column, with decimal commas
    return present


def _best_header(tops: list[Top], wanted: Collection[str]) -> tuple[Top, list[int]] | None:
    """The split that explains the file best, with its header row and then any rivals of that row."""
    choices = [(top, found) for top in tops if wanted and (found := top.headers_with(wanted))]
    choices = choices or [(top, found) for top in tops if (found := top.headers_by_shape())]
    return max(choices, key=lambda choice: choice[0].merit(choice[1][0]), default=None)
