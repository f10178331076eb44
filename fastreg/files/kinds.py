"""Deciding what a column of text holds, and converting it to that."""

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fastreg.engine.text import dictionary_encoded
from fastreg.files import dates
from fastreg.files.cells import cleaned, count, labels, matching, mostly, refuse
from fastreg.files.codes import without_numbers
from fastreg.files.numbers import needs_int64, parse_numbers
from fastreg.files.options import Options
from fastreg.files.parts import Role
from fastreg.files.spelling import BOOLEAN, LOOSE_NUMBER, MISSING_WORDS
from fastreg.na_values import NaValues


class Missing(NamedTuple):
    """The values that mean missing in one column of text."""

    words: list[str]
    numbers: list[float]

    @classmethod
    def of(cls, name: str, role: Role, na_values: NaValues) -> "Missing":
        usual = [""] if role is Role.KEY else MISSING_WORDS
        return cls([*usual, *na_values.words(name)], na_values.numbers(name))


class Kind(NamedTuple):
    """What a column of text is read as."""

    role: Role
    missing: Missing
    type: pa.DataType
    date_format: str | None = None
    arrow_parses: bool = True  # False where only `convert` can read the values

    @property
    def is_numeric(self) -> bool:
        return self.type in (pa.float64(), pa.int64()) and self.arrow_parses

    @property
    def is_temporal(self) -> bool:
        return pa.types.is_temporal(self.type)


def decide(sample: pa.Array, role: Role, missing: Missing, options: Options) -> Kind:
    """The kind of a column, from cleaned values without nulls. A few stray words do not change it."""
    if role is Role.CLOCK:
        as_term = decide(sample, Role.TERM, missing, options)
        return as_term if as_term.date_format else Kind(Role.LEVEL, missing, pa.string())
    if role.is_label:
        return Kind(role, missing, pa.string())
    if not len(sample):
        return Kind(role, missing, pa.float64())
    if options.date_format:
        stamps = dates.parse_formatted(sample, options.date_format)
        if 2 * stamps.null_count <= len(sample):
            return Kind(role, missing, stamps.type, options.date_format, arrow_parses=False)
    if options.date_format != "" and dates.are_digit_dates(sample):
        return Kind(role, missing, pa.timestamp("us"), arrow_parses=False)  # `convert` asks for the format
    if mostly(sample, LOOSE_NUMBER):
        return Kind(role, missing, pa.int64() if needs_int64(sample) else pa.float64())
    if dates.are_times(sample):
        return Kind(role, missing, dates.DURATION, arrow_parses=False)
    if dates.are_dates(sample):
        is_iso = count(matching(sample, r"^\d{4}-\d\d-\d\d")) == len(sample)
        return Kind(role, missing, dates.timestamp_type(sample), arrow_parses=is_iso)
    if mostly(sample, BOOLEAN):
        return Kind(role, missing, pa.bool_() if role is Role.TERM else pa.float64(), arrow_parses=False)
    return Kind(role, missing, pa.string() if role is Role.TERM else pa.float64())


def convert(
    raw: pa.Array,
    kind: Kind,
    dayfirst: Callable[[], bool | None],
    decimal: Callable[[], str | None] = lambda: ".",
    thousands: str | None = None,
) -> pa.Array:
    """A column in its final type, from text or from what Arrow has already parsed. Raises `BadCell`."""
    if raw.type != pa.string():
        return without_numbers(raw, kind.missing.numbers) if kind.is_numeric else raw
    if kind.role.is_label:  # labels repeat, so each is tidied once
        encoded = dictionary_encoded(raw)
        tidy = labels(cleaned(encoded.dictionary, kind.missing.words)).dictionary_encode()
        if tidy.dictionary.equals(encoded.dictionary):
            return encoded
        return pa.DictionaryArray.from_arrays(tidy.indices.take(encoded.indices), tidy.dictionary)
    text = cleaned(raw, kind.missing.words)
    if kind.type == pa.string():
        if mostly(text, LOOSE_NUMBER):
            cure = "list the words in na_values=, or use C() for labels"
            refuse(text, matching(text, LOOSE_NUMBER), "is a number after rows of text", cure)
        return labels(text)
    if kind.is_numeric:
        return without_numbers(parse_numbers(text, kind.type, decimal, thousands), kind.missing.numbers)
    # Dates, times and booleans repeat, so each spelling is read once.
    encoded = text.dictionary_encode()
    distinct = encoded.dictionary
    if kind.date_format:
        values = dates.parse_formatted(distinct, kind.date_format)
        refuse(distinct, values.is_null(), f"does not match date_format={kind.date_format!r}")
    elif kind.type == dates.DURATION:
        values = dates.parse_times(distinct)
    elif kind.is_temporal:
        values = dates.parse_dates(distinct, kind.type, dayfirst)
    else:
        refuse(distinct, pc.invert(matching(distinct, BOOLEAN)), "is neither true nor false")
        values = matching(distinct, "true").cast(kind.type)
    return values.take(encoded.indices)
