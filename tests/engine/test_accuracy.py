"""Against exact arithmetic, by every route that rows can take to a state."""

import itertools

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import close, exact

import fastreg as fr
from fastreg import thresholds


def named(y, x, w):
    columns = {"y": y, "w": np.ones(len(y)) if w is None else w} | {
        f"x{place}": each for place, each in enumerate(x.T)
    }
    return "y ~ " + " + ".join(list(columns)[2:]), columns, w is not None and "w" or None


def by_frame(library):
    def fit(y, x, w, _):
        formula, columns, weights = named(y, x, w)
        return fr.ols(formula, library(columns), weights=weights), ()

    return fit


def by_file(y, x, w, folder):
    formula, columns, weights = named(y, x, w)
    for part in range(2):
        pd.DataFrame(columns)[part::2].to_csv(folder / f"{part}.csv", index=False)
    return fr.ols(formula, folder / "*.csv", weights=weights), ()


def by_groups(shuffled):
    def fit(y, x, w, _):
        order = np.random.default_rng(0).permutation(3 * len(y)) if shuffled else np.arange(3 * len(y))
        y3, x3, keys = np.r_[y[::-1] * 1e9, y, y + np.inf], np.r_[x + 7, x, x], np.arange(3).repeat(len(y))
        return fr.ols(
            y3[order], x3[order], by=keys[order], weights=None if w is None else np.tile(w, 3)[order]
        ), 1

    return fit


def by_responses(count, order):
    def fit(y, x, w, _):
        others = np.random.default_rng(0).normal(size=(len(y), count)).copy(order)
        others[::9, 2], others[:, 1] = np.nan, y
        return fr.ols(others, x, weights=w), 1

    return fit


def among_others(values, count, order, seed=0):
    """The values as the second of so many columns, of which the third has gaps."""
    others = np.random.default_rng(seed).uniform(1, 2, (len(values), count)).copy(order)
    others[::9, 2], others[:, 1] = np.nan, values
    return others


def by_own_columns(count, order):
    """The last of several predictors is shared."""

    def fit(y, x, w, _):
        own = {f"x{place}": among_others(each, count, order, place + 1) for place, each in enumerate(x.T)}
        if x.shape[1] > 1:
            own[f"x{x.shape[1] - 1}"] = x[:, -1]
        weights = None if w is None else among_others(w, count, order)
        return fr.ols(among_others(y, count, order), own, weights=weights, axis=0), 1

    return fit


def by_screening(y, x, w, _):
    formula, columns, weights = named(y, x, w)
    candidates = {f"c{place}": each for place, each in enumerate(among_others(x[:, 0], 20, "F").T)}
    frame = pd.DataFrame(columns | candidates)
    return fr.ols(formula.replace("x0", "{c}"), frame, each={"c": list(candidates)}, weights=weights), 1


def by_chunks(y, x, w, _):
    halves, cuts = [fr.Accumulator(), fr.Accumulator()], [0, 1, 1, 3, len(y) // 2 + 2, len(y)]
    for number, (start, end) in enumerate(itertools.pairwise(cuts)):
        halves[number % 2].update(y[start:end], x[start:end], weights=None if w is None else w[start:end])
    return (halves[1] + halves[0]).fit(), ()


def by_chunks_of_responses(y, x, w, _):
    others = np.random.default_rng(0).normal(size=(len(y), 9))
    others[-5:, 2], others[:, 1] = np.nan, y
    accumulator = fr.Accumulator()
    for rows in (slice(len(y) // 3), slice(len(y) // 3, None)):
        accumulator.update(others[rows], x[rows], weights=None if w is None else w[rows])
    return accumulator.fit(), 1


def by_window(y, x, w, _):
    y, x = np.r_[np.full(11, 9.97e36), y], np.r_[np.full((11, x.shape[1]), -1e30), x]
    return fr.rolling(y, x, window=len(y) - 11, weights=None if w is None else np.r_[np.ones(11), w]), -1


ROUTES = {
    "arrays": lambda y, x, w, _: (fr.ols(y, x, weights=w), ()),
    "pandas": by_frame(pd.DataFrame),
    "polars": by_frame(pl.DataFrame),
    "arrow": by_frame(pa.table),
    "files": by_file,
    "sorted groups": by_groups(False),
    "shuffled groups": by_groups(True),
    "few responses": by_responses(3, "C"),
    "responses by row": by_responses(17, "C"),
    "responses by column": by_responses(17, "F"),
    "responses in chunks": by_chunks_of_responses,
    "few own columns": by_own_columns(3, "C"),
    "own columns by row": by_own_columns(11, "C"),
    "own columns by column": by_own_columns(11, "F"),
    "screening": by_screening,
    "chunks": by_chunks,
    "dask": lambda y, x, w, _: (fr.ols(da.from_array(y, 97), x, weights=w), ()),
    "window": by_window,
}


@st.composite
def problems(draw):
    """Gaps, ties, stuck stretches, offsets, scales, wild values and nearly collinear columns."""
    random, rows = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.sampled_from([24, 130, 420]))
    x = random.normal(size=(rows, draw(st.sampled_from([1, 2, 3, 8]))))
    if draw(st.booleans()):
        x[:, 0] = np.sort(np.round(x[:, 0] * 3))
    if x.shape[1] > 1:
        x[:, 1] = x[:, 0] + x[:, 1] * draw(st.sampled_from([1, 1e-3, 1e-6]))
    if draw(st.booleans()):
        x[: rows // 3, -1] = 0.3
    y = x.sum(axis=1) + random.normal(size=rows) * draw(st.sampled_from([10, 1e-5]))
    x, y = x + draw(st.sampled_from([0, 9, 1e6])), y + draw(st.sampled_from([0, -7, 1e8]))
    y[random.random(rows) < draw(st.sampled_from([0, 0.05, 0.3]))] = np.nan
    if draw(st.booleans()):
        row = draw(st.sampled_from([0, rows - 1]))
        x[row, 0], y[row] = 1e15, np.nan
    x[random.random(rows) < draw(st.sampled_from([0, 0.03])), -1] = np.nan
    weights = draw(
        st.sampled_from(
            [None, None, random.random(rows) * (np.arange(rows) != 5), 10 ** random.uniform(-103, -99, rows)]
        )
    )
    x_scale, y_scale = draw(
        st.sampled_from([(1, 1), (1e150, 1e150), (1e-150, 1), (1e-250, 1e-200), (1, 1e200)])
    )
    return y * y_scale, x * x_scale, weights


@given(problems())
def test_every_route_is_exact(tmp_path_factory, problem):
    want = exact(*problem)
    for name, route in ROUTES.items():
        fit, place = route(*problem, tmp_path_factory.mktemp("route"))
        assert fit.status[place] == 0, name
        np.testing.assert_allclose(fit.bse[place], want[1], rtol=1e-12, err_msg=name)
        assert (np.abs(fit.params[place] - want[0]) <= 1e-12 * (np.abs(want[0]) + want[1])).all(), name


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("start", "degree", "digits"), [(0, 5, 14), (0, 9, 13), (1000, 4, 11)])
def test_polynomials_keep_more_digits_than_qr(route, start, degree, digits, tmp_path):
    x = (start + np.arange(41.0))[:, None] ** np.arange(1, degree + 1)
    y = np.cos(x[:, 0]) + x[:, 1] / 7
    fit, place = ROUTES[route](y, x, None, tmp_path)
    close([fit.params[place], fit.bse[place]], exact(y, x), 10.0**-digits)


@pytest.mark.usefixtures("tiny_thresholds")
@pytest.mark.parametrize("route", ROUTES)
def test_splitting_the_work_costs_no_digits(route, tmp_path):
    random = np.random.default_rng(0)
    x = np.c_[np.linspace(1e6, 3e6, 700), random.normal(1e9, 1, 700)]
    y = np.where(random.random(700) < 0.05, np.nan, x[:, 0] + random.normal(size=700))
    weights = random.random(700)
    fit, place = ROUTES[route](y, x, weights, tmp_path)
    close([fit.params[place], fit.bse[place]], exact(y, x, weights), 1e-13)


@pytest.mark.usefixtures("tiny_thresholds")
@pytest.mark.parametrize("predictors", range(1, 8))
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_partitioned_rows_of_any_width_are_exact(predictors, dtype, monkeypatch):
    monkeypatch.setattr(thresholds, "ROWS_IN_CACHE", 400)
    monkeypatch.setattr(thresholds, "CODES_A_TASK", 400)
    random = np.random.default_rng(0)
    y, x = random.normal(1e6, 1, 300), random.normal(9, 1, (300, predictors)).astype(dtype)
    fit, place = ROUTES["shuffled groups"](y, x, None, None)
    close([fit.params[place], fit.bse[place]], exact(y, x.astype(float)), 1e-13)


def test_without_an_intercept():
    random = np.random.default_rng(0)
    y, x, w = random.normal(1e4, 1, 99), random.normal(1e6, 1, (99, 2)), random.random(99)
    fit = fr.ols(y, x, weights=w, intercept=False)
    close([fit.params, fit.bse], exact(y, x, w, intercept=False), 1e-14)


def test_weights_across_many_decades():
    x = np.geomspace(1e-6, 1e9, 300)
    y = 1e-6 + 2 * x * (1 + np.sin(np.arange(300)) / 100)
    fit = fr.ols(y, x, weights=x**-2)
    close([fit.params, fit.bse], exact(y, x, x**-2), 1e-14)


def test_a_long_column_is_summed_exactly():
    steps = np.arange(3_000_000)
    fit = fr.ols(steps / 8 + 1e9 + np.tile([1, -1, -1, 1], 750_000), 1.7e9 + steps)
    assert fit.params.tolist() == [1e9 - 1.7e9 / 8, 1 / 8] and fit.sums.sse == pytest.approx(3e6, rel=1e-15)


@given(st.integers(0, 2**32), st.integers(-(2**40), 2**40), st.integers(-900, 900))
def test_shift_scale_and_row_order_change_nothing(seed, shift, power):
    random = np.random.default_rng(seed)
    y, x, order = random.normal(size=200), random.integers(0, 999, (200, 2)) / 8, random.permutation(200)
    before, after = fr.ols(y, x), fr.ols(y[order], (x[order] + shift) * 2.0**power)
    close(
        np.array([after.params[1:], after.bse[1:]]) * 2.0**power, [before.params[1:], before.bse[1:]], 1e-15
    )


@given(
    st.integers(0, 2**32),
    st.sampled_from([0, 1, 3, 9]),
    st.sampled_from([0, 0.002, 0.07, 0.6]),
    st.sampled_from("CF"),
)
def test_a_response_does_not_depend_on_the_others(seed, predictors, missing, order):
    random, rows = np.random.default_rng(seed), 900
    x = random.normal(size=(rows, predictors)) + random.choice([0, 50, 1e9], predictors)
    y = (random.normal(size=(rows, 19)) * random.choice([1, 1, 1, 1e-200], 19)).cumsum(
        axis=0
    ) + random.choice([0, 30], 19)
    y[random.random(y.shape) < missing] = np.nan
    y[:, 3], y[300:600, 5], y[:450, 6], y[:, 7] = np.nan, np.nan, np.nan, 0.3
    if predictors and seed % 2:
        x[:450, -1], y[450:, 1] = 0.3, np.nan
        x[700, 0], y[700, ::2] = random.choice([1e12, np.inf, np.nan]), np.nan
    batch = fr.ols(y.copy(order), x)
    for place in range(19):
        alone = fr.ols(y[:, place], x)
        assert (batch.status[place], batch.nobs[place]) == (alone.status, alone.nobs)
        close([batch.params[place], batch.bse[place]], [alone.params, alone.bse], 1e-12)


@pytest.mark.parametrize("stuck", [False, True])
def test_rows_that_a_response_lacks_do_not_blur_its_predictor(stuck):
    """Shared sums may not serve a response whose predictor is wild in its gaps, or varies only there."""
    random = np.random.default_rng(0)
    y = random.normal(size=(900, 16))
    x = np.full(900, 0.3) if stuck else random.normal(size=900)
    gaps = np.arange(140, 900, 29)
    x[gaps] += np.sin(gaps) * 1e12
    y[gaps, 3] = np.nan
    fit = fr.ols(y, x)
    if stuck:
        close(fit.params[3], [np.nanmean(y[:, 3]), np.nan], 1e-13)
    else:
        close([fit.params[3], fit.bse[3]], exact(y[:, 3], x), 1e-13)


SURPRISES = {
    "none": lambda values: values,
    "a spike": lambda values: values + 1e9 * (np.arange(len(values)) == 5000),
    "a gap": lambda values: np.where(np.arange(len(values)) % 4001 == 4000, np.nan, values),
    "growth": lambda values: values * np.geomspace(1e-8, 1e8, len(values)),
    "a fall towards zero": lambda values: values + np.linspace(900, 0, len(values)),
    "nearly doubling": lambda values: values + np.linspace(100, 190, len(values)),
    "waking up": lambda values: np.where(np.arange(len(values)) < 3000, 0.3, values),
    "waking from zero": lambda values: np.where(np.arange(len(values)) < 3000, 0, values * 1e-200),
}


def check_routes_that_guess(y, x):
    """Long, light fits assume that each tile is like the rows before it."""
    want = exact(y, x)
    strip = fr.ols(np.column_stack([y] * 16), x)
    cells = fr.ols(np.column_stack([y] * 16), {"x": np.column_stack([x] * 16)}, axis=0)
    for fit in (fr.ols(y, x, by=np.zeros(len(y), int))[0], fr.ols(y, x), strip[9], cells[1]):
        close([fit.params, fit.bse], want, 1e-14)


@pytest.mark.parametrize(
    ("surprise", "dtype"),
    [*((each, "f8") for each in SURPRISES), ("none", "f4"), ("a spike", "f4"), ("a gap", "f4")],
)
def test_guesses_from_earlier_rows_never_cost_digits(surprise, dtype):
    x, noise = np.random.default_rng(0).normal(size=(2, 7000))
    for y, x_used in ((SURPRISES[surprise](x + noise), x), (x + noise, SURPRISES[surprise](x))):
        check_routes_that_guess(y.astype(dtype), x_used.astype(dtype))


def test_a_guessed_shift_that_would_round_is_dropped():
    """The later rows are within the guessed bound, and the residuals are small enough to show rounding."""
    random = np.random.default_rng(0)
    x = np.r_[random.uniform(1, 1.99, 2000), random.uniform(0.3, 0.45, 5000)]
    check_routes_that_guess(x + 1e-7 * random.normal(size=7000), x)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("predictors", [30, 95, 97])
def test_threads_that_share_a_wide_solve_give_the_bits_of_one(predictors, intercept, monkeypatch):
    random = np.random.default_rng(1)
    x = random.normal(size=(200, predictors)) + random.choice([0, 1e4], predictors)
    x[:, -2] = x[:, 0]
    y = random.normal(size=200) + 1e3
    alone = fr.ols(y, x, intercept=intercept)
    monkeypatch.setattr(thresholds, "SOLVED_ALONE_ABOVE_COLUMNS", 24)
    monkeypatch.setattr(thresholds, "MOST_SMALL_PREDICTORS", 24)
    monkeypatch.setattr("fastreg.engine.solvers.thread_count", lambda: 2)
    shared = fr.ols(y, x, intercept=intercept)
    close([shared.params, shared.bse], [alone.params, alone.bse], 0)
    assert (shared.status, shared.rsquared) == (alone.status, alone.rsquared)
    assert np.isnan(shared.params).sum() == 1


@pytest.mark.parametrize("predictors", [22, 39, 300])
def test_a_wide_fit_is_the_same_alone_and_in_a_batch(predictors):
    random = np.random.default_rng(0)
    x, y = random.integers(0, 99, (400, predictors)) + 1e6, random.integers(0, 99, (400, 2)) / 4
    x[:, 17] = x[:, 3] - x[:, 9]
    alone, kept = fr.ols(y[:, 0], x), np.arange(predictors) != 17
    close([alone.params, alone.bse], [fr.ols(y, x).params[0], fr.ols(y, x).bse[0]], 0)
    centred = x[:, kept] - x[:, kept].mean(axis=0)
    close(alone.params[1:][kept], np.linalg.lstsq(centred, y[:, 0] - y[:, 0].mean())[0], 0, 1e-11)
    close(alone.predict(x), y[:, 0] - alone.resid, 0, 1e-12)
    assert np.isnan(alone.params).nonzero()[0].tolist() == [18]
    mostly_dead = np.full((400, 17), np.nan)  # so that a factored head meets a new response in one lane
    mostly_dead[:, ::8] = y[:, [1, 0, 0]]
    close(fr.ols(mostly_dead, x).params[8::8], [alone.params] * 2, 0)
