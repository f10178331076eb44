"""The saved format: a zip of one JSON header and plain arrays, with a checksum. See docs/saving.md."""

import hashlib
import importlib.util
import json
import math
import os
import zipfile
from collections.abc import Callable
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np

from fastreg.atomic import replacing
from fastreg.engine.states import States
from fastreg.inference.covariance import Robust
from fastreg.inputs.arrays import ArrayRecipe, Axis
from fastreg.inputs.frames import PANDAS, POLARS
from fastreg.inputs.recipe import Recipe
from fastreg.inputs.terms import FormulaRecipe
from fastreg.results.batch import Batch, Windows
from fastreg.results.core import Core
from fastreg.results.tally import Totals

VERSION = 1
_HEADER = "header.json"
_CHECKSUM_SIZE = 64
Result = TypeVar("Result")


class Packed(NamedTuple):
    header: dict[str, Any]
    arrays: dict[str, np.ndarray]


def pack_recipe(recipe: Recipe) -> dict[str, Any]:
    return {"formula" if isinstance(recipe, FormulaRecipe) else "arrays": recipe.fields()}


def unpack_recipe(packed: dict[str, Any], groups: Any) -> Recipe:
    if "arrays" in packed:
        return ArrayRecipe(**packed["arrays"])
    learned = {key: np.array(steps, float) for key, steps in packed["formula"]["learned"].items()}
    return FormulaRecipe(**packed["formula"] | {"learned": learned, "groups": groups if learned else None})


def pack_model(kind: str, recipe: Recipe, batch: Batch, totals: Totals) -> Packed:
    coords = batch.coords or {}
    header = {
        "format": "fastreg", "version": VERSION, "kind": kind, "recipe": pack_recipe(recipe),
        "response": batch.response,
        "library": batch.library, "chosen": batch.chosen, "axes": [axis.name for axis in batch.axes],
        "coords": {name: dims for name, (dims, _) in coords.items()},
    }  # fmt: skip
    arrays = totals.states.to_arrays() | {"sizes": totals.sizes}
    arrays |= {f"axis{place}": axis.labels for place, axis in enumerate(batch.axes)}
    arrays |= {f"coord{place}": np.asarray(values) for place, (_, values) in enumerate(coords.values())}
    if batch.groups is not None:
        import pyarrow as pa

        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.groups.schema) as writer:
            writer.write_table(batch.groups)
        arrays["groups"] = np.frombuffer(sink.getvalue().to_pybytes(), np.uint8)
    if windows := batch.windows:
        header["windows"] = {name: getattr(windows, name) for name in ("description", "length", "on", "zone")}
        parts = {"rows": windows.rows, "codes": windows.codes, "times": windows.times}
        arrays |= {f"window_{name}": values for name, values in parts.items() if values is not None}
    return Packed(header, arrays)


def unpack_model(packed: Packed) -> tuple[Recipe, Batch, Totals]:
    (header, arrays), groups, windows = packed, None, None
    if "groups" in arrays:
        import pyarrow as pa

        groups = pa.ipc.open_stream(arrays["groups"].tobytes()).read_all()
        groups.validate(full=True)
    if "windows" in header:
        rows = len(arrays["window_rows"])
        codes = _checked(arrays, "window_codes", (rows,), np.int32)
        windows = Windows(
            rows=arrays["window_rows"], codes=codes, times=arrays.get("window_times"), **header["windows"]
        )
    axes = tuple(Axis(name, arrays[f"axis{place}"]) for place, name in enumerate(header["axes"]))
    coords = {
        name: (tuple(dims), arrays[f"coord{place}"])
        for place, (name, dims) in enumerate(header["coords"].items())
    }
    library = (
        PANDAS if header["library"] == POLARS and not importlib.util.find_spec(POLARS) else header["library"]
    )
    batch = Batch(groups, axes, header["response"], library, windows, coords, tuple(header["chosen"]))
    recipe = unpack_recipe(header["recipe"], groups)
    sizes = _checked(arrays, "sizes", batch.leading_shape or (1,), np.int64)
    states = States.from_arrays(arrays, len(sizes), len(recipe.predictors), batch.n_responses)
    return recipe, batch, Totals(groups, states, sizes)


def _checked(
    arrays: dict[str, np.ndarray], name: str, shape: tuple[int, ...], dtype: Any = np.float64
) -> np.ndarray:
    """The kernels trust these shapes."""
    if arrays[name].shape != shape:
        raise ValueError(f"{name} has shape {arrays[name].shape}, where the model needs {shape}")
    return np.ascontiguousarray(arrays[name], dtype)


def pack_fit(core: Core) -> Packed:
    solution = core.solution
    totals = Totals(core.batch.groups, solution.states, core.sizes)
    packed = pack_model("fit", core.recipe, core.batch, totals)
    if robust := core.robust:
        packed.header["robust"] = {"kind": robust.kind, "note": robust.note}
        packed.arrays.update(robust_root=robust.root, robust_df=robust.df)
    return packed


def unpack_fit(packed: Packed) -> Core:
    (recipe, batch, totals), robust = unpack_model(packed), None
    if "robust" in packed.header:
        fits, terms = math.prod(batch.shape), totals.states.n_predictors + 1
        name = "robust_root" if "robust_root" in packed.arrays else "robust_relative"
        make = Robust if name == "robust_root" else Robust.from_version_1
        matrices = _checked(packed.arrays, name, (fits, terms, terms))
        described = packed.header["robust"]
        robust = make(
            described["kind"], matrices, _checked(packed.arrays, "robust_df", (fits,)), described["note"]
        )
    return Core(
        recipe,
        batch,
        totals.states.solve(recipe.intercept),
        totals.sizes,
        robust=robust,
    )


def _checksum(file: IO[bytes]) -> bytes:
    """Of all but the file's last bytes, which hold it. Leaves the file there."""
    digest, left = hashlib.sha256(), file.seek(0, os.SEEK_END) - _CHECKSUM_SIZE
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


def read(path: str | os.PathLike[str], unpack: Callable[[Packed], Result]) -> Result:
    with open(path, "rb") as file:
        intact = _checksum(file) == file.read()
        try:
            with zipfile.ZipFile(file) as archive:
                if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                    raise ValueError("its members are compressed")
                header = json.loads(archive.read(_HEADER))
                if header["format"] == "fastreg" and header["version"] > VERSION:
                    raise _TooNew(
                        f"{path} has format version {header['version']}, "
                        "which is newer than this fastreg reads "
                        f"({VERSION}); upgrade fastreg"
                    )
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


class _TooNew(ValueError):
    pass
