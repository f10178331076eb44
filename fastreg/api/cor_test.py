"""`cor_test`: one variable against one or many others."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastreg.api import gathering
from fastreg.api.correlation import METHODS, checked_method, chunk_of, solved, warn_of_undefined
from fastreg.engine.ranks import Ranker
from fastreg.engine.solution import Solution
from fastreg.files import Role
from fastreg.inference.correlation import correlation_test
from fastreg.inference.distributions import tail_of
from fastreg.inputs.arrays import Axis
from fastreg.inputs.binding import column_names
from fastreg.inputs.cubes import model_of
from fastreg.inputs.recipe import Chunk
from fastreg.inputs.sources import in_one_frame, is_dask, open_source
from fastreg.results.batch import Batch
from fastreg.results.hypothesis import Test, Wording, hypothesis_of, make_test


def cor_test(
    x: Any,
    y: Any,
    alternative: str = "two-sided",
    alpha: float = 0.05,
    by: Any = None,
    data: Any = None,
    method: str = "pearson",
) -> Test:
    """Test the correlation of `x` with each column of `y`, in each group, over the rows that have both.

    With `data`, which may be anything that `ols` takes, `x`, `y` and `by` name columns. `alternative` may
    also be "greater" or "less", which makes Fisher's interval one-sided. `method` may be "spearman".
    """
    method, _ = checked_method(method), tail_of(alpha, alternative)
    ranked = method == "spearman"
    if data is None:
        if isinstance(x, str) or isinstance(y, str):
            raise TypeError("column names need data=, as in cor_test('PM10', 'PM2.5', data=frame)")
        x, y, by = (each.compute() if ranked and is_dask(each) else each for each in (x, y, by))
        model = model_of(y, x, by)
        if len(model.recipe.predictors) != 1:
            raise ValueError(
                f"x must be one column, not {len(model.recipe.predictors)}; y may have many, "
                "and cor gives a matrix"
            )
        batch, name = gathering.array_batch(model), model.recipe.predictors[0]
        labels, solution = (
            _of_ranks(model.arrays.chunk(model.recipe)) if ranked else _of_values(gathering.of_arrays(model))
        )
    else:
        (name,), names, keys = column_names("x", x), column_names("y", y, True), column_names("by", by, True)
        if not names:
            raise ValueError("y names no columns")
        source = open_source(data)
        source.select(dict.fromkeys(keys, Role.KEY) | dict.fromkeys([name, *names], Role.NUMBER))
        to_chunk = partial(chunk_of, [name], names, keys)
        if ranked:
            labels, solution = _of_ranks(to_chunk(in_one_frame(source, keys)))
        else:
            labels, solution = _of_values(gathering.of_source(source, to_chunk))
        batch = Batch(
            None, () if isinstance(y, str) else (Axis("response", np.array(names)),), names[0], source.library
        )
    batch, fields = replace(batch, groups=labels), correlation_test(solution, alternative, alpha)
    warn_of_undefined(fields[0])
    subject = f"{name} and {f'{batch.n_responses:,} columns' if batch.axes else batch.response}"
    hypothesis = hypothesis_of("correlation" if method == "pearson" else "rho", alternative, 0)
    return make_test(batch, fields, Wording(METHODS[method], subject, hypothesis), alpha)


def _of_values(gathered: gathering.Gathered) -> tuple[Any, Solution]:
    """The group labels, and the regressions behind the tests."""
    return gathered.totals.labels, solved(gathered.totals)


def _of_ranks(chunk: Chunk) -> tuple[Any, Solution]:
    design, others = chunk.design, np.arange(chunk.design.n_responses)
    if not len(others):
        return _of_values(gathering.of_chunk(chunk))
    ranker = Ranker([*design.predictors, *design.responses], chunk.keys.grouping)
    return chunk.keys.labels, ranker.fits(0 * others, others + 1)
