"""Finding coefficients by name, also in arrays such as `fit.params`."""

from collections.abc import Callable, Iterator
from typing import NoReturn, SupportsIndex

import numpy as np

from fastreg.data.adapters import UserData
from fastreg.errors import unknown
from fastreg.formula.model import Model
from fastreg.results.spelling import bare


def find_terms(model: Model, name: str | int) -> list[int]:
    """The coefficients that a position, a coefficient's name or a factor's name stands for."""
    terms = model.terms
    if isinstance(name, bool) or not isinstance(name, str | int | np.integer):
        raise TypeError(f"a term is given by its name or its position, not as {name!r:.60}")
    if not isinstance(name, str):
        if not -len(terms) <= name < len(terms):
            raise ValueError(f"there is no term {name}; the model has {len(terms)}")
        return [int(name) % len(terms)]
    if terms.count(name) > 1:
        raise ValueError(f"several terms are named {name!r}; give the position of one")
    known = {term: [place] for place, term in enumerate(terms)}
    start = int(model.intercept)
    for label, width in model.spans:
        known.setdefault(label, list(range(start, start + width)))
        start += width
    matches = [name] if name in known else [term for term in known if bare(term) == bare(name)]
    if not matches and model.intercept and name in ("const", "(Intercept)"):  # statsmodels' and R's
        raise ValueError(f"unknown term {name!r}; did you mean 'Intercept'?")
    if len(matches) != 1:
        raise ValueError(unknown("term", name, known))
    return known[matches[0]]


def find_term(model: Model, name: str | int) -> int:
    places = find_terms(model, name)
    if len(places) > 1:
        raise ValueError(
            f"{name!r} has {len(places)} coefficients; "
            f"name one, such as {model.terms[places[0]]!r}, or use f_test"
        )
    return places[0]


class ByTerm(np.ndarray):
    """An array whose last axis also takes the terms' names. It prints, computes and pickles as a plain one.

    Arrays made from it have no model, since their last axis may be another.
    """

    __slots__ = ("model",)
    model: Model

    def __getitem__(self, key: UserData) -> UserData:
        plain = np.asarray(self)
        if type(key) is int:  # the commonest, kept quick
            return plain[key]
        *others, last = key if isinstance(key, tuple) and key else (key,)
        is_list = isinstance(last, list) and any(isinstance(each, str) for each in last)
        if not (is_list or isinstance(last, str)):
            return plain[key]
        if not hasattr(self, "model"):
            raise IndexError(
                "only the fit's own array knows the terms; pick first, as in fit.params['x'].round()"
            )
        try:
            places = (
                [find_term(self.model, each) for each in last] if is_list else find_term(self.model, last)
            )
        except ValueError as error:
            raise KeyError(*error.args) from None
        return plain[..., places][tuple(others)]

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"this NumPy array has no {name!r}; index it by a term's name, or see fit.terms and fit.tidy()"
        )

    def __iter__(self) -> Iterator:
        return iter(np.asarray(self))

    def __array_wrap__(
        self, array: np.ndarray, context: object = None, return_scalar: bool = False
    ) -> UserData:
        plain = np.asarray(array)
        return plain[()] if return_scalar else plain

    def __array_function__(
        self, func: Callable, types: UserData, args: UserData, kwargs: UserData
    ) -> UserData:
        """Some of NumPy's functions, such as `nanmax`, treat a subclass differently."""
        plain = tuple(np.asarray(each) if isinstance(each, ByTerm) else each for each in args)
        return super().__array_function__(func, types, plain, kwargs)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: SupportsIndex) -> UserData:
        return np.asarray(self).__reduce_ex__(protocol)
