"""Grouped fits straight from files."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import fastreg as fr
from benchmarks.case import Case, Peer, answer, fleet, workload
from benchmarks.peers import polars_ds_fits

FORMULA = "y ~ x0 + x1 + x2"
_NAMES = ["x0", "x1", "x2"]


def write_fleet(path: Path, rows: int, copies: int = 1) -> None:
    table = pa.table(fleet(rows, 2000, 3, True))
    if path.suffix == ".csv":
        table = pa.table({name: np.round(table[name], 4) for name in table.column_names})
    with (pyarrow.csv.CSVWriter if path.suffix == ".csv" else pq.ParquetWriter)(path, table.schema) as writer:
        for _ in range(copies):
            writer.write_table(table)


def by_duckdb(path: Path) -> np.ndarray:
    import duckdb

    pairs = [(first, second) for place, first in enumerate(_NAMES) for second in [*_NAMES[place:], "y"]]
    wanted = [f"avg({name})" for name in [*_NAMES, "y"]] + [
        f"covar_pop({first}, {second})" for first, second in pairs
    ]
    sums = np.column_stack(
        list(
            duckdb.sql(f"select {', '.join(wanted)} from '{path}' group by g order by g")
            .fetchnumpy()
            .values()
        )
    )
    matrix, (rows, columns) = np.zeros((len(sums), 3, 4)), np.triu_indices(3, m=4)
    matrix[:, rows, columns] = sums[:, 4:]
    gram = matrix[:, :, :3] + np.triu(matrix[:, :, :3], 1).transpose(0, 2, 1)
    slopes = np.linalg.solve(gram, matrix[:, :, 3:])[:, :, 0]
    return np.column_stack([sums[:, 3] - (slopes * sums[:, :3]).sum(axis=1), slopes])


@workload("CSV", "5M rows, 2k groups, 3 predictors", 1, file="fleet.csv", rows=5_000_000)
@workload("Parquet", "13M rows, 2k groups, 3 predictors", 1.2, file="fleet.parquet", rows=13_000_000)
def from_file(scale: int, file: str, rows: int) -> Case:
    folder = tempfile.TemporaryDirectory()  # removed when the last of these functions is

    def path() -> Path:
        return Path(folder.name, file)

    write_fleet(path(), rows, scale)
    scan = pl.scan_csv if path().suffix == ".csv" else pl.scan_parquet
    peers = {"DuckDB": Peer(lambda: by_duckdb(path()))} | polars_ds_fits(lambda: scan(path()), _NAMES, "g")
    return Case(lambda: answer(fr.ols(FORMULA, path(), by="g")), peers)
