import math
import operator
import tracemalloc
from fractions import Fraction

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats
from support import close

import fastreg as fr
from fastreg import thresholds

TESTS = {"pearson": scipy.stats.pearsonr, "spearman": scipy.stats.spearmanr}


@pytest.fixture
def columns():
    random = np.random.default_rng(0)
    values = np.round(random.normal(size=(1500, 1)) + random.normal(size=(1500, 11)), 1)
    values[:, 1] += 1e9
    values[:, 2:][random.random((1500, 9)) < np.linspace(0.01, 0.9, 9)] = np.nan
    values[:700, 3], values[700:, 4], values[:700, 5] = np.nan, np.nan, 0.3  # apart; stuck where 4 is
    values[0, 6], values[0, 7] = 8.5e36, np.nan
    values[1, 8], values[1, 9] = np.inf, np.nan
    return pd.DataFrame(values).add_prefix("v")


def pair_by_pair(frame, method):
    def one(first, second):
        both = frame[[first, second]].dropna().to_numpy()
        undefined = (
            len(both) < 2
            or (both == both[0]).all(axis=0).any()
            or (method == "pearson" and np.isinf(both).any())
        )
        return np.nan if undefined else TESTS[method](*(both - np.median(both, axis=0)).T)[0]

    return [[one(first, second) for second in frame] for first in frame]


@pytest.mark.parametrize("method", TESTS)
def test_matrix_is_pairwise_complete(columns, method):
    with pytest.warns(fr.FitWarning, match="NaN"):
        matrix = fr.cor(columns.assign(site="a"), method=method)
    close(matrix, pair_by_pair(columns, method), 0, 1e-13)
    assert list(matrix.index) == list(matrix.columns) == list(columns)


@pytest.mark.parametrize("method", TESTS)
def test_matrix_from_every_source(columns, method, tmp_path):
    for part in range(3):
        columns[part::3].to_parquet(tmp_path / f"{part}.parquet", index=False)
    for source in (columns.to_numpy(), pl.from_pandas(columns), tmp_path, dd.from_pandas(columns, 4)):
        close(fr.cor(source, method), fr.cor(columns, method), 0, 1e-13)


@pytest.mark.parametrize("method", TESTS)
def test_matrices_by_group(data, method):
    names = ["a", "y", "z"]
    got, want = fr.cor(data, method, columns=names, by="g"), data.groupby("g")[names].corr(method)
    close(got, want)
    assert list(got.index) == list(want.index)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scales(data, scale):
    close(fr.cor(data[["a", "y"]] * scale), data[["a", "y"]].corr())


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize("method", TESTS)
def test_tests_over_groups_and_columns(data, method, alternative):
    test = fr.cor_test("c", ["z", "y"], alternative, 0.1, by="g", data=data, method=method)
    used = data[data.g == "s3"].dropna()[["c", "y"]]
    used = used.rank() if method == "spearman" else used
    want = scipy.stats.pearsonr(used.c, used.y, alternative=alternative)
    close(
        [getattr(test, name)[3, 1] for name in ("estimate", "pvalue", "lower", "upper")],
        [*want, *want.confidence_interval(0.9)],
    )
    close(fr.cor_test(data.c, data[["z", "y"]], alternative, by=data.g, method=method).pvalue, test.pvalue)
    assert list(test.tidy().iloc[7, :2]) == ["s3", "y"]


def test_perfect_and_undefined():
    ramp = np.arange(9.0)
    test = fr.cor_test(ramp, np.column_stack([-0.1 * ramp, 0 * ramp, ramp * np.nan]))
    close(
        [test.estimate, test.pvalue, test.upper],
        [[-1, np.nan, np.nan], [0, np.nan, np.nan], [-1, np.nan, np.nan]],
        0,
    )


def test_coarse_values_do_not_make_a_correlation_perfect(data):
    coarse = (1013 + (data.b > 0) * 2.0**-13).astype("f4")
    close(
        [fr.cor_test(coarse, data.b).estimate, fr.cor_test(data.b, coarse).estimate],
        [np.corrcoef(data.b > 0, data.b)[0, 1]] * 2,
    )


@pytest.mark.parametrize("width", [16, 19, 45])
def test_many_columns(width):
    random = np.random.default_rng(0)
    values = np.round(random.normal(20, 3, (6000, 1)) + random.normal(size=(6000, width)), 1)
    close(fr.cor(values), np.corrcoef(values.T), 1e-14)
    values[random.random(values.shape) < 0.1] = np.nan
    close(fr.cor(values), pd.DataFrame(values).corr(), 1e-13)


def exact_correlation(first, second):
    both = ~(np.isnan(first) | np.isnan(second))
    x, y = ([Fraction(value) for value in each[both].tolist()] for each in (first, second))

    def centred(one, other):
        return len(one) * sum(map(operator.mul, one, other)) - sum(one) * sum(other)

    spreads = centred(x, x) * centred(y, y)
    return (
        math.copysign(math.sqrt(centred(x, y) ** 2 / spreads), centred(x, y) > 0 or -1) if spreads else np.nan
    )


def awkward_columns(rows):
    random = np.random.default_rng(1)
    values = random.normal(size=(rows, 1)) + random.normal(size=(rows, 12))
    values[:, 0] = np.where(values[:, 0] > 0, 0.1, 0.7)  # rounding errors that do not average out
    values[:, 1] += np.arange(rows) * 40 / rows
    values[:, 2] = 1e12 + values[:, 2]
    values[0, 3], values[0, 4] = 3e4, np.nan
    values[: rows // 2 - 9, 5], values[rows // 2 + 9 :, 6] = np.nan, np.nan
    values[np.arange(rows) % 97 != 5, 7] = np.nan
    values[:, 8] *= 1e-190
    values[rows // 2 :, 9] *= 1e190
    values[:, 10], values[:, 11] = 0.3, np.nan
    return values


@pytest.mark.parametrize("rows", [300, 5500])
def test_awkward_columns_keep_thirteen_digits(rows):
    values = awkward_columns(rows)
    matrix = fr.cor(values)
    lower = np.tril_indices(12)
    close(
        matrix[lower], [exact_correlation(*values.T[[*pair]]) for pair in zip(*lower, strict=True)], 0, 1e-13
    )
    close(matrix, matrix.T, 0)


@pytest.mark.parametrize("rows", [90, 700])
@pytest.mark.parametrize("layout", ["C", "F"])
def test_blocks_change_no_bit(tiny_thresholds, monkeypatch, rows, layout):
    random = np.random.default_rng(0)
    values = np.asarray(random.normal(5, 1, (rows, 1)) + random.normal(size=(rows, 75)), "f4", layout)
    values[:, 50:][random.random((rows, 25)) < np.linspace(0, 0.7, 25)] = np.nan
    monkeypatch.setattr(thresholds, "FEWEST_PAIR_ROWS_A_TASK", 300)
    matrices = []
    for columns in (8, 32, 99):
        monkeypatch.setattr(thresholds, "COLUMNS_A_BLOCK", columns)
        matrices.append(fr.cor(values))
    close(matrices[0], pd.DataFrame(values).corr(), 0, 1e-13)
    assert matrices[0].tobytes() == matrices[1].tobytes() == matrices[2].tobytes()


@pytest.mark.parametrize("method", TESTS)
def test_many_columns_by_group(tiny_thresholds, method):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(900, 21)).round(1)).mask(random.random((900, 21)) < 0.1)
    frame = frame.add_prefix("v").assign(g=random.permutation(np.repeat(range(6), [1, 2, 9, 48, 340, 500])))
    frame.loc[frame.g == 3, "v2"] = 0.5
    frame.loc[frame.index[frame.g == 4][0], ["v3", "v4"]] = 1e9, np.nan
    want = frame.groupby("g").corr(method)
    undefined = (want.isna().to_numpy().reshape(6, 21, 21) & np.tri(21, k=-1, dtype=bool)).sum()
    with pytest.warns(fr.FitWarning, match=f"^{undefined} of 1,260"):
        close(fr.cor(frame, method, by="g"), want, 0, 1e-13)


def test_whole_numbers_keep_their_last_digits():
    small = np.random.default_rng(0).integers(0, 50, (400, 3))
    close(fr.cor(small + np.array([0, 2**40, 2**60])), np.corrcoef(small.T), 0, 1e-13)


def test_a_wide_matrix_needs_little_memory_beyond_itself(monkeypatch):
    monkeypatch.setenv("FASTREG_NUM_THREADS", "1")
    values = np.random.default_rng(0).normal(size=(50, 3000))
    fr.cor(values[:, :9])
    tracemalloc.start()
    matrix = fr.cor(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * matrix.nbytes
    close(matrix[-1], np.corrcoef(values.T)[-1], 0, 1e-14)
