"""Taking the strips of some responses through a segment's panels. `work` is a `responses_workspace`."""

from fastreg.kernels.jit import inner
from fastreg.kernels.load.columns import ABSENT, KIND, PARAMETER, TICKS, column_of
from fastreg.kernels.load.reading import SCATTERED
from fastreg.kernels.load.strips import columns_of_strip, expect_strips, locate_strip, scan_strip
from fastreg.kernels.load.tile import BOUND, COLUMN, MAX_STEPS, listed_rows, steps_for
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    address,
    any_lane,
    as_bytes,
    bits,
    integers,
    lane,
    lane_bits,
    lane_numbers,
    larger,
    whole_numbers,
)
from fastreg.kernels.sums.extremes import lanes_ending_at_listed
from fastreg.kernels.sums.panel import load_panel
from fastreg.kernels.sums.state import HIGH, LOW, expect_rows, store_lanes, tail_size
from fastreg.kernels.sums.tails import HAS_GAPS, NOTES, SUMMED_FROM, add_strip, noted_tail_size, start_tail
from fastreg.kernels.workspace import Parts

# A job is the table of columns, the number of terms, the order, and the segment's start and end.
Job = tuple[Span[int], int, Span[int], int, int]
# A run is the responses' table as `start_reader` takes it, their number, and whether they lie side by side.
Run = tuple[Span[int], int, bool]


@inner
def tail_of(work: Parts, terms: int, strip: int) -> Span[Vec]:
    return work.tails + (strip * noted_tail_size(terms + 1) + NOTES)


@inner
def present_in(work: Parts, strips: int, strip: int, done: int) -> Span:
    """The flags of the panel that starts `done` positions into its segment."""
    return as_bytes(work.present) + (done * strips + strip * MAX_STEPS)


@inner
def _add_in_turn(
    work: Parts, job: Job, run: Run, strip: int, tail: Span[Vec], present: Span, first: int, steps: int,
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
    has_next = (strip + 2) * LANES <= count if by_rows else (strip + 1) * LANES < count  # a copy is whole
    following = (as_bytes(work.panel + BOUND), rows, 0, 8, LANES)  # any readable vector stands in
    if has_next:
        following = locate_strip(work.reader, sources, count, by_rows, strip + 1, start, rows, steps)
    next_strip, next_row = (strip + 1, first) if (strip + 1) * LANES < count else (0, first + MAX_STEPS)
    upcoming = expect_strips(work.reader, sources, count, by_rows, next_strip, next_row, steps)
    add_strip(tail, work.panel, terms, table[KIND] != ABSENT, following, upcoming, present, first, steps)
    return has_next


@inner
def add_short(work: Parts, job: Job, run: Run, tails: Span[float], listed: Span[int]) -> tuple[int, bool]:
    """Finish the strips of a segment that has one panel, one by one while they are whole and complete.

    Returns how many those are, and whether a range ends at a listed value.
    """
    table, terms, order, start, end = job
    sources, count, by_rows = run
    steps = load_panel(work.panel, work.head, table, terms, order, start, end - start)
    tail = tail_of(work, terms, 0)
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
        if any_lane(tail[HAS_GAPS] > 0.0) or lanes_of_times(work, run, strip, tail):
            return strip, found
        found |= lanes_ending_at_listed(tail, listed) != 0
        store_lanes(tail, size, tails + strip * LANES * size, integers(work.rows), LANES)
    return strips, found


@inner
def sum_tails(work: Parts, job: Job, run: Run, first_strip: int) -> None:
    table, terms, order, start, end = job
    strips = steps_for(run[1])
    for strip in range(first_strip, strips):
        start_tail(tail_of(work, terms, strip), terms + 1)
    for is_repeat in range(2):
        lacking = 0
        for first in range(start, end, MAX_STEPS):
            steps = load_panel(work.panel, work.head, table, terms, order, first, min(MAX_STEPS, end - first))
            is_scanned = False
            for strip in range(first_strip, strips if steps else 0):
                tail = tail_of(work, terms, strip)
                if is_repeat and first >= lane(tail[SUMMED_FROM], 0):
                    is_scanned = False
                    continue
                present = present_in(work, strips, strip, first - start)
                is_scanned = _add_in_turn(work, job, run, strip, tail, present, first, steps, is_scanned)
                lacking = max(lacking, int(lane(tail[SUMMED_FROM], 0)))
        end = lacking


@inner
def lanes_of_times(work: Parts, run: Run, strip: int, tail: Span[Vec]) -> int:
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
