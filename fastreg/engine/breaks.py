"""The cut at which two fits of a series leave the smallest squares."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastreg.engine.accumulate import accumulate_segments
from fastreg.engine.design import Design
from fastreg.engine.grouping import Grouping, fits_of
from fastreg.engine.pieces import NO_STATES, Pieces, chained, neighbours, state_adder
from fastreg.engine.solution import Solution
from fastreg.engine.threads import scratch
from fastreg.kernels.series.breaks import breaks_workspace, find_cuts

# A chunk's design, its groups with their rows in series order, and each group's position in the batch or -1.
_Placed = tuple[Design, Grouping, np.ndarray]


class Cuts(NamedTuple):
    """The best cuts within one chunk, for the fits that have one there."""

    fits: np.ndarray
    shares: np.ndarray  # of the fit's squared residuals, that the two fits leave
    rows: np.ndarray  # of the chunk, that start the second fit


class CutSearch:
    """A search among the cuts that have from `fewest` to `most` of a fit's used rows before them.

    It takes either all the rows at once, or the chunks of a stream in order, once it has surveyed them.
    """

    def __init__(self, solution: Solution, fewest: np.ndarray, most: np.ndarray) -> None:
        units = np.tile(solution.units[solution.n_predictors :], solution.n_groups)
        self._solution = solution
        self._fits = np.stack([fewest, most, solution.residual_norm * units])
        self._outside: Iterator[tuple[np.ndarray, np.ndarray]] | None = None

    def survey(self, chunks: Iterable[_Placed]) -> None:
        """Find the states of the rows before each piece of each chunk, and of those after it."""
        states, owners = [], []
        for design, grouping, positions in chunks:
            pieces = self._pieces(design, grouping, positions)
            states.append(accumulate_segments(design, pieces.segments).states)
            owners.append(pieces.owners)
        joined = np.concatenate(states)
        ends = np.cumsum([len(each) for each in states])
        add = state_adder(self._solution.n_predictors + 2)
        sides = (chained(joined, links, add) for links in neighbours(np.concatenate(owners)))
        self._outside = zip(*(np.split(side, ends[:-1]) for side in sides), strict=True)

    def _pieces(self, design: Design, grouping: Grouping, positions: np.ndarray) -> Pieces:
        solution = self._solution
        if not design.suits(solution.n_predictors, solution.n_responses):
            raise ValueError("the columns are not those of the fit")  # the kernels trust them
        if positions.max(initial=-1) >= solution.n_groups:
            raise IndexError(f"there are only {solution.n_groups:,} groups")
        return Pieces.of(grouping.segments, positions, design)

    def search(self, design: Design, grouping: Grouping, positions: np.ndarray) -> Cuts:
        pieces = self._pieces(design, grouping, positions)
        if self._outside is None and not pieces.are_whole:
            self.survey([(design, grouping, positions)])
        before, after = (NO_STATES, NO_STATES) if self._outside is None else next(self._outside)
        order, starts, ends = pieces.segments
        shares = np.empty((len(starts), design.n_responses))
        if len(before) not in (0, shares.size):
            raise ValueError("the rows are not those that were surveyed")
        places = np.empty(shares.shape, np.int64)
        longest = int((ends - starts).max(initial=0))
        columns = design.table, order
        model = design.traits_by_response(), self._solution.intercept, self._fits

        def scan(table: np.ndarray, jobs: tuple[int, int]) -> None:
            memory = scratch(breaks_workspace.size(design.columns, longest))
            find_cuts(
                *columns, table, jobs, longest, before, after, *model, shares.ravel(), places.ravel(), memory
            )

        pieces.scan(design, scan)
        fits, shares, places = _best_of_each_series(pieces.owners, shares, places)
        return Cuts(fits, shares, order[places] if len(order) else places)


def _best_of_each_series(
    owners: np.ndarray, shares: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fits that have a cut, with their least share and the first place that has it."""
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    if len(firsts) < len(owners):
        least = np.minimum.reduceat(shares, firsts)
        is_least = shares == np.repeat(least, np.diff(firsts, append=len(owners)), axis=0)
        places = np.minimum.reduceat(np.where(is_least, places, places.max()), firsts)
        shares = least
    found = shares < np.inf
    return fits_of(owners[firsts], shares.shape[1])[found.ravel()], shares[found], places[found]
