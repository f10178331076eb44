"""Text columns that spell numbers or dates, as a frame library leaves them after one stray word."""

from typing import TYPE_CHECKING

from fastreg import files

if TYPE_CHECKING:
    import pyarrow as pa

_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)$"
_LIKE_A_NUMBER = rf"{_NUMBER}|^[-+]?\d[\d.,]*$"  # with a decimal comma or grouped digits too
_WHOLE = r"^-?\d{1,18}$"
_ZERO_PADDED = r"^0\d+$"
_WITH_A_UNIT = r"^[<>]?[-+]?\d+[.,]\d+\D*$"
_CLOCK = r"^\d\d?:\d\d(:00)?$"
_FEW_LABELS = 20
_FEW_FRACTIONS = 4
_HOURS_A_DAY = 24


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


def holds_labels(distinct: "pa.Array", rows: int, name: str, had_words: bool = False) -> bool:
    """Whether text with these distinct values names things, and does not spell readings or dates.

    `had_words` says that `na_values` took stray words out of it.
    """
    import pyarrow as pa

    distinct = _cleaned(distinct).drop_null().unique()
    is_few = len(distinct) < _FEW_LABELS
    if not len(distinct) or len(_matching(distinct, _ZERO_PADDED)):
        return True
    if files.looks_like_dates(distinct):
        return len(distinct) <= _HOURS_A_DAY and len(_matching(distinct, _CLOCK)) == len(distinct)
    numbers = len(_matching(distinct, _LIKE_A_NUMBER if is_few else f"{_LIKE_A_NUMBER}|{_WITH_A_UNIT}"))
    if 2 * numbers <= len(distinct):
        return True
    # A stray word is reported when the column is parsed.
    if len(_other_than(distinct, _NUMBER)) or had_words:
        return False
    are_whole = len(_matching(distinct, _WHOLE)) == numbers
    if is_few and len(distinct.cast(pa.float64()).unique()) < numbers:  # as versions 1.1 and 1.10 are
        return True
    if 2 * numbers > rows or not (are_whole or is_few):
        return False
    if is_few and (are_whole or numbers <= _FEW_FRACTIONS):
        return True
    raise ValueError(
        f"{name!r} holds numbers as text, which could be labels or readings; "
        f"write C({name}) for a factor, or I({name}) for a slope"
    )


def parse_text(values: "pa.ChunkedArray", name: str) -> "pa.ChunkedArray":
    """The numbers or timestamps that text spells. True is 1, as in a file."""
    import pyarrow as pa
    import pyarrow.compute as pc

    text = _cleaned(values)
    distinct = text.unique().drop_null()
    if not len(distinct):
        return pa.chunked_array([pa.nulls(len(text))])
    if files.looks_like_dates(distinct):
        return pa.chunked_array([files.dates_from_text(text.combine_chunks(), name)])
    others = _other_than(distinct, _NUMBER)
    if not len(others):
        return text.cast(pa.float64() if len(_other_than(distinct, _WHOLE)) else pa.int64())
    if not len(_other_than(distinct, files.BOOLEAN)):
        return pc.equal(pc.utf8_lower(text), "true").cast(pa.float64())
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
