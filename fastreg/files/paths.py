"""Paths, globs and folders to an ordered list of files with their partition keys."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

PathName = str | os.PathLike[str]

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
UNREADABLE_SUFFIXES = (".xlsx", ".xls", ".ods", ".zip", ".xz", ".7z", ".tar", ".tar.gz", ".tgz")
# What Spark, editors and people leave beside the data in a folder.
NOT_DATA = re.compile(r"[._][^=]*|~\$.*|(readme|licen[cs]e)(\..*)?|.*\.(md|json|ya?ml|png|pdf|ini)", re.I)
MARKERS = ("_SUCCESS", "_metadata", "_common_metadata")


class File(NamedTuple):
    path: str
    is_parquet: bool
    partition: tuple[tuple[str, str], ...]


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
    paths = dict.fromkeys(path for match in matches for path in match)
    files = tuple(File(str(path), _is_parquet(path), _partition(path.parts[depth:-1])) for path in paths)
    for file in files:
        if file.path.lower().endswith(UNREADABLE_SUFFIXES):
            raise ValueError(f"{file.path}: workbooks and archives are not read; save or unpack it as CSV")
        if file.is_parquet != files[0].is_parquet:
            raise ValueError(
                f"{files[0].path} and {file.path} mix Parquet and text; use a glob such as *.parquet"
            )
    return files


def _expand(entry: str) -> tuple[Path, list[Path]]:
    """The deepest folder that the entry spells out, and the files that it names."""
    path = Path(os.path.abspath(entry))
    if path.is_file():
        return path.parent, [path]
    if path.is_dir():
        base, found = path, _walk(path)
    elif path.exists():
        raise ValueError(f"{entry} is a pipe or device, which cannot be reread; save it to a file first")
    else:
        # A folder that exists is meant literally, even with brackets in its name.
        base = next(parent for parent in path.parents if parent.is_dir())
        hits = glob.glob(str(path.relative_to(base)), root_dir=base, recursive=True)
        paths = [base / hit for hit in hits if os.path.basename(hit) not in MARKERS]
        found = [file for hit in paths for file in (_walk(hit) if hit.is_dir() else [hit])]
    if not found:
        raise FileNotFoundError(f"no file matches {entry!r}")
    return base, sorted(found, key=_natural_order)


def _walk(folder: Path) -> list[Path]:
    kept = [path for path in folder.iterdir() if not NOT_DATA.fullmatch(path.name)]
    return [file for path in kept for file in (_walk(path) if path.is_dir() else [path])]


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    """Sorts day2 before day10, so that serial statistics see the rows in time order."""
    pieces = re.split(r"(\d+)", str(path))
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], str(path)


def _is_parquet(path: Path) -> bool:
    if path.suffix:
        return path.suffix.lower() in PARQUET_SUFFIXES
    with path.open("rb") as stream:  # Hive and Athena write no extension
        return stream.read(4) == b"PAR1"


def _partition(folders: Sequence[str]) -> tuple[tuple[str, str], ...]:
    pairs = [folder.split("=", 1) for folder in folders if "=" in folder[1:]]
    return tuple((unquote(k), unquote(v).replace("__HIVE_DEFAULT_PARTITION__", "")) for k, v in pairs)
