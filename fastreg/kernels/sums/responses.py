"""Heads and tails for many responses that share their predictors, one response in each lane.

The predictors of a segment are summed once, into the head that its complete responses share. A response with
gaps gets a head of its own. Where that could cost digits, it is summed alone, as a single response would be.
"""

import numpy as np

from fastreg.kernels.jit import BOOL, INT, entry, inner, reads, writes
from fastreg.kernels.load.columns import ABSENT, FIELDS, KIND, PARAMETER, RANGE, TICKS, column_of
from fastreg.kernels.load.reading import SCATTERED, order_in
from fastreg.kernels.load.strips import (
    READER_SIZE,
    columns_of_strip,
    expect_strips,
    list_columns,
    locate_strip,
    scan_strip,
    start_reader,
)
from fastreg.kernels.load.tile import (
    BOUND,
    COLUMN,
    MAX_STEPS,
    listed_rows,
    read_digest,
    start_tile,
    steps_for,
    tile_size,
)
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    address,
    any_lane,
    as_bytes,
    bits,
    doubles,
    integers,
    lane,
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
    tabulate,
    unpack,
    varies_too_little,
)
from fastreg.kernels.sums.panel import load_panel
from fastreg.kernels.sums.segments import add_long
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
from fastreg.kernels.sums.tails import (
    HAS_GAPS,
    NOTES,
    SCALE,
    SHIFT,
    SUMMED_FROM,
    add_strip,
    noted_tail_size,
    start_tail,
)
from fastreg.kernels.workspace import Parts, Size, workspace

_STRIPS_A_TABLE = 16  # that take their own heads from one table of products
_FEWEST_SHORT_STRIPS = 2  # for `_add_short`, whose panel is loaded again for any that it leaves

# A job is the table of columns, the number of terms, the order, and the segment's start and end.
_Job = tuple[Span[int], int, Span[int], int, int]
# A run is the responses' table as `start_reader` takes it, their number, and whether they lie side by side.
_Run = tuple[Span[int], int, bool]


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
def _tail_of(work: Parts, terms: int, strip: int) -> Span[Vec]:
    return work.tails + (strip * noted_tail_size(terms + 1) + NOTES)


@inner
def _present_in(work: Parts, strips: int, strip: int, done: int) -> Span:
    """The flags of the panel that starts `done` positions into its segment."""
    return as_bytes(work.present) + (done * strips + strip * MAX_STEPS)


@inner
def _add_in_turn(
    work: Parts, job: _Job, run: _Run, strip: int, tail: Span[Vec], present: Span, first: int, steps: int,
    is_scanned: bool,
) -> bool:  # fmt: skip
    """Add a strip's rows in the panel to its tail. True if the next strip has been scanned meanwhile."""
    table, terms, order, _, _ = job
    sources, count, by_rows = run
    column = work.panel + terms * COLUMN
    rows = listed_rows(work.panel)
    start = SCATTERED if address(order) else first
    if not is_scanned:
        memory, places, stride, size, width = locate_strip(
            work.reader, sources, count, by_rows, strip, start, rows, steps
        )
        scan_strip(column, memory, places, stride, size, width, steps)
    has_next = (strip + 2) * LANES <= count
    following = (as_bytes(work.panel + BOUND), rows, 0, 8, LANES)  # any readable vector stands in
    if has_next:
        following = locate_strip(work.reader, sources, count, by_rows, strip + 1, start, rows, steps)
    next_strip, next_row = (strip + 1, first) if (strip + 1) * LANES < count else (0, first + MAX_STEPS)
    upcoming = expect_strips(work.reader, sources, count, by_rows, next_strip, next_row, steps)
    add_strip(tail, work.panel, terms, table[KIND] != ABSENT, following, upcoming, present, first, steps)
    return has_next


@inner
def _add_short(work: Parts, job: _Job, run: _Run, tails: Span[float], listed: Span[int]) -> tuple[int, bool]:
    """Finish the strips of a segment that has one panel, one by one while they are whole and complete.

    Returns how many those are, and whether a range ends at a listed value.
    """
    table, terms, order, start, end = job
    sources, count, by_rows = run
    steps = load_panel(work.panel, work.head, table, terms, order, start, end - start)
    tail = _tail_of(work, terms, 0)
    size = tail_size(terms + 1)
    strips = count // LANES if steps else 0
    bits(work.rows)[0] = whole_numbers(lane_numbers())
    found = is_scanned = False
    for strip in range(strips):
        start_tail(tail, terms + 1)
        expect_rows(tails, size, strip * LANES)
        is_scanned = _add_in_turn(
            work, job, run, strip, tail, as_bytes(work.present), start, steps, is_scanned
        )
        if any_lane(tail[HAS_GAPS] > 0.0) or _lanes_of_times(work, run, strip, tail):
            return strip, found
        found |= lanes_ending_at_listed(tail, listed) != 0
        store_lanes(tail, size, tails + strip * LANES * size, integers(work.rows), LANES)
    return strips, found


@inner
def _sum_tails(work: Parts, job: _Job, run: _Run, first_strip: int) -> None:
    table, terms, order, start, end = job
    strips = steps_for(run[1])
    for strip in range(first_strip, strips):
        start_tail(_tail_of(work, terms, strip), terms + 1)
    for is_repeat in range(2):
        lacking = 0
        for first in range(start, end, MAX_STEPS):
            steps = load_panel(work.panel, work.head, table, terms, order, first, min(MAX_STEPS, end - first))
            is_scanned = False
            for strip in range(first_strip, strips if steps else 0):
                tail = _tail_of(work, terms, strip)
                if is_repeat and first >= lane(tail[SUMMED_FROM], 0):
                    is_scanned = False
                    continue
                present = _present_in(work, strips, strip, first - start)
                is_scanned = _add_in_turn(work, job, run, strip, tail, present, first, steps, is_scanned)
                lacking = max(lacking, int(lane(tail[SUMMED_FROM], 0)))
        end = lacking


@inner
def _sum_own_heads(work: Parts, job: _Job, strips: int, first_strip: int, end_strip: int) -> None:
    """Find the packed sums of some strips' responses that have gaps."""
    table, terms, order, start, end = job
    size = packed_size(terms)
    for slot in range((end_strip - first_strip) * LANES * size):
        work.own[slot] = splat(0.0)
    for index in range(terms):
        work.norms[index] = splat(0.0)
    for first in range(start, end, MAX_STEPS):
        used = load_panel(work.panel, work.head, table, terms, order, first, min(MAX_STEPS, end - first))
        tabulate(work.table, work.squares, work.panel, work.head, terms, used, table[KIND] != ABSENT)
        for index in range(terms):
            work.norms[index] = larger(work.panel[index * COLUMN + BOUND], work.norms[index])
        for strip in range(first_strip, end_strip if used else 0):
            has_gaps = doubles(_tail_of(work, terms, strip) + HAS_GAPS)
            present = _present_in(work, strips, strip, first - start)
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
def _sum_alone(work: Parts, job: _Job, source: Span[int], head: Span[float], tail: Span[float]) -> None:
    table, terms, order, start, end = job
    list_columns(column_of(table, terms), source, 0, 0, 1)
    merged = doubles(work.merged)
    clear(work.state, terms + 1)
    add_long(work.state, work.panel, table, terms - 1, 0, order, start, end)
    merge_lanes(work.state, terms + 1, merged)
    for slot in range(state_size(terms)):
        head[slot] = merged[slot]
    for slot in range(tail_size(terms + 1)):
        tail[slot] = merged[state_size(terms) + slot]


@inner
def _lanes_of_times(work: Parts, run: _Run, strip: int, tail: Span[Vec]) -> int:
    """Times and huge integers, all of whose digits a strip cannot hold."""
    sources, count, by_rows = run
    if by_rows:
        return 0
    source = columns_of_strip(work.reader, sources, strip)
    huge = lane_bits(larger(tail[HIGH], -tail[LOW]) >= 2.0**53)
    lanes = 0
    for index in range(min(LANES, count - strip * LANES)):
        response = column_of(source, index)
        if response[KIND] == TICKS and (response[PARAMETER] != 1 or huge >> index & 1):
            lanes |= 1 << index
    return lanes


@entry(
    reads("int64", 2), INT, INT, RANGE, RANGE, reads("int64"), reads("int64"), reads("int64"), BOOL, RANGE,
    reads("int64"), writes("float64", 2), writes("float64", 2), writes("int64", 2), writes("float64", 2),
    writes("float64"),
)  # fmt: skip
def add_responses(
    table: np.ndarray,
    step: int,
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

    Unless `step` is 0, the table has only the first response, and the others follow so many bytes apart.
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
    if step:
        sources = integers(work.first)
        list_columns(sources, column_of(span(table), terms), step, responses[0], 1)
    start_tile(work.panel, terms + 1)
    by_rows = count > 0 and start_reader(work.reader, sources, count, room[0] * MAX_STEPS, step)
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
            add_long(work.head, work.panel, described, terms - 2, 0, order_in(order), start, end)
            merge_lanes(work.head, terms, head)
            found |= has_listed_extreme(work.head, terms, span(listed))
        first_fit = segment * head_of.shape[1] + responses[0]
        finished = 0
        if 0 < end - start <= MAX_STEPS and count >= _FEWEST_SHORT_STRIPS * LANES:
            own_tails = span(tails) + first_fit * tail_size(terms + 1)
            finished, has_listed = _add_short(work, job, run, own_tails, span(listed))
            found |= has_listed
            for fit in range(first_fit, first_fit + finished * LANES):
                span(head_of)[fit] = segment + 1
        if finished < strips:
            _sum_tails(work, job, run, finished)
        first_strip = end_strip = 0  # those whose own sums are at hand
        for strip in range(finished, strips):
            tail = _tail_of(work, terms, strip)
            fit = first_fit + strip * LANES
            width = min(LANES, count - strip * LANES)
            in_use = (1 << width) - 1
            alone = _lanes_of_times(work, run, strip, tail)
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
