"""Writing what the lanes have found to the windows that end at their rows."""

from fastreg.kernels.jit import inlined
from fastreg.kernels.load.tile import STEPS, listed_rows
from fastreg.kernels.series.lanes import LENGTH, RESPONSE, START
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    address,
    bits_set,
    doubles,
    lane_bits,
    lowest_bit,
    prefetch,
    store_some,
    transpose,
)
from fastreg.kernels.solve.estimates import STATUS
from fastreg.kernels.sums.state import COUNT, store_lanes

# The results, their width, the counts of rows and the number of responses. Then `firsts`, `targets`, and
# whether there are those: the windows from `firsts[i]` to `firsts[i + 1]` end at position `i`.
# Without them, each row has a window of its own.
Output = tuple[Span[float], int, Span[int], int, Span[int], Span[int], bool]

_AHEAD = 4  # steps


@inlined
def lanes_to_write(output: Output, tile: Span[Vec], jobs: Span[Vec], place: int) -> int:
    """As bits, the lanes whose row is the last of a window."""
    results, width, counts, responses, firsts, _, is_listed = output
    wanted = lane_bits(jobs[LENGTH] > place)
    later = place % STEPS + _AHEAD
    if is_listed:
        for index in range(LANES):
            position = int(doubles(jobs + START)[index]) + place
            if wanted >> index & 1 and firsts[position] == firsts[position + 1]:
                wanted ^= 1 << index
    elif later < STEPS:  # the lanes write to more places than the processor follows by itself
        for index in range(LANES):
            fit = _fit_of(listed_rows(tile)[later * LANES + index], responses, jobs, index)
            prefetch(address(counts) + 8 * fit)
            for slot in range(0, width, 8):
                prefetch(address(results) + 8 * (fit * width + slot))
    return wanted


@inlined
def _fit_of(window: int, responses: int, jobs: Span[Vec], index: int) -> int:
    return window * responses + int(doubles(jobs + RESPONSE)[index])


@inlined
def write_lanes(
    output: Output,
    values: Span[Vec],
    state: Span[Vec],
    tile: Span[Vec],
    jobs: Span[Vec],
    place: int,
    wanted: int,
) -> int:
    """Returns how many of the rows written are flagged, if they are estimates. This scrambles `values`."""
    results, width, counts, responses, firsts, targets, is_listed = output
    is_flagged = lane_bits(values[STATUS] > 0.0)
    flagged = 0
    if not is_listed and wanted == (1 << LANES) - 1:
        rows = listed_rows(tile) + place % STEPS * LANES
        for index in range(LANES):
            rows[index] = _fit_of(rows[index], responses, jobs, index)
            counts[rows[index]] = int(doubles(state + COUNT)[index])
        store_lanes(values, width, results, rows, LANES)
        return bits_set(is_flagged)
    for slot in range(0, width, LANES):
        transpose(values + slot)
    while wanted:
        index = lowest_bit(wanted)
        wanted &= wanted - 1
        start = listed_rows(tile)[place % STEPS * LANES + index]
        end = start + 1
        if is_listed:
            position = int(doubles(jobs + START)[index]) + place
            start, end = firsts[position], firsts[position + 1]
        for window in range(start, end):
            fit = _fit_of(targets[window] if is_listed else window, responses, jobs, index)
            for slot in range(0, width, LANES):
                store_some(results + (fit * width + slot), values[slot + index], width - slot)
            counts[fit] = int(doubles(state + COUNT)[index])
            flagged += is_flagged >> index & 1
    return flagged
