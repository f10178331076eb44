"""Comparing nested fits, after checking that they are."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastreg.engine.design import Block, Design
from fastreg.engine.states import States
from fastreg.errors import listing
from fastreg.fitting.totals import Totals, merged
from fastreg.formula.model import width_of
from fastreg.inference import anova
from fastreg.results import tables
from fastreg.results.result import Result
from fastreg.results.summary import formula_of


def _spanned(small: Result, large: Result) -> np.ndarray | None:
    """Whether each of the small model's terms is a combination of the large one's; None without the rows."""

    def regressions() -> Iterator[Totals]:
        for own, other in zip(small.rows(), large.rows(), strict=True):
            rows = other.design.rows
            ones = [Block(np.broadcast_to(1.0, rows))] if small.model.intercept else []
            if own.design.own or other.design.own:
                raise ValueError("the terms differ by response")
            terms = [block for each in own.design.predictors for block in each.blocks]
            design = Design(rows, other.design.predictors, [*ones, *terms], other.design.weights)
            yield Totals(other.labels, States.of(design, other.grouping), other.grouping.sizes)

    if large.batch.leading.overlaps or large.effects:
        return None
    try:
        solution = merged(regressions()).states.solve(large.model.intercept)
    except (ValueError, OSError):  # the rows are gone, come in other chunks, or differ by response
        return None
    explained = solution.explained_norm
    left_over = solution.residual_norm > 1e-10 * explained
    return ~np.asarray(left_over.reshape(-1, len(small.model.terms)).any(axis=0))


def _shared(small: Result, large: Result) -> np.ndarray:
    """Whether each of the small model's terms is among the large one's, by its name and its sums."""
    places = {name: place for place, name in enumerate(large.model.predictors)}
    absorbed = [
        all(coding.levels is not None for coding in term)
        and _is_absorbed([coding.variable.columns[0] for coding in term], large)
        for term in small.model.codings
        for _ in range(width_of(term))
    ]
    found = [
        absorbed[place]
        or name in places
        and anova.same_predictor(small.pooled, place, large.pooled, places[name])
        for place, name in enumerate(small.model.predictors)
    ]
    has_constant = large.model.intercept or bool(large.effects)
    return np.array([has_constant, *found] if small.model.intercept else found)


def _is_absorbed(keys: Sequence[str], large: Result) -> bool:
    """Whether each combination of these keys has an intercept among the large model's fixed effects."""
    return any(set(keys) <= set(effect) for effect in large.model.effects)


def _check_nested(small: Result, large: Result) -> None:
    within = _spanned(small, large)
    verdict = "the models are not nested"
    if within is None:
        within = _shared(small, large)
        verdict += " by their terms" + ("" if large.effects else ", and the rows are not at hand")
    lacking = [term for term, inside in zip(small.model.terms, within, strict=True) if not inside]
    lacking += [f"| {':'.join(keys)}" for keys in small.model.effects if not _is_absorbed(keys, large)]
    if lacking:
        raise ValueError(f"{verdict}: {formula_of(large)} lacks {listing(lacking)} of {formula_of(small)}")
    if _size(small) == _size(large):
        raise ValueError("the two models are the same one, so there is nothing to test")


def _size(result: Result) -> tuple[float, int]:
    return float(np.nansum(result.solution.rank)), len(result.model.terms)


def _same_groups(small: Result, large: Result) -> bool:
    own, other = (result.batch.leading.labels for result in (small, large))
    if own is None or other is None or len(own.names) != len(other.names):
        return own is other
    return np.array_equal(own.find(other), np.arange(len(own)))


def compare_nested(first: Result, second: Result) -> tables.Table:
    small, large = sorted((first, second), key=_size)
    small.need_least_squares("anova")
    large.need_least_squares("anova")
    if small.robust or large.robust:
        raise ValueError("anova assumes classical errors; with cov_type, use f_test on the larger fit")
    if small.batch.shape != large.batch.shape or not _same_groups(small, large):
        raise ValueError(
            f"the fits have different groups or responses; "
            f"their shapes are {small.batch.shape} and {large.batch.shape}"
        )
    if not (same := anova.same_rows(small.pooled, large.pooled)).all():
        fit = int(np.argmin(same))
        where = f" for {small.batch.names(np.array([fit]))[0]}" if small.batch.shape else ""
        raise ValueError(
            f"the fits do not share the same rows, response and weights{where}: "
            f"they use {small.nobs[fit]:,} and {large.nobs[fit]:,} rows; "
            "drop the rows with gaps from both, or use f_test on the larger fit"
        )
    _check_nested(small, large)
    known = dict(small.model.spans)
    added = [label for label, _ in large.model.spans if label not in known]
    added += [":".join(keys) for keys in large.model.effects if not _is_absorbed(keys, small)]
    if large.model.intercept and not small.model.intercept:
        added.insert(0, "Intercept")
    return tables.per_term(large.batch, [" + ".join(added)], anova.nested(small.solution, large.solution))
