"""The compiled recurrence behind `poly`, `scale` and `center`, and whole powers."""

import math

import numpy as np
import pytest
from support import close

import fastreg as fr
from fastreg.formula.transforms import power


@pytest.mark.parametrize("exponent", [-3, -2, -1, 0, 1, 2, 3, 4, 7, 0.5, 1e300, np.inf, np.nan])
def test_powers_of_negative_numbers_are_numpys(exponent):
    base = np.array([-np.inf, -3.7, -1, -0.0, 0, 1e-3, 1, 2.5, np.inf, np.nan])
    with np.errstate(all="ignore"):
        found, expected = power(base, np.asarray(float(exponent))), np.power(base, float(exponent))
    np.testing.assert_allclose(found, expected, rtol=3e-16)


@pytest.mark.parametrize("shuffled", [False, True])
def test_each_groups_basis_is_orthonormal_as_by_qr(shuffled):
    random = np.random.default_rng(5)
    groups = np.repeat(np.arange(6), 40)
    groups = random.permutation(groups) if shuffled else groups
    x, y = random.normal(groups, 1), random.normal(size=240)
    fit = fr.ols("y ~ poly(x, 4)", {"x": x, "y": y, "g": groups}, by="g")
    for group in range(6):
        own = groups == group
        q, r = np.linalg.qr(np.vander(x[own] - x[own].mean(), 5, increasing=True))
        close(fit.params[group, 1:], ((q * np.sign(np.diag(r))).T @ y[own])[1:], 1e-11)


def test_the_centre_of_many_rows_is_their_exact_mean():
    x = 0.1 + np.arange(60_000) % 3 * 1e-3
    fit = fr.ols("y ~ center(x)", {"x": x, "y": x})
    assert abs(fit.predict({"x": [math.fsum(x) / len(x)]})[0] - fit.params[0]) < 3e-17


@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_an_infinity_under_poly_is_no_gap(value):
    x = np.append(np.arange(9.0), value)
    with pytest.warns(fr.FitWarning):
        fit = fr.ols("y ~ poly(x, 3)", {"x": x, "y": np.sin(np.arange(10))})
    assert fit.status == fr.Status.NONFINITE
