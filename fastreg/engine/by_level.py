"""Summing factors by level, so that a row costs the same however many levels they have.

Within a stratum, where each factor has one level, an indicator is the ones or nothing, and an indicator with
a multiplier is that number or nothing. So the strata's states need only the numbers, and they add up to the
rest.
"""

import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from fastreg import thresholds
from fastreg.engine.accumulate import Accumulated, after_merging, batches, combined, empty_states, merge
from fastreg.engine.crossing import crossed
from fastreg.engine.design import Block, Design, Predictor, width_of
from fastreg.engine.grouping import Grouping
from fastreg.engine.threads import run, scratch, slices
from fastreg.kernels.sums.by_level import spread_strata, spreading_workspace
from fastreg.kernels.sums.state import COUNT, HIGH, LOW, state_size

if TYPE_CHECKING:
    from fastreg.engine.states import States

_Sum = Callable[[Design, Grouping], "States"]


def _indicators(design: Design) -> list[Block]:
    return [each for each in design.predictors if isinstance(each, Block) and each.levels is not None]


def _most_strata(design: Design, grouping: Grouping) -> int:
    levels = {id(block.values): block.width + 1 for block in _indicators(design)}
    return min(design.rows, grouping.count * math.prod(levels.values()))


def _stratum_columns(design: Design) -> int:
    """At most."""
    return design.columns - sum(block.width - (block.multiplier is not None) for block in _indicators(design))


def repays_levels(design: Design, grouping: Grouping) -> bool:
    """The costs are in products, of which a processor takes about ten in a nanosecond."""
    indicators = _indicators(design)
    if not (indicators and design.rows and design.n_responses):
        return False
    columns = design.columns
    responses = design.n_responses
    heads = responses if design.own else 1
    dense = design.rows * columns * ((columns / 2 + 8) * heads + responses)
    narrow = _stratum_columns(design)
    steps = 10_000 + design.rows * (len(indicators) / 2 + responses * narrow / 8)
    steps += responses * _most_strata(design, grouping) * (narrow + len(indicators)) ** 2 / 6
    steps += responses * grouping.count * columns**2 / 16
    return steps * thresholds.PRODUCTS_A_STEP_BY_LEVEL < dense and _has_each_row_once(grouping)


def _has_each_row_once(grouping: Grouping) -> bool:
    """Windows do not."""
    if grouping.scattered:
        return True
    order, starts, ends = grouping.segments
    is_whole = np.array_equal(np.append(np.sort(starts), grouping.rows), np.append(0, np.sort(ends)))
    return is_whole and len(order) in (0, grouping.rows)


def sum_by_level(design: Design, grouping: Grouping, sum_strata: _Sum) -> Accumulated:
    most = max(
        thresholds.STRATUM_VALUES_A_PASS // (state_size(_stratum_columns(design)) * design.n_responses), 1
    )
    if _most_strata(design, grouping) <= most:
        return _summed(design, grouping, sum_strata)
    first, *others = slices(design.rows, most)

    def of_rows(rows: slice) -> Accumulated:
        some = Grouping(rows.stop - rows.start, grouping.count, codes=grouping.codes[rows])
        return _summed(design.take(rows), some, sum_strata)

    states, digest, may_hold_fill = of_rows(first)
    seen = [(digest, may_hold_fill)]
    fits = np.arange(len(states))
    for more in map(of_rows, others):
        merge(states, fits, more.states, fits, design.columns)
        seen.append((more.digest, more.may_hold_fill))
    return after_merging(states, combined(seen), design.columns)


def _levels_of(codes: np.ndarray) -> Grouping:
    """The last level is that of the missing codes."""
    missing = np.float32(np.fmax.reduce(codes, initial=0) + 1)
    levels = np.empty(len(codes), np.int32)
    parts = slices(len(codes), thresholds.CODES_A_TASK)
    run(lambda part: np.fmin(codes[part], missing, out=levels[part], casting="unsafe"), parts)
    return Grouping(len(codes), int(missing) + 1, codes=levels)


def _strata_of(design: Design, grouping: Grouping) -> tuple[Grouping, np.ndarray, dict[int, np.ndarray]]:
    """The strata, the group of each or -1 if it lacks a level, and its level of each array of codes."""
    groups = np.arange(grouping.count)
    levels: dict[int, np.ndarray] = {}
    for key, codes in {id(block.values): block.values for block in _indicators(design)}.items():
        factor = _levels_of(codes)
        outer, inner, grouping = crossed(grouping, factor)
        groups = np.where(inner < factor.count - 1, groups[outer], -1)
        levels = {earlier: each[outer] for earlier, each in levels.items()} | {key: inner}
    return grouping, groups, levels


def _numbers_of(design: Design) -> tuple[list[Predictor], dict[int, int]]:
    """The predictors that the strata are summed over, and the column that each multiplier has among them."""
    numbers: list[Predictor] = [each for each in design.predictors if each.levels is None]
    places: dict[int, int] = {}
    for block in _indicators(design):
        if block.multiplier is not None and id(block.multiplier) not in places:
            places[id(block.multiplier)] = 1 + width_of(numbers)
            numbers.append(Block(block.multiplier))
    return numbers, places


def _routes(
    design: Design, levels: dict[int, np.ndarray], multipliers: dict[int, int], response: int, strata: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `sources` and `targets` of `spread_strata`, and the source of each of the design's columns."""
    origins = [0]
    sources = [0]
    targets = [np.zeros(strata, np.int64)]
    numeric = itertools.count(1)
    for each in design.predictors:
        columns = len(origins) + np.arange(each.width)
        if isinstance(each, Block) and each.levels is not None:
            level = levels[id(each.values)]
            column_of = np.full(max(level.max(), *each.levels) + 1, -1)
            column_of[list(each.levels)] = columns
            targets.append(column_of[level])
            sources.append(multipliers.get(id(each.multiplier), 0))  # a bare indicator is the ones
            origins += sources[-1:] * each.width
        else:
            targets += [np.full(strata, column) for column in columns]
            sources += itertools.islice(numeric, each.width)
            origins += sources[len(sources) - each.width :]
    targets.append(np.full(strata, len(origins)))
    return np.array([*sources, response]), np.stack(targets, axis=1), np.array([*origins, response])


def _summed(design: Design, grouping: Grouping, sum_strata: _Sum) -> Accumulated:
    strata, groups, levels = _strata_of(design, grouping)
    numbers, multipliers = _numbers_of(design)
    summed = sum_strata(Design(design.rows, numbers, design.responses, design.weights), strata)
    sources, targets, origins = _routes(design, levels, multipliers, summed.columns - 1, strata.count)
    values = summed.values
    responses = design.n_responses
    rows = np.flatnonzero((values[:, COUNT] > 0) & np.repeat(groups >= 0, responses))
    fits = groups[rows // responses] * responses + rows % responses
    ranges = _ranges_of(values, rows, fits, grouping.count * responses, summed.columns)
    multiplied = list(multipliers.values())
    ranges[:, multiplied] = _with_zero(ranges[:, multiplied])
    states = _with_ranges(ranges, origins)
    bounds = np.searchsorted(fits // responses, np.arange(grouping.count + 1))

    def spread(part: slice) -> None:
        own = slice(bounds[part.start], bounds[part.stop])
        memory = scratch(spreading_workspace.size(summed.columns))
        spread_strata(values, rows[own], fits[own], ranges, sources, targets, states, memory)

    run(spread, batches(np.diff(bounds), thresholds.POOLED_STRATA_A_TASK))
    states[states[:, COUNT] == 0] = 0.0
    return after_merging(states, (summed.digest, summed.may_hold_fill), design.columns)


def _ranges_of(
    values: np.ndarray, rows: np.ndarray, fits: np.ndarray, n_fits: int, columns: int
) -> np.ndarray:
    """Over some rows of the strata's states, shaped (fit, column, 2)."""
    ranges = np.empty((n_fits, columns, 2))
    for column in range(columns):
        for end, extreme, start in ((LOW, np.minimum, np.inf), (HIGH, np.maximum, -np.inf)):
            found = np.full(n_fits, start)
            extreme.at(found, fits, values[rows, state_size(column) + end])
            ranges[:, column, end] = found
    return ranges


def _with_zero(ranges: np.ndarray) -> np.ndarray:
    """A multiplier's columns are zero outside their level, and so are never shifted."""
    return np.stack([np.minimum(ranges[..., LOW], 0), np.maximum(ranges[..., HIGH], 0)], axis=-1)


def _with_ranges(ranges: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """States with no sums yet."""
    states = empty_states(len(ranges), len(origins))
    own = ranges[:, origins]
    own[:, 1 + np.flatnonzero(origins[1:] == 0)] = 0.0, 1.0
    for end in (LOW, HIGH):
        states[:, state_size(np.arange(len(origins))) + end] = own[:, :, end]  # type: ignore[arg-type]
    return states
