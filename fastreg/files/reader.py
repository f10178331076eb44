"""What the readers of both formats share: column names, partition keys and the order of parts."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

import pyarrow as pa

from fastreg.files.cells import BadCell, cleaned
from fastreg.files.dates import day_comes_first
from fastreg.files.kinds import convert, decide
from fastreg.files.names import locate, matches
from fastreg.files.options import Options
from fastreg.files.parts import Part, Role
from fastreg.files.paths import File


class Reader(ABC):
    """A subclass reads the columns stored in the files; this adds those that folder names give."""

    def __init__(self, files: tuple[File, ...], options: Options) -> None:
        self.files, self.options = files, options

    @abstractmethod
    def stored_names(self, wanted: Collection[str]) -> list[str]:
        """The first file's header, with an empty name for a column that has none."""

    @abstractmethod
    def stored_numeric(self, names: list[str]) -> list[str]:
        """Those of the names whose columns hold numbers."""

    @abstractmethod
    def stored_parts(self, roles: Mapping[str, Role]) -> Iterator[tuple[File, Part]]:
        """The parts of each file in turn, at least one in all."""

    def columns(self, wanted: Collection[str]) -> list[str]:
        stored, keys = self._names(wanted)
        names = stored + keys
        for name, position in locate(wanted, names, self.files[0].path).items():
            names[position] = name
        return [name for name in names if name]

    def numeric_columns(self) -> list[str]:
        # Partition keys label the rows; they are not measurements.
        return self.stored_numeric([name for name in self.stored_names(()) if name])

    def parts(self, roles: Mapping[str, Role]) -> Iterator[Part]:
        stored, keys = self._names(roles)
        positions = locate(roles, stored + keys, self.files[0].path)
        constants = {
            name: self._partition_values(keys[position - len(stored)], roles[name])
            for name, position in positions.items()
            if position >= len(stored)
        }
        own = {name: role for name, role in roles.items() if name not in constants}
        if not own:  # some column has to tell how many rows there are
            own = {next(name for name, times in Counter(stored).items() if name and times == 1): Role.KEY}
        for file, part in self.stored_parts(own):
            values = {name: by_file[file] for name, by_file in constants.items()}
            yield Part(partial(_complete, part.decode, values, list(roles)), part.nbytes)

    def _names(self, wanted: Collection[str]) -> tuple[list[str], list[str]]:
        """The stored names, and the partition keys that are not stored as well."""
        keys = list(dict(self.files[0].partition))
        stored = self.stored_names([name for name, found in matches(wanted, keys).items() if not found])
        return stored, [key for key, found in matches(keys, stored).items() if not found]

    def _partition_values(self, key: str, role: Role) -> dict[File, pa.Scalar]:
        spellings = {}
        for file in self.files:
            if key not in (partition := dict(file.partition)):
                raise ValueError(
                    f"{file.path}: not in a {key}=... folder as the first file is; narrow the glob"
                )
            spellings[file] = partition[key]
        text = cleaned(pa.array(spellings.values(), pa.string()), self.options.missing_words)
        kind = decide(text.drop_null(), role, self.options)
        dayfirst = day_comes_first(text) if self.options.dayfirst is None else self.options.dayfirst
        try:
            values = convert(text, kind, self.options, lambda: self.options.decimal or ".", lambda: dayfirst)
        except BadCell as bad:
            path = self.files[text.index(bad.value).as_py()].path
            raise ValueError(f"{path}: {bad.describe(key)}") from None
        return dict(zip(self.files, values, strict=True))


def _complete(decode: Callable[[], pa.Table], constants: dict[str, pa.Scalar], order: list[str]) -> pa.Table:
    table = decode()
    for name, value in constants.items():
        table = table.append_column(name, pa.repeat(value, table.num_rows))
    return table.select(order)
