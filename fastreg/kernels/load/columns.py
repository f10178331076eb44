"""Reading input columns where they lie.

Kernels get a table with one row of integers for each column, so one compiled kernel reads every supported
dtype and layout. Row 0 describes the weights, then come the predictors and the responses.
"""

from numba import types

from fastreg.kernels.jit import inner
from fastreg.kernels.load.tile import FINE_DIGITS, note_digest, steps_for
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    as_bits,
    bytes_at,
    doubles,
    floats,
    integers,
    is_nan,
    leading,
    load_floats,
    load_some,
    select,
    splat,
    staged,
    stir,
    trailing,
    widen_ticks,
)

ADDRESS, STRIDE, ROWS, KIND, PARAMETER, MULTIPLIER, MULTIPLIER_STRIDE = range(7)
FIELDS = 7
RANGE = types.UniTuple(types.int64, 2)  # the type of a kernel's argument that is a start and an end

# The kinds of column. A TICKS column holds int64 values, which are multiplied by the parameter. An INDICATOR
# column is 1 where a float32 level code equals the parameter, and 0 elsewhere; if it has the address of a
# MULTIPLIER, that row's float64 takes the place of the 1. An OWN column differs by response: its address and
# rows are those of a further table, which has a column for each.
ABSENT, FLOAT64, TICKS, FLOAT32, INDICATOR, OWN = range(6)


@staged
def column_of(table: Span[int], index: int) -> Span[int]:
    return table + index * FIELDS


@inner
def column_for(column: Span[int], response: int) -> Span[int]:
    """A predictor or the weights, as one response has them."""
    if column[KIND] == OWN:
        return column_of(integers(bytes_at(column[ADDRESS], 0, 8 * FIELDS * column[ROWS])), response)
    return column


@inner
def item_size(column: Span[int]) -> int:
    return 4 if column[KIND] >= FLOAT32 else 8


@inner
def holds_floats(column: Span[int]) -> bool:
    return column[KIND] == FLOAT64 or column[KIND] == FLOAT32


@inner
def is_plain(column: Span[int]) -> bool:
    """Contiguous floats."""
    return holds_floats(column) and column[STRIDE] == item_size(column)


@inner
def adjacent_columns(column: Span[int], most: int) -> int:
    """How many float columns, from this one on, lie side by side within each row. Other kinds give 0."""
    if not holds_floats(column):
        return 0
    count = 1
    while count < most:
        other = column_of(column, count)
        beside = other[ADDRESS] == column[ADDRESS] + count * item_size(column)
        if not beside or other[STRIDE] != column[STRIDE] or other[KIND] != column[KIND]:
            break
        count += 1
    return count


@inner
def memory_of(column: Span[int], count: int) -> Span:
    """The bytes of `count` adjacent columns, from the first row."""
    last = (column[ROWS] - 1) * column[STRIDE]
    return bytes_at(column[ADDRESS], min(last, 0), max(last, 0) + count * item_size(column))


@inner
def load_items(memory: Span, size: int, count: int) -> Vec:
    """Up to `count` consecutive items of `size` bytes. Ticks keep their bits until `decode_ticks`."""
    return load_some(memory, count) if size == 8 else load_floats(memory, count)


@inner
def copy_run(column: Span[int], start: int, count: int, target: Span[Vec]) -> None:
    """Copy consecutive rows of a contiguous column."""
    size = item_size(column)
    memory = memory_of(column, 1) + start * size
    for step in range(steps_for(count)):
        target[step] = load_items(memory + step * LANES * size, size, count - step * LANES)


@inner
def gather(column: Span[int], rows: Span[int], count: int, target: Span[float], spacing: int) -> None:
    memory = memory_of(column, 1)
    stride = column[STRIDE]
    if item_size(column) == 8:
        for index in range(count):
            target[index * spacing] = doubles(memory + rows[index] * stride)[0]
    else:
        for index in range(count):
            target[index * spacing] = floats(memory + rows[index] * stride)[0]


@inner
def decode_ticks(column: Span[Vec], steps: int, factor: Vec) -> None:
    """Turn a tile's ticks into float64 and their FINE_DIGITS. Lanes of factor 0 hold floats."""
    digest = as_bits(splat(0.0))
    for step in range(steps):
        exact = widen_ticks(column[step]) * factor
        column[step] = select(factor > 0.0, leading(exact), column[step])
        fine = column[FINE_DIGITS + step] = select(factor > 0.0, trailing(exact), 0.0)
        digest = stir(digest, as_bits(fine))
    note_digest(column, digest)


@inner
def multiplied(indicator: float, column: Span[int], row: int) -> float:
    """Zero stays zero beside an infinity, which must flag its fit and not pass for a missing value."""
    factor = doubles(bytes_at(column[MULTIPLIER] + row * column[MULTIPLIER_STRIDE], 0, 8))[0]
    return indicator * factor if indicator != 0.0 or factor != factor else 0.0


@inner
def decode_levels(values: Span[Vec], steps: int, level: float) -> None:
    for step in range(steps):
        code = values[step]
        values[step] = select(is_nan(code), code, select(code == level, 1.0, 0.0))
