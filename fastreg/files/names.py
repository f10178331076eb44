"""Matching the names that a caller asks for with those in a file."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count

from fastreg.errors import listing, unknown
from fastreg.files.paths import File


def folded(name: str) -> str:
    """A name without its case, stray spaces, Unicode form, or the `#` that NumPy puts before a header."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().lstrip("# ").split()) or name


def numbered(names: Sequence[str]) -> list[str]:
    """The names with twins told apart as pandas does it: `Temp`, `Temp.1`, `Temp.2`."""
    written = set(names)
    if len(written) == len(names):
        return list(names)
    taken: set[str] = set()
    result = []
    for name in names:
        if name and name in taken:
            suffixed = (f"{name}.{number}" for number in count(1))
            name = next(each for each in suffixed if each not in taken and each not in written)
        taken.add(name)
        result.append(name)
    return result


def matches(wanted: Iterable[str], names: Sequence[str]) -> dict[str, list[int]]:
    """The positions that each wanted name could mean: exact matches if there are any, else loose ones."""
    wanted = list(wanted)
    if not wanted:
        return {}
    exact = _positions(names)
    loose = _positions(map(folded, names)) if names and not exact.keys() >= set(wanted) else {}
    return {name: exact.get(name) or (loose.get(folded(name), []) if loose else []) for name in wanted}


def _positions(names: Iterable[str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[name].append(position)
    return positions


def locate(wanted: Iterable[str], names: Sequence[str], file: File) -> dict[str, int]:
    """The one position of each wanted name."""
    wanted = list(wanted)
    places = dict(zip(names, count()))
    if len(places) == len(names) and places.keys() >= set(wanted):
        return dict(zip(wanted, map(places.__getitem__, wanted), strict=True))
    owners: dict[int, str] = {}
    for name, found in matches(wanted, names).items():
        if not found:
            raise ValueError(f"{file}: {unknown('column', name, filter(None, names))}")
        if len(found) > 1:
            clashing = listing(names[position] for position in found)
            raise ValueError(f"{file}: {name!r} matches more than one column ({clashing}); rename one")
        if (other := owners.setdefault(found[0], name)) != name:
            raise ValueError(f"{file}: {other!r} and {name!r} both match one column, {names[found[0]]!r}")
    return {name: position for position, name in owners.items()}
