"""Finding coefficients by name, also in arrays such as `fit.params`."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn, SupportsIndex

import numpy as np

from fastreg.data.adapters import UserData, is_instance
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


class TermAxes(NamedTuple):
    """An array's axes after the batch's. The first `named` of them run along the terms."""

    named: int = 1
    total: int = 1
    has_intercept: bool = True  # if the model has one


COEFFICIENTS = TermAxes()
LIMITS = TermAxes(total=2)
COVARIANCES = TermAxes(named=2, total=2)
PREDICTORS = TermAxes(has_intercept=False)
PREDICTOR_PAIRS = TermAxes(named=2, total=2, has_intercept=False)


def by_term(values: np.ndarray, model: Model, axes: TermAxes = COEFFICIENTS) -> np.ndarray:
    named = values.view(ByTerm)
    named._model = model
    named._axes = axes
    return named


def _has_names(entry: UserData) -> bool:
    if isinstance(entry, slice):
        return isinstance(entry.start, str) or isinstance(entry.stop, str)
    if isinstance(entry, list):
        return any(isinstance(each, str) for each in entry)
    if isinstance(entry, np.ndarray) or is_instance(entry, "pandas", "Index", "Series"):
        return entry.ndim == 1 and entry.dtype.kind in "OUT" and _has_names(list(entry))
    return isinstance(entry, str)


class ByTerm(np.ndarray):
    """An array whose axes of terms also take their names. It prints, computes and pickles as a plain one.

    Arrays made from it have no model, since their axes may be others.
    """

    __slots__ = ("_axes", "_model")
    _axes: TermAxes
    _model: Model

    def __getitem__(self, key: UserData) -> UserData:
        plain = np.asarray(self)
        if type(key) is int:  # the commonest, kept quick
            return plain[key]
        entries = key if isinstance(key, tuple) else (key,)
        first = next((place for place, entry in enumerate(entries) if _has_names(entry)), None)
        if first is None:
            return plain[key]
        if not hasattr(self, "_model"):
            raise IndexError(
                "only the fit's own array knows the terms; pick first, as in fit.params['x'].round()"
            )
        # The entries before the first name are the batch's, as far as it has axes.
        if not any(entry is Ellipsis for entry in entries[:first]):
            first = min(first, self.ndim - self._axes.total)
        return self._pick(entries[first:])[entries[:first]]

    def _pick(self, entries: tuple) -> np.ndarray:
        """Along the axes after the batch's, each on its own, so that two lists give a block."""
        if len(entries) > self._axes.total or any(map(_has_names, entries[self._axes.named :])):
            raise IndexError(
                "the key has more entries than the terms have axes; put several terms in a list, "
                "as in fit.params[['a', 'b']], and select a group first, as in fit[label].params['a']"
            )
        picked = np.asarray(self)
        for axis, entry in enumerate(entries):
            later_axes = (slice(None),) * (self._axes.total - 1 - axis)
            picked = picked[..., self._places(entry) if _has_names(entry) else entry, *later_axes]
        return picked

    def _places(self, names: UserData) -> int | list[int]:
        if isinstance(names, slice):
            raise IndexError("names cannot be sliced; list them, as in fit.params[['a', 'b']]")
        return self._place(names) if isinstance(names, str) else list(map(self._place, names))

    def _place(self, name: str) -> int:
        try:
            place = find_term(self._model, name)
        except ValueError as error:
            raise KeyError(*error.args) from None
        if self._axes.has_intercept or not self._model.intercept:
            return place
        if not place:
            raise KeyError("the sums are about the means, so they have no entry for the intercept")
        return place - 1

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
