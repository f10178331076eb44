"""The columns that each variable brings to each term, by R's rules."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from fastreg import limits
from fastreg.formula.expressions import Expression
from fastreg.formula.factors import level_order

if TYPE_CHECKING:
    from fastreg.formula.model import Model


class Coding(NamedTuple):
    """The columns that a variable brings to a term: their names and, for a factor, their levels.

    Levels are counted in the factor's own order, from its baseline. A condition is a factor of two.
    """

    variable: Expression
    names: list[str]
    levels: tuple[int, ...] | None = None


def width_of(term: Sequence[Coding]) -> int:
    return math.prod(len(coding.names) for coding in term)


def code_terms(model: "Model") -> list[list[Coding]]:
    codings = []
    earlier: list[set[Expression]] = [set()]
    has_constant = model.intercept or bool(model.effects)
    for term in model.expanded_terms:
        own = []
        for variable in term:
            if variable in model.factors or variable.intervals or model.is_condition(variable):
                # R's rule: leave the first level out if the term without this factor is already in.
                contrasts = has_constant and any(set(term) - {variable} <= other for other in earlier)
                own.append(_factor_coding(model, variable, contrasts))
                has_constant = True
            elif model.names is not None:
                own.append(Coding(variable, list(model.names)))
            else:
                own.append(Coding(variable, [variable.label + suffix for suffix in variable.suffixes]))
        codings.append(own)
        earlier.append(set(term))
    limits.check_terms(sum(map(width_of, codings)))
    return codings


def _factor_coding(model: "Model", variable: Expression, contrasts: bool) -> Coding:
    if model.is_condition(variable):
        levels = ["False", "True"]
        first = int(contrasts)
    else:
        labels = model.levels[variable.column or variable.key]
        levels = list(map(labels.texts().__getitem__, level_order(variable, labels)))
        # A factor with one level keeps it, so that the term shows up as aliased and does not just vanish.
        first = 1 if contrasts and len(levels) > 1 and not model.every_level else 0
    names = [f"{variable.label}[{'T.' if contrasts else ''}{level}]" for level in levels[first:]]
    return Coding(variable, names, tuple(range(first, len(levels))))
