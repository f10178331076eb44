"""The names of a pandas frame's columns.

Listing and indexing them takes longer than fitting thousands of short series. Loops over days, sites or
chunks meet the same names again and again, so the latest are kept.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


class Names(NamedTuple):
    """Frames share these, so none may change them."""

    labels: list  # as pandas has them
    texts: list[str]
    places: dict[str, int]


_latest: "tuple[pa.ChunkedArray, Names] | None" = None


def names_of(columns: "pd.Index") -> Names:
    global _latest
    # Labels in NumPy's memory can be changed in place, so only those in Arrow's are kept.
    if getattr(columns.dtype, "storage", None) != "pyarrow":
        return _listed(columns)
    text, latest = columns.values.__arrow_array__(), _latest
    if latest is None or text.null_count or not text.equals(latest[0]):  # each dtype spells a null its way
        latest = _latest = text, _listed(columns)
    return latest[1]


def _listed(columns: "pd.Index") -> Names:
    labels = np.asarray(columns, object).tolist()
    texts = labels if set(map(type, labels)) == {str} else list(map(str, labels))
    return Names(labels, texts, dict(zip(texts, range(len(texts)), strict=True)))
