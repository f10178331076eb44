"""Which of a model's terms are contained in which, as `a` and `b` are in `a:b`."""

import numpy as np

from fastreg.formula.expressions import Expression
from fastreg.formula.model import Model
from fastreg.formula.parser import Term


def terms_of(model: Model) -> list[Term]:
    return model.parsed.terms(model.dot)[0]


def margins_of(model: Model) -> np.ndarray:
    """Shaped (term, term), over `model.spans`: whether the first contains the second, and is another."""
    if model.names is not None:
        return np.zeros((len(model.names),) * 2, bool)
    terms = list(map(frozenset, terms_of(model)))
    return np.array([[other < term for other in terms] for term in terms], bool).reshape((len(terms),) * 2)


def has_margin(model: Model, term: Term, variable: Expression) -> bool:
    """Whether the model has the term without this variable, which for a main effect is a constant."""
    rest = set(term) - {variable}
    return rest in map(set, terms_of(model)) if rest else model.intercept or bool(model.effects)
