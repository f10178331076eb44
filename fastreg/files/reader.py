"""What the readers of all formats share: names, missing codes, kinds, and columns that paths give."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

import pyarrow as pa

from fastreg.errors import listing, unknown
from fastreg.files.cells import BadCell, cleaned
from fastreg.files.dates import day_comes_first
from fastreg.files.kinds import Kind, Missing, convert, decide
from fastreg.files.names import locate, matches
from fastreg.files.options import Options
from fastreg.files.parts import FilePart, Role
from fastreg.files.paths import File
from fastreg.na_values import NaValues

SAMPLE_VALUES = 2000
ENOUGH_VALUES = 10


class Reader(ABC):
    """A subclass reads the stored columns; this adds partition keys and the `filename` column."""

    def __init__(self, files: tuple[File, ...], options: Options, wanted: Collection[str]) -> None:
        self.files = tuple(file for file in files if file.size()) or files[:1]
        self.options = options
        self._day_orders: dict[str, bool | None] = {}
        added = [*dict(self.files[0].partition), *filter(None, [options.filename])]
        self.wanted = [name for name, found in matches(wanted, added).items() if not found]
        self.first, self.stored = self.first_header()
        self.added = [key for key, found in matches(added, self.stored).items() if not found]
        if options.filename and self.added.count(options.filename) != 1:
            raise ValueError(
                f"{self.first}: filename={options.filename!r} is a column already; choose another"
            )
        self.positions = locate(wanted, self.stored + self.added, self.first)
        self.na_values = self._respelled(options.na_values)

    @abstractmethod
    def first_header(self) -> tuple[File, list[str]]:
        """The first file that is not empty and its column names, with "" for a column that has none."""

    @abstractmethod
    def numeric_columns(self) -> list[str]:
        """The stored columns that hold numbers. The added ones label rows; they are not measurements."""

    @abstractmethod
    def stored_kinds(self, roles: Mapping[str, Role]) -> dict[str, Kind]:
        """The kinds of those columns that have to be converted from text."""

    @abstractmethod
    def survey(self, names: Collection[str]) -> Iterator[dict[str, pa.Array]]:
        """These columns as text, in small pieces from the start. `names` may shrink between pieces."""

    @abstractmethod
    def stored_parts(
        self, roles: Mapping[str, Role], kinds: dict[str, Kind]
    ) -> Iterator[tuple[File, FilePart]]:
        """The parts of each file in turn, at least one in all."""

    def columns(self) -> list[str]:
        names = self.stored + self.added
        for name, position in self.positions.items():
            names[position] = name
        return [name for name in names if name]

    def parts(self, roles: Mapping[str, Role]) -> Iterator[FilePart]:
        constants = {
            name: self._path_values(self.added[position - len(self.stored)], name, roles[name])
            for name, position in self.positions.items()
            if position >= len(self.stored)
        }
        own = {name: role for name, role in roles.items() if name not in constants}
        if not own:  # some column has to tell how many rows there are
            own = {self.unique_names()[0]: Role.KEY}
        kinds = self.stored_kinds(own)
        if self.options.date_format and not any(kind.date_format for kind in kinds.values()):
            self._check_date_format()
        for file, part in self.stored_parts(own, kinds):
            values = {name: by_file[file] for name, by_file in constants.items()}
            yield FilePart(partial(_complete, part.decode, values, list(roles)), part.nbytes)

    def unique_names(self) -> list[str]:
        return [name for name, times in Counter(self.stored).items() if name and times == 1]

    def no_rows(self) -> ValueError:
        return ValueError(f"no data rows in {listing(map(str, self.files), most=3)}: empty, or only a header")

    def samples(self, roles: Mapping[str, Role]) -> dict[str, pa.Array]:
        """Values from the first piece in which each column has enough, however far on that is."""
        samples = dict.fromkeys(roles, pa.array([], pa.string()))
        pending = set(roles)
        has_rows = False
        for piece in self.survey(pending):
            for name, text in piece.items():
                has_rows = has_rows or len(text) > 0
                values = cleaned(text, self.missing(name, roles[name]).words).drop_null()
                step = len(values) // SAMPLE_VALUES + 1
                samples[name] = pa.concat_arrays([samples[name], values[::step]])
                if len(samples[name]) >= ENOUGH_VALUES or has_rows and roles[name].is_label:
                    pending.remove(name)
            if not pending:
                break
        if not has_rows:
            raise self.no_rows()
        return samples

    def missing(self, name: str, role: Role) -> Missing:
        return Missing.of(name, role, self.na_values)

    def kind(self, name: str, role: Role, sample: pa.Array) -> Kind:
        return decide(sample, role, self.missing(name, role), self.options)

    def day_order(self, name: str) -> bool | None:
        """Whether a column's days come first, by the first date in the source that shows it."""
        if self.options.dayfirst is not None:
            return self.options.dayfirst
        if name not in self._day_orders:  # threads that race here find the same answer
            words = self.missing(name, Role.TERM).words
            orders = (day_comes_first(cleaned(piece[name], words)) for piece in self.survey([name]))
            self._day_orders[name] = next((order for order in orders if order is not None), None)
        return self._day_orders[name]

    def _respelled(self, given: NaValues) -> NaValues:
        """The codes by column under the caller's spelling of each name, or else the file's."""
        names = self.stored + self.added
        if not given.by_column:
            return given
        spellings = dict(enumerate(names)) | {position: name for name, position in self.positions.items()}
        result = NaValues(given.everywhere)
        for name, found in matches(given.by_column, names).items():
            if not found and name in self.options.na_columns:
                raise ValueError(
                    f"{self.first}: na_values has an {unknown('column', name, filter(None, names))}"
                )
            result |= NaValues(None, {spellings[position]: given.by_column[name] for position in found})
        return result

    def _check_date_format(self) -> None:
        """Refuses a format that fits no column. One scan may serve models that leave its dates out."""
        kinds = list(self.stored_kinds(dict.fromkeys(self.unique_names(), Role.TERM)).values())
        kinds += [self.kind(key, Role.TERM, self._path_text(key)) for key in self.added]
        if not any(kind.date_format for kind in kinds):
            raise ValueError(
                f"{self.first}: no column matches date_format={self.options.date_format!r}; "
                "correct it, or leave it out"
            )

    def _path_text(self, key: str) -> pa.Array:
        """What each file's path gives for an added column."""
        if key == self.options.filename:
            return pa.array([file.stem for file in self.files])
        for file in self.files:
            if key not in dict(file.partition):
                raise ValueError(f"{file}: not in a {key}=... folder as the first file is; narrow the glob")
        return pa.array([dict(file.partition)[key] for file in self.files])

    def _path_values(self, key: str, name: str, role: Role) -> dict[File, pa.Scalar]:
        text = cleaned(self._path_text(key), self.missing(name, role).words)
        kind = self.kind(name, role, text.drop_null())
        if key == self.options.filename and role is Role.TERM and not kind.is_temporal:
            return dict(zip(self.files, text, strict=True))  # 101.csv names a sensor, not an amount
        dayfirst = day_comes_first(text) if self.options.dayfirst is None else self.options.dayfirst
        try:
            values = convert(text, kind, lambda: dayfirst, lambda: self.options.decimal or ".")
        except BadCell as bad:
            file = self.files[text.index(bad.value).as_py()]
            raise ValueError(f"{file}: {bad.describe(key)}; {bad.advice()}") from None
        return dict(zip(self.files, values, strict=True))


def _complete(decode: Callable[[], pa.Table], constants: dict[str, pa.Scalar], order: list[str]) -> pa.Table:
    table = decode()
    for name, value in constants.items():
        table = table.append_column(name, pa.repeat(value, table.num_rows))
    return table.select(order) if constants else table
