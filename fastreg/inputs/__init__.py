"""From what users hand over (arrays, frames, formulas, files, Dask collections) to designs and groups."""
