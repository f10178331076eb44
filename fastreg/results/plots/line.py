"""The points, the fitted line and its two bands."""

from typing import Any

import numpy as np

from fastreg.engine.design import Block, Design
from fastreg.errors import listing
from fastreg.inputs.frames import as_frame
from fastreg.inputs.keys import encode_keys
from fastreg.inputs.recipe import Chunk
from fastreg.inputs.series import NUMBER, TIME
from fastreg.inputs.terms import FormulaRecipe
from fastreg.inputs.units import NANOSECONDS
from fastreg.results import prediction
from fastreg.results.core import Core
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
from fastreg.results.rows import NO_GROUPS
from fastreg.results.summary import title_of


def fitted_line(core: Core, alpha: float) -> Any:
    need_one_fit(core, "plot_line()")
    name, place, scale, offset = _variable(core)
    x, y = np.concatenate([_points(placed.chunk.design, place) for placed in core.rows()], axis=1)
    if not len(x):
        raise ValueError("this fit has no rows to plot; see its status")
    x = x * scale + offset
    grid = np.linspace(x.min(), x.max(), 800)
    chunk = _grid_chunk(core, name, grid)
    mean, single = (
        prediction.intervals(core, [(chunk, NO_GROUPS)], kind, alpha, 1.0)[0]
        for kind in ("confidence", "prediction")
    )
    figure, axes = new_figure(1, 1, (7.5, 5))
    if core.recipe.kinds.get(name) == TIME:
        from matplotlib import dates

        days = NANOSECONDS[core.recipe.time_unit] / NANOSECONDS["D"]
        x, grid = (values * days + dates.date2num(np.datetime64("1970-01-01")) for values in (x, grid))
        axes.xaxis_date()
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
    scatter(axes, x, y)
    level = f"{100 * (1 - alpha):g}%"
    axes.plot(grid, mean.fit, color=LINE, label="fit")
    axes.fill_between(
        grid, mean.lower, mean.upper, color=LINE, alpha=0.25, linewidth=0, label=f"{level} confidence"
    )
    axes.plot(grid, single.lower, color=GUIDE, linestyle="--", linewidth=1, label=f"{level} prediction")
    axes.plot(grid, single.upper, color=GUIDE, linestyle="--", linewidth=1)
    axes.set(xlabel=plain(name), ylabel=plain(core.batch.response), title=plain(title_of(core)))
    figure.legend(frameon=False, loc="outside lower center", ncols=3)
    return finished(figure)


def _variable(core: Core) -> tuple[str, int, float, float]:
    """The horizontal variable: its name, and the predictor, scale and offset that give its values."""
    recipe = core.recipe
    if len(recipe.predictors) == 1:
        return recipe.predictors[0], 0, 1.0, 0.0
    if isinstance(recipe, FormulaRecipe) and not recipe.factors:
        names = {name for variable in recipe.variables for name in variable.columns}
        for name in names if len(names) == 1 else ():
            if name in recipe.predictors:
                return name, recipe.predictors.index(name), 1.0, 0.0
            for variable in recipe.variables:
                if variable.degree and variable.node.arguments[0].value == name:  # its first column is linear
                    steps = recipe.learned.get(variable.node.key, [[1.0, 0.0]] * 2)
                    return (
                        name,
                        recipe.predictors.index(f"{variable.label}[1]"),
                        steps[1][0] ** 0.5,
                        steps[0][1],
                    )
    raise ValueError(
        "plot_line needs one term, or terms in one numeric column that include it or its poly(); "
        f"this model has {listing(recipe.predictors) or 'none'}, so use plot()"
    )


def _points(design: Design, place: int) -> np.ndarray:
    x, y = (block.floats().ravel() for block in (design.predictor(place), design.responses[0]))
    used = np.where(design.weights.values > 0, 0.0, np.nan) if design.weights else x
    return np.stack([x, y])[:, finite(x, y, used)]


def _grid_chunk(core: Core, name: str, grid: np.ndarray) -> Chunk:
    recipe = core.recipe
    if len(recipe.predictors) == 1:
        return Chunk(Design(len(grid), [Block(grid * core.solution.units[0])]), encode_keys([], len(grid)))
    assert isinstance(recipe, FormulaRecipe)
    if (kind := recipe.kinds[name]) != NUMBER:
        grid = (
            (grid * NANOSECONDS[recipe.time_unit] / 1000)
            .astype(np.int64)
            .view("M8[us]" if kind == TIME else "m8[us]")
        )
    return recipe.chunk(as_frame({name: grid}), fitting=False)
