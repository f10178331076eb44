"""Scores for held-out rows: from the folds' sums where those can tell, and else from the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastreg.data.labels import Labels
from fastreg.data.source import Source
from fastreg.engine.grouping import Grouping, fits_of
from fastreg.engine.held_out import HeldOutErrors, complements, held_out_errors
from fastreg.engine.solution import NONFINITE, Solution
from fastreg.engine.states import States
from fastreg.fitting.folds import FoldedRows, predictions, refitted_predictions
from fastreg.formula.binding import responses_of
from fastreg.formula.expressions import Expression
from fastreg.formula.learning import learn
from fastreg.formula.model import Model
from fastreg.formula.transforms import Orthogonal
from fastreg.formula.undefined import Undefined
from fastreg.inference.classical import directions
from fastreg.inference.scores import Scores, error_states, scores_of_errors, scores_of_folds
from fastreg.lazy import lazy
from fastreg.results import solving
from fastreg.results.axes import Groups
from fastreg.results.batch import Batch
from fastreg.results.margins import has_margin
from fastreg.results.scoring import observed_in
from fastreg.results.status import warn_of_flags

# Of a coefficient's standard error, by leaving out a fold. The loss of digits goes as a power of it.
_MOST_INFLATION = 300


def learns_only_a_basis(model: Model) -> bool:
    """Whether what its terms learn from the rows changes their columns, and never a prediction.

    That holds beside their margins for `poly`, `center`, `scale`, and B-splines with given knots.
    """

    def is_a_basis(variable: Expression) -> bool:
        transform = variable.transform
        is_linear = isinstance(transform, Orthogonal) or bool(transform and transform.spans_unlearned)
        return is_linear and not any(part.passes for part in variable.walk()[:-1])

    learning = set(model.parsed.learning)
    return learning.isdisjoint(model.parsed.offsets) and all(
        is_a_basis(variable) and has_margin(model, term, variable)
        for term in model.expanded_terms
        for variable in learning.intersection(term)
    )


class GroupFolds:
    """The folds of each group. Those of one group are adjacent."""

    def __init__(self, labels: Labels, by: Sequence[str]) -> None:
        self.labels = labels
        self.group_labels: Labels | None = None
        self.groups = np.zeros(len(labels), np.int32)
        if by:
            self.group_labels, grouping = labels.only(by).sorted()
            self.groups = grouping.codes
        self.firsts = np.flatnonzero(np.diff(self.groups, prepend=-1))
        self.ranks = np.arange(len(labels)) - self.firsts[self.groups]


@dataclass(eq=False)
class Candidate:
    """One model, with its states for each fold of each group, for all its other folds, and for each group."""

    model: Model
    held_out: States
    training: States
    whole: States

    @classmethod
    def of(cls, model: Model, states: States, folds: GroupFolds) -> "Candidate":
        return cls(model, states, *complements(states, folds.ranks))

    @lazy
    def errors(self) -> HeldOutErrors:
        return held_out_errors(self.training, self.held_out, self.model.intercept)

    @lazy
    def solution(self) -> Solution:
        return self.training.solve(self.model.intercept)

    @lazy
    def overall(self) -> Solution:
        return self.whole.solve(self.model.intercept)

    @property
    def is_broken(self) -> np.ndarray:
        """Whether each group and response has an infinity or a fill value."""
        return self.overall.status == NONFINITE

    @property
    def may_lose_rows(self) -> bool:
        """Whether some fit has an aliased term that its held-out rows may need."""
        return bool((self.errors.is_off_span & np.isfinite(self.errors.rmse)).any())

    def has_lost_its_basis(self, folds: GroupFolds) -> bool:
        """A spike in one fold can leave a basis that all the rows taught few digits for the other folds."""
        model = self.model
        learns = [any(each in model.parsed.learning for each in term) for term in model.expanded_terms]
        if not any(learns):
            return False
        learned = np.repeat([False, *learns], [model.intercept, *(width for _, width in model.spans)])
        own, overall = (directions(each)[1][:, learned] for each in (self.solution, self.overall))
        overall = overall[fits_of(folds.groups, self.whole.n_responses)]
        is_lost = ~(own <= _MOST_INFLATION * overall) & ~np.isnan(overall)
        return bool(is_lost[self.solution.df_resid > 0].any())


def held_out_scores(
    models: Sequence[Model], source: Source, blocks: int | None
) -> tuple[Labels | None, list[Scores]]:
    """The groups, and each model's scores. The models have learned nothing yet."""
    refitted = [not learns_only_a_basis(model) for model in models]
    source = source.loaded() if any(refitted) else source
    rows = FoldedRows([learn(model, source) for model in models], source, blocks)
    totals = rows.totals()
    assert totals[0].labels is not None
    folds = GroupFolds(totals[0].labels, models[0].by)
    candidates = []
    causes: list[str] = []
    for model, own in zip(rows.models, totals, strict=True):
        filled, advice = solving.touched_by_fills(own, Batch(Groups(), *responses_of(model)))
        causes += [each for each in advice if each not in causes]
        candidates.append(Candidate.of(model, solving.usable_states(own, filled), folds))
    refitted = [
        known or each.has_lost_its_basis(folds) for known, each in zip(refitted, candidates, strict=True)
    ]
    if any(refitted):
        rows = FoldedRows(rows.models, source.loaded(), blocks)
    # With an offset, the sums are not those of the observed values.
    if any(refitted) or any(each.may_lose_rows or each.model.offset for each in candidates):
        scores = _scores_from_rows(candidates, folds, rows, refitted)
    else:
        scores = [scores_of_folds(each.errors, folds.firsts, each.whole) for each in candidates]
    _warn(candidates, scores, max(each.undefined for each in totals), causes)
    if not (len(folds.labels) or models[0].by):  # there are no rows, but there is one group
        count = totals[0].states.n_responses
        scores = [{name: np.full(count, 0 if name == "nobs" else np.nan) for name in own} for own in scores]
    return folds.group_labels, scores


def _scores_from_rows(
    candidates: Sequence[Candidate], folds: GroupFolds, rows: FoldedRows, refitted: Sequence[bool]
) -> list[Scores]:
    """Over the rows that all can predict. Those that are `refitted` learn anew for each fold."""
    groups = len(folds.firsts)
    totals: list[States] = []
    for chunks in rows:
        first = chunks[0]
        assert first.labels is not None
        places = (
            np.arange(len(folds.labels)) if first.labels is folds.labels else folds.labels.find(first.labels)
        )
        codes = first.grouping.recoded(places)
        grouping = Grouping(len(codes), groups, codes=first.grouping.recoded(folds.groups[places]))
        found = [
            refitted_predictions(candidate.model, rows.source, chunk)
            if is_refitted
            else predictions(chunk, codes, candidate.solution)
            for candidate, chunk, is_refitted in zip(candidates, chunks, refitted, strict=True)
        ]
        # A model that is broken in a group has no score there, and takes no rows from the others.
        lost = np.logical_or.reduce(
            [
                np.isnan(predicted)
                & ~candidate.is_broken.reshape(groups, len(predicted)).T[:, grouping.codes]
                for candidate, predicted in zip(candidates, found, strict=True)
            ]
        )
        parts = [
            error_states(
                np.where(lost, np.nan, predicted), observed_in(chunk), chunk.design.weights, grouping
            )
            for chunk, predicted in zip(chunks, found, strict=True)
        ]
        for total, part in zip(totals, parts, strict=False):
            total.absorb(np.arange(groups), part)
        totals = totals or parts
    return [
        _unless_broken(each, scores_of_errors(total)) for each, total in zip(candidates, totals, strict=True)
    ]


def _unless_broken(candidate: Candidate, scores: Scores) -> Scores:
    broken = candidate.is_broken
    values = {name: np.where(broken, np.nan, scores[name]) for name in ("rmse", "bias", "rsquared")}
    return {"nobs": np.where(broken, candidate.whole.counts, scores["nobs"])} | values


def _warn(candidates: list[Candidate], scores: list[Scores], undefined: Undefined, causes: list[str]) -> None:
    notes = []
    if lacking := sum(np.count_nonzero(np.isnan(each["rmse"])) for each in scores):
        notes.append(
            f"{lacking:,} scores are NaN, as a group needs usable rows in two folds, "
            "and no infinity or fill value"
        )
    pairs = zip(candidates, scores, strict=True)
    if lost := max(int((candidate.whole.counts - own["nobs"]).sum()) for candidate, own in pairs):
        notes.append(
            f"{lost:,} rows are not scored, as the other folds cannot predict them for some formula; "
            "a level that only one fold has is the usual cause"
        )
    warn_of_flags(np.zeros(0, np.int32), undefined, [*notes, *causes])
