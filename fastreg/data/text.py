"""Text columns that spell numbers or dates, as a frame library leaves them after one stray word."""

from typing import TYPE_CHECKING

from fastreg import files
from fastreg.na_values import NaValues

if TYPE_CHECKING:
    import pyarrow as pa

_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)$"
_LIKE_A_NUMBER = rf"{_NUMBER}|^[-+]?\d[\d.,]*$"  # with a decimal comma or grouped digits too
_WHOLE = r"^-?\d{1,18}$"
_ZERO_PADDED = r"^0\d+$"
_FEW_LABELS = 20


def _cleaned(text: "pa.ChunkedArray") -> "pa.ChunkedArray":
    import pyarrow as pa
    import pyarrow.compute as pc

    text = pc.utf8_trim_whitespace(text.cast(pa.large_string()))
    return pc.if_else(pc.is_in(text, pa.array(files.MISSING_WORDS, text.type)), None, text)


def _matching(text: "pa.Array", pattern: str) -> "pa.Array":
    import pyarrow.compute as pc

    return text.filter(pc.match_substring_regex(text, pattern))


def _other_than(text: "pa.Array", pattern: str) -> "pa.Array":
    import pyarrow.compute as pc

    return text.filter(pc.invert(pc.match_substring_regex(text, pattern)))


def holds_labels(distinct: "pa.Array", rows: int, name: str, na_values: NaValues) -> bool:
    """Whether text with these distinct values names things, and does not spell readings or dates."""
    given = len(distinct) - distinct.null_count
    distinct = _cleaned(distinct).drop_null()
    if not len(distinct):
        return True
    if files.looks_like_dates(distinct):
        return False
    numbers = len(_matching(distinct, _LIKE_A_NUMBER))
    if 2 * numbers <= len(distinct) or len(_matching(distinct, _ZERO_PADDED)):
        return True
    # A stray word is reported when the column is parsed, unless the user has listed it already.
    has_codes = len(na_values.numbers(name)) < len(na_values.codes(name))
    if numbers < given or has_codes or 3 * numbers > rows:
        return False
    if numbers >= _FEW_LABELS and len(_matching(distinct, _WHOLE)) == numbers:
        raise ValueError(
            f"{name!r} holds whole numbers as text, which could be labels or readings; "
            f"write C({name}) for a factor, or convert the column to numbers"
        )
    return numbers < _FEW_LABELS


def parse_text(values: "pa.ChunkedArray", name: str) -> "pa.ChunkedArray":
    """The numbers or timestamps that text spells."""
    import pyarrow as pa

    text = _cleaned(values)
    distinct = text.unique().drop_null()
    if not len(distinct):
        return pa.chunked_array([pa.nulls(len(text))])
    if files.looks_like_dates(distinct):
        return pa.chunked_array([files.dates_from_text(text.combine_chunks(), name)])
    others = _other_than(distinct, _NUMBER)
    if not len(others):
        return text.cast(pa.float64() if len(_other_than(distinct, _WHOLE)) else pa.int64())
    other = others[0].as_py()
    if not len(_matching(distinct, _LIKE_A_NUMBER)):
        raise TypeError(
            f"{name!r} holds text, such as {other!r}, where numbers are needed; "
            "convert it, or use it as a factor in a formula or as by="
        )
    # Only a word can be a code for "no reading". Anything with a digit in it says something.
    cure = (
        "convert the column"
        if any(map(str.isdigit, other))
        else f"pass na_values=[{other!r}] if it means missing"
    )
    raise ValueError(
        f"{name!r} holds numbers as text, along with {other!r}; {cure}, or write C({name}) if it is a factor"
    )
