"""Break points and forgetting."""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import fastreg as fr
from benchmarks.case import Case, Peer, answer, fleet, regression, workload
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


_ONLINE = """
import sys, time, warnings, numpy as np, polars as pl, polars_online as po
warnings.simplefilter("ignore")
frame = pl.read_ipc("rows.arrow").rechunk()
spec = po.spec.rls("fit", targets=["y"], features=["x0", "x1", "x2"], group="g", half_life=100.0, **{options})
times = []
for _ in range(2):
    start = time.perf_counter()
    fits = po.ModelBank([spec]).fit_predict(frame)
    times.append(time.perf_counter() - start)
lasts = fits.select(g=frame["g"], coef=pl.col("fit").struct["coef"]).group_by("g").last().sort("g")
np.append(min(times), lasts["coef"].to_list()).tofile("answer")
"""


def _polars_online(frame: pl.DataFrame, **options: int) -> dict[str, Peer]:
    """Its quickest model, which gives no standard errors. It needs Python 3.12, so it may run in another."""
    python = os.environ.get("POLARS_ONLINE_PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import polars_online, numpy"], capture_output=True).returncode:
        print("polars-online is not installed, and is left out; set POLARS_ONLINE_PYTHON to a Python with it")
        return {}

    @cache
    def outcome() -> np.ndarray:
        with tempfile.TemporaryDirectory() as folder:
            frame.write_ipc(Path(folder, "rows.arrow"))
            subprocess.run([python, "-c", _ONLINE.format(options=options)], cwd=folder, check=True)
            return np.fromfile(Path(folder, "answer"))

    return {"polars-online": Peer(lambda: outcome()[1:], seconds=lambda: outcome()[0])}


@workload("forgetting, one series", "a fit at every row", None, grows=False, groups=1)
@workload(
    "forgetting, by time",
    "a fit at every row, with the groups' rows interleaved",
    None,
    grows=False,
    interleaved=True,
)
@workload("forgetting, every row", "the same with a fit at every row", 15, grows=False)
@workload("forgetting", "an accumulator: 4M rows, 2,000 groups, 3 predictors", 15, every_row=False)
def forgetting(scale: int, groups: int = 2000, interleaved: bool = False, every_row: bool = True) -> Case:
    rows = 4_000_000 * scale
    columns = fleet(rows, groups, 3, shuffled=False)
    if interleaved:
        columns["g"] = np.arange(rows) % groups
    frame, formula = pl.DataFrame(columns), "y ~ x0 + x1 + x2"
    rivals = _polars_online(frame, **{"coef_every": 0} if every_row else {}) if scale == 1 else {}
    if not every_row:
        return Case(
            lambda: answer(fr.Accumulator(formula, by="g", halflife=100).update(frame).fit()),
            rivals,
            tolerance=1e-5,
        )
    lasts = np.arange(rows - groups, rows) if interleaved else np.arange(1, groups + 1) * (rows // groups) - 1
    return Case(
        lambda: answer(fr.rolling(formula, frame, by="g", halflife=100)),
        rivals,
        tolerance=1e-5,
        read=lambda estimates: estimates[0][lasts],
    )
