"""The mergeable state of a fit.

Column 0 is the intercept's ones, then come the predictors, and the response is last. A state holds

    count, sum of log weights, then for each column j:
        its lowest and highest value (column 0: of the weights)
        the weighted sums of its products with columns 0..j, in double-double

Products are of `(value - shift) * scale`. Shift and scale follow from the column's range alone, and both
steps are exact, so a state holds the same sums however its rows were split, ordered or merged.

All but the response is the head of a state, which is itself a state of one column less. The rest is its tail.

Arrays of states have one flat row a fit, and a row of zeros is an empty state. Kernels work on `LANES`
states at a time, one in each lane.
"""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, linked, reads, writes
from fastreg.kernels.simd import (
    LANES,
    Mask,
    Span,
    Vec,
    Wide,
    address,
    any_lane,
    as_bytes,
    doubles,
    lane,
    larger,
    largest,
    load_some,
    load_square,
    prefetch,
    select,
    smaller,
    smallest,
    span,
    splat,
    staged,
    store_some,
    store_square,
    total,
    transpose,
    wide_total,
    wides,
)
from fastreg.kernels.workspace import Size, workspace

COUNT, LOG_WEIGHTS = 0, 1
LOW, HIGH = 0, 1
EMPTY_HEAD = 0  # the row, in an array of heads, of all the fits that have no rows


@staged
def state_size(columns: int) -> int:
    """The number of values in a state, which is also where a further column would start."""
    return columns * (columns + 3) + 2


@staged
def tail_size(columns: int) -> int:
    return columns * 2 + 2


@staged
def extent_of(state: Span[Vec], column: int) -> Span[Vec]:
    """A column's range: its LOW and HIGH."""
    return state + state_size(column)


@staged
def products(state: Span[Vec], column: int) -> Span[Wide]:
    """A column's sums of products with each column up to itself."""
    return wides(extent_of(state, column) + 2)


@staged
def shift_of(extent: Span[Vec]) -> Vec:
    """The value nearest zero if all are within a factor of two, where subtraction is exact; else zero.

    A wider range is not shifted, and need not be: its spread is then about as large as its offset.
    """
    low, high = extent[LOW], extent[HIGH]
    positive = (high <= low * 2.0) & (low <= high)
    negative = (low >= high * 2.0) & (low <= high)
    return select(positive, low, select(negative, high, 0.0))


@staged
def shifts_exactly(shift: Vec, low: Vec, high: Vec) -> Mask:
    """Whether a range is within a factor of two of the shift."""
    half, double = shift * 0.5, shift * 2.0
    return (low >= smaller(half, double)) & (high <= larger(half, double))


@staged
def reach_of(shift: Vec, low: Vec, high: Vec) -> Vec:
    """How far a range extends from the shift; zero if it is empty."""
    return larger(larger(high - shift, shift - low), 0.0)


@staged
def scale_of(extent: Span[Vec]) -> Vec:
    """A power of two that keeps products clear of overflow and underflow; 1 for ordinary data."""
    size = larger(-extent[LOW], extent[HIGH])
    scale = splat(1.0)
    for threshold, power in ((200, 400), (600, 800)):
        scale = select(size > 2.0**threshold, 2.0**-power, scale)
        scale = select((size > 0.0) & (size < 2.0**-threshold), 2.0**power, scale)
    return scale


@inner
def copy(target: Span[Vec], source: Span[Vec], size: int) -> None:
    for slot in range(size):
        target[slot] = source[slot]


@inner
def clear(state: Span[Vec], columns: int) -> None:
    for slot in range(state_size(columns)):
        state[slot] = splat(0.0)
    mark_empty_ranges(state, columns)


@inner
def mark_empty_ranges(state: Span[Vec], columns: int) -> None:
    empty = state[COUNT] == 0.0
    for column in range(columns):
        extent = extent_of(state, column)
        extent[LOW] = select(empty, np.inf, extent[LOW])
        extent[HIGH] = select(empty, -np.inf, extent[HIGH])


@inner
def load_lanes(values: Span[Vec], size: int, table: Span[float], rows: Span[int], used: int) -> None:
    """Put the given rows of a table in the first `used` lanes, and zeros in the rest."""
    for slot in range(0, size, LANES):
        for index in range(LANES):
            if index < used:
                prefetch(address(table) + 8 * ((rows[index] + LANES) * size + slot))  # likely to come next
        if used == LANES <= size:  # the last square overlaps the one before, since masks are slow
            first = min(slot, size - LANES)
            load_square(values + first, 1, as_bytes(table + first), rows, 8 * size, 8, LANES)
            continue
        for index in range(LANES):
            values[slot + index] = splat(0.0)
            if index < used:
                values[slot + index] = load_some(table + (rows[index] * size + slot), size - slot)
        transpose(values + slot)


@linked
def load_states(state: Span[Vec], columns: int, states: Span[float], rows: Span[int], used: int) -> None:
    """Put the given rows of an array of states in the first `used` lanes, and empty states in the rest."""
    if not used:
        clear(state, columns)
        return
    load_lanes(state, state_size(columns), states, rows, used)
    mark_empty_ranges(state, columns)


@inner
def store_lanes(values: Span[Vec], size: int, table: Span[float], rows: Span[int], used: int) -> None:
    """Write each of the first `used` lanes to its row of a table. This may scramble `values`."""
    for slot in range(0, size, LANES):
        if used == LANES <= size:
            first = min(slot, size - LANES)
            store_square(table + first, rows, size, values + first)
            continue
        transpose(values + slot)
        for index in range(used):
            store_some(table + (rows[index] * size + slot), values[slot + index], size - slot)


@inner
def expect_rows(table: Span[float], size: int, row: int) -> None:
    """Fetch ahead the rows of a table that the lanes will take soon after those from `row` on."""
    for slot in range(0, LANES * size, 8):
        prefetch(address(table) + 8 * ((row + 2 * LANES) * size + slot))


@linked
def add_offset(state: Span[Vec], columns: int, column: int, offset: Vec) -> None:
    """Change the sums to what they would be had `offset` been added to every value of a column."""
    own = products(state, column)
    before = own[0]
    for other in range(column):
        own[other] += products(state, other)[0] * offset
    own[column] += (before + own[0]) * offset
    for other in range(column + 1, columns):
        theirs = products(state, other)
        theirs[column] += theirs[0] * offset


@inner
def _rescale(state: Span[Vec], columns: int, column: int, ratio: Vec) -> None:
    for first in range(columns):
        for second in range(first + 1):
            if column == 0 or first == column:  # column 0 has the weights' scale, and every sum has a weight
                products(state, first)[second] *= ratio
            if column > 0 and second == column:
                products(state, first)[second] *= ratio


@linked
def widen(state: Span[Vec], columns: int, column: int, low: Vec, high: Vec) -> None:
    """Extend a column's range, and move its sums to the shift and scale of the new range."""
    extent = extent_of(state, column)
    if not any_lane((low < extent[LOW]) | (high > extent[HIGH])):
        return
    old_shift, old_scale = shift_of(extent), scale_of(extent)
    extent[LOW], extent[HIGH] = smaller(low, extent[LOW]), larger(high, extent[HIGH])
    scale = scale_of(extent)
    if any_lane(scale != old_scale):
        _rescale(state, columns, column, scale / old_scale)
    offset = select(state[COUNT] > 0.0, (old_shift - shift_of(extent)) * scale, 0.0)
    if column > 0 and any_lane(offset != 0.0):
        add_offset(state, columns, column, offset)


@inner
def merge(state: Span[Vec], other: Span[Vec], columns: int) -> None:
    """Add `other` to `state`, lane by lane."""
    for column in range(columns):
        widen(state, columns, column, extent_of(other, column)[LOW], extent_of(other, column)[HIGH])
        widen(other, columns, column, extent_of(state, column)[LOW], extent_of(state, column)[HIGH])
    state[COUNT] += other[COUNT]
    state[LOG_WEIGHTS] += other[LOG_WEIGHTS]
    for column in range(columns):
        for index in range(column + 1):
            products(state, column)[index] += products(other, column)[index]


@linked
def merge_lanes(state: Span[Vec], columns: int, merged: Span[float]) -> None:
    """Merge the lanes with each other, into every lane and into one row of an array of states."""
    for column in range(columns):
        extent = extent_of(state, column)
        widen(state, columns, column, smallest(extent[LOW]), largest(extent[HIGH]))
    state[COUNT], state[LOG_WEIGHTS] = total(state[COUNT]), total(state[LOG_WEIGHTS])
    merged[COUNT], merged[LOG_WEIGHTS] = lane(state[COUNT], 0), lane(state[LOG_WEIGHTS], 0)
    for column in range(columns):  # each is copied while it is in the cache
        sums = products(state, column)
        for index in range(column + 1):
            sums[index] = wide_total(sums[index])
        for slot in range(state_size(column), state_size(column + 1)):
            merged[slot] = doubles(state + slot)[0]


@staged
def padded_size(columns: int) -> int:
    """Room for a state in lanes, which are filled a square at a time."""
    return state_size(columns) + LANES


@inner
def _distinct_run(targets: Span[int], most: int) -> int:
    """How many of the first targets differ from each other."""
    for count in range(1, most):
        for earlier in range(count):
            if targets[earlier] == targets[count]:
                return count
    return most


@workspace
def merge_workspace(columns: int) -> dict[str, Size]:
    return {"state": padded_size(columns), "other": padded_size(columns)}


@entry(writes("float64", 2), reads("int64"), reads("float64", 2), reads("int64"), INT, writes("float64"))
def merge_states(
    states: np.ndarray,
    targets: np.ndarray,
    others: np.ndarray,
    sources: np.ndarray,
    columns: int,
    scratch: np.ndarray,
) -> None:
    """Add `others[sources[i]]` to `states[targets[i]]`, in order."""
    work = merge_workspace(scratch, columns)
    state, other = work.state, work.other
    first = 0
    while first < len(targets):
        used = _distinct_run(span(targets) + first, min(LANES, len(targets) - first))
        load_states(state, columns, span(states), span(targets) + first, used)
        load_states(other, columns, span(others), span(sources) + first, used)
        merge(state, other, columns)
        store_lanes(state, state_size(columns), span(states), span(targets) + first, used)
        first += used
