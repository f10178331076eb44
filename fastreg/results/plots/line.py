"""The points, the fitted line and its two bands."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fastreg.data.column import NUMBER, TIME
from fastreg.data.libraries import as_frame
from fastreg.data.time_units import NANOSECONDS
from fastreg.engine.design import Block, Design, columns_of
from fastreg.engine.grouping import Grouping
from fastreg.errors import listing
from fastreg.formula.chunk import Chunk, new_chunk
from fastreg.formula.splines import Spline
from fastreg.results.plots.canvas import (
    GUIDE,
    LINE,
    finished,
    finite,
    need_one_fit,
    new_figure,
    plain,
    scatter,
)
from fastreg.results.prediction import Interval, Predictor
from fastreg.results.result import Result
from fastreg.results.summary import title_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def fitted_line(result: Result, alpha: float) -> "Figure":
    need_one_fit(result, "plot_line()")
    if result.effects:
        raise ValueError("with fixed effects each level has its own line; use plot() or plot_coef()")
    name, place, scale, offset = line_variable(result)
    x, y, weights = np.concatenate([used_points(chunk, place) for chunk in result.rows()], axis=1)
    if not len(x):
        raise ValueError("this fit has no rows to plot; see its status")
    x = x * scale + offset
    grid = np.linspace(x.min(), x.max(), 800)
    chunk = grid_chunk(result, name, grid)
    mean = _band(Predictor(result, "confidence", alpha), chunk)
    single = _band(Predictor(result, "prediction", alpha, np.median(weights)), chunk)
    figure, axes = new_figure(1, 1, (7.5, 5))
    x, grid = along_axis(axes, result, name, x, grid)
    scatter(axes, x, y)
    level = f"{100 * (1 - alpha):g}%"
    at_weight = " at the median weight" if result.model.weights else ""
    axes.plot(grid, mean.fit, color=LINE, label="fit")
    axes.fill_between(
        grid, mean.lower, mean.upper, color=LINE, alpha=0.25, linewidth=0, label=f"{level} confidence"
    )
    axes.plot(
        grid, single.lower, color=GUIDE, linestyle="--", linewidth=1, label=f"{level} prediction{at_weight}"
    )
    axes.plot(grid, single.upper, color=GUIDE, linestyle="--", linewidth=1)
    axes.set(xlabel=plain(name), ylabel=plain(result.batch.response), title=plain(title_of(result)))
    figure.legend(frameon=False, loc="outside lower center", ncols=3)
    return finished(figure)


def along_axis(axes: "Axes", result: Result, name: str, *values: np.ndarray) -> tuple[np.ndarray, ...]:
    """A variable's values as the horizontal axis takes them, which shows dates if they are timestamps."""
    if result.model.kinds.get(name) != TIME or result.model.calendar:
        return values
    from matplotlib import dates

    show_dates(axes)
    days = NANOSECONDS[result.model.time_unit] / NANOSECONDS["D"]
    return tuple(each * days + dates.date2num(np.datetime64("1970-01-01")) for each in values)


def show_dates(axes: "Axes") -> None:
    from matplotlib import dates

    axes.xaxis_date()
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))


def _band(predictor: Predictor, chunk: Chunk) -> Interval:
    return predictor.intervals(predictor.at(chunk))


def line_variable(result: Result) -> tuple[str, int, float, float]:
    """The horizontal variable: its name, and the predictor, scale and offset that give its values."""
    model = result.model
    if model.offset:
        raise ValueError("a line cannot show an offset; subtract it on the left side, or use plot()")
    if len(model.predictors) == 1:
        return model.predictors[0], 0, 1.0, 0.0
    if len(model.numeric_columns) == 1 and not model.factors:
        (name,) = model.numeric_columns
        if name in model.plain_predictors:
            return name, model.plain_predictors[name], 1.0, 0.0
        for variable in model.variables:
            if len(variable.suffixes) > 1 and variable.arguments[0].column == name:
                if isinstance(variable.transform, Spline):
                    beside = [*model.hidden_columns, *model.time_columns]
                    if name not in beside:
                        continue
                    return name, len(model.predictors) + beside.index(name), 1.0, 0.0
                # A polynomial's first column is linear.
                (_, mean), (squares, _), *_ = np.squeeze(model.learned.get(variable.key, [[1.0, 0.0]] * 2))
                return name, model.predictors.index(f"{variable.label}[1]"), squares**0.5, mean
    raise ValueError(
        "plot_line needs one term, or terms in one numeric column that include it, its poly() or its spline; "
        f"this model has {listing(model.predictors) or 'none'}, so use plot()"
    )


def used_points(chunk: Chunk, place: int) -> np.ndarray:
    """The used rows' variable, response and weight. Hidden columns and times have places after the terms."""
    design = chunk.design
    (variable,) = columns_of([*design.predictors, *chunk.hidden, *chunk.times], [place])
    x, y = (block.floats().ravel() for block in (variable, design.responses[0]))
    weights = design.weights.floats() if design.weights else np.ones(len(x))
    return np.stack([x, y, weights])[:, finite(x, y, np.where(weights > 0, 0.0, np.nan))]


def grid_chunk(result: Result, name: str, grid: np.ndarray) -> Chunk:
    model = result.model
    if len(model.predictors) == 1:
        return Chunk(
            Design(len(grid), [Block(grid * result.solution.states.units[0])]), Grouping.whole(len(grid))
        )
    kind = model.kinds.get(name, NUMBER)
    if kind != NUMBER:
        microseconds = (grid * NANOSECONDS[model.time_unit] / 1000).astype(np.int64)
        grid = microseconds.view("M8[us]" if kind == TIME else "m8[us]")
    return new_chunk(replace(model, zoned={}), as_frame({model.members(name)[0]: grid}), ())
