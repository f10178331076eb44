"""Cutting series into pieces that the lanes scan side by side, each from the state of the rows before it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg import thresholds
from fastreg.engine.accumulate import merge_distinct
from fastreg.engine.design import Design
from fastreg.engine.grouping import Segments, fits_of, positions_in
from fastreg.engine.threads import run
from fastreg.kernels.simd import LANES

Adder = Callable[
    [np.ndarray, np.ndarray, np.ndarray], None
]  # adds to some distinct rows of a table, in place

NO_STATES = np.empty((0, 0))
_LIKE_LENGTHS = 16  # pieces that differ by fewer rows may stay side by side


class Pieces(NamedTuple):
    """Segments that are not empty, and the series that each is of. Those of one series follow each other."""

    segments: Segments
    owners: np.ndarray

    @classmethod
    def of(cls, series: Segments, owners: np.ndarray, design: Design, allowed: int = 0) -> "Pieces":
        """Cut each of some series into equal pieces. One whose owner is -1 is left out.

        A piece may have the `allowed` rows even if they outgrow the cache.
        """
        order, starts, ends = series
        cached = thresholds.PIECE_WORK // (design.columns + 2) ** 3
        longest = max(cached, allowed, thresholds.FEWEST_ROWS_A_PIECE)
        sizes = np.where(owners >= 0, ends - starts, 0)
        counts = -(-sizes // longest)
        cut = np.repeat(np.arange(len(counts)), counts)
        numbers = positions_in(np.zeros_like(counts), counts)
        firsts, lasts = (starts[cut] + sizes[cut] * each // counts[cut] for each in (numbers, numbers + 1))
        return cls(Segments(order, firsts, lasts), owners[cut])

    @property
    def are_whole(self) -> bool:
        return bool((self.owners[1:] != self.owners[:-1]).all())

    def scan(self, design: Design, work: Callable[[np.ndarray, tuple[int, int]], object]) -> list:
        """Call `work` on all threads, with the kernels' table of the pieces and a range of its jobs."""
        _, starts, ends = self.segments
        # Lanes wait for the longest among them, so pieces of like length go together.
        numbers = np.argsort((starts - ends) // _LIKE_LENGTHS, kind="stable")
        table = np.stack([starts[numbers], ends[numbers], self.owners[numbers], numbers], axis=1)
        jobs = len(table) * design.n_responses
        leaders = numbers[np.arange(0, jobs, LANES) // max(design.n_responses, 1)]
        effort = np.cumsum((ends - starts)[leaders] + 2) * (design.columns + 2) ** 3
        is_first = np.diff(effort // thresholds.PIECE_WORK_A_TASK, prepend=-1) > 0
        bounds = [*(LANES * np.flatnonzero(is_first)).tolist(), jobs]
        return run(lambda part: work(table, part), list(zip(bounds, bounds[1:], strict=False)))


def neighbours(owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each piece, the one before it and the one after it in its series, or -1."""
    by_owner = np.argsort(owners, kind="stable")
    follows = np.diff(owners[by_owner]) == 0
    previous, following = np.full((2, len(owners)), -1)
    previous[by_owner[1:][follows]] = by_owner[:-1][follows]
    following[by_owner[:-1][follows]] = by_owner[1:][follows]
    return previous, following


def chained(values: np.ndarray, links: np.ndarray, add: Adder) -> np.ndarray:
    """For each piece and response, the total of all the pieces that its chain of links leads to."""
    responses = len(values) // max(len(links), 1)
    totals = values[fits_of(links, responses)]
    totals[np.repeat(links < 0, responses)] = 0.0
    links = links.copy()
    while len(linked := np.flatnonzero(links >= 0)):  # each round doubles the pieces that a total covers
        add(totals, fits_of(linked, responses), totals[fits_of(links[linked], responses)])
        links[linked] = links[links[linked]]
    return totals


def state_adder(columns: int) -> Adder:
    return lambda states, rows, more: merge_distinct(states, rows, more, np.arange(len(rows)), columns)
