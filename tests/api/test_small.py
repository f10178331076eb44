"""The short way through `ols` gives the general way's bits."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import close, same

import fastreg as fr
from fastreg.api.small import fit_if_small
from fastreg.engine.small import is_small


def largest_small(predictors):
    return max(rows for rows in range(1, 200_000, 97) if is_small(rows, predictors))


@pytest.mark.parametrize("predictors", [0, 1, 4, 50])
@pytest.mark.parametrize("dtypes", [("f8", "f8"), ("f4", "f8"), ("f8", "f4"), ("i8", "i8")])
@pytest.mark.parametrize("weighted", [False, True])
def test_arrays_and_frames(predictors, dtypes, weighted):
    random = np.random.default_rng(0)
    rows = largest_small(predictors) if dtypes == ("f8", "f8") else 300
    y = random.uniform(0, 50, rows).astype(dtypes[0])
    x = random.uniform(0, 50, (rows, predictors)).astype(dtypes[1])
    weights = random.uniform(0, 2, rows) if weighted else None
    short, general = fit_if_small(y, x, weights, True), fr.ols(y, x, weights=weights, na_values=[])
    same(short, general, 0)
    close(short.resid, general.resid, 0)
    columns = {"y": y[:300], "w": random.uniform(0, 2, 300)} | {
        f"x{n}": x[:300, n] for n in range(predictors)
    }
    formula = " + ".join(["y ~ 1", *list(columns)[2:]])
    for frame in (columns, pd.DataFrame(columns), pl.DataFrame(columns)):
        name = "w" if weighted else None
        short, general = (
            fit_if_small(formula, frame, name, True),
            fr.ols(formula, frame, weights=name, na_values=[]),
        )
        same(short, general, 0)
        assert short.summary() == general.summary() and short.augment().equals(general.augment())


@pytest.mark.parametrize(
    "formula", ["y ~ g", "y ~ t", "y ~ log(a)", "y + z ~ a", "y ~ .", "y ~ a - q", "y ~ a:b"]
)
def test_it_declines_what_is_not_plain(data, formula):
    assert fit_if_small(formula, data, None, True) is None


def test_it_takes_a_reading_that_looks_like_a_code_and_leaves_a_code():
    y = np.sin(np.arange(100))
    assert fit_if_small(y, np.arange(100), None, True).status == 0
    assert (
        fit_if_small(y, np.r_[:99, 999], None, True)
        is fit_if_small(y, np.r_[:99, np.inf], None, True)
        is None
    )


def test_it_notices_a_changed_column(data):
    columns = {name: data[name].to_numpy().copy() for name in "ya"}
    fits = [fr.ols("y ~ a", columns) for _ in range(2)]
    columns["a"][0] += 1
    with pytest.raises(ValueError, match="changed"):
        fits[0].augment()
    columns["a"].resize(10**6, refcheck=False)
    with pytest.raises(ValueError, match="changed"):
        fits[1].augment()
