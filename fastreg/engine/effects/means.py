"""`StratumMeans`: what the effects explain of each variable, and taking that out of rows."""

from dataclasses import dataclass

import numpy as np

from fastreg import limits
from fastreg.engine.design import Block, Design, OwnColumn, Predictor
from fastreg.engine.effects.tasks import Range, over_rows
from fastreg.engine.threads import scratch
from fastreg.kernels.effects.remainders import remainders_workspace, take_out_means
from fastreg.kernels.simd import LANES
from fastreg.kernels.solve.factor import ROUNDING, UNIT

NO_WEIGHTS = np.empty((0, 0))
_NO_REMAINDERS = np.empty((0, 0, 0))
_INESTIMABLE_FROM = 1e-6


@dataclass(eq=False)
class StratumMeans:
    """For each response and stratum, a part of each variable's mean. A row's parts add up over its effects.

    A stratum is one level of one effect, within one group. `values` is shaped (response, stratum, value),
    with the variables' leading halves, their trailing halves and the stratum's weight, in stored units. An
    unused stratum's means are NaN. Methods take the rows' `strata`, shaped (effect, row), with -1 for an
    unknown one.

    With several effects, the parts can change without changing any fitted row. `leeway` is one such change,
    chosen at random. It adds up to zero in just those combinations of strata that can be predicted.
    """

    values: np.ndarray
    leeway: np.ndarray | None = None

    @property
    def variables(self) -> int:
        return self.values.shape[2] // 2

    @property
    def weights(self) -> np.ndarray:
        return self.values[:, :, -1]

    @property
    def rounded(self) -> np.ndarray:
        """Shaped (response, stratum, variable), with the response last."""
        return self.values[:, :, : self.variables]

    def add(self, change: np.ndarray) -> None:
        """Without rounding, since a correction may be far smaller than the mean."""
        leading = self.rounded
        trailing = self.values[:, :, self.variables : -1]
        total = leading + change
        kept = total - leading
        trailing += (leading - (total - kept)) + (change - kept)
        leading[:] = total + trailing
        trailing -= leading - total

    def take(self, strata: np.ndarray, responses: np.ndarray) -> "StratumMeans":
        places = np.ix_(responses, strata)
        return StratumMeans(self.values[places], None if self.leeway is None else self.leeway[places])

    def of_rows(self, by_stratum: np.ndarray, strata: np.ndarray) -> np.ndarray:
        """A value of each response and stratum, added up over each row's strata: shaped (response, row)."""
        padded = np.hstack([by_stratum, np.full((len(by_stratum), 1), np.nan)])
        return sum((padded.take(own, axis=1) for own in strata[1:]), padded.take(strata[0], axis=1))

    def inestimable(self, strata: np.ndarray) -> np.ndarray:
        """The rows whose strata are unknown, unused or not connected, shaped (response, row)."""
        leeway = np.where(self.weights > 0, 0.0 if self.leeway is None else self.leeway, np.nan)
        return ~(np.abs(self.of_rows(leeway, strata)) < _INESTIMABLE_FROM)

    def taken_from(self, design: Design, strata: np.ndarray) -> Design:
        """The design within the strata. With several responses, each has its own predictors."""
        remainders = self.empty_remainders(design)
        self.subtract(design, strata, remainders)
        return within_design(design, remainders)

    def empty_remainders(self, design: Design) -> np.ndarray:
        shape = len(self.values), design.rows, self.variables
        limits.check_held_rows("taking out fixed effects", design.rows, shape[0] * self.variables)
        return np.empty(shape)

    def subtract(
        self,
        design: Design,
        strata: np.ndarray,
        remainders: np.ndarray = _NO_REMAINDERS,
        weights: np.ndarray = NO_WEIGHTS,
        with_totals: bool = False,
    ) -> np.ndarray:
        """See `take_out_means`. Returns the totals, padded to whole vectors."""
        responses, n_strata, _ = self.values.shape
        if not design.suits(self.variables - 1, responses) or strata.shape[1] != design.rows:
            raise ValueError("the columns are not those of the fit")  # the kernel trusts them
        inputs = design.table, strata, self.values

        def work(rows: Range, chosen: Range, totals: np.ndarray) -> None:
            memory = scratch(remainders_workspace.size(design.columns))
            take_out_means(*inputs, rows, chosen, remainders, weights, totals, memory)

        width = (self.variables // LANES + 1) * LANES if with_totals else 0
        return over_rows(work, design.rows, (responses, n_strata, width))


def within_design(design: Design, remainders: np.ndarray) -> Design:
    """A design over the remainders of another's variables, with its units and weights."""
    traits = design.traits[1:].tolist()
    by_row = remainders.transpose(1, 0, 2)

    def block(values: np.ndarray, place: int) -> Block:
        return Block(values, traits[place][ROUNDING], unit=traits[place][UNIT])

    count = design.n_predictors
    predictors: list[Predictor] = [
        block(by_row[:, 0, place], place)
        if len(remainders) == 1
        else OwnColumn([block(by_row[:, :, place], place)])
        for place in range(count)
    ]
    responses = []
    start = 0
    for each in design.responses:
        responses.append(block(by_row[:, start : start + each.width, count], count + start))
        start += each.width
    return Design(design.rows, predictors, responses, design.weights)
