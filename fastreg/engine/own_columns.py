"""From rows to the states of responses that have predictors or weights of their own."""

import numpy as np

from fastreg import thresholds
from fastreg.engine.accumulate import Accumulated, Seen, accumulate_segments
from fastreg.engine.column_tables import column_spacing
from fastreg.engine.design import Design
from fastreg.engine.fill_codes import SUSPECT_TABLE
from fastreg.engine.grouping import Grouping, Segments
from fastreg.engine.responses import sum_responses
from fastreg.engine.threads import scratch
from fastreg.kernels.sums.own_columns import add_own_columns, own_workspace


def sum_own_columns(design: Design, grouping: Grouping) -> Accumulated:
    varying = [*(each.blocks for each in design.own.values()), design.responses]
    has_levels = any(block.levels is not None for blocks in varying for block in blocks)
    if has_levels or design.n_responses < thresholds.SHARED_FROM_RESPONSES:
        return accumulate_segments(design, grouping.segments)
    if len(design.own) == 1 and design.own_places and column_spacing(design.responses) == 0:
        return _screen(design, grouping)
    table = design.table_of_one_fit()

    def add_rows(design: Design, responses: slice, segments: Segments, states: np.ndarray) -> Seen:
        chosen = responses.start, responses.stop
        memory = scratch(own_workspace.size(design.columns, responses.stop - responses.start))
        return add_own_columns(table, design.n_responses, chosen, *segments, SUSPECT_TABLE, states, memory)

    return accumulate_segments(design, grouping.segments, add_rows)


def _screen(design: Design, grouping: Grouping) -> Accumulated:
    """One predictor alone differs by fit. Summed as if it were the response, it shares all the other sums."""
    ((column, own),) = design.own.items()
    shared = [each for each in design.predictors if each is not own]
    swapped = Design(design.rows, [*shared, design.responses[0].column(0)], own.blocks, design.weights)
    states, digest, fill = sum_responses(swapped, grouping)
    order = list(range(design.columns - 1))
    order.insert(column, design.columns - 1)
    return Accumulated(states.whole(order).values, digest, fill)
