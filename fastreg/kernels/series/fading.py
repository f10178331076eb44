"""A fit after every row, with weights that halve with age. Each narrow width has its own kernel.

A fit's weights are scaled to add up to its effective number of rows, and that number stands for its count.
Its errors then follow as any fit's do.
"""

from functools import cache

import numpy as np

from fastreg.kernels.jit import BOOL, Entry, inlined, inner, linked, reads, writes
from fastreg.kernels.load.columns import ABSENT, KIND, RANGE
from fastreg.kernels.load.reading import order_in
from fastreg.kernels.load.tile import COLUMN, STEPS, WEIGHTS, listed_rows, start_tile, tile_size
from fastreg.kernels.series.ages import scale_weights
from fastreg.kernels.series.lanes import (
    JOB,
    LANE_NOTES,
    LENGTH,
    RESPONSE,
    START,
    add_row,
    load_steps,
    note_traits,
    prepare_tile,
    start_states,
    take_jobs,
)
from fastreg.kernels.simd import (
    LANES,
    Mask,
    Span,
    Vec,
    any_lane,
    doubles,
    gather_lanes,
    integers,
    lane_bits,
    larger,
    lowest_bit,
    select,
    smaller,
    span,
    splat,
    sqrt,
    store_some,
    transpose,
)
from fastreg.kernels.solve.estimates import RANK, SIGMA, STATUS, estimate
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


@inlined
def _list_sums(work: Parts, columns: int, intercept: bool, effective: Vec) -> Mask:
    """Lay the sums out for `solve_ordinary`. Returns the lanes whose shifts or scales it does not take."""
    number = 0
    is_odd = effective < 0.0
    for column in range(columns):
        is_odd |= work.scales[column] != 1.0
        if not intercept:
            is_odd |= work.shifts[column] != 0.0
        for other in range(column + 1):
            store_sum(work.sums + slot_of(number), products(work.state, column)[other])
            number += 1
    work.sums[slot_of(number)] = effective
    return is_odd


@inner
def _ending_windows(lanes: int, firsts: Span[int], jobs: Span[Vec], place: int) -> int:
    """Of some lanes, as bits, those whose row is the last of a window."""
    for index in range(LANES):
        position = int(doubles(jobs + START)[index]) + place
        if lanes >> index & 1 and firsts[position] == firsts[position + 1]:
            lanes ^= 1 << index
    return lanes


@inlined
def _store(values: Span[Vec], index: int, width: int, row: Span[float]) -> None:
    """Write one lane of some values, whose squares have been transposed."""
    for slot in range(0, width, LANES):
        store_some(row + slot, values[slot + index], width - slot)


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
        `before`, and from the `decays`, which are the sums of those weights and of their squares; both may be
        empty. `traits` has a table for each response. The windows from `firsts[i]` to `firsts[i + 1]` end at
        position `i`, and have `targets`. Without those, each row has its own.
        """
        responses = len(traits)
        columns = unrolled if unrolled else traits.shape[1]
        width = results.shape[1]
        weighted = table[0, KIND] != ABSENT
        work = fading_workspace(scratch, columns)
        tile, lanes, state, out = work.tile, work.jobs, work.state, work.out
        ages = tile + (columns - 1) * COLUMN
        prepare_tile(tile, columns + 1)
        start_tile(work.spare, columns + 1)
        flagged = 0
        for first in range(jobs[0], jobs[1], LANES):
            used = min(LANES, jobs[1] - first)
            length = take_jobs(lanes, span(pieces), responses, first, used)
            note_traits(work.factor, columns, lanes, span(traits))
            start_states(
                state, work.shifts, work.scales, columns, span(before), lanes, used if len(before) else 0
            )
            total = squares = splat(0.0)
            if len(before):
                total = gather_lanes(span(decays), integers(lanes + JOB))
                squares = gather_lanes(span(decays) + len(before), integers(lanes + JOB))
            for place in range(length):
                step = place % STEPS
                if not step:
                    steps = min(STEPS, length - place)
                    rows = order_in(order)
                    load_steps(
                        tile, work.spare, span(table), columns - 1, rows, lanes, place, steps, weighted
                    )
                decay = select(tile[step] > 0.0, ages[step], 0.0)
                total += decay
                squares += decay * decay
                weight = decay * tile[WEIGHTS + step] if weighted else decay
                add_row(state, work.shifts, work.scales, work.centred, tile, step, columns, columns, weight)

                wanted = lane_bits(lanes[LENGTH] > place)
                if len(firsts):
                    wanted = _ending_windows(wanted, span(firsts), lanes, place)
                    if not wanted:
                        continue
                scale = total / squares
                effective = smaller(larger(total * scale, 1.0), state[COUNT])
                in_doubt = effective >= 0.0
                if unrolled:
                    in_doubt = _list_sums(work, unrolled, intercept, effective)
                    in_doubt |= solve_ordinary(
                        unrolled, work.sums, work.shifts, span(coarsest), intercept, True, out
                    )
                    out[SIGMA] *= sqrt(scale)
                if lane_bits(in_doubt) & wanted:
                    faded = work.faded if solves else out
                    _fade(faded, state, work.factor, columns, intercept, effective, scale, work.general)
                    if solves:
                        estimate(faded, work.factor, columns, intercept, work.general)
                        for slot in range(width):
                            out[slot] = select(in_doubt, work.general[slot], out[slot])

                is_flagged = lane_bits(out[STATUS] > 0.0)
                for slot in range(0, width, LANES):
                    transpose(out + slot)
                while wanted:
                    index = lowest_bit(wanted)
                    wanted &= wanted - 1
                    start = listed_rows(tile)[step * LANES + index]
                    end = start + 1
                    if len(firsts):
                        position = int(doubles(lanes + START)[index]) + place
                        start, end = span(firsts)[position], span(firsts)[position + 1]
                    for window in range(start, end):
                        target = span(targets)[window] if len(firsts) else window
                        fit = target * responses + int(doubles(lanes + RESPONSE)[index])
                        _store(out, index, width, span(results) + fit * width)
                        span(counts)[fit] = int(doubles(state + COUNT)[index])
                        flagged += is_flagged >> index & 1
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
