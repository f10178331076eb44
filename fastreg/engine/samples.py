"""Evenly spread rows of each of many fits, as dense arrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg import thresholds
from fastreg.engine.design import Block, Design, OwnColumn, Predictor
from fastreg.engine.grouping import Segments
from fastreg.engine.threads import slices


class Samples(NamedTuple):
    """In the model's units, with NaN throughout a row that is unused or is padding."""

    columns: np.ndarray  # (column, fit, row): the predictors and then the response
    weights: np.ndarray  # (fit, row)

    def of_fits(self, fits: np.ndarray) -> "Samples":
        return Samples(self.columns[:, fits], self.weights[fits])


class Sampling:
    """About `wanted` used rows of each fit. Which ones follows from that fit's own size alone."""

    def __init__(self, design: Design, segments: Segments, nobs: np.ndarray, wanted: int) -> None:
        self._design = design
        self._segments = segments
        self._sizes = np.repeat(segments.ends - segments.starts, design.n_responses)
        self._lengths = np.minimum(self._sizes * wanted // np.maximum(nobs, 1), self._sizes)

    def tasks(self, fits: np.ndarray) -> list[np.ndarray]:
        """The fits in lots of like length, so that little is padding, and in the order of their responses."""
        doublings = np.frexp(self._lengths[fits])[1]
        tasks = []
        for doubling in np.unique(doublings).tolist():
            own = fits[doublings == doubling]
            own = own[np.argsort(own % self._design.n_responses, kind="stable")]
            together = max((thresholds.RESISTANT_VALUES_A_SAMPLING >> doubling) // self._design.columns, 1)
            tasks += [own[part] for part in slices(len(own), together)]
        return tasks

    def of(self, task: np.ndarray) -> Samples:
        design = self._design
        order, starts, _ = self._segments
        groups, responses = np.divmod(task, design.n_responses)
        lengths = self._lengths[task, None]
        places = np.arange(lengths.max())
        strides = self._sizes[task, None] / lengths
        rows = starts[groups, None] + (np.minimum(places, lengths - 1) * strides).astype(np.int64)
        if len(order):
            rows = order[rows]
        predictors = [_values(each, rows, responses) for each in design.predictors]
        columns = np.concatenate([*predictors, _own_values(design.responses, rows, responses)])
        weights = _values(design.weights, rows, responses)[0] if design.weights else np.ones(rows.shape)
        is_used = (places < lengths) & (weights > 0) & ~np.isnan(columns).any(axis=0)
        np.copyto(columns, np.nan, where=~is_used)
        return Samples(columns, np.where(is_used, weights, np.nan))


def _values(columns: Predictor, rows: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """Shaped (column, fit, row)."""
    if isinstance(columns, OwnColumn):
        return _own_values(columns.blocks, rows, responses)
    values = columns.take(rows.ravel()).floats()
    return values.reshape(rows.size, columns.width).T.reshape(columns.width, *rows.shape)


def _own_values(blocks: Sequence[Block], rows: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """Each fit's values from the column of its response. The responses ascend."""
    values = np.empty((1, *rows.shape))
    firsts = np.cumsum([0, *(block.width for block in blocks)])
    bounds = np.searchsorted(responses, firsts)
    for place in np.flatnonzero(np.diff(bounds)).tolist():
        block = blocks[place]
        fits = slice(bounds[place], bounds[place + 1])
        if block.values.ndim == 1:
            values[:, fits] = _values(block, rows[fits], responses[fits])
        else:
            cells = np.unravel_index(responses[fits, None] - firsts[place], block.values.shape[1:])
            values[0, fits] = replace(block, values=block.values[rows[fits], *cells]).floats()
    return values
