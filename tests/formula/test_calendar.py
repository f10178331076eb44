"""Calendar parts, and the formula's side of fixed effects."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from support import close, same

import fastreg as fr
from fastreg.data.libraries import as_frame
from fastreg.formula.binding import Options, bind
from fastreg.formula.chunk import fitting_chunk
from fastreg.formula.learning import learn

RNG = np.random.default_rng(0)
TIMES = pd.date_range("2023-10-20", periods=900, freq="199min", tz="Europe/Berlin")
DATA = pd.DataFrame({"t": TIMES, "x": RNG.normal(size=900), "y": RNG.normal(size=900)})


def parts_of(times):
    local = pd.Series(times).dt.tz_localize(None).dt
    return {"hour": local.hour, "weekday": local.day_of_week, "month": local.month, "year": local.year}


def spelled_out(data):
    return data.assign(**parts_of(data.t), date=data.t.dt.tz_localize(None).dt.floor("D"))


@pytest.mark.parametrize("zone", [None, "UTC", "+05:45", "America/St_Johns", "Australia/Lord_Howe"])
@pytest.mark.parametrize(("start", "days"), [(-400, 800), (13000, 400), (30000, 400), (-20000, 60000)])
def test_parts_are_those_of_pandas(zone, start, days):
    seconds = (RNG.uniform(start, start + days, 20_000) * 86400).astype("M8[s]")
    times = pd.Series(seconds.astype("M8[ns]")).mask(np.arange(20_000) == 7)
    times = times.dt.tz_localize("UTC").dt.tz_convert(zone)
    frame, want = as_frame(pd.DataFrame({"t": times})), spelled_out(pd.DataFrame({"t": times}))
    for part in ("hour", "weekday", "month", "year"):
        np.testing.assert_array_equal(frame[f"{part}(t)"].block().floats(), want[part])
    np.testing.assert_array_equal(frame["date(t)"].times(), want.date)


@pytest.mark.parametrize("form", ["pandas", "polars", "dict", "index", "dask", "parquet", "csv", "text"])
def test_parts_are_terms_and_keys_on_every_input(form, tmp_path):
    data = DATA if form in ("csv", "parquet") else DATA.assign(t=DATA.t.mask(DATA.index == 5))
    data = data.assign(t=data.t.dt.tz_localize(None)) if form in ("csv", "text") else data
    data.to_parquet(tmp_path / "parquet.parquet")
    data.to_csv(tmp_path / "csv.csv", index=False)
    given = {
        "pandas": data,
        "polars": pl.from_pandas(data).lazy(),
        "dict": dict(data),
        "index": data.set_index("t"),
        "dask": dd.from_pandas(data, npartitions=3),
        "text": data.astype({"t": "str"}),
    }.get(form, tmp_path / f"{form}.{form}")
    fit = fr.ols(
        "y ~ x * C(weekday(t)) + sin(hour(t))", given, by="year(t)", cov_type="cluster", cluster="date(t)"
    )
    want = fr.ols(
        "y ~ x * C(weekday) + sin(hour)", spelled_out(data), by="year", cov_type="cluster", cluster="date"
    )
    same(fit, want)
    assert fit.terms[2] == "C(weekday(t))[T.1]"
    close(fit.predict(given), want.fittedvalues, atol=1e-13)


def test_a_date_alone_is_a_factor():
    same(fr.ols("y ~ date(t)", DATA[:90]), fr.ols("y ~ C(date)", spelled_out(DATA[:90])))


def test_a_column_of_that_name_wins(tmp_path):
    data = DATA.rename(columns={"x": "hour(t)"}).drop(columns="t")
    data.to_csv(tmp_path / "a.csv")
    for given in (data, data.assign(t=TIMES), tmp_path / "a.csv"):
        same(fr.ols("y ~ hour(t)", given), fr.ols("y ~ x", DATA))


def test_the_models_zone_counts(tmp_path):
    elsewhere = DATA.assign(t=DATA.t.dt.tz_convert("Asia/Tokyo"))
    fit = fr.ols("y ~ C(hour(t))", DATA)
    fit.save(tmp_path / "m")
    close(fr.load(tmp_path / "m").predict(elsewhere), fit.fittedvalues)
    same(fr.Accumulator("y ~ C(hour(t))").update(DATA[:5]).update(elsewhere[5:]).fit(), fit)
    with pytest.raises(TypeError, match="time zone"):
        fit.predict(DATA.assign(t=DATA.t.dt.tz_localize(None)))
    with pytest.raises(ValueError, match="zone of 't'"):
        sum(fr.Accumulator("y ~ hour(t)").update(each) for each in (DATA, elsewhere))
    with pytest.raises(TypeError, match="needs timestamps"):
        fr.ols("y ~ hour(x)", DATA)


def test_parts_of_a_cubes_time():
    cube = xr.DataArray(np.outer(DATA.y, [1, 2]), {"t": TIMES}, ["t", "cell"])
    fit, want = fr.ols(cube, "hour(t)", by="month(t)"), fr.ols("y ~ hour", spelled_out(DATA), by="month")
    close(fit.params[:, 0], want.params)
    close(fit.predict({"t": TIMES.tz_convert("UTC")})[:, 0], want.fittedvalues)


def test_effects_stand_in_for_the_intercept():
    data = DATA.assign(a=np.arange(900) % 3, b=[None, *"pq" * 449, "p"], f=["gone", *"uvw" * 299, "u", "v"])
    model, source, _ = bind("y ~ . | date(t) + a:b + b:a", data, Options(cluster=["a", "date(t)"]))
    model = learn(model, source)
    assert (model.effects, model.terms) == ([("date(t)",), ("a", "b")], ["x", "f[T.v]", "f[T.w]"])
    chunk = fitting_chunk(model, source.sample())
    assert [each.count for _, each in (*chunk.effects, *chunk.clusters)] == [125, 7, 3, 125]
    assert np.flatnonzero(chunk.design.weights.missing()).tolist() == [0]
    assert chunk.take(np.array([899])).effects[0][1].codes.tolist() == [124]
    assert bind("y ~ 1 | a", data, Options())[0].terms == []


@pytest.mark.parametrize(
    "right", ["| a", "x |", "x | a | b", "x + (1 | a)", "x | a * b", "x | log(a)", "x | -a"]
)
def test_effects_are_keys_after_one_bar(right):
    with pytest.raises(ValueError, match="fixed effects come last"):
        fr.ols(f"y ~ {right}", DATA)
