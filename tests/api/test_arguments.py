"""An argument is used as meant or refused, and a refusal gives advice that works."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from routes import SOURCES
from support import by_statsmodels, close, same

import fastreg as fr


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: fr.ols("y ~ poly(a, b, degree=2)", d), "one column"),
        (lambda d: fr.ols("y ~ poly(a, b)", d), "one column"),
        (lambda d: fr.ols("y ~ poly(a, 2, degree=3)", d), "one column"),
        (lambda d: fr.ols("y ~ poly(a, x=b)", d), "twice"),
        (lambda d: fr.ols("y ~ sqrt(a, 2)", d), "one argument"),
        (lambda d: fr.ols("y ~ scale(a, FALSE)", d), "one argument"),
        (lambda d: fr.ols("y ~ a + b - bb", d), "did you mean 'b'"),
        (lambda d: fr.ols("y ~ a", d, time_unit="h"), "no effect"),
        (lambda d: fr.Accumulator("y ~ a", time_unit="h").update(d), "no effect"),
        (lambda d: fr.ols("y ~ a", d, na_values={"aa": [1]}), "'aa'"),
        (lambda d: fr.ols(d.y, d.a, na_values={"x": [1]}), "'x'"),
        (lambda d: fr.ols("y ~ a", d, na_values="-200,-999"), "list"),
        (lambda d: fr.ols(d.y, d.a, intercept="no"), "True or False"),
        (lambda d: fr.ols(d[["y", "z"]], d.a, axis=1), "axis"),
        (lambda d: fr.ols("y ~ a", d, cov_type="HAC", maxlags=True), "whole number"),
        (lambda d: fr.rolling("y ~ a", d, window=9, cov_type="HAC", maxlags=9), "maxlags"),
        (lambda d: fr.cor(d, columns=[]), "no column"),
        (lambda d: fr.Accumulator("y ~ g", levels={"g": "s0"}), "list"),
        (lambda d: fr.Accumulator("y ~ g", levels={"g": set(d.g)}), "baseline first"),
        (lambda d: fr.Accumulator("y ~ g", levels={"g": 5}), "list"),
        (lambda d: fr.Accumulator("y ~ g", levels=["s0", "s1"]), "dict"),
        (lambda d: fr.Accumulator(d), "formula must be text"),
        (lambda d: fr.cross_validate(None, d), "takes formulas"),
        (lambda d: fr.cor_test(d.a, d.b, alpha="5%"), "between 0 and 1"),
        (lambda d: fr.load(99_999), "PathLike"),
        (lambda d: fr.Accumulator("y ~ a", na_values=[1]) + fr.Accumulator("y ~ a"), "na_values"),
        (lambda d: fr.ols("y ~ a + b", d).f_test([0, 1, -1]), "contrast"),
        (lambda d: fr.ols("y ~ a + b + z", d).f_test([1, 1]), "contrast"),
        (lambda d: fr.ols("y ~ a + b", d).f_test(np.eye(2)), "rows of 3 numbers"),
        (lambda d: fr.ols("y ~ a + b", d).f_test([True, False]), "name or its position"),
        (lambda d: fr.ols("y ~ a + b", d).f_test({"a": "b"}), "number"),
        (lambda d: fr.ols("y ~ a", d, by="g").t_test("a", d.groupby("g").a.mean()[::-1]), "labels"),
        (lambda d: fr.ols(d.y, d.a, by=d.g).predict(by=d.g), "new rows"),
        (lambda d: fr.ols(d.y, d.a).predict(d.a, on=d.t), "rolling"),
        (lambda d: fr.ols("y ~ a", d).predict_interval(d, weights=2), "prediction"),
        (lambda d: fr.ols("y ~ a", d).predict_interval(d, "prediction", weights=d.w[::-1]), "index"),
        (lambda d: fr.ols("y ~ a", d).predict_interval(d, "prediction", weights=-1), "negative"),
        (lambda d: fr.ols("y ~ a", d, weights="w").predict_interval(d[["a"]], "prediction"), "weights="),
        (
            lambda d: fr.ols(d.y.values, d.a.values, weights=d.w.values).predict_interval([1], "prediction"),
            "weights=",
        ),
    ],
)
def test_refusals(data, call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call(data)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_a_dict_gives_the_values_to_test(data, cov_type):
    got = fr.ols("y ~ a + b", data, cov_type=cov_type).f_test({"b": -1, "a": 2})
    want = by_statsmodels(data, cov_type=cov_type).f_test("x1 = 2, x2 = -1")
    close([got.statistic, got.pvalue], [want.fvalue, want.pvalue], 1e-8)


def test_a_level_given_as_alpha_is_warned_of_once(data):
    with pytest.warns(fr.FitWarning, match="give 0.05") as caught:
        fr.cor_test(data.a, data.b, alpha=0.95)
    assert len(caught) == 1


def test_labelled_values_in_the_fits_order_are_taken(data):
    fit, values = fr.ols("y ~ a", data, by="g"), data.groupby("g").b.mean()
    close(fit.t_test("a", values).pvalue, fit.t_test("a", values.to_numpy()).pvalue, 0)


@pytest.mark.parametrize("source", SOURCES)
def test_a_prediction_interval_uses_the_new_rows_weights(data, source, tmp_path):
    data = data.dropna()
    want = by_statsmodels(data, weights="w").get_prediction(weights=data.w).se_obs
    fit, new = fr.ols("y ~ a + b", data, weights="w"), SOURCES[source](data.assign(v=data.w), tmp_path)
    for interval in (
        fit.predict_interval(new, "prediction"),
        fit.predict_interval(new, "prediction", weights="v"),
        fit.predict_interval(kind="prediction"),
        fr.ols(data.y, data[["a", "b"]], weights=data.w).predict_interval(new, "prediction", weights="w"),
    ):
        close(interval.se, want)


def test_rows_with_other_labels_are_not_paired(data):
    times = pd.DatetimeIndex(np.unique(data.t))[:41]
    cube, series = (
        xr.DataArray(np.sin(np.arange(80.0) ** 2).reshape(40, 2), {"time": times[1:]}, ["time", "cell"]),
        data.a[:40],
    )
    shifted, parts = series.set_axis(times[:-1]), dd.from_pandas(data, 4)
    for call in (
        lambda: fr.ols(cube, shifted, axis="time"),
        lambda: fr.ols(cube, shifted.to_frame(), axis="time"),
        lambda: fr.ols(cube, "time", weights=shifted),
        lambda: fr.ols(shifted, cube[:, 0]),
        lambda: fr.cor_test(shifted, cube[:, 0]),
        lambda: fr.rolling(cube[:, 0], shifted, window=5),
        lambda: fr.ols(parts.y, parts.sort_values("a").a),
        lambda: fr.ols("y ~ a", {"y": parts.y, "a": parts.sort_values("a").a}),
        lambda: fr.ols([data.y, data.z[::-1]], data.a, axis=1),
        lambda: fr.ols(parts.y, parts.sort_values("a")[["a", "b"]]),
        lambda: fr.ols(parts.y, parts.a, by=data.g[::-1]),
        lambda: fr.Accumulator().update(parts.y, data.a[::-1]),
    ):
        with pytest.raises(ValueError, match="align"):
            call()
    for labelled in (series, series.set_axis(times[1:])):
        same(fr.ols(cube, labelled, axis="time"), fr.ols(cube.values, series.values))
    same(fr.ols(parts.y, dd.from_pandas(data, 7).a, by=data.g), fr.ols("y ~ a", data, by="g"))


@pytest.mark.parametrize("swap", [1, -1])
@pytest.mark.parametrize(
    "call",
    [
        lambda one, other: fr.ols("y ~ center(t)", one).predict(other),
        lambda one, other: fr.ols(one.y, one.t).predict(other.t),
        lambda one, other: fr.ols(*(dd.from_pandas(one, 2)[name] for name in "yt")).predict(other.t),
        lambda one, other: fr.ols("y ~ a", one, by="t").predict(other),
        lambda one, other: fr.ols("y ~ C(t)", one).predict(other),
        lambda one, other: fr.ols("y ~ I(t - u)", one.assign(u=other.t)),
        lambda one, other: fr.ols("y ~ t", pd.concat([one, other])),
        lambda one, other: fr.rolling("y ~ a", one, window="1D", on="t").predict(other),
        lambda one, other: fr.Accumulator("y ~ t").update(one).update(other),
        lambda one, other: fr.Accumulator("y ~ a", by="t").update(one).update(other),
        lambda one, other: fr.Accumulator().update(one.y, one.t) + fr.Accumulator().update(other.y, other.t),
    ],
)
def test_zoned_and_zoneless_times_do_not_mix(data, call, swap):
    frames = [data[:20], data[:20].assign(t=data.t.dt.tz_localize("Asia/Seoul"))]
    with pytest.raises(TypeError, match="zone"):
        call(*frames[::swap])
    call(frames[1], frames[1].assign(t=frames[1].t.dt.tz_convert("UTC")))


@pytest.mark.parametrize("source", ["pandas", "polars", "dict", "parquet", "dask"])
def test_text_that_spells_dates_or_numbers_is_no_factor(data, source, tmp_path):
    text = data.assign(t=data.t.astype(str), a=data.a.map(repr))
    fit, want = fr.ols("y ~ a + t", SOURCES[source](text, tmp_path)), fr.ols("y ~ a + t", data)
    same(fit, want)
    close(want.predict(SOURCES[source](text, tmp_path)), fit.predict(data))
    text.loc[500, "a"] = "ERR"
    for formula in ("y ~ a", "a ~ y", "y ~ log(a)"):
        with pytest.raises(ValueError, match=r"na_values=\['ERR'\]"):
            fr.ols(formula, SOURCES[source](text, tmp_path))
    same(fr.ols("y ~ a", SOURCES[source](text, tmp_path), na_values=["ERR"]), fr.ols("y ~ a", data.drop(500)))


def test_a_stray_word_does_not_hide_a_column(data):
    broken = data[["a", "b", "y"]].assign(y=data.y.map(repr).mask(data.index == 3, "ERR"))
    for call in (fr.cor, lambda frame: fr.ols(". ~ a", frame)):
        with pytest.raises(ValueError, match="ERR"):
            call(broken)


def test_a_column_is_judged_by_its_own_values(data):
    sites = data.assign(k=["101", "102", "105", ""] * 150)
    assert len(fr.ols("y ~ k", sites, na_values=["ERR"]).terms) == 4
    assert fr.ols("y ~ k", sites.replace("", "ERR"), na_values=["ERR"]).terms == ["Intercept", "k"]
    for values, words in (
        ((data.c / 2).astype(str), r"I\(k\)"),
        (data.a.map("{:.1f} ppb".format), "holds text"),
    ):
        with pytest.raises((ValueError, TypeError), match=words):
            fr.ols("y ~ k", data.assign(k=values))


def test_a_date_and_a_time_of_day_as_text(data):
    split = data.assign(day=data.t.dt.strftime("%Y-%m-%d"), clock=data.t.dt.strftime("%H:%M"))
    close(fr.ols("y ~ I(day + clock)", split).params, fr.ols("y ~ t", data).params, 1e-8)


def test_labels_that_look_like_numbers(data):
    for labels in (
        data.c.astype(str),
        data.c.map("1.{}".format),
        data.index.map(lambda row: f"{row % 50:03}"),
    ):
        assert len(fr.ols("y ~ k", data.assign(k=labels)).terms) == labels.nunique()
    with pytest.raises(ValueError, match=r"C\(k\)"):
        fr.ols("y ~ k", data.assign(k=(data.index % 50).astype(str)))


@pytest.mark.parametrize(
    "term", ["(a | g)", "a > 3", "a %o% b", "s(a, 3)", "np.gradient(a)", "d$a", "C(g, Sum)", "a b"]
)
def test_backticks_are_not_advised_for_syntax(data, term):
    with pytest.raises(ValueError) as caught:
        fr.ols(f"y ~ {term}", data)
    assert "backtick" not in str(caught.value)


@pytest.mark.parametrize("name", ["CO(GT)", "wind speed", "rh%", "2m", "pm-10", "a/b", "T [C]"])
def test_backticks_are_advised_for_a_name_that_needs_them(data, name):
    data = data.rename(columns={"z": name})
    with pytest.raises(ValueError, match="backticks"):
        fr.ols(f"y ~ {name}", data)
    assert fr.ols(f"y ~ `{name}`", data).terms[1] == name


def test_a_value_with_digits_is_not_to_be_listed_as_missing(data):
    with pytest.raises(ValueError, match="'<0.5'") as caught:
        fr.ols("y ~ a", data.assign(a=data.a.map(repr).mask(data.index == 3, "<0.5")))
    assert "na_values" not in str(caught.value)
