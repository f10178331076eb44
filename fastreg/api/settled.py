"""`Settled`: the model that an accumulator's chunks agree on, and refusing a chunk that does not."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg.data.column import BLANK, NUMBER, check_same_zone
from fastreg.formula.model import Model, check_same_kind
from fastreg.results.batch import Batch


class Settled(NamedTuple):
    """What the chunks so far have settled, apart from their sums."""

    model: Model
    batch: Batch
    used: dict[str, np.ndarray]  # which of each factor's declared levels have occurred

    def _outline(self) -> dict[str, object]:
        return {
            "terms": self.model.terms,
            "responses": [(axis.name, axis.labels.tolist()) for axis in self.batch.axes] or "one",
            "number of keys": len(self.model.by),
            "use of on=": self.model.on is not None,
            "use of weights": self.model.weights is not None,
        }

    def joined(self, other: "Settled") -> "Settled":
        """For both sets of rows, which must be of the same model."""
        model = self.model
        if other.model is not model or self.batch.axes or other.batch.axes:
            refuse_difference(self._outline(), other._outline())
            refuse_difference({"by": list(model.by)}, {"by": list(other.model.by)})
            model = with_types_of(model, other.model)
        return Settled(model, self.batch, {name: used | other.used[name] for name, used in self.used.items()})


def with_types_of(model: Model, other: Model) -> Model:
    """A column that has been blank so far takes the other's kind. Any other must agree."""
    kinds = dict(model.kinds)
    for name in {*model.kinds, *other.kinds}:
        known = model.kinds.get(name, NUMBER)
        kind = other.kinds.get(name, NUMBER)
        check_same_kind(name, kind, known)
        if known == BLANK:
            kinds[name] = kind
    for name in model.zoned.keys() & other.zoned.keys():
        check_same_zone(name, other.zoned[name], model.zoned[name])
    for name in model.zones.keys() & other.zones.keys():
        refuse_difference({f"zone of {name!r}": model.zones[name]}, {f"zone of {name!r}": other.zones[name]})
    kinds = {name: kind for name, kind in kinds.items() if kind != NUMBER}
    return replace(
        model,
        kinds=kinds,
        zoned={**other.zoned, **model.zoned},
        zones={**other.zones, **model.zones},
        na_values=model.na_values | other.na_values,
    )


def refuse_difference(own: Mapping[str, object], other: Mapping[str, object]) -> None:
    for name, value in own.items():
        if value != other[name]:
            raise ValueError(
                f"these are different models: {name} is {value!r:.150} in one "
                f"and {other[name]!r:.150} in the other"
            )
