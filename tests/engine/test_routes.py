"""Every route and split of the engine, reached with tiny thresholds, against independent answers."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.api as sm
from designs import block_of, design_of, grouping_of, rows_of, states_of, with_clusters
from statsmodels.stats import diagnostic, stattools
from support import close

from fastreg import thresholds
from fastreg.engine import scattered
from fastreg.engine.design import Block, Design
from fastreg.engine.evaluate import evaluate
from fastreg.engine.grouping import Grouping, number_dense_keys, pair_up, sort_by_code, survey
from fastreg.engine.pairs import correlations_in_groups, correlations_over_chunks
from fastreg.engine.ranks import Ranker
from fastreg.engine.residuals import sums_with_regressions
from fastreg.engine.solution import NONFINITE
from fastreg.engine.states import States
from fastreg.engine.windows import lay_out, solve_windows, window_states
from fastreg.inference import covariance, diagnostics
from fastreg.inference.correlation import coefficient
from fastreg.inference.distributions import t_pvalue
from fastreg.kernels.solve.estimates import STATUS

pytestmark = pytest.mark.usefixtures("tiny_thresholds")

ROWS = 1300


def sample(responses=1, predictors=2, groups=1):
    """Responses with gaps, predictors, weights, and shuffled groups of which the first is the largest."""
    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS, predictors)) + 5 * np.arange(predictors)
    y = x[:, :1] + random.normal(size=(ROWS, responses)) * (1 + np.abs(x[:, :1]))
    y[random.random(y.shape) < 0.04] = np.nan
    codes = random.permutation(np.maximum(np.arange(ROWS) - 400, 0) % groups)
    return y, x, random.uniform(0.5, 2, ROWS), codes


def by_statsmodels(y, x, weights=None, **options):
    used = ~np.isnan(y)
    weights = 1.0 if weights is None else weights[used]
    return sm.WLS(y[used], np.c_[np.ones(used.sum()), x[used]], weights).fit(**options)


def in_runs(codes):
    """The rows sorted by falling code, and their grouping."""
    order = np.argsort(-codes, kind="stable")
    starts = survey(codes[order]).run_starts
    return order, Grouping.from_runs(ROWS, codes.max() + 1, starts, codes[order][starts])


SHAPES = {
    "one long fit": (1, 2, 1),
    "few groups": (2, 2, 5),
    "many groups": (2, 2, 40),
    "shared predictors": (37, 2, 1),
    "shared predictors in groups": (9, 2, 5),
    "too wide to partition": (19, 2, 3),
    "solved one at a time": (2, 6, 3),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shuffled", [False, True])
def test_states_and_values_by_row(shape, weighted, shuffled):
    y, x, weights, codes = sample(*SHAPES[shape])
    order, grouping = (np.arange(ROWS), grouping_of(codes)) if shuffled else in_runs(codes)
    y, x, codes = y[order], np.float32(x[order]), codes[order]
    weights = weights if weighted else np.ones(ROWS)
    design = design_of(y, x, weights if weighted else None)
    solution = States.of(design, grouping).solve(True)
    values, _ = evaluate(design, grouping.codes, solution, ["fitted", "resid", "leverage"])
    for fit, (group, response) in enumerate(np.ndindex(grouping.count, y.shape[1])):
        own = (codes == group) & ~np.isnan(y[:, response])
        want = by_statsmodels(y[own, response], x[own], weights[own])
        assert solution.nobs[fit] == own.sum()
        close([solution.params[fit], solution.errors[fit]], [want.params, want.bse], 1e-8)
        leverage = np.sum(want.model.exog @ want.normalized_cov_params * want.model.exog, axis=1)
        close(
            [each[response, own] for each in values.values()],
            [want.fittedvalues, want.resid, leverage],
            0,
            1e-9,
        )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("shuffled", [False, True])
def test_the_digest_and_the_fill_screen_see_every_part(shape, shuffled):
    y, x, _, codes = sample(*SHAPES[shape])
    order, grouping = (np.arange(ROWS), grouping_of(codes)) if shuffled else in_runs(codes)
    clean = States.of(design_of(y, x), grouping)
    assert not clean.may_hold_fill
    for row, response in ((0, 0), (ROWS // 2, -1), (ROWS - 1, -1)):
        filled = y.copy()
        filled[row, response] = -999
        states = States.of(design_of(filled, x), grouping)
        assert states.may_hold_fill and states.digest != clean.digest
        far_apart = np.flatnonzero(codes[order] == codes[order][row])[[1, -2]]
        filled[far_apart[int(row == 0)], response] = -1000.5  # so that the code is no longer an extreme
        assert not States.of(design_of(filled, x), grouping).may_hold_fill


def test_new_rows_without_a_fit_are_counted():
    y, x, _, codes = sample(3, 2, 4)
    solution = states_of(y, x, codes).solve(True)
    known = np.where(codes == 2, -1, codes)
    values, inestimable = evaluate(design_of(None, x), known, solution, ["fitted"])
    want = np.einsum("irt,it->ri", solution.params.reshape(4, 3, 3)[codes], np.c_[np.ones(ROWS), x])
    close(values["fitted"], np.where(known < 0, np.nan, want), 0, 1e-12)
    assert inestimable == 3 * np.sum(known < 0)


@pytest.mark.parametrize("kind", ["HC1", "HAC", "cluster"])
@pytest.mark.parametrize("shape", [(1, 2, 1), (19, 2, 4)])
def test_robust_errors_and_diagnostics(kind, shape):
    y, x, _, codes = sample(*shape)
    clusters = np.random.default_rng(1).integers(0, 3000, ROWS)
    solution = states_of(y, x, codes).solve(True)
    rows = rows_of(y, x, codes, chunks=1 if kind == "cluster" and shape[0] == 1 else 3)
    if kind == "cluster":
        robust = covariance.clustered(solution, [with_clusters(rows, clusters)], solution.rank, "c")
    else:
        robust = (
            covariance.newey_west(solution, rows, 7)
            if kind == "HAC"
            else covariance.heteroscedastic(kind, solution, rows)
        )
    errors = covariance.errors(solution, robust)
    checks = diagnostics.check_assumptions(solution, *sums_with_regressions(solution, rows))
    for fit, (group, response) in enumerate(np.ndindex(codes.max() + 1, y.shape[1])):
        own = (codes == group) & ~np.isnan(y[:, response])
        options = {"HAC": {"maxlags": 7}, "cluster": {"groups": clusters[own]}}.get(kind)
        want = by_statsmodels(y[own, response], x[own], cov_type=kind, cov_kwds=options)
        close(errors[fit], want.bse, 1e-9)
        tests = {
            "durbin_watson": stattools.durbin_watson(want.resid),
            "jarque_bera": stattools.jarque_bera(want.resid)[0],
            "breusch_pagan": diagnostic.het_breuschpagan(want.resid, want.model.exog)[0],
        }
        close([checks[name][fit] for name in tests], list(tests.values()), 1e-8)


@pytest.mark.parametrize("length", [5, 70, 600, None, np.timedelta64(400, "s")])
@pytest.mark.parametrize(("groups", "step"), [(1, 1), (3, 1), (3, 7)])
def test_windows(length, groups, step):
    y, x, _, codes = sample(2, 1, groups)
    times = np.random.default_rng(1).permutation(ROWS).astype("M8[s]")
    design, layout = design_of(y, x), lay_out(grouping_of(codes), times, length, step)
    solution, _ = solve_windows(design, layout, True, 1, 3)
    close(solution.imposed_on(window_states(design, layout)).solve(True).params, solution.params, 0)
    by_time = np.argsort(times)
    want = np.full((len(layout.rows), 2), np.nan)
    for window, row in enumerate(layout.rows):
        held = by_time[(codes[by_time] == codes[row]) & (times[by_time] <= times[row])]
        assert (len(held) - 1) % step == 0
        held = (
            held[times[held] > times[row] - length]
            if isinstance(length, np.timedelta64)
            else held[-(length or ROWS) :]
        )
        held = held[~np.isnan(y[held, 1])]
        if len(held) >= 3:
            want[window] = np.polyfit(x[held, 0], y[held, 1], 1)[::-1]
    close(solution.params[1::2], want, 1e-8)


@pytest.mark.parametrize("width", [5, 21])
def test_all_pairs(width):
    columns = sample(width)[0]
    columns[np.arange(ROWS) % 3 > 0, 2] = np.nan
    whole, *chunks = (
        Design(len(part), [], [block_of(part)]) for part in (columns, *np.array_split(columns, 2))
    )
    alone = States.of(whole, Grouping.whole(ROWS))
    for found in (
        correlations_over_chunks(alone, ROWS, lambda work: map(work, chunks)),
        correlations_in_groups(whole, Grouping.whole(ROWS).segments),
    ):
        close(found.matrices[0], pd.DataFrame(columns).corr(), 1e-11)
        assert not found.in_doubt


@pytest.mark.parametrize("shuffled", [False, True])
def test_ranks(shuffled):
    columns, _, _, codes = sample(4, groups=3)
    order, grouping = (np.arange(ROWS), grouping_of(codes)) if shuffled else in_runs(codes)
    columns, codes = columns.round(1), codes[order]
    firsts, seconds = np.triu_indices(4, 1)
    found = coefficient(Ranker([block_of(columns)], grouping).fits(firsts, seconds))
    want = [
        pd.DataFrame(columns[codes == group]).corr("spearman").to_numpy()[firsts, seconds]
        for group in range(3)
    ]
    close(found, np.ravel(want), 1e-12)


def test_keys_and_codes():
    keys = np.random.default_rng(0).integers(-20, 20, ROWS) * 3
    distinct, codes = np.unique(keys, return_inverse=True)
    found = number_dense_keys(keys, *survey(keys)[:2])
    assert [each.tolist() for each in found] == [distinct.tolist(), codes.tolist()]
    assert sort_by_code(found[1], len(distinct)).order.tolist() == np.argsort(keys, kind="stable").tolist()
    assert number_dense_keys(np.append(keys, 61), -60, 60) is None
    runs = np.arange(ROWS) // 35  # some begin exactly where a task does
    assert survey(runs).run_starts.tolist() == list(range(0, ROWS, 35))


@pytest.mark.parametrize("kind", ["runs", "dense", "sparse"])
def test_pairs_of_groups(kind):
    random = np.random.default_rng(0)
    outer, inner = random.integers(0, 9 if kind == "dense" else 300, (2, ROWS))
    if kind == "runs":
        outer, inner = np.arange(ROWS) // 500, np.arange(ROWS) // 70 % 3
    outers, inners, segments = pair_up(grouping_of(outer), grouping_of(inner))
    codes = Grouping(ROWS, len(outers), segments=segments).codes
    assert codes.min() == 0 and (outers[codes] == outer).all() and (inners[codes] == inner).all()


def test_probabilities():
    statistics, df = np.linspace(-4, 4, 60).reshape(20, 3), np.arange(1.0, 21)[:, None]
    close(t_pvalue(statistics, df), 2 * scipy.stats.t.sf(np.abs(statistics), df))


@pytest.mark.parametrize("shape", ["one long fit", "few groups", "many groups", "shared predictors"])
def test_indicators_with_a_multiplier_are_read_as_their_products(shape):
    y, x, _, codes = sample(*SHAPES[shape])
    levels = (np.arange(ROWS) // 7 % 3).astype(np.float32)
    levels[::50], x[3::60, 0] = np.nan, np.nan
    block = Block(levels, levels=(0, 2), multiplier=x[:, 0])
    dense = np.where(np.isnan(levels), np.nan, [levels == 0, levels == 2] * x[:, 0]).T
    close(block.take(np.arange(9, 99)).floats(), dense[9:99], 0)
    assert (block.missing() == np.isnan(dense[:, 0])).all()

    def answers(predictor):
        design = Design(ROWS, [predictor], [block_of(y)])
        solution = States.of(design, grouping_of(codes)).solve(True)
        return solution.estimates, evaluate(design, codes, solution, ["resid"])[0]["resid"]

    for got, want in zip(answers(block), answers(block_of(dense)), strict=True):
        close(got, want, 1e-12, 1e-12)
    x[np.flatnonzero((levels == 0) & ~np.isnan(y[:, 0]) & (codes == 0))[0], 0] = np.inf
    assert answers(block)[0][0, STATUS] == NONFINITE


@pytest.mark.parametrize("threads", [7, 13, 64])
@pytest.mark.parametrize("responses", [1, 2])
def test_shuffled_groups_have_the_same_bits_when_threads_outnumber_tasks(threads, responses, monkeypatch):
    y, x, weights, codes = sample(responses, 2, 7)
    monkeypatch.setattr(scattered, "thread_count", lambda: 1)
    in_turn = states_of(y, x, codes, weights)
    monkeypatch.setattr(scattered, "thread_count", lambda: threads)
    together = states_of(y, x, codes, weights)
    assert together.values.tobytes() == in_turn.values.tobytes()
    assert together.digest == in_turn.digest


@pytest.mark.parametrize("rows", [1, 2, 64, 65, 66, 129, 513, 514, 1500])
@pytest.mark.parametrize("keys_a_task", [70, 1 << 17])
def test_runs_of_keys_are_found_wherever_they_start(rows, keys_a_task, monkeypatch):
    monkeypatch.setattr(thresholds, "KEYS_A_TASK", keys_a_task)
    random = np.random.default_rng(rows)
    labels = np.array([0, -(2**63), 2**63 - 1, -1, 2**32])  # as floats, some are NaN and two are equal
    for start in range(1, min(rows, 140) + 1):
        runs = np.cumsum((np.arange(rows) == start) | (random.random(rows) < 0.05))
        keys = labels[runs % len(labels)]
        low, high, starts = survey(keys)
        assert (low, high) == (keys.min(), keys.max())
        assert starts.tolist() == [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1)]
