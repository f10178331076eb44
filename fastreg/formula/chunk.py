"""`Chunk`: a frame's rows as a model's numeric columns, with their groups."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastreg.data.column import Column
from fastreg.data.frame import PREDICTORS, Frame
from fastreg.data.labels import Labels
from fastreg.engine.design import Block, Design, OwnColumn, Predictor, columns_of, side_by_side
from fastreg.engine.grouping import Grouping
from fastreg.engine.window_layout import WindowLayout
from fastreg.formula.builder import Builder
from fastreg.formula.inputs import Inputs, as_weights, groups_of
from fastreg.formula.model import Model
from fastreg.formula.undefined import ALL_DEFINED, Undefined

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Chunk", "as_weights", "check_lowest_weight", "fitting_chunk", "groups_of", "new_chunk"]


class Chunk(NamedTuple):
    """Some rows, ready for the engine."""

    design: Design
    grouping: Grouping
    labels: Labels | None = None  # of the groups
    positions: np.ndarray | None = None  # of the groups along a batch's leading axis, or -1; None without one
    row_labels: "pd.Index | None" = None
    clusters: Sequence[tuple[Labels, Grouping]] = ()
    times: Sequence[Block] = ()  # whose sum puts the rows in order
    hidden: Sequence[Predictor] = ()  # the model's `hidden_columns`
    # What each of the design's responses was read from, unless it was computed.
    responses: Sequence[Column | None] = ()
    unseen: int = 0  # rows with a factor level that the model does not have
    undefined: Undefined = ALL_DEFINED
    is_whole: bool = False  # it has all the rows, and is no part of a stream
    effects: Sequence[tuple[Labels, Grouping]] = ()  # the levels of each fixed effect
    offset: Predictor | None = None  # which the design's responses lack, and fitted values must get back
    left_out: np.ndarray | None = None  # by `subset`, for each row or for each row and cell
    given_weights: Predictor | None = None  # where the design's have gaps for the rows that are left out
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

    def in_windows(self, layout: WindowLayout) -> "Chunk":
        """With a group for each window."""
        return self._replace(grouping=layout.grouping, labels=None, positions=np.arange(len(layout.rows)))

    def take(self, rows: np.ndarray) -> "Chunk":
        """Some rows, as those of a single fit."""
        effects = [
            (labels, Grouping(len(rows), each.count, codes=each.codes[rows])) for labels, each in self.effects
        ]
        return Chunk(
            self.design.take(rows),
            Grouping.whole(len(rows)),
            row_labels=None if self.row_labels is None else self.row_labels[rows],
            times=[block.take(rows) for block in self.times],
            hidden=[column.take(rows) for column in self.hidden],
            is_whole=self.is_whole,
            effects=effects,
            clocks=self.clocks,
            taken=(self.in_frame(rows), self.frame_rows),
            offset=self.offset and self.offset.take(rows),
            given_weights=self.given_weights and self.given_weights.take(rows),
        )

    def with_responses(self, wanted: np.ndarray) -> "Chunk":
        def narrowed(column: Predictor) -> Predictor:
            return Design(self.design.rows, [column]).with_responses(wanted).predictors[0]

        return self._replace(
            design=self.design.with_responses(wanted),
            hidden=list(map(narrowed, self.hidden)),
            offset=self.offset and narrowed(self.offset),
            given_weights=self.given_weights and narrowed(self.given_weights),
        )

    def in_subset(self, blocks: Sequence[Block]) -> Sequence[Block]:
        """The same columns, with gaps in the rows that are left out."""
        return _in_subset(blocks, self.left_out)

    def add_offset(self, fitted: np.ndarray) -> None:
        """To the design's fitted values, which are shaped (response, row)."""
        if self.offset:
            fitted += self.offset.floats().T


def fitting_chunk(model: Model, frame: Frame) -> Chunk:
    inputs = Inputs(model, frame, model.by)
    left_out = inputs.left_out()
    builder = Builder(inputs, left_out)
    predictors = builder.predictors()
    read_from, responses = builder.responses()
    if model.on or not model.is_plain:
        times = [inputs.block(name, checked=not model.on) for name in model.time_columns]
    else:
        times = [
            columns_of(predictors, [model.plain_predictors[name]])[0].blocks[0] for name in model.time_columns
        ]
    hidden = [_hidden_column(inputs, name, left_out) for name in model.hidden_columns]
    return Chunk(
        Design(frame.rows, predictors, responses, inputs.weights(left_out)),
        inputs.grouping,
        inputs.labels,
        row_labels=frame.index,
        clusters=list(map(frame.labelled, model.clusters)),
        times=times,
        hidden=hidden,
        responses=read_from,
        unseen=builder.unseen,
        undefined=builder.undefined,
        effects=_effects_of(model, frame),
        offset=builder.offset(),
        left_out=left_out,
        given_weights=inputs.given_weights(model.weights) if model.weights and left_out is not None else None,
        clocks=[_column_named(frame, name) for name in model.time_columns],
    )


def _hidden_column(inputs: Inputs, name: str, left_out: np.ndarray | None) -> Predictor:
    # All rows of a bounded column count, or `rh >= 99` would leave a reading of 99 with no neighbours.
    is_bounded = name in inputs.model.bounded_columns
    column = inputs.column(name, checked=not is_bounded and name != inputs.model.weights)
    if left_out is None or is_bounded:
        return column
    blocks = _in_subset(column.blocks, left_out)
    return OwnColumn(blocks) if isinstance(column, OwnColumn) else blocks[0]


def _in_subset(blocks: Sequence[Block], left_out: np.ndarray | None) -> Sequence[Block]:
    if left_out is None:
        return blocks
    values = side_by_side([block.floats() for block in blocks])
    gaps = side_by_side([left_out])
    if values.shape[1] == 1:
        return [Block(np.where(gaps.all(axis=1), np.nan, values[:, 0]))]
    return [Block(np.where(np.tile(gaps, values.shape[1] // gaps.shape[1]), np.nan, values))]


def _column_named(frame: Frame, name: str) -> Column:
    """Arrays hold their predictors under one name."""
    if name in frame:
        return frame[name]
    return next(column for column in frame.take([PREDICTORS]) if column.name == name)


def new_chunk(model: Model, frame: Frame, keys: Sequence[str]) -> Chunk:
    """Rows to predict, which need no response."""
    inputs = Inputs(model, frame, keys)
    builder = Builder(inputs)
    design = Design(frame.rows, builder.predictors())
    return Chunk(
        design,
        inputs.grouping,
        inputs.labels,
        row_labels=frame.index,
        hidden=[inputs.column(name) for name in model.hidden_columns if name in model.numeric_columns],
        unseen=builder.unseen,
        effects=_effects_of(model, frame),
        offset=builder.offset(),
    )


def _effects_of(model: Model, frame: Frame) -> Sequence[tuple[Labels, Grouping]]:
    return [frame.labelled(*keys) for keys in model.effects] if model.effects else ()


def check_lowest_weight(name: str, lowest: float) -> None:
    if lowest < 0:
        raise ValueError(
            f"weights must not be negative, but one in {name!r} is {lowest:g}; "
            "use 0 or NaN to leave a row out, or na_values= for a code"
        )
