"""Break points, against refits of every cut, strucchange, exact arithmetic and simulation."""

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter
from support import close, fleet

import fastreg as fr
from fastreg.inference import sup_f


def by_refits(y, x, weights=None, trim=0.15, intercept=True):
    """The row that starts the second regime, and the statistic."""
    y = np.asarray(y, float)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    design = np.column_stack([np.ones((len(y), int(intercept))), np.asarray(x, float)])
    rows = np.flatnonzero(~np.isnan(y + design.sum(axis=1)) & (weights > 0))
    design, y = design[rows] * np.sqrt(weights[rows, None]), y[rows] * np.sqrt(weights[rows])

    def squares(part):
        return ((y[part] - design[part] @ np.linalg.lstsq(design[part], y[part], 1e-11)[0]) ** 2).sum()

    terms = np.linalg.matrix_rank(design)
    first = max(int(trim * len(y)), terms + 1)
    left = [squares(slice(cut)) + squares(slice(cut, None)) for cut in range(first, len(y) - first + 1)]
    return rows[first + np.argmin(left)], (squares(slice(None)) / min(left) - 1) * (len(y) - 2 * terms)


def agrees(table, wanted):
    rows, statistics = zip(*wanted, strict=True)
    assert list(table["row"]) == list(rows)
    close(table["statistic"], statistics, 1e-9)


def in_groups(data, responses=("y",), predictors=("a", "b"), weights=None, **options):
    for _, part in data.groupby("g"):
        for name in responses:
            own_weights = part[weights] if weights else None
            row, statistic = by_refits(part[name], part[list(predictors)], own_weights, **options)
            yield part.index[row], statistic


def shifted():
    random = np.random.default_rng(5)
    a, b, noise, z = random.normal(size=(4, 120)).round(6)
    return pd.DataFrame({"a": a, "b": b, "y": a + b + noise + 0.8 * (np.arange(120) >= 70), "z": z})


@pytest.fixture(params=["usual", "tiny"])
def any_thresholds(request):
    if request.param == "tiny":
        request.getfixturevalue("tiny_thresholds")


# From Fstats and sctest, whose p-values come from a curve fitted to simulations, which is rough in the tail.
@pytest.mark.parametrize(
    "formula, trim, row, statistic, p_value",
    [
        ("y ~ a", 0.15, 61, 7.681090180735, 0.2307),
        ("y ~ a + b", 0.15, 80, 20.6041949445, 0.002781),
        ("y ~ 0 + a", 0.3, 36, 1.990633384089, 0.5871),
        ("z ~ 1", 0.05, 9, 6.540578271771, 0.1907),
        ("z ~ a * b", 0.02, 9, 8.790670756602, 0.6907),
    ],
)
def test_against_strucchange(formula, trim, row, statistic, p_value):
    table = fr.ols(formula, shifted()).breakpoint(trim)
    assert list(table.columns) == ["row", "statistic", "p_value"]
    agrees(table, [(row, statistic)])
    close(table.p_value, [p_value], 0.15, 0.001)


@pytest.mark.parametrize("weights", [None, "w"])
def test_groups_and_responses_with_gaps(data, weights, any_thresholds):
    data.loc[::17, "w"] = 0
    data.loc[5::40, "a"] = np.nan
    table = fr.ols("y + z ~ a + b", data, by="g", weights=weights).breakpoint(0.1)
    assert list(table.columns[:2]) == ["g", "response"]
    agrees(table, in_groups(data, "yz", weights=weights, trim=0.1))


def test_no_intercept_and_many_responses(any_thresholds):
    random = np.random.default_rng(1)
    x, y = random.normal(5, 1, (150, 2)), random.normal(3, 1, (150, 19)).astype(np.float32)
    y[random.random(y.shape) < 0.1] = np.nan
    agrees(fr.ols(y, x, intercept=False).breakpoint(), [by_refits(each, x, intercept=False) for each in y.T])


def test_own_predictors_subsets_and_offsets(data, any_thresholds):
    fit = fr.ols("y ~ {x} + offset({x} * z)", data, each={"x": ["a", "b"]}, subset="w > 1")
    agrees(
        fit.breakpoint(), [by_refits(data.y - data[name] * data.z, data[name], data.w > 1) for name in "ab"]
    )


def test_terms_aliased_in_a_regime_or_throughout(data, any_thresholds):
    data["late"] = (data.index > 400) * 1.0
    data["twin"] = 2 * data.a
    table = fr.ols("y ~ a + late + twin", data, by="g").breakpoint()
    agrees(table, in_groups(data, predictors=("a", "late", "twin")))


@pytest.mark.parametrize("scale", [2.0**-700, 1, 2.0**700])
def test_huge_offsets_and_scales(scale, any_thresholds):
    steps = np.arange(200)
    y = np.random.default_rng(2).integers(-50, 50, 200) + 40 * (steps > 80)
    data = {"t": np.datetime64("2025-01-01", "ns") + steps, "y": (y + 2.0**40) * scale, "z": y + 2**60}
    table = fr.ols("y + z ~ t", data).breakpoint()
    agrees(table, [by_refits(y, steps)] * 2)
    assert (table.t == data["t"][table.row]).all()
    assert fr.ols(data["y"], {"t": data["t"]}).breakpoint().t[0] == table.t[0]


def test_rows_follow_time_and_keep_their_zone(data, any_thresholds):
    data["t"] = pd.date_range("2025-03-01", periods=len(data), freq="h", tz="Asia/Seoul")
    want = fr.ols("y ~ a + b", data, by="g").breakpoint()
    shuffled = data.sample(frac=1, random_state=0)
    fit = fr.ols("y ~ a + b", shuffled, by="g", on="t")
    table = fit.breakpoint()
    assert list(shuffled.index[table.row]) == list(want.row)
    assert list(table.t) == list(data.t[want.row]) and str(table.t.dt.tz) == "Asia/Seoul"
    close(table.statistic, want.statistic)
    assert fit["s3"].breakpoint()[["row", "t"]].values.tolist() == table[3:4][["row", "t"]].values.tolist()
    assert fr.ols("y ~ a + b", pl.from_pandas(shuffled), by="g", on="t").breakpoint()["t"].to_list() == list(
        table.t
    )


def test_files(data, tmp_path, any_thresholds):
    data = data[(data.g != "s1") | (data.index > 250)].reset_index(drop=True)
    data["t"] = pd.date_range("2025-03-01", periods=len(data), freq="h")
    for number, start in enumerate(range(0, len(data), 130)):
        data[start : start + 130].to_csv(tmp_path / f"{number}.csv", index=False)
    fit = fr.ols("y + z ~ a + b", tmp_path / "*.csv", by="g", on="t", weights="w")
    table = fit.breakpoint()
    agrees(table, in_groups(data, "yz", weights="w"))
    assert list(table.t) == list(data.t[table.row])
    assert list(fit["s1"].breakpoint().row) == list(table.row[2:4])
    assert list(fit[["s3", "s1"]].breakpoint().row) == list(table.row[[6, 7, 2, 3]])
    data[:130].to_csv(tmp_path / "9.csv", index=False)
    with pytest.raises(ValueError, match="break points follow time"):
        fr.ols("y ~ a", tmp_path / "*.csv", by="g", on="t").breakpoint()


def test_fits_that_cannot_be_tested(data):
    data.loc[data.g == "s0", "y"] = np.nan
    data.loc[data.g == "s1", "y"] = 2 * data.a
    data.loc[data.index[data.g == "s2"][40], "y"] = np.inf
    data.loc[data.index[data.g == "s3"][5:], "y"] = np.nan
    table = fr.ols("y ~ a", data, by="g", on="t").breakpoint()
    assert table.drop(columns="g").isna().sum(axis=1).tolist() == [4, 4, 4, 4, 0]
    assert fr.ols("y ~ a", data[:0], by="g").breakpoint().empty


def test_the_same_bits_on_one_thread(data, tiny_thresholds, monkeypatch):
    def results():
        windows = fr.rolling("y + z ~ a + b", data, by="g", halflife=0.7)
        return fr.ols("y + z ~ a", data, by="g").breakpoint().iloc[:, 2:].to_numpy(), windows.bse

    want = results()
    monkeypatch.setenv("FASTREG_NUM_THREADS", "1")
    for got, wanted in zip(results(), want, strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_two_exact_regimes():
    x = np.arange(60.0)
    table = fr.ols(np.where(x < 25, 2 * x, 7 - x), x).breakpoint()
    assert table.values.tolist() == [[25, np.inf, 0]]


def test_refusals(data):
    for by in (None, np.arange(40) // 20):
        with pytest.raises(ValueError, match="no responses"):
            fr.ols(np.empty((40, 0)), np.arange(40.0), by=by).breakpoint()
    pooled = data.assign(t=np.arange(len(data)) % 100)
    for fit, words in [
        (fr.ols("y ~ a", data, cov_type="HC1"), "not HC1"),
        (fr.ols("y ~ a | c", data), "fixed effects"),
        (fr.rlm("y ~ a", data, method="huber"), "rlm"),
        (fr.rolling("y ~ a", data, halflife=50).latest(), "forgets"),
        (fr.rolling("y ~ a", data, window=50), "overlap"),
        (fr.Accumulator("y ~ a").update(data).fit(), "none of its rows"),
        (fr.ols("y ~ a", pooled, on="t"), "need one series"),
    ]:
        with pytest.raises(ValueError, match=words):
            fit.breakpoint()
    for trim in (0, 0.5, 15, np.nan, "0.1"):
        with pytest.raises(ValueError, match="trim"):
            fr.ols("y ~ a", data).breakpoint(trim)


@pytest.mark.parametrize("terms, span", [(1, 3.5), (4, 0.01), (3, 20), (60, 2)])
def test_p_values_against_precise_inversion(terms, span):
    def precise(statistic):
        b, z = mpmath.mpf(terms) / 2, mpmath.mpf(statistic) / 2
        passage = mpmath.invertlaplace(
            lambda s: mpmath.hyp1f1(s + 1, b + 1, z) / (b * s * mpmath.hyp1f1(s, b, z)), span, degree=16
        )
        return mpmath.gammainc(b, z, regularized=True) + z**b * mpmath.exp(-z) / mpmath.gamma(b) * passage

    statistics = np.array([0.5, 1.5 * terms + 8, 3 * terms + 200])
    got = sup_f.pvalues(statistics, np.full(3, terms), np.ones(3), np.full(3, np.exp(span / 2)))
    close(got, list(map(precise, statistics)), 2e-5)


@pytest.mark.parametrize(
    "rho, cov_type, terms, trim",
    [(0, "nonrobust", 1, 0.15), (0, "nonrobust", 4, 0.05), (0, "AR1", 2, 0.15), (0.7, "AR1", 2, 0.15)],
)
def test_false_alarms_and_true_ones(rho, cov_type, terms, trim):
    random = np.random.default_rng(3)
    x = np.sin(np.arange(800)[:, None] / (20 / (1 + np.arange(terms - 1)) ** 2))
    y = lfilter([1], [1, -rho], random.normal(size=(800, 2000)), axis=0)
    assert 0.025 < (fr.ols(y, x, cov_type=cov_type).breakpoint(trim).p_value < 0.05).mean() < 0.062
    y[500:] += 2
    table = fr.ols(y[:, :200], x, cov_type=cov_type).breakpoint(trim)
    assert (table.p_value < 0.05).mean() > 0.95 and (abs(table.row - 500) < 30).mean() > 0.9


def test_plot_shows_each_regimes_line():
    pytest.importorskip("matplotlib").use("Agg")
    data = shifted().assign(t=pd.date_range("2025-01-01", periods=120))
    fit = fr.ols("y ~ a", data[::-1], on="t")
    cut = 119 - fit.breakpoint().row[0]
    residuals, lines = fit.plot_break().axes
    assert [len(points.get_offsets()) for points in residuals.collections] == [cut, 120 - cut]
    for line, part in zip(lines.lines, [data[:cut], data[cut:]], strict=True):
        close(line.get_ydata(), np.polyval(np.polyfit(part.a, part.y, 1), line.get_xdata()))
    own = fr.ols("y ~ {x}", data[::-1], on="t", each={"x": ["b", "a"]})["a"].plot_break().axes[1]
    close(own.lines[1].get_xydata(), lines.lines[1].get_xydata())
    assert len(fr.ols("y ~ a + offset(b)", data).plot_break().axes) == 1
    with pytest.raises(ValueError, match="each level has its own line"):
        fr.ols("y ~ a | c", fleet()).plot_line()
    assert len(fr.ols("y ~ a + b", fleet(), by="g")["s1"].plot_break().axes) == 1
