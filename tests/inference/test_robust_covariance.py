"""Robust errors against 120-digit arithmetic, above all where one site's errors dwarf the others'."""

import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from designs import design_of, grouping_of, rows_of, states_of, with_clusters
from support import close

import fastreg as fr
from fastreg.engine.evaluate import evaluate
from fastreg.engine.grouping import Grouping, Segments
from fastreg.engine.residuals import residual_sums
from fastreg.inference import covariance, diagnostics
from fastreg.inference.covariance import Robust
from fastreg.inference.wald import Restrictions, wald

KINDS = ["HC0", "HC1", "HC2", "HC3", "HAC", "cluster"]
LAGS = 3
RANDOM = np.random.default_rng(0)
SITES = np.arange(90) % 3
DUMMIES = (SITES[:, None] == [1, 2]).astype(float)
NOISE = RANDOM.normal(size=90)
CLUSTERS = RANDOM.integers(0, 14, 90)
X = RANDOM.normal(size=(90, 2))


def exact_covariance(kind, y, x, clusters=CLUSTERS):
    """The coefficients and their covariance, in the caller's precision."""
    design = mpmath.matrix(np.c_[np.ones(len(y)), x].tolist())
    n, terms = design.rows, design.cols
    bread = (design.T * design) ** -1
    params = bread * (design.T * mpmath.matrix(y.tolist()))
    resid = mpmath.matrix(y.tolist()) - design * params
    power = {"HC2": 0.5, "HC3": 1}.get(kind, 0)
    rows = [design[row, :] for row in range(n)]
    scores = [row * e / (1 - (row * bread * row.T)[0]) ** power for row, e in zip(rows, resid, strict=True)]
    factor = mpmath.mpf(n) / (n - terms) if kind == "HC1" else 1
    if kind == "cluster":
        nothing = mpmath.zeros(1, terms)
        scores = [sum((scores[row] for row in np.flatnonzero(clusters == c)), nothing) for c in set(clusters)]
        factor = mpmath.mpf(len(scores)) / (len(scores) - 1) * (n - 1) / (n - terms)
    meat = sum((score.T * score for score in scores), mpmath.zeros(terms))
    for lag in range(1, LAGS + 1 if kind == "HAC" else 0):
        for early, late in zip(scores, scores[lag:], strict=False):
            meat += (early.T * late + late.T * early) * (1 - mpmath.mpf(lag) / (LAGS + 1))
    return params, bread * meat * bread * factor


def exact_wald(params, matrix, terms, values):
    gap = mpmath.matrix([params[term] - value for term, value in zip(terms, values, strict=True)])
    part = mpmath.matrix([[matrix[row, column] for column in terms] for row in terms])
    return float((gap.T * part**-1 * gap)[0] / len(terms))


def robust_of(kind, solution, rows, clusters=CLUSTERS):
    if kind == "cluster":
        return covariance.clustered(solution, [with_clusters(rows, clusters)], solution.rank, "by c")
    if kind == "HAC":
        return covariance.newey_west(solution, rows, LAGS)
    return covariance.heteroscedastic(kind, solution, rows)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("site", [0, 1, 2])
@pytest.mark.parametrize("spike", [1e6, 3.1e9, 1e11, 1e13, 1e17, 1e30])
def test_a_spike_leaves_other_sites_right_or_nan(kind, site, spike):
    y = NOISE + spike * (np.arange(90) == 30 + site)
    solution = states_of(y, DUMMIES).solve(True)
    robust = robust_of(kind, solution, rows_of(y, DUMMIES, chunks=2))
    leverage = evaluate(design_of(None, DUMMIES[:3]), None, solution, ["leverage"], robust.root)[0][
        "leverage"
    ]
    tests = [([0], [0]), ([1], [0.5]), ([0, 1], [0, 0]), ([1, 2], [-2, 1])]
    got = {
        "errors": covariance.errors(solution, robust)[0],
        "means": leverage[0] * solution.sigma**2,
        "tests": np.ravel([wald(solution, robust, Restrictions.of_terms(3, *test))[0] for test in tests]),
    }
    with mpmath.workdps(120):
        params, matrix = exact_covariance(kind, y, DUMMIES)
        points = mpmath.matrix([[1, 0, 0], [1, 1, 0], [1, 0, 1]])
        want = {
            "errors": np.sqrt([float(matrix[term, term]) for term in range(3)]),
            "means": np.array([float((points * matrix * points.T)[row, row]) for row in range(3)]),
            "tests": np.array([exact_wald(params, matrix, *test) for test in tests]),
        }
    tolerance = min(1e-15 * spike, 1e-4)
    for name, values in got.items():
        given = ~np.isnan(values)
        close(values[given], want[name][given], tolerance, tolerance if name == "tests" else 0)
        assert given.all() or spike > 1e11
    assert np.isfinite(got["errors"][want["errors"] > spike / 1e4]).all()
    scales = np.outer(want["errors"], want["errors"])
    wanted = np.where(
        np.isnan(np.outer(got["errors"], got["errors"])), np.nan, np.array(matrix.tolist(), float)
    )
    close(covariance.covariance(solution, robust)[0] / scales, wanted / scales, 0, tolerance)


def test_a_spike_leaves_no_rounding_in_the_later_moving_sums():
    rows = np.arange(1_000_000)
    spiked, clean = rows < 12, (rows >= 100) & (rows < 112)
    x = np.c_[spiked | clean, spiked].astype(float)  # the first slope does not involve the spiked site
    y = np.random.default_rng(1).normal(size=len(rows))
    found = []
    for spike in (0, 2e11):
        y[5] += spike
        solution = states_of(y, x).solve(True)
        found.append(covariance.errors(solution, covariance.newey_west(solution, rows_of(y, x), LAGS))[0, 1])
    close(found[1], found[0], 1e-7)


def test_a_variance_that_is_exactly_zero_is_nan():
    y = NOISE + 1e5 * SITES
    solution = states_of(y, DUMMIES).solve(True)
    assert np.isnan(
        covariance.errors(solution, robust_of("cluster", solution, rows_of(y, DUMMIES), SITES))
    ).all()


@pytest.mark.parametrize("kind", KINDS)
def test_groups_in_chunks_with_one_skipped(kind):
    solution = states_of(NOISE[SITES > 0], X[SITES > 0], 2 - SITES[SITES > 0]).solve(True)
    rows = [(*chunk[:2], np.array([-1, 1, 0])) for chunk in rows_of(NOISE, X, SITES, chunks=4)]
    robust = robust_of(kind, solution, rows)
    for fit, site in enumerate((2, 1)):
        with mpmath.workdps(50):
            _, want = exact_covariance(kind, NOISE[site::3], X[site::3], CLUSTERS[site::3])
        close(covariance.covariance(solution, robust)[fit], want.tolist(), 1e-11)


@pytest.mark.parametrize("kind", KINDS)
def test_rows_are_taken_in_the_given_order(kind):
    order = RANDOM.permutation(90)[:80]
    grouping = Grouping(90, 1, segments=Segments(order, np.array([0]), np.array([80])))
    solution = states_of(NOISE[order], X[order]).solve(True)
    rows = [(design_of(NOISE, X), grouping, np.array([0]))]
    with mpmath.workdps(50):
        _, want = exact_covariance(kind, NOISE[order], X[order], CLUSTERS[order])
    close(covariance.covariance(solution, robust_of(kind, solution, rows))[0], want.tolist(), 1e-11)
    resid = NOISE[order] - np.c_[np.ones(80), X[order]] @ solution.params[0]
    statistic = diagnostics.durbin_watson(solution, residual_sums(solution, rows))
    close(statistic, [np.sum(np.diff(resid) ** 2) / (resid @ resid)])


def test_hac_gives_nan_to_fits_with_no_more_rows_than_lags():
    codes = (np.arange(90) >= 3).astype(int)
    solution = states_of(NOISE, X[:, 0], codes).solve(True)
    rows = [(design_of(NOISE, X[:, 0]), grouping_of(codes), np.arange(2))]
    for lags, lost in ((2, [False, False]), (3, [True, False]), (87, [True, True]), (10**30, [True, True])):
        errors = covariance.errors(solution, covariance.newey_west(solution, rows, lags))
        assert np.isnan(errors).tolist() == [[each] * 2 for each in lost]


def test_the_first_saved_format_and_voiding():
    x = np.c_[X[:, 0], X]  # with an aliased term
    solution = states_of(NOISE, x, SITES).solve(True)
    robust = covariance.heteroscedastic("HC3", solution, rows_of(NOISE, x, SITES))
    relative = robust.root.transpose(0, 2, 1) @ robust.root
    close(Robust.from_version_1("HC3", relative, robust.df, "").root, robust.root, 0, 1e-14)
    errors = covariance.errors(solution, robust.voided(np.array([False, True, False])))
    close(errors, covariance.errors(solution, robust) * [[1], [np.nan], [1]], 0)


def test_stated_values_in_classical_and_exact_fits():
    x = np.c_[X[:, 0] + 1e3, X[:, 0] + 1e3, X[:, 1]]
    solution = states_of(np.c_[NOISE, 0.7 + 0.1 * x[:, 0]], x).solve(True)
    statistic, count = wald(solution, None, Restrictions.of_terms(4, [0, 1, 2], [0.7, 0.1, 0]))
    restricted = NOISE - 0.7 - 0.1 * x[:, 0]
    before, after = (np.linalg.lstsq(each, restricted)[1][0] for each in (X[:, 1:], np.c_[np.ones(90), X]))
    close(statistic, [(before - after) / 2 / (after / 87), np.nan], 1e-9)
    assert count.tolist() == [2, 2]
    assert wald(solution, None, Restrictions.of_terms(4, [1], 0.2))[0][1] == np.inf


@pytest.mark.parametrize("count", [3, 40, 900])
def test_shuffled_clusters_with_gaps_and_weights(tiny_thresholds, count):
    random = np.random.default_rng(count)
    x, y = random.normal(size=(1300, 2)), random.normal(size=(1300, 3))
    y[random.random(y.shape) < 0.2] = np.nan
    clusters, weights = random.integers(0, count, 1300), random.uniform(0.5, 2, 1300)
    fit = fr.ols(y, x, weights=weights, cov_type="cluster", cluster=clusters)
    for own, errors in zip(y.T, fit.bse, strict=True):
        used = ~np.isnan(own)
        model = sm.WLS(own[used], sm.add_constant(x[used]), weights[used])
        close(errors, model.fit(cov_type="cluster", cov_kwds={"groups": clusters[used]}).bse)


@pytest.mark.parametrize("lags", [1, 7, 23, 24])
def test_newey_west_across_tiles_with_and_without_gaps(lags):
    random = np.random.default_rng(lags)
    x, y = random.normal(size=(2051, 2)), random.normal(size=2051).cumsum()
    y[[700, 701, 900]] = np.nan
    model = sm.OLS(y, sm.add_constant(x), missing="drop")
    want = model.fit(cov_type="HAC", cov_kwds={"maxlags": lags})
    close(fr.ols(y, x, cov_type="HAC", maxlags=lags).bse, want.bse)
