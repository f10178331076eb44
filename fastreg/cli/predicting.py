"""The command `predict`, which goes through its files a chunk at a time."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from fastreg.cli.arguments import scan_of
from fastreg.cli.fitting import load_fit
from fastreg.cli.kept_types import Copy, typed_copies, with_types
from fastreg.cli.output import TABLES, outputs, write_tables
from fastreg.data.calendar_parts import split_part
from fastreg.data.frame import ARROW, Frame
from fastreg.files import Role, Scan
from fastreg.results.batch import Batch
from fastreg.results.prediction import Interval, Predictor
from fastreg.results.result import Result
from fastreg.results.tables import make_table

if TYPE_CHECKING:
    import pyarrow as pa


def predict(arguments: Namespace) -> None:
    result = load_fit(arguments.model)._result
    model = result.model
    if not model.named:
        raise TypeError("this model was made from arrays, so it has no column names to find in a file")
    files = scan_of(arguments)
    predictor = Predictor(result, arguments.interval, arguments.alpha, arguments.weights)
    # Without the columns of its effects, a row would not say which sensor it is of.
    kept = [name for name in model.effect_keys if not split_part(name)]
    kept += arguments.keep or []
    with outputs([(arguments.out, TABLES)], [arguments.model, *files.paths]) as (out,):
        copies = dict.fromkeys(kept, Copy())
        if arguments.out.lower().endswith(".parquet"):
            _, keys = predictor.bind(files, None, None, dict.fromkeys(kept, Role.KEY))
            copies = typed_copies(files.with_na_values(model.na_values), keys, kept)
        roles = {name: copy.role for name, copy in copies.items()}
        write_tables(out, with_types(_tables(result, predictor, files, roles), copies))
    predictor.warn()


def _tables(
    result: Result, predictor: Predictor, files: Scan, kept: Mapping[str, Role]
) -> "Iterator[pa.Table]":
    """One for each chunk: the keys, the kept columns and the predictions."""
    source, keys = predictor.bind(files, None, None, kept)
    responses = result.batch.n_responses
    prefixes = [f"{name}_" for name in Batch(axes=result.batch.axes).names(np.arange(responses))]

    def table_of(frame: Frame) -> "pa.Table":
        fields = predictor.fields_of(predictor.of_frame(frame, keys))
        columns = {
            prefix + name: values.reshape(frame.rows, responses)[:, place]
            for place, prefix in enumerate(prefixes or [""])
            for name, values in zip(Interval._fields, fields, strict=False)
        }
        copied = [(name, frame[name].values) for name in dict.fromkeys([*keys, *kept])]
        return make_table(ARROW, copied, columns)

    return source.read(table_of)
