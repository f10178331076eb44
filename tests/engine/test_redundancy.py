"""Counting the estimable levels of three effects, against the rank of their dummies."""

import numpy as np
import pandas as pd
import pytest

import fastreg as fr
from fastreg import thresholds

FORMULA = "y ~ x | a + b + c"


def frame(random, a, b, c):
    x, noise = random.normal(size=(2, len(a)))
    return pd.DataFrame({"a": a, "b": b, "c": c, "x": x, "y": x + noise})


def df_resid(data):
    dummies = pd.get_dummies(data[["a", "b", "c"]].astype("category"), dtype=float)
    return len(data) - np.linalg.matrix_rank(dummies) - 1


def test_uneven_weights_change_no_count():
    random = np.random.default_rng(0)
    a = random.integers(0, 100, 500)
    data = frame(random, a, a + random.integers(0, 3, 500), (a + random.integers(0, 3, 500)) // 2)
    data["w"] = np.exp(8 * random.normal(size=500))
    data.loc[::9, "w"] = 0.0
    used = data[data.w > 0]
    fit = fr.ols(FORMULA, data, weights="w")
    assert fit.df_resid == df_resid(used)
    assert np.isfinite(fit.predict(used)).all()


def test_one_light_row_tells_age_period_and_cohort_apart():
    random = np.random.default_rng(1)
    age, cohort = random.integers(0, 10, (2, 200))
    data = frame(random, age, cohort, age + cohort).assign(w=1.0)
    data.loc[0, ["a", "b", "c", "w"]] = 4, 4, 9, 1e-10
    assert fr.ols(FORMULA, data, weights="w").df_resid == df_resid(data) == df_resid(data[1:])


def test_levels_that_cannot_be_counted_in_time_are_flagged(monkeypatch):
    monkeypatch.setattr(thresholds, "MOST_ITERATIONS", 22)
    monkeypatch.setattr(thresholds, "MOST_LINKED_PAIRS", 0)
    random = np.random.default_rng(2)
    sparse = frame(random, *random.integers(0, 300, (3, 900)))
    dense = frame(random, *random.integers(0, 3, (3, 60)))
    data = pd.concat([sparse.assign(part=0), sparse.assign(part=1, x=0.0, y=0.0), dense.assign(part=2)])
    with pytest.warns(fr.FitWarning, match="NOT_CONVERGED"):
        fit = fr.ols(FORMULA, data, by="part")
    assert list(fit.status) == [fr.Status.NOT_CONVERGED, fr.Status.NOT_CONVERGED, 0]
    assert fit.df_resid[2] == df_resid(dense)


@pytest.mark.filterwarnings("ignore::fastreg.FitWarning")
@pytest.mark.parametrize("weights", [None, "w"])
def test_no_groups_give_no_fits(weights):
    data = frame(np.random.default_rng(3), *np.zeros((3, 0), int)).assign(part=0, w=1.0)
    assert fr.ols(FORMULA, data, by="part", weights=weights).params.shape == (0, 1)
