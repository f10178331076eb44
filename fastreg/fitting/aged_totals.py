"""`AgedTotals`: the totals of an accumulator that forgets.

The rows' epoch is a further key, so these merge as any totals do, in any order. A group keeps its last epoch
and the one before. Older ones go altogether, with their extremes, fill codes and infinities.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import partial

import numpy as np

from fastreg.data.column import TIME, check_same_zone
from fastreg.data.labels import Labels
from fastreg.data.source import Source
from fastreg.engine.ageing import (
    EARLIER_EPOCH,
    NO_EPOCH,
    Ages,
    decay_sums,
    effective_rows,
    last_two_epochs,
    reweighted,
    weighted,
)
from fastreg.engine.grouping import Grouping
from fastreg.fitting import fill_values, passes
from fastreg.fitting.forgetting import Halflife
from fastreg.fitting.strata import part_of
from fastreg.fitting.totals import INFINITE, Totals
from fastreg.formula.chunk import Chunk, fitting_chunk
from fastreg.formula.model import Model
from fastreg.formula.undefined import ALL_DEFINED

_EPOCH_KEY = "(epoch)"


@dataclass
class AgedTotals(Totals):
    """Its last key is the epoch."""

    decays: np.ndarray = field(default_factory=lambda: np.empty(0))  # `decay_sums`, by label and response
    zoned: dict[str, bool] = field(default_factory=dict)  # whether the times have a zone, once there are any
    kept: int = 0  # the labels that were left when the old ones last went

    @classmethod
    def holding(cls, totals: Totals, decays: np.ndarray, zoned: dict[str, bool]) -> "AgedTotals":
        own = {each.name: getattr(totals, each.name) for each in fields(Totals)}
        return cls(**own, decays=decays.reshape(len(totals.sizes), totals.states.n_responses, 2), zoned=zoned)

    @classmethod
    def of_chunk(cls, model: Model, chunk: Chunk, ages: Ages) -> "AgedTotals":
        labels, grouping, decays = _by_epoch(chunk, ages)
        aged = chunk._replace(design=weighted(chunk.design, decays), labels=labels, grouping=grouping)
        totals = Totals.of(model, aged, keep_finite=True).counted()
        design = fill_values.without_infinities(chunk.design) if INFINITE in totals.marked else chunk.design
        clocks = [clock.decoded() for clock in chunk.clocks] if model.on else []
        zoned = {str(model.on): bool(each.zone) for each in clocks if each.kind == TIME and not each.is_blank}
        return cls.holding(totals, decay_sums(design, decays, grouping, totals.states.counts), zoned)

    @property
    def _labels(self) -> Labels:
        assert self.labels is not None
        return self.labels

    def groups(self) -> tuple[Labels | None, np.ndarray]:
        """The groups' ascending labels, and the group of each state."""
        keys = self._labels.names[:-1]
        return part_of(self._labels, keys) if keys else (None, np.zeros(len(self._labels), np.int64))

    def rows_seen(self, labels: Labels | None) -> np.ndarray:
        """Of each of some groups, used or not."""
        known, owners = self.groups()
        sizes = np.bincount(owners, self.sizes[: len(owners)], 1)
        if known is None or labels is None:
            return sizes
        return np.append(sizes[: len(known)], 0)[known.find(labels)]

    def check_apart(self, other: Totals) -> None:
        """Where ages count rows, two accumulators cannot tell whose came first."""
        assert isinstance(other, AgedTotals)
        labels, _ = other.groups()
        if (self.rows_seen(labels) * other.rows_seen(labels)).any():
            raise ValueError(
                "a halflife in rows has no order between accumulators, and both have rows of one group; "
                "give them a column of times or row numbers as on="
            )

    def emptied(self) -> "AgedTotals":
        return self.holding(super().emptied(), self.decays[:0], {})

    def take(self, groups: np.ndarray, labels: Labels | None) -> "AgedTotals":
        return self.holding(super().take(groups, labels), self.decays[groups], self.zoned)

    def absorb(self, more: Totals, finish: Callable[[], None] = lambda: None) -> None:
        assert isinstance(more, AgedTotals)
        for name in self.zoned.keys() & more.zoned.keys():
            check_same_zone(name, more.zoned[name], self.zoned[name])

        def add_decays() -> None:
            _, places = self._labels.extended(more._labels)
            decays = np.zeros((len(self._labels), *self.decays.shape[1:]))
            decays[: len(self.decays)] = self.decays
            decays[places] += more.decays
            self.decays, self.zoned = decays, self.zoned | more.zoned
            finish()

        super().absorb(more, add_decays)
        if len(self._labels) > 2 * self.kept + 2:  # so that memory follows the groups, and not the time
            self.__dict__ = self.sorted().__dict__

    def sorted(self, text_keys: Collection[str] = ()) -> "AgedTotals":
        """Without the epochs that are forgotten. Their rows count as dropped ones of the last."""
        labels, grouping = self._labels.sorted(text_keys)
        ascending = self.take(np.argsort(grouping.codes), labels)
        _, owners = ascending.groups()
        epochs = labels.table[_EPOCH_KEY].to_numpy()
        lasts = np.searchsorted(owners, owners, "right") - 1
        is_old = epochs < epochs[lasts] - 1
        np.add.at(ascending.sizes, lasts[is_old], ascending.sizes[is_old])
        kept = np.flatnonzero(~is_old)
        recent = ascending.take(kept, labels.take(kept)) if is_old.any() else ascending
        recent.kept = len(kept)
        return recent

    def at_latest(self) -> tuple[Totals, np.ndarray]:
        """From sorted totals: plain ones by group, and the effective rows that their decays add up to."""
        labels, owners = self.groups()
        responses = self.states.n_responses
        is_last = np.diff(owners, append=-1) != 0
        factors = np.where(is_last, 1, EARLIER_EPOCH)
        sums = np.zeros((np.count_nonzero(is_last), responses, 2))
        counts = np.zeros(sums.shape[:2])
        np.add.at(sums, owners, self.decays * np.stack([factors, factors**2], axis=1)[:, None])
        np.add.at(counts, owners, self.states.counts.reshape(-1, responses))
        effective, scales = effective_rows(sums.reshape(-1, 2), counts.ravel())
        states = reweighted(self.states, (scales.reshape(-1, responses)[owners] * factors[:, None]).ravel())
        scaled = Totals(None, states, self.sizes, self.marked, self.sightings, self.ranges)
        totals = scaled.take(np.flatnonzero(is_last), labels)
        if len(earlier := np.flatnonzero(~is_last)):
            more = scaled.take(earlier, labels and labels.take(owners[earlier]))
            totals.absorb(replace(more, sightings={}))
        return totals, effective


def _by_epoch(chunk: Chunk, ages: Ages) -> tuple[Labels, Grouping, np.ndarray]:
    """Each group's last epoch and the one before as groups, and the decays with NaN for any older row."""
    import pyarrow as pa

    decays, epochs = ages
    grouping = chunk.grouping
    owners = np.arange(grouping.count)
    if isinstance(epochs, np.ndarray):
        grouping, lasts = last_two_epochs(decays, epochs, grouping)
        owners, epochs = owners.repeat(2), (lasts[:, None] - [0, 1]).ravel()
    else:
        epochs = np.full(grouping.count, epochs)
        if np.isnan(decays.sum()):  # a group without a time has no epoch
            epochs[np.bincount(grouping.codes, ~np.isnan(decays), grouping.count) == 0] = NO_EPOCH
    column = pa.array(epochs.astype(np.int64))
    if chunk.labels is None:
        return Labels(pa.table({_EPOCH_KEY: column})), grouping, decays
    table = chunk.labels.table.take(owners).append_column(_EPOCH_KEY, column)
    return Labels(table, chunk.labels.from_text), grouping, decays


def gather(model: Model, source: Source, halflife: Halflife, earlier: Totals | None) -> AgedTotals:
    """The totals of a source, whose rows follow the `earlier` ones if ages count rows."""
    chunks: Iterable[Chunk]
    if source.in_memory:
        chunks = [passes.whole_chunk(model, source)]
    else:
        chunks = source.read(partial(fitting_chunk, model))
    totals: AgedTotals | None = None
    undefined = ALL_DEFINED
    for chunk in chunks:
        seen = np.zeros(chunk.grouping.count)
        for each in (earlier, totals):
            if isinstance(each, AgedTotals) and not model.on:
                seen += each.rows_seen(chunk.labels)
        more = AgedTotals.of_chunk(model, chunk, halflife.ages(model, chunk, seen))
        if source.in_memory:
            return more
        totals = totals or more.emptied()
        totals.absorb(more)
        undefined += more.undefined
    assert totals is not None
    totals = passes.without_blank_lines(model, source, totals.sorted(source.text_keys))
    return replace(totals, undefined=undefined)
