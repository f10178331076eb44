"""What users of statsmodels and polars expect to work."""

from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastreg as fr


def simulated():
    rng = np.random.default_rng(0)
    return {"y": rng.normal(size=60), "x": rng.normal(size=60), "g": np.arange(60) % 3}


@pytest.mark.parametrize("function", [fr.ols, fr.rlm, partial(fr.rolling, window=9)])
def test_formula_as_a_keyword(function):
    data = simulated()
    assert_array_equal(function(formula="y ~ x", data=data).params, function("y ~ x", data).params)
    with pytest.raises(TypeError, match="give the rows as data="):
        function(data, formula="y ~ x")
    with pytest.raises(TypeError, match="give a formula"):
        function(data=data)
    with pytest.raises(TypeError, match="must be text"):
        function(formula=data["y"], data=data["x"])


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table])
def test_tables_have_nulls_for_what_is_missing(library):
    data = simulated()
    data["y"][data["g"] == 1] = np.nan
    fit = fr.ols("y ~ x", library(data), by="g")
    tables = [fit.tidy(), fit.coef(), fit.glance(), fit.augment(), fit.anova(), fit.t_test("x").tidy()]
    for table in map(pl.DataFrame, [*tables, fr.cor(library(data), by="g")]):
        numbers = table.select(pl.col(pl.Float64))
        assert sum(numbers.null_count().row(0)) and not any(column.is_nan().any() for column in numbers)
    assert pl.DataFrame(fit.glance()).filter(pl.col("rsquared") > -1)["g"].to_list() == [0, 2]
    assert_array_equal(np.asarray(fit.coef()["x"]), fit.params[:, 1])


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda data: fr.ols("y ~ x", data).fit(), "needs no .fit"),
        (lambda data: fr.ols(data, "y ~ x"), "formula comes first"),
        (lambda data: fr.ols("cbind(y, g) ~ x", data), "for several responses"),
        (lambda data: fr.cor(data["x"], data["y"]), "cor_test"),
    ],
)
def test_habits_from_elsewhere_get_advice(mistake, advice):
    with pytest.raises((AttributeError, TypeError, ValueError), match=advice):
        mistake(simulated())


def test_a_level_given_as_alpha_warns():
    with pytest.warns(fr.FitWarning, match="gives 5% intervals; for 95%, give 0.05"):
        fr.ols("y ~ x", simulated()).conf_int(0.95)


def test_the_warning_names_an_aliased_term():
    with pytest.warns(fr.FitWarning, match="no estimate: 'const'$"):
        fr.ols("y ~ const + x", simulated() | {"const": np.ones(60)})
