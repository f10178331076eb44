"""Learning the constants of transforms, for each group and cell, so that no fit depends on another's rows.

As in R, they come from all the rows, whatever `subset=` leaves out.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from fastreg.data.column import DURATION, NUMBER, TIME
from fastreg.data.frame import Frame
from fastreg.data.labels import Labels
from fastreg.data.source import Source
from fastreg.engine.design import TICK_ROUNDING, Block
from fastreg.engine.threads import run
from fastreg.formula.expressions import Expression
from fastreg.formula.inputs import Inputs, groups_of
from fastreg.formula.model import Model
from fastreg.formula.operands import Operands
from fastreg.formula.transforms import Summary

_WEIGHTS = "(weights)"


def refuse_learning(model: Model, because: str) -> None:
    for variable in model.parsed.learning:
        if not _spans_unlearned(model, variable):
            transform = next(each.transform for each in variable.walk() if each.transform and each.passes)
            raise ValueError(f"{variable.label} depends on all the rows, {because}; {transform.cure}")


def _spans_unlearned(model: Model, variable: Expression) -> bool:
    """Whether the model spans the same without learning, as each term of this variable has its margin."""
    if not (variable.transform and variable.transform.spans_unlearned):
        return False
    written, has_intercept = model.parsed.terms(())
    terms = list(map(set, written))
    margins = [*terms, set()] if has_intercept or model.effects else terms
    has_margins = all(term - {variable} in margins for term in terms if variable in term)
    return has_margins and not any(each.passes for each in variable.walk()[:-1])


def learn_transforms(model: Model, source: Source) -> Model:
    variables = (*model.computed_responses, *model.variables)
    calls = list(
        {each.key: each for variable in variables for each in variable.walk() if each.passes}.values()
    )
    shared = source.shared()
    if model.by:
        found = Labels.union(shared.map(partial(_labels_of, model)))
        model = replace(model, groups=found.sorted(source.text_keys)[0])

    def unfinished(call: Expression) -> bool:
        return len(model.learned.get(call.key, ())) < call.passes

    while ready := [
        call for call in calls if unfinished(call) and not any(map(unfinished, call.walk()[:-1]))
    ]:
        # Those that take the same rows in the same way share a pass.
        alike = [call for call in ready if _route(model, call) == _route(model, ready[0])]
        by_cell, at_once = _route(model, ready[0])
        learn = _learned_at_once if at_once else _learned_by_parts
        steps = learn(model, alike, source if by_cell else shared)
        learned = dict(model.learned)
        for call, step in zip(alike, steps, strict=True):
            shape = (len(step), model.n_cells, _n_groups(model)) if by_cell else step.shape
            learned[call.key] = np.array([*learned.get(call.key, ()), step.reshape(shape)])
        model = replace(model, learned=learned)
    return model


def _route(model: Model, call: Expression) -> tuple[bool, bool]:
    """Whether it learns for each cell, and whether from all rows at once."""
    return model.is_own(call), bool(call.transform and call.transform.needs_all_rows)


def _n_groups(model: Model) -> int:
    return 1 if model.groups is None else len(model.groups)


def _labels_of(model: Model, frame: Frame) -> Labels:
    labels = groups_of(model, frame, model.by)[0]
    assert labels is not None
    return labels


def _learned_at_once(model: Model, calls: Sequence[Expression], source: Source) -> list[np.ndarray]:
    assert calls[0].transform
    if not source.in_memory:
        raise ValueError(
            f"{calls[0].label or 'a spline'} puts its knots at quantiles, which need all the rows at once; "
            f"load the data, or {calls[0].transform.cure}"
        )
    inputs = Inputs(model, source.sample(), model.by)
    strips = inputs.operands(inputs.operand_blocks(calls)).strips()

    @np.errstate(all="ignore")
    def learn(call: Expression, strip: Operands) -> np.ndarray:
        assert call.transform
        argument = call.argument_in(strip, strip.cells is not None)
        return call.transform.learn_at_once(
            argument, _n_groups(model) * (strip.shape[1] if strip.cells else 1)
        )

    return [np.hstack(run(partial(learn, call), strips)) for call in calls]


def _learned_by_parts(model: Model, calls: Sequence[Expression], source: Source) -> list[np.ndarray]:
    summarise = partial(_summarise, model, calls)
    if model.is_own(calls[0]):
        summaries = _side_by_side(source.reduce(summarise, _merged))
    else:
        summaries = _merged(source.map(summarise))
    steps = []
    for call, (sums, maxima) in zip(calls, summaries, strict=True):
        assert call.transform
        exact = _is_exact(call.arguments[0], model, source.sample())
        with np.errstate(all="ignore"):
            steps.append(call.transform.learn(model.learned.get(call.key, np.empty(0)), sums, maxima, exact))
    return steps


def _is_exact(argument: Expression, model: Model, sample: Frame) -> bool:
    """Whether it is a column of times or int64, whose values differ truly however little they do."""
    if argument.column is None:
        return False
    return model.kinds.get(argument.column) in (TIME, DURATION) or all(
        column.kind == NUMBER and column._replace(values=column.values[:1]).block().rounding == TICK_ROUNDING
        for column in sample.take(model.members(argument.column))
    )


def _merged(parts: Iterable[list[Summary]]) -> list[Summary]:
    """Of successive rows."""

    def merge(first: list[Summary], second: list[Summary]) -> list[Summary]:
        return [(a[0] + b[0], np.maximum(a[1], b[1])) for a, b in zip(first, second, strict=True)]

    return reduce(merge, parts)


def _side_by_side(strips: Sequence[list[Summary]]) -> list[Summary]:
    """Of successive cells."""
    return [
        (np.hstack([sums for sums, _ in own]), np.hstack([maxima for _, maxima in own]))
        for own in zip(*strips, strict=True)
    ]


def _summarise(model: Model, calls: Sequence[Expression], frame: Frame) -> list[Summary]:
    """Over the rows where a call's argument is finite and the weight is not zero."""
    inputs = Inputs(model, frame, model.by)
    blocks = inputs.operand_blocks(calls)
    by_cell = model.is_own(calls[0])
    if model.weights and (by_cell or model.weights not in model.own):
        weights = inputs.given_weights(model.weights).floats()
        blocks[_WEIGHTS] = Block(weights[:, : len(inputs.cells)] if weights.ndim > 1 else weights)
    groups = _n_groups(model)

    @np.errstate(all="ignore")
    def summarise(piece: Operands) -> list[Summary]:
        summaries = []
        for call in calls:
            assert call.transform
            argument = call.argument_in(piece, by_cell)
            counted = np.isfinite(argument.values(None))
            if _WEIGHTS in blocks:
                counted &= piece.column(_WEIGHTS) > 0
            places = groups * (piece.shape[1] if by_cell else 1)
            state = (
                piece.state(call.key) if call.key in model.learned and groups else np.empty((0, 0, places))
            )
            summaries.append(call.transform.summarise(argument, counted, state))
        return summaries

    strips = inputs.operands(blocks).strips()
    pieces = [strip.pieces(least=4 * groups) or [strip] for strip in strips]
    found = iter(run(summarise, [piece for own in pieces for piece in own]))
    return _side_by_side([_merged([next(found) for _ in own]) for own in pieces])
