"""Completing a recipe from the data: its columns' kinds, its factors' levels, and its centres and scales."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from fastreg import limits
from fastreg.engine.design import TICK_ROUNDING
from fastreg.engine.threads import run
from fastreg.inputs.computing import Piece, compute
from fastreg.inputs.expressions import WOBBLE, Node, Variable, polynomials
from fastreg.inputs.frames import Frame
from fastreg.inputs.keys import encode
from fastreg.inputs.labels import all_labels, numbers_if_all, text_of
from fastreg.inputs.series import CATEGORY, FLAG, TEXT, Series
from fastreg.inputs.sources import Source
from fastreg.inputs.terms import FormulaRecipe


def with_kinds(recipe: FormulaRecipe, frame: Frame) -> FormulaRecipe:
    variables = [each for each in (*recipe.responses, *recipe.variables) if not each.as_factor]
    return replace(recipe, kinds={name: frame[name].kind for each in variables for name in each.columns})


def learn(recipe: FormulaRecipe, source: Source) -> FormulaRecipe:
    """Takes a pass over the source for the levels, and some for `center`, `scale` or `poly`.

    Those three are learned for each group, so that no fit depends on another's rows.
    """
    recipe = with_kinds(recipe, source.sample())
    if recipe.by and learning_nodes(recipe):
        recipe = replace(recipe, groups=all_labels(source.map(partial(_labels_in, recipe)), source.text_keys))
    exact = {node.key for _, node in learning_nodes(recipe) if _is_exact(recipe, node, source)}
    while nodes := _next_to_learn(recipe):
        totals = reduce(_joined, source.map(partial(_recurrence_sums, recipe, nodes)))
        steps = {
            node.key: _with_step(recipe.learned.get(node.key), own, node.key in exact)
            for node, own in zip(nodes, totals, strict=True)
        }
        recipe = replace(recipe, learned=recipe.learned | steps)
    if not recipe.factors:
        return recipe
    found = list(source.map(partial(levels_in, recipe)))
    return replace(
        recipe,
        levels={
            name: _settle(name, [each[name] for each in found], name in source.text_keys) for name in found[0]
        },
    )


def learning_nodes(recipe: FormulaRecipe) -> list[tuple[Variable, Node]]:
    return [
        (each, node)
        for each in (*recipe.responses, *recipe.variables)
        for node in each.node.walk()
        if node.passes
    ]


def refuse_learning(recipe: FormulaRecipe, because: str) -> None:
    if nodes := learning_nodes(replace(recipe, dot=["."])):
        raise ValueError(
            f"{nodes[0][0].label} depends on all the rows, {because}; "
            "write it with fixed numbers, as in I(x - 20) or poly(x, 2, raw=TRUE)"
        )


def _next_to_learn(recipe: FormulaRecipe) -> list[Node]:
    def unfinished(node: Node) -> bool:
        return len(recipe.learned.get(node.key, [])) < node.passes

    nodes = {node.key: node for _, node in learning_nodes(recipe)}.values()
    return [node for node in nodes if unfinished(node) and not any(map(unfinished, node.walk()[:-1]))]


def _labels_in(recipe: FormulaRecipe, frame: Frame) -> Any:
    return recipe.keys(frame).labels


def _piece(recipe: FormulaRecipe, frame: Frame, variables: list[Variable]) -> Piece:
    groups = None if recipe.groups is None else recipe.learned_groups(recipe.keys(frame))
    return Piece(recipe.numeric_columns(frame, variables), recipe.learned, groups)


def _is_exact(recipe: FormulaRecipe, node: Node, source: Source) -> bool:
    """Whether the argument is a column of ticks, which differ truly however little they do."""
    name = node.arguments[0].value
    return isinstance(name, str) and recipe.numbers(source.sample()[name]).rounding == TICK_ROUNDING


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([first[:, :2] + second[:, :2], np.maximum(first[:, 2:], second[:, 2:])], axis=1)


@np.errstate(all="ignore")
def _with_step(steps: np.ndarray | None, totals: np.ndarray, exact: bool) -> np.ndarray:
    squares, moment, highest, negated_lowest = totals
    step = np.array([squares, moment / np.where(squares > 0, squares, 1)])
    if steps is not None:
        return np.array([*steps, step])
    constant = (squares > 0) & (highest + negated_lowest <= WOBBLE * np.abs(highest)) & (not exact)
    return np.where(constant, [0 * squares, highest], step)[None]


def _recurrence_sums(recipe: FormulaRecipe, nodes: list[Node], frame: Frame) -> np.ndarray:
    """Shaped (node, 4, group): the next polynomial's sum of squares and moment, then the extremes."""
    whole = _piece(recipe, frame, [Variable("", "", node.arguments[0]) for node in nodes])
    weights = frame[recipe.weights].block() if recipe.weights else None
    nothing = np.zeros((len(nodes), 4, 1 if recipe.groups is None else len(recipe.groups)))
    nothing[:, 2:] = -np.inf

    @np.errstate(all="ignore")
    def sums_of(piece: Piece) -> np.ndarray:
        sums, counts = nothing.copy(), True if weights is None else weights.take(piece.rows).floats() > 0
        for node, own in zip(nodes, sums, strict=True):
            steps = piece.steps(node.key)
            values = node.centred(piece, steps) if len(steps) else node.arguments[0].evaluate(piece)
            squares, usable = np.square(polynomials(values, steps)[-1]), np.isfinite(values) & counts
            rows = slice(None) if usable.all() else usable
            parts = [squares, squares * values, *([] if len(steps) else [values, -values])]
            for total, combine, terms in zip(
                own, (np.add, np.add, np.maximum, np.maximum), parts, strict=False
            ):
                if piece.groups is None:
                    total[0] = combine.reduce(terms[rows], initial=total[0])
                else:
                    combine.at(total, piece.groups[piece.rows][rows], terms[rows])
        return sums

    return reduce(_joined, run(sums_of, whole.split(frame.rows, least=4 * nothing.shape[2])), nothing)


class Levels(NamedTuple):
    used: list[Any]  # in rows that have everything else too
    declared: list[Any] | None


def declared_levels(series: Series) -> list[Any] | None:
    if series.kind == FLAG:
        return [False, True]
    if series.kind != CATEGORY or not series.declared or not series.values.num_chunks:
        return None
    first, *others = (chunk.dictionary for chunk in series.values.chunks)
    levels = first.drop_null().to_pylist()
    unknown_to_dask = levels == ["__UNKNOWN_CATEGORIES__"]
    return levels if all(map(first.equals, others)) and not unknown_to_dask else None


def levels_in(recipe: FormulaRecipe, frame: Frame) -> dict[str, Levels]:
    """As in R, a level counts only if it is in a row that is not dropped."""

    def missing(variable: Variable) -> np.ndarray:
        if variable.column is not None:
            return recipe.numbers(frame[variable.column]).missing()
        values, _ = compute(
            variable.node.evaluate, _piece(recipe, frame, [variable]), frame.rows, variable.degree or 1
        )
        return np.isnan(values[:, 0])

    encoded = {each.columns[0]: encode(frame[each.columns[0]]) for each in recipe.factors}
    dropped = np.ones(frame.rows, bool)
    for variable in recipe.responses:
        dropped &= missing(variable)
    for variable in recipe.variables:
        if variable not in recipe.factors:
            dropped |= missing(variable)
    if recipe.weights:
        dropped |= ~(frame[recipe.weights].block().floats() > 0)
    for labels, grouping in encoded.values():
        if labels.null_count:
            dropped |= grouping.codes == grouping.count - 1
    found = {}
    for name, (labels, grouping) in encoded.items():
        used = np.flatnonzero(grouping.sizes > np.bincount(grouping.codes[dropped], minlength=grouping.count))
        limits.check_levels(name, len(used))
        found[name] = Levels(labels.take(used).to_pylist(), declared_levels(frame[name]))
        _refuse_numbers_as_text(recipe, frame[name], found[name].used)
    return found


def _refuse_numbers_as_text(recipe: FormulaRecipe, series: Series, used: list[Any]) -> None:
    """One stray word makes a frame library read a column of measurements as text."""
    if series.kind != TEXT or series.name not in recipe.kinds or len(used) < 20:
        return
    words = [label for label in used if not _is_number(label)]
    if 0 < len(words) <= len(used) // 10:
        raise ValueError(
            f"{series.name!r} holds numbers as text, along with {words[0]!r}; convert it to numbers, "
            f"or write C({series.name}) if it is a factor"
        )


def _is_number(text: str) -> bool:
    try:
        float(text.replace(",", "."))
    except ValueError:
        return False
    return True


def _settle(name: str, found: Iterable[Levels], text_keys: bool) -> list[str]:
    found = [each for each in found if each.used] or list(found)
    used, declared = {label for each in found for label in each.used}, found[0].declared
    limits.check_levels(name, len(used))
    if declared == [False, True] and isinstance(declared[0], bool):
        ordered = declared
    elif declared is not None and all(each.declared == declared for each in found):
        ordered = [label for label in declared if label in used]
    else:
        ordered = sorted(numbers_if_all(list(used)) if text_keys else used)
    return [text_of(label) for label in ordered] or ["none"]
