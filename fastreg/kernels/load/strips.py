"""Reading a strip: some rows of `LANES` responses, one response in each lane."""

from collections.abc import Iterator

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.columns import (
    ADDRESS,
    FIELDS,
    KIND,
    ROWS,
    STRIDE,
    TICKS,
    adjacent_columns,
    column_of,
    gather,
    item_size,
    memory_of,
)
from fastreg.kernels.load.reading import SCATTERED
from fastreg.kernels.load.tile import MAX_STEPS, steps_for
from fastreg.kernels.simd import (
    LANES,
    Int,
    Span,
    Variable,
    Vec,
    any_lane,
    as_bytes,
    bytes_at,
    doubles,
    integers,
    lane_numbers,
    leading,
    load_floats,
    load_some,
    repeat,
    select,
    splat,
    staged,
    store_some,
    when,
    widen_ticks,
)
from fastreg.kernels.simd.span import transposed

# The vector of step i lies at `memory + rows[i] * stride`. These are the memory, the rows, the stride, the
# size of an item, and how many lanes have one.
Strip = tuple[Span, Span[int], int, int, int]

# Rows of a row-major matrix are fetched ahead for so many strips at once, as memory is faster in long runs.
_BAND = 4
_STRIPS_AHEAD = 2  # of responses that do not lie side by side
LOADS = (8, load_some), (4, load_floats)  # for each size of item

# A reader holds a copy of a strip, the size of its bands, the numbers of the steps, and offsets to fetch.
_OWN_BAND = MAX_STEPS
_NUMBERS = _OWN_BAND + 1
_OFFSETS = _NUMBERS + MAX_STEPS // LANES
READER_SIZE = _OFFSETS + _BAND * MAX_STEPS // LANES


@inner
def list_columns(target: Span[int], table: Span[int], step: int, first: int, count: int) -> None:
    """Copy some rows of a table, or with a `step` describe columns that follow its first so far apart."""
    for index in range(count):
        source = column_of(table, 0 if step else first + index)
        own = column_of(target, index)
        for field in range(0, FIELDS, LANES):
            store_some(own + field, load_some(source + field, FIELDS - field), FIELDS - field)
        own[ADDRESS] = source[ADDRESS] + (first + index) * step


@inner
def _band_of(count: int) -> int:
    """Bands of about equal size, so that the last does not leave much of the next unfetched."""
    strips = steps_for(count)
    bands = (strips + _BAND - 1) // _BAND
    return (strips + bands - 1) // bands


@linked
def start_reader(reader: Span[Vec], sources: Span[int], count: int, most_rows: int, is_even: bool) -> bool:
    """Prepare to read `count` responses, perhaps evenly spaced. Returns whether they all lie side by side."""
    checked = min(count, 2) if is_even else count
    by_rows = adjacent_columns(sources, checked) == checked
    steps = min(most_rows, MAX_STEPS)
    for step in range(steps):
        integers(reader + _NUMBERS)[step] = step
    band = _band_of(count)
    integers(reader + _OWN_BAND)[0] = band
    stride = sources[STRIDE]
    spacing = LANES * item_size(sources)
    for row in range(steps):
        for strip in range(band):
            integers(reader + _OFFSETS)[row * band + strip] = row * stride + strip * spacing
    return by_rows


@staged
def _store_multiples(target: Span[int], start: int, spacing: int) -> None:
    for index in range(LANES):
        target[index] = start + spacing * index


@inner
def expect_strips(
    reader: Span[Vec], sources: Span[int], count: int, by_rows: bool, strip: int, row: int, steps: int
) -> tuple[int, Span[int]]:
    """An address and an offset for each step, to fetch while a strip is worked on. `row` is the tile's first.

    Each address is near the end of a vector, whose start was fetched with the one before.
    """
    offsets = integers(reader + _OFFSETS)
    strips = steps_for(count)
    band = integers(reader + _OWN_BAND)[0]
    place = strip % band
    later = strip - place + band if by_rows else strip + _STRIPS_AHEAD
    if later >= strips:
        later = 0 if by_rows else later % strips
        row += MAX_STEPS
    if by_rows:
        start = sources[ADDRESS] + row * sources[STRIDE] + ((later + 1) * LANES - 1) * item_size(sources)
        return start, offsets + place * steps
    lines = steps_for(steps)
    for index in range(LANES):
        source = column_of(sources, min(later * LANES + index, count - 1))
        stride = source[STRIDE]
        start = source[ADDRESS] + (row + LANES - 1) * stride
        own = offsets + index * lines
        for line in range(0, lines, LANES):  # what runs over is replaced by the next column's
            _store_multiples(own + line, start + line * LANES * stride, LANES * stride)
    return 0, offsets


@inner
def locate_strip(
    reader: Span[Vec], source: Span[int], width: int, by_rows: bool, start: int, rows: Span[int], steps: int
) -> Strip:
    """Find the listed rows of some responses: in the input if possible, else in the reader's copy.

    Unless `start` is SCATTERED, the rows ascend and lie within `MAX_STEPS` of it.
    """
    if by_rows or adjacent_columns(source, width) == LANES:
        return memory_of(source, width), rows, source[STRIDE], item_size(source), width
    if _copy_as_floats(reader, source, width, start, rows, steps):
        return as_bytes(reader + -start), rows, 8 * LANES, 8, width
    return as_bytes(reader), integers(reader + _NUMBERS), 8 * LANES, 8, width


@inner
def _round_ticks(copy: Span[Vec], source: Span[int], width: int, steps: int) -> None:
    """Turn the lanes of int64 into float64. That is exact only for plain integers below 2**53."""
    is_ticks = lane_numbers() < 0.0
    for index in range(width):
        if column_of(source, index)[KIND] == TICKS:
            is_ticks = is_ticks | (lane_numbers() == float(index))
    for step in range(steps if any_lane(is_ticks) else 0):
        copy[step] = select(is_ticks, leading(widen_ticks(copy[step])), copy[step])


@staged
def _transpose_runs(copy: Span[Vec], source: Span[int], width: int, start: int, count: int) -> None:
    """Copy consecutive rows of contiguous columns, a square at a time."""
    columns = [source + Int(Int.of(width + -1)).at_most(index) * FIELDS for index in range(LANES)]
    sizes = [Int(column[STRIDE]) for column in columns]
    runs: list[Span] = [
        Span(bytes_at(Int(column[ADDRESS]), 0, Int(column[ROWS]) * size)) + size * start
        for column, size in zip(columns, sizes, strict=True)
    ]
    with repeat(steps_for(count)) as square:
        first = square * LANES
        loaded = [Variable(splat(0.0)) for _ in runs]
        for values, run, size in zip(loaded, runs, sizes, strict=True):
            for own_size, load in LOADS:
                with when(size, "==", own_size):
                    values.set(load(run + first * own_size, first * -1 + count))
        for index, row in enumerate(transposed([values.get().ir for values in loaded])):
            copy[first + index] = row


@inner
def copy_separate(
    copy: Span[Vec], source: Span[int], width: int, start: int, rows: Span[int], steps: int
) -> bool:
    """Copy all rows from `start` to the last one listed and return true, or else copy those listed.

    The last column fills any further lanes. Ticks keep their bits.
    """
    contiguous = start != SCATTERED
    for index in range(width):
        response = column_of(source, index)
        contiguous &= response[STRIDE] == item_size(response)
    if not contiguous:
        for index in range(LANES):
            gather(column_of(source, min(index, width - 1)), rows, steps, doubles(copy) + index, LANES)
        return False
    _transpose_runs(copy, source, width, start, rows[steps - 1] + 1 - start)
    return True


@linked
def _copy_as_floats(
    copy: Span[Vec], source: Span[int], width: int, start: int, rows: Span[int], steps: int
) -> bool:
    is_run = copy_separate(copy, source, width, start, rows, steps)
    _round_ticks(copy, source, width, rows[steps - 1] + 1 - start if is_run else steps)
    return is_run


def strip_steps(
    memory: Span, rows: Span[int], stride: int, size: int, width: int, steps: int
) -> Iterator[tuple[Int, Vec]]:
    """A staged loop over a `Strip`'s steps and vectors. Its body is emitted once for each size of item."""
    for own_size, load in LOADS:
        with when(size, "==", own_size), repeat(steps) as step:
            yield step, load(memory + Int(rows[step]) * stride, width)
