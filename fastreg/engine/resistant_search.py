"""Searching for resistant fits. A thread takes many short fits in turn, and all threads share a long one."""

from typing import NamedTuple, cast

import numpy as np

from fastreg import limits, thresholds
from fastreg.engine import resistant_errors
from fastreg.engine.accumulate import batches
from fastreg.engine.design import Design
from fastreg.engine.grouping import Segments
from fastreg.engine.solution import Solution
from fastreg.engine.split_rows import SplitRows, room_for
from fastreg.engine.threads import run, scratch, slices, thread_count
from fastreg.kernels.resistant import descent
from fastreg.kernels.resistant.fits import END, START, SUBSETS, copy_piece, copy_workspace, fit_each
from fastreg.kernels.resistant.layout import (
    CURRENT,
    GAIN,
    MATRICES,
    MEDIAN,
    MIXING,
    OTHER_COLUMNS,
    SHIFT,
    VECTORS,
    Rows,
)
from fastreg.kernels.resistant.scales import LEAST_SCALE
from fastreg.kernels.solve.geometry import CENTRE

MOST_STEPS = 1000  # of one descent
_SAMPLE_ROWS, _SAMPLE_ROWS_A_TERM = 2000, 10
# Subsets for each one that is expected to be clean if half the rows are spikes. All fail once in e^12 times.
_SUBSETS_A_CLEAN_ONE = 12
_MOST_SUBSETS = 500
_MOST_SUBSET_PRODUCTS = 1 << 32  # so that Ctrl-C never waits long
_OVERHEAD_IN_ROWS = 100  # of a pass
_PASSES = 30  # about what a search takes, besides its subsets


class Found(NamedTuple):
    """What the search gives for each fit, in stored units. Those that it passed over have NaN and False."""

    residual: np.ndarray  # (fit, column): the multiples of the columns, less their centres, that give it
    scale: np.ndarray
    covariance: np.ndarray  # (fit, coordinate, coordinate), relative to the reweighted fit's classical one
    estimable: np.ndarray  # (fit, coordinate), from the rows that keep some weight
    has_converged: np.ndarray
    is_exact: np.ndarray  # most rows lie on the fit
    is_stuck: np.ndarray  # most of the rows that keep some weight have one response

    @classmethod
    def empty(cls, fits: int, columns: int) -> "Found":
        terms = columns - 1
        limits.check_state(fits, terms, 8 * fits * terms**2)
        return cls(
            np.full((fits, columns), np.nan),
            np.full(fits, np.nan),
            np.full((fits, terms, terms), np.nan),
            np.zeros((fits, terms), bool),
            *np.zeros((3, fits), bool),
        )


def _row_cost(terms: int) -> int:
    """Of a pass, in products."""
    return (terms + 4) ** 2


def _sample_length(terms: int) -> int:
    return max(_SAMPLE_ROWS, _SAMPLE_ROWS_A_TERM * terms)


def _subsets_for(ranks: np.ndarray, terms: int) -> np.ndarray:
    affordable = max(_MOST_SUBSET_PRODUCTS // (_sample_length(terms) * _row_cost(terms)), 1)
    return np.minimum(_SUBSETS_A_CLEAN_ONE << np.minimum(ranks, 16), min(_MOST_SUBSETS, affordable))


def search(design: Design, segments: Segments, ordinary: Solution, fits: np.ndarray, is_mm: bool) -> Found:
    """Search for the listed fits. `ordinary` has the least-squares fits of the same rows."""
    terms = design.columns - 1
    found = Found.empty(len(ordinary), design.columns)
    groups, responses = np.divmod(fits, max(design.n_responses, 1))
    ranks = ordinary.rank[fits].astype(np.int64)
    subsets = _subsets_for(ranks, terms) * is_mm
    jobs = np.stack([segments.starts[groups], segments.ends[groups], responses, ranks, subsets], axis=1)
    estimable = ordinary.estimable
    height = VECTORS + MATRICES * design.columns
    for part in slices(len(fits), max(thresholds.RESISTANT_VALUES_A_ROUND // (height * design.columns), 1)):
        own = fits[part]
        works = np.zeros((len(own), height, design.columns))
        works[:, SHIFT] = ordinary.geometry[own, CENTRE]
        works[:, GAIN, :-1] = estimable[own]
        works[:, GAIN, -1] = 1.0
        findings = _fit_all(design.table, segments.order, jobs[part], works)
        some = _read(works, findings, ordinary.nobs[own], ranks[part], is_mm)
        for whole, values in zip(found, some, strict=True):
            whole[own] = values
    return found


def _fit_all(table: np.ndarray, order: np.ndarray, jobs: np.ndarray, works: np.ndarray) -> np.ndarray:
    """Which way a fit takes follows from its own size alone."""
    terms = works.shape[2] - 1
    findings = np.zeros((len(jobs), descent.FINDINGS))
    sizes = jobs[:, END] - jobs[:, START]
    is_long = sizes * _row_cost(terms) > thresholds.RESISTANT_PRODUCTS_A_THREAD

    def fit_short(part: slice) -> None:
        own = short[part]
        own_works, own_findings = works[own], findings[own]
        _fit_short(table, order, jobs[own], own_works, own_findings)
        works[own], findings[own] = own_works, own_findings

    def fit_long(job: int) -> None:
        _fit_long(table, order, jobs[job], works[job], findings[job])

    if len(short := np.flatnonzero(~is_long)):
        padded = sizes[short] + _OVERHEAD_IN_ROWS
        rows_read = _PASSES * padded + jobs[short, SUBSETS] * np.minimum(padded, _sample_length(terms))
        run(fit_short, batches(rows_read, thresholds.RESISTANT_PRODUCTS_A_TASK // _row_cost(terms) + 1))
    long = np.flatnonzero(is_long).tolist()
    if len(long) >= 4 * thread_count():  # a thread then takes all the pieces of a fit, with the same results
        run(fit_long, long)
    else:
        for job in long:
            fit_long(job)
    return findings


def _fit_short(
    table: np.ndarray, order: np.ndarray, jobs: np.ndarray, works: np.ndarray, findings: np.ndarray
) -> None:
    terms = works.shape[2] - 1
    longest = int((jobs[:, END] - jobs[:, START]).max())
    rows, _rows_memory = room_for(longest, terms)
    sample, _sample_memory = room_for(min(longest, _sample_length(terms)), terms)
    memory = scratch(copy_workspace.size(terms + 1))
    fit_each(table, order, jobs, works, findings, rows, sample, MOST_STEPS, memory)


@np.errstate(all="ignore")
def _fit_long(
    table: np.ndarray, order: np.ndarray, job: np.ndarray, work: np.ndarray, findings: np.ndarray
) -> None:
    terms = work.shape[1] - 1
    start, end, response, rank, subsets = job.tolist()
    limits.check_held_rows("rlm", end - start, terms + OTHER_COLUMNS)

    def copied(part: slice) -> tuple[Rows, np.ndarray]:
        rows, memory = room_for(part.stop - part.start, terms)
        piece = np.array([start + part.start, start + part.stop, response])
        length = copy_piece(table, order, piece, work, rows, scratch(copy_workspace.size(terms + 1)))
        return rows._replace(length=length), memory

    size = max(
        thresholds.RESISTANT_PRODUCTS_A_THREAD // 4 // _row_cost(terms),
        -(-(end - start) // thresholds.TASKS_A_PASS),
        thresholds.FEWEST_ROWS_A_TASK,
    )
    copies = run(copied, slices(end - start, size))
    rows = SplitRows([piece for piece, _ in copies])
    sample, _sample_memory = room_for(min(rows.length, _sample_length(terms)), terms)
    descent.estimate(cast(Rows, rows), sample, work, findings, rank, subsets, MOST_STEPS)


@np.errstate(all="ignore")
def _read(works: np.ndarray, findings: np.ndarray, nobs: np.ndarray, ranks: np.ndarray, is_mm: bool) -> Found:
    """Undo the standardising and the mixing of the columns."""
    fits, _, columns = works.shape
    matrices = works[:, VECTORS:].reshape(fits, MATRICES, columns, columns)
    mixing = matrices[:, MIXING]
    multiples = -works[:, CURRENT]
    multiples[:, -1] = 1.0
    for term in np.flatnonzero(np.einsum("fii->i", mixing))[::-1]:
        multiples[:, :term] -= multiples[:, term, None] * mixing[:, term, :term]
    gains = works[:, GAIN]
    multiples *= gains / gains[:, -1:]
    multiples[:, 0] -= (multiples * works[:, MEDIAN]).sum(axis=1)
    scale = findings[:, descent.SCALE]
    find_covariance = resistant_errors.of_mm if is_mm else resistant_errors.of_huber
    return Found(
        multiples,
        scale / gains[:, -1],
        find_covariance(matrices, findings, nobs, ranks),
        resistant_errors.estimable(matrices),
        findings[:, descent.HAS_CONVERGED] > 0,
        scale <= LEAST_SCALE,
        findings[:, descent.IS_STUCK] > 0,
    )
