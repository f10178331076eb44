"""The combinations of two groupings that occur in the rows."""

from typing import NamedTuple

import numpy as np

from fastreg.engine.grouping import Grouping, number_dense_keys, pair_keys


class Crossing(NamedTuple):
    """Combinations in ascending order: the outer and the inner group of each, and its rows."""

    outer: np.ndarray
    inner: np.ndarray
    grouping: Grouping


def crossed(outer: Grouping, inner: Grouping) -> Crossing:
    """Every row must have a group of each kind."""
    if outer.count == 1:
        return Crossing(np.zeros(inner.count, np.int64), np.arange(inner.count), inner)
    keys = pair_keys(outer, inner)
    numbered = number_dense_keys(keys, 0, max(outer.count * inner.count - 1, 0))
    distinct, codes = numbered or np.unique(keys, return_inverse=True)
    grouping = Grouping(outer.rows, len(distinct), codes=codes.astype(np.int32, copy=False))
    return Crossing(*np.divmod(distinct, max(inner.count, 1)), grouping)
