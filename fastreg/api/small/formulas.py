"""The short way for a formula of plain columns."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from fastreg import thresholds
from fastreg.api.small.steps import Finish, as_fit, check_same, solve
from fastreg.data.adapters import UserData
from fastreg.data.column import Column
from fastreg.data.frame import Frame
from fastreg.data.libraries import as_frame, is_eager
from fastreg.data.source import Source
from fastreg.engine.design import Pin
from fastreg.engine.small import Columns, is_small_batch
from fastreg.fitting import passes
from fastreg.formula.binding import Options, formula_model, responses_of
from fastreg.formula.chunk import Chunk
from fastreg.formula.few_rows import takes_plain_numbers
from fastreg.formula.model import Model
from fastreg.results.axes import Groups
from fastreg.results.batch import Batch
from fastreg.results.fit import Fit
from fastreg.results.result import Result

_NAME_OR_NONE = (str, type(None))
_ANY_RESPONSE = ("(.)",)  # for what a '.' on the left stands for


def fit_of_formula(
    formula: str, data: UserData, weights: UserData, by: UserData, finish: Finish = as_fit
) -> Fit | None:
    if type(weights) not in _NAME_OR_NONE or type(by) not in _NAME_OR_NONE:
        return None
    model, is_batch = _plain_model(formula, weights, by)
    if model is None:
        return None
    if is_batch:
        is_plain = is_eager(data) and data.shape[1] <= thresholds.MOST_SMALL_NAMES
    else:
        is_plain = type(data) is dict or is_eager(data)
    if not is_plain:
        return None
    frame = as_frame(data, () if is_batch else model.roles)
    if model.parsed.has_dot and (model := _with_dot(model, frame)) is None:
        return None
    is_small = is_small_batch(frame.rows, len(model.predictors), len(model.responses))
    return _fit_of_frame(model, frame, is_batch, finish) if is_small else None


@lru_cache(64)
def _plain_model(formula: str, weights: str | None, by: str | None) -> tuple[Model | None, bool]:
    """The model if it would be plain, were its columns to hold numbers; and whether it is for a batch."""
    try:
        model = formula_model(formula, Options(by, weights))
        parsed = model.parsed
        if parsed.has_dot and not parsed.dot_responses:
            return None, False
        settled = model.having(dot=_ANY_RESPONSE) if parsed.has_dot else model
        if settled.factors or not takes_plain_numbers(settled) or set(parsed.columns) - settled.roles.keys():
            return None, False
        return model, parsed.has_dot or by is not None or len(model.responses) > 1
    except ValueError:
        return None, False


def _with_dot(model: Model, frame: Frame) -> Model | None:
    """Unless a column that '.' may stand for is not known by its type to hold numbers."""
    dot = model.parsed.dot_columns(frame.names, model.option_columns)
    numbers = frame.numbers()
    if not (dot and (all(numbers) or all(numbers[frame.places[name]] for name in dot))):
        return None
    frame.expect_all()
    return model.having(dot=tuple(dot))


def _plain_columns(columns: Sequence[Column]) -> Columns | None:
    """The only array, or a list of single columns. None unless all are NumPy's."""
    arrays = [column.values for column in columns]
    if not set(map(type, arrays)) <= {np.ndarray}:
        return None
    if len(arrays) == 1:
        return arrays[0]
    if arrays and arrays[0].ndim > 1:  # a wide frame gives runs of columns
        return [*chain.from_iterable(each.T for each in arrays)]
    return arrays


def _fit_of_frame(model: Model, frame: Frame, is_batch: bool, finish: Finish) -> Fit | None:
    predictors = frame.take(model.numeric_columns)
    if (x := _plain_columns(predictors)) is None:
        return None
    responses = frame.take(model.response_labels)
    if (y := _plain_columns(responses)) is None:
        return None
    labels, grouping = frame.groups(model.by) if is_batch else (None, None)
    weights = frame[model.weights].values if model.weights else None
    if (solution := solve(y, x, weights, model.intercept, grouping)) is None:
        return None
    arrays = [column.values for column in predictors + responses]
    pin = Pin(arrays if weights is None else [*arrays, weights])

    def read() -> Iterator[Chunk]:
        check_same(solution, None if pin.has_moved() else solve(y, x, weights, model.intercept, grouping))
        source = Source(frame)
        source.select(model.roles)
        yield passes.whole_chunk(model, source)

    if labels is None or grouping is None:
        batch = _ungrouped(model, frame.library)
        return finish(Result(model, batch, solution, lambda: np.array([frame.rows]), read), y, x)
    batch = Batch(Groups(labels), *responses_of(model), frame.library)
    return finish(Result(model, batch, solution, lambda: grouping.sizes, read), y, x)


@lru_cache(64)
def _ungrouped(model: Model, library: str) -> Batch:
    return Batch(Groups(), *responses_of(model), library)
