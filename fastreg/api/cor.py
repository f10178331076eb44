"""`cor`: a matrix of correlations."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

import numpy as np

from fastreg import limits, thresholds
from fastreg.api.correlation import checked_method, chosen_columns, model_of_columns, warn_of_undefined
from fastreg.data.adapters import UserData
from fastreg.data.column import Column
from fastreg.data.libraries import as_frame, is_eager
from fastreg.data.opening import has_columns, open_source
from fastreg.data.source import Outcome, Source
from fastreg.engine.design import Design, columns_of
from fastreg.engine.grouping import Grouping
from fastreg.engine.pairs import Correlations, correlations_in_groups, correlations_over_chunks
from fastreg.engine.ranks import Ranker
from fastreg.engine.states import States
from fastreg.fitting import fill_values, passes
from fastreg.fitting.totals import Totals
from fastreg.formula.binding import Options, bind, column_names, responses_of
from fastreg.formula.chunk import Chunk, fitting_chunk
from fastreg.formula.learning import with_kinds
from fastreg.formula.model import Model
from fastreg.inference.correlation import coefficient
from fastreg.na_values import NaValues, NaValuesLike
from fastreg.results import solving, tables
from fastreg.results.axes import Groups
from fastreg.results.batch import Batch

EachChunk = Callable[[Callable[[Chunk], Outcome]], Iterable[Outcome]]


def cor(
    data: UserData,
    method: str = "pearson",
    *,
    columns: Sequence[str] | None = None,
    by: UserData = None,
    na_values: NaValuesLike = None,
) -> tables.Table:
    """The correlation matrix of the numeric columns, each pair over the rows that have both.

    An array gives an array, and anything else that `ols` takes gives a table. With `by` there is a matrix
    for each group. `method` may be "spearman", which holds the columns in memory.
    """
    ranked = checked_method(method) == "spearman"
    if not ranked and columns is by is na_values is None and (small := _if_small(data)) is not None:
        return small
    codes = NaValues.of(na_values)
    if has_columns(data):
        source = open_source(data, codes)
        keys = column_names("by", by, several=True)
        model = model_of_columns(source, [], chosen_columns(source, columns, keys), keys)
        responses = responses_of(model)
    elif len(np.shape(data)) == 2 and columns is None:
        model, source, responses = bind(data, {}, Options(by, axis=0, na_values=codes))
    else:
        raise ValueError(
            f"cor takes a frame, or an array shaped (rows, columns) without columns=, not {np.shape(data)}; "
            "see also cor_test"
        )
    width = Batch(axes=responses.axes).n_responses
    if width > limits.MAX_CORRELATED:
        raise ValueError(
            f"there are {width:,} columns, and the limit is {limits.MAX_CORRELATED:,}; "
            "rows run along the first axis"
        )
    source = source.loaded() if ranked else source
    model = with_kinds(model, source)
    totals: Totals | None
    if source.in_memory:
        chunk = passes.whole_chunk(model, source)
        labels = chunk.labels
        rows: passes.Rows = partial(iter, [chunk])
        found = _of_ranks(chunk) if ranked else _of_values(chunk)
        totals = Totals.of(model, chunk) if found.may_hold_fill else None
    else:
        totals, _, rows = passes.gather(model, source)
        labels = totals.labels
        found = _of_stream(totals, partial(_each_chunk, model, source), source.text_keys)
    matrices, undefined = found.matrices, found.undefined
    causes: list[str] = []
    if totals is not None:
        filled, causes = solving.touched_by_fills(totals, Batch(Groups(), *responses))
        if filled is not None:
            for chunk in rows():
                _void_fill_values(matrices, model, totals, chunk)
            undefined = _count_undefined(matrices)
    warn_of_undefined(undefined, len(matrices) * width * (width - 1) // 2, causes)
    if has_columns(data):
        return tables.matrices(source.library, labels, model.response_labels, matrices)
    return matrices if model.by else matrices[0]


def _if_small(data: UserData) -> tables.Table:
    """The short way, where binding takes longer than the sums. None for whatever might need a warning."""
    if type(data) is np.ndarray:
        if data.ndim != 2 or data.dtype.kind not in "fi" or not _is_small(*data.shape):
            return None
        matrices = _of_numbers([Column("data", data)])
        return None if matrices is None else matrices[0]
    if not is_eager(data) or not _is_small(*data.shape):
        return None
    frame = as_frame(data)
    if not all(frame.numbers()) or len(frame.places) < len(frame.names):
        return None
    matrices = _of_numbers(frame.take(frame.names))
    return None if matrices is None else tables.matrices(frame.library, None, frame.names, matrices)


def _is_small(rows: int, width: int) -> bool:
    return rows > 0 and 0 < max(rows, width) * width <= thresholds.MOST_SMALL_COPY


def _of_numbers(columns: Sequence[Column]) -> np.ndarray | None:
    blocks = [column.block() for column in columns]
    if not all(block.values.flags.aligned for block in blocks):
        return None
    design = Design(len(blocks[0].values), [], blocks)
    found = correlations_in_groups(design, Grouping.whole(design.rows).segments)
    return None if found.in_doubt or found.may_hold_fill or found.undefined else found.matrices


def _void_fill_values(matrices: np.ndarray, model: Model, totals: Totals, chunk: Chunk) -> None:
    """A fill value touches the pairs of its column with those that have a value in its row."""

    def present(design: Design, rows: np.ndarray | slice) -> np.ndarray:
        return ~np.column_stack([block.take(rows).missing() for block in design.responses])

    codes = chunk.codes
    for mark, columns in totals.fill_marks().items():
        coded = present(fill_values.rows_holding(model, chunk, mark), slice(None)) & columns
        rows = np.flatnonzero(coded.any(axis=1))
        groups = np.zeros(len(rows), int) if codes is None else codes[rows]
        for group in np.unique(groups):
            own = rows[groups == group]
            touched = coded[own].T.astype(np.float32) @ present(chunk.design, own) > 0
            matrices[group][touched | touched.T] = np.nan


def _count_undefined(matrices: np.ndarray) -> int:
    """Among the pairs of different columns."""
    on_diagonal = np.count_nonzero(np.isnan(matrices.diagonal(0, 1, 2)))
    return int(np.count_nonzero(np.isnan(matrices)) - on_diagonal) // 2


def _each_chunk(model: Model, source: Source, work: Callable[[Chunk], Outcome]) -> Iterable[Outcome]:
    return source.map(lambda frame: work(fitting_chunk(model, frame)))


def _on_design(work: Callable[[Design], Outcome], chunk: Chunk) -> Outcome:
    return work(chunk.design)


def _of_values(chunk: Chunk) -> Correlations:
    """All pairs at once where that is safe, and a fit of its own for each of the rest."""
    found = correlations_in_groups(chunk.design, chunk.grouping.segments)
    if not found.in_doubt:
        return found
    groups = np.flatnonzero(np.isinf(found.matrices).any(axis=(1, 2)))
    grouping = Grouping(chunk.design.rows, len(groups), segments=chunk.grouping.segments.part(groups))
    some = chunk._replace(grouping=grouping, labels=chunk.labels and chunk.labels.take(groups))
    return _settled(found, groups, lambda work: [work(some)], ())


def _of_stream(alone: Totals, each_chunk: EachChunk, text_keys: Collection[str]) -> Correlations:
    groups, width = len(alone.sizes), alone.states.n_responses
    if alone.labels is None and width:
        found = correlations_over_chunks(
            alone.states, alone.sizes[0], lambda work: each_chunk(partial(_on_design, work))
        )
    else:
        found = Correlations(np.full((groups, width, width), np.inf), groups * width > 0, 0, True)
    return _settled(found, np.arange(groups), each_chunk, text_keys) if found.in_doubt else found


def _settled(
    found: Correlations, groups: np.ndarray, each_chunk: EachChunk, text_keys: Collection[str]
) -> Correlations:
    """With a fit for each pair in doubt. The chunks have the listed groups."""
    matrices = found.matrices
    firsts, seconds = np.nonzero(np.triu(np.isinf(matrices).any(axis=0)))
    fitted = _fitted_pairs(each_chunk, firsts, seconds, text_keys)[: len(groups)]
    matrices[groups[:, None], firsts, seconds] = matrices[groups[:, None], seconds, firsts] = fitted
    return found._replace(in_doubt=False, undefined=_count_undefined(matrices))


def _fitted_pairs(
    each_chunk: EachChunk, firsts: np.ndarray, seconds: np.ndarray, text_keys: Collection[str]
) -> np.ndarray:
    """Correlations shaped (group, pair). `firsts` ascends."""
    distinct, starts = np.unique(firsts, return_index=True)

    def totals_of(chunk: Chunk) -> list[Totals]:
        blocks = chunk.design.responses
        designs = (
            Design(chunk.design.rows, columns_of(blocks, [first]), columns_of(blocks, others))
            for first, others in zip(distinct, np.split(seconds, starts[1:]), strict=True)
        )
        return [
            Totals(chunk.labels, States.of(design, chunk.grouping), chunk.grouping.sizes)
            for design in designs
        ]

    running: list[Totals] = []
    for parts in each_chunk(totals_of):
        running = running or [part.emptied() for part in parts]
        for totals, part in zip(running, parts, strict=True):
            totals.absorb(part)
    states = [totals.sorted(text_keys).states.with_float64_rounding() for totals in running]
    return np.hstack([coefficient(each.solve(True)).reshape(-1, each.n_responses) for each in states])


def _of_ranks(chunk: Chunk) -> Correlations:
    """Pairs whose columns have the same gaps can share each column's own ranks."""
    ranker = Ranker(chunk.design.responses, chunk.grouping)
    ranks = Design(chunk.design.rows, [], [ranker.own_ranks()])
    found = correlations_in_groups(ranks, chunk.grouping.segments)._replace(may_hold_fill=True)
    patterns = ranker.gap_patterns()
    if not (found.in_doubt or patterns.any()):
        return found
    left = (patterns != patterns[:, None]) | np.isinf(found.matrices).any(axis=0)
    ranker.correlate(np.ascontiguousarray(np.argwhere(np.triu(left))), found.matrices)
    return found._replace(in_doubt=False, undefined=_count_undefined(found.matrices))
