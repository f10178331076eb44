"""Break points and forgetting."""

import numpy as np
import polars as pl

import fastreg as fr
from benchmarks.case import Case, fleet, regression, workload
from benchmarks.r_peers import r_peer

_SUP_F = "sapply(parts, function(part) sctest(Fstats(y ~ x0 + x1, data = part))$statistic)"
_SAMPLED_ROWS = 14_000


def _strucchange(columns: dict[str, np.ndarray], groups: int) -> dict:
    """The first groups alone, which is what the loop has time for."""
    sampled = min(_SAMPLED_ROWS * groups // len(columns["g"]), 200)
    sample = {name: values[columns["g"] < sampled] for name, values in columns.items()}
    return r_peer("strucchange", sample, _SUP_F, "parts <- split(data, data$g)", sampled / groups)


@workload("break points, tiny groups", "50k groups of 28 rows", None, groups=50_000)
@workload("break points", "2,000 groups of 700 rows, 2 predictors, with the fit", 500)
def break_points(scale: int, groups: int = 2000) -> Case:
    columns = fleet(1_400_000 * scale, groups * scale, 2, shuffled=False)
    frame = pl.DataFrame(columns)
    return Case(
        lambda: fr.ols("y ~ x0 + x1", frame, by="g").breakpoint()["statistic"].to_numpy(),
        _strucchange(columns, groups) if scale == 1 else {},
    )


@workload("break points, responses", "700 rows, 2,000 responses, 2 predictors", None)
def break_points_of_responses(scale: int, rows: int = 700) -> Case:
    y, x = regression(rows, 2)
    responses = 2000 * scale
    y = y[:, None] + np.random.default_rng(2).standard_normal((rows, responses))
    columns = {
        "g": np.repeat(np.arange(responses), rows),
        "y": y.T.ravel(),
        **{f"x{place}": np.tile(x[:, place], responses) for place in range(2)},
    }
    return Case(
        lambda: fr.ols(y, x).breakpoint()["statistic"].to_numpy(),
        _strucchange(columns, responses) if scale == 1 else {},
    )


@workload("break points, one series", "1.4M rows, 2 predictors", None)
def break_point_of_one_series(scale: int) -> Case:
    y, x = regression(1_400_000 * scale, 2)
    return Case(
        lambda: fr.ols(y, x).breakpoint()["statistic"].to_numpy(), simpler={"the fit": lambda: fr.ols(y, x)}
    )
