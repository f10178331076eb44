"""The short way through `rolling`, for one short series and a window of so many rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fastreg import thresholds
from fastreg.api.small.arrays import one_of_arrays
from fastreg.api.small.formulas import fit_of_formula
from fastreg.data.adapters import UserData
from fastreg.data.libraries import is_eager
from fastreg.engine.fill_codes import holds_suspects
from fastreg.engine.grouping import Grouping
from fastreg.engine.small import Columns, design_of
from fastreg.engine.windows import lay_out, solve_windows, window_states
from fastreg.formula.chunk import Chunk
from fastreg.formula.undefined import ALL_DEFINED
from fastreg.results import solving
from fastreg.results.axes import Windows
from fastreg.results.batch import Batch
from fastreg.results.fit import Fit
from fastreg.results.result import Result


def windows_if_small(y: UserData, x: UserData, window: int, intercept: bool) -> Fit | None:
    finish = partial(_in_windows, window)
    most = thresholds.MOST_SMALL_WINDOWS
    if type(y) is np.ndarray is type(x) and type(intercept) is bool and y.ndim == 1 and len(y) <= most:
        return one_of_arrays(y, x, None, intercept, finish)
    if type(y) is str and intercept is True and is_eager(x) and len(x) <= most:
        return fit_of_formula(y, x, None, None, finish)
    return None


def _in_windows(window: int, whole: Result, y: Columns, x: Columns) -> Fit | None:
    """From the fit of all the rows, which will notice a change in them."""
    model = whole.model
    design = None if whole.batch.axes else design_of(y, x, None, len(y))
    if design is None or any(map(holds_suspects, design.arrays)):
        return None
    chunk = Chunk(design, Grouping.whole(design.rows))
    layout = lay_out(chunk.grouping, None, window, 1)
    solution, filling = solve_windows(design, layout, model.intercept, window, None)

    def rows() -> Iterator[Chunk]:
        return (each.in_windows(layout) for each in whole.rows())

    solution.find_states_with(lambda: window_states(next(rows()).design, layout))
    windows = Windows.of(chunk, layout.rows, window, None, None, None)
    batch = Batch(windows, whole.batch.response, library=whole.batch.library)
    result = Result(model, batch, solution, lambda: layout.grouping.sizes, rows)
    solving.warn_of(result, ALL_DEFINED, [], filling)
    return Fit(result)
