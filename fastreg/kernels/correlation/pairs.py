"""Correlations for every pair of columns over the rows that both have, a block at a time.

The table has the columns as responses, without predictors.
"""

import numpy as np

from fastreg.kernels.correlation.block_sums import WORDS, sum_block
from fastreg.kernels.correlation.blocks import (
    ACROSS,
    DOWN,
    ENDS,
    PANELS,
    STANDARDS,
    TABLES,
    TOTALS,
    WIDTH,
    first_column,
    standards_of,
)
from fastreg.kernels.correlation.coefficients import NOTES, SQUARE, write_block
from fastreg.kernels.correlation.panels import DEPTH, PANEL, STRIP, survey_panel
from fastreg.kernels.jit import BOOL, entry, inner, reads, writes
from fastreg.kernels.load.columns import RANGE, column_of
from fastreg.kernels.load.reading import order_in
from fastreg.kernels.simd import LANES, Span, Vec, integers, span, vecs
from fastreg.kernels.workspace import Size, workspace


@workspace
def pairs_workspace(panels: int, squares: int, width: int) -> dict[str, Size]:
    """For a block of so many panels and squares. Kernels that are handed their sums need no squares."""
    return {
        "strip": STRIP,
        "packed": panels * PANEL,
        "words": panels * WORDS + DEPTH // LANES,
        "notes": panels * NOTES,
        "square": SQUARE,
        "standards": width * STANDARDS,
        "sums": panels * (ENDS + TOTALS) + squares * (TABLES * LANES),
    }


@inner
def _survey(
    standards: Span[Vec],
    strip: Span[Vec],
    table: Span[int],
    block: Span[int],
    order: Span[int],
    start: int,
    end: int,
) -> None:
    for panel in range(block[PANELS]):
        first = first_column(block, panel)
        own, width = standards_of(standards, block, panel), min(LANES, block[WIDTH] - first)
        survey_panel(own, strip, column_of(table, 1 + first), width, order, start, end)


@entry(
    reads("int64", 2), reads("int64"), reads("int64"), reads("int64"), reads("int64"), reads("int64"),
    reads("int64"), writes("float64", 3), writes("int64"), writes("float64"),
)  # fmt: skip
def correlate_groups(
    table: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    groups: np.ndarray,
    block: np.ndarray,
    listed: np.ndarray,
    matrices: np.ndarray,
    tallies: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Write one block of each listed group's matrix: the three steps below, in one call."""
    shape, positions = span(block), order_in(order)
    width = shape[WIDTH]
    work = pairs_workspace(scratch, shape[PANELS], shape[ACROSS] * shape[DOWN], width)
    sums, standards, words = work.sums, work.standards, integers(work.words)
    for index in range(len(groups)):
        group = groups[index]
        start, end = starts[group], ends[group]
        _survey(standards, work.strip, span(table), shape, positions, start, end)
        gappy = sum_block(
            sums, shape, standards, work.packed, work.strip, words, span(table), positions, start, end
        )
        matrix = span(matrices) + group * width * width
        write_block(
            matrix, sums, shape, standards, gappy, work.notes, work.square, span(listed), span(tallies)
        )


@entry(reads("int64", 2), reads("int64"), RANGE, reads("int64"), writes("float64", 3), writes("float64"))
def find_standards(
    table: np.ndarray,
    order: np.ndarray,
    rows: tuple[int, int],
    block: np.ndarray,
    standards: np.ndarray,
    scratch: np.ndarray,
) -> None:
    strip = pairs_workspace(scratch, 0, 0, 0).strip
    _survey(vecs(span(standards)), strip, span(table), span(block), order_in(order), rows[0], rows[1])


@entry(
    reads("int64", 2), reads("int64"), RANGE, reads("int64"), reads("float64", 3), writes("float64"),
    writes("float64"),
)  # fmt: skip
def find_sums(
    table: np.ndarray,
    order: np.ndarray,
    rows: tuple[int, int],
    block: np.ndarray,
    standards: np.ndarray,
    sums: np.ndarray,
    scratch: np.ndarray,
) -> bool:
    """True if the sums include the tables for gaps."""
    work = pairs_workspace(scratch, span(block)[PANELS], 0, 0)
    return sum_block(
        vecs(span(sums)), span(block), vecs(span(standards)), work.packed, work.strip, integers(work.words),
        span(table), order_in(order), rows[0], rows[1],
    )  # fmt: skip


@entry(
    writes("float64"), reads("int64"), reads("float64", 3), BOOL, reads("int64"), writes("float64", 2),
    writes("int64"), writes("float64"),
)  # fmt: skip
def find_correlations(
    sums: np.ndarray,
    block: np.ndarray,
    standards: np.ndarray,
    gappy: bool,
    listed: np.ndarray,
    matrix: np.ndarray,
    tallies: np.ndarray,
    scratch: np.ndarray,
) -> None:
    work = pairs_workspace(scratch, span(block)[PANELS], 0, 0)
    write_block(
        span(matrix), vecs(span(sums)), span(block), vecs(span(standards)), gappy, work.notes, work.square,
        span(listed), span(tallies),
    )  # fmt: skip
