"""From totals to a `Result`, with the one warning for all that was wrong."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from fastreg.data.frame import RESPONSES
from fastreg.engine.effects.one_effect import sum_by_group
from fastreg.engine.states import States
from fastreg.errors import listing
from fastreg.fitting import fill_values, strata
from fastreg.fitting.effects import Effects
from fastreg.fitting.fill_values import Mark
from fastreg.fitting.passes import Rows, no_rows
from fastreg.fitting.totals import Totals
from fastreg.formula.model import Model
from fastreg.formula.undefined import Undefined
from fastreg.results.axes import Groups
from fastreg.results.batch import Batch
from fastreg.results.result import Result
from fastreg.results.status import Status, warn_of_flags

_NO_SE = (
    "a standard error is NaN where too few clusters or independent rows are left, a row has leverage 1, "
    "times repeat, or a spike elsewhere swamps it"
)


def touched_by_fills(
    totals: Totals, batch: Batch, count: Callable[[Mark], np.ndarray] | None = None
) -> tuple[np.ndarray | None, list[str]]:
    """The fits that use a fill value, if any do, and what to say of that.

    `count` gives the rows of each fit that hold a code, for fits that are not the totals' own.
    """
    filled = None
    named = []
    for mark, responses in totals.fill_marks().items() if totals.sightings else ():
        counts = totals.marked[mark] if count is None else count(mark).reshape(-1, len(responses))
        touched = (counts > 0) & responses
        if not touched.any():
            continue
        filled = touched if filled is None else filled | touched
        name, code = mark
        shown = batch.left_side if name == RESPONSES else np.array([name])
        by_name = touched.any(axis=0).reshape(len(shown), -1)
        for place in np.flatnonzero(by_name.any(axis=1)):
            named += [(each, code) for each in _columns_behind(str(shown[place]), batch, by_name[place])]
    return (None, []) if filled is None else (filled.ravel(), [fill_values.advice(named)])


def _columns_behind(name: str, batch: Batch, responses: np.ndarray) -> list[str]:
    """Those that a name stands for in the marked responses, if it has a placeholder."""
    if not batch.axes or (placeholder := f"{{{batch.axes[-1].name}}}") not in name:
        return [name]
    labels = batch.axes[-1].labels
    return [
        name.replace(placeholder, str(each))
        for each in labels[responses.reshape(-1, len(labels)).any(axis=0)]
    ]


def usable_states(totals: Totals, filled: np.ndarray | None) -> States:
    return totals.states if filled is None else totals.states.voided(filled)


def solved(
    model: Model,
    batch: Batch,
    totals: Totals,
    states: States,
    filled: np.ndarray | None,
    rows: Rows = no_rows,
) -> tuple[Result, Rows]:
    """The result of the totals' usable states, with classical errors, and its rows as they were solved.

    The batch gets its groups here. Effects that were not summed by stratum need the `rows`, in one chunk.
    """
    labels, owners = strata.groups_in(model, totals.labels)
    batch = replace(batch, leading=Groups(labels))
    ranges = ranges_of_readings(totals)
    if not model.effects:
        solution = states.solve(model.intercept)
        return Result(model, batch, solution, totals.row_counter, filled=filled, ranges=ranges), rows
    count_rows = totals.row_counter
    if strata.are_strata(model, totals.labels):
        assert totals.labels is not None
        effects = Effects.of_strata(model, totals.labels, states)
        groups = effects.within.states.n_groups
        count_rows = partial(_sum_by_owner, count_rows, owners, groups)
        if filled is not None:
            filled = _sum_by_owner(filled.reshape(len(owners), -1).copy, owners, groups).ravel() > 0
        within_rows: Rows = lambda: map(effects.taken_from, rows())  # noqa: E731
    else:
        effects, chunk = Effects.of_rows(next(rows()), states)
        within_rows = partial(iter, [chunk])
    result = Result(
        model, batch, effects.within.solve(), count_rows, filled=filled, ranges=ranges, effects=effects
    )
    return result, within_rows


def _sum_by_owner(by_stratum: Callable[[], np.ndarray], owners: np.ndarray, groups: int) -> np.ndarray:
    return sum_by_group(by_stratum(), np.searchsorted(owners, np.arange(groups + 1)))


def ranges_of_readings(totals: Totals) -> Mapping[str, np.ndarray]:
    """The ranges of the hidden columns that all responses share, with NaN for an end that is a fill value."""
    ranges = {name: ends for name, ends in totals.ranges.items() if ends.ndim == 1}
    for name, code in totals.fill_marks() if ranges else ():
        if name in ranges:
            ranges[name] = np.where(ranges[name] == code, np.nan, ranges[name])
    return ranges


def warn_of(
    result: Result, undefined: Undefined, causes: list[str], expected: np.ndarray | None = None
) -> None:
    """The `expected` fits are windows that are still filling."""
    if not (result.solution.flagged or result.robust or undefined or causes):
        return
    status = result.status if expected is None else np.where(expected, 0, result.status)
    if (status & Status.NO_SE.value).any():
        causes = [*causes, _NO_SE]
    if result.rebased and status.any():
        causes = [*causes, "coefficients that compare with a factor's baseline are NaN in fits that lack it"]
    if not result.batch.shape and status.item() == Status.ALIASED:
        lost = [
            term for term, value in zip(result.model.terms, result.params[0], strict=True) if np.isnan(value)
        ]
        causes = [
            *causes,
            f"a term that is constant or follows from the others has no estimate: {listing(lost)}",
        ]
    warn_of_flags(status, undefined, causes)
