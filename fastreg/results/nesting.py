"""Comparing nested fits, after checking that they are."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastreg.engine.design import Block, Design
from fastreg.errors import listing
from fastreg.inference import anova
from fastreg.results import tables
from fastreg.results.core import Core
from fastreg.results.summary import formula_of
from fastreg.results.tally import Totals, merged


def _spanned(small: Core, large: Core) -> np.ndarray | None:
    """Whether each of the small model's terms is a combination of the large one's; None without the rows."""

    def totals() -> Iterator[Totals]:
        for (own, *_), (other, *_) in zip(small.rows(), large.rows(), strict=True):
            rows = other.design.rows
            terms = [*[Block(np.broadcast_to(1.0, rows))] * small.recipe.intercept, *own.design.predictors]
            yield Totals.of(
                other._replace(design=Design(rows, other.design.predictors, terms, other.design.weights))
            )

    if large.batch.windows:
        return None
    try:
        found = merged(totals())
    except (ValueError, OSError):  # the rows are gone, or come in other chunks
        return None
    solution = found.states.solve(large.recipe.intercept)
    left_over = solution.residual_norm > 1e-10 * np.hypot.reduce(solution.effects[:, 1:], axis=1, initial=0.0)
    return ~np.asarray(left_over.reshape(-1, len(small.recipe.terms)).any(axis=0))


def _shared(small: Core, large: Core) -> np.ndarray:
    """Whether each of the small model's terms is among the large one's, by its name and its sums."""
    places = {name: place for place, name in enumerate(large.recipe.predictors)}
    found = [
        name in places and anova.same_predictor(small.solution, place, large.solution, places[name])
        for place, name in enumerate(small.recipe.predictors)
    ]
    return np.array([large.recipe.intercept] * small.recipe.intercept + found)


def _check_nested(small: Core, large: Core) -> None:
    spanned = _spanned(small, large)
    within = _shared(small, large) if spanned is None else spanned
    if lacking := [term for term, inside in zip(small.recipe.terms, within, strict=True) if not inside]:
        verdict = "the models are not nested" + " by their terms, and the rows are not at hand" * (
            spanned is None
        )
        raise ValueError(f"{verdict}: {formula_of(large)} lacks {listing(lacking)} of {formula_of(small)}")
    if _size(small) == _size(large):
        raise ValueError("the two models are the same one, so there is nothing to test")


def _size(core: Core) -> tuple[float, int]:
    return float(np.nansum(core.solution.rank)), len(core.recipe.terms)


def compare_nested(first: Core, second: Core) -> Any:
    small, large = sorted((first, second), key=_size)
    if small.robust or large.robust:
        raise ValueError("anova assumes classical errors; with cov_type, use f_test on the larger fit")
    groups = [None if core.batch.groups is None else list(core.batch.group_labels) for core in (small, large)]  # type: ignore[arg-type]
    if small.batch.shape != large.batch.shape or groups[0] != groups[1]:
        raise ValueError(
            "the fits have different groups or responses; "
            f"their shapes are {small.batch.shape} and {large.batch.shape}"
        )
    if not (same := anova.same_rows(small.solution, large.solution)).all():
        fit = int(np.argmin(same))
        where = f" for {small.batch.names(np.array([fit]))[0]}" if small.batch.shape else ""
        raise ValueError(
            f"the fits do not share the same rows, response and weights{where}: "
            f"they use {small.nobs[fit]:,} and "
            f"{large.nobs[fit]:,} rows; drop the rows with gaps from both, or use f_test on the larger fit"
        )
    _check_nested(small, large)
    known = dict(small.recipe.spans)
    added = ["Intercept"] * (large.recipe.intercept > small.recipe.intercept) + [
        label for label, _ in large.recipe.spans if label not in known
    ]
    return tables.per_term(large.batch, [" + ".join(added)], anova.nested(small.solution, large.solution))
