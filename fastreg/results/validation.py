"""Scores for held-out rows: from the folds' sums where those can tell, and else from the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastreg.data.labels import Labels
from fastreg.engine.evaluate import evaluate
from fastreg.engine.grouping import Grouping, fits_of
from fastreg.engine.held_out import HeldOutErrors, complements, held_out_errors
from fastreg.engine.solution import NONFINITE, Solution
from fastreg.engine.states import States
from fastreg.fitting.folds import FoldedRows, refitted_predictions
from fastreg.formula.model import Model
from fastreg.formula.transforms import Orthogonal
from fastreg.inference.classical import directions
from fastreg.inference.scores import Scores, error_states, scores_of_errors, scores_of_folds
from fastreg.lazy import lazy
from fastreg.results.margins import has_margin, terms_of
from fastreg.results.scoring import observed_in

_MOST_INFLATION = (
    300  # of a coefficient's standard error by leaving out a fold; the loss goes as a power of it
)


def learns_only_a_basis(model: Model) -> bool:
    """Whether what its terms learn from the rows changes their columns, and never a prediction.

    That holds for `poly`, `center` and `scale` beside their margins, which absorb any change of origin.
    """
    return all(
        isinstance(variable.transform, Orthogonal)
        and not any(part.passes for part in variable.walk()[:-1])
        and has_margin(model, term, variable)
        for term in terms_of(model)
        for variable in term
        if variable in model.parsed.learning
    )


class Cells:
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
    """One model, with its states for each cell, for all but each cell, and for each group."""

    model: Model
    held_out: States
    training: States
    whole: States

    @classmethod
    def of(cls, model: Model, states: States, cells: Cells) -> "Candidate":
        return cls(model, states, *complements(states, cells.ranks))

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

    def has_lost_its_basis(self, cells: Cells) -> bool:
        """A spike in one fold can leave a basis that all the rows taught few digits for the other folds."""
        model = self.model
        learns = [any(each in model.parsed.learning for each in term) for term in terms_of(model)]
        if not any(learns):
            return False
        learned = np.repeat([False, *learns], [model.intercept, *(width for _, width in model.spans)])
        own, overall = (directions(each)[1][:, learned] for each in (self.solution, self.overall))
        overall = overall[fits_of(cells.groups, self.whole.n_responses)]
        is_lost = ~(own <= _MOST_INFLATION * overall) & ~np.isnan(overall)
        return bool(is_lost[self.solution.df_resid > 0].any())

    def scores(self, cells: Cells) -> Scores:
        return scores_of_folds(self.errors, cells.firsts, self.whole)


def scores_from_rows(
    candidates: Sequence[Candidate], cells: Cells, rows: FoldedRows, refitted: Sequence[Model | None]
) -> list[Scores]:
    """Over the rows that all can predict. Those that are `refitted` learn anew for each fold."""
    groups = len(cells.firsts)
    totals: list[States] = []
    for chunks in rows:
        first = chunks[0]
        assert first.labels is not None
        places = (
            np.arange(len(cells.labels)) if first.labels is cells.labels else cells.labels.find(first.labels)
        )
        codes = first.grouping.recoded(places)
        grouping = Grouping(len(codes), groups, codes=first.grouping.recoded(cells.groups[places]))
        predictions = [
            evaluate(chunk.design.without_responses(), codes, candidate.solution, ["fitted"])[0]["fitted"]
            if model is None
            else refitted_predictions(model, rows.source, chunk)
            for candidate, chunk, model in zip(candidates, chunks, refitted, strict=True)
        ]
        # A model that is broken in a group has no score there, and takes no rows from the others.
        lost = np.logical_or.reduce(
            [
                np.isnan(predicted) & ~candidate.is_broken.reshape(groups, -1).T[:, grouping.codes]
                for candidate, predicted in zip(candidates, predictions, strict=True)
            ]
        )
        parts = [
            error_states(
                np.where(lost, np.nan, predicted), observed_in(chunk), chunk.design.weights, grouping
            )
            for chunk, predicted in zip(chunks, predictions, strict=True)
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
