"""A fit after every row, with weights that halve with age. Each narrow width has its own kernel.

A fit's weights are scaled to add up to its effective number of rows, and that number stands for its count.
Its errors then follow as any fit's do.
"""

from functools import cache

import numpy as np

from fastreg.kernels.jit import BOOL, Entry, inlined, linked, reads, writes
from fastreg.kernels.load.columns import ABSENT, KIND, RANGE
from fastreg.kernels.load.reading import order_in
from fastreg.kernels.load.tile import COLUMN, STEPS, WEIGHTS, start_tile, tile_size
from fastreg.kernels.series.ages import scale_weights
from fastreg.kernels.series.lanes import (
    JOB,
    LANE_NOTES,
    add_centred,
    centre_row,
    expect_steps,
    load_steps,
    note_traits,
    prepare_tile,
    start_states,
    take_jobs,
)
from fastreg.kernels.series.outputs import lanes_to_write, write_lanes
from fastreg.kernels.simd import (
    LANES,
    Mask,
    Span,
    Vec,
    any_lane,
    gather_lanes,
    integers,
    lane_bits,
    larger,
    plus_product,
    select,
    smaller,
    span,
    splat,
    sqrt,
    staged,
    tidied,
    wide,
)
from fastreg.kernels.simd.staging import known
from fastreg.kernels.solve.estimates import RANK, SCALARS, SIGMA, estimate
from fastreg.kernels.solve.factor import factor_size
from fastreg.kernels.sums.state import COUNT, copy, padded_size, products, state_size
from fastreg.kernels.windows.ordinary_fits import solve_ordinary
from fastreg.kernels.windows.running_sums import SQUARE, slot_of, squares_for, store_sum
from fastreg.kernels.workspace import Parts, Size, workspace

ANY_WIDTH = 0


@workspace
def fading_workspace(columns: int) -> dict[str, Size]:
    return {
        "tile": tile_size(columns + 1),
        "spare": tile_size(columns + 1),
        "jobs": len(LANE_NOTES),
        "state": padded_size(columns),
        "shifts": columns,
        "scales": columns,
        "centred": columns,
        "sums": squares_for(columns) * SQUARE,
        "faded": padded_size(columns),
        "factor": factor_size(columns),
        "general": padded_size(columns),
        "out": padded_size(columns),
    }


@linked
def _fade(
    faded: Span[Vec],
    state: Span[Vec],
    factor: Span[Vec],
    columns: int,
    intercept: bool,
    effective: Vec,
    scale: Vec,
    out: Span[Vec],
) -> None:
    """Copy states with their weights scaled. A count below the rank would alias terms, so none is."""
    count = effective
    if any_lane((effective < columns) & (effective > 0.0)):
        copy(faded, state, state_size(columns))
        estimate(faded, factor, columns, intercept, out)
        count = larger(out[RANK], effective)
    copy(faded, state, state_size(columns))
    scale_weights(faded, columns, scale)
    faded[COUNT] = count


@staged
def _add_unrolled(size: int, state: Span[Vec], centred: Span[Vec], listed: Span[Vec]) -> None:
    """As `add_centred`, for a constant size. It also lists the new sums as `solve_ordinary` takes them."""
    weight, *values = (centred[column] for column in range(known(size)))
    number = 0
    for column, weighted in enumerate([wide(weight), *(wide(value) * weight for value in values)]):
        sums = products(state, column)
        totals = [sums[0] + weighted]
        for other, value in enumerate(values[:column], 1):
            totals.append(tidied(plus_product(sums[other], weighted, value)))
        for other, total in enumerate(totals):
            sums[other] = total
            store_sum(listed + slot_of(number), total)
            number += 1


@inlined
def _is_odd(work: Parts, columns: int, intercept: bool) -> Mask:
    """The lanes whose shifts or scales `solve_ordinary` does not take."""
    is_odd = work.scales[0] != 1.0
    for column in range(1, columns):
        is_odd |= work.scales[column] != 1.0
        if not intercept:
            is_odd |= work.shifts[column] != 0.0
    return is_odd


@inlined
def _solve_in_doubt(
    work: Parts, columns: int, intercept: bool, effective: Vec, scale: Vec, in_doubt: Mask
) -> None:
    _fade(work.faded, work.state, work.factor, columns, intercept, effective, scale, work.general)
    estimate(work.faded, work.factor, columns, intercept, work.general)
    for slot in range(SCALARS + 2 * (columns - 2 + intercept)):
        work.out[slot] = select(in_doubt, work.general[slot], work.out[slot])


@cache
def fader_for(unrolled: int) -> Entry:
    """For so many columns, or for `ANY_WIDTH`."""

    def fade_fits(
        table: np.ndarray,
        order: np.ndarray,
        pieces: np.ndarray,
        jobs: tuple[int, int],
        before: np.ndarray,
        decays: np.ndarray,
        traits: np.ndarray,
        coarsest: np.ndarray,
        intercept: bool,
        solves: bool,
        firsts: np.ndarray,
        targets: np.ndarray,
        results: np.ndarray,
        counts: np.ndarray,
        scratch: np.ndarray,
    ) -> int:
        """Write each window's estimates, or its state, and its rows' count. Returns how many are flagged.

        The table's last predictor is the rows' weights for their age. Each job starts from its state
        `before`, and from the `decays`, which are the sums of those weights and of their squares; both may
        be empty. `traits` has a table for each response, and `coarsest` the largest of each trait.
        """
        responses = len(traits)
        columns = unrolled if unrolled else traits.shape[1]
        width = results.shape[1]
        weighted = table[0, KIND] != ABSENT
        work = fading_workspace(scratch, columns)
        tile, lanes, state, out = work.tile, work.jobs, work.state, work.out
        source, rows, limits = span(table), order_in(order), span(coarsest)
        ages = tile + (columns - 1) * COLUMN
        prepare_tile(tile, columns + 1)
        start_tile(work.spare, columns + 1)
        output = span(results), width, span(counts), responses, span(firsts), span(targets), len(firsts) > 0
        flagged = 0
        for first in range(jobs[0], jobs[1], LANES):
            used = min(LANES, jobs[1] - first)
            length = take_jobs(lanes, span(pieces), responses, first, used)
            note_traits(work.factor, columns, lanes, span(traits))
            started = used if len(before) else 0
            start_states(state, work.shifts, work.scales, columns, span(before), lanes, started)
            total = squares = splat(0.0)
            if started:
                total = gather_lanes(span(decays), integers(lanes + JOB))
                squares = gather_lanes(span(decays) + len(before), integers(lanes + JOB))
            for place in range(length):
                step = place % STEPS
                if not step:
                    steps = min(STEPS, length - place)
                    load_steps(tile, work.spare, source, columns - 1, rows, lanes, place, steps, weighted)
                expect_steps(source, columns - 1, rows, lanes, place)
                decay = select(tile[step] > 0.0, ages[step], 0.0)
                total += decay
                squares += decay * decay
                weight = decay * tile[WEIGHTS + step] if weighted else decay
                centre_row(
                    state, work.shifts, work.scales, work.centred, tile, step, columns, columns, weight
                )
                if unrolled:
                    _add_unrolled(unrolled, state, work.centred, work.sums)
                else:
                    add_centred(state, work.centred, columns)

                wanted = lanes_to_write(output, tile, lanes, place)
                if not wanted:
                    continue
                scale = total / squares
                effective = smaller(larger(total * scale, 1.0), state[COUNT])
                in_doubt = effective >= 0.0
                if unrolled:
                    work.sums[slot_of(unrolled * (unrolled + 1) // 2)] = effective
                    in_doubt = solve_ordinary(unrolled, work.sums, work.shifts, limits, intercept, True, out)
                    in_doubt |= _is_odd(work, unrolled, intercept)
                    out[SIGMA] *= sqrt(scale)
                if not solves:
                    _fade(out, state, work.factor, columns, intercept, effective, scale, work.general)
                elif lane_bits(in_doubt) & wanted:
                    _solve_in_doubt(work, columns, intercept, effective, scale, in_doubt)
                flagged += write_lanes(output, out, state, tile, lanes, place, wanted)
        return flagged

    fade_fits.__name__ += f"_{unrolled}"  # which gives each its own cache files
    rows = (
        reads("int64", 2),
        reads("int64"),
        reads("int64", 2),
        RANGE,
        reads("float64", 2),
        reads("float64", 2),
    )
    model = reads("float64", 3), reads("float64", 2), BOOL, BOOL
    windows = reads("int64"), reads("int64"), writes("float64", 2), writes("int64")
    return Entry(fade_fits, (*rows, *model, *windows, writes("float64")))
