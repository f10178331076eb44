"""Predictions: sending each new row to its fit, and the intervals around what that gives."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastreg.data.adapters import UserData, as_column, is_instance
from fastreg.data.alignment import common_index
from fastreg.data.frame import Frame
from fastreg.data.source import Source
from fastreg.engine.design import Block, Design
from fastreg.engine.evaluate import evaluate
from fastreg.engine.fill_codes import is_one_fill_code
from fastreg.errors import unknown, warn
from fastreg.files import Role
from fastreg.fitting import fill_values
from fastreg.fitting.fill_values import Mark
from fastreg.formula.binding import bind_new_rows
from fastreg.formula.chunk import Chunk, as_weights, check_lowest_weight, new_chunk
from fastreg.formula.few_rows import are_numbers, array_rows, lists_of, takes_plain_numbers
from fastreg.formula.inputs import Inputs
from fastreg.inference.classical import quietly
from fastreg.inference.distributions import t_critical, tail_of
from fastreg.na_values import NO_CODES
from fastreg.results.by_row import RowValues, evaluated, joined, rows_first
from fastreg.results.result import Result


class Interval(NamedTuple):
    """Predictions with their limits. `se` is of the mean response, or of a new observation, as asked."""

    fit: np.ndarray
    se: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


class Predictor:
    """One call's predictions. It counts those that fail, for a single warning at the end.

    `kind` is that of the intervals, if any are wanted. `weights` may name a column of the new rows, and by
    default a prediction interval takes the model's.
    """

    def __init__(
        self, result: Result, kind: str | None = None, alpha: float = 0.05, weights: UserData = None
    ) -> None:
        if kind not in (None, "confidence", "prediction"):
            raise ValueError(unknown("kind", kind, ("confidence", "prediction")))
        if weights is not None and kind != "prediction":
            raise TypeError("weights= is for kind='prediction'; the mean response does not depend on them")
        if kind and result.effects:
            result.effects.check_leverage("intervals need")
        self._result = result
        self._kind = kind
        self._tail = tail_of(alpha, "two-sided")
        self._weights = result.model.weights if weights is None and kind == "prediction" else weights
        self._weights_column = self._weights if isinstance(self._weights, str) else None
        # A Series such as `1 / data.sd` keeps its column's name, so the name may not find the weights again.
        self._lacks_weights = weights is None and self._weights is not None and result.model.names is not None
        self._failures: list[int] = []  # lists, since chunks are predicted on several threads
        self._fills: list[Mark] = []

    def check_own_rows(self, by: UserData, on: UserData) -> None:
        names_column = self._weights_column not in (None, self._result.model.weights)
        if by is not None or on is not None or names_column:
            raise TypeError("by=, on= and a column of weights describe new rows; give those too")

    def of_own_rows(self) -> RowValues:
        return joined(map(self.of_own_chunk, self._result.rows()))

    def of_source(self, source: Source, keys: Sequence[str]) -> RowValues:
        return joined(source.read(lambda frame: self.of_frame(frame, keys)))

    def fields_of(self, rows: RowValues) -> Sequence[np.ndarray]:
        """Those of an `Interval`, or only its first if no interval is wanted."""
        return self.intervals(rows) if self._kind else [rows_first(self._result, rows.values["fitted"])]

    def finished(self, rows: RowValues) -> Sequence[np.ndarray]:
        """As `fields_of`, with any warning."""
        fields = self.fields_of(rows)
        self.warn()
        return fields

    def bind(
        self,
        new: UserData,
        by: UserData,
        on: UserData,
        kept: Mapping[str, Role] | None = None,
        numbers: Sequence[str] = (),
        if_present: Sequence[str] = (),
    ) -> tuple[Source, list[str]]:
        """The source of the new rows, and the names of their keys.

        It also has the `kept` columns, the `numbers`, and any of the numbers named in `if_present`.
        """
        model = self._result.model
        leading = self._result.batch.leading
        if on is not None and not leading.on:
            raise TypeError("on= is for a rolling fit that was made with on=")
        if self._lacks_weights:
            raise ValueError(
                "a prediction interval depends on the new rows' weights, and the model had an array; "
                "pass weights= as a number, an array or a column's name"
            )
        given = {str(name): values for name, values in [("by", by), (leading.on, on)] if values is not None}
        needed = dict(kept or {}) | dict.fromkeys([*filter(None, [leading.on]), *numbers], Role.NUMBER)
        # A selected fit checks its keys only if the new rows have them.
        keys = leading.only.names if leading.only else []
        weights = self._weights_column
        optional = dict.fromkeys(keys, Role.KEY)
        optional |= dict.fromkeys([weights] if weights else if_present, Role.NUMBER)
        source = bind_new_rows(model, new, needed, optional, given, self._result.batch.axes)
        if weights and model.members(weights)[0] not in source.roles:
            raise ValueError(
                f"a prediction interval depends on the new rows' weights; give them a column {weights!r}, "
                "or pass weights= as a number or an array"
            )
        return source, [*model.by, *(name for name in keys if name in source.roles)]

    def of_own_chunk(self, chunk: Chunk) -> RowValues:
        weights = (chunk.given_weights or chunk.design.weights) if self._weights_column else None
        codes, lost = self._result.batch.leading.route_own(chunk)
        rows = self.at(chunk._replace(design=chunk.design.without_responses(), unseen=0), codes, lost)
        if weights:
            rows.values["weight"] = np.atleast_2d(weights.floats().T)
        return rows

    def of_frame(self, frame: Frame, keys: Sequence[str]) -> RowValues:
        result = self._result
        leading = result.batch.leading
        chunk = new_chunk(result.model, frame, keys)
        rows = self.at(chunk, *leading.route(chunk, frame[leading.on] if leading.on else None))
        for mark, place, coded in fill_values.in_new_rows(result.model, chunk):
            was_reached = fill_values.was_reached(
                mark, place, result.pooled.states, result.filled, result.ranges
            )
            if (is_fill := coded.T & ~was_reached[:, None]).any():
                self._fills.append(mark)
                for values in rows.values.values():
                    np.copyto(values, np.nan, where=is_fill)
        if self._weights_column:
            weights = Inputs(result.model, frame).given_weights(self._weights_column)
            rows.values["weight"] = np.atleast_2d(_checked(self._weights_column, weights.floats()).T)
        return rows

    def at(self, chunk: Chunk, codes: np.ndarray | None = None, lost: int | None = None) -> RowValues:
        """Rows whose positions are known. See `Groups.route`."""
        result = self._result
        wanted = ["fitted", "leverage"] if self._kind else ["fitted"]
        values, inestimable = evaluated(result, chunk, codes, wanted, robust=bool(self._kind))
        responses = result.batch.n_responses
        unpredicted = inestimable if lost is None else lost * responses
        self._failures.append(chunk.unseen * responses + unpredicted)
        return RowValues(values, codes, chunk.row_labels)

    @quietly
    def intervals(self, rows: RowValues) -> Interval:
        result = self._result
        fitted = rows.values["fitted"]
        variance = rows.values["leverage"]
        if self._kind == "prediction":
            weights = rows.values["weight"] if self._weights_column else self._given_weights(rows)
            variance = variance + 1 / weights
        se = rows.of_fits(result, result.solution.sigma) * np.sqrt(variance)
        margin = se * rows.of_fits(result, t_critical(result.df, self._tail))
        return Interval(
            *(rows_first(result, each) for each in (fitted, se, fitted - margin, fitted + margin))
        )

    def _given_weights(self, rows: RowValues) -> np.ndarray | float:
        if self._weights is None:
            return 1.0
        if rows.row_labels is not None:
            common_index({"new": rows.row_labels.to_series(), "weights": self._weights})
        column = as_column(self._weights if np.ndim(self._weights) else [self._weights], "weights")
        weights = _checked("weights", as_weights(column).floats())
        count = rows.values["fitted"].shape[1]
        batch = self._result.batch
        cells = batch.response_shape
        if cells and weights.shape == (count, *cells):
            if is_instance(self._weights, "xarray", "DataArray"):
                raise TypeError(
                    "to match weights by their dimensions, add them to the new data and name them"
                )
            return weights.reshape(count, batch.n_responses).T
        if np.ndim(self._weights) and weights.shape != (count,):
            like = f", or shaped {(count, *cells)} like the predictions" if cells else ""
            raise ValueError(f"weights must be one number, or one for each of the {count:,} rows{like}")
        return weights

    def warn(self, causes: Sequence[str] = ()) -> None:
        notes = list(causes)
        if failed := sum(self._failures):
            notes.append(
                f"{failed:,} predictions are NaN: their group or factor level is not this fit's, "
                "or their fit cannot estimate that point"
            )
        if self._fills:
            advice = fill_values.advice(list(dict.fromkeys(self._fills)))
            notes.append(f"predictions are NaN where {advice}, when you fit the model")
        if notes:
            warn(". Also, ".join(notes))


def _checked(name: str, weights: np.ndarray) -> np.ndarray:
    check_lowest_weight(name, np.fmin.reduce(weights, None, initial=0.0))
    return weights


def predict_few(result: Result, new: UserData) -> np.ndarray | None:
    """The short way for a few plain rows and one fit. It declines whatever might need a warning."""
    model = result.model
    if result.batch.shape or result.batch.chosen or model.na_values is not NO_CODES:
        return None
    if not takes_plain_numbers(model):
        return None
    matrix = array_rows(model, new)
    if matrix is None and model.names is None:
        columns = lists_of(new, model.plain_predictors)
        matrix = np.array(columns, float).T if columns and are_numbers(columns) else None
    if matrix is None or not matrix.flags.aligned or any(map(is_one_fill_code, matrix.ravel().tolist())):
        return None
    values, failed = evaluate(Design(len(matrix), [Block(matrix)]), None, result.solution, ["fitted"])
    return None if failed else values["fitted"][0]
