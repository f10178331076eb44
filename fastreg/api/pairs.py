"""`pairs`: a scatter-plot matrix."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastreg.api.cor import cor
from fastreg.errors import FitWarning
from fastreg.files import Role
from fastreg.inputs.binding import column_names
from fastreg.inputs.sources import in_one_frame, open_source

_MOST_COLUMNS = 12


def pairs(data: Any, columns: Sequence[str] | None = None) -> Any:
    """Plot each numeric column against each other, with histograms and correlations. Returns the figure."""
    from fastreg.results.plots.matrix import scatter_matrix

    if isinstance(data, np.ndarray) and data.ndim == 2:
        data = {f"x{number}": column for number, column in enumerate(data.T, 1)}
    source = open_source(data)
    names = column_names("columns", columns, True) or source.numeric_names()
    if not 2 <= len(names) <= _MOST_COLUMNS:
        raise ValueError(
            f"pairs can show 2 to {_MOST_COLUMNS} numeric columns, not {len(names)}; "
            "choose some with columns="
        )
    source.select(dict.fromkeys(names, Role.NUMBER))
    frame = in_one_frame(source)
    values = {name: frame[name].block().floats() for name in names}
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # the plot shows what is undefined
        return scatter_matrix(values, np.asarray(cor(values)))
