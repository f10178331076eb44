"""`params["x"]`, in an array that is otherwise a plain one."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr


def simulated():
    rng = np.random.default_rng(0)
    return {name: rng.normal(size=60) for name in "yab"} | {"g": np.arange(60) % 3}


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("member", ["params", "bse", "tvalues", "pvalues", "vif"])
def test_names_pick_along_the_last_axis(member, by):
    named = getattr(fr.ols("y ~ a + b", simulated(), by=by), member)
    plain = np.asarray(named)
    assert_array_equal(named["b"], plain[..., 2], strict=True)
    assert_array_equal(named[..., "a"], plain[..., 1], strict=True)
    assert_array_equal(named[["b", "Intercept"]], plain[..., [2, 0]], strict=True)
    assert named[1, "b"] == plain[1, 2] if by else type(named["b"]) is np.float64


@pytest.mark.parametrize("by", [None, "g"])
def test_names_pick_limits_covariances_and_sums(by):
    data = pd.DataFrame(simulated())
    fit = fr.ols("y ~ a + b", data, by=by)
    rows = data[data.g == 1] if by else data
    group = (1,) if by else ()
    want = smf.ols("y ~ a + b", rows).fit()
    limits = want.conf_int()
    covariance = want.cov_params()
    pair = ["b", "Intercept"]
    centred = rows.cov() * (len(rows) - 1)
    for got, expected in [
        (fit.conf_int()["b"][group], limits.loc["b"]),
        (fit.conf_int()["b", 0][group], limits.loc["b", 0]),
        (fit.conf_int()[*group, pair, 1], limits.loc[pair, 1]),
        (fit.conf_int()[..., pd.Index(pair), :][group], limits.loc[pair]),
        (fit.cov_params()["a"][group], covariance["a"]),
        (fit.cov_params()["a", "b"][group], covariance.loc["a", "b"]),
        (fit.cov_params()[pair, np.array(pair)][group], covariance.loc[pair, pair]),
        (fit.cov_params()[*group, 1, pair], covariance.loc["a", pair]),
        (fit.sums.mean_x["b"][group], rows.b.mean()),
        (fit.sums.sxx["a", "b"][group], centred.loc["a", "b"]),
        (fit.sums.sxy[["b", "a"]][group], centred.y[["b", "a"]]),
        (fr.sums("y ~ 0 + a + b", rows).mean_x["a"], rows.a.mean()),
    ]:
        assert np.shape(got) == np.shape(expected)
        assert_allclose(got, expected)


def test_keys_that_do_not_fit_the_axes():
    fit = fr.ols("y ~ a + b", simulated())
    for values, key in [(fit.params, ("a", "b")), (fit.params, (0, ["a"])), (fit.conf_int(), ("a", "lower"))]:
        with pytest.raises(IndexError, match="put several terms in a list"):
            values[key]
    with pytest.raises(IndexError, match="cannot be sliced"):
        fit.params["a":"b"]
    with pytest.raises(KeyError, match="no entry for the intercept"):
        fit.sums.sxy["Intercept"]


def test_mistakes():
    params = fr.ols("y ~ a + b", simulated(), by="g").params
    with pytest.raises(KeyError, match="'Intercept'"):
        params["const"]
    with pytest.raises(AttributeError, match="fit.terms"):
        _ = params.index
    with pytest.raises(IndexError, match="pick first"):
        params.T["a"]


def test_it_is_otherwise_plain():
    params = fr.ols("y ~ a + b", simulated(), by="g").params
    plain = np.asarray(params)
    assert (repr(params), str(params), pickle.dumps(params)) == (repr(plain), str(plain), pickle.dumps(plain))
    for made in (2 * params, np.abs(params), params @ params, params[0], params.sum(0), next(iter(params))):
        assert type(made) is np.ndarray
    assert type(params.max()) is np.float64
    for same in (copy.deepcopy(params), pd.DataFrame(params), pl.DataFrame(params, orient="row")):
        assert_array_equal(same, plain)
    assert_allclose(fr.ols(params, np.arange(3.0)).params, np.polyfit(np.arange(3), plain, 1).T[:, ::-1])


def test_it_does_not_keep_the_rows_alive():
    data = simulated()
    rows = weakref.ref(data["y"])
    params = fr.ols("y ~ a", data).params
    del data
    gc.collect()
    assert rows() is None and params["a"] == params[1]
