"""The short way through `ols` for one small fit of plain columns, where binding takes longer than fitting.

It gives what the general way would, or declines. Anything unusual, and every mistake, is left to that way.
"""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain

import numpy as np

from fastreg.data.adapters import UserData
from fastreg.data.frame import Frame
from fastreg.data.libraries import as_frame, is_eager
from fastreg.data.source import Source, changed
from fastreg.engine.design import Pin
from fastreg.engine.fill_codes import is_one_fill_code
from fastreg.engine.small import is_small, solve_small
from fastreg.engine.solution import Solution
from fastreg.fitting import passes
from fastreg.formula.binding import Options, bind, formula_model
from fastreg.formula.chunk import Chunk
from fastreg.formula.few_rows import takes_plain_numbers
from fastreg.formula.model import Model
from fastreg.formula.undefined import ALL_DEFINED
from fastreg.results import solving
from fastreg.results.batch import Batch
from fastreg.results.fit import Fit
from fastreg.results.result import Result

_ONE_FIT = Batch()


def fit_if_small(y: UserData, x: UserData, weights: UserData, intercept: bool) -> Fit | None:
    if type(y) is np.ndarray is type(x) and type(intercept) is bool:
        if (solution := _solve(y, x, weights, intercept)) is None:
            return None
        model = _model_of_arrays(x.shape[1:], weights is not None, intercept)
        return _fit(model, _ONE_FIT, solution, len(y), partial(_read_arrays, model, solution, y, x, weights))
    if type(y) is str and intercept is True and (weights is None or type(weights) is str):
        plain = _plain_model(y, weights)
        if plain is not None and (type(x) is dict or is_eager(x)):
            return _fit_of_frame(plain, as_frame(x, plain.roles))
    return None


def _solve(
    y: np.ndarray, x: np.ndarray | list[np.ndarray], weights: UserData, intercept: bool
) -> Solution | None:
    if y.ndim != 1 or not (weights is None or _are_plain_weights(weights, len(y))):
        return None
    return solve_small(y, x, weights, intercept)


def _are_plain_weights(weights: UserData, rows: int) -> bool:
    """Complete, not negative, and not ending at a fill code."""
    if type(weights) is not np.ndarray or weights.dtype != np.float64 or weights.shape != (rows,):
        return False
    if not (rows and weights.flags.aligned and is_small(rows, 0)):
        return False
    return np.minimum.reduce(weights) >= 0 and not is_one_fill_code(np.maximum.reduce(weights))


@lru_cache(64)
def _model_of_arrays(row_shape: tuple[int, ...], weighted: bool, intercept: bool) -> Model:
    options = Options(weights=np.empty(0) if weighted else None, intercept=intercept)
    return bind(np.empty(0), np.empty((0, *row_shape)), options)[0]


def _read_arrays(
    model: Model, solution: Solution, y: np.ndarray, x: np.ndarray, weights: np.ndarray | None
) -> Iterator[Chunk]:
    _check_same(solution, _solve(y, x, weights, model.intercept))
    yield passes.whole_chunk(model, bind(y, x, Options(weights=weights, intercept=model.intercept))[1])


def _check_same(solution: Solution, again: Solution | None) -> None:
    if again is None or again.states.digest != solution.states.digest:
        raise changed()


@lru_cache(64)
def _plain_model(formula: str, weights: str | None) -> Model | None:
    """If the formula has one response, and would be plain if its columns held numbers."""
    try:
        model = formula_model(formula, Options(weights=weights))
        if model.parsed.has_dot or model.factors or not takes_plain_numbers(model):
            return None
        return (
            model if len(model.responses) == 1 and model.roles.keys() >= set(model.parsed.columns) else None
        )
    except ValueError:
        return None


@lru_cache(64)
def _batch_of(response: str, library: str) -> Batch:
    return Batch(response=response, library=library)


def _fit_of_frame(model: Model, frame: Frame) -> Fit | None:
    if not is_small(frame.rows, len(model.predictors)):
        return None
    predictors = [column.values for column in frame.take(model.numeric_columns)]
    y = frame[model.response_labels[0]].values
    columns = [*predictors, y]
    weights = frame[model.weights].values if model.weights else None
    if set(map(type, columns)) != {np.ndarray}:
        return None
    x: np.ndarray | list[np.ndarray] = predictors
    if predictors and predictors[0].ndim > 1:  # a wide frame gives runs of columns
        x = predictors[0] if len(predictors) == 1 else [*chain.from_iterable(each.T for each in predictors)]
    if (solution := _solve(y, x, weights, model.intercept)) is None:
        return None
    pin = Pin(columns if weights is None else [*columns, weights])

    def read() -> Iterator[Chunk]:
        _check_same(solution, None if pin.has_moved() else _solve(y, x, weights, model.intercept))
        source = Source(frame)
        source.select(model.roles)
        yield passes.whole_chunk(model, source)

    return _fit(model, _batch_of(model.response_labels[0], frame.library), solution, frame.rows, read)


def _fit(model: Model, batch: Batch, solution: Solution, rows: int, read: passes.Rows) -> Fit:
    result = Result(model, batch, solution, lambda: np.array([rows]), read)
    if solution.flagged:
        solving.warn_of(result, ALL_DEFINED, [])
    return Fit(result)
