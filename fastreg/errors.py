"""The warning class, and the wording that error messages share."""

import difflib
from collections.abc import Iterable


class FitWarning(UserWarning):
    """Some fits of a call are flagged in `status`, or some rows could not be predicted."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few names, quoted, with a count of the rest."""
    shown = [repr(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def unknown(kind: str, name: object, known: Iterable[object]) -> str:
    """A message for a name that is not among the known ones, with the closest match."""
    names = list(known)
    by_folded = {str(each).casefold(): each for each in names}
    closest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    hint = f"did you mean {by_folded[closest[0]]!r}?" if closest else f"choose from {listing(names)}"
    return f"unknown {kind} {name!r}; {hint}"
