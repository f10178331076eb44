"""Shuffled groups of few predictors, whose partitioned rows have a loader of their own."""

import numpy as np
import pytest
from designs import states_of
from support import close, exact

from fastreg import thresholds
from fastreg.engine.solution import NONFINITE

# Short groups get a lane each, in one tile or two. Long ones are spread over the lanes, in up to three tiles.
SIZES = [7, 64, 65, 9, 95, 8, 33, 71, 12, 96, 97, 40, 513, 1100, 15, 23, 130]


@pytest.fixture(autouse=True)
def partitioned(monkeypatch):
    monkeypatch.setattr(thresholds, "VALUES_IN_CACHE", 0)


def shuffled_groups(predictors, seed=0):
    """Neighbours differ in offset and scale, so that a row read beyond its group would show."""
    random = np.random.default_rng(seed)
    codes = random.permutation(np.repeat(np.arange(len(SIZES)), random.permutation(SIZES)))
    offsets = random.choice([0, 1.7e9, -3e4], (len(SIZES), predictors + 1))
    scales = random.choice([1, 2.0**-300, 2.0**300], (len(SIZES), 1), p=[0.8, 0.1, 0.1])
    values = (random.normal(size=(len(codes), predictors + 1)) + offsets[codes]) * scales[codes]
    return values[:, -1].copy(), values[:, :-1].copy(), codes


@pytest.mark.parametrize("predictors", [1, 2, 3])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_groups_of_every_length_match_exact_arithmetic(predictors, has_gaps):
    y, x, codes = shuffled_groups(predictors, seed=predictors + 3 * has_gaps)
    if has_gaps:
        y[::41] = x[::53, -1] = np.nan
    solution = states_of(y, x, codes).solve(True)
    for group in range(len(SIZES)):
        used = (codes == group) & ~np.isnan(y + x[:, -1])
        assert solution.nobs[group] == used.sum()
        close([solution.params[group], solution.errors[group]], exact(y[used], x[used]), 1e-13)


@pytest.mark.parametrize("predictors", [1, 2, 3])
def test_a_broken_first_row_leaves_the_group_before_it_alone(predictors):
    y, x, codes = shuffled_groups(predictors)
    clean = states_of(y, x, codes)
    for group in range(len(SIZES)):
        broken = y.copy()
        broken[np.argmax(codes == group)] = np.inf
        states = states_of(broken, x, codes)
        others = np.arange(len(SIZES)) != group
        assert np.flatnonzero(states.solve(True).status == NONFINITE).tolist() == [group]
        assert np.array_equal(states.values[others], clean.values[others])


def test_the_digest_sees_the_last_digit_of_any_value():
    y, x, codes = shuffled_groups(2)
    clean = states_of(y, x, codes).digest
    for row in range(0, len(y), 7):
        changed = np.column_stack([x, y])
        changed[row, row % 3] = np.nextafter(changed[row, row % 3], np.inf)
        assert states_of(changed[:, 2], changed[:, :2], codes).digest != clean
