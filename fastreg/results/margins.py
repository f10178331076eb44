"""Which of a model's terms are contained in which, as `a` and `b` are in `a:b`."""

import numpy as np

from fastreg.formula.expressions import Expression
from fastreg.formula.model import Coding, Model


def variables_of(term: list[Coding]) -> frozenset[Expression]:
    return frozenset(coding.variable for coding in term)


def margins_of(model: Model) -> np.ndarray:
    """Shaped (term, term), over `model.spans`: whether the first contains the second, and is another."""
    if model.names is not None:
        return np.zeros((len(model.names),) * 2, bool)
    terms = list(map(variables_of, model.codings))
    return np.array([[other < term for other in terms] for term in terms], bool).reshape((len(terms),) * 2)


def has_margin(model: Model, term: list[Coding], variable: Expression) -> bool:
    """Whether the model has the term without this variable, which for a main effect is a constant."""
    rest = variables_of(term) - {variable}
    return rest in map(variables_of, model.codings) if rest else model.intercept or bool(model.effects)
