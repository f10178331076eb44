"""A text file's bytes, decompressed, as UTF-8 blocks that end where a record ends."""

import codecs
import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
READ_BYTES = 1 << 18
# Kept back from every cut, so that a footer lies wholly in the last block.
TAIL_BYTES = 1 << 16
LONGEST_RECORD = 1 << 26


class Block(NamedTuple):
    data: bytes  # may run past `size`: trimming would copy it
    size: int
    offset: int  # in the file as UTF-8 text
    nbytes: int  # on disk
    is_last: bool

    @property
    def text(self) -> bytes:
        return self.data[: self.size]


class Record(NamedTuple):
    line: int  # where it starts, counting from 0
    end: int  # the line after it
    cells: list[str]


def records(lines: Iterable[bytes], delimiter: str) -> Iterator[Record]:
    """The rows that are not empty, with their cells trimmed. Slower than Arrow, but more lenient."""
    reader = csv.reader((line.decode() for line in lines), delimiter=delimiter, skipinitialspace=True)
    line = 0
    for row in reader:
        cells = [cell.strip(" \t\r\n\xa0\x1a") for cell in row]  # \x1a ends a DOS file
        if any(cells):
            yield Record(line, reader.line_num, cells)
        line = reader.line_num


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


class TextStream(NamedTuple):
    """A text file that can be read from the start any number of times."""

    path: str
    encoding: str

    def head(self, size: int) -> list[bytes]:
        """The whole lines in about the first `size` bytes."""
        text = io.BytesIO()
        for piece, _ in self._pieces():
            text.write(piece)
            if text.tell() > size and (lines := text.getvalue().splitlines(keepends=True)[:-1]):
                return lines
        return text.getvalue().splitlines(keepends=True)

    def blocks(self, start: int, size: int, delimiter: str) -> Iterator[Block]:
        """Blocks of about `size` bytes from offset `start` on; at least one."""
        pending: list[bytes] = []
        offset, read, reported = start, 0, 0
        for piece, on_disk in self._pieces():
            pending.append(piece[max(start - read, 0) :])
            read += len(piece)
            if read - offset < size + TAIL_BYTES:
                continue
            data = b"".join(pending)
            cut = _last_record_end(data, len(data) - TAIL_BYTES, delimiter)
            if cut:
                yield Block(data, cut, offset, on_disk - reported, False)
                offset, reported = offset + cut, on_disk
            elif len(data) > LONGEST_RECORD:
                raise self._open_quote(offset)
            pending = [data[cut:]]
        data = b"".join([*pending, b"\n"])
        if (cut := _last_record_end(data, len(data), delimiter)) < len(data):
            yield Block(data, cut, offset, 0, False)
            raise self._open_quote(offset + cut)
        yield Block(data, len(data), offset, os.path.getsize(self.path) - reported, True)

    def error(self, offset: int, lines_on: int, problem: str) -> ValueError:
        """An error `lines_on` lines past an offset. Lines are counted only now, to keep reading fast."""
        line, previous = 1 + lines_on, b""
        pieces = self._pieces()
        while offset > 0:
            piece = next(pieces)[0][:offset]
            line += count_lines(previous + piece) - count_lines(previous)
            offset, previous = offset - len(piece), piece[-1:]
        return ValueError(f"{self.path}, line {line}: {problem}")

    def _open_quote(self, offset: int) -> ValueError:
        return self.error(offset, 0, "a quote is never closed; the file is truncated or that line is damaged")

    def _pieces(self) -> Iterator[tuple[bytes, int]]:
        """UTF-8 text without its byte-order mark, and how far into the file on disk it reaches."""
        compression = COMPRESSIONS.get(os.path.splitext(self.path)[1].lower())
        decoder = codecs.getincrementaldecoder(self.encoding)()
        is_utf8 = codecs.lookup(self.encoding).name == "utf-8"
        offset, at_end = 0, False
        with pa.OSFile(self.path) as raw:
            stream = pa.CompressedInputStream(raw, compression) if compression else raw
            while not at_end:
                try:
                    piece = stream.read(READ_BYTES)
                    at_end = not piece
                    if not (is_utf8 and piece.isascii() and not decoder.getstate()[0]):
                        piece = decoder.decode(piece, at_end).encode()
                except UnicodeError as error:
                    before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
                    problem = (
                        f"the bytes are not {self.encoding} text; name the file's encoding, "
                        "such as encoding='cp1252', 'cp949' or 'utf-16'"
                    )
                    raise self.error(offset, count_lines(before), problem) from None
                except OSError as error:
                    problem = f"the file is truncated or damaged here or soon after ({error}); copy it again"
                    raise self.error(offset, 0, problem) from None
                piece = piece if offset else piece.removeprefix(codecs.BOM_UTF8)
                offset += len(piece)
                yield piece, raw.tell()


def _last_record_end(data: bytes, limit: int, delimiter: str) -> int:
    """The offset after the last line end before `limit` that is not inside quotes, or 0."""
    end = data.rfind(b"\n", 0, limit) + 1 or data.rfind(b"\r", 0, limit) + 1
    if b'"' in data and np.count_nonzero(np.frombuffer(data, np.uint8, end) == ord('"')) % 2:
        # Either a quoted field spans the line end, or a quote inside a field is a mere inch mark.
        in_field = rb"[^\r\n%s]" % re.escape(delimiter.encode())
        quoted = rb'(?<!%s)"(?:[^"]++|"")*+"' % in_field
        record = rb'(?:[^"\r\n]++|%s|(?<=%s)")*+[\r\n]' % (quoted, in_field)
        pattern, limit, end = re.compile(record), end, 0
        while found := pattern.match(data, end, limit):
            end = found.end()
    return end + (data[end - 1 : end + 1] == b"\r\n")
