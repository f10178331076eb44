"""`Pending`: rows that an accumulator has taken but not summed, as one pass costs as much as many rows."""

import numpy as np

from fastreg import thresholds
from fastreg.data.adapters import UserData
from fastreg.formula.few_rows import are_numbers, array_rows, lists_of, takes_plain_numbers
from fastreg.formula.model import Model

_KEY_TYPES = {str, int}
_Row = tuple


class Pending:
    """It takes only rows that the general way could neither refuse nor warn of, so that summing can wait.

    A group's first row goes the general way, which checks its key.
    """

    def __init__(self, model: Model, one_response: bool) -> None:
        self._model = model
        self._names = [*model.by, *(name for name in model.roles if name not in model.by)]
        self._is_open = takes_plain_numbers(model) and model.weights is None
        if model.names is not None:
            self._is_open &= one_response and not (model.named or model.by)
        self._is_open &= not set(model.by) & {*model.numeric_columns, *model.response_columns}
        self._known_keys: set[_Row] = set()
        self._key_types: tuple[type, ...] | None = None
        self.rows: list[_Row] = []

    @property
    def is_full(self) -> bool:
        return bool(self.rows) and len(self.rows) * len(self.rows[0]) >= thresholds.MOST_PENDING_VALUES

    def offer(self, chunk: UserData, x: UserData) -> bool:
        """Keep the rows if they can wait."""
        rows = self._rows_of(chunk, x)
        keys = len(self._model.by)
        if rows is None or (keys and not all(self._is_known(row[:keys]) for row in rows)):
            return False
        self.rows += rows
        return True

    def note_keys(self, chunk: UserData) -> None:
        """Of rows that the general way has taken."""
        for row in (self._model.by and self._rows_of(chunk, None)) or ():
            key = row[: len(self._model.by)]
            types = tuple(map(type, key))
            if _KEY_TYPES.issuperset(types) and are_numbers([each] for each in key if type(each) is int):
                self._key_types = self._key_types or types
                self._known_keys.add(key)

    def _is_known(self, key: _Row) -> bool:
        return tuple(map(type, key)) == self._key_types and key in self._known_keys

    def _rows_of(self, chunk: UserData, x: UserData) -> list[_Row] | None:
        model = self._model
        if not self._is_open:
            return None
        if model.names is None:
            columns = lists_of(chunk, self._names) if x is None else None
            if columns is None or not are_numbers(columns[len(model.by) :]):
                return None
            return list(zip(*columns, strict=True))
        matrix = array_rows(model, x)
        if matrix is None or type(chunk) is not np.ndarray or chunk.dtype != np.float64:
            return None
        return (
            list(zip(chunk.tolist(), *matrix.T.tolist(), strict=True)) if chunk.shape == (len(x),) else None
        )

    def as_arguments(self, rows: list[_Row]) -> tuple[UserData, UserData]:
        """Its rows, as `update` takes them."""
        if self._model.names is None:
            return dict(zip(self._names, map(list, zip(*rows, strict=True)), strict=True)), None
        table = np.array(rows)
        return table[:, 0], table[:, 1] if self._model.flat else table[:, 1:]
