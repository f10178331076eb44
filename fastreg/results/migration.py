"""Bringing what an earlier version saved to today's format."""

import math

import numpy as np

from fastreg.data.column import BLANK, CATEGORY, DURATION, FLAG, TEXT, TIME
from fastreg.data.frame import RESPONSES
from fastreg.data.labels import Labels
from fastreg.engine.states import States
from fastreg.formula.model import Model, formula_of_arrays
from fastreg.inference.covariance import Robust
from fastreg.na_values import NaValues
from fastreg.results.archive import Json, Packed
from fastreg.results.storage import pack_model, unpack_batch


def upgraded(packed: Packed) -> Packed:
    return _from_version_1(*packed) if packed.header["version"] == 1 else packed


def _from_version_1(header: Json, arrays: dict[str, np.ndarray]) -> Packed:
    packed = Packed.of_kind(header["kind"])
    packed.arrays.update(arrays)
    if start := header.get("start"):
        formula = start["formula"] and pack_model(packed, _model({"formula": start["formula"]}, None))
        packed.header["start"] = start | {"formula": formula, "na_values": NaValues().to_json()}
    if "recipe" not in header:
        return packed
    entry: Json = {
        name: header[name] for name in ("response", "library", "chosen", "windows") if name in header
    }
    entry |= {
        "groups": {"array": "groups", "from_text": []} if "groups" in arrays else None,
        "only": None,
        "axes": {name: f"axis{place}" for place, name in enumerate(header["axes"])},
        "coords": {
            name: [dims, f"coord{place}"] for place, (name, dims) in enumerate(header["coords"].items())
        },
    }
    batch = unpack_batch(packed, entry)
    model = _model(header["recipe"], batch.leading.labels)
    packed.header.update(model=pack_model(packed, model), batch=entry, ranges={}, marked=[], sightings=[])
    states = States.from_arrays(
        arrays, math.prod(batch.leading.shape), len(model.predictors), batch.n_responses
    )
    packed.arrays.update(states.to_arrays())
    if "used" in header:
        packed.header["used"] = {
            name: [each in header["used"][name] for each in levels.texts()]
            for name, levels in model.levels.items()
        }
    if "robust" in header:
        robust = Robust.from_version_1(
            relative=arrays["robust_relative"], df=arrays["robust_df"], **header["robust"]
        )
        packed.header["robust"] = header["robust"]
        packed.arrays["robust_root"] = robust.root
    return packed


def _model(recipe: Json, groups: Labels | None) -> Model:
    """It has no record of zones, so its timestamps accept times with or without one."""
    (old,) = recipe.values()
    options = {name: old[name] for name in ("time_unit", "by", "weights", "cluster")}
    kept = (TIME, DURATION, BLANK) if "arrays" in recipe else (TIME, DURATION, BLANK, TEXT, CATEGORY, FLAG)
    options["kinds"] = {
        name.removesuffix(" (response)"): kind for name, kind in old["kinds"].items() if kind in kept
    }
    if "arrays" in recipe:
        formula = formula_of_arrays(old["names"], old["with_intercept"])
        return Model(formula, [RESPONSES], old["names"], old["named"], old["flat"], **options)
    learned = {key: np.array(state, float) for key, state in old["learned"].items()}
    return Model(
        old["formula"],
        old["dot"],
        na_values=NaValues.of(old["na_values"] or None),
        levels={name: _levels(name, texts, old["kinds"].get(name)) for name, texts in old["levels"].items()},
        every_level=old["every_level"],
        learned=learned,
        groups=groups if learned else None,
        **options,
    )


def _levels(name: str, texts: list[str], kind: str | None) -> Labels:
    """Levels were saved as text, whatever their column held."""
    if texts == ["False", "True"]:
        return Labels.of_values(name, [False, True])
    levels = Labels.of_values(name, texts)
    typed, moves = levels.sorted([] if kind == TEXT else [name])
    typed = Labels(typed.table).take(moves.codes)
    return typed if typed.texts() == texts else levels
