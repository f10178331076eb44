"""Tests of a column of any kind, as in `site == "a"`, `t >= "2024-03-01"` and `is.na(site)`."""

import re
from typing import NamedTuple

import numpy as np

from fastreg.data import model_calendars
from fastreg.data.column import CATEGORY, DURATION, TEXT, TIME, Column
from fastreg.data.frame import Frame
from fastreg.data.labels import Labels
from fastreg.data.time_units import NANOSECONDS
from fastreg.engine.design import Block
from fastreg.errors import unknown
from fastreg.files import Role, times_of_day
from fastreg.formula.functions import RELATIONS

IS_MISSING, AMONG = "is.na", "%in%"
_MATCHING = (AMONG, "==", "!=")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_DIGIT, _RATIO = re.compile(r"\d"), re.compile(r"\d+(:\d+)+")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d)?")


class ColumnTest(NamedTuple):
    """A column, and its relation to some text: a comparison's symbol, `AMONG` or `IS_MISSING`."""

    column: str
    relation: str
    texts: tuple[str, ...] = ()

    @property
    def is_dated(self) -> bool:
        return bool(self.texts) and all(map(_DATE.fullmatch, self.texts))

    @property
    def may_be_clocked(self) -> bool:
        """A text such as "1:10" is a time of day, or else a label such as a dilution."""
        return bool(self.texts) and all(map(_CLOCK.fullmatch, self.texts))

    @property
    def role(self) -> Role:
        """Labels are read as they are written, so that "007" is not 7."""
        if self.may_be_clocked:
            return Role.CLOCK if self.relation in _MATCHING else Role.TERM
        return Role.TERM if self.is_dated or self.relation == IS_MISSING else Role.LEVEL

    def outcomes(self, frame: Frame, name: str) -> np.ndarray:
        """For each row of the column of that name: 1, 0, or NaN if unknown."""
        (column,) = frame.take([name])
        if self.relation == IS_MISSING and column.kind not in (TEXT, CATEGORY):
            return frame.decoded(name).block().missing().astype(np.float32)
        if column.is_blank:
            return self._marked(np.zeros(column.shape, bool), np.ones(column.shape, bool))
        if self._is_of_times(column):
            return self._of_times(frame.decoded(name))
        labels, grouping = frame.labelled(name)
        gaps = labels.missing()
        by_label = self._marked(gaps if self.relation == IS_MISSING else self._of_labels(labels), gaps)
        return grouping.recoded(by_label.view(np.int32)).view(np.float32)

    def _is_of_times(self, column: Column) -> bool:
        if self.is_dated or column.kind in (TIME, DURATION):
            return True
        if not self.may_be_clocked:
            return False
        if column.kind not in (TEXT, CATEGORY):
            return True
        if self.relation in _MATCHING:
            return False
        is_ordered = column.kind == CATEGORY and column.values.type.ordered
        return not (is_ordered and self.texts[0] in column.values.chunk(0).dictionary.to_pylist())

    def _marked(self, truth: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        of_gaps = {IS_MISSING: 1, AMONG: 0}.get(self.relation, np.nan)
        return np.where(gaps, np.float32(of_gaps), truth)

    def _of_labels(self, labels: Labels) -> np.ndarray:
        if self.relation in _MATCHING:
            found = Labels.of_values(self.column, self.texts).find(labels) >= 0
            if self.may_be_clocked:
                found |= self._are_same_times(labels.texts())
            return ~found if self.relation == "!=" else found
        stored = labels.table.column(0).combine_chunks()
        if not getattr(stored.type, "ordered", False):
            raise TypeError(
                f"{self.column!r} {self.relation} {self.texts[0]!r} needs ordered categories, or a time that "
                "is written like '2024-03-01 08:00'; write a number without quotes"
            )
        order = Labels.of_values(self.column, stored.dictionary).texts()
        if self.texts[0] not in order:
            raise ValueError(unknown(f"level of {self.column!r}:", self.texts[0], order))
        return RELATIONS[self.relation](stored.indices.fill_null(0).to_numpy(), order.index(self.texts[0]))

    def _are_same_times(self, labels: list[str]) -> np.ndarray:
        """Labels with digits, none of them a time or a ratio, may be times in a spelling that is not read."""
        times = times_of_day(labels)
        with_digits = list(filter(_DIGIT.search, labels))
        if with_digits and np.isnat(times).all() and not any(map(_RATIO.fullmatch, labels)):
            raise TypeError(
                f"{self.column!r} holds values such as {with_digits[0]!r}, which cannot be compared with "
                f"{self.texts[0]!r}; for timestamps use hour(), and for numbers drop the quotes"
            )
        return np.isin(times, times_of_day(self.texts))

    def _of_times(self, column: Column) -> np.ndarray:
        spelling = {TIME: _DATE, DURATION: _CLOCK}.get(column.kind)
        if not (spelling and all(map(spelling.fullmatch, self.texts))):
            raise TypeError(
                f"{self.column!r} holds {column.kind}, which cannot be compared with {self.texts[0]!r}; "
                "a timestamp is written like '2024-03-01 08:00', and a time of day like '08:00'"
            )
        block = column.block()
        relation = RELATIONS.get(self.relation, np.equal)
        truths = [_compared(block, relation, _moment(text, column)) for text in self.texts]
        return self._marked(np.any(truths, axis=0), block.missing())


def _compared(times: Block, relation: np.ufunc, moment: np.datetime64 | np.timedelta64) -> np.ndarray:
    """In whole numbers. NumPy would take both to the finer unit, in which the year 9999 may wrap around."""
    unit = np.datetime_data(moment.dtype)[0]
    ticks, remainder = divmod(int(moment.astype(np.int64)) * NANOSECONDS[unit], int(times.tick))
    if remainder:  # the moment lies between two ticks, as a half does between false and true
        return relation(times.values > ticks, 0.5)
    return relation(times.values, ticks)


def _moment(text: str, column: Column) -> np.datetime64 | np.timedelta64:
    """As the column holds its times. Text without an offset is on the column's own clock."""
    import pandas as pd

    try:
        if column.kind == DURATION:
            return pd.Timedelta(text + ":00" * (2 - text.count(":"))).to_timedelta64()
        if column.zone in model_calendars.DAYS_A_YEAR:
            return model_calendars.time_from_text(text, column.zone)
        moment = pd.Timestamp(text)
        if moment.tz is None:
            moment = moment.tz_localize(column.zone, ambiguous="NaT", nonexistent="NaT")
            if moment is pd.NaT:
                raise ValueError("the clocks change then; add a UTC offset, such as +01:00")
            return moment.to_datetime64()
    except ValueError as error:
        raise ValueError(f"{text!r} is no single time of {column.name!r} ({error})") from None
    if column.zone is None:
        raise TypeError(f"{text!r} has a time zone, but the timestamps in {column.name!r} have none")
    return moment.to_datetime64()
