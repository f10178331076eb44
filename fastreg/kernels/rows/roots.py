"""Sums of outer products, held as a triangular square root and never squared.

A root is a lower triangle `L` in a flat square, and stands for `L' L`. Scores that differ in size by a factor
of 1e9 have squares that float64 cannot add, but the root keeps both.
"""

import math

import numpy as np

from fastreg.kernels.jit import entry, inner, linked, reads, writes
from fastreg.kernels.load.tile import COLUMN, TILE_ROWS, steps_for
from fastreg.kernels.simd import Span, Vec, doubles, fma, lane, span, splat, total
from fastreg.kernels.workspace import Size, workspace

_NEGLIGIBLE = 1e-280  # a sum of squared scores; smaller ones could underflow


@inner
def dot(first: Span[Vec], second: Span[Vec], steps: int) -> float:
    even = odd = splat(0.0)
    for step in range(1, steps, 2):
        even = fma(first[step - 1], second[step - 1], even)
        odd = fma(first[step], second[step], odd)
    if steps & 1:
        even = fma(first[steps - 1], second[steps - 1], even)
    return lane(total(even + odd), 0)


@inner
def _reflect(column: Span[Vec], pivot: Span[Vec], share: float, following: Span[Vec], steps: int) -> float:
    """Take a share of the pivot from a column. Returns the column's new product with the following pivot."""
    even = odd = splat(0.0)
    for step in range(steps):
        value = column[step] = fma(pivot[step], -share, column[step])
        even, odd = odd, fma(value, following[step], even)
    return lane(total(even + odd), 0)


@linked
def fold_scores(root: Span[float], scores: Span[Vec], terms: int, steps: int) -> None:
    """Take a tile of scores into a root, with one Householder reflection a column. This uses them up.

    The first vector after each column's scores holds its product with the pivot, which is the column in turn.
    """
    for other in range(terms):
        column = scores + other * COLUMN
        doubles(column + steps)[0] = dot(column, scores + (terms - 1) * COLUMN, steps)
    for term in range(terms - 1, -1, -1):
        pivot = scores + term * COLUMN
        row = root + term * terms
        squares = doubles(pivot + steps)[0]
        head = per_length = 0.0  # the reflection's vector has this head, and then the pivot's scores
        if not squares < _NEGLIGIBLE:
            norm = math.sqrt(row[term] * row[term] + squares)
            head = row[term] + norm
            per_length = 1.0 / (norm * head)
            row[term] = norm
        for other in range(term - 1, -1, -1):  # the following pivot first
            column = scores + other * COLUMN
            share = (head * row[other] + doubles(column + steps)[0]) * per_length
            if head:
                row[other] = share * head - row[other]
            doubles(column + steps)[0] = _reflect(column, pivot, share, pivot + -COLUMN, steps)


@workspace
def fold_workspace(terms: int) -> dict[str, Size]:
    return {"scores": terms * COLUMN}


@entry(reads("float64", 3), reads("int64"), writes("float64", 3), writes("float64"))
def fold_rows(scores: np.ndarray, bounds: np.ndarray, roots: np.ndarray, scratch: np.ndarray) -> None:
    """Take `scores[bounds[i] : bounds[i + 1], response]` into `roots[i, response]`."""
    _, responses, terms = scores.shape
    tile = fold_workspace(scratch, terms).scores
    for segment in range(len(bounds) - 1):
        for first in range(bounds[segment], bounds[segment + 1], TILE_ROWS):
            count = min(TILE_ROWS, bounds[segment + 1] - first)
            steps = steps_for(count)
            for response in range(responses):
                for term in range(terms):
                    column = tile + term * COLUMN
                    column[steps - 1] = splat(0.0)
                    for row in range(count):
                        doubles(column)[row] = scores[first + row, response, term]
                root = span(roots) + (segment * responses + response) * terms * terms
                fold_scores(root, tile, terms, steps)
