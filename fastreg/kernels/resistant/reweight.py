"""States of rows whose weights follow from their residuals. The weights last only as long as their tile."""

import numpy as np

from fastreg.kernels.jit import entry, reads, writes
from fastreg.kernels.load.columns import ABSENT, KIND
from fastreg.kernels.load.reading import load_run, order_in
from fastreg.kernels.load.tile import COLUMN, TILE_ROWS, WEIGHTS, start_tile, steps_for, tile_size
from fastreg.kernels.rows.projection import LEVERAGES, RESIDUALS, project, projected_size
from fastreg.kernels.simd import fma, larger, select, smaller, span, splat
from fastreg.kernels.sums.state import clear, merge_lanes, padded_size, state_size
from fastreg.kernels.sums.update import add_tile
from fastreg.kernels.workspace import Size, workspace

# Each fit has a rule, and its geometry has the cutoff in place of the residuals' norm. TRIM keeps the rows
# whose residual is within the cutoff times the root of 1 plus their leverage, if that is within a limit.
KEEP_ALL, BISQUARE_WEIGHTS, HUBER_WEIGHTS, TRIM = range(4)
# A job is a row of these: a range of positions, and the fit and the response that they belong to.
START, END, FIT, RESPONSE = range(4)


@workspace
def reweight_workspace(columns: int) -> dict[str, Size]:
    return {"tile": tile_size(columns), "projected": projected_size(columns), "state": padded_size(columns)}


@entry(
    reads("int64", 2), reads("int64"), reads("int64", 2), reads("float64", 3), reads("int64"),
    reads("float64"), writes("float64", 2), writes("float64"),
)  # fmt: skip
def sum_reweighted(
    table: np.ndarray,
    order: np.ndarray,
    jobs: np.ndarray,
    geometry: np.ndarray,
    rules: np.ndarray,
    leverage_limits: np.ndarray,
    states: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Write a state for each job."""
    _, geometry_rows, columns = geometry.shape
    weighted = table[0, KIND] != ABSENT
    work = reweight_workspace(scratch, columns)
    tile = work.tile
    extra = work.projected + (columns - 1) * COLUMN
    start_tile(tile, columns)
    for job in range(len(jobs)):
        fit = jobs[job, FIT]
        rule = rules[fit]
        own = span(geometry) + fit * geometry_rows * columns
        clear(work.state, columns)
        for first in range(jobs[job, START], jobs[job, END], TILE_ROWS):
            count = min(TILE_ROWS, jobs[job, END] - first)
            steps = steps_for(count)
            load_run(tile, span(table), columns - 2, jobs[job, RESPONSE], order_in(order), first, count)
            project(tile, work.projected, columns, steps, weighted, own, 1.0)
            for step in range(steps):
                ratio = extra[RESIDUALS * COLUMN + step]
                weight = splat(1.0)
                if rule == BISQUARE_WEIGHTS:
                    room = larger(fma(-ratio, ratio, 1.0), 0.0)
                    weight = room * room
                elif rule == HUBER_WEIGHTS:
                    weight = smaller(1.0 / abs(ratio), 1.0)
                elif rule == TRIM:
                    leverage = extra[LEVERAGES * COLUMN + step]
                    is_kept = (ratio * ratio <= 1.0 + leverage) & (leverage <= leverage_limits[fit])
                    weight = select(is_kept, 1.0, 0.0)
                tile[WEIGHTS + step] = weight * tile[WEIGHTS + step] if weighted else weight
                tile[step] = select(weight > 0.0, tile[step], 0.0)
            add_tile(work.state, tile, tile, columns, steps, True, weighted or rule != TRIM)
        merge_lanes(work.state, columns, span(states) + job * state_size(columns))
