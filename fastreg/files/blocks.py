"""A text file's bytes, decompressed, as UTF-8 blocks that end where a record ends."""

import codecs
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from fastreg.files.paths import COMPRESSIONS, File

READ_BYTES = 1 << 18
# This much text is kept back from every cut, so that a footer lies wholly in the last block.
TAIL_BYTES = 1 << 16
LONGEST_RECORD = 1 << 26
UTF16_START = re.compile(rb"(?P<bom>\xff\xfe|\xfe\xff)|(?P<le>([^\0]\0){3})|(?P<be>(\0[\t-~]){3})")
BINARY_START = re.compile(rb"CDF[\x01\x02\x05]|\x89HDF|GRIB|.*[\x01-\x08]|.*[^\0]\0+[^\0]", re.S)


class TextBlock(NamedTuple):
    data: bytes  # may run past `size`: trimming would copy it
    size: int
    offset: int  # in the file as UTF-8 text
    nbytes: int  # its share of the file's size
    is_last: bool

    def lines(self, start: int = 0) -> list[bytes]:
        return self.data[start : self.size].splitlines(keepends=True)


def filler(delimiter: str) -> bytes:
    """The bytes that a row without any value is made of."""
    return b' \t\r\n"\x1a\0' + delimiter.encode()


def _count_lines(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


class TextStream(NamedTuple):
    """A text file that can be read from the start any number of times."""

    file: File
    encoding: str
    content: bytes | None = None  # read in place of the file

    def head(self, size: int) -> list[bytes]:
        """The whole lines in about the first `size` bytes."""
        text = io.BytesIO()
        for piece, _ in self._pieces():
            text.write(piece)
            if text.tell() > size and (lines := text.getvalue().splitlines(keepends=True)[:-1]):
                return lines
        return text.getvalue().splitlines(keepends=True)

    def blocks(self, start: int, size: int, delimiter: str) -> Iterator[TextBlock]:
        """Blocks of about `size` bytes from offset `start` on; at least one."""
        pending: list[bytes] = []
        offset = start
        read = reported = 0
        for piece, position in self._pieces():
            pending.append(piece[max(start - read, 0) :])
            read += len(piece)
            if read - offset < size + TAIL_BYTES:
                continue
            # Blank rows wait for a later value, so that those which end the file are all in the last block.
            filled = len(piece.rstrip(filler(delimiter)))
            if not filled:
                continue
            data = b"".join(pending)
            limit = max(len(data) - (len(piece) - filled) - TAIL_BYTES, 0)
            if cut := _last_record_end(data, limit, delimiter):
                share = min(position, self.file.size()) - reported
                yield TextBlock(data, cut, offset, share, False)
                offset += cut
                reported += share
            elif limit > LONGEST_RECORD:
                raise self._open_quote(offset)
            pending = [data[cut:]]
        data = b"".join([*pending, b"\n"])
        if (cut := _last_record_end(data, len(data), delimiter)) < len(data):
            yield TextBlock(data, cut, offset, 0, False)
            raise self._open_quote(offset + cut)
        yield TextBlock(data, len(data) - 1, offset, self.file.size() - reported, True)

    def error(self, offset: int, lines_on: int, problem: str) -> ValueError:
        """An error `lines_on` lines past an offset. Lines are counted only now, to keep reading fast."""
        line = 1 + lines_on
        last_byte = b""
        pieces = self._pieces()
        while offset > 0:
            piece = next(pieces)[0][:offset]
            line += _count_lines(last_byte + piece) - _count_lines(last_byte)
            offset -= len(piece)
            last_byte = piece[-1:]
        return ValueError(f"{self.file}, line {line}: {problem}")

    def not_text(self, offset: int, lines_on: int) -> ValueError:
        """The error for bytes that do not decode, with the cure that the file's first bytes suggest."""
        with self._open() as (stream, _):
            start = stream.read(128)
        examples = "such as encoding='cp1252' or 'cp949'"
        if wide := UTF16_START.match(start):
            encoding = "utf-16" if wide["bom"] else f"utf-16-{wide.lastgroup}"
            examples = f"probably encoding={encoding!r}"
        elif start.startswith(b"\x1f\x8b"):
            return ValueError(f"{self.file} is compressed with gzip; add .gz to its name")
        elif BINARY_START.match(start):
            return ValueError(
                f"{self.file} is a binary file, not text, Parquet or a workbook; open it with the library "
                "for its format, such as xarray.open_dataset for NetCDF, HDF5 or GRIB, and pass the result"
            )
        problem = f"the bytes are not {self.encoding} text; name the file's encoding, {examples}"
        return self.error(offset, lines_on, problem)

    def _open_quote(self, offset: int) -> ValueError:
        return self.error(offset, 0, "a quote is never closed; the file is truncated or that line is damaged")

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """The decompressed bytes, and the stream beneath them that tells the progress."""
        with ExitStack() as stack:
            raw: IO[bytes]
            if self.content is not None:
                raw = io.BytesIO(self.content)
            elif self.file.member:
                archive = stack.enter_context(zipfile.ZipFile(self.file.path))
                try:
                    raw = stack.enter_context(archive.open(self.file.member))
                except (RuntimeError, zipfile.BadZipFile) as error:  # a password, or an unknown method
                    raise ValueError(
                        f"{self.file} cannot be read in its archive ({error}); unpack it"
                    ) from None
            else:
                raw = stack.enter_context(pa.OSFile(self.file.path))
            compression = COMPRESSIONS.get(os.path.splitext(str(self.file))[1].lower())
            yield (pa.CompressedInputStream(raw, compression) if compression else raw), raw

    def _pieces(self) -> Iterator[tuple[bytes, int]]:
        """UTF-8 text without its byte-order mark, and how far into the file each piece reaches."""
        decoder = codecs.getincrementaldecoder(self.encoding)()
        is_utf8 = codecs.lookup(self.encoding).name == "utf-8"
        offset = 0
        at_end = False
        with self._open() as (stream, raw):
            while not at_end:
                try:
                    piece = stream.read(READ_BYTES)
                    at_end = not piece
                    if not (is_utf8 and piece.isascii() and not decoder.getstate()[0]):
                        piece = decoder.decode(piece, at_end).encode()
                except UnicodeError as error:
                    before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
                    raise self.not_text(offset, _count_lines(before)) from None
                except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
                    problem = f"the file is truncated or damaged here or soon after ({error}); copy it again"
                    raise self.error(offset, 0, problem) from None
                if not offset:
                    piece = piece.removeprefix(codecs.BOM_UTF8)
                if b"\0" in piece:  # a logger may reserve megabytes of them
                    piece = re.sub(rb"\0+", b"\0", piece)
                offset += len(piece)
                yield piece, raw.tell()


def _last_record_end(data: bytes, limit: int, delimiter: str) -> int:
    """The offset after the last line end before `limit` that is not inside quotes, or 0."""
    end = data.rfind(b"\n", 0, limit) + 1 or data.rfind(b"\r", 0, limit) + 1
    if b'"' in data and np.count_nonzero(np.frombuffer(data, np.uint8, end) == ord('"')) % 2:
        # Either a quoted field spans the line end, or a quote inside a field is a mere inch mark.
        in_field = rb"[^\r\n%s]" % re.escape(delimiter.encode())
        quoted = rb'(?<!%s)"(?:[^"]++|"")*+"' % in_field
        record = re.compile(rb'(?:[^"\r\n]++|%s|(?<=%s)")*+[\r\n]' % (quoted, in_field))
        limit = end
        end = 0
        while found := record.match(data, end, limit):
            end = found.end()
    return end + 1 if data[end - 1 : end + 1] == b"\r\n" else end
