"""Each fit's best subsets of terms, and the states of sub-models that differ by fit."""

import math
from copy import copy

import numpy as np

from fastreg import limits, thresholds
from fastreg.engine.state_arrays import WholeStates
from fastreg.engine.states import States
from fastreg.engine.threads import scratch, slices, stream
from fastreg.kernels.simd import LANES
from fastreg.kernels.solve.subsets import LOWEST, TERMS, search_subsets, search_workspace
from fastreg.kernels.sums.state import state_size

_STEP_COST = 8  # of visiting a subset, in products
_MOST_PRODUCTS_A_TASK = 1 << 26  # so that Ctrl-C never waits long


def _search_order(widths: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Wide terms go first, where the fewest subsets pay for them, but margins stay before their terms."""
    widest = np.maximum(widths, (margins * widths[:, None]).max(axis=0, initial=0))
    return np.lexsort((margins.sum(axis=1), -widest))


def _subsets_among(terms: int, most: int) -> int:
    return sum(math.comb(terms, size) for size in range(min(most, terms) + 1))


def _work(widths: list[int], most: int) -> int:
    """About how many products the search of one fit takes, if no branch is cut off."""
    work = 0
    left = sum(widths) + 1
    for place, width in enumerate(widths):
        work += _subsets_among(place, most - 2) * (left**3 - (left - width) ** 3) // 6
        work += _subsets_among(place, most - 1) * (_STEP_COST + width**3 // 6)
        left -= width
    return work


def _check_size(widths: list[int], most: int) -> None:
    def is_allowed(size: int) -> bool:
        count = _subsets_among(len(widths), size)
        return count <= limits.MAX_SUBSETS and _work(widths, size) <= limits.MAX_SUBSET_PRODUCTS

    if too_large := next((size for size in range(1, most + 1) if not is_allowed(size)), None):
        raise ValueError(
            f"best_subsets may have to try every subset, and {len(widths):,} terms "
            f"of {sum(widths):,} columns have too many; pass max_terms={too_large - 1}, or fit fewer terms"
        )


def best_subsets(
    states: States, intercept: bool, widths: np.ndarray, margins: np.ndarray, most: int
) -> np.ndarray:
    """Shaped (fit, size, term), for sizes from 0 to `most`: which terms leave the least unexplained.

    `margins[i, j]` says that term i needs term j. A fit that has no answer has no terms.
    """
    order = _search_order(widths, margins)
    _check_size(widths[order].tolist(), most)
    owners = np.repeat(np.argsort(order), widths)
    states = states.with_predictors(np.argsort(owners, kind="stable").tolist())
    ends = 1 + np.cumsum(widths[order])
    margins = margins[np.ix_(order, order)]
    tree = np.column_stack([ends - widths[order], ends, margins.sum(axis=1), margins])
    found = _search(states, intercept, np.ascontiguousarray(tree, np.int64), most)
    chosen = np.zeros((len(found), most + 1, len(widths)), bool)
    fits, sizes, places = np.nonzero(np.isfinite(found))
    chosen[fits, sizes, order[found[fits, sizes, places].astype(np.int64)]] = True
    return chosen


def _search(states: States, intercept: bool, tree: np.ndarray, most: int) -> np.ndarray:
    """Shaped (fit, size, place): the terms of each best subset, and then infinities."""
    fits = states.n_groups * states.n_responses
    limits.check_state(fits, states.columns - 1, 8 * fits * (most + 1) ** 2)
    work = _work((tree[:, 1] - tree[:, 0]).tolist(), most)
    # Branches share a search among tasks, but each factors the sums again and lacks the others' bounds.
    branches = work // max(thresholds.SUBSET_PRODUCTS_A_TASK, states.columns**3)
    wanted = max(thresholds.TASKS_A_PASS * LANES // max(fits, 1), work // _MOST_PRODUCTS_A_TASK)
    fixed = min(max(min(branches, wanted) - 1, 0).bit_length(), most)
    together = LANES * max(thresholds.SUBSET_PRODUCTS_A_TASK // (work + states.columns**3), 1)
    stored = states.stored.for_kernels()
    traits = states.traits_for_kernels()

    def search(task: tuple[slice, int]) -> np.ndarray:
        part, left_out = task
        tables = np.empty((part.stop - part.start, (most + 1) ** 2))
        inputs = *stored, (part.start, part.stop), states.columns, intercept, traits
        memory = scratch(search_workspace.size(states.columns, most))
        search_subsets(*inputs, most, tree, fixed, left_out, tables, memory)
        return tables.reshape(-1, most + 1, most + 1)

    best = np.full((fits, most + 1, most + 1), np.inf)
    tasks = [(part, left_out) for part in slices(fits, together) for left_out in range(2**fixed)]
    for (part, _), tables in zip(tasks, stream(search, tasks), strict=True):
        np.copyto(best[part], tables, where=tables[:, :, LOWEST, None] < best[part, :, LOWEST, None])
    return best[:, :, TERMS:]


def keeping(states: States, kept: np.ndarray) -> States:
    """Each fit with zeros for the predictors that its row of `kept` leaves out, so that they are aliased."""
    is_kept = np.pad(kept, [(0, 0), (1, 1)], constant_values=True)
    values = states.values.copy()
    for column in range(1, states.columns):
        start, end = state_size(column), state_size(column + 1)
        values[~is_kept[:, column], start:end] = 0.0
        values[:, start + 2 : end][~is_kept[:, : column + 1].repeat(2, axis=1)] = 0.0
    smaller = copy(states)
    smaller.stored = WholeStates(values, states.columns)
    return smaller
