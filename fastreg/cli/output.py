"""Writing a command's files: all of them in full, or none."""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from fastreg.atomic import replacing
from fastreg.errors import optional

if TYPE_CHECKING:
    import pyarrow as pa

TABLES = (".csv", ".tsv", ".parquet", ".json")
FIGURES = (".png", ".pdf", ".svg", ".jpg")
STDOUT = "-"
# How a formula starts in a spreadsheet, unless the text is just a number.
_FORMULA = r"^(\s*[-=+@]|[\t\r])"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def prepare_plotting() -> None:
    """Fails before any work if matplotlib is missing, and chooses a backend that needs no display."""
    optional("matplotlib", "--plot").use("Agg")


@contextmanager
def outputs(wanted: Sequence[tuple[str | None, Sequence[str]]], inputs: Iterable[str]) -> Iterator[list[Any]]:
    """Checks each (path, allowed suffixes) before any work, and gives the temporary path to write it to."""
    taken = {Path(path).resolve() for path in inputs}
    with ExitStack() as stack:
        places: list[Any] = []
        for path, suffixes in wanted:
            if path == STDOUT and STDOUT in places:
                raise ValueError("only one table can go to standard output; give the others a file")
            if path is None or (path == STDOUT and suffixes == TABLES):
                places.append(path)
                continue
            if path == STDOUT:
                raise ValueError("only a table can go to standard output; give a figure or a model a file")
            if suffixes and Path(path).suffix.lower() not in suffixes:
                raise ValueError(f"cannot write {path}: its name must end in {', '.join(suffixes)}")
            if Path(path).resolve() in taken:
                raise ValueError(
                    f"will not write {path}: it is already an input or an output of this command"
                )
            taken.add(Path(path).resolve())
            places.append(stack.enter_context(replacing(path)))
        yield places


def write_table(place: Path | str, table: "pa.Table") -> None:
    """In CSV and TSV, whole seconds get no decimals, with which a spreadsheet would not read a time."""
    import pyarrow as pa

    is_text = Path(place).suffix.lower() not in (".parquet", ".json")
    for number, field in enumerate(table.schema):
        if is_text and pa.types.is_timestamp(field.type):
            with suppress(pa.ArrowInvalid):
                table = table.set_column(
                    number, field.name, table[number].cast(pa.timestamp("s", field.type.tz))
                )
    write_tables(place, [table])


def write_tables(place: Path | str, tables: "Iterable[pa.Table]") -> None:
    """Write Arrow tables with the same columns as one table, in flat memory."""
    import pyarrow.parquet as pq

    suffix = Path(place).suffix.lower()
    with ExitStack() as stack:
        sys.stdout.flush()
        file = sys.stdout.buffer if place == STDOUT else stack.enter_context(open(place, "wb"))
        if suffix == ".json":
            _write_json(file, tables)
            return
        writer = None
        for number, table in enumerate(tables):
            if suffix == ".parquet":
                writer = writer or stack.enter_context(pq.ParquetWriter(file, table.schema))
                writer.write_table(table)
            else:
                _write_text(file, table, "\t" if suffix == ".tsv" else ",", header=not number)


def _write_json(file: IO[bytes], tables: "Iterable[pa.Table]") -> None:
    """A list of records, with null for NaN and infinity."""
    separator = "[\n"
    for table in tables:
        for row in table.to_pylist():
            cells = {
                name: None if isinstance(value, float) and not math.isfinite(value) else value
                for name, value in row.items()
            }
            file.write((separator + json.dumps(cells, ensure_ascii=False, default=str)).encode())
            separator = ",\n"
    file.write(b"[]\n" if separator == "[\n" else b"\n]\n")


def _write_text(file: IO[bytes], table: "pa.Table", delimiter: str, header: bool) -> None:
    import pyarrow as pa
    from pyarrow import csv

    safe = pa.table(
        [_inert(column) for column in table.columns], _inert(pa.array(table.column_names)).to_pylist()
    )
    csv.write_csv(safe, file, csv.WriteOptions(include_header=header, delimiter=delimiter))


def _inert(column: "pa.Array") -> "pa.Array":
    """Text that a spreadsheet would run gets a leading apostrophe, and NaN becomes an empty cell."""
    import pyarrow as pa
    import pyarrow.compute as pc

    column = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_nan(column), None, column)
    if column.type not in (pa.string(), pa.large_string()):
        return column
    return pc.if_else(
        pc.match_substring_regex(column, _NUMBER),
        column,
        pc.replace_substring_regex(column, _FORMULA, r"'\1"),
    )
