import pickle

import numpy as np
import pytest
from designs import design_of, states_of
from support import close, exact

from fastreg.engine.design import Block, Design, Pin
from fastreg.engine.fill_codes import FILL_CODES, is_fill_code
from fastreg.engine.grouping import Grouping, Segments
from fastreg.engine.small import solve_small
from fastreg.engine.solution import ALIASED, EMPTY, NONFINITE, PERFECT
from fastreg.engine.states import States
from fastreg.engine.windows import lay_out, solve_windows, window_states

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 3)) + [0, 50, -7]
Y = RANDOM.normal(size=(120, 4)) + X[:, :1]
CODES = np.arange(120) % 3
FINE = 5e6 + X[:, 0] + 0.05 * Y[:, 0]  # in float32 its residuals would be rounding


def assert_exact(states, fit, y, x):
    solution = states.solve(True)
    close([solution.params[fit], solution.errors[fit]], exact(y, x), 1e-12)


def test_selecting_groups_responses_and_predictors():
    states = states_of(Y, X, CODES)
    some = states.select(np.array([2, 0]), np.array([3, 1])).with_predictors([0, 2])
    assert (some.n_groups, some.n_predictors, some.n_responses) == (2, 2, 2)
    assert some.counts.tolist() == [40] * 4
    assert_exact(some, 1, Y[2::3, 1], X[2::3, ::2])
    taken = states.solve(True).take(np.array([5, 7]), np.array([1, 3]))
    assert_exact(taken.states, 1, Y[1::3, 3], X[1::3])


def test_absorbing_and_undoing():
    states = states_of(Y[:60], X[:60], CODES[:60]).resized(4)
    before = states.solve(True)
    groups = np.array([1, 3])
    kept = states.select(groups)
    states.absorb(groups, states_of(np.float32(Y[60:]), X[60:], CODES[60:] % 2))
    more = 60 + np.flatnonzero(CODES[60:] % 2 == 0)
    assert_exact(states, 4, np.r_[Y[1:60:3, 0], np.float32(Y[more, 0])], np.r_[X[1:60:3], X[more]])
    states.overwrite(groups, kept)
    close(states.solve(True).errors, before.errors, 0)
    assert states.solve(True).status[12:].tolist() == [EMPTY] * 4


def test_absorbing_refuses_what_the_kernel_cannot_take():
    states = states_of(Y, X)
    with pytest.raises(ValueError, match="different models"):
        states.absorb(np.array([0]), states_of(Y, X[:, :2]))
    for group in (-1, 1):
        with pytest.raises(IndexError):
            states.absorb(np.array([group]), states)


def mixed_states():
    """Only the second response of the second group has rows from a float32 chunk."""
    states = states_of(np.c_[FINE, FINE], X[:, :2], np.arange(120) % 2)
    coarse = np.float32(np.c_[FINE, FINE])
    coarse[::2] = coarse[:, 0] = np.nan
    states.absorb(np.arange(2), states_of(coarse, np.float32(X[:, :2]), np.arange(120) % 2))
    return states


COPIES = {
    "itself": lambda states: states,
    "pickled": lambda states: pickle.loads(pickle.dumps(states)),
    "saved": lambda states: States.from_arrays(states.to_arrays(), 2, 2, 2),
    "resized": lambda states: states.resized(9).select(np.arange(2)),
    "fewer predictors": lambda states: states.with_predictors([0]),
    "split and joined": lambda states: States.side_by_side(
        [states.select(None, [0]), states.select(None, [1])]
    ),
}


@pytest.mark.parametrize("copy", COPIES)
def test_rounding_follows_each_fits_own_rows(copy):
    states = COPIES[copy](mixed_states())
    assert states.solve(True).status.tolist() == [0, 0, 0, PERFECT]
    assert not states.with_float64_rounding().solve(True).status.any()


def test_an_empty_coarse_chunk_and_a_blank_column_leave_no_trace():
    states = states_of(np.float32(FINE * np.nan), X[:, 0])
    days = Block(np.arange(120) * 86_400, 2.0**-80, tick=10**9, unit=86_400e9)
    states.absorb(np.array([0]), States.of(Design(120, [days], [Block(FINE)]), Grouping.whole(120)))
    assert states.units.tolist() == [86_400e9, 1]
    assert_exact(states, 0, FINE, np.arange(120.0))


def test_saved_arrays_must_have_the_models_shape():
    arrays = mixed_states().to_arrays()
    for name, values in arrays.items():
        with pytest.raises(ValueError, match=f"{name} has shape"):
            States.from_arrays(arrays | {name: values[1:]}, 2, 2, 2)


def test_voided_fits_keep_their_counts_and_extremes():
    states = states_of(Y[:, :2], X, CODES).resized(4)
    voided = states.voided(np.arange(8) % 3 == 0)
    solution = voided.solve(True)
    assert solution.status.tolist() == [NONFINITE, 0, 0, NONFINITE, 0, 0, EMPTY, EMPTY]
    assert solution.nobs.tolist() == [40] * 6 + [0] * 2
    assert np.isnan(solution.params[3]).all() and np.isnan(solution.means[3]).all()
    assert_exact(states, 3, Y[1::3, 1], X[1::3])
    predictors, responses = voided.extremes()
    close(np.nanmin(predictors, axis=0), X.min(axis=0), 0)
    close(
        np.sort(responses, axis=0)[:6],
        np.sort([f(Y[g::3, :2], 0) for g in range(3) for f in (np.min, np.max)], 0),
        0,
    )
    assert np.isnan(responses).sum() == 4


def test_fill_codes():
    codes = [99, -999, 9.99, 999.9, -9999.99, 999999999999999, -32768, 1e20, 9.96921e36, 3.4028235e38]
    assert is_fill_code(codes).all()
    assert is_fill_code(np.float32([-99.9, 9999.9, 1e20, 9.96921e36, 9.99e33])).all()
    assert not is_fill_code([0, 9, 9.9, 100, 1e9, np.float32(1e11), 999.0000001, np.nan, np.inf]).any()
    assert (np.diff(FILL_CODES) > 0).all()


def test_every_code_is_noticed_and_no_neighbour_is():
    for code in (*FILL_CODES, *-FILL_CODES, np.inf, -np.inf):
        for value in (code, np.nextafter(code, 0)):
            assert states_of([0.5, 1, value], [1.0, 2, 3]).may_hold_fill == (value == code)
            assert (solve_small(np.array([1.0, 2, 3]), np.array([0.5, 1, value]), None, True) is None) == (
                value == code
            )


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_the_small_route_gives_the_same_bits(dtype):
    x = np.abs(X * 9).astype(dtype)
    small, general = solve_small(Y[:, 0], x, None, True), states_of(Y[:, 0], x)
    assert small.states.digest == general.digest
    close([small.params, small.errors], [general.solve(True).params, general.solve(True).errors], 0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_dependencies(dtype):
    site = np.arange(120) % 2
    columns = [
        X[:, 1],
        site,
        1 - site,
        X[:, 0],
        1.8 * X[:, 1] + 32,
        0 * site,
        X[:, 0] * 1e-3 - X[:, 1],
        0 * site + 0.3,
    ]
    x = np.column_stack(columns).astype(dtype)
    solution = states_of(np.c_[Y[:, 0], Y[:, 0] * np.nan], x, weights=np.full(120, 1e12)).solve(True)
    assert solution.status.tolist() == [ALIASED, EMPTY]
    found = solution.dependencies()
    assert [np.flatnonzero(row).tolist() for row in found[0]] == [
        [],
        [],
        [],
        [0, 2],
        [],
        [0, 1],
        [],
        [1, 4],
        [0],
    ]
    assert not found[1].any()
    assert np.argwhere(states_of(Y[:, 0], np.c_[X, 3 * X[:, 1]]).solve(False).dependencies()).tolist() == [
        [0, 4, 2]
    ]


def test_an_explicit_order_may_leave_rows_out():
    order = RANDOM.permutation(120)[:100]
    grouping = Grouping(120, 3, segments=Segments(order, np.array([70, 0, 0]), np.array([100, 0, 70])))
    codes = np.full(120, -1)
    codes[order] = [2] * 70 + [0] * 30
    assert grouping.codes.tolist() == codes.tolist()
    assert grouping.recoded(np.array([7, 8, 9])).tolist() == np.where(codes < 0, -1, codes + 7).tolist()
    assert_exact(States.of(design_of(Y, X), grouping), 8, Y[order[:70], 0], X[order[:70]])


def test_windows_that_are_emptied_or_voided():
    design, layout = design_of(Y[:, 0], X), lay_out(Grouping.whole(120), None, 10, 1)
    void = np.isin(np.arange(120), [3, 50])
    solution, excused = solve_windows(design, layout, True, 10, None, void)
    assert np.flatnonzero(excused).tolist() == list(range(9)) and solution.flagged == 1
    assert (solution.status[[3, 50, 51]].tolist(), solution.nobs[50]) == ([EMPTY, NONFINITE, 0], 10)
    assert not solution.has_states
    solution.find_states_with(lambda: window_states(design, layout))
    close(solution.states.solve(True).estimates, solution.estimates, 0)
    one = solution.take(np.array([50]), np.array([0]), lambda: states_of(Y[41:51, 0], X[41:51]))
    assert one.states.solve(True).status.tolist() == [NONFINITE]


def test_a_resized_input_is_noticed():
    owner = np.arange(240.0)
    design = design_of(owner[::2], np.lib.stride_tricks.as_strided(owner, (120,)))
    States.of(design, Grouping.whole(120))
    pin = Pin(design.arrays)
    assert not pin.has_moved()
    assert "table" not in vars(pickle.loads(pickle.dumps(design)))
    owner.resize(10, refcheck=False)
    assert pin.has_moved()
