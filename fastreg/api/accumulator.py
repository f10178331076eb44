"""`Accumulator`: a model that grows chunk by chunk, and `load`."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg import limits
from fastreg.api import gathering
from fastreg.api.ols import solve
from fastreg.engine.accumulate import with_columns
from fastreg.inputs.binding import new_recipe, roles_of, with_dot
from fastreg.inputs.cubes import model_of
from fastreg.inputs.frames import Frame
from fastreg.inputs.labels import text_of
from fastreg.inputs.learning import declared_levels, levels_in, refuse_learning, with_kinds
from fastreg.inputs.recipe import Chunk, Recipe
from fastreg.inputs.series import BLANK, NUMBER
from fastreg.inputs.sources import Source, open_source
from fastreg.inputs.terms import FormulaRecipe
from fastreg.inputs.units import time_unit_of
from fastreg.results import storage
from fastreg.results.batch import Batch
from fastreg.results.fit import Fit
from fastreg.results.formatting import printable
from fastreg.results.status import warn_of_flags
from fastreg.results.tally import Tally, Totals

_FLAGS = ["False", "True"]


class _Model(NamedTuple):
    recipe: Recipe
    batch: Batch
    used: dict[str, list[str]]  # the levels of each factor that have occurred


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
        declared = {
            name: list(dict.fromkeys(map(text_of, values))) for name, values in (levels or {}).items()
        }
        self._formula = replace(
            new_recipe(formula, by, weights, None, time_unit), levels=declared, every_level=True
        )
        refuse_learning(self._formula, "which an Accumulator never has at once (ols can reread files)")

    def update(self, chunk: Any, x: Any = None, *, by: Any = None, weights: Any = None) -> "Accumulator":
        """Add rows: a frame or files for a formula, else `y` and `x`. If this fails, nothing has changed."""
        if self._formula is None:
            given = model_of(chunk, x, by, weights, None, self._intercept, None, self._time_unit)
            if isinstance(given.recipe, FormulaRecipe):
                raise TypeError(
                    "give the formula to Accumulator(...), or give update the predictors themselves"
                )
            model = _Model(given.recipe, gathering.array_batch(given), {})
            self._check_same(model)
            self._add(model, gathering.of_arrays(given).totals)
            return self
        if x is not None or by is not None or weights is not None:
            raise TypeError("this Accumulator has a formula, so update takes just the data")
        known = self._model and self._model.recipe
        source = open_source(chunk, known.na_values if isinstance(known, FormulaRecipe) else [])
        recipe = self._recipe_for(source)
        totals = gathering.of_source(source, partial(_declared_chunk, recipe)).totals
        found = list(source.map(partial(levels_in, recipe))) if recipe.factors else []
        used = {
            name: [text_of(level) for each in found for level in each[name].used] for name in recipe.levels
        }
        warn_of_flags(np.zeros(0), totals.undefined)  # first, in case warnings are errors
        self._add(_Model(recipe, gathering.formula_batch(recipe, source.library), used), totals)
        return self

    def _recipe_for(self, source: Source) -> FormulaRecipe:
        """The recipe so far, completed from a chunk if earlier ones left some of its columns blank."""
        assert self._formula is not None
        known = self._model and self._model.recipe
        recipe = (
            known
            if isinstance(known, FormulaRecipe)
            else replace(with_dot(self._formula, source), na_values=source.na_values)
        )
        source.select(roles_of(recipe))
        if recipe.kinds and BLANK not in recipe.kinds.values():
            return recipe
        frame, levels = source.sample(), {}
        seen = {
            name: BLANK if source.in_memory and kind == NUMBER and frame[name].is_blank else kind
            for name, kind in with_kinds(recipe, frame).kinds.items()
        }
        recipe = replace(
            recipe, kinds=seen | {name: kind for name, kind in recipe.kinds.items() if kind != BLANK}
        )
        for name in (factor.columns[0] for factor in recipe.factors):
            declared = recipe.levels.get(name) or declared_levels(frame[name])
            if not declared:
                raise ValueError(
                    f"{name!r} is a factor, and a later chunk could bring new levels; declare them with "
                    f"levels={{{name!r}: [...]}} or a categorical column, or pass the files to ols"
                )
            limits.check_levels(name, len(declared))
            levels[name] = [text_of(level) for level in declared]
        if extra := set(recipe.levels) - set(levels):
            raise ValueError(f"levels= names {min(extra)!r}, which is not a predictor in the formula")
        return replace(recipe, levels=levels)

    def _check_same(self, other: _Model) -> None:
        if self._model is not None:
            _refuse_difference(_describe(self._model), _describe(other))
            for name, kind in other.recipe.kinds.items():
                self._model.recipe.check_same_kind(name, kind)

    def _add(self, model: _Model, totals: Totals) -> None:
        totals = totals._replace(sizes=totals.sizes()) if callable(totals.sizes) else totals
        with self._lock:
            self._check_same(model)
            before = self._model or model
            kinds = before.recipe.kinds | {
                name: kind
                for name, kind in model.recipe.kinds.items()
                if before.recipe.kinds.get(name) == BLANK
            }
            used = {name: sorted({*levels, *model.used[name]}) for name, levels in before.used.items()}
            recipe = before.recipe if kinds == before.recipe.kinds else replace(before.recipe, kinds=kinds)
            self._tally.add(
                totals, partial(setattr, self, "_model", before._replace(recipe=recipe, used=used))
            )

    def _snapshot(self) -> tuple[_Model, Totals] | None:
        with self._lock:
            totals = self._tally.totals()
            return None if self._model is None or totals is None else (self._model, totals)

    def __add__(self, other: "Accumulator") -> "Accumulator":
        """A new accumulator with the rows of both."""
        if not isinstance(other, Accumulator):
            return NotImplemented
        _refuse_difference(self._settings(), other._settings())
        result = Accumulator(time_unit=self._time_unit, intercept=self._intercept)
        result._formula = self._formula
        for snapshot in filter(None, (self._snapshot(), other._snapshot())):
            result._add(*snapshot)
        return result

    def __radd__(self, other: Any) -> "Accumulator":
        return self.merge() if other == 0 else NotImplemented  # for `sum`

    def merge(self, *others: "Accumulator") -> "Accumulator":
        """A new accumulator with the rows of this one and the others, none of which changes."""
        empty = Accumulator(time_unit=self._time_unit, intercept=self._intercept)
        empty._formula = self._formula
        return sum(others, self + empty)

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
            recipe, totals = _with_used_levels(recipe, totals, used)
        return Fit(solve(recipe, replace(batch, groups=totals.labels), totals))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sums, for `fastreg.load` to resume from."""
        storage.write(path, self._pack())

    def _pack(self) -> storage.Packed:
        packed = storage.Packed({"format": "fastreg", "version": storage.VERSION, "kind": "accumulator"}, {})
        if snapshot := self._snapshot():
            (recipe, batch, used), totals = snapshot
            packed = storage.pack_model(
                "accumulator",
                recipe,
                replace(batch, groups=totals.labels),
                totals.states,
                totals.sizes,
                totals.traits,
            )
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


def _declared_chunk(recipe: FormulaRecipe, frame: Frame) -> Chunk:
    chunk = recipe.chunk(frame)
    for name in recipe.levels if chunk.unseen else ():
        if recipe.level_codes(frame, name)[1]:
            raise ValueError(
                f"{name!r} has a level here that was not declared; "
                f"the declared ones are {recipe.levels[name][:20]}"
            )
    return chunk


def _describe(model: _Model) -> dict[str, Any]:
    recipe, batch, _ = model
    return {
        "terms": recipe.terms,
        "responses": [axis.labels.tolist() for axis in batch.axes] or "one",
        "by": recipe.by,
        "use of weights": recipe.weights is not None,
    }


def _refuse_difference(own: dict[str, Any], other: dict[str, Any]) -> None:
    for name, value in own.items():
        if value != other[name]:
            raise ValueError(
                "these are different models: "
                f"the {name} is {value!r:.150} in one and {other[name]!r:.150} in the other"
            )


def _with_used_levels(
    recipe: FormulaRecipe, totals: Totals, used: dict[str, list[str]]
) -> tuple[FormulaRecipe, Totals]:
    """Drop each factor's baseline and its unused levels, as `ols` would have."""
    levels = {
        name: declared
        if declared == _FLAGS
        else [level for level in declared if level in used[name]] or declared[:1]
        for name, declared in recipe.levels.items()
    }
    reduced, places = (
        replace(recipe, levels=levels, every_level=False),
        {name: place for place, name in enumerate(recipe.predictors, 1)},
    )
    kept = [0, *(places[name] for name in reduced.predictors)]
    traits = totals.traits[[*kept, *range(totals.columns - 1, len(totals.traits))]]
    return reduced, totals._replace(
        states=with_columns(totals.states, [*kept, totals.columns - 1]), traits=traits, columns=len(kept) + 1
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
