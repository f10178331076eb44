"""R's four residual panels."""

from typing import Any

import numpy as np

from fastreg.kernels.solve import RANK
from fastreg.results import rowwise
from fastreg.results.core import Core
from fastreg.results.plots.canvas import (
    GUIDE,
    LINE,
    POINTS,
    finished,
    finite,
    need_one_fit,
    new_figure,
    plain,
    scatter,
)
from fastreg.results.summary import title_of


def panels(core: Core) -> Any:
    need_one_fit(core, "plot()")
    columns = {name: values[0] for name, values in rowwise.influence(core)[1].items()}
    fitted, resid, standardised = columns["fitted"], columns["resid"], columns["std_resid"]
    if not np.isfinite(fitted).any():
        raise ValueError("this fit has no residuals to plot; see its status")
    figure, ((first, second), (third, fourth)) = new_figure(2, 2, (10, 7.5))
    _panel(first, fitted, resid, np.abs(resid))
    first.axhline(0, color=GUIDE, linestyle=":", linewidth=1)
    first.set(title="Residuals vs Fitted", xlabel="Fitted values", ylabel="Residuals")
    _quantiles(second, standardised[finite(standardised)])
    second.set(title="Q-Q Residuals", xlabel="Theoretical quantiles", ylabel="Standardised residuals")
    root = np.sqrt(np.abs(standardised))
    _panel(third, fitted, root, root)
    third.set(title="Scale-Location", xlabel="Fitted values", ylabel="√|Standardised residuals|")
    _panel(fourth, columns["leverage"], standardised, columns["cooks_d"])
    _cook_contours(fourth, core.solution.estimates[0, RANK])
    fourth.set(title="Residuals vs Leverage", xlabel="Leverage", ylabel="Standardised residuals")
    fourth.ticklabel_format(axis="x", scilimits=(-3, 3))
    figure.suptitle(plain(title_of(core)))
    return finished(figure)


def _panel(axes: Any, x: np.ndarray, y: np.ndarray, interest: np.ndarray) -> None:
    """Points and their local means, with row numbers on the three most interesting."""
    usable = finite(x, y)
    rows, x, y, interest = np.arange(len(x))[usable], x[usable], y[usable], interest[usable]
    scatter(axes, x, y)
    if len(x) >= 10:
        sample = slice(None, None, max(1, len(x) // 200_000))
        order = np.argsort(x[sample])
        parts = np.array_split(order, min(max(3, int(len(order) ** 0.5) // 2), 30))
        axes.plot(
            *([values[sample][part].mean() for part in parts] for values in (x, y)), color=LINE, linewidth=1.3
        )
    for place in np.argpartition(interest, -3)[-3:] if len(x) > 3 else ():
        axes.annotate(
            str(rows[place]), (x[place], y[place]), xytext=(3, 2), textcoords="offset points", fontsize=8
        )


def _quantiles(axes: Any, values: np.ndarray) -> None:
    from scipy.special import ndtri

    count, values = len(values), np.sort(values)
    if not count:
        return
    tail = (
        np.geomspace(1, max(count // 2, 1), 1500).astype(np.int64) - 1
    )  # every extreme point, and fewer inside
    kept = np.arange(count) if count <= 3000 else np.unique(np.concatenate([tail, count - 1 - tail]))
    offset = 3 / 8 if count <= 10 else 1 / 2
    axes.scatter(
        ndtri((kept + 1 - offset) / (count + 1 - 2 * offset)),
        values[kept],
        s=12,
        color=POINTS,
        alpha=0.6,
        linewidths=0,
    )
    lower, upper = values[count // 4], values[3 * count // 4]
    axes.axline((ndtri(0.25), lower), (ndtri(0.75), upper), color=GUIDE, linestyle=":", linewidth=1)


def _cook_contours(axes: Any, rank: float) -> None:
    x_limits, y_limits = axes.get_xlim(), axes.get_ylim()
    leverage = np.linspace(max(x_limits[1], 1e-9) / 200, min(max(x_limits[1], 1e-9), 1), 200)
    for distance in (0.5, 1):
        height = np.sqrt(distance * rank * (1 - leverage) / leverage)
        lines = axes.plot(leverage, height, leverage, -height, color=GUIDE, linestyle="--", linewidth=0.8)
        if distance == 0.5 and height[-1] < max(np.abs(y_limits)):
            axes.legend(lines[:1], ["Cook's distance 0.5, 1"], loc="lower left", frameon=False, fontsize=8)
    axes.set(xlim=x_limits, ylim=y_limits)
