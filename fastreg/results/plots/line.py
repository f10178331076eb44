"""The points, the fitted line and its two bands, in a panel for each fit."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastreg.results import selection
from fastreg.results.plots.canvas import GUIDE, LINE, AxesLike, Canvas, flagged, plain, scatter, unit_of
from fastreg.results.plots.variable import Variable
from fastreg.results.prediction import Interval, Predictor
from fastreg.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS = 20
_CHARACTERS_AN_INCH = 13  # of the equation


class _Line(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    grid: np.ndarray
    mean: Interval
    single: Interval

    @property
    def falls(self) -> bool:
        return self.mean.fit[0] > self.mean.fit[-1]


def fitted_lines(result: Result, alpha: float, identity: bool, equation: bool, ax: AxesLike) -> "Figure":
    batch = result.batch
    if not 0 < batch.size <= _MOST_PANELS:
        raise ValueError(
            f"plot_line() draws from 1 to {_MOST_PANELS} fits, and this batch has {batch.size:,}; "
            "select some with fit[label] or fit[[labels]], or use plot_coef"
        )
    if result.effects:
        raise ValueError("with fixed effects each level has its own line; use plot() or plot_coef()")
    if batch.leading.shape:  # so that files are read once, and not for each group
        result = replace(result, rows=list(result.rows()).__iter__)
    variables = [Variable.of(part) for part in _single_fits(result)]
    if identity and unit_of(result, variables[0].name):
        raise ValueError(f"a 1:1 line compares two readings, and {variables[0].name!r} is a time")
    lines = [_line_of(variable, alpha) for variable in variables]
    if not any(lines):
        raise ValueError("this fit has no rows to plot; see its status")

    columns = batch.size if batch.size <= 3 else math.ceil(batch.size**0.5)
    size = (max(3.4 * columns, 7.5), 2.9 * math.ceil(batch.size / columns) + 0.8) if batch.shape else (7.5, 5)
    canvas = Canvas(ax, size, batch.size, columns)
    titles = [plain(result.title)]
    if batch.shape:
        titles = list(map(flagged, batch.names(np.arange(batch.size)), result.status))
    for axes, variable, line, title in zip(canvas.panels, variables, lines, titles, strict=True):
        axes.set(xlabel=plain(variable.label), ylabel=plain(variable.response), title=title)
        if line is None:
            axes.set(xticks=[], yticks=[])
            continue
        _draw(axes, variable, line, alpha)
        if identity:
            middle = float(np.median(line.x))
            axes.axline((middle, middle), slope=1, color="black", linestyle=":", linewidth=1, label="1:1")
        if equation:
            _annotate(axes, variable, line)
    first, line = next((axes, line) for axes, line in zip(canvas.panels, lines, strict=True) if line)
    canvas.legend(first, 4, "lower left" if line.falls else "lower right")
    return canvas.finished(result.title if batch.shape else None)


def _single_fits(result: Result) -> Iterator[Result]:
    if not result.batch.shape:
        yield result
        return
    for _, part in selection.items(result):
        yield from _single_fits(part)


def _line_of(variable: Variable, alpha: float) -> _Line | None:
    result = variable.result
    x, y, weights = variable.points(result.rows())
    if not len(x):
        return None
    grid = variable.grid(x)
    chunk = variable.chunk_at(grid)
    bands = Predictor(result, "confidence", alpha), Predictor(result, "prediction", alpha, np.median(weights))
    return _Line(x, y, grid, *(band.intervals(band.at(chunk)) for band in bands))


def _draw(axes: "Axes", variable: Variable, line: _Line, alpha: float) -> None:
    x, grid = variable.along(axes, line.x, line.grid)
    scatter(axes, x, line.y)
    level = f"{100 * (1 - alpha):g}%"
    at_weight = " at the median weight" if variable.result.model.weights else ""
    axes.plot(grid, line.mean.fit, color=LINE, label="fit")
    axes.fill_between(
        grid, line.mean.lower, line.mean.upper, color=LINE, alpha=0.25, lw=0, label=f"{level} confidence"
    )
    for limit, label in ((line.single.lower, f"{level} prediction{at_weight}"), (line.single.upper, None)):
        axes.plot(grid, limit, color=GUIDE, linestyle="--", linewidth=1, label=label)


def _annotate(axes: "Axes", variable: Variable, line: _Line) -> None:
    """In the upper corner that the line leaves free."""
    result = variable.result
    rsquared = result.solution.rsquared[0]
    counts = f"n = {result.nobs[0]:,}"
    if np.isfinite(rsquared):
        counts = f"R² = {rsquared:.3f}, {counts}"
    room = int(_CHARACTERS_AN_INCH * axes.bbox.width / axes.figure.dpi)
    axes.text(
        0.97 if line.falls else 0.03,
        0.97,
        "\n".join(filter(None, [plain(_equation(variable, room)), counts])),
        transform=axes.transAxes,
        ha="right" if line.falls else "left",
        va="top",
        fontsize=9,
        bbox={"color": "white", "alpha": 0.7, "pad": 1},
        in_layout=False,
    )


def _equation(variable: Variable, room: int) -> str:
    """Empty where it would say nothing to a reader, as for a spline, or has no room."""
    result = variable.result
    model = result.model
    estimates = result.params[0]
    if not np.isfinite(estimates).all() or any(width > 1 for _, width in model.spans):
        return ""
    if unit := unit_of(result, variable.name):  # the intercept is the value in 1970
        place = model.plain_predictors.get(variable.name)
        return "" if place is None else f"slope = {estimates[place + model.intercept]:.4g} {unit}"
    text = _spelled_out(variable.response, list(map(variable.spelled, model.predictors)), estimates)
    if len(text) > room and len(model.predictors) == 1:
        text = _spelled_out("y", ["x"], estimates)
    return text if len(text) <= room else ""


def _spelled_out(response: str, predictors: list[str], estimates: np.ndarray) -> str:
    names = [f" {name}" for name in predictors]
    if len(estimates) > len(names):
        names.insert(0, "")
    text = f"{response} = {estimates[0]:.4g}{names[0]}"
    for value, name in zip(estimates[1:], names[1:], strict=True):
        text += f" {'-' if value < 0 else '+'} {abs(value):.4g}{name}"
    return text
