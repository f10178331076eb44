"""`Links`: the used rows of some fits, as links between the strata of their effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fastreg.engine.allocation import aligned
from fastreg.engine.effects.tasks import Range, over_rows, split_responses
from fastreg.engine.threads import run
from fastreg.kernels.effects.links import join_strata, spread_values
from fastreg.kernels.simd import LANES

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(eq=False)
class Links:
    """Values of the strata are shaped (response, stratum, value), with whole vectors along the last axis."""

    strata: np.ndarray  # (effect, row)
    spans: Sequence[slice]  # of each effect's strata; the largest effect's span starts at 0
    fits: np.ndarray  # that each response and stratum belongs to
    n_fits: int
    row_weights: np.ndarray  # (response, row), or empty if every row counts once
    weights: np.ndarray  # (response, stratum)

    def spread(
        self, values: np.ndarray, sources: Sequence[int], targets: Sequence[int], part: slice
    ) -> np.ndarray:
        """See `spread_values`. The targets' strata are this part of them all."""
        inputs = self.strata, self.row_weights, np.array(sources), np.array(targets), values

        def work(rows: Range, responses: Range, totals: np.ndarray) -> None:
            spread_values(*inputs, rows, responses, part.start, totals)

        return over_rows(work, self.strata.shape[1], (len(values), part.stop - part.start, values.shape[2]))

    def unweighted(self) -> "Links":
        """The same links, with a weight of one for each used row."""
        links = replace(self, row_weights=(self.row_weights > 0).astype(float))
        ones = aligned((*self.weights.shape, LANES))
        ones.fill(1.0)
        counts = links.spread(ones, [0], range(len(self.spans)), slice(0, self.weights.shape[1]))
        links.weights = counts[:, :, 0].copy()
        return links

    def connected(self, first: int, second: int) -> np.ndarray:
        """For each response and stratum, one that stands for all those connected to it by two effects."""
        responses, n_strata = self.weights.shape
        used = self.weights > 0
        has_rows = np.bincount(self.fits[used], minlength=self.n_fits).reshape(-1, responses) > 0
        most_joins = sum(used[:, self.spans[each]].sum(axis=1) for each in (first, second)) - has_rows.sum(0)
        roots = np.tile(np.arange(n_strata), (responses, 1))
        inputs = self.strata[first], self.strata[second], self.row_weights, most_joins
        run(lambda some: join_strata(*inputs, some, roots), split_responses(responses, self.strata.shape[1]))
        return roots

    def matrix(self, first: Sequence[int], second: Sequence[int], parts: Sequence[slice]) -> "csr_array":
        """The weight that links the strata of some effects to those of others, which are these two parts.

        It has a block for each response.
        """
        from scipy.sparse import csr_array

        responses = len(self.weights)
        all_weights = (
            self.row_weights if len(self.row_weights) else np.ones((responses, self.strata.shape[1]))
        )
        response, row = np.nonzero(all_weights)
        weights = all_weights[response, row]
        sizes = [part.stop - part.start for part in parts]

        def places(effect: int, side: int) -> np.ndarray:
            return response * sizes[side] + (self.strata[effect, row] - parts[side].start)

        shape = responses * sizes[0], responses * sizes[1]
        blocks = (
            csr_array((weights, (places(one, 0), places(other, 1))), shape)
            for one in first
            for other in second
        )
        return sum(blocks, csr_array(shape))
