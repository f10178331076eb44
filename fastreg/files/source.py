"""`scan` and `Scan`: a set of files with the options to read them."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fastreg.errors import listing
from fastreg.files.names import matches
from fastreg.files.options import Options
from fastreg.files.parts import FilePart, Role
from fastreg.files.paths import File, Format, PathName, find_files
from fastreg.na_values import NaValues, NaValuesLike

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
        return list(dict.fromkeys(file.path for file in self.files))

    def columns(self, wanted: Sequence[str] = ()) -> list[str]:
        """The first file's named columns. `wanted` helps to find the header, and keeps its spelling."""
        return self._reader(wanted).columns()

    def numeric_columns(self) -> list[str]:
        """The columns that hold mostly numbers."""
        return self._reader(()).numeric_columns()

    def parts(self, roles: Mapping[str, Role]) -> Iterator[FilePart]:
        """At least one chunk with exactly these columns, cut in the same places on every call."""
        return self._reader(roles).parts(dict(roles))

    def with_na_values(self, more: NaValues) -> "Scan":
        """The same files with these codes too. Names in `more` that the files lack are ignored."""
        return replace(self, options=replace(self.options, na_values=self.options.na_values | more))

    def na_values_of(self, wanted: Sequence[str]) -> NaValues:
        """The codes, with those of the wanted columns under the caller's spelling of their names."""
        return self._reader(wanted).na_values

    def stored_as_text(self, names: Collection[str]) -> list[str]:
        """The columns with no type of their own: all outside Parquet, partitions' keys and `filename`."""
        first = self.files[0]
        if first.format is not Format.PARQUET:
            return list(names)
        added = [*dict(first.partition), *filter(None, [self.options.filename])]
        return [name for name, found in matches(names, added).items() if found]

    def total_bytes(self) -> int:
        """The size of the files, which the parts' `nbytes` count towards."""
        return sum(file.size() for file in self.files)

    def fingerprint(self) -> tuple[tuple[str, int, int], ...]:
        """Each file's path, size and modification time, as they are now."""
        stats = {file.path: os.stat(file.path) for file in self.files}
        return tuple((path, stat.st_size, stat.st_mtime_ns) for path, stat in stats.items())

    def __repr__(self) -> str:
        return f"<Scan of {listing(self.paths, most=3)}>"

    def _reader(self, wanted: Collection[str]) -> "Reader":
        if self.files[0].format is Format.PARQUET:
            from fastreg.files.parquet import ParquetReader

            return ParquetReader(self.files, self.options, wanted)
        from fastreg.files.text import TextReader

        return TextReader(self.files, self.options, wanted)


def scan(
    source: PathName | Sequence[PathName],
    *,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    na_values: NaValuesLike = None,
    date_format: str | None = None,
    dayfirst: bool | None = None,
    header_line: int | None = None,
    unit_lines: int | None = None,
    skip_footer: int | None = None,
    skip_ragged: bool = False,
    names: Sequence[str] | None = None,
    filename: str | None = None,
    sheet: str | None = None,
) -> Scan:
    """Name text, Excel or Parquet files to use as `data`. They are listed now and read when needed.

    Parameters
    ----------
    source
        A path, a glob (`**` descends), a folder, or a list of these. Text may be compressed as
        `.gz`, `.bz2`, `.zst` or `.zip`. Folders named `key=value` add a column.
    encoding
        The text encoding, such as `"cp1252"`, `"cp949"` or `"utf-16"`.
    delimiter
        The field separator. By default comma, semicolon, tab, pipe or spaces, whichever splits the header.
    decimal
        `"."` or `","`. By default each file's own numbers settle it.
    thousands
        The mark between groups of digits: `","`, `"."`, `" "` or `"'"`.
    na_values
        More numbers or words that mean missing: a list for every column, or a dict of lists by
        column. `-200` also matches `-200.0`.
    date_format
        `strptime` codes, for dates in an unusual spelling. `""` keeps values such as `20250131` as numbers.
    dayfirst
        Whether `01/02/2024` is in February. By default the dates themselves must settle it.
    header_line
        The line with the column names, counting from 1.
    unit_lines
        How many lines between the header and the data to leave out.
    skip_footer
        How many lines at the end of each file to leave out. 0 keeps a row that looks like totals.
    skip_ragged
        Count rows that are cut or have too many fields as dropped, instead of raising.
    names
        Column names for files with no header. With `header_line`, they replace that line's.
    filename
        The name of an added column that holds each file's name, less its folder and extensions.
    sheet
        The sheet of a workbook. By default, the one that has the columns.
    """
    if isinstance(names, str):
        raise TypeError(f"names takes a list of column names, not the one string {names!r}")
    codes = NaValues.of(na_values)
    options = Options(
        encoding=encoding,
        delimiter="\t" if delimiter == r"\t" else delimiter,  # as a shell passes it
        decimal=decimal,
        thousands=thousands,
        na_values=codes,
        na_columns=tuple(codes.by_column),
        date_format=date_format,
        dayfirst=dayfirst,
        header_line=header_line,
        unit_lines=unit_lines,
        skip_footer=skip_footer,
        skip_ragged=skip_ragged,
        names=None if names is None else tuple(names),
        filename=filename,
        sheet=sheet,
    )
    files = find_files(source)
    options.check_formats({file.format for file in files})
    return Scan(files, options)
