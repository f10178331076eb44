"""States by group label: of one chunk, and merged over many."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg.engine.states import States
from fastreg.inputs.labels import rows_of, sort_labels, with_numbers
from fastreg.inputs.recipe import Chunk


class Totals(NamedTuple):
    labels: Any  # a pyarrow.Table, or None for the one group of an ungrouped model
    states: States
    sizes: Any  # rows in each group, used or not; a function if they are still to be counted
    digests: tuple[int, ...] = ()  # of each chunk
    undefined: int = 0

    @classmethod
    def of(cls, chunk: Chunk, count_later: bool = False) -> "Totals":
        labels, grouping = chunk.keys
        states = States.of(chunk.design, grouping)
        sizes = (lambda: grouping.sizes) if count_later else grouping.sizes
        return cls(labels, states, sizes, (states.digest,), chunk.undefined)

    @property
    def n_responses(self) -> int:
        return self.states.n_responses

    def counted(self) -> "Totals":
        return self._replace(sizes=self.sizes()) if callable(self.sizes) else self

    def with_predictors(self, kept: list[int]) -> "Totals":
        return self._replace(states=self.states.with_predictors(kept))


class Tally:
    """Running totals. Adding costs in proportion to what is added, and happens in full or not at all."""

    def __init__(self) -> None:
        self._now: Totals | None = None  # its arrays have spare room, and its labels are a schema
        self._slots: dict[Any, int] = {}
        self._labels: list[Any] = []

    def add(self, more: Totals, finish: Callable[[], None] = lambda: None) -> None:
        """`finish` runs as the last step, for a caller whose own change must go with this one."""
        now = self._now or more._replace(labels=None, states=more.states.resized(0), sizes=more.sizes[:0])
        labels, schema, slots, tables = more.labels, None, self._slots, self._labels
        if labels is not None:
            labels, schema, slots, tables = _reconcile(labels, now.labels, slots, tables)
        names, known, kept = [None] if labels is None else rows_of(labels), len(slots), len(tables)
        places = np.fromiter((slots.get(name, -1) for name in names), np.int64, len(names))
        fresh = np.flatnonzero(places < 0)
        places[fresh] = known + np.arange(len(fresh))
        states, sizes = now.states, now.sizes
        if known + len(fresh) > len(sizes):
            room = max(known + len(fresh), len(sizes) * 3 // 2)
            states, sizes = (
                states.resized(room),
                np.append(sizes, np.zeros(room - len(sizes), np.int64)),
            )
        before = self._now, self._slots, self._labels
        old_states, old_sizes = states.select(places), sizes[places]
        try:
            states.absorb(places, more.states)
            sizes[places] += more.sizes
            slots.update((names[index], known + number) for number, index in enumerate(fresh.tolist()))
            tables.extend([] if labels is None or (kept and not len(fresh)) else [labels.take(fresh)])
            self._slots, self._labels = slots, tables
            self._now = Totals(schema, states, sizes)
            finish()
        except BaseException:  # Ctrl-C included
            states.overwrite(places, old_states)
            sizes[places] = old_sizes
            for index in fresh.tolist():
                slots.pop(names[index], None)
            del tables[kept:]
            self._now, self._slots, self._labels = before
            raise

    def size(self) -> tuple[int, int]:
        """The groups and rows so far."""
        return len(self._slots), int(self._now.sizes.sum()) if self._now else 0

    def totals(self, text_keys: Sequence[str] = ()) -> Totals | None:
        """A copy, with the groups ascending. Labels that a file gave as text become numbers if all are."""
        if self._now is None:
            return None
        now, order, labels = self._now, np.zeros(1, np.int64), None
        if now.labels is not None:
            import pyarrow as pa

            labels = pa.concat_tables([table.cast(now.labels) for table in self._labels]).combine_chunks()
            labels, grouping = sort_labels(with_numbers(labels, text_keys))
            order = np.argsort(grouping.codes)
        return now._replace(labels=labels, states=now.states.select(order), sizes=now.sizes[order])


def _reconcile(
    labels: Any, schema: Any, slots: dict[Any, int], tables: list[Any]
) -> tuple[Any, Any, dict[Any, int], list[Any]]:
    """Bring new labels and the known ones to common types."""
    import pyarrow as pa

    typeless = [
        pa.nulls(len(labels)) if column.null_count == len(labels) else column for column in labels.columns
    ]
    labels = pa.table(typeless, labels.column_names if schema is None else schema.names)
    if schema is None or labels.schema == schema:
        return labels, labels.schema, slots, tables
    common = pa.schema(
        [(name, _common_type(name, schema.field(name).type, labels[name].type)) for name in schema.names]
    )
    try:
        labels, tables = (
            labels.cast(common),
            tables if common == schema else [table.cast(common) for table in tables],
        )
    except pa.ArrowInvalid as error:
        raise ValueError(f"the keys here do not fit one type with the earlier ones ({error})") from None
    if common != schema:
        slots = {name: slot for slot, name in enumerate(name for table in tables for name in rows_of(table))}
    return labels, common, slots, tables


def _common_type(name: str, known: Any, new: Any) -> Any:
    import pyarrow as pa

    if pa.null() in (known, new) or known == new:
        return new if known == pa.null() else known
    kinds = [getattr(each, "value_type", each) for each in (known, new)]
    numbers = {pa.int64(), pa.uint64(), pa.float64()}
    if pa.large_string() in kinds and numbers & set(kinds):  # one file's keys are all numbers, the next's not
        return pa.large_string()
    if set(kinds) == {pa.int64(), pa.uint64()}:
        return pa.uint64()
    try:
        return (
            pa.unify_schemas([pa.schema([(name, each)]) for each in kinds], promote_options="permissive")
            .field(0)
            .type
        )
    except pa.ArrowException:
        raise TypeError(f"the key {name!r} holds {new} values here, but earlier it held {known}") from None


def merged(parts: Iterable[Totals], text_keys: Sequence[str] = ()) -> Totals:
    tally, digests, undefined = Tally(), list[int](), 0
    for part in parts:
        tally.add(part)
        digests += part.digests
        undefined += part.undefined
    totals = tally.totals(text_keys)
    assert totals is not None, "every source has at least one chunk"
    return totals._replace(digests=tuple(digests), undefined=undefined)
