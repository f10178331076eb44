"""Fits made with the engine alone, from plain arrays."""

import numpy as np

from fastreg.engine.design import FLOAT32_ROUNDING, FLOAT64_ROUNDING, Block, Design
from fastreg.engine.grouping import Grouping
from fastreg.engine.states import States


def block_of(values):
    values = np.asarray(values)
    if values.dtype == np.float32:
        return Block(values, FLOAT32_ROUNDING)
    return Block(values.astype(float, copy=False), FLOAT64_ROUNDING)


def design_of(y, x, weights=None):
    responses = [] if y is None else [block_of(y)]
    return Design(len(x), [block_of(x)], responses, None if weights is None else block_of(weights))


def grouping_of(codes, count=None):
    return Grouping(len(codes), count or int(np.max(codes)) + 1, codes=np.asarray(codes, np.int32))


def states_of(y, x, codes=None, weights=None):
    return States.of(
        design_of(y, x, weights), Grouping.whole(len(x)) if codes is None else grouping_of(codes)
    )


def rows_of(y, x, codes=None, weights=None, chunks=1):
    """The chunks that the passes over residuals take."""
    codes = np.zeros(len(x), int) if codes is None else codes
    count = codes.max() + 1
    return [
        (
            design_of(y[part], x[part], None if weights is None else weights[part]),
            grouping_of(codes[part], count),
            np.arange(count),
        )
        for part in np.array_split(np.arange(len(x)), chunks)
    ]


def with_clusters(rows, clusters):
    parts = np.array_split(clusters, len(rows))
    labelled = [np.unique(part, return_inverse=True) for part in parts]
    return [
        (*chunk, grouping_of(codes), numbers) for chunk, (numbers, codes) in zip(rows, labelled, strict=True)
    ]
