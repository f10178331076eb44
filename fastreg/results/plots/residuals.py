"""R's four residual panels."""

from typing import TYPE_CHECKING

import numpy as np

from fastreg.results import by_row
from fastreg.results.plots.canvas import (
    GUIDE,
    LINE,
    POINTS,
    AxesLike,
    Canvas,
    cells_of,
    finite,
    need_one_fit,
    scatter,
)
from fastreg.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STRETCHES = 30


def panels(result: Result, ax: AxesLike) -> "Figure":
    need_one_fit(result, "plot()")
    columns = {name: values[0] for name, values in by_row.influence(result).values.items()}
    fitted, resid, standardised = columns["fitted"], columns["resid"], columns["std_resid"]
    if not np.isfinite(fitted).any():
        raise ValueError("this fit has no residuals to plot; see its status")
    canvas = Canvas(ax, (10, 7.5), 4, 2)
    first, second, third, fourth = canvas.panels
    _panel(first, fitted, resid, np.abs(resid))
    first.axhline(0, color=GUIDE, linestyle=":", linewidth=1)
    first.set(title="Residuals vs Fitted", xlabel="Fitted values", ylabel="Residuals")
    _quantiles(second, standardised[finite(standardised)])
    second.set(title="Q-Q Residuals", xlabel="Theoretical quantiles", ylabel="Standardised residuals")
    root = np.sqrt(np.abs(standardised))
    _panel(third, fitted, root, root)
    third.set(title="Scale-Location", xlabel="Fitted values", ylabel="√|Standardised residuals|")
    if result.resistant:
        _panel(fourth, np.arange(len(resid), dtype=float), columns["weight"], np.abs(resid))
        fourth.set(title="Weights", xlabel="Row", ylabel="Weight")
    else:
        _panel(fourth, columns["leverage"], standardised, columns["cooks_d"])
        _cook_contours(fourth, result.solution.rank[0])
        fourth.set(title="Residuals vs Leverage", xlabel="Leverage", ylabel="Standardised residuals")
        fourth.ticklabel_format(axis="x", scilimits=(-3, 3))
    return canvas.finished(result.title)


def _panel(axes: "Axes", x: np.ndarray, y: np.ndarray, interest: np.ndarray) -> None:
    """Points and their local means, with row numbers on the three most interesting."""
    usable = finite(x, y)
    rows, x, y, interest = (each[usable] for each in (np.arange(len(x)), x, y, interest))
    scatter(axes, x, y)
    axes.margins(0.06, 0.09)
    if len(x) >= 10:
        axes.plot(*_local_means(x, y), color=LINE, linewidth=1.3)
    if len(x) > 3:
        marked = np.argpartition(interest, -3)[-3:]
        middle = x.min() / 2 + x.max() / 2
        # Towards the middle, and spread apart upwards, so that neighbours' numbers do not collide.
        for place, rise in zip(marked[np.argsort(y[marked])], (-8, 0, 8), strict=True):
            shift, side = (4, "left") if x[place] < middle else (-4, "right")
            axes.annotate(
                str(rows[place]),
                (x[place], y[place]),
                (shift, rise),
                textcoords="offset points",
                ha=side,
                va="center",
                fontsize=8,
            )


def _local_means(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over stretches of equal width, joined where they hold too few points for a steady mean."""
    cells = cells_of(x, _STRETCHES)[0]
    least = min(max(3, 1.5 * len(x) ** 0.5), 50)
    counts = np.bincount(cells, minlength=_STRETCHES)
    owners = np.zeros(_STRETCHES, np.int64)
    held = 0
    for cell in range(1, _STRETCHES):
        held += counts[cell - 1]
        owners[cell] = owners[cell - 1]
        if min(held, counts[cell:].sum()) >= least:
            owners[cell] += 1
            held = 0
    across, up = (np.bincount(owners, np.bincount(cells, each, _STRETCHES)) for each in (x, y))
    sizes = np.bincount(owners, counts)
    return across / sizes, up / sizes


def _quantiles(axes: "Axes", values: np.ndarray) -> None:
    from scipy.special import ndtri

    values = np.sort(values)
    count = len(values)
    if not count:
        return
    # Every extreme point is kept, and fewer inside.
    tail = np.geomspace(1, max(count // 2, 1), 1500).astype(np.int64) - 1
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


def _cook_contours(axes: "Axes", rank: float) -> None:
    x_limits, y_limits = axes.get_xlim(), axes.get_ylim()
    leverage = np.linspace(max(x_limits[1], 1e-9) / 200, min(max(x_limits[1], 1e-9), 1), 200)
    for distance in (0.5, 1):
        height = np.sqrt(distance * rank * (1 - leverage) / leverage)
        lines = axes.plot(leverage, height, leverage, -height, color=GUIDE, linestyle="--", linewidth=0.8)
        if distance == 0.5 and height[-1] < max(np.abs(y_limits)):
            axes.legend(
                lines[:1], ["Cook's distance 0.5, 1"], loc="lower right", edgecolor="none", fontsize=8
            )
    axes.set(xlim=x_limits, ylim=y_limits)
