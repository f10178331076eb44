"""Many responses, which share the sums of their predictors."""

import pickle

import numpy as np
import pytest
from designs import design_of, states_of
from support import close, exact

import fastreg as fr
from fastreg import thresholds
from fastreg.engine.design import Block, Design
from fastreg.engine.grouping import Grouping
from fastreg.engine.solution import EMPTY, NONFINITE
from fastreg.engine.states import States
from fastreg.engine.threads import scratch, single_threaded

ROWS, RESPONSES = 600, 21
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(ROWS, 3)) + [0, 50, -7]
COMPLETE = RANDOM.normal(size=(ROWS, RESPONSES)) + X[:, :1] + 100 * (np.arange(RESPONSES) % 2)
Y = COMPLETE.copy()
Y[10:40:3, 2] = Y[400::5, 5] = Y[::2, 8] = Y[:300, 11] = Y[:, 13] = np.nan
Y[np.arange(ROWS) % 7 > 0, 17] = np.nan
CODES = np.arange(ROWS) % 2


@pytest.fixture(params=["usual", "tiny"])
def any_thresholds(request):
    if request.param == "tiny":
        request.getfixturevalue("tiny_thresholds")


KNOWN = {}


def exact_once(*arguments):
    """Exact arithmetic is slow, and most tests here ask for the same fits."""
    key = tuple(np.asarray(each, float).tobytes() for each in arguments)
    if key not in KNOWN:
        KNOWN[key] = exact(*arguments)
    return KNOWN[key]


def assert_exact(states, y, x, group=0, weights=None, intercept=True):
    solution = states.solve(intercept)
    for place, response in enumerate(y.T):
        fit = group * y.shape[1] + place
        assert solution.nobs[fit] == np.count_nonzero(~np.isnan(response))
        if solution.nobs[fit]:
            close(
                [solution.params[fit], solution.errors[fit]],
                exact_once(response, x, weights, intercept),
                1e-12,
            )
        else:
            assert solution.status[fit] == EMPTY


def heads_in(states):
    """Without the empty one."""
    return len(states.to_arrays()["heads"]) - 1


def merged_halves():
    states = states_of(Y[:300], X[:300], CODES[:300])
    states.absorb(np.arange(2), states_of(Y[300:], X[300:], CODES[300:]))
    return states


@pytest.mark.usefixtures("any_thresholds")
def test_only_responses_with_gaps_have_heads_of_their_own():
    assert heads_in(states_of(COMPLETE, X)) == 1
    assert heads_in(states_of(COMPLETE, X, CODES)) == 2
    assert heads_in(states_of(Y, X)) == 6


@pytest.mark.usefixtures("any_thresholds")
@pytest.mark.parametrize("layout", ["C", "F", "strided", "reversed"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_layout_is_exact(layout, dtype, weighted):
    y = Y.astype(dtype, order="F" if layout == "F" else "C")
    y = {"strided": y.repeat(2, axis=1)[:, ::2], "reversed": y[::-1, ::-1]}.get(layout, y)
    weights = np.linspace(0.5, 3, ROWS) if weighted else None
    states = States.of(design_of(y, X, weights), Grouping.whole(ROWS))
    assert_exact(states, y.astype(float), X, weights=weights, intercept=layout != "F")
    close(states.log_weights, np.log(weights) @ ~np.isnan(y) if weighted else np.zeros(RESPONSES), 1e-13)


@pytest.mark.usefixtures("any_thresholds")
def test_a_late_change_of_shift_or_scale_costs_nothing():
    y = Y + 1000
    y[150, 1], y[590, 2], y[300, 3], y[450, 8] = 0.25, -3, 1e70, 5000
    y[:200, 4] *= 1e-90
    assert_exact(states_of(y, X), y, X)


def test_times_keep_their_digits_among_other_responses():
    ticks = 1_700_000_000 * 10**9 + np.round(COMPLETE[:, 0] * 50).astype(np.int64)
    design = Design(ROWS, [Block(X)], [Block(COMPLETE), Block(ticks, 2.0**-80)])
    slopes = States.of(design, Grouping.whole(ROWS)).solve(True).params[-1, 1:]
    close(slopes, exact((ticks - ticks[0]).astype(float), X)[0][1:], 1e-13)


@pytest.mark.usefixtures("any_thresholds")
@pytest.mark.parametrize("order", ["C", "F"])
def test_integers_share_a_head_unless_they_are_huge(order):
    counts = np.array(np.round(COMPLETE * 50) - 70, np.int64, order=order)
    expected = counts.astype(float)
    counts[7, 3], expected[7, 3] = np.iinfo(np.int64).min, np.nan
    counts[:, 9] += 2**60
    states = States.of(Design(ROWS, [Block(X)], [Block(counts, 2.0**-80)]), Grouping.whole(ROWS))
    assert heads_in(states) == 3
    slopes = [exact_once(response, X, None, True)[0][1:] for response in expected.T]
    close(states.solve(True).params[:, 1:], slopes, 1e-13)


COPIES = {
    "itself": lambda states: states,
    "pickled": lambda states: pickle.loads(pickle.dumps(states)),
    "saved": lambda states: States.from_arrays(states.to_arrays(), 2, 3, RESPONSES),
    "whole": lambda states: States(states.values, 2, 3, RESPONSES, states.traits),
    "resized": lambda states: states.resized(9).resized(2),
    "split and joined": lambda states: States.side_by_side(
        [states.select(None, np.arange(9)), states.select(None, np.arange(9, RESPONSES))]
    ),
    "joined to whole states": lambda states: States.side_by_side(
        [states_of(Y[:, :2], X, CODES), states.select(None, np.arange(2, RESPONSES))]
    ),
}


@pytest.mark.parametrize("copy", COPIES)
def test_chunks_with_different_gaps_merge(copy):
    states = COPIES[copy](merged_halves())
    assert_exact(states, Y[1::2], X[1::2], 1)
    assert_exact(states.with_predictors([0, 2]), Y[::2], X[::2, ::2])
    states.absorb(np.array([1]), states_of(COMPLETE[:50], X[:50]))
    assert_exact(states, np.r_[Y[1::2], COMPLETE[:50]], np.r_[X[1::2], X[:50]], 1)
    assert_exact(states, Y[::2], X[::2])


def test_a_group_that_is_selected_twice_changes_once():
    states = merged_halves().select(np.array([0, 0]))
    kept = states.select(np.array([1]))
    states.absorb(np.array([1]), states_of(Y[1::2], X[1::2]))
    assert_exact(states, Y[::2], X[::2])
    assert_exact(states, Y, X, 1)
    states.overwrite(np.array([1]), kept)
    assert_exact(states, Y[::2], X[::2], 1)


def test_voiding_and_clearing_spare_the_fits_that_share_a_head():
    states = states_of(Y, X)
    places = np.arange(RESPONSES)
    voided = states.voided(np.isin(places, [0, 2, 13]), more_rows=np.isin(places, [0, 13]) * 4)
    voided.clear(places == 1)
    solution = voided.solve(True)
    assert solution.status[[0, 1, 2, 3, 13]].tolist() == [NONFINITE, EMPTY, NONFINITE, 0, NONFINITE]
    assert solution.nobs[[0, 1, 3, 13]].tolist() == [ROWS + 4, 0, ROWS, 4]
    assert_exact(voided.select(None, np.arange(3, 13)), Y[:, 3:13], X)
    assert_exact(states, Y, X)


def test_extremes_are_those_of_each_response():
    predictors, responses = states_of(Y, X).extremes()
    close(responses, [np.fmin.reduce(Y), np.fmax.reduce(Y)], 0)
    close([np.fmin.reduce(predictors), np.fmax.reduce(predictors)], [X.min(axis=0), X.max(axis=0)], 0)


@pytest.mark.parametrize("head", [-1, 99, np.nan])
def test_saved_fits_must_name_heads_that_exist(head):
    arrays = states_of(Y, X).to_arrays()
    with pytest.raises(ValueError, match="heads lacks"):
        States.from_arrays(arrays | {"head_of": np.r_[head, arrays["head_of"][1:]]}, 1, 3, RESPONSES)


@pytest.mark.usefixtures("any_thresholds")
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("by", [None, CODES])
def test_residuals_and_their_autocorrelation_are_those_of_each_response_alone(order, by):
    y = (Y + np.sin(np.arange(ROWS) / 3)[:, None]).copy(order)
    x = np.where(np.arange(ROWS)[:, None] == 70, np.nan, X)
    options = {"by": by, "weights": np.arange(ROWS) % 5, "cov_type": "AR1"}
    batch = fr.ols(y, x, **options)
    for place in (0, 2, 11, 13, 17, 18):
        alone = fr.ols(y[:, place], x, **options)
        close(batch.bse[..., place, :], alone.bse, 1e-11)
        close(
            [batch.resid[:, place], batch.fittedvalues[:, place]], [alone.resid, alone.fittedvalues], 0, 1e-12
        )


@pytest.mark.parametrize("predictors", [0, 1, 3, 26])
@pytest.mark.parametrize("weighted", [False, True])
def test_long_runs_of_fits_are_solved_to_the_same_bits(predictors, weighted, monkeypatch):
    random = np.random.default_rng(0)
    x = random.normal(size=(80, predictors)) + 1e5 * (np.arange(predictors) % 2)
    y = random.normal(size=(80, 1203)) + random.choice([0, 1e7, -30], 1203)
    y[:, 50], y[:, 130], y[3, 210], y[:, 290], y[5, 370] = 4.0, x.sum(axis=1), np.nan, np.nan, np.inf
    y[:, 450] *= 1e100
    y[:, 530] *= 1e-100
    y[:, 600:700] = x.sum(axis=1)[:, None] + y[:, 600:700] * np.geomspace(1e-22, 1e-8, 100)
    states = states_of(y, x, np.arange(80) // 40, random.random(80) * 1e-70 if weighted else None)
    monkeypatch.setattr(thresholds, "FEWEST_FITS_IN_RUNS", 10**9)
    usual = states.solve(True)
    monkeypatch.setattr(thresholds, "FEWEST_FITS_IN_RUNS", 1)
    in_runs = states.solve(True)
    np.testing.assert_array_equal(in_runs.estimates, usual.estimates)
    assert in_runs.flagged == usual.flagged > 0


@pytest.mark.usefixtures("tiny_thresholds")
@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("rows", [13, 150])
def test_a_last_task_or_strip_of_any_width_is_read_as_its_type(layout, dtype, rows):
    random = np.random.default_rng(1)
    x = random.normal(size=rows)
    all_y, all_own = random.integers(0, 50, (2, rows, 50))
    lines = np.polyfit(x, all_y, 1)[::-1].T
    own_lines = [np.polyfit(own, y, 1)[::-1] for own, y in zip(all_own.T, all_y.T, strict=True)]
    for count in range(2, 51):
        y, own = (values[:, :count].astype(dtype, order=layout) for values in (all_y, all_own))
        fit = fr.ols(y, x)
        close(fit.params, lines[:count], atol=1e-12)
        close(fit.resid, y - lines[:count, 0] - np.outer(x, lines[:count, 1]), atol=1e-12)
        close(fr.ols(y, {"own": own}).params, own_lines[:count], atol=1e-12)


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("odd_one", [0, 8, 20, 34])
@pytest.mark.parametrize("oddity", ["gap", "empty", "tiny", "code"])
def test_short_series_are_exact_before_and_after_an_odd_one(layout, odd_one, oddity):
    random = np.random.default_rng(2)
    x = X[:15].copy()
    x[4, 1] = np.nan
    y = np.asarray(random.normal(size=(15, 35)) + 1000 * (np.arange(35) % 3), order=layout)
    if oddity == "tiny":
        y[:, odd_one] *= 1e-100
    else:
        y[slice(None) if oddity == "empty" else 7, odd_one] = -9999 if oddity == "code" else np.nan
    states = states_of(y, x)
    assert_exact(states, np.delete(y, 4, axis=0), np.delete(x, 4, axis=0))
    assert states.may_hold_fill == (oddity == "code")


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("rows", [15, 131])
def test_the_digest_covers_every_response(layout, rows):
    y = COMPLETE[:rows].copy(layout)
    digests = {states_of(y, X[:rows]).digest}
    for response in range(RESPONSES):
        for row in (0, -1):
            changed = y.copy(layout)
            changed[row, response] += 1e-9
            digests.add(states_of(changed, X[:rows]).digest)
    assert len(digests) == 2 * RESPONSES + 1


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("gaps", [[0], [127, 128], [63, 64, 299], range(5, 260), range(0, 300, 3)])
def test_a_few_gaps_among_many_rows_give_exact_heads(gaps, weighted):
    random = np.random.default_rng(5)
    x = random.normal(size=(300, 4)) + [0, 1e5, 0, -3]
    y, weights = random.normal(size=(300, 9)), random.uniform(1, 3, 300) if weighted else None
    y[list(gaps), 8] = y[200, 2] = np.nan
    x[70, 0] = np.nan
    solution = states_of(y, x, weights=weights).solve(True)
    for fit in (2, 8):
        close([solution.params[fit], solution.errors[fit]], exact(y[:, fit], x, weights), 1e-14)


@pytest.mark.parametrize("predictors", [*range(1, 18), 30, 55])
def test_nothing_depends_on_what_the_scratch_memory_held(predictors):
    random = np.random.default_rng(predictors)
    x, y = random.normal(size=(200, predictors)), random.normal(size=(200, 9))
    y[::7, 3] = np.nan
    memory = scratch(1 << 17)
    for responses in (y, y[:, 3]):
        found = []
        for held in (0.0, np.nan, 1e9):
            memory.fill(held)
            with single_threaded():
                found.append(states_of(responses, x).solve(True).estimates)
        close(found[1:], [found[0]] * 2, 0)
