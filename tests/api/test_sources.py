"""Every source, with the splits of large data reached by tiny thresholds, against statsmodels."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from routes import SOURCES
from support import close, fleet

import fastreg as fr

pytestmark = pytest.mark.usefixtures("tiny_thresholds")
SOURCES = SOURCES | {
    "many partitions": lambda data, folder: dd.from_pandas(data, npartitions=11),
    "separate blocks": lambda data, folder: pd.concat([column for _, column in data.items()], axis=1),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("rows", [150, 900])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("a + b + c", "a + b + c"),
        ("scale(a) + log(w) + a:b + f", "standardize(a, ddof=1) + np.log(w) + a:b + f"),
        ("poly(a, 3)", "a + I((a - 50)**2) + I((a - 50)**3)"),
    ],
)
def test_groups_and_responses(source, rows, ours, theirs, tmp_path):
    data = fleet(rows, 3)
    data = data.assign(f=np.where(data.c % 2, "odd", "even"), k=data.c // 6 * 10**12)
    fit = fr.ols(f"y + z ~ {ours}", SOURCES[source](data, tmp_path), by=["g", "k"], weights="w")
    fitted = fit.fittedvalues
    for label, own in data.groupby(["g", "k"]):
        want = smf.wls(f"z ~ {theirs}", own, weights=own.w).fit()
        close(fitted[own.index, 1], want.fittedvalues, 1e-6, 1e-7)
        close(fit[label].nobs, [own.y.count(), len(own)])
        if "poly" not in ours:
            close(np.sort(fit[label]["z"].tvalues), np.sort(want.tvalues), 1e-8)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("rows", [150, 900])
@pytest.mark.parametrize("dtypes", [["f8"], ["f4"], ["f8"] * 9 + ["i8"] * 9, ["f8", "f4"]])
def test_a_wide_frame_keeps_its_columns_apart(source, rows, dtypes, tmp_path):
    random = np.random.default_rng(0)
    wide = pd.DataFrame(
        {f"s{n}": (n + random.integers(0, 50, rows)).astype(dtypes[n % len(dtypes)]) for n in range(18)}
    )
    wide.insert(9, "t", np.arange(rows) / 4)
    wide.loc[3, "s0"] = np.nan
    fit = fr.ols(". ~ t", SOURCES[source](wide, tmp_path))
    assert fit.responses == [f"s{n}" for n in range(18)]
    for name, params in zip(fit.responses, fit.params, strict=True):
        close(params, smf.ols(f"{name} ~ t", wide.astype(float)).fit().params, 1e-8)


def test_keys_beyond_the_first_ones_range():
    keys = np.r_[np.arange(300) % 5, 900, np.arange(300) % 7]
    close(fr.ols(np.sin(keys), np.arange(601), by=keys).nobs, np.unique(keys, return_counts=True)[1])


def test_a_neighbour_beyond_the_first_rows():
    assert fr.ols(np.sin(np.arange(40)), np.r_[:37, 999, 800, 5]).status == 0
