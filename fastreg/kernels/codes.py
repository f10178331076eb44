"""Integer keys and group codes: finding runs, numbering groups, and ordering rows by group."""

import numpy as np

from fastreg.kernels.jit import INT, entry, reads, writes
from fastreg.kernels.simd import span


@entry(reads("int64"))
def survey_keys(keys: np.ndarray) -> tuple[int, int, int]:
    """The lowest and highest key, and how often the key changes from one row to the next."""
    values = span(keys)
    low, high, changes = values[0], values[0], 0
    for row in range(1, len(keys)):
        low, high = min(low, values[row]), max(high, values[row])
        changes += values[row] != values[row - 1]
    return low, high, changes


@entry(reads("int64"), INT, writes("int32"), writes("boolean"))
def offset_keys(keys: np.ndarray, low: int, codes: np.ndarray, seen: np.ndarray) -> None:
    for row in range(len(keys)):
        codes[row] = keys[row] - low
    for row in range(len(keys)):
        if not seen[np.uint32(codes[row])]:  # writing every time would bounce the line between cores
            seen[np.uint32(codes[row])] = True


@entry(reads("int32"), reads("int32"), writes("int32"))
def recode(codes: np.ndarray, lookup: np.ndarray, recoded: np.ndarray) -> None:
    for row in range(len(codes)):
        recoded[row] = lookup[np.uint32(codes[row])]


@entry(reads("int32"), writes("int64"))
def count_codes(codes: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(codes)):
        counts[np.uint32(codes[row])] += 1


@entry(reads("int32"), INT, writes("int64"), writes("int64"))
def place_rows(codes: np.ndarray, first_row: int, cursors: np.ndarray, order: np.ndarray) -> None:
    """The second half of a stable counting sort. Each group's cursor ends up past its last row."""
    cursor, places = span(cursors), span(order)
    for row in range(len(codes)):
        code = codes[row]
        places[cursor[code]] = first_row + row
        cursor[code] += 1


@entry(reads("int64"), INT, writes("int64"))
def list_changes(keys: np.ndarray, first_row: int, changes: np.ndarray) -> None:
    """The rows whose key differs from the one before. `changes` has room for one more."""
    values, found = span(keys), 0
    for block in range(1, len(keys), 32):
        end, differing = min(block + 32, len(keys)), 0
        for row in range(block, end):
            differing |= values[row] ^ values[row - 1]
        for row in range(block, end if differing else block):
            span(changes)[found] = first_row + row
            found += (values[row] != values[row - 1]) & (found < len(changes) - 1)
