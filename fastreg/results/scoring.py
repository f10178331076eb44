"""`score`: the errors of each fit's predictions for new rows."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg.data.adapters import UserData, is_instance
from fastreg.data.alignment import common_index
from fastreg.data.column import Column
from fastreg.data.frame import RESPONSES, Frame
from fastreg.data.libraries import is_frame
from fastreg.data.opening import open_source
from fastreg.data.source import Axis
from fastreg.engine.design import side_by_side
from fastreg.fitting import passes
from fastreg.fitting.totals import Totals, merged_apart
from fastreg.formula.binding import Options, bind
from fastreg.formula.chunk import Chunk, fitting_chunk
from fastreg.formula.model import Model
from fastreg.inference.scores import error_states, scores_of_errors
from fastreg.na_values import NO_CODES, NaValues
from fastreg.results import solving, spelling
from fastreg.results.by_row import RowValues
from fastreg.results.prediction import Predictor
from fastreg.results.result import Result
from fastreg.results.tables import Table, per_fit

_POSITION = "position"


class _Scored(NamedTuple):
    """Totals by position along the batch's leading axis, or -1."""

    errors: Totals
    observed: Totals  # which know of fill values


def observed_in(chunk: Chunk) -> np.ndarray:
    """The responses with any offset back in, shaped (response, row)."""
    observed = side_by_side([block.floats() for block in chunk.design.responses]).T
    return observed + chunk.offset.floats().T if chunk.offset else observed


def _scored(model: Model, chunk: Chunk, predicted: RowValues) -> _Scored:
    """`model` and `chunk` are those of the responses alone."""
    rows = chunk.design.rows
    codes = np.zeros(rows, np.int64) if predicted.codes is None else predicted.codes.astype(np.int64)
    labels, grouping = Frame.of({_POSITION: [Column(_POSITION, codes)]}, rows).labelled(_POSITION)
    observed = Totals.of(model, chunk._replace(labels=labels, grouping=grouping)).counted()
    errors = error_states(predicted.values["fitted"], observed_in(chunk), chunk.design.weights, grouping)
    return _Scored(Totals(labels, errors, observed.sizes), observed)


def _model_of_responses(result: Result) -> Model:
    """The left side, with nothing that would leave rows out."""
    model = result.model
    formula = spelling.formula_of(model, result.batch).rstrip().removesuffix(model.right_side) + "1"
    kept = ["dot", "by", "time_unit", "na_values", "kinds", "zoned", "zones", "learned", "groups"]
    kept += ["own", "each", "n_cells", "copies"]
    return Model(formula, **{name: getattr(model, name) for name in kept})


class _Scorer(Predictor):
    """Predictions for new rows, set against their responses."""

    def of_columns(self, new: UserData, by: UserData, on: UserData, weights: UserData) -> Iterator[_Scored]:
        """Where the new rows have the responses."""
        if not (weights is None or isinstance(weights, str)):
            raise TypeError("with named columns, weights takes a name; add the values to the data first")
        model = _model_of_responses(self._result)
        needed = [*model.response_columns, *filter(None, [weights])]
        weights = weights or self._result.model.weights
        source, keys = self.bind(new, by, on, numbers=needed, if_present=[weights] if weights else [])
        if weights and model.members(weights)[0] in source.roles:
            model = replace(model, weights=weights)
        return source.read(
            lambda frame: _scored(model, fitting_chunk(model, frame), self.of_frame(frame, keys))
        )

    def of_values(self, new: UserData, y: UserData, by: UserData, on: UserData, weights: UserData) -> _Scored:
        """Where the responses are given apart."""
        result = self._result
        predicted = self.of_source(*self.bind(new, by, on))
        rows = predicted.values["fitted"].shape[1]
        if predicted.row_labels is not None:
            common_index({"new": predicted.row_labels.to_series(), "y": y})
        fitted = result.model
        options = Options(weights=weights, axis=0, time_unit=fitted.time_unit, na_values=_codes_of(result))
        model, source, responses = bind(y, np.empty((rows, 0)), options)
        _check_axes(responses.axes, result.batch.axes)
        model = replace(model, kinds=fitted.kinds, zoned=fitted.zoned)
        return _scored(model, passes.whole_chunk(model, source), predicted)


def _codes_of(result: Result) -> NaValues:
    """Those of the responses. One without a name of its own takes the fitted one's."""
    codes, names = result.model.na_values, result.batch.response_names
    if names is not None:
        return replace(
            codes, by_column={name: codes.by_column[name] for name in codes.by_column.keys() & names}
        )
    response = result.batch.response
    return NaValues(codes.codes(response) or (() if codes.trusts(response) else None))


def _responses_in(result: Result, new: UserData) -> UserData:
    """For a model of arrays, whose responses may have had names that a frame of new rows has too."""
    batch = result.batch
    if result.model.names is None and is_instance(new, "xarray", "DataArray"):
        # Its values are the responses, and its coordinates the terms.
        return new.transpose(..., *(axis.name for axis in batch.axes))
    names = [batch.response] if batch.response_names is None else batch.response_names.tolist()
    if (
        result.model.named
        and is_frame(new)
        and len(open_source(new, NO_CODES).present(names)) == batch.n_responses
    ):
        return {name: new[name] for name in names} if batch.axes else new[batch.response]
    raise TypeError("this model was made from arrays, so give the new responses too, as in score(x, y)")


def _check_axes(given: tuple[Axis, ...], fitted: tuple[Axis, ...]) -> None:
    shape, wanted = ([axis.size for axis in axes] for axes in (given, fitted))
    if shape != wanted:
        raise ValueError(f"after its rows, y must have the responses' shape {(*wanted,)}, not {(*shape,)}")
    for own, axis in zip(given, fitted, strict=True):
        labels = own.labels
        only_counts = labels.dtype.kind == "i" and np.array_equal(labels, np.arange(len(labels)))
        if not (only_counts or np.array_equal(labels, axis.labels)):
            raise ValueError(f"the labels of y are not the fit's along {axis.name!r}; reindex it first")


def score(result: Result, new: UserData, y: UserData, by: UserData, on: UserData, weights: UserData) -> Table:
    model, batch = result.model, result.batch
    if new is None:
        raise TypeError("score needs new rows; for honest errors from the fitted ones, use fr.cross_validate")
    if model.names is not None or RESPONSES in model.response_columns:
        y = _responses_in(result, new) if y is None else y
    elif y is not None:  # it would miss the formula's transform of the response, and its weights
        raise TypeError(
            "with a formula, the responses come from the new data; add them to it, and leave out y"
        )
    scorer = _Scorer(result)
    parts = (
        scorer.of_columns(new, by, on, weights) if y is None else [scorer.of_values(new, y, by, on, weights)]
    )
    errors, observed = merged_apart(parts)
    filled, causes = solving.touched_by_fills(observed, batch)
    states = errors.states
    if filled is not None:
        touched = filled.reshape(states.n_groups, 1, -1)
        states = states.voided(np.broadcast_to(touched, (states.n_groups, 3, batch.n_responses)).ravel())
    assert errors.labels is not None
    positions = errors.labels.to_numpy().astype(np.int64)
    by_position = states.resized(0).resized(math.prod(batch.leading.shape))
    by_position.absorb(positions[positions >= 0], states.select(np.flatnonzero(positions >= 0)))
    scores = scores_of_errors(by_position)
    if broken := np.count_nonzero(np.isnan(scores["rmse"]) & (scores["nobs"] > 0)):
        cause = causes[0] if causes else "their rows hold an infinity"
        causes = [f"{broken:,} scores are NaN, as {cause}"]
    scorer.warn(causes)
    return per_fit(batch, scores)
