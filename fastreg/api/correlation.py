"""What `cor` and `cor_test` share."""

from collections.abc import Sequence

import numpy as np

from fastreg.engine.design import Design
from fastreg.engine.solution import Solution
from fastreg.errors import unknown
from fastreg.inputs.frames import Frame
from fastreg.inputs.keys import encode_keys
from fastreg.inputs.recipe import Chunk
from fastreg.results.status import warn
from fastreg.results.tally import Totals

METHODS = {"pearson": "Pearson's product-moment correlation", "spearman": "Spearman's rank correlation"}


def checked_method(method: str) -> str:
    if str(method).lower() not in METHODS:
        raise ValueError(unknown("method", method, METHODS))
    return method.lower()


def chunk_of(x: Sequence[str], y: Sequence[str], by: Sequence[str], frame: Frame) -> Chunk:
    predictors, responses = ([frame[name].block() for name in names] for names in (x, y))
    return Chunk(
        Design(frame.rows, predictors, responses), encode_keys([frame[name] for name in by], frame.rows)
    )


def solved(totals: Totals) -> Solution:
    """Neither variable is a model of the other, so coarse rounding must not make a correlation perfect."""
    return totals.states.with_float64_rounding().solve(True)


def warn_of_undefined(values: np.ndarray) -> None:
    if undefined := np.count_nonzero(np.isnan(values)):
        warn(
            f"{undefined:,} of {values.size:,} correlations are NaN: a column is constant or infinite, "
            "or too few rows have both"
        )
