"""What a call says besides its responses and predictors, and the model that a formula makes with that."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastreg.data.adapters import UserData
from fastreg.data.coordinates import Coordinates
from fastreg.data.layout import AxisLike
from fastreg.data.source import Axis
from fastreg.data.time_units import time_unit_of
from fastreg.formula.model import Model, new_model
from fastreg.formula.placeholders import checked_each
from fastreg.formula.reading import read_condition
from fastreg.na_values import NO_CODES, NaValues


class Options(NamedTuple):
    """The first four are names or values, and `subset` is a condition or a mask."""

    by: UserData = None
    weights: UserData = None
    cluster: UserData = None
    on: UserData = None
    intercept: bool = True
    axis: AxisLike = None
    time_unit: str = "D"
    na_values: NaValues = NO_CODES
    subset: UserData = None
    each: Mapping[str, UserData] | None = None


class Responses(NamedTuple):
    """How a batch's responses are labelled."""

    name: str = "y"  # of the only one, or of the array that holds them
    axes: tuple[Axis, ...] = ()
    coords: Coordinates | None = None  # for xarray input


def column_names(option: str, value: UserData, several: bool = False) -> list[str]:
    if value is None:
        return []
    names = list(value) if several and isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(
            f"with named columns, {option} takes {'their names' if several else 'a name'}; "
            "add the values to the data first"
        )
    return list(dict.fromkeys(names))


def cluster_of(keys: list[str]) -> str | tuple[str, ...]:
    if not 0 < len(keys) <= 2:
        raise ValueError(f"cluster takes one key or two, not {len(keys)}")
    return keys[0] if len(keys) == 1 else tuple(keys)


def formula_model(formula: str, options: Options) -> Model:
    """The model of a formula whose options name columns."""
    if not options.intercept or options.axis is not None:
        raise TypeError(
            "intercept= and axis= are for arrays; in a formula, write 'y ~ 0 + x' for no intercept"
        )
    if not (options.weights is options.on is None):
        for option in ("weights", "on"):
            column_names(option, getattr(options, option))
    model = new_model(formula).having(
        by=tuple(column_names("by", options.by, several=True)),
        weights=options.weights,
        cluster=None
        if options.cluster is None
        else cluster_of(column_names("cluster", options.cluster, True)),
        on=options.on,
        time_unit=time_unit_of(options.time_unit),
        na_values=options.na_values,
    )
    if options.subset is not None:
        if not isinstance(options.subset, str):
            raise TypeError("with named columns, subset takes a condition as text, such as 'flag == 0'")
        read_condition(options.subset)
        model = model.having(subset=options.subset)
    return model if options.each is None else model.having(each=checked_each(options.each, model))


@lru_cache(64)
def responses_of(model: Model) -> Responses:
    labels = model.response_labels
    axes = [Axis("response", np.array(labels))] if len(labels) > 1 else []
    axes += [Axis(name, np.array(values)) for name, values in model.each.items()]
    return Responses(labels[0], tuple(axes))
