"""Factors that are summed by level, against the same columns as plain numbers."""

import numpy as np
import pytest
from designs import grouping_of
from hypothesis import given
from hypothesis import strategies as st
from support import close, exact

from fastreg.engine.by_level import repays_levels, sum_by_level
from fastreg.engine.design import Block, Design
from fastreg.engine.grouping import NO_ORDER, Grouping, Segments
from fastreg.engine.states import States


def factor(random, rows, levels, gaps=0.0):
    return np.where(random.random(rows) < gaps, np.nan, random.integers(0, levels, rows)).astype(np.float32)


def by_level(design, grouping):
    values = sum_by_level(design, grouping, States.of).states
    return States(values, grouping.count, design.n_predictors, design.n_responses, design.traits).solve(True)


def check(seed, groups, responses, weighted):
    random = np.random.default_rng(seed)
    rows = 300
    first, second = factor(random, rows, 4, 0.05), factor(random, rows, 3)
    x, z = 1e6 + random.normal(size=rows), 50 + random.normal(size=rows)
    z[random.random(rows) < 0.05] = np.nan
    y = np.where(random.random((rows, responses)) < 0.1, np.nan, random.normal(size=(rows, responses)))
    blocks = [
        Block(first, levels=(1, 2, 3, 4)),
        Block(x),
        Block(second, levels=(2, 0)),
        Block(first, levels=(0, 1, 2, 3), multiplier=z),
    ]
    weights = Block(random.integers(0, 5, rows) / 3) if weighted else None
    grouping = grouping_of(random.integers(0, groups, rows), groups + 1)
    got = by_level(Design(rows, blocks, [Block(y)], weights), grouping)
    dense = Design(rows, [Block(each.floats()) for each in blocks], [Block(y)], weights)
    want = States.of(dense, grouping).solve(True)
    for name in ("params", "errors", "nobs", "status", "sigma", "log_weights"):
        close(getattr(got, name), getattr(want, name), 1e-12, 1e-13)


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 3), st.booleans())
def test_as_dense_columns(seed, groups, responses, weighted):
    check(seed, groups, responses, weighted)


def test_in_several_passes(tiny_thresholds):
    check(0, 3, 2, True)


@pytest.mark.parametrize("scale", [1.0, 1e-250, 1e250])
def test_in_exact_arithmetic(scale):
    random = np.random.default_rng(1)
    codes = factor(random, 80, 3)
    time = (1.7e9 + random.uniform(0, 1000, 80)) * scale
    y = random.normal(size=80) + 1e9 * codes
    blocks = [Block(codes, levels=(1, 2)), Block(time), Block(codes, levels=(1, 2), multiplier=time)]
    got = by_level(Design(80, blocks, [Block(y)]), Grouping.whole(80))
    close(
        [got.params[0], got.errors[0]], exact(y, np.column_stack([each.floats() for each in blocks])), 1e-10
    )


def test_only_many_levels_of_rows_that_come_once():
    codes = np.zeros(100_000, np.float32)
    few, many = (Design(100_000, [Block(codes, levels=tuple(range(n)))], [Block(codes)]) for n in (1, 200))
    windows = Grouping(100_000, 2, segments=Segments(NO_ORDER, np.array([0, 1]), np.array([50_000, 50_001])))
    assert repays_levels(many, Grouping.whole(100_000))
    assert not repays_levels(few, Grouping.whole(100_000)) and not repays_levels(many, windows)
