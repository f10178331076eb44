"""`cross_validate`."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from fastreg.data.adapters import UserData
from fastreg.data.cube import is_cube
from fastreg.data.opening import open_source
from fastreg.data.source import Source
from fastreg.errors import whole_number
from fastreg.files import Role
from fastreg.fitting.folds import FoldedRows
from fastreg.formula.binding import Options, bind_columns, column_names, formula_model, responses_of
from fastreg.formula.learning import learn
from fastreg.formula.model import Model
from fastreg.inference.scores import Scores
from fastreg.na_values import NaValues, NaValuesLike
from fastreg.results import solving
from fastreg.results.axes import Groups
from fastreg.results.batch import Batch
from fastreg.results.status import warn_of_flags
from fastreg.results.tables import Table, make_table, words
from fastreg.results.validation import Candidate, Cells, learns_only_a_basis, scores_from_rows

_PRECEDENCE = [Role.NUMBER, Role.TERM, Role.KEY, Role.LEVEL]  # of what one column is to several models


def cross_validate(
    formulas: str | Sequence[str],
    data: UserData,
    *,
    folds: str | int = 10,
    by: str | Sequence[str] | None = None,
    weights: str | None = None,
    na_values: NaValuesLike = None,
    time_unit: str = "D",
) -> Table:
    """Score formulas by their predictions for rows that were left out of the fit.

    Returns a row for each group and formula, with `nobs`, `rmse`, `bias` and `rsquared` over the rows that
    all the formulas can use. Errors are predicted less observed.

    Parameters
    ----------
    formulas
        One formula, or a list of them.
    folds
        A column or a calendar part such as "date(time)", whose labels are left out in turn. Or a number of
        blocks, into which each group's rows are cut in the input's order.
    weights
        Precision weights, for both the fits and the scores.

    The other parameters are those of `ols`.
    """
    texts = [formulas] if isinstance(formulas, str) else list(formulas)
    if not texts or not all(isinstance(each, str) for each in texts) or is_cube(data):
        raise TypeError(
            "cross_validate takes formulas, and a frame or files, as in cross_validate('y ~ a', data); "
            "put arrays in a dict, and turn xarray data into a frame"
        )
    labelled_by = (
        None if np.isscalar(folds) and not isinstance(folds, str) else column_names("folds", folds)[0]
    )
    blocks = None if labelled_by else whole_number("folds", folds, least=2)
    if labelled_by in column_names("by", by, several=True):
        raise ValueError(f"each group has one label of {labelled_by!r}, so leave it out of by= or of folds=")
    options = Options(by, weights, labelled_by, time_unit=time_unit, na_values=NaValues.of(na_values))
    bound, source = _bind(texts, data, options)
    refitted = [None if learns_only_a_basis(model) else model for model in bound]
    if any(refitted):
        source = source.loaded()
    rows = FoldedRows([learn(model, source) for model in bound], source, blocks)
    totals = rows.totals()
    assert totals[0].labels is not None
    cells = Cells(totals[0].labels, bound[0].by)
    batch = Batch(Groups(cells.group_labels), *responses_of(bound[0]), source.library)

    candidates = []
    causes: list[str] = []
    for model, own in zip(rows.models, totals, strict=True):
        filled, advice = solving.touched_by_fills(own, Batch(Groups(), *responses_of(model)))
        causes += [each for each in advice if each not in causes]
        candidates.append(Candidate.of(model, solving.usable_states(own, filled), cells))
    refitted = [
        model if refits or each.has_lost_its_basis(cells) else None
        for model, refits, each in zip(bound, refitted, candidates, strict=True)
    ]
    if any(refitted) or any(each.may_lose_rows for each in candidates):
        rows = FoldedRows(rows.models, source.loaded(), blocks) if any(refitted) else rows
        scores = scores_from_rows(candidates, cells, rows, refitted)
    else:
        scores = [each.scores(cells) for each in candidates]
    _warn(candidates, scores, max(each.undefined for each in totals), causes)
    if len(cells.firsts) * batch.n_responses < batch.size:  # there are no rows, and so no folds
        scores = [
            {name: np.full(batch.size, 0 if name == "nobs" else np.nan) for name in own} for own in scores
        ]
    fits, picks = np.divmod(np.arange(batch.size * len(texts)), len(texts))
    columns = {name: np.column_stack([each[name] for each in scores]) for name in scores[0]}
    return make_table(batch.library, batch.columns(fits), {"formula": words(texts, picks), **columns})


def _bind(formulas: list[str], data: UserData, options: Options) -> tuple[list[Model], Source]:
    """One source, with the columns of all the models."""
    source = open_source(data, options.na_values)
    models = [bind_columns(formula_model(formula, options), copy(source)) for formula in formulas]
    roles: dict[str, Role] = {}
    for model in models:
        _check(model, models[0])
        for name, role in model.open_roles.items():
            roles[name] = min(role, roles.get(name, role), key=_PRECEDENCE.index)
    source.select(roles)
    return models, source


def _check(model: Model, first: Model) -> None:
    if model.effects:
        raise ValueError(
            f"cross_validate cannot hold out fixed effects, as {model.formula!r:.100} has; "
            "write them as factors, as in y ~ x + C(sensor)"
        )
    if learning := [each.label for each in model.computed_responses if each in model.parsed.learning]:
        raise ValueError(f"{learning[0]} would be another response in each fold; write it with fixed numbers")
    labels = model.response_labels, first.response_labels
    if labels[0] != labels[1] and max(map(len, labels)) > 1:
        raise ValueError("formulas with several responses must all have the same ones")


def _warn(candidates: list[Candidate], scores: list[Scores], undefined: int, causes: list[str]) -> None:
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
