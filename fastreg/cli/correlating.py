"""The command `cor`."""

from argparse import Namespace
from typing import TYPE_CHECKING

import fastreg as fr
from fastreg.cli.arguments import scan_of
from fastreg.cli.output import FIGURES, TABLES, outputs, prepare_plotting, write_tables
from fastreg.data.frame import ARROW
from fastreg.results.formatting import grid
from fastreg.results.tables import make_table

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def cor(arguments: Namespace) -> None:
    if arguments.plot:
        prepare_plotting()
    data = scan_of(arguments)
    with outputs([(arguments.out, TABLES), (arguments.plot, FIGURES)], data.paths) as (out, plot):
        matrix = fr.cor(data, arguments.method, columns=arguments.columns, by=arguments.by)
        if plot:
            fr.pairs(data, list(matrix.columns)).savefig(plot, dpi=120)
        if out:
            write_tables(out, [_as_table(matrix)])
    if not out:
        print(_as_text(matrix))


def _as_table(matrix: "pd.DataFrame") -> "pa.Table":
    import pyarrow as pa

    names = [*matrix.index.names[:-1], "column"]
    labels = [(name, pa.array(matrix.index.get_level_values(level))) for level, name in enumerate(names)]
    return make_table(ARROW, labels, {name: values.to_numpy() for name, values in matrix.items()})


def _as_text(matrix: "pd.DataFrame") -> str:
    labels = [
        [name or "", *map(str, matrix.index.get_level_values(level))]
        for level, name in enumerate(matrix.index.names)
    ]
    cells = [
        [name, *(f"{value:7.4f}".replace("nan", " NA") for value in values)]
        for name, values in matrix.items()
    ]
    return "\n".join(grid(labels + cells, left=range(len(labels))))
