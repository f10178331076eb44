"""Labels that differ stay apart, and what is missing stays missing."""

import datetime
import zoneinfo

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from routes import SOURCES, accumulated
from support import close, same

import fastreg as fr
from fastreg.data.labels import Labels

HOURS = pd.date_range("2023-10-29", periods=6, freq="h", tz="Europe/Berlin")
X, Y = np.random.default_rng(0).normal(size=(2, 60))


@pytest.mark.parametrize("source", ["pandas", "polars", "dict", "parquet", "dask"])
def test_the_repeated_autumn_hour(data, source, tmp_path):
    data = data.assign(t=HOURS[data.c % 6], k=data.c % 6)
    given = SOURCES[source](data, tmp_path)
    fit, want = (fr.ols("y ~ center(a)", given, by=key) for key in "tk")
    same(fit, want)
    close(fit.predict(data), want.predict(data))
    close(fit.resid, want.resid)
    same(fit[HOURS[3]], want[3])
    same(accumulated("y ~ a", data, by="t").fit(), fr.ols("y ~ a", data, by="k"))
    same(fr.ols("y ~ C(t)", given), fr.ols("y ~ C(k)", data))
    same(*(fr.ols("y ~ a", given, cov_type="cluster", cluster=key) for key in "tk"))


def test_the_repeated_hour_as_python_objects():
    zone = zoneinfo.ZoneInfo("Europe/Berlin")
    times = [datetime.datetime(2023, 10, 29, 2, tzinfo=zone, fold=row % 2) for row in range(60)]
    same(fr.ols(Y, X, by=times), fr.ols(Y, X, by=np.arange(60) % 2))
    assert len(fr.Accumulator("y ~ C(t)", levels={"t": times}).update({"y": Y, "t": times}).fit().terms) == 2


@pytest.mark.parametrize("source", ["pandas", "csv"])
def test_text_is_not_compared_as_a_number(data, source, tmp_path):
    old = SOURCES[source](data.assign(v=np.where(data.c < 6, "1.1", "1.2")), tmp_path)
    new = {"v": ["1.1", "1.10"], "a": 50}
    for fit in (fr.ols("y ~ C(v)", old), fr.ols("y ~ a", old, by="v")):
        fit.save(tmp_path / "model")
        assert np.isnan(fr.load(tmp_path / "model").predict(new)).tolist() == [False, True]
    both = SOURCES[source](data.assign(v=np.where(data.c < 6, "1.10", "1.2")), tmp_path)
    assert fr.ols("y ~ 0 + C(v)", both).terms == ["C(v)[1.10]", "C(v)[1.2]"]


def test_numbers_match_a_files_spelling_of_them(data, tmp_path):
    data = data.assign(dose=data.c / 2)
    data.to_csv(tmp_path / "in.csv", index=False, float_format="%.2f")
    for fit in (fr.ols("y ~ C(dose)", data), fr.ols("y ~ 1", data, by="dose")):
        close(fit.predict(tmp_path / "in.csv"), fit.predict(data))


@pytest.mark.parametrize(
    "spell",
    [
        lambda codes: pl.Series([2**100 + int(code) for code in codes], dtype=pl.Int128),
        lambda codes: [np.nan if code == 2 else 2**60 + int(code) for code in codes],
        lambda codes: codes.astype("M8[15m]"),
        lambda codes: codes.astype("M8[100ms]"),
        lambda codes: np.ma.masked_equal(codes, 2).astype(float),
        lambda codes: np.ma.array(codes.astype("M8[D]"), mask=codes == 2),
    ],
)
def test_keys_of_unusual_types(spell):
    codes = np.arange(60) % 3
    fit = fr.ols(Y, X, by=spell(codes))
    same(fit, fr.ols(Y, X, by=codes))
    close(fit.predict(X, by=spell(codes)), fit.fittedvalues)


def test_a_unit_with_a_multiplier_keeps_its_length():
    times = np.arange(60).astype("M8[10s]")
    assert (fr.ols(Y, X, by=times[np.arange(60) % 3]).groups == times[:3]).all()
    same(fr.ols(Y, times, time_unit="s"), fr.ols(Y, 10 * np.arange(60)))
    same(fr.rolling(Y, X, window=np.timedelta64(2, "30s"), on=times, min_nobs=6), fr.rolling(Y, X, window=6))


def test_keys_too_fine_to_hold_are_refused():
    with pytest.raises(ValueError, match="digits"):
        fr.ols(Y, X, by=(np.arange(60) % 3).astype("M8[ps]"))


def test_na_is_a_key_and_a_blank_is_none(data, tmp_path):
    data.assign(g=data.g.replace({"s0": "NA", "s1": None}), c=data.c.astype(str).replace("0", "NA")).to_csv(
        tmp_path / "in.csv", index=False
    )
    assert list(fr.ols("y ~ a", tmp_path / "in.csv", by="g").groups) == ["NA", "s2", "s3", "s4", None]
    fit = fr.ols("y ~ a", tmp_path / "in.csv", by="c")
    assert list(fit.groups) == [*range(1, 12), None]
    close(fit.resid, fr.ols("y ~ a", data, by="c").resid, 1e-8)


def test_rows_of_blanks_make_no_group(data, tmp_path):
    padded = data.reindex([*range(300), -1, *range(300, 600)])
    padded.to_csv(tmp_path / "in.csv", index=False)
    fit, want = (
        fr.ols("y ~ center(a)", each, by="g", cov_type="HC3") for each in (tmp_path / "in.csv", data)
    )
    same(fit, want, 1e-9)
    close(fit.resid, np.insert(want.resid, 300, np.nan), 1e-8)
    close(fr.cor(tmp_path / "in.csv", by="g", columns=["a", "y"]), fr.cor(data, by="g", columns=["a", "y"]))


class Variable:
    """As a NetCDF variable, which is masked once it is read."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def test_masks_survive_every_wrapping():
    y = np.ma.array(np.round(Y * 9).astype(int), mask=np.arange(60) == 5)
    want = fr.ols(y.astype(float).filled(np.nan), X)
    for wrapped in (list(y), Variable(y), da.from_array(y, 25, asarray=False)):
        same(fr.ols(wrapped, X), want)
    same(fr.ols([y, y], X, axis=1)[1], want)
    same(fr.ols([[y], [y]], X, axis=2)[1, 0], want)
    same(fr.ols("y ~ x", {"y": list(y), "x": X}), want)
    matrix = np.ma.column_stack([y, X])
    for wrapped in (list(matrix), da.from_array(matrix, 25, asarray=False)):
        close(fr.cor(wrapped)[0, 1] ** 2, want.rsquared)
    weights = np.ma.array([1, 2], mask=[False, True])
    assert np.isnan(want.predict_interval([0, 0], "prediction", weights=weights).se).tolist() == [False, True]
    assert np.isnan(fr.ols(X, y).predict(list(y))[5])


def test_a_stream_that_reads_once(data):
    class Stream:
        def __init__(self, columns):
            self.reader = pa.Table.from_pandas(data[columns]).to_reader()

        def __arrow_c_stream__(self, requested_schema=None):
            return self.reader.__arrow_c_stream__(requested_schema)

    want = fr.ols("y ~ a + b", data, by="g")
    same(fr.ols("y ~ .", Stream([*"yabg"]), by="g"), want)
    fit = fr.ols(data.y, Stream([*"ab"]), by=Stream(["g"]))
    close(fit.predict(Stream([*"abg"])), want.predict(data))
    close(fr.cor(Stream([*"ab"]))["a"], data[[*"ab"]].corr().a)


@pytest.mark.parametrize("spell", [int, "s{}".format, lambda day: pd.Timestamp(2025, 1, day)])
def test_many_labels_are_matched_as_few_are(spell, tiny_thresholds):
    def labels(*numbers):
        return Labels.of_values("g", [None if each is None else spell(each) for each in numbers])

    known = labels(5, 3, None)
    assert known.find(labels(3, None, 4, 5)).tolist() == [1, 2, -1, 0]
    for more, places in [
        ((4, 3, 9), [3, 1, 4]),
        ((9,), [4]),
        ((7,), [5]),
        ((7, 8, None), [5, 6, 2]),
        ((8,), [6]),
    ]:
        known, found = known.extended(labels(*more))
        assert found.tolist() == places
    assert known.tolist() == labels(5, 3, None, 4, 9, 7, 8).tolist()
