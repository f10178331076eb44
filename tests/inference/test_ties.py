"""Values that a column repeats far more often than their neighbours."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastreg.inference.ties import tied_rows


def by_counting(column, excess):
    counts = Counter(column[~np.isnan(column)].tolist())
    values = sorted(counts)
    found = []
    for place, value in enumerate(values):
        beside = values[max(place - 4, 0) : place] + values[place + 1 : place + 5]
        usual = sorted([0, 0, *(counts[each] for each in beside)])[-2]
        is_common = len(values) >= 5 and counts[value] >= max(4, 0.02 * counts.total())
        if is_common and counts[value] > excess * usual + usual**0.5:
            found.append(value)
    return np.isin(column, found)


@given(st.integers(0, 10**6), st.integers(1, 300), st.sampled_from([0.3, 3, 30, 1000]))
def test_against_counting(seed, rows, spread):
    random = np.random.default_rng(seed)
    columns = np.round(random.normal(0, spread, (6, rows)))
    for value in (0.0, 2.0, np.nan):
        columns[random.random(columns.shape) < random.random((6, 1)) ** 3] = value
    assert np.array_equal(tied_rows(columns, 2.0), [by_counting(each, 2.0) for each in columns])
