"""Applying `na_values` to a column in memory. Files apply them as they are read."""

from typing import TYPE_CHECKING

import numpy as np

from fastreg.data.column import CATEGORY, NUMBER, TEXT, Column
from fastreg.na_values import NaValues

if TYPE_CHECKING:
    import pyarrow as pa


def without_codes(column: Column, na_values: NaValues) -> Column:
    """The column with its codes as missing values. It is copied only if it holds one."""
    values = column.values
    if not isinstance(values, np.ndarray):
        if column.kind not in (NUMBER, TEXT, CATEGORY) or not na_values.codes(column.name):
            return column
        import pyarrow as pa

        chunks = [_nulled(chunk, na_values, column.name) for chunk in values.chunks]
        return column.holding(pa.chunked_array(chunks)) if chunks else column
    if column.kind != NUMBER:
        return column
    coded = _among(values, na_values.numbers(column.name))
    for place, name in enumerate(column.names if na_values.by_column else ()):
        if name in na_values.by_column:
            coded[:, place] |= _among(values[:, place], na_values.numbers(name))
    return column._replace(values=np.ma.masked_where(coded, values, copy=False)) if coded.any() else column


@np.errstate(over="ignore")
def _among(values: np.ndarray, codes: list[float]) -> np.ndarray:
    """A code also matches its float32 rounding, which data keeps after it is widened to float64."""
    values = np.asarray(values)
    found = np.zeros(values.shape, bool)
    for code in codes:
        exact = code.is_integer() and abs(code) < 2**63
        rounded = float(np.float32(code))
        for spelling in {int(code)} if exact else {code, rounded if np.isfinite(rounded) else code}:
            if values.dtype.kind != "f" or np.isfinite(values.dtype.type(spelling)) == np.isfinite(code):
                found |= values == spelling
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
    else:
        return values
    return pc.if_else(coded, None, values)
