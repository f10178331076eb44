"""The first pass over a source, and reading its rows again."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from fastreg.data.frame import Frame
from fastreg.data.labels import Labels
from fastreg.data.source import Source, changed
from fastreg.engine.design import Pin
from fastreg.engine.grouping import Grouping
from fastreg.engine.states import States
from fastreg.fitting.strata import as_summed, groups_in, outgrow_rows
from fastreg.fitting.totals import Totals, merged, side_by_side
from fastreg.formula.chunk import Chunk, fitting_chunk
from fastreg.formula.model import Model

# The chunks behind a fit, with their groups' positions in the batch, checked against what the fit saw.
Rows = Callable[[], Iterator[Chunk]]
SomeTotals = TypeVar("SomeTotals", bound=Totals)


def no_rows() -> Iterator[Chunk]:
    raise ValueError(
        "this fit holds none of its rows, as it came from an Accumulator or was saved; "
        "use predict(data), or fit the data with ols"
    )


def whole_chunk(model: Model, source: Source) -> Chunk:
    """All the rows at once."""
    chunk = fitting_chunk(model, source.loaded().sample())._replace(is_whole=True)
    if chunk.effects:
        chunk = chunk._replace(effects=[_with_numbers(*each, source.text_keys) for each in chunk.effects])
    if chunk.labels is None:
        return chunk
    labels, grouping = _with_numbers(chunk.labels, chunk.grouping, source.text_keys)
    return chunk._replace(labels=labels, grouping=grouping, positions=np.arange(grouping.count))


def _with_numbers(labels: Labels, grouping: Grouping, text_keys: Collection[str]) -> tuple[Labels, Grouping]:
    """Keys that a file gave as text become numbers if they all are, which changes their order."""
    if not text_keys:
        return labels, grouping
    labels, moves = labels.sorted(text_keys)
    return labels, Grouping(grouping.rows, grouping.count, codes=grouping.recoded(moves.codes))


def gather(model: Model, source: Source, is_final: bool = True) -> tuple[Totals, Rows, Rows]:
    """The totals of all rows, and two ways to read them again: checked, and for use within the same call.

    Unless they are final, they will be merged with others, and keep their sums finite.
    """
    keep_finite = not is_final
    if source.in_memory:
        chunk = whole_chunk(model, source)
        summed = as_summed(model, chunk)
        if model.effects and is_final and outgrow_rows(summed):
            summed = chunk
        totals = Totals.of(model, summed, keep_finite)
        return totals, held_rows(chunk, totals.digests[0], summed.grouping), lambda: iter([chunk])
    strips = source.reduce(
        partial(_totals_of, model, keep_finite), partial(merged, text_keys=source.text_keys)
    )
    totals = without_blank_lines(model, source, side_by_side(strips))
    rows = partial(
        _read_again, model, source, totals.labels, None if source.checks_itself else totals.digests
    )
    return totals, rows, rows


def without_blank_lines(model: Model, source: Source, totals: SomeTotals) -> SomeTotals:
    """A file's blank lines would be a group with no key and no usable row."""
    labels = totals.labels
    if not (source.pads_with_blanks and model.by and labels):
        return totals
    is_blank = labels.only(model.by).missing()
    counts = [totals.states.counts.reshape(len(labels), -1), *totals.marked.values()]
    if not is_blank.any() or any(each[is_blank].any() for each in counts):
        return totals
    named = np.flatnonzero(~is_blank)
    return totals.take(named, labels.take(named))


def _totals_of(model: Model, keep_finite: bool, frame: Frame) -> Totals:
    return Totals.of(model, as_summed(model, fitting_chunk(model, frame)), keep_finite).counted()


def held_rows(chunk: Chunk, digest: int, grouping: Grouping | None = None) -> Rows:
    """Rows in memory, which gave this digest when they were summed by `grouping`, or by their own."""
    pin = Pin([*chunk.design.arrays, *[block.values for block in chunk.times]])

    def read() -> Iterator[Chunk]:
        if pin.has_moved():
            raise changed()
        if States.of(chunk.design, grouping or chunk.grouping).digest != digest:
            raise changed()
        yield chunk

    return read


def _read_again(
    model: Model, source: Source, labels: Labels | None, digests: tuple[int, ...] | None
) -> Iterator[Chunk]:
    def with_digest(frame: Frame) -> tuple[Chunk, int | None]:
        chunk = fitting_chunk(model, frame)
        if digests is None:
            return chunk, None
        return chunk, States.of(chunk.design, as_summed(model, chunk).grouping).digest

    labels, _ = groups_in(model, labels)
    expected = iter(digests or ())
    for chunk, digest in source.read(with_digest):
        if digest != next(expected, None):
            raise changed()
        yield placed_in(labels, chunk)
    if next(expected, None) is not None:
        raise changed()


def placed_in(labels: Labels | None, chunk: Chunk) -> Chunk:
    """The chunk with its groups' positions among these."""
    if labels is None or chunk.labels is None:
        return chunk
    return chunk._replace(positions=labels.find(chunk.labels))


def of_group(rows: Rows, position: int) -> Rows:
    """The rows of the fits at one position of the leading axis."""

    def read() -> Iterator[Chunk]:
        for chunk in rows():
            found = np.flatnonzero(chunk.positions == position)
            yield chunk.take(chunk.grouping.rows_of(found[0]) if len(found) else found)

    return read


def of_responses(rows: Rows, responses: np.ndarray) -> Rows:
    return lambda: (chunk.with_responses(responses) for chunk in rows())
