"""`Inputs`: a frame's columns as a model reads them, shared or each cell's own."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Literal

import numpy as np

from fastreg import thresholds
from fastreg.data.column import CATEGORY, TEXT, TIME, Column
from fastreg.data.frame import Frame
from fastreg.data.labels import Labels
from fastreg.data.missing import without_codes
from fastreg.engine.design import Block, OwnColumn, Predictor
from fastreg.engine.grouping import Grouping
from fastreg.engine.threads import run
from fastreg.formula.expressions import Expression
from fastreg.formula.functions import are_truths
from fastreg.formula.model import Model
from fastreg.formula.operands import Operands, compute

_WEIGHTS = "weights"


def groups_of(model: Model, frame: Frame, keys: Sequence[str]) -> tuple[Labels | None, Grouping]:
    """The first step with any frame, after which its calendar parts are in the model's zones."""
    if model.calendar_columns:
        frame.set_calendar(model.zones, model.na_values)
    return frame.groups(keys)


def as_weights(column: Column) -> Block:
    block = column.block()
    if block.values.dtype != np.int64:
        return Block(block.values)
    if column.decoded().kind == TIME:
        raise TypeError(f"weights must be numbers, but {column.name!r} holds timestamps")
    return Block(block.floats())


class Inputs:
    """It converts each column once. The rows' groups by `keys` choose what their transforms have learned."""

    def __init__(self, model: Model, frame: Frame, keys: Sequence[str] = ()) -> None:
        self.model = model
        self.frame = frame
        self.labels, self.grouping = groups_of(model, frame, keys)
        self._blocks: dict[str, list[Block]] = {}
        self._groups = None
        # A group that was not learned gets the last one's constants. Its rows are never used.
        if model.groups is not None and self.labels is not None:
            self._groups = self.grouping.recoded(model.groups.find(self.labels))

    @property
    def cells(self) -> range:
        """Those of the model that this frame holds."""
        return range(self.model.n_cells) if self.frame.cells is None else self.frame.cells

    def converted(
        self, columns: Sequence[Column], checked: bool = True, own: str | None = None
    ) -> list[Block]:
        """If they are the members of an `own` name, their kind must be that name's."""
        model = self.model

        def convert(column: Column) -> Block:
            # Codes may match only once text is parsed, or a file's times are.
            if type(column.values) is not np.ndarray and column.kind in (TEXT, CATEGORY, TIME):
                column = without_codes(column.decoded(), model.na_values)
            if checked:
                model.check_kind(column._replace(name=own, names=()) if own else column)
            return column.block(model.time_unit)

        is_long = self.frame.rows > thresholds.ROWS_FOR_THREADS
        if is_long and any(each.needs_copy for each in columns):
            return run(convert, columns)
        return list(map(convert, columns))

    def load(self, names: Sequence[str]) -> None:
        """Convert some shared columns side by side."""
        blocks = self.converted([self.frame[name] for name in names])
        self._blocks.update((name, [block]) for name, block in zip(names, blocks, strict=True))

    def columns(self, name: str) -> list[Column]:
        return self.frame.take(self.model.members(name))

    def blocks(self, name: str, checked: bool = True) -> list[Block]:
        """One for a shared name. Those of an own name have a column for each cell between them."""
        if name not in self._blocks:
            is_own = name in self.model.own
            blocks = self.converted(self.columns(name), checked, name if is_own and self.model.each else None)
            self._blocks[name] = self.for_each_cell(blocks) if is_own else blocks
        return self._blocks[name]

    def for_each_cell(self, blocks: list[Block]) -> list[Block]:
        """A lone column serves all cells, without a copy."""
        if len(blocks) != 1 or blocks[0].width != 1:
            return blocks
        shape = self.frame.rows, len(self.cells)
        return [replace(blocks[0], values=np.broadcast_to(blocks[0].values.reshape(-1, 1), shape))]

    def as_own(self, blocks: list[Block]) -> OwnColumn:
        return OwnColumn(blocks * self.model.copies)

    def column(self, name: str, checked: bool = True) -> Predictor:
        blocks = self.blocks(name, checked)
        return self.as_own(blocks) if name in self.model.own else blocks[0]

    def block(self, name: str, checked: bool = True) -> Block:
        """For an own name, a matrix."""
        blocks = self.blocks(name, checked)
        return _as_matrix(blocks) if name in self.model.own else blocks[0]

    def operand_blocks(self, expressions: Iterable[Expression], checked: bool = True) -> dict[str, Block]:
        found: dict[str, Block] = {}
        for expression in expressions:
            found |= {name: self.block(name, checked) for name in expression.columns if name not in found}
            for key, test in expression.tests.items():
                blocks = [Block(test.outcomes(self.frame, name)) for name in self.model.members(test.column)]
                is_own = test.column in self.model.own
                found[key] = _as_matrix(self.for_each_cell(blocks)) if is_own else blocks[0]
        return found

    def operands(self, blocks: dict[str, Block]) -> Operands:
        model = self.model
        whole = Operands(blocks, model.learned, self._groups, slice(0, self.frame.rows))
        wide = [block.values for block in blocks.values() if block.values.ndim > 1]
        if not wide:
            return whole
        row_step, cell_step = max((np.abs(each.strides) for each in wide), key=min)
        order: Literal["C", "F"] = "C" if 0 < cell_step < row_step else "F"
        groups = 1 if model.groups is None else len(model.groups)
        cells = slice(0, wide[0].shape[1])
        return whole._replace(cells=cells, first_cell=self.cells.start, n_groups=groups, order=order)

    def left_out(self) -> np.ndarray | None:
        """The rows where the subset's condition is false or unknown, by cell if it has an own column."""
        condition = self.model.condition
        if condition is None:
            return None
        # Its conversions are not kept, since its columns may be of any kind.
        blocks = Inputs(self.model, self.frame).operand_blocks([condition], checked=False)
        if not (condition.is_logical or all(are_truths(block.floats()) for block in blocks.values())):
            raise ValueError(
                f"subset names {condition.column!r}, which holds no booleans; compare it with a value"
            )
        left_out, _ = compute(
            lambda piece: ~condition.is_certainly(True, piece), self.operands(blocks), dtype=bool
        )
        return left_out[..., 0]

    def given_weights(self, name: str) -> Predictor:
        if name not in self.model.own:
            return as_weights(self.frame[name])
        return self.as_own(self.for_each_cell(list(map(as_weights, self.columns(name)))))

    def weights(self, left_out: np.ndarray | None) -> Predictor | None:
        """They are NaN in rows that are `left_out`, or lack a cluster, an effect's level or a time."""
        model = self.model
        weights = self.given_weights(model.weights) if model.weights else None
        if left_out is None and not (model.on or model.cluster or model.effects):
            return weights
        gaps = [self.frame[model.on].block().missing()] if model.on else []
        for key in (*model.clusters, *model.effect_keys):
            labels, grouping = self.frame.encoded(key)
            gaps += [grouping.codes == grouping.count - 1] if labels.null_count else []
        if left_out is not None:
            gaps.append(left_out)
        # Weights that differ by cell must do so in every chunk.
        gaps = [gap for gap in gaps if gap.ndim > 1 or gap.any()]
        if not gaps:
            return weights
        blocks = {f"gap {place}": Block(gap) for place, gap in enumerate(gaps)}
        if isinstance(weights, OwnColumn):
            one_copy = weights.blocks[: len(weights.blocks) // model.copies]
            blocks[_WEIGHTS] = _as_matrix(one_copy)
        elif weights:
            blocks[_WEIGHTS] = weights
        computed, _ = compute(_with_gaps, self.operands(blocks), dtype=np.float64 if weights else np.float32)
        values = computed[..., 0]
        return self.as_own([Block(values)]) if values.ndim > 1 else Block(values)


def _with_gaps(piece: Operands) -> np.ndarray:
    gaps = [piece.spread(block.values) for name, block in piece.blocks.items() if name != _WEIGHTS]
    kept = (~reduce(np.logical_or, gaps)).astype(np.float32)
    with np.errstate(invalid="ignore"):
        ones = kept / kept  # NaN at the gaps, several times as quickly as by `where`
    return ones * piece.column(_WEIGHTS) if _WEIGHTS in piece.blocks else ones


def _as_matrix(blocks: Sequence[Block]) -> Block:
    first = blocks[0]
    rows = len(first.values)
    if len(blocks) == 1:
        return replace(first, values=first.values.reshape(rows, first.width))
    if len({(each.values.dtype, each.tick, each.unit) for each in blocks}) > 1:
        blocks = [Block(each.floats(), each.rounding) for each in blocks]
    values = np.concatenate([each.values.reshape(rows, each.width).T for each in blocks]).T
    return replace(blocks[0], values=values, rounding=max(each.rounding for each in blocks))
