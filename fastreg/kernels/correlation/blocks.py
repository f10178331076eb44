"""A block of a correlation matrix, and the sums from which it follows.

A panel is `LANES` columns, one in each lane. A block pairs the panels across it with those down it, which on
the diagonal are the same. No pair's sums depend on the block that it falls in.
"""

from fastreg.kernels.jit import inner
from fastreg.kernels.simd import LANES, Span, Vec

# A block's first columns, its size in panels, the panels of both sides together, and the matrix's width.
LEFT, TOP, ACROSS, DOWN, PANELS, WIDTH = range(6)

# Each panel of the matrix has these standards. Any will do, but good ones leave fewer pairs in doubt.
# A column's rare rows are those that it has if it is SPARSE, and else its gaps.
SHIFT, SCALE, SPARSE = range(3)
STANDARDS = 3

# A block's sums start with these for each panel, which combine by their maximum. All that follows adds up.
MINUS_LOWEST, HIGHEST = range(2)
ENDS = 2
ROWS, GAPS, TOTAL, SQUARES = range(4)
TOTALS = 4


@inner
def first_column(block: Span[int], panel: int) -> int:
    if panel < block[ACROSS]:
        return block[LEFT] + panel * LANES
    return block[TOP] + (panel - block[ACROSS]) * LANES


@inner
def standards_of(standards: Span[Vec], block: Span[int], panel: int) -> Span[Vec]:
    return standards + first_column(block, panel) // LANES * STANDARDS


@inner
def totals_of(sums: Span[Vec], block: Span[int], panel: int) -> Span[Vec]:
    return sums + (block[PANELS] * ENDS + panel * TOTALS)


@inner
def pair_table(sums: Span[Vec], block: Span[int], table: int) -> Span[Vec]:
    """Room for a value for each pair. A table has a row for each column down, unless it is `RARE_ACROSS`."""
    return sums + (block[PANELS] * (ENDS + TOTALS) + table * block[ACROSS] * block[DOWN] * LANES)


# Complete columns need only the first table. The rare ones have a total and a sum of squares for each pair:
# of the other side's column, over the rare rows of the column down, or of that across.
PRODUCTS, SHARED_GAPS, RARE_DOWN, RARE_ACROSS, TABLES = 0, 1, 2, 4, 6


@inner
def sums_size(across: int, down: int, panels: int, gappy: bool) -> int:
    """In vectors."""
    tables = (RARE_ACROSS if panels == across else TABLES) if gappy else SHARED_GAPS
    return panels * (ENDS + TOTALS) + tables * across * down * LANES
