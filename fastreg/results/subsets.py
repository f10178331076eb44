"""`best_subsets`: for each fit and size, the best sub-model, with a formula that fits it again."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fastreg.engine import subsets
from fastreg.errors import whole_number
from fastreg.formula.model import Model
from fastreg.inference import classical
from fastreg.results import spelling
from fastreg.results.margins import has_margin, margins_of
from fastreg.results.result import Result
from fastreg.results.tables import Table, make_table

if TYPE_CHECKING:
    import pyarrow as pa


def _check_codings(model: Model) -> None:
    """A level that is left out for the sake of another term would come back in a formula without that."""
    for term, codings, (label, _) in zip(model.expanded_terms, model.codings, model.spans, strict=False):
        for variable, _, levels in codings:
            if levels and levels[0] and not has_margin(model, term, variable):
                cure = f"the term without {variable.label}" if len(term) > 1 else "an intercept"
                raise ValueError(
                    f"the columns of {label!r} depend on which other terms are in, so the sums do not hold "
                    f"every sub-model; give the model {cure}"
                )


@classical.quietly
def _statistics(result: Result, kept: np.ndarray) -> dict[str, np.ndarray]:
    """Of the sub-models that have these predictors, solved as any fit is."""
    states = subsets.keeping(result.solution.states, kept)
    if result.effects is None:
        solution = states.solve(result.model.intercept)
    else:
        solution = replace(result.effects.within, states=states).solve()
    smaller = replace(result, solution=solution)
    # With no degrees of freedom there is no sigma, and nothing is left over.
    sse = np.where(solution.df_resid == 0, 0.0, solution.sigma**2 * solution.df_resid)
    return {
        "sse": sse,
        "rsquared_adj": smaller.rsquared_adj,
        "aic": smaller.aic,
        "bic": smaller.bic,
    }


def _formulas(result: Result, chosen: np.ndarray, is_solved: np.ndarray) -> "pa.Array":
    """From a mask of (fit, size, term)."""
    import pyarrow as pa
    import pyarrow.compute as pc

    model = result.model
    fits, sizes, _ = chosen.shape
    chosen = chosen.reshape(fits * sizes, chosen.shape[-1])
    has_constant = model.intercept or bool(model.effects)
    words = ["1" if has_constant else "0", *spelling.terms_of(model), *spelling.offsets_of(model)]
    responses = spelling.responses_of(model, result.batch)
    by_cell = spelling.for_each_cell(model, [*words, *responses])
    vocabulary = pa.array([text for texts in by_cell for text in texts], pa.large_string())
    response, cell = np.divmod(np.arange(fits).repeat(sizes), len(by_cell))
    starts = cell * (len(words) + len(responses))
    left_sides = vocabulary.take(
        pa.array(starts + len(words) + response % len(responses), mask=~is_solved.repeat(sizes))
    )
    written = np.ones((len(chosen), len(words)), bool)
    written[:, 1 : 1 + chosen.shape[1]] = chosen
    written[:, 0] = ~chosen.any(axis=1) | (not has_constant)
    rows, places = written.nonzero()
    ends = written.sum(axis=1).cumsum()
    right_sides = pa.LargeListArray.from_arrays(np.append(0, ends), vocabulary.take(starts[rows] + places))
    plus, tilde, effects, nothing = (
        pa.scalar(text, pa.large_string()) for text in (" + ", " ~ ", spelling.effects_of(model), "")
    )
    return pc.binary_join_element_wise(left_sides, tilde, pc.binary_join(right_sides, plus), effects, nothing)


def best_subsets(result: Result, max_terms: int | None) -> Table:
    result.need_least_squares("best_subsets")
    model = result.model
    _check_codings(model)
    widths = np.array([width for _, width in model.spans], np.int64)
    most = len(widths) if max_terms is None else min(whole_number("max_terms", max_terms), len(widths))
    chosen = subsets.best_subsets(result.solution.states, model.intercept, widths, margins_of(model), most)
    sizes = np.arange(0 if model.intercept or model.effects else 1, most + 1)
    by_size = [_statistics(result, chosen[:, size].repeat(widths, axis=1)) for size in sizes]
    is_solved = ~np.isnan(result.solution.residual_norm)
    columns = {
        "size": np.tile(sizes, len(chosen)),
        "formula": _formulas(result, chosen[:, sizes], is_solved),
        **{
            name: np.where(is_solved[:, None], np.column_stack([each[name] for each in by_size]), np.nan)
            for name in by_size[0]
        },
    }
    batch = result.batch
    return make_table(batch.library, batch.columns(np.arange(batch.size).repeat(len(sizes))), columns)
