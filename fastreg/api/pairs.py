"""`pairs`: a scatter-plot matrix."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastreg.api.cor import cor
from fastreg.api.correlation import chosen_columns, model_of_columns
from fastreg.data.adapters import UserData
from fastreg.data.opening import open_source
from fastreg.na_values import NaValues, NaValuesLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fastreg.results.plots.canvas import AxesLike

_MOST_COLUMNS = 12


def pairs(
    data: UserData,
    columns: Sequence[str] | None = None,
    *,
    na_values: NaValuesLike = None,
    ax: "AxesLike" = None,
) -> "Figure":
    """Plot each numeric column against each other, with histograms and correlations. Returns the figure."""
    from fastreg.results.plots.matrix import scatter_matrix

    if isinstance(data, np.ndarray) and data.ndim == 2:
        data = {f"x{number}": column for number, column in enumerate(data.T, 1)}
    source = open_source(data, NaValues.of(na_values))
    names = chosen_columns(source, columns)
    if not 2 <= len(names) <= _MOST_COLUMNS:
        raise ValueError(
            f"pairs can show 2 to {_MOST_COLUMNS} numeric columns, not {len(names)}; "
            "choose some with columns="
        )
    model_of_columns(source, [], names, [])
    frame = source.loaded().sample()
    values = {name: frame[name].block().floats() for name in names}
    trusted = {name: () for name in names if source.na_values.trusts(name)}
    return scatter_matrix(values, np.asarray(cor(values, na_values=trusted)), ax)
