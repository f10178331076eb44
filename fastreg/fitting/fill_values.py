"""Finding codes for "no reading", such as -999, among the readings.

A code is a fill value if no other value of its column comes within half its size. It is then the lowest or
the highest value of its fit, and the states hold those, so clean data takes no further pass. Where many fits
share one range, as windows do, one fit's spike must not hide the others' codes, so short stretches of rows
are looked at too.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg import thresholds
from fastreg.data.column import NUMBER
from fastreg.data.frame import RESPONSES
from fastreg.engine.design import Block, Design, OwnColumn, Predictor, columns_of, side_by_side, width_of
from fastreg.engine.fill_codes import holds_suspects, is_fill_code, neighboured, spelled
from fastreg.engine.grouping import NO_ORDER, Grouping, Segments
from fastreg.engine.states import States
from fastreg.formula.chunk import Chunk
from fastreg.formula.model import Model

Mark = tuple[str, float]  # a column's name, or RESPONSES for each fit's own response, and a value in it
Ranges = Mapping[str, np.ndarray]  # the lowest and highest value of each hidden column
_SURE_FROM = 100  # a smaller code, such as 99, is an everyday number unless it repeats
_LEAST_SPIKE = 1.5 * 99  # that can lie beyond such a code, and be no neighbour of it
_FEW_STRETCHES, _LONGEST_STRETCH = 1024, 256


class Sighting(NamedTuple):
    """What is known of one code in one column. The arrays have an entry for each response."""

    place: int | None  # of a plain predictor in the design
    occurrences: np.ndarray
    has_neighbours: np.ndarray

    def checked_against(self, mark: Mark, states: States, ranges: Ranges) -> "Sighting":
        """With the neighbours that the extremes of other rows show."""
        if self.has_neighbours.all():
            return self
        near = neighboured(_extremes(mark[0], self.place, states, ranges), mark[1])
        return self._replace(has_neighbours=self.has_neighbours | near)

    def merged(self, other: "Sighting") -> "Sighting":
        return Sighting(
            self.place, self.occurrences + other.occurrences, self.has_neighbours | other.has_neighbours
        )

    def confirmed(self, mark: Mark, states: States, ranges: Ranges, is_one_chunk: bool) -> np.ndarray:
        """For which responses the code is a fill value, once all rows are in."""
        name, code = mark
        suspected = _isolated(code, self.occurrences, self.has_neighbours)
        if is_one_chunk or not suspected.any():
            return suspected
        # In a small chunk a reading can look isolated, though it lies within the range of all the rows.
        ends = _extremes(name, self.place, states, ranges)
        return suspected & (_suspicious(ends) & (ends / code >= 1)).any(axis=0)


def _isolated(code: float, occurrences: np.ndarray, has_neighbours: np.ndarray) -> np.ndarray:
    return ~has_neighbours & (occurrences >= (1 if abs(code) >= _SURE_FROM else 2))


def _suspicious(ends: np.ndarray) -> np.ndarray:
    """An infinity may hide a code."""
    return is_fill_code(ends) | np.isinf(ends)


def _extremes(name: str, place: int | None, states: States, ranges: Ranges) -> np.ndarray:
    """Shaped (value, response), or (value, 1) for a column that the responses share."""
    if name in ranges:
        return ranges[name].reshape(2, -1)
    return states.extremes()[1] if place is None else states.extremes_of(place)


def ranges_of(model: Model, chunk: Chunk) -> dict[str, np.ndarray]:
    if not chunk.hidden:
        return {}
    ends = _ends_of([block for column in chunk.hidden for block in column.blocks])
    ranges = {}
    start = 0
    for name, column in zip(model.hidden_columns, chunk.hidden, strict=True):
        width = width_of(column.blocks)
        ranges[name] = ends[:, start : start + width] if _differs_by_response(column) else ends[:, start]
        start += width
    return ranges


def _differs_by_response(column: Predictor) -> bool:
    return isinstance(column, OwnColumn) or column.values.ndim > 1


def _ends_of(blocks: Sequence[Block]) -> np.ndarray:
    """Each column's lowest and highest value, shaped (2, column)."""
    rows = len(blocks[0].values)
    if not rows or rows * width_of(blocks) > thresholds.MOST_SMALL_COPY:
        return States.of(Design(rows, [], blocks), Grouping.whole(rows)).extremes()[1]
    ends = [
        (np.fmin.reduce(each), np.fmax.reduce(each))
        for each in (block.floats().reshape(rows, -1) for block in blocks)
    ]
    return np.concatenate(ends, axis=1)


def _other_columns(model: Model, chunk: Chunk) -> Iterator[tuple[str, int | None, Predictor]]:
    """The columns of numbers other than the responses, unless the user vouches for them."""
    design = chunk.design
    plain = {name: place for name, place in model.plain_predictors.items() if name not in model.kinds}
    blocks = columns_of(design.predictors, list(plain.values()))
    found = [(name, place, block) for (name, place), block in zip(plain.items(), blocks, strict=True)]
    hidden = [(name, None, block) for name, block in zip(model.hidden_columns, chunk.hidden, strict=False)]
    numbers = [each for each in hidden if each[2].blocks[0].unit == 1]  # the subset may bound times too
    return (each for each in (*found, *numbers) if not model.na_values.trusts(each[0]))


def _open_to_doubt(model: Model, chunk: Chunk) -> np.ndarray:
    """Which responses are plain numbers that the user does not vouch for."""
    trusts = model.na_values.trusts
    doubts = []
    for column, block in zip(chunk.responses, chunk.design.responses, strict=True):
        if column is None or block.unit != 1 or column.decoded().kind != NUMBER:
            doubts += [False] * block.width
        elif column.names and column.name not in model.na_values.by_column:
            doubts += [not trusts(name) for name in column.names]
        else:
            doubts += [not trusts(column.name)] * block.width
    return np.array(doubts, bool)


def sightings_in(
    model: Model, chunk: Chunk, states: States, ranges: Ranges, has_windows: bool
) -> dict[Mark, Sighting]:
    shared_ranges = [*ranges.values()] if has_windows or chunk.grouping.count > 1 else []
    if has_windows:
        shared_ranges += states.extremes()
    may_show_codes = states.may_hold_fill or any(_suspicious(ends).any() for ends in ranges.values())
    if not (may_show_codes or any(map(may_hide_codes, shared_ranges))):
        return {}
    if not may_show_codes and _is_short_and_clean(chunk):
        return {}
    predictor_ends, response_ends = states.extremes()
    responses = chunk.in_subset(chunk.design.responses)
    if has_windows:
        response_ends = _with_ends_of_stretches(responses, response_ends)
    response_ends = np.where(_open_to_doubt(model, chunk), response_ends, np.nan)
    found = {
        (RESPONSES, code): Sighting(None, *counts) for code, *counts in _codes_in(responses, response_ends)
    }
    for name, place, column in _other_columns(model, chunk):
        blocks = column.blocks if name in model.bounded_columns else chunk.in_subset(column.blocks)
        if place is None or place in states.own:
            ends = _extremes(name, place, states, ranges if place is None else {})
        else:
            ends = predictor_ends[:, place, None]
        # A cell of a map has one value in all rows, as a longitude does, so its neighbours are other cells.
        is_map = place is None and chunk.design.rows > 1 and not (ends[0] < ends[1]).any()
        if has_windows or (place is None and chunk.grouping.count > 1):
            ends = _with_ends_of_stretches(blocks, ends)
        reads_it = _responses_reading(model, name, states.n_responses)
        reads_it &= _doubted_members(model, name, states.n_responses)
        for code, occurrences, near in _codes_in(blocks, ends):
            if is_map:
                near = near | neighboured(ends[0], code)
            found[name, code] = Sighting(place, occurrences * reads_it, near | ~reads_it)
    return found


def may_hide_codes(ends: np.ndarray) -> bool:
    return bool(np.fmax.reduce(np.abs(ends), None, initial=0.0) > _LEAST_SPIKE)


def _is_short_and_clean(chunk: Chunk) -> bool:
    """In few rows, a look at every value is quicker than finding those that might be codes."""
    design = chunk.design
    columns = [*design.responses, *design.predictors, *chunk.hidden]
    blocks = [block for column in columns for block in column.blocks if block.levels is None]
    if design.rows * width_of(blocks) > thresholds.MOST_SMALL_COPY:
        return False
    return not any(holds_suspects(block.values) for block in blocks)


def _with_ends_of_stretches(blocks: Sequence[Block], ends: np.ndarray) -> np.ndarray:
    """`ends`, and below them those of short stretches of the rows, if any of these may be a code."""
    if not may_hide_codes(ends):
        return ends
    rows = len(blocks[0].values)
    length = min(max(rows * width_of(blocks) // _FEW_STRETCHES, 2), _LONGEST_STRETCH)
    starts = np.arange(0, rows, length)
    stretches = Segments(NO_ORDER, starts, np.minimum(starts + length, rows))
    states = States.of(Design(rows, [], blocks), Grouping(rows, len(starts), segments=stretches))
    return np.vstack([ends, states.extremes()[1]]) if states.may_hold_fill else ends


def _responses_reading(model: Model, name: str, count: int) -> np.ndarray:
    if len(model.responses) == 1 or name in (*model.numeric_columns, model.weights, *model.bounded_columns):
        return np.ones(count, bool)
    reads = [not isinstance(each, str) and name in each.columns for each in model.responses]
    return np.repeat(reads, count // len(reads))


def _doubted_members(model: Model, name: str, count: int) -> np.ndarray:
    """For each response, False if the user vouches for the column that a placeholder stands for there."""
    if not model.na_values.by_column:
        return np.ones(count, bool)
    return np.resize([not model.na_values.trusts(member) for member in model.members(name)], count)


def _codes_in(blocks: Sequence[Block], ends: np.ndarray) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    """Each code that `ends` point to, with its count in each column and whether it has neighbours there."""
    is_code = is_fill_code(ends)
    settled = set()
    for code in np.unique(ends[is_code]).tolist():
        # Where the code is a reading, as a humidity of 99 is, the first rows nearly always show that.
        suspects = np.flatnonzero((ends == code).any(axis=0))
        near = neighboured(ends, code)
        near[suspects] |= neighboured(_values(blocks, suspects, slice(thresholds.ROWS_FOR_NEIGHBOURS)), code)
        occurrences = np.zeros(len(near), np.int64)
        if len(suspects := suspects[~near[suspects]]):
            values = _values(blocks, suspects, slice(None))
            occurrences[suspects] = np.count_nonzero(values == code, axis=0)
            near[suspects] = neighboured(values, code)
        settled.add(code)
        is_code &= (ends != code) | ~near
        yield code, occurrences, near
    # One range for many groups shows only the outermost of several codes.
    if ends.shape[1] == 1 and (is_code | np.isinf(ends)).any():
        values = _values(blocks, np.zeros(1, np.int64), slice(None))
        for code in set(np.unique(values[is_fill_code(values)]).tolist()) - settled:
            yield code, np.count_nonzero(values == code, axis=0), neighboured(values, code)


def _values(blocks: Sequence[Block], wanted: np.ndarray, rows: slice) -> np.ndarray:
    """Some of the blocks' columns, which ascend, side by side."""
    parts = []
    start = 0
    for block in blocks:
        own = wanted[np.searchsorted(wanted, start) : np.searchsorted(wanted, start + block.width)] - start
        start += block.width
        if len(own):
            values = block.values[rows]
            values = (
                values[:, None] if values.ndim == 1 else values[:, *np.unravel_index(own, values.shape[1:])]
            )
            parts.append(Block(values).floats() if values.dtype == np.int64 else values)
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def rows_holding(model: Model, chunk: Chunk, mark: Mark) -> Design:
    """The design in which each fit uses just those of its rows that hold a code."""
    name, code = mark
    design = chunk.design

    def where_coded(source: Block) -> Block:
        return Block(np.where(source.values == np.float64(code), np.float32(1), np.float32(math.nan)))

    if name == RESPONSES:
        return Design(
            design.rows, design.predictors, list(map(where_coded, design.responses)), design.weights
        )
    column = next(column for each, _, column in _other_columns(model, chunk) if each == name)
    coded = side_by_side([where_coded(block).values for block in column.blocks])
    if design.weights:
        coded = coded * side_by_side([block.values for block in design.weights.blocks])
    weights = Block(coded[:, 0]) if coded.shape[1] == 1 else OwnColumn([Block(coded)])
    return Design(design.rows, design.predictors, design.responses, weights)


def without_infinities(design: Design) -> Design:
    def finite(block: Block) -> Block:
        if block.multiplier is not None:
            return replace(block, multiplier=np.where(np.isinf(block.multiplier), math.nan, block.multiplier))
        infinite = np.isinf(block.values)
        return replace(block, values=np.where(infinite, math.nan, block.values)) if infinite.any() else block

    def all_finite(column: Predictor) -> Predictor:
        return finite(column) if isinstance(column, Block) else OwnColumn(list(map(finite, column.blocks)))

    predictors = list(map(all_finite, design.predictors))
    weights = design.weights and all_finite(design.weights)
    return Design(design.rows, predictors, list(map(finite, design.responses)), weights)


def in_new_rows(model: Model, chunk: Chunk) -> Iterator[tuple[Mark, int | None, np.ndarray]]:
    """The codes that are isolated among rows to predict, each with its column's place and its rows.

    The rows are a mask, shaped (row, response) if the column differs by response.
    """
    columns = (*chunk.design.predictors, *chunk.hidden)
    blocks = [block for column in columns for block in column.blocks if block.levels is None]
    if not blocks or not _suspicious(_ends_of(blocks)).any():
        return
    for name, place, column in _other_columns(model, chunk):
        values = side_by_side([block.floats() for block in column.blocks])
        ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        for code, occurrences, near in _codes_in(column.blocks, ends):
            isolated = _isolated(code, occurrences, near) & _doubted_members(model, name, len(near))
            if isolated.any():
                coded = (values == code) & isolated
                yield (name, code), place, coded if _differs_by_response(column) else coded[:, 0]


def was_reached(
    mark: Mark, place: int | None, states: States, filled: np.ndarray | None, ranges: Ranges
) -> np.ndarray:
    """Whether the fitted readings of a column come within half a code's size, or go beyond it.

    There is one answer, or one for each response if the column differs by response.
    """
    if filled is not None:
        states = states.select()
        states.clear(filled)
    if place is None and mark[0] not in ranges:
        return np.zeros(1, bool)
    ends = _extremes(mark[0], place, states, ranges)
    return np.asarray((np.isfinite(ends) & (ends / mark[1] >= 0.5)).any(axis=0))


def advice(marks: Sequence[Mark]) -> str:
    """What a warning says of some fill values."""
    codes: dict[str, list[str]] = {}
    for name, code in sorted(marks, key=lambda mark: abs(mark[1])):
        codes.setdefault(name, []).append(spelled(code))
    shown = list(codes.items())[:3]
    found = ", ".join(f"{name!r} holds {' and '.join(own[:4])}" for name, own in shown)
    more = f" (and {len(codes) - len(shown):,} more columns)" if len(codes) > len(shown) else ""
    listed = ", ".join(list(dict.fromkeys(code for own in codes.values() for code in own))[:8])
    return (
        f"{found}{more}, far from all other values, like a code for 'no reading'; "
        f"pass na_values=[{listed}] to drop it, or na_values=[] to keep it as a number"
    )
