"""The ways in which the same rows can reach a fit."""

import pickle

import dask.dataframe as dd
import polars as pl
import pyarrow as pa

import fastreg as fr


def _files(data, folder, suffix):
    for number, start in enumerate(range(0, len(data), 170)):
        getattr(data[start : start + 170], f"to_{suffix}")(folder / f"{number}.{suffix}", index=False)
    return str(folder / f"*.{suffix}")


IN_MEMORY = {
    "pandas": lambda data, folder: data,
    "polars": lambda data, folder: pl.from_pandas(data),
    "arrow": lambda data, folder: pa.Table.from_pandas(data),
    "dict": lambda data, folder: {name: column.to_numpy() for name, column in data.items()},
}
STREAMED = {
    "csv": lambda data, folder: _files(data, folder, "csv"),
    "parquet": lambda data, folder: _files(data, folder, "parquet"),
    "dask": lambda data, folder: dd.from_pandas(data.reset_index(drop=True), npartitions=4),
}
SOURCES = IN_MEMORY | STREAMED


def accumulated(formula, data, rows=37, **options):
    """By way of two accumulators, one of which is pickled."""
    halves = [fr.Accumulator(formula, **options) for _ in range(2)]
    for number, start in enumerate(range(0, len(data), rows)):
        halves[number % 2].update(data[start : start + rows])
    return halves[0] + pickle.loads(pickle.dumps(halves[1]))
