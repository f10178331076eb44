"""Group labels: matching them between chunks, fits and new data."""

import re
from typing import Any

import numpy as np

from fastreg.inputs.keys import Keys, encode_keys
from fastreg.inputs.series import Series

# Text that is exactly how a number is written, so that `007` and `7` stay apart.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?", re.ASCII)


def text_of(label: Any) -> str:
    """The same text for 7, 7.0 and "7"."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def number_in(text: Any) -> Any:
    if isinstance(text, str) and _NUMBER.fullmatch(text):
        return float(text) if "." in text else int(text)
    return text


def numbers_if_all(labels: list[Any]) -> list[Any]:
    """Text labels as numbers, if all of them are and they stay distinct."""
    numbers = [number_in(label) for label in labels]
    return (
        labels
        if any(isinstance(each, str) for each in numbers) or len(set(numbers)) < len(set(labels))
        else numbers
    )


def with_numbers(labels: Any) -> Any:
    """A table of labels that were read as text, with the columns that hold numbers converted."""
    import pyarrow as pa

    def convert(column: Any) -> Any:
        values = column.to_pylist() if column.type == pa.large_string() else None
        return (
            column if values is None or (numbers := numbers_if_all(values)) is values else pa.array(numbers)
        )

    return pa.table([convert(column) for column in labels.columns], labels.column_names)


def sort_labels(labels: Any) -> Keys:
    """Distinct labels in ascending order; the grouping's codes say where each went."""
    return encode_keys([Series(name, labels[name]) for name in labels.column_names], len(labels))


def rows_of(labels: Any) -> list[Any]:
    """Hashable labels: values, or tuples of them for several columns."""
    columns = [column.to_pylist() for column in labels.columns]
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def as_numpy(labels: Any) -> np.ndarray:
    """Numbers and times in their own dtype; text, nulls, time zones and tuples as objects."""
    column = labels.column(0)
    if labels.num_columns == 1 and not column.null_count and not getattr(column.type, "tz", None):
        return np.asarray(_decoded(column).to_numpy())
    return np.fromiter(rows_of(labels), object, len(labels))


def _decoded(column: Any) -> Any:
    return column.cast(column.type.value_type) if hasattr(column.type, "value_type") else column


class GroupIndex:
    """Finds the positions of labels in a table of them."""

    def __init__(self, labels: Any) -> None:
        self._types = [_decoded(column[:0]).type for column in labels.columns]
        self._positions = {label: position for position, label in enumerate(rows_of(labels))}

    def find(self, labels: Any) -> np.ndarray:
        """-1 for a label that is not there. Labels may be of another type that means the same."""
        columns = [_aligned(column, own) for column, own in zip(labels.columns, self._types, strict=True)]
        wanted = columns[0] if len(columns) == 1 else zip(*columns, strict=True)
        return np.fromiter((self._positions.get(label, -1) for label in wanted), np.int64, len(labels))


def _aligned(column: Any, own: Any) -> list[Any]:
    import pyarrow as pa

    column, is_text = _decoded(column), lambda stored: stored in (pa.string(), pa.large_string())
    if pa.types.is_temporal(own) and column.type != own and not pa.types.is_integer(column.type):
        return [_cast(value, own) for value in column]
    values = column.to_pylist()
    if is_text(own) and not is_text(column.type):
        return [None if value is None else text_of(value) for value in values]
    if is_text(column.type) and own == pa.bool_():
        return [{"true": True, "false": False}.get(str(value).lower(), value) for value in values]
    return [number_in(value) for value in values] if is_text(column.type) and not is_text(own) else values


def _cast(value: Any, own: Any) -> Any:
    import pyarrow as pa

    try:
        converted = value.cast(own)
        same = pa.types.is_temporal(value.type) and converted.cast(value.type) == value
        return (converted if same or not pa.types.is_temporal(value.type) else value).as_py()
    except pa.ArrowException:
        return value.as_py()
