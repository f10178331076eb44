"""Copying each fit's rows, and fitting those that one thread can take."""

import numpy as np

from fastreg.kernels.jit import INT, entry, inner, reads, writes
from fastreg.kernels.load.columns import ABSENT, KIND
from fastreg.kernels.load.reading import load_run, order_in
from fastreg.kernels.load.tile import (
    COLUMN,
    FINE_DIGITS,
    HAS_FINE,
    TILE_ROWS,
    WEIGHTS,
    listed_rows,
    start_tile,
    steps_for,
    tile_size,
)
from fastreg.kernels.resistant.descent import estimate
from fastreg.kernels.resistant.dual import compile_small
from fastreg.kernels.resistant.layout import RESPONSE, ROWS, SHIFT, WORK, Rows, column, vector
from fastreg.kernels.simd import doubles, lane, span, splat, sqrt, vecs
from fastreg.kernels.workspace import Size, workspace

# A job is a row of these: a range of positions, the response, the fit's rank and its subsets (0 for Huber).
START, END, JOB_RESPONSE, RANK, SUBSETS = range(5)


@workspace
def copy_workspace(columns: int) -> dict[str, Size]:
    return {"tile": tile_size(columns)}


@inner
def _copy_rows(
    table: np.ndarray, order: np.ndarray, job: np.ndarray, work: np.ndarray, rows: Rows, scratch: np.ndarray
) -> int:
    compile_small()
    terms = rows.terms
    weighted = table[0, KIND] != ABSENT
    tile = copy_workspace(scratch, terms + 1).tile
    kept = listed_rows(tile)
    length = 0
    for first in range(job[START], job[END], TILE_ROWS):
        count = min(TILE_ROWS, job[END] - first)
        load_run(tile, span(table), terms - 1, job[JOB_RESPONSE], order_in(order), first, count)
        used = 0
        for place in range(count):
            kept[used] = place
            used += doubles(tile)[place] > 0.0
        for index in range(terms + 1):
            values = tile + index * COLUMN
            has_fine = index > 0 and lane(values[HAS_FINE], 0) > 0.0
            shift = vector(work, SHIFT)[index]
            for step in range(steps_for(count)):
                if not index:
                    values[step] = sqrt(tile[WEIGHTS + step]) if weighted else splat(1.0)
                elif has_fine:
                    values[step] = (values[step] - shift + values[FINE_DIGITS + step]) * tile[step]
                else:
                    values[step] = (values[step] - shift) * tile[step]
            target = doubles(column(rows, index if index < terms else terms + RESPONSE)) + length
            for place in range(used):
                target[place] = doubles(values)[kept[place]]
            vecs(target + used)[0] = splat(0.0)
        length += used
    return length


_INPUTS = reads("int64", 2), reads("int64")


@entry(*_INPUTS, reads("int64"), WORK, ROWS, writes("float64"))
def copy_piece(
    table: np.ndarray, order: np.ndarray, job: np.ndarray, work: np.ndarray, rows: Rows, scratch: np.ndarray
) -> int:
    """Copy a job's used rows, and count them. The columns need a vector to spare."""
    start_tile(copy_workspace(scratch, rows.terms + 1).tile, rows.terms + 1)
    return _copy_rows(table, order, job, work, rows, scratch)


@entry(
    *_INPUTS, reads("int64", 2), writes("float64", 3), writes("float64", 2), ROWS, ROWS, INT,
    writes("float64"),
)  # fmt: skip
def fit_each(
    table: np.ndarray,
    order: np.ndarray,
    jobs: np.ndarray,
    works: np.ndarray,
    findings: np.ndarray,
    rows: Rows,
    sample: Rows,
    most_steps: int,
    scratch: np.ndarray,
) -> None:
    """Fit each job. `rows` has room for the longest, and `sample` has the length of a full sample."""
    compile_small()
    terms = rows.terms
    start_tile(copy_workspace(scratch, terms + 1).tile, terms + 1)
    for index in range(len(jobs)):
        length = _copy_rows(table, order, jobs[index], works[index], rows, scratch)
        estimate(
            Rows(rows.address, rows.stride, length, terms),
            Rows(sample.address, sample.stride, min(sample.length, length), terms),
            works[index],
            findings[index],
            jobs[index, RANK],
            jobs[index, SUBSETS],
            most_steps,
        )
