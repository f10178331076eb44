"""Tying a formula to the columns of a source."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fastreg.files import Role
from fastreg.inputs.formula import parse_formula
from fastreg.inputs.sources import Source
from fastreg.inputs.terms import FormulaRecipe
from fastreg.inputs.units import time_unit_of


def column_names(option: str, value: Any, several: bool = False) -> list[str]:
    names = [] if value is None else list(value) if several and isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(
            f"with a formula, {option} names {'columns' if several else 'a column'}; "
            "add the values to the data first"
        )
    return list(dict.fromkeys(names))


def new_recipe(formula: str, by: Any, weights: Any, cluster: Any, time_unit: str) -> FormulaRecipe:
    parse_formula(formula)
    weights, cluster = (
        next(iter(column_names(*each)), None) for each in (("weights", weights), ("cluster", cluster))
    )
    return FormulaRecipe(
        time_unit_of(time_unit), column_names("by", by, True), weights, cluster, formula=formula
    )


def with_dot(recipe: FormulaRecipe, source: Source, also: Sequence[str] = ()) -> FormulaRecipe:
    """Settle what '.' stands for. It leaves out the columns that options name, and `also`."""
    formula = parse_formula(recipe.formula)
    if not formula.has_dot:
        return recipe
    reserved = [*recipe.by, *filter(None, (recipe.weights, recipe.cluster)), *also]
    available = source.names([*formula.columns, *reserved])
    return replace(
        recipe,
        dot=formula.dot_columns(source.numeric_names() if formula.dot_responses else available, reserved),
    )


def roles_of(
    recipe: FormulaRecipe, fitting: bool = True, keys: Sequence[str] = (), times: Sequence[str] = ()
) -> dict[str, Role]:
    """How a file should deliver each column that the model reads."""
    roles = dict.fromkeys(
        [*recipe.by, *keys, *([recipe.cluster] if fitting and recipe.cluster else [])], Role.KEY
    )
    for variable in recipe.variables:
        if variable.as_factor or variable.column in recipe.levels:
            roles[variable.columns[0]] = Role.KEY
    for variable in recipe.variables:
        if variable.column is not None and variable.column not in recipe.levels:
            roles[variable.column] = Role.NUMBER if variable.column in recipe.kinds else Role.TERM
    numeric = [each for each in recipe.variables if each.column is None and not each.as_factor]
    names = [name for each in numeric + (recipe.responses if fitting else []) for name in each.columns]
    return roles | dict.fromkeys(
        names + list(times) + ([recipe.weights] if fitting and recipe.weights else []), Role.NUMBER
    )
