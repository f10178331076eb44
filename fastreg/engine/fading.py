"""Fits at every row that forget. Each holds its own epoch's rows so far, and those of the epoch before."""

from typing import NamedTuple

import numpy as np

from fastreg import thresholds
from fastreg.engine.accumulate import accumulate_segments, empty_states
from fastreg.engine.ageing import EARLIER_EPOCH, Ages, decay_sums, scale_in_place, weighted
from fastreg.engine.allocation import paged
from fastreg.engine.design import Block, Design
from fastreg.engine.grouping import NO_ORDER, Grouping, Segments, fits_of, positions_in
from fastreg.engine.pieces import (
    NO_STATES,
    Adder,
    Pieces,
    chained,
    neighbours,
    state_adder,
)
from fastreg.engine.solution import Solution
from fastreg.engine.states import States
from fastreg.engine.threads import scratch
from fastreg.engine.window_layout import WindowLayout, lay_out, series_order
from fastreg.engine.windows import room_for_estimates, solution_of_windows, states_of_windows, void_estimates
from fastreg.kernels.series.fading import ANY_WIDTH, fader_for, fading_workspace
from fastreg.kernels.solve.estimates import STATUS
from fastreg.kernels.solve.factor import EMPTY, NO_DF, UNIT
from fastreg.kernels.sums.state import COUNT
from fastreg.lazy import lazy


class _Targets(NamedTuple):
    """The windows from `firsts[i]` to `firsts[i + 1]` end at position `i`. Or else each row has one."""

    windows: int
    firsts: np.ndarray = NO_ORDER
    places: np.ndarray = NO_ORDER  # of each window's results


class FadingWindows:
    """The windows of all rows so far, at every `step`th row of each group, and the rows' ages."""

    def __init__(self, grouping: Grouping, times: np.ndarray | None, step: int, ages: Ages) -> None:
        self._expanding = grouping, times, None, step
        self._ages = ages
        self._order, self._bounds = series_order(grouping, times)
        # The usual layout takes a good part of the time, so it waits until something needs it.
        is_plain = step == 1 and self._bounds[-1] == grouping.rows and not self._has_ties(times)
        self.rows = np.arange(grouping.rows) if is_plain else self.layout.rows
        self._targets = _Targets(grouping.rows) if is_plain else self._targets_for(np.arange(len(self.rows)))
        self._timeless = NO_ORDER if is_plain else self.layout.timeless

    @lazy
    def layout(self) -> WindowLayout:
        return lay_out(*self._expanding)

    def _arranged(self, values: np.ndarray) -> np.ndarray:
        return values[self._order] if len(self._order) else values[: self._bounds[-1]]

    def _has_ties(self, times: np.ndarray | None) -> bool:
        if times is None:
            return False
        arranged = self._arranged(times if times.dtype.kind == "f" else times.view(np.int64))
        return not np.isin(np.flatnonzero(arranged[1:] == arranged[:-1]) + 1, self._bounds).all()

    def _targets_for(self, windows: np.ndarray) -> _Targets:
        ends = self.layout.grouping.segments.ends[windows]
        places = np.argsort(ends, kind="stable")
        return _Targets(len(windows), np.cumsum(np.bincount(ends, minlength=self._bounds[-1] + 1)), places)

    @lazy
    def _series(self) -> tuple[Segments, np.ndarray]:
        """The rows of each group and epoch, and which of those go on from the one before."""
        epochs = self._ages.epochs
        if not isinstance(epochs, np.ndarray):
            return Segments(self._order, self._bounds[:-1], self._bounds[1:]), np.zeros(
                len(self._bounds) - 1, bool
            )
        epochs = self._arranged(epochs)
        cuts = np.union1d(self._bounds, np.flatnonzero(epochs[1:] != epochs[:-1]) + 1)
        starts = cuts[:-1]
        goes_on = (epochs[starts] == epochs[starts - 1] + 1) & ~np.isin(starts, self._bounds)
        return Segments(self._order, starts, cuts[1:]), goes_on

    def _before(self, design: Design, pieces: Pieces) -> tuple[np.ndarray, np.ndarray]:
        """The states of the rows that are remembered as each piece starts, and the sums of their decays."""
        goes_on = self._series[1][pieces.owners]
        if pieces.are_whole and not goes_on.any():
            return NO_STATES, NO_STATES
        decays, responses = self._ages.weights, design.n_responses
        states = accumulate_segments(weighted(design, decays), pieces.segments).states
        grouping = Grouping(design.rows, len(pieces.owners), segments=pieces.segments)
        sums = decay_sums(design, decays, grouping, states[:, COUNT])
        previous = neighbours(pieces.owners)[0]
        heirs = fits_of(np.flatnonzero(goes_on), responses)
        lasts = fits_of(np.searchsorted(pieces.owners, pieces.owners[goes_on]) - 1, responses)

        def totals(values: np.ndarray, add: Adder) -> tuple[np.ndarray, np.ndarray]:
            """Of the earlier pieces of the same epoch, and for each heir, of the whole epoch before."""
            earlier = chained(values, previous, add)
            inherited = earlier[lasts]
            add(inherited, np.arange(len(lasts)), values[lasts])
            return earlier, inherited

        add_states = state_adder(design.columns)
        states, inherited = totals(states, add_states)
        scale_in_place(inherited, np.full(len(heirs), EARLIER_EPOCH), design.columns)
        add_states(states, heirs, inherited)
        sums, inherited = totals(sums, np.add.at)
        sums[heirs] += inherited * [EARLIER_EPOCH, EARLIER_EPOCH**2]
        return states, np.ascontiguousarray(sums.T)

    def _scan(
        self, design: Design, intercept: bool, targets: _Targets, results: np.ndarray, solves: bool
    ) -> tuple[np.ndarray, int]:
        """Write the estimates, or else the states. Returns the counts of rows, and how many are flagged."""
        series = self._series[0]
        # Cutting a series costs two more passes, so pieces are only as short as the threads need.
        allowed = design.rows * design.n_responses // thresholds.ENOUGH_PIECES
        pieces = Pieces.of(series, np.arange(len(series.starts)), design, allowed)
        predictors = [*design.predictors, Block(self._ages.weights)]
        aged = Design(design.rows, predictors, design.responses, design.weights)
        traits = design.traits_by_response()
        is_narrow = design.columns <= thresholds.MOST_SCANNED_COLUMNS
        has_one_unit = (traits[:, -1, UNIT] == traits[:1, -1, UNIT]).all()
        fade = fader_for(design.columns if solves and is_narrow and has_one_unit else ANY_WIDTH)
        columns = aged.table, series.order
        model = *self._before(design, pieces), traits, traits.max(axis=0, initial=0), intercept, solves
        counts = paged(len(results), np.int64, np.zeros)

        def scan(table: np.ndarray, jobs: tuple[int, int]) -> int:
            memory = scratch(fading_workspace.size(design.columns))
            return fade(
                *columns, table, jobs, *model, targets.firsts, targets.places, results, counts, memory
            )

        return counts, sum(pieces.scan(design, scan))

    def solve(
        self, design: Design, intercept: bool, least: int | None = None, void: np.ndarray | None = None
    ) -> tuple[Solution, np.ndarray, np.ndarray]:
        """As `solve_windows`, and with each fit's count of rows."""
        responses = design.n_responses
        timeless = fits_of(self._timeless, responses)
        estimates = room_for_estimates(design, self._targets.windows, intercept, timeless)
        counts, flagged = self._scan(design, intercept, self._targets, estimates, True)
        flagged += len(timeless)
        if void is not None:
            flagged += void_estimates(estimates, np.flatnonzero(void & (counts > 0)))
        if least is None:  # the first rows weigh less than as many equal ones would
            excused = fits_of(self._opening(2 * (design.n_predictors + intercept)), responses)
            excused = excused[estimates[excused, STATUS].astype(np.int32) & (EMPTY | NO_DF) > 0]
            emptied = excused[:0]
        else:
            excused = emptied = np.setdiff1d(np.flatnonzero(counts < max(least, 1)), timeless, True)
        counts[emptied] = 0
        return *solution_of_windows(design, estimates, flagged, intercept, excused, emptied), counts

    def _opening(self, rows: int) -> np.ndarray:
        if len(self._targets.firsts):
            return self.layout.opening(rows)
        positions = positions_in(self._bounds[:-1], np.minimum(np.diff(self._bounds), rows))
        return self._order[positions] if len(self._order) else positions

    def states_at(self, design: Design, intercept: bool, windows: np.ndarray) -> States:
        """As `window_states`, for some windows."""
        values = empty_states(len(windows) * design.n_responses, design.columns)
        self._scan(design, intercept, self._targets_for(windows), values, False)
        return states_of_windows(design, values, len(windows))
