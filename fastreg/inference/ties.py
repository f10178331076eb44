"""Values that a column repeats far more often than the values next to them.

Rounding repeats all values alike, so it gives none. Nor does a dummy, or any column with few values.
"""

import numpy as np

_FEWEST_REPEATS = 4
_LEAST_SHARE = 0.02
_FEWEST_VALUES = 5
_NEIGHBOURS = 4  # on each side


def repeated_values(columns: np.ndarray, excess: float) -> tuple[np.ndarray, np.ndarray]:
    """The values that occur over `excess` times as often, after the place of each one's column.

    `columns` is shaped (column, row).
    """
    ordered = np.sort(columns, axis=1)
    lag = _FEWEST_REPEATS - 1
    with_ties = np.flatnonzero((ordered[:, lag:] == ordered[:, :-lag]).any(axis=1))
    ordered = ordered[with_ties]
    is_present = ~np.isnan(ordered)
    is_new = is_present.copy()
    is_new[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    rows = is_present.sum(axis=1)
    owners, starts = np.nonzero(is_new)
    is_last = np.diff(owners, append=-1) != 0
    counts = np.where(is_last, rows[owners], np.roll(starts, -1)) - starts

    least = np.maximum(_FEWEST_REPEATS, _LEAST_SHARE * rows)
    least[is_new.sum(axis=1) < _FEWEST_VALUES] = np.inf
    common = np.flatnonzero(counts >= least[owners])
    steps = np.arange(1, _NEIGHBOURS + 1)
    near = common[:, None] + np.concatenate([steps, -steps])
    is_beside = (near >= 0) & (near < len(owners)) & (owners.take(near, mode="clip") == owners[common, None])
    # The second largest, since the value next to a stuck one may be stuck too.
    usual = np.sort(counts.take(near, mode="clip") * is_beside, axis=1)[:, -2]
    found = common[counts[common] > excess * usual + np.sqrt(usual)]
    return with_ties[owners[found]], ordered[owners[found], starts[found]]


def tied_rows(columns: np.ndarray, excess: float) -> np.ndarray:
    """Which rows of each column hold such a value."""
    owners, values = repeated_values(columns, excess)
    is_tied = np.zeros(columns.shape, bool)
    distinct, firsts = np.unique(owners, return_index=True)
    if len(owners):
        is_tied[distinct] = np.logical_or.reduceat(columns[owners] == values[:, None], firsts)
    return is_tied
