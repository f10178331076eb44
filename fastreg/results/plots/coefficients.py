"""One coefficient across a batch: by label, over time, or as a map."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastreg.data.adapters import UserData
from fastreg.data.source import Axis
from fastreg.inference.distributions import check_alpha
from fastreg.results.axes import Groups, Windows
from fastreg.results.batch import Batch
from fastreg.results.plots.canvas import (
    GUIDE,
    LINE,
    POINTS,
    AxesLike,
    Canvas,
    flagged,
    plain,
    show_dates,
    unit_of,
)
from fastreg.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LABELS = 60
_MOST_LINES = 10
_MOST_STEPS = 1500
_MOST_BARS = 400


def across_batch(
    result: Result, term: str | int | None, alpha: float, group: UserData, ax: AxesLike
) -> "Figure":
    batch = result.batch
    terms = result.model.terms
    if group is not None and not (batch.leading.overlaps and batch.leading.keys):
        raise TypeError("group= is for rolling fits with by=; elsewhere select with fit[label]")
    if not (batch.size and terms):
        raise ValueError("there is no coefficient to plot, as this holds no fit or its model no term")
    check_alpha(alpha)
    level = f"{100 * (1 - alpha):g}% intervals"
    if not batch.shape:
        places = list(range(len(terms))) if term is None else result.find_terms(term)
        values = np.stack([result.params[:, places], *result.interval(alpha, places)])[:, 0]
        names = [
            plain(terms[place], 40) + (" (no estimate)" if np.isnan(value) else "")
            for place, value in zip(places, values[0], strict=True)
        ]
        return _labelled(ax, values, names, f"Estimates, with {level}", result.title)
    if term is None and len(result.model.predictors) > 1:
        raise ValueError(f"name the term to plot, such as {result.model.predictors[0]!r}")
    place = result.find_term(-1 if term is None else term)
    values = np.stack([result.params[:, [place]], *result.interval(alpha, [place])])[:, :, 0]
    name = terms[place]
    if unit := unit_of(result, name):
        name += f" ({unit})"
    label = f"{name}, with {level}"
    if isinstance(batch.leading, Windows):
        return _over_time(ax, batch, batch.leading, values, group, label, result.title)
    if directions := _directions_of_map(batch):
        return _map(ax, directions, values[0], name, result.title)
    if values.shape[1] <= _MOST_LABELS:
        return _labelled(ax, values, _names(result, np.arange(values.shape[1])), label, result.title)
    return _ranked(ax, result, values, label, result.title)


def _names(result: Result, fits: np.ndarray) -> list[str]:
    return list(map(flagged, result.batch.names(fits), result.status[fits]))


def _labelled(ax: AxesLike, values: np.ndarray, names: list[str], label: str, title: str) -> "Figure":
    estimates, lower, upper = values
    places = np.arange(len(names))
    canvas = Canvas(ax, (7.5, min(1.6 + 0.2 * len(names), 14)))
    axes = canvas.axes
    axes.hlines(places, lower, upper, color=POINTS)
    axes.plot(estimates, places, "o", color=POINTS, markersize=4)
    axes.set_yticks(places, names)
    axes.set(xlabel=plain(label), title=plain(title), ylim=(len(names) - 0.5, -0.5))
    _mark_zero(axes.axvline, axes.get_xlim())
    return canvas.finished()


def _mark_zero(draw: Callable[..., object], limits: tuple[float, float]) -> None:
    if limits[0] < 0 < limits[1]:
        draw(0, color=GUIDE, linestyle=":", linewidth=1)


def _band(axes: "Axes", x: np.ndarray, values: np.ndarray, color: str | None = None, label: str = "") -> None:
    """A line and its band. Where they are thinned, each stretch keeps its extremes."""
    estimates, lower, upper = values
    line_x = x
    if len(x) > 2 * _MOST_STEPS:
        starts = np.linspace(0, len(x), _MOST_STEPS, endpoint=False).astype(np.int64)
        estimates = np.column_stack(
            [np.fmin.reduceat(estimates, starts), np.fmax.reduceat(estimates, starts)]
        ).ravel()
        lower, upper = np.fmin.reduceat(lower, starts).repeat(2), np.fmax.reduceat(upper, starts).repeat(2)
        line_x = np.column_stack([x[starts], x[np.append(starts[1:], len(x)) - 1]]).ravel()
    (line,) = axes.plot(line_x, estimates, linewidth=1.2, color=color, label=label)
    axes.fill_between(line_x, lower, upper, color=line.get_color(), alpha=0.25, linewidth=0)


def _fit_limits(axes: "Axes", values: np.ndarray) -> None:
    """Show every estimate given, but let a few enormous intervals run off the edge."""
    estimates, lower, upper = (each[np.isfinite(each)] for each in values)
    limits = axes.get_ylim()
    if len(lower) and len(upper):
        low = min(estimates.min(), np.quantile(lower, 0.02))
        high = max(estimates.max(), np.quantile(upper, 0.98))
        limits = axes.set_ylim(low - (high - low) / 12, high + (high - low) / 12) if low < high else limits
    _mark_zero(axes.axhline, limits)


def _ranked(ax: AxesLike, result: Result, values: np.ndarray, label: str, title: str) -> "Figure":
    order = np.argsort(values[0])[: np.count_nonzero(~np.isnan(values[0]))]
    canvas = Canvas(ax, (8, 5))
    axes = canvas.axes
    ranks = np.arange(1, len(order) + 1)
    if len(order) <= _MOST_BARS:
        axes.vlines(ranks, *values[1:, order], color=POINTS, alpha=0.4, linewidth=1)
        axes.plot(ranks, values[0, order], "o", color=POINTS, markersize=2)
    else:
        _band(axes, ranks, values[:, order], color=POINTS)
    ends = np.unique(np.concatenate([np.arange(len(order))[:3], np.arange(len(order))[-3:]]))
    axes.plot(ends + 1, values[0, order[ends]], "o", color=LINE, markersize=3)
    for text, fits, place, across, up in (  # a rising curve leaves these two corners free
        ("lowest", order[:3], (0.97, 0.03), "right", "bottom"),
        ("highest", order[:-4:-1], (0.03, 0.97), "left", "top"),
    ):
        axes.text(
            *place,
            "\n".join([f"{text}:", *_names(result, fits)]),
            transform=axes.transAxes,
            ha=across,
            va=up,
            fontsize=8,
            color=LINE,
            bbox={"color": "white", "alpha": 0.8, "pad": 1},
        )
    caption = f"{len(order):,} fits, in order of estimate"
    if lacking := values.shape[1] - len(order):
        caption += f" ({lacking:,} more have none)"
    axes.set(xlabel=caption, ylabel=plain(label), title=plain(title))
    _fit_limits(axes, values)
    return canvas.finished()


def _over_time(
    ax: AxesLike, batch: Batch, windows: Windows, values: np.ndarray, group: UserData, label: str, title: str
) -> "Figure":
    responses = batch.n_responses
    groups: Sequence[int] = range(1 if windows.labels is None else len(windows.labels))
    if group is not None:
        is_several = isinstance(group, list) or getattr(group, "ndim", 0) == 1
        groups = [windows.find_group(each) for each in (group if is_several else [group])]
    if not groups:
        raise ValueError("there is no group to plot")
    if len(groups) * responses > _MOST_LINES:
        raise ValueError(
            f"that would be {len(groups) * responses:,} lines, and {_MOST_LINES} can be told apart; "
            "list some groups in group=, or fit fewer responses"
        )
    canvas = Canvas(ax, (9, 4.5))
    axes = canvas.axes
    times = windows.rows if windows.times is None else windows.times
    shown = []
    names = Batch(Groups(windows.labels), axes=batch.axes)
    for code in groups:
        own = np.flatnonzero((windows.codes == code) & (times == times))
        own = own[np.argsort(times[own], kind="stable")]
        for response in range(responses):
            shown.append(values[:, own * responses + response])
            name = "".join(names.names(np.array([code * responses + response])))
            _band(axes, times[own], shown[-1], label=" " + plain(name, 40))  # a leading "_" would hide it
    if names.shape:
        canvas.legend(axes, 5)
    if times.dtype.kind == "M":
        show_dates(axes)
    axes.set(
        xlabel=plain(windows.on or "row"),
        ylabel=plain(label),
        title=plain(f"{title}, window {windows.description}"),
    )
    drawn = np.hstack(shown)
    widths = drawn[2] - drawn[1]
    if np.isfinite(widths).any():  # the wild estimates of nearly empty windows must not flatten the rest
        drawn = drawn[:, widths <= 20 * np.nanmedian(widths)]
    _fit_limits(axes, drawn)
    return canvas.finished()


def _directions_of_map(batch: Batch) -> list[Axis] | None:
    """Each fit's two coordinates, if just two remain without the dimensions of one place, and unstacked."""
    if batch.leading.shape not in ((), (1,)) or not batch.axes:
        return None
    places = np.unravel_index(np.arange(batch.size), batch.response_shape)
    found = []
    for axis, own in zip(batch.axes, places, strict=True):
        if len(axis.labels) > 1 or len(batch.axes) == 2:
            levels = batch.levels_of(axis).items()
            found += [Axis(_captioned(batch, name), _as_numbers(labels)[own]) for name, labels in levels]
    return found if len(found) == 2 else None


def _captioned(batch: Batch, name: str) -> str:
    known = batch.coords and batch.coords.variables.get(name)
    return f"{name} ({known.attrs['units']})" if known and "units" in known.attrs else name


def _as_numbers(labels: np.ndarray) -> np.ndarray:
    """Other labels count in the order in which they first come."""
    if labels.dtype.kind in "fiu":
        return labels
    _, firsts, kinds = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[kinds]


def _map(ax: AxesLike, directions: list[Axis], estimates: np.ndarray, term: str, title: str) -> "Figure":
    canvas = Canvas(ax, (8, 5))
    axes = canvas.axes
    (up, rows), (across, columns) = (np.unique(each.labels, return_inverse=True) for each in directions)
    grid = np.full((len(up), len(across)), np.nan)
    grid[rows, columns] = estimates
    low, high = np.nanquantile(estimates, [0.01, 0.99]) if np.isfinite(estimates).any() else (0, 1)
    scale = (
        {"cmap": "RdBu_r", "vmin": min(low, -high), "vmax": max(high, -low)}
        if low < 0 < high
        else {"vmin": low, "vmax": high}
    )
    mesh = axes.pcolormesh(across, up, grid, rasterized=True, **scale)
    axes.figure.colorbar(mesh, ax=axes, label=plain(term), extend="both")
    axes.set(
        xlabel=plain(directions[1].name),
        ylabel=plain(directions[0].name),
        title=plain(title),
        facecolor="#bbbbbb",
    )
    return canvas.finished()
