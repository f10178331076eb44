"""Tables of results, in the library of the input frame."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.data.frame import PANDAS, POLARS
from fastreg.data.labels import Labels
from fastreg.inference import anova
from fastreg.inference.distributions import adjust_pvalues
from fastreg.results import by_row, checks
from fastreg.results.axes import Groups
from fastreg.results.batch import Batch
from fastreg.results.margins import margins_of
from fastreg.results.result import Result
from fastreg.results.status import Status, word_for

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Table = Any  # a pandas, polars or Arrow table, as the input was
_WORDS = [word_for(status) for status in range(1 << len(Status))]


def make_table(
    library: str,
    labels: "Iterable[tuple[str, np.ndarray | pa.Array]]",
    columns: "Mapping[str, np.ndarray | pa.Array]",
    index: "pd.Index | None" = None,
) -> Table:
    """A label that shares its name with a result's column gets a trailing underscore."""
    import pyarrow as pa

    named = {}
    for name, values in labels:
        while name in columns or name in named:
            name += "_"
        named[name] = values
    named |= {
        name: np.ravel(values) if isinstance(values, np.ndarray) else values
        for name, values in columns.items()
    }
    if library == PANDAS:
        import pandas as pd

        frame = pd.DataFrame({name: _for_pandas(values) for name, values in named.items()}, copy=False)
        return frame if index is None else frame.set_axis(index)
    table = pa.table(named | {name: _with_nulls(named[name]) for name in columns})
    if library == POLARS:
        import polars as pl

        return pl.from_arrow(table)
    return table


def _with_nulls(values: "np.ndarray | pa.Array") -> "np.ndarray | pa.Array":
    """To polars and Arrow a NaN is a value, which spoils a mean and is greater than any number."""
    if not isinstance(values, np.ndarray) or values.dtype.kind != "f":
        return values
    import pyarrow as pa

    missing = np.isnan(values)
    return pa.array(values, mask=missing) if missing.any() else values


def _for_pandas(values: "np.ndarray | pa.Array") -> "np.ndarray | pd.Series":
    if isinstance(values, np.ndarray):
        return values if values.flags.writeable else values.copy()
    import pandas as pd
    import pyarrow as pa

    # As float64, large integer keys would run together.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()} if values.null_count else {}
    series = values.to_pandas(types_mapper=nullable.get)
    return series.copy() if isinstance(series.dtype, np.dtype) else series


def words(vocabulary: Sequence[str], picks: np.ndarray) -> "pa.Array":
    import pyarrow as pa

    return pa.array(vocabulary, pa.large_string()).take(picks)


def per_fit(batch: Batch, columns: "Mapping[str, np.ndarray | pa.Array]") -> Table:
    return make_table(batch.library, batch.columns(np.arange(batch.size)), columns)


def per_term(batch: Batch, terms: Sequence[str], columns: Mapping[str, np.ndarray]) -> Table:
    fits, places = np.divmod(np.arange(batch.size * len(terms)), len(terms))
    return make_table(batch.library, batch.columns(fits), {"term": words(terms, places), **columns})


def tidy(result: Result, alpha: float, adjust: str | None) -> Table:
    lower, upper = result.interval(alpha)
    columns = {
        "estimate": result.params,
        "std_error": result.bse,
        "statistic": result.tvalues,
        "p_value": result.pvalues,
        "conf_low": lower,
        "conf_high": upper,
    }
    if adjust is not None:
        columns["p_adjusted"] = adjust_pvalues(result.pvalues, str(adjust).lower())
    return per_term(result.batch, result.model.terms, columns)


def coef(result: Result) -> Table:
    columns: dict[str, np.ndarray] = {}
    for name, values in zip(result.model.terms, result.params.T, strict=True):
        while name in columns:
            name += "_"
        columns[name] = values
    return per_fit(result.batch, columns)


def glance(result: Result) -> Table:
    counts = {"nobs": result.nobs, "n_dropped": result.n_dropped, "status": words(_WORDS, result.status)}
    return per_fit(result.batch, counts | result.scalars())


def anova_of(result: Result, kind: object) -> Table:
    result.need_least_squares("anova")
    spans = result.model.spans
    widths = [width for _, width in spans]
    if str(kind) in ("1", "I"):
        columns = anova.sequential(result.solution, widths)
    elif str(kind) in ("2", "II"):
        columns = anova.marginal(result.solution, widths, margins_of(result.model))
    else:
        raise ValueError(
            f"type must be 1 or 2, not {kind!r:.60}; to test a term after all the others, use f_test"
        )
    labels = [*(label for label, _ in spans), "Residuals"]
    if result.effects:
        columns = anova.with_effects(columns, result.solution, result.pooled, str(kind) in ("1", "I"))
        labels.insert(0, " + ".join(map(":".join, result.model.effects)))
    return per_term(result.batch, labels, columns)


def diagnose(result: Result) -> Table:
    return per_fit(result.batch, checks.assumptions(result))


def augment(result: Result) -> Table:
    batch = result.batch
    rows = by_row.influence(result)
    responses, length = rows.values["fitted"].shape
    keys = {} if rows.codes is None else batch.leading.key_columns(np.repeat(rows.codes, responses))
    names = batch.response_columns(np.tile(np.arange(responses), length)) if batch.axes else {}
    index = (
        rows.row_labels if rows.row_labels is None or responses == 1 else rows.row_labels.repeat(responses)
    )
    columns = {name: values.T for name, values in rows.values.items()}
    return make_table(batch.library, [*keys.items(), *names.items()], columns, index)


def matrices(library: str, groups: Labels | None, names: Sequence[str], values: np.ndarray) -> Table:
    """Symmetric matrices, one below the other. pandas has the labels in its index."""
    if groups is None:
        return _one_matrix(library, names, values[0])
    owners, places = np.divmod(np.arange(len(values) * len(names)), len(names))
    labels = [*Groups(groups).key_columns(owners).items(), ("column", words(names, places))]
    stacked = values.reshape(-1, len(names))
    if library != PANDAS:
        return make_table(library, labels, dict(zip(names, np.asfortranarray(stacked).T, strict=True)))
    import pandas as pd

    keys = make_table(library, labels, {})
    index = keys.set_index(list(keys.columns)).index.set_names([*keys.columns[:-1], None])
    return pd.DataFrame(stacked, index, list(names), copy=False)


def _one_matrix(library: str, names: Sequence[str], values: np.ndarray) -> Table:
    """It is its own transpose, so each row in memory serves as a column."""
    if library == PANDAS:
        import pandas as pd

        index = _index_of(tuple(names))
        return pd.DataFrame(values, index.copy(deep=True), index.copy(deep=True), copy=False)
    import pyarrow as pa

    flat = pa.array(_with_nulls(values.ravel()))
    columns = [flat.slice(start, len(names)) for start in range(0, len(flat), len(names))]
    table = pa.Table.from_arrays(columns, list(names))
    if library == POLARS:
        import polars as pl

        return pl.DataFrame(table.to_reader())  # a stream spares polars its Python work for each column
    return table


@lru_cache(16)
def _index_of(names: tuple[str, ...]) -> "pd.Index":
    """Making one takes longer than correlating a small frame."""
    import pandas as pd

    return pd.Index(list(names))
