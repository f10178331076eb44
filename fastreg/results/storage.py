"""Models, batches and states as a JSON header and plain arrays, and back. See docs/saving.md."""

import importlib.util
import math
from dataclasses import fields

import numpy as np

from fastreg.data.frame import PANDAS, POLARS
from fastreg.data.source import Axis
from fastreg.engine.resistant import Restated
from fastreg.engine.states import States
from fastreg.fitting.aged_totals import AgedTotals
from fastreg.fitting.fill_values import Sighting
from fastreg.fitting.forgetting import Forgetting
from fastreg.fitting.resistant import checked_method
from fastreg.fitting.totals import Totals
from fastreg.formula.model import Model
from fastreg.inference.covariance import Robust
from fastreg.na_values import NaValues
from fastreg.results import saved_coordinates, saved_effects
from fastreg.results.archive import Json, Packed
from fastreg.results.axes import Groups, Windows
from fastreg.results.batch import Batch
from fastreg.results.result import Result

# The fields of a model that a file has only if it uses a feature.
_FEATURE_FIELDS = {
    "calendar": ["zones"],
    "subset": ["subset"],
    "cells": ["own", "each", "along", "n_cells", "copies"],
}


def pack_model(packed: Packed, model: Model) -> Json:
    entry = {field.name: getattr(model, field.name) for field in fields(model)}
    uses = {"calendar": model.zones, "subset": model.subset, "cells": model.own or model.each or model.along}
    for feature, names in _FEATURE_FIELDS.items():
        if not uses[feature]:
            entry = {name: value for name, value in entry.items() if name not in names}
        elif feature not in packed.header["features"]:
            packed.header["features"].append(feature)
    return entry | {
        "na_values": model.na_values.to_json(),
        "levels": {name: packed.put_labels("levels", each) for name, each in model.levels.items()},
        "learned": {key: packed.put("learned", state) for key, state in model.learned.items()},
        "groups": packed.put_labels("learned_groups", model.groups),
    }


def unpack_model(packed: Packed, entry: Json) -> Model:
    converted: Json = {
        "na_values": NaValues.from_json(entry["na_values"]),
        "levels": {name: packed.get_labels(each) for name, each in entry["levels"].items()},
        "learned": {key: packed.arrays[name].astype(float) for key, name in entry["learned"].items()},
        "groups": packed.get_labels(entry["groups"]),
    }
    return Model(**entry | converted)


def pack_batch(packed: Packed, batch: Batch) -> Json:
    leading = batch.leading
    entry: Json = {
        "groups": packed.put_labels("groups", leading.labels),
        "only": packed.put_labels("only", leading.only),
        "response": batch.response,
        "axes": {axis.name: packed.put("axis", axis.labels) for axis in batch.axes},
        **saved_coordinates.pack(packed, batch.coords),
        "library": batch.library,
        "chosen": batch.chosen,
    }
    if isinstance(leading, Windows):
        entry["windows"] = {name: getattr(leading, name) for name in ("description", "length", "on", "zone")}
        for name in ("rows", "codes", "times"):
            packed.put(f"window_{name}", getattr(leading, name))
    return entry


def unpack_batch(packed: Packed, entry: Json) -> Batch:
    leading = Groups(packed.get_labels(entry["groups"]), packed.get_labels(entry["only"]))
    if "windows" in entry:
        rows = packed.arrays["window_rows"]
        codes = packed.get("window_codes", rows.shape, np.int32)
        leading = Windows(
            leading.labels,
            rows=rows,
            codes=codes,
            times=packed.arrays.get("window_times"),
            **entry["windows"],
        )
    axes = tuple(Axis(name, packed.arrays[array]) for name, array in entry["axes"].items())
    coords = saved_coordinates.unpack(packed, entry)
    library = entry["library"]
    if library == POLARS and not importlib.util.find_spec(POLARS):
        library = PANDAS
    return Batch(leading, entry["response"], axes, coords, library, tuple(entry["chosen"]))


def pack_totals(packed: Packed, model: Model, batch: Batch, totals: Totals) -> None:
    packed.arrays.update(totals.states.to_arrays(), sizes=totals.sizes)
    if model.effects:
        packed.header["features"].append("effects")
    if isinstance(totals, AgedTotals):
        packed.arrays.update(decays=totals.decays)
        packed.header["zoned_times"] = totals.zoned
    packed.header.update(
        model=pack_model(packed, model),
        batch=pack_batch(packed, batch),
        ranges={name: packed.put("range", ends) for name, ends in totals.ranges.items()},
        marked=[
            [name, repr(code), packed.put("marked", counts)] for (name, code), counts in totals.marked.items()
        ],
        sightings=[
            [name, repr(code), place, packed.put("sighting", np.stack([occurrences, has_neighbours]))]
            for (name, code), (place, occurrences, has_neighbours) in totals.sightings.items()
        ],
    )


def unpack_totals(packed: Packed) -> tuple[Model, Batch, Totals]:
    header = packed.header
    model = unpack_model(packed, header["model"])
    batch = unpack_batch(packed, header["batch"])
    groups = math.prod(batch.leading.shape)
    responses = batch.n_responses
    if model.copies > max(responses, 1):
        raise ValueError("the model's own columns do not match its responses")
    states = States.from_arrays(packed.arrays, groups, len(model.predictors), responses)
    totals = Totals(batch.leading.labels, states, packed.get("sizes", (groups,), np.int64))
    totals.ranges = {name: packed.arrays[array] for name, array in header["ranges"].items()}
    for name, code, array in header["marked"]:
        totals.marked[name, float(code)] = packed.get(array, (groups, responses), np.int64)
    for name, code, place, array in header["sightings"]:
        occurrences, has_neighbours = packed.get(array, (2, responses), np.int64)
        totals.sightings[name, float(code)] = Sighting(place, occurrences, has_neighbours.astype(bool))
    if "zoned_times" in header:
        totals = AgedTotals.holding(
            totals, packed.get("decays", (groups, responses, 2)), header["zoned_times"]
        )
    return model, batch, totals


def pack_fit(result: Result) -> Packed:
    packed = Packed.of_kind("fit")
    totals = Totals(None, result.solution.states, result.sizes, ranges=dict(result.ranges))
    pack_totals(packed, result.model, result.batch, totals)
    packed.put("filled", result.filled)
    if result.forgetting:
        packed.header["features"].append("halflife")
        packed.header["halflife"] = result.forgetting.halflife
        packed.put("remembered", result.forgetting.nobs)
    if result.effects:
        saved_effects.pack(packed, result.effects)
    if result.resistant:
        packed.header["features"].append("resistant")
        packed.header["resistant"] = result.resistant
        packed.put("restated", np.stack(Restated.of(result.solution)))
    if robust := result.robust:
        packed.header["robust"] = {"kind": robust.kind, "note": robust.note}
        packed.arrays.update(robust_root=robust.root, robust_df=robust.df)
    return packed


def unpack_fit(packed: Packed) -> Result:
    model, batch, totals = unpack_totals(packed)
    effects = saved_effects.unpack(packed, totals.states) if model.effects else None
    solution = effects.within.solve() if effects else totals.states.solve(model.intercept)
    result = Result(model, batch, solution, totals.sizes.copy, ranges=totals.ranges, effects=effects)
    if "resistant" in packed.header:
        result.resistant = checked_method(packed.header["resistant"])
        restated = Restated(*packed.get("restated", (len(Restated._fields), batch.size)))
        result.solution = restated.imposed_on(result.solution)
    if "halflife" in packed.header:
        nobs = packed.get("remembered", (batch.size,), np.int64)
        result.forgetting = Forgetting(packed.header["halflife"], nobs)
    if "filled" in packed.arrays:
        result.filled = packed.get("filled", (batch.size,), bool)
    if "robust" in packed.header:
        width = len(model.predictors) + 1
        root = packed.get("robust_root", (batch.size, width, width))
        result.robust = Robust(
            root=root, df=packed.get("robust_df", (batch.size,)), **packed.header["robust"]
        )
    return result
