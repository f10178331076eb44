"""The subsets of terms that leave the least unexplained, by branch and bound, `LANES` fits at a time.

The search goes down a tree. Each step takes in one later term, by eliminating its columns from the sums of
those after it. Most of the tree lies near the last terms, where few columns are left, so a subset costs only
a few operations. Each level keeps its own sums, so nothing is ever undone and rounding does not build up.
"""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.simd import (
    LANES,
    Span,
    Vec,
    Wide,
    any_lane,
    fma,
    integers,
    keep,
    leading,
    plus_product,
    reciprocal,
    select,
    smaller,
    span,
    splat,
    staged,
    tidied,
    wides,
)
from fastreg.kernels.solve.estimates import SOLVER, load_fits, stored_in
from fastreg.kernels.solve.factor import (
    ALIAS_NOISE,
    PIVOT,
    RESPONSE_NOISE,
    SPREAD,
    TOLERANCE,
    factor_size,
    factorise,
    inverse_pivot,
    notes_on,
)
from fastreg.kernels.sums.state import COUNT, padded_size, products, store_lanes
from fastreg.kernels.workspace import Parts, Size, workspace

# A fit's table has a row for each size: the lowest scaled sum of squares, and then that subset's terms.
LOWEST, TERMS = 0, 1
_BOUNDED_FROM = 4  # sizes below a branch; with fewer, trying its subsets is quicker than bounding them

# What a column's remainder must exceed to be taken in: all that the sums resolve, the noise that it may hold
# in the whole model, or that in the subset. The last is slow, and differs only if a term is aliased.
_RESOLVED, _WHOLE_NOISE, _SUBSET_NOISE = range(3)


@workspace
def search_workspace(columns: int, most: int) -> dict[str, Size]:
    return {
        "state": padded_size(columns),
        "factor": factor_size(columns),
        "fits": 1,
        "heads": 1,
        "places": 1,
        "levels": columns * (columns + 1) * (most + 1),
        "ratios": columns * columns,  # for each column, its multiples of the remainders that were taken in
        "multiples": columns,
        "before": columns,  # for each column that was taken in, the one before it, or 0
        "latest": most + 1,  # for each level, the last column that was taken in, or 0
        "path": most + 1,
        "limits": most + 1,
        "best": (most + 1) * (most + 1) + LANES,
    }


@staged
def _level(levels: Span[Vec], columns: int, depth: int) -> Span[Wide]:
    """A lower triangle of sums of products, row after row."""
    return wides(levels + columns * (columns + 1) * depth)


@staged
def _row(triangle: Span[Wide], column: int) -> Span[Wide]:
    return triangle + ((column * (column + 1)) >> 1)


@inner
def _restore(work: Parts, columns: int) -> None:
    """The first level: the factored sums, with all but the intercept's elimination undone."""
    for column in range(1, columns):
        own = products(work.state, column)
        sums = _row(_level(work.levels, columns, 0), column)
        for other in range(1, column + 1):
            sums[other] = own[other]
        for earlier in range(1, column):
            ratio = own[earlier] * inverse_pivot(notes_on(work.factor, columns, earlier))[0]
            for other in range(earlier + 1, column + 1):
                sums[other] += ratio * products(work.state, other)[earlier]


@inner
def _above_noise(remainder: Wide, tolerance: Vec) -> Vec:
    return select(leading(remainder) <= tolerance * tolerance, 0.0, leading(remainder))


@inner
def _noise_in_subset(work: Parts, columns: int, column: int) -> Vec:
    """As the factorisation finds it, from the multiples of the columns that form this one's remainder."""
    before = integers(work.before)
    for earlier in range(column):
        work.multiples[earlier] = splat(0.0)
    work.multiples[column] = splat(1.0)
    noise = splat(0.0)
    while column:
        multiple = work.multiples[column]
        noise = fma(abs(multiple), notes_on(work.factor, columns, column)[ALIAS_NOISE], noise)
        earlier = before[column]
        while earlier:
            work.multiples[earlier] += multiple * work.ratios[column * columns + earlier]
            earlier = before[earlier]
        column = before[column]
    return noise


@inner
def _take_in(work: Parts, columns: int, depth: int, first: int, end: int, needed: int, rule: int) -> None:
    """Make the next level, by eliminating some columns from those before `needed`, and from the response.

    A column is passed over if its remainder is noise by the `rule`. A bound must take in all that the sums
    resolve, since a subset may have that column in place of the one that it nearly repeats.
    """
    source = _level(work.levels, columns, depth)
    target = _level(work.levels, columns, depth + 1)
    last = columns - 1
    for column in range(first, end):
        integers(work.before)[column] = integers(work.latest)[depth] if column == first else column - 1
        pivot = _row(source, column)[column]
        notes = notes_on(work.factor, columns, column)
        tolerance = notes[SPREAD] * RESPONSE_NOISE if rule == _RESOLVED else notes[TOLERANCE]
        if rule == _SUBSET_NOISE:
            tolerance = _noise_in_subset(work, columns, column)
        inverse = keep(_above_noise(pivot, tolerance) > 0.0, reciprocal(pivot))
        for place in range(column + 1, needed + 1):
            row = last if place == needed else place
            old, new = _row(source, row), _row(target, row)
            ratio = -(old[column] * inverse)
            work.ratios[row * columns + column] = leading(ratio)
            for other in range(column + 1, place):
                new[other] = tidied(plus_product(old[other], ratio, _row(source, other)[column]))
            new[row] = tidied(plus_product(old[row], ratio, old[column]))
        source = target
    integers(work.latest)[depth + 1] = end - 1


@inner
def _left_over(work: Parts, columns: int, depth: int) -> Vec:
    last = columns - 1
    remainder = _row(_level(work.levels, columns, depth), last)[last]
    return _above_noise(remainder, notes_on(work.factor, columns, last)[TOLERANCE])


@inner
def _largest_hopeful(work: Parts, columns: int, most: int, depth: int, first: int, limit: int) -> int:
    """The largest size that the columns from `first` on could improve, since no subset beats them all."""
    _take_in(work, columns, depth, first, columns - 1, columns - 1, _RESOLVED)
    bound = _left_over(work, columns, depth + 1)
    while limit > depth and not any_lane(bound < work.best[limit * (most + 1) + LOWEST]):
        limit -= 1
    return limit


@inner
def _compare(work: Parts, columns: int, most: int, size: int) -> None:
    """Keep the subset in hand, in the lanes where it is the best of its size so far."""
    left = _left_over(work, columns, size)
    best = work.best + size * (most + 1)
    is_better = left < best[LOWEST]
    if any_lane(is_better):
        best[LOWEST] = select(is_better, left, best[LOWEST])
        for place in range(size):
            best[TERMS + place] = select(is_better, splat(integers(work.path)[place]), best[TERMS + place])


@inner
def _has_margins(path: Span[int], depth: int, margins: Span[int], count: int) -> bool:
    for place in range(depth if count else 0):
        count -= margins[path[place]]
    return count == 0


@inner
def _has_aliased_terms(work: Parts, columns: int) -> bool:
    least = splat(np.inf)
    for column in range(1, columns - 1):
        least = smaller(least, notes_on(work.factor, columns, column)[PIVOT])
    return any_lane((least == 0.0) & (work.state[COUNT] > 0.0))


@inner
def _search(work: Parts, columns: int, most: int, tree: np.ndarray, fixed: int, left_out: int) -> None:
    terms = len(tree)
    path = integers(work.path)
    limits = integers(work.limits)
    rule = _SUBSET_NOISE if _has_aliased_terms(work, columns) else _WHOLE_NOISE
    integers(work.latest)[0] = 0
    depth = term = 0
    limit = most  # of the sizes that are still worth trying from here
    _compare(work, columns, most, 0)
    while True:
        if term < terms and depth < limit:
            about = span(tree) + term * tree.shape[1]
            is_wanted = term >= fixed or not (left_out >> (fixed - 1 - term)) & 1
            if is_wanted and _has_margins(path, depth, about + 3, about[2]):
                needed = about[1] if depth + 1 == limit else columns - 1
                _take_in(work, columns, depth, about[0], about[1], needed, rule)
                path[depth] = term
                limits[depth] = limit
                depth += 1
                _compare(work, columns, most, depth)
            elif is_wanted and term < fixed:
                return
            term += 1
        elif depth and path[depth - 1] >= fixed:
            depth -= 1
            term = path[depth] + 1
            limit = min(limits[depth], depth + terms - term)
            if limit - depth >= _BOUNDED_FROM:
                limit = _largest_hopeful(work, columns, most, depth, tree[term, 0], limit)
        else:
            return


@entry(*SOLVER[:-2], INT, reads("int64", 2), INT, INT, writes("float64", 2), writes("float64"))
def search_subsets(
    states: np.ndarray,
    tails: np.ndarray,
    head_of: np.ndarray,
    fits: tuple[int, int],
    columns: int,
    intercept: bool,
    traits: np.ndarray,
    most: int,
    tree: np.ndarray,
    fixed: int,
    left_out: int,
    tables: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Write a flat table for each of the fits, with sizes up to `most`.

    `tree` has a row for each term: its first column, its end, how many margins it has, and then a 1 for each
    term that is one of those, which come before it. The first `fixed` terms are in or out as the bits of
    `left_out` say, from the highest down, so that several tasks can share a search.
    """
    work = search_workspace(scratch, columns, most)
    stored = stored_in(states, tails, head_of, traits)
    out = span(tables) + -fits[0] * tables.shape[1]  # so that a fit is its own row number
    for first in range(fits[0], fits[1], LANES):
        heads = load_fits(work, columns, stored, fits, first)
        factorise(work.state, work.factor, columns, intercept, heads)
        _restore(work, columns)
        for slot in range(tables.shape[1]):
            work.best[slot] = splat(np.inf)
        _search(work, columns, most, tree, fixed, left_out)
        store_lanes(work.best, tables.shape[1], out, integers(work.fits), min(LANES, fits[1] - first))
