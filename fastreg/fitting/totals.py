"""`Totals`: states by group label, of one chunk or merged over many."""

import copy
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from fastreg.data.labels import Labels
from fastreg.engine.states import States
from fastreg.fitting import fill_values
from fastreg.fitting.fill_values import Mark, Sighting
from fastreg.formula.chunk import Chunk, check_lowest_weight
from fastreg.formula.model import Model
from fastreg.formula.undefined import ALL_DEFINED, Undefined

INFINITE: Mark = ("", math.inf)  # an infinity in any column, in a row that the states leave out


@dataclass
class Totals:
    """All that a pass over some rows has found. While it absorbs others, its arrays may have spare groups."""

    labels: Labels | None  # None for the one group of an ungrouped model
    states: States
    count_rows: Callable[[], np.ndarray] | np.ndarray  # in each group, used or not; few callers need them
    # How many usable rows hold each mark, shaped (group, response).
    marked: dict[Mark, np.ndarray] = field(default_factory=dict)
    sightings: dict[Mark, Sighting] = field(default_factory=dict)
    ranges: dict[str, np.ndarray] = field(default_factory=dict)  # of the model's hidden columns
    digests: tuple[int, ...] = ()  # of each chunk
    undefined: Undefined = ALL_DEFINED

    @classmethod
    def of(cls, model: Model, chunk: Chunk, keep_finite: bool = False, has_windows: bool = False) -> "Totals":
        """With `keep_finite`, rows that hold an infinity are counted and not added.

        `has_windows` says that the fits will be of parts of the groups.
        """
        grouping = chunk.grouping
        states = States.of(chunk.design, grouping)
        marked = {}
        ranges = fill_values.ranges_of(model, chunk)
        if keep_finite and states.may_hold_fill and _holds_infinity(*states.extremes(), *ranges.values()):
            chunk = chunk._replace(design=fill_values.without_infinities(chunk.design))
            with_infinities = states.counts
            states = States.of(chunk.design, grouping)
            marked[INFINITE] = (with_infinities - states.counts).reshape(-1, states.n_responses)
        if model.weights in ranges:
            check_lowest_weight(model.weights, np.fmin.reduce(ranges[model.weights], None))
        elif model.weights and chunk.design.weights:  # they are a predictor too
            for block in chunk.design.weights.blocks:
                check_lowest_weight(model.weights, np.fmin.reduce(block.values, None, initial=0.0))
        sightings = fill_values.sightings_in(model, chunk, states, ranges, has_windows)
        for mark, sighting in sightings.items():
            if (sighting.occurrences.astype(bool) & ~sighting.has_neighbours).any():
                counts = States.of(fill_values.rows_holding(model, chunk, mark), grouping).counts
                marked[mark] = counts.reshape(-1, states.n_responses)
        return cls(
            chunk.labels,
            states,
            lambda: grouping.sizes,
            marked,
            sightings,
            ranges,
            (states.digest,),
            chunk.undefined,
        )

    @property
    def sizes(self) -> np.ndarray:
        if callable(self.count_rows):
            self.count_rows = self.count_rows()
        return self.count_rows

    @property
    def row_counter(self) -> Callable[[], np.ndarray]:
        return self.count_rows if callable(self.count_rows) else self.count_rows.copy

    def counted(self) -> "Totals":
        """These totals without their hold on the rows' groups, so that they can be kept or sent elsewhere."""
        return replace(self, count_rows=self.sizes)

    def emptied(self) -> "Totals":
        """Totals of the same model with no rows, to absorb others."""
        groups = np.zeros(0, np.int64)
        labels = None if self.labels is None else self.labels.take(groups)
        return Totals(labels, self.states.select(groups), groups)

    def absorb(self, more: "Totals", finish: Callable[[], None] = lambda: None) -> None:
        """Add other totals, at a cost that follows their size, in full or not at all.

        `finish` runs as the last step, for a caller whose own change must go with this one.
        """
        before = copy.copy(self)
        known = 0 if self.labels is None else len(self.labels)
        undo: list[Callable[[], None]] = []
        try:
            places = np.zeros(1, np.int64)
            if self.labels is not None and more.labels is not None:
                self.labels, places = self.labels.extended(more.labels)
            self.sightings = self._merged_sightings(more)
            self.ranges = self.ranges | {
                name: _spanning(self.ranges.get(name, ends), ends) for name, ends in more.ranges.items()
            }
            self._make_room(1 if self.labels is None else len(self.labels), more.marked)
            old_states = self.states.select(places)
            undo.append(lambda: self.states.overwrite(places, old_states))
            self.states.absorb(places, more.states)
            for own, added in [
                (self.sizes, more.sizes),
                *((self.marked[mark], each) for mark, each in more.marked.items()),
            ]:
                old = own[places]
                undo.append(partial(own.__setitem__, places, old))
                own[places] = old + added
            finish()
        except BaseException:  # Ctrl-C included
            for step in undo:
                step()
            if before.labels is not None:
                before.labels.truncate(known)
            self.__dict__ = before.__dict__
            raise

    def _make_room(self, groups: int, marks: Collection[Mark]) -> None:
        room = len(self.sizes)
        if groups > room:
            room = max(groups, room * 3 // 2)
            self.states = self.states.resized(room)
            self.count_rows = _padded(self.sizes, room)
        if marks or self.marked:
            none = np.zeros((0, self.states.n_responses), np.int64)
            self.marked = {
                mark: _padded(self.marked.get(mark, none), room) for mark in {*self.marked, *marks}
            }

    def _merged_sightings(self, more: "Totals") -> dict[Mark, Sighting]:
        found = {
            mark: each.checked_against(mark, more.states, more.ranges)
            for mark, each in self.sightings.items()
        }
        for mark, sighting in more.sightings.items():
            if len(self.sizes) and (mark[0] in self.ranges or mark[0] not in more.ranges):
                sighting = sighting.checked_against(mark, self.states, self.ranges)
            found[mark] = found[mark].merged(sighting) if mark in found else sighting
        return found

    def take(self, groups: np.ndarray, labels: Labels | None) -> Self:
        """A copy of some groups, which have these labels."""
        marked = {mark: counts[groups] for mark, counts in self.marked.items()}
        return replace(
            self,
            labels=labels,
            states=self.states.select(groups),
            count_rows=self.sizes[groups],
            marked=marked,
        )

    def sorted(self, text_keys: Collection[str] = ()) -> "Totals":
        """A copy with the groups ascending. Labels that a file gave as text become numbers if all are."""
        if self.labels is None:
            return self.take(np.zeros(1, np.int64), None)
        labels, grouping = self.labels.sorted(text_keys)
        return self.take(np.argsort(grouping.codes), labels)

    def fill_marks(self) -> dict[Mark, np.ndarray]:
        """The fill values, each with the responses for which it is one."""
        is_one_chunk = len(self.digests) == 1
        found = {
            mark: each.confirmed(mark, self.states, self.ranges, is_one_chunk)
            for mark, each in self.sightings.items()
        }
        return {
            mark: responses for mark, responses in found.items() if responses.any() and mark in self.marked
        }


def _holds_infinity(*extremes: np.ndarray) -> bool:
    return any(np.isinf(ends).any() for ends in extremes)


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    if len(values) == length:
        return values
    return np.concatenate([values, np.zeros((length - len(values), *values.shape[1:]), values.dtype)])


def _spanning(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])


def merged(parts: Iterable[Totals], text_keys: Collection[str] = ()) -> Totals:
    """The totals of all chunks, of which a source has at least one."""
    return merged_apart(([part] for part in parts), text_keys)[0]


def merged_apart(chunks: Iterable[Sequence[Totals]], text_keys: Collection[str] = ()) -> list[Totals]:
    """As `merged`, where each chunk gives the totals of several models."""
    merges: list[Totals] = []
    digests: list[list[int]] = []
    for parts in chunks:
        merges = merges or [part.emptied() for part in parts]
        digests = digests or [[] for _ in parts]
        for totals, own, part in zip(merges, digests, parts, strict=True):
            totals.absorb(part)
            totals.undefined += part.undefined
            own += part.digests
    return [
        replace(each.sorted(text_keys), digests=tuple(own)) for each, own in zip(merges, digests, strict=True)
    ]


def side_by_side(strips: Sequence[Totals]) -> Totals:
    """Join the totals of successive blocks of responses."""
    first = strips[0]
    if len(strips) == 1:
        return first
    totals = replace(
        first, states=States.side_by_side([each.states for each in strips]), marked={}, sightings={}
    )
    totals.ranges = {
        name: ends if ends.ndim == 1 else np.hstack([each.ranges[name] for each in strips])
        for name, ends in first.ranges.items()
    }
    responses = totals.states.n_responses
    start = 0
    for strip in strips:
        own = slice(start, start + strip.states.n_responses)
        start = own.stop
        for mark, counts in strip.marked.items():
            totals.marked.setdefault(mark, np.zeros((len(first.sizes), responses), np.int64))[:, own] = counts
        for mark, (place, occurrences, has_neighbours) in strip.sightings.items():
            unseen = Sighting(place, np.zeros(responses, np.int64), np.zeros(responses, bool))
            sighting = totals.sightings.setdefault(mark, unseen)
            sighting.occurrences[own] = occurrences
            sighting.has_neighbours[own] = has_neighbours
    return totals
