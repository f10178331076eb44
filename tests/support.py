"""Independent answers, and simulated data."""

import mpmath
import numpy as np
import pandas as pd
import statsmodels.api as sm

STATISTICS = ("params", "bse", "rsquared", "nobs", "status", "sigma", "llf")


def close(got, want, rtol=1e-10, atol=0.0):
    got, want = np.asarray(got, float), np.asarray(want, float)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=rtol, atol=atol)


def same(got, want, rtol=1e-12, at=...):
    """Two fits agree; `at` picks from the first one's batch."""
    for name in STATISTICS:
        close(np.asarray(getattr(got, name))[at], getattr(want, name), rtol)


def exact(y, x, weights=None, intercept=True):
    """Coefficients and standard errors in 300-digit arithmetic, over the complete rows."""
    x = np.reshape(x, (len(y), -1))
    weights = np.ones(len(y)) if weights is None else np.asarray(weights)
    used = ~np.isnan(y) & ~np.isnan(x).any(axis=1) & (weights > 0)
    with mpmath.workdps(300):
        rows = [[1] * intercept + row for row in x[used].tolist()]
        roots = [mpmath.sqrt(weight) for weight in weights[used].tolist()]
        design = mpmath.matrix(
            [[root * value for value in row] for root, row in zip(roots, rows, strict=True)]
        )
        response = mpmath.matrix(
            [root * value for root, value in zip(roots, np.asarray(y)[used].tolist(), strict=True)]
        )
        scales = mpmath.diag([1 / mpmath.norm(design[:, column]) for column in range(design.cols)])
        inverse = scales * ((design * scales).T * (design * scales)) ** -1 * scales
        params = inverse * (design.T * response)
        variance = mpmath.norm(response - design * params) ** 2 / (design.rows - design.cols)
        errors = [mpmath.sqrt(variance * inverse[term, term]) for term in range(design.cols)]
        return np.array([list(params), errors], float)


def fleet(rows=600, groups=5, seed=0, gaps=0.05):
    random = np.random.default_rng(seed)
    a, b = random.normal(50, 3, rows), random.normal(size=rows)
    y = 1 + 2 * a - b + random.normal(size=rows) * (1 + b**2 / 4)
    y[random.random(rows) < gaps] = np.nan
    return pd.DataFrame(
        {
            "g": [f"s{number}" for number in random.integers(0, groups, rows)],
            "a": a,
            "b": b,
            "y": y,
            "z": a * b + random.normal(size=rows),
            "w": random.uniform(0.2, 3, rows),
            "c": random.integers(0, 12, rows),
            "t": pd.Timestamp("2025-03-01") + pd.to_timedelta(random.integers(0, 90, rows).cumsum(), "min"),
        }
    )


def by_statsmodels(data, response="y", predictors=("a", "b"), weights=None, intercept=True, **options):
    used = data.dropna(subset=[response, *predictors])
    design = used[list(predictors)].to_numpy()
    design = sm.add_constant(design) if intercept else design
    return sm.WLS(used[response].to_numpy(), design, used[weights].to_numpy() if weights else 1.0).fit(
        use_t=True, **options
    )


def hard_series(kind, predictors):
    random = np.random.default_rng(predictors)
    x = random.normal(size=(900, predictors))
    y = x.sum(axis=1) + random.normal(size=900) * 1e-4
    if kind == "offset":
        x, y = x + 1e6, y - 1e8
    elif kind == "coarse":
        x, y = (x * 1e-3 + 1013).astype("f4"), (y * 1e-4 + 290).astype("f4")
    elif kind == "stuck":
        x[200:400, -1:], y[500:700], y[750:] = 0.3, 0.1, x[750:].sum(axis=1)
    elif kind == "gaps":
        y[:300], y[400:620], y[random.random(900) < 0.3] = np.nan, np.nan, np.nan
    elif kind == "spikes":
        x[::170, 0], y[60::210], y[610] = 1e11, -1e19, np.inf
    elif kind == "scales":
        x[:300], y[450:] = x[:300] * 1e-170, y[450:] * 1e160
    return y, x
