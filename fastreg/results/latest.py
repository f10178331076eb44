"""`latest`: each group's last window that was fitted, as an ordinary fit."""

from dataclasses import replace

import numpy as np

from fastreg.data.labels import Labels
from fastreg.fitting.passes import no_rows
from fastreg.results import selection
from fastreg.results.axes import Groups, Windows
from fastreg.results.result import Result


def latest(result: Result) -> Result:
    windows = result.batch.leading
    if not isinstance(windows, Windows):
        raise TypeError("latest() is for the windows of a rolling fit, and this fit has none")
    if not result.batch.n_responses:
        raise ValueError("this selection holds no response, so no window is the latest")
    groups, positions = _last_fitted(result, windows)
    if windows.labels is None and not len(groups):
        raise ValueError("this rolling fit has no windows, so none is the latest")
    labels = None if windows.labels is None else windows.labels.take(groups)
    if (positions != positions[:, :1]).any():
        return _of_different_windows(result, positions, Groups(labels))
    if labels is None:
        return selection.select(result, int(positions[0, 0]))
    return selection.take_positions(result, positions[:, 0], Groups(labels))


def _last_fitted(result: Result, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """The groups that have windows, and for each and each response, the position of the last that has rows.

    If none has, it is the last of all.
    """
    responses = result.batch.n_responses
    count = int(windows.codes.max(initial=-1)) + 1
    places, own = np.divmod(np.arange(len(windows.codes) * responses), responses)
    fits = windows.codes[places] * np.int64(responses) + own

    def keep_largest(values: np.ndarray) -> None:
        nonlocal places, fits
        largest = np.full(count * responses, values.min(initial=0))
        np.maximum.at(largest, fits, values)
        is_largest = values == largest[fits]
        places, fits = places[is_largest], fits[is_largest]

    keep_largest(np.sign(result.nobs))
    if (times := windows.times) is not None:
        times = times[places]
        keep_largest(np.fmax(times, -np.inf) if times.dtype.kind == "f" else times.view(np.int64))
    keep_largest(windows.rows[places])
    by_fit = np.argsort(fits)
    return fits[by_fit][::responses] // responses, places[by_fit].reshape(-1, responses)


def _of_different_windows(result: Result, positions: np.ndarray, leading: Groups) -> Result:
    """Responses that fell silent at different times have no rows in common, so the result holds none."""
    groups, responses = positions.shape
    distinct, places = np.unique(positions, return_inverse=True)
    each_alone = Groups(Labels.of_values("window", distinct.tolist()))
    windows = selection.take_positions(result, distinct, each_alone)
    places = places.reshape(positions.shape)
    fits = (places * responses + np.arange(responses)).ravel()
    forgetting = windows.forgetting
    return replace(
        windows,
        batch=replace(result.batch, leading=leading),
        solution=windows.solution.states.of_fits(fits, groups).solve(result.model.intercept),
        count_rows=windows.sizes[places].max(axis=1).copy,
        rows=no_rows,
        robust=windows.robust and windows.robust.take(fits),
        filled=None if windows.filled is None else windows.filled[fits],
        forgetting=forgetting and replace(forgetting, nobs=forgetting.nobs[fits], states_at=None),
    )
