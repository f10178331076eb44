"""Reading panels: choosing their standards, and packing their standardised rows."""

import numpy as np

from fastreg.kernels.correlation.blocks import (
    ENDS,
    GAPS,
    HIGHEST,
    MINUS_LOWEST,
    ROWS,
    SCALE,
    SHIFT,
    SPARSE,
    SQUARES,
    TOTAL,
)
from fastreg.kernels.correlation.strips import locate_strip
from fastreg.kernels.jit import inner, linked
from fastreg.kernels.load.reading import SCATTERED, follow_order
from fastreg.kernels.load.tile import COLUMN, FINE_DIGITS, HAS_FINE, MAX_STEPS, ahead
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    address,
    any_lane,
    as_bytes,
    fma,
    integers,
    is_nan,
    lane_bits,
    larger,
    prefetch,
    select,
    smaller,
    splat,
    vecs,
)
from fastreg.kernels.sums.state import HIGH, LOW, scale_of

DEPTH = 2 * MAX_STEPS  # rows that are packed at a time
_FLAGS = DEPTH  # a packed panel's rows are followed by a byte for each, with a bit for each lane that has it
PANEL = DEPTH + DEPTH // (8 * LANES) + 1  # odd, so that the panels do not compete for the same cache sets
STRIP = COLUMN + MAX_STEPS // LANES + ENDS  # room to read a strip: a tile's column, its rows, and a range
_SAMPLE = 32  # rows


@inner
def flags_of(panel: Span[Vec]) -> Span:
    return as_bytes(panel + _FLAGS)


@inner
def list_strip(strip: Span[Vec], order: Span[int], first: int, spacing: int, steps: int) -> int:
    """List the rows to read next. Returns the first if they are consecutive."""
    rows = integers(strip + COLUMN)
    for step in range(steps):
        rows[step] = first + step * spacing
    follow_order(rows, order, steps)
    return SCATTERED if address(order) or spacing > 1 else first


@linked
def survey_panel(
    standards: Span[Vec],
    strip: Span[Vec],
    source: Span[int],
    width: int,
    order: Span[int],
    start: int,
    end: int,
) -> None:
    """Choose standards from evenly spaced rows, and from further ones until every column has a value."""
    count = summed = size = splat(0.0)
    first, steps = start, min(_SAMPLE, end - start)
    spacing = (end - start) // max(steps, 1)
    seen = 0
    while steps > 0:
        list_strip(strip, order, first, spacing, steps)
        memory, stride = locate_strip(strip, source, width, False, SCATTERED, integers(strip + COLUMN), steps)
        for step in range(steps):
            value = vecs(memory + step * stride)[0]
            finite = abs(value) < np.inf
            value = select(finite, value, 0.0)
            count += select(finite, 1.0, 0.0)
            summed += value
            size = larger(abs(value), size)
        first = first + steps if seen else start
        seen += steps
        spacing = 1
        steps = min(MAX_STEPS, end - first) if any_lane(count == 0.0) else 0
    mean = summed / count
    extent = strip + (STRIP - ENDS)
    extent[LOW] = extent[HIGH] = size
    standards[SHIFT] = select(abs(mean) < np.inf, mean, 0.0)
    standards[SCALE] = scale_of(extent)
    standards[SPARSE] = select(count * 2.0 < seen, 1.0, 0.0)


@inner
def pack_strip(
    panel: Span[Vec],
    row: int,
    strip: Span[Vec],
    source: Span[int],
    width: int,
    by_rows: bool,
    start: int,
    steps: int,
    standards: Span[Vec],
    ends: Span[Vec],
    totals: Span[Vec],
) -> bool:
    """Standardise the listed rows into a panel from `row` on, with zeros at any gaps. True if it has some."""
    memory, stride = locate_strip(strip, source, width, by_rows, start, integers(strip + COLUMN), steps)
    has_fine = any_lane(strip[HAS_FINE] > 0.0)
    shift, scale = standards[SHIFT], standards[SCALE]
    low, high = -ends[MINUS_LOWEST], ends[HIGHEST]
    gaps = summed = squares = splat(0.0)
    flags = flags_of(panel) + row
    for step in range(steps):
        prefetch(ahead(strip)[step])
        value = vecs(memory + step * stride)[0]
        low, high = smaller(value, low), larger(value, high)
        missing = is_nan(value)
        flags[step] = lane_bits(~missing)
        value = value - shift + strip[FINE_DIGITS + step] if has_fine else value - shift
        value = panel[row + step] = select(missing, 0.0, value * scale)
        gaps += select(missing, 1.0, 0.0)
        summed += value
        squares = fma(value, value, squares)
    ends[MINUS_LOWEST], ends[HIGHEST] = -low, high
    totals[ROWS] += steps
    totals[GAPS] += gaps
    totals[TOTAL] += summed
    totals[SQUARES] += squares
    return any_lane(gaps > 0.0)
