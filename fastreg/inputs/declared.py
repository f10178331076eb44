"""Recipes for rows that come only once, where nothing can be learned from an earlier pass.

Factors declare their levels. Every level gets a column, as the baseline may yet turn out to be unused.
"""

from dataclasses import replace
from functools import partial

from fastreg import limits
from fastreg.inputs.frames import Frame
from fastreg.inputs.labels import text_of
from fastreg.inputs.learning import declared_levels, levels_in, with_kinds
from fastreg.inputs.recipe import Chunk
from fastreg.inputs.series import BLANK, NUMBER
from fastreg.inputs.sources import Source
from fastreg.inputs.terms import FormulaRecipe

_FLAGS = ["False", "True"]


def completed(recipe: FormulaRecipe, source: Source) -> FormulaRecipe:
    """The recipe with what a chunk shows of the columns that no earlier chunk had values in."""
    if recipe.kinds and BLANK not in recipe.kinds.values():
        return recipe
    frame, known = source.sample(), {name: kind for name, kind in recipe.kinds.items() if kind != BLANK}
    kinds = with_kinds(recipe, frame).kinds
    blank = {
        name: BLANK for name in kinds if source.in_memory and kinds[name] == NUMBER and frame[name].is_blank
    }
    recipe = replace(recipe, kinds=kinds | blank | known)
    levels = {each.columns[0]: _levels_of(recipe, frame, each.columns[0]) for each in recipe.factors}
    if extra := set(recipe.levels) - set(levels):
        raise ValueError(f"levels= names {min(extra)!r}, which is not a predictor in the formula")
    return replace(recipe, levels=levels)


def _levels_of(recipe: FormulaRecipe, frame: Frame, name: str) -> list[str]:
    declared = recipe.levels.get(name) or declared_levels(frame[name])
    if not declared:
        raise ValueError(
            f"{name!r} is a factor, and a later chunk could bring new levels; declare them with "
            f"levels={{{name!r}: [...]}} or a categorical column, or pass the files to ols"
        )
    limits.check_levels(name, len(declared))
    return [text_of(level) for level in declared]


def declared_chunk(recipe: FormulaRecipe, frame: Frame) -> Chunk:
    chunk = recipe.chunk(frame)
    for name in recipe.levels if chunk.unseen else ():
        if recipe.level_codes(frame, name)[1]:
            raise ValueError(
                f"{name!r} has a level here that was not declared; "
                f"the declared ones are {recipe.levels[name][:20]}"
            )
    return chunk


def used_levels(recipe: FormulaRecipe, source: Source) -> dict[str, list[str]]:
    found = list(source.map(partial(levels_in, recipe))) if recipe.factors else []
    return {name: [text_of(level) for each in found for level in each[name].used] for name in recipe.levels}


def reduced(recipe: FormulaRecipe, used: dict[str, list[str]]) -> tuple[FormulaRecipe, list[int]]:
    """The recipe without baselines and unused levels, as `ols` has it, and the predictors that stay."""
    levels = {}
    for name, declared in recipe.levels.items():
        occurring = [level for level in declared if level in used[name] or declared == _FLAGS]
        levels[name] = occurring or declared[:1]
    smaller = replace(recipe, levels=levels, every_level=False)
    places = {name: place for place, name in enumerate(recipe.predictors)}
    return smaller, [places[name] for name in smaller.predictors]
