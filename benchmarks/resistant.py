"""Fits that withstand spikes, and the search for spikes in ordinary ones."""

import importlib.util

import numpy as np
import polars as pl

import fastreg as fr
from benchmarks.case import Case, Peer, answer, fleet, regression, workload
from benchmarks.r_peers import r_peer

_SAMPLED_ROWS = 14_000
# MASS stops at four digits, and the others have their own rule for the scale or their own random start.
_TOLERANCE = 0.05
_LOOPS = {
    "huber": {"MASS": "rlm(x, y, maxit = 200)"},
    "MM": {
        "MASS": "rlm(x, y, method = 'MM', maxit = 200)",
        "robustbase": "lmrob.fit(x, y, lmrob.control(k.max = 2000))",
    },
}


def _spiked(y: np.ndarray) -> np.ndarray:
    return y + 30 * (np.random.default_rng(4).random(y.shape) < 0.05)


def _r_loops(columns: dict[str, np.ndarray], groups: int, method: str) -> dict[str, Peer]:
    """On matrices, which is their quickest way, and on the first groups alone."""
    sampled = min(max(_SAMPLED_ROWS * groups // len(columns["g"]), 1), 200)
    sample = {name: values[columns["g"] < sampled] for name, values in columns.items()}
    setup = "parts <- lapply(split(data, data$g), \\(part) list(cbind(1, as.matrix(part[-(1:2)])), part$y))"
    peers = {}
    for package, call in _LOOPS[method].items():
        code = f"sapply(parts, \\(part) {{ x <- part[[1]]; y <- part[[2]]; {call}$coefficients }})"
        peers |= r_peer(package, sample, code, f"set.seed(1); {setup}", sampled / groups)
    return peers


def _polars_statistics(frame: pl.DataFrame, names: list[str]) -> dict[str, Peer]:
    if not importlib.util.find_spec("polars_statistics"):
        print("polars-statistics is not installed, and is left out")
        return {}
    import polars_statistics as ps

    def read(table: pl.DataFrame) -> np.ndarray:
        fits = table.sort("g")["fit"].struct
        return np.column_stack([fits["intercept"], fits["coefficients"].to_list()])

    return {"polars-statistics": Peer(lambda: frame.group_by("g").agg(fit=ps.huber("y", *names)), read)}


@workload("MM, 20 predictors", "200 groups of 700 rows", None, method="MM", groups=200, predictors=20)
@workload("MM, tiny groups", "20k groups of 20 rows", None, method="MM", groups=20_000, rows=20)
@workload("MM, one fit", "200k rows", None, method="MM", groups=1, rows=200_000)
@workload("MM", "the same", 20, method="MM")
@workload("Huber, 20 predictors", "200 groups of 700 rows", None, groups=200, predictors=20)
@workload("Huber, tiny groups", "20k groups of 20 rows", None, groups=20_000, rows=20)
@workload("Huber, one fit", "2M rows", None, groups=1, rows=2_000_000)
@workload("Huber", "2,000 groups of 700 rows, 2 predictors, 5% spikes", 3)
def grouped(
    scale: int, method: str = "huber", groups: int = 2000, rows: int = 700, predictors: int = 2
) -> Case:
    groups, rows = (groups * scale, rows) if groups > 1 else (groups, rows * scale)
    columns = fleet(groups * rows, groups, predictors, shuffled=False)
    columns["y"] = _spiked(columns["y"])
    names = list(columns)[2:]
    frame, formula = pl.DataFrame(columns), "y ~ " + " + ".join(names)
    peers = {}
    if scale == 1:
        peers = _r_loops(columns, groups, method)
        peers |= _polars_statistics(frame, names) if method == "huber" else {}
    return Case(
        lambda: answer(fr.rlm(formula, frame, by="g", method=method)),
        peers,
        inputs=list(columns.values()),
        tolerance=_TOLERANCE if rows > 100 else 2.0,  # a tiny sample may have several optima
        simpler={"ols": lambda: answer(fr.ols(formula, frame, by="g"))},
    )


@workload("MM, responses", "500 rows, 2,000 responses, 2 predictors", None, method="MM")
@workload("Huber, responses", "500 rows, 2,000 responses, 2 predictors", None)
def of_responses(scale: int, method: str = "huber", rows: int = 500) -> Case:
    y, x = regression(rows, 2)
    responses = 2000 * scale
    y = _spiked(y[:, None] + np.random.default_rng(2).standard_normal((rows, responses)))
    columns = {
        "g": np.repeat(np.arange(responses), rows),
        "y": y.T.ravel(),
        **{f"x{place}": np.tile(x[:, place], responses) for place in range(2)},
    }
    peers = {}
    if scale == 1:
        peers = _r_loops(columns, responses, method)
        peers |= _polars_statistics(pl.DataFrame(columns), ["x0", "x1"]) if method == "huber" else {}
    return Case(lambda: answer(fr.rlm(y, x, method=method)), peers, tolerance=_TOLERANCE)


@workload("`diagnose`, with spikes", "2,000 groups of 700 rows, all with spikes", None)
def diagnosed(scale: int) -> Case:
    columns = fleet(1_400_000 * scale, 2000 * scale, 2, shuffled=False)
    clean, spiked = pl.DataFrame(columns), pl.DataFrame(columns | {"y": _spiked(columns["y"])})
    return Case(
        lambda: fr.ols("y ~ x0 + x1", spiked, by="g").diagnose()["spikes"].to_numpy(),
        simpler={"clean rows": lambda: fr.ols("y ~ x0 + x1", clean, by="g").diagnose()},
    )
