"""Deciding what a column of text holds, and converting it to that."""

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fastreg.files.cells import cleaned, count, labels, matching, refuse
from fastreg.files.dates import parse_dates, parse_formatted, timestamp_type
from fastreg.files.numbers import needs_int64, parse_numbers, without_numbers
from fastreg.files.options import Options
from fastreg.files.parts import Role
from fastreg.files.spelling import LOOSE_DATE, LOOSE_NUMBER

BOOLEAN = "^(?:true|false)$"


class Kind(NamedTuple):
    role: Role
    type: pa.DataType
    date_format: str | None = None
    arrow_parses: bool = True  # False where only `convert` can read the values

    @property
    def is_numeric(self) -> bool:
        return self.type in (pa.float64(), pa.int64()) and self.arrow_parses


def decide(sample: pa.Array, role: Role, options: Options) -> Kind:
    """The kind of a column, from cleaned values without nulls. A few stray words do not change it."""
    if role is Role.KEY:
        return Kind(role, pa.string())
    if not len(sample):
        return Kind(role, pa.float64())
    if options.date_format:
        stamps = parse_formatted(sample, options.date_format)
        if 2 * stamps.null_count <= len(sample):
            return Kind(role, stamps.type, options.date_format, arrow_parses=False)
    if _mostly(sample, LOOSE_DATE):
        is_iso = count(matching(sample, r"^\d{4}-\d\d-\d\d")) == len(sample)
        return Kind(role, timestamp_type(sample), arrow_parses=is_iso)
    if _mostly(sample, LOOSE_NUMBER):
        return Kind(role, pa.int64() if needs_int64(sample) else pa.float64())
    if _mostly(sample, BOOLEAN):
        return Kind(role, pa.bool_() if role is Role.TERM else pa.float64(), arrow_parses=False)
    return Kind(role, pa.string() if role is Role.TERM else pa.float64())


def _mostly(text: pa.Array, pattern: str) -> bool:
    """Whether half of the values match, or most of the distinct ones, as when a placeholder is frequent."""
    distinct, counts = pc.value_counts(text.drop_null()).flatten()
    hits = matching(distinct, pattern)
    return 2 * count(counts.filter(hits)) >= max(count(counts), 1) or 2 * count(hits) > len(distinct)


def convert(
    raw: pa.Array,
    kind: Kind,
    options: Options,
    decimal: Callable[[], str | None],
    dayfirst: Callable[[], bool | None],
) -> pa.Array:
    """A column in its final type, from text or from what Arrow has already parsed. Raises `BadCell`."""
    if raw.type != pa.string():
        return without_numbers(raw, options.na_numbers) if kind.is_numeric else raw
    if kind.role is Role.KEY:  # keys repeat, so each is tidied once
        encoded = raw.dictionary_encode()
        tidy = labels(cleaned(encoded.dictionary, options.missing_words)).dictionary_encode()
        return pa.DictionaryArray.from_arrays(tidy.indices.take(encoded.indices), tidy.dictionary)
    text = cleaned(raw, options.missing_words)
    if kind.type == pa.string():
        if _mostly(text, LOOSE_NUMBER):
            problem = "is a number after rows of text; list the words in na_values=, or use C() for labels"
            refuse(text, matching(text, LOOSE_NUMBER), problem)
        return labels(text)
    if kind.is_numeric:
        numbers = parse_numbers(text, kind.type, decimal, options.thousands)
        return without_numbers(numbers, options.na_numbers)
    # Dates and booleans repeat, so each spelling is read once.
    encoded = text.dictionary_encode()
    distinct = encoded.dictionary
    if kind.date_format:
        values = parse_formatted(distinct, kind.date_format)
        problem = (
            f"does not match date_format={kind.date_format!r}; pass na_values=[{{value}}] if it means missing"
        )
        refuse(distinct, values.is_null(), problem)
    elif pa.types.is_timestamp(kind.type):
        values = parse_dates(distinct, kind.type, dayfirst)
    else:
        problem = "is neither true nor false; pass na_values=[{value}] if it means missing"
        refuse(distinct, pc.invert(matching(distinct, BOOLEAN)), problem)
        values = matching(distinct, "true").cast(kind.type)
    return values.take(encoded.indices)
