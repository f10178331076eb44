"""The scatter-plot matrix."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from fastreg.results.plots.canvas import POINTS, AxesLike, Canvas, cells_of, finite, plain, scatter

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def scatter_matrix(columns: Mapping[str, np.ndarray], correlations: np.ndarray, ax: AxesLike) -> "Figure":
    """Points below the diagonal, histograms on it, and correlations above."""
    names, values = zip(*columns.items(), strict=True)
    count = len(columns)
    side = min(2.2 * count, 14)
    canvas = Canvas(ax, (side, side), count**2, count, sharex="col")
    for (row, column), axes in zip(np.ndindex(count, count), canvas.panels, strict=True):
        if column > row:
            r = correlations[row, column]
            text, size = ("NA", 9) if np.isnan(r) else (f"r = {r:.2f}", 9 + 7 * abs(r))
            axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", fontsize=size)
        else:
            usable = finite(values[column], values[row])
            x = values[column][usable]
            if column < row:
                scatter(axes, x, values[row][usable], size=6, side=60)
            elif len(x):
                cells, edges = cells_of(x, 30)
                axes.stairs(np.bincount(cells, minlength=30), edges, fill=True, color=POINTS, alpha=0.7)
        axes.ticklabel_format(useOffset=False)
        axes.locator_params(nbins=4)
        axes.tick_params(
            labelsize=8, left=column < row, labelleft=column == 0 and row > 0, bottom=column <= row
        )
        axes.set_xlabel(plain(names[column], 30) if row == count - 1 else "")
        axes.set_ylabel(plain(names[row], 30) if column == 0 else "")
    return canvas.finished()
