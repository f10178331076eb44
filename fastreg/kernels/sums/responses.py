"""Heads and tails for many responses that share their predictors, one response in each lane.

The predictors of a segment are summed once, into the head that its complete responses share. A response with
gaps gets a head of its own. Where that could cost digits, it is summed alone, as a single response would be.
"""

import numpy as np

from fastreg.kernels.jit import BOOL, INT, entry, inner, reads, writes
from fastreg.kernels.load.columns import ABSENT, FIELDS, KIND, RANGE, column_of
from fastreg.kernels.load.reading import order_in
from fastreg.kernels.load.strips import READER_SIZE, columns_of_strip, list_columns, start_reader
from fastreg.kernels.load.tile import BOUND, COLUMN, MAX_STEPS, read_digest, start_tile, steps_for, tile_size
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    any_lane,
    bits,
    bits_set,
    doubles,
    integers,
    lane_bits,
    lane_numbers,
    larger,
    span,
    splat,
    whole_numbers,
)
from fastreg.kernels.sums.extremes import has_listed_extreme, lanes_ending_at_listed
from fastreg.kernels.sums.own_heads import (
    TABLE_ROWS,
    add_own_rows,
    packed_size,
    rows_to_visit,
    tabulate,
    unpack,
    varies_too_little,
)
from fastreg.kernels.sums.panel import load_panel
from fastreg.kernels.sums.segments import NOT_PACKED, add_long
from fastreg.kernels.sums.state import (
    EMPTY_HEAD,
    HIGH,
    LOW,
    add_offset,
    clear,
    copy,
    expect_rows,
    mark_empty_ranges,
    merge_lanes,
    padded_size,
    shift_of,
    state_size,
    store_lanes,
    tail_size,
)
from fastreg.kernels.sums.strip_passes import Job, add_short, lanes_of_times, present_in, sum_tails, tail_of
from fastreg.kernels.sums.tails import HAS_GAPS, SCALE, SHIFT, noted_tail_size
from fastreg.kernels.workspace import Parts, Size, workspace

_STRIPS_A_TABLE = 16  # that take their own heads from one table of products
_FEWEST_SHORT_STRIPS = 2  # for `add_short`, whose panel is loaded again for any that it leaves


@workspace
def responses_workspace(terms: int, responses: int, panels: int, packed: int) -> dict[str, Size]:
    """`panels` is the most in a segment. `packed` is `packed_size`, or 0 to sum gappy responses alone."""
    return {
        "panel": tile_size(terms + 1),
        "columns": steps_for((terms + 1) * FIELDS),
        "first": steps_for(FIELDS),  # of evenly spaced responses
        "reader": READER_SIZE,
        "head": padded_size(terms + 1),
        "state": padded_size(terms + 1),
        "merged": steps_for(state_size(terms + 1)),
        "rows": 1,
        "norms": terms,  # the largest of any panel
        "tails": noted_tail_size(terms + 1) * steps_for(responses),
        "present": panels * steps_for(responses) * steps_for(MAX_STEPS // 8),
        "squares": packed * LANES,
        "table": packed * TABLE_ROWS,
        "own": packed * (_STRIPS_A_TABLE * LANES),
    }


@inner
def _needed_rows(
    work: Parts, terms: int, strips: int, first_strip: int, end_strip: int, done: int, used: int
) -> tuple[int, int]:
    """Flags for the rows of a panel that any of some strips' responses visits, or for all if most are."""
    early = late = 0
    for strip in range(first_strip, end_strip):
        has_gaps = doubles(tail_of(work, terms, strip) + HAS_GAPS)
        for index in range(LANES):
            if has_gaps[index]:
                own_early, own_late, _ = rows_to_visit(present_in(work, strips, strip, done), index, used)
                early |= own_early
                late |= own_late
        if 4 * (bits_set(early) + bits_set(late)) > 3 * used:
            return -1, -1
    return early, late


@inner
def _sum_own_heads(work: Parts, job: Job, strips: int, first_strip: int, end_strip: int) -> None:
    """Find the packed sums of some strips' responses that have gaps."""
    table, terms, order, start, end = job
    size = packed_size(terms)
    for slot in range((end_strip - first_strip) * LANES * size):
        work.own[slot] = splat(0.0)
    for index in range(terms):
        work.norms[index] = splat(0.0)
    for first in range(start, end, MAX_STEPS):
        used = load_panel(work.panel, work.head, table, terms, order, first, min(MAX_STEPS, end - first))
        if not used:
            continue
        needed = _needed_rows(work, terms, strips, first_strip, end_strip, first - start, used)
        tabulate(work.table, work.squares, work.panel, work.head, terms, used, table[KIND] != ABSENT, *needed)
        for index in range(terms):
            work.norms[index] = larger(work.panel[index * COLUMN + BOUND], work.norms[index])
        for strip in range(first_strip, end_strip):
            has_gaps = doubles(tail_of(work, terms, strip) + HAS_GAPS)
            present = present_in(work, strips, strip, first - start)
            for index in range(LANES):
                if has_gaps[index]:
                    sums = work.own + ((strip - first_strip) * LANES + index) * size
                    add_own_rows(sums, work.table, size, present, index, used)


@inner
def _store_tail(
    work: Parts, state: Span[Vec], terms: int, tail: Span[Vec], tails: Span[float], fit: int, width: int
) -> None:
    """Move a tail to the shift of its whole range, given the head in `state`, and write it out."""
    size = tail_size(terms + 1)
    offset = (tail[SHIFT] - shift_of(tail)) * tail[SCALE]
    if any_lane(offset != 0.0):
        copy(state + state_size(terms), tail, size)
        add_offset(state, terms + 1, terms, offset)
        tail = state + state_size(terms)
    expect_rows(tails, size, fit)
    bits(work.rows)[0] = whole_numbers(lane_numbers() + fit)
    store_lanes(tail, size, tails, integers(work.rows), width)


@inner
def _sum_alone(work: Parts, job: Job, source: Span[int], head: Span[float], tail: Span[float]) -> None:
    table, terms, order, start, end = job
    list_columns(column_of(table, terms), source, 0, 0, 1)
    merged = doubles(work.merged)
    clear(work.state, terms + 1)
    add_long(work.state, work.panel, table, terms - 1, 0, order, start, end, NOT_PACKED)
    merge_lanes(work.state, terms + 1, merged)
    for slot in range(state_size(terms)):
        head[slot] = merged[slot]
    for slot in range(tail_size(terms + 1)):
        tail[slot] = merged[state_size(terms) + slot]


@entry(
    reads("int64", 2), INT, INT, RANGE, RANGE, reads("int64"), reads("int64"), reads("int64"), BOOL, RANGE,
    reads("int64"), writes("float64", 2), writes("float64", 2), writes("int64", 2), writes("float64", 2),
    writes("float64"),
)  # fmt: skip
def add_responses(
    table: np.ndarray,
    spacing: int,
    terms: int,
    responses: tuple[int, int],
    segments: tuple[int, int],
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    has_heads: bool,
    room: tuple[int, int],
    listed: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    head_of: np.ndarray,
    own_heads: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, bool, int]:
    """Write the tails of some responses in some segments and, unless it `has_heads`, each segment's head.

    Unless `spacing` is 0, the table has only the first response, and the others follow so many bytes apart.
    A segment's head is the row after its number. A fit with row `i` of `own_heads` gets `~i` in `head_of`.
    `room` has the workspace's last two dimensions. Returns what `add_segments` does, and how many own heads
    there are. If `own_heads` has no more rows than that, the call must be repeated with more.
    """
    count = responses[1] - responses[0]
    strips = steps_for(count)
    head_size = state_size(terms)
    work = responses_workspace(scratch, terms, count, room[0], room[1])
    rows = integers(work.rows)
    described = integers(work.columns)
    list_columns(described, span(table), 0, 0, terms)
    sources = column_of(span(table), terms + responses[0])
    if spacing:
        sources = integers(work.first)
        list_columns(sources, column_of(span(table), terms), spacing, responses[0], 1)
    start_tile(work.panel, terms + 1)
    longest = 0
    for segment in range(segments[0], segments[1]):
        longest = max(longest, ends[segment] - starts[segment])
    by_rows = count > 0 and start_reader(work.reader, sources, count, longest, spacing)
    run = (sources, count, by_rows)
    found = False
    owned = 0
    for segment in range(segments[0], segments[1]):
        start, end = starts[segment], ends[segment]
        job = (described, terms, order_in(order), start, end)
        head = span(heads) + (segment + 1) * head_size
        if has_heads:
            for slot in range(head_size):
                work.head[slot] = splat(head[slot])
            mark_empty_ranges(work.head, terms)
        else:  # the last predictor stands in for a response
            clear(work.head, terms)
            add_long(work.head, work.panel, described, terms - 2, 0, order_in(order), start, end, NOT_PACKED)
            merge_lanes(work.head, terms, head)
            found |= has_listed_extreme(work.head, terms, span(listed))
        first_fit = segment * head_of.shape[1] + responses[0]
        finished = 0
        if 0 < end - start <= MAX_STEPS and count >= _FEWEST_SHORT_STRIPS * LANES:
            own_tails = span(tails) + first_fit * tail_size(terms + 1)
            finished, has_listed = add_short(work, job, run, own_tails, span(listed))
            found |= has_listed
            for fit in range(first_fit, first_fit + finished * LANES):
                span(head_of)[fit] = segment + 1
        if finished < strips:
            sum_tails(work, job, run, finished)
        first_strip = end_strip = 0  # those whose own sums are at hand
        for strip in range(finished, strips):
            tail = tail_of(work, terms, strip)
            fit = first_fit + strip * LANES
            width = min(LANES, count - strip * LANES)
            in_use = (1 << width) - 1
            alone = lanes_of_times(work, run, strip, tail)
            with_rows = lane_bits(tail[LOW] <= tail[HIGH]) & in_use | alone
            with_own = lane_bits(tail[HAS_GAPS] > 0.0) & with_rows | alone
            found |= lanes_ending_at_listed(tail, span(listed)) & with_rows & ~alone != 0
            state = work.head
            if with_own and room[1]:
                if strip >= end_strip:
                    first_strip, end_strip = strip, min(strip + _STRIPS_A_TABLE, strips)
                    _sum_own_heads(work, job, strips, first_strip, end_strip)
                state = work.state
                copy(state, work.head, head_size)
                sums = work.own + (strip - first_strip) * LANES * room[1]
                unpack(state, terms, sums, work.squares, tail[HAS_GAPS])
                alone |= lane_bits(varies_too_little(state, terms, work.norms)) & with_own
            else:
                alone = with_own
            _store_tail(work, state, terms, tail, span(tails), fit, width)
            spare = len(own_heads) - 1
            for index in range(width):
                rows[index] = spare
                span(head_of)[fit + index] = segment + 1 if with_rows >> index & 1 else EMPTY_HEAD
                if with_own >> index & 1:
                    rows[index] = min(owned, spare)
                    span(head_of)[fit + index] = ~owned
                    owned += 1
            if with_own & ~alone:
                store_lanes(state, head_size, span(own_heads), rows, width)
            for index in range(width if alone and owned <= spare else 0):
                if alone >> index & 1:
                    own_tail = span(tails) + (fit + index) * tail_size(terms + 1)
                    source = column_of(columns_of_strip(work.reader, sources, strip), index)
                    _sum_alone(work, job, source, span(own_heads) + rows[index] * head_size, own_tail)
                    found |= has_listed_extreme(work.state, terms + 1, span(listed))
    return read_digest(work.panel, terms + 1), found, owned
