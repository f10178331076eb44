"""Single cases in which two features must know of each other."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from combinations import cube, numbers, readings
from numpy.testing import assert_allclose
from support import close

import fastreg as fr

DATA = readings(1)
COMPARED = "df sum_sq statistic p_value"


@pytest.mark.parametrize(
    ("small", "large", "plain_small", "plain_large"),
    [
        ("p_{s}", "poly(p_{s}, 2)", "p_C", "p_C + I(p_C^2)"),
        ("x", "p_{s} + poly(x, 2) | unit", "x", "x + p_C + I(x^2) + C(unit)"),
        (
            "x | unit + lot",
            "poly(x, 2) | unit + lot",
            "x + C(unit) + C(lot)",
            "x + I(x^2) + C(unit) + C(lot)",
        ),
        ("x | unit", "x + z + C(unit)", "x + C(unit)", "x + z + C(unit)"),
        ("x + I(site == 'park')", "x | site", "x + I(site == 'park')", "x + site"),
    ],
)
def test_anova_sees_nesting_through_effects_and_placeholders(small, large, plain_small, plain_large):
    fits = [fr.ols(f"y_{{s}} ~ {right}", DATA, by="g", weights="w") for right in (small, large)]
    plain = [
        fr.ols(f"y_C ~ {right}", DATA[DATA.g == "c"], weights="w") for right in (plain_small, plain_large)
    ]
    assert_allclose(numbers(fr.anova(*fits), COMPARED)[-1:], numbers(fr.anova(*plain), COMPARED))


@pytest.mark.parametrize("keep", [lambda fit: fit, lambda fit: pickle.loads(pickle.dumps(fit))])
@pytest.mark.parametrize("term", ["I(lot + z > 1)", "I(site == 'park')"])
def test_an_effect_does_not_absorb_a_condition_on_other_columns(term, keep):
    with pytest.raises(ValueError, match="not nested"):
        fr.anova(keep(fr.ols(f"y_A ~ x + {term}", DATA)), keep(fr.ols("y_A ~ x | lot", DATA)))


def test_anova_of_fits_that_forget_passes_over_their_first_rows():
    small, large = (fr.rolling(formula, DATA, halflife=20, by="g") for formula in ("y_A ~ x", "y_A ~ x + z"))
    assert_allclose(fr.anova(small, large).statistic[-50:], large.tvalues[-50:, 2] ** 2)


@pytest.mark.parametrize("right", ["p_{s}", "abs(p_{s})"])
def test_an_empty_list_vouches_for_one_column_of_a_placeholder(right):
    coded = DATA.copy()
    coded.loc[3, ["p_A", "p_B"]] = -999
    fit = fr.ols(f"y_A ~ {right}", coded, na_values={"p_A": []})
    assert fit.status.tolist() == [0, fr.Status.FILL_VALUE, 0]
    assert_allclose(fit.params[0], fr.ols(f"y_A ~ {right}".replace("{s}", "A"), coded, na_values=[]).params)
    predicted = fr.ols(f"y_A ~ {right}", DATA, na_values={"p_A": []}).predict(coded)
    assert np.isnan(predicted[3]).tolist() == [False, True, False]


def test_a_warning_names_the_response_that_holds_the_code():
    coded = DATA.assign(y_B=DATA.y_B.mask(DATA.index == 3, -999))
    with pytest.warns(fr.FitWarning, match="'y_B' holds -999"):
        fr.ols("y_A + y_B ~ p_{s}", coded)


def test_booleans_beside_numbers_in_a_placeholder_are_numbers():
    data = DATA.assign(m_A=DATA.flag > 0, m_B=DATA.k)
    expected = [fr.ols(f"y_A ~ {name}", data).params for name in ("flag", "k")]
    assert_allclose(fr.ols("y_A ~ m_{s}", data).params, expected)
    with pytest.raises(TypeError, match="the model has it as booleans"):
        fr.ols("y_A ~ m_{s}", data.assign(m_B=data.k > 5)).predict(data)


@pytest.mark.parametrize("kind", ["U", "S"])
def test_numpy_text_is_not_cut_at_a_nul(kind):
    keys = np.array(["a", "a\0b", "a\0c"] * 80, kind)
    assert fr.ols(DATA.y_A, DATA.x, by=keys).groups.tolist() == ["a", "a\0b", "a\0c"]


def test_several_responses_of_a_cube_keep_their_names():
    fit = fr.ols("y + v ~ x", cube(DATA))
    assert fit.formula == "y + v ~ x"
    assert "y + v ~ x" in str(fit.summary())
    assert fit.best_subsets().formula.unique().tolist() == ["y ~ 1", "y ~ x", "v ~ 1", "v ~ x"]
    assert_allclose(fit.score(cube(DATA)).rmse.iloc[-1], fr.ols("v_C ~ x", DATA).score(DATA).rmse)


@pytest.mark.parametrize("axis", ["row", "s", ["s", "row"]])
def test_a_mean_alone_predicts_each_row_of_a_cube(axis):
    data = cube(DATA)
    predicted = fr.ols("y ~ 1", data, axis=axis).predict(data)
    assert_allclose(predicted, data.y.mean(axis).broadcast_like(data.y).transpose(*predicted.dims))


def test_weights_alone_may_bring_the_cells_of_a_cube():
    expected = fr.ols("y_A ~ x", DATA, weights="v_{s}").params
    assert_allclose(fr.ols("y_A ~ x", cube(DATA), weights="v").params, expected)


def test_no_group_of_a_fit_with_effects_may_be_selected():
    assert fr.ols("y_A ~ x | unit", DATA, by="g")[[]].params.shape == (0, 1)


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("null_keys", [["unit"], ["unit", "g"]])
def test_a_file_may_lack_levels_and_have_blank_lines(by, null_keys, tmp_path):
    data = DATA.assign(
        **{key: DATA[key].mask(DATA.index % 7 < place + 1) for place, key in enumerate(null_keys)}
    )
    data = data.reindex(range(len(data) + 2)).sample(frac=1, random_state=0)
    data.to_csv(tmp_path / "data.csv", index=False)
    options = {"by": by, "cov_type": "HC3"}
    fit, expected = (fr.ols("y_A ~ x | unit", each, **options) for each in (tmp_path / "data.csv", data))
    checks = [numbers(each.diagnose(), "reset breusch_pagan outliers") for each in (fit, expected)]
    count = len(checks[0])
    assert_allclose(checks[0], checks[1][:count])
    assert_allclose(fit.bse.ravel(), expected.bse.ravel()[:count])
    assert_allclose(fit.resid, expected.resid, atol=1e-12)
    assert np.array_equal(fit.n_dropped.ravel(), expected.n_dropped.ravel()[:count])


def test_two_cluster_keys_give_no_f_where_their_covariance_is_singular():
    data = readings(5, rows=12_000).assign(part=np.arange(12_000) // 60)
    fit = fr.ols("y_{s} ~ x * site | unit", data, by="part", cov_type="cluster", cluster=["k", "lot"])
    healthy = fit.status == 0
    spectra = np.linalg.eigvalsh(fit.cov_params()[healthy])
    is_singular = spectra[:, 0] < 1e-13 * spectra[:, -1]
    assert is_singular.sum() > 100
    assert np.array_equal(np.isnan(fit.fvalue[healthy]), is_singular)


@pytest.mark.parametrize("weights", ["w", "v_{s}"])
def test_a_subset_does_not_limit_prediction_intervals(weights):
    fit = fr.ols("y_{s} ~ x", DATA, by="g", weights=weights, subset="p_{s} < 7")
    expected = fit.predict_interval(DATA, "prediction").se
    assert np.isfinite(expected).all()
    assert_allclose(fit.predict_interval(kind="prediction").se, expected)
    assert_allclose(fit["b", "C"].predict_interval(kind="prediction").se, expected[DATA.g == "b", 2])


def test_new_rows_may_have_weights_for_each_response():
    fit = fr.ols("y_{s} ~ x", DATA, weights="v_{s}")
    given = fit.predict_interval(DATA[["x"]], "prediction", weights=DATA[["v_A", "v_B", "v_C"]].to_numpy())
    assert_allclose(given.se, fit.predict_interval(DATA, "prediction").se)
    with pytest.raises(TypeError, match="by their dimensions"):
        fit.predict_interval(DATA, "prediction", weights=cube(DATA).v.T)


def test_weights_computed_from_a_variable_are_not_that_variable():
    data = cube(DATA)
    fit = fr.ols("y ~ x", data, weights=1 / data.w)
    with pytest.raises(ValueError, match="depends on the new rows' weights"):
        fit.predict_interval(data, "prediction")
    assert_allclose(fit.score(data).bias, (fit.fittedvalues - data.y).mean("row"))
    assert_allclose(fr.ols("y ~ x", data, weights=data.w).score(data).bias, 0, atol=1e-12)


@pytest.mark.parametrize("name", ["response", "g"])
def test_a_placeholder_may_share_the_name_of_an_axis(name):
    fit, expected = (fr.ols(f"y_{{{each}}} ~ p_{{{each}}}", DATA, by="g") for each in (name, "s"))
    assert fit.formula in str(fit.summary())
    assert fit.best_subsets().formula.tolist() == expected.best_subsets().formula.tolist()
    assert_allclose(fit.score(DATA).rmse, expected.score(DATA).rmse)
    assert len(set(fit.to_xarray().sigma.dims)) == 2


def test_best_subsets_tries_a_term_that_the_whole_model_aliases():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(50, 7)) * [1, 1, 0.05, 0.05, 1, 1, 1] + [0, 0, 1e6, 1e6, 0, 0, 0]).astype(
        np.float32
    )
    y = x.astype(float) @ [0.001, 0, 0, 1, 0.01, 0.01, 0.01] + rng.normal(0, 0.001, 50)
    fit = fr.ols(y, x, intercept=False)
    assert np.isnan(fit.params[3])
    expected = [
        min(
            fr.ols(y, x[:, kept], intercept=False).sums.sse for kept in itertools.combinations(range(7), size)
        )
        for size in range(1, 8)
    ]
    assert_allclose(fit.best_subsets().sse, expected)


def test_weights_computed_from_a_column_are_not_taken_for_that_column():
    data = pd.DataFrame(np.random.default_rng(0).uniform(1, 3, (30, 3)), columns=["y", "x", "sd"])
    fit = fr.ols(data.y, data[["x"]], weights=1 / data.sd)
    with pytest.raises(ValueError, match="weights="):
        fit.predict_interval(data, "prediction")
    want = fr.ols("y ~ x", data.assign(w=1 / data.sd), weights="w").predict_interval(kind="prediction")
    close(fit.predict_interval(data, "prediction", weights=1 / data.sd), want)
    close(fit.predict_interval(kind="prediction"), want)
