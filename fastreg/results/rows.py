"""The rows behind a fit, reread on demand and checked against what the fit saw."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastreg.engine.grouping import Grouping
from fastreg.engine.states import States
from fastreg.inputs.keys import Keys
from fastreg.inputs.recipe import Chunk

NO_GROUPS = np.empty(0, np.int32)


class Placed(NamedTuple):
    """A chunk, and the position in the batch of each of its groups."""

    chunk: Chunk
    groups: np.ndarray
    grouped: bool

    @property
    def codes(self) -> np.ndarray:
        """Each row's group in the batch, or -1."""
        grouping = self.chunk.keys.grouping
        if not self.grouped:
            return NO_GROUPS
        return (
            grouping.codes
            if np.array_equal(self.groups, np.arange(grouping.count))
            else grouping.recoded(self.groups)
        )


Rows = Callable[[], Iterator[Placed]]


def changed() -> ValueError:
    return ValueError(
        "the data has changed since it was fitted, so results for its rows cannot be given; fit it again"
    )


def no_rows() -> Iterator[Placed]:
    raise ValueError(
        "this fit holds none of its rows, as it came from an Accumulator or was saved; "
        "use predict(data), or fit the data with ols"
    )


def digest_of(chunk: Chunk, windowed: bool = False) -> int:
    return States.of(
        chunk.design, Grouping.whole(chunk.design.rows) if windowed else chunk.keys.grouping
    ).digest


def in_memory(chunk: Chunk, digest: int | None, windowed: bool = False) -> Rows:
    """Pass no digest only while the user cannot have touched the data."""

    def read() -> Iterator[Placed]:
        if digest is not None and (chunk.design.has_moved() or digest_of(chunk, windowed) != digest):
            raise changed()
        grouping = chunk.keys.grouping
        yield Placed(chunk, np.arange(grouping.count), chunk.keys.labels is not None or windowed)

    return read


def reread(
    read: Callable[[], Iterator[tuple[Chunk, tuple[int, ...]]]],
    digests: tuple[int, ...],
    find: Callable[[Any], np.ndarray],
) -> Rows:
    """`read` gives each chunk with its digests."""

    def checked() -> Iterator[Placed]:
        expected = iter(digests)
        for chunk, found in read():
            groups = find(chunk.keys.labels)
            if found != tuple(itertools.islice(expected, len(found))) or (groups < 0).any() or chunk.unseen:
                raise changed()
            yield Placed(chunk, groups, chunk.keys.labels is not None)
        if next(expected, None) is not None:
            raise changed()

    return checked


def narrowed(rows: Rows, group: int | None, responses: np.ndarray) -> Rows:
    """The rows of one group, or all rows with some of the responses."""

    def read() -> Iterator[Placed]:
        for placed in rows():
            chunk = placed.chunk
            if group is None:
                yield placed._replace(chunk=chunk._replace(design=chunk.design.with_responses(responses)))
                continue
            local = np.flatnonzero(placed.groups == group)
            own = chunk.keys.grouping.rows_of(local[0]) if len(local) else np.empty(0, np.int64)
            index = None if chunk.labels is None else chunk.labels[own]
            chunk = Chunk(chunk.design.take(own), Keys(None, Grouping.whole(len(own))), labels=index)
            yield Placed(chunk, np.zeros(1, np.int64), False)

    return read
