"""`Chunk`: a frame's rows as a model's numeric columns, read in place or else computed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastreg import thresholds
from fastreg.data.column import CATEGORY, TEXT, TIME, Column
from fastreg.data.frame import PREDICTORS, Frame
from fastreg.data.labels import Labels
from fastreg.data.missing import without_codes
from fastreg.engine.design import FLOAT64_ROUNDING, Block, Design, columns_of
from fastreg.engine.grouping import Grouping
from fastreg.engine.threads import run
from fastreg.formula.expressions import Expression
from fastreg.formula.model import Coding, Model, width_of
from fastreg.formula.operands import Operands, compute

if TYPE_CHECKING:
    import pandas as pd

_HIDDEN_ROUNDING = 2.0**-33  # allows for a source some 500,000 times the size
_MICROSECOND = 1000.0


class Chunk(NamedTuple):
    """Some rows, ready for the engine."""

    design: Design
    grouping: Grouping
    labels: Labels | None = None  # of the groups
    positions: np.ndarray | None = None  # of the groups along a batch's leading axis, or -1; None without one
    row_labels: "pd.Index | None" = None
    clusters: Sequence[tuple[Labels, Grouping]] = ()
    times: Sequence[Block] = ()  # whose sum puts the rows in order
    hidden: Sequence[Block] = ()  # the model's `hidden_columns`
    responses: Sequence[
        Column | None
    ] = ()  # what each of the design's responses was read from, unless computed
    unseen: int = 0  # rows with a factor level that the model does not have
    undefined: int = 0  # complete rows that a function made missing
    is_whole: bool = False  # it has all the rows, and is no part of a stream
    effects: Sequence[tuple[Labels, Grouping]] = ()  # the levels of each fixed effect
    clocks: Sequence[Column] = ()  # the model's `time_columns`, with all the rows of the frame
    taken: tuple[np.ndarray, int] | None = None  # if it has just some rows of its frame: which, of how many

    @property
    def frame_rows(self) -> int:
        return self.design.rows if self.taken is None else self.taken[1]

    def in_frame(self, rows: np.ndarray) -> np.ndarray:
        """Where some of its rows lie in the frame."""
        return rows if self.taken is None else self.taken[0][rows]

    @property
    def codes(self) -> np.ndarray | None:
        """Each row's place along the batch's leading axis."""
        if self.positions is None:
            return None
        in_order = np.array_equal(self.positions, np.arange(self.grouping.count))
        return self.grouping.codes if in_order else self.grouping.recoded(self.positions)

    def take(self, rows: np.ndarray) -> "Chunk":
        """Some rows, as those of a single fit."""
        index = None if self.row_labels is None else self.row_labels[rows]
        times = [block.take(rows) for block in self.times]
        return Chunk(
            self.design.take(rows),
            Grouping.whole(len(rows)),
            row_labels=index,
            times=times,
            is_whole=self.is_whole,
            clocks=self.clocks,
            taken=(self.in_frame(rows), self.frame_rows),
            effects=[
                (labels, Grouping(len(rows), each.count, codes=each.codes[rows]))
                for labels, each in self.effects
            ],
        )


def fitting_chunk(model: Model, frame: Frame) -> Chunk:
    labels, grouping = groups_of(model, frame, model.by)
    builder = Builder(model, frame, labels, grouping)
    predictors = builder.predictors()
    read_from, responses = builder.responses()
    clusters = list(map(frame.labelled, model.clusters))
    if model.on or not model.is_plain:
        times = [builder.block(name, checked=not model.on) for name in model.time_columns]
    else:
        times = [columns_of(predictors, [model.plain_predictors[name]])[0] for name in model.time_columns]
    hidden = [builder.block(name, checked=name != model.weights) for name in model.hidden_columns]
    design = Design(frame.rows, predictors, responses, weights_of(model, frame))
    return Chunk(
        design,
        grouping,
        labels,
        None,
        frame.index,
        clusters,
        times,
        hidden,
        read_from,
        builder.unseen,
        builder.undefined,
        clocks=[_column_named(frame, name) for name in model.time_columns],
        effects=_effects_of(model, frame),
    )


def _column_named(frame: Frame, name: str) -> Column:
    """Arrays hold their predictors under one name."""
    if name in frame:
        return frame[name]
    return next(column for column in frame.take([PREDICTORS]) if column.name == name)


def groups_of(model: Model, frame: Frame, keys: Sequence[str]) -> tuple[Labels | None, Grouping]:
    """The first step with any frame, after which its calendar parts are in the model's zones."""
    if model.calendar_columns:
        frame.set_calendar(model.zones, model.na_values)
    return frame.groups(keys)


def _effects_of(model: Model, frame: Frame) -> Sequence[tuple[Labels, Grouping]]:
    return [frame.labelled(*keys) for keys in model.effects] if model.effects else ()


def new_chunk(model: Model, frame: Frame, keys: Sequence[str]) -> Chunk:
    """Rows to predict, which need no response."""
    labels, grouping = groups_of(model, frame, keys)
    builder = Builder(model, frame, labels, grouping)
    design = Design(frame.rows, builder.predictors())
    hidden = [builder.block(name) for name in model.hidden_columns if name in model.numeric_columns]
    return Chunk(
        design,
        grouping,
        labels,
        row_labels=frame.index,
        hidden=hidden,
        unseen=builder.unseen,
        effects=_effects_of(model, frame),
    )


def weights_of(model: Model, frame: Frame) -> Block | None:
    """A row without a cluster, an effect's level or a time is left out: its weight is NaN."""
    weights = as_weights(frame[model.weights]) if model.weights else None
    gaps = [frame[model.on].block().missing()] if model.on else []
    for key in (*model.clusters, *model.effect_keys):
        labels, grouping = frame.encoded(key)
        gaps += [grouping.codes == grouping.count - 1] if labels.null_count else []
    for gap in gaps:
        if gap.any():
            weights = Block(np.where(gap, np.nan, weights.values if weights else 1.0))
    return weights


def as_weights(column: Column) -> Block:
    block = column.block()
    return Block(block.floats() if block.values.dtype == np.int64 else block.values)


def check_lowest_weight(name: str, lowest: float) -> None:
    if lowest < 0:
        raise ValueError(
            f"weights must not be negative, but one in {name!r} is {lowest:g}; "
            "use 0 or NaN to leave a row out, or na_values= for a code"
        )


class Builder:
    """Makes the blocks of one frame for a model, converting each column once."""

    def __init__(self, model: Model, frame: Frame, labels: Labels | None, grouping: Grouping) -> None:
        self._model = model
        self._frame = frame
        self._blocks: dict[str, Block] = {}
        self._level_codes: dict[str, np.ndarray] = {}
        # A group that was not learned gets the last one's constants. Its rows are never used.
        self._groups = (
            None if model.groups is None or labels is None else grouping.recoded(model.groups.find(labels))
        )
        self.unseen = 0
        self.undefined = 0

    def _converted(self, columns: Sequence[Column], checked: bool = True) -> list[Block]:
        model = self._model

        def convert(column: Column) -> Block:
            # Codes may match only once text is parsed, or a file's times are.
            if type(column.values) is not np.ndarray and column.kind in (TEXT, CATEGORY, TIME):
                column = without_codes(column.decoded(), model.na_values)
            if checked:
                model.check_kind(column)
            return column.block(model.time_unit)

        is_long = self._frame.rows > thresholds.ROWS_FOR_THREADS
        if is_long and not all(
            type(each.values) is np.ndarray and each.values.itemsize == 8 for each in columns
        ):
            return run(convert, columns)
        return list(map(convert, columns))

    def block(self, name: str, checked: bool = True) -> Block:
        if name not in self._blocks:
            (self._blocks[name],) = self._converted(self._frame.take([name]), checked)
        return self._blocks[name]

    def operands(self, names: Sequence[str]) -> Operands:
        return self._operands({name: self.block(name) for name in names})

    def _operands(self, blocks: dict[str, Block]) -> Operands:
        return Operands(blocks, self._model.learned, self._groups, slice(0, self._frame.rows))

    def predictors(self) -> list[Block]:
        model = self._model
        if model.is_plain:
            names = [PREDICTORS] if PREDICTORS in self._frame else model.numeric_columns
            return self._converted(self._frame.take(names))
        columns = [self._frame[name] for name in model.numeric_columns]
        self._blocks.update(zip(model.numeric_columns, self._converted(columns), strict=True))
        # With a single coarse column, as in `x + I(x^2)`, all terms share its rounding, so that is no noise.
        coarse = [name for name in model.numeric_columns if self._blocks[name].rounding > FLOAT64_ROUNDING]
        if len(coarse) == 1 and any(
            each.column is None and coarse[0] in each.columns for each in model.variables
        ):
            return [self._term(term, coarse[0]) for term in model.codings]
        return [self._term(term) for term in model.codings]

    def responses(self) -> tuple[Sequence[Column | None], list[Block]]:
        """The columns that they were read from, and the blocks."""
        responses = self._model.responses
        if not self._model.computed_responses:
            columns = self._frame.take(self._model.response_labels)
            return columns, self._converted(columns)
        blocks = [
            self.block(each) if isinstance(each, str) else self._computed([Coding(each, [""])])
            for each in responses
        ]
        return [self._frame[each] if isinstance(each, str) else None for each in responses], blocks

    def _term(self, term: Sequence[Coding], trusted: str | None = None) -> Block:
        variable, _, levels = term[0]
        if len(term) > 1:
            return self._computed(term, trusted)
        if levels is not None:
            return self._indicators(term[0])
        if variable.column is not None:
            block = self.block(variable.column)
            return replace(block, rounding=FLOAT64_ROUNDING) if variable.column == trusted else block
        block = self._computed(term, trusted)
        return (
            replace(block, rounding=max(64 * block.rounding, _HIDDEN_ROUNDING))
            if variable.hides_size
            else block
        )

    def _indicators(self, coding: Coding) -> Block:
        name = coding.variable.columns[0]
        if name not in self._level_codes:
            self._level_codes[name], unseen = level_codes(self._model, self._frame, name)
            self.unseen += unseen
        return Block(self._level_codes[name], levels=coding.levels)

    def _computed(self, term: Sequence[Coding], trusted: str | None = None) -> Block:
        """The product of a term's variables. The `trusted` column's own rounding is left out of account."""
        blocks = {}
        unit = 1.0
        for coding in term:
            variable = coding.variable
            if coding.levels is not None:
                blocks[variable.key] = self._indicators(coding)
            elif variable.column is not None:
                # Microseconds since 1970 are exact in float64, and days are not.
                block = self.block(variable.column)
                blocks[variable.key] = replace(block, unit=min(block.unit, _MICROSECOND))
                unit *= block.unit / blocks[variable.key].unit
            else:
                blocks |= {name: self.block(name) for name in variable.columns}
        cells = max((block.width for block in blocks.values() if block.values.ndim > 1), default=1)
        values, undefined = compute(partial(_product, term), self._operands(blocks), width_of(term) * cells)
        self.undefined = max(self.undefined, undefined)
        sources = [name for coding in term if coding.levels is None for name in coding.variable.columns]
        rounding = max(
            (FLOAT64_ROUNDING if name == trusted else self.block(name).rounding for name in sources),
            default=0.0,
        )
        carried = rounding * term[0].variable.cancelled if len(term) == 1 else 0.0
        return Block(values, max(rounding, FLOAT64_ROUNDING), unit=unit, carried=carried)


def _product(term: Sequence[Coding], operands: Operands) -> np.ndarray:
    def values_of(variable: Expression) -> np.ndarray:
        return (
            operands.column(variable.key) if variable.key in operands.blocks else variable.evaluate(operands)
        )

    if len(term) == 1:
        return values_of(term[0].variable)
    product, *others = (np.reshape(values_of(coding.variable), (-1, len(coding.names))).T for coding in term)
    for values in others:  # as in R, earlier variables vary fastest
        product = (values[:, None] * product).reshape(len(values) * len(product), -1)
    return product.T


def level_codes(model: Model, frame: Frame, name: str) -> tuple[np.ndarray, int]:
    """Each row's level as float32, NaN if missing or unknown, and how many rows have an unknown one."""
    labels, grouping = frame.labelled(name)
    places = model.levels[name].find(labels)
    unknown = (places < 0) & ~labels.missing()
    unseen = int(grouping.sizes[unknown].sum()) if unknown.any() else 0
    codes = np.where(places < 0, math.nan, places).astype(np.float32)
    return grouping.recoded(codes.view(np.int32)).view(np.float32), unseen
