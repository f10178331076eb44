"""Reading a strip: some rows of `LANES` responses, one response in each lane."""

from typing import cast

from fastreg.kernels.jit import inlined, inner, linked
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
    holds_floats,
    item_size,
    memory_of,
)
from fastreg.kernels.load.reading import SCATTERED
from fastreg.kernels.load.tile import HAS_NAN, MAX_STEPS, Watch, steps_for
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
    is_nan,
    lane_numbers,
    leading,
    load_floats,
    load_some,
    repeat,
    select,
    splat,
    staged,
    vecs,
    when,
    widen_ticks,
)
from fastreg.kernels.simd.span import transposed

# The vector of step i lies at `memory + rows[i] * stride`. These are the memory, the rows, the stride, the
# size of an item, and how many lanes have one.
Strip = tuple[Span, Span[int], int, int, int]

# Rows of a row-major matrix are fetched ahead for so many strips at once, as memory is faster in long runs.
_BAND = 4  # or twice as many, if they have half the rows
_STRIPS_AHEAD = 2  # of responses that do not lie side by side
LOADS = (8, load_some), (4, load_floats)  # for each size of item

# A reader holds a copy of a strip, two notes, a table of one strip's columns, the numbers of the steps, and
# offsets to fetch.
_OWN_BAND, _SPACING = MAX_STEPS, MAX_STEPS + 1
_LISTED = _SPACING + 1
_NUMBERS = _LISTED + FIELDS
_OFFSETS = _NUMBERS + MAX_STEPS // LANES
READER_SIZE = _OFFSETS + _BAND * MAX_STEPS // LANES


@inner
def list_columns(target: Span[int], table: Span[int], spacing: int, first: int, count: int) -> None:
    """Copy some rows of a table, or describe columns that follow its first with a `spacing` in bytes."""
    for index in range(count):
        source = column_of(table, 0 if spacing else first + index)
        own = column_of(target, index)
        for field in range(FIELDS):
            own[field] = source[field]
        own[ADDRESS] += (first + index) * spacing


@inner
def _band_of(count: int, rows: int) -> int:
    """Bands of about equal size, so that the last does not leave much of the next unfetched."""
    strips = steps_for(count)
    most = 2 * _BAND if 2 * rows <= MAX_STEPS else _BAND
    bands = (strips + most - 1) // most
    return (strips + bands - 1) // bands


@linked
def start_reader(reader: Span[Vec], sources: Span[int], count: int, most_rows: int, spacing: int) -> bool:
    """Prepare to read `count` responses. Returns whether they all lie side by side.

    If they follow each other with a `spacing`, the table need have only the first.
    """
    size = item_size(sources)
    by_rows = holds_floats(sources) and spacing == size
    if spacing:
        list_columns(integers(reader + _LISTED), sources, spacing, 0, LANES)
    else:
        by_rows = adjacent_columns(sources, count) == count
    band = _band_of(count, most_rows)
    integers(reader + _OWN_BAND)[0] = band
    integers(reader + _SPACING)[0] = spacing
    stride = sources[STRIDE]
    offsets = integers(reader + _OFFSETS)
    for step in range(min(most_rows, MAX_STEPS)):
        integers(reader + _NUMBERS)[step] = step
        if by_rows:
            for strip in range(band):
                offsets[step * band + strip] = step * stride + strip * LANES * size
        else:
            offsets[step] = step % LANES * spacing + (step | (LANES - 1)) * stride
    return by_rows


@inner
def columns_of_strip(reader: Span[Vec], sources: Span[int], strip: int) -> Span[int]:
    """A table of one strip's responses. It lasts until the next is asked for."""
    spacing = integers(reader + _SPACING)[0]
    if not spacing:
        return column_of(sources, strip * LANES)
    listed = integers(reader + _LISTED)
    for index in range(LANES):
        column_of(listed, index)[ADDRESS] = sources[ADDRESS] + (strip * LANES + index) * spacing
    return listed


@staged
def _store_multiples(target: Span[int], start: int, spacing: int) -> None:
    for index in range(LANES):
        target[index] = start + spacing * index


@inlined
def expect_strips(
    reader: Span[Vec], sources: Span[int], count: int, by_rows: bool, strip: int, row: int, steps: int
) -> tuple[int, Span[int]]:
    """An address and an offset for each step, to fetch while a strip is worked on. `row` is the tile's first.

    Each address is near the end of a vector, whose start was fetched with the one before.
    """
    offsets = integers(reader + _OFFSETS)
    strips = steps_for(count)
    band = integers(reader + _OWN_BAND)[0]
    place = strip % band if band & (band - 1) else strip & (band - 1)  # a power of two needs no division
    later = strip - place + band if by_rows else strip + _STRIPS_AHEAD
    if later >= strips:
        later = 0 if by_rows else later % strips
        row += MAX_STEPS
    if by_rows:
        start = sources[ADDRESS] + row * sources[STRIDE] + ((later + 1) * LANES - 1) * item_size(sources)
        return start, offsets + place * steps
    spacing = integers(reader + _SPACING)[0]
    if spacing:
        return sources[ADDRESS] + later * LANES * spacing + row * sources[STRIDE], offsets
    lines = steps_for(steps)
    for index in range(LANES):
        source = column_of(sources, min(later * LANES + index, count - 1))
        stride = source[STRIDE]
        start = source[ADDRESS] + (row + LANES - 1) * stride
        own = offsets + index * lines
        for line in range(0, lines, LANES):  # what runs over is replaced by the next column's
            _store_multiples(own + line, start + line * LANES * stride, LANES * stride)
    return 0, offsets


@inlined
def locate_strip(
    reader: Span[Vec], sources: Span[int], count: int, by_rows: bool, strip: int, start: int, rows: Span[int],
    steps: int,
) -> Strip:  # fmt: skip
    """Find the listed rows of a strip of responses: in the input if possible, else in the reader's copy.

    Unless `start` is SCATTERED, the rows ascend and lie within `MAX_STEPS` of it.
    """
    width = min(LANES, count - strip * LANES)
    if by_rows:
        size = item_size(sources)
        return memory_of(sources, count) + strip * LANES * size, rows, sources[STRIDE], size, width
    source = columns_of_strip(reader, sources, strip)
    if adjacent_columns(source, width) == LANES:
        return memory_of(source, width), rows, source[STRIDE], item_size(source), width
    if _copy_as_floats(reader, source, width, start, rows, steps):
        return as_bytes(reader + -start), rows, 8 * LANES, 8, LANES
    return as_bytes(reader), integers(reader + _NUMBERS), 8 * LANES, 8, LANES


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

    def store(first: Int, loaded: list[Vec]) -> None:
        for index, row in enumerate(transposed([values.ir for values in loaded])):
            copy[first + index] = row

    done = Variable(Int(Int.of(0)))
    for own_size, load in LOADS:  # whole squares of one type need no masks, which are slow
        with when(sum(sizes[1:], sizes[0]), "==", own_size * LANES):
            done.set(Int(Int.of(count & -LANES)))
            with repeat(steps_for(count & -LANES)) as square:
                store(square * LANES, [load(run + square * (LANES * own_size), LANES) for run in runs])
    with repeat(steps_for(cast(int, done.get() * -1 + count))) as square:
        first = square * LANES + done.get()
        loaded = [Variable(splat(0.0)) for _ in runs]
        for values, run, size in zip(loaded, runs, sizes, strict=True):
            for own_size, load in LOADS:
                with when(size, "==", own_size):
                    values.set(load(run + first * own_size, first * -1 + count))
        store(first, [values.get() for values in loaded])


@inner
def copy_separate(
    copy: Span[Vec], source: Span[int], width: int, start: int, rows: Span[int], steps: int
) -> bool:
    """Copy all rows from `start` to the last one listed and return true, or else copy those listed.

    The last column fills any further lanes. Ticks keep their bits.
    """
    contiguous = start != SCATTERED
    are_ticks_by_rows = width == LANES
    for index in range(width):
        response = column_of(source, index)
        contiguous &= response[STRIDE] == item_size(response)
        is_beside = response[ADDRESS] == source[ADDRESS] + 8 * index and response[STRIDE] == source[STRIDE]
        are_ticks_by_rows &= is_beside and response[KIND] == TICKS
    if are_ticks_by_rows:
        memory = memory_of(source, LANES)
        for step in range(steps):
            copy[step] = vecs(memory + rows[step] * source[STRIDE])[0]
        return False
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


class StripScan:
    """Copies a `Strip` into a column inside a staged loop, and notes its range and whether it HAS_NAN."""

    def __init__(self, column: Span[Vec], memory: Span, rows: Span[int], stride: int, size: int) -> None:
        self._column, self._memory, self._rows, self._stride, self._size = column, memory, rows, stride, size
        self._watch = Watch(column)
        self._is_complete = Variable(splat(0.0) == 0.0)

    def copy(self, step: Int, width: int = LANES) -> None:
        row = self._memory + Int(self._rows[step]) * self._stride
        loaded = Variable(splat(0.0))
        with when(self._size, "==", 8):
            loaded.set(load_some(row, width))
        with when(self._size, "!=", 8):
            loaded.set(load_floats(row, width))
        values = self._column[step] = self._watch.see(loaded.get())
        self._is_complete.set(self._is_complete.get() & ~is_nan(values))

    def note(self) -> None:
        self._watch.note()
        self._column[HAS_NAN] = select(self._is_complete.get(), 0.0, 1.0)


@staged
def _scan_strip(
    column: Span[Vec], memory: Span, rows: Span[int], stride: int, size: int, width: int, steps: int
) -> None:
    for relation, lanes in (("==", LANES), ("!=", width)):  # a whole strip needs no mask
        with when(width, relation, LANES):
            scan = StripScan(column, memory, rows, stride, size)
            with repeat(steps) as step:
                scan.copy(step, lanes)
            scan.note()


@linked
def scan_strip(
    column: Span[Vec], memory: Span, rows: Span[int], stride: int, size: int, width: int, steps: int
) -> bool:
    """Copy a `Strip` into a column and note its range. True if any value is NaN."""
    _scan_strip(column, memory, rows, stride, size, width, steps)
    return any_lane(column[HAS_NAN] > 0.0)
