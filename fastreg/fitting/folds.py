"""Passes for cross-validation: several models' rows, by group and fold.

A cell is one group's rows in one fold. Folds that a column labels are the models' `cluster`.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fastreg.data.column import Column
from fastreg.data.frame import Frame
from fastreg.data.labels import Labels
from fastreg.data.source import Source
from fastreg.engine.design import Block, Design
from fastreg.engine.evaluate import evaluate
from fastreg.engine.grouping import Grouping, Segments, positions_in
from fastreg.engine.states import States
from fastreg.files import Role
from fastreg.fitting.totals import Totals, merged_apart
from fastreg.formula.chunk import Chunk, fitting_chunk, groups_of
from fastreg.formula.learning import learn
from fastreg.formula.model import Model

_BLOCK, _WEIGHTS = "(block)", "(weights)"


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
    needed = [_needed_by(chunk.design) for chunk in chunks]
    blocks = {key: block for own in needed for key, block in own.items()}
    gaps = {key: _gaps(block) for key, block in blocks.items() if any(key not in own for own in needed)}
    common = []
    for chunk, own in zip(chunks, needed, strict=True):
        others = [each for key, each in gaps.items() if key not in own and each.any()]
        design = _without_rows(chunk.design, np.logical_or.reduce(others)) if others else chunk.design
        common.append(chunk._replace(design=design))
    return common


def _needed_by(design: Design) -> dict[Hashable, Block]:
    """The blocks that every fit reads, by where they lie. Each of several responses has its own gaps."""
    columns = (*design.predictors, *(design.responses if design.n_responses == 1 else ()))
    return {
        (block.values.ctypes.data, block.values.shape, block.values.strides, id(block.multiplier)): block
        for each in columns
        for block in each.blocks
    }


def _gaps(block: Block) -> np.ndarray:
    missing = block.missing()
    return missing if missing.ndim == 1 else np.asarray(missing.any(axis=1))


def _without_rows(design: Design, mask: np.ndarray) -> Design:
    weights = design.weights.floats() if design.weights else np.float32(1)
    return Design(design.rows, design.predictors, design.responses, Block(np.where(mask, np.nan, weights)))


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
        labels, by = totals[0].labels, self.models[0].by
        if not (by and labels and self.source.pads_with_blanks):
            return totals
        # A file's blank lines are no group.
        has_rows = totals[0].states.counts.reshape(len(labels), -1).any(axis=1)
        cells = np.flatnonzero(has_rows | ~labels.only(by).missing())
        return [each.take(cells, labels.take(cells)) for each in totals]


def refitted_predictions(model: Model, source: Source, chunk: Chunk) -> np.ndarray:
    """Shaped (response, row): each fold's, from a model that learns and is fitted on the other folds alone.

    The model has learned nothing yet. `chunk` has all the source's rows, by cell.
    """
    assert chunk.labels is not None
    design = chunk.design
    frame = source.sample()
    columns = {name: frame.take([name]) for name in source.roles if frame.stores(name)}
    folds = chunk.labels.only(chunk.labels.names[-1:]).sorted()[1]
    codes = chunk.grouping.recoded(folds.codes)
    unusable = np.logical_or.reduce([_gaps(block) for block in _needed_by(design).values()], initial=False)
    predicted = np.full((design.n_responses, design.rows), np.nan)
    for fold in range(folds.count):
        weights = _without_rows(design, unusable | (codes == fold)).weights
        assert isinstance(weights, Block)
        others = Source(Frame.of(columns | {_WEIGHTS: [Column(_WEIGHTS, weights.values)]}, frame.rows))
        others.select({**source.roles, _WEIGHTS: Role.NUMBER})
        others.text_keys = source.text_keys
        learned = learn(replace(model, weights=_WEIGHTS), others)
        own = fitting_chunk(learned, others.sample())
        solution = States.of(own.design, own.grouping).solve(learned.intercept)
        rows = np.flatnonzero(codes == fold)
        held_out = own.design.without_responses().take(rows)
        predicted[:, rows] = evaluate(held_out, own.grouping.codes[rows], solution, ["fitted"])[0]["fitted"]
    return predicted
