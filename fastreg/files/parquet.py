"""Parquet files, a few row groups to a part."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from fastreg.files.cells import without
from fastreg.files.names import locate
from fastreg.files.numbers import without_numbers
from fastreg.files.parts import Part, Role
from fastreg.files.paths import File
from fastreg.files.reader import Reader

PART_ROWS = 1 << 19
PART_CELLS = 1 << 22
# A row group of more than this many parts' rows is streamed instead of read whole.
GIANT = 2
STREAM_BUFFER_BYTES = 1 << 20


class ParquetReader(Reader):
    def stored_names(self, wanted: Collection[str]) -> list[str]:
        names = _schema(self.files[0]).names
        return ["" if re.fullmatch(r"__index_level_\d+__", name) else name for name in names]

    def stored_numeric(self, names: list[str]) -> list[str]:
        schema = self._common_schema(dict.fromkeys(names, Role.TERM))
        return [field.name for field in schema if _is_numeric(field.type)]

    def stored_parts(self, roles: Mapping[str, Role]) -> Iterator[tuple[File, Part]]:
        schema = self._common_schema(roles)
        for file in self.files:
            for part in self._file_parts(file, schema):
                yield file, part

    def _common_schema(self, roles: Mapping[str, Role]) -> pa.Schema:
        """Types that hold every file's values, such as float64 where one file has only whole numbers."""
        types = dict.fromkeys(roles, pa.null())
        for file in self.files:
            schema = _schema(file)
            for name, position in locate(roles, schema.names, file.path).items():
                stored = schema.field(position).type
                if roles[name] is Role.NUMBER and _is_text(_value_type(stored)):
                    raise ValueError(f"{file.path}: column {name!r} is stored as text; store it as numbers")
                if roles[name] is Role.KEY and _is_text(stored):
                    stored = pa.dictionary(pa.int32(), pa.string())
                try:
                    types[name] = _promoted(types[name], stored)
                except pa.ArrowException:
                    raise ValueError(
                        f"{file.path}: column {name!r} is {_value_type(stored)} here and "
                        f"{_value_type(types[name])} in earlier files; store it as one type"
                    ) from None
        return pa.schema({name: pa.float64() if kind == pa.null() else kind for name, kind in types.items()})

    def _file_parts(self, file: File, schema: pa.Schema) -> Iterator[Part]:
        with _reading(file), pq.ParquetFile(file.path) as parquet:
            metadata, names = parquet.metadata, parquet.schema_arrow.names
        columns = [names[position] for position in locate(schema.names, names, file.path).values()]
        encoded = [
            name for name, field in zip(columns, schema, strict=True) if pa.types.is_dictionary(field.type)
        ]
        reopen = partial(
            pq.ParquetFile, file.path, metadata=metadata, read_dictionary=encoded, pre_buffer=False
        )
        part_rows = max(min(PART_ROWS, PART_CELLS // len(columns)), 1)
        size, rows_done = os.path.getsize(file.path), 0

        def share(rows: int) -> int:
            nonlocal rows_done
            before, rows_done = rows_done, rows_done + rows
            total = metadata.num_rows
            return size * rows_done // total - size * before // total if total else size

        def finish(table: pa.Table) -> pa.Table:
            with _reading(file):
                arrays = [
                    self._conformed(table[name], field.type)
                    for name, field in zip(columns, schema, strict=True)
                ]
            return pa.table(arrays, schema=schema)

        def read(groups: list[int]) -> pa.Table:
            with _reading(file), reopen() as parquet:
                table = parquet.read_row_groups(groups, columns, use_threads=False)
            return finish(table)

        if not metadata.num_rows:
            yield Part(schema.empty_table, share(0))
        for groups, rows in _runs(metadata, part_rows):
            if rows <= GIANT * part_rows:
                yield Part(partial(read, groups), share(rows))
                continue
            # Pages can only be reached in order, so these are decoded here and not by the part.
            with _reading(file), reopen(buffer_size=STREAM_BUFFER_BYTES) as parquet:
                for batch in parquet.iter_batches(part_rows, groups, columns, use_threads=False):
                    yield Part(partial(finish, pa.table(batch)), share(batch.num_rows))

    def _conformed(self, column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
        """A column in the common type, without the user's missing values."""
        if self.options.na_values:
            column = pa.chunked_array(map(self._without_missing, column.chunks), column.type)
        if column.type == kind:
            return column
        if column.null_count == len(column):
            return pa.chunked_array([pa.nulls(len(column), kind)])
        return column.cast(kind, safe=not pa.types.is_floating(kind))

    def _without_missing(self, values: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(values.type):
            missing = self._without_missing(values.dictionary).is_null()
            codes = pa.array(range(len(missing)), values.type.index_type).filter(missing)
            indices = without(values.indices, codes)
            return pa.DictionaryArray.from_arrays(indices, values.dictionary, ordered=values.type.ordered)
        if _is_text(values.type):
            return without(values.cast(pa.string()), pa.array(self.options.na_words)).cast(values.type)
        if pa.types.is_decimal(values.type) or pa.types.is_float16(values.type):
            kept = without_numbers(values.cast(pa.float64()), self.options.na_numbers).is_valid()
            return values.take(pa.array(range(len(values)), pa.int64(), mask=~kept.to_numpy(False)))
        return without_numbers(values, self.options.na_numbers) if _is_numeric(values.type) else values


def _runs(metadata: pq.FileMetaData, part_rows: int) -> Iterator[tuple[list[int], int]]:
    """Consecutive row groups with up to `part_rows` rows together; a larger one stands alone."""
    groups: list[int] = []
    total = 0
    for index in range(metadata.num_row_groups):
        rows = metadata.row_group(index).num_rows
        if total and total + rows > part_rows:
            yield groups, total
            groups, total = [], 0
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
            f"{file.path}: the Parquet file is truncated or damaged; copy it again ({reason})"
        ) from None


def _schema(file: File) -> pa.Schema:
    with _reading(file), pq.ParquetFile(file.path) as parquet:
        return parquet.schema_arrow


def _promoted(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one in (pa.null(), other):
        return other
    if pa.types.is_dictionary(one) != pa.types.is_dictionary(other) and other != pa.null():
        one, other = _value_type(one), _value_type(other)
    schemas = [pa.schema({"": one}), pa.schema({"": other})]
    common = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    return pa.float64() if pa.types.is_floating(common) and other != pa.null() else common


def _value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
