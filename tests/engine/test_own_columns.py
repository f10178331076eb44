"""Predictors and weights that differ by response, against each fit made alone or by statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from designs import block_of, design_of, grouping_of
from support import close, exact

import fastreg as fr
from fastreg.engine.design import FLOAT32_ROUNDING, MISSING_TICK, TICK_ROUNDING, Block, Design, OwnColumn
from fastreg.engine.evaluate import evaluate
from fastreg.engine.grouping import Grouping
from fastreg.engine.residuals import cluster_root, lagged_sums, score_root, sums_with_regressions
from fastreg.engine.solution import ALIASED, NONFINITE, PERFECT
from fastreg.engine.states import States
from fastreg.engine.windows import lay_out, solve_windows, window_states

ROWS = 330

LAYOUTS = {
    "by row": lambda values: [block_of(values)],
    "by column": lambda values: [block_of(np.asfortranarray(values))],
    "backwards": lambda values: [block_of(values[::-1, ::-1].copy()[::-1, ::-1])],
    "cube": lambda values: [block_of(values.astype(np.float32).reshape(len(values), -1, 3))],
    "mixed columns": lambda values: [
        block_of(column.astype(np.float32 if place % 2 else float)) for place, column in enumerate(values.T)
    ],
}


def sample(responses, rows=ROWS, seed=0):
    """Gappy responses, own predictors and own weights, and a shared predictor. float32 holds them all."""
    random = np.random.default_rng(seed)
    shared = random.normal(size=rows)
    x = random.normal(size=(rows, responses)) + 20 * (np.arange(responses) % 3)
    y = x + shared[:, None] + random.normal(size=x.shape)
    weights = random.uniform(0.5, 2, x.shape)
    for values in (x, y, weights, shared):
        values[...] = values.astype(np.float32)
        values[random.random(values.shape) < 0.03] = np.nan
    return y, x, shared, weights


def own_design(y, x, shared, weights, layout="by row"):
    blocks = LAYOUTS[layout]
    own_weights = None if weights is None else OwnColumn(blocks(weights))
    return Design(len(y), [OwnColumn(blocks(x)), block_of(shared)], blocks(y), own_weights)


def alone(y, x, shared, weights, response):
    own_weights = None if weights is None else weights[:, response]
    return design_of(y[:, response], np.c_[x[:, response], shared], own_weights)


@pytest.fixture(params=["usual", "tiny"])
def any_thresholds(request):
    if request.param == "tiny":
        request.getfixturevalue("tiny_thresholds")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("responses", "groups"), [(3, 1), (21, 1), (3, 9), (9, 3)])
def test_each_fit_has_its_own_columns_and_gaps(any_thresholds, layout, weighted, responses, groups):
    y, x, shared, weights = sample(responses)
    design = own_design(y, x, shared, weights if weighted else None, layout)
    weights = weights if weighted else np.ones_like(y)
    codes = np.random.default_rng(1).permutation(ROWS).astype(np.int32) % groups
    solution = States.of(design, grouping_of(codes) if groups > 1 else Grouping.whole(ROWS)).solve(True)
    codes_if_any = codes if groups > 1 else None
    residuals = evaluate(design, codes_if_any, solution, ["resid"])[0]["resid"]
    predicted = evaluate(design.without_responses(), codes_if_any, solution, ["fitted"])[0]["fitted"]
    for fit, (group, response) in enumerate(np.ndindex(groups, responses)):
        terms = np.c_[np.ones(ROWS), x[:, response], shared]
        in_group = codes == group
        used = in_group & ~np.isnan(terms.sum(axis=1) + y[:, response] + weights[:, response])
        want = sm.WLS(y[used, response], terms[used], weights[used, response]).fit()
        assert solution.nobs[fit] == used.sum()
        close([solution.params[fit], solution.errors[fit]], [want.params, want.bse], 1e-8)
        close(residuals[response, used], want.resid, 0, 1e-9)
        assert np.isnan(residuals[response, in_group & ~used]).all()
        close(predicted[response, in_group], terms[in_group] @ want.params, 0, 1e-9)


@pytest.mark.parametrize("responses", [3, 12])
def test_passes_over_residuals(any_thresholds, responses):
    columns = sample(responses)
    whole = Grouping.whole(ROWS)

    def passes(design):
        solution = States.of(design, whole).solve(True)
        rows = [(design, whole, np.zeros(1, np.int64))]
        clusters = [(*rows[0], grouping_of(np.arange(ROWS) % 17), np.arange(17))]
        sums, variance, linearity = sums_with_regressions(solution, rows)
        roots = [score_root(solution, rows, 2), score_root(solution, rows, 0, 3)]
        roots.append(cluster_root(solution, clusters)[0])
        found = [root.transpose(0, 2, 1) @ root for root in roots]
        return [*found, *sums, lagged_sums(solution, rows), variance.rsquared, linearity.fvalue]

    together = passes(own_design(*columns))
    for response in range(responses):
        for got, want in zip(together, passes(alone(*columns, response)), strict=True):
            close(got[response], want[0], 1e-8, 1e-11)


@pytest.mark.parametrize("layout", ["by row", "mixed columns"])
@pytest.mark.parametrize("length", [30, 290])
def test_windows(any_thresholds, layout, length):
    y, x, shared, weights = sample(9)
    y[:, [2, 7]] = x[:, [2, 7]]
    design = own_design(y, x, shared, weights, layout)
    windows = lay_out(Grouping.whole(ROWS), None, length, 1)
    solution, _ = solve_windows(design, windows, True, length, None)
    from_states = window_states(design, windows).solve(True)
    for each in (solution, from_states):
        statuses = each.status.reshape(ROWS, 9)[length - 1 :]
        assert (statuses == np.isin(np.arange(9), [2, 7]) * PERFECT).all()
    assert solution.flagged == 2 * len(statuses)
    for end, response in [(length - 1, 0), (300, 4), (ROWS - 1, 8)]:
        rows = slice(end + 1 - length, end + 1)
        want = exact(y[rows, response], np.c_[x[rows, response], shared[rows]], weights[rows, response])
        for each in (solution, from_states):
            close([each.params[9 * end + response], each.errors[9 * end + response]], want[:2], 1e-11)


@pytest.mark.parametrize("count", [2, 11])
def test_each_fit_is_judged_by_its_own_rounding(count):
    random = np.random.default_rng(0)
    shared = random.normal(size=ROWS)
    coarse = (3 * shared).astype(np.float32)
    blocks = [block_of(coarse.astype(float) if place % 2 else coarse) for place in range(count)]
    design = Design(
        ROWS, [block_of(shared), OwnColumn(blocks)], [block_of(random.normal(size=(ROWS, count)))]
    )
    states = States.of(design, grouping_of(np.arange(ROWS) % 2))
    expected = [0 if place % 2 else ALIASED for place in range(count)] * 2
    assert states.solve(True).status.tolist() == expected
    assert States.from_arrays(states.to_arrays(), 2, 2, count).solve(True).status.tolist() == expected


@pytest.mark.parametrize("count", [2, 11])
def test_times_keep_their_digits(count):
    random = np.random.default_rng(0)
    offsets = random.integers(0, 1000, (ROWS, count))
    y = offsets + random.normal(size=offsets.shape)
    ticks = offsets + 1_700_000_000 * 10**9
    ticks[5, 1] = MISSING_TICK
    design = Design(ROWS, [OwnColumn([Block(ticks, TICK_ROUNDING)])], [block_of(y)])
    solution = States.of(design, Grouping.whole(ROWS)).solve(True)
    y[5, 1] = np.nan
    for response in range(count):
        want = exact(y[:, response], offsets[:, response, None].astype(float))
        close(solution.params[response, 1], want[0][1], 1e-13)


@pytest.mark.parametrize("responses", [3, 21])
@pytest.mark.parametrize("shared_response", [False, True])
def test_the_digest_and_the_extremes_follow_each_column(any_thresholds, responses, shared_response):
    y, x, shared, _ = (np.nan_to_num(each, nan=1.0) for each in sample(responses))
    y = np.broadcast_to(y[:, :1], y.shape) if shared_response else y
    design = own_design(y, x, shared, None)
    before = States.of(design, Grouping.whole(ROWS))
    assert not before.may_hold_fill
    x[-1, -1], x[7, 1] = -9999.0, np.inf
    after = States.of(design, Grouping.whole(ROWS))
    assert after.digest != before.digest and after.may_hold_fill
    assert np.flatnonzero(after.solve(True).status == NONFINITE).tolist() == [1]
    for states in (after, after.select(), States.from_arrays(after.to_arrays(), 1, 2, responses)):
        close(states.extremes_of(0), [x.min(axis=0), x.max(axis=0)], 0)
        assert states.extremes_of(1).shape[1] == 1


@pytest.mark.parametrize("types", ["ff", "dd", "fd"])
@pytest.mark.parametrize("step", [1, -1, 2])
@pytest.mark.parametrize("groups", [1, 2])
def test_complete_lines_past_their_first_tile(types, step, groups):
    """Their later rows are read in one pass, which must still see each extreme, gap and change."""
    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS * abs(step), 43)) + 20 * (np.arange(43) % 3 - 1)
    y = (x + random.normal(size=x.shape)).astype(types[0])[::step]
    x = x.astype(types[1])[::step]
    design = Design(ROWS, [OwnColumn([block_of(x)])], [block_of(y)])
    grouping = grouping_of(np.arange(ROWS) * groups // ROWS)
    before = States.of(design, grouping)
    y[-1, 3] += 0.125
    assert States.of(design, grouping).digest != before.digest and not before.may_hold_fill
    x[-2, 9], y[-3, 17], x[-4, 25] = -99.0, np.nan, np.inf
    states = States.of(design, grouping)
    solution = states.solve(True)
    last_group, first_fit = slice(ROWS - ROWS // groups, None), (groups - 1) * 43
    assert states.may_hold_fill and np.flatnonzero(solution.status).tolist() == [first_fit + 25]
    assert states.extremes_of(0)[groups - 1, 9] == -99
    for cell in (0, 3, 9, 17, 24, 34, 35, 42):
        want = exact(y[last_group, cell], x[last_group, cell])
        close([solution.params[first_fit + cell], solution.errors[first_fit + cell]], want, 1e-14)


def test_narrowing_and_copying():
    y, x, shared, weights = sample(6)
    design = own_design(y, x, shared, weights, "mixed columns")
    whole = Grouping.whole(ROWS)
    params = States.of(design, whole).solve(True).params
    for wanted in ([4], [5, 0, 3]):
        narrow = pickle.loads(pickle.dumps(design.with_responses(wanted)))
        close(States.of(narrow, whole).solve(True).params, params[wanted], 1e-13)
    own = design.take(np.arange(5, 50)).predictors[0]
    close(own.floats(), x[5:50], 0)
    assert (own.missing() == np.isnan(x[5:50])).all()
    assert own.rounding == FLOAT32_ROUNDING


def test_columns_that_do_not_suit_the_fits_are_refused():
    y, x, shared, _ = sample(6)
    with pytest.raises(ValueError, match="as many columns as there are responses"):
        own_design(y, x[:, :5], shared, None)
    solution = States.of(own_design(y, x, shared, None), Grouping.whole(ROWS)).solve(True)
    with pytest.raises(ValueError, match="not those of the fit"):
        evaluate(own_design(y[:, :3], x[:, :3], shared, None).without_responses(), None, solution, ["fitted"])
    with pytest.raises(ValueError, match="a time for some fits"):
        OwnColumn([block_of(shared), Block(np.arange(ROWS), unit=1e9)])


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("weighted", [False, True])
def test_screening_one_response_against_many_columns(any_thresholds, place, weighted):
    y, x, shared, weights = sample(19)
    y, weights = y[:, 0] + 1e6, weights[:, 0] if weighted else None
    x[shared > 0, 3] = np.nan
    covariates = [shared, np.arange(ROWS) + 1e9]
    predictors = [block_of(each) for each in covariates]
    predictors.insert(place, OwnColumn([block_of(x)]))
    responses = [block_of(np.broadcast_to(y[:, None], x.shape))]
    design = Design(ROWS, predictors, responses, block_of(weights) if weighted else None)
    solution = States.of(design, Grouping.whole(ROWS)).solve(True)
    for response in (0, 3, 18):
        terms = np.column_stack([*covariates[:place], x[:, response], *covariates[place:]])
        close([solution.params[response], solution.errors[response]], exact(y, terms, weights), 1e-12)


@pytest.mark.parametrize("layout", ["by row", "by column"])
@pytest.mark.parametrize("with_time", [False, True])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (3, 1e150), (3, 1e-200)])
def test_one_or_two_predictors_in_lanes_are_exact(layout, with_time, offset, scale):
    y, x, _, _ = sample(9, 301)
    x = (x + offset + np.linspace(0, 30, len(x))[:, None]) * scale
    x[0, 2], y[0, 2] = 1e15 * scale, np.nan
    times = [np.arange(len(x)) + 2e9] if with_time else []
    design = Design(len(x), [OwnColumn(LAYOUTS[layout](x)), *map(block_of, times)], LAYOUTS[layout](y))
    solution = States.of(design, Grouping.whole(len(x))).solve(True)
    for response in (0, 2, 8):
        want = exact(y[:, response], np.column_stack([x[:, response], *times]))
        close([solution.params[response], solution.errors[response]], want, 1e-12)


@pytest.mark.parametrize("responses", [3, 12])
@pytest.mark.parametrize("term", ["x", "I(x / 2)"])
def test_a_fill_value_spoils_only_the_fit_that_reads_it(responses, term):
    y, x, _, _ = (np.nan_to_num(each, nan=1.0) for each in sample(responses))
    x[:, 2] = np.linspace(-999, -500, ROWS)  # here it is a reading
    columns = {f"y_{place}": y[:, place] for place in range(responses)}
    clean = pd.DataFrame(columns | {f"x_{place}": x[:, place] for place in range(responses)})
    coded = clean.copy()
    coded.loc[7, "x_1"] = -999
    formula = "y_{s} ~ " + term.replace("x", "x_{s}")
    with pytest.warns(fr.FitWarning, match="-999"):
        fit = fr.ols(formula, coded)
    assert np.flatnonzero(np.isnan(fit.params[:, 1])).tolist() == [1]
    with pytest.warns(fr.FitWarning, match="-999"):
        predicted = np.asarray(fr.ols(formula, clean).predict(coded))
    assert np.argwhere(np.isnan(predicted)).tolist() == [[7, 1]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("weighted", [False, True])
def test_residuals_of_row_major_cubes(any_thresholds, dtype, weighted):
    y, x, shared, weights = sample(21)
    other = np.cos(x) if weighted else np.roll(x, 1, axis=0)
    weights = weights[:, 0] if weighted else np.ones(ROWS)
    predictors = {"x": x.astype(dtype), "shared": shared, "other": other}
    fit = fr.ols(y.astype(dtype), predictors, weights=weights if weighted else None)
    assert fit.resid.flags.c_contiguous
    for cell in range(21):
        design = sm.add_constant(np.c_[x[:, cell], shared, other[:, cell]])
        used = ~np.isnan(design.sum(axis=1) + y[:, cell] + weights)
        want = sm.WLS(y[used, cell], design[used], weights[used]).fit()
        close(fit.resid[used, cell], want.resid, 1e-9, 1e-11)
        close(fit.fittedvalues[used, cell], want.fittedvalues, 1e-9, 1e-11)
        assert np.isnan(fit.resid[~used, cell]).all() and np.isnan(fit.fittedvalues[~used, cell]).all()
