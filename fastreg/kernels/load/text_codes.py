"""Numbering the distinct values of an Arrow array of text, with a hash table."""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.simd import Span, bytes_at, integers, span

# How a row's text is found: by offsets of either size, or by a view. Each is the bytes that a row takes.
OFFSETS, LARGE_OFFSETS, VIEWS = 4, 8, 16
# What is kept of each distinct text. The head and the tail are all of one that is short.
HEAD, TAIL, LENGTH, START, HASH, FIRST_ROW = range(6)
ENTRY_SIZE = 6

_LONGEST_INLINE = 12  # bytes that a view holds itself
_LOW_HALF = 2**32 - 1
_MULTIPLIER = 0x2545F4914F6CDD1D


@inner
def _word_at(start: int) -> int:
    return integers(bytes_at(start, 0, 8))[0]


@inner
def _ends_of(start: int, length: int, limit: int) -> tuple[int, int]:
    """The first and last eight bytes, or as many as there are. Memory ends at `limit`."""
    if length >= 8:
        return _word_at(start), _word_at(start + length - 8)
    if start + 8 <= limit:
        return _word_at(start) & ((1 << 8 * length) - 1), 0
    head = 0
    for place in range(length):
        head |= np.int64(bytes_at(start, 0, length)[place]) << 8 * place
    return head, 0


@inner
def _mixed(digest: int, word: int) -> int:
    product = (digest ^ word) * _MULTIPLIER
    return product ^ (product >> 32 & _LOW_HALF)


@inner
def _is_same(known: Span[int], head: int, tail: int, start: int, length: int) -> bool:
    differing = (known[HEAD] ^ head) | (known[TAIL] ^ tail) | (known[LENGTH] ^ length)
    place = 8
    while place < length - 8 and not differing:
        differing = _word_at(known[START] + place) ^ _word_at(start + place)
        place += 8
    return not differing


@inner
def _first_slot(digest: int, slots: int) -> int:
    return (digest * _MULTIPLIER >> 32) & (slots - 1)


@entry(reads("uint8"), INT, reads("int64", 2), INT, INT, writes("int64", 2), writes("int32"), writes("int32"))
def number_texts(
    index: np.ndarray,
    layout: int,
    buffers: np.ndarray,
    first_row: int,
    count: int,
    entries: np.ndarray,
    table: np.ndarray,
    codes: np.ndarray,
) -> tuple[int, int]:
    """Write the codes from `first_row` on, until all are done or the `entries` are full.

    `count` of those are known, and `table` is blank. `buffers` has the start and end of each that holds text.
    Returns the next row and the new count.
    """
    slots = span(table)
    mask = len(table) - 1
    for code in range(count):
        slot = _first_slot(entries[code, HASH], len(table))
        while slots[slot]:
            slot = (slot + 1) & mask
        slots[slot] = code + 1
    for row in range(first_row, len(codes)):
        item = span(index) + row * layout
        first = integers(item)[0]
        if layout == VIEWS:
            length = first & _LOW_HALF
            second = integers(item)[1]
            start = limit = 0
            if length > _LONGEST_INLINE:
                start = span(buffers)[2 * (second & _LOW_HALF)] + (second >> 32)
        else:
            second = first >> 32 if layout == OFFSETS else integers(item)[1]
            first = first & _LOW_HALF if layout == OFFSETS else first
            length = second - first
            start, limit = span(buffers)[0] + first, span(buffers)[1]
        is_inline = layout == VIEWS and length <= _LONGEST_INLINE
        head, tail = (first, second) if is_inline else _ends_of(start, length, limit)
        digest = _mixed(length, head)
        place = 8
        while place < length - 8:
            digest = _mixed(digest, _word_at(start + place))
            place += 8
        digest = _mixed(digest, tail)
        slot = _first_slot(digest, len(table))
        while slots[slot] and not _is_same(
            span(entries) + (slots[slot] - 1) * ENTRY_SIZE, head, tail, start, length
        ):
            slot = (slot + 1) & mask
        if not slots[slot]:
            if count == len(entries):
                return row, count
            for field, value in enumerate((head, tail, length, start, digest, row)):
                entries[count, field] = value
            count += 1
            slots[slot] = count
        span(codes)[row] = slots[slot] - 1
    return len(codes), count
