"""Passes over rows that apply solved fits to them."""

from collections.abc import Callable, Sequence

import numpy as np

from fastreg.engine.accumulate import batches, response_ranges, rows_a_task
from fastreg.engine.design import Design
from fastreg.engine.grouping import Segments
from fastreg.engine.solution import Solution
from fastreg.engine.threads import check_cancelled, run, scratch, slices
from fastreg.kernels import residuals as kernels
from fastreg.kernels.details import SLACK
from fastreg.kernels.evaluate import evaluate_rows, evaluate_scratch

NO_GROUPS = np.empty(0, np.int32)


def _flat(geometry: np.ndarray) -> np.ndarray:
    return geometry.reshape(len(geometry), geometry.shape[1] * geometry.shape[2])


def evaluate(
    design: Design,
    groups: np.ndarray,
    geometry: np.ndarray,
    intercept: bool,
    responses: int,
    wanted: Sequence[int],
) -> tuple[np.ndarray, int]:
    """Values shaped (quantity, response, row), and how many of the complete rows could not be estimated.

    A design with responses holds rows of the fit itself; one without holds new rows.
    """
    out, quantities = np.empty((len(wanted), responses, design.rows)), np.array(wanted)
    own_rows, flat = design.n_responses > 0, _flat(geometry)
    if not len(geometry):
        return np.full_like(out, np.nan), design.rows
    any_aliased = not own_rows and bool((geometry[:, SLACK, 1 - intercept : -1] >= 0).any())

    def fill(task: tuple[slice, slice]) -> int:
        rows, some = task
        return evaluate_rows(
            design.table,
            design.n_predictors,
            responses,
            rows.start,
            rows.stop,
            some.start,
            some.stop,
            groups,
            flat,
            intercept,
            own_rows,
            any_aliased,
            quantities,
            out,
            scratch(evaluate_scratch(design.columns)),
        )

    height = max(2048, (1 << 20) // (design.columns * min(max(responses, 1), 64))) & -512
    return out, sum(
        run(fill, [(rows, some) for rows in slices(design.rows, height) for some in slices(responses, 64)])
    )


def _over_segments(
    kernel: Callable[..., None],
    design: Design,
    segments: Segments,
    groups: np.ndarray,
    solution: Solution,
    outputs: Callable[[slice], tuple],
) -> None:
    """Segments run in parallel, but the rows within one must be taken in order."""
    geometry, limit = _flat(solution.geometry), max(rows_a_task(design) // 4, 1)
    longest = max(limit, (1 << 27) // (design.columns**2 * min(max(design.n_responses, 1), 256)))

    def add(task: tuple[slice, slice]) -> None:
        some, part = task
        starts, ends = segments.starts[part], segments.ends[part]
        for done in range(
            0, int((ends - starts).max(initial=0)), longest
        ):  # short calls, so that Ctrl-C is heard
            kernel(
                design.table,
                design.n_predictors,
                some.start,
                some.stop,
                segments.order,
                starts + done,
                np.minimum(starts + done + longest, ends),
                groups[part],
                geometry,
                solution.traits,
                *outputs(part),
                scratch(kernels.residuals_scratch(design.columns)),
            )
            check_cancelled()

    parts = batches(segments.ends - segments.starts, limit)
    run(add, [(some, part) for part in parts for some in response_ranges(design.n_responses)])


def add_scores(
    design: Design,
    segments: Segments,
    groups: np.ndarray,
    solution: Solution,
    sums: np.ndarray,
    leverage_power: int = 0,
    lags: int = 0,
    totals_only: bool = False,
) -> None:
    """`sums` is shaped (segment, response, value); see the kernel."""

    def outputs(part: slice) -> tuple:
        return leverage_power, lags, totals_only, sums[part].reshape(-1, sums.shape[-1])

    _over_segments(kernels.add_scores, design, segments, groups, solution, outputs)


def add_checks(
    design: Design, segments: Segments, groups: np.ndarray, solution: Solution, *outputs: np.ndarray
) -> None:
    _over_segments(kernels.add_checks, design, segments, groups, solution, lambda _: outputs)
