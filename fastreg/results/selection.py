"""Parts of a batch: `fit[label]`, `fit[[labels]]`, `fit[mask]` and `items()`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fastreg.data.adapters import UserData, is_instance
from fastreg.engine.grouping import Grouping, positions_in
from fastreg.engine.states import States
from fastreg.fitting import passes
from fastreg.fitting.forgetting import refuse_rows
from fastreg.fitting.passes import Rows
from fastreg.formula.chunk import Chunk
from fastreg.formula.model import Model
from fastreg.results.axes import Groups
from fastreg.results.batch import Batch
from fastreg.results.result import Result


def select(result: Result, key: UserData) -> Result:
    """A tuple is a group's several keys, or else has an entry for each of the first few axes."""
    batch = result.batch
    steps: tuple[UserData, ...] = (key,)
    if isinstance(key, tuple) and len(batch.shape) > 1:
        has_several_keys = len(batch.leading.keys) > 1 and not batch.leading.overlaps
        if not has_several_keys or any(isinstance(each, tuple) or _is_several(each) for each in key):
            steps = key
    _check_is_batch(batch)
    if len(steps) > len(batch.shape):
        raise TypeError(f"the key has more entries than the batch has axes; its shape is {batch.shape}")
    axis = 0
    for step in steps:
        if step is Ellipsis or isinstance(step, set | dict):
            raise TypeError(f"select by a label, a list of labels, a mask, or : for all; not by {step!r:.60}")
        if _is_several(step):
            result = _take(result, axis, _places_of(result.batch, axis, step))
            axis += 1
        else:
            result = _at(result, axis, result.batch.find(axis, step))
    return result


def items(result: Result) -> Iterator[tuple[object, Result]]:
    """Each label of the first axis, with its fits."""
    _check_is_batch(result.batch)
    return ((label, _at(result, 0, place)) for place, label in enumerate(result.batch.first_labels()))


def take_positions(result: Result, positions: np.ndarray, leading: Groups) -> Result:
    """The fits at some distinct positions of the leading axis, under the axis that `leading` describes.

    Its positions are the listed ones, in order. Windows of different groups may become plain groups.
    """
    part = of_fits(result, positions, np.arange(result.batch.n_responses))
    part.batch = replace(result.batch, leading=leading)
    part.model = _of_groups(result.model, positions)
    part.count_rows = result.sizes[positions].copy
    if leading.overlaps:
        part.rows = partial(_rows_of_windows, result.rows, positions)
        return part
    part.rows = partial(_rows_of_groups, result.rows, positions, leading)
    _find_states_in_rows(result, part)
    return part


def _check_is_batch(batch: Batch) -> None:
    if not batch.shape:
        raise TypeError(
            "this is a single fit, with nothing to select; for a coefficient, use .params or .tidy()"
        )


def _is_several(key: UserData) -> bool:
    if isinstance(key, list | range | slice) or is_instance(key, "pyarrow", "Array", "ChunkedArray"):
        return True
    return len(getattr(key, "shape", ())) > 0


def _as_array(key: UserData) -> np.ndarray:
    """A gap in a mask counts as False, as in a table's own filter. Flagged fits leave such gaps."""
    if isinstance(key, np.ndarray):
        return np.ma.filled(key, False) if key.dtype == bool else np.asarray(key)
    values = np.asarray(key)
    if values.dtype != object or values.ndim != 1 or not len(values):
        return values
    import pandas as pd

    is_gap = pd.isna(values)
    is_null_label = len(values) == 1 and is_gap[0]
    if is_null_label or not all(isinstance(each, bool | np.bool_) for each in values[~is_gap]):
        return values
    return np.where(is_gap, False, values).astype(bool)


def _places_of(batch: Batch, axis: int, key: UserData) -> np.ndarray:
    """The places along an axis that a slice, a mask or a list of labels picks."""
    length = batch.shape[axis]
    if isinstance(key, slice):
        if key != slice(None) and (axis or not batch.leading.overlaps):
            raise KeyError("only windows can be sliced; select the rest by a mask, or by a list of labels")
        return np.arange(length)[key]
    if isinstance(key, list) and not all(isinstance(each, bool | np.bool_) for each in key):
        values = np.fromiter(key, object, len(key))  # so that tuples stay whole, and numbers stay numbers
    else:
        values = _as_array(key)
    if values.ndim > 1:
        raise ValueError(
            f"a mask or a list selects along one axis, but this has shape {values.shape}; "
            "reduce it first, as mask.all(axis=1) does"
        )
    # A list of booleans names the groups of a boolean key, as one boolean does.
    lists_labels = isinstance(key, list) and not axis and batch.leading.is_boolean
    if values.dtype == bool and not lists_labels:
        if len(values) != length:
            raise ValueError(f"the mask has {len(values):,} entries, but the axis has {length:,}")
        batch.check_labels("the mask", key, axis + 1)
        return np.flatnonzero(values)
    places = batch.find_all(axis, values)
    if len(np.unique(places)) < len(places):
        raise ValueError("a label is listed more than once")
    return places


def _take(result: Result, axis: int, places: np.ndarray) -> Result:
    batch = result.batch
    if np.array_equal(places, np.arange(batch.shape[axis])):
        return result
    if axis < len(batch.leading.shape):
        return take_positions(result, places, batch.leading.take(places))
    return _of_responses(result, *batch.take_responses(axis, places))


def _at(result: Result, axis: int, place: int) -> Result:
    """Without that axis."""
    batch = result.batch
    if axis >= len(batch.leading.shape):
        return _of_responses(result, *batch.at_response(axis, place))
    part = of_fits(result, np.array([place]), np.arange(batch.n_responses))
    part.batch = batch.at_position(place)
    part.model = result.model.of_group(place)
    part.count_rows = result.sizes[[place]].copy
    part.rows = passes.of_group(result.rows, place)
    _find_states_in_rows(result, part)
    return part


def _of_responses(result: Result, batch: Batch, responses: np.ndarray) -> Result:
    part = of_fits(result, np.arange(len(result.sizes)), responses)
    part.batch = batch
    part.model = result.model.of_responses(responses)
    part.rows = passes.of_responses(result.rows, responses)
    if lazily := result.lazily:
        part.lazily = lambda work, quantities: lazily(work, quantities)[:, :, responses]
    return part


def of_fits(result: Result, positions: np.ndarray, responses: np.ndarray) -> Result:
    """A copy in which all that has an entry for each fit is cut down."""
    fits = (positions[:, None] * result.batch.n_responses + responses).ravel()
    find_states = None
    if result.forgetting and result.forgetting.states_at and not result.solution.has_states:
        find_states = partial(result.forgetting.states_at, positions, responses)
    part = replace(
        result,
        solution=result.solution.take(fits, responses, find_states),
        forgetting=result.forgetting and result.forgetting.take(fits, positions, responses),
        robust=result.robust and result.robust.take(fits),
        filled=None if result.filled is None else result.filled[fits],
        effects=result.effects and result.effects.take(positions, responses),
        lazily=None,
    )
    part.rebased = [(coefficients, mask[fits]) for coefficients, mask in result.rebased]
    return part


def _of_groups(model: Model, positions: np.ndarray) -> Model:
    if model.groups is None:
        return model
    learned = {key: state[..., positions] for key, state in model.learned.items()}
    return replace(model, groups=model.groups.take(positions), learned=learned)


def _find_states_in_rows(whole: Result, part: Result) -> None:
    """A few windows' sums are quicker to find than all windows'."""
    rows = part.rows

    def find() -> States:
        chunk = next(rows())
        return States.of(chunk.design, chunk.grouping)

    if whole.forgetting:  # its weights are not in the rows
        part.rows = refuse_rows
    elif not whole.solution.has_states and whole.batch.leading.overlaps:
        part.solution.find_states_with(find)


def _numbered(positions: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` positions, its place among the listed ones or -1. A last entry serves -1 itself."""
    places = np.full(count + 1, -1, np.int32)
    places[positions] = np.arange(len(positions))
    return places


def _rows_of_groups(rows: Rows, positions: np.ndarray, leading: Groups) -> Iterator[Chunk]:
    """Those groups' rows alone, in the input's order."""
    assert leading.labels is not None
    beyond = int(positions.max(initial=-1)) + 1
    numbers = _numbered(positions, beyond)
    for chunk in rows():
        assert chunk.positions is not None
        places = numbers[np.minimum(chunk.positions, beyond)]
        kept = np.flatnonzero(places >= 0)
        kept = kept[np.argsort(places[kept])]
        order, starts, ends = chunk.grouping.segments.part(kept)
        found = positions_in(starts, ends - starts)
        found = order[found] if len(order) else found
        codes = np.repeat(np.arange(len(kept), dtype=np.int32), ends - starts)
        ascending = np.argsort(found, kind="stable")
        own = places[kept].astype(np.int64)
        yield chunk.take(found[ascending])._replace(
            grouping=Grouping(len(found), len(kept), codes=codes[ascending]),
            labels=leading.labels.take(own),
            positions=own,
        )


def _rows_of_windows(rows: Rows, positions: np.ndarray) -> Iterator[Chunk]:
    """All the rows, of which those that end none of these windows have no fit."""
    for chunk in rows():
        windows = chunk.grouping
        codes = windows.recoded(_numbered(positions, windows.count))
        grouping = Grouping(windows.rows, len(positions), codes, windows.segments.part(positions))
        yield chunk._replace(grouping=grouping, positions=np.arange(len(positions)))
