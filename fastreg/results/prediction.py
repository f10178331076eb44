"""Predictions: sending each new row to its fit, and the intervals around what that gives."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.errors import unknown
from fastreg.inference import classical
from fastreg.inference.distributions import t_critical, tail_of
from fastreg.inputs.adapters import as_series, is_instance
from fastreg.inputs.arguments import new_arrays
from fastreg.inputs.arrays import ArrayRecipe
from fastreg.inputs.binding import roles_of
from fastreg.inputs.frames import ARROW, Frame, is_row
from fastreg.inputs.recipe import Chunk
from fastreg.inputs.series import moments_in
from fastreg.inputs.sources import Source, open_source
from fastreg.inputs.terms import FormulaRecipe
from fastreg.results.batch import Batch
from fastreg.results.core import Core
from fastreg.results.rows import NO_GROUPS, Placed
from fastreg.results.rowwise import evaluate_chunk, joined, rows_first
from fastreg.results.status import warn
from fastreg.results.tables import make_table

Routed = tuple[Chunk, np.ndarray]  # rows, and the place of each one's fit on the batch's leading axis


class Interval(NamedTuple):
    """Predictions with their limits. `se` is of the mean response, or of a new observation, as asked."""

    fit: np.ndarray
    se: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def _route(batch: Batch, chunk: Chunk, times: np.ndarray | None) -> Routed:
    codes, windows = (
        Placed(chunk, batch.find_groups(chunk.keys.labels), batch.groups is not None).codes,
        batch.windows,
    )
    if not windows:
        return chunk, codes
    if times is None and chunk.design.rows != windows.length:
        raise ValueError(
            f"these windows were placed by row, so predict needs the same {windows.length:,} rows in memory; "
            "for later rows use the last window, as in fit[-1].predict(new), or fit with on="
        )
    if len({each.dtype.kind in "mM" for each in (times, windows.times) if each is not None}) > 1:
        raise TypeError(
            f"{windows.on!r} must hold times in both the fitted and the new rows, or numbers in both"
        )
    groups = np.zeros(chunk.design.rows, np.int32) if codes is NO_GROUPS else codes
    chunk = chunk._replace(unseen=chunk.unseen + int(np.count_nonzero(groups < 0)))
    return chunk, windows.latest_before(groups, np.arange(len(groups)) if times is None else times)


def _route_frame(recipe: FormulaRecipe, batch: Batch, frame: Frame) -> Routed:
    chunk, on = recipe.chunk(frame, fitting=False), batch.windows and batch.windows.on
    return _route(batch, chunk, moments_in(frame[on]) if on else None)


def _open(recipe: FormulaRecipe, batch: Batch, new: Any, also: Sequence[str] = ()) -> Source:
    on = batch.windows and batch.windows.on
    roles = roles_of(recipe, fitting=False, keys=also, times=[on] if on else [])
    if is_row(new, roles):
        new = new.to_dict()
    elif len(roles) == 1 and (
        type(new) is np.ndarray and not new.dtype.names or is_instance(new, "pandas", "Index")
    ):
        new = dict.fromkeys(roles, new)  # the only column's values
    source = open_source(new, recipe.na_values)
    source.select(roles)
    return source


def _routed(core: Core, new: Any, by: Any, on: Any) -> Iterator[Routed]:
    recipe, batch, windows = core.recipe, core.batch, core.batch.windows
    if new is None:
        for placed in core.rows():
            codes = windows.latest_before(*placed.chunk.moments) if windows else placed.codes
            yield placed.chunk._replace(design=placed.chunk.design.without_responses()), codes
    elif isinstance(recipe, FormulaRecipe):
        if by is not None or on is not None:
            raise TypeError("with a formula, groups and times come from the new data, not from by= or on=")
        yield from _open(recipe, batch, new).read(partial(_route_frame, recipe, batch))
    else:
        assert isinstance(recipe, ArrayRecipe)
        if (on is None) == bool(windows and windows.on):
            raise TypeError("predict needs on= if, and only if, this is a rolling fit that was made with on=")
        chunk, times = (
            new_arrays(recipe, new, by).chunk(recipe),
            None if on is None else moments_in(as_series(on, "on")),
        )
        if times is not None and len(times) != chunk.design.rows:
            raise ValueError(f"there are {chunk.design.rows:,} new rows but {len(times):,} times in on=")
        yield _route(batch, chunk, times)


def _points(
    core: Core, routed: Iterable[Routed], wanted: Sequence[str], root: np.ndarray | None = None
) -> Any:
    def evaluated(chunk: Chunk, codes: np.ndarray) -> Any:
        rows = evaluate_chunk(core, chunk, codes, wanted, root)
        # A rolling fit has no window before its first rows, which is no cause for a warning.
        return rows._replace(failed=chunk.unseen * core.batch.n_responses) if core.batch.windows else rows

    return joined(evaluated(*each) for each in routed)


def _warn_of(failed: int) -> None:
    if failed:
        warn(
            f"{failed:,} predictions are NaN: their group or factor level is unseen, "
            "or their fit cannot estimate that point"
        )


def _means(core: Core, routed: Iterable[Routed]) -> tuple[np.ndarray, int]:
    rows = _points(core, routed, ["fitted"])
    return rows_first(core, rows.values[0]), rows.failed


@classical.quietly
def intervals(
    core: Core, routed: Iterable[Routed], kind: str, alpha: float, weights: Any
) -> tuple[Interval, int]:
    """Also returns how many rows could not be predicted."""
    if kind not in ("confidence", "prediction"):
        raise ValueError(unknown("kind", kind, ("confidence", "prediction")))
    tail, weights = tail_of(alpha, "two-sided"), np.asarray(weights, float)
    rows = _points(core, routed, ["fitted", "leverage"], core.robust.root if core.robust else None)
    fitted, leverage = rows.values
    if weights.shape not in ((), fitted.shape[1:]) or (weights < 0).any():
        raise ValueError(
            f"weights must be one number, or one for each of the {fitted.shape[1]:,} rows, and not negative"
        )
    variance = leverage + 1 / weights if kind == "prediction" else leverage
    se = rows.per_row(core, core.solution.sigma) * np.sqrt(variance)
    margin = se * rows.per_row(core, t_critical(core.df, tail))
    return Interval(
        *(rows_first(core, each) for each in (fitted, se, fitted - margin, fitted + margin))
    ), rows.failed


def predict(core: Core, new: Any, by: Any, on: Any) -> np.ndarray:
    means, failed = _means(core, _routed(core, new, by, on))
    _warn_of(failed)
    return means


def predict_interval(
    core: Core, new: Any, kind: str, alpha: float, weights: Any, by: Any, on: Any
) -> Interval:
    interval, failed = intervals(core, _routed(core, new, by, on), kind, alpha, weights)
    _warn_of(failed)
    return interval


def prediction_tables(
    core: Core, files: Any, kind: str | None, alpha: float, keep: Sequence[str]
) -> Iterator[Any]:
    """An Arrow table for each chunk of some files: the keys, the kept columns and the predictions."""
    recipe, batch, failed = core.recipe, core.batch, 0
    if not isinstance(recipe, FormulaRecipe):
        raise TypeError("this model was made from arrays, so it has no column names to find in a file")
    kept = list(dict.fromkeys([*batch.key_names, *keep]))
    prefixes = [
        f"{name}_" for name in replace(batch, groups=None, windows=None).names(np.arange(batch.n_responses))
    ]

    def table_of(frame: Frame) -> tuple[Any, int]:
        routed = [_route_frame(recipe, batch, frame)]
        values, missed = intervals(core, routed, kind, alpha, 1.0) if kind else _means(core, routed)
        fields = values._asdict() if isinstance(values, Interval) else {"fit": values}
        columns = {
            prefix + name: each.reshape(frame.rows, batch.n_responses)[:, place]
            for place, prefix in enumerate(prefixes or [""])
            for name, each in fields.items()
        }
        return make_table(ARROW, [(name, frame[name].values) for name in kept], columns), missed

    for table, missed in _open(recipe, batch, files, keep).read(table_of):
        failed += missed
        yield table
    _warn_of(failed)
