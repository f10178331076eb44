"""Small tools for columns of text."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastreg.files.spelling import LOOSE_DATE

_holds_value = re.compile(rf"[<>≤≥~=(\s]*[-+−]?[$€£¥₩]? ?[.,]?\d|.*\d\.\d|{LOOSE_DATE}", re.I).match
# -200 among dates, 0000-00-00, 9999-99-99, 99:99, and the 1.#QNAN of old C libraries.
_is_placeholder = re.compile(r"-\d+|0+([-/.: ]0+)*|9{2,}([-/: ]9+)*|9999-12-31.*|-?1\.#\w+").fullmatch


class BadCell(Exception):
    """A value that cannot be read. Whoever knows the file and the line turns it into a `ValueError`."""

    def __init__(self, value: str, problem: str, cure: str) -> None:
        self.value = value
        self.problem = problem
        self.cure = cure
        self.shown = repr(value if len(value) <= 60 else value[:57] + "...")

    def describe(self, column: str) -> str:
        return f"{self.shown} in column {column!r} {self.problem}"

    def advice(self) -> str:
        """The cure in a file. A value that holds a reading is never said to be missing."""
        if _holds_value(self.value) and not _is_placeholder(self.value):
            return self.cure
        return f"pass na_values=[{self.shown}] if it means missing, or {self.cure}"


def refuse(text: pa.Array, bad: pa.Array | np.ndarray, problem: str, cure: str = "correct it") -> None:
    """Raises for the first bad value, if there is one."""
    found = text.filter(bad)
    if len(found):
        raise BadCell(found[0].as_py(), problem, cure)


def matching(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, pattern, ignore_case=True)


def count(mask: pa.Array) -> int:
    return pc.sum(mask).as_py() or 0


def mostly(text: pa.Array, pattern: str) -> bool:
    """Whether half of the values match, or most of the distinct ones, as when a placeholder is frequent."""
    distinct, counts = pc.value_counts(text.drop_null()).flatten()
    hits = matching(distinct, pattern)
    return 2 * count(counts.filter(hits)) >= max(count(counts), 1) or 2 * count(hits) > len(distinct)


def cleaned(text: pa.Array, missing_words: Sequence[str]) -> pa.Array:
    """Text of any Arrow layout as plain trimmed strings, with null in place of the missing words."""
    trimmed = pc.utf8_trim_whitespace(text.cast(pa.string()))
    if isinstance(trimmed, pa.ChunkedArray):
        trimmed = trimmed.combine_chunks()
    is_missing = pc.is_in(trimmed, pa.array(missing_words, pa.string()))
    return pc.if_else(is_missing, None, trimmed) if count(is_missing) else trimmed


def labels(text: pa.Array) -> pa.Array:
    """Text in which labels that look the same are the same: accents composed, no-break spaces plain."""
    if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return text
    encoded = text.dictionary_encode()
    plain = [
        unicodedata.normalize("NFC", each).replace("\xa0", " ") for each in encoded.dictionary.to_pylist()
    ]
    return pa.array(plain, pa.string()).take(encoded.indices)
