"""Applying `na_values` to Arrow's columns, whether they come from a file or from a frame."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastreg.na_values import NaValues, among


def with_nulls(column: pa.ChunkedArray, na_values: NaValues, name: str) -> pa.ChunkedArray:
    """The column with null in place of its codes. Text comes back as large strings."""
    if not (na_values.codes(name) and column.num_chunks):
        return column
    return pa.chunked_array([_nulled(chunk, na_values, name) for chunk in column.chunks])


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _nulled(values: pa.Array, na_values: NaValues, name: str) -> pa.Array:
    kind = values.type
    if pa.types.is_dictionary(kind):
        gone = _nulled(values.dictionary, na_values, name).is_null()
        indices = pc.if_else(gone.take(values.indices), None, values.indices)
        return pa.DictionaryArray.from_arrays(indices, values.dictionary, ordered=kind.ordered)
    if is_numeric(kind):
        return without_numbers(values, na_values.numbers(name))
    if is_text(kind):
        values = values.cast(pa.large_string())
        coded = pc.is_in(pc.utf8_trim_whitespace(values), pa.array(na_values.words(name), values.type))
    elif (pa.types.is_timestamp(kind) or pa.types.is_date(kind)) and len(dates := na_values.dates(name)):
        local = pc.local_timestamp(values) if getattr(kind, "tz", None) else values
        coded = np.isin(local.to_numpy(zero_copy_only=False), dates)
    else:
        return values
    return pc.if_else(coded, None, values)


def without_numbers(values: pa.Array, codes: Sequence[float]) -> pa.Array:
    """A column of numbers with null in place of the codes."""
    if not codes:
        return values
    if pa.types.is_decimal(values.type):
        coded = _among_decimals(values, codes)
    else:
        exact = values.fill_null(0) if pa.types.is_integer(values.type) else values  # nulls would make floats
        coded = among(exact.to_numpy(zero_copy_only=False), codes)
    return pc.if_else(coded, None, values) if coded.any() else values


def _among_decimals(values: pa.Array, codes: Sequence[float]) -> np.ndarray:
    """Compared as decimals, which may have more digits than float64 holds."""
    found = np.zeros(len(values), bool)
    for code in codes:
        with suppress(pa.ArrowInvalid, TypeError):  # the column's type cannot hold this code
            is_equal = pc.equal(values, pa.scalar(Decimal(str(code)), values.type))
            found |= np.asarray(is_equal.fill_null(False))
    return found
