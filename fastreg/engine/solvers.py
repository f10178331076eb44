"""Choosing a solver for some states, and sharing its work among threads."""

from typing import TYPE_CHECKING

import numpy as np

from fastreg import thresholds
from fastreg.engine.allocation import paged
from fastreg.engine.threads import even_share, run, run_apart, scratch, slices, thread_count
from fastreg.kernels.jit import Entry
from fastreg.kernels.simd import LANES
from fastreg.kernels.solve.estimates import solve_states, solver_workspace
from fastreg.kernels.solve.in_stages import (
    BLOCKS_IN_PROGRESS,
    advance_blocks,
    finish_fit,
    stages_workspace,
    start_fit,
)
from fastreg.kernels.solve.one_wide_fit import last_block
from fastreg.kernels.solve.shared_head import shared_workspace, solve_shared

if TYPE_CHECKING:
    from fastreg.engine.states import States

_Blocks = tuple[int, int]


def run_solver(kernel: Entry, states: "States", intercept: bool, width: int) -> tuple[np.ndarray, int]:
    """Run a kernel that writes a row for each state. Also returns the sum of its results."""
    stored = states.stored.for_kernels()
    fits = states.n_groups * states.n_responses
    columns = states.n_predictors + 2
    traits = states.traits_for_kernels()
    out = paged((fits, width))
    is_solved_alone = columns > thresholds.SOLVED_ALONE_ABOVE_COLUMNS
    if is_solved_alone and fits == 1 and kernel is solve_states and thread_count() > 1:
        return out, _solve_in_stages(stored, columns, intercept, traits, out)
    vectors = solver_workspace.size(columns, width)

    def solve(part: slice) -> int:
        return kernel.call(
            *stored, (part.start, part.stop), columns, intercept, traits, out, scratch(vectors)
        )

    together = LANES * (thresholds.SOLVE_WORK_A_TASK // (columns + 2) ** 3 or 1)
    if len(stored[1]) and 4 * len(stored[0]) <= fits:  # a task factors a shared head once
        together *= 2 * columns
        is_plain = kernel is solve_states and intercept and traits.shape[:2] == (1, columns)
        if is_plain and fits >= thresholds.FEWEST_FITS_IN_RUNS:
            kernel, vectors = solve_shared, shared_workspace.size(columns, width)
    elif is_solved_alone:
        together = 1
    if fits <= together:
        return out, solve(slice(0, fits))
    if together > LANES:
        together = LANES * even_share(-(-fits // LANES), together // LANES)
    return out, sum(run_apart(solve, slices(fits, together)))


def _solve_in_stages(
    stored: tuple[np.ndarray, ...], columns: int, intercept: bool, traits: np.ndarray, out: np.ndarray
) -> int:
    """While one thread finishes a panel of blocks, others take the next panel's through all before it."""
    width = out.shape[1]
    memory = scratch(stages_workspace.size(columns, width))

    def advance(task: tuple[_Blocks, _Blocks]) -> None:
        advance_blocks.call(*task, columns, width, intercept, memory)

    start_fit(*stored, (0, 1), columns, intercept, traits, out, memory)
    blocks = last_block(columns)
    size = BLOCKS_IN_PROGRESS // 2
    for panel in slices(blocks, size):
        finishing = (panel.start, panel.stop), (max(panel.start - size, 0), panel.stop)
        following = range(panel.stop, min(panel.stop + size, blocks)) if panel.start else ()
        run(advance, [finishing, *(((block, block + 1), (0, panel.start)) for block in following)])
    return finish_fit(columns, intercept, out, memory)
