"""The saved file: a zip of one JSON header and plain arrays, with a checksum. See docs/saving.md."""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable
from typing import IO, TypeVar

import numpy as np

from fastreg.atomic import replacing
from fastreg.results.storage import FEATURES, VERSION, Packed

_HEADER = "header.json"
_CHECKSUM_SIZE = 64
Saved = TypeVar("Saved")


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
                    name[:-4]: np.lib.format.read_array(archive.open(name), allow_pickle=False)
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
    for feature in set(features) - FEATURES:
        raise _TooNew(f"{path} uses {feature!r}, which this fastreg does not have; upgrade fastreg")
