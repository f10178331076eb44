"""Groups, windows, and what users do with a batch."""

from typing import Any

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import polars_ds as pds
import polars_ols  # noqa: F401  (registers `least_squares`)
import pyarrow as pa
from statsmodels.regression.rolling import RollingOLS
from statsmodels.stats import diagnostic, stattools

import fastreg as fr
from benchmarks.case import Case, answer, fleet, statsmodels_fit, workload

_SAMPLE = 200


def first_groups(columns: dict[str, np.ndarray], names: list[str]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Splitting the data is not counted against statsmodels."""
    sample = pd.DataFrame({name: values[columns["g"] < _SAMPLE] for name, values in columns.items()})
    return [(part.y.to_numpy(), part[names].to_numpy()) for _, part in sample.groupby("g")]


@workload(
    "groups, tiny",
    "5M rows, 300k groups, 2 predictors, shuffled",
    30,
    rows=5_000_000,
    groups=300_000,
    predictors=2,
)
@workload("groups, one predictor", "shuffled", 2, predictors=1)
@workload("groups, text keys", "shuffled, with keys like `sensor-001234`", 2, text=True)
@workload("groups, shuffled", "the same in random order", 4)
@workload("groups, sorted", "8M rows, 10k groups, 3 predictors, polars", 8, shuffled=False)
def grouped(
    scale: int,
    rows: int = 8_000_000,
    groups: int = 10_000,
    predictors: int = 3,
    shuffled: bool = True,
    text: bool = False,
) -> Case:
    columns, names = (
        fleet(rows * scale, groups, predictors, shuffled),
        [f"x{place}" for place in range(predictors)],
    )
    frame, formula = pl.DataFrame(columns), "y ~ " + " + ".join(names)
    if text:
        frame = frame.with_columns(
            g=pl.Series([f"sensor-{number:06}" for number in range(groups)])[columns["g"]]
        )
    query = pds.lin_reg(*names, target="y", add_bias=True).alias("fit")

    def by_polars_ds() -> np.ndarray:
        return np.roll(
            frame.group_by("g").agg(query).sort("g")["fit"].list.to_array(predictors + 1).to_numpy(), 1, 1
        )

    peers, parts = {"polars-ds": by_polars_ds}, first_groups(columns, names)
    if predictors == 1 and scale == 1:
        database = duckdb.connect()
        database.from_arrow(pa.table(columns)).create("readings")  # its own storage is its fastest
        sql = "select regr_intercept(y, x0), regr_slope(y, x0) from readings group by g order by g"
        peers["DuckDB"] = lambda: np.column_stack(list(database.sql(sql).fetchnumpy().values()))
    return Case(
        lambda: answer(fr.ols(formula, frame, by="g")),
        peers,
        lambda: [answer(statsmodels_fit(*part)) for part in parts],
        _SAMPLE / groups,
        list(columns.values()),
    )


@workload(
    "rolling, by time", "the same with a time window of about 500 irregular rows", None, window="500min"
)
@workload("rolling, window 100,000", "the same", None, grows=False, window=100_000)
@workload("rolling, window 10", "the same", None, grows=False, window=10)
@workload("rolling", "1M rows, window 500, 3 predictors", 8, window=500)
def rolling(scale: int, window: int | str) -> Case:
    columns, names = fleet(1_000_000 * scale, 1, 3, False), ["x0", "x1", "x2"]
    seconds = np.random.default_rng(4).integers(0, 121, len(columns["y"])).cumsum()
    frame, on = (
        pl.DataFrame(columns | {"t": (seconds * 1000).view("M8[ms]")}),
        "t" if isinstance(window, str) else None,
    )
    skipped = window - 1 if isinstance(window, int) else 0
    case = Case(lambda: answer(fr.rolling("y ~ x0 + x1 + x2", frame, window=window, on=on))[skipped:])
    if isinstance(window, int) and scale == 1:
        ols = pl.col("y").least_squares.rolling_ols(
            *names, window_size=window, add_intercept=True, mode="coefficients"
        )  # type: ignore[attr-defined]
        ds = pds.rolling_lin_reg(*names, target="y", window_size=window, add_bias=True).struct.field("coeffs")
        case.peers = {
            "polars-ols": lambda: np.roll(frame.select(ols).unnest("coefficients").to_numpy(), 1, 1)[
                skipped:
            ],
            "polars-ds": lambda: np.roll(
                frame.select(ds)["coeffs"][skipped:].list.to_array(4).to_numpy(), 1, 1
            ),
        }
        case.tolerance = 1e-4
    if window == 500:
        design = np.column_stack([np.ones(20_000), *(columns[name][:20_000] for name in names)])
        case.statsmodels, case.share = (
            lambda: answer(RollingOLS(columns["y"][:20_000], design, 500).fit())[skipped:],
            0.02,
        )
    return case


def _diagnose(fit: Any) -> list[float]:
    reset = diagnostic.linear_reset(fit, power=3, use_f=True).fvalue
    pagan = diagnostic.het_breuschpagan(fit.resid, fit.model.exog)[0]
    return [reset, stattools.jarque_bera(fit.resid)[0], pagan, stattools.durbin_watson(fit.resid)]


def _table(fit: Any) -> np.ndarray:
    return np.column_stack([fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()])


_CHECKS = ["reset", "jarque_bera", "breusch_pagan", "durbin_watson"]
# Each entry is the fit and then the step: fastreg's way, and statsmodels' for one group.
_STEPS = {
    "`tidy`": (lambda fit, _: fit().tidy()[:, 2:].to_numpy(), lambda y, x: _table(statsmodels_fit(y, x))),
    "`predict`": (
        lambda fit, frame: fit().predict(frame),
        lambda y, x: statsmodels_fit(y, x).predict(np.column_stack([np.ones(len(x)), x])),
    ),
    "`resid`": (lambda fit, _: fit().resid, lambda y, x: statsmodels_fit(y, x).resid),
    "`diagnose`": (
        lambda fit, _: fit().diagnose()[_CHECKS].to_numpy(),
        lambda y, x: _diagnose(statsmodels_fit(y, x)),
    ),
    "HC3 errors": (
        lambda fit, _: fit(cov_type="HC3").bse,
        lambda y, x: statsmodels_fit(y, x, cov_type="HC3").bse,
    ),
    "HAC errors": (
        lambda fit, _: fit(cov_type="HAC", maxlags=5).bse,
        lambda y, x: statsmodels_fit(y, x, cov_type="HAC", cov_kwds={"maxlags": 5}).bse,
    ),
}


def after_fitting(scale: int, step: str) -> Case:
    columns, (ours, theirs) = fleet(8_000_000, 10_000, 3, False), _STEPS[step]
    frame, parts = pl.DataFrame(columns), first_groups(columns, ["x0", "x1", "x2"])
    return Case(
        lambda: ours(lambda **options: fr.ols("y ~ x0 + x1 + x2", frame, by="g", **options), frame),
        statsmodels=lambda: [theirs(*part) for part in parts],
        share=_SAMPLE / 10_000,
        inputs=list(columns.values()),
    )


for _step in _STEPS:
    workload(f"fit and {_step}", "the sorted groups", 20, grows=False, step=_step)(after_fitting)
