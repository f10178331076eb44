"""The estimates of one wide fit in several calls, so that threads can share its blocks.

All calls take the same scratch memory. The arithmetic is that of `solve_states`, and so are the bits.
"""

import numpy as np

from fastreg.kernels.jit import BOOL, INT, entry, writes
from fastreg.kernels.load.columns import RANGE
from fastreg.kernels.simd import span
from fastreg.kernels.solve.estimates import SOLVER, load_fits, solve_loaded, solver_parts, stored_in
from fastreg.kernels.solve.factor import ELIMINATED, advance_block, prepare
from fastreg.kernels.solve.one_wide_fit import block_size
from fastreg.kernels.sums.state import copy, state_size, tail_size
from fastreg.kernels.workspace import Size, workspace

BLOCKS_IN_PROGRESS = 8  # at most


@workspace
def stages_workspace(columns: int, width: int) -> dict[str, Size]:
    return solver_parts(columns, width) | {
        "tail": tail_size(columns),
        "blocks": block_size(columns) * BLOCKS_IN_PROGRESS,
    }


@entry(*SOLVER)
def start_fit(
    states: np.ndarray,
    tails: np.ndarray,
    head_of: np.ndarray,
    fits: tuple[int, int],
    columns: int,
    intercept: bool,
    traits: np.ndarray,
    estimates: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Load one fit, and prepare its predictors."""
    work = stages_workspace(scratch, columns, estimates.shape[1])
    load_fits(work, columns, stored_in(states, tails, head_of, traits), fits, fits[0])
    tail = work.state + state_size(columns - 1)
    copy(work.tail, tail, tail_size(columns))
    prepare(work.state, work.factor, columns, intercept, 0)
    copy(tail, work.tail, tail_size(columns))  # `finish_fit` prepares the response for itself


@entry(RANGE, RANGE, INT, INT, BOOL, writes("float64"))
def advance_blocks(
    blocks: tuple[int, int],
    others: tuple[int, int],
    columns: int,
    width: int,
    intercept: bool,
    scratch: np.ndarray,
) -> None:
    """Take a range of blocks through a range of others. One that meets itself is finished."""
    work = stages_workspace(scratch, columns, width)
    for block in range(blocks[0], blocks[1]):
        own = work.blocks + block % BLOCKS_IN_PROGRESS * block_size(columns)
        advance_block(work.state, work.factor, own, columns, intercept, block, others[0], others[1])


@entry(INT, BOOL, writes("float64", 2), writes("float64"))
def finish_fit(columns: int, intercept: bool, estimates: np.ndarray, scratch: np.ndarray) -> int:
    """Once all blocks but the response's are finished, write the estimates. Returns 1 if they are flagged."""
    work = stages_workspace(scratch, columns, estimates.shape[1])
    return solve_loaded(work, columns, intercept, ELIMINATED, 1, span(estimates))
