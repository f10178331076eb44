"""Totals of a whole input, wherever it lies, and the means to reread its rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.engine.states import States
from fastreg.inputs.arrays import ArrayModel, Arrays, Axis
from fastreg.inputs.frames import Frame
from fastreg.inputs.recipe import Chunk, Recipe
from fastreg.inputs.sources import Source, is_dask
from fastreg.inputs.terms import FormulaRecipe
from fastreg.results import rows
from fastreg.results.batch import Batch
from fastreg.results.tally import Totals, merged

_BRANCHES = 8  # of the merge tree on a cluster


class Gathered(NamedTuple):
    totals: Totals
    chunk: Chunk | None = None  # if the input is in memory
    read: Callable[[], Iterator[tuple[Chunk, tuple[int, ...]]]] | None = None  # if it is not

    def rows(self, batch: Batch, trusted: bool = False) -> rows.Rows:
        if self.chunk is not None:
            return rows.in_memory(self.chunk, None if trusted else self.totals.digests[0])
        assert self.read is not None
        return rows.reread(self.read, self.totals.digests, batch.find_groups)


def formula_batch(recipe: FormulaRecipe, library: str) -> Batch:
    labels = [response.label for response in recipe.responses]
    return Batch(None, (Axis("response", np.array(labels)),) if len(labels) > 1 else (), labels[0], library)


def array_batch(model: ArrayModel) -> Batch:
    return Batch(None, model.axes, model.response, model.library, coords=model.coords)


def of_chunk(chunk: Chunk) -> Gathered:
    return Gathered(Totals.of(chunk, count_later=True), chunk)


def of_source(source: Source, to_chunk: Callable[[Frame], Chunk]) -> Gathered:
    if source.in_memory:
        return of_chunk(to_chunk(source.sample()))
    fingerprint, summarise = source.fingerprint(), partial(_summarise, to_chunk)

    def read() -> Iterator[tuple[Chunk, tuple[int, ...]]]:
        if source.fingerprint() != fingerprint:
            raise rows.changed()
        return source.read(lambda frame: (chunk := to_chunk(frame), (rows.digest_of(chunk),)))

    if hasattr(source, "tasks"):
        return Gathered(_merge_tree(source.tasks(summarise)).compute(), read=read)
    return Gathered(merged(source.map(summarise), source.text_keys), read=read)


def _summarise(to_chunk: Callable[[Any], Chunk], part: Any) -> Totals:
    return Totals.of(to_chunk(part))


def _merge_tree(tasks: list[Any]) -> Any:
    from fastreg.inputs.partitions import task

    while True:  # at least once, which sorts the groups
        tasks = [
            task(lambda *parts: merged(parts), *tasks[start : start + _BRANCHES])
            for start in range(0, len(tasks), _BRANCHES)
        ]
        if len(tasks) == 1:
            return tasks[0]


def of_arrays(model: ArrayModel) -> Gathered:
    if not any(is_dask(series.values) for role in model.arrays for series in role):
        return of_chunk(model.arrays.chunk(model.recipe, model.labels))
    import dask

    from fastreg.inputs.partitions import array_tasks

    grid = array_tasks(model.arrays, partial(_summarise, partial(Arrays.chunk, recipe=model.recipe)))
    strips = dask.compute(*(_merge_tree(list(strip)) for strip in zip(*grid, strict=True)))
    return Gathered(_side_by_side(strips), read=partial(_reread_arrays, model.arrays, model.recipe))


def _side_by_side(strips: tuple[Totals, ...]) -> Totals:
    """Join the totals of successive blocks of responses."""
    digests = tuple(digest for row in zip(*(each.digests for each in strips), strict=True) for digest in row)
    return strips[0]._replace(states=States.side_by_side([each.states for each in strips]), digests=digests)


def _reread_arrays(arrays: Arrays, recipe: Recipe) -> Iterator[tuple[Chunk, tuple[int, ...]]]:
    import dask

    from fastreg.inputs.partitions import array_tasks

    def with_digest(part: Arrays) -> tuple[Arrays, int]:
        return part, rows.digest_of(part.chunk(recipe))

    for row in array_tasks(arrays, with_digest):
        parts, digests = zip(*dask.compute(*row), strict=True)
        yield parts[0]._replace(y=[series for part in parts for series in part.y]).chunk(recipe), digests
