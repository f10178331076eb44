"""The results of `Accumulator` and `rolling` with a half-life."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastreg.engine.ageing import reweighted
from fastreg.engine.fading import FadingWindows
from fastreg.engine.states import States
from fastreg.fitting import fill_values, passes
from fastreg.fitting.fill_values import Mark
from fastreg.fitting.forgetting import Forgetting, Halflife
from fastreg.fitting.totals import Totals
from fastreg.formula.chunk import Chunk
from fastreg.formula.model import Model
from fastreg.results import solving
from fastreg.results.axes import Windows
from fastreg.results.batch import Batch
from fastreg.results.result import Result


def with_effective_rows(result: Result, effective: np.ndarray, halflife: Halflife) -> Result:
    """A count below the rank would alias terms that the rows support, so such a fit has no df instead."""
    solution = result.solution
    counts = np.minimum(np.maximum(np.fmax(effective, solution.rank), 1), solution.nobs)
    return replace(
        result,
        solution=reweighted(solution.states, counts=counts).solve(solution.intercept),
        forgetting=Forgetting(halflife.described(result.model), solution.nobs),
    )


def at_every_row(
    model: Model, chunk: Chunk, batch: Batch, halflife: Halflife, least: int | None, step: int
) -> Result:
    """The batch gets its windows here."""
    clock = chunk.clocks[0].decoded() if model.on else None
    times = None if clock is None else clock.times().copy()
    ages = halflife.ages(model, chunk, np.zeros(chunk.grouping.count))
    windows = FadingWindows(chunk.grouping, times, step, ages)
    batch = replace(batch, leading=Windows.of(chunk, windows.rows, None, model.on, clock, times))

    def count_in_windows(mark: Mark) -> np.ndarray:
        return windows.solve(fill_values.rows_holding(model, chunk, mark), True)[2]

    totals = Totals.of(model, chunk, has_windows=True)
    filled, causes = solving.touched_by_fills(totals, batch, count_in_windows)
    solution, filling, nobs = windows.solve(chunk.design, model.intercept, least, filled)
    checked = passes.held_rows(chunk, totals.digests[0])

    def rows() -> Iterator[Chunk]:
        return (each.in_windows(windows.layout) for each in checked())

    def states_at(positions: np.ndarray, responses: np.ndarray) -> States:
        return windows.states_at(next(checked()).design.with_responses(responses), model.intercept, positions)

    solution.find_states_with(lambda: states_at(np.arange(len(windows.rows)), np.arange(batch.n_responses)))
    result = Result(
        model,
        batch,
        solution,
        lambda: windows.layout.grouping.sizes,
        rows,
        filled=None if filled is None else filled & (nobs > 0),
        ranges=solving.ranges_of_readings(totals),
        forgetting=Forgetting(halflife.described(model), nobs, states_at),
    )
    solving.warn_of(result, chunk.undefined, causes, filling)
    return result
