"""Applying `na_values` to a column in memory. Files apply them as they are read."""

import re
from typing import TYPE_CHECKING

import numpy as np

from fastreg.data.column import NUMBER, TEXT, TIME, Column
from fastreg.na_values import NaValues

if TYPE_CHECKING:
    import pyarrow as pa

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?")


def without_codes(column: Column, na_values: NaValues) -> Column:
    """The column with its codes as missing values. It is copied only if it holds one."""
    values = column.values
    if not isinstance(values, np.ndarray):
        if not (na_values.codes(column.name) and values.num_chunks):
            return column
        import pyarrow as pa

        kept = pa.chunked_array([_nulled(chunk, na_values, column.name) for chunk in values.chunks])
        return column.holding(kept)._replace(
            had_words=column.kind == TEXT and kept.null_count > values.null_count
        )
    if column.kind == TIME:
        coded = np.isin(values, _dates(na_values.words(column.name)))
    elif column.kind == NUMBER:
        coded = _among(values, na_values.numbers(column.name))
    else:
        return column
    for place, name in enumerate(column.names if na_values.by_column else ()):
        if name in na_values.by_column:
            coded[:, place] |= _among(values[:, place], na_values.numbers(name))
    return column._replace(values=np.ma.masked_where(coded, values, copy=False)) if coded.any() else column


def _dates(words: list[str]) -> np.ndarray:
    return np.array([word for word in words if _ISO_DATE.fullmatch(word)], "M8[s]")


@np.errstate(over="ignore")
def _among(values: np.ndarray, codes: list[float]) -> np.ndarray:
    """Narrow floats are compared in their own precision, and integers exactly."""
    values = np.asarray(values)
    found = np.zeros(values.shape, bool)
    for code in codes:
        if values.dtype.kind != "f":
            found |= values == (int(code) if code.is_integer() else code)
        elif np.isfinite(values.dtype.type(code)) == np.isfinite(code):
            found |= values == code
    return found


def _nulled(values: "pa.Array", na_values: NaValues, name: str) -> "pa.Array":
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_dictionary(values.type):
        gone = _nulled(values.dictionary, na_values, name).is_null()
        indices = pc.if_else(gone.take(values.indices), None, values.indices)
        return pa.DictionaryArray.from_arrays(indices, values.dictionary, ordered=values.type.ordered)
    kind = Column(name, values).kind
    if kind == TEXT:
        values = values.cast(pa.large_string())
        coded = pc.is_in(pc.utf8_trim_whitespace(values), pa.array(na_values.words(name), values.type))
    elif kind == NUMBER:
        numbers = values if pa.types.is_floating(values.type) else values.cast(pa.float64(), safe=False)
        coded = _among(numbers.to_numpy(zero_copy_only=False), na_values.numbers(name))
    elif kind == TIME:
        local = pc.local_timestamp(values) if getattr(values.type, "tz", None) else values
        coded = np.isin(local.to_numpy(zero_copy_only=False), _dates(na_values.words(name)))
    else:
        return values
    return pc.if_else(coded, None, values)
