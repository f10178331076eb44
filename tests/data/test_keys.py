import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import close, same

import fastreg as fr
from fastreg.engine.text import dictionary_encoded

ROWS = 300_000  # several tasks
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(2, ROWS))
ORDERS = {
    "sorted": np.arange(ROWS) // 700,
    "clustered": RANDOM.permutation(429)[np.arange(ROWS) // 700],
    "in runs": np.arange(ROWS) // 50 % 97,
    "interleaved": np.arange(ROWS) % 401,
    "shuffled": RANDOM.integers(0, 500, ROWS),
    "one giant": np.where(RANDOM.random(ROWS) < 0.8, 3, RANDOM.integers(0, 500, ROWS)),
    "tiny": RANDOM.integers(0, 60_000, ROWS),
    "late outlier": np.append(RANDOM.integers(5, 500, ROWS - 2), [0, 900]),
}
SPELLINGS = {
    "int": lambda codes: codes,
    "negative int32": lambda codes: (3 * codes - 500).astype("i4"),
    "sparse": lambda codes: (codes - 30_000) * 2**47,
    "uint64": lambda codes: codes.astype("u8") + 2**63,
    "float": lambda codes: codes / 4,
    "date": lambda codes: codes.astype("M8[D]"),
    "text": lambda codes: pl.Series(codes).cast(pl.String).str.zfill(6),
    "category": lambda codes: pd.Categorical(codes, np.arange(codes.max() + 5)[::-1]),
    "pair": lambda codes: [codes // 20, codes % 20],
}


def slopes_by_numpy(codes):
    codes = np.unique(codes, return_inverse=True)[1]
    x = X - (np.bincount(codes, X) / np.bincount(codes))[codes]
    with np.errstate(invalid="ignore"):
        return np.bincount(codes, x * Y) / np.bincount(codes, x * x)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("order", ORDERS)
def test_groups_ascend_and_get_their_own_rows(order, spelling):
    fit = fr.ols(Y, X, by=SPELLINGS[spelling](ORDERS[order]))
    close(fit.params[:, 1], slopes_by_numpy(ORDERS[order]), 1e-6, 1e-12)
    assert (fit.nobs == np.unique(ORDERS[order], return_counts=True)[1]).all()


@pytest.mark.parametrize(
    "keys", [["b", None, "a"], [2.0, np.nan, -0.0], pd.array([2**60 + 1, None, 2**60], "Int64")]
)
def test_a_null_key_is_the_last_group(keys):
    fit = fr.ols("y ~ x", {"y": Y[:30], "x": X[:30], "k": pd.Series(keys).repeat(10).array}, by="k")
    assert list(fit.groups) == [keys[2], keys[0], None]
    same(fit[None], fr.ols(Y[10:20], X[10:20]))
    assert fit.glance().k[1] == keys[0]


def test_several_keys(data):
    fit = fr.ols("y ~ a", data.assign(half=data.c // 6), by=["g", "half"])
    assert list(fit.groups[:3]) == [("s0", 0), ("s0", 1), ("s1", 0)]
    same(fit["s3", 1], fr.ols("y ~ a", data[(data.g == "s3") & (data.c >= 6)]))


def test_an_ordered_category_ascends_in_its_own_order():
    keys = pd.Categorical(["low", "high", "mid"] * 5, ["low", "mid", "high"], ordered=True)
    assert list(fr.ols(Y[:15], X[:15], by=keys).groups) == ["low", "mid", "high"]


def test_an_unknown_label_is_named(data):
    with pytest.raises(KeyError, match="did you mean 's1'"):
        fr.ols("y ~ a", data, by="g")["S1"]


def test_no_rows(data):
    fit = fr.ols("y ~ a", data[:0], by="g")
    assert fit.params.shape == (0, 2) and len(fit.tidy()) == len(fit.augment()) == len(fit.diagnose()) == 0
    assert fr.ols("y ~ a", data[:0], by="g", cov_type="cluster", cluster="c").bse.shape == (0, 2)
    assert fr.rolling("y ~ a", data[:0], window=5, cov_type="HC1").predict().shape == (0,)
    assert np.isnan(fit.predict(data)).all()


@pytest.mark.usefixtures("tiny_thresholds")
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
def test_texts_that_differ_in_one_byte_get_their_own_codes(kind):
    same = ["\0" * length for length in range(42)]
    texts = same + [text[:place] + "a" + text[place + 1 :] for text in same for place in range(len(text))]
    rows = [texts[place] for place in np.random.default_rng(0).integers(0, len(texts), 9000)] + ["a"]
    encoded = dictionary_encoded(pa.array(rows, kind)[3:])
    labels = encoded.dictionary.to_pylist()
    assert labels == list(dict.fromkeys(rows[3:]))
    assert [labels[code] for code in encoded.indices.to_pylist()] == rows[3:]


@pytest.mark.parametrize("gap", [None, np.nan, pd.NaT])
@pytest.mark.parametrize(
    ("early", "late"),
    [
        (np.datetime64("2024-01-01"), np.datetime64("2024-01-02")),
        (np.datetime64("2024-01-01"), np.datetime64("2024-01-01T03")),
        (np.timedelta64(2, "h"), np.timedelta64(1, "D")),
    ],
)
def test_a_list_of_numpy_times_may_have_gaps(early, late, gap):
    fit = fr.ols(Y[:30], X[:30], by=[late, gap, early] * 10)
    for place, first in enumerate([2, 0, 1]):
        same(fit, fr.ols(Y[first:30:3], X[first:30:3]), at=place)


@pytest.mark.parametrize(
    "keys",
    [np.array(["a\0b", "a\0c", "a"] * 5), np.array([b"a\0b", b"a\0c", b"a"] * 5), [b"a", b"a\0", None] * 5],
)
def test_keys_that_differ_after_a_nul_stay_apart(keys):
    assert fr.ols(Y[:15], X[:15], by=keys).nobs.tolist() == [5, 5, 5]


def test_keys_that_are_no_text_are_named():
    with pytest.raises(ValueError, match="'group' holds bytes"):
        fr.ols(Y[:2], X[:2], by=np.array([b"\xff", b"a"]))
