"""The types of the columns that `predict` copies into Parquet."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fastreg.data.calendar_parts import parts_among
from fastreg.engine.threads import stream
from fastreg.files import MISSING_WORDS, Role, Scan
from fastreg.files.names import matches

if TYPE_CHECKING:
    import pyarrow as pa

_WHOLE = r"^(0|-?[1-9]\d{0,17})$"
_SPELLED = r"^[-+]?(0\d+|\d{19,})$"  # such as 007, which a number would not keep


class Copy(NamedTuple):
    """How a column is read, and the type that it is then given, unless it has the right one."""

    role: Role = Role.KEY
    type: "pa.DataType | None" = None


def typed_copies(files: Scan, keys: Sequence[str], kept: Sequence[str]) -> dict[str, Copy]:
    """Parquet's columns keep their type. Text becomes numbers, times or booleans if all of it reads so.

    The model's keys are labels, and so are whole numbers or text.
    """
    import pyarrow as pa

    names = list(dict.fromkeys([*keys, *kept]))
    stored = [name for name in names if name not in parts_among(names)]
    as_text = files.stored_as_text(stored)
    copies = dict.fromkeys(names, Copy())
    copies |= _stored_copies(files, [name for name in stored if name not in as_text])
    for name, (is_whole, is_spelled) in _survey(files, as_text).items():
        if is_whole:
            copies[name] = Copy(Role.KEY, pa.int64())
        elif is_spelled or name in keys or not _reads_as_values(files, name):
            copies[name] = Copy(Role.KEY, pa.string())
        else:
            copies[name] = Copy(Role.TERM)
    return copies


def _stored_copies(files: Scan, names: Sequence[str]) -> dict[str, Copy]:
    """Text is read as a dictionary, whatever it was stored as."""
    if not names:
        return {}
    import pyarrow.parquet as pq

    schema = pq.read_schema(files.paths[0])
    return {
        name: Copy(Role.KEY, schema.types[found[0]])
        for name, found in matches(names, schema.names).items()
        if found
    }


def _survey(files: Scan, names: Sequence[str]) -> dict[str, tuple[bool, bool]]:
    """For each column: whether all its values are whole numbers, and whether a number would misspell any."""
    import pyarrow as pa
    import pyarrow.compute as pc

    whole: dict[str, set[bool]] = {name: set() for name in names}
    spelled = dict.fromkeys(names, False)
    parts = files.parts(dict.fromkeys(names, Role.LEVEL)) if names else ()
    for table in stream(lambda part: part.decode(), parts):
        for name in names:
            values = pc.unique(table[name]).cast(pa.string()).drop_null()
            whole[name].update(pc.unique(pc.match_substring_regex(values, _WHOLE)).to_pylist())
            spelled[name] |= bool(pc.any(pc.match_substring_regex(values, _SPELLED)).as_py())
    return {name: (whole[name] == {True}, spelled[name]) for name in names}


def _reads_as_values(files: Scan, name: str) -> bool:
    import pyarrow as pa

    try:
        types = set(stream(lambda part: part.decode()[name].type, files.parts({name: Role.TERM})))
    except ValueError:  # a stray word, or dates that could be read in two ways
        return False
    return pa.string() not in types


def with_types(tables: "Iterable[pa.Table]", copies: Mapping[str, Copy]) -> "Iterator[pa.Table]":
    """The copied columns come first in each table, in the order of `copies`."""
    for table in tables:
        for place, copy in enumerate(copies.values()):
            if copy.type is not None:
                table = table.set_column(place, table.column_names[place], _as_type(table[place], copy.type))
        yield table


def _as_type(column: "pa.ChunkedArray", wanted: "pa.DataType") -> "pa.ChunkedArray":
    import pyarrow as pa
    import pyarrow.compute as pc

    if not pa.types.is_dictionary(column.type) or pa.types.is_dictionary(wanted):
        return column.cast(wanted) if column.type == pa.float64() and wanted == pa.int64() else column
    text = column.cast(column.type.value_type)
    if pa.types.is_integer(wanted):
        text = pc.if_else(pc.is_in(text, pa.array(MISSING_WORDS)), None, text)
    return text.cast(wanted)
