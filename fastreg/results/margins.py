"""Which of a model's terms are contained in which, as `a` and `b` are in `a:b`."""

import numpy as np

from fastreg.formula.expressions import Expression
from fastreg.formula.model import Model
from fastreg.formula.parser import Term


def margins_of(model: Model) -> np.ndarray:
    """Shaped (term, term), over `model.spans`: whether the first contains the second, and is another."""
    if model.names is not None:
        return np.zeros((len(model.names),) * 2, bool)
    terms = list(map(frozenset, model.expanded_terms))
    return np.array([[other < term for other in terms] for term in terms], bool).reshape((len(terms),) * 2)


def has_margin(model: Model, term: Term, variable: Expression) -> bool:
    """Whether the model has the term without this variable, which for a main effect is a constant."""
    rest = set(term) - {variable}
    return rest in map(set, model.expanded_terms) if rest else model.intercept or bool(model.effects)
