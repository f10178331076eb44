"""The saved file: a zip of one JSON header and plain arrays, with a checksum. See docs/saving.md."""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np

from fastreg.atomic import replacing
from fastreg.data.labels import Labels

VERSION = 2
# A file lists the features that it needs, so that a new kind of model needs no new version.
FEATURES = frozenset({"calendar", "cells", "effects", "halflife", "resistant", "subset"})
_HEADER = "header.json"
_CHECKSUM_SIZE = 64
Saved = TypeVar("Saved")
Json = dict[str, Any]


class Packed(NamedTuple):
    """What a file or a pickle holds. The header refers to the arrays by name."""

    header: Json
    arrays: dict[str, np.ndarray]

    @classmethod
    def of_kind(cls, kind: str) -> "Packed":
        return cls({"format": "fastreg", "version": VERSION, "features": [], "kind": kind}, {})

    def put(self, purpose: str, values: np.ndarray | None) -> str | None:
        """Add an array, and return its name."""
        if values is None:
            return None
        name = f"{purpose}{len(self.arrays)}" if purpose in self.arrays else purpose
        self.arrays[name] = np.asarray(values)
        return name

    def get(self, name: str, shape: tuple[int, ...], dtype: type = np.float64) -> np.ndarray:
        """An array whose shape the kernels will trust."""
        if self.arrays[name].shape != shape:
            raise ValueError(f"{name} has shape {self.arrays[name].shape}, where the model needs {shape}")
        return np.ascontiguousarray(self.arrays[name], dtype)

    def put_labels(self, purpose: str, labels: Labels | None) -> Json | None:
        if labels is None:
            return None
        import pyarrow as pa

        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, labels.table.schema) as writer:
            writer.write_table(labels.table)
        return {
            "array": self.put(purpose, np.frombuffer(sink.getvalue().to_pybytes(), np.uint8)),
            "from_text": labels.from_text,
        }

    def get_labels(self, entry: Json | None) -> Labels | None:
        if entry is None:
            return None
        import pyarrow as pa

        table = pa.ipc.open_stream(self.arrays[entry["array"]].tobytes()).read_all()
        table.validate(full=True)
        return Labels(table, entry["from_text"])


class _TooNew(ValueError):
    """The file may be whole, but needs a later fastreg."""


def _checksum(file: IO[bytes]) -> bytes:
    """Of all but the file's last bytes, which hold it. Leaves the file there."""
    digest = hashlib.sha256()
    left = file.seek(0, os.SEEK_END) - _CHECKSUM_SIZE
    file.seek(0)
    while left > 0 and (block := file.read(min(left, 1 << 22))):
        digest.update(block)
        left -= len(block)
    return digest.hexdigest().encode()


def write(path: str | os.PathLike[str], packed: Packed) -> None:
    with replacing(path) as temporary, open(temporary, "w+b") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = b"0" * _CHECKSUM_SIZE
            archive.writestr(
                zipfile.ZipInfo(_HEADER), json.dumps(packed.header, ensure_ascii=False, indent=1)
            )
            for name, values in packed.arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, values, allow_pickle=False)
        file.write(_checksum(file))


def read(path: str | os.PathLike[str], unpack: Callable[[Packed], Saved]) -> Saved:
    with open(path, "rb") as file:
        intact = _checksum(file) == file.read()
        try:
            with zipfile.ZipFile(file) as archive:
                if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                    raise ValueError("its members are compressed")
                header = json.loads(archive.read(_HEADER))
                if header["format"] == "fastreg":
                    _check_known(path, header["version"], header.get("features", []))
                if not intact or header["format"] != "fastreg":
                    raise ValueError("its checksum does not match")
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                arrays = {
                    name.removesuffix(".npy"): np.lib.format.read_array(
                        archive.open(name), allow_pickle=False
                    )
                    for name in names
                }
            return unpack(Packed(header, arrays))
        except _TooNew:
            raise
        except Exception as error:  # damage can surface as nearly anything
            raise ValueError(f"{path} is damaged, or is not a file that fastreg saved ({error})") from error


def _check_known(path: str | os.PathLike[str], version: int, features: list[str]) -> None:
    if version > VERSION:
        raise _TooNew(
            f"{path} has format version {version}, "
            f"which is newer than this fastreg reads ({VERSION}); upgrade fastreg"
        )
    if lacking := set(features) - FEATURES:
        raise _TooNew(f"{path} uses {min(lacking)!r}, which this fastreg does not have; upgrade fastreg")
