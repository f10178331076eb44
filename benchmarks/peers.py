"""The fastest other ways that we know to each answer. NumPy's are normal equations with standard errors.

A peer is told whether the data has gaps, so that it never pays for looking.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
import polars_ds as pds

from benchmarks.case import Call, Estimates, Peer

Rows = Callable[[], tuple[np.ndarray, np.ndarray]]  # gives y and x


def with_ones(x: np.ndarray) -> np.ndarray:
    design = np.empty((len(x), x.shape[1] + 1), x.dtype, "F" if x.flags.f_contiguous else "C")
    design[:, 0] = 1
    design[:, 1:] = x
    return design


def _solve_shared(gram: np.ndarray, products: np.ndarray, squares: np.ndarray) -> Estimates:
    """For one response, or many that share their rows. `products` has the terms first."""
    inverse = np.linalg.inv(gram)
    params = inverse @ products
    rows = gram[0, 0]
    sse = squares - np.einsum("i...,i...->...", params, products)
    bse = np.multiply.outer(np.sqrt(inverse.diagonal() / (rows - len(gram))), np.sqrt(sse))
    return params.T, bse.T, 1 - sse / (squares - products[0] ** 2 / rows)


def solve_each(grams: np.ndarray, products: np.ndarray, squares: np.ndarray) -> Estimates:
    """For fits with rows of their own. Every argument has the fits first."""
    rows = grams[:, 0, 0]
    if grams.shape[1] == 2:  # LAPACK's overhead would outweigh the arithmetic
        inverses = grams[:, ::-1, ::-1] * [[1, -1], [-1, 1]]
        inverses /= (rows * grams[:, 1, 1] - grams[:, 0, 1] ** 2)[:, None, None]
    else:
        inverses = np.linalg.inv(grams)
    params = np.einsum("fij,fj->fi", inverses, products)
    sse = squares - np.einsum("fi,fi->f", params, products)
    bse = np.sqrt(inverses.diagonal(0, 1, 2) * (sse / (rows - grams.shape[1]))[:, None])
    return params, bse, 1 - sse / (squares - products[:, 0] ** 2 / rows)


def _squares(y: np.ndarray) -> np.ndarray:
    return y @ y if y.ndim == 1 else np.einsum("ij,ij->j", y, y)


def normal_equations(y: np.ndarray, x: np.ndarray) -> Estimates:
    design = with_ones(x)
    return _solve_shared(design.T @ design, design.T @ y, _squares(y))


def in_place(y: np.ndarray, x: np.ndarray, ones: np.ndarray) -> Estimates:
    """For one response, with no copy of the data and even the column sums in BLAS."""
    gram = np.empty((x.shape[1] + 1,) * 2)
    x = x[:, 0] if x.shape[1] == 1 else x
    gram[0, 0] = len(y)
    gram[0, 1:] = gram[1:, 0] = ones[: len(y)] @ x
    gram[1:, 1:] = x.T @ x
    return _solve_shared(gram, np.append(ones[: len(y)] @ y, y @ x), y @ y)


def masked_normal_equations(y: np.ndarray, x: np.ndarray) -> Estimates:
    design = with_ones(x)
    present = ~np.isnan(y)
    filled = np.where(present, y, 0)
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    grams = (present.T.astype(y.dtype) @ products).reshape(-1, design.shape[1], design.shape[1])
    return solve_each(grams, filled.T @ design, _squares(filled))


def _complete_rows(y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kept = ~np.isnan(y)
    return y[kept], x.compress(kept, 0)


def _one_by_one(y: np.ndarray, x: np.ndarray) -> Estimates:
    fits = [normal_equations(*_complete_rows(response, x)) for response in y.T]
    params, bse, rsquared = map(np.array, zip(*fits, strict=True))
    return params, bse, rsquared


def numpy_fits(rows: Rows, gaps: bool = False) -> dict[str, Peer]:
    """Each of NumPy's ways that suits the data. Only the responses may have gaps."""
    y, x = rows()
    single = y.ndim == 1
    few = not single and y.shape[1] <= 10 * x.shape[1]

    def peers(dtype: type, label: str) -> dict[str, Peer]:
        ones = np.ones(len(y), dtype)

        def by(solve: Callable[..., Estimates], *more: np.ndarray) -> Call:
            def call() -> Estimates:
                y, x = _complete_rows(*rows()) if gaps and single else rows()
                return solve(np.asarray(y, dtype), np.asarray(x, dtype), *more)

            return call

        calls = {label: by(masked_normal_equations if gaps and not single else normal_equations)}
        if single:
            calls[f"{label} in place"] = by(in_place, ones)
        if gaps and few:
            calls[f"{label} one by one"] = by(_one_by_one)
        return {name: Peer(call, rough=dtype is np.float32) for name, call in calls.items()}

    return peers(float, "NumPy") | (peers(np.float32, "NumPy float32") if y.dtype == np.float32 else {})


def _by_sums(y: np.ndarray, x: np.ndarray, gaps: bool, add_up: Callable) -> Estimates:
    """Many fits, where `add_up` takes a value for each row to a sum for each fit."""
    columns = [np.ones(len(y)), *np.ascontiguousarray(x.T, float), np.asarray(y, float)]
    if gaps:
        present = ~np.isnan(y)
        columns = [np.where(present, column, 0) for column in columns]
    first_row = [add_up(column) for column in columns]
    sums = np.empty((len(columns), len(columns), len(first_row[0])))
    sums[0] = sums[:, 0] = first_row
    for row, column in itertools.combinations_with_replacement(range(1, len(columns)), 2):
        sums[row, column] = sums[column, row] = add_up(columns[row] * columns[column])
    return solve_each(sums[:-1, :-1].T, sums[-1, :-1].T, sums[-1, -1])


def numpy_groups(y: np.ndarray, x: np.ndarray, keys: np.ndarray, gaps: bool, ordered: bool) -> Estimates:
    """The keys are the whole numbers from zero."""
    if not ordered:
        return _by_sums(y, x, gaps, lambda values: np.bincount(keys, values))
    starts = np.searchsorted(keys, np.arange(keys[-1] + 1))
    return _by_sums(y, x, gaps, lambda values: np.add.reduceat(values, starts))


def numpy_windows(y: np.ndarray, x: np.ndarray, window: int, gaps: bool) -> Estimates:
    """The full windows, by differences of running sums."""

    def add_up(values: np.ndarray) -> np.ndarray:
        running = np.zeros(len(values) + 1)
        np.cumsum(values, out=running[1:])
        return running[window:] - running[:-window]

    return _by_sums(y, x, gaps, add_up)


def masked_correlation(values: np.ndarray) -> np.ndarray:
    absent = np.isnan(values)
    present = (~absent).astype(values.dtype)
    filled = np.where(absent, 0, values)
    count = present.T @ present
    sums = filled.T @ present
    spread = (filled * filled).T @ present - sums * sums / count
    return (filled.T @ filled - sums * sums.T / count) / np.sqrt(spread * spread.T)


def _intercept_first(fits: pl.Series) -> np.ndarray:
    return np.roll(fits.explode().to_numpy().reshape(len(fits), -1), 1, 1)


def polars_ds_fits(
    frame: Callable[[], pl.DataFrame | pl.LazyFrame],
    names: Sequence[str],
    by: str | None = None,
    gaps: bool = False,
) -> dict[str, Peer]:
    """The coefficients of `y` alone. Gaps are nulls."""
    query = pds.lin_reg(*names, target="y", add_bias=True, null_policy="skip" if gaps else "raise").alias(
        "fit"
    )

    def call() -> pl.DataFrame:
        fits = frame().group_by(by).agg(query).sort(by) if by else frame().select(query)
        return fits.collect() if isinstance(fits, pl.LazyFrame) else fits

    return {"polars-ds": Peer(call, lambda fits: _intercept_first(fits["fit"]))}


def polars_windows(frame: Callable[[], pl.DataFrame], names: Sequence[str], window: int) -> dict[str, Peer]:
    """The full windows of `y`, on complete data. With one predictor, rolling moments are far the fastest."""
    if len(names) == 1:
        return {"polars moments": _polars_line(frame, names[0], window)}
    import polars_ols

    ols = polars_ols.LeastSquares(pl.col("y")).rolling_ols(
        *names, window_size=window, add_intercept=True, mode="coefficients"
    )
    ds = pds.rolling_lin_reg(*names, target="y", window_size=window, add_bias=True).struct.field("coeffs")
    return {
        "polars-ols": Peer(
            lambda: frame().select(ols),
            lambda fits: np.roll(fits[window - 1 :].unnest("coefficients").to_numpy(), 1, 1),
        ),
        "polars-ds": Peer(
            lambda: frame().select(ds), lambda fits: _intercept_first(fits["coeffs"][window - 1 :])
        ),
    }


def _polars_line(frame: Callable[[], pl.DataFrame], name: str, window: int) -> Peer:
    x, y = (pl.col(each).cast(pl.Float64) for each in (name, "y"))
    products = {"x": x, "y": y, "xx": x * x, "xy": x * y, "yy": y * y}
    means = {label: values.rolling_mean(window) for label, values in products.items()}
    mean = pl.col
    covariance = mean("xy") - mean("x") * mean("y")
    slope = covariance / (mean("xx") - mean("x") ** 2)
    line = {
        "intercept": mean("y") - slope * mean("x"),
        "slope": slope,
        "rsquared": slope * covariance / (mean("yy") - mean("y") ** 2),
    }

    def read(fits: pl.DataFrame) -> Estimates:
        values = fits[window - 1 :].to_numpy()
        return values[:, :2], None, values[:, 2]

    return Peer(lambda: frame().lazy().select(**means).select(**line).collect(), read)
