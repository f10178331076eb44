"""Where best to cut a series into two fits: a scan forwards for the first, and backwards for the second."""

import numpy as np

from fastreg.kernels.jit import BOOL, INT, entry, inner, linked, reads, writes
from fastreg.kernels.load.columns import ABSENT, KIND, RANGE
from fastreg.kernels.load.reading import order_in
from fastreg.kernels.load.tile import STEPS, WEIGHTS, start_tile, tile_size
from fastreg.kernels.series.lanes import (
    FIT,
    JOB,
    LANE_NOTES,
    START,
    add_centred,
    centre_row,
    load_steps,
    note_traits,
    prepare_tile,
    start_states,
    take_jobs,
)
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    any_lane,
    gather_lanes,
    integers,
    lane,
    select,
    smaller,
    span,
    splat,
    sqrt,
)
from fastreg.kernels.solve.factor import DISTINCT, PIVOT, SCALE, factor_size, factorise, notes_on
from fastreg.kernels.sums.state import COUNT, copy, padded_size, state_size
from fastreg.kernels.workspace import Parts, Size, workspace

# For each fit: the fewest and most used rows before a cut, and its residuals' norm in stored units.
FEWEST, MOST, NORM = range(3)


@workspace
def breaks_workspace(columns: int, longest: int) -> dict[str, Size]:
    return {
        "tile": tile_size(columns),
        "spare": tile_size(columns),
        "jobs": len(LANE_NOTES),
        "state": padded_size(columns),
        "solved": padded_size(columns),
        "factor": factor_size(columns),
        "shifts": columns,
        "scales": columns,
        "centred": columns,
        "fits": NORM + 1,
        "shares": longest,  # of the squares, that a cut before each row leaves
    }


@linked
def _share_left(
    state: Span[Vec], solved: Span[Vec], factor: Span[Vec], columns: int, intercept: bool, norm: Vec
) -> Vec:
    """The states' sums of squared residuals, as shares of those of the fits without a cut."""
    copy(solved, state, state_size(columns))
    factorise(solved, factor, columns, intercept, DISTINCT)
    response = notes_on(factor, columns, columns - 1)
    ratio = sqrt(response[PIVOT]) / sqrt(notes_on(factor, columns, 0)[SCALE]) / response[SCALE] / norm
    return ratio * ratio


@inner
def _add_step(work: Parts, step: int, columns: int, weighted: bool) -> None:
    weight = work.tile[WEIGHTS + step] if weighted else splat(1.0)
    centre_row(
        work.state, work.shifts, work.scales, work.centred, work.tile, step, columns, columns - 1, weight
    )
    add_centred(work.state, work.centred, columns)


@inner
def _add_share(work: Parts, place: int, columns: int, intercept: bool) -> None:
    if any_lane(work.shares[place] < np.inf):
        norm = work.fits[NORM]
        work.shares[place] += _share_left(work.state, work.solved, work.factor, columns, intercept, norm)


@inner
def _forwards(work: Parts, done: int, steps: int, columns: int, intercept: bool, weighted: bool) -> None:
    for step in range(steps):
        count = work.state[COUNT]
        allowed = (work.tile[step] > 0.0) & (count >= work.fits[FEWEST]) & (count <= work.fits[MOST])
        work.shares[done + step] = select(allowed, 0.0, np.inf)
        _add_share(work, done + step, columns, intercept)
        _add_step(work, step, columns, weighted)


@inner
def _backwards(work: Parts, done: int, steps: int, columns: int, intercept: bool, weighted: bool) -> None:
    for step in range(steps - 1, -1, -1):
        _add_step(work, step, columns, weighted)
        _add_share(work, done + step, columns, intercept)


@inner
def _first_least(shares: Span[Vec], count: int) -> tuple[Vec, Vec]:
    least, place = splat(np.inf), splat(0.0)
    for step in range(count):
        place = select(shares[step] < least, splat(step), place)
        least = smaller(shares[step], least)
    return least, place


@entry(
    reads("int64", 2), reads("int64"), reads("int64", 2), RANGE, INT,
    reads("float64", 2), reads("float64", 2), reads("float64", 3), BOOL, reads("float64", 2),
    writes("float64"), writes("int64"), writes("float64"),
)  # fmt: skip
def find_cuts(
    table: np.ndarray,
    order: np.ndarray,
    pieces: np.ndarray,
    jobs: tuple[int, int],
    longest: int,
    before: np.ndarray,
    after: np.ndarray,
    traits: np.ndarray,
    intercept: bool,
    fits: np.ndarray,
    shares: np.ndarray,
    positions: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Write each job's least share of the squares that two fits leave, and where the second starts.

    The share is infinite if no cut is allowed. The states of the series' rows `before` and `after` each job
    are left out if every piece is a whole series. `traits` has a table for each response.
    """
    responses, columns, _ = traits.shape
    weighted = table[0, KIND] != ABSENT
    work = breaks_workspace(scratch, columns, longest)
    tile, lanes, rows = work.tile, work.jobs, order_in(order)
    prepare_tile(tile, columns)
    start_tile(work.spare, columns)
    for first in range(jobs[0], jobs[1], LANES):
        used = min(LANES, jobs[1] - first)
        started = used if len(before) else 0
        length = take_jobs(lanes, span(pieces), responses, first, used)
        note_traits(work.factor, columns, lanes, span(traits))
        for field in range(len(fits)):
            work.fits[field] = gather_lanes(span(fits) + field * fits.shape[1], integers(lanes + FIT))

        start_states(work.state, work.shifts, work.scales, columns, span(before), lanes, started)
        for done in range(0, length, STEPS):
            steps = min(STEPS, length - done)
            load_steps(tile, work.spare, span(table), columns - 2, rows, lanes, done, steps, weighted)
            _forwards(work, done, steps, columns, intercept, weighted)
        start_states(work.state, work.shifts, work.scales, columns, span(after), lanes, started)
        for done in range((length - 1) // STEPS * STEPS, -1, -STEPS):
            steps = min(STEPS, length - done)
            if done + steps < length:  # the last tile is still at hand
                load_steps(tile, work.spare, span(table), columns - 2, rows, lanes, done, steps, weighted)
            _backwards(work, done, steps, columns, intercept, weighted)

        least, place = _first_least(work.shares, length)
        for index in range(used):
            job = integers(lanes + JOB)[index]
            shares[job] = lane(least, index)
            positions[job] = int(lane(lanes[START] + place, index))
