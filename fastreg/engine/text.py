"""Fast routes through plain text: splitting it into columns, and numbering labels."""

from collections.abc import Collection, Sequence
from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from fastreg import thresholds
from fastreg.kernels.load import delimited, text_codes

if TYPE_CHECKING:
    import pyarrow as pa

_MOST_TEXT_FIELDS = 8  # each is given room for the whole block
_SLOTS_A_LABEL = 4  # so that few labels share one; half as many in a table beyond the cache
_SLOTS_IN_CACHE = 1 << 18


@cache
def _powers_of_ten() -> np.ndarray:
    largest = delimited.LARGEST_POWER
    exact = [Fraction(10) ** power for power in range(-largest, largest + 1)]
    return np.array([(float(each), float(each - Fraction(float(each)))) for each in exact]).ravel()


def split_plain(
    data: memoryview,
    width: int,
    numbers: Sequence[int],
    texts: Sequence[int],
    delimiter: str,
    decimal: str,
    missing: Collection[str],
) -> "dict[int, pa.Array] | None":
    """The fields at these positions as float64 and as text. None if the lines are few or any is unusual.

    The `missing` words give NaN among numbers.
    """
    import pyarrow as pa

    marks = (delimiter + decimal).encode()
    if len(data) < thresholds.PLAIN_TEXT_BYTES or data[-1:] != b"\n" or len(texts) > _MOST_TEXT_FIELDS:
        return None
    if len(set(marks)) != 2 or delimiter in "0123456789+-eE" or any(map(str.isdigit, "".join(missing))):
        return None
    text = np.frombuffer(data, np.uint8)
    rows = delimited.count_lines(text)
    if rows * width > len(text):  # some lines are too short
        return None
    uses = np.full(width, delimited.SKIPPED)
    uses[list(numbers)] = delimited.NUMBER
    uses[list(texts)] = delimited.TEXT
    words = [word for word in map(str.encode, missing) if len(word) <= delimited.LONGEST_WORD]
    packed = np.array([int.from_bytes(b"\1" + word) for word in words], np.int64)
    values = _pooled((len(numbers), rows), np.float64)
    offsets = _pooled((len(texts), rows + 1), np.int32)
    offsets[:, 0] = 0
    letters = _pooled((len(texts) + 1, len(text)), np.uint8)
    if not delimited.split_fields(text, *marks, uses, packed, _powers_of_ten(), values, offsets, letters):
        return None
    flat = pa.array(values.ravel())
    columns = {position: flat.slice(place * rows, rows) for place, position in enumerate(sorted(numbers))}
    for position, ends, own in zip(sorted(texts), offsets, letters, strict=False):
        columns[position] = pa.StringArray.from_buffers(
            rows, pa.py_buffer(ends), pa.py_buffer(own[: ends[-1]].copy())
        )
    return columns


def _pooled(shape: tuple[int, int], dtype: type) -> np.ndarray:
    """An empty array from Arrow's pool, which hands the same pages out for block after block."""
    import pyarrow as pa

    return np.ndarray(shape, dtype, pa.allocate_buffer(shape[0] * shape[1] * np.dtype(dtype).itemsize))


def dictionary_encoded(values: "pa.Array") -> "pa.DictionaryArray":
    """As Arrow's `dictionary_encode`, and quicker for long arrays of text."""
    import pyarrow as pa

    layouts = {
        pa.string(): text_codes.OFFSETS,
        pa.large_string(): text_codes.LARGE_OFFSETS,
        pa.string_view(): text_codes.VIEWS,
    }
    layout = layouts.get(values.type)
    if layout is None or len(values) < thresholds.HASHED_TEXT_ROWS or values.null_count:
        return values.dictionary_encode()
    _, index, *held = values.buffers()
    index = np.frombuffer(index, np.uint8)[values.offset * layout :]
    ends = [(each.address, each.address + each.size) if each else (0, 0) for each in held]
    buffers = np.array(ends, np.int64).reshape(-1, 2)
    codes = _pooled((1, len(values)), np.int32)[0]
    first_rows = _number_texts(index, layout, buffers, codes)
    if layout == text_codes.VIEWS:  # which Arrow's `take` lacks
        views = index[: len(values) * layout].reshape(-1, layout)[first_rows]
        labels = pa.Array.from_buffers(values.type, len(views), [None, pa.py_buffer(views), *held])
    else:
        labels = values.take(first_rows)
    return pa.DictionaryArray.from_arrays(codes, labels, safe=False)


def _number_texts(items: np.ndarray, layout: int, buffers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Fill in the codes, and return the first row of each."""
    notes = np.empty((0, text_codes.NOTES), np.int64)
    table = np.empty((0, text_codes.SLOT_SIZE), np.int64)
    row = count = 0
    while row < len(codes):
        room = max(4 * count, thresholds.FIRST_HASHED_LABELS)
        notes = np.concatenate([notes, np.empty((room - count, text_codes.NOTES), np.int64)])
        old = table
        slots = max(min(_SLOTS_A_LABEL * room, _SLOTS_IN_CACHE), _SLOTS_A_LABEL * room // 2)
        table = _pooled((slots, text_codes.SLOT_SIZE), np.int64)
        table.fill(0)
        text_codes.move_slots(old, notes, table)
        row, count = text_codes.number_texts(items, layout, buffers, row, count, notes, table, codes)
    return notes[:count, text_codes.FIRST_ROW]
