"""A block's sums, in plain float64 at one instruction a product.

Each `DEPTH` rows are summed afresh, so a sum is good to its last digit or two. That is enough for
correlations, which divide by the sums, but not for fits, whose solve magnifies their errors.
"""

import numpy as np

from fastreg.kernels.correlation.blocks import (
    ACROSS,
    DOWN,
    ENDS,
    LEFT,
    PANELS,
    PRODUCTS,
    RARE_ACROSS,
    RARE_DOWN,
    SHARED_GAPS,
    SPARSE,
    TOP,
    WIDTH,
    first_column,
    pair_table,
    standards_of,
    sums_size,
    totals_of,
)
from fastreg.kernels.correlation.panels import DEPTH, PANEL, flags_of, list_strip, pack_strip
from fastreg.kernels.correlation.strips import expect_strip
from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.columns import adjacent_columns, column_of
from fastreg.kernels.load.tile import MAX_STEPS, steps_for
from fastreg.kernels.simd import (
    LANES,
    Int,
    Span,
    Variable,
    Vec,
    address,
    any_lane,
    bits_set,
    clear_flags,
    doubles,
    fma,
    lane,
    lowest_bit,
    prefetch,
    repeat,
    splat,
    staged,
    when,
)

WORDS = DEPTH // 64  # of a column's gaps, with a bit for each packed row
PANELS_AT_ONCE = 3  # times `LANES` sums are as many as the registers hold
_RARE_AT_ONCE = 5


@staged
def _multiply(
    sums: Span[Vec], spacing: int, across: Span[Vec], panels: int, down: Span[Vec], steps: int
) -> None:
    """Add the products of some panels across with one down. Each count gets its own unrolled loop."""
    for count in range(1, PANELS_AT_ONCE + 1):
        with when(panels, "==", count):
            running = [[Variable(splat(0.0)) for _ in range(count)] for _ in range(LANES)]
            targets = [sums + spacing * index for index in range(LANES)]
            for target in targets:
                for panel in range(count):
                    prefetch(Int(address(target + panel)))
            with repeat(steps) as step:
                values = [across[step + panel * PANEL] for panel in range(count)]
                for index, row in enumerate(running):
                    other = splat(doubles(down + step)[index])
                    for value, each in zip(values, row, strict=True):
                        each.set(fma(value, other, each.get()))
            for target, row in zip(targets, running, strict=True):
                for panel, each in enumerate(row):
                    target[panel] += each.get()


@linked
def add_block_products(sums: Span[Vec], block: Span[int], packed: Span[Vec], steps: int) -> None:
    across, down = block[ACROSS], block[DOWN]
    on_diagonal = block[LEFT] == block[TOP]
    lower = packed + (block[PANELS] - down) * PANEL
    for left in range(0, across, PANELS_AT_ONCE):
        for top in range(left if on_diagonal else 0, down):
            panels = min(PANELS_AT_ONCE, (top + 1 if on_diagonal else across) - left)
            target = pair_table(sums, block, PRODUCTS) + (top * LANES * across + left)
            _multiply(target, across, packed + left * PANEL, panels, lower + top * PANEL, steps)


@staged
def _sum_listed(sums: Span[Vec], packed: Span[Vec], panels: int, rows: Span[int], listed: int) -> None:
    """Add some panels' totals and squares over the listed rows."""
    for count in range(1, _RARE_AT_ONCE + 1):
        with when(panels, "==", count):
            running = [(Variable(splat(0.0)), Variable(splat(0.0))) for _ in range(count)]
            with repeat(listed) as place:
                row = packed + Int(rows[place])
                for panel, (summed, squares) in enumerate(running):
                    value = row[panel * PANEL]
                    summed.set(summed.get() + value)
                    squares.set(fma(value, value, squares.get()))
            for place_in_sums, each in enumerate(each for both in running for each in both):
                sums[place_in_sums] += each.get()


@inner
def _list_rare(rows: Span[int], words: Span[int], spacing: int, sparse: bool, steps: int) -> int:
    listed = 0
    for first in range(0, steps, 64):
        flags = words[first // 64 * spacing]
        if sparse:
            flags = ~flags if steps - first >= 64 else ~flags & ((1 << steps - first) - 1)
        while flags:
            rows[listed] = first + lowest_bit(flags)
            listed += 1
            flags &= flags - 1
    return listed


@inner
def _count_shared_gaps(counts: Span[float], words: Span[int], spacing: int, own: int, others: int) -> None:
    first, second = words[own], words[own + spacing]
    third, fourth = words[own + 2 * spacing], words[own + 3 * spacing]
    if first | second | third | fourth:
        for other in range(others):
            shared = bits_set(first & words[other]) + bits_set(second & words[other + spacing])
            shared += bits_set(third & words[other + 2 * spacing])
            counts[other] += shared + bits_set(fourth & words[other + 3 * spacing])


@linked
def add_gap_sums(
    sums: Span[Vec], block: Span[int], standards: Span[Vec], packed: Span[Vec], words: Span[int], steps: int
) -> None:
    """Count each pair's shared gaps, and sum each column over the rare rows of those on the other side."""
    across, down, panels = block[ACROSS], block[DOWN], block[PANELS]
    spacing = panels * LANES
    rows = words + WORDS * spacing
    for column in range(spacing):
        for word in range(WORDS):
            flags = flags_of(packed + column // LANES * PANEL) + 64 * word
            left = steps - 64 * word
            words[word * spacing + column] = clear_flags(flags, 1 << column % LANES, left) if left > 0 else 0
    for column in range(spacing):
        if first_column(block, column // LANES) + column % LANES >= block[WIDTH]:
            break
        place = column - (panels - down) * LANES
        if place >= 0:
            counts = doubles(pair_table(sums, block, SHARED_GAPS) + place * across)
            _count_shared_gaps(counts, words, spacing, column, min(across, column // LANES + 1) * LANES)
            target, others, count = pair_table(sums, block, RARE_DOWN) + 2 * place * across, packed, across
        else:
            target = pair_table(sums, block, RARE_ACROSS) + 2 * column * down
            others, count = packed + across * PANEL, down
        sparse = lane(standards_of(standards, block, column // LANES)[SPARSE], column % LANES) > 0.0
        listed = _list_rare(rows, words + column, spacing, sparse, steps)
        for first in range(0, count if listed else 0, _RARE_AT_ONCE):
            some = min(_RARE_AT_ONCE, count - first)
            _sum_listed(target + 2 * first, others + first * PANEL, some, rows, listed)


@linked
def pack_block(
    sums: Span[Vec],
    block: Span[int],
    standards: Span[Vec],
    packed: Span[Vec],
    strip: Span[Vec],
    table: Span[int],
    order: Span[int],
    first: int,
    count: int,
) -> bool:
    """Pack some rows of each panel, and add their totals. True if any column has rare rows or gaps."""
    gappy = False
    for side in range(1 if block[LEFT] == block[TOP] else 2):
        sources = column_of(table, 1 + block[LEFT + side])
        columns = min(block[ACROSS + side] * LANES, block[WIDTH] - block[LEFT + side])
        by_rows = columns > 1 and adjacent_columns(sources, columns) == columns
        for row in range(0, count, MAX_STEPS):
            steps = min(MAX_STEPS, count - row)
            start = list_strip(strip, order, first + row, 1, steps)
            for index in range(steps_for(columns)):
                panel = side * block[ACROSS] + index
                own = standards_of(standards, block, panel)
                if not address(order):
                    expect_strip(strip, sources, columns, index, start, by_rows)
                gappy |= any_lane(own[SPARSE] > 0.0) | pack_strip(
                    packed + panel * PANEL, row, strip, column_of(sources, index * LANES),
                    min(LANES, columns - index * LANES), by_rows, start, steps, own, sums + panel * ENDS,
                    totals_of(sums, block, panel),
                )  # fmt: skip
    return gappy


@inner
def _fill(sums: Span[Vec], first: int, end: int, value: float) -> None:
    for slot in range(first, end):
        sums[slot] = splat(value)


@linked
def sum_block(
    sums: Span[Vec],
    block: Span[int],
    standards: Span[Vec],
    packed: Span[Vec],
    strip: Span[Vec],
    words: Span[int],
    table: Span[int],
    order: Span[int],
    start: int,
    end: int,
) -> bool:
    """Write the sums over a range of positions. True if they include the tables for gaps."""
    across, down, panels = block[ACROSS], block[DOWN], block[PANELS]
    complete = sums_size(across, down, panels, False)
    _fill(sums, 0, panels * ENDS, -np.inf)
    _fill(sums, panels * ENDS, complete, 0.0)
    gappy = False
    for first in range(start, end, DEPTH):
        steps = min(DEPTH, end - first)
        if pack_block(sums, block, standards, packed, strip, table, order, first, steps):
            if not gappy:
                _fill(sums, complete, sums_size(across, down, panels, True), 0.0)
            gappy = True
            add_gap_sums(sums, block, standards, packed, words, steps)
        add_block_products(sums, block, packed, steps)
    return gappy
