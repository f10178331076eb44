"""Whether rows in which a sensor was stuck have moved a resistant fit.

Such rows can be too many, or too near the others, to be rejected as spikes are. So where a column repeats a
value, a sample of the other rows is fitted alone. The fit is flagged if that gives another answer, unless the
ties look honest. Those are at a limit of the column, as the zeros of rainfall are, and follow the other rows.
"""

from typing import NamedTuple

import numpy as np

from fastreg.engine.design import Block, Design
from fastreg.engine.grouping import NO_ORDER, Grouping, Segments
from fastreg.engine.resistant import resistant_solution
from fastreg.engine.samples import Samples, Sampling
from fastreg.engine.solution import CONSTANT_Y, Solution
from fastreg.engine.states import States
from fastreg.engine.threads import run
from fastreg.inference.classical import quietly
from fastreg.inference.ties import repeated_values, tied_rows

_GLANCED_ROWS = 128  # enough to see ties, so that most fits cost no more
_SAMPLE_ROWS, _SAMPLE_ROWS_A_COLUMN = 4000, 20
# How many times as often as its neighbours a value must occur. Leaving out the commonest value of a coarsely
# rounded response would itself move the fit, so that takes more.
_PREDICTOR_EXCESS, _RESPONSE_EXCESS = 2.0, 4.0
_FEWEST_DF, _FEWEST_DF_AT_A_LIMIT = 3, 8
_FEW = 0.05  # of the other rows
_WIDEST_GAP = 0.25  # of the other rows' range; a value that is further out is no limit of theirs
_ROUNDING = 1e-6  # of the response's spread
_INLYING = 4.0  # sigmas
_SHRUNK_SIGMA = 0.75  # of the other rows' sigma
_CLEAR_RELATION = 4.0  # standard errors
_LEAST_WIDENING, _AMPLE_WIDENING = 0.15, 1.5  # as where the predictor explains 25% and 95% of the variance
_PART = 1 / 3  # of the change that a stuck predictor brings about
# Cutting a normal response at any limit sets the fitted values on its two sides at least so many spreads
# apart, times their correlation with it.
_LEAST_APART = 1.6
_MEDIAN_ERROR = 1.25  # times that of a mean
_SPREAD_SHARE = 2 / 3  # of the rows lie within their spread, which for normal errors is about sigma


class _Ties(NamedTuple):
    """One column's tied rows in some samples, and the fits to the rest. The fits are on the first axis."""

    values: np.ndarray  # of the column
    tied: np.ndarray  # (fit, row)
    rest: np.ndarray
    resid: np.ndarray  # of all the rows, times the roots of their weights
    sigma: np.ndarray  # never quite zero
    rank: np.ndarray
    alike: np.ndarray  # (fit, predictor): tied in most of these rows, as a stuck predictor's square is

    def of_fits(self, fits: np.ndarray) -> "_Ties":
        return _Ties(*(each[fits] for each in self))


def find(design: Design, segments: Segments, solution: Solution, is_mm: bool) -> np.ndarray:
    """For each fit. `segments` has the rows of the solution's groups."""
    is_numeric = [each.levels is None for each in design.predictors for _ in range(each.width)]
    numeric = np.flatnonzero([*is_numeric, True]).tolist()
    glance = Sampling(design, segments, solution.nobs, _GLANCED_ROWS)
    sample_rows = max(_SAMPLE_ROWS, _SAMPLE_ROWS_A_COLUMN * design.columns)
    sampling = Sampling(design, segments, solution.nobs, sample_rows)
    has_ties, is_stuck = np.zeros((2, len(solution)), bool)

    def look(fits: np.ndarray) -> None:
        columns = glance.of(fits).columns[numeric]
        owners, _ = repeated_values(columns.reshape(-1, columns.shape[2]), _PREDICTOR_EXCESS)
        has_ties[fits[owners % len(fits)]] = True

    @quietly
    def judge(fits: np.ndarray) -> None:
        samples = sampling.of(fits)
        is_tied = np.zeros(samples.columns.shape, bool)
        for column in numeric:
            excess = _RESPONSE_EXCESS if column == design.n_predictors else _PREDICTOR_EXCESS
            is_tied[column] = tied_rows(samples.columns[column], excess)
        for column in np.flatnonzero(is_tied.any(axis=(1, 2))).tolist():
            own = np.flatnonzero(is_tied[column].any(axis=1))
            is_stuck[fits[own]] |= _have_misled(
                samples.of_fits(own), is_tied[:, own], column, solution, fits[own], is_mm
            )

    run(look, glance.tasks(np.flatnonzero((solution.sigma > 0) & (solution.status & CONSTANT_Y == 0))))
    run(judge, sampling.tasks(np.flatnonzero(has_ties)))
    return is_stuck


def _have_misled(
    samples: Samples, is_tied: np.ndarray, column: int, solution: Solution, fits: np.ndarray, is_mm: bool
) -> np.ndarray:
    """Whether a column's ties look stuck, and have moved the listed fits or made their errors too small."""
    tied = is_tied[column]
    rest = ~tied & ~np.isnan(samples.weights)
    other = _fitted_to(samples, rest, solution.intercept, is_mm)
    other_sigma = np.where(other.df_resid >= _FEWEST_DF, other.sigma, np.nan)
    exact = other_sigma == 0
    other_sigma[exact] = _ROUNDING * _spread(samples.columns[-1, exact], rest[exact])
    other_resid = _residuals(samples, other.params, solution.intercept)
    alike = (is_tied[:-1] & tied).sum(axis=2) > tied.sum(axis=1) / 2
    ties = _Ties(samples.columns[column], tied, rest, other_resid, other_sigma, other.rank, alike.T)

    resid = _residuals(samples, solution.params[fits], solution.intercept)
    sigma = solution.sigma[fits]
    move = _distance(ties, resid) / np.sqrt(ties.rank + 2 * np.sqrt(2 * ties.rank))  # chance reaches 1
    has_moved = (move > 1) | (sigma < _SHRUNK_SIGMA * ties.sigma)
    if column == len(is_tied) - 1:
        is_followed = _quantile(np.abs(resid), tied, 0.5) < sigma
        return _response_has_misled(samples, ties, has_moved, is_followed)
    if has_moved.any():
        moved = np.flatnonzero(has_moved)
        has_moved[moved] = _predictor_looks_stuck(
            samples.of_fits(moved), ties.of_fits(moved), move[moved], is_mm
        )
    return has_moved


def _response_has_misled(
    samples: Samples, ties: _Ties, has_moved: np.ndarray, is_followed: np.ndarray
) -> np.ndarray:
    is_limit = _are_at_a_limit(ties)
    fitted = ties.values - ties.resid / np.sqrt(samples.weights)
    spread = _spread(fitted, ties.rest)

    # A frozen logger repeats a whole row. A fit that follows it counts it as many, and trusts it too much.
    is_one_row = ties.alike.any(axis=1) & (_spread(fitted, ties.tied) <= _ROUNDING * spread)
    are_many = ties.tied.sum(axis=1) > _FEW * ties.rest.sum(axis=1)
    is_overcounted = is_one_row & are_many & is_followed & ~is_limit

    is_unexplained = _is_limit_unexplained(ties, fitted, spread)
    return is_overcounted | (has_moved & (~is_limit | is_one_row | is_unexplained))


def _is_limit_unexplained(ties: _Ties, fitted: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Predictors that bear on the response would be out of the ordinary where it is honestly at a limit."""
    tied_count = ties.tied.sum(axis=1)
    rest_count = ties.rest.sum(axis=1)
    correlation = spread / _spread(ties.values, ties.rest)
    apart = np.abs(_quantile(fitted, ties.tied, 0.5) - _quantile(fitted, ties.rest, 0.5)) / spread
    is_plain = (correlation > 1 / 2) & (apart < 1 / 2)

    # A weaker relation tells too, given enough rows. Some of it is chance, and more so with many terms.
    expected = _LEAST_APART * np.sqrt(np.minimum(correlation, 1) ** 2 - ties.rank / rest_count)
    noise = _MEDIAN_ERROR * np.sqrt(1 / tied_count + 1 / rest_count)
    return is_plain | ((apart < _PART * expected) & (expected > _CLEAR_RELATION * noise))


def _predictor_looks_stuck(samples: Samples, ties: _Ties, move: np.ndarray, is_mm: bool) -> np.ndarray:
    """The response goes on as if the predictor were unknown: more widely, or at its usual level."""
    blinded = Samples(samples.columns.copy(), samples.weights)
    blinded.columns[:-1][ties.alike.T] = 0.0
    blind_resid = _residuals(blinded, _fitted_to(blinded, ties.rest, True, is_mm).params, True)
    relation = _distance(ties, blind_resid)
    df = ties.rest.sum(axis=1) - ties.rank
    noise = np.sqrt(1 / ties.tied.sum(axis=1) + 1 / df)  # of a level, in sigmas, and of a spread's log

    # The log of the tied rows' spread over the others', as a stuck predictor would make it and as it is.
    expected = np.minimum(np.log1p(relation**2 / ties.rest.sum(axis=1)) / 2, _AMPLE_WIDENING)
    widening = np.log(_spread(ties.resid, ties.tied) / _spread(ties.resid, ties.rest))
    is_wide = (expected > _LEAST_WIDENING) & (widening > np.maximum(_PART * expected, 2 * noise))
    may_be_wide = widening > _PART * expected - 2 * noise

    # How far their level has gone from the other rows' fit towards the blind one, which is at 1.
    offset = _quantile(ties.resid, ties.tied, 0.5)
    progress = offset / (offset - _quantile(blind_resid, ties.tied, 0.5))
    is_usual = (progress > 1 - _PART) & (progress < 2) & (np.abs(offset) > 3 * noise * ties.sigma)
    is_far = (progress > _PART) & (np.abs(offset) > _INLYING * ties.sigma)
    has_signs = is_wide | is_far | (is_usual & may_be_wide)

    # Honest rows at a limit may be somewhat wider too, where errors grow with the response.
    is_plain = (relation > _CLEAR_RELATION) & (df >= _FEWEST_DF_AT_A_LIMIT)
    is_plain &= (progress > _PART) | (widening > np.log(2) + 2 * noise)
    return np.where(_are_at_a_limit(ties), has_signs & is_plain, has_signs | (move > 2))


def _are_at_a_limit(ties: _Ties) -> np.ndarray:
    """Where the other rows' range ends, as at the zero of rainfall or a limit of detection."""
    value = _quantile(ties.values, ties.tied, 0.5)
    low, high = (_quantile(ties.values, ties.rest, share) for share in (_FEW, 1 - _FEW))
    gap = np.maximum(low - value, value - high)
    return (gap > 0) & (gap <= _WIDEST_GAP * (high - low))


def _fitted_to(samples: Samples, rows: np.ndarray, intercept: bool, is_mm: bool) -> Solution:
    *predictors, response = (Block(each[rows]) for each in samples.columns)
    design = Design(len(response.values), predictors, [response], Block(samples.weights[rows]))
    sizes = rows.sum(axis=1)
    ends = sizes.cumsum()
    grouping = Grouping(design.rows, len(sizes), segments=Segments(NO_ORDER, ends - sizes, ends))
    ordinary = States.of(design, grouping).solve(intercept)
    return resistant_solution(design, grouping, np.arange(len(sizes)), ordinary, is_mm)[0]


def _residuals(samples: Samples, params: np.ndarray, intercept: bool) -> np.ndarray:
    params = np.nan_to_num(params)  # an aliased term adds nothing
    resid = samples.columns[-1] - (params[:, :1] if intercept else 0.0)
    for values, slopes in zip(samples.columns[:-1], params.T[intercept:], strict=True):
        resid -= slopes[:, None] * values
    return resid * np.sqrt(samples.weights)


def _distance(ties: _Ties, resid: np.ndarray) -> np.ndarray:
    """From the fits to the other rows, to the fits that leave these residuals, in standard errors."""
    is_inlier = ties.rest & (np.abs(ties.resid) <= _INLYING * ties.sigma[:, None])
    return np.linalg.norm(np.where(is_inlier, resid - ties.resid, 0.0) / ties.sigma[:, None], axis=1)


def _quantile(values: np.ndarray, rows: np.ndarray, share: float) -> np.ndarray:
    """Of each fit's marked rows."""
    ordered = np.sort(np.where(rows, values, np.nan), axis=1)
    return ordered[np.arange(len(values)), np.round(share * (rows.sum(axis=1) - 1)).astype(np.int64)]


def _spread(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return _quantile(np.abs(values - _quantile(values, rows, 0.5)[:, None]), rows, _SPREAD_SHARE)
