"""Accumulators, files and Dask give the in-memory answer."""

import os
import pickle
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from support import close, fleet, same

import fastreg as fr
from fastreg.engine import state_arrays

FORMULA = "y + z ~ a + t"


def accumulate(*chunks, formula=FORMULA, **options):
    accumulator = fr.Accumulator(formula, **{"by": "g", "weights": "w"} | options)
    for chunk in chunks:
        accumulator.update(chunk)
    return accumulator


@given(st.lists(st.integers(0, 600), max_size=6), st.integers(0, 6))
def test_chunks_and_merges_do_not_matter(cuts, split):
    data, bounds = fleet().sort_values("g", ascending=False), [0, *sorted(cuts), 600]
    chunks = [data[start:end] for start, end in zip(bounds, bounds[1:], strict=False)]
    left, right = accumulate(*chunks[:split]), accumulate(*map(pl.from_pandas, chunks[split:]))
    fit, want = (right + pickle.loads(pickle.dumps(left))).fit(), fr.ols(FORMULA, data, by="g", weights="w")
    same(fit, want)
    assert list(fit.groups) == list(want.groups) and (fit.n_dropped == want.n_dropped).all()


def test_fits_and_merges_leave_the_accumulator_alone(data):
    accumulator = accumulate(data)
    before = accumulator.fit()
    assert (sum([accumulator] * 3).update(data).fit().nobs == 4 * before.nobs).all()
    same(accumulator.fit(), before, 0)
    accumulator.update(data)
    close(before.cov_params(), accumulate(data).fit().cov_params(), 0)


def test_a_failed_or_interrupted_update_changes_nothing(data, monkeypatch):
    accumulator, more = accumulate(data), data.assign(g=data.g.replace("s0", "new"))
    for bad in (more.drop(columns="a"), more.assign(w=-1), more.assign(t=1.0), more.assign(g=more.t)):
        with pytest.raises((ValueError, TypeError)):
            accumulator.update(bad)
    real = state_arrays.merge

    def interrupted(*arguments):
        real(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(state_arrays, "merge", interrupted)
    for chunk in (more, data):
        with pytest.raises(KeyboardInterrupt):
            accumulator.update(chunk)
    monkeypatch.undo()
    same(accumulator.update(more).fit(), accumulate(data, more).fit(), 0)


def test_declared_levels_give_the_in_memory_terms(data):
    data = data.assign(f=pd.Categorical(np.where(data.b > 0, "up", "down"), ["never", "up", "down"]))
    formula = "y ~ a * f + C(c)"
    fit = accumulate(data[:2], data[2:], formula=formula, levels={"c": range(20)}).fit()
    want = fr.ols(formula, data, by="g", weights="w")
    same(fit, want)
    assert fit.terms == want.terms


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda data: fr.Accumulator("y ~ poly(a, 2)"), r"poly\(a, 2\) depends on all the rows"),
        (lambda data: accumulate(data, formula="y ~ C(c)"), "levels="),
        (lambda data: accumulate(data, formula="y ~ C(c)", levels={"c": [0, 1]}), "not declared"),
        (lambda data: accumulate(data) + accumulate(data, formula="y ~ b"), "formula"),
        (lambda data: accumulate(data) + accumulate(data, by="c"), "by"),
        (lambda data: accumulate(data) + accumulate(data, time_unit="h"), "time_unit"),
        (lambda data: fr.Accumulator().update(data.y, data.a).update(data.y, data[["a", "b"]]), "terms"),
        (lambda data: fr.Accumulator().fit(), "no update"),
    ],
)
def test_refusals(data, call, words):
    with pytest.raises(ValueError, match=words):
        call(data)


def test_key_types_may_widen(data):
    chunks = [data[:9].assign(c=None), data[9:300], data[300:].assign(c=data.c[300:] / 2)]
    fit = accumulate(*chunks, by="c").fit()
    same(fit, fr.ols(FORMULA, pd.concat(chunks).astype({"c": float}), by="c", weights="w"))


@pytest.fixture(params=["csv", "parquet", "dask"])
def source(request, data, tmp_path):
    if request.param == "dask":
        parts = dd.from_pandas(pd.concat([data, data.assign(w=-1.0)], ignore_index=True), npartitions=19)
        return parts[parts.w > 0]
    for number, start in enumerate(range(0, 600, 170)):
        part = data[start : start + 170]
        getattr(part[part.columns[:: (-1) ** number]], f"to_{request.param}")(
            tmp_path / f"{number}.{request.param}", index=False
        )
    return str(tmp_path / f"*.{request.param}")


@pytest.mark.parametrize("formula", [FORMULA, "y ~ poly(a, 2) + scale(log(a)):b + C(c)", "y ~ a + c"])
def test_sources_that_are_read_in_chunks(data, source, formula):
    fit, want = (fr.ols(formula, each, by="g", weights="w") for each in (source, data))
    same(fit, want, 1e-9)
    assert fit.terms == want.terms
    close(fit.resid, want.resid, atol=1e-10)
    close(fit["s2"].resid, want["s2"].resid, atol=1e-10)
    close(want.predict(source), want.predict(data))
    close(fit.diagnose().iloc[:, -11:], want.diagnose().iloc[:, -11:], 1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HC3"},
        {"cov_type": "AR1"},
        {"cov_type": "HAC", "maxlags": 40},
        {"cov_type": "cluster", "cluster": "c"},
    ],
)
def test_robust_errors_reach_across_chunks(data, source, options):
    close(fr.ols(FORMULA, source, by="g", **options).bse, fr.ols(FORMULA, data, by="g", **options).bse)


def test_an_accumulator_and_rolling_take_sources(data, source):
    same(accumulate(source, by="c").fit(), fr.ols(FORMULA, data, by="c", weights="w"))
    same(*(fr.rolling("y ~ a", each, window="2D", on="t", by="c") for each in (source, data)))


def test_keys_from_text(data, tmp_path):
    data.assign(k=np.where(data.c < 6, "007", "7")).to_csv(tmp_path / "in.csv", index=False)
    assert list(fr.ols("y ~ a", tmp_path / "in.csv", by="k").groups) == ["007", "7"]
    assert list(fr.ols("y ~ a", tmp_path / "in.csv", by="c").groups) == list(range(12))


def test_a_changed_or_missing_file_is_refused(data, tmp_path):
    path = tmp_path / "in.csv"
    data.to_csv(path, index=False)
    fit, stat = fr.ols("y ~ a", path), path.stat()
    data[::-1].to_csv(path, index=False)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    with pytest.raises(ValueError, match="changed"):
        fit.augment()
    path.unlink()
    with pytest.raises(FileNotFoundError):
        fit.augment()


def test_dask_arrays(data):
    y, x = data[["y", "z", "w"]].to_numpy(), data[["a", "b"]].to_numpy()
    fit = fr.ols(
        da.from_array(y, (70, 2)),
        da.from_array(x, (250, 1)),
        by=data.g,
        weights=da.from_array(y[:, 2]),
        cov_type="HC1",
    )
    want = fr.ols(y, x, by=data.g, weights=y[:, 2], cov_type="HC1")
    same(fit, want)
    close(fit.resid, want.resid, atol=1e-10)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker(data, tmp_path):
    def die_once(part, marker):
        if part.index[0] >= 300 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return part

    want, parts = fr.ols(FORMULA, data, by="g"), dd.from_pandas(data, npartitions=12)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster),
    ):
        fit = fr.ols(FORMULA, parts.map_partitions(die_once, tmp_path / "died", meta=parts._meta), by="g")
        same(fit, want)
        close(fit.resid, want.resid, atol=1e-10)
        same(fr.ols(da.from_array(data.y.to_numpy(), 90), data.a), fr.ols(data.y, data.a))
    assert (tmp_path / "died").exists()


def test_keys_that_only_look_like_numbers(data, tmp_path):
    for name, key in enumerate(["1.1", "1.10", "A"]):
        data.assign(g=key).to_csv(tmp_path / f"{name}.csv", index=False)
    assert list(accumulate(*sorted(tmp_path.glob("*.csv"))).fit().groups) == ["1.1", "1.10", "A"]
    data.assign(g=data.c.astype(str)).to_parquet(tmp_path / "typed.parquet")
    assert list(fr.ols("y ~ a", tmp_path / "typed.parquet", by="g").groups[:3]) == ["0", "1", "10"]


def test_keys_from_a_file_match_a_frames_dates(data, tmp_path):
    data = data.assign(day=data.t.dt.floor("5D"), up=data.b > 0)
    data.to_csv(tmp_path / "in.csv", index=False)
    fit = fr.ols("z ~ a", tmp_path / "in.csv", by=["day", "up"])
    close(fit.predict(data), fit.fittedvalues)


def test_a_model_remembers_which_values_mean_missing(data, tmp_path):
    data.assign(a=data.a.mask(data.index == 2, -200)).to_csv(tmp_path / "in.csv", index=False)
    fr.ols("y ~ a", fr.scan(tmp_path / "in.csv", na_values=[-200])).save(tmp_path / "model")
    assert np.flatnonzero(np.isnan(fr.load(tmp_path / "model").predict(tmp_path / "in.csv"))).tolist() == [2]


def test_a_blank_first_chunk_settles_no_types(data):
    blank, formula = data[:5].assign(t=np.nan, g=None), "y ~ t + g"
    fit = accumulate(blank, data, formula=formula, by=None, levels={"g": sorted(set(data.g))}).fit()
    same(fit, fr.ols(formula, data, weights="w"))


def test_dask_columns(data):
    parts = dd.from_pandas(data, 3)
    same(fr.ols(parts.y, parts[["a", "t"]], by=parts.g), fr.ols("y ~ a + t", data, by="g"))
