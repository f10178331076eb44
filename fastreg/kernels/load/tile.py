"""A tile: a cache-sized block of rows, as it lies in scratch memory.

A tile has the same columns as a state. Each holds up to `MAX_STEPS` vectors, then a few notes on them.
The lanes of a vector may be rows of one fit, or one row each of different groups, windows or responses.
Column 0 is 1 where a row is used and 0 where it is missing or padding.
"""

import numpy as np

from fastreg.kernels.jit import inner, linked
from fastreg.kernels.simd import (
    LANES,
    Bits,
    Int,
    Span,
    Variable,
    Vec,
    address,
    any_lane,
    as_bits,
    as_bytes,
    bits,
    integers,
    is_nan,
    larger,
    repeat,
    select,
    smaller,
    splat,
    staged,
    stir,
    vecs,
)
from fastreg.kernels.workspace import Size

MAX_STEPS = 128
STEPS = MAX_STEPS // 2  # the usual tile: with a few columns, about what the first-level cache holds
TILE_ROWS = STEPS * LANES

# The notes on a column. BOUND is no less than any centred value's magnitude times the root of its weight.
# DIGEST is a hash of all that has passed through the column. HAS_FINE is positive if FINE_DIGITS is in use.
# HAS_NAN is positive in the lanes of a strip that have a gap.
LOWEST, HIGHEST, BOUND, DIGEST, HAS_FINE, HAS_NAN = range(MAX_STEPS, MAX_STEPS + 6)

# After its notes, a column has room for `MAX_STEPS` more vectors. No column has two of these uses at once.
_ANNEX = MAX_STEPS + 9
FINE_DIGITS = _ANNEX  # of a loaded column of ticks: what float64 could not hold
WEIGHTS = _ANNEX  # of column 0: the rows' weights
BLOCK_SUMS = _ANNEX  # of column 0, where there are no weights: sums on their way to a state

_AHEAD = _ANNEX + MAX_STEPS
COLUMN = _AHEAD + MAX_STEPS // LANES  # odd, so that the columns do not compete for the same cache sets


def tile_size(columns: int) -> Size:
    """For a workspace: a list of rows before the tile's origin, and then its columns and a spare one."""
    return MAX_STEPS, (columns + 1) * COLUMN


@staged
def steps_for(count: int) -> int:
    """How many vectors hold so many values."""
    return (count + (LANES - 1)) >> (LANES.bit_length() - 1)


@inner
def tile_height(rows: int) -> int:
    """For tiles of equal size, so that each can prefetch all of the next."""
    tiles = max((rows + TILE_ROWS - 1) // TILE_ROWS, 1)
    return (rows // tiles + LANES) & -LANES


@staged
def listed_rows(tile: Span[Vec]) -> Span[int]:
    """The input row of each step and lane."""
    return integers(tile + -MAX_STEPS)


@staged
def ahead(column: Span[Vec]) -> Span[int]:
    """An address for each step, to prefetch while the column is worked on.

    A tile is read in short bursts, which the processor's own prefetcher does not follow.
    """
    return integers(column + _AHEAD)


@inner
def look_ahead(column: Span[Vec], start: int, spacing: int, steps: int) -> None:
    for step in range(steps):
        ahead(column)[step] = start + step * spacing


@linked
def start_tile(tile: Span[Vec], columns: int) -> None:
    """Prepare a tile for its first use."""
    for index in range(columns + 1):
        tile[index * COLUMN + DIGEST] = splat(0.0)
        look_ahead(tile + index * COLUMN, address(tile), 0, MAX_STEPS)


@inner
def read_digest(tile: Span[Vec], columns: int) -> int:
    digest = 0
    for index in range(columns):
        words = integers(tile + index * COLUMN + DIGEST)
        for word in range(LANES):
            digest = (digest ^ digest >> 29) * 0x2545F4914F6CDD1D + words[word]
    return digest


@staged
def note_digest(column: Span[Vec], digest: Bits) -> None:
    bits(column)[DIGEST] = stir(bits(column)[DIGEST].scrambled(), digest)


class Watch:
    """The range and the digest of up to `MAX_STEPS` vectors that pass through a staged loop.

    Two digests take turns. That hides their latency, and neither's rotation comes full circle.
    """

    def __init__(self, column: Span[Vec]) -> None:
        self._column = column
        self._digests = [Variable(as_bits(splat(0.0))) for _ in range(2)]
        self._low, self._high = Variable(splat(np.inf)), Variable(splat(-np.inf))

    def see(self, values: Vec) -> Vec:
        self._low.set(smaller(values, self._low.get()))
        self._high.set(larger(values, self._high.get()))
        due, waiting = self._digests
        stirred = stir(due.get(), as_bits(values))
        due.set(waiting.get())
        waiting.set(stirred)
        return values

    def note(self) -> None:
        self._column[LOWEST], self._column[HIGHEST] = self._low.get(), self._high.get()
        for digest in self._digests:
            note_digest(self._column, digest.get())


@staged
def _scan(column: Span[Vec], source: Span, stride: int, steps: int) -> bool:
    # Four independent chains hide the instructions' latency.
    chains = [
        (Variable(splat(np.inf)), Variable(splat(-np.inf)), Variable(as_bits(splat(0.0)))) for _ in range(4)
    ]
    gaps = Variable(is_nan(splat(0.0)))

    def take(step: Int, chain: int) -> None:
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
        take(turn + (steps & -4), 0)
    column[LOWEST], column[HIGHEST] = splat(np.inf), splat(-np.inf)
    for low, high, digest in chains:
        column[LOWEST] = smaller(low.get(), column[LOWEST])
        column[HIGHEST] = larger(high.get(), column[HIGHEST])
        note_digest(column, digest.get())
    return any_lane(gaps.get())


@linked
def scan(column: Span[Vec], source: Span, stride: int, steps: int) -> bool:
    """Copy vectors that lie `stride` bytes apart into a column and note their range. True if any is NaN."""
    return _scan(column, source, stride, steps)


@inner
def rescan(column: Span[Vec], steps: int) -> bool:
    return scan(column, as_bytes(column), 8 * LANES, steps)


@inner
def exclude_gaps(used: Span[Vec], before: Span[Vec], column: Span[Vec], steps: int) -> None:
    """Mark as used the rows that were so `before` and that have a value in the column."""
    for step in range(steps):
        used[step] = select(is_nan(column[step]), 0.0, before[step])
