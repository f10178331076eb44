"""The copy of one long fit's rows, in pieces, so that all threads share each pass of its search."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from fastreg.engine.allocation import aligned
from fastreg.engine.threads import run
from fastreg.kernels.resistant.layout import GRAM, OTHER_COLUMNS, VECTORS, Rows
from fastreg.kernels.simd import LANES

Outcome = TypeVar("Outcome")
Triple = tuple[float, float, float]


def room_for(length: int, terms: int) -> tuple[Rows, np.ndarray]:
    """Rows of up to this length, and the array that must be kept for as long as they are in use."""
    stride = (length // LANES + 2) | 1  # odd, so that the columns do not compete for the same cache sets
    memory = aligned((terms + OTHER_COLUMNS) * stride * LANES)
    return Rows(memory.ctypes.data, stride, length, terms), memory


class SplitRows:
    """Stands in for `Rows`. Each method is given the compiled kernel of its name, and joins its results."""

    def __init__(self, pieces: Sequence[Rows]) -> None:
        self._pieces = pieces
        self.length = sum(piece.length for piece in pieces)
        self.terms = pieces[0].terms

    def _on_each(self, kernel: Callable[..., Outcome], *arguments: object) -> list[Outcome]:
        return run(lambda piece: kernel(piece, *arguments), self._pieces)

    standardise = subtract_terms = _on_each

    def take_sample(self, kernel: Callable, sample: Rows, before: int, length: int) -> None:
        for piece in self._pieces:
            kernel(piece, sample, before, length)
            before += piece.length

    def split_at(self, kernel: Callable[..., Triple], size: float) -> Triple:
        counts, above, below = zip(*self._on_each(kernel, size), strict=True)
        return sum(counts), min(above), max(below)

    def loss_at(self, kernel: Callable[..., Triple], cutoff: float) -> Triple:
        losses, slopes, squares = zip(*self._on_each(kernel, cutoff), strict=True)
        return sum(losses), sum(slopes), sum(squares)

    def sum_products(self, kernel: Callable, work: np.ndarray, rule: int, cutoff: float, count: int) -> None:
        first = VECTORS + GRAM * work.shape[1]
        written = slice(first, first + count * work.shape[1])

        def sums_of(piece: Rows) -> np.ndarray:
            own = np.empty((written.stop, work.shape[1]))
            kernel(piece, own, rule, cutoff, count)
            return own[written]

        work[written] = sum(run(sums_of, self._pieces))
