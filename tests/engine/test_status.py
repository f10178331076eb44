import warnings

import numpy as np
import pytest
from support import close, same

import fastreg as fr
from fastreg import Status

X = np.linspace(10, 30, 254)
Y = np.sin(np.arange(254.0)) + X
CASES = {
    "healthy": (Y, X, 0),
    "no rows": (Y[:0], X[:0], Status.EMPTY),
    "all missing": (Y * np.nan, X, Status.EMPTY),
    "stuck predictor": (Y, X * 0 + 0.3, Status.ALIASED),
    "predictor that wobbles by a rounding": (Y, np.tile([0.3, 0.1 + 0.2], 127), Status.ALIASED),
    "predictor far from zero": (Y, 1e15 + np.arange(254.0), 0),
    "stuck response": (X * 0 + 0.3, X, Status.CONSTANT_Y),
    "two rows": (Y[:2], X[:2], Status.NO_DF),
    "one row": (Y[:1], X[:1], Status.NO_DF | Status.ALIASED | Status.CONSTANT_Y),
    "exact line": (0.1 * X + 0.7, X, Status.PERFECT),
    "nearly exact line": (0.1 * X + 1e-12 * Y, X, 0),
    "infinite response": (np.r_[Y[1:], np.inf], X, Status.NONFINITE),
    "infinite predictor": (Y, np.r_[-np.inf, X[1:]], Status.NONFINITE),
    "infinity in a dropped row": (np.r_[np.nan, Y[1:]], np.r_[np.inf, X[1:]], 0),
}


@pytest.mark.parametrize("name", CASES)
def test_flag_and_one_warning(name):
    y, x, status = CASES[name]
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = fr.ols(y, x)
        for view in (fit.tidy, fit.glance, fit.anova, fit.augment, fit.diagnose, fit.summary, fit.cov_params):
            view()
    assert Status(fit.status) == status
    assert [(each.category, each.filename) for each in caught] == [(fr.FitWarning, __file__)] * bool(status)


def test_broken_groups_leave_each_other_alone():
    cases = [case for case in CASES.values() if len(case[0])]
    y, x, keys = np.concatenate(
        [(y, x, np.full(len(y), number)) for number, (y, x, _) in enumerate(cases)], axis=1
    )
    with pytest.warns(fr.FitWarning, match="9 of 13 fits.*1 EMPTY, 3 ALIASED, 2 NO_DF"):
        fit = fr.ols(y, x, by=keys)
    for number, (y, x, _) in enumerate(cases):
        same(fit, fr.ols(y, x), 1e-6, at=number)


def test_what_each_flag_gives():
    stuck, short, line = (fr.ols(*CASES[name][:2]) for name in ("stuck response", "two rows", "exact line"))
    assert (
        stuck.params.tolist() == [0.3, 0] and np.isnan([stuck.tvalues[1], stuck.rsquared, stuck.fvalue]).all()
    )
    close(short.params, np.polyfit(X[:2], Y[:2], 1)[::-1])
    assert np.isnan([short.bse, short.pvalues]).all()
    assert (line.sums.sse, line.rsquared) == (0, 1)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e3, 1), (0, 1e-20), (273.15, 1e12)])
def test_aliasing_ignores_offset_and_unit(dtype, offset, unit):
    celsius, other = X + offset, np.cos(X)
    fit = fr.ols(Y, np.column_stack([celsius * unit, 1.8 * celsius + 32, other]).astype(dtype))
    reduced = fr.ols(Y, np.column_stack([celsius * unit, other]).astype(dtype))
    close([fit.params, fit.bse], np.insert([reduced.params, reduced.bse], 2, np.nan, axis=1))
    assert (fit.status, fit.df_resid) == (Status.ALIASED, 251)


def test_more_terms_than_rows():
    fit = fr.ols(Y[:3], np.random.default_rng(0).normal(size=(3, 5)))
    assert np.isnan(fit.params).tolist() == [False] * 3 + [True] * 3
    assert fit.status == Status.ALIASED | Status.NO_DF


def test_zero_and_missing_weights_count_nowhere():
    fit = fr.ols(np.r_[Y, np.inf, 5], np.r_[X, 1, 1e300], weights=np.r_[X, 0, np.nan])
    same(fit, fr.ols(Y, X, weights=X))
    assert np.isnan(fit.resid[-2:]).all()


@pytest.mark.parametrize("offset", [0, 101325])
def test_rounding_noise_in_an_exact_fit_is_not_significant(offset):
    fit = fr.ols(1 + 0.1 * X, np.column_stack([X + offset, np.sin(X)]))
    close([fit.pvalues[1:], fit.anova().p_value[:2]], [[0, np.nan]] * 2)
    assert np.isnan([fit.t_test("x2").pvalue, fit.f_test("x2").pvalue, fit.t_test("x1", 0.1).pvalue]).all()
