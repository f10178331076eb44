"""Applying `na_values` to a column in memory. Files apply them as they are read."""

import numpy as np

from fastreg.data.column import NUMBER, TEXT, TIME, Column
from fastreg.na_values import NaValues, among


def without_codes(column: Column, na_values: NaValues) -> Column:
    """The column with its codes as missing values."""
    values = column.values
    if not isinstance(values, np.ndarray):
        if not na_values.codes(column.name):
            return column
        from fastreg.files.codes import with_nulls

        kept = with_nulls(values, na_values, column.name)
        had_words = column.kind == TEXT and kept.null_count > values.null_count
        return column.holding(kept)._replace(had_words=had_words)
    plain = np.asarray(values)
    if column.kind == TIME:
        coded = np.isin(plain, na_values.dates(column.name))
    elif column.kind == NUMBER:
        coded = among(plain, na_values.numbers(column.name))
    else:
        return column
    for place, name in enumerate(column.names if na_values.by_column else ()):
        if name in na_values.by_column:
            coded[:, place] |= among(plain[:, place], na_values.numbers(name))
    if not coded.any():
        return column
    coded |= np.ma.getmask(values)
    return column._replace(values=np.ma.MaskedArray(plain, coded))
