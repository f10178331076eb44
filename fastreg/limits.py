"""Limits set well above real use. Past them a call is refused before anything large is allocated."""

import os

MAX_TERMS = 2_000
MAX_LEVELS = 1_000
MAX_NESTING = 50
MAX_DEGREE = 30
MAX_REDUNDANCIES = 250  # among three or more effects, besides those between two of them
MAX_CORRELATED = 5_000
MAX_REREAD_VALUES = 10**11  # a minute or two
MAX_REREADINGS = 2_000  # of the average row; fewer are allowed however many the rows
MAX_HYPOTHESIS_LENGTH = 100_000
MAX_RESTRICTIONS = 4_000
MAX_SUBSETS = 2**22  # of one fit
MAX_SUBSET_PRODUCTS = 2**32  # some seconds
DEFAULT_STATE_GIB = 16.0


def check_terms(count: int) -> None:
    if count > MAX_TERMS:
        raise ValueError(
            f"the model has {count:,} terms, and the limit is {MAX_TERMS:,}; "
            "instead of a factor, write y ~ x | g for an intercept per level, or use by= for a fit per level"
        )


def check_restrictions(count: int) -> None:
    if count > MAX_RESTRICTIONS:
        raise ValueError(
            f"the hypothesis has more than {MAX_RESTRICTIONS:,} equations; leave out those that others imply"
        )


def check_levels(name: str, count: int) -> None:
    if count > MAX_LEVELS:
        raise ValueError(
            f"{name!r} is a factor with {count:,} levels, and the limit is {MAX_LEVELS:,}; for an intercept "
            f"per level write y ~ x | {name}, and for one fit per level use by={name!r}; "
            "if it holds numbers or dates as text, convert it first"
        )


def check_state(fits: int, terms: int, size: int) -> None:
    """Refuse to hold `size` bytes for a batch of fits."""
    if size > 1 << 20 and size > (limit := _state_gib()) * 2**30:
        raise ValueError(
            f"{fits:,} fits of {terms:,} terms need {size / 2**30:,.1f} GiB, and the limit is {limit:g} GiB; "
            "fit fewer at a time, or raise FASTREG_MAX_STATE_GIB"
        )


def check_held_rows(purpose: str, rows: int, columns: int) -> None:
    """Refuse to load or copy more rows than the limit on states, or half the memory, allows."""
    size = 8 * rows * columns
    if size > 1 << 20 and size > (limit := _state_gib(min(DEFAULT_STATE_GIB, _memory_gib() / 2))) * 2**30:
        raise ValueError(
            f"{purpose} holds its rows in memory, where {rows:,} need {size / 2**30:,.1f} GiB, "
            f"and the limit is {limit:.3g} GiB; fit fewer at a time, or raise FASTREG_MAX_STATE_GIB"
        )


def _state_gib(default: float = DEFAULT_STATE_GIB) -> float:
    return float(os.environ.get("FASTREG_MAX_STATE_GIB", default))


def _memory_gib() -> float:
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    except (AttributeError, ValueError):  # Windows has no such call
        return float("inf")


def check_rereading(purpose: str, windows: int, rows: int, rows_read: int, values_a_row: int) -> None:
    """Refuse to read long windows one by one, which takes time as the square of the rows."""
    allowed = max(MAX_REREAD_VALUES // max(values_a_row, 1), MAX_REREADINGS * rows)
    if rows_read > allowed:
        step = 10 ** len(str(rows_read * rows // (windows * allowed)))
        raise ValueError(
            f"{purpose} read every row of every window, which here is {rows_read:.1e} rows in {windows:,} "
            f"windows, and the limit is {allowed:.1e}; keep fewer windows with step={step}, or shorten them"
        )


def check_scattered_rows(count: int) -> None:
    if count >= 2**32:
        raise ValueError(
            f"{count:,} rows are too many to order by group at once; use an Accumulator or files"
        )
