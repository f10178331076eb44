"""Comparing nested fits, after checking that they are."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastreg.engine.design import Block, Design, OwnColumn, columns_of
from fastreg.engine.states import States
from fastreg.errors import listing
from fastreg.fitting.totals import Totals, merged
from fastreg.formula.chunk import Chunk
from fastreg.formula.model import Coding, width_of
from fastreg.inference import anova
from fastreg.results import tables
from fastreg.results.result import Result


def _spanned(small: Result, large: Result, places: Sequence[int]) -> np.ndarray | None:
    """Whether these terms of the small model are combinations of the large one's; None without the rows."""
    if large.batch.leading.overlaps:
        return None
    try:
        if small.model.own or large.model.own:  # each response then has a regression of its own for each term
            cells = large.batch.n_responses
            return np.array([_are_explained(small, large, [place], cells).all() for place in places])
        return _are_explained(small, large, places, 1)
    except (ValueError, OSError):  # the rows are gone, or come in other chunks
        return None


def _are_explained(small: Result, large: Result, places: Sequence[int], cells: int) -> np.ndarray:
    """For each of the terms and cells, whether the large model leaves nothing of it in any group."""

    def values_of(place: int, design: Design) -> Sequence[Block]:
        is_intercept = place < small.model.intercept
        ones = Block(np.broadcast_to(1.0, design.rows))
        term = ones if is_intercept else columns_of(design.predictors, [place - small.model.intercept])[0]
        if isinstance(term, OwnColumn) or cells == 1:
            return term.blocks
        return [Block(np.broadcast_to(term.floats().reshape(-1, 1), (design.rows, cells)), term.rounding)]

    def chunks() -> Iterator[Chunk]:
        for own, other in zip(small.rows(), large.rows(), strict=True):
            terms = [block for place in places for block in values_of(place, own.design)]
            design = other.design
            yield other._replace(design=Design(design.rows, design.predictors, terms, design.weights))

    if large.effects:
        solution = large.effects.refitted(chunks()).solve()
    else:
        parts = (
            Totals(each.labels, States.of(each.design, each.grouping), each.grouping.sizes)
            for each in chunks()
        )
        solution = merged(parts).states.solve(large.model.intercept)
    explained = solution.explained_norm
    left_over = solution.residual_norm > 1e-10 * explained
    return ~np.asarray(left_over.reshape(-1, len(places) * cells).any(axis=0))


def _shared(small: Result, large: Result) -> np.ndarray:
    """Whether each of the small model's terms is among the large one's, by its name and its sums."""
    places = {name: place for place, name in enumerate(large.model.predictors)}
    absorbed = [
        _is_absorbed(_columns_of(term), large) for term in small.model.codings for _ in range(width_of(term))
    ]
    found = [
        absorbed[place]
        or (name in places and anova.same_predictor(small.pooled, place, large.pooled, places[name]))
        for place, name in enumerate(small.model.predictors)
    ]
    has_constant = large.model.intercept or bool(large.effects)
    return np.array([has_constant, *found] if small.model.intercept else found, bool)


def _columns_of(term: Sequence[Coding]) -> list[str]:
    return [name for coding in term for name in coding.variable.all_columns]


def _is_absorbed(keys: Sequence[str], large: Result) -> bool:
    """Whether each combination of these keys has an intercept among the large model's fixed effects."""
    return any(set(keys) <= set(effect) for effect in large.model.effects)


def _has_intercepts(keys: Sequence[str], large: Result) -> bool:
    """As `_is_absorbed`, but the coefficients of factors and their crossings count too."""
    model = large.model
    crossed = (
        {factor.column for factor in term}
        for term in model.expanded_terms
        if all(factor in model.factors for factor in term)
    )
    return any(set(keys) <= columns for columns in crossed) or _is_absorbed(keys, large)


def _check_nested(small: Result, large: Result) -> None:
    # Regressions for each cell or level are costly, so there the names and sums settle what they can.
    is_costly = large.effects or small.model.own or large.model.own
    within = _shared(small, large) if is_costly else np.zeros(len(small.model.terms), bool)
    verdict = "the models are not nested"
    if doubted := np.flatnonzero(~within).tolist():
        if (spanned := _spanned(small, large, doubted)) is None:
            within = _shared(small, large)
            verdict += " by their terms, and the rows are not at hand"
        else:
            within[doubted] = spanned
    lacking = [term for term, inside in zip(small.model.terms, within, strict=True) if not inside]
    lacking += [f"| {':'.join(keys)}" for keys in small.model.effects if not _has_intercepts(keys, large)]
    if lacking:
        raise ValueError(
            f"{verdict}: {large.short_formula} lacks {listing(lacking)} of {small.short_formula}"
        )


def _size(result: Result) -> tuple[float, int]:
    return float(np.nansum(result.solution.rank)), len(result.model.terms)


def _same_groups(small: Result, large: Result) -> bool:
    own, other = (result.batch.leading.labels for result in (small, large))
    if own is None or other is None or len(own.names) != len(other.names):
        return own is other
    return np.array_equal(own.find(other), np.arange(len(own)))


def _check_same_rows(small: Result, large: Result) -> None:
    same = anova.same_rows(small.pooled, large.pooled)
    if small.forgetting and large.forgetting:  # with fewer effective rows than terms, each scales its own way
        same |= (small.nobs == large.nobs) & ~(large.solution.df_resid > 0)
    if same.all():
        return
    if small.model.offset != large.model.offset:
        raise ValueError(
            "the fits have different offsets, so their sums of squares are of different responses; "
            "make the offset a term of the larger model, and test that it is 1 with f_test"
        )
    fit = int(np.argmin(same))
    where = f" for {small.batch.names(np.array([fit]))[0]}" if small.batch.shape else ""
    raise ValueError(
        f"the fits do not share the same rows, response and weights{where}: "
        f"they use {small.nobs[fit]:,} and {large.nobs[fit]:,} rows; "
        "drop the rows with gaps from both, or use f_test on the larger fit"
    )


def compare_nested(first: Result, second: Result) -> tables.Table:
    small, large = sorted((first, second), key=_size)
    small.need_least_squares("anova")
    large.need_least_squares("anova")
    if small.robust or large.robust:
        raise ValueError("anova assumes classical errors; with cov_type, use f_test on the larger fit")
    if small.batch.shape != large.batch.shape:
        raise ValueError(
            "the fits have different groups or responses; "
            f"their shapes are {small.batch.shape} and {large.batch.shape}"
        )
    if not _same_groups(small, large):
        raise ValueError("the fits have different groups, or the same ones in another order")
    _check_same_rows(small, large)
    _check_nested(small, large)
    known = {label for label, _ in small.model.spans}
    known |= {each.label for each in large.model.factors if _is_absorbed(each.columns, small)}
    added = [label for label, _ in large.model.spans if label not in known]
    added += [":".join(keys) for keys in large.model.effects if not _has_intercepts(keys, small)]
    if large.model.intercept and not (small.model.intercept or small.effects):
        added.insert(0, "Intercept")
    if _size(small) == _size(large) or (not added and _size(small)[0] == _size(large)[0]):
        raise ValueError("the two models are the same one, so there is nothing to test")
    return tables.per_term(large.batch, [" + ".join(added)], anova.nested(small.solution, large.solution))
