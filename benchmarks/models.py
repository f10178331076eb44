"""Choosing a model: cross-validation and best subsets."""

import numpy as np
import pandas as pd

import fastreg as fr
from benchmarks.case import Case, Peer, fleet, with_gaps, workload
from benchmarks.r_peers import r_peer

_FOLDS = 10
_LEAPS = """
unlist(lapply(parts, function(part) summary(regsubsets(y ~ . - g, part, nvmax = {terms}))$rss))
"""


def _refitted(formulas: list[str], data: pd.DataFrame, by: str | None, by_weights: bool) -> np.ndarray:
    """The RMSE of each group and formula. Zero weights spare the loop a copy of the training rows."""
    used = data.dropna() if len(formulas) > 1 else data
    groups = used.g.to_numpy()
    squares = np.zeros((groups[-1] + 1, len(formulas)))
    for fold in range(_FOLDS):
        is_held = used.fold.to_numpy() == fold
        held = used[is_held]
        training = used.assign(kept=(~is_held).astype(np.float32)) if by_weights else used[~is_held]
        for place, formula in enumerate(formulas):
            fit = fr.ols(formula, training, by=by, weights="kept" if by_weights else None)
            errors = fit.predict(held) - held.y.to_numpy()
            squares[:, place] += np.bincount(groups[is_held], errors**2, len(squares))
    return np.sqrt(squares / np.bincount(groups)[:, None]).ravel()


@workload("cross-validation", "2M rows, 4 predictors, 10 folds", 5, groups=1, formulas=["x0 + x1 + x2 + x3"])
@workload(
    "cross-validation by group",
    "2,000 groups of 700 rows with gaps, 3 formulas, 10 folds",
    5,
    groups=2000,
    formulas=["x0", "x0 + x1", "x0 * x1 + x2 + x3"],
)
def cross_validation(scale: int, groups: int, formulas: list[str]) -> Case:
    is_fleet = groups > 1
    rows = scale * (700 * groups if is_fleet else 2_000_000)
    groups *= scale if is_fleet else 1
    columns = fleet(rows, groups, 4, shuffled=False)
    with_gaps(columns["x1"], 0.02 * is_fleet)
    data = pd.DataFrame(columns | {"fold": np.arange(rows) * (groups * _FOLDS) // rows % _FOLDS})
    formulas = [f"y ~ {each}" for each in formulas]
    by = "g" if is_fleet else None
    return Case(
        lambda: fr.cross_validate(formulas, data, folds="fold", by=by).rmse.to_numpy(),
        {
            "fastreg loop": Peer(lambda: _refitted(formulas, data, by, by_weights=False)),
            "fastreg loop with weights": Peer(lambda: _refitted(formulas, data, by, by_weights=True)),
        },
        inputs=list(columns.values()),
    )


@workload("best subsets", "10,000 groups of 200 rows, 10 terms", 2, groups=10_000, terms=10)
@workload("best subsets of 20", "200 groups of 200 rows, 20 terms", None, groups=200, terms=20)
def best_subsets(scale: int, groups: int, terms: int) -> Case:
    groups *= scale
    columns = fleet(200 * groups, groups, terms, shuffled=False)
    # Only a few terms matter, which leaves many subsets nearly as good as the best.
    columns["y"] = columns["x0"] - columns["x3"] + np.random.default_rng(4).standard_normal(200 * groups)
    data = pd.DataFrame(columns)
    sample = {name: values[: 200 * 200] for name, values in columns.items()}
    return Case(
        lambda: fr.ols("y ~ .", data, by="g").best_subsets(),
        r_peer("leaps", sample, _LEAPS.format(terms=terms), "parts <- split(data, data$g)", 200 / groups),
        inputs=list(columns.values()),
        read=lambda table: table.sse[table["size"] > 0].to_numpy(),
    )
