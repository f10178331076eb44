"""Checking that labelled inputs list their rows alike. Rows are matched by position, and never realigned."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from fastreg.data.adapters import UserData, is_instance

if TYPE_CHECKING:
    import pandas as pd


def row_labels(values: UserData) -> "pd.Index | None":
    """A pandas object's index, or that of an xarray object's first dimension."""
    if is_instance(values, "pandas", "Series", "DataFrame"):
        return values.index
    if is_instance(values, "xarray", "DataArray") and values.ndim:
        return values.indexes.get(values.dims[0])
    return None


def misaligned(first: str, second: str) -> ValueError:
    return ValueError(
        f"{first!r} and {second!r} have different indexes; align them first, "
        "or pass plain arrays to match rows by position"
    )


def common_index(inputs: Mapping[str, UserData]) -> "pd.Index | None":
    """The index of the pandas inputs, once all that have labels are seen to agree."""
    labelled = {name: each for name, each in inputs.items() if type(each) is not np.ndarray}
    indexes = {name: index for name, each in labelled.items() if (index := row_labels(each)) is not None}
    if not indexes:
        return None
    of_pandas = [name for name in indexes if not hasattr(inputs[name], "dims")]
    of_xarray = [name for name in indexes if name not in of_pandas]
    # Beside coordinates, an index that only counts the rows says nothing against them.
    with_coordinates = [name for name in of_pandas[:1] if not only_counts(indexes[name])] + of_xarray
    for names in (of_pandas, with_coordinates):
        for name in names[1:]:
            first = indexes[names[0]]
            if len(indexes[name]) == len(first) and not indexes[name].equals(first):
                raise misaligned(names[0], name)
    return indexes[of_pandas[0]] if of_pandas else None


def only_counts(index: "pd.Index") -> bool:
    return is_instance(index, "pandas", "RangeIndex") and index.start == 0 and index.step == 1
