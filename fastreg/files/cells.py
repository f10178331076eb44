"""Small tools for columns of text."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class BadCell(Exception):
    """A value that cannot be read. Whoever knows the file and the line turns it into a `ValueError`."""

    def __init__(self, value: str, problem: str) -> None:
        self.value, self.problem = value, problem

    def describe(self, column: str) -> str:
        shown = repr(self.value if len(self.value) <= 60 else self.value[:57] + "...")
        return f"{shown} in column {column!r} {self.problem.replace('{value}', shown)}"


def refuse(text: pa.Array, bad: pa.Array | np.ndarray, problem: str) -> None:
    """Raises for the first bad value. `{value}` in the problem stands for it."""
    found = text.filter(bad)
    if len(found):
        raise BadCell(found[0].as_py(), problem)


def matching(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, pattern, ignore_case=True)


def count(mask: pa.Array) -> int:
    return pc.sum(mask).as_py() or 0


def without(values: pa.Array, missing: pa.Array) -> pa.Array:
    """The values, with null in place of the missing ones."""
    mask = pc.is_in(values, missing)
    return pc.if_else(mask, None, values) if count(mask) else values


def cleaned(text: pa.Array, missing_words: Sequence[str]) -> pa.Array:
    return without(pc.utf8_trim_whitespace(text), pa.array(missing_words, pa.string()))


def labels(text: pa.Array) -> pa.Array:
    """Text in which labels that look the same are the same: accents composed, no-break spaces plain."""
    if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return text
    encoded = text.dictionary_encode()
    plain = [
        unicodedata.normalize("NFC", each).replace("\xa0", " ") for each in encoded.dictionary.to_pylist()
    ]
    return pa.array(plain, pa.string()).take(encoded.indices)
