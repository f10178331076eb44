"""`cor` and `cor_test`."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastreg import limits
from fastreg.api import gathering
from fastreg.engine import pairs
from fastreg.engine.accumulate import accumulate_segments
from fastreg.engine.design import TICK_ROUNDING, Block, Design, columns_of
from fastreg.engine.grouping import Grouping, Segments
from fastreg.engine.solution import Solution
from fastreg.engine.threads import slices
from fastreg.errors import unknown
from fastreg.files import Role
from fastreg.inference.correlation import coefficient, correlation_test
from fastreg.inference.distributions import tail_of
from fastreg.inputs.arrays import Axis, array_model, key_columns, one_series
from fastreg.inputs.binding import column_names
from fastreg.inputs.frames import Frame, is_frame
from fastreg.inputs.keys import encode_keys
from fastreg.inputs.recipe import Chunk
from fastreg.inputs.sources import Source, in_one_frame, is_dask, is_file, open_source
from fastreg.kernels.state import state_size
from fastreg.results import tables
from fastreg.results.batch import Batch
from fastreg.results.hypothesis import Test, hypothesis_of
from fastreg.results.status import warn
from fastreg.results.tally import Tally, Totals, merged

_METHODS = {"pearson": "Pearson's product-moment correlation", "spearman": "Spearman's rank correlation"}
_RANKS_AT_ONCE = 1 << 22


def _checked(method: str) -> str:
    if str(method).lower() not in _METHODS:
        raise ValueError(unknown("method", method, _METHODS))
    return method.lower()


def _chunk_of(x: Sequence[str], y: Sequence[str], by: Sequence[str], frame: Frame) -> Chunk:
    predictors, responses = ([frame[name].block() for name in names] for names in (x, y))
    return Chunk(
        Design(frame.rows, predictors, responses), encode_keys([frame[name] for name in by], frame.rows)
    )


def _solved(totals: Totals) -> Solution:
    return Solution(totals.states, totals.columns, True, totals.traits)


def _warn_of_undefined(values: np.ndarray) -> None:
    if undefined := np.count_nonzero(np.isnan(values)):
        warn(
            f"{undefined:,} of {values.size:,} correlations are NaN: a column is constant or infinite, or too few rows have both"
        )


def _rankable(blocks: Sequence[Block]) -> np.ndarray:
    """A row of floats for each column, in the same order as its values."""

    def floats(block: Block) -> np.ndarray:
        values = block.floats()
        if block.values.dtype == np.int64:  # float64 could tie distinct ones
            values = np.where(
                np.isnan(values),
                np.nan,
                np.unique(block.values, return_inverse=True)[1].reshape(values.shape),
            )
        return values.reshape(len(values), block.width).T

    return np.concatenate([floats(block) for block in blocks])


def _rank_states(
    ranker: pairs.Ranker, grouping: Grouping, firsts: np.ndarray, seconds: np.ndarray
) -> Solution:
    """Regressions of ranks on ranks, ordered by group and then by pair."""
    (order, starts, ends), rows, parts = grouping.segments, grouping.rows, []
    for part in slices(len(firsts), max(1, _RANKS_AT_ONCE // max(rows, 1))):
        ranks = ranker.ranks(firsts[part], seconds[part]).reshape(-1)
        # One long column, in which each pair's second side follows its first.
        length, offsets = len(ranks) - rows, 2 * rows * np.arange(part.stop - part.start)[:, None]
        design = Design(length, [Block(ranks[:length], TICK_ROUNDING)], [Block(ranks[rows:], TICK_ROUNDING)])
        stride = offsets // 2 if len(order) else offsets
        segments = Segments((order + offsets).ravel(), (starts + stride).ravel(), (ends + stride).ravel())
        parts.append(
            accumulate_segments(design, segments)[0].reshape(len(offsets), grouping.count, state_size(3))
        )
    states = np.concatenate(parts).transpose(1, 0, 2).reshape(-1, state_size(3))
    return Solution(np.ascontiguousarray(states), 3, True, design.traits)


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
    method, _ = _checked(method), tail_of(alpha, alternative)
    ranked = method == "spearman"
    if data is None:
        if isinstance(x, str) or isinstance(y, str):
            raise TypeError("column names need data=, as in cor_test('PM10', 'PM2.5', data=frame)")
        x, y, by = (each.compute() if ranked and is_dask(each) else each for each in (x, y, by))
        model = array_model(y, x, by)
        if len(model.recipe.predictors) != 1:
            raise ValueError(
                f"x must be one column, not {len(model.recipe.predictors)}; y may have many, and cor gives a matrix"
            )
        batch, name, gathered = (
            gathering.array_batch(model),
            model.recipe.predictors[0],
            gathering.of_arrays(model),
        )
    else:
        (name,), names, keys = column_names("x", x), column_names("y", y, True), column_names("by", by, True)
        source = open_source(data)
        source.select(dict.fromkeys(keys, Role.KEY) | dict.fromkeys([name, *names], Role.NUMBER))
        to_chunk = partial(_chunk_of, [name], names, keys)
        gathered = (
            gathering.of_chunk(to_chunk(in_one_frame(source, keys)))
            if ranked
            else gathering.of_source(source, to_chunk)
        )
        batch = Batch(
            None, () if isinstance(y, str) else (Axis("response", np.array(names)),), names[0], source.library
        )
    if ranked and gathered.chunk and batch.n_responses:
        design, grouping = gathered.chunk.design, gathered.chunk.keys.grouping
        ranker, others = (
            pairs.Ranker(_rankable([*design.predictors, *design.responses]), grouping),
            np.arange(design.n_responses),
        )
        solution = _rank_states(ranker, grouping, 0 * others, others + 1)
    else:
        solution = _solved(gathered.totals)
    batch, fields = (
        replace(batch, groups=gathered.totals.labels),
        correlation_test(solution, alternative, alpha),
    )
    _warn_of_undefined(fields[0])
    subject = f"{name} and {f'{batch.n_responses:,} columns' if batch.axes else batch.response}"
    hypothesis = hypothesis_of("correlation" if method == "pearson" else "rho", alternative, 0)
    return Test(*map(batch.shaped, fields), _METHODS[method], subject, hypothesis, alpha, _batch=batch)


def cor(data: Any, method: str = "pearson", *, columns: Sequence[str] | None = None, by: Any = None) -> Any:
    """The correlation matrix of the numeric columns, each pair over the rows that have both.

    An array gives an array, and anything else that `ols` takes gives a table. With `by` there is a matrix
    for each group. `method` may be "spearman", which holds the columns in memory.
    """
    ranked = _checked(method) == "spearman"
    if not (
        is_frame(data) or is_file(data) or hasattr(data, "columns") or hasattr(data, "__arrow_c_stream__")
    ):
        block = one_series(np.asarray(data) if is_dask(data) else data, "data").block()
        if block.values.ndim != 2 or columns is not None:
            raise ValueError(
                f"cor takes a frame, or an array shaped (rows, columns), not {block.values.shape}; see also cor_test"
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
    to_chunk = partial(_chunk_of, names, [], key_names)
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
        self._source, self.to_chunk, self.text_keys = source, to_chunk, bool(source and source.text_keys)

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
            f"there are {width:,} columns, and the limit is {limits.MAX_CORRELATED:,}; rows run along the first axis"
        )
    labels, matrices, left = None, np.empty((1, width, width)), np.ones((width, width), bool)
    if ranked:
        chunk = chunks.to_chunk(None)
        values, (labels, grouping) = _rankable(chunk.design.predictors), chunk.keys
        ranker, every, gaps = pairs.Ranker(values, grouping), np.arange(width), np.isnan(values)
        chunks = _Chunks.of(
            chunk._replace(design=Design(grouping.rows, [Block(ranker.ranks(every, every)[:, 0].T)]))
        )
    if not grouped and width:
        matrices[0], left = _all_pairs(chunks)
    if ranked:  # columns with the same gaps keep their own ranks
        patterns = np.unique(
            [hashlib.sha256(np.packbits(row)).hexdigest() for row in gaps], return_inverse=True
        )[1]
        left |= patterns != patterns[:, None]
    firsts, seconds = np.nonzero(np.triu(left))
    if len(firsts):
        if ranked:
            found = coefficient(_rank_states(ranker, grouping, firsts.copy(), seconds.copy())).reshape(
                -1, len(firsts)
            )
        else:
            labels, found = _fitted_pairs(chunks, firsts, seconds)
        matrices = np.empty((len(found), width, width)) if grouped else matrices
        matrices[:, firsts, seconds] = matrices[:, seconds, firsts] = found
    _warn_of_undefined(matrices[:, *np.triu_indices(width, 1)])
    return labels, matrices


def _all_pairs(chunks: _Chunks) -> tuple[np.ndarray, np.ndarray]:
    def alone(chunk: Chunk) -> Totals:
        return Totals.of(chunk._replace(design=Design(chunk.design.rows, [], chunk.design.predictors)))

    totals = merged(chunks.map(alone))
    standards, cross, partial_sums = pairs.Standards.of(_solved(totals), totals.sizes[0]), 0.0, 0.0
    for more_cross, more_partial in chunks.map(lambda chunk: pairs.pair_sums(chunk.design, standards)):
        cross, partial_sums = cross + more_cross, partial_sums + more_partial
    return pairs.correlations(np.asarray(cross), np.asarray(partial_sums), standards)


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
        [coefficient(_solved(each)).reshape(len(each.sizes), len(each.traits) - 2) for each in totals]
    )
