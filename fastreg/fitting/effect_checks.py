"""The checks of assumptions that must see the fixed effects too, as they would see dummies."""

from collections.abc import Callable, Iterator

import numpy as np

from fastreg.engine.design import Block, Design, OwnColumn
from fastreg.engine.grouping import fits_of
from fastreg.engine.residuals import OUTLYING
from fastreg.engine.solution import Solution
from fastreg.fitting.effects import Effects
from fastreg.fitting.passes import Rows
from fastreg.formula.chunk import Chunk
from fastreg.inference.diagnostics import influence

_ROUNDING = 2.0**-46  # of a column made from residuals or fitted values


def _fits_of(chunk: Chunk, responses: int) -> np.ndarray:
    """Of each row, shaped (response, row)."""
    codes = chunk.codes
    groups = np.zeros(chunk.design.rows, np.int64) if codes is None else codes
    return fits_of(groups, responses).reshape(-1, responses).T


@np.errstate(all="ignore")
def regressions(solution: Solution, effects: Effects, rows: Rows) -> tuple[Solution, Solution]:
    """The last two of `engine.residuals.sums_with_regressions`, with the effects among their terms."""
    pooled = effects.within.pooled

    def refitted(design_of: Callable[[Design, np.ndarray, np.ndarray, np.ndarray], Design]) -> Solution:
        def chunks() -> Iterator[Chunk]:
            for chunk in rows():
                fits = _fits_of(chunk, solution.n_responses)
                values, _ = effects.evaluate(chunk, chunk.codes, solution, ["fitted", "resid", "weight"])
                fitted = (values["fitted"] - pooled.means[fits, -1]) / pooled.norms[fits, -1]
                resid = values["resid"] / solution.residual_norm[fits]
                yield chunk._replace(design=design_of(chunk.design, fitted.T, resid.T, values["weight"].T))

        return effects.refitted(chunks()).solve()

    return refitted(_of_variance), refitted(_of_linearity)


def _of_variance(design: Design, fitted: np.ndarray, resid: np.ndarray, weights: np.ndarray) -> Design:
    return Design(design.rows, design.predictors, [Block(weights * resid**2, _ROUNDING)])


def _of_linearity(design: Design, fitted: np.ndarray, resid: np.ndarray, weights: np.ndarray) -> Design:
    squares = fitted * fitted
    powers = [OwnColumn([Block(each, _ROUNDING)]) for each in (squares, squares * fitted)]
    return Design(design.rows, [*design.predictors, *powers], [Block(resid, _ROUNDING)], design.weights)


def outliers(solution: Solution, effects: Effects, rows: Rows) -> np.ndarray:
    """NaN for several effects, whose leverage is unknown."""
    if len(effects.spans) > 1:
        return np.full(len(solution), np.nan)
    counts = np.zeros(len(solution))
    for chunk in rows():
        fits = _fits_of(chunk, solution.n_responses)
        values, _ = effects.evaluate(chunk, chunk.codes, solution, ["resid", "leverage", "weight"])
        resid, leverage, weights = values.values()
        of_fits = (each[fits] for each in (solution.sigma, solution.df_resid, solution.rank))
        standardised = influence(resid * np.sqrt(weights), leverage * weights, *of_fits)["std_resid"]
        counts += np.bincount(fits[np.abs(standardised) > OUTLYING], minlength=len(counts))
    return counts
