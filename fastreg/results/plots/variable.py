"""The one variable along which a model's line is drawn."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastreg.data.column import NUMBER, TIME
from fastreg.data.libraries import as_frame
from fastreg.data.time_units import NANOSECONDS
from fastreg.engine.design import Block, Design, columns_of
from fastreg.engine.grouping import Grouping
from fastreg.errors import listing
from fastreg.formula.chunk import Chunk, new_chunk
from fastreg.formula.functions import COS, SIN
from fastreg.formula.splines import Spline
from fastreg.results.plots.canvas import finite, show_dates
from fastreg.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STEPS = 800
_STEPS_OF_WAVES = 20_000  # so that years of daily cycles do not alias into a slow wave


class Variable(NamedTuple):
    """Its values are a chunk's column at `place`, times `scale`, plus `offset`.

    Hidden columns and times have places after the predictors.
    """

    result: Result
    name: str
    place: int
    scale: float = 1.0
    offset: float = 0.0

    @classmethod
    def of(cls, result: Result) -> "Variable":
        model = result.model
        if model.offset:
            raise ValueError("a line cannot show an offset; subtract it on the left side, or use plot()")
        if len(model.predictors) == 1:
            return cls(result, model.predictors[0], 0)
        if len(model.numeric_columns) != 1 or model.factors:
            raise ValueError(
                "plot_line needs one term, or terms in one numeric column; "
                f"this model has {listing(model.predictors) or 'none'}, so use plot()"
            )
        (name,) = model.numeric_columns
        if name in model.plain_predictors:
            return cls(result, name, model.plain_predictors[name])
        beside = [*model.hidden_columns, *model.time_columns]
        if name in beside:
            return cls(result, name, len(model.predictors) + beside.index(name))
        for each in model.variables:
            is_polynomial = len(each.suffixes) > 1 and not isinstance(each.transform, Spline)
            if is_polynomial and each.arguments[0].column == name:  # its first column is linear
                (_, mean), (squares, _), *_ = np.squeeze(model.learned.get(each.key, [[1.0, 0.0]] * 2))
                return cls(result, name, model.predictors.index(f"{each.label}[1]"), squares**0.5, mean)
        raise ValueError(f"to draw a line along {name!r}, fit with on={name!r}; or use plot()")

    @property
    def label(self) -> str:
        return self.spelled(self.name)

    @property
    def response(self) -> str:
        return self.spelled(self.result.batch.response)

    def spelled(self, text: str) -> str:
        """With the value that a placeholder stands for."""
        for name, values in self.result.model.each.items():
            text = text.replace(f"{{{name}}}", str(values[0]))
        return text

    def points(self, chunks: Iterable[Chunk]) -> np.ndarray:
        """The used rows' variable, response and weight."""
        return np.concatenate(list(map(self._points_of, chunks)), axis=1)

    def _points_of(self, chunk: Chunk) -> np.ndarray:
        design = chunk.design
        (column,) = columns_of([*design.predictors, *chunk.hidden, *chunk.times], [self.place])
        x = column.floats().ravel() * self.scale + self.offset
        y = design.responses[0].floats().ravel()
        weights = design.weights.floats().ravel() if design.weights else np.ones(len(x))
        terms = [each.floats().reshape(len(x), each.width).sum(axis=1) for each in design.predictors]
        return np.stack([x, y, weights])[:, finite(x, y, np.where(weights > 0, 0.0, np.nan), *terms)]

    def grid(self, x: np.ndarray) -> np.ndarray:
        parts = (part for each in self.result.model.variables for part in each.walk())
        has_waves = any(part.function in (SIN, COS) for part in parts)
        return np.linspace(x.min(), x.max(), _STEPS_OF_WAVES if has_waves else _STEPS)

    def chunk_at(self, grid: np.ndarray) -> Chunk:
        model = self.result.model
        if len(model.predictors) == 1:
            column = Block(grid * self.result.solution.states.units[0])
            return Chunk(Design(len(grid), [column]), Grouping.whole(len(grid)))
        kind = model.kinds.get(self.name, NUMBER)
        if kind != NUMBER:
            microseconds = (grid * NANOSECONDS[model.time_unit] / 1000).astype(np.int64)
            grid = microseconds.view("M8[us]" if kind == TIME else "m8[us]")
        return new_chunk(replace(model, zoned={}), as_frame({model.members(self.name)[0]: grid}), ())

    def along(self, axes: "Axes", *values: np.ndarray) -> tuple[np.ndarray, ...]:
        """Its values as the horizontal axis takes them, which shows dates if they are timestamps."""
        model = self.result.model
        if model.kinds.get(self.name) != TIME or model.calendar:
            return values
        from matplotlib import dates

        show_dates(axes)
        days = NANOSECONDS[model.time_unit] / NANOSECONDS["D"]
        return tuple(each * days + dates.date2num(np.datetime64("1970-01-01")) for each in values)
