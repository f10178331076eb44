"""`Effects`: a fit's fixed effects with their labels, and finding the strata of any rows."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fastreg.data.labels import Labels
from fastreg.engine.crossing import crossed
from fastreg.engine.effects.one_effect import pool
from fastreg.engine.effects.several_effects import sweep
from fastreg.engine.effects.within import Within
from fastreg.engine.evaluate import evaluate
from fastreg.engine.grouping import Grouping, recode
from fastreg.engine.solution import Solution
from fastreg.engine.states import States
from fastreg.fitting.strata import groups_in, part_of
from fastreg.formula.chunk import Chunk
from fastreg.formula.model import Model


@dataclass(eq=False)
class Effects:
    """A stratum is one level of one effect, within one group.

    Each effect has a span of the strata, in which they ascend by group and then by level.
    """

    levels: list[Labels]  # of each effect
    spans: list[slice]
    group_of: np.ndarray  # each stratum
    level_of: np.ndarray
    within: Within

    @classmethod
    def of_strata(cls, model: Model, labels: Labels, states: States) -> "Effects":
        """One effect, from the states of its strata."""
        groups, group_of = groups_in(model, labels)
        levels, level_of = part_of(labels, model.effects[0])
        order = np.lexsort((level_of, group_of)) if set(model.by) & set(levels.names) else None
        if order is not None:  # a key that the groups share comes first among the labels
            level_of = level_of[order]
            states = states.select(order)
        bounds = np.searchsorted(group_of, np.arange(1 + (1 if groups is None else len(groups))))
        return cls([levels], [slice(0, len(labels))], group_of, level_of, pool(states, bounds))

    @classmethod
    def of_rows(cls, chunk: Chunk, overall: States) -> tuple["Effects", Chunk]:
        """Any number of effects, from all the rows. Also returns those with the effects taken out."""
        crossings = [crossed(chunk.grouping, grouping) for _, grouping in chunk.effects]
        largest_first = sorted(range(len(crossings)), key=lambda effect: -len(crossings[effect].inner))
        bounds = itertools.accumulate((len(crossings[effect].inner) for effect in largest_first), initial=0)
        span_of = dict(zip(largest_first, itertools.starmap(slice, itertools.pairwise(bounds)), strict=True))
        spans = [span_of[effect] for effect in range(len(crossings))]
        group_of = np.concatenate([crossings[effect].outer for effect in largest_first])
        level_of = np.concatenate([crossings[effect].inner for effect in largest_first])
        strata = np.empty((len(spans), chunk.design.rows), np.int32)
        for crossing, span, own in zip(crossings, spans, strata, strict=True):
            recode(crossing.grouping.codes, np.arange(span.start, span.stop), own)
        within, design = sweep(chunk.design, chunk.grouping, overall, strata, spans, group_of)
        effects = cls([labels for labels, _ in chunk.effects], spans, group_of, level_of, within)
        return effects, chunk._replace(design=design)

    def refitted(self, chunks: Iterable[Chunk]) -> Within:
        """The same effects with other variables, given for the fitted rows."""
        if len(self.spans) > 1:
            (chunk,) = chunks
            overall = States.of(chunk.design, chunk.grouping)
            strata = self.strata_of(chunk, chunk.codes)
            return sweep(chunk.design, chunk.grouping, overall, strata, self.spans, self.group_of)[0]
        every_stratum = np.arange(len(self.group_of))
        states = None
        for chunk in chunks:
            (codes,) = self.strata_of(chunk, chunk.codes)
            codes = codes.clip(0)  # a file's blank lines have no stratum, and add nothing to the first
            more = States.of(chunk.design, Grouping(chunk.design.rows, len(every_stratum), codes=codes))
            if states is None:
                states = more
            else:
                states.absorb(every_stratum, more)
        assert states is not None
        return pool(states, np.searchsorted(self.group_of, np.arange(self.within.states.n_groups + 1)))

    def take(self, groups: np.ndarray, responses: np.ndarray) -> "Effects":
        """Of some groups, which are numbered anew in the order given."""
        numbers = np.full(self.within.states.n_groups, -1)
        numbers[groups] = np.arange(len(groups))
        group_of = numbers[self.group_of]
        kept = []
        spans: list[slice] = []
        for span in self.spans:
            own = span.start + np.flatnonzero(group_of[span] >= 0)
            kept.append(own[np.argsort(group_of[own], kind="stable")])
            start = spans[-1].stop if spans else 0
            spans.append(slice(start, start + len(own)))
        strata = np.concatenate(kept)
        within = self.within.take(groups, responses, strata)
        return Effects(self.levels, spans, group_of[strata], self.level_of[strata], within)

    def used_levels(self) -> np.ndarray:
        """How many levels of each effect each fit has rows of, shaped (effect, fit)."""
        groups = self.within.states.n_groups
        response, stratum = np.nonzero(self.within.means.weights > 0)
        responses = self.within.states.n_responses
        fits = self.group_of[stratum] * responses + response
        inside = [(stratum >= span.start) & (stratum < span.stop) for span in self.spans]
        return np.array([np.bincount(fits[own], minlength=groups * responses) for own in inside])

    def strata_of(self, chunk: Chunk, codes: np.ndarray | None) -> np.ndarray:
        """Shaped (effect, row), with -1 for an unknown one. `codes` has each row's group, or -1."""
        rows = chunk.design.rows
        strata = np.empty((len(self.spans), rows), np.int32)
        groups = Grouping.whole(rows)
        if codes is not None:
            groups = Grouping(rows, self.within.states.n_groups + 1, codes=codes + 1)
        for known, span, (labels, grouping), own in zip(
            self.levels, self.spans, chunk.effects, strata, strict=True
        ):
            crossing = crossed(groups, grouping)
            is_known = labels is known or labels.table.equals(known.table)
            levels = crossing.inner if is_known else known.find(labels)[crossing.inner]
            wanted = np.where(levels < 0, -1, (crossing.outer - (codes is not None)) * len(known) + levels)
            keys = np.append(self.group_of[span] * len(known) + self.level_of[span], np.iinfo(np.int64).max)
            places = np.searchsorted(keys, wanted)
            recode(crossing.grouping.codes, np.where(keys[places] == wanted, span.start + places, -1), own)
        return strata

    def taken_from(self, chunk: Chunk) -> Chunk:
        """Fitted rows, as the solution has them."""
        strata = self.strata_of(chunk, chunk.codes)
        return chunk._replace(design=self.within.means.taken_from(chunk.design, strata))

    def check_leverage(self, purpose: str) -> None:
        if len(self.spans) > 1:
            raise ValueError(
                f"{purpose} the rows' leverage, which is not worked out for several fixed effects; "
                "keep one after '|', and write the smaller ones as factors, as in C(day)"
            )

    @np.errstate(all="ignore")
    def leverage_of(self, strata: np.ndarray) -> np.ndarray:
        """What one effect adds to each row's leverage, without the row's weight: shaped (response, row)."""
        means = self.within.means
        return means.of_rows(1 / means.weights, strata)

    def evaluate(
        self, chunk: Chunk, codes: np.ndarray | None, solution: Solution, wanted: Sequence[str]
    ) -> tuple[dict[str, np.ndarray], int]:
        """As `engine.evaluate`, with the effects put back."""
        means = self.within.means
        strata = self.strata_of(chunk, codes)
        values, failed = evaluate(means.taken_from(chunk.design, strata), codes, solution, wanted)
        if "fitted" in values:
            units = solution.units[solution.n_predictors :, None]
            values["fitted"] += means.of_rows(means.rounded[:, :, -1] / units, strata)
        if "leverage" in values:
            self.check_leverage("this needs")
            values["leverage"] += self.leverage_of(strata)
        if not chunk.design.n_responses and (lost := means.inestimable(strata)).any():
            for each in values.values():
                each[lost] = np.nan
            failed += int(np.count_nonzero(lost & ~_lacks_a_level(chunk)))
        return values, failed


def _lacks_a_level(chunk: Chunk) -> np.ndarray:
    """Such a row has a missing value, which is no cause for a warning."""
    lacking = np.zeros(chunk.design.rows, bool)
    for labels, grouping in chunk.effects:
        for column in labels.table.columns:
            lacking |= column.is_null().to_numpy()[grouping.codes]
    return lacking
