"""What a model needs in order to turn data into columns, at fitting time and for every later prediction."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fastreg.engine.design import Block, Design
from fastreg.inputs.keys import Keys, encode_keys
from fastreg.inputs.series import BLANK, CATEGORY, DURATION, TIME, Series


class Chunk(NamedTuple):
    """Some rows, ready for the engine."""

    design: Design
    keys: Keys
    clusters: Keys | None = None
    unseen: int = 0  # rows with a factor level that the model does not have
    labels: Any = None  # the index of a pandas input
    moments: Any = None  # for a rolling fit, each row's group and time
    undefined: int = 0  # complete rows that a function made missing

    def clustered(self, series: Series) -> "Chunk":
        """A row without a cluster is left out, as with any other missing value."""
        design, clusters = self.design, encode_keys([series], self.design.rows)
        if clusters.labels.column(0).null_count:
            weights = design.weights.values if design.weights else 1.0
            weights = np.where(clusters.grouping.codes == clusters.grouping.count - 1, np.nan, weights)
            design = Design(design.rows, design.predictors, design.responses, Block(weights))
        return self._replace(design=design, clusters=clusters)


@dataclass
class Recipe:
    """The fields are plain values, and are what a saved model holds."""

    time_unit: str = "D"
    by: list[str] = field(default_factory=list)
    weights: str | None = None
    cluster: str | None = None
    kinds: dict[str, str] = field(default_factory=dict)  # of each column used

    @property
    def intercept(self) -> bool:
        raise NotImplementedError

    @property
    def predictors(self) -> list[str]:
        """A name for each column of the design."""
        raise NotImplementedError

    @property
    def spans(self) -> list[tuple[str, int]]:
        """Each term of the model, with the number of its columns."""
        return [(name, 1) for name in self.predictors]

    @property
    def terms(self) -> list[str]:
        return ["Intercept", *self.predictors] if self.intercept else list(self.predictors)

    @property
    def uses_time(self) -> bool:
        return any(kind in (TIME, DURATION) for kind in self.kinds.values())

    def of_group(self, group: int) -> "Recipe":
        return replace(self, by=[])

    def fields(self) -> dict[str, Any]:
        return asdict(self)

    def check_kind(self, series: Series) -> None:
        """Refuse a column that means something else than it did, such as numbers in place of timestamps."""
        if self.kinds.get(series.name) != series.kind and not series.is_blank:
            self.check_same_kind(series.name, series.kind)

    def check_same_kind(self, name: str, kind: str) -> None:
        both = {self.kinds.get(name, BLANK), kind}
        if len(both) > 1 and both & {TIME, DURATION} and not both & {BLANK, CATEGORY}:
            raise TypeError(f"{name!r} holds {kind} here, but the model has it as {self.kinds[name]}")

    def numbers(self, series: Series) -> Block:
        self.check_kind(series)
        return series.block(self.time_unit)


def weights_block(series: Series) -> Block:
    block = series.block()
    values = block.floats() if block.values.dtype == np.int64 else block.values
    if values.ndim != 1:
        raise ValueError(f"weights must be one-dimensional, but their shape is {values.shape}")
    if np.fmin.reduce(values, initial=0.0) < 0:
        row = int(np.argmax(values < 0))
        raise ValueError(
            f"weights must not be negative, but one is {values[row]:g}; use 0 or NaN to leave a row out"
        )
    return Block(values)
