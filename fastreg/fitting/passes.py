"""The first pass over a source, and reading its rows again."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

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
    totals = side_by_side(strips)
    labels = totals.labels
    if source.pads_with_blanks and labels and _ends_with_blanks(model, totals, labels):
        named = np.arange(len(labels) - 1)
        totals = totals.take(named, labels.take(named))
    rows = partial(
        _read_again, model, source, totals.labels, None if source.checks_itself else totals.digests
    )
    return totals, rows, rows


def _ends_with_blanks(model: Model, totals: Totals, labels: Labels) -> bool:
    """Whether the last label is a whole group with no key and no usable row, as a file's blank lines are."""
    if not (model.by and labels.missing()[-1]) or has_rows(totals, len(labels) - 1):
        return False
    return not model.effects or np.count_nonzero(labels.only(model.by).missing()) == 1


def has_rows(totals: Totals, group: int) -> bool:
    used = totals.states.counts.reshape(len(totals.sizes), -1)[group]
    return bool(used.any()) or any(counts[group].any() for counts in totals.marked.values())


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
        return chunk, None if digests is None else States.of(
            chunk.design, as_summed(model, chunk).grouping
        ).digest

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
