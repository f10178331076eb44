"""Paths, globs, folders and zip archives to an ordered list of files with their partition keys."""

import enum
import glob
import os
import re
import zipfile
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import unquote

PathName = str | os.PathLike[str]

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
PARQUET_START = b"PAR1\x15"
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
UNREADABLE_SUFFIXES = (".xz", ".7z", ".rar", ".tar", ".tar.gz", ".tar.bz2", ".tgz")
_CODEC = r"(\.(gz|gzip|bz2|zstd?|snappy|lz4))?"
EXTENSIONS = re.compile(rf"{_CODEC}\.[a-z][a-z0-9]*{_CODEC}$", re.I)
# What Spark, editors and people leave beside the data. A partition's folder may start with `_`.
HIDDEN = re.compile(r"[._][^=]*")
MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|_(started|committed)_\d+|~\$.*")
DOCUMENT = re.compile(r"(readme|licen[cs]e)(\..*)?|.*\.(md|json|ya?ml|png|pdf|ini)", re.I)


class Format(enum.Enum):
    TEXT = "text files"
    WORKBOOK = "workbooks"
    PARQUET = "Parquet"


class File(NamedTuple):
    path: str
    format: Format
    partition: tuple[tuple[str, str], ...]
    member: str = ""  # its name in the zip archive at `path`
    member_size: int = 0

    def __str__(self) -> str:
        return os.path.join(self.path, self.member) if self.member else self.path

    @property
    def stem(self) -> str:
        """The name less its folder and extensions."""
        return EXTENSIONS.sub("", os.path.basename(str(self)))

    def size(self) -> int:
        return self.member_size if self.member else os.path.getsize(self.path)


def find_files(source: PathName | Sequence[PathName]) -> tuple[File, ...]:
    """Each file once: entries in the order given, and the matches of one entry in natural order."""
    entries = list(source) if isinstance(source, Iterable) and not isinstance(source, str) else [source]
    if not all(isinstance(entry, str | os.PathLike) for entry in entries):
        raise TypeError(f"scan takes a path, a glob or a list of them, not {type(source).__name__}")
    if not entries:
        raise FileNotFoundError("the list of files is empty")
    bases, matches = zip(*(_expand(str(Path(entry).expanduser())) for entry in entries), strict=True)
    # Folders above everything that was named are where the data lives, not partitions of it.
    depth = len(os.path.commonprefix([base.parts for base in bases]))
    files: list[File] = []
    for paths in matches:
        found = [file for path in paths for file in _files_at(path, path.parts[depth:-1])]
        _refuse_copies(found)
        files += found
    parquet = [file for file in files if file.format is Format.PARQUET]
    others = [file for file in files if file.format is not Format.PARQUET and file.size()]
    if parquet and others:
        raise ValueError(
            f"{parquet[0]} and {others[0]} mix Parquet and {others[0].format.value}; "
            "use a glob such as *.parquet"
        )
    return tuple(dict.fromkeys(parquet or files))


def _expand(entry: str) -> tuple[Path, list[Path]]:
    """The deepest folder that the entry spells out, and the files that it names."""
    path = Path(os.path.abspath(entry))
    if path.is_file():
        return path.parent, [path]
    if path.is_dir():
        base = path
        found = _walk(path)
    elif path.exists():
        raise ValueError(f"{entry} is a pipe or device, which cannot be reread; save it to a file first")
    else:
        # A folder that exists is meant literally, even with brackets in its name.
        base = next(parent for parent in path.parents if parent.is_dir())
        found = _glob(base, path.relative_to(base))
    if not found:
        raise FileNotFoundError(f"no file matches {entry!r}")
    return base, sorted(found, key=_natural_order)


def _glob(base: Path, pattern: Path) -> list[Path]:
    """The files that match. A hidden folder is entered only if the pattern spells its first character."""
    spelled = [part for part in pattern.parts if part.startswith((".", "_"))]

    def is_skipped(folder: str) -> bool:
        return bool(HIDDEN.fullmatch(folder)) and not any(fnmatch(folder, part) for part in spelled)

    found = []
    for hit in map(Path, glob.glob(str(pattern), root_dir=base, recursive=True)):
        is_folder = (base / hit).is_dir()
        if MARKER.fullmatch(hit.name) or any(map(is_skipped, hit.parts if is_folder else hit.parent.parts)):
            continue
        found += _walk(base / hit) if is_folder else [base / hit]
    return found


def _walk(folder: Path) -> list[Path]:
    found = []
    for path in folder.iterdir():
        if path.is_dir() and not HIDDEN.fullmatch(path.name):
            found += _walk(path)
        elif _is_data(path.name):
            found.append(path)
    return found


def _is_data(name: str) -> bool:
    return not any(pattern.fullmatch(name) for pattern in (HIDDEN, MARKER, DOCUMENT))


def _natural_order(path: PurePath | str) -> tuple[list[int | str], str]:
    """Sorts day2 before day10, so that serial statistics see the rows in time order."""
    pieces = re.split(r"(\d+)", str(path))
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], str(path)


def _files_at(path: Path, folders: Sequence[str]) -> list[File]:
    """The file itself, or the data files in it if it is a zip archive."""
    if path.suffix.lower() != ".zip":
        return [File(str(path), _format(path), _partition(folders))]
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = {entry.filename: entry.file_size for entry in archive.infolist() if not entry.is_dir()}
    except zipfile.BadZipFile:
        raise ValueError(f"{path}: the zip archive is truncated or damaged; copy it again") from None
    files = []
    for member in sorted(sizes, key=_natural_order):
        *inner, name = PurePath(member).parts
        if any(map(HIDDEN.fullmatch, inner)) or not _is_data(name):
            continue
        if name.lower().endswith((".zip", *PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES, *UNREADABLE_SUFFIXES)):
            raise ValueError(f"{path} holds {member}, but only text is read in an archive; unpack it")
        files.append(File(str(path), Format.TEXT, _partition([*folders, *inner]), member, sizes[member]))
    if not files:
        raise ValueError(f"{path}: the zip archive holds no data file")
    return files


def _format(path: Path) -> Format:
    name = path.name.lower()
    if name.endswith(UNREADABLE_SUFFIXES):
        raise ValueError(f"{path}: this kind of archive is not read; unpack it first")
    if name.endswith(WORKBOOK_SUFFIXES):
        return Format.WORKBOOK
    if name.endswith(PARQUET_SUFFIXES):
        return Format.PARQUET
    with path.open("rb") as stream:  # Hive writes no extension, and pandas users write .parquet.gzip
        return Format.PARQUET if stream.read(len(PARQUET_START)) == PARQUET_START else Format.TEXT


def _refuse_copies(files: list[File]) -> None:
    """An archive or workbook beside a text file of the same name would count its rows twice."""
    plain = {
        (file.stem, file.partition): file for file in files if file.format is Format.TEXT and not file.member
    }
    for file in files:
        copy = plain.get((file.stem, file.partition))
        if copy and (file.member or file.format is Format.WORKBOOK):
            raise ValueError(
                f"{file} and {copy} may hold the same rows; use a glob such as *.csv, or list both by name"
            )


def _partition(folders: Sequence[str]) -> tuple[tuple[str, str], ...]:
    pairs = [folder.split("=", 1) for folder in folders if "=" in folder[1:]]
    return tuple((unquote(k), unquote(v).replace("__HIVE_DEFAULT_PARTITION__", "")) for k, v in pairs)
