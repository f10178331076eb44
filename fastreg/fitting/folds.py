"""Passes for cross-validation: several models' rows, by group and fold.

A cell is one group's rows in one fold. Folds that a column labels are the models' `cluster`.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from fastreg.data.column import TEXT, Column
from fastreg.data.frame import Frame
from fastreg.data.labels import Labels
from fastreg.data.source import Source
from fastreg.engine.design import Block, Design, OwnColumn, Predictor, side_by_side
from fastreg.engine.evaluate import evaluate
from fastreg.engine.grouping import Grouping, Segments, positions_in
from fastreg.engine.solution import Solution
from fastreg.engine.states import States
from fastreg.fitting.passes import without_blank_lines
from fastreg.fitting.totals import Totals, merged_apart
from fastreg.formula.chunk import Chunk, fitting_chunk, groups_of
from fastreg.formula.learn_transforms import learn_transforms
from fastreg.formula.model import Model

_BLOCK = "(block)"


class Blocks:
    """Cuts each group's rows into consecutive blocks as they go by. The first may have one row more."""

    def __init__(self, count: int, labels: Labels | None, sizes: np.ndarray) -> None:
        self._labels = labels
        self._heights, self._taller = np.divmod(sizes, count)
        self._seen = np.zeros(len(sizes), np.int64)

    def cut(self, labels: Labels | None, grouping: Grouping) -> tuple[Labels, Grouping]:
        """The cells of the next chunk, which has these groups."""
        import pyarrow as pa

        groups = np.arange(grouping.count) if labels is self._labels else self._find(labels)
        order, starts, ends = grouping.segments
        before = self._seen[groups]
        self._seen[groups] = after = before + ends - starts
        first = self._block_of(groups, before)
        counts = np.where(after > before, self._block_of(groups, after - 1) + 1 - first, 0)
        owners = np.repeat(np.arange(len(groups)), counts)
        blocks = positions_in(first, counts)
        low, high = (
            np.clip(self._start_of(groups[owners], each), before[owners], after[owners])
            + (starts - before)[owners]
            for each in (blocks, blocks + 1)
        )
        keys = (
            {} if labels is None else dict(zip(labels.names, labels.take(owners).table.columns, strict=True))
        )
        cells = Grouping(grouping.rows, len(blocks), segments=Segments(order, low, high))
        return Labels(pa.table(keys | {_BLOCK: blocks})), cells

    def _find(self, labels: Labels | None) -> np.ndarray:
        assert self._labels is not None and labels is not None
        return self._labels.find(labels)

    def _start_of(self, groups: np.ndarray, blocks: np.ndarray) -> np.ndarray:
        return blocks * self._heights[groups] + np.minimum(blocks, self._taller[groups])

    def _block_of(self, groups: np.ndarray, rows: np.ndarray) -> np.ndarray:
        height, taller = self._heights[groups], self._taller[groups]
        return np.maximum(rows // (height + 1), (rows - taller) // np.maximum(height, 1))


def _group_sizes(model: Model, source: Source) -> tuple[Labels | None, np.ndarray]:
    def count(frame: Frame) -> tuple[Labels | None, np.ndarray]:
        labels, grouping = groups_of(model, frame, model.by)
        return labels, grouping.sizes

    known: Labels | None = None
    sizes = np.zeros(0 if model.by else 1, np.int64)
    for labels, more in source.map(count):
        places = np.arange(len(more))
        if known is not None and labels is not None:
            known, places = known.extended(labels)
        else:
            known = labels and Labels(labels.table)
        sizes = np.pad(sizes, (0, max(places.max(initial=-1) + 1 - len(sizes), 0)))
        sizes[places] += more
    return known, sizes


def _on_common_rows(chunks: list[Chunk]) -> list[Chunk]:
    """A row that one model must drop gets a weight of NaN in the others."""
    needed = list(map(_needed_by, chunks))
    columns = {key: column for own in needed for key, column in own.items()}
    gaps = {key: _gaps(each) for key, each in columns.items() if any(key not in own for own in needed)}
    common = []
    for chunk, own in zip(chunks, needed, strict=True):
        if others := [each for key, each in gaps.items() if key not in own and each.any()]:
            weights = _without_rows(chunk.design.weights, reduce(np.logical_or, others))
            chunk = chunk._replace(design=_reweighted(chunk.design, weights))
        common.append(chunk)
    return common


def _needed_by(chunk: Chunk) -> dict[Hashable, Predictor]:
    """The columns whose gaps may differ by model, by where they lie. Several responses do not."""
    design = chunk.design
    columns = [*design.predictors, *(design.responses if design.n_responses == 1 else ())]
    return {tuple(map(_place_of, each.blocks)): each for each in filter(None, [*columns, chunk.offset])}


def _place_of(block: Block) -> Hashable:
    return block.values.ctypes.data, block.values.shape, block.values.strides, id(block.multiplier)


def _gaps(column: Predictor) -> np.ndarray:
    """Shaped (row, response), or (row, 1) for a column that the responses share."""
    missing = side_by_side([column.missing()])
    if isinstance(column, OwnColumn) or missing.shape[1] == 1:
        return missing
    return np.asarray(missing.any(axis=1, keepdims=True))


def _without_rows(weights: Predictor | None, gaps: np.ndarray) -> Predictor:
    values = np.where(gaps, np.nan, side_by_side([weights.floats()]) if weights else np.float32(1))
    return Block(values[:, 0]) if values.shape[1] == 1 else OwnColumn([Block(values)])


def _reweighted(design: Design, weights: Predictor) -> Design:
    return Design(design.rows, design.predictors, design.responses, weights)


class FoldedRows:
    """For each chunk, the rows of each model, with the cells as their groups."""

    def __init__(self, models: Sequence[Model], source: Source, blocks: int | None) -> None:
        self.models = models
        self.source = source
        self._blocks = blocks
        self._sizes = _group_sizes(models[0], source) if blocks and not source.in_memory else None

    def _chunks_of(self, frame: Frame) -> list[Chunk]:
        chunks = _on_common_rows([fitting_chunk(model, frame) for model in self.models])
        if self._blocks:
            return chunks
        labels, cells = frame.labelled(*self.models[0].by, *self.models[0].clusters)
        return [chunk._replace(labels=labels, grouping=cells) for chunk in chunks]

    def __iter__(self) -> Iterator[list[Chunk]]:
        cutter = None
        for chunks in self.source.read(self._chunks_of):
            if self._blocks:
                first = chunks[0]
                cutter = cutter or Blocks(
                    self._blocks, *(self._sizes or (first.labels, first.grouping.sizes))
                )
                labels, cells = cutter.cut(first.labels, first.grouping)
                chunks = [chunk._replace(labels=labels, grouping=cells) for chunk in chunks]
            yield chunks

    def totals(self) -> list[Totals]:
        """Each model's, for the same cells, which ascend by group."""
        parts = (list(map(Totals.of, self.models, chunks)) for chunks in self)
        if self.source.in_memory:
            return next(parts)
        totals = merged_apart(parts, self.source.text_keys)
        return [without_blank_lines(self.models[0], self.source, each) for each in totals]


def _some_rows(source: Source, rows: np.ndarray) -> Source:
    """Of a source in memory."""

    def taken(column: Column) -> Column:
        values = column.values
        if isinstance(values, np.ndarray):
            return column._replace(values=values[rows])
        # Arrow cannot take from polars' views of strings.
        values = values.cast("large_string") if column.kind == TEXT else values
        return column._replace(values=values.take(rows))

    frame = source.sample()
    columns = {name: list(map(taken, frame.take([name]))) for name in source.roles if frame.stores(name)}
    part = Source(Frame.of(columns, len(rows)))
    part.select(source.roles)
    part.text_keys = source.text_keys
    return part


def refitted_predictions(model: Model, source: Source, chunk: Chunk) -> np.ndarray:
    """Shaped (response, row): each fold's, from transforms and fits that have seen the other folds alone.

    `chunk` has all the source's rows, by cell.
    """
    assert chunk.labels is not None
    design = chunk.design
    folds = chunk.labels.only(chunk.labels.names[-1:]).sorted()[1]
    codes = chunk.grouping.recoded(folds.codes)
    gaps = reduce(np.logical_or, map(_gaps, _needed_by(chunk).values()))
    is_usable = (side_by_side([_without_rows(design.weights, gaps).floats()]) > 0).any(axis=1)
    predicted = np.full((design.n_responses, design.rows), np.nan)
    for fold in range(folds.count):
        is_held = codes == fold
        training = _some_rows(source, np.flatnonzero(is_usable & ~is_held))
        own = fitting_chunk(learn_transforms(replace(model, learned={}), training), source.sample())
        weights = _without_rows(design.weights, gaps | is_held[:, None])
        solution = States.of(_reweighted(own.design, weights), own.grouping).solve(model.intercept)
        rows = np.flatnonzero(is_held)
        predicted[:, rows] = predictions(own.take(rows), own.grouping.codes[rows], solution)
    return predicted


def predictions(chunk: Chunk, codes: np.ndarray, solution: Solution) -> np.ndarray:
    """For rows that the fits have not seen, shaped (response, row)."""
    fitted = evaluate(chunk.design.without_responses(), codes, solution, ["fitted"])[0]["fitted"]
    chunk.add_offset(fitted)
    return fitted
