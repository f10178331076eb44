"""The test for one break at an unknown time: the largest of the Wald statistics of all cuts.

With no break and many rows, the statistic along the series is the squared length of `terms` independent
Ornstein-Uhlenbeck processes, over a span of time that the trimming sets. So it passes a level `2 z` either
from the start, as a chi-squared does, or by a first passage from below. With `b = terms / 2` and Kummer's
function `M`, a passage from `2 u` takes a time whose Laplace transform is `M(s, b, u) / M(s, b, z)`.
Averaged over the start, the chance of a passage within the span has the transform

    z g(z) M'(s, b, z) / (s^2 M(s, b, z))

where `g` is the gamma density of shape `b`. That is inverted along a contour around its poles, which lie on
the negative axis. As `z g(z)` stands outside, tiny p-values keep their digits.
"""

import numpy as np

from fastreg import thresholds
from fastreg.engine.threads import run, slices
from fastreg.inference.classical import quietly
from fastreg.inference.distributions import chi2_pvalue

_NODES = 8  # on the upper half of the contour; they give five digits
_SURE = 1e5  # a larger statistic has a p-value of zero, for any number of terms that a model may have


def allowed_cuts(nobs: np.ndarray, terms: np.ndarray, trim: float) -> tuple[np.ndarray, np.ndarray]:
    """The fewest and the most rows before a cut. Each side keeps more rows than terms."""
    fewest = np.maximum(np.floor(trim * nobs), terms + 1)
    return fewest, nobs - fewest


@quietly
def statistics(shares: np.ndarray, nobs: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """From the share of the squared residuals that two fits leave. It is not divided by the terms."""
    return np.maximum(1 - shares, 0) / shares * (nobs - 2 * terms)


def pvalues(statistic: np.ndarray, terms: np.ndarray, fewest: np.ndarray, most: np.ndarray) -> np.ndarray:
    result = chi2_pvalue(statistic, terms)
    (searched,) = np.nonzero((most > fewest) & (statistic > 0) & (statistic < _SURE))

    def add_passages(part: slice) -> None:
        own = searched[part]
        result[own] += _passage(statistic[own] / 2, terms[own] / 2, 2 * np.log(most[own] / fewest[own]))

    run(add_passages, slices(len(searched), max(thresholds.PROBABILITIES_A_TASK // _NODES, 1)))
    return np.minimum(result, 1)


@quietly
def _passage(level: np.ndarray, shape: np.ndarray, span: np.ndarray) -> np.ndarray:
    from scipy.special import gammaln

    # The trapezoid rule along a parabola, whose width and step balance its errors.
    step = 3 / _NODES
    along = 1 + 1j * step * (np.arange(_NODES)[:, None] + 0.5)
    width = np.pi * _NODES / 12
    nodes = width * along**2 / span
    integrand = np.exp(width * along**2) * along * _log_slope(nodes, shape, level) / nodes**2
    inverse = 2 * step * width / (np.pi * span) * integrand.real.sum(axis=0)
    return np.exp(shape * np.log(level) - level - gammaln(shape)) * inverse


def _log_slope(a: np.ndarray, b: np.ndarray, z: np.ndarray) -> np.ndarray:
    """`M'(a, b, z) / M(a, b, z)`, by the recurrence in `b`, which is stable downwards.

    Each column starts as far up as it needs to, so that no result depends on the others.
    """
    depths = np.ceil(20 + 8 * np.sqrt(b) + 2 * np.sqrt(np.abs(a[-1]) * np.minimum(z, b + 50))).astype(int)
    deepest_first = np.argsort(-depths)
    a, b, z, depths = a[:, deepest_first], b[deepest_first], z[deepest_first], depths[deepest_first]
    slope = np.zeros_like(a)
    for depth in range(depths[0], -1, -1):
        own = slice(np.count_nonzero(depths >= depth))
        pull = z[own] * slope[:, own]
        slope[:, own] = (a[:, own] + pull) / (b[own] + depth + pull)
    return slope[:, np.argsort(deepest_first)]
