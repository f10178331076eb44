"""`cor_test`: one variable against one or many others."""

import numpy as np

from fastreg.api.correlation import METHODS, checked_method, model_of_columns, warn_of_undefined
from fastreg.data.adapters import UserData
from fastreg.data.arrays import name_of
from fastreg.data.layout import AxisLike
from fastreg.data.opening import has_columns, open_source
from fastreg.data.source import Axis
from fastreg.engine.ranks import Ranker
from fastreg.fitting import passes
from fastreg.formula.binding import Options, Responses, bind, column_names
from fastreg.formula.learning import with_kinds
from fastreg.inference.correlation import correlation_test
from fastreg.inference.distributions import check_alpha, check_alternative
from fastreg.na_values import NaValues, NaValuesLike
from fastreg.results import solving
from fastreg.results.axes import Groups
from fastreg.results.batch import Batch
from fastreg.results.hypothesis import Test, hypothesis_of, make_test


def cor_test(
    x: UserData,
    y: UserData,
    alternative: str = "two-sided",
    alpha: float = 0.05,
    by: UserData = None,
    data: UserData = None,
    method: str = "pearson",
    *,
    axis: AxisLike = None,
    na_values: NaValuesLike = None,
) -> Test:
    """Test the correlation of `x` with each column of `y`, in each group, over the rows that have both.

    With `data`, which may be anything that `ols` takes, `x`, `y` and `by` name columns. `alternative` may
    also be "greater" or "less", which makes Fisher's interval one-sided. `method` may be "spearman".

    `axis` is that of the rows. With it, two arrays or cubes of one shape are paired cell by cell.
    """
    method = checked_method(method)
    check_alpha(alpha)  # so that a mistake shows before any data is read
    check_alternative(alternative)
    if data is not None:
        if axis is not None:
            raise TypeError("axis= is for arrays and xarray objects, and not for data=")
        names = column_names("y", y, several=True)
        if not names:
            raise ValueError("y names no columns")
        source = open_source(data, NaValues.of(na_values))
        model = model_of_columns(source, column_names("x", x), names, column_names("by", by, several=True))
        responses = Responses(names[0], () if isinstance(y, str) else (Axis("response", np.array(names)),))
    elif isinstance(x, str) or isinstance(y, str):
        raise TypeError("column names need data=, as in cor_test('PM10', 'PM2.5', data=frame)")
    else:
        if getattr(x, "ndim", 1) > (2 if axis is None else 1) and not has_columns(x):  # it has cells
            x = {name_of(x) or "x": x}
        model, source, responses = bind(y, x, Options(by, axis=axis, na_values=NaValues.of(na_values)))
    if len(model.predictors) != 1:
        raise ValueError(
            f"x must be one column, not {len(model.predictors)}; y may have many, and cor gives a matrix"
        )
    source = source.loaded() if method == "spearman" else source
    totals, _, rows = passes.gather(with_kinds(model, source), source)
    batch = Batch(Groups(totals.labels), *responses, source.library)
    if method == "spearman" and batch.n_responses:
        chunk = next(rows())
        cells = np.arange(batch.n_responses)
        firsts = cells if chunk.design.own_places else np.zeros_like(cells)
        ranker = Ranker([*chunk.design.predictors, *chunk.design.responses], chunk.grouping)
        solution = ranker.fits(firsts, firsts[-1] + 1 + cells)
    else:
        # Neither variable is a model of the other, so coarse rounding must not make a correlation perfect.
        solution = totals.states.with_float64_rounding().solve(True)
    fields = correlation_test(solution, alternative, alpha)
    filled, causes = solving.touched_by_fills(totals, batch)
    if filled is not None:
        fields = tuple(np.where(filled, np.nan, each) for each in fields)
    warn_of_undefined(int(np.isnan(fields[0]).sum()), batch.size, causes)
    subject = (
        f"{model.predictors[0]} and {f'{batch.n_responses:,} columns' if batch.axes else batch.response}"
    )
    hypothesis = hypothesis_of("correlation" if method == "pearson" else "rho", alternative, 0)
    return make_test(batch, fields, METHODS[method], subject, hypothesis, alpha)
