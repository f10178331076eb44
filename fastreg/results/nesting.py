"""Comparing nested fits, after checking that they are."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastreg.engine.design import Block, Design
from fastreg.engine.solution import Solution
from fastreg.errors import listing
from fastreg.inference import anova
from fastreg.kernels.solve import RSQUARED, SIGMA
from fastreg.results import tables
from fastreg.results.core import Core
from fastreg.results.summary import formula_of
from fastreg.results.tally import Totals, merged


def _spanned(small: Core, large: Core) -> np.ndarray:
    """Whether each of the small model's terms is a combination of the large one's, in every group."""

    def totals() -> Iterator[Totals]:
        for (own, *_), (other, *_) in zip(small.rows(), large.rows(), strict=True):
            rows = other.design.rows
            terms = [*[Block(np.broadcast_to(1.0, rows))] * small.recipe.intercept, *own.design.predictors]
            yield Totals.of(
                other._replace(design=Design(rows, other.design.predictors, terms, other.design.weights))
            )

    try:
        found = merged(totals())
    except (ValueError, OSError):  # the rows are gone, or are not the same ones
        return np.zeros(len(small.recipe.terms), bool)
    estimates = Solution(found.states, found.columns, large.recipe.intercept, found.traits).estimates
    outside = (estimates[:, SIGMA] > 0) & (estimates[:, RSQUARED] < 1 - 1e-14)
    return ~np.asarray(outside.reshape(-1, len(small.recipe.terms)).any(axis=0))


def compare_nested(first: Core, second: Core) -> Any:
    small, large = sorted((first, second), key=lambda core: (len(core.recipe.terms), core.recipe.intercept))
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
    offset = int(small.recipe.intercept)
    doubtful = [0] * (offset > large.recipe.intercept)
    doubtful += [offset + place for place in anova.unmatched_predictors(small.solution, large.solution)]
    spanned = _spanned(small, large) if doubtful else np.ones(0, bool)
    lacking = [small.recipe.terms[place] for place in doubtful if not spanned[place]]
    if lacking:
        raise ValueError(
            f"the models are not nested: {formula_of(large)} lacks {listing(lacking)} of {formula_of(small)}"
        )
    if len(small.recipe.terms) == len(large.recipe.terms):
        raise ValueError("the two models have the same terms, so neither is nested within the other")
    known = dict(small.recipe.spans)
    added = ["Intercept"] * (large.recipe.intercept > small.recipe.intercept) + [
        label for label, _ in large.recipe.spans if label not in known
    ]
    return tables.per_term(large.batch, [" + ".join(added)], anova.nested(small.solution, large.solution))
