"""What all the figures share."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from fastreg.data.column import DURATION, TIME
from fastreg.data.time_units import UNIT_NAMES
from fastreg.errors import optional
from fastreg.results.formatting import printable
from fastreg.results.result import Result
from fastreg.results.status import word_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AxesLike: TypeAlias = "Axes | Sequence[Axes] | np.ndarray | None"

_Corner = Literal["best", "lower left", "lower right"]

POINTS = "#2b6a9b"
LINE = "#c8372d"
GUIDE = "#777777"
_MOST_POINTS = 4000
_CELLS = 160
_WIDE_TEXT = re.compile("[\u1100-\u11ff\u2e80-\ud7ff\uf900-\ufaff\uff00-\uffef]")
_WIDE_FONT_FILES = re.compile(
    r"(NotoSansCJK(\w\w)?-Regular|NanumGothic|malgun|msyh|AppleGothic|Arial Unicode)", re.I
)


class Canvas:
    """So many panels: in a new figure, or else the user's `ax`, outside which nothing is drawn."""

    def __init__(
        self, ax: AxesLike, size: tuple[float, float], count: int = 1, columns: int = 1, sharex: str = "none"
    ) -> None:
        pyplot = optional("matplotlib.pyplot", "plotting")
        self.is_own = ax is None
        if self.is_own:
            rows = math.ceil(count / columns)
            _, grid = pyplot.subplots(rows, columns, figsize=size, layout="constrained", sharex=sharex)
            self.panels: list[Axes] = listed(grid)
            while len(self.panels) > count:
                self.panels.pop().remove()
        else:
            self.panels = listed(ax)
            if not all(isinstance(each, pyplot.Axes) for each in self.panels):
                raise TypeError(f"ax must be matplotlib axes, as from plt.subplots(), not {ax!r:.60}")
            if len(self.panels) != count:
                raise ValueError(f"this plot needs {count} axes, and ax has {len(self.panels)}")
        self.axes = self.panels[0]
        self.figure: Figure = self.axes.figure.figure  # the second step leads out of a subfigure

    def legend(self, axes: "Axes", columns: int, corner: _Corner = "best") -> None:
        """Of what one panel shows: below a new figure, or else in that corner of the panel."""
        if self.is_own:
            entries = axes.get_legend_handles_labels()
            self.figure.legend(*entries, frameon=False, fontsize=9, loc="outside lower center", ncols=columns)
        else:
            axes.legend(frameon=False, fontsize=8, loc=corner)

    def finished(self, title: str | None = None) -> "Figure":
        """Wrap long titles, and give the names that need it a font with their script."""
        from matplotlib.text import Text

        if title and self.is_own:
            self.figure.suptitle(plain(title, 200), wrap=True)
        for axes in self.panels:
            axes.title.set_wrap(True)
        for part in [self.figure] if self.is_own else self.panels:
            for text in part.findobj(Text):
                if _WIDE_TEXT.search(text.get_text()):
                    text.set_fontfamily([*text.get_fontfamily(), *_wide_fonts()])
        vars(self.figure)["_repr_mimebundle_"] = partial(_show_once, self.figure)
        return self.figure


def listed(ax: AxesLike) -> "list[Axes]":
    return np.asarray(ax, dtype=object).ravel().tolist()


def _show_once(figure: "Figure", **_: object) -> None:
    """IPython calls this as it shows a figure. At the cell's end it would show any open one again."""
    from matplotlib import pyplot

    if "inline" in pyplot.get_backend():
        pyplot.close(figure)


def plain(text: object, most: int = 90) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    return printable(str(text), most).replace("$", r"\$")


@cache
def _wide_fonts() -> list[str]:
    """Installed fonts for Korean, Chinese and Japanese, even if they are newer than matplotlib's own list."""
    from matplotlib import font_manager

    manager = font_manager.fontManager
    names = []
    for path in sorted(font_manager.findSystemFonts()):
        if _WIDE_FONT_FILES.fullmatch(Path(path).stem):
            with suppress(OSError, RuntimeError):  # an unreadable font must not cost the figure
                name = font_manager.get_font(path).family_name
                if name not in manager.get_font_names():
                    manager.addfont(path)
                names.append(name)
    return names


def cells_of(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each value's cell among `count` equal ones, and the cells' edges."""
    low, high = values.min(), values.max()
    if low == high:
        low, high = low - 0.5 - abs(low) / 100, high + 0.5 + abs(high) / 100
    cells = ((values - low) * (count * (1 - 1e-9) / (high - low))).astype(np.int32)
    return cells, np.linspace(low, high, count + 1)


def scatter(axes: "Axes", x: np.ndarray, y: np.ndarray, size: float = 12, side: int = _CELLS) -> None:
    """The values must be finite. Many are shown as a density on a grid of `side` by `side` cells."""
    if len(x) > _MOST_POINTS:
        from matplotlib import colormaps, colors

        across, x_edges = cells_of(x, side)
        up, y_edges = cells_of(y, side)
        cells = up * side + across
        counts = np.bincount(cells, minlength=side**2)
        # A lone cell is easy to miss, so the points of the emptiest cells are drawn as well.
        rare = max(
            (limit for limit in range(1, 5) if counts[counts <= limit].sum() <= _MOST_POINTS), default=0
        )
        shades = colors.ListedColormap(colormaps["Blues"](np.linspace(0.35, 1, 64)))
        dense = np.ma.masked_less_equal(counts.reshape(side, side), rare)
        mesh = axes.pcolormesh(
            x_edges,
            y_edges,
            dense,
            cmap=shades,
            norm=colors.LogNorm(1, max(counts.max(), 2)),
            rasterized=True,
        )
        mesh.sticky_edges.x.clear()
        mesh.sticky_edges.y.clear()
        kept = np.append(
            np.flatnonzero((counts <= rare)[cells]), [x.argmin(), x.argmax(), y.argmin(), y.argmax()]
        )
        x, y = x[kept], y[kept]
        size /= 4
    axes.scatter(x, y, s=size, color=POINTS, alpha=0.6, linewidths=0)


def finite(*columns: np.ndarray) -> np.ndarray | slice:
    """Selects the rows where all the columns are finite."""
    usable = np.logical_and.reduce([np.isfinite(column) for column in columns])
    return slice(None) if usable.all() else usable


def show_dates(axes: "Axes") -> None:
    from matplotlib import dates

    axes.xaxis_date()
    inches = axes.bbox.width / axes.figure.dpi
    locator = dates.AutoDateLocator(minticks=2, maxticks=7) if inches < 4 else axes.xaxis.get_major_locator()
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def flagged(name: str, status: int) -> str:
    """A fit's name with any flags, so that a broken fit does not look healthy."""
    return plain(name, 40) + (f" ({word_for(status)})" if status else "")


def unit_of(result: Result, term: str) -> str:
    """What follows the slope of a term, if that is a time."""
    if result.model.kinds.get(term) not in (TIME, DURATION):
        return ""
    return f"per {UNIT_NAMES[result.model.time_unit].split()[0].removesuffix('s')}"


def need_one_fit(result: Result, what: str) -> None:
    if result.batch.shape:
        raise ValueError(
            f"{what} draws one fit, and this is a batch of shape {result.batch.shape}; "
            "select one with fit[label], or use plot_coef"
        )
