"""Group labels: matching them between chunks, fits and new data."""

import re
from collections.abc import Iterable, Sequence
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


def with_numbers(labels: Any, text_keys: Sequence[str]) -> Any:
    """Labels that a file gave as text, as numbers in each column where all are plainly written ones."""
    import pyarrow as pa

    def convert(name: str) -> Any:
        if name not in text_keys or labels[name].type != pa.large_string():
            return labels[name]
        texts = labels[name].to_pylist()
        numbers = numbers_if_all(texts)
        plain = numbers is not texts and all(
            text in (None, repr(number)) for text, number in zip(texts, numbers, strict=True)
        )
        return pa.array(numbers) if plain else labels[name]

    return pa.table({name: convert(name) for name in labels.column_names})


def all_labels(tables: Iterable[Any], text_keys: Sequence[str]) -> Any:
    """The groups of all chunks, as their fit will have them."""
    import pyarrow as pa

    found = list(tables)
    distinct = sort_labels(
        pa.concat_tables([each for each in found if len(each)] or found, promote_options="permissive")
    ).labels
    return sort_labels(with_numbers(distinct, text_keys)).labels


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
        self._labels, self._by_types = labels, dict[tuple, dict[Any, int]]()

    def find(self, labels: Any) -> np.ndarray:
        """-1 for a label that is not there. Labels may be of another type that means the same."""
        types = tuple(map(_compared_as, self._labels.columns, labels.columns))
        if types not in self._by_types:
            self._by_types[types] = {
                label: place for place, label in enumerate(_comparable(self._labels, types))
            }
        positions = self._by_types[types]
        return np.fromiter(
            (positions.get(label, -1) for label in _comparable(labels, types)), np.int64, len(labels)
        )


def _compared_as(own: Any, other: Any) -> Any:
    """The known labels' type, unless a file gave them as text and the others are dates or flags."""
    import pyarrow as pa

    own, other = (_decoded(column[:0]).type for column in (own, other))
    return other if own == pa.large_string() and (pa.types.is_temporal(other) or other == pa.bool_()) else own


def _comparable(labels: Any, types: tuple) -> Iterable[Any]:
    columns = list(map(_aligned, labels.columns, types))
    return columns[0] if len(columns) == 1 else zip(*columns, strict=True)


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
