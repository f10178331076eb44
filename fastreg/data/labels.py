"""`Labels`: the names of groups or of a factor's levels, and the one set of rules for matching them."""

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from fastreg import thresholds
from fastreg.data.adapters import UserData, as_column, from_arrow, is_instance
from fastreg.data.column import DURATION, FLAG, NUMBER, TEXT, TIME, Column, check_same_zone
from fastreg.data.keys import combine_keys, encode
from fastreg.engine.grouping import Grouping
from fastreg.files import MISSING_WORDS

if TYPE_CHECKING:
    import pyarrow as pa

# Text that is a number without leading zeros, so that `007` and `7` stay apart.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?", re.ASCII)


class Labels:
    """A row for each group and a column for each key.

    `from_text` names the keys that a file gave as text and that became numbers, since all were plainly
    written ones. Only text that is spelled as plainly matches them, so 1.10 is not 1.1.
    """

    def __init__(self, table: "pa.Table", from_text: Collection[str] = ()) -> None:
        self._tables = [table]  # several while labels are being appended
        self._count = len(table)
        self._positions: dict[tuple, dict[Hashable, int]] = {}  # by the types that they are compared with
        self.names: list[str] = table.column_names
        self.from_text = list(from_text)

    @classmethod
    def of_values(cls, name: str, values: "Sequence[object] | pa.Array") -> "Labels":
        """One key's labels, in the order given."""
        import pyarrow as pa

        distinct, grouping = encode(as_column(values, name))
        return cls(pa.table({name: distinct.take(grouping.codes)}))

    @classmethod
    def of_group(cls, names: Sequence[str], keys: Sequence[UserData]) -> "Labels":
        """One group's label, from a Python value for each key."""
        import pyarrow as pa

        plain = [key.to_timestamp() if is_instance(key, "pandas", "Period") else key for key in keys]
        return cls(
            pa.table(
                {name: cls.of_values(name, [key]).table[name] for name, key in zip(names, plain, strict=True)}
            )
        )

    @classmethod
    def union(cls, parts: Iterable["Labels"]) -> "Labels":
        """The distinct labels of all, in the order in which they first occur."""
        first, *others = parts
        joined = cls(first.table, first.from_text)
        for part in others:
            joined, _ = joined.extended(part)
        return joined

    def __len__(self) -> int:
        return self._count

    @property
    def table(self) -> "pa.Table":
        if len(self._tables) > 1:
            import pyarrow as pa

            self._tables = [pa.concat_tables(self._tables).combine_chunks()]
        return self._tables[0]

    def take(self, positions: np.ndarray) -> "Labels":
        return Labels(self.table.take(positions), self.from_text)

    def only(self, names: Sequence[str]) -> "Labels":
        return Labels(self.table.select(names), self.from_text)

    def missing(self) -> np.ndarray:
        """Which labels lack all their keys."""
        return np.logical_and.reduce([column.is_null().to_numpy() for column in self.table.columns])

    def tolist(self) -> list:
        """Python values, or tuples of them for several keys."""
        return _zipped([column.to_pylist() for column in self.table.columns])

    def texts(self) -> list[str]:
        return [text_of(label) for label in self.tolist()]

    def to_numpy(self) -> np.ndarray:
        """Numbers and times in their own dtype; text, nulls, time zones and tuples as objects."""
        first = _undictionaried(self.table.column(0))
        if len(self.names) == 1 and not first.null_count and not getattr(first.type, "tz", None):
            return np.asarray(first.to_numpy())
        return np.fromiter(self.tolist(), object, len(self))

    def sorted(self, text_keys: Collection[str] = ()) -> tuple["Labels", Grouping]:
        """Ascending with nulls last, and where each went. The `text_keys` become numbers if they all are."""
        encoded = {}
        from_text = list(self.from_text)
        for name, column in zip(self.names, self.table.columns, strict=True):
            numbers = _plain_numbers(column) if name in text_keys else None
            if numbers is not None and name not in from_text:
                from_text.append(name)
            encoded[name] = encode(from_arrow(column if numbers is None else numbers, name))
        table, grouping = combine_keys(encoded)
        return Labels(table, from_text), grouping

    def find(self, other: "Labels") -> np.ndarray:
        """The position of each of the other's labels, or -1. Its types may differ but mean the same."""
        if (found := self._matched_by_arrow(other)) is not None:
            return found
        own_types = self._tables[0].schema.types
        wanted = [
            _identities(name, column, own, own_side=False, strict=name in self.from_text)
            for name, column, own in zip(self.names, other.table.columns, own_types, strict=True)
        ]
        positions = self._positions_for(tuple(other.table.schema.types))
        return np.array([positions.get(label, -1) for label in _zipped(wanted)], np.int64)

    def _matched_by_arrow(self, other: "Labels") -> np.ndarray | None:
        """As `find`, for labels of one plain type, if they are enough to repay hashing all of these anew."""
        if len(other) < max(thresholds.MANY_LABELS, len(self) // 16):
            return None
        import pyarrow as pa
        import pyarrow.compute as pc

        kind, *more = types = self._tables[0].schema.types
        is_plain = pa.types.is_integer(kind) or pa.types.is_temporal(kind) or kind == pa.large_string()
        if more or not is_plain or other.table.schema.types != types:
            return None
        found = pc.index_in(other.table.column(0), self.table.column(0))
        return found.fill_null(-1).to_numpy().astype(np.int64)

    def _positions_for(self, other_types: tuple) -> dict[Hashable, int]:
        if other_types not in self._positions:
            self._positions[other_types] = dict(
                zip(self._identities(other_types), range(len(self)), strict=True)
            )
        return self._positions[other_types]

    def _identities(self, other_types: Sequence["pa.DataType"]) -> list:
        columns = zip(self.names, self.table.columns, other_types, strict=True)
        return _zipped([_identities(name, column, other, own_side=True) for name, column, other in columns])

    def extended(self, other: "Labels") -> tuple["Labels", np.ndarray]:
        """These labels with the other's new ones after them, and the position of each of the other's.

        That is this object, grown in place, unless a key's type has to widen. `truncate` undoes it.
        """
        import pyarrow as pa

        schema = self._tables[0].schema
        joined = self
        if other.table.schema != schema:
            common = pa.schema(map(_common_field, schema, other.table.columns))
            joined = self if common == schema else Labels(_cast(self.table, common), self.from_text)
            other = Labels(_cast(other.table, common), other.from_text)
        found = joined._matched_by_arrow(other)
        if found is None:
            types = tuple(other.table.schema.types)
            positions = joined._positions_for(types)
            labels = other._identities(types)
            found = np.array([positions.setdefault(label, len(positions)) for label in labels], np.int64)
            up_to_date = {types: positions}
        else:
            found[found < 0] = len(joined) + np.arange(np.count_nonzero(found < 0))
            up_to_date = {}
        if (is_new := found >= len(joined)).any():
            joined._tables.append(other.table.filter(is_new))
            joined._count = int(found.max()) + 1
            joined._positions = up_to_date
        joined.from_text = list(dict.fromkeys([*joined.from_text, *other.from_text]))
        return joined, found

    def truncate(self, count: int) -> None:
        self._tables = [self.table.slice(0, count)]
        self._count = count
        self._positions = {}


def _zipped(columns: list[list]) -> list:
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def _undictionaried(column: "pa.ChunkedArray") -> "pa.ChunkedArray":
    return column.cast(column.type.value_type) if hasattr(column.type, "value_type") else column


def text_of(label: object) -> str:
    """The same text for 7, 7.0 and "7"."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def number_in(text: str | None, strict: bool = False) -> int | float | str | None:
    """The number that text spells, or else the text. If `strict`, it must be spelled as Python would."""
    if text is None or not _NUMBER.fullmatch(text):
        return text
    number = float(text) if "." in text else int(text)
    return text if strict and repr(number) != text else number


def _plain_numbers(column: "pa.ChunkedArray") -> "pa.Array | None":
    """Text as numbers, if all are plainly written and they stay distinct.

    A lone spelling of missing among them, such as NA, is the missing key.
    """
    import pyarrow as pa

    if column.type != pa.large_string():
        return None
    texts = column.to_pylist()
    numbers = [None if text in MISSING_WORDS else number_in(text, strict=True) for text in texts]
    distinct = set(numbers)
    if (
        distinct == {None}
        or any(isinstance(each, str) for each in distinct)
        or len(distinct) < len(set(texts))
    ):
        return None
    with suppress(pa.ArrowInvalid):  # large integers beside fractions
        return pa.array(numbers)
    return None


def _identities(
    name: str, column: "pa.ChunkedArray", other: "pa.DataType", own_side: bool, strict: bool = False
) -> list:
    """Python values that are equal just where labels here and labels of the `other` type mean the same."""
    import pyarrow as pa

    column = _undictionaried(column)
    other = getattr(other, "value_type", other)
    kind = Column(name, column).kind
    other_kind = kind if other == column.type else Column(name, pa.nulls(0, other)).kind
    if kind == TEXT and other_kind in (TIME, DURATION):
        return _identities(name, _parsed(column, other), other, own_side)
    if kind in (TIME, DURATION):
        if kind == other_kind == TIME and not own_side and column.null_count < len(column):
            check_same_zone(name, bool(getattr(column.type, "tz", None)), bool(getattr(other, "tz", None)))
        # Python's own datetimes will not do: both readings of the repeated autumn hour are equal.
        block = from_arrow(column, name).block()
        return [
            None if gap else (kind, ticks * block.tick)
            for ticks, gap in zip(block.values.tolist(), block.missing(), strict=True)
        ]
    labels = column.to_pylist()
    if kind == TEXT and other_kind == FLAG:
        return [{"true": True, "false": False}.get(str(label).lower(), label) for label in labels]
    if kind == TEXT and other_kind == NUMBER and not own_side:
        return [None if label in MISSING_WORDS else number_in(label, strict) for label in labels]
    if kind == NUMBER and other_kind == TEXT and not own_side:
        return [None if label is None else text_of(label) for label in labels]
    return labels


def _parsed(text: "pa.ChunkedArray", wanted: "pa.DataType") -> "pa.ChunkedArray":
    """Text as times. What is no time gets an early one of its own, so that it matches nothing."""
    import pyarrow as pa

    def parse(place: int, label: "pa.Scalar") -> "pa.Scalar":
        try:
            return label.cast(wanted)
        except pa.ArrowException:
            return pa.scalar(1 + place - 2 ** (wanted.bit_width - 1), wanted)

    return pa.chunked_array([pa.array(list(map(parse, range(len(text)), text)), wanted)])


def _common_field(known: "pa.Field", new: "pa.ChunkedArray") -> "pa.Field":
    """A key's type that holds both the known labels and the new ones."""
    import pyarrow as pa

    if new.null_count == len(new) or known.type == new.type:
        return known
    if known.type == pa.null():
        return known.with_type(new.type)
    types = [getattr(each, "value_type", each) for each in (known.type, new.type)]
    kinds = {Column(known.name, pa.nulls(0, each)).kind for each in types}
    if kinds == {TEXT, NUMBER}:  # one file's keys are all numbers, and the next one's are not
        return known.with_type(pa.large_string())
    if set(types) == {pa.int64(), pa.uint64()}:
        return known.with_type(pa.uint64())
    if kinds == {TIME}:
        zone, new_zone = (getattr(each, "tz", None) for each in types)
        check_same_zone(known.name, bool(new_zone), bool(zone))
        types[1] = pa.timestamp(types[1].unit, zone) if zone else types[1]
    try:
        return pa.unify_schemas(
            [pa.schema([known.with_type(each)]) for each in types], promote_options="permissive"
        )[0]
    except pa.ArrowException:
        raise TypeError(
            f"the key {known.name!r} holds {new.type} values here, but earlier it held {known.type}"
        ) from None


def _cast(table: "pa.Table", schema: "pa.Schema") -> "pa.Table":
    import pyarrow as pa

    def cast(column: "pa.ChunkedArray", wanted: "pa.DataType") -> "pa.Array":
        if column.null_count == len(column):
            return pa.nulls(len(column), wanted)
        if wanted == pa.large_string() and column.type != wanted:
            return pa.array([None if each is None else text_of(each) for each in column.to_pylist()], wanted)
        return column.cast(wanted)

    try:
        return pa.table(list(map(cast, table.columns, schema.types)), schema=schema)
    except pa.ArrowInvalid as error:
        raise ValueError(f"the keys here do not fit one type with the earlier ones ({error})") from None
