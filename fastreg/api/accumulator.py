"""`Accumulator`: a model that grows chunk by chunk, and `load`."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.api import gathering
from fastreg.api.ols import solve
from fastreg.inputs import declared
from fastreg.inputs.binding import new_recipe, roles_of, with_dot
from fastreg.inputs.cubes import model_of
from fastreg.inputs.labels import text_of
from fastreg.inputs.learning import refuse_learning
from fastreg.inputs.recipe import Recipe
from fastreg.inputs.series import BLANK
from fastreg.inputs.sources import open_source
from fastreg.inputs.terms import FormulaRecipe
from fastreg.inputs.units import time_unit_of
from fastreg.results import storage
from fastreg.results.batch import Batch
from fastreg.results.fit import Fit
from fastreg.results.formatting import printable
from fastreg.results.status import warn_of_flags
from fastreg.results.tally import Tally, Totals


class _Model(NamedTuple):
    recipe: Recipe
    batch: Batch
    used: dict[str, list[str]]  # the levels of each factor that have occurred

    def _traits(self) -> dict[str, Any]:
        return {
            "terms": self.recipe.terms,
            "responses": [(axis.name, axis.labels.tolist()) for axis in self.batch.axes] or "one",
            "by": self.recipe.by,
            "use of weights": self.recipe.weights is not None,
        }

    def joined(self, other: "_Model") -> "_Model":
        """The model of both sets of rows, which must be the same one."""
        _refuse_difference(self._traits(), other._traits())
        recipe = self.recipe
        for name, kind in other.recipe.kinds.items():
            recipe.check_same_kind(name, kind)
            if recipe.kinds.get(name) == BLANK != kind:
                recipe = replace(recipe, kinds=recipe.kinds | {name: kind})
        used = {name: sorted({*levels, *other.used[name]}) for name, levels in self.used.items()}
        return _Model(recipe, self.batch, used)


class Accumulator:
    """A regression that takes its rows in chunks and keeps only their sums.

    Give a formula and call `update(frame)`, or give none and call `update(y, x)`. `levels` declares the
    levels of text factors, as `{"site": ["a", "b"]}`; categorical columns declare their own. The other
    options are those of `ols`.
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        by: Any = None,
        weights: str | None = None,
        time_unit: str = "D",
        intercept: bool = True,
        levels: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        self._formula: FormulaRecipe | None = None
        self._time_unit, self._intercept = time_unit_of(time_unit), intercept
        self._model: _Model | None = None
        self._tally, self._lock = Tally(), threading.RLock()
        if formula is None:
            if by is not None or weights is not None or levels is not None:
                raise TypeError("without a formula, pass by= and weights= to each update")
            return
        if not intercept:
            raise TypeError("intercept= is for arrays; in a formula, write 'y ~ 0 + x' for no intercept")
        named = {name: list(dict.fromkeys(map(text_of, values))) for name, values in (levels or {}).items()}
        recipe = new_recipe(formula, by, weights, None, time_unit)
        self._formula = replace(recipe, levels=named, every_level=True)
        refuse_learning(self._formula, "which an Accumulator never has at once (ols can reread files)")

    def update(self, chunk: Any, x: Any = None, *, by: Any = None, weights: Any = None) -> "Accumulator":
        """Add rows: a frame or files for a formula, else `y` and `x`. If this fails, nothing has changed."""
        if self._formula is None:
            self._add(*self._read_arrays(chunk, x, by, weights))
        elif x is None and by is None and weights is None:
            self._add(*self._read_data(self._formula, chunk))
        else:
            raise TypeError("this Accumulator has a formula, so update takes just the data")
        return self

    def _read_arrays(self, y: Any, x: Any, by: Any, weights: Any) -> tuple[_Model, Totals]:
        given = model_of(y, x, by, weights, None, self._intercept, None, self._time_unit)
        if isinstance(given.recipe, FormulaRecipe):
            raise TypeError("give the formula to Accumulator(...), or give update the predictors themselves")
        return _Model(given.recipe, gathering.array_batch(given), {}), gathering.of_arrays(given).totals

    def _read_data(self, start: FormulaRecipe, data: Any) -> tuple[_Model, Totals]:
        recipe = self._model and self._model.recipe
        if isinstance(recipe, FormulaRecipe):
            source = open_source(data, recipe.na_values)
        else:
            source = open_source(data)
            recipe = replace(with_dot(start, source), na_values=source.na_values)
        source.select(roles_of(recipe))
        recipe = declared.completed(recipe, source)
        totals = gathering.of_source(source, partial(declared.declared_chunk, recipe)).totals
        warn_of_flags(np.zeros(0), totals.undefined)  # before any change, in case warnings are errors
        batch = gathering.formula_batch(recipe, source.library)
        return _Model(recipe, batch, declared.used_levels(recipe, source)), totals

    def _add(self, model: _Model, totals: Totals) -> None:
        with self._lock:
            joined = model if self._model is None else self._model.joined(model)
            self._tally.add(totals.counted(), partial(setattr, self, "_model", joined))

    def _snapshot(self) -> tuple[_Model, Totals] | None:
        with self._lock:
            totals = self._tally.totals()
            return None if self._model is None or totals is None else (self._model, totals)

    def merge(self, *others: "Accumulator") -> "Accumulator":
        """A new accumulator with the rows of this one and the others, none of which changes."""
        result = Accumulator(time_unit=self._time_unit, intercept=self._intercept)
        result._formula = self._formula
        for each in (self, *others):
            if not isinstance(each, Accumulator):
                raise TypeError(f"only an Accumulator can be merged with one, not {type(each).__name__}")
            _refuse_difference(self._settings(), each._settings())
            if snapshot := each._snapshot():
                result._add(*snapshot)
        return result

    __add__ = merge

    def __radd__(self, other: Any) -> "Accumulator":
        return self.merge() if other == 0 else NotImplemented  # for `sum`

    def _settings(self) -> dict[str, Any]:
        formula = self._formula
        named = {"formula": formula and "".join(formula.formula.split()), "by": formula and formula.by}
        return named | {
            "weights": formula and formula.weights,
            "time_unit": self._time_unit,
            "intercept": self._intercept,
        }

    def fit(self) -> Fit:
        """The fit of all rows so far. The accumulator can go on being updated."""
        if (snapshot := self._snapshot()) is None:
            raise ValueError("this Accumulator has had no update, so there is nothing to fit")
        (recipe, batch, used), totals = snapshot
        if isinstance(recipe, FormulaRecipe) and recipe.levels:
            recipe, kept = declared.reduced(recipe, used)
            totals = totals.with_predictors(kept)
        return Fit(solve(recipe, replace(batch, groups=totals.labels), totals))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sums, for `fastreg.load` to resume from."""
        storage.write(path, self._pack())

    def _pack(self) -> storage.Packed:
        packed = storage.Packed({"format": "fastreg", "version": storage.VERSION, "kind": "accumulator"}, {})
        if snapshot := self._snapshot():
            (recipe, batch, used), totals = snapshot
            packed = storage.pack_model("accumulator", recipe, replace(batch, groups=totals.labels), totals)
            packed.header["used"] = used
        start = {
            "formula": self._formula and self._formula.fields(),
            "time_unit": self._time_unit,
            "intercept": self._intercept,
        }
        return packed._replace(header=packed.header | {"start": start})

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._pack(),)

    def __repr__(self) -> str:
        model = printable(self._formula.formula) if self._formula else "of arrays"
        groups, rows = self._tally.size()
        return f"<Accumulator {model}: {rows:,} rows in {groups:,} group{'s' * (groups != 1)}>"


def _refuse_difference(own: dict[str, Any], other: dict[str, Any]) -> None:
    for name, value in own.items():
        if value != other[name]:
            raise ValueError(
                "these are different models: "
                f"the {name} is {value!r:.150} in one and {other[name]!r:.150} in the other"
            )


def _restore(packed: storage.Packed) -> Any:
    if packed.header["kind"] == "fit":
        return Fit(storage.unpack_fit(packed))
    start = packed.header["start"]
    accumulator = Accumulator(time_unit=start["time_unit"], intercept=start["intercept"])
    accumulator._formula = start["formula"] and FormulaRecipe(**start["formula"])
    if "recipe" in packed.header:
        recipe, batch, totals = storage.unpack_model(packed)
        accumulator._add(_Model(recipe, batch, packed.header["used"]), totals)
    return accumulator


def load(path: str | os.PathLike[str]) -> Any:
    """Read a `Fit` or an `Accumulator` that `save` wrote. Nothing in the file is executed."""
    return storage.read(path, _restore)
