"""A second pass notices changed rows, and nothing else."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from routes import STREAMED
from support import close, same

import fastreg as fr
from fastreg.engine.states import States


@pytest.mark.parametrize("source", STREAMED)
def test_a_level_with_no_usable_row_is_no_change(data, source, tmp_path):
    data = data.assign(y=data.y.mask(data.g == "s3"))
    fit, want = (
        fr.ols("y ~ a + g", each, cov_type="HC3") for each in (STREAMED[source](data, tmp_path), data)
    )
    same(fit, want, 1e-9)
    close(fit.resid, want.resid, 1e-8)


def test_a_level_in_rows_without_a_cluster_gets_no_term(data):
    fit = fr.ols("y ~ g", data.assign(c=data.c.mask(data.g == "s0")), cov_type="cluster", cluster="c")
    assert fit.terms[1] == "g[T.s2]" and fit.status == 0


def test_workers_of_other_processors_are_no_change(data, monkeypatch):
    fit, of = fr.ols("y ~ log(a)", dd.from_pandas(data, 3), by="g"), States.of

    def with_another_digest(*arguments):
        states = of(*arguments)
        states.digest += 1
        return states

    want = fr.ols("y ~ log(a)", data, by="g").resid
    monkeypatch.setattr(States, "of", with_another_digest)
    close(fit.resid, want, 1e-8)


@pytest.mark.parametrize("column", ["a", "g"])
def test_a_dask_frame_that_comes_out_differently(data, column):
    changed = []

    def part(frame):
        return frame.assign(**{column: frame[column].to_numpy()[::-1]}) if changed else frame

    fit = fr.ols("y ~ a", dd.from_pandas(data, 3).map_partitions(part), by="g")
    changed.append(True)
    with pytest.raises(ValueError, match="changed"):
        _ = fit.resid


@pytest.mark.parametrize("rows", [100, 100_000])
@pytest.mark.parametrize("resized", ["y", "x", "on"])
@pytest.mark.parametrize("size", [3, 5_000_000])
def test_a_resized_input_is_noticed_before_it_is_read(rows, resized, size):
    given = {name: np.sin(np.arange(rows) * step) for name, step in (("y", 1), ("x", 2), ("on", 3))}
    options = given if resized == "on" else {"y": given["y"], "x": given["x"]}
    fits = [fr.ols(**options), fr.ols(**options, by=np.arange(rows) % 2)[0]]
    given[resized].resize(size, refcheck=False)
    for fit in fits:
        with pytest.raises(ValueError, match="changed"):
            fit.diagnose()


def test_replacing_a_frames_column_is_no_change():
    data = pd.DataFrame({"x": np.arange(9.0), "y": np.arange(9.0) ** 2})
    fit = fr.ols("y ~ x", data)
    want = fit.resid
    data["y"] = 0.0
    close(fit.resid, want, 0)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("responses", [1, 9, 70])
def test_a_changed_response_is_noticed_in_any_group(responses, weighted):
    rng = np.random.default_rng(0)
    y, x = rng.normal(size=(90, responses)), rng.normal(size=90)
    weights = rng.uniform(1, 2, 90) if weighted else None
    for row in (0, 45, 89):
        fit = fr.ols(y, x, by=np.arange(90) // 30, weights=weights)
        y[row, -1] += 1
        with pytest.raises(ValueError, match="changed"):
            _ = fit.resid


@pytest.mark.parametrize("responses", [(), (10,)])
@pytest.mark.parametrize("reshaped", ["y", "x", "weights"])
@pytest.mark.parametrize("options", [{"na_values": []}, {"cov_type": "HC1", "by": np.arange(60) % 2}])
def test_an_array_that_is_reshaped_in_place_keeps_its_rows(responses, reshaped, options):
    random = np.random.default_rng(0)
    arrays = {"y": random.normal(size=(60, *responses)), "x": random.normal(size=(60, 2))}
    arrays["weights"] = random.uniform(1, 2, 60)
    want = fr.ols(**arrays, **options).resid
    fit = fr.ols(**arrays, **options)
    arrays[reshaped].shape = (2, -1)
    np.testing.assert_array_equal(fit.resid, want)


@pytest.mark.parametrize("responses", [(), (10,)])
@pytest.mark.parametrize("changed", ["y", "time", "own"])
def test_a_change_in_digits_that_float64_lacks_is_noticed(responses, changed):
    random = np.random.default_rng(0)
    arrays = {name: random.integers(0, 20, (50, *responses)) + 2**60 for name in ("y", "own")}
    arrays["time"] = np.datetime64("2026-01-01", "ns") + np.arange(50) * 1024
    x = {"time": arrays["time"], "own": arrays["own"]} if changed == "own" else arrays["time"]
    fit = fr.ols(arrays["y"], x)
    arrays[changed][7] += 1
    with pytest.raises(ValueError, match="changed"):
        fit.augment()
