"""`cross_validate`."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from fastreg.data.adapters import UserData
from fastreg.data.cube import is_cube
from fastreg.data.opening import open_source
from fastreg.data.source import Source
from fastreg.errors import whole_number
from fastreg.files import Role
from fastreg.formula.binding import Options, bind_columns, column_names, formula_model, responses_of
from fastreg.formula.learning import with_kinds
from fastreg.formula.model import Model
from fastreg.na_values import NaValues, NaValuesLike
from fastreg.results.axes import Groups
from fastreg.results.batch import Batch
from fastreg.results.tables import Table, make_table, words
from fastreg.results.validation import held_out_scores

# Of what one column is to several models.
_PRECEDENCE = [Role.NUMBER, Role.TERM, Role.CLOCK, Role.KEY, Role.LEVEL]


def cross_validate(
    formulas: str | Sequence[str],
    data: UserData,
    *,
    folds: str | int = 10,
    by: str | Sequence[str] | None = None,
    weights: str | None = None,
    subset: str | None = None,
    each: Mapping[str, UserData] | None = None,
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
    subset
        The rows to fit and to score.

    The other parameters are those of `ols`.
    """
    texts = list(formulas) if isinstance(formulas, Iterable) and not isinstance(formulas, str) else [formulas]
    if not texts or not all(isinstance(text, str) for text in texts) or is_cube(data):
        raise TypeError(
            "cross_validate takes formulas, and a frame or files, as in cross_validate('y ~ a', data); "
            "put arrays in a dict, and turn xarray data into a frame"
        )
    column, blocks = _folds_of(folds)
    if column in column_names("by", by, several=True):
        raise ValueError(f"each group has one label of {column!r}, so leave it out of by= or of folds=")
    codes = NaValues.of(na_values)
    options = Options(by, weights, column, time_unit=time_unit, na_values=codes, subset=subset, each=each)
    models, source = _bind(texts, data, options)
    labels, scores = held_out_scores(models, source, blocks)
    batch = Batch(Groups(labels), *responses_of(models[0]), source.library)
    fits, picks = np.divmod(np.arange(batch.size * len(texts)), len(texts))
    columns = {name: np.column_stack([own[name] for own in scores]) for name in scores[0]}
    return make_table(batch.library, batch.columns(fits), {"formula": words(texts, picks), **columns})


def _folds_of(folds: UserData) -> tuple[str | None, int | None]:
    """The column that labels them, or else how many blocks."""
    if isinstance(folds, str) or np.ndim(folds):
        return column_names("folds", folds)[0], None
    return None, whole_number("folds", folds, least=2)


def _bind(formulas: list[str], data: UserData, options: Options) -> tuple[list[Model], Source]:
    """One source, with the columns of all the models."""
    source = open_source(data, options.na_values)
    models = [formula_model(formula, options) for formula in formulas]
    templates = {name for model in models for name in model.templates}
    models = [bind_columns(_without_codes_of(templates, model), copy(source)) for model in models]
    roles: dict[str, Role] = {}
    for model in models:
        _check(model, models[0])
        if model.own and model.na_values.by_column:  # those of a placeholder's columns
            source.add_codes(model.na_values)
        for name, role in model.open_roles.items():
            roles[name] = min(role, roles.get(name, role), key=_PRECEDENCE.index)
    source.select(roles)
    # A unit of time is a mistake only if it has no effect on any of the models.
    if options.time_unit != "D" and any(is_timed := [with_kinds(each, source).uses_time for each in models]):
        models = [
            model if uses_time else replace(model, time_unit="D")
            for model, uses_time in zip(models, is_timed, strict=True)
        ]
    return models, source


def _without_codes_of(templates: set[str], model: Model) -> Model:
    """Codes for another formula's placeholder would be a mistake in this one."""
    codes = model.na_values.by_column
    if not (others := templates.intersection(codes).difference(model.templates)):
        return model
    kept = {name: own for name, own in codes.items() if name not in others}
    return replace(model, na_values=replace(model.na_values, by_column=kept))


def _check(model: Model, first: Model) -> None:
    if model.effects:
        raise ValueError(
            f"cross_validate cannot hold out fixed effects, as {model.formula!r:.100} has; "
            "write them as factors, as in y ~ x + C(sensor)"
        )
    if learning := [each.label for each in model.parsed.named_responses if each in model.parsed.learning]:
        raise ValueError(f"{learning[0]} would be another response in each fold; write it with fixed numbers")
    labels = model.response_labels, first.response_labels
    is_one = max(map(len, labels)) == 1 and not model.each
    if not (is_one or labels[0] == labels[1]) or model.each != first.each:
        raise ValueError("formulas with several responses or a placeholder must all have the same ones")
