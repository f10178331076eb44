"""Integer keys and group codes: finding runs, numbering groups, and ordering rows by group."""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.load.columns import (
    ADDRESS,
    FLOAT32,
    KIND,
    MULTIPLIER,
    PARAMETER,
    STRIDE,
    column_of,
    item_size,
    memory_of,
    multiplied,
)
from fastreg.kernels.load.tile import steps_for
from fastreg.kernels.simd import (
    LANES,
    Int,
    Span,
    address,
    bits,
    bits_set,
    bytes_at,
    differ,
    floats,
    integers,
    lane_bits,
    lowest_bit,
    prefetch,
    repeat,
    span,
    staged,
    when,
)
from fastreg.kernels.workspace import Size, workspace

KEYS_A_WORD = 64
_SURVEY_BLOCK = 512  # keys
_PARTITION_BLOCK = 128  # rows
_ROWS_AHEAD = 96  # whose place in the copy is prefetched
_MOST_UNROLLED = 6  # columns


@inner
def _changes_among(values: Span[int], count: int) -> int:
    """A bit for each of up to `KEYS_A_WORD` values that differs from the one before it."""
    flags = 0
    if count == KEYS_A_WORD:
        for first in range(0, KEYS_A_WORD, LANES):
            prefetch(address(values) + 8 * (first + _SURVEY_BLOCK))
            flags |= lane_bits(differ(bits(values + first)[0], bits(values + (first - 1))[0])) << first
    else:
        for place in range(count):
            flags |= int(values[place] != values[place - 1]) << place
    return flags


@entry(reads("int64"), writes("int64"))
def survey_keys(keys: np.ndarray, words: np.ndarray) -> tuple[int, int, int]:
    """The lowest and highest key, and how often the key changes from one row to the next.

    The `words` get a bit for each row from the second on, which is set where it does.
    """
    values = span(keys)
    low = high = values[0]
    changes = 0
    for block in range(1, len(keys), _SURVEY_BLOCK):
        end = min(block + _SURVEY_BLOCK, len(keys))
        for row in range(block, end, KEYS_A_WORD):
            flags = words[row // KEYS_A_WORD] = _changes_among(values + row, min(KEYS_A_WORD, end - row))
            changes += bits_set(flags)
        for row in range(block, end):
            low, high = min(low, values[row]), max(high, values[row])
    return low, high, changes


@entry(reads("int64"), INT, writes("int64"))
def list_changes(words: np.ndarray, first_row: int, changes: np.ndarray) -> None:
    """The rows that `survey_keys` has marked."""
    found = 0
    for place in range(len(words)):
        flags = words[place]
        while flags:
            changes[found] = first_row + 1 + place * KEYS_A_WORD + lowest_bit(flags)
            flags &= flags - 1
            found += 1


@inner
def _all_set(flags: np.ndarray) -> bool:
    count = 0
    for index in range(len(flags)):
        count += flags[index]
    return count == len(flags)


@entry(reads("int64"), INT, writes("int32"), writes("boolean"))
def offset_keys(keys: np.ndarray, low: int, codes: np.ndarray, seen: np.ndarray) -> bool:
    """Number the keys from `low`, and mark those that occur. False if one is outside the table."""
    largest = np.uint64(0)
    for row in range(len(keys)):
        codes[row] = keys[row] - low
        largest = max(largest, np.uint64(keys[row] - low))
    if largest >= np.uint64(len(seen)):
        return False
    if len(seen) < len(keys) and _all_set(seen):
        return True
    for row in range(len(keys)):
        if not seen[np.uint32(codes[row])]:  # writing every time would bounce the line between cores
            seen[np.uint32(codes[row])] = True
    return True


@entry(reads("int32"), reads("int32"), writes("int32"))
def recode_rows(codes: np.ndarray, lookup: np.ndarray, recoded: np.ndarray) -> None:
    for row in range(len(codes)):
        recoded[row] = lookup[np.uint32(codes[row])] if codes[row] >= 0 else -1


@entry(reads("int32"), writes("uint32"))
def count_codes(codes: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(codes)):
        counts[np.uint32(codes[row])] += 1


@entry(reads("int32"), INT, writes("uint32"), writes("int64"))
def place_rows(codes: np.ndarray, first_row: int, cursors: np.ndarray, order: np.ndarray) -> None:
    """The second half of a stable counting sort. Each group's cursor ends up past its last row."""
    cursor = span(cursors)
    places = span(order)
    for row in range(len(codes)):
        code = codes[row]
        places[cursor[code]] = first_row + row
        cursor[code] += 1


class _Words:
    """A column of eight-byte values in a staged loop."""

    def __init__(self, column: Span[int]) -> None:
        self._start, self._stride = Int(column[ADDRESS]), Int(column[STRIDE])

    def address_of(self, row: Int) -> Int:
        return self._start + row * self._stride

    def __getitem__(self, row: Int) -> Int:
        return Int(Span.of(int)(bytes_at(self.address_of(row), 0, 8))[0])


@staged
def _move_rows(
    table: Span[int], width: int, codes: Span, first_row: int, count: int, cursor: Span, packed: Span[int]
) -> None:
    """Move whole rows of eight-byte values. `_ROWS_AHEAD` more codes follow theirs."""
    for columns in range(2, _MOST_UNROLLED + 1):  # each width gets its own unrolled loop
        with when(width, "==", columns):
            sources = [_Words(column_of(table, index)) for index in range(columns)]
            with repeat(count) as index:
                row = index + first_row
                with when(index & 7, "==", 0):
                    for source in sources:
                        prefetch(source.address_of(row + _ROWS_AHEAD))
                upcoming = Int.unsigned(cursor[Int.unsigned(codes[index + _ROWS_AHEAD])])
                prefetch(Int(address(packed + upcoming * columns)))
                if 8 % columns:  # the row may end in the next cache line
                    prefetch(Int(address(packed + (upcoming * columns + (columns - 1)))))
                code = Int.unsigned(codes[index])
                place = Int.unsigned(cursor[code])
                cursor[code] = place + 1
                for column, source in enumerate(sources):
                    packed[place * columns + column] = source[row]


@workspace
def partition_workspace() -> dict[str, Size]:
    return {"places": steps_for(_PARTITION_BLOCK)}


@entry(reads("int64", 2), reads("int32"), INT, writes("uint32"), writes("float64", 2), writes("float64"))
def partition_rows(
    table: np.ndarray,
    codes: np.ndarray,
    first_row: int,
    cursors: np.ndarray,
    packed: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """As `place_rows`, moving the values themselves. Each gets eight bytes, and all floats become FLOAT64.

    A row's values share a cache line in `packed`, where following an order would miss once for each.
    """
    cursor = span(cursors)
    places = integers(partition_workspace(scratch).places)
    width = packed.shape[1]
    are_words = 2 <= width <= _MOST_UNROLLED
    for column in range(width):
        are_words &= item_size(column_of(span(table), column)) == 8
    moved = max(len(codes) - _ROWS_AHEAD, 0) if are_words else 0
    if moved:
        _move_rows(span(table), width, span(codes), first_row, moved, cursor, integers(span(packed)))
    for first in range(moved, len(codes), _PARTITION_BLOCK):
        count = min(_PARTITION_BLOCK, len(codes) - first)
        for index in range(count):
            code = span(codes)[first + index]
            places[index] = np.int64(cursor[code]) * width
            cursor[code] += 1
            prefetch(address(span(packed)) + 8 * places[index])
        for column in range(width):
            source = column_of(span(table), column)
            target = span(packed) + column
            stride = source[STRIDE]
            memory = memory_of(source, 1) + (first_row + first) * stride
            for index in range(0, count, 8):
                prefetch(address(memory) + (2 * _PARTITION_BLOCK + index) * stride)
            if item_size(source) == 8:
                for index in range(count):
                    integers(target)[places[index]] = integers(memory + index * stride)[0]
            elif source[KIND] == FLOAT32:
                for index in range(count):
                    target[places[index]] = floats(memory + index * stride)[0]
            elif source[MULTIPLIER]:
                for index in range(count):
                    level = floats(memory + index * stride)[0]
                    indicator = 1.0 * (level == source[PARAMETER]) if level == level else np.nan
                    target[places[index]] = multiplied(indicator, source, first_row + first + index)
            else:
                for index in range(count):
                    floats(target + places[index])[0] = floats(memory + index * stride)[0]
