"""The short way for NumPy arrays."""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from fastreg.api.small.steps import Finish, as_fit, check_same, solve
from fastreg.data.adapters import UserData
from fastreg.data.column import Column
from fastreg.data.keys import combine_keys, encode
from fastreg.data.labels import Labels
from fastreg.data.source import Axis
from fastreg.engine.grouping import Grouping
from fastreg.engine.small import is_small_batch, width_of_columns
from fastreg.engine.solution import Solution
from fastreg.fitting import passes
from fastreg.formula.binding import Options, bind
from fastreg.formula.chunk import Chunk
from fastreg.formula.model import Model
from fastreg.results.axes import Groups
from fastreg.results.batch import Batch
from fastreg.results.fit import Fit
from fastreg.results.result import Result

_ONE_FIT = Batch()


def one_of_arrays(
    y: np.ndarray, x: np.ndarray, weights: UserData, intercept: bool, finish: Finish = as_fit
) -> Fit | None:
    if (solution := solve(y, x, weights, intercept)) is None:
        return None
    model = _model_of(x.shape[1:], weights is not None, intercept, False)
    rows = len(y)
    read = partial(_read_one, model, solution, y, x, weights)
    return finish(Result(model, _ONE_FIT, solution, lambda: np.array([rows]), read), y, x)


def batch_of_arrays(
    y: np.ndarray, x: np.ndarray, weights: UserData, intercept: bool, by: UserData
) -> Fit | None:
    """For several responses, or groups with whole numbers for keys."""
    if not (0 < y.ndim <= 2 and 0 < x.ndim <= 2 and len(y) == len(x) and y.size):
        return None
    if not is_small_batch(len(y), width_of_columns(x), width_of_columns(y)):
        return None
    if by is not None and not (type(by) is np.ndarray and by.shape == y.shape[:1] and by.dtype.kind in "iu"):
        return None
    model = _model_of(x.shape[1:], weights is not None, intercept, by is not None)
    if by is None:
        labels, grouping = None, Grouping.whole(len(y))
    else:
        (name,) = model.by
        table, grouping = combine_keys({name: encode(Column(name, by))})
        labels = Labels(table)
    if (solution := solve(y, x, weights, intercept, grouping)) is None:
        return None
    shapes = y.shape, x.shape

    def read() -> Iterator[Chunk]:
        is_alike = (y.shape, x.shape) == shapes
        check_same(solution, solve(y, x, weights, intercept, grouping) if is_alike else None)
        keys = None if labels is None else labels.to_numpy()[grouping.codes]  # whatever has become of `by`
        yield _chunk_of(model, y, x, weights, keys)

    axes = (Axis("response", y.shape[1]),) if y.ndim == 2 else ()
    batch = Batch(Groups(labels), axes=axes)
    return as_fit(Result(model, batch, solution, lambda: grouping.sizes, read), y, x)


def _read_one(
    model: Model, solution: Solution, y: np.ndarray, x: np.ndarray, weights: np.ndarray | None
) -> Iterator[Chunk]:
    check_same(solution, solve(y, x, weights, model.intercept))
    yield _chunk_of(model, y, x, weights, None)


def _chunk_of(
    model: Model, y: np.ndarray, x: np.ndarray, weights: np.ndarray | None, keys: np.ndarray | None
) -> Chunk:
    return passes.whole_chunk(model, bind(y, x, Options(keys, weights, intercept=model.intercept))[1])


@lru_cache(64)
def _model_of(row_shape: tuple[int, ...], weighted: bool, intercept: bool, grouped: bool) -> Model:
    column = np.empty(0)
    options = Options(column if grouped else None, column if weighted else None, intercept=intercept)
    return bind(column, np.empty((0, *row_shape)), options)[0]
