"""One fit, many responses, cubes and correlation."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import polars_ds as pds
import scipy.stats
import xarray as xr

import fastreg as fr
from benchmarks.case import Case, answer, regression, statsmodels_fit, with_gaps, workload


def normal_equations(y: np.ndarray, x: np.ndarray, ones: np.ndarray) -> np.ndarray:
    """Coefficients alone, with no copy of the data and every product in BLAS."""
    x = x.reshape(len(y), -1) if x.ndim > 1 and x.shape[1] > 1 else x.ravel()
    sums = np.atleast_1d(ones @ x)
    gram = np.block([[np.array([[len(y)]]), sums[None]], [sums[:, None], np.atleast_2d(x.T @ x)]])
    return np.linalg.solve(gram, np.append(ones @ y, y @ x))


@workload("wide", "150k rows, 100 predictors", 2, rows=150_000, predictors=100)
@workload("multiple, F order", "3M rows, 10 predictors", 2, rows=3_000_000, predictors=10, order="F")
@workload("multiple, C order", "3M rows, 10 predictors", 2, rows=3_000_000, predictors=10)
@workload("simple", "20M rows, 1 predictor", 3, rows=20_000_000, predictors=1)
def one_fit(scale: int, rows: int, predictors: int, order: str = "C") -> Case:
    y, x = regression(rows * scale, predictors, order)
    case = Case(lambda: answer(fr.ols(y, x)), inputs=[y, x])
    if scale == 1:
        frame, names, ones = pl.DataFrame(x).with_columns(y=y), pl.DataFrame(x[:1]).columns, np.ones(rows)
        query = pds.lin_reg(*names, target="y", add_bias=True)
        case.peers = {
            "NumPy normal equations": lambda: normal_equations(y, x, ones),
            "polars-ds": lambda: np.roll(frame.select(query).item().to_numpy(), 1),
        }
        case.statsmodels = lambda: answer(statsmodels_fit(y, x))
    return case


@workload("small", "one call on 100 rows", 2, grows=False)
def small(scale: int) -> Case:
    y, x = regression(100, 1)
    x = x.ravel()
    peers = {"`np.polyfit(cov=True)`": lambda: np.polyfit(x, y, 1, cov=True)[0][::-1]}
    return Case(lambda: answer(fr.ols(y, x)), peers, lambda: answer(statsmodels_fit(y, x)))


def one_qr(y: np.ndarray, design: np.ndarray) -> np.ndarray:
    q, r = np.linalg.qr(design)
    return np.linalg.solve(r, q.T @ y).T


def one_qr_with_errors(y: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Also the residual sums of squares, by the quick subtraction that loses digits on good fits."""
    q, r = np.linalg.qr(design)
    effects = q.T @ y
    return (
        np.linalg.solve(r, effects).T + 0 * (np.einsum("ij,ij->j", y, y) - (effects**2).sum(axis=0))[:, None]
    )


def masked_normal_equations(y: np.ndarray, design: np.ndarray) -> np.ndarray:
    present, terms = ~np.isnan(y), design.shape[1]
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    grams = (present.T.astype(float) @ products).reshape(-1, terms, terms)
    return np.linalg.solve(grams, (np.where(present, y, 0).T @ design)[:, :, None])[:, :, 0]


@workload("gappy", "the same, 7% missing", 5, missing=0.07)
@workload("responses", "2,000 rows × 20,000 responses, 3 predictors", 3)
def responses(scale: int, missing: float = 0) -> Case:
    x, y = regression(2000, 3)[1], np.random.default_rng(0).standard_normal((2000, 20_000 * scale))
    y, design = with_gaps(y, missing) if missing else y, np.column_stack([np.ones(len(x)), x])
    peers = {"NumPy QR": one_qr, "the same with errors": one_qr_with_errors}
    peers = {"NumPy masked normal equations": masked_normal_equations} if missing else peers
    return Case(
        lambda: answer(fr.ols(y, x)),
        {name: partial(peer, y, design) for name, peer in peers.items()},
        lambda: [answer(statsmodels_fit(y[:, place], x)) for place in range(400)],
        400 / y.shape[1],
        [y],
    )


@workload("cube", "360 × 180 × 360 float32 cells, 10% missing, xarray", None, grows=False)
def cube(scale: int) -> Case:
    values = with_gaps(np.random.default_rng(0).standard_normal((360, 180, 360), np.float32), 0.1)
    days, cells = np.arange(360.0), values.reshape(360, -1)
    labelled = xr.DataArray(values, {"day": days}, ["day", "lat", "lon"])

    def linregress() -> np.ndarray:
        result = scipy.stats.linregress(days[:, None], cells, axis=0, nan_policy="omit")
        return np.column_stack([result.intercept, result.slope])

    peers = {
        "xarray `polyfit`": lambda: (
            labelled.polyfit("day", 1).polyfit_coefficients.values[::-1].reshape(2, -1).T
        ),
        "SciPy `linregress`": linregress,
    }
    return Case(
        lambda: answer(fr.ols(labelled, "day")).reshape(-1, 2),
        peers,
        lambda: [answer(statsmodels_fit(cells[:, place], days)) for place in range(648)],
        0.01,
        [values],
        1e-4,
    )


def masked_products(values: np.ndarray) -> np.ndarray:
    present = (~np.isnan(values)).astype(float)
    filled = np.where(np.isnan(values), 0, values)
    count, sums = present.T @ present, filled.T @ present
    spread = (filled * filled).T @ present - sums * sums / count
    return (filled.T @ filled - sums * sums.T / count) / np.sqrt(spread * spread.T)


@workload("correlation", "40k rows × 200 columns, 5% missing", 3)
def correlation(scale: int) -> Case:
    values = with_gaps(regression(40_000 * scale, 200)[1], 0.05)
    peers = {
        "NumPy masked products": lambda: masked_products(values),
        "pandas": pd.DataFrame(values, copy=False).corr,
    }
    return Case(lambda: fr.cor(values), peers, inputs=[values])
