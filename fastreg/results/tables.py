"""Tables of results, in the library of the input frame."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastreg.errors import optional
from fastreg.inference import anova
from fastreg.inference.distributions import adjust_pvalues
from fastreg.inputs.frames import PANDAS, POLARS
from fastreg.inputs.units import UNIT_NAMES
from fastreg.results import residual_sums, rowwise
from fastreg.results.batch import Batch
from fastreg.results.core import Core
from fastreg.results.status import WORDS, Status


def make_table(
    library: str, labels: Iterable[tuple[str, Any]], columns: Mapping[str, Any], index: Any = None
) -> Any:
    """A label that shares its name with a result's column gets a trailing underscore."""
    import pyarrow as pa

    named: dict[str, Any] = {}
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
    table = pa.table(named)
    if library == POLARS:
        import polars as pl

        return pl.from_arrow(table)
    return table


def _for_pandas(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        return values if values.flags.writeable else values.copy()
    import pandas as pd
    import pyarrow as pa

    # As float64, large integer keys would run together.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()} if values.null_count else {}
    series = values.to_pandas(types_mapper=nullable.get)
    return series.copy() if isinstance(series.dtype, np.dtype) else series


def words(vocabulary: Sequence[str], picks: np.ndarray) -> Any:
    import pyarrow as pa

    return pa.array(vocabulary, pa.large_string()).take(picks)


def per_fit(batch: Batch, columns: Mapping[str, Any]) -> Any:
    return make_table(batch.library, batch.labels(np.arange(int(np.prod(batch.shape)))), columns)


def per_term(batch: Batch, terms: Sequence[str], columns: Mapping[str, np.ndarray]) -> Any:
    fits, places = np.divmod(np.arange(int(np.prod(batch.shape)) * len(terms)), len(terms))
    return make_table(batch.library, batch.labels(fits), {"term": words(terms, places), **columns})


def tidy(core: Core, alpha: float, adjust: str | None) -> Any:
    lower, upper = core.limits(alpha)
    columns = {
        "estimate": core.solution.params,
        "std_error": core.bse,
        "statistic": core.tvalues,
        "p_value": core.pvalues,
        "conf_low": lower,
        "conf_high": upper,
    }
    if adjust is not None:
        columns["p_adjusted"] = adjust_pvalues(core.pvalues, str(adjust).lower())
    return per_term(core.batch, core.recipe.terms, columns)


def glance(core: Core) -> Any:
    counts = {"nobs": core.nobs, "n_dropped": core.n_dropped, "status": words(WORDS, core.status)}
    return per_fit(core.batch, counts | core.scalars())


def sequential_anova(core: Core) -> Any:
    spans = core.recipe.spans
    columns = anova.sequential(core.solution, [width for _, width in spans])
    return per_term(core.batch, [*(label for label, _ in spans), "Residuals"], columns)


def diagnose(core: Core) -> Any:
    return per_fit(core.batch, residual_sums.check_assumptions(core.solution, core.rows))


def augment(core: Core) -> Any:
    import pyarrow as pa

    (rows, columns), batch = rowwise.influence(core), core.batch
    responses, length = rows.values.shape[1:]
    labels = list(batch.response_labels(np.tile(np.arange(responses), length)).items()) if batch.axes else []
    if batch.groups is not None:
        codes = np.repeat(batch.windows.codes[rows.codes] if batch.windows else rows.codes, responses)
        groups = batch.groups.take(pa.array(codes, mask=np.repeat(rows.codes < 0, responses)))
        labels = [*zip(groups.column_names, groups.columns, strict=True), *labels]
    index = rows.labels if rows.labels is None or responses == 1 else rows.labels.repeat(responses)
    return make_table(batch.library, labels, {name: values.T for name, values in columns.items()}, index)


def matrices(library: str, groups: Any, names: Sequence[str], values: np.ndarray) -> Any:
    """Square matrices, one below the other. pandas has the labels in its index."""
    owners, places = np.divmod(np.arange(len(values) * len(names)), len(names))
    labels = (
        [] if groups is None else list(zip(groups.column_names, groups.take(owners).columns, strict=True))
    )
    labels += [("column", words(names, places))] * (groups is not None or library == PANDAS)
    table = make_table(library, labels, {name: values[:, :, place] for place, name in enumerate(names)})
    if library != PANDAS:
        return table
    table = table.set_index(list(table.columns[: len(labels)]))
    return table.rename_axis([*table.index.names[:-1], None])


def to_xarray(core: Core) -> Any:
    xr, batch = optional("xarray", "to_xarray()"), core.batch
    taken = {"term", "params", "bse", "tvalues", "pvalues", "nobs", "n_dropped", "status", *core.scalars()}

    def free(name: str) -> str:
        return name + "_" * (name in taken)

    dims, coords = [free(axis.name) for axis in batch.axes], dict[str, Any](term=core.recipe.terms)
    coords |= {free(axis.name): axis.labels for axis in batch.axes}
    coords |= {
        free(name): (tuple(map(free, own)), values) for name, (own, values) in (batch.coords or {}).items()
    }
    if batch.leading_shape:
        labels = batch.leading_labels(np.arange(batch.shape[0]))
        dims.insert(0, "row" if batch.windows else free(next(iter(labels))) if len(labels) == 1 else "group")
        coords |= {free(name): (dims[0], np.asarray(values)) for name, values in labels.items()}
    by_term = {
        "params": core.solution.params,
        "bse": core.bse,
        "tvalues": core.tvalues,
        "pvalues": core.pvalues,
    }
    by_fit = {"nobs": core.nobs, "n_dropped": core.n_dropped, "status": core.status} | core.scalars()
    variables = {name: ([*dims, "term"], np.array(batch.shaped(values))) for name, values in by_term.items()}
    dataset = xr.Dataset(
        variables | {name: (dims, np.array(batch.shaped(values))) for name, values in by_fit.items()}, coords
    )
    flags = {
        "flag_masks": [flag.value for flag in Status],
        "flag_meanings": " ".join(str(flag.name) for flag in Status),
    }
    dataset["status"].attrs.update(flags)
    return dataset.assign_attrs(
        {"time_unit": UNIT_NAMES[core.recipe.time_unit]} if core.recipe.uses_time else {}
    )
