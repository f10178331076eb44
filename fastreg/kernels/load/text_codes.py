"""Numbering the distinct values of an Arrow array of text, with a hash table."""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.simd import Span, address, bytes_at, integers, lowest_bit, prefetch, span

# How a row's text is found: by offsets of either size, or by a view. Each is the bytes that a row takes.
OFFSETS, LARGE_OFFSETS, VIEWS = 4, 8, 16
# A slot of the table. The head and the tail are all of a text that is short. A tag is its length plus one.
HEAD, TAIL, TAG, CODE = range(4)
SLOT_SIZE = 4
# What else is kept of each distinct text.
START, HASH, FIRST_ROW = range(3)
NOTES = 3

_LONGEST_INLINE = 12  # bytes that a view holds itself
_LOW_HALF = 2**32 - 1
_MULTIPLIERS = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D
_BYTES_AHEAD = 1024


@inner
def _word_at(start: int) -> int:
    return integers(bytes_at(start, 0, 8))[0]


@inner
def _few_bytes(start: int, length: int, limit: int) -> int:
    """Fewer than eight bytes as a word. Memory ends at `limit`."""
    if start + 8 <= limit:
        return _word_at(start) & ((1 << 8 * length) - 1)
    word = 0
    for place in range(length):
        word |= int(bytes_at(start, 0, length)[place]) << 8 * place
    return word


@inner
def _mixed(digest: int, word: int) -> int:
    """A hash whose highest bits are the good ones."""
    return (digest ^ digest >> 31) * _MULTIPLIERS[0] + word * _MULTIPLIERS[1]


@inner
def _middles_differ(one: int, other: int, length: int) -> bool:
    differing = 0
    for place in range(8, length - 8, 8):
        differing |= _word_at(one + place) ^ _word_at(other + place)
    return differing != 0


@inner
def _slot_at(table: Span[int], index: int, mask: int) -> Span[int]:
    return table + (index & mask) * SLOT_SIZE


@entry(reads("int64", 2), reads("int64", 2), writes("int64", 2))
def move_slots(old: np.ndarray, notes: np.ndarray, table: np.ndarray) -> None:
    """Put a table's texts in a larger, blank one."""
    shift = 64 - lowest_bit(len(table))
    for source in range(len(old)):
        if old[source, TAG]:
            index = notes[old[source, CODE], HASH] >> shift
            while _slot_at(span(table), index, len(table) - 1)[TAG]:
                index += 1
            for field in range(SLOT_SIZE):
                _slot_at(span(table), index, len(table) - 1)[field] = old[source, field]


@entry(
    reads("uint8"), INT, reads("int64", 2), INT, INT, writes("int64", 2), writes("int64", 2), writes("int32")
)
def number_texts(
    items: np.ndarray,
    layout: int,
    buffers: np.ndarray,
    first_row: int,
    count: int,
    notes: np.ndarray,
    table: np.ndarray,
    codes: np.ndarray,
) -> tuple[int, int]:
    """Write the codes from `first_row` on, until all are done or the `notes` are full.

    `count` texts are known. `buffers` has the start and end of each buffer of text.
    Returns the next row and the new count.
    """
    shift, mask = 64 - lowest_bit(len(table)), len(table) - 1
    for row in range(first_row, len(codes)):
        item = integers(span(items) + row * layout)
        prefetch(address(item) + _BYTES_AHEAD)
        head = item[0]
        if layout == VIEWS:
            tail = item[1]
            length = head & _LOW_HALF
            start = 0
            if length > _LONGEST_INLINE:
                start = span(buffers)[2 * (tail & _LOW_HALF)] + (tail >> 32)
                head, tail = _word_at(start), _word_at(start + length - 8)
        else:
            first, end = (head & _LOW_HALF, head >> 32) if layout == OFFSETS else (head, item[1])
            start, length = span(buffers)[0] + first, end - first
            if length >= 8:
                head, tail = _word_at(start), _word_at(start + length - 8)
            else:
                head, tail = _few_bytes(start, length, span(buffers)[1]), 0
        digest = _mixed(head, tail)
        if length > 16:
            for place in range(8, length - 8, 8):
                digest = _mixed(digest, _word_at(start + place))
        index = digest >> shift
        while True:
            slot = _slot_at(span(table), index, mask)
            if not (slot[HEAD] ^ head) | (slot[TAIL] ^ tail) | (slot[TAG] ^ (length + 1)):
                if length <= 16 or not _middles_differ(notes[slot[CODE], START], start, length):
                    break
            elif not slot[TAG]:
                if count == len(notes):
                    return row, count
                slot[HEAD], slot[TAIL], slot[TAG], slot[CODE] = head, tail, length + 1, count
                notes[count, START], notes[count, HASH], notes[count, FIRST_ROW] = start, digest, row
                count += 1
                break
            index += 1
        span(codes)[row] = slot[CODE]
    return len(codes), count
