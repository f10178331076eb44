"""A tile: a cache-sized block of rows, and how it is filled from the input.

A tile has the same columns as a state. Each holds up to `MAX_STEPS` vectors, then a few notes on them.
The lanes of a vector may be rows of one fit, or one row each of different groups, windows or responses.
Column 0 is 1 where a row is used and 0 where it is missing or padding.
"""

import numpy as np

from fastreg.kernels.columns import (
    ABSENT,
    FLOAT64,
    INDICATOR,
    KIND,
    PARAMETER,
    STRIDE,
    TICKS,
    adjacent_columns,
    column_of,
    copy_run,
    decode_levels,
    decode_ticks,
    gather,
    item_size,
    load_items,
    memory_across,
    memory_of,
)
from fastreg.kernels.jit import inner, linked
from fastreg.kernels.simd import (
    LANES,
    Span,
    Variable,
    Vec,
    any_lane,
    as_bits,
    as_bytes,
    bits,
    doubles,
    integers,
    is_nan,
    lane_numbers,
    larger,
    repeat,
    select,
    smaller,
    splat,
    staged,
    stir,
    transpose,
    vecs,
)

MAX_STEPS = 128
# BOUND limits the centred values' magnitude, times the root of the weight. DIGEST is a checksum of all that
# has passed through the column. HAS_FINE is positive if FINE holds digits that float64 could not.
LOWEST, HIGHEST, BOUND, DIGEST, HAS_FINE = range(MAX_STEPS, MAX_STEPS + 5)
FINE = WEIGHTS = MAX_STEPS + 9  # column 0 keeps the weights here
COLUMN = FINE + MAX_STEPS  # odd, so that the columns do not compete for the same cache sets
SCATTERED = -1  # in place of a first row: the rows are listed


@staged
def tile_size(columns: int) -> int:
    """Columns are filled a square at a time, so there is room for some more."""
    return (columns + LANES) * COLUMN


@inner
def reset_digest(tile: Span[Vec], columns: int) -> None:
    for index in range(columns):
        tile[index * COLUMN + DIGEST] = splat(0.0)


@inner
def read_digest(tile: Span[Vec], columns: int) -> int:
    digest = 0
    for index in range(columns):
        for word in range(LANES):
            digest = (digest ^ digest >> 29) * 0x2545F4914F6CDD1D + integers(tile + index * COLUMN + DIGEST)[
                word
            ]
    return digest


@staged
def _scan(column: Span[Vec], source: Span, stride: int, steps: int) -> bool:
    # Four independent chains hide the instructions' latency.
    chains = [
        (Variable(splat(np.inf)), Variable(splat(-np.inf)), Variable(as_bits(splat(0.0)))) for _ in range(4)
    ]
    gaps = Variable(is_nan(splat(0.0)))

    def take(step: int, chain: int) -> None:
        low, high, digest = chains[chain]
        values = column[step] = vecs(source + step * stride)[0]
        low.set(smaller(values, low.get()))
        high.set(larger(values, high.get()))
        digest.set(stir(digest.get(), as_bits(values)))
        gaps.set(gaps.get() | is_nan(values))

    with repeat(steps >> 2) as turn:
        for chain in range(4):
            take(turn * 4 + chain, chain)
    with repeat(steps & 3) as turn:
        take((steps & -4) + turn, 0)
    column[LOWEST], column[HIGHEST] = splat(np.inf), splat(-np.inf)
    for low, high, digest in chains:
        column[LOWEST] = smaller(low.get(), column[LOWEST])
        column[HIGHEST] = larger(high.get(), column[HIGHEST])
        bits(column)[DIGEST] = stir(bits(column)[DIGEST].scrambled(), digest.get())
    return any_lane(gaps.get())


@linked
def scan(column: Span[Vec], source: Span, stride: int, steps: int) -> bool:
    """Copy vectors that lie `stride` bytes apart into a column and note their range. True if any is NaN."""
    return _scan(column, source, stride, steps)


@inner
def rescan(column: Span[Vec], steps: int) -> bool:
    return scan(column, as_bytes(column), 8 * LANES, steps)


@linked
def load_column(column: Span[Vec], source: Span[int], start: int, rows: Span[int], count: int) -> bool:
    steps = (count + LANES - 1) // LANES
    column[HAS_FINE] = splat(source[KIND] == TICKS)
    if start == SCATTERED or source[STRIDE] != item_size(source):
        gather(source, rows, steps * LANES, doubles(column), 1)
    elif source[KIND] == FLOAT64 and count == steps * LANES:
        return scan(column, memory_of(source) + start * 8, 8 * LANES, steps)
    else:
        copy_run(source, start, count, column)
    if source[KIND] == TICKS:
        decode_ticks(column, column + FINE, steps, splat(source[PARAMETER]))
    elif source[KIND] == INDICATOR:
        decode_levels(column, steps, float(source[PARAMETER]))
    return rescan(column, steps)


@inner
def _load_adjacent(column: Span[Vec], source: Span[int], width: int, rows: Span[int], steps: int) -> bool:
    """Load up to `LANES` columns of a row-major matrix by transposing squares."""
    memory, stride, size = memory_across(source, width), source[STRIDE], item_size(source)
    for step in range(steps):
        for index in range(LANES):
            column[index * COLUMN + step] = load_items(
                memory + rows[step * LANES + index] * stride, size, width
            )
        transpose(column + step, COLUMN)
    gaps = False
    for index in range(width):
        column[index * COLUMN + HAS_FINE] = splat(0.0)
        gaps |= rescan(column + index * COLUMN, steps)
    return gaps


@inner
def exclude_gaps(used: Span[Vec], before: Span[Vec], column: Span[Vec], steps: int) -> None:
    for step in range(steps):
        used[step] = select(is_nan(column[step]), 0.0, before[step])


@linked
def load_tile(
    tile: Span[Vec],
    table: Span[int],
    predictors: int,
    response: int,
    start: int,
    rows: Span[int],
    count: int,
    lengths: Vec,
) -> bool:
    """Fill a tile with the listed rows, of which each lane uses its first `lengths`. True if any is unused.

    `start` is the first row if they are consecutive, else `SCATTERED`. A `response` of -1 loads none.
    """
    steps = (count + LANES - 1) // LANES
    masked = any_lane(lengths <= steps - 1)
    for step in range(steps):
        tile[step] = select(lengths > step, 1.0, 0.0)
    index = 1
    while index <= predictors + (response >= 0):
        column = tile + index * COLUMN
        source = column_of(table, index if index <= predictors else index + response)
        width = adjacent_columns(source, min(LANES, predictors + 1 - index))
        if width > 1:
            gaps = _load_adjacent(column, source, width, rows, steps)
        else:
            gaps = load_column(column, source, start, rows, count)
        for offset in range(width if gaps else 0):
            exclude_gaps(tile, tile, column + offset * COLUMN, steps)
        masked |= gaps
        index += width
    if table[KIND] != ABSENT:
        spare = tile + (predictors + 2) * COLUMN
        spare[DIGEST] = tile[DIGEST]
        masked |= load_column(spare, table, start, rows, count) | any_lane(spare[LOWEST] <= 0.0)
        tile[DIGEST] = spare[DIGEST]
        for step in range(steps):
            tile[WEIGHTS + step] = spare[step]
            tile[step] = select(spare[step] > 0.0, tile[step], 0.0)
    return masked


@inner
def load_run(
    tile: Span[Vec],
    table: Span[int],
    predictors: int,
    response: int,
    order: Span[int],
    ordered: bool,
    first: int,
    count: int,
    rows: Span[int],
) -> bool:
    """Fill a tile with `count` consecutive positions, across the lanes and then down the steps."""
    padded = (count + LANES - 1) & -LANES
    for index in range(padded):
        rows[index] = first + min(index, count - 1)
    for index in range(padded if ordered else 0):
        rows[index] = order[rows[index]]
    lengths = (count - lane_numbers()) / LANES
    return load_tile(tile, table, predictors, response, SCATTERED if ordered else first, rows, count, lengths)
