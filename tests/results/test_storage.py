import json
import os
import pickle
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from fixtures.saved_models import VERSIONS
from support import close, fleet, same

import fastreg as fr
from fastreg.results import archive, storage

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODELS = {
    "formula": lambda data: fr.ols("y + z ~ poly(a, 2) + C(c) + t", data, by="g", weights="w", time_unit="h"),
    "robust": lambda data: fr.ols("y ~ a", data, by=["g", "c"], cov_type="HAC", maxlags=2),
    "arrays": lambda data: fr.ols(data.y, data[["a", "b"]], intercept=False),
    "selected": lambda data: fr.ols("y + z ~ scale(a)", data, by="g")["s1"]["z"],
    "rolling": lambda data: fr.rolling("y ~ a", data, window="3D", on="t", by="g", min_nobs=5),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_comes_back_whole(data, name, tmp_path):
    fit = MODELS[name](data)
    fit.save(tmp_path / "model.fastreg")
    for copy in (fr.load(tmp_path / "model.fastreg"), pickle.loads(pickle.dumps(fit))):
        same(copy, fit, 1e-15)
        assert copy.tidy().equals(fit.tidy()) and copy.glance().equals(fit.glance())
        close(copy.predict_interval(data), fit.predict_interval(data), 0)
        assert "Formula" in copy.summary()
        with pytest.raises(ValueError, match="none of its rows"):
            _ = copy.resid


def test_size_does_not_grow_with_the_rows():
    small, large = (len(pickle.dumps(fr.ols("y ~ a + b", fleet(rows), by="g"))) for rows in (100, 50_000))
    assert large < small + 100 < 10_000


def test_version_1_files_open():
    """Saved from `y ~ x + f` by `g`. In group p, y = 1 + 2x + 3[f = b] ± 1; in q it is twice that."""
    accumulator = fr.load(FIXTURES / "version_1/accumulator.fastreg")
    for fit in (fr.load(FIXTURES / "version_1/fit.fastreg"), accumulator.fit()):
        close(fit.params, [[1, 2, 3], [2, 4, 6]], 1e-14)
        close(fit.sums.sse, [8, 32], 1e-14)
        close(fit.predict({"g": ["q"], "x": [10], "f": ["b"]}), [48], 1e-14)
    assert accumulator.update({"g": ["r"], "x": [1], "f": ["a"], "y": [1]}).fit().nobs.tolist() == [8, 8, 1]


def test_merging_with_version_1_keeps_a_fill_value_in_sight():
    """Saved from `y ~ I(a^2)` on clean rows. That version kept no range of `a`."""
    old = fr.load(FIXTURES / "version_1/squares.fastreg")
    new = fr.Accumulator("y ~ I(a^2)").update({"a": np.r_[-999.0, 1:30], "y": np.arange(30.0)})
    assert (new + old).fit().status == (old + new).fit().status == fr.Status.FILL_VALUE


@pytest.mark.parametrize(
    "version, name", [(number, name) for number in VERSIONS for name in VERSIONS[number][0]]
)
def test_every_kind_of_saved_fit_opens_whole(version, name):
    make, new = VERSIONS[version][0][name]
    old, want = fr.load(FIXTURES / f"version_{version}/{name}.fastreg"), make()
    for fit in (old, pickle.loads(pickle.dumps(old))):
        same(fit, want, 1e-11)
        assert (fit.terms, fit.cov_type, repr(fit)) == (want.terms, want.cov_type, repr(want))
        close(fit.n_dropped, want.n_dropped)
        close(fit.predict(new), want.predict(new), 1e-9)
        if name != "effects":
            close(fit.predict_interval(new), want.predict_interval(new), 1e-9)
        assert fit.to_xarray().coords.equals(want.to_xarray().coords)


@pytest.mark.parametrize(
    "version, name", [(number, name) for number in VERSIONS for name in VERSIONS[number][1]]
)
def test_a_saved_accumulator_resumes_and_merges(version, name):
    start, chunk = VERSIONS[version][1][name]
    want = start().update(*chunk(slice(None))).fit()
    old, unused = (
        fr.load(FIXTURES / f"version_{version}/{name}{state}.fastreg") for state in ("", "-unused")
    )
    same((old + start().update(*chunk(slice(70, None)))).fit(), want)
    same(old.update(*chunk(slice(70, None))).fit(), want)
    same(unused.update(*chunk(slice(None))).fit(), want)


def test_a_feature_of_a_later_release_is_named(data, tmp_path):
    packed = storage.pack_fit(fr.ols("y ~ a", data)._result)
    archive.write(tmp_path / "model", packed._replace(header=packed.header | {"features": ["splines"]}))
    with pytest.raises(ValueError, match="'splines'.*upgrade"):
        fr.load(tmp_path / "model")


def test_any_damage_is_refused(tmp_path):
    whole, path, generator = (
        (FIXTURES / "version_1/fit.fastreg").read_bytes(),
        tmp_path / "damaged",
        random.Random(0),
    )
    places = generator.sample(range(len(whole)), 400)
    flipped = [
        whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :] for place in places
    ]
    for content in [b"", whole + b"\n", pickle.dumps(1), *flipped, *(whole[:place] for place in places[:50])]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            fr.load(path)


def test_contents_that_do_not_fit_together_are_refused(data, tmp_path):
    packed = storage.pack_fit(fr.ols("y ~ a", data, by="g")._result)
    for name in packed.arrays:
        archive.write(
            tmp_path / "model", packed._replace(arrays=packed.arrays | {name: packed.arrays[name][:-9]})
        )
        with pytest.raises(ValueError, match="damaged"):
            fr.load(tmp_path / "model")


def test_a_newer_version_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "future", "w") as archive:
        archive.writestr("header.json", json.dumps({"format": "fastreg", "version": 3}))
    with pytest.raises(ValueError, match="version 3.*upgrade"):
        fr.load(tmp_path / "future")


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_process_killed_while_saving_leaves_the_old_file(tmp_path):
    fr.ols(np.arange(5.0) ** 2, np.arange(5.0)).save(tmp_path / "model")
    script = (
        "import os, numpy as np, fastreg as fr; fit = fr.load('model'); write = np.lib.format.write_array;"
        "np.lib.format.write_array = lambda *a, **k: (write(*a, **k), os.kill(os.getpid(), 9)); "
        "fit.save('model')"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -9
    close(fr.load(tmp_path / "model").params, [-2, 4])
