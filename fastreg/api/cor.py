"""`cor`: a matrix of correlations."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastreg import limits
from fastreg.api.correlation import checked_method, chunk_of, solved, warn_of_undefined
from fastreg.engine import pairs
from fastreg.engine.design import Design, columns_of
from fastreg.engine.ranks import Ranker
from fastreg.files import Role
from fastreg.inference.correlation import coefficient
from fastreg.inputs.arguments import key_columns, one_series
from fastreg.inputs.binding import column_names
from fastreg.inputs.frames import is_frame
from fastreg.inputs.keys import encode_keys
from fastreg.inputs.recipe import Chunk
from fastreg.inputs.sources import Source, in_one_frame, is_dask, is_file, open_source
from fastreg.results import tables
from fastreg.results.tally import Tally, Totals, merged


def cor(data: Any, method: str = "pearson", *, columns: Sequence[str] | None = None, by: Any = None) -> Any:
    """The correlation matrix of the numeric columns, each pair over the rows that have both.

    An array gives an array, and anything else that `ols` takes gives a table. With `by` there is a matrix
    for each group. `method` may be "spearman", which holds the columns in memory.
    """
    ranked = checked_method(method) == "spearman"
    if not (
        is_frame(data) or is_file(data) or hasattr(data, "columns") or hasattr(data, "__arrow_c_stream__")
    ):
        block = one_series(np.asarray(data) if is_dask(data) else data, "data").block()
        if block.values.ndim != 2 or columns is not None:
            raise ValueError(
                f"cor takes a frame, or an array shaped (rows, columns), not {block.values.shape}; "
                "see also cor_test"
            )
        rows = len(block.values)
        keys = key_columns(by, rows)
        if any(len(series.values) != rows for series in keys):
            raise ValueError(f"the data has {rows:,} rows but by has {len(keys[0].values):,}")
        _, matrices = _matrices(
            _Chunks.of(Chunk(Design(rows, [block]), encode_keys(keys, rows))), block.width, ranked, bool(keys)
        )
        return matrices if keys else matrices[0]
    source, key_names = open_source(data), column_names("by", by, True)
    names = column_names("columns", columns, True) or [
        name for name in source.numeric_names() if name not in key_names
    ]
    if not names:
        raise ValueError("the data has no numeric columns")
    source.select(dict.fromkeys(key_names, Role.KEY) | dict.fromkeys(names, Role.NUMBER))
    to_chunk = partial(chunk_of, names, [], key_names)
    chunks = (
        _Chunks.of(to_chunk(in_one_frame(source, key_names)))
        if ranked or source.in_memory
        else _Chunks(source, to_chunk)
    )
    labels, matrices = _matrices(chunks, len(names), ranked, bool(key_names))
    return tables.matrices(source.library, labels, names, matrices)


class _Chunks:
    """The columns to correlate, as the predictors of designs."""

    def __init__(self, source: Source | None, to_chunk: Callable[[Any], Chunk]) -> None:
        self._source, self.to_chunk, self.text_keys = source, to_chunk, source.text_keys if source else ()

    @classmethod
    def of(cls, chunk: Chunk) -> "_Chunks":
        return cls(None, lambda _: chunk)

    def map(self, work: Callable[[Chunk], Any]) -> Any:
        to_chunk = self.to_chunk
        return (
            self._source.map(lambda frame: work(to_chunk(frame))) if self._source else [work(to_chunk(None))]
        )


def _matrices(chunks: _Chunks, width: int, ranked: bool, grouped: bool) -> tuple[Any, np.ndarray]:
    """All pairs at once where that is safe, and a fit of its own for each of the rest."""
    if width > limits.MAX_CORRELATED:
        raise ValueError(
            f"there are {width:,} columns, and the limit is {limits.MAX_CORRELATED:,}; "
            "rows run along the first axis"
        )
    labels, matrices, left = None, np.empty((1, width, width)), np.ones((width, width), bool)
    if ranked:
        chunk = chunks.to_chunk(None)
        labels, ranker = chunk.keys.labels, Ranker(chunk.design.predictors, chunk.keys.grouping)
        chunks = _Chunks.of(chunk._replace(design=Design(chunk.design.rows, [ranker.own_ranks()])))
    if not grouped and width:
        matrices[0], left = _all_pairs(chunks)
    if ranked:
        left |= ranker.differ_in_gaps()
    firsts, seconds = np.nonzero(np.triu(left))
    if len(firsts):
        if ranked:
            found = coefficient(ranker.fits(firsts, seconds)).reshape(-1, len(firsts))
        else:
            labels, found = _fitted_pairs(chunks, firsts, seconds)
        matrices = np.empty((len(found), width, width)) if grouped else matrices
        matrices[:, firsts, seconds] = matrices[:, seconds, firsts] = found
    warn_of_undefined(matrices[:, *np.triu_indices(width, 1)])
    return labels, matrices


def _all_pairs(chunks: _Chunks) -> tuple[np.ndarray, np.ndarray]:
    def alone(chunk: Chunk) -> Totals:
        return Totals.of(chunk._replace(design=Design(chunk.design.rows, [], chunk.design.predictors)))

    totals = merged(chunks.map(alone))
    return pairs.correlations_of_all_pairs(
        totals.states, totals.sizes[0], lambda work: chunks.map(lambda chunk: work(chunk.design))
    )


def _fitted_pairs(chunks: _Chunks, firsts: np.ndarray, seconds: np.ndarray) -> tuple[Any, np.ndarray]:
    """The group labels, and the correlations shaped (group, pair). `firsts` ascends."""
    distinct, starts = np.unique(firsts, return_index=True)

    def totals_of(chunk: Chunk) -> list[Totals]:
        blocks, rows = chunk.design.predictors, chunk.design.rows
        designs = (
            Design(rows, columns_of(blocks, [first]), columns_of(blocks, others))
            for first, others in zip(distinct, np.split(seconds, starts[1:]), strict=True)
        )
        return [Totals.of(chunk._replace(design=design)) for design in designs]

    tallies = [Tally() for _ in distinct]
    for parts in chunks.map(totals_of):
        for tally, part in zip(tallies, parts, strict=True):
            tally.add(part)
    totals: list[Any] = [tally.totals(chunks.text_keys) for tally in tallies]
    return totals[0].labels, np.hstack(
        [coefficient(solved(each)).reshape(len(each.sizes), each.n_responses) for each in totals]
    )
