"""Frames, groups, windows, and what users do with a batch."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import fastreg as fr
from benchmarks import peers
from benchmarks.case import Case, Peer, answer, fleet, from_row, regression, statsmodels_fit, workload

_SAMPLE = 200


def first_groups(columns: dict[str, np.ndarray], names: list[str]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Splitting the data is not counted against statsmodels."""
    sample = pd.DataFrame({name: values[columns["g"] < _SAMPLE] for name, values in columns.items()})
    return [(part.y.to_numpy(), part[names].to_numpy()) for _, part in sample.groupby("g")]


@workload(
    "groups, tiny",
    "5M rows, 300k groups, 2 predictors, shuffled",
    60,
    rows=5_000_000,
    groups=300_000,
    predictors=2,
)
@workload("groups, one predictor", "shuffled", 3, predictors=1)
@workload("groups, text keys", "shuffled, with keys like `sensor-001234`", 6, text=True)
@workload("groups, shuffled", "the same in random order", 8)
@workload("groups, sorted", "8M rows, 10k groups, 3 predictors, polars", 14, shuffled=False)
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
    rivals = peers.polars_ds_fits(lambda: frame, names, "g")
    parts = first_groups(columns, names)
    if not text and scale == 1:
        x = np.array([columns[name] for name in names]).T
        rivals["NumPy"] = Peer(lambda: peers.numpy_groups(columns["y"], x, columns["g"], False, not shuffled))
    if predictors == 1 and scale == 1:
        import duckdb

        database = duckdb.connect()
        database.from_arrow(pa.table(columns)).create("readings")  # its own storage is its fastest
        sql = "select regr_intercept(y, x0), regr_slope(y, x0) from readings group by g order by g"
        rivals["DuckDB"] = Peer(
            lambda: database.sql(sql).fetchnumpy(), lambda fits: np.column_stack([*fits.values()])
        )
    return Case(
        lambda: answer(fr.ols(formula, frame, by="g")),
        rivals,
        lambda: [statsmodels_fit(*part).params for part in parts],
        _SAMPLE / groups,
        list(columns.values()),
        target_peer="DuckDB" if predictors == 1 else "polars-ds",
    )


@workload("poly by group", "`poly(x, 3)`, 4M sorted rows, 5k groups", 1)
def poly_by_group(scale: int) -> Case:
    """The peer fits plain powers. They have other coefficients, so R² is compared."""
    columns = fleet(4_000_000 * scale, 5000, 3, False)
    frame = pl.DataFrame(columns)
    y, x, keys = (columns[name] for name in ("y", "x0", "g"))

    def by_numpy() -> np.ndarray:
        return peers.numpy_groups(y, np.array([x, x * x, x * x * x]).T, keys, False, True)[2]

    return Case(
        lambda: answer(fr.ols("y ~ poly(x0, 3)", frame, by="g"))[2],
        {"NumPy": Peer(by_numpy)},
        inputs=[y, x, keys],
        simpler={"three plain terms": lambda: answer(fr.ols("y ~ x0 + x1 + x2", frame, by="g"))},
    )


@workload("small frame", "a formula on 1,000 rows of polars, 2 predictors", 1, grows=False)
def small_frame(scale: int) -> Case:
    frame = pl.DataFrame(fleet(1000, 1, 2, False)).drop("g")
    rivals = peers.polars_ds_fits(lambda: frame, ["x0", "x1"])
    rivals |= peers.numpy_fits(lambda: _split(frame.to_numpy()))
    return Case(lambda: answer(fr.ols("y ~ x0 + x1", frame)), rivals, target_peer="polars-ds")


def _split(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return values[:, 0], values[:, 1:]


@workload("wide polars frame", "the same in polars", 1, library="polars")
@workload("wide frame", "pandas, 2,000 rows × 5,000 sensors, `. ~ t`", 1.5, library="pandas")
def wide_frame(scale: int, library: str) -> Case:
    values = np.random.default_rng(0).standard_normal((1 + 5000 * scale, 2000))
    values[0] = np.arange(2000)
    names = ["t", *(f"sensor{number}" for number in range(5000 * scale))]
    if library == "pandas":
        frame = pd.DataFrame(values.T, columns=names, copy=False)
    else:
        frame = pl.DataFrame({name: column.copy() for name, column in zip(names, values, strict=True)})

    def as_arrays() -> tuple[np.ndarray, np.ndarray]:
        matrix = frame.to_numpy()
        return matrix[:, 1:], matrix[:, :1]

    return Case(lambda: answer(fr.ols(". ~ t", frame)), peers.numpy_fits(as_arrays), inputs=[values])


@workload("rolling line", "4M rows, window 500, 1 predictor", 1.5, window=500, rows=4_000_000, predictors=1)
@workload(
    "rolling, by time", "the same with a time window of about 500 irregular rows", None, window="500min"
)
@workload("rolling, window 100,000", "the same", None, grows=False, window=100_000)
@workload("rolling, window 10", "the same", None, grows=False, window=10)
@workload("rolling", "1M rows, window 500, 3 predictors", 12, window=500)
def rolling(scale: int, window: int | str, rows: int = 1_000_000, predictors: int = 3) -> Case:
    columns = fleet(rows * scale, 1, predictors, False)
    names = [f"x{place}" for place in range(predictors)]
    seconds = np.random.default_rng(4).integers(0, 121, len(columns["y"])).cumsum()
    frame = pl.DataFrame(columns | {"t": (seconds * 1000).view("M8[ms]")})
    on = "t" if isinstance(window, str) else None
    case = Case(lambda: answer(fr.rolling("y ~ " + " + ".join(names), frame, window=window, on=on)))
    if isinstance(window, str) or scale > 1:
        return case
    x = np.array([columns[name] for name in names]).T
    case.peers = peers.polars_windows(lambda: frame, names, window)
    case.peers["NumPy"] = Peer(lambda: peers.numpy_windows(columns["y"], x, window, False))
    case.target_peer = "polars-ols" if predictors > 1 else None
    case.read = from_row(window - 1)
    case.tolerance = 1e-4
    if window == 500:
        case.statsmodels = lambda: _rolling_by_statsmodels(columns["y"][:20_000], x[:20_000], window)
        case.share = 20_000 / rows
    return case


def _rolling_by_statsmodels(y: np.ndarray, x: np.ndarray, window: int) -> tuple[np.ndarray, ...]:
    from statsmodels.regression.rolling import RollingOLS

    return from_row(window - 1)(answer(RollingOLS(y, peers.with_ones(x), window).fit()))


@workload("expanding, robust", "3,000 rows, 1 predictor, HC0 errors", 1)
def expanding_robust(scale: int) -> Case:
    y, x = regression(3000 * scale, 1)
    first = 10

    def by_numpy() -> tuple[np.ndarray, np.ndarray]:
        """A window's squared residuals are a quadratic form in running sums of fourth powers."""
        columns = np.column_stack([peers.with_ones(x), y])
        pairs = columns[:, :, None] * columns[:, None, :]
        sums = pairs.cumsum(axis=0)[first:]
        fourths = (pairs[:, :2, :2].reshape(-1, 4, 1) * pairs.reshape(-1, 1, 9)).cumsum(axis=0)[first:]
        bread = np.linalg.inv(sums[:, :2, :2])
        params = np.einsum("fij,fj->fi", bread, sums[:, 2, :2])
        weights = np.column_stack([-params, np.ones(len(params))])
        meat = fourths @ (weights[:, :, None] * weights[:, None, :]).reshape(-1, 9, 1)
        return params, np.sqrt((bread @ meat.reshape(-1, 2, 2) @ bread).diagonal(0, 1, 2))

    return Case(
        lambda: answer(fr.rolling(y, x, window=None, cov_type="HC0")),
        {"NumPy": Peer(by_numpy)},
        read=from_row(first),
    )


def _diagnose(fit: Any) -> list[float]:
    from statsmodels.stats import diagnostic, stattools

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
