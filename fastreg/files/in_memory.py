"""The spelling rules of files, applied to a text column of a frame."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastreg.files.spelling import MISSING_WORDS

if TYPE_CHECKING:
    import pyarrow as pa


def looks_like_dates(distinct: "pa.Array") -> bool:
    """Whether most of the values that are not missing are dates, times of day, or both."""
    from fastreg.files.cells import cleaned
    from fastreg.files.dates import are_dates, are_digit_dates, are_times

    text = cleaned(distinct, MISSING_WORDS).drop_null()
    return are_dates(text) or are_digit_dates(text) or are_times(text)


def times_of_day(texts: Sequence[str]) -> np.ndarray:
    """The time that each text spells, or NaT."""
    import pyarrow as pa

    from fastreg.files.dates import times_among

    times = times_among(pa.array([text.strip() for text in texts], pa.string()))
    return np.asarray(times.to_numpy(zero_copy_only=False))


def dates_from_text(text: "pa.Array", name: str) -> "pa.Array":
    """Timestamps, in UTC if the text has offsets, or durations for times of day. `name` is the column's."""
    from fastreg.files.cells import BadCell, cleaned
    from fastreg.files.dates import are_times, day_comes_first, parse_dates, parse_times, timestamp_type

    encoded = cleaned(text, MISSING_WORDS).dictionary_encode()
    distinct = encoded.dictionary
    try:
        if are_times(distinct):
            return parse_times(distinct).take(encoded.indices)
        dates = parse_dates(distinct, timestamp_type(distinct), lambda: day_comes_first(distinct))
    except BadCell as bad:
        raise ValueError(
            f"{bad.describe(name)}; convert the column with pd.to_datetime, list a stray word in na_values=, "
            "or use C() for labels"
        ) from None
    return dates.take(encoded.indices)
