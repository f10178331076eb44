"""A fit's fixed effects as plain arrays and JSON, and back."""

import numpy as np

from fastreg.engine.effects.means import StratumMeans
from fastreg.engine.effects.within import Within
from fastreg.engine.states import States
from fastreg.fitting.effects import Effects
from fastreg.results.archive import Packed

_OVERALL = "overall_"  # before the names of the states from which no effect is taken out


def pack(packed: Packed, effects: Effects) -> None:
    within = effects.within
    packed.header["effects"] = [
        {"levels": packed.put_labels("effect_levels", levels), "strata": [span.start, span.stop]}
        for levels, span in zip(effects.levels, effects.spans, strict=True)
    ]
    packed.arrays.update({_OVERALL + name: values for name, values in within.overall.to_arrays().items()})
    packed.arrays.update(
        stratum_groups=effects.group_of, stratum_levels=effects.level_of, stratum_means=within.means.values
    )
    packed.arrays.update(estimable_levels=within.levels, converged=within.converged)
    packed.put("stratum_leeway", within.means.leeway)


def unpack(packed: Packed, states: States) -> Effects:
    arrays = packed.arrays
    strata = len(arrays["stratum_groups"])
    responses = states.n_responses
    fits = states.n_groups * responses
    own = {
        name.removeprefix(_OVERALL): values for name, values in arrays.items() if name.startswith(_OVERALL)
    }
    means = StratumMeans(
        packed.get("stratum_means", (responses, strata, 2 * states.columns - 1)),
        packed.get("stratum_leeway", (responses, strata)) if "stratum_leeway" in arrays else None,
    )
    within = Within(
        states,
        States.from_arrays(own, states.n_groups, states.n_predictors, responses),
        means,
        packed.get("estimable_levels", (fits,), np.int64),
        packed.get("converged", (fits,), bool),
    )
    entries = packed.header["effects"]
    levels = [labels for entry in entries if (labels := packed.get_labels(entry["levels"])) is not None]
    spans = []
    for entry in entries:
        start, stop, _ = slice(*entry["strata"]).indices(strata)  # so that no span leaves the arrays
        spans.append(slice(start, stop))
    group_of = packed.get("stratum_groups", (strata,), np.int64)
    level_of = packed.get("stratum_levels", (strata,), np.int64)
    return Effects(levels, spans, group_of, level_of, within)
