"""The two regimes of a fit that changed."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from fastreg.engine.evaluate import evaluate
from fastreg.engine.grouping import Grouping
from fastreg.engine.states import States
from fastreg.fitting.time_order import TimeOrder
from fastreg.formula.chunk import Chunk
from fastreg.results.breaks import find_breaks, times_in
from fastreg.results.plots.canvas import (
    GUIDE,
    LINE,
    POINTS,
    AxesLike,
    Canvas,
    listed,
    need_one_fit,
    plain,
    show_dates,
)
from fastreg.results.plots.variable import Variable
from fastreg.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = {"before": POINTS, "after": LINE}
_MOST_POINTS = 4000  # of each regime


def two_regimes(result: Result, trim: float, ax: AxesLike) -> "Figure":
    need_one_fit(result, "plot_break()")
    breaks = find_breaks(result, trim)
    row = int(breaks.rows[0])
    if row < 0:
        raise ValueError("this fit has no break to plot: it has too few rows, or is flagged; see its status")
    regimes, places = _split(result, row)
    variable = None
    if ax is None or len(listed(ax)) > 1:
        with suppress(ValueError):  # other models get just the residuals
            variable = Variable.of(result)
    count = 2 if variable else 1
    canvas = Canvas(ax, (11 if variable else 7.5, 4.5), count, count)
    _residuals(canvas.axes, result, regimes, places)
    if variable:
        _lines(canvas.panels[1], result, regimes, variable)
    canvas.axes.legend(frameon=False, markerscale=2)
    finding = f"break at row {row:,}, p = {breaks.pvalues[0]:.2g}"
    if not canvas.is_own:
        canvas.axes.set_title(finding)
    return canvas.finished(f"{result.title}: {finding}")


def _split(result: Result, row: int) -> tuple[list[list[Chunk]], list[np.ndarray]]:
    """For each regime: its part of every chunk, and its rows' times or numbers."""
    regimes: list[list[Chunk]] = [[], []]
    places: list[list[np.ndarray]] = [[], []]
    order = TimeOrder((), 1)
    offset = 0
    for chunk in result.rows():
        rows = order.placed(chunk)[1].rows_of(0)
        numbers = offset + chunk.in_frame(rows)
        is_after = np.logical_or.accumulate((numbers == row) | (offset > row))
        for regime, own in enumerate([~is_after, is_after]):
            regimes[regime].append(chunk.take(rows[own]))
            places[regime].append(times_in(chunk, rows[own]) if chunk.clocks else numbers[own])
        offset += chunk.frame_rows
    return regimes, list(map(np.concatenate, places))


def _scatter(axes: "Axes", x: np.ndarray, y: np.ndarray, regime: str) -> None:
    shown = slice(None, None, len(x) // _MOST_POINTS + 1)
    axes.scatter(x[shown], y[shown], s=9, color=_COLOURS[regime], alpha=0.5, linewidths=0, label=regime)


def _residuals(axes: "Axes", result: Result, regimes: list[list[Chunk]], places: list[np.ndarray]) -> None:
    for name, chunks, x in zip(_COLOURS, regimes, places, strict=True):
        resid = [evaluate(chunk.design, None, result.solution, ["resid"])[0]["resid"][0] for chunk in chunks]
        _scatter(axes, x / np.timedelta64(1, "D") if x.dtype.kind == "m" else x, np.concatenate(resid), name)
    start = places[1][0]
    label = result.model.time_columns[0] if result.model.time_columns else "row"
    if start.dtype.kind == "m":
        start = start / np.timedelta64(1, "D")
        label += ", in days"
    elif start.dtype.kind == "M":
        show_dates(axes)
    axes.axhline(0, color=GUIDE, linewidth=1)
    axes.axvline(start, color=GUIDE, linestyle="--", linewidth=1)
    axes.set(xlabel=plain(label), ylabel="Residuals of the single fit")


def _lines(axes: "Axes", result: Result, regimes: list[list[Chunk]], variable: Variable) -> None:
    for regime, chunks in zip(_COLOURS, regimes, strict=True):
        states, *others = (States.of(chunk.design, Grouping.whole(chunk.design.rows)) for chunk in chunks)
        for other in others:
            states.absorb(np.zeros(1, np.int64), other)
        x, y, _ = variable.points(chunks)
        grid = variable.grid(x)
        design = variable.chunk_at(grid).design
        fitted = evaluate(design, None, states.solve(result.model.intercept), ["fitted"])[0]["fitted"][0]
        x, grid = variable.along(axes, x, grid)
        _scatter(axes, x, y, regime)
        axes.plot(grid, fitted, color=_COLOURS[regime])
    axes.set(xlabel=plain(variable.label), ylabel=plain(variable.response))
