"""The axes of the grid that test_combinations.py samples: data, sources and the members of a `Fit`."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xarray as xr

CELLS = ["A", "B", "C"]
TROUBLES = ["gaps", "missing keys", "tiny groups", "huge", "aliased", "fill codes", "infinite", "dead"]


def readings(seed, troubles=(), rows=240):
    """Shared columns, and for each cell a response `y`, a predictor `p` and weights `v`."""
    rng = np.random.default_rng(seed)
    hours = pd.to_timedelta(np.cumsum(rng.integers(1, 4, rows)), "h")
    columns = {
        "time": pd.Timestamp("2025-01-01") + hours,
        "g": rng.choice(["a", "b", "c"], rows).astype(object),
        "site": rng.choice(["park", "port", "road"], rows).astype(object),
        **{name: rng.integers(0, count, rows) for name, count in {"unit": 6, "lot": 4, "k": 14}.items()},
        "flag": (rng.random(rows) < 0.15).astype(int),
        "x": rng.uniform(1, 9, rows),
        "z": rng.normal(size=rows),
        "w": rng.uniform(0.5, 2, rows),
    }
    for cell in CELLS:
        columns[f"p_{cell}"], columns[f"v_{cell}"] = rng.uniform(1, 9, rows), rng.uniform(0.5, 2, rows)
        mean = 20 + columns["x"] + 0.5 * columns[f"p_{cell}"] + 0.3 * columns["unit"] + 0.2 * columns["z"]
        columns[f"y_{cell}"] = mean + rng.normal(size=rows)
    data = pd.DataFrame(columns)
    if "gaps" in troubles:
        for name in data.select_dtypes(float):
            data[name] = data[name].mask(rng.random(rows) < 0.04)
        data.loc[rng.random(rows) < 0.03, "w"] = 0
    if "missing keys" in troubles:
        for name in ("g", "site", "unit"):
            data[name] = data[name].mask(rng.random(rows) < 0.04)
    if "tiny groups" in troubles:
        data.loc[17, "g"] = "one row"
        data.loc[[30, 31, 90], ["g", "x"]] = ["empty", np.nan]
        data.loc[40, "unit"] = 77
    if "huge" in troubles:
        data["z"] += 1e6
        data["y_B"] += 1e6
    if "aliased" in troubles:
        data.loc[data.g == "b", "z"] = data.z.max()
        data["p_C"] = 2 * data.x
    if "fill codes" in troubles:
        for name in ("x", "y_A", "p_B"):
            data.loc[rng.integers(0, rows, 2), name] = -999.0
    if "infinite" in troubles:
        data.loc[50, "y_B"], data.loc[60, "p_A"] = np.inf, -np.inf
    if "dead" in troubles:
        data.loc[data.g == "c", "p_A"] = np.nan
    return data


def pieces(data):
    return [data[:25], data[25:26], data[26:130], data[130:]]


def _new_path(folder):
    return folder / str(len(list(folder.iterdir())))


def _csv(data, folder):
    (folder := _new_path(folder)).mkdir()
    for number, piece in enumerate(pieces(data)):
        piece.to_csv(folder / f"{number}.csv", index=False)
    return str(folder / "*.csv")


def _parquet(data, folder):
    data.to_parquet(path := _new_path(folder).with_suffix(".parquet"), index=False, row_group_size=70)
    return path


def cube(data, _=None):
    """Here `p` is a variable with a dimension of cells, as `p_{s}` is a column for each."""
    variables = {name: ("row", data[name].to_numpy()) for name in data}
    own = {name: (("s", "row"), [data[f"{name}_{cell}"].to_numpy() for cell in CELLS]) for name in "pvy"}
    return xr.Dataset(variables | own, {"s": CELLS})


SOURCES = {
    "pandas": lambda data, _: data,
    "polars": lambda data, _: pl.from_pandas(data),
    "arrow": lambda data, _: pa.Table.from_pandas(data, preserve_index=False),
    "dict": lambda data, _: {name: data[name].to_numpy() for name in data},
    "csv": _csv,
    "parquet": _parquet,
    "dask": lambda data, _: dd.from_pandas(data, npartitions=2),
    "cube": cube,
    "lazy cube": lambda data, _: cube(data).chunk(row=130, s=2),
}


def numbers(table, names):
    return np.column_stack([np.asarray(table[name], float) for name in names.split()])


def _tested(test):
    return np.stack([test.statistic, test.pvalue], axis=-1)


def _attribute(name):
    return lambda fit, _: getattr(fit, name)


_SCALARS = "nobs n_dropped sigma df_resid rsquared rsquared_adj rsquared_within fvalue f_pvalue llf bic"

# Each member takes a fit and new rows. These first ones differ where a group lacks a factor's level.
BY_TERM = {name: _attribute(name) for name in ("params", "bse", "pvalues", "vif", "status")} | {
    "cov_params": lambda fit, _: fit.cov_params(),
    "t_test": lambda fit, _: _tested(fit.t_test(-1, 1)),
    "f_test": lambda fit, _: _tested(fit.f_test(np.ones((1, len(fit.terms))), 2)),
    "sxy": lambda fit, _: fit.sums.sxy,
    "tidy": lambda fit, _: numbers(fit.tidy(), "estimate conf_low"),
    "agreement": lambda fit, _: numbers(fit.agreement(), "bias rmse deming_slope deming_low"),
}
BY_FIT = {name: _attribute(name) for name in _SCALARS.split()} | {
    "anova": lambda fit, _: numbers(fit.anova(), "df sum_sq statistic"),
    "anova of type 2": lambda fit, _: numbers(fit.anova(2), "df sum_sq statistic"),
    "best_subsets": lambda fit, _: numbers(fit.best_subsets(), "sse rsquared_adj aic"),
    "diagnose": lambda fit, _: numbers(fit.diagnose(), "reset breusch_pagan durbin_watson outliers"),
    "breakpoint": lambda fit, _: numbers(fit.breakpoint(), "statistic p_value"),
    "score": lambda fit, new: numbers(fit.score(new), "nobs rmse mae bias rsquared"),
}
BY_OWN_ROW = {name: _attribute(name) for name in ("resid", "fittedvalues")} | {
    "augment": lambda fit, _: numbers(fit.augment(), "fitted leverage std_resid cooks_d"),
}
BY_NEW_ROW = {
    "predict": lambda fit, new: fit.predict(new),
    "predict_interval": lambda fit, new: np.asarray(fit.predict_interval(new, "prediction").upper),
}
MEMBERS = BY_TERM | BY_FIT | BY_OWN_ROW | BY_NEW_ROW
NEED_THE_ROWS = {"diagnose", "breakpoint", *BY_OWN_ROW}
