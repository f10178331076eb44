"""One fit, many responses, cubes, own predictors and correlation."""

import itertools

import numpy as np
import pandas as pd
import polars as pl

import fastreg as fr
from benchmarks import peers
from benchmarks.case import Case, Estimates, Peer, answer, regression, statsmodels_fit, with_gaps, workload


@workload("medium", "one call on 10,000 rows, 4 predictors", 2, grows=False, rows=10_000, predictors=4)
@workload("wide", "150k rows, 100 predictors", 1.5, rows=150_000, predictors=100)
@workload("multiple, F order", "3M rows, 10 predictors", 4, rows=3_000_000, predictors=10, order="F")
@workload("multiple, C order", "3M rows, 10 predictors", 4, rows=3_000_000, predictors=10)
@workload("simple", "20M rows, 1 predictor", 6, rows=20_000_000, predictors=1)
def one_fit(scale: int, rows: int, predictors: int, order: str = "C") -> Case:
    y, x = regression(rows * scale, predictors, order)
    case = Case(lambda: answer(fr.ols(y, x)), inputs=[y, x])
    if scale == 1:
        frame = pl.DataFrame(x).with_columns(y=y)
        case.peers = peers.numpy_fits(lambda: (y, x)) | peers.polars_ds_fits(
            lambda: frame, frame.columns[:-1]
        )
        case.statsmodels = lambda: answer(statsmodels_fit(y, x))
    return case


@workload("small", "one call on 100 rows", 4.3, grows=False)
def small(scale: int) -> Case:
    y, column = regression(100, 1)
    x = column.ravel()
    polyfit = Peer(lambda: np.polyfit(x, y, 1, cov=True), lambda result: result[0][::-1])
    return Case(
        lambda: answer(fr.ols(y, x)),
        {"NumPy": Peer(lambda: peers.normal_equations(y, column)), "`np.polyfit(cov=True)`": polyfit},
        lambda: answer(statsmodels_fit(y, x)),
        target_peer="`np.polyfit(cov=True)`",
    )


@workload("one-row update", "`Accumulator.update`, 3 predictors", None, grows=False)
def one_row_update(scale: int) -> Case:
    """Each side adds the same row again and again. The answers are compared after the first time."""
    y, x = regression(100, 3)
    accumulator = fr.Accumulator().update(y, x)
    columns = np.column_stack([peers.with_ones(x), y])
    sums = columns.T @ columns
    new_y, new_x = y[:1], x[:1]

    def by_numpy() -> np.ndarray:
        row = np.concatenate([[1.0], new_x[0], new_y])
        return np.add(sums, np.outer(row, row), out=sums)

    return Case(
        lambda: accumulator.update(new_y, new_x),
        {"NumPy": Peer(by_numpy, lambda sums: np.linalg.solve(sums[:-1, :-1], sums[-1, :-1]))},
        read=lambda updated: updated.fit().params,
    )


@workload("one-row predict", "3 predictors", None, grows=False)
def one_row_predict(scale: int) -> Case:
    y, x = regression(100, 3)
    fit = fr.ols(y, x)
    params = peers.normal_equations(y, x)[0]
    row = x[:1]
    return Case(lambda: fit.predict(row), {"NumPy": Peer(lambda: params[0] + row @ params[1:])})


def many_responses(
    rows: int = 2000, count: int = 20_000, predictors: int = 3, missing: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    y = np.random.default_rng(0).standard_normal((rows, count))
    return with_gaps(y, missing), regression(rows, predictors)[1]


@workload("few responses", "500 rows × 50 responses, 3 predictors", 1, rows=500, count=50)
@workload("shortest series", "12 rows × 1M responses, 2 predictors", 1, rows=12, count=10**6, predictors=2)
@workload("short series", "40 rows × 500k responses, 2 predictors", 1.5, rows=40, count=500_000, predictors=2)
@workload("fifty predictors", "1,000 rows × 20k responses", 1, grows=False, rows=1000, predictors=50)
@workload(
    "many predictors", "600 rows × 40k responses, 20 predictors", 1.5, rows=600, count=40_000, predictors=20
)
@workload("gappy", "the same, 7% missing", 7, missing=0.07)
@workload("responses", "2,000 rows × 20,000 responses, 3 predictors", 3)
def responses(
    scale: int, rows: int = 2000, count: int = 20_000, predictors: int = 3, missing: float = 0
) -> Case:
    y, x = many_responses(rows, count * scale, predictors, missing)
    sample = min(count, 200)
    return Case(
        lambda: answer(fr.ols(y, x)),
        peers.numpy_fits(lambda: (y, x), missing > 0),
        lambda: [statsmodels_fit(y[:, place], x).params for place in range(sample)],
        sample / count,
        [y],
    )


@workload("resid of responses", "fit and `resid`, 2,000 rows × 10,000 responses", 1, grows=False)
def resid_of_responses(scale: int) -> Case:
    y, x = many_responses(count=10_000)

    def by_numpy() -> np.ndarray:
        design = peers.with_ones(x)
        fitted = design @ (np.linalg.inv(design.T @ design) @ (design.T @ y))
        return np.subtract(y, fitted, out=fitted)

    return Case(lambda: fr.ols(y, x).resid, {"NumPy": Peer(by_numpy)}, inputs=[y])


@workload("gappy AR1", "2,000 rows × 10,000 responses, 7% missing", 1, grows=False)
def gappy_ar1(scale: int) -> Case:
    y, x = many_responses(count=10_000, missing=0.07)

    def by_numpy() -> tuple[np.ndarray, ...]:
        params, bse, rsquared = peers.masked_normal_equations(y, x)
        latest, lagged, squares, count = np.zeros((4, y.shape[1]))
        for row in y - peers.with_ones(x) @ params.T:  # each residual follows the latest that is present
            present = ~np.isnan(row)
            filled = np.where(present, row, 0)
            lagged += filled * latest
            squares += filled * filled
            count += present
            np.copyto(latest, row, where=present)
        r = np.maximum(lagged / squares, 0)
        terms = params.shape[1]
        return params, bse * np.sqrt((count - terms) / (count * (1 - r) / (1 + r) - terms))[:, None], rsquared

    return Case(
        lambda: answer(fr.ols(y, x, cov_type="AR1")),
        {"NumPy": Peer(by_numpy)},
        inputs=[y],
        simpler={"the plain fit": lambda: answer(fr.ols(y, x))},
    )


@workload("cube", "360 × 180 × 360 float32 cells, 10% missing, xarray", None, grows=False)
def cube(scale: int) -> Case:
    import xarray as xr

    values = with_gaps(np.random.default_rng(0).standard_normal((360, 180, 360), np.float32), 0.1)
    days = np.arange(360.0)
    cells = values.reshape(360, -1)
    labelled = xr.DataArray(values, {"day": days}, ["day", "lat", "lon"])
    polyfit = Peer(
        lambda: labelled.polyfit("day", 1), lambda fit: fit.polyfit_coefficients.values[::-1].reshape(2, -1).T
    )
    return Case(
        lambda: answer(fr.ols(labelled, "day")),
        peers.numpy_fits(lambda: (cells, days[:, None]), gaps=True) | {"xarray `polyfit`": polyfit},
        lambda: [statsmodels_fit(cells[:, place], days).params for place in range(648)],
        0.01,
        [values],
        1e-4,
    )


def _line_by_moments(y: np.ndarray, x: np.ndarray, axis: int, gaps: bool) -> Estimates:
    """In the cubes' own precision, with the sums that can be in BLAS."""
    y, x = (np.moveaxis(each, axis, 0).reshape(each.shape[axis], -1) for each in (y, x))
    ones = np.ones(len(y), y.dtype)
    count = len(y)
    if gaps:
        present = ~np.isnan(y + x)
        y, x, count = np.where(present, y, 0), np.where(present, x, 0), present.sum(axis=0, dtype=y.dtype)
    x_mean, y_mean = ones @ x / count, ones @ y / count
    xx = np.einsum("ij,ij->j", x, x) - count * x_mean * x_mean
    xy = np.einsum("ij,ij->j", x, y) - count * x_mean * y_mean
    yy = np.einsum("ij,ij->j", y, y) - count * y_mean * y_mean
    slope = xy / xx
    variance = (yy - slope * xy) / (count - 2)
    errors = np.sqrt([variance * (1 / count + x_mean**2 / xx), variance / xx])
    return np.array([y_mean - slope * x_mean, slope]).T, errors.T, slope * xy / yy


def _two_cubes(axis: int, missing: float = 0) -> tuple[np.ndarray, np.ndarray]:
    shape = (480, 180, 360) if axis == 0 else (180, 360, 480)
    x, y = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    return with_gaps(np.add(y, x, out=y), missing), x


@workload("cube on cube, time last", "180 × 360 × 480 float32", None, grows=False, axis=2)
@workload("cube on cube, gappy", "the same, 10% missing", None, grows=False, missing=0.1)
@workload("cube on cube", "480 × 180 × 360 float32 cells, each with its own predictor", 2, grows=False)
def cube_on_cube(scale: int, axis: int = 0, missing: float = 0) -> Case:
    y, x = _two_cubes(axis, missing)
    moments = Peer(lambda: _line_by_moments(y, x, axis, missing > 0), rough=True)
    return Case(
        lambda: answer(fr.ols(y, {"x": x}, axis=axis)), {"NumPy float32 moments": moments}, inputs=[y, x]
    )


def _by_columns(y: np.ndarray, columns: list[np.ndarray]) -> Estimates:
    """Normal equations for arrays with the rows last, each of which the fits share or have one of."""
    columns = [np.ones(y.shape[-1], y.dtype), *columns, y]
    sums = np.empty((max(len(each) for each in columns if each.ndim > 1), len(columns), len(columns)))
    for first, second in itertools.combinations_with_replacement(range(len(columns)), 2):
        small, large = sorted((columns[first], columns[second]), key=np.ndim)
        products = large @ small if small.ndim == 1 else np.einsum("fi,fi->f", small, large)
        sums[:, first, second] = sums[:, second, first] = products
    return peers.solve_each(sums[:, :-1, :-1], sums[:, -1, :-1], sums[:, -1, -1])


@workload("cube on cube and time", "the same with a shared trend", None, grows=False)
def cube_on_cube_and_time(scale: int) -> Case:
    y, x = _two_cubes(0)
    time = np.linspace(-1, 1, len(y), dtype=np.float32)
    by_cell = [each.reshape(len(y), -1).T for each in (y, x)]
    return Case(
        lambda: answer(fr.ols(y, {"time": time, "wind": x}, axis=0)),
        {"NumPy float32": Peer(lambda: _by_columns(by_cell[0], [time, by_cell[1]]), rough=True)},
        inputs=[y, x],
    )


@workload("sensors' own columns", "pandas, 8,760 rows × 1,000 sensors, `ref ~ pm_{s} + rh_{s}`", 1)
def own_sensors(scale: int) -> Case:
    count = 1000 * scale
    values = np.random.default_rng(0).standard_normal((1 + 2 * count, 8760))
    names = ["ref", *(f"{kind}_{number}" for number in range(count) for kind in ("pm", "rh"))]
    frame = pd.DataFrame(values.T, columns=names, copy=False)

    def by_numpy() -> Estimates:
        columns = frame.to_numpy().T
        return _by_columns(columns[0], [columns[1::2], columns[2::2]])

    return Case(
        lambda: answer(fr.ols("ref ~ pm_{s} + rh_{s}", frame)), {"NumPy": Peer(by_numpy)}, inputs=[values]
    )


@workload("screening", "pandas, one response on each of 10,000 columns and 3 covariates, 2,000 rows", 1)
def screening(scale: int) -> Case:
    genes = [f"gene{number}" for number in range(10_000 * scale)]
    values = np.random.default_rng(0).standard_normal((4 + len(genes), 2000))
    frame = pd.DataFrame(values.T, columns=["y", "a", "b", "c", *genes], copy=False)

    def by_numpy() -> Estimates:
        """The covariates are partialled out of the sums, so that no fit needs an inverse of its own."""
        columns = frame.to_numpy()
        y, shared, own = columns[:, 0], peers.with_ones(columns[:, 1:4]), columns[:, 4:]
        inverse = np.linalg.inv(shared.T @ shared)
        base = inverse @ (shared.T @ y)
        left = y - shared @ base
        products = np.column_stack([shared, left]).T @ own
        loadings = inverse @ products[:-1]
        spread = np.einsum("if,if->f", own, own) - np.einsum("if,if->f", loadings, products[:-1])
        slopes = products[-1] / spread
        sse = left @ left - slopes * products[-1]
        variances = np.vstack([inverse.diagonal()[:, None] + loadings**2 / spread, 1 / spread])
        params = np.vstack([base[:, None] - loadings * slopes, slopes])
        return params.T, np.sqrt(variances * sse / (len(y) - 5)).T, 1 - sse / (len(y) * y.var())

    return Case(
        lambda: answer(fr.ols("y ~ a + b + c + {gene}", frame, each={"gene": genes})),
        {"NumPy": Peer(by_numpy)},
        inputs=[values],
    )


@workload("widest correlation", "200 rows × 5,000 columns, complete", 1, grows=False, rows=200, columns=5000)
@workload("wide correlation", "2,000 rows × 2,000 columns, complete", 1, rows=2000, columns=2000)
@workload("correlation", "40k rows × 200 columns, 5% missing", 5, rows=40_000, columns=200, missing=0.05)
def correlation(scale: int, rows: int, columns: int, missing: float = 0) -> Case:
    values = with_gaps(regression(rows * scale, columns)[1], missing)
    if missing:
        rivals = {"NumPy masked products": Peer(lambda: peers.masked_correlation(values))}
    else:
        rivals = {"`np.corrcoef`": Peer(lambda: np.corrcoef(values, rowvar=False))}
    return Case(lambda: fr.cor(values), rivals, inputs=[values])


@workload("gappy Spearman", "10,000 rows × 40 columns, 5% missing", 1)
def gappy_spearman(scale: int) -> Case:
    complete = regression(10_000 * scale, 40)[1]
    values = with_gaps(complete.copy(), 0.05)
    frame = pd.DataFrame(values)
    return Case(
        lambda: fr.cor(values, "spearman"),
        {"pandas": Peer(lambda: frame.corr("spearman"))},
        inputs=[values],
        simpler={"the complete case": lambda: fr.cor(complete, "spearman")},
    )
