"""Matching the names that a caller asks for with those in a file."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from fastreg.errors import listing, unknown


def folded(name: str) -> str:
    """A name without its case, stray spaces, Unicode form, or the `#` that NumPy puts before a header."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().lstrip("# ").split()) or name


def matches(wanted: Iterable[str], names: Sequence[str]) -> dict[str, list[int]]:
    """The positions that each wanted name could mean: exact matches if there are any, else loose ones."""
    exact, loose = defaultdict(list), defaultdict(list)
    for position, name in enumerate(names):
        exact[name].append(position)
        loose[folded(name)].append(position)
    return {name: exact.get(name) or loose.get(folded(name), []) for name in wanted}


def locate(wanted: Iterable[str], names: Sequence[str], path: str) -> dict[str, int]:
    """The one position of each wanted name."""
    owners: dict[int, str] = {}
    for name, found in matches(wanted, names).items():
        if not found:
            raise ValueError(f"{path}: {unknown('column', name, filter(None, names))}")
        if len(found) > 1:
            clashing = listing(names[position] for position in found)
            raise ValueError(f"{path}: {name!r} matches more than one column ({clashing}); rename one")
        if (other := owners.setdefault(found[0], name)) != name:
            raise ValueError(f"{path}: {other!r} and {name!r} both match one column, {names[found[0]]!r}")
    return {name: position for position, name in owners.items()}
