"""Statistics of a batch as an `xarray.Dataset`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastreg.errors import optional
from fastreg.inference.distributions import adjust_pvalues
from fastreg.results.batch import Batch
from fastreg.results.result import Result
from fastreg.results.status import Status

if TYPE_CHECKING:
    import xarray as xr


def of_fit(result: Result, adjust: str | None) -> "xr.Dataset":
    columns = {name: getattr(result, name) for name in ("params", "bse", "tvalues", "pvalues")}
    if adjust is not None:
        columns["p_adjusted"] = adjust_pvalues(result.pvalues, str(adjust).lower())
    columns |= {"nobs": result.nobs, "n_dropped": result.n_dropped, "status": result.status}
    columns |= result.scalars()
    dataset = of_batch(result.batch, columns, result.model.terms)
    if result.model.uses_time:
        dataset.attrs["time_unit"] = result.model.time_unit_name
    dataset["status"].attrs["flag_masks"] = [flag.value for flag in Status]
    dataset["status"].attrs["flag_meanings"] = " ".join(str(flag.name) for flag in Status)
    return dataset


def of_batch(
    batch: Batch, columns: Mapping[str, np.ndarray], terms: Sequence[str] | None = None
) -> "xr.Dataset":
    """Each column has a row for each fit, and perhaps an axis of terms."""
    xr = optional("xarray", "to_xarray()")

    def free(name: str) -> str:
        return f"{name}_" if name in columns or (name == "term" and terms is not None) else name

    own = batch.coords.of_cells().to_xarray(free) if batch.coords else {}
    dims = [free(axis.name) for axis in batch.axes]
    coords: dict[str, object] = {} if terms is None else {"term": list(terms)}
    coords |= {name: axis.labels for name, axis in zip(dims, batch.axes, strict=True) if name not in own}
    if batch.leading.shape:
        labels = batch.leading.columns(np.arange(batch.shape[0]))
        names = {name: free(name) for name in (batch.leading.dimension, *labels)}
        names = {name: f"{freed}_" if freed in dims else freed for name, freed in names.items()}
        dims.insert(0, names[batch.leading.dimension])
        coords |= {names[name]: (dims[0], np.asarray(values)) for name, values in labels.items()}
    variables = {
        name: ([*dims, "term"] if values.ndim > 1 else dims, np.array(batch.shaped(values)))
        for name, values in columns.items()
    }
    return xr.Dataset(variables, own).assign_coords(coords)
