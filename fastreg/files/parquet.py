"""Parquet files, a few row groups to a part."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fastreg.files.cells import BadCell
from fastreg.files.codes import is_numeric, is_text, with_nulls
from fastreg.files.kinds import Kind, convert
from fastreg.files.names import locate, matches
from fastreg.files.parts import FilePart, Role
from fastreg.files.paths import File
from fastreg.files.reader import Reader

PART_ROWS = 1 << 19
PART_CELLS = 1 << 22
SURVEY_ROWS = 1 << 12
# A row group of more than this many parts' rows is streamed instead of read whole.
GIANT = 2
# A page commonly holds so many rows, and streaming holds a page of every column, so it would save nothing.
PAGE_ROWS = 1 << 13
STREAM_BUFFER_BYTES = 1 << 20

# Spark's INT96 times would wrap around in nanoseconds outside the years 1678 to 2261.
_open = partial(pq.ParquetFile, coerce_int96_timestamp_unit="us", pre_buffer=False)
_is_unnamed_index = re.compile(r"__index_level_\d+__").fullmatch
_NULL = pa.null().id


class ParquetReader(Reader):
    def first_header(self) -> tuple[File, list[str]]:
        if not self.files[0].size():
            raise self.no_rows()
        schema = self._schemas[self.files[0]]
        if self.options.dayfirst is not None:
            has_text = any(is_text(_value_type(kind)) for kind in schema.types)
            if not (has_text or self.files[0].partition or self.options.filename):
                raise ValueError("dayfirst= does not apply to Parquet without text columns; leave it out")
        return self.files[0], ["" if _is_unnamed_index(name) else name for name in schema.names]

    def numeric_columns(self) -> list[str]:
        roles = dict.fromkeys(filter(None, self.stored), Role.TERM)
        types = self._common_types(roles)
        others = {*self._categorical(roles), *(self.stored_kinds(roles) if self.options.date_format else ())}
        return [name for name in roles if is_numeric(types[name]) and name not in others]

    def stored_kinds(self, roles: Mapping[str, Role]) -> dict[str, Kind]:
        """Dates and times that are stored as text, or as whole numbers that `date_format` matches."""
        types = self._common_types({name: role for name, role in roles.items() if not role.is_label})
        spelled = {
            name: roles[name]
            for name, stored in types.items()
            if is_text(stored) or self.options.date_format and pa.types.is_integer(stored)
        }
        samples = self.samples(spelled) if spelled else {}
        kinds = {name: self.kind(name, roles[name], sample) for name, sample in samples.items()}
        return {
            name: kind
            for name, kind in kinds.items()
            if kind.date_format or kind.is_temporal and is_text(types[name])
        }

    def survey(self, names: Collection[str]) -> Iterator[dict[str, pa.Array]]:
        for file in self.files:
            columns = self._stored_spellings(file, names)
            with _reading(file), _open(file.path, buffer_size=STREAM_BUFFER_BYTES) as parquet:
                for batch in parquet.iter_batches(
                    SURVEY_ROWS, None, list(columns.values()), use_threads=False
                ):
                    yield {name: batch[columns[name]] for name in names}

    def stored_parts(
        self, roles: Mapping[str, Role], kinds: dict[str, Kind]
    ) -> Iterator[tuple[File, FilePart]]:
        types = self._common_types(roles)
        terms = [name for name, role in roles.items() if role is Role.TERM and name not in kinds]
        levels = {
            name: self._levels(name, types[name])
            for name in self._categorical(terms)
            if not pa.types.is_dictionary(types[name])
        }
        schema = pa.schema(types)

        def decode(file: File, read: Callable[[], pa.Table]) -> pa.Table:
            table = read()
            if not (kinds or levels or self.na_values) and table.schema.equals(schema):
                return table.replace_schema_metadata()
            columns = {}
            for (name, common), stored in zip(types.items(), table.columns, strict=True):
                column = self._conformed(file, name, stored, common)
                if name in kinds:
                    column = self._from_text(file, name, column, kinds[name])
                elif name in levels:
                    codes = pc.index_in(column, levels[name]).combine_chunks()
                    column = pa.DictionaryArray.from_arrays(codes, levels[name])
                columns[name] = column
            return pa.table(columns)

        has_rows = False
        for file in self.files:
            for read, nbytes in self._file_parts(file, types):
                has_rows = True
                yield file, FilePart(partial(decode, file, read), nbytes)
        if not has_rows:
            raise self.no_rows()

    @cached_property
    def _schemas(self) -> dict[File, pa.Schema]:
        schemas = {}
        for file in self.files:
            with _reading(file), _open(file.path) as parquet:
                schemas[file] = parquet.schema_arrow
        return schemas

    def _stored_spellings(self, file: File, names: Collection[str]) -> dict[str, str]:
        stored = self._schemas[file].names
        return {name: stored[position] for name, position in locate(names, stored, file).items()}

    def _common_types(self, roles: Mapping[str, Role]) -> dict[str, pa.DataType]:
        """Types that hold every file's values, such as float64 where one file has only whole numbers."""
        types: dict[str, pa.DataType] = {}
        for file, schema in self._schemas.items():
            stored_types = schema.types
            for name, position in locate(roles, schema.names, file).items():
                stored = stored_types[position]
                if roles[name].is_label and is_text(stored):
                    stored = pa.dictionary(pa.int32(), pa.string())
                try:
                    types[name] = _promoted(types[name], stored) if name in types else stored
                except pa.ArrowException:
                    raise ValueError(
                        f"{file}: column {name!r} is {_value_type(stored)} here and "
                        f"{_value_type(types[name])} in earlier files; store it as one type"
                    ) from None
        return {name: pa.float64() if kind.id == _NULL else kind for name, kind in types.items()}

    def _categorical(self, names: Collection[str]) -> list[str]:
        """Those of the columns that pandas wrote from a Categorical. Parquet keeps only their values."""
        described = (self._schemas[self.first].pandas_metadata or {}).get("columns", [])
        stored = [str(column.get("field_name", column["name"])) for column in described]
        return [
            name
            for name, found in matches(names, stored).items()
            if found and described[found[0]]["pandas_type"] == "categorical"
        ]

    def _levels(self, name: str, common: pa.DataType) -> pa.Array:
        """A column's values over all the files in ascending order, so that every part has one dictionary."""
        levels = pa.array([], common)
        for file in self.files:
            for read, _ in self._file_parts(file, {name: common}):
                found = pc.unique(self._conformed(file, name, read().column(0), common))
                levels = pc.unique(pa.concat_arrays([levels, found]))
        return levels.drop_null().sort()

    def _file_parts(self, file: File, types: dict[str, pa.DataType]) -> Iterator[FilePart]:
        """Parts with the columns as this file stores them, in the order of `types`."""
        with _reading(file), _open(file.path) as parquet:
            metadata = parquet.metadata
        spellings = self._stored_spellings(file, types)
        columns = list(spellings.values())
        encoded = [spellings[name] for name, kind in types.items() if pa.types.is_dictionary(kind)]
        reopen = partial(_open, file.path, metadata=metadata, read_dictionary=encoded)
        part_rows = max(min(PART_ROWS, PART_CELLS // len(columns)), 1)
        size = file.size()
        rows_done = 0

        def share(rows: int) -> int:
            nonlocal rows_done
            before = size * rows_done // metadata.num_rows
            rows_done += rows
            return size * rows_done // metadata.num_rows - before

        def read(groups: list[int]) -> pa.Table:
            with _reading(file), reopen() as parquet:
                return parquet.read_row_groups(groups, columns, use_threads=False).select(columns)

        for groups, rows in _runs(metadata, part_rows):
            if rows <= max(GIANT * part_rows, min(PAGE_ROWS, PART_ROWS)):
                yield FilePart(partial(read, groups), share(rows))
                continue
            # Pages can only be reached in order, so these are decoded here and not by the part.
            with _reading(file), reopen(buffer_size=STREAM_BUFFER_BYTES) as parquet:
                for batch in parquet.iter_batches(part_rows, groups, columns, use_threads=False):
                    yield FilePart(partial(pa.table(batch).select, columns), share(batch.num_rows))

    def _conformed(
        self, file: File, name: str, column: pa.ChunkedArray, common: pa.DataType
    ) -> pa.ChunkedArray:
        """A column in the common type, without the user's missing values."""
        column = with_nulls(column, self.na_values, name)
        if column.type == common:
            return column
        if column.null_count == len(column):
            return pa.chunked_array([pa.nulls(len(column), common)])
        try:
            return column.cast(common, safe=not pa.types.is_floating(common))
        except pa.ArrowException as error:
            raise ValueError(
                f"{file}: column {name!r} does not fit the {common} of other files ({error}); "
                "store it as one type"
            ) from None

    def _from_text(self, file: File, name: str, column: pa.ChunkedArray, kind: Kind) -> pa.Array:
        try:
            return convert(column.cast(pa.string()).combine_chunks(), kind, partial(self.day_order, name))
        except BadCell as bad:
            raise ValueError(f"{file}: {bad.describe(name)}; {bad.advice()}, or use C() for labels") from None


def _runs(metadata: pq.FileMetaData, part_rows: int) -> Iterator[tuple[list[int], int]]:
    """Consecutive row groups with up to `part_rows` rows together; a larger one stands alone."""
    groups: list[int] = []
    total = 0
    for index in range(metadata.num_row_groups):
        rows = metadata.row_group(index).num_rows
        if total and total + rows > part_rows:
            yield groups, total
            groups = []
            total = 0
        groups.append(index)
        total += rows
    if total:
        yield groups, total


@contextmanager
def _reading(file: File) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except (pa.ArrowException, OSError) as error:
        reason = " ".join(str(error).split())
        raise ValueError(
            f"{file}: the Parquet file is truncated or damaged; copy it again ({reason})"
        ) from None


def _promoted(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """The type that holds both. Raises an `ArrowException` if none does, as for zoned and zoneless times."""
    if pa.null() in (one, other) or one == other:
        return one if other == pa.null() else other
    pair = [one, other]
    if not all(map(pa.types.is_dictionary, pair)):
        pair = [_value_type(kind) for kind in pair]
    if all(map(is_numeric, pair)):
        if any(map(pa.types.is_floating, pair)):
            return pa.float64()
        if any(map(pa.types.is_decimal, pair)):
            return pa.decimal128(38, max(getattr(kind, "scale", 0) for kind in pair))
    if all(pa.types.is_timestamp(kind) and kind.tz for kind in pair) and pair[0].tz != pair[1].tz:
        pair = [pa.timestamp(kind.unit, "UTC") for kind in pair]
    schemas = [pa.schema({"": kind}) for kind in pair]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def _value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind
