"""A model's inputs as arrays: `y`, `x`, and optional weights and keys."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastreg.engine.design import Design
from fastreg.inputs.frames import PANDAS, frame_of
from fastreg.inputs.keys import encode_keys
from fastreg.inputs.recipe import Chunk, Recipe, weights_block
from fastreg.inputs.series import Series
from fastreg.inputs.terms import FormulaRecipe

SomeRecipe = TypeVar("SomeRecipe", bound=Recipe)


class Axis(NamedTuple):
    """One axis of responses."""

    name: str
    labels: np.ndarray


class Arrays(NamedTuple):
    """Rows run along the first axis of each. A series in `y` or `x` may hold many columns."""

    y: list[Series]
    x: list[Series]
    weights: list[Series]  # none or one
    by: list[Series]
    cluster: list[Series]  # none or one

    @property
    def rows(self) -> int:
        return len((self.y or self.x)[0].values)

    def named(self, recipe: SomeRecipe) -> SomeRecipe:
        """The recipe, with the names of these keys, weights and clusters."""
        weights, cluster = (role[0].name if role else None for role in (self.weights, self.cluster))
        return replace(recipe, by=[series.name for series in self.by], weights=weights, cluster=cluster)

    def check_lengths(self) -> None:
        first, *others = (series for role in self for series in role)
        for series in others:
            if len(series.values) != len(first.values):
                raise ValueError(
                    f"{first.name!r} has {len(first.values):,} rows but {series.name!r} has "
                    f"{len(series.values):,}; "
                    "rows run along the first axis, or along axis= for y"
                )

    def chunk(self, recipe: Recipe, index: Any = None) -> Chunk:
        if isinstance(recipe, FormulaRecipe):  # a labelled cube, with a formula over its coordinates
            chunk = recipe.chunk(frame_of([*self.by, *self.x], self.rows), fitting=False)
        else:
            predictors = [recipe.numbers(series) for series in self.x]
            chunk = Chunk(Design(self.rows, predictors), encode_keys(self.by, self.rows))
        responses = [recipe.numbers(series) for series in self.y]
        weights = weights_block(self.weights[0]) if self.weights else None
        chunk = chunk._replace(
            design=Design(self.rows, chunk.design.predictors, responses, weights), labels=index
        )
        return chunk.clustered(self.cluster[0]) if self.cluster else chunk


@dataclass
class ArrayRecipe(Recipe):
    names: list[str] = field(default_factory=list)
    with_intercept: bool = True
    named: bool = False  # the names are the user's, so new frames are matched by name
    flat: bool = False  # x was one-dimensional

    @property
    def intercept(self) -> bool:
        return self.with_intercept

    @property
    def predictors(self) -> list[str]:
        return self.names


class ArrayModel(NamedTuple):
    recipe: Recipe
    arrays: Arrays
    axes: tuple[Axis, ...]
    response: str
    labels: Any = None  # the index of a pandas input
    library: str = PANDAS
    on: Series | None = None  # the times of a rolling fit
    coords: dict[str, tuple[tuple[str, ...], np.ndarray]] | None = None
