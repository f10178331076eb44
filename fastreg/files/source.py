"""`scan` and `Scan`: a set of files with the options to read them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

from fastreg.errors import listing
from fastreg.files.options import Options
from fastreg.files.parts import Part, Role
from fastreg.files.paths import File, PathName, find_files

if TYPE_CHECKING:
    from fastreg.files.reader import Reader


@dataclass(frozen=True, repr=False)
class Scan:
    """Files to be read in chunks, as often as needed. Make one with `scan`."""

    files: tuple[File, ...]
    options: Options

    @property
    def paths(self) -> list[str]:
        """The files, in the order that they are read."""
        return [file.path for file in self.files]

    def columns(self, wanted: Sequence[str] = ()) -> list[str]:
        """The first file's named columns. `wanted` helps to find the header, and keeps its spelling."""
        return self._reader().columns(wanted)

    def numeric_columns(self) -> list[str]:
        """The columns that hold mostly numbers."""
        return self._reader().numeric_columns()

    def parts(self, roles: Mapping[str, Role]) -> Iterator[Part]:
        """At least one chunk with exactly these columns, cut in the same places on every call."""
        return self._reader().parts(dict(roles))

    def stores_as_text(self, name: str) -> bool:
        """Whether a column has no type of its own: any in a text file, or a partition's key."""
        first = self.files[0]
        return not first.is_parquet or name.casefold() in (key.casefold() for key, _ in first.partition)

    def total_bytes(self) -> int:
        """The size on disk, which the parts' `nbytes` add up to."""
        return sum(os.path.getsize(file.path) for file in self.files)

    def fingerprint(self) -> tuple[tuple[str, int, int], ...]:
        """Each file's path, size and modification time, as they are now."""
        stats = {file.path: os.stat(file.path) for file in self.files}
        return tuple((path, stat.st_size, stat.st_mtime_ns) for path, stat in stats.items())

    def __repr__(self) -> str:
        return f"<Scan of {listing(self.paths, most=3)}>"

    def _reader(self) -> "Reader":
        if self.files[0].is_parquet:
            from fastreg.files.parquet import ParquetReader

            return ParquetReader(self.files, self.options)
        from fastreg.files.text import TextReader

        return TextReader(self.files, self.options)


def scan(
    source: PathName | Sequence[PathName],
    *,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    na_values: Iterable[str | float] | str | float = (),
    date_format: str | None = None,
    dayfirst: bool | None = None,
    header_line: int | None = None,
    unit_lines: int | None = None,
    skip_footer: int | None = None,
    skip_ragged: bool = False,
) -> Scan:
    """Name CSV, TSV or Parquet files to use as `data`. They are listed now and read when needed.

    Parameters
    ----------
    source
        A path, a glob (`**` descends), a folder, or a list of these. Text may be compressed as
        `.gz`, `.bz2` or `.zst`. Folders named `key=value` add a column.
    encoding
        The text encoding, such as `"cp1252"`, `"cp949"` or `"utf-16"`.
    delimiter
        The field separator. By default comma, semicolon, tab or pipe, whichever splits the header.
    decimal
        `"."` or `","`. By default each file's own numbers settle it.
    thousands
        The mark between groups of digits: `","`, `"."`, `" "` or `"'"`.
    na_values
        More numbers or words that mean missing, in every column. `-200` also matches `-200.0`.
    date_format
        `strptime` codes, for dates in an unusual spelling.
    dayfirst
        Whether `01/02/2024` is in February. By default the dates themselves must settle it.
    header_line
        The line with the column names, counting from 1.
    unit_lines
        How many lines between the header and the data to leave out.
    skip_footer
        How many lines at the end of each file to leave out. 0 keeps a row that looks like totals.
    skip_ragged
        Leave out rows with the wrong number of fields instead of raising.
    """
    given = (
        [*na_values] if isinstance(na_values, Iterable) and not isinstance(na_values, str) else [na_values]
    )
    if isinstance(na_values, Mapping) or not all(isinstance(each, str | Real) for each in given):
        raise TypeError(f"na_values takes a list of numbers and words, not {na_values!r}")
    options = Options(
        encoding=encoding,
        delimiter="\t" if delimiter == r"\t" else delimiter,  # as a shell passes it
        decimal=decimal,
        thousands=thousands,
        na_values=tuple(given),
        date_format=date_format,
        dayfirst=dayfirst,
        header_line=header_line,
        unit_lines=unit_lines,
        skip_footer=skip_footer,
        skip_ragged=skip_ragged,
    )
    return Scan(find_files(source), options)
